// Streams, events and memory pools. All work is done by the time they are asked, so they are only handles.
#include "sim/driver/driver.h"

#include <stdlib.h>

static sim_handle **find(sim_handle **list, const void *handle) {
  while (*list && (const void *)*list != handle) list = &(*list)->next;
  return *list ? list : NULL;
}

static CUresult create(sim_handle **list, unsigned flags, void **out, uint64_t *live) {
  if (!out) return CUDA_ERROR_INVALID_VALUE;
  sim_handle *handle = malloc(sizeof *handle);
  if (!handle) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = (sim_handle){.next = *list, .flags = flags};
  *out = *list = handle;
  ++*live;
  return CUDA_SUCCESS;
}

static void remove_first(sim_handle **list) {
  sim_handle *handle = *list;
  *list = handle->next;
  free(handle);
}

static CUresult destroy(sim_handle **list, const void *handle, uint64_t *live) {
  sim_handle **place = find(list, handle);
  if (!place) return CUDA_ERROR_INVALID_HANDLE;
  remove_first(place);
  --*live;
  return sim_state.sticky;
}

void sim_destroy_handles(void) {
  while (sim_state.streams) remove_first(&sim_state.streams);
  while (sim_state.events) remove_first(&sim_state.events);
  while (sim_state.pools) remove_first(&sim_state.pools);
}

CUresult sim_check_pool(CUmemoryPool pool) {
  return find(&sim_state.pools, pool) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult create_pool(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  if (!properties || properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE || properties->location.id != 0)
    return CUDA_ERROR_INVALID_VALUE;
  CUresult refusal = sim_check_unsafe("make a memory pool");
  return refusal ? refusal : create(&sim_state.pools, 0, (void **)pool, &sim_state.live.allocations);
}

CUresult sim_check_stream(CUstream stream) {
  bool built_in = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return built_in || find(&sim_state.streams, stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult destroy_stream(CUstream stream) {
  if (find(&sim_state.streams, stream)) sim_abandon_capture(stream);
  return destroy(&sim_state.streams, stream, &sim_state.live.streams);
}

static CUresult await_stream(CUstream stream, const char *action) {
  CUresult refusal = sim_check_uncaptured(stream, action);
  return refusal ? refusal : sim_check_unsafe(action);
}

static CUresult await_event(CUevent event) {
  CUresult refusal = sim_check_event_uncaptured((sim_handle *)event);
  return refusal ? refusal : sim_check_unsafe("ask about an event");
}

// The value of `work`, if the event exists.
#define WITH_EVENT(event, work) (find(&sim_state.events, event) ? (work) : CUDA_ERROR_INVALID_HANDLE)

SIM_ENTRY cuStreamCreate(CUstream *stream, unsigned flags) {
  SIM_CALL(cuStreamCreate, SIM_NEEDS_NO_FAULT,
           flags > CU_STREAM_NON_BLOCKING
               ? CUDA_ERROR_INVALID_VALUE
               : create(&sim_state.streams, flags, (void **)stream, &sim_state.live.streams));
}

SIM_ENTRY cuStreamDestroy(CUstream stream) { SIM_CALL(cuStreamDestroy, SIM_NEEDS_CONTEXT, destroy_stream(stream)); }

SIM_ENTRY cuStreamSynchronize(CUstream stream) {
  SIM_CALL(cuStreamSynchronize, SIM_NEEDS_NO_FAULT, await_stream(stream, "wait for a stream"));
}

SIM_ENTRY cuStreamQuery(CUstream stream) {
  SIM_CALL(cuStreamQuery, SIM_NEEDS_NO_FAULT, await_stream(stream, "query a stream"));
}

SIM_ENTRY cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  SIM_CALL(cuStreamWaitEvent, SIM_NEEDS_NO_FAULT,
           flags ? CUDA_ERROR_INVALID_VALUE : WITH_EVENT(event, sim_wait_for_event((sim_handle *)event, stream)));
}

SIM_ENTRY cuEventCreate(CUevent *event, unsigned flags) {
  SIM_CALL(cuEventCreate, SIM_NEEDS_NO_FAULT,
           flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)
               ? CUDA_ERROR_INVALID_VALUE
               : create(&sim_state.events, flags, (void **)event, &sim_state.live.events));
}

SIM_ENTRY cuEventDestroy(CUevent event) {
  SIM_CALL(cuEventDestroy, SIM_NEEDS_CONTEXT, destroy(&sim_state.events, event, &sim_state.live.events));
}

SIM_ENTRY cuEventRecord(CUevent event, CUstream stream) {
  SIM_CALL(cuEventRecord, SIM_NEEDS_NO_FAULT, WITH_EVENT(event, sim_record_event((sim_handle *)event, stream)));
}

SIM_ENTRY cuEventSynchronize(CUevent event) {
  SIM_CALL(cuEventSynchronize, SIM_NEEDS_NO_FAULT, WITH_EVENT(event, await_event(event)));
}

SIM_ENTRY cuEventQuery(CUevent event) {
  SIM_CALL(cuEventQuery, SIM_NEEDS_NO_FAULT, WITH_EVENT(event, await_event(event)));
}

SIM_ENTRY cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  (void)milliseconds, (void)start, (void)end;
  SIM_CALL(cuEventElapsedTime, SIM_NEEDS_NO_FAULT, CUDA_ERROR_NOT_SUPPORTED);
}

SIM_ENTRY cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  SIM_CALL(cuMemPoolCreate, SIM_NEEDS_NO_FAULT, create_pool(pool, properties));
}

SIM_ENTRY cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  SIM_CALL(cuMemPoolSetAttribute, SIM_NEEDS_NO_FAULT,
           attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && value ? sim_check_pool(pool) : CUDA_ERROR_NOT_SUPPORTED);
}

// A pool keeps nothing that has been freed, so that a stale address always misses.
SIM_ENTRY cuMemPoolTrimTo(CUmemoryPool pool, size_t kept) {
  (void)kept;
  SIM_CALL(cuMemPoolTrimTo, SIM_NEEDS_CONTEXT, sim_check_pool(pool));
}

SIM_ENTRY cuMemPoolDestroy(CUmemoryPool pool) {
  SIM_CALL(cuMemPoolDestroy, SIM_NEEDS_CONTEXT, destroy(&sim_state.pools, pool, &sim_state.live.allocations));
}
