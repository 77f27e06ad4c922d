// What the dim files share: making polynomials and atoms with no simplification.
#pragma once

#include "base/arithmetic.h"
#include "ir/dim.h"

// The terms must be sorted, distinct and nonzero.
cinn_dim cinn_dim_intern(cinn_dims *dims, const cinn_term *terms, int count, int64_t constant);
cinn_dim cinn_dim_of_term(cinn_dims *dims, int64_t coefficient, const cinn_monomial *monomial);
cinn_dim cinn_dim_compound(cinn_dims *dims, cinn_atom_kind kind, cinn_dim left, cinn_dim right);
// The simplifying constructor of a compound kind.
cinn_dim cinn_dim_apply(cinn_dims *dims, cinn_atom_kind kind, cinn_dim left, cinn_dim right);
// The sum of a's terms, with each atom turned into what `map` returns.
cinn_dim cinn_dim_map_atoms(cinn_dims *dims, cinn_dim a, cinn_dim (*map)(void *state, cinn_atom *atom), void *state);

// a = quotient * b + rest, by the terms that b divides. Returns the quotient.
cinn_dim cinn_dim_long_divide(cinn_dims *dims, cinn_dim a, cinn_dim b, cinn_dim *rest);
// The greatest single term that divides both.
cinn_dim cinn_dim_common_factor(cinn_dims *dims, cinn_dim a, cinn_dim b);

// What no range or replacement can say: that `value` is not 0, or else not negative.
typedef struct cinn_fact {
  cinn_dim value;
  bool is_nonzero;
} cinn_fact;

// Whether `settles` says yes to a fact that shares an atom with `a`. Of an atom's very many, only some are tried.
bool cinn_some_fact(cinn_dims *dims, cinn_dim a, bool (*settles)(cinn_dims *, const cinn_fact *, cinn_dim));

cinn_range cinn_compound_range(cinn_atom_kind kind, cinn_dim left, cinn_dim right);
// These take dims as they stand, unresolved, and give up after a bounded search.
bool cinn_prove_nonnegative(cinn_dims *dims, cinn_dim a);
bool cinn_prove_at_most(cinn_dims *dims, cinn_dim a, cinn_dim b);
