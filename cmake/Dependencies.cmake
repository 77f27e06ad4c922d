find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
list(GET OpenMP_C_LIB_NAMES 0 CINN_OPENMP_LIBRARY) # which built libraries link too
set_property(GLOBAL PROPERTY CINN_OPENMP_LIBRARY ${CINN_OPENMP_LIBRARY})

include(${CMAKE_CURRENT_LIST_DIR}/Prerequisites.cmake)
include_directories(SYSTEM ${CINN_CUDA_INCLUDE_DIR} ${CINN_XXHASH_INCLUDE_DIR})
# NVRTC is looked for beside these headers first. Those of a wheel's build are in a temporary folder.
set(CINN_NVRTC_NEIGHBOUR $<IF:$<BOOL:${CINN_WHEEL}>,/usr/local/cuda/include,${CINN_CUDA_INCLUDE_DIR}>)

# LLVM, through llvm-config: its CMake package demands the development files of libraries that cinn never uses.
option(CINN_SHARED_LLVM "Link LLVM's shared library: quicker to build, but unsafe beside another LLVM in a process" OFF)

function(cinn_ask_llvm result)
  execute_process(COMMAND ${CINN_LLVM_CONFIG} ${ARGN}
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

cinn_ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 14)
  message(FATAL_ERROR "cinn needs LLVM 14 or newer, and ${CINN_LLVM_CONFIG} is ${llvm_version}: set CINN_LLVM_CONFIG")
endif()
cinn_ask_llvm(llvm_headers --includedir)
if(CINN_SHARED_LLVM)
  cinn_ask_llvm(llvm_libraries --link-shared --libfiles)
else()
  set(llvm_components analysis nativecodegen passes)
  cinn_ask_llvm(llvm_libraries --link-static --libfiles ${llvm_components})
  cinn_ask_llvm(llvm_system_libraries --link-static --system-libs ${llvm_components})
  list(FILTER llvm_system_libraries EXCLUDE REGEX "z3|xml2") # only components that are left out use these
  list(APPEND llvm_libraries ${llvm_system_libraries} ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  if(CINN_WHEEL) # loading the system's libstdc++ would keep out a newer one that PyTorch needs
    list(TRANSFORM llvm_libraries REPLACE "^stdc\\+\\+$" "-l:libstdc++.a")
  endif()
endif()
add_library(cinn_llvm INTERFACE IMPORTED)
target_include_directories(cinn_llvm INTERFACE ${llvm_headers})
target_link_libraries(cinn_llvm INTERFACE ${llvm_libraries})

# lld links static LLVM several times faster than the default linker.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=lld CINN_HAVE_LLD)
if(CINN_HAVE_LLD)
  target_link_options(cinn_llvm INTERFACE -fuse-ld=lld)
endif()
