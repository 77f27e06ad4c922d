// Bounds: intervals, and a small prover for what intervals miss, such as i * w + j < h * w.
#include "ir/dim_internal.h"

// Saturating arithmetic. A saturated end means no bound, so it must move outward only.
static int64_t saturate(__int128 value) {
  return value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : (int64_t)value;
}
static bool is_unbounded(int64_t end) { return end == INT64_MIN || end == INT64_MAX; }

static int64_t multiply_ends(int64_t a, int64_t b) {
  if (a && b && (is_unbounded(a) || is_unbounded(b))) return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
  return saturate((__int128)a * b);
}

static cinn_range multiply_ranges(cinn_range a, cinn_range b) {
  int64_t ends[] = {multiply_ends(a.low, b.low), multiply_ends(a.low, b.high), multiply_ends(a.high, b.low),
                    multiply_ends(a.high, b.high)};
  cinn_range result = {ends[0], ends[0]};
  for (int i = 1; i < 4; i++) result = (cinn_range){cinn_min(result.low, ends[i]), cinn_max(result.high, ends[i])};
  return result;
}

cinn_range cinn_dim_range(cinn_dim a) {
  __int128 low = a->constant, high = a->constant;
  bool has_low = true, has_high = true;
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++) {
    cinn_range range = {term->coefficient, term->coefficient};
    for (int k = 0; k < term->monomial->degree; k++) range = multiply_ranges(range, term->monomial->atoms[k]->range);
    has_low &= range.low != INT64_MIN;
    has_high &= range.high != INT64_MAX;
    low += range.low;
    high += range.high;
  }
  return (cinn_range){has_low ? saturate(low) : INT64_MIN, has_high ? saturate(high) : INT64_MAX};
}

static int64_t bit_ceil(int64_t value) {
  return value <= 1 ? 1 : value > INT64_MAX / 2 ? INT64_MAX : (int64_t)1 << (64 - __builtin_clzll((uint64_t)value - 1));
}

cinn_range cinn_compound_range(cinn_atom_kind kind, cinn_dim left, cinn_dim right) {
  cinn_range a = cinn_dim_range(left), b = right ? cinn_dim_range(right) : a;
  if (kind == CINN_ATOM_MIN) return (cinn_range){cinn_min(a.low, b.low), cinn_min(a.high, b.high)};
  if (kind == CINN_ATOM_MAX) return (cinn_range){cinn_max(a.low, b.low), cinn_max(a.high, b.high)};
  if (kind == CINN_ATOM_BIT_CEIL) return (cinn_range){bit_ceil(a.low), bit_ceil(a.high)};
  b = (cinn_range){cinn_max(b.low, 1), cinn_max(b.high, 1)};
  if (kind == CINN_ATOM_MOD)
    return (cinn_range){0, cinn_min(b.high - (b.high != INT64_MAX), a.low >= 0 ? a.high : INT64_MAX)};
  int64_t low = a.low == INT64_MIN    ? a.low
                : a.low < 0           ? cinn_floor_div(a.low, b.low)
                : b.high == INT64_MAX ? 0
                                      : a.low / b.high;
  int64_t high = a.high == INT64_MAX ? a.high : a.high < 0 ? -1 : a.high / b.low;
  return (cinn_range){low, high};
}

int64_t cinn_dim_known_multiple(cinn_dim a) {
  uint64_t multiple = cinn_magnitude(a->constant);
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++) {
    int64_t own = term->coefficient, more;
    for (int k = 0; k < term->monomial->degree; k++)
      if (cinn_checked_mul(own, term->monomial->atoms[k]->multiple, &more)) own = more;
    multiple = cinn_gcd(multiple, cinn_magnitude(own));
  }
  return multiple > INT64_MAX ? 1 : (int64_t)multiple;
}

typedef struct proof {
  cinn_dims *dims;
  int steps_left;
} proof;

static bool nonnegative(proof *self, cinn_dim a);

// The prover multiplies dims together; it stays away from those whose products could overflow.
static bool is_tame(cinn_dim a) {
  enum { LARGEST = 1 << 28 };
  bool tame = a->term_count <= 12 && cinn_magnitude(a->constant) <= LARGEST;
  for (int i = 0; i < a->term_count; i++)
    tame &= cinn_magnitude(a->terms[i].coefficient) <= LARGEST && a->terms[i].monomial->degree <= 16;
  return tame;
}

// Whether rest + coefficient * bound >= 0.
static bool holds_at(proof *self, cinn_dim rest, cinn_dim coefficient, cinn_dim bound) {
  return is_tame(bound) &&
         nonnegative(self, cinn_dim_add(self->dims, rest, cinn_dim_mul(self->dims, coefficient, bound)));
}

// For integers, p >= 0 exactly when b * p + b - 1 >= 0; and x - b < b * (x // b) <= x.
static bool holds_for_quotient(proof *self, cinn_dim rest, cinn_dim coefficient, const cinn_atom *div, bool rising) {
  cinn_dims *dims = self->dims;
  if (!is_tame(div->right)) return false;
  cinn_dim slack = cinn_dim_offset(dims, div->right, -1);
  cinn_dim scaled = cinn_dim_add(dims, cinn_dim_mul(dims, rest, div->right), slack);
  return holds_at(self, scaled, coefficient, rising ? cinn_dim_sub(dims, div->left, slack) : div->left);
}

// Replaces the atom by the bound that makes the sum least.
static bool holds_without(proof *self, cinn_dim a, const cinn_atom *atom) {
  cinn_dims *dims = self->dims;
  cinn_dim rest, coefficient = cinn_dim_split(dims, a, atom, &rest);
  bool rising = nonnegative(self, coefficient);
  bool falling = !rising && nonnegative(self, cinn_dim_scale(dims, coefficient, -1));
  if (rising && atom->range.low != INT64_MIN &&
      holds_at(self, rest, coefficient, cinn_dim_constant(dims, atom->range.low)))
    return true;
  switch (atom->kind) {
  case CINN_ATOM_INDEX: return falling && holds_at(self, rest, coefficient, cinn_dim_offset(dims, atom->left, -1));
  case CINN_ATOM_MOD: return falling && holds_at(self, rest, coefficient, cinn_dim_offset(dims, atom->right, -1));
  case CINN_ATOM_DIV: return (rising || falling) && holds_for_quotient(self, rest, coefficient, atom, rising);
  case CINN_ATOM_MIN:
  case CINN_ATOM_MAX: {
    bool either_serves = atom->kind == CINN_ATOM_MAX ? rising : falling;
    bool left = holds_at(self, rest, coefficient, atom->left);
    return left == either_serves ? left : holds_at(self, rest, coefficient, atom->right);
  }
  default:
    return falling && atom->range.high != INT64_MAX &&
           holds_at(self, rest, coefficient, cinn_dim_constant(dims, atom->range.high));
  }
}

// An atom's bounds mention only older atoms, so taking the youngest first ends. Indices go before sizes.
static const cinn_atom *youngest_atom(cinn_dim a) {
  const cinn_atom *best = NULL;
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++)
    for (int k = 0; k < term->monomial->degree; k++) {
      const cinn_atom *atom = term->monomial->atoms[k];
      if ((atom->loops || !a->loops) && (!best || atom->id > best->id)) best = atom;
    }
  return best;
}

static bool shows_nonnegative(cinn_dims *dims, const cinn_fact *fact, cinn_dim a) {
  return !fact->is_nonzero && is_tame(fact->value) && cinn_dim_range(cinn_dim_sub(dims, a, fact->value)).low >= 0;
}

static bool nonnegative(proof *self, cinn_dim a) {
  cinn_range range = cinn_dim_range(a);
  if (range.low >= 0) return true;
  if (range.high < 0 || self->steps_left-- <= 0 || !is_tame(a)) return false;
  if (!a->loops && cinn_some_fact(self->dims, a, shows_nonnegative)) return true;
  const cinn_atom *atom = youngest_atom(a);
  // Intervals are already exact for a sum of distinct symbols.
  bool linear = atom->kind == CINN_ATOM_SYMBOL;
  for (int i = 0; i < a->term_count; i++) linear &= a->terms[i].monomial->degree == 1;
  return !linear && holds_without(self, a, atom);
}

bool cinn_prove_nonnegative(cinn_dims *dims, cinn_dim a) { return nonnegative(&(proof){dims, 96}, a); }

bool cinn_prove_at_most(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (a == b) return true;
  if (cinn_dim_is_constant(a) && cinn_dim_is_constant(b)) return a->constant <= b->constant;
  cinn_range left = cinn_dim_range(a), right = cinn_dim_range(b);
  if (left.high <= right.low && left.high != INT64_MAX && right.low != INT64_MIN) return true;
  int64_t gap;
  if (left.low > right.high || __builtin_sub_overflow(b->constant, a->constant, &gap) || a->constant == INT64_MIN)
    return false;
  return cinn_prove_nonnegative(dims, cinn_dim_sub(dims, b, a));
}
