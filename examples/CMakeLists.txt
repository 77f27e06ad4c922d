# A project of its own, which needs cinn installed: cmake -S examples -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.21)
project(cinn_examples LANGUAGES C CXX)
find_package(cinn REQUIRED)

add_executable(jit jit.c)
target_link_libraries(jit PRIVATE cinn::cinn)

add_executable(builder builder.c)
target_link_libraries(builder PRIVATE cinn::cinn)

# These programs need the CUDA driver to run, and neither cinn nor a compiler.
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_library(CUDA_DRIVER cuda HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES lib64/stubs lib/stubs)
if(CUDA_INCLUDE_DIR AND CUDA_DRIVER)
  cinn_add_library(layers layers.cinn FUNCTIONS swiglu TYPES T=f32 ARCHITECTURES sm_80)
  add_executable(ahead_of_time ahead_of_time.cpp)
  target_include_directories(ahead_of_time SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  target_link_libraries(ahead_of_time PRIVATE layers ${CUDA_DRIVER})

  cinn_add_library(decode decode.cinn FUNCTIONS add_rmsnorm to_fp8 rope write_cache silu_and_mul_fp8
    ARCHITECTURES sm_90 OPTIONS --views=rows)
  add_executable(decode_step decode_step.cpp)
  target_compile_features(decode_step PRIVATE cxx_std_17)
  target_include_directories(decode_step SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  target_link_libraries(decode_step PRIVATE decode ${CUDA_DRIVER})
else()
  message(STATUS "No CUDA toolkit is found, so the examples ahead_of_time and decode_step are left out")
endif()
