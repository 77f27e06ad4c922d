// Expressions: names, calls of builtins, attributes and indexing.
#include "ir/order.h"
#include "ir/text/elaborate.h"

#include <math.h>
#include <string.h>

// Calls are inlined, so a short file could otherwise ask for unbounded stack or work.
enum { DEEPEST_EVALUATION = 400, MOST_STEPS = 1 << 20 };

const cinn_value *cinn_look_up(const cinn_frame *frame, const char *name) {
  const cinn_value *value = cinn_map_get(&frame->locals, name, strlen(name));
  return value ? value : cinn_map_get(&frame->signature, name, strlen(name));
}

static cinn_value real_value(double real) { return (cinn_value){.kind = CINN_VALUE_REAL, .real = real}; }

static cinn_value named(const cinn_frame *frame, const char *name) {
  const cinn_value *value = cinn_look_up(frame, name);
  if (value) return *value;
  cinn_type type;
  if (cinn_type_from_name(name, strlen(name), &type)) return (cinn_value){.kind = CINN_VALUE_TYPE, .type = type};
  bool truth = !strcmp(name, "true") || !strcmp(name, "True");
  if (truth || !strcmp(name, "false") || !strcmp(name, "False"))
    return (cinn_value){.kind = CINN_VALUE_BOOL, .truth = truth};
  if (!strcmp(name, "None") || !strcmp(name, "newaxis")) return (cinn_value){.kind = CINN_VALUE_NONE};
  if (!strcmp(name, "inf")) return real_value(INFINITY);
  if (!strcmp(name, "nan")) return real_value(NAN);
  if (!strcmp(name, "pi")) return real_value(M_PI);
  CINN_REFUSE(frame->graph, "%.80s is not defined", name);
}

static cinn_value atom(const cinn_frame *frame, const cinn_token *token) {
  switch (token->kind) {
  case CINN_TOKEN_NAME: return named(frame, token->text);
  case CINN_TOKEN_REAL: return real_value(token->real);
  case CINN_TOKEN_STRING: return (cinn_value){.kind = CINN_VALUE_STRING, .string = token->text};
  case CINN_TOKEN_INTEGER:
    if (token->integer > INT64_MAX) return (cinn_value){.kind = CINN_VALUE_HUGE, .huge = token->integer};
    return cinn_integer_value(cinn_size(frame->graph, (int64_t)token->integer));
  default: CINN_REFUSE(frame->graph, "`%s` has no meaning here", token->text);
  }
}

static bool are_equal(const char *a, const char *b) { return !strcmp(a, b); }

// It has no name where none matches.
static cinn_builtin matching_builtin(const char *name, bool (*matches)(const char *, const char *)) {
  const cinn_builtin *tables[] = {cinn_math_builtins,    cinn_shape_builtins,  cinn_order_builtins,
                                  cinn_product_builtins, cinn_random_builtins, cinn_gradient_builtins};
  for (int i = 0; i < CINN_COUNT(tables); i++)
    for (const cinn_builtin *row = tables[i]; row->name; row++)
      if (matches(row->name, name)) return *row;
  for (int op = 0; op < CINN_OP_COUNT; op++)
    if (cinn_op_has((cinn_op)op, CINN_OP_IS_ELEMENTWISE) && matches(cinn_ops[op].name, name))
      return (cinn_builtin){cinn_ops[op].name, cinn_ops[op].arity == 1 ? "x" : "x1 x2", cinn_run_elementwise,
                            .op = (cinn_op)op};
  return (cinn_builtin){0};
}

bool cinn_is_builtin(const char *name) { return matching_builtin(name, are_equal).name; }

static cinn_builtin find_builtin(cinn_graph *graph, const char *name) {
  cinn_builtin found = matching_builtin(name, are_equal);
  if (found.name) return found;
  static const char *const unsupported[] = {"searchsorted", "tensordot", "linspace"};
  for (int i = 0; i < CINN_COUNT(unsupported); i++)
    if (!strcmp(unsupported[i], name))
      cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "%s is not supported", name);
  const char *meant = cinn_function_meant(graph->context, name);
  if (meant) CINN_REFUSE(graph, "there is no function called %s; use %s", name, meant);
  meant = strlen(name) > 3 ? matching_builtin(name, cinn_differ_by_a_slip).name : NULL;
  if (meant) CINN_REFUSE(graph, "there is no function called %s; is it %s?", name, meant);
  CINN_REFUSE(graph, "there is no function called %.80s", name);
}

void cinn_order_arguments(cinn_graph *graph, const cinn_syntax *call, const cinn_value *arguments,
                          const char *const *names, int name_count, cinn_value *ordered) {
  bool keywords = false;
  cinn_map places = {0}; // made at the first keyword
  for (int i = 0; i < call->children.count; i++) {
    const cinn_syntax *argument = call->children.items[i];
    int place = i;
    graph->at = argument->token.at;
    if (argument->kind == CINN_SYNTAX_KEYWORD) {
      for (int k = name_count - 1; k >= 0 && !keywords; k--)
        cinn_map_put(graph->context, &places, names[k], strlen(names[k]), (void *)&names[k]);
      keywords = true;
      const char *const *name = cinn_map_get(&places, argument->token.text, strlen(argument->token.text));
      if (!name)
        CINN_REFUSE(graph, "%s has no parameter %.80s%s", call->token.text, argument->token.text,
                    cinn_parameter_advice(graph->context, argument->token.text, names, name_count));
      place = (int)(name - names);
    } else if (keywords) {
      CINN_REFUSE(graph, "an argument without a name cannot follow one with a name");
    } else if (place >= name_count) {
      CINN_REFUSE(graph, "%s takes at most %d argument%s", call->token.text, name_count, name_count == 1 ? "" : "s");
    }
    if (ordered[place].kind != CINN_VALUE_ABSENT) CINN_REFUSE(graph, "%s is given twice", names[place]);
    ordered[place] = arguments[i];
  }
  graph->at = call->token.at;
}

// The call with its unnamed arguments from `first` on as one list.
static const cinn_syntax *with_rest_listed(cinn_graph *graph, const cinn_syntax *call, const cinn_value **arguments,
                                           int first) {
  int end = 0;
  while (end < call->children.count && call->children.items[end]->kind != CINN_SYNTAX_KEYWORD) end++;
  if (end <= first + 1) return call;
  cinn_syntax *shorter = CINN_ARRAY(graph->context, cinn_syntax, 1);
  *shorter = (cinn_syntax){.kind = call->kind, .token = call->token};
  cinn_value *values = CINN_ARRAY(graph->context, cinn_value, call->children.count);
  for (int i = 0; i < call->children.count; i = i == first ? end : i + 1) {
    values[shorter->children.count] = i == first ? cinn_list_value(*arguments + first, end - first) : (*arguments)[i];
    CINN_PUSH(graph->context, shorter->children, call->children.items[i]);
  }
  *arguments = values;
  return shorter;
}

static cinn_value call_builtin(cinn_graph *graph, const char *name, const cinn_syntax *call,
                               const cinn_value *arguments) {
  cinn_builtin builtin = find_builtin(graph, name);
  const char *names[CINN_MOST_ARGUMENTS] = {0};
  int count = 0, needed = 0;
  for (const char *rest = builtin.parameters; *rest; rest += strspn(rest, " ?*")) {
    int length = (int)strcspn(rest, " ?*");
    names[count++] = cinn_format(graph->context, "%.*s", length, rest);
    rest += length;
    needed += *rest != '?';
    if (*rest == '*') call = with_rest_listed(graph, call, &arguments, count - 1);
  }
  cinn_value ordered[CINN_MOST_ARGUMENTS] = {0};
  cinn_order_arguments(graph, call, arguments, names, count, ordered);
  for (int i = 0; i < needed; i++)
    if (ordered[i].kind == CINN_VALUE_ABSENT) CINN_REFUSE(graph, "%s needs the argument %s", name, names[i]);
  return builtin.run(graph, &builtin, ordered);
}

static cinn_value *evaluate_children(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_value *values = CINN_ARRAY(frame->graph->context, cinn_value, syntax->children.count);
  for (int i = 0; i < syntax->children.count; i++) {
    const cinn_syntax *child = syntax->children.items[i];
    values[i] = cinn_evaluate(frame, child->kind == CINN_SYNTAX_KEYWORD ? child->children.items[0] : child);
  }
  frame->graph->at = syntax->token.at;
  return values;
}

// unfused(expression) is @fallback for the ops of one expression.
static cinn_value unfused(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_graph *graph = frame->graph;
  if (syntax->children.count != 1) CINN_REFUSE(graph, "unfused takes one expression");
  if (!graph->has_fallback) graph->fallback_at = graph->at;
  bool before = graph->unfused;
  graph->has_fallback = graph->unfused = true;
  cinn_value result = evaluate_children(frame, syntax)[0];
  graph->unfused = before;
  return result;
}

// In shard(x, [dp, _]) the names are those of mesh axes, and are not evaluated.
static cinn_value shard(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_graph *graph = frame->graph;
  if (syntax->children.count != 2 || syntax->children.items[1]->kind != CINN_SYNTAX_LIST)
    CINN_REFUSE(graph, "shard takes a tensor and a list of mesh axes, such as [dp, _]");
  cinn_node *x = cinn_as_tensor(graph, cinn_evaluate(frame, syntax->children.items[0]), "x");
  const cinn_syntax_list *axes = &syntax->children.items[1]->children;
  graph->at = syntax->token.at;
  if (axes->count != x->shape.rank)
    CINN_REFUSE(graph, "the tensor has rank %d, but the layout has %d", x->shape.rank, axes->count);
  uint32_t split = 0;
  for (int dim = 0; dim < axes->count; dim++) {
    const cinn_token *axis = &axes->items[dim]->token;
    if (!cinn_is_name(axes->items[dim]))
      cinn_raise(graph->context, CINN_BAD_INPUT, axis->at, "expected a mesh axis or `_`");
    if (!cinn_token_is(axis, "_"))
      split = cinn_split_with(graph->context, frame->file->mesh, split, dim, axis->text, axis->at);
  }
  return cinn_tensor_value(cinn_ask_split(graph, x, split));
}

static cinn_value call(cinn_frame *frame, const cinn_syntax *syntax) {
  const char *name = syntax->token.text;
  const cinn_function_syntax *function = cinn_map_get(&frame->file->functions, name, strlen(name));
  // A function may wrap the builtin whose name it takes.
  if (function && function != frame->function)
    return cinn_inline_call(frame, function, syntax, evaluate_children(frame, syntax));
  if (!strcmp(name, "unfused")) return unfused(frame, syntax);
  if (!strcmp(name, "shard")) return shard(frame, syntax);
  find_builtin(frame->graph, name); // its absence says more than an error in the arguments would
  return call_builtin(frame->graph, name, syntax, evaluate_children(frame, syntax));
}

static cinn_value attribute(cinn_graph *graph, cinn_value owner, const char *name) {
  if (owner.kind != CINN_VALUE_TENSOR) cinn_wrong_kind(graph, owner, "what has attributes", "a tensor");
  cinn_node *x = owner.node;
  int rank = x->shape.rank;
  if (!strcmp(name, "dtype")) return (cinn_value){.kind = CINN_VALUE_TYPE, .type = x->type};
  if (!strcmp(name, "ndim")) return cinn_integer_value(cinn_size(graph, rank));
  if (!strcmp(name, "size")) return cinn_integer_value(cinn_shape_elements(graph->dims, &x->shape));
  if (!strcmp(name, "shape")) {
    cinn_value *sizes = CINN_ARRAY(graph->context, cinn_value, rank);
    for (int k = 0; k < rank; k++) sizes[k] = cinn_integer_value(x->shape.dims[k]);
    return cinn_list_value(sizes, rank);
  }
  if (strcmp(name, "T") != 0 && strcmp(name, "mT") != 0) CINN_REFUSE(graph, "a tensor has no attribute %.80s", name);
  if (rank < 2 || (rank > 2 && name[0] == 'T')) CINN_REFUSE(graph, ".%s does not apply to rank %d", name, rank);
  return cinn_tensor_value(cinn_move_axis(graph, x, rank - 1, rank - 2));
}

// One item between square brackets.
typedef struct subscript {
  enum { NEW_AXIS, ELLIPSIS, RANGE, POSITION, POSITIONS } kind;
  cinn_dim start, stop; // a position is `start`
  int64_t step;
  cinn_node *positions;
  cinn_dim mask_size; // where the positions come from a mask: its size on this axis
  cinn_location at;
} subscript;

static subscript evaluate_subscript(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_graph *graph = frame->graph;
  subscript result = {.kind = RANGE, .step = 1, .at = syntax->token.at};
  if (cinn_is_atom(syntax, "...")) {
    result.kind = ELLIPSIS;
    return result;
  }
  if (syntax->kind == CINN_SYNTAX_SLICE) {
    for (int i = 0; i < 3; i++) {
      cinn_value part = syntax->children.items[i] ? cinn_evaluate(frame, syntax->children.items[i]) : (cinn_value){0};
      if (!cinn_is_given(part)) continue;
      if (i == 2)
        result.step = cinn_as_integer(graph, part, "a slice's step");
      else
        *(i ? &result.stop : &result.start) = cinn_as_dim(graph, part, "the end of a slice");
    }
    return result;
  }
  cinn_value value = cinn_evaluate(frame, syntax);
  if (value.kind == CINN_VALUE_LIST) value = cinn_tensor_value(cinn_as_array(graph, value, CINN_TYPE_I64));
  result.kind = value.kind == CINN_VALUE_NONE ? NEW_AXIS : value.kind == CINN_VALUE_TENSOR ? POSITIONS : POSITION;
  if (result.kind == POSITIONS) result.positions = value.node;
  if (result.kind == POSITION) result.start = cinn_as_dim(graph, value, "an index");
  return result;
}

static bool is_mask(const subscript *item) {
  return item->kind == POSITIONS && item->positions->type == CINN_TYPE_BOOL;
}

// A mask stands for the coordinates of its true elements, on as many axes as it has.
static const subscript *expand_masks(cinn_graph *graph, const subscript *items, int *count) {
  cinn_location at = graph->at;
  CINN_VECTOR(subscript) expanded = {0};
  for (const subscript *item = items; item < items + *count; item++) {
    if (!is_mask(item)) {
      CINN_PUSH(graph->context, expanded, *item);
      continue;
    }
    const cinn_shape *shape = &item->positions->shape;
    cinn_node *coordinates[CINN_MAX_RANK];
    graph->at = item->at;
    if (!shape->rank) CINN_REFUSE(graph, "a mask of rank 0 must be the only index");
    cinn_nonzero(graph, item->positions, coordinates);
    for (int axis = 0; axis < shape->rank; axis++)
      CINN_PUSH(graph->context, expanded,
                (subscript){POSITIONS, .positions = coordinates[axis], .mask_size = shape->dims[axis], .at = item->at});
  }
  graph->at = at;
  *count = expanded.count;
  return expanded.items;
}

// How many axes a `...` stands for.
static int skipped_axes(cinn_graph *graph, const cinn_node *x, const subscript *items, int count, int *runs) {
  int consumed = 0, ellipses = 0;
  for (int i = 0; i < count; i++) {
    consumed += items[i].kind >= RANGE;
    ellipses += items[i].kind == ELLIPSIS;
    // In NumPy, plain integers count among the index tensors when it asks whether those are adjacent.
    *runs += items[i].kind >= POSITION && (i == 0 || items[i - 1].kind < POSITION);
  }
  int skipped = x->shape.rank - consumed;
  if (skipped < 0) CINN_REFUSE(graph, "%d indices are too many for rank %d", consumed, x->shape.rank);
  if (ellipses > 1) CINN_REFUSE(graph, "an index can have only one `...`");
  return skipped;
}

static cinn_node *index_tensor(cinn_graph *graph, cinn_node *x, const subscript *items, int count) {
  if (count == 1 && is_mask(items)) return cinn_compress(graph, x, items->positions, 0);
  items = expand_masks(graph, items, &count);
  cinn_location at = graph->at;
  int runs = 0, skipped = skipped_axes(graph, x, items, count, &runs), axis = 0;
  cinn_node *positions[CINN_MAX_RANK] = {0};
  for (const subscript *item = items; item && item < items + count; item++) {
    graph->at = item->at;
    if (item->mask_size) cinn_require_mask_size(graph, item->mask_size, x->shape.dims[axis]);
    switch (item->kind) {
    case NEW_AXIS: x = cinn_expand_dims(graph, x, 1u << axis++); break;
    case ELLIPSIS: axis += skipped; break;
    case RANGE: x = cinn_slice_clamped(graph, x, axis++, item->start, item->stop, item->step); break;
    case POSITION: x = cinn_pick(graph, x, axis, item->start); break;
    case POSITIONS: positions[axis++] = item->positions; break;
    }
  }
  graph->at = at;
  return cinn_index(graph, x, positions, runs > 1);
}

static bool is_whole(const subscript *item) {
  return item->kind == ELLIPSIS || (item->kind == RANGE && !item->start && !item->stop && item->step == 1);
}

static cinn_node *fitted(cinn_graph *graph, cinn_node *x, const cinn_shape *shape, const char *what) {
  if (x->shape.rank > shape->rank)
    CINN_REFUSE(graph, "%s has rank %d, but its place has rank %d", what, x->shape.rank, shape->rank);
  bool same = x->shape.rank == shape->rank;
  for (int k = 0; same && k < shape->rank; k++)
    same = cinn_resolved(graph, x->shape.dims[k]) == cinn_resolved(graph, shape->dims[k]);
  return same ? x : cinn_broadcast(graph, x, shape);
}

// Each subscript is applied to an iota of its axis, which gives the places that reading would have come from.
static cinn_node *store_at(cinn_graph *graph, cinn_node *x, const subscript *items, int count, cinn_node *value,
                           cinn_node *mask) {
  if (count == 1 && is_mask(items) && items->positions->shape.rank == x->shape.rank && !value->shape.rank && !mask) {
    for (int k = 0; k < x->shape.rank; k++)
      cinn_require_mask_size(graph, items->positions->shape.dims[k], x->shape.dims[k]);
    return cinn_select(graph, items->positions, value, x); // which needs no count
  }
  items = expand_masks(graph, items, &count);
  cinn_location at = graph->at;
  int runs = 0, skipped = skipped_axes(graph, x, items, count, &runs), axis = 0, kept = 0, index_rank = 0;
  bool whole = !mask;
  for (int i = 0; i < count; i++) whole &= is_whole(&items[i]);
  if (whole) return fitted(graph, value, &x->shape, "the value");
  cinn_node *places[CINN_MAX_RANK] = {0}, *arranged[CINN_MAX_RANK + 1] = {0};
  int axis_of[CINN_MAX_RANK + 1] = {0};
  uint32_t walked = 0;
  for (int i = 0; i < count || axis < x->shape.rank; i++) {
    subscript item = i < count ? items[i] : (subscript){.kind = RANGE, .step = 1, .at = at};
    graph->at = item.at;
    if (item.mask_size) cinn_require_mask_size(graph, item.mask_size, x->shape.dims[axis]);
    for (int repeats = item.kind == ELLIPSIS ? skipped : 1; repeats > 0; repeats--) {
      cinn_node *place = item.positions;
      if (place)
        index_rank = (int)cinn_max(index_rank, place->shape.rank);
      else
        place = cinn_iota(graph, item.kind == NEW_AXIS ? cinn_size(graph, 1) : x->shape.dims[axis]);
      if (item.kind == POSITION) {
        places[axis++] = cinn_pick(graph, place, 0, item.start);
        continue;
      }
      cinn_check_rank(graph, kept + 1);
      walked |= (uint32_t)(item.kind != POSITIONS) << kept;
      axis_of[kept] = item.kind == NEW_AXIS ? -1 : axis++;
      arranged[kept++] =
          item.kind == RANGE ? cinn_slice_clamped(graph, place, 0, item.start, item.stop, item.step) : place;
    }
  }
  graph->at = at;
  int after = cinn_arrange_indices(graph, arranged, kept, walked, runs > 1);
  for (int k = 0; k < kept; k++)
    if (axis_of[k] >= 0) places[axis_of[k]] = arranged[k];
  cinn_shape shape = cinn_indexed_shape(graph, arranged, kept);
  if (mask && mask->shape.rank && mask->shape.rank <= index_rank)
    mask = cinn_expand_dims(graph, mask, cinn_all_axes(after) << mask->shape.rank);
  if (mask) mask = fitted(graph, mask, &shape, "the mask");
  return cinn_scatter(graph, x, places, fitted(graph, value, &shape, "the value"), mask, CINN_OP_SCATTER);
}

static subscript *evaluate_subscripts(cinn_frame *frame, const cinn_syntax *syntax) {
  int count = syntax->children.count - 1;
  subscript *items = CINN_ARRAY(frame->graph->context, subscript, count);
  for (int i = 0; i < count; i++) items[i] = evaluate_subscript(frame, syntax->children.items[i + 1]);
  frame->graph->at = syntax->token.at;
  return items;
}

cinn_node *cinn_evaluate_store(cinn_frame *frame, const cinn_statement *statement, cinn_value value) {
  cinn_graph *graph = frame->graph;
  const cinn_syntax *target = statement->target;
  cinn_node *mask = statement->mask ? cinn_as_tensor(graph, cinn_evaluate(frame, statement->mask), "a mask") : NULL;
  const subscript *items = evaluate_subscripts(frame, target);
  const char *name = target->children.items[0]->token.text;
  cinn_node *x = cinn_look_up(frame, name)->node, *stored = cinn_as_typed(graph, value, x->type, "what is stored");
  if (stored->type != x->type)
    CINN_REFUSE(graph, "%s holds %s, but the value is %s; cast it first", name, cinn_type_name(x->type),
                cinn_type_name(stored->type));
  return store_at(graph, x, items, target->children.count - 1, stored, mask);
}

static int list_end(cinn_graph *graph, cinn_dim end, int count, int usual) {
  if (!end) return usual;
  int64_t place = cinn_as_integer(graph, cinn_integer_value(end), "an index into a list");
  return (int)(place < 0 ? cinn_max(place + count, 0) : cinn_min(place, count));
}

static cinn_value index_list(cinn_graph *graph, cinn_value list, const subscript *item, int count) {
  if (count == 1 && item->kind == RANGE && item->step == 1) {
    int start = list_end(graph, item->start, list.count, 0), stop = list_end(graph, item->stop, list.count, list.count);
    return cinn_list_value(list.items + start, (int)cinn_max(stop - start, 0));
  }
  if (count != 1 || item->kind != POSITION) CINN_REFUSE(graph, "a list takes one integer, or one slice with no step");
  int64_t place = cinn_as_integer(graph, cinn_integer_value(item->start), "an index into a list");
  if (place < -list.count || place >= list.count) CINN_REFUSE(graph, "this list has only %d items", list.count);
  return list.items[place < 0 ? place + list.count : place];
}

static cinn_value indexed(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_graph *graph = frame->graph;
  cinn_value subject = cinn_evaluate(frame, syntax->children.items[0]);
  int count = syntax->children.count - 1;
  const subscript *items = evaluate_subscripts(frame, syntax);
  if (subject.kind == CINN_VALUE_LIST) return index_list(graph, subject, items, count);
  if (subject.kind != CINN_VALUE_TENSOR) cinn_wrong_kind(graph, subject, "what is indexed", "a tensor or a list");
  return cinn_tensor_value(index_tensor(graph, subject.node, items, count));
}

static cinn_value dispatch(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_graph *graph = frame->graph;
  switch (syntax->kind) {
  case CINN_SYNTAX_ATOM: return atom(frame, &syntax->token);
  case CINN_SYNTAX_OPERATOR: return call_builtin(graph, syntax->builtin, syntax, evaluate_children(frame, syntax));
  case CINN_SYNTAX_CALL: return call(frame, syntax);
  case CINN_SYNTAX_LIST: return cinn_list_value(evaluate_children(frame, syntax), syntax->children.count);
  case CINN_SYNTAX_INDEX: return indexed(frame, syntax);
  case CINN_SYNTAX_ATTRIBUTE: return attribute(graph, evaluate_children(frame, syntax)[0], syntax->token.text);
  default: CINN_REFUSE(graph, "expected an expression");
  }
}

cinn_value cinn_evaluate(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_graph *graph = frame->graph;
  graph->at = syntax->token.at;
  if (++frame->depth > DEEPEST_EVALUATION) CINN_REFUSE(graph, "calls and expressions are nested too deeply here");
  if (++*frame->steps > MOST_STEPS + 2 * (int64_t)graph->at.source->size)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "the program is too large once its calls are inlined");
  cinn_value value = dispatch(frame, syntax);
  frame->depth--;
  return value;
}
