// Polynomial arithmetic, and the sharing that makes equal dims one object.
#include "ir/dim_internal.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TERMS = 256, HIGHEST_DEGREE = 64, DEEPEST = 200, MOST_PARTS = 1 << 15 };

static _Noreturn void too_large(cinn_dims *dims) {
  cinn_raise(dims->context, CINN_BAD_INPUT, CINN_NOWHERE, "a size overflows 64 bits");
}

static _Noreturn void too_complex(cinn_dims *dims) {
  cinn_raise(dims->context, CINN_UNSUPPORTED, CINN_NOWHERE, "a size has more than %d terms or %d factors", MOST_TERMS,
             HIGHEST_DEGREE);
}

static int64_t sum_of(cinn_dims *dims, int64_t a, int64_t b) {
  if (!cinn_checked_add(a, b, &a)) too_large(dims);
  return a;
}

static int64_t product_of(cinn_dims *dims, int64_t a, int64_t b) {
  if (!cinn_checked_mul(a, b, &a)) too_large(dims);
  return a;
}

// A dim shares its parts, so a few lines can make one that is exponentially long when written out.
static void measure(cinn_dims *dims, cinn_polynomial *dim) {
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++)
    for (int k = 0; k < term->monomial->degree; k++) {
      const cinn_atom *atom = term->monomial->atoms[k];
      dim->parts++;
      if (atom->kind <= CINN_ATOM_INDEX) continue;
      cinn_dim right = atom->right ? atom->right : atom->left;
      dim->parts += atom->left->parts + (atom->right ? right->parts : 0);
      dim->depth = (int)cinn_max(dim->depth, 1 + cinn_max(atom->left->depth, right->depth));
    }
  if (dim->depth > DEEPEST || dim->parts > MOST_PARTS)
    cinn_raise(dims->context, CINN_UNSUPPORTED, CINN_NOWHERE,
               "a size nests more than %d deep or has more than %d parts", DEEPEST, MOST_PARTS);
}

cinn_dim cinn_dim_intern(cinn_dims *dims, const cinn_term *terms, int count, int64_t constant) {
  if (count > MOST_TERMS) too_complex(dims);
  int64_t key[2 * MOST_TERMS + 1];
  size_t used = 0;
  key[used++] = constant;
  for (int i = 0; i < count; i++) {
    key[used++] = terms[i].coefficient;
    key[used++] = terms[i].monomial->id;
  }
  cinn_polynomial *dim = cinn_map_get(&dims->polynomials, key, used * sizeof *key);
  if (dim) return dim;
  dim = CINN_NEW(dims->context, cinn_polynomial);
  dim->id = (int)dims->polynomials.count;
  dim->term_count = count;
  dim->terms = cinn_copy(dims->context, terms, (size_t)count, sizeof *terms);
  dim->constant = constant;
  for (int i = 0; i < count; i++) dim->loops |= terms[i].monomial->loops;
  measure(dims, dim);
  cinn_map_put(dims->context, &dims->polynomials, key, used * sizeof *key, dim);
  return dim;
}

// NULL stands for the monomial 1.
static const cinn_monomial *intern_monomial(cinn_dims *dims, cinn_atom **atoms, int degree) {
  if (degree == 0) return NULL;
  size_t bytes = (size_t)degree * sizeof(cinn_atom *);
  cinn_monomial *monomial = cinn_map_get(&dims->monomials, atoms, bytes);
  if (monomial) return monomial;
  monomial = CINN_NEW(dims->context, cinn_monomial);
  *monomial = (cinn_monomial){(int)dims->monomials.count, degree, cinn_copy(dims->context, atoms, bytes, 1), 0};
  for (int i = 0; i < degree; i++) monomial->loops |= atoms[i]->loops;
  cinn_map_put(dims->context, &dims->monomials, atoms, bytes, monomial);
  return monomial;
}

cinn_dim cinn_dim_constant(cinn_dims *dims, int64_t value) { return cinn_dim_intern(dims, NULL, 0, value); }

cinn_dim cinn_dim_of_term(cinn_dims *dims, int64_t coefficient, const cinn_monomial *monomial) {
  if (!monomial || !coefficient) return cinn_dim_constant(dims, coefficient);
  return cinn_dim_intern(dims, &(cinn_term){coefficient, monomial}, 1, 0);
}

static cinn_atom *add_atom(cinn_dims *dims, cinn_atom model) {
  cinn_atom *atom = cinn_copy(dims->context, &model, 1, sizeof model);
  atom->id = dims->atoms.count;
  atom->multiple = 1;
  atom->self = cinn_dim_of_term(dims, 1, intern_monomial(dims, &atom, 1));
  CINN_PUSH(dims->context, dims->atoms, atom);
  return atom;
}

cinn_dim cinn_dim_symbol_in(cinn_dims *dims, const char *name, cinn_range range) {
  return add_atom(dims, (cinn_atom){.kind = CINN_ATOM_SYMBOL, .name = name, .range = range})->self;
}

cinn_dim cinn_dim_symbol(cinn_dims *dims, const char *name) {
  return cinn_dim_symbol_in(dims, name, (cinn_range){0, CINN_LARGEST_SIZE});
}

cinn_dim cinn_dim_index(cinn_dims *dims, const char *name, cinn_dim extent, uint32_t loops) {
  int64_t most = cinn_min(cinn_dim_range(extent).high, CINN_LARGEST_SIZE); // no longer loop ends
  cinn_range range = {0, cinn_max(most, 1) - 1};
  cinn_atom index = {.kind = CINN_ATOM_INDEX, .name = name, .left = extent, .loops = loops, .range = range};
  return add_atom(dims, index)->self;
}

cinn_dim cinn_dim_compound(cinn_dims *dims, cinn_atom_kind kind, cinn_dim left, cinn_dim right) {
  int key[] = {(int)kind, left->id, right ? right->id : -1};
  cinn_range range = cinn_compound_range(kind, left, right);
  cinn_atom *atom = cinn_map_get(&dims->compound_atoms, key, sizeof key);
  if (!atom) {
    uint32_t loops = left->loops | (right ? right->loops : 0);
    atom = add_atom(dims, (cinn_atom){.kind = kind, .left = left, .right = right, .loops = loops, .range = range});
    cinn_map_put(dims->context, &dims->compound_atoms, key, sizeof key, atom);
  }
  atom->range = (cinn_range){cinn_max(atom->range.low, range.low), cinn_min(atom->range.high, range.high)};
  return atom->range.low == atom->range.high ? cinn_dim_constant(dims, atom->range.low) : atom->self;
}

// a + factor * b
static cinn_dim add_scaled(cinn_dims *dims, cinn_dim a, cinn_dim b, int64_t factor) {
  if (factor == 0 || cinn_dim_is(b, 0)) return a;
  cinn_term terms[2 * MOST_TERMS];
  int count = 0;
  for (int i = 0, j = 0; i < a->term_count || j < b->term_count;) {
    int order = i == a->term_count ? 1 : j == b->term_count ? -1 : a->terms[i].monomial->id - b->terms[j].monomial->id;
    cinn_term term = order <= 0 ? a->terms[i++] : (cinn_term){0, b->terms[j].monomial};
    if (order >= 0)
      term.coefficient = sum_of(dims, term.coefficient, product_of(dims, b->terms[j++].coefficient, factor));
    if (term.coefficient) terms[count++] = term;
  }
  return cinn_dim_intern(dims, terms, count, sum_of(dims, a->constant, product_of(dims, b->constant, factor)));
}

cinn_dim cinn_dim_add(cinn_dims *dims, cinn_dim a, cinn_dim b) { return add_scaled(dims, a, b, 1); }
cinn_dim cinn_dim_sub(cinn_dims *dims, cinn_dim a, cinn_dim b) { return add_scaled(dims, a, b, -1); }

cinn_dim cinn_dim_offset(cinn_dims *dims, cinn_dim a, int64_t amount) {
  return amount ? cinn_dim_intern(dims, a->terms, a->term_count, sum_of(dims, a->constant, amount)) : a;
}

cinn_dim cinn_dim_scale(cinn_dims *dims, cinn_dim a, int64_t factor) {
  static const cinn_polynomial zero;
  return factor == 1                    ? a
         : factor && !cinn_dim_is(a, 0) ? add_scaled(dims, &zero, a, factor)
                                        : cinn_dim_constant(dims, 0);
}

static const cinn_monomial *multiply_monomials(cinn_dims *dims, const cinn_monomial *a, const cinn_monomial *b) {
  if (a->degree + b->degree > HIGHEST_DEGREE) too_complex(dims);
  cinn_atom *atoms[HIGHEST_DEGREE];
  int degree = 0;
  for (int i = 0, j = 0; i < a->degree || j < b->degree;) {
    bool from_a = j == b->degree || (i < a->degree && a->atoms[i]->id < b->atoms[j]->id);
    atoms[degree++] = from_a ? a->atoms[i++] : b->atoms[j++];
  }
  return intern_monomial(dims, atoms, degree);
}

cinn_dim cinn_dim_mul(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (cinn_dim_is_constant(a)) return cinn_dim_scale(dims, b, a->constant);
  cinn_dim result = cinn_dim_scale(dims, a, b->constant);
  for (const cinn_term *y = b->terms; y < b->terms + b->term_count; y++) {
    if (a->constant)
      result = add_scaled(dims, result, cinn_dim_of_term(dims, y->coefficient, y->monomial), a->constant);
    for (const cinn_term *x = a->terms; x < a->terms + a->term_count; x++) {
      const cinn_monomial *monomial = multiply_monomials(dims, x->monomial, y->monomial);
      result = add_scaled(dims, result, cinn_dim_of_term(dims, x->coefficient, monomial), y->coefficient);
    }
  }
  return result;
}

// Splits `a` into the atoms that it shares with `b` and the others. Returns whether it holds all of b's.
static bool share_atoms(cinn_dims *dims, const cinn_monomial *a, const cinn_monomial *b, bool want_shared,
                        const cinn_monomial **result) {
  cinn_atom *atoms[HIGHEST_DEGREE];
  int count = 0, shared = 0, wanted = b ? b->degree : 0;
  for (int i = 0, j = 0; a && i < a->degree; i++) {
    while (j < wanted && b->atoms[j]->id < a->atoms[i]->id) j++;
    bool in_both = j < wanted && b->atoms[j] == a->atoms[i];
    j += in_both;
    shared += in_both;
    if (in_both == want_shared) atoms[count++] = a->atoms[i];
  }
  if (want_shared || shared == wanted) *result = intern_monomial(dims, atoms, count);
  return shared == wanted;
}

// The constant is the last term, with no monomial.
static cinn_term term_at(cinn_dim a, int i) { return i < a->term_count ? a->terms[i] : (cinn_term){a->constant, NULL}; }

// Graded lexicographic order, which multiplication keeps, so that long division finds every exact quotient.
static bool outranks(const cinn_monomial *a, const cinn_monomial *b) {
  if (!a || !b) return a != NULL;
  if (a->degree != b->degree) return a->degree > b->degree;
  for (int i = a->degree - 1; i >= 0; i--)
    if (a->atoms[i] != b->atoms[i]) return a->atoms[i]->id > b->atoms[i]->id;
  return false;
}

static cinn_term leading_term(cinn_dim a) {
  cinn_term best = term_at(a, 0);
  for (int i = 1; i < a->term_count; i++)
    if (outranks(a->terms[i].monomial, best.monomial)) best = a->terms[i];
  return best;
}

cinn_dim cinn_dim_long_divide(cinn_dims *dims, cinn_dim a, cinn_dim b, cinn_dim *rest) {
  cinn_dim quotient = cinn_dim_constant(dims, 0);
  cinn_term lead = leading_term(b);
  *rest = quotient;
  while (!cinn_dim_is(a, 0)) {
    cinn_term term = leading_term(a);
    const cinn_monomial *left_over = NULL;
    if (lead.coefficient && term.coefficient != INT64_MIN && term.coefficient % lead.coefficient == 0 &&
        share_atoms(dims, term.monomial, lead.monomial, false, &left_over)) {
      cinn_dim part = cinn_dim_of_term(dims, term.coefficient / lead.coefficient, left_over);
      quotient = cinn_dim_add(dims, quotient, part);
      a = cinn_dim_sub(dims, a, cinn_dim_mul(dims, part, b));
    } else {
      cinn_dim part = cinn_dim_of_term(dims, term.coefficient, term.monomial);
      *rest = cinn_dim_add(dims, *rest, part);
      a = term.monomial ? cinn_dim_sub(dims, a, part) : cinn_dim_constant(dims, 0);
    }
  }
  return quotient;
}

cinn_dim cinn_dim_divide_exactly(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  cinn_dim rest, quotient = cinn_dim_long_divide(dims, a, b, &rest);
  return cinn_dim_is(rest, 0) && !cinn_dim_is(b, 0) ? quotient : NULL;
}

cinn_dim cinn_dim_common_factor(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  uint64_t coefficient = 0;
  const cinn_monomial *monomial = NULL;
  for (int i = 0; i <= a->term_count + b->term_count + 1; i++) {
    cinn_term term = i <= a->term_count ? term_at(a, i) : term_at(b, i - a->term_count - 1);
    if (!term.coefficient) continue;
    if (coefficient)
      share_atoms(dims, monomial, term.monomial, true, &monomial);
    else
      monomial = term.monomial;
    coefficient = cinn_gcd(coefficient, cinn_magnitude(term.coefficient));
  }
  return cinn_dim_of_term(dims, coefficient && coefficient <= INT64_MAX ? (int64_t)coefficient : 1, monomial);
}

cinn_atom *cinn_dim_as_atom(cinn_dim a) {
  return a->term_count == 1 && a->terms[0].monomial->atoms[0]->self == a ? a->terms[0].monomial->atoms[0] : NULL;
}

bool cinn_dim_mentions(cinn_dim a, const cinn_atom *atom) {
  for (int i = 0; a && i < a->term_count; i++)
    for (int k = 0; k < a->terms[i].monomial->degree; k++) {
      const cinn_atom *own = a->terms[i].monomial->atoms[k];
      if (own == atom) return true;
      if (own->id > atom->id && own->kind > CINN_ATOM_INDEX &&
          (cinn_dim_mentions(own->left, atom) || cinn_dim_mentions(own->right, atom)))
        return true;
    }
  return false;
}

static void list_symbols(cinn_context *context, cinn_dim a, cinn_atom_list *list) {
  for (int i = 0; a && i < a->term_count; i++)
    for (int k = 0; k < a->terms[i].monomial->degree; k++) {
      const cinn_atom *atom = a->terms[i].monomial->atoms[k];
      if (atom->kind == CINN_ATOM_SYMBOL) CINN_PUSH(context, *list, atom);
      if (atom->kind <= CINN_ATOM_INDEX) continue;
      list_symbols(context, atom->left, list);
      list_symbols(context, atom->right, list);
    }
}

static int older_first(const void *a, const void *b) {
  return (*(const cinn_atom *const *)a)->id - (*(const cinn_atom *const *)b)->id;
}

cinn_atom_list cinn_dim_symbols(cinn_context *context, cinn_dim a) {
  cinn_atom_list list = {0};
  list_symbols(context, a, &list);
  if (!list.count) return list;
  qsort((void *)list.items, (size_t)list.count, sizeof(cinn_atom *), older_first);
  int distinct = 1;
  CINN_EACH (symbol, list)
    if (*symbol != list.items[distinct - 1]) list.items[distinct++] = *symbol;
  list.count = distinct;
  return list;
}

cinn_dim cinn_dim_split(cinn_dims *dims, cinn_dim a, const cinn_atom *atom, cinn_dim *rest) {
  cinn_term kept[MOST_TERMS];
  int count = 0;
  cinn_dim coefficient = cinn_dim_constant(dims, 0);
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++) {
    const cinn_monomial *others = NULL;
    if (share_atoms(dims, term->monomial, atom->self->terms[0].monomial, false, &others))
      coefficient = cinn_dim_add(dims, coefficient, cinn_dim_of_term(dims, term->coefficient, others));
    else
      kept[count++] = *term;
  }
  *rest = cinn_dim_intern(dims, kept, count, a->constant);
  return coefficient;
}

cinn_dim cinn_dim_map_atoms(cinn_dims *dims, cinn_dim a, cinn_dim (*map)(void *, cinn_atom *), void *state) {
  cinn_dim result = cinn_dim_constant(dims, a->constant);
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++) {
    cinn_dim product = map(state, term->monomial->atoms[0]);
    for (int k = 1; k < term->monomial->degree; k++)
      product = cinn_dim_mul(dims, product, map(state, term->monomial->atoms[k]));
    result = add_scaled(dims, result, product, term->coefficient);
  }
  return result;
}

typedef struct substitution {
  cinn_dims *dims;
  cinn_dim (*replace)(void *, const cinn_atom *);
  void *state;
} substitution;

static cinn_dim substitute_atom(void *state, cinn_atom *atom) {
  substitution *self = state;
  if (atom->kind <= CINN_ATOM_INDEX) {
    cinn_dim replacement = self->replace(self->state, atom);
    return replacement ? replacement : atom->self;
  }
  cinn_dim left = cinn_dim_map_atoms(self->dims, atom->left, substitute_atom, self);
  cinn_dim right = atom->right ? cinn_dim_map_atoms(self->dims, atom->right, substitute_atom, self) : NULL;
  return left == atom->left && right == atom->right ? atom->self : cinn_dim_apply(self->dims, atom->kind, left, right);
}

cinn_dim cinn_dim_substitute(cinn_dims *dims, cinn_dim a, cinn_dim (*replace)(void *, const cinn_atom *), void *state) {
  return cinn_dim_map_atoms(dims, a, substitute_atom, &(substitution){dims, replace, state});
}
