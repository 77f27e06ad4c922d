// Einsum, as a chain of matrix products between transposes.
#include "ir/builder.h"
#include "ir/composite.h"

#include <string.h>

// Labels are numbers: first those of the ellipsis, aligned at its end, then A to Z and a to z.
enum { FIRST_LETTER = CINN_MAX_RANK };

typedef struct term {
  cinn_node *x;
  int count, labels[CINN_MAX_RANK];
} term;

static uint64_t bit(int label) { return (uint64_t)1 << label; }

static char letter_of(int label) {
  int place = label - FIRST_LETTER;
  return (char)(place < 26 ? 'A' + place : 'a' + place - 26);
}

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

static void push_label(cinn_graph *graph, term *t, int label) {
  cinn_check_rank(graph, t->count + 1);
  t->labels[t->count++] = label;
}

static void push_labels(cinn_graph *graph, term *t, uint64_t set) {
  for (; set; set &= set - 1) push_label(graph, t, __builtin_ctzll(set));
}

// An ellipsis stands for `hidden` axes.
static term parse_term(cinn_graph *graph, const char *text, size_t length, int hidden) {
  term t = {0};
  for (const char *c = text; c < text + length; c++) {
    if (!strncmp(c, "...", 3) && hidden >= 0) {
      for (; hidden > 0; hidden--) push_label(graph, &t, FIRST_LETTER - hidden);
      hidden = -1;
      c += 2;
    } else if ((*c | 0x20) >= 'a' && (*c | 0x20) <= 'z') {
      push_label(graph, &t, FIRST_LETTER + (*c <= 'Z' ? *c - 'A' : 26 + *c - 'a'));
    } else if (*c != ' ') {
      const char *whole = cinn_format(graph->context, "%.*s", (int)cinn_min((int64_t)length, 80), text);
      CINN_REFUSE(graph, "a term of einsum is letters and at most one \"...\", but one is \"%s\"",
                  cinn_display_name(graph->context, whole));
    }
  }
  return t;
}

// Fills in the operands' terms, and returns the result's.
static term parse_equation(cinn_graph *graph, const char *text, cinn_node *const *operands, int count, term *terms) {
  const char *arrow = strstr(text, "->"), *end = arrow ? arrow : text + strlen(text);
  int64_t given = 1;
  for (const char *c = text; c < end; c++) given += *c == ',';
  if (given != count)
    CINN_REFUSE(graph, "einsum has %d operand%s, but its equation has terms for %lld", count, count == 1 ? "" : "s",
                (long long)given);
  uint64_t seen = 0, repeated = 0, ellipsis = bit(FIRST_LETTER) - 1;
  for (int k = 0; k < count; k++) {
    size_t length = k + 1 < count ? strcspn(text, ",") : (size_t)(end - text);
    int rank = operands[k]->shape.rank, letters = parse_term(graph, text, length, 0).count;
    terms[k] = parse_term(graph, text, length, (int)cinn_max(rank - letters, 0));
    if (terms[k].count != rank)
      CINN_REFUSE(graph, "operand %d of einsum has rank %d, but its term has rank %d", k, rank, terms[k].count);
    for (int axis = 0; axis < rank; axis++) {
      repeated |= seen & bit(terms[k].labels[axis]);
      seen |= bit(terms[k].labels[axis]);
    }
    terms[k].x = operands[k];
    text += length + 1;
  }
  term output = {0};
  if (arrow)
    output = parse_term(graph, arrow + 2, strlen(arrow + 2), __builtin_popcountll(seen & ellipsis));
  else
    push_labels(graph, &output, seen & (ellipsis | ~repeated));
  for (int axis = 0; axis < output.count; axis++) {
    int label = output.labels[axis];
    if (!(seen & bit(label)))
      CINN_REFUSE(graph, "einsum's result has the label %c, but no operand has", letter_of(label));
    if (axis_of(&output, label) != axis) CINN_REFUSE(graph, "einsum's result has the label %c twice", letter_of(label));
  }
  return output;
}

// Takes the diagonal along any label that is repeated.
static term without_repeats(cinn_graph *graph, term t) {
  term result = {0};
  push_labels(graph, &result, labels_of(&t));
  if (result.count == t.count) return t;
  cinn_node *indices[CINN_MAX_RANK] = {0};
  for (int axis = 0; axis < t.count; axis++) {
    cinn_dim length = t.x->shape.dims[axis_of(&t, t.labels[axis])], own = t.x->shape.dims[axis];
    cinn_require(graph, length, CINN_EQUAL, own, CINN_CAUSE("the sizes of a diagonal are {} and {}", length, own));
    indices[axis] = cinn_axis_iota(graph, length, axis_of(&result, t.labels[axis]), result.count);
  }
  result.x = cinn_gather(graph, t.x, indices);
  return result;
}

static uint32_t axes_from(int first, int end) { return cinn_all_axes(end) & ~cinn_all_axes(first); }

// Sums over the labels that `wanted` lacks, and puts the rest in its order.
static cinn_node *arranged(cinn_graph *graph, const term *t, const term *wanted) {
  int permutation[CINN_MAX_RANK] = {0}, count = 0;
  for (; count < wanted->count; count++) permutation[count] = axis_of(t, wanted->labels[count]);
  for (int axis = 0; axis < t->count; axis++)
    if (axis_of(wanted, t->labels[axis]) == wanted->count) permutation[count++] = axis;
  cinn_node *x = cinn_transpose(graph, t->x, permutation);
  uint32_t summed = axes_from(wanted->count, t->count);
  return summed ? cinn_drop_axes(graph, cinn_reduce(graph, CINN_OP_SUM, x, summed), summed) : x;
}

// As [batch..., first..., second...], with each of the two groups still apart.
static cinn_node *grouped(cinn_graph *graph, const term *t, uint64_t batch, uint64_t first, uint64_t second) {
  term order = {0};
  push_labels(graph, &order, batch);
  push_labels(graph, &order, first);
  push_labels(graph, &order, second);
  return arranged(graph, t, &order);
}

// Merges the axes from `batches` to `split` into rows, and those after into columns.
static cinn_node *as_matrices(cinn_graph *graph, cinn_node *x, int batches, int split) {
  cinn_check_rank(graph, batches + 2);
  cinn_shape shape = x->shape;
  shape.rank = batches + 2;
  shape.dims[batches] = cinn_axes_size(graph, x, axes_from(batches, split));
  shape.dims[batches + 1] = cinn_axes_size(graph, x, axes_from(split, x->shape.rank));
  return cinn_reshape(graph, x, &shape);
}

static term contract(cinn_graph *graph, const term *a, const term *b, uint64_t needed) {
  uint64_t shared = labels_of(a) & labels_of(b), batch = shared & needed, inner = shared & ~needed;
  uint64_t rows = labels_of(a) & ~shared & needed, columns = labels_of(b) & ~shared & needed;
  term result = {0};
  push_labels(graph, &result, batch);
  push_labels(graph, &result, rows);
  push_labels(graph, &result, columns);
  int batches = __builtin_popcountll(batch), inners = __builtin_popcountll(inner);
  int first_inner = batches + __builtin_popcountll(rows), first_column = batches + inners;
  cinn_node *left = grouped(graph, a, batch, rows, inner), *right = grouped(graph, b, batch, inner, columns);
  cinn_shape left_shape = left->shape, right_shape = right->shape;
  for (int i = 0; i < inners; i++) {
    cinn_dim *mine = &left_shape.dims[first_inner + i], *theirs = &right_shape.dims[batches + i];
    *mine = *theirs = cinn_broadcast_dims(graph, *mine, *theirs);
  }
  left = as_matrices(graph, cinn_broadcast(graph, left, &left_shape), batches, first_inner);
  right = as_matrices(graph, cinn_broadcast(graph, right, &right_shape), batches, first_column);
  cinn_node *product = cinn_matmul(graph, left, right);
  cinn_shape shape = product->shape;
  for (shape.rank = batches; shape.rank < first_inner; shape.rank++)
    shape.dims[shape.rank] = left_shape.dims[shape.rank];
  for (int axis = first_column; axis < right_shape.rank; axis++) shape.dims[shape.rank++] = right_shape.dims[axis];
  result.x = cinn_reshape(graph, product, &shape);
  return result;
}

cinn_node *cinn_einsum(cinn_graph *graph, const char *equation, cinn_node *const *operands, int count, cinn_type type) {
  term *terms = CINN_ARRAY(graph->context, term, count);
  term output = parse_equation(graph, equation, operands, count, terms);
  // An earlier product, or a sum before the product, may pass f16's range although the result does not.
  bool has_steps = count > 2 || (count == 2 && (labels_of(&terms[0]) ^ labels_of(&terms[1])) & ~labels_of(&output));
  bool widens = type != operands[0]->type || (has_steps && type == CINN_TYPE_F16);
  uint64_t *needed = CINN_ARRAY(graph->context, uint64_t, count); // by the result, and by the terms after each
  needed[count - 1] = labels_of(&output);
  for (int k = count - 1; k > 0; k--) needed[k - 1] = needed[k] | labels_of(&terms[k]);
  term result = {0};
  for (int k = 0; k < count; k++) {
    if (count > 1 || widens) cinn_check_product(graph, "einsum", operands[0]->type, operands[k]->type, type);
    if (widens) terms[k].x = cinn_as_factor(graph, terms[k].x, type);
    term next = without_repeats(graph, terms[k]);
    result = k ? contract(graph, &result, &next, needed[k]) : next;
  }
  return cinn_convert(graph, arranged(graph, &result, &output), type);
}
