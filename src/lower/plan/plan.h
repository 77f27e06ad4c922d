// This room has what lowering takes and gives: a target, and a plan. A plan is a graph's buffers, and for each fused
// group a bounded family of ways to run it. docs/architecture.md has a glossary for all the rooms.
//
// Everything that the host computes for a call is a dim over the graph's symbols, `processors` and buffer addresses.
// Calls are remembered by their alignment, so only an address's remainder by CINN_BUFFER_ALIGNMENT, or by a tested
// power of two, may matter, unless the address is a whole size slot of a CPU kernel. Kernels are only described here;
// cinn_kernel_build makes one when it is first needed.
#pragma once

#include "ir/graph.h"
#include "lower/plan/knobs.h"
#include "lower/plan/product.h"

// How a call's tensors lie in memory. Each layout is lowered apart, and serves the calls of those before it too.
typedef enum cinn_layout {
  CINN_LAYOUT_DENSE,
  CINN_LAYOUT_ROWS, // any strides, but 1 on the last axis
  CINN_LAYOUT_ANY,
} cinn_layout;

// Folded constants, kept for all the plans of a function. A zeroed one is empty; release its context.
typedef struct cinn_constant_pool {
  cinn_context context;
  cinn_map values;
  char *next, *end;    // what is left of the last slab for packed weights
  size_t packed_bytes; // in the slabs
} cinn_constant_pool;

static inline size_t cinn_constant_pool_bytes(const cinn_constant_pool *pool) {
  return pool->context.arena.bytes + pool->packed_bytes;
}

typedef struct cinn_lower_options {
  cinn_target target;
  bool exact;           // round after every op, with no approximate or contracted arithmetic
  bool unfused;         // one launch for each op
  bool tf32;            // tensor cores may round the f32 operands of products
  bool batch_invariant; // the order of a reduction depends only on the reduced length
  cinn_layout layout;
  cinn_knobs knobs;
  cinn_constant_pool *pool; // may be NULL
} cinn_lower_options;

typedef enum cinn_buffer_kind {
  CINN_BUFFER_PARAMETER, // a tensor parameter
  CINN_BUFFER_SCALAR,    // a scalar parameter: its slot holds the value's bits, not an address
  CINN_BUFFER_OUTPUT,
  CINN_BUFFER_CONSTANT,
  CINN_BUFFER_WORKSPACE,
  CINN_BUFFER_FAULT, // the cinn_fault_record of runtime/abi.h
} cinn_buffer_kind;

// The workspace starts on a multiple of this, and so do constants on a GPU.
enum { CINN_BUFFER_ALIGNMENT = 256 };

typedef struct cinn_buffer {
  cinn_buffer_kind kind;
  int index; // in graph->parameters, graph->outputs or plan->constants
  const char *name;
  cinn_type type;
  cinn_dim elements;
  cinn_dim address; // a symbol, for tensor parameters and outputs
  cinn_dim offset;  // in bytes, within the workspace
  const void *data; // of a constant
  // Of a tensor parameter or output, in elements, unless the layout is dense: for each axis a symbol or the constant 1.
  const cinn_dim *strides;
  bool updated;    // an `inout` parameter that kernels write
  bool is_scratch; // workspace of choices, which has no elements in a call that can take none of them
} cinn_buffer;

typedef struct cinn_size_slot {
  cinn_dim value;
  bool is_data; // read as an i64 whatever the width of indices
} cinn_size_slot;

enum { CINN_SETTING_COUNT = 2 };

// A kernel's parameters, as 8-byte slots in this order: one for each buffer, one for each size, two for each divisor
// (see runtime/abi.h), then the launch's settings.
typedef struct cinn_signature {
  CINN_VECTOR(cinn_buffer *) buffers;
  CINN_VECTOR(cinn_size_slot) sizes;
  CINN_VECTOR(cinn_dim) divisors;
} cinn_signature;

static inline int cinn_first_divisor_slot(const cinn_signature *signature) {
  return signature->buffers.count + signature->sizes.count;
}
static inline int cinn_first_setting_slot(const cinn_signature *signature) {
  return cinn_first_divisor_slot(signature) + 2 * signature->divisors.count;
}

typedef struct cinn_variant {
  const char *name; // an identifier, unique in the plan
  const cinn_signature *signature;
  bool wide; // 64-bit indices
  const struct cinn_recipe *recipe;
  const cinn_library_product *library_call; // where this is no kernel, and has no twin
  int shared_bytes;                         // dynamic shared memory
} cinn_variant;

typedef struct cinn_launch {
  int variant, wide_variant;  // in plan->variants: as usual, and with 64-bit indices. They have one signature.
  cinn_dim grid[2], block[2]; // on a CPU, grid counts tasks and block[0] is the most threads worth using
  cinn_dim settings[CINN_SETTING_COUNT];
} cinn_launch;

// value % multiple == 0, or value >= 0 where `multiple` is 0.
typedef struct cinn_test {
  cinn_dim value;
  int64_t multiple;
} cinn_test;

typedef struct cinn_scratch {
  cinn_buffer *buffer; // which the step's other choices may use too
  cinn_dim elements;
} cinn_scratch;

typedef struct cinn_choice {
  const char *summary; // for people: the schedule and the sizes that it serves
  CINN_VECTOR(cinn_test) tests;
  CINN_VECTOR(cinn_launch) launches;
  CINN_VECTOR(cinn_scratch) scratch; // workspace that it needs while it runs
} cinn_choice;

enum { CINN_LARGEST_NARROW_INDEX = 1 << 30 };

// One fused group. The first choice whose tests all pass is run; the last has none.
typedef struct cinn_step {
  cinn_dim work;          // nothing is launched where this is 0
  cinn_dim largest_index; // on a GPU, launches take their wide variants where this exceeds CINN_LARGEST_NARROW_INDEX
  CINN_VECTOR(cinn_choice) choices;
  const struct cinn_group *group;
} cinn_step;

// A product that looked like part of a chain (chains.h), but is none.
typedef struct cinn_broken_chain {
  cinn_location at;
  const char *reason;
} cinn_broken_chain;

typedef struct cinn_plan {
  cinn_graph *graph; // rewritten (rewrite.h)
  cinn_lower_options options;
  cinn_dim processors; // a symbol: a GPU's multiprocessors, or the most threads that a CPU's launch may have
  CINN_VECTOR(cinn_buffer *) buffers, constants;
  CINN_VECTOR(cinn_step) steps;
  CINN_VECTOR(cinn_variant) variants;
  CINN_VECTOR(cinn_location) fault_sites; // where each index check comes from
  CINN_VECTOR(cinn_broken_chain) broken_chains;
  // Sizes that a call must compute without overflow. Arithmetic in the steps is then safe unchecked.
  CINN_VECTOR(cinn_dim) checked_sizes;
  CINN_VECTOR(cinn_binding) offsets; // in the workspace, which keep the sums of later ones short
  cinn_dim workspace_bytes;          // mentions no address
} cinn_plan;

// The stride symbols in the order of a frame's `strides`, with NULL where the plan reads none.
typedef CINN_VECTOR(cinn_dim) cinn_stride_symbols;
cinn_stride_symbols cinn_plan_strides(cinn_context *context, const cinn_plan *plan);

// Both use the graph's context and dims, so they are not thread-safe for one graph.
cinn_plan *cinn_lower(cinn_graph *graph, cinn_lower_options options);
const struct cinn_kernel *cinn_kernel_build(const cinn_plan *plan, int variant);
// The same, with the kernel in a context that may die first. A failure is raised in either.
const struct cinn_kernel *cinn_kernel_build_in(cinn_context *context, const cinn_plan *plan, int variant);

// For people: the groups with their ops, buffers and choices; and one kernel's IR.
const char *cinn_plan_text(const cinn_plan *plan);
// The bytes of the results that wait between groups, without padding.
const char *cinn_workspace_text(cinn_context *context, const cinn_plan *plan);
const char *cinn_kernel_text(cinn_context *context, const struct cinn_kernel *kernel);
