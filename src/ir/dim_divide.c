// The constructors that simplify: division, remainder, minimum and maximum. Throughout, divisors are positive.
#include "ir/dim_internal.h"

static bool is_below(cinn_dims *dims, cinn_dim a, cinn_dim bound) {
  return cinn_prove_nonnegative(dims, a) && cinn_prove_at_most(dims, cinn_dim_offset(dims, a, 1), bound);
}

// Takes whole multiples of b out of `a`, where that leaves something simpler.
static cinn_dim take_multiples(cinn_dims *dims, cinn_dim a, cinn_dim b, cinn_dim *rest) {
  cinn_dim quotient = cinn_dim_long_divide(dims, a, b, rest);
  if (cinn_dim_is_constant(b)) {
    int64_t constant = (*rest)->constant;
    *rest = cinn_dim_intern(dims, (*rest)->terms, (*rest)->term_count, cinn_floor_mod(constant, b->constant));
    return cinn_dim_offset(dims, quotient, cinn_floor_div(constant, b->constant));
  }
  if ((*rest)->term_count < a->term_count) return quotient;
  *rest = a;
  return cinn_dim_constant(dims, 0);
}

typedef struct factoring {
  cinn_dim factor, high, low, divisor;
} factoring;

// Seeks a = factor * high + low and b = factor * divisor, with 0 <= low < factor.
static bool factor_out(cinn_dims *dims, cinn_dim a, cinn_dim b, factoring *found) {
  cinn_dim content = cinn_dim_common_factor(dims, b, b), primitive = cinn_dim_divide_exactly(dims, b, content);
  for (int i = -1; i <= a->term_count; i++) {
    cinn_dim part =
        i < 0 || i == a->term_count ? a : cinn_dim_of_term(dims, a->terms[i].coefficient, a->terms[i].monomial);
    cinn_dim factor = i < a->term_count ? cinn_dim_common_factor(dims, part, b) : primitive;
    if (!factor || factor == b || cinn_dim_is(factor, 1) || cinn_dim_range(factor).low < 0) continue;
    found->factor = factor;
    found->high = take_multiples(dims, a, factor, &found->low);
    found->divisor = cinn_dim_divide_exactly(dims, b, factor);
    if (cinn_dim_is(found->low, 0) || (!cinn_dim_is(found->high, 0) && is_below(dims, found->low, factor))) return true;
  }
  return false;
}

// The atom of `kind` that `a` adds once to the rest, if any.
static const cinn_atom *added_atom(cinn_dim a, cinn_atom_kind kind) {
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++)
    if (term->coefficient == 1 && term->monomial->degree == 1 && term->monomial->atoms[0]->kind == kind)
      return term->monomial->atoms[0];
  return NULL;
}

// With 0 <= a / b: what remains once multiples are out.
static cinn_dim divide_rest(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (cinn_dim_is(a, 0) || is_below(dims, a, b)) return cinn_dim_constant(dims, 0);
  factoring parts;
  if (factor_out(dims, a, b, &parts)) return cinn_dim_div(dims, parts.high, parts.divisor);
  const cinn_atom *inner = added_atom(a, CINN_ATOM_DIV);
  int64_t product;
  // (x // c + k) // b is (x + k * c) // (c * b). Indices stay apart from quotients of sizes, which the host computes.
  if (inner && (inner->loops || !a->loops) &&
      cinn_checked_mul(cinn_dim_known_multiple(inner->right), cinn_dim_known_multiple(b), &product)) {
    cinn_dim others = cinn_dim_mul(dims, cinn_dim_sub(dims, a, inner->self), inner->right);
    return cinn_dim_div(dims, cinn_dim_add(dims, inner->left, others), cinn_dim_mul(dims, inner->right, b));
  }
  inner = cinn_dim_as_atom(a);
  cinn_dim ratio = inner && inner->kind == CINN_ATOM_MOD ? cinn_dim_divide_exactly(dims, inner->right, b) : NULL;
  if (ratio) return cinn_dim_mod(dims, cinn_dim_div(dims, inner->left, b), ratio);
  return cinn_dim_compound(dims, CINN_ATOM_DIV, a, b);
}

static bool is_negative_constant(cinn_dim a) { return cinn_dim_is_constant(a) && a->constant < 0; }

cinn_dim cinn_dim_div(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (cinn_dim_is(b, 1)) return a;
  if (cinn_dim_is(b, 0)) return b;
  if (is_negative_constant(b)) return cinn_dim_div(dims, cinn_dim_scale(dims, a, -1), cinn_dim_scale(dims, b, -1));
  cinn_dim rest, quotient = take_multiples(dims, a, b, &rest);
  return cinn_dim_add(dims, quotient, divide_rest(dims, rest, b));
}

cinn_dim cinn_dim_ceil_div(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (is_negative_constant(b)) return cinn_dim_ceil_div(dims, cinn_dim_scale(dims, a, -1), cinn_dim_scale(dims, b, -1));
  return cinn_dim_div(dims, cinn_dim_add(dims, a, cinn_dim_offset(dims, b, -1)), b);
}

cinn_dim cinn_dim_mod(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (cinn_dim_is(b, 1) || cinn_dim_is(b, 0)) return cinn_dim_constant(dims, 0);
  if (is_negative_constant(b))
    return cinn_dim_scale(dims, cinn_dim_mod(dims, cinn_dim_scale(dims, a, -1), cinn_dim_scale(dims, b, -1)), -1);
  take_multiples(dims, a, b, &a);
  if (cinn_dim_is_constant(b) && cinn_dim_known_multiple(a) % b->constant == 0) return cinn_dim_constant(dims, 0);
  if (cinn_dim_is(a, 0) || is_below(dims, a, b)) return a;
  factoring parts;
  if (factor_out(dims, a, b, &parts))
    return cinn_dim_add(dims, cinn_dim_mul(dims, parts.factor, cinn_dim_mod(dims, parts.high, parts.divisor)),
                        parts.low);
  const cinn_atom *inner = added_atom(a, CINN_ATOM_MOD);
  if (inner && cinn_dim_divide_exactly(dims, inner->right, b))
    return cinn_dim_mod(dims, cinn_dim_add(dims, cinn_dim_sub(dims, a, inner->self), inner->left), b);
  return cinn_dim_compound(dims, CINN_ATOM_MOD, a, b);
}

static cinn_dim extreme(cinn_dims *dims, cinn_atom_kind kind, cinn_dim a, cinn_dim b) {
  if (cinn_prove_at_most(dims, a, b)) return kind == CINN_ATOM_MIN ? a : b;
  if (cinn_prove_at_most(dims, b, a)) return kind == CINN_ATOM_MIN ? b : a;
  // max(max(x, 0) - 1, 0) is max(x - 1, 0).
  const cinn_atom *inner = a->term_count == 1 && cinn_dim_is_constant(b) ? added_atom(a, kind) : NULL;
  int64_t bound;
  if (inner && cinn_dim_is_constant(inner->right) && cinn_checked_add(inner->right->constant, a->constant, &bound) &&
      (kind == CINN_ATOM_MAX ? bound <= b->constant : bound >= b->constant))
    return extreme(dims, kind, cinn_dim_offset(dims, inner->left, a->constant), b);
  bool swap = cinn_dim_is_constant(a) || (!cinn_dim_is_constant(b) && a->id > b->id);
  return cinn_dim_compound(dims, kind, swap ? b : a, swap ? a : b);
}

cinn_dim cinn_dim_min(cinn_dims *dims, cinn_dim a, cinn_dim b) { return extreme(dims, CINN_ATOM_MIN, a, b); }
cinn_dim cinn_dim_max(cinn_dims *dims, cinn_dim a, cinn_dim b) { return extreme(dims, CINN_ATOM_MAX, a, b); }

cinn_dim cinn_dim_quick_extreme(cinn_dims *dims, cinn_atom_kind kind, cinn_dim a, cinn_dim b) {
  return a == b ? a : cinn_dim_compound(dims, kind, a, b);
}

cinn_dim cinn_dim_bit_ceil(cinn_dims *dims, cinn_dim a) { return cinn_dim_compound(dims, CINN_ATOM_BIT_CEIL, a, NULL); }

cinn_dim cinn_dim_apply(cinn_dims *dims, cinn_atom_kind kind, cinn_dim left, cinn_dim right) {
  switch (kind) {
  case CINN_ATOM_DIV: return cinn_dim_div(dims, left, right);
  case CINN_ATOM_MOD: return cinn_dim_mod(dims, left, right);
  case CINN_ATOM_BIT_CEIL: return cinn_dim_bit_ceil(dims, left);
  default: return extreme(dims, kind, left, right);
  }
}

enum { MOST_PIECES = 16 };

// Lists the distinct top-level atoms of one kind.
static int atoms_of_kind(cinn_dim a, cinn_atom_kind kind, const cinn_atom **found) {
  int count = 0;
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++)
    for (int k = 0; k < term->monomial->degree && count < MOST_PIECES; k++) {
      const cinn_atom *atom = term->monomial->atoms[k];
      bool known = atom->kind != kind || (a->loops && !atom->loops);
      for (int i = 0; i < count; i++) known |= found[i] == atom;
      if (!known) found[count++] = atom;
    }
  return count;
}

static int count_divisions(cinn_dim a) {
  const cinn_atom *found[MOST_PIECES];
  return atoms_of_kind(a, CINN_ATOM_DIV, found) + atoms_of_kind(a, CINN_ATOM_MOD, found);
}

// x % b becomes x - b * (x // b).
static cinn_dim expand_remainder(cinn_dims *dims, cinn_dim a, const cinn_atom *mod) {
  cinn_dim rest, coefficient = cinn_dim_split(dims, a, mod, &rest);
  cinn_dim whole = cinn_dim_mul(dims, mod->right, cinn_dim_div(dims, mod->left, mod->right));
  return cinn_dim_add(dims, rest, cinn_dim_mul(dims, coefficient, cinn_dim_sub(dims, mod->left, whole)));
}

// The way back, which gives the prover its bounds: for each quotient whose terms it removes.
static cinn_dim fold_remainders(cinn_dims *dims, cinn_dim a) {
  const cinn_atom *quotients[MOST_PIECES];
  int count = atoms_of_kind(a, CINN_ATOM_DIV, quotients);
  for (int i = 0; i < count; i++) {
    const cinn_atom *div = quotients[i];
    cinn_dim rest, times = cinn_dim_divide_exactly(dims, cinn_dim_split(dims, a, div, &rest), div->right);
    if (!times || cinn_dim_is(times, 0)) continue;
    cinn_dim whole = cinn_dim_sub(dims, div->left, cinn_dim_mod(dims, div->left, div->right));
    cinn_dim folded = cinn_dim_add(dims, rest, cinn_dim_mul(dims, times, whole));
    if (folded->term_count < a->term_count) a = folded;
  }
  return a;
}

static cinn_dim join_pieces(cinn_dims *dims, cinn_dim a) {
  const cinn_atom *mods[MOST_PIECES];
  int count = atoms_of_kind(a, CINN_ATOM_MOD, mods), cost = count_divisions(a);
  if (cost < 2) return NULL;
  for (int gap = 0; gap < count; gap++) // one remainder, then pairs of them
    for (int i = 0; i + gap < count; i++) {
      cinn_dim tried = expand_remainder(dims, a, mods[i]);
      if (gap) tried = expand_remainder(dims, tried, mods[i + gap]);
      if (count_divisions(tried) < cost) tried = fold_remainders(dims, tried);
      if (count_divisions(tried) < cost) return tried;
    }
  return NULL;
}

cinn_dim cinn_dim_recombine(cinn_dims *dims, cinn_dim a) {
  for (cinn_dim joined; (joined = join_pieces(dims, a));) a = joined;
  return fold_remainders(dims, a);
}
