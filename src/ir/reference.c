// Runs a graph one node at a time, on row-major arrays.
#include "ir/reference_internal.h"

#include "base/arithmetic.h"
#include "ir/conditions.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 256, MOST_STREAMS = CINN_MAX_RANK + 2 };

typedef struct array {
  const cinn_argument *shape;
  cinn_type stored; // the node's type, or f32 for a narrow float that is not yet rounded
  const void *data;
  void *owned;
  int readers_left, divisions; // the latter: readers that divide it
} array;

typedef struct machine {
  cinn_context *context;
  const cinn_sample *call;
  const int64_t *values;
  bool exact;
  array *arrays; // by node id, and one more for scratch
  int array_count;
} machine;

static void release_arrays(void *resource) {
  machine *self = resource;
  for (int i = 0; i < self->array_count; i++) {
    free(self->arrays[i].owned);
    self->arrays[i].owned = NULL;
  }
}

static int64_t element_count(const cinn_argument *shape) {
  int64_t count = 1;
  for (int k = 0; k < shape->rank; k++) count *= shape->shape[k];
  return count;
}

static void *allocate(machine *self, array *out, cinn_type stored, int64_t count) {
  free(out->owned);
  out->stored = stored;
  out->data = out->owned = calloc((size_t)cinn_max(count, 1), (size_t)cinn_type_bytes(stored));
  if (!out->owned)
    cinn_raise(self->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory for %" PRId64 " elements", count);
  return out->owned;
}

// Walks a shape in row-major order, a block at a time, and keeps a position in each of several arrays.
typedef struct walk {
  int rank, stream_count, count;
  bool started;
  int64_t shape[CINN_MAX_RANK + 1], index[CINN_MAX_RANK + 1];
  int64_t strides[MOST_STREAMS][CINN_MAX_RANK + 1], at[MOST_STREAMS], step[MOST_STREAMS];
} walk;

static walk walk_over(const cinn_argument *shape) {
  walk self = {.rank = shape->rank};
  memcpy(self.shape, shape->shape, (size_t)shape->rank * sizeof *self.shape);
  return self;
}

// Adds an array of this shape, broadcast to the walk's. Returns its strides, for the caller to alter.
static int64_t *add_stream(walk *self, const cinn_argument *shape) {
  int64_t *strides = self->strides[self->stream_count++], stride = 1;
  for (int k = shape->rank - 1; k >= 0; k--) {
    strides[self->rank - shape->rank + k] = shape->shape[k] == 1 ? 0 : stride;
    stride *= shape->shape[k];
  }
  return strides;
}

// Merges the axes that every stream walks as one, so that blocks are long.
static void merge_axes(walk *self) {
  int rank = 0;
  for (int k = 0; k < self->rank; k++) {
    if (self->shape[k] == 1) continue;
    bool merges = rank > 0;
    for (int s = 0; merges && s < self->stream_count; s++)
      merges = self->strides[s][rank - 1] == self->strides[s][k] * self->shape[k];
    self->shape[rank - merges] = merges ? self->shape[rank - 1] * self->shape[k] : self->shape[k];
    for (int s = 0; s < self->stream_count; s++) self->strides[s][rank - merges] = self->strides[s][k];
    rank += !merges;
  }
  if (rank == 0) self->shape[rank++] = 1;
  self->rank = rank;
  for (int s = 0; s < self->stream_count; s++) self->step[s] = self->strides[s][rank - 1];
}

static void advance(walk *self, int axis, int64_t amount) {
  self->index[axis] += amount;
  for (int s = 0; s < self->stream_count; s++) self->at[s] += amount * self->strides[s][axis];
}

static bool next_block(walk *self) {
  if (!self->started) {
    self->started = true;
    for (int k = 0; k < self->rank; k++)
      if (self->shape[k] == 0) return false;
    merge_axes(self);
  }
  int last = self->rank - 1;
  advance(self, last, self->count);
  for (int k = last; self->index[k] == self->shape[k]; k--) {
    if (k == 0) return false;
    advance(self, k, -self->shape[k]);
    advance(self, k - 1, 1);
  }
  self->count = (int)cinn_min(BLOCK, self->shape[last] - self->index[last]);
  return true;
}

static void load(const walk *path, int stream, const array *from, cinn_scalar *block) {
  cinn_scalars_load(from->stored, from->data, path->at[stream], path->step[stream], path->count, block);
}

// Copies stream 1 of `from` to stream 0 of `to`. Within one type it moves the bits, which keeps a NaN's payload.
static void copy(walk *path, cinn_type stored, void *to, const array *from) {
  while (next_block(path)) {
    cinn_scalar block[BLOCK];
    static const cinn_type bits_of_width[] = {
        [1] = CINN_TYPE_U8, [2] = CINN_TYPE_U16, [4] = CINN_TYPE_U32, [8] = CINN_TYPE_U64};
    bool raw = stored == from->stored && stored != CINN_TYPE_BOOL && !cinn_is_nibble(stored);
    cinn_type bits = bits_of_width[cinn_type_bytes(stored)];
    cinn_scalars_load(raw ? bits : from->stored, from->data, path->at[1], path->step[1], path->count, block);
    cinn_scalars_store(raw ? bits : stored, to, path->at[0], path->step[0], path->count, block);
  }
}

static void copy_whole(cinn_type stored, void *to, const array *from) {
  walk path = walk_over(from->shape);
  add_stream(&path, from->shape);
  add_stream(&path, from->shape);
  copy(&path, stored, to, from);
}

static array *operand(machine *self, const cinn_node *node, int index) {
  return &self->arrays[node->operands[index]->id];
}

static void *allocate_result(machine *self, const cinn_node *node, cinn_type stored) {
  array *out = &self->arrays[node->id];
  return allocate(self, out, stored, element_count(out->shape));
}

static cinn_type computed_type(const machine *self, const cinn_node *node) {
  return self->exact || node->op == CINN_OP_CAST ? node->type : cinn_compute_type(node->type);
}

static void run_leaf(machine *self, const cinn_node *node, array *out) {
  out->stored = node->type;
  if (node->op == CINN_OP_PARAMETER) {
    out->data = cinn_sample_data(self->context, self->call, node->parameter);
  } else if (node->op == CINN_OP_CONSTANT) {
    out->data = node->data;
  } else if (node->op == CINN_OP_LITERAL) {
    cinn_type stored = cinn_compute_type(node->type);
    cinn_scalar_store(stored, allocate_result(self, node, stored), 0, node->literal);
  } else {
    int64_t *numbers = allocate_result(self, node, CINN_TYPE_I64);
    if (node->op == CINN_OP_SEED) {
      out->stored = node->type;
      *numbers = (int64_t)self->call->seed;
    }
    if (node->op == CINN_OP_DIM) *numbers = cinn_concrete_dim(self->context, node, node->dim, self->values);
    for (int64_t i = 0; node->op == CINN_OP_IOTA && i < out->shape->shape[0]; i++) numbers[i] = i;
  }
}

static void run_elementwise(machine *self, const cinn_node *node, array *out) {
  void *data = allocate_result(self, node, computed_type(self, node));
  walk path = walk_over(out->shape);
  add_stream(&path, out->shape);
  for (int i = 0; i < node->operand_count; i++) add_stream(&path, operand(self, node, i)->shape);
  cinn_scalar blocks[3][BLOCK], *const operands[] = {blocks[0], blocks[1], blocks[2]};
  while (next_block(&path)) {
    for (int i = 0; i < node->operand_count; i++) load(&path, i + 1, operand(self, node, i), blocks[i]);
    cinn_reference_map(node, operands, path.count);
    cinn_scalars_store(out->stored, data, path.at[0], path.step[0], path.count, blocks[0]);
  }
}

// Whether `value` takes the lead from `best` in an argmin or argmax.
static bool leads(const cinn_node *node, cinn_scalar value, cinn_scalar best) {
  cinn_type type = node->operands[0]->type;
  if (cinn_is_float(type) && (isnan(best.real) || isnan(value.real))) return !isnan(best.real);
  bool lowest = node->op == CINN_OP_ARGMIN;
  return cinn_reference_combine(CINN_OP_LESS, type, lowest ? value : best, lowest ? best : value).integer;
}

static cinn_op reduction_step(cinn_op op, cinn_type type, cinn_scalar *identity) {
  if (op == CINN_OP_SUM || op == CINN_OP_PRODUCT) {
    *identity = cinn_scalar_cast(CINN_TYPE_I64, type, (cinn_scalar){.integer = op == CINN_OP_PRODUCT});
    return op == CINN_OP_SUM ? CINN_OP_ADD : CINN_OP_MUL;
  }
  bool lowest = op == CINN_OP_REDUCE_MIN || op == CINN_OP_ARGMIN;
  *identity = lowest ? cinn_scalar_highest(type) : cinn_scalar_lowest(type);
  return lowest ? CINN_OP_MIN : CINN_OP_MAX;
}

// What a + b loses.
static double rounding_of_sum(double a, double b) { return fabs(a) >= fabs(b) ? a - (a + b) + b : b - (a + b) + a; }

static void run_reduction(machine *self, const cinn_node *node, array *out) {
  const array *x = operand(self, node, 0);
  cinn_type type = x->shape->type;
  int64_t count = element_count(out->shape);
  array *scratch = &self->arrays[self->array_count - 1];
  bool compensates = node->op == CINN_OP_SUM && type == CINN_TYPE_F64; // or it would drift further than a kernel
  cinn_scalar *totals =
      allocate(self, scratch, cinn_is_float(type) ? CINN_TYPE_F64 : CINN_TYPE_I64, count * (1 + compensates));
  cinn_scalar *lost = totals + count;
  // The sum behind a mean need not fit its type.
  bool stays_wide = node->op == CINN_OP_SUM && !self->exact && out->divisions == out->readers_left;
  void *data = allocate_result(self, node, stays_wide ? CINN_TYPE_F64 : computed_type(self, node));
  cinn_scalar identity, block[BLOCK];
  cinn_op step = reduction_step(node->op, type, &identity);
  for (int64_t i = 0; i < count * (1 + compensates); i++) totals[i] = identity;
  bool finds = node->op == CINN_OP_ARGMIN || node->op == CINN_OP_ARGMAX;
  cinn_argument reduced = *x->shape;
  for (int k = 0; k < reduced.rank; k++)
    if (!finds || !(node->axes >> k & 1)) reduced.shape[k] = 1;
  walk path = walk_over(x->shape);
  add_stream(&path, out->shape);
  add_stream(&path, x->shape);
  add_stream(&path, &reduced);
  while (next_block(&path)) {
    load(&path, 1, x, block);
    for (int i = 0; i < path.count; i++) {
      int64_t place = path.at[0] + i * path.step[0];
      if (compensates) lost[place].real += rounding_of_sum(totals[place].real, block[i].real);
      if (!finds) {
        totals[place] = cinn_reference_combine(step, type, totals[place], block[i]);
      } else if (leads(node, block[i], totals[place])) {
        totals[place] = block[i];
        ((int64_t *)data)[place] = path.at[2] + i * path.step[2];
      }
    }
  }
  for (int64_t i = 0; compensates && i < count; i++)
    if (isfinite(lost[i].real) && lost[i].real != 0) totals[i].real += lost[i].real;
  scratch->shape = out->shape;
  if (!finds) copy_whole(out->stored, data, scratch);
}

// Transposes, broadcasts and slices only read their operand with other strides.
static void run_view(machine *self, const cinn_node *node, array *out) {
  const array *x = operand(self, node, 0);
  walk path = walk_over(out->shape);
  add_stream(&path, out->shape);
  int64_t *strides = add_stream(&path, x->shape), own[CINN_MAX_RANK];
  memcpy(own, strides, sizeof own);
  for (int k = 0; node->op == CINN_OP_TRANSPOSE && k < path.rank; k++) strides[k] = own[node->permutation[k]];
  if (node->op == CINN_OP_SLICE && element_count(out->shape) > 0) {
    int axis = node->slice.axis;
    path.at[1] = own[axis] * cinn_concrete_dim(self->context, node, node->slice.start, self->values);
    strides[axis] = path.shape[axis] > 1 ? own[axis] * node->slice.step : 0;
  }
  copy(&path, x->stored, allocate_result(self, node, x->stored), x);
}

static void run_concat(machine *self, const cinn_node *node, array *out) {
  cinn_type stored = node->type;
  for (int i = 0; i < node->operand_count; i++)
    if (operand(self, node, i)->stored != node->type) stored = cinn_compute_type(node->type);
  void *data = allocate_result(self, node, stored);
  int64_t offset = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const array *part = operand(self, node, i);
    walk path = walk_over(part->shape);
    path.at[0] = offset * add_stream(&path, out->shape)[node->axis];
    add_stream(&path, part->shape);
    copy(&path, stored, data, part);
    offset += part->shape->shape[node->axis];
  }
}

static int64_t checked_index(machine *self, const cinn_node *node, cinn_type type, int64_t index, int64_t size) {
  bool huge = index < 0 && !cinn_is_signed(type);
  if (huge || index < -size || index >= size)
    cinn_raise(self->context, CINN_BAD_INPUT, node->at,
               "index %s%" PRIu64 " is out of range for an axis of size %" PRId64, index < 0 && !huge ? "-" : "",
               huge ? (uint64_t)index : cinn_magnitude(index), size);
  return index < 0 ? index + size : index;
}

static void run_gather(machine *self, const cinn_node *node, array *out) {
  const array *x = operand(self, node, 0);
  char *data = allocate_result(self, node, x->stored);
  int64_t width = cinn_type_bytes(x->stored);
  walk path = walk_over(out->shape);
  add_stream(&path, out->shape);
  for (int i = 1; i < node->operand_count; i++) add_stream(&path, operand(self, node, i)->shape);
  while (next_block(&path)) {
    int64_t places[BLOCK] = {0};
    cinn_scalar block[BLOCK];
    for (int k = 0; k < x->shape->rank; k++) {
      const array *indices = operand(self, node, k + 1);
      int64_t size = x->shape->shape[k];
      load(&path, k + 1, indices, block);
      for (int i = 0; i < path.count; i++)
        places[i] = places[i] * size + checked_index(self, node, indices->stored, block[i].integer, size);
    }
    for (int i = 0; i < path.count; i++)
      if (cinn_is_nibble(x->stored))
        cinn_scalar_store(x->stored, data, path.at[0] + i, cinn_scalar_load(x->stored, x->data, places[i]));
      else
        memcpy(data + (path.at[0] + i) * width, (const char *)x->data + places[i] * width, (size_t)width);
  }
}

static void run_scatter(machine *self, const cinn_node *node, array *out) {
  const array *base = operand(self, node, CINN_SCATTER_BASE), *value = operand(self, node, CINN_SCATTER_VALUE);
  cinn_type stored = base->stored == value->stored ? base->stored : cinn_compute_type(node->type);
  void *data = allocate_result(self, node, stored);
  copy_whole(stored, data, base);
  walk path = walk_over(value->shape);
  for (int i = 1; i < node->operand_count; i++) add_stream(&path, operand(self, node, i)->shape);
  while (next_block(&path)) {
    int64_t places[BLOCK] = {0};
    cinn_scalar mask[BLOCK], block[BLOCK];
    load(&path, CINN_SCATTER_MASK - 1, operand(self, node, CINN_SCATTER_MASK), mask);
    for (int k = 0; k < out->shape->rank; k++) {
      const array *indices = operand(self, node, CINN_SCATTER_INDICES + k);
      int64_t size = out->shape->shape[k];
      load(&path, CINN_SCATTER_INDICES - 1 + k, indices, block);
      for (int i = 0; i < path.count; i++)
        if (mask[i].integer)
          places[i] = places[i] * size + checked_index(self, node, indices->stored, block[i].integer, size);
    }
    load(&path, CINN_SCATTER_VALUE - 1, value, block);
    for (int i = 0; i < path.count; i++) {
      if (!mask[i].integer) continue;
      if (node->scatter.combine != CINN_OP_SCATTER)
        block[i] = cinn_reference_combine(node->scatter.combine, node->type, cinn_scalar_load(stored, data, places[i]),
                                          block[i]);
      cinn_scalar_store(stored, data, places[i], block[i]);
    }
  }
}

static void run_matmul(machine *self, const cinn_node *node, array *out) {
  cinn_argument sides[2];
  for (int i = 0; i < 2; i++) {
    const array *x = operand(self, node, i);
    sides[i] = *x->shape;
    sides[i].type = x->stored;
    sides[i].data = x->data;
  }
  if (!cinn_reference_matmul(&sides[0], &sides[1], out->shape, allocate_result(self, node, node->type)))
    cinn_raise(self->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory for a matrix product");
}

static void run_node(machine *self, const cinn_node *node) {
  array *out = &self->arrays[node->id];
  if (node->operand_count == 0) {
    run_leaf(self, node, out);
  } else if (node->op == CINN_OP_RESHAPE || node->op == CINN_OP_BREAK || node->op == CINN_OP_BITCAST) {
    const array *x = operand(self, node, 0);
    cinn_type stored = node->op == CINN_OP_BITCAST ? x->shape->type : x->stored;
    copy_whole(stored, allocate_result(self, node, stored), x);
    if (node->op == CINN_OP_BITCAST) out->stored = node->type;
  } else if (cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE)) {
    run_elementwise(self, node, out);
  } else if (cinn_op_has(node->op, CINN_OP_IS_REDUCTION)) {
    run_reduction(self, node, out);
  } else if (cinn_op_has(node->op, CINN_OP_IS_ORDERED)) {
    const array *x = operand(self, node, 0);
    cinn_type stored = computed_type(self, node);
    cinn_reference_ordered(self->context, node, x->shape, x->stored, x->data, stored,
                           allocate_result(self, node, stored));
  } else if (node->op == CINN_OP_MATMUL) {
    run_matmul(self, node, out);
  } else if (node->op == CINN_OP_CONCAT) {
    run_concat(self, node, out);
  } else if (node->op == CINN_OP_SCATTER) {
    run_scatter(self, node, out);
  } else if (node->op == CINN_OP_GATHER) {
    run_gather(self, node, out);
  } else {
    run_view(self, node, out);
  }
  for (int i = 0; i < node->operand_count; i++) {
    array *used = operand(self, node, i);
    if (--used->readers_left) continue;
    free(used->owned);
    used->data = used->owned = NULL;
  }
}

static const int64_t *bind_symbols(cinn_context *context, const cinn_graph *graph, const cinn_sample *call) {
  int needed = 0;
  CINN_EACH (sizes, graph->pauses) {
    if ((needed += sizes->count) > call->data_size_count)
      cinn_raise(context, CINN_UNSUPPORTED, sizes->at, "this size depends on data, so the graph runs only in stages");
  }
  cinn_verdict verdict = cinn_check_call(context, graph, call);
  if (verdict.kind != CINN_CALL_SERVED) cinn_raise(context, CINN_BAD_INPUT, verdict.at, "%s", verdict.cause);
  return verdict.values;
}

static int result_count(const cinn_graph *graph) { return graph->outputs.count + graph->updates.count; }

static int result_id(const cinn_graph *graph, int i) {
  int outputs = graph->outputs.count;
  return (i < outputs ? graph->outputs.items[i].node : graph->updates.items[i - outputs].node)->id;
}

static cinn_argument *output_shapes(cinn_context *context, const cinn_graph *graph, const cinn_argument *shapes) {
  cinn_argument *results = CINN_ARRAY(context, cinn_argument, result_count(graph));
  for (int i = 0; i < result_count(graph); i++) results[i] = shapes[result_id(graph, i)];
  return results;
}

cinn_argument *cinn_reference_shapes(cinn_context *context, const cinn_graph *graph, const cinn_sample *call) {
  const int64_t *values = bind_symbols(context, graph, call);
  return output_shapes(context, graph, cinn_concrete_shapes(context, graph, call, values, true));
}

cinn_argument *cinn_reference_run(cinn_context *context, const cinn_graph *graph, const cinn_sample *call,
                                  cinn_reference_options options) {
  CINN_EACH (node, graph->nodes) CINN_ENSURE(context, (*node)->op != CINN_OP_CONTROL);
  machine *self = CINN_NEW(context, machine);
  *self = (machine){context, call, bind_symbols(context, graph, call), options.exact, NULL, graph->nodes.count + 1};
  self->arrays = CINN_ARRAY(context, array, self->array_count);
  cinn_defer(context, release_arrays, self);
  const cinn_argument *shapes = cinn_concrete_shapes(context, graph, call, self->values, options.cross_check);
  for (int i = 0; i < graph->nodes.count; i++) {
    const cinn_node *node = graph->nodes.items[i];
    self->arrays[i].shape = &shapes[i];
    for (int k = 0; k < node->operand_count; k++) operand(self, node, k)->readers_left++;
    if (node->op == CINN_OP_DIV) operand(self, node, 0)->divisions++;
  }
  for (int i = 0; i < result_count(graph); i++) self->arrays[result_id(graph, i)].readers_left++;
  for (int i = 0; i < graph->nodes.count; i++)
    if (self->arrays[i].readers_left) run_node(self, graph->nodes.items[i]);
  cinn_argument *results = output_shapes(context, graph, shapes);
  for (int i = 0; i < result_count(graph); i++) {
    void *data = cinn_alloc(context, cinn_argument_bytes(context, &results[i]), 1);
    copy_whole(results[i].type, data, &self->arrays[result_id(graph, i)]);
    results[i].data = data;
  }
  release_arrays(self);
  return results;
}
