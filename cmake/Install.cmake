# What `cmake --install` and `cpack` deliver. An installed tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH tools_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(cinnc cinnbench PROPERTIES INSTALL_RPATH "$ORIGIN/${tools_to_libraries}")
install(TARGETS cinn cinnc EXPORT cinnTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS cinnbench cinnsim)
if(TARGET cinn_onnxruntime)
  install(TARGETS cinn_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET cinnmpi)
  install(TARGETS cinnmpi DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi)
endif()
install(DIRECTORY include/cinn TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN man EXCLUDE)

foreach(tool cinnc cinnbench)
  add_custom_command(OUTPUT ${tool}.1
    COMMAND ${CMAKE_COMMAND} -DTOOL=$<TARGET_FILE:${tool}> -DTEMPLATE=${PROJECT_SOURCE_DIR}/docs/man/${tool}.1.in
      -DOUTPUT=${tool}.1 -DVERSION=${PROJECT_VERSION} -P ${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake
    DEPENDS ${tool} docs/man/${tool}.1.in ${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake VERBATIM)
  install(FILES ${PROJECT_BINARY_DIR}/${tool}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endforeach()
add_custom_target(cinn_man_pages ALL DEPENDS cinnc.1 cinnbench.1)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cinn)
configure_file(cmake/cinnConfig.cmake.in cinnConfig.cmake @ONLY)
write_basic_package_version_file(cinnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT cinnTargets NAMESPACE cinn:: DESTINATION ${package_folder})
install(FILES cmake/AddLibrary.cmake ${PROJECT_BINARY_DIR}/cinnConfig.cmake ${PROJECT_BINARY_DIR}/cinnConfigVersion.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_headers ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
configure_file(cmake/cinn.pc.in cinn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cinn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The cinn authors" CACHE STRING "The maintainer that the package names")
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The tools cinnc and cinnbench, the C library, and its CMake and pkg-config files.")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, libc6-dev, binutils") # for cinnc build
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # Only the package cinn-mpi depends on MPI.
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME cinn)
  set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "cinn (= ${PROJECT_VERSION})")
  include(CPack)
endif()
