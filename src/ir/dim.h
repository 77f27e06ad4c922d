// Symbolic integers: sizes, and the indices that walk them.
//
// A dim is a canonical polynomial over atoms. Dims are immutable and shared, so equal pointers mean equal values.
// Division rounds down. A divisor must be a nonzero constant, or positive wherever the result is used.
// Arithmetic on coefficients is checked, and raises CINN_BAD_INPUT on overflow. A dim beyond the limits of
// docs/limits.md raises CINN_UNSUPPORTED, so walking one as a tree takes bounded time and stack.
#pragma once

#include "base/containers.h"

// No size symbol exceeds this; calls are checked against it.
#define CINN_LARGEST_SIZE ((int64_t)1 << 56)

typedef const struct cinn_polynomial *cinn_dim;

typedef enum cinn_atom_kind {
  CINN_ATOM_SYMBOL, // fixed for a call
  CINN_ATOM_INDEX,  // varies within a kernel, from 0 up to but excluding `left`
  CINN_ATOM_DIV,
  CINN_ATOM_MOD,
  CINN_ATOM_MIN,
  CINN_ATOM_MAX,
  CINN_ATOM_BIT_CEIL, // the least power of two that is at least `left`
} cinn_atom_kind;

// Inclusive. INT64_MIN and INT64_MAX stand for no bound.
typedef struct cinn_range {
  int64_t low, high;
} cinn_range;

typedef struct cinn_atom {
  cinn_atom_kind kind;
  int id; // dense, in order of creation: operands come first
  cinn_dim left, right;
  cinn_dim self;    // this atom alone
  const char *name; // of a symbol or index
  uint32_t loops;   // the loops that it varies with; 0 for sizes
  void *owner;      // free for whoever made a symbol or index
  // Facts, which only ever tighten.
  cinn_range range;
  int64_t multiple;
  cinn_dim replacement;
  CINN_VECTOR(struct cinn_fact *) facts; // the others that mention it
} cinn_atom;

typedef struct cinn_monomial {
  int id, degree;
  cinn_atom **atoms; // by id, repeated for powers
  uint32_t loops;
} cinn_monomial;

typedef struct cinn_term {
  int64_t coefficient;
  const cinn_monomial *monomial;
} cinn_term;

typedef struct cinn_polynomial {
  int id; // dense
  int term_count;
  const cinn_term *terms; // by monomial id
  int64_t constant;
  uint32_t loops;
  int depth, parts;  // written out: how deep its compound atoms nest, and how many atoms it has in all
  cinn_dim resolved; // a cache, good while the count of facts is `resolved_at`
  int resolved_at;
} cinn_polynomial;

// Owns dims and the facts about them. Set `context`, and zero the rest.
typedef struct cinn_dims {
  cinn_context *context;
  cinn_map polynomials, monomials, compound_atoms;
  CINN_VECTOR(cinn_atom *) atoms;
  int fact_count;
} cinn_dims;

// Construction (dim.c, dim_divide.c).
cinn_dim cinn_dim_constant(cinn_dims *dims, int64_t value);
// A fresh symbol in [0, CINN_LARGEST_SIZE]. Names need not be unique, and must outlive `dims`.
cinn_dim cinn_dim_symbol(cinn_dims *dims, const char *name);
cinn_dim cinn_dim_symbol_in(cinn_dims *dims, const char *name, cinn_range range);
cinn_dim cinn_dim_index(cinn_dims *dims, const char *name, cinn_dim extent, uint32_t loops);
cinn_dim cinn_dim_add(cinn_dims *dims, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_sub(cinn_dims *dims, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_mul(cinn_dims *dims, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_offset(cinn_dims *dims, cinn_dim a, int64_t amount);
cinn_dim cinn_dim_scale(cinn_dims *dims, cinn_dim a, int64_t factor);
cinn_dim cinn_dim_div(cinn_dims *dims, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_ceil_div(cinn_dims *dims, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_mod(cinn_dims *dims, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_min(cinn_dims *dims, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_max(cinn_dims *dims, cinn_dim a, cinn_dim b);
// A minimum or maximum that seeks no proof of which it is, for dims that only the host evaluates.
cinn_dim cinn_dim_quick_extreme(cinn_dims *dims, cinn_atom_kind kind, cinn_dim a, cinn_dim b);
cinn_dim cinn_dim_bit_ceil(cinn_dims *dims, cinn_dim a);
// The polynomial q with q * b == a, or NULL. Holds even where b is 0.
cinn_dim cinn_dim_divide_exactly(cinn_dims *dims, cinn_dim a, cinn_dim b);
// Undoes the splitting of an index: (i // n) * n + i % n becomes i.
cinn_dim cinn_dim_recombine(cinn_dims *dims, cinn_dim a);

// Inspection.
static inline bool cinn_dim_is_constant(cinn_dim a) { return a->term_count == 0; }
static inline bool cinn_dim_is(cinn_dim a, int64_t value) { return a->term_count == 0 && a->constant == value; }
// The atom that `a` is, or NULL.
cinn_atom *cinn_dim_as_atom(cinn_dim a);
// Whether `atom` occurs in `a` at any depth.
bool cinn_dim_mentions(cinn_dim a, const cinn_atom *atom);
// The symbols that occur in `a` at any depth, oldest first.
typedef CINN_VECTOR(const cinn_atom *) cinn_atom_list;
cinn_atom_list cinn_dim_symbols(cinn_context *context, cinn_dim a);
// Splits a into atom * coefficient + rest, looking only at the top level. Returns the coefficient, perhaps 0.
cinn_dim cinn_dim_split(cinn_dims *dims, cinn_dim a, const cinn_atom *atom, cinn_dim *rest);
// Rebuilds `a` with each symbol and index replaced by what `replace` returns, or kept where that is NULL.
cinn_dim cinn_dim_substitute(cinn_dims *dims, cinn_dim a, cinn_dim (*replace)(void *state, const cinn_atom *atom),
                             void *state);

// Facts and questions (dim_facts.c). Questions see through the equalities assumed so far.
typedef enum cinn_answer { CINN_NO, CINN_YES, CINN_UNKNOWN } cinn_answer;
typedef enum cinn_relation { CINN_EQUAL, CINN_NOT_EQUAL, CINN_AT_MOST, CINN_LESS } cinn_relation;

cinn_answer cinn_dim_compare(cinn_dims *dims, cinn_dim a, cinn_relation relation, cinn_dim b);
static inline bool cinn_dim_holds(cinn_dims *dims, cinn_dim a, cinn_relation relation, cinn_dim b) {
  return cinn_dim_compare(dims, a, relation, b) == CINN_YES;
}
cinn_range cinn_dim_range(cinn_dim a);
// The largest constant known to divide `a`; 0 if it is 0.
int64_t cinn_dim_known_multiple(cinn_dim a);
// Learns a relation between sizes, `a % b == 0` included. An equality replaces its youngest symbol where it can.
// Dims made earlier keep their form, so a check stated before its fact is assumed still tests something.
void cinn_dim_assume(cinn_dims *dims, cinn_dim a, cinn_relation relation, cinn_dim b);
// The form of `a` under all facts so far. Resolve two dims before comparing their pointers.
cinn_dim cinn_dim_resolve(cinn_dims *dims, cinn_dim a);

// Plain evaluation and text (dim_text.c). `values` is indexed by the ids of symbols and indices. A zero divisor gives
// 0. Returns false on overflow.
bool cinn_dim_evaluate(cinn_dim a, const int64_t *values, int64_t *result);
// As the text form writes it: "2 * h + n // 8 - 1". The order of terms depends only on the names.
const char *cinn_dim_text(cinn_context *context, cinn_dim a);
