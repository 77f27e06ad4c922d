#include "harness.h"

#include <nvrtc.h>

#include <cstdlib>
#include <map>
#include <stdexcept>

namespace sim {

void Require(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char *name = nullptr;
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string(name ? name : "an unknown error") + ": " + Fault());
}

std::string Compile(const std::string &source, int architecture, const std::string &option) {
  static std::map<std::string, std::string> compiled;
  std::string target = "-arch=compute_" + std::to_string(architecture);
  std::string &ptx = compiled[target + option + source];
  if (!ptx.empty()) return ptx;

  nvrtcProgram program;
  std::string text = "#define KERNEL extern \"C\" __global__ void\n" + source;
  if (nvrtcCreateProgram(&program, text.c_str(), "test.cu", 0, nullptr, nullptr)) throw std::runtime_error("no NVRTC");
  const char *options[] = {target.c_str(), "-I" CCCL_INCLUDE_DIR, "-I" CUDA_INCLUDE_DIR, option.c_str()};
  bool failed = nvrtcCompileProgram(program, option.empty() ? 3 : 4, options) != NVRTC_SUCCESS;
  size_t size = 0;
  (failed ? nvrtcGetProgramLogSize : nvrtcGetPTXSize)(program, &size);
  std::string output(size, '\0');
  (failed ? nvrtcGetProgramLog : nvrtcGetPTX)(program, output.data());
  nvrtcDestroyProgram(&program);
  if (failed) throw std::runtime_error(output);
  return ptx = output;
}

std::string Fault() {
  std::string message(cinnsim_get_fault(nullptr, 0), '\0');
  cinnsim_get_fault(message.data(), message.size() + 1);
  return message;
}

cinnsim_totals Totals() {
  cinnsim_totals totals;
  Require(CUresult(cinnsim_get_totals(&totals)));
  return totals;
}

Context::Context(int architecture) {
  setenv("CINN_SIM_ARCH", ("sm_" + std::to_string(architecture)).c_str(), 1);
  cinnsim_clear_fault();
  cinnsim_reset_counts();
  Require(cuInit(0));
  Require(cuDevicePrimaryCtxRetain(&handle, 0));
  Require(cuCtxPushCurrent(handle));
}

Context::~Context() {
  cuCtxPopCurrent(nullptr);
  cuDevicePrimaryCtxRelease(0);
}

CUfunction Module::Function(const std::string &name) const {
  CUfunction function;
  Require(cuModuleGetFunction(&function, handle, name.c_str()));
  return function;
}

} // namespace sim
