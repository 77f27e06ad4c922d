// The devices that the simulator can be, and their limits.
#include "sim/driver/driver.h"

#include "base/context.h"

#include <stdio.h>

static const sim_device devices[] = {
    {"cinn simulator (H100)", 90, 132, 50, 80, 2048, 32, 228 << 10, 227 << 10},
    {"cinn simulator (T4)", 75, 40, 4, 16, 1024, 16, 64 << 10, 64 << 10},
    {"cinn simulator (A100)", 80, 108, 40, 80, 2048, 32, 164 << 10, 163 << 10},
    {"cinn simulator (A10)", 86, 72, 6, 24, 1536, 16, 100 << 10, 99 << 10},
    {"cinn simulator (L40S)", 89, 142, 96, 48, 1536, 24, 100 << 10, 99 << 10},
    {"cinn simulator (B200)", 100, 148, 126, 180, 2048, 32, 228 << 10, 227 << 10},
    {"cinn simulator (RTX 5090)", 120, 170, 96, 32, 1536, 24, 100 << 10, 99 << 10},
};

const sim_device *sim_device_named(const char *architecture) {
  if (!architecture || !*architecture) return &devices[0];
  for (int i = 0; i < CINN_COUNT(devices); i++) {
    char name[16];
    snprintf(name, sizeof name, "sm_%d", devices[i].architecture);
    if (strcmp(name, architecture) == 0) return &devices[i];
  }
  return NULL;
}

// Clock rates and bus widths are left out: the simulator predicts no time.
static CUresult get_attribute(int *value, CUdevice_attribute attribute) {
  const sim_device *device = sim_state.device;
  const struct {
    CUdevice_attribute attribute;
    int value;
  } attributes[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device->architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device->architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device->multiprocessors},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device->l2_megabytes << 20},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, SIM_LANES},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, SIM_MOST_THREADS},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, SIM_MOST_THREADS},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, SIM_MOST_THREADS},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, SIM_MOST_BLOCK_Z},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, SIM_MOST_GRID_X},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, SIM_MOST_GRID_Y_AND_Z},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, SIM_MOST_GRID_Y_AND_Z},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device->threads_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, device->blocks_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, SIM_DEFAULT_SHARED_BYTES},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device->shared_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, device->shared_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK,
       device->shared_per_multiprocessor - device->shared_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 65536},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, true},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, true},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, true},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, false},
      {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, false},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, false},
      {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, false},
  };
  for (int i = 0; i < CINN_COUNT(attributes); i++)
    if (attributes[i].attribute == attribute) return SIM_GIVE(value, attributes[i].value);
  return attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_VALUE;
}

static CUresult get_name(char *name, int size) {
  if (!name || size <= 0) return CUDA_ERROR_INVALID_VALUE;
  snprintf(name, (size_t)size, "%s", sim_state.device->name);
  return CUDA_SUCCESS;
}

SIM_ENTRY cuDeviceGetCount(int *count) { SIM_CALL(cuDeviceGetCount, SIM_NEEDS_DEVICE, SIM_GIVE(count, 1)); }

SIM_ENTRY cuDeviceGet(CUdevice *device, int ordinal) {
  SIM_CALL(cuDeviceGet, SIM_NEEDS_DEVICE, ordinal ? CUDA_ERROR_INVALID_DEVICE : SIM_GIVE(device, 0));
}

SIM_ENTRY cuDeviceGetName(char *name, int size, CUdevice device) {
  SIM_CALL(cuDeviceGetName, SIM_NEEDS_DEVICE, device ? CUDA_ERROR_INVALID_DEVICE : get_name(name, size));
}

SIM_ENTRY cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  SIM_CALL(cuDeviceGetAttribute, SIM_NEEDS_DEVICE,
           device ? CUDA_ERROR_INVALID_DEVICE : get_attribute(value, attribute));
}

SIM_ENTRY cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  SIM_CALL(cuDeviceTotalMem, SIM_NEEDS_DEVICE,
           device ? CUDA_ERROR_INVALID_DEVICE : SIM_GIVE(bytes, (size_t)sim_state.device->memory_gigabytes << 30));
}
