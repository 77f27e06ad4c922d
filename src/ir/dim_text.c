// Dims as numbers and as text.
#include "ir/dim_internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool evaluate_atom(const cinn_atom *atom, const int64_t *values, int64_t *result) {
  if (atom->kind <= CINN_ATOM_INDEX) {
    *result = values[atom->id];
    return true;
  }
  int64_t a, b = 0;
  if (!cinn_dim_evaluate(atom->left, values, &a) || (atom->right && !cinn_dim_evaluate(atom->right, values, &b)))
    return false;
  switch (atom->kind) {
  case CINN_ATOM_DIV: *result = cinn_floor_div(a, b); return true;
  case CINN_ATOM_MOD: *result = cinn_floor_mod(a, b); return true;
  case CINN_ATOM_MIN: *result = cinn_min(a, b); return true;
  case CINN_ATOM_MAX: *result = cinn_max(a, b); return true;
  default:
    for (*result = 1; *result < a;)
      if (!cinn_checked_mul(*result, 2, result)) return false;
    return true;
  }
}

bool cinn_dim_evaluate(cinn_dim a, const int64_t *values, int64_t *result) {
  int64_t sum = a->constant;
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++) {
    int64_t product = term->coefficient, factor;
    for (int k = 0; k < term->monomial->degree; k++)
      if (!evaluate_atom(term->monomial->atoms[k], values, &factor) || !cinn_checked_mul(product, factor, &product))
        return false;
    if (!cinn_checked_add(sum, product, &sum)) return false;
  }
  *result = sum;
  return true;
}

static bool is_division(const cinn_atom *atom) { return atom->kind == CINN_ATOM_DIV || atom->kind == CINN_ATOM_MOD; }

static const char *operand_text(cinn_context *context, cinn_dim a) {
  const cinn_atom *atom = cinn_dim_as_atom(a);
  bool bare = atom ? !is_division(atom) : cinn_dim_is_constant(a) && a->constant >= 0;
  return cinn_format(context, bare ? "%s" : "(%s)", cinn_dim_text(context, a));
}

static const char *atom_text(cinn_context *context, const cinn_atom *atom, bool alone) {
  if (atom->kind <= CINN_ATOM_INDEX) return atom->name;
  if (is_division(atom))
    return cinn_format(context, alone ? "%s %s %s" : "(%s %s %s)", operand_text(context, atom->left),
                       atom->kind == CINN_ATOM_DIV ? "//" : "%", operand_text(context, atom->right));
  const char *left = cinn_dim_text(context, atom->left);
  if (atom->kind == CINN_ATOM_BIT_CEIL) return cinn_format(context, "bit_ceil(%s)", left);
  const char *right = cinn_dim_text(context, atom->right);
  bool swap = !cinn_dim_is_constant(atom->right) && strcmp(left, right) > 0;
  return cinn_format(context, "%s(%s, %s)", atom->kind == CINN_ATOM_MIN ? "min" : "max", swap ? right : left,
                     swap ? left : right);
}

typedef struct piece {
  bool negative;
  uint64_t size;
  const char *text;
} piece;

static int compare_pieces(const void *first, const void *second) {
  const piece *a = first, *b = second;
  return a->negative != b->negative ? a->negative - b->negative : strcmp(a->text, b->text);
}

static piece term_piece(cinn_context *context, const cinn_term *term, bool leads_negated) {
  int degree = term->monomial->degree;
  bool alone = degree == 1 && cinn_magnitude(term->coefficient) == 1 && !leads_negated;
  piece *factors = CINN_ARRAY(context, piece, (size_t)degree);
  for (int k = 0; k < degree; k++) factors[k].text = atom_text(context, term->monomial->atoms[k], alone);
  qsort(factors, (size_t)degree, sizeof *factors, compare_pieces);
  cinn_text text = {0};
  for (int k = 0; k < degree; k++) cinn_append(context, &text, k ? " * %s" : "%s", factors[k].text);
  return (piece){term->coefficient < 0, cinn_magnitude(term->coefficient), cinn_text_chars(&text)};
}

const char *cinn_dim_text(cinn_context *context, cinn_dim a) {
  if (cinn_dim_is_constant(a)) return cinn_format(context, "%" PRId64, a->constant);
  bool all_negative = true;
  for (int i = 0; i < a->term_count; i++) all_negative &= a->terms[i].coefficient < 0;
  bool constant_first = all_negative && a->constant > 0;
  piece *pieces = CINN_ARRAY(context, piece, (size_t)a->term_count);
  for (int i = 0; i < a->term_count; i++)
    pieces[i] = term_piece(context, &a->terms[i], all_negative && !constant_first);
  qsort(pieces, (size_t)a->term_count, sizeof *pieces, compare_pieces);
  cinn_text text = {0};
  if (constant_first) cinn_append(context, &text, "%" PRId64, a->constant);
  for (int i = 0; i < a->term_count; i++) {
    bool negative = pieces[i].negative;
    cinn_append(context, &text, "%s", text.length ? negative ? " - " : " + " : negative ? "-" : "");
    if (pieces[i].size != 1) cinn_append(context, &text, "%" PRIu64 " * ", pieces[i].size);
    cinn_append(context, &text, "%s", pieces[i].text);
  }
  if (a->constant && !constant_first)
    cinn_append(context, &text, " %c %" PRIu64, a->constant < 0 ? '-' : '+', cinn_magnitude(a->constant));
  return cinn_text_chars(&text);
}
