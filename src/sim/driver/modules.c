// Modules, and the attributes of their kernels.
#include "sim/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>

static void destroy(sim_module *module) {
  sim_module_release(module, &sim_state.memory);
  free(module);
}

static CUresult check_limits(const sim_module *module) {
  for (const sim_kernel *kernel = module->kernels; kernel; kernel = kernel->next) {
    if (kernel->parameters.bytes > SIM_MOST_PARAMETER_BYTES)
      return sim_explain(CUDA_ERROR_INVALID_PTX, "kernel %s has %u bytes of parameters, over the limit of %d",
                         kernel->name, kernel->parameters.bytes, SIM_MOST_PARAMETER_BYTES);
    if (kernel->shared.bytes > SIM_DEFAULT_SHARED_BYTES)
      return sim_explain(CUDA_ERROR_INVALID_PTX, "kernel %s has %u bytes of static shared memory, over the limit of %d",
                         kernel->name, kernel->shared.bytes, SIM_DEFAULT_SHARED_BYTES);
  }
  return CUDA_SUCCESS;
}

// CUDA 12 reads PTX 8, and CUDA 13 PTX 9. Minor versions are left out, since a driver loads their cubins.
static bool is_too_new(const char *ptx) {
  enum { PTX_BEHIND_CUDA = 4 };
  const char *version = strstr(ptx, "\n.version ");
  return version && strtol(version + strlen("\n.version "), NULL, 10) > sim_driver_version() / 1000 - PTX_BEHIND_CUDA;
}

static CUresult load(CUmodule *handle, const char *image) {
  if (!handle || !image) return CUDA_ERROR_INVALID_VALUE;
  CUresult refusal = sim_check_unsafe("load a module");
  if (refusal) return refusal;
  // A caller tries its cubin first as a matter of course, so that leaves no message.
  if (strncmp(image, "\177ELF", 4) == 0 || strncmp(image, "\x50\xed\x55\xba", 4) == 0)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (is_too_new(image)) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  sim_module *module = calloc(1, sizeof *module);
  if (!module) return CUDA_ERROR_OUT_OF_MEMORY;
  cinn_status status =
      sim_module_load(module, image, sim_state.device->architecture, &sim_state.memory, &sim_state.fault);
  CUresult result = status == CINN_OK              ? check_limits(module)
                    : status == CINN_OUT_OF_MEMORY ? CUDA_ERROR_OUT_OF_MEMORY
                                                   : CUDA_ERROR_INVALID_PTX;
  if (result) {
    destroy(module);
    return result;
  }
  module->next = sim_state.modules;
  sim_state.modules = module;
  sim_state.live.modules++;
  *handle = (CUmodule)module;
  return CUDA_SUCCESS;
}

// Of the options only the logs matter, since nothing is compiled.
static CUresult load_with_options(CUmodule *handle, const char *image, unsigned count, const CUjit_option *options,
                                  void **values) {
  if (count && (!options || !values)) return CUDA_ERROR_INVALID_VALUE;
  CUresult result = load(handle, image);
  for (unsigned i = 0; i < count; i++) {
    bool errors = options[i] == CU_JIT_ERROR_LOG_BUFFER;
    if ((!errors && options[i] != CU_JIT_INFO_LOG_BUFFER) || !values[i]) continue;
    CUjit_option size_option = errors ? CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES : CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES;
    for (unsigned j = 0; j < count; j++) {
      if (options[j] != size_option || !values[j]) continue;
      const char *log = errors && result == CUDA_ERROR_INVALID_PTX ? sim_state.fault.message : "";
      snprintf(values[i], (unsigned)(uintptr_t)values[j], "%s", log);
      values[j] = (void *)strlen(values[i]); // NOLINT(performance-no-int-to-ptr): the driver's own convention
    }
  }
  return result;
}

static sim_module **find(CUmodule handle) {
  sim_module **place = &sim_state.modules;
  while (*place && (CUmodule)*place != handle) place = &(*place)->next;
  return place;
}

static void remove_first(sim_module **list) {
  sim_module *module = *list;
  *list = module->next;
  destroy(module);
}

static CUresult unload(CUmodule handle) {
  sim_module **place = find(handle);
  if (!*place) return CUDA_ERROR_INVALID_HANDLE;
  CUresult refusal = sim_check_unsafe("unload a module");
  if (refusal) return refusal;
  remove_first(place);
  sim_state.live.modules--;
  return sim_state.sticky;
}

void sim_unload_all(void) {
  while (sim_state.modules) remove_first(&sim_state.modules);
}

static CUresult get_function(CUfunction *function, CUmodule handle, const char *name) {
  const sim_module *module = *find(handle);
  if (!module) return CUDA_ERROR_INVALID_HANDLE;
  if (!name) return CUDA_ERROR_INVALID_VALUE;
  for (sim_kernel *kernel = module->kernels; kernel; kernel = kernel->next)
    if (strcmp(kernel->name, name) == 0) return SIM_GIVE(function, (CUfunction)kernel);
  return CUDA_ERROR_NOT_FOUND;
}

sim_kernel *sim_kernel_of(CUfunction function) {
  for (const sim_module *module = sim_state.modules; module; module = module->next)
    for (sim_kernel *kernel = module->kernels; kernel; kernel = kernel->next)
      if ((CUfunction)kernel == function) return kernel;
  return NULL;
}

int sim_dynamic_shared_limit(const sim_kernel *kernel) {
  return kernel->dynamic_shared_limit >= 0 ? kernel->dynamic_shared_limit
                                           : SIM_DEFAULT_SHARED_BYTES - (int)kernel->shared.bytes;
}

static int most_threads(const sim_kernel *kernel) {
  const uint32_t *required = kernel->required_block;
  uint32_t most = required[0] ? required[0] * required[1] * required[2] : kernel->most_threads;
  return most && most < SIM_MOST_THREADS ? (int)most : SIM_MOST_THREADS;
}

static CUresult set_attribute(sim_kernel *kernel, CUfunction_attribute attribute, int value) {
  if (!kernel) return CUDA_ERROR_INVALID_HANDLE;
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100)
    return CUDA_SUCCESS;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0) return CUDA_ERROR_INVALID_VALUE;
  if (value > sim_state.device->shared_per_block - (int)kernel->shared.bytes)
    return sim_explain(CUDA_ERROR_INVALID_VALUE,
                       "kernel %s asks for %u + %d bytes of shared memory, over the limit of %d", kernel->name,
                       kernel->shared.bytes, value, sim_state.device->shared_per_block);
  kernel->dynamic_shared_limit = value;
  return CUDA_SUCCESS;
}

// Registers and spills are for ptxas to say.
static CUresult get_attribute(int *value, CUfunction_attribute attribute, const sim_kernel *kernel) {
  if (!kernel) return CUDA_ERROR_INVALID_HANDLE;
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return SIM_GIVE(value, most_threads(kernel));
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return SIM_GIVE(value, (int)kernel->shared.bytes);
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return SIM_GIVE(value, (int)kernel->local.bytes);
  case CU_FUNC_ATTRIBUTE_PTX_VERSION: return SIM_GIVE(value, kernel->module->target);
  case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return SIM_GIVE(value, sim_state.device->architecture);
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return SIM_GIVE(value, sim_dynamic_shared_limit(kernel));
  default: return (unsigned)attribute < CU_FUNC_ATTRIBUTE_MAX ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_VALUE;
  }
}

// An upper bound, since it leaves registers out.
static CUresult get_occupancy(int *blocks, const sim_kernel *kernel, int threads, size_t dynamic_bytes) {
  if (!kernel) return CUDA_ERROR_INVALID_HANDLE;
  if (threads <= 0) return CUDA_ERROR_INVALID_VALUE;
  if (threads > most_threads(kernel) || dynamic_bytes > (size_t)sim_dynamic_shared_limit(kernel))
    return SIM_GIVE(blocks, 0);
  const sim_device *device = sim_state.device;
  int most = device->threads_per_multiprocessor / SIM_LANES / ((threads + SIM_LANES - 1) / SIM_LANES);
  int shared =
      (int)(kernel->shared.bytes + dynamic_bytes) + device->shared_per_multiprocessor - device->shared_per_block;
  if (shared && device->shared_per_multiprocessor / shared < most) most = device->shared_per_multiprocessor / shared;
  return SIM_GIVE(blocks, most < device->blocks_per_multiprocessor ? most : device->blocks_per_multiprocessor);
}

SIM_ENTRY cuModuleLoadData(CUmodule *module, const void *image) {
  SIM_CALL(cuModuleLoadData, SIM_NEEDS_NO_FAULT, load(module, image));
}

SIM_ENTRY cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options,
                             void **values) {
  SIM_CALL(cuModuleLoadDataEx, SIM_NEEDS_NO_FAULT, load_with_options(module, image, count, options, values));
}

SIM_ENTRY cuModuleUnload(CUmodule module) { SIM_CALL(cuModuleUnload, SIM_NEEDS_CONTEXT, unload(module)); }

SIM_ENTRY cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  SIM_CALL(cuModuleGetFunction, SIM_NEEDS_NO_FAULT, get_function(function, module, name));
}

SIM_ENTRY cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  SIM_CALL(cuFuncSetAttribute, SIM_NEEDS_NO_FAULT, set_attribute(sim_kernel_of(function), attribute, value));
}

SIM_ENTRY cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  SIM_CALL(cuFuncGetAttribute, SIM_NEEDS_NO_FAULT, get_attribute(value, attribute, sim_kernel_of(function)));
}

SIM_ENTRY cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                      size_t dynamic_bytes) {
  SIM_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, SIM_NEEDS_NO_FAULT,
           get_occupancy(blocks, sim_kernel_of(function), threads, dynamic_bytes));
}
