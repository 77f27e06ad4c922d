cmake_minimum_required(VERSION 3.21)
project(cinn VERSION 0.1.0 DESCRIPTION "A compiler of fused GPU and CPU kernels for symbolic shapes" LANGUAGES C CXX)

option(CINN_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CINN_BUILD_PYTHON "Build the Python package" ${CINN_BUILD_TESTS})
option(CINN_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(CINN_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off $<$<BOOL:${CINN_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(include src)

include(cmake/Dependencies.cmake)

add_subdirectory(src)
add_subdirectory(tools)
if(CINN_BUILD_PYTHON)
  add_subdirectory(python)
endif()

# For projects that include this one, the names that find_package gives.
add_library(cinn::cinn ALIAS cinn)
add_executable(cinn::cinnc ALIAS cinnc)
include(cmake/AddLibrary.cmake)
if(CINN_INSTALL)
  include(cmake/Install.cmake)
endif()

if(CINN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
