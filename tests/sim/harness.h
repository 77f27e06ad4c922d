// CUDA C to PTX through NVRTC, and the driver API in the few lines that a test needs. Failures are exceptions.
#pragma once

#include "sim/cinnsim.h"

#include <cuda.h>

#include <cstring>
#include <string>
#include <vector>

namespace sim {

void Require(CUresult result);
// KERNEL is defined as `extern "C" __global__ void`. Results are remembered.
std::string Compile(const std::string &source, int architecture = 90, const std::string &option = "");
std::string Fault();
cinnsim_totals Totals();

// The primary context of a device, current while this lives.
struct Context {
  explicit Context(int architecture = 90);
  ~Context();
  Context(const Context &) = delete;
  CUcontext handle = nullptr;
};

struct Extent {
  Extent(unsigned along_x, unsigned along_y = 1, unsigned along_z = 1) : x(along_x), y(along_y), z(along_z) {}
  unsigned x, y, z;
};

struct Shape {
  Shape(Extent blocks, Extent threads, unsigned bytes = 0) : grid(blocks), block(threads), shared_bytes(bytes) {}
  Extent grid, block;
  unsigned shared_bytes;
};

// As a kernel's argument it is its address.
template <class T> struct Buffer {
  explicit Buffer(size_t length, const char *name = nullptr) : count(length) {
    Require(cuMemAlloc(&address, count * sizeof(T)));
    if (name) Require(CUresult(cinnsim_name_range(name, address, count * sizeof(T))));
  }
  explicit Buffer(const std::vector<T> &values, const char *name = nullptr) : Buffer(values.size(), name) {
    Require(cuMemcpyHtoD(address, values.data(), count * sizeof(T)));
  }
  ~Buffer() { cuMemFree(address); }
  Buffer(const Buffer &) = delete;

  std::vector<T> Read() const {
    std::vector<T> values(count);
    Require(cuMemcpyDtoH(values.data(), address, count * sizeof(T)));
    return values;
  }

  CUdeviceptr address = 0;
  size_t count;
};

struct Module {
  explicit Module(const std::string &ptx) { Require(cuModuleLoadData(&handle, ptx.c_str())); }
  ~Module() { cuModuleUnload(handle); }
  Module(const Module &) = delete;

  CUfunction Function(const std::string &name) const;

  // Launches and waits.
  template <class... Arguments>
  CUresult Try(const std::string &name, Shape shape, const Arguments &...arguments) const {
    const void *parameters[] = {&arguments..., nullptr};
    CUresult result =
        cuLaunchKernel(Function(name), shape.grid.x, shape.grid.y, shape.grid.z, shape.block.x, shape.block.y,
                       shape.block.z, shape.shared_bytes, nullptr, const_cast<void **>(parameters), nullptr);
    return result ? result : cuCtxSynchronize();
  }

  template <class... Arguments> void Run(const std::string &name, Shape shape, const Arguments &...arguments) const {
    Require(Try(name, shape, arguments...));
  }

  CUmodule handle = nullptr;
};

template <class To, class From> To BitCast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

} // namespace sim
