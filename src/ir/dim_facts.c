// Learning relations between sizes, and answering questions with them.
#include "ir/dim_internal.h"

// A run of equalities can leave a long chain of symbols, each replaced by the next.
static cinn_dim replacement_of(cinn_atom *atom) {
  cinn_atom *last = atom;
  for (cinn_atom *next; (next = cinn_dim_as_atom(last->replacement)) && next->replacement;) last = next;
  while (atom != last) {
    cinn_atom *next = cinn_dim_as_atom(atom->replacement);
    atom->replacement = last->self;
    atom = next;
  }
  return last->replacement;
}

static cinn_dim resolve_atom(void *state, cinn_atom *atom) {
  cinn_dims *dims = state;
  if (atom->replacement) return cinn_dim_resolve(dims, replacement_of(atom));
  if (atom->kind == CINN_ATOM_INDEX) return atom->self;
  if (atom->range.low == atom->range.high) return cinn_dim_constant(dims, atom->range.low);
  if (atom->kind == CINN_ATOM_SYMBOL) return atom->self;
  cinn_dim right = atom->right ? cinn_dim_resolve(dims, atom->right) : NULL;
  return cinn_dim_apply(dims, atom->kind, cinn_dim_resolve(dims, atom->left), right);
}

// b * (x // b) is x where b divides x.
static cinn_dim undo_exact_division(cinn_dims *dims, cinn_dim a) {
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++)
    for (int k = 0; k < term->monomial->degree; k++) {
      const cinn_atom *div = term->monomial->atoms[k];
      if (div->kind != CINN_ATOM_DIV || div->loops) continue;
      cinn_dim rest, times = cinn_dim_divide_exactly(dims, cinn_dim_split(dims, a, div, &rest), div->right);
      if (times && cinn_dim_is(cinn_dim_mod(dims, div->left, div->right), 0))
        return undo_exact_division(dims, cinn_dim_add(dims, rest, cinn_dim_mul(dims, times, div->left)));
    }
  return a;
}

cinn_dim cinn_dim_resolve(cinn_dims *dims, cinn_dim a) {
  if (!dims->fact_count || cinn_dim_is_constant(a)) return a;
  if (a->resolved_at != dims->fact_count) {
    cinn_polynomial *cache = (cinn_polynomial *)a;
    cache->resolved = undo_exact_division(dims, cinn_dim_map_atoms(dims, a, resolve_atom, dims));
    cache->resolved_at = dims->fact_count;
  }
  return a->resolved;
}

static bool is_less(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (a->constant == INT64_MAX) return false;
  return cinn_prove_at_most(dims, cinn_dim_offset(dims, a, 1), b);
}

bool cinn_some_fact(cinn_dims *dims, cinn_dim a, bool (*settles)(cinn_dims *, const cinn_fact *, cinn_dim)) {
  enum { TRIED_AT_EACH_END = 16 };
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++) {
    const cinn_atom *atom = term->monomial->atoms[0]; // a fact that has this term has all its atoms
    for (int k = 1; k < term->monomial->degree; k++)
      if (term->monomial->atoms[k]->facts.count < atom->facts.count) atom = term->monomial->atoms[k];
    for (int i = 0; i < atom->facts.count; i++) {
      if (i == TRIED_AT_EACH_END) i = (int)cinn_max(i, atom->facts.count - TRIED_AT_EACH_END);
      if (settles(dims, atom->facts.items[i], a)) return true;
    }
  }
  return false;
}

// Lists the fact with each atom of `part` that `before`, an earlier form of it, did not mention.
static void list_fact(cinn_dims *dims, cinn_fact *fact, cinn_dim part, cinn_dim before) {
  for (int i = 0; part && i < part->term_count; i++)
    for (int k = 0; k < part->terms[i].monomial->degree; k++) {
      cinn_atom *atom = part->terms[i].monomial->atoms[k];
      if ((atom->facts.count && atom->facts.items[atom->facts.count - 1] == fact) || cinn_dim_mentions(before, atom))
        continue;
      CINN_PUSH(dims->context, atom->facts, fact);
      list_fact(dims, fact, atom->left, before);
      list_fact(dims, fact, atom->right, before);
    }
}

static void add_fact(cinn_dims *dims, cinn_fact fact) {
  list_fact(dims, cinn_copy(dims->context, &fact, 1, sizeof fact), fact.value, NULL);
}

static bool shows_nonzero(cinn_dims *dims, const cinn_fact *fact, cinn_dim a) {
  return fact->is_nonzero && (fact->value == a || cinn_dim_scale(dims, fact->value, -1) == a);
}

static bool differ(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  if (is_less(dims, a, b) || is_less(dims, b, a)) return true;
  cinn_dim gap = cinn_dim_sub(dims, a, b);
  int64_t step = cinn_dim_known_multiple(cinn_dim_intern(dims, gap->terms, gap->term_count, 0));
  return (step && gap->constant % step) || cinn_some_fact(dims, gap, shows_nonzero);
}

static cinn_answer answer_of(bool yes) { return yes ? CINN_YES : CINN_NO; }

cinn_answer cinn_dim_compare(cinn_dims *dims, cinn_dim a, cinn_relation relation, cinn_dim b) {
  a = cinn_dim_resolve(dims, a);
  b = cinn_dim_resolve(dims, b);
  if (relation == CINN_AT_MOST)
    return cinn_prove_at_most(dims, a, b) ? CINN_YES : is_less(dims, b, a) ? CINN_NO : CINN_UNKNOWN;
  if (relation == CINN_LESS)
    return is_less(dims, a, b) ? CINN_YES : cinn_prove_at_most(dims, b, a) ? CINN_NO : CINN_UNKNOWN;
  if (cinn_prove_at_most(dims, a, b) && cinn_prove_at_most(dims, b, a)) return answer_of(relation == CINN_EQUAL);
  return differ(dims, a, b) ? answer_of(relation == CINN_NOT_EQUAL) : CINN_UNKNOWN;
}

// The atom, where `a` is coefficient * atom + constant.
static cinn_atom *lone_atom(cinn_dim a) {
  return a->term_count == 1 && a->terms[0].monomial->degree == 1 ? a->terms[0].monomial->atoms[0] : NULL;
}

static void assume_nonnegative(cinn_dims *dims, cinn_dim a) {
  if (cinn_dim_is_constant(a) || cinn_dim_range(a).low >= 0) return;
  const cinn_monomial *product = a->terms[0].monomial;
  cinn_atom *atom = product->atoms[0];
  bool is_lone = a->term_count == 1 && product->degree == 1;
  int64_t coefficient = a->terms[0].coefficient;
  if (is_lone && coefficient > 0 && a->constant != INT64_MIN) {
    atom->range.low = cinn_max(atom->range.low, -cinn_floor_div(a->constant, coefficient));
  } else if (is_lone && coefficient < 0 && coefficient != INT64_MIN) {
    atom->range.high = cinn_min(atom->range.high, cinn_floor_div(a->constant, -coefficient));
  } else {
    add_fact(dims, (cinn_fact){a, false});
    for (int k = 0; a->term_count == 1 && a->constant < 0 && k < product->degree; k++)
      if (product->atoms[k]->range.low == 0) product->atoms[k]->range.low = 1; // no factor of it is 0
  }
}

static void assume_multiple(cinn_dim a, int64_t multiple) {
  cinn_atom *atom = cinn_dim_as_atom(a);
  if (!atom) return;
  int64_t missing = multiple / (int64_t)cinn_gcd((uint64_t)multiple, (uint64_t)atom->multiple), both;
  if (cinn_checked_mul(atom->multiple, missing, &both)) atom->multiple = both;
}

// The youngest symbol that a == 0 can be solved for, with its value.
static cinn_atom *solve(cinn_dims *dims, cinn_dim a, cinn_dim *value) {
  cinn_atom *best = NULL;
  for (const cinn_term *term = a->terms; term < a->terms + a->term_count; term++) {
    cinn_atom *atom = term->monomial->atoms[0];
    if (term->monomial->degree > 1 || cinn_magnitude(term->coefficient) != 1 || atom->kind != CINN_ATOM_SYMBOL)
      continue;
    cinn_dim others = cinn_dim_sub(dims, atom->self, cinn_dim_scale(dims, a, term->coefficient));
    if (cinn_dim_mentions(others, atom)) continue;
    // c = a + b is a better rewrite than b = c - a, whose sign needs a fact.
    bool plain = cinn_dim_range(others).low >= 0, best_plain = best && cinn_dim_range(*value).low >= 0;
    if (!best || plain > best_plain || (plain == best_plain && atom->id > best->id)) {
      best = atom;
      *value = others;
    }
  }
  return best;
}

static void replace_symbol(cinn_dims *dims, cinn_atom *symbol, cinn_dim value) {
  symbol->replacement = value;
  if (symbol->range.low != INT64_MIN) assume_nonnegative(dims, cinn_dim_offset(dims, value, -symbol->range.low));
  if (symbol->range.high < CINN_LARGEST_SIZE)
    assume_nonnegative(dims, cinn_dim_sub(dims, cinn_dim_constant(dims, symbol->range.high), value));
  assume_multiple(value, symbol->multiple);
  dims->fact_count++;
  // The listed facts are matched by form, so they follow the rewrite. Resolving one must not lean on itself.
  for (int i = 0; i < symbol->facts.count; i++) {
    cinn_fact *fact = symbol->facts.items[i], before = *fact;
    *fact = (cinn_fact){cinn_dim_constant(dims, 0), false};
    *fact = (cinn_fact){cinn_dim_resolve(dims, before.value), before.is_nonzero};
    list_fact(dims, fact, fact->value, before.value);
  }
}

static void assume_zero(cinn_dims *dims, cinn_dim a) {
  if (cinn_dim_is_constant(a)) return;
  uint64_t content = cinn_magnitude(a->constant);
  for (int i = 0; i < a->term_count; i++) content = cinn_gcd(content, cinn_magnitude(a->terms[i].coefficient));
  if (content > 1 && content <= INT64_MAX)
    a = cinn_dim_divide_exactly(dims, a, cinn_dim_constant(dims, (int64_t)content));
  if (!a) return;
  a = cinn_dim_recombine(dims, a);
  cinn_dim value = NULL;
  cinn_atom *symbol = solve(dims, a, &value), *atom = lone_atom(a);
  if (symbol) {
    replace_symbol(dims, symbol, value);
    return;
  }
  assume_nonnegative(dims, a);
  assume_nonnegative(dims, cinn_dim_scale(dims, a, -1));
  if (atom && atom->kind == CINN_ATOM_MOD && !a->constant && cinn_dim_is_constant(atom->right))
    assume_multiple(atom->left, atom->right->constant);
}

static void assume_nonzero(cinn_dims *dims, cinn_dim a) {
  cinn_dim negated = cinn_dim_scale(dims, a, -1);
  if (cinn_prove_nonnegative(dims, a))
    assume_nonnegative(dims, cinn_dim_offset(dims, a, -1));
  else if (cinn_prove_nonnegative(dims, negated))
    assume_nonnegative(dims, cinn_dim_offset(dims, negated, -1));
  else
    add_fact(dims, (cinn_fact){a, true});
}

void cinn_dim_assume(cinn_dims *dims, cinn_dim a, cinn_relation relation, cinn_dim b) {
  cinn_dim gap = cinn_dim_sub(dims, cinn_dim_resolve(dims, b), cinn_dim_resolve(dims, a));
  if (relation == CINN_EQUAL)
    assume_zero(dims, gap);
  else if (relation == CINN_NOT_EQUAL)
    assume_nonzero(dims, gap);
  else
    assume_nonnegative(dims, cinn_dim_offset(dims, gap, -(relation == CINN_LESS)));
  dims->fact_count++;
}
