// Calls a library that was built from layers.cinn, on the program's own memory and stream.
//
// It uses CUDA's driver API. With the runtime API, pass the cudaStream_t and pointers from cudaMalloc in the same way.
#include "layers.h"

#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <vector>

static void check_cuda(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "CUDA error %d\n", static_cast<int>(result));
  std::exit(1);
}

static void check(int status) {
  if (status == LAYERS_OK) return;
  std::fprintf(stderr, "%s\n", layers_last_error());
  std::exit(1);
}

static void run(int64_t rows, int64_t h, CUstream stream, const layers_options &options) {
  int64_t shape[2];
  if (layers_swiglu_f32_sizes(rows, h, shape, nullptr, &options) != LAYERS_OK) {
    std::printf("refused: %s\n", layers_last_error());
    return;
  }
  std::vector<float> input(rows * 2 * h, 2.0f), output(shape[0] * shape[1]);
  CUdeviceptr x, y;
  check_cuda(cuMemAlloc(&x, input.size() * sizeof(float)));
  check_cuda(cuMemAlloc(&y, output.size() * sizeof(float)));
  check_cuda(cuMemcpyHtoDAsync(x, input.data(), input.size() * sizeof(float), stream));
  check(layers_swiglu_f32(reinterpret_cast<const float *>(x), reinterpret_cast<float *>(y), rows, h, &options));
  check_cuda(cuMemcpyDtoHAsync(output.data(), y, output.size() * sizeof(float), stream));
  check_cuda(cuStreamSynchronize(stream));
  std::printf("%zu values, the last %.3f\n", output.size(), output.back());
  check_cuda(cuMemFree(x));
  check_cuda(cuMemFree(y));
}

int main() {
  CUdevice device;
  CUcontext context;
  CUstream stream;
  check_cuda(cuInit(0));
  check_cuda(cuDeviceGet(&device, 0));
  check_cuda(cuDevicePrimaryCtxRetain(&context, device));
  check_cuda(cuCtxSetCurrent(context));
  check_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

  layers_options options{};
  options.size = sizeof options;
  options.stream = stream;
  check(layers_prepare(&options)); // ahead of traffic
  run(1, 8, stream, options);
  run(33, 768, stream, options);
  run(4, 7, stream, options);

  layers_release();
  check_cuda(cuStreamDestroy(stream));
  check_cuda(cuDevicePrimaryCtxRelease(device));
}
