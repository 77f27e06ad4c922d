// Allocating, copying and filling memory.
#include "sim/driver/driver.h"

#include <inttypes.h>

enum { DEVICE_ALIGNMENT = 256 };

static uint64_t total_bytes(void) { return (uint64_t)sim_state.device->memory_gigabytes << 30; }

static uint64_t free_bytes(void) {
  return sim_state.memory.device_bytes < total_bytes() ? total_bytes() - sim_state.memory.device_bytes : 0;
}

static CUresult allocate_device(CUdeviceptr *address, size_t size, CUresult refusal) {
  if (refusal) return refusal;
  if (!address || !size) return CUDA_ERROR_INVALID_VALUE;
  if (size > free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
  const sim_allocation *allocation = sim_allocate(&sim_state.memory, SIM_DEVICE_MEMORY, size, DEVICE_ALIGNMENT);
  if (!allocation) return CUDA_ERROR_OUT_OF_MEMORY;
  sim_state.live.allocations++;
  *address = allocation->address;
  return CUDA_SUCCESS;
}

static CUresult allocate_host(void **pointer, size_t size, unsigned flags) {
  CUresult refusal = sim_check_unsafe("allocate host memory");
  if (refusal) return refusal;
  unsigned known = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  if (!pointer || !size || (flags & ~known)) return CUDA_ERROR_INVALID_VALUE;
  const sim_allocation *allocation = sim_allocate(&sim_state.memory, SIM_HOST_MEMORY, size, 0);
  if (!allocation) return CUDA_ERROR_OUT_OF_MEMORY;
  sim_state.live.host_allocations++;
  *pointer = allocation->bytes;
  return CUDA_SUCCESS;
}

static CUresult release(uint64_t address, sim_memory_kind kind, CUresult refusal) {
  if (refusal) return refusal;
  if (!address) return sim_state.sticky;
  sim_allocation *allocation = sim_find(&sim_state.memory, address, 1);
  if (!allocation || allocation->address != address || allocation->kind != kind)
    return sim_explain(CUDA_ERROR_INVALID_VALUE, "cannot free %#" PRIx64 ": no such allocation starts there", address);
  sim_free(&sim_state.memory, allocation);
  --*(kind == SIM_HOST_MEMORY ? &sim_state.live.host_allocations : &sim_state.live.allocations);
  return sim_state.sticky;
}

static CUresult get_info(size_t *available, size_t *total) {
  if (available) *available = free_bytes();
  if (total) *total = total_bytes();
  return CUDA_SUCCESS;
}

static CUresult map_host(CUdeviceptr *address, void *pointer, unsigned flags) {
  const sim_allocation *allocation = sim_find(&sim_state.memory, (uintptr_t)pointer, 1);
  if (flags || !allocation || allocation->kind != SIM_HOST_MEMORY) return CUDA_ERROR_INVALID_VALUE;
  return SIM_GIVE(address, (uintptr_t)pointer);
}

static sim_allocation *find_or_explain(uint64_t address, uint64_t size) {
  sim_allocation *allocation = sim_find(&sim_state.memory, address, size);
  if (allocation) return allocation;
  char place[384];
  sim_describe(&sim_state.memory, address, place, sizeof place);
  sim_explain(CUDA_ERROR_INVALID_VALUE, "out of bounds: a transfer of %" PRIu64 " bytes at %#" PRIx64 ", %s", size,
              address, place);
  return NULL;
}

static CUresult upload_now(CUdeviceptr to, const void *from, size_t size) {
  if (!size) return CUDA_SUCCESS;
  sim_allocation *allocation = find_or_explain(to, size);
  if (!allocation || !from) return CUDA_ERROR_INVALID_VALUE;
  memmove(allocation->bytes + (to - allocation->address), from, size);
  sim_mark_written(allocation, to, size);
  return CUDA_SUCCESS;
}

static CUresult download_now(void *to, CUdeviceptr from, size_t size) {
  if (!size) return CUDA_SUCCESS;
  const sim_allocation *allocation = find_or_explain(from, size);
  if (!allocation || !to) return CUDA_ERROR_INVALID_VALUE;
  uint64_t hole = sim_first_unwritten(allocation, from, size);
  if (hole) {
    char place[384];
    sim_describe(&sim_state.memory, hole, place, sizeof place);
    return sim_state.sticky =
               sim_explain(CUDA_ERROR_ILLEGAL_ADDRESS,
                           "read of unwritten memory: a copy to the host at %#" PRIx64 ", %s", hole, place);
  }
  memmove(to, allocation->bytes + (from - allocation->address), size);
  return CUDA_SUCCESS;
}

static CUresult copy_now(CUdeviceptr to, CUdeviceptr from, size_t size) {
  if (!size) return CUDA_SUCCESS;
  sim_allocation *target = find_or_explain(to, size), *source = find_or_explain(from, size);
  if (!target || !source) return CUDA_ERROR_INVALID_VALUE;
  if (to < from + size && from < to + size)
    return sim_explain(CUDA_ERROR_INVALID_VALUE, "the two sides of a device-to-device copy overlap");
  sim_copy(target, to, source, from, size);
  sim_count_stream(&sim_state.memory, source, from, size, false);
  sim_count_stream(&sim_state.memory, target, to, size, true);
  sim_state.totals.device_copies++;
  return CUDA_SUCCESS;
}

static CUresult fill_now(CUdeviceptr to, uint32_t value, size_t value_size, size_t count) {
  if (!count) return CUDA_SUCCESS;
  size_t size;
  if (to % value_size || __builtin_mul_overflow(count, value_size, &size)) return CUDA_ERROR_INVALID_VALUE;
  sim_allocation *allocation = find_or_explain(to, size);
  if (!allocation) return CUDA_ERROR_INVALID_VALUE;
  unsigned char *bytes = allocation->bytes + (to - allocation->address);
  if (value_size == 1)
    memset(bytes, (int)value, size);
  else
    for (size_t i = 0; i < size; i += sizeof value) memcpy(bytes + i, &value, sizeof value);
  sim_mark_written(allocation, to, size);
  sim_count_stream(&sim_state.memory, allocation, to, size, true);
  sim_state.totals.device_copies++;
  return CUDA_SUCCESS;
}

typedef struct transfer {
  enum { UPLOAD, DOWNLOAD, COPY, FILL } kind;
  uint64_t to, from; // a fill takes its value from `from`
  size_t count, width;
} transfer;

static CUresult run(void *arguments) {
  const transfer *job = arguments;
  switch (job->kind) {
  case UPLOAD: return upload_now(job->to, (const void *)(uintptr_t)job->from, job->count);
  case DOWNLOAD: return download_now((void *)(uintptr_t)job->to, job->from, job->count);
  case COPY: return copy_now(job->to, job->from, job->count);
  default: return fill_now(job->to, (uint32_t)job->from, job->width, job->count);
  }
}

static CUresult submit(transfer job, CUstream stream) { return sim_submit(stream, run, &job, sizeof job); }

static CUresult upload(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return submit((transfer){UPLOAD, to, (uintptr_t)from, size, 1}, stream);
}

static CUresult download(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return submit((transfer){DOWNLOAD, (uintptr_t)to, from, size, 1}, stream);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return submit((transfer){COPY, to, from, size, 1}, stream);
}

static CUresult fill(CUdeviceptr to, uint32_t value, size_t value_size, size_t count, CUstream stream) {
  return submit((transfer){FILL, to, value, count, value_size}, stream);
}

// Allocating in a stream's order. Under a capture the memory is the graph's, and has no value outside the two nodes.

static CUresult forget_contents(void *address) {
  sim_allocation *allocation = find_or_explain(*(uint64_t *)address, 1);
  if (!allocation || allocation->kind != SIM_DEVICE_MEMORY) return CUDA_ERROR_INVALID_VALUE;
  memset(allocation->granules, 0, (allocation->size / SIM_GRANULE_BYTES + 1) * sizeof *allocation->granules);
  return CUDA_SUCCESS;
}

static CUresult do_nothing(void *unused) {
  (void)unused;
  return CUDA_SUCCESS;
}

static void release_for_graph(void *address) { release((uintptr_t)address, SIM_DEVICE_MEMORY, CUDA_SUCCESS); }

static CUresult allocate_in_order(CUdeviceptr *address, size_t size, CUstream stream) {
  if (!size) return SIM_GIVE(address, 0);
  CUresult result = sim_is_captured(stream) ? CUDA_SUCCESS : sim_check_unsafe("allocate memory");
  result = allocate_device(address, size, result ? result : sim_submit(stream, do_nothing, &size, 0));
  if (result || !sim_is_captured(stream)) return result;
  return sim_capture_allocation(stream, release_for_graph, (void *)(uintptr_t)*address);
}

static CUresult free_in_order(uint64_t address, CUstream stream) {
  CUresult refusal = sim_submit(stream, forget_contents, &address, sizeof address);
  return sim_is_captured(stream) ? refusal : release(address, SIM_DEVICE_MEMORY, address ? refusal : CUDA_SUCCESS);
}

SIM_ENTRY cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
  if (sim_state.idle) return SIM_GIVE(address, DEVICE_ALIGNMENT);
  SIM_CALL(cuMemAllocFromPoolAsync, SIM_NEEDS_NO_FAULT,
           sim_check_pool(pool) ? CUDA_ERROR_INVALID_VALUE : allocate_in_order(address, size, stream));
}

SIM_ENTRY cuMemAlloc(CUdeviceptr *address, size_t size) {
  SIM_CALL(cuMemAlloc, SIM_NEEDS_NO_FAULT, allocate_device(address, size, sim_check_unsafe("allocate memory")));
}

SIM_ENTRY cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
  SIM_CALL(cuMemAllocAsync, SIM_NEEDS_NO_FAULT, allocate_in_order(address, size, stream));
}

SIM_ENTRY cuMemFree(CUdeviceptr address) {
  SIM_CALL(cuMemFree, SIM_NEEDS_CONTEXT, release(address, SIM_DEVICE_MEMORY, sim_check_unsafe("free memory")));
}

SIM_ENTRY cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  if (address == DEVICE_ALIGNMENT) return CUDA_SUCCESS; // what an idle simulator gave
  SIM_CALL(cuMemFreeAsync, SIM_NEEDS_CONTEXT, free_in_order(address, stream));
}

SIM_ENTRY cuMemGetInfo(size_t *available, size_t *total) {
  SIM_CALL(cuMemGetInfo, SIM_NEEDS_NO_FAULT, get_info(available, total));
}

SIM_ENTRY cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
  SIM_CALL(cuMemHostAlloc, SIM_NEEDS_NO_FAULT, allocate_host(pointer, size, flags));
}

SIM_ENTRY cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags) {
  SIM_CALL(cuMemHostGetDevicePointer, SIM_NEEDS_NO_FAULT, map_host(address, pointer, flags));
}

SIM_ENTRY cuMemFreeHost(void *pointer) {
  SIM_CALL(cuMemFreeHost, SIM_NEEDS_CONTEXT,
           release((uintptr_t)pointer, SIM_HOST_MEMORY, sim_check_unsafe("free memory")));
}

SIM_ENTRY cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
  SIM_CALL(cuMemcpyHtoD, SIM_NEEDS_NO_FAULT, upload(to, from, size, NULL));
}

SIM_ENTRY cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  SIM_CALL(cuMemcpyHtoDAsync, SIM_NEEDS_NO_FAULT, upload(to, from, size, stream));
}

SIM_ENTRY cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
  SIM_CALL(cuMemcpyDtoH, SIM_NEEDS_NO_FAULT, download(to, from, size, NULL));
}

SIM_ENTRY cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  SIM_CALL(cuMemcpyDtoHAsync, SIM_NEEDS_NO_FAULT, download(to, from, size, stream));
}

SIM_ENTRY cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  SIM_CALL(cuMemcpyDtoD, SIM_NEEDS_NO_FAULT, copy(to, from, size, NULL));
}

SIM_ENTRY cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  SIM_CALL(cuMemcpyDtoDAsync, SIM_NEEDS_NO_FAULT, copy(to, from, size, stream));
}

SIM_ENTRY cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  SIM_CALL(cuMemsetD8, SIM_NEEDS_NO_FAULT, fill(to, value, 1, count, NULL));
}

SIM_ENTRY cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  SIM_CALL(cuMemsetD8Async, SIM_NEEDS_NO_FAULT, fill(to, value, 1, count, stream));
}

SIM_ENTRY cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  SIM_CALL(cuMemsetD32, SIM_NEEDS_NO_FAULT, fill(to, value, 4, count, NULL));
}

SIM_ENTRY cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  SIM_CALL(cuMemsetD32Async, SIM_NEEDS_NO_FAULT, fill(to, value, 4, count, stream));
}
