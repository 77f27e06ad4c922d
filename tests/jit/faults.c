#include "faults.h"

#include "codegen/cuda/emit.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/llvm/host.h"
#include "ir/program.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local faults current;
static _Thread_local tallies counts;
static _Thread_local bool spoil_kernels; // of the plan that was lowered last

faults *injected(void) { return &current; }
tallies *tallied(void) { return &counts; }

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
WRAP(cinn_program_build);
WRAP(cinn_lower);
WRAP(cinn_emit_cuda);
WRAP(cinn_nvrtc_warm_up);
WRAP(cinn_arena_alloc);
WRAP(cinn_map_get);
WRAP(cinn_host_object);
WRAP(malloc);
WRAP(calloc);
WRAP(pthread_mutex_lock);

static bool strikes(const char *fault, const cinn_graph *graph, bool unfused) {
  if (!fault) return false;
  if (!strcmp(fault, "all")) return true;
  if (!strcmp(fault, "fused")) return !unfused;
  CINN_EACH (symbol, graph->symbols)
    if ((!strcmp(fault, "any") || !strcmp(fault, symbol->label)) &&
        !cinn_dim_is_constant(cinn_dim_resolve(graph->dims, symbol->dim)))
      return true;
  return false;
}

cinn_graph *__wrap_cinn_program_build(cinn_context *context, const cinn_program *program, const cinn_request *request) {
  counts.builds++;
  cinn_graph *graph = __real_cinn_program_build(context, program, request);
  if (!graph->outputs.count) return graph; // as when a body is probed, or a stage has no work
  cinn_node *result = graph->outputs.items[0].node;
  if (strikes(current.inference, graph, false)) cinn_raise(context, CINN_UNSUPPORTED, result->at, "inference broke");
  if (strikes(current.shapes, graph, false))
    result->shape.dims[0] = cinn_dim_offset(graph->dims, result->shape.dims[0], 1);
  return graph;
}

cinn_plan *__wrap_cinn_lower(cinn_graph *graph, cinn_lower_options options) {
  counts.lowerings++;
  if (strikes(current.lowering, graph, options.unfused))
    cinn_raise(graph->context, CINN_INTERNAL_ERROR, graph->outputs.items[0].node->at, "lowering broke");
  spoil_kernels = strikes(current.nvrtc, graph, options.unfused);
  return __real_cinn_lower(graph, options);
}

const char *__wrap_cinn_emit_cuda(cinn_context *context, const struct cinn_kernel *kernel) {
  counts.kernels++;
  return spoil_kernels ? "this is not CUDA C" : __real_cinn_emit_cuda(context, kernel);
}

void __wrap_cinn_nvrtc_warm_up(cinn_nvrtc *nvrtc) {
  counts.warm_ups++;
  __real_cinn_nvrtc_warm_up(nvrtc);
}

void *__wrap_cinn_arena_alloc(cinn_arena *arena, size_t size) {
  counts.allocations++;
  counts.arena_bytes += (long)size;
  return current.allocation > 0 && --current.allocation == 0 ? NULL : __real_cinn_arena_alloc(arena, size);
}

void *__wrap_cinn_map_get(const cinn_map *map, const void *key, size_t key_size) {
  counts.lookups++;
  return __real_cinn_map_get(map, key, key_size);
}

cinn_bytes __wrap_cinn_host_object(cinn_context *context, const cinn_plan *plan) {
  cinn_bytes object = __real_cinn_host_object(context, plan);
  counts.host_bytes += (long)object.size;
  return object;
}

void *__wrap_malloc(size_t size) {
  counts.allocations++;
  return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
  counts.allocations++;
  return __real_calloc(count, size);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
  counts.locks++;
  return __real_pthread_mutex_lock(mutex);
}
