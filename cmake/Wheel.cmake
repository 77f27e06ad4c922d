# What a wheel holds beside the Python files. Everything finds everything else by a relative path.
set_property(TARGET cinn PROPERTY VERSION) # a wheel has no links, so the one file is called by its soname
# The folders of NVIDIA's wheels are where libcinn's dlopen finds NVRTC and cuBLAS.
set(nvidia_folders cu13 cuda_nvrtc cublas)
list(TRANSFORM nvidia_folders REPLACE "(.+)" "$ORIGIN/../../nvidia/\\1/lib")
set_target_properties(cinn PROPERTIES INSTALL_RPATH "$ORIGIN;${nvidia_folders}")
set_target_properties(cinn_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
set_target_properties(cinnc cinnbench PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

install(TARGETS cinn_python LIBRARY DESTINATION cinn COMPONENT wheel)
install(TARGETS cinn cinnsim LIBRARY DESTINATION cinn/lib COMPONENT wheel NAMELINK_SKIP)
if(TARGET cinn_onnxruntime)
  install(TARGETS cinn_onnxruntime LIBRARY DESTINATION cinn/lib COMPONENT wheel)
endif()
install(TARGETS cinnc cinnbench RUNTIME DESTINATION cinn/bin COMPONENT wheel)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/kernels DESTINATION cinn COMPONENT wheel)

# The shared libraries that not every Linux has, such as OpenMP's and json-c. They keep their sonames, so a process that
# has one already, as from PyTorch, goes on using that.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:cinnc> $<TARGET_FILE:cinnbench>
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|z)\\.so" RESOLVED_DEPENDENCIES_VAR libraries)
  list(FILTER libraries EXCLUDE REGEX "/libcinn[^/]*$")
  foreach(library ${libraries})
    get_filename_component(name ${library} NAME)
    file(REAL_PATH ${library} original)
    file(INSTALL ${original} DESTINATION ${CMAKE_INSTALL_PREFIX}/cinn/lib RENAME ${name} TYPE FILE)
    # Its licence goes with it, where the system says which that is.
    execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:]+" owner "${owner}")
    if(owner AND EXISTS /usr/share/doc/${owner}/copyright)
      file(INSTALL /usr/share/doc/${owner}/copyright DESTINATION ${CMAKE_INSTALL_PREFIX}/cinn/lib RENAME ${name}.copyright
        TYPE FILE)
    endif()
  endforeach()
]] COMPONENT wheel)
