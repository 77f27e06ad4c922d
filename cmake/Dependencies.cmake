find_package(Threads REQUIRED)

# Only NVIDIA's headers are needed to build: NVRTC and the driver are opened at run time.
find_path(CINN_CUDA_INCLUDE_DIR nvrtc.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include REQUIRED)
include_directories(SYSTEM ${CINN_CUDA_INCLUDE_DIR})
