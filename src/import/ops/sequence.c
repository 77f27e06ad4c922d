// Sequences and optionals inside a graph.
#include "import/ops/sequence.h"

#include "import/container.h"
#include "import/ops/shorthand.h"
#include "import/translate.h"
#include "ir/control.h"

#include <string.h>

static const cinn_container *as_sequence(const cinn_onnx_call *call, const cinn_node *value) {
  if (!cinn_is_container(value) || ((const cinn_container *)value)->is_nothing)
    cinn_onnx_invalid(call, "it needs a sequence");
  return (const cinn_container *)value;
}

static cinn_node *tensor_at(const cinn_onnx_call *call, int input) {
  if (call->inputs[input] && cinn_is_container(call->inputs[input]))
    cinn_onnx_invalid(call, "its input %d must be a tensor", input);
  return call->inputs[input];
}

static cinn_node *list_of(cinn_graph *graph, cinn_node **items, int count) {
  return cinn_container_new(graph, (cinn_container){.items = items, .count = count});
}

static cinn_node *stack_of(cinn_graph *graph, cinn_node *stacked) {
  return cinn_container_new(graph, (cinn_container){.stacked = stacked});
}

static int fixed_count(const cinn_onnx_call *call, cinn_dim length) {
  int64_t count = cinn_freeze_dim(call->graph, length, "a sequence is taken apart");
  if (count > CINN_MOST_UNROLLED_TRIPS)
    cinn_onnx_unsupported(call, "taking apart a sequence of %" PRId64 " tensors", count);
  return (int)count;
}

static cinn_container as_list(const cinn_onnx_call *call, const cinn_node *value) {
  cinn_container list = *as_sequence(call, value);
  if (!list.stacked) return list;
  list.count = fixed_count(call, list.stacked->shape.dims[0]);
  list.items = CINN_ARRAY(call->graph->context, cinn_node *, list.count);
  for (int i = 0; i < list.count; i++) list.items[i] = cinn_pick(call->graph, list.stacked, 0, size(call->graph, i));
  return list;
}

static bool have_one_shape(cinn_graph *graph, const cinn_node *a, const cinn_node *b, int skipped) {
  bool same = a->shape.rank - skipped == b->shape.rank;
  for (int axis = 0; same && axis < b->shape.rank; axis++)
    same = cinn_dim_holds(graph->dims, a->shape.dims[skipped + axis], CINN_EQUAL, b->shape.dims[axis]);
  return same;
}

// NULL unless its tensors are known to have one shape.
static cinn_node *as_stack(cinn_graph *graph, const cinn_container *sequence) {
  for (int i = 1; i < sequence->count; i++)
    if (!have_one_shape(graph, sequence->items[0], sequence->items[i], 0)) return NULL;
  return sequence->count ? cinn_stack(graph, sequence->items, sequence->count, 0) : sequence->stacked;
}

cinn_node *cinn_sequence_extend(const cinn_onnx_call *call, cinn_node *sequence, cinn_node *stacked) {
  const cinn_container *before = as_sequence(call, sequence);
  cinn_node *parts[] = {before->count ? cinn_stack(call->graph, before->items, before->count, 0) : before->stacked,
                        stacked};
  return stack_of(call->graph, *parts ? cinn_concat(call->graph, parts, 2, 0) : stacked);
}

static cinn_node *construct(cinn_onnx_call *call) {
  for (int k = 0; k < call->input_count; k++) require_one_type(call, call->inputs[0], tensor_at(call, k));
  return list_of(call->graph, call->inputs, call->input_count);
}

static cinn_node *length_of(cinn_onnx_call *call) {
  const cinn_container *sequence = as_sequence(call, call->inputs[0]);
  return cinn_dim_value(call->graph,
                        sequence->stacked ? sequence->stacked->shape.dims[0] : size(call->graph, sequence->count));
}

// From 0 to `last`, which is also the default.
static int position_of(const cinn_onnx_call *call, int input, int count, int last) {
  int64_t given = !tensor_at(call, input)
                      ? last
                      : cinn_freeze_dim(call->graph, cinn_onnx_size(call, call->inputs[input], "position"),
                                        "it is a position in a sequence");
  if (given < -count || given > last || last < 0)
    cinn_onnx_invalid(call, "a sequence of %d has no position %" PRId64, count, given);
  return (int)(given < 0 ? given + count : given);
}

static cinn_node *element_at(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_container *sequence = as_sequence(call, call->inputs[0]);
  tensor_at(call, 1);
  cinn_node *position = cinn_onnx_scalar(call, 1);
  cinn_node *stacked = position->op == CINN_OP_LITERAL ? sequence->stacked : as_stack(graph, sequence);
  if (stacked) return *cinn_onnx_apply(call, "Gather", (cinn_node *[]){stacked, position}, 2, NULL);
  return sequence->items[position_of(call, 1, sequence->count, sequence->count - 1)];
}

static cinn_node *insert(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *stacked = as_sequence(call, call->inputs[0])->stacked, *x = tensor_at(call, 1);
  if (stacked && !call->inputs[2] && have_one_shape(graph, stacked, x, 1))
    return cinn_sequence_extend(call, call->inputs[0], cinn_expand_dims(graph, x, 1));
  cinn_container list = as_list(call, call->inputs[0]);
  int place = position_of(call, 2, list.count, list.count);
  cinn_node **items = CINN_ARRAY(graph->context, cinn_node *, list.count + 1);
  for (int i = 0; i <= list.count; i++) items[i] = i == place ? x : list.items[i - (i > place)];
  return list_of(graph, items, list.count + 1);
}

static cinn_node *erase(cinn_onnx_call *call) {
  cinn_container list = as_list(call, call->inputs[0]);
  int place = position_of(call, 1, list.count, list.count - 1);
  cinn_node **items = CINN_ARRAY(call->graph->context, cinn_node *, list.count);
  for (int i = 0; i < list.count - 1; i++) items[i] = list.items[i + (i >= place)];
  return list_of(call->graph, items, list.count - 1);
}

static cinn_node *split_into(const cinn_onnx_call *call, int axis, cinn_sizes lengths) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], **items = CINN_ARRAY(graph->context, cinn_node *, lengths.count);
  cinn_dim start = size(graph, 0), total = start;
  for (int i = 0; i < lengths.count; i++) {
    require_size(graph, lengths.items[i]);
    total = cinn_dim_add(graph->dims, total, lengths.items[i]);
  }
  cinn_onnx_match(call, total, x->shape.dims[axis], "the sum of the parts and the axis");
  for (int i = 0; i < lengths.count; start = cinn_dim_add(graph->dims, start, lengths.items[i++]))
    items[i] = cinn_slice(graph, x, axis, start, lengths.items[i], 1);
  return list_of(graph, items, lengths.count);
}

static cinn_node *split(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = tensor_at(call, 0), *given = tensor_at(call, 1);
  int axis = cinn_onnx_axis(call, 0, x->shape.rank);
  if (given && given->shape.rank) return split_into(call, axis, cinn_onnx_sizes(call, given, "split"));
  if (!given && !cinn_onnx_int(call, "keepdims", 1)) return stack_of(graph, cinn_move_axis(graph, x, axis, 0));
  cinn_dim each = given ? cinn_onnx_size(call, given, "split") : size(graph, 1), whole = x->shape.dims[axis];
  cinn_require(graph, size(graph, 0), CINN_LESS, each, CINN_CAUSE("parts cannot have the length {}", each));
  cinn_dim count = cinn_size_div(graph, whole, each), rest = cinn_size_mod(graph, whole, each);
  if (cinn_decide(graph, rest, CINN_EQUAL, size(graph, 0), true, "the last part of a sequence"))
    return stack_of(graph, cinn_move_axis(graph, reshape_axes(call, x, axis, 1, SHAPE(count, each)), axis, 0));
  cinn_sizes lengths = {.count = fixed_count(call, count) + 1};
  lengths.items = CINN_ARRAY(graph->context, cinn_dim, lengths.count);
  for (int i = 0; i < lengths.count; i++)
    lengths.items[i] =
        i < lengths.count - 1 ? each : cinn_dim_sub(graph->dims, whole, cinn_dim_scale(graph->dims, each, i));
  return split_into(call, axis, lengths);
}

static cinn_node *join(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_container *sequence = as_sequence(call, call->inputs[0]);
  if (!sequence->stacked && !sequence->count) cinn_onnx_invalid(call, "its sequence is empty");
  bool is_new = cinn_onnx_int(call, "new_axis", 0);
  int rank = sequence->stacked ? sequence->stacked->shape.rank - 1 : sequence->items[0]->shape.rank;
  int axis = cinn_axis(graph, cinn_onnx_need(call, "axis", CINN_ONNX_INT)->integer, rank + is_new);
  if (!sequence->stacked) return (is_new ? cinn_stack : cinn_concat)(graph, sequence->items, sequence->count, axis);
  cinn_node *moved = cinn_move_axis(graph, sequence->stacked, 0, axis);
  return is_new ? moved : merge_axes(call, moved, axis, 2);
}

static cinn_node *map(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_onnx_graph *body = cinn_onnx_need(call, "body", CINN_ONNX_GRAPH)->graph;
  cinn_container *lists = CINN_ARRAY(graph->context, cinn_container, call->input_count);
  for (int k = 0; k < call->input_count; k++) {
    if (k && !cinn_is_container(call->inputs[k])) continue;
    lists[k] = as_list(call, call->inputs[k]);
    if (lists[k].count != lists->count) cinn_onnx_invalid(call, "its sequences differ in length");
  }
  for (int k = 0; k < call->output_count; k++)
    call->outputs[k] = list_of(graph, CINN_ARRAY(graph->context, cinn_node *, lists->count), lists->count);
  cinn_node **inputs = CINN_ARRAY(graph->context, cinn_node *, call->input_count);
  for (int i = 0; i < lists->count; i++) {
    for (int k = 0; k < call->input_count; k++) inputs[k] = lists[k].count ? lists[k].items[i] : call->inputs[k];
    cinn_node **results = cinn_onnx_inline(call, body, inputs, call->input_count, call->output_count);
    for (int k = 0; k < call->output_count; k++)
      if (cinn_is_container(((cinn_container *)call->outputs[k])->items[i] = results[k]))
        cinn_onnx_invalid(call, "its graph must give tensors");
  }
  return call->outputs[0];
}

static bool has_value(const cinn_node *x) {
  return x && !(cinn_is_container(x) && ((const cinn_container *)x)->is_nothing);
}

static cinn_node *optional(cinn_onnx_call *call) {
  return call->inputs[0] ? call->inputs[0] : cinn_container_new(call->graph, (cinn_container){.is_nothing = true});
}

static cinn_node *has_element(cinn_onnx_call *call) {
  return cinn_literal(call->graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = has_value(call->inputs[0])});
}

static cinn_node *get_element(cinn_onnx_call *call) {
  if (!has_value(call->inputs[0])) cinn_onnx_invalid(call, "its optional is empty");
  return call->inputs[0];
}

static const cinn_onnx_op ops[] = {
    {"ConcatFromSequence", 11, 1, 1, 1, join, 0, "axis new_axis"},
    {"Optional", 15, 0, 1, 1, optional, 0, "type"},
    {"OptionalGetElement", 15, 1, 1, 1, get_element, 0, ""},
    {"OptionalHasElement", 15, 0, 1, 1, has_element, 0, ""},
    {"SequenceAt", 11, 2, 2, 1, element_at, 0, ""},
    {"SequenceConstruct", 11, 1, MANY, 1, construct, 0, ""},
    {"SequenceEmpty", 11, 0, 0, 1, construct, 0, "dtype"},
    {"SequenceErase", 11, 1, 2, 1, erase, 0, ""},
    {"SequenceInsert", 11, 2, 3, 1, insert, 0, ""},
    {"SequenceLength", 11, 1, 1, 1, length_of, 0, ""},
    {"SequenceMap", 17, 1, MANY, MANY, map, 0, "body"},
    {"SplitToSequence", 11, 1, 2, 1, split, 0, "axis keepdims"},
};
FAMILY(sequence, "Sequences and optionals");
