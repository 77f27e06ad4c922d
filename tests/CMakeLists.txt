find_package(GTest REQUIRED)

# What a test's ENVIRONMENT needs for Python to load the library. AddressSanitizer's runtime must come first in a
# process, and would count all that the interpreter keeps as leaks.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(CINN_PYTHON_PRELOAD "")
if("${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}" MATCHES "-fsanitize=[a-z,-]*address")
  set(CINN_ADDRESS_SANITIZER ON)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  # A library that cinnc builds leaves the other sanitizer's functions to the program.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libubsan.so OUTPUT_VARIABLE undefined_runtime
    OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(CINN_PYTHON_PRELOAD "LD_PRELOAD=${runtime} ${undefined_runtime} libstdc++.so.6" LSAN_OPTIONS=detect_leaks=0)
endif()

set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/verify.cmake)

# Each folder here with a CMakeLists.txt holds the tests of one layer.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
