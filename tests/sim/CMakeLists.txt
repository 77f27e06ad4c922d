find_library(CINN_SIM_NVRTC_LIBRARY NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12
  HINTS ${CINN_CUDA_INCLUDE_DIR}/../lib ${CINN_CUDA_INCLUDE_DIR}/../lib64 REQUIRED)
find_path(CINN_CCCL_INCLUDE_DIR cub/block/block_reduce.cuh
  HINTS ${CINN_CUDA_INCLUDE_DIR}/cccl ${CINN_CUDA_INCLUDE_DIR} REQUIRED)

add_library(sim_harness STATIC harness.cpp)
target_link_libraries(sim_harness PUBLIC cinnsim ${CINN_SIM_NVRTC_LIBRARY})
target_compile_definitions(sim_harness PRIVATE
  CUDA_INCLUDE_DIR="${CINN_CUDA_INCLUDE_DIR}" CCCL_INCLUDE_DIR="${CINN_CCCL_INCLUDE_DIR}")

add_executable(sim_test capture_test.cpp blas_test.cpp checks_test.cpp conversions_test.cpp copies_test.cpp
  cub_test.cpp driver_test.cpp instructions_test.cpp math_test.cpp matrix_test.cpp traffic_test.cpp)
target_link_libraries(sim_test PRIVATE sim_harness GTest::gtest_main Threads::Threads)
add_test(NAME sim COMMAND sim_test)

add_executable(sim_speed EXCLUDE_FROM_ALL speed.cpp)
target_link_libraries(sim_speed PRIVATE sim_harness)
