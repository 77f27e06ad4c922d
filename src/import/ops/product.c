// Products of matrices. All of them, here and in other families, go through cinn_matmul or cinn_wide_matmul.
#include "import/ops/shorthand.h"

#include <string.h>

static cinn_node *matmul(cinn_onnx_call *call) { return cinn_matmul(call->graph, call->inputs[0], call->inputs[1]); }

static cinn_node *scaled(const cinn_onnx_call *call, cinn_node *x, const char *name) {
  double factor = cinn_onnx_float(call, name, 1);
  return factor == 1 ? x : multiply_number(call->graph, cinn_onnx_floats(call, x), factor);
}

static cinn_node *gemm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *a = cinn_onnx_ranked(call, 0, 2, 2), *b = cinn_onnx_ranked(call, 1, 2, 2);
  if (cinn_onnx_int(call, "transA", 0)) a = swap_last_axes(graph, a);
  if (cinn_onnx_int(call, "transB", 0)) b = swap_last_axes(graph, b);
  cinn_node *c = cinn_onnx_float(call, "beta", 1) == 0 ? NULL : call->inputs[2];
  if (!c && cinn_onnx_float(call, "alpha", 1) == 1) return cinn_matmul(graph, a, b);
  cinn_node *y = scaled(call, product_with_headroom(graph, a, b), "alpha");
  if (c) {
    require_one_type(call, a, c);
    y = add(graph, y, cinn_broadcast(graph, scaled(call, with_headroom(graph, c), "beta"), &y->shape));
  }
  return cinn_convert(graph, y, a->type);
}

// Einsum's labels are numbers: first those of the ellipsis, aligned at its end, then A to Z and a to z.
enum { FIRST_LETTER = CINN_MAX_RANK };

typedef struct term {
  cinn_node *x;
  int count, labels[CINN_MAX_RANK];
} term;

static uint64_t bit(int label) { return (uint64_t)1 << label; }

static uint64_t labels_of(const term *t) {
  uint64_t set = 0;
  for (int i = 0; i < t->count; i++) set |= bit(t->labels[i]);
  return set;
}

static int axis_of(const term *t, int label) {
  int axis = 0;
  while (axis < t->count && t->labels[axis] != label) axis++;
  return axis;
}

static void push_label(const cinn_onnx_call *call, term *t, int label) {
  if (t->count == CINN_MAX_RANK) cinn_onnx_unsupported(call, "a rank above %d", CINN_MAX_RANK);
  t->labels[t->count++] = label;
}

static void push_labels(const cinn_onnx_call *call, term *t, uint64_t set) {
  for (; set; set &= set - 1) push_label(call, t, __builtin_ctzll(set));
}

// An ellipsis stands for `hidden` axes.
static term parse_term(const cinn_onnx_call *call, const char *text, size_t length, int hidden) {
  term t = {0};
  for (const char *c = text; c < text + length; c++) {
    if (!strncmp(c, "...", 3) && hidden >= 0) {
      for (; hidden > 0; hidden--) push_label(call, &t, FIRST_LETTER - hidden);
      hidden = -1;
      c += 2;
    } else if ((*c | 0x20) >= 'a' && (*c | 0x20) <= 'z') {
      push_label(call, &t, FIRST_LETTER + (*c <= 'Z' ? *c - 'A' : 26 + *c - 'a'));
    } else if (*c != ' ') {
      cinn_onnx_invalid(call, "its equation is malformed");
    }
  }
  return t;
}

// Takes the diagonal along any label that is repeated.
static term without_repeats(const cinn_onnx_call *call, term t) {
  term result = {0};
  push_labels(call, &result, labels_of(&t));
  if (result.count == t.count) return t;
  cinn_node *indices[CINN_MAX_RANK] = {0};
  for (int axis = 0; axis < t.count; axis++) {
    cinn_dim length = t.x->shape.dims[axis_of(&t, t.labels[axis])];
    cinn_onnx_match(call, length, t.x->shape.dims[axis], "the sizes of a diagonal");
    indices[axis] = cinn_axis_iota(call->graph, length, axis_of(&result, t.labels[axis]), result.count);
  }
  result.x = cinn_gather(call->graph, t.x, indices);
  return result;
}

// Sums over the labels that `wanted` lacks, and puts the rest in its order.
static cinn_node *arranged(cinn_graph *graph, const term *t, const term *wanted) {
  int permutation[CINN_MAX_RANK] = {0}, count = 0;
  for (; count < wanted->count; count++) permutation[count] = axis_of(t, wanted->labels[count]);
  for (int axis = 0; axis < t->count; axis++)
    if (axis_of(wanted, t->labels[axis]) == wanted->count) permutation[count++] = axis;
  return sum_away(graph, cinn_transpose(graph, t->x, permutation), axes_from(wanted->count, t->count));
}

// As [batch..., first..., second...], with each of the two groups still apart.
static cinn_node *grouped(const cinn_onnx_call *call, const term *t, uint64_t batch, uint64_t first, uint64_t second) {
  term order = {0};
  push_labels(call, &order, batch);
  push_labels(call, &order, first);
  push_labels(call, &order, second);
  return arranged(call->graph, t, &order);
}

static term contract(const cinn_onnx_call *call, const term *a, const term *b, uint64_t needed) {
  cinn_graph *graph = call->graph;
  uint64_t shared = labels_of(a) & labels_of(b), batch = shared & needed, inner = shared & ~needed;
  uint64_t rows = labels_of(a) & ~shared & needed, columns = labels_of(b) & ~shared & needed;
  int batches = __builtin_popcountll(batch), inners = __builtin_popcountll(inner);
  int row_count = __builtin_popcountll(rows), column_count = __builtin_popcountll(columns);
  cinn_node *left = grouped(call, a, batch, rows, inner), *right = grouped(call, b, batch, inner, columns);
  cinn_shape left_shape = left->shape, right_shape = right->shape, outer = {0};
  for (int i = 0; i < inners; i++) {
    cinn_dim *mine = &left_shape.dims[batches + row_count + i], *theirs = &right_shape.dims[batches + i];
    *mine = *theirs = cinn_broadcast_dims(graph, *mine, *theirs);
  }
  for (int i = 0; i < row_count; i++) cinn_onnx_extend(call, &outer, left_shape.dims[batches + i]);
  for (int i = 0; i < column_count; i++) cinn_onnx_extend(call, &outer, right_shape.dims[batches + inners + i]);
  left = merge_axes(call, cinn_broadcast(graph, left, &left_shape), batches + row_count, inners);
  right = merge_axes(call, cinn_broadcast(graph, right, &right_shape), batches + inners, column_count);
  left = merge_axes(call, left, batches, row_count);
  right = merge_axes(call, right, batches, inners);
  term result = {.x = reshape_axes(call, cinn_matmul(graph, left, right), batches, 2, &outer)};
  push_labels(call, &result, batch);
  push_labels(call, &result, rows);
  push_labels(call, &result, columns);
  return result;
}

static cinn_node *einsum(cinn_onnx_call *call) {
  const char *text = cinn_onnx_need(call, "equation", CINN_ONNX_STRING)->text;
  term *terms = CINN_ARRAY(call->graph->context, term, call->input_count), output = {0};
  uint64_t seen = 0, repeated = 0, ellipsis = bit(FIRST_LETTER) - 1;
  for (int k = 0; k < call->input_count; k++) {
    if (k && *text++ != ',') cinn_onnx_invalid(call, "its equation has too few terms");
    size_t length = strcspn(text, ",-");
    int rank = call->inputs[k]->shape.rank, letters = parse_term(call, text, length, 0).count;
    term t = parse_term(call, text, length, (int)cinn_max(rank - letters, 0));
    if (t.count != rank)
      cinn_onnx_invalid(call, "its term %d has %d axes, but that input has rank %d", k, t.count, rank);
    for (int axis = 0; axis < rank; axis++) {
      repeated |= seen & bit(t.labels[axis]);
      seen |= bit(t.labels[axis]);
    }
    t.x = call->inputs[k];
    terms[k] = without_repeats(call, t);
    text += length;
  }
  if (!*text)
    push_labels(call, &output, seen & (ellipsis | ~repeated));
  else if (!strncmp(text, "->", 2))
    output = parse_term(call, text + 2, strlen(text + 2), __builtin_popcountll(seen & ellipsis));
  else
    cinn_onnx_invalid(call, "its equation has too many terms");
  if (labels_of(&output) & ~seen || __builtin_popcountll(labels_of(&output)) != output.count)
    cinn_onnx_invalid(call, "the output of its equation has a label that is new or repeated");

  // Only the last step may round, so an earlier product, or a sum before the product, needs headroom.
  bool has_steps = call->input_count > 2 ||
                   (call->input_count == 2 && (labels_of(&terms[0]) ^ labels_of(&terms[1])) & ~labels_of(&output));
  for (int k = 0; has_steps && k < call->input_count; k++) {
    require_one_type(call, call->inputs[0], terms[k].x);
    terms[k].x = with_headroom(call->graph, terms[k].x);
  }
  term result = terms[0];
  for (int k = 1; k < call->input_count; k++) {
    uint64_t needed = labels_of(&output);
    for (int later = k + 1; later < call->input_count; later++) needed |= labels_of(&terms[later]);
    result = contract(call, &result, &terms[k], needed);
  }
  return cinn_convert(call->graph, arranged(call->graph, &result, &output), call->inputs[0]->type);
}

static const cinn_onnx_op ops[] = {
    {"Einsum", 12, 1, MANY, 1, einsum, 0, "equation"},
    {"Gemm", 7, 2, 3, 1, gemm, 0, "alpha beta transA transB"},
    {"MatMul", 1, 2, 2, 1, matmul, 0, ""},
};
FAMILY(product, "Matrix products");
