#include "lower/generate/bounds.h"

enum { BOTH_LOOPS = CINN_IN_INNER | CINN_IN_OUTER, WARP = 32, MOST_STEPS = 256 };

static const cinn_bounds unknown = {0};

static cinn_bounds point(cinn_ref x) { return (cinn_bounds){x, x, NULL}; }

static cinn_bounds between(cinn_builder *b, cinn_ref x, cinn_ref y) {
  return x == y ? point(x) : (cinn_bounds){cinn_do_op(b, CINN_OP_MIN, x, y), cinn_do_op(b, CINN_OP_MAX, x, y), NULL};
}

static cinn_bounds at_both_ends(cinn_builder *b, cinn_op op, cinn_bounds x, cinn_bounds y) {
  if (op == CINN_OP_SUB) y = (cinn_bounds){y.high, y.low, NULL};
  return (cinn_bounds){cinn_do_op(b, op, x.low, y.low), cinn_do_op(b, op, x.high, y.high), NULL};
}

static cinn_bounds multiply(cinn_builder *b, cinn_bounds x, cinn_bounds y) {
  cinn_bounds first = between(b, cinn_do_op(b, CINN_OP_MUL, x.low, y.low), cinn_do_op(b, CINN_OP_MUL, x.high, y.low));
  if (y.low == y.high) return first;
  cinn_bounds second = multiply(b, x, point(y.high));
  return (cinn_bounds){cinn_do_op(b, CINN_OP_MIN, first.low, second.low),
                       cinn_do_op(b, CINN_OP_MAX, first.high, second.high), NULL};
}

// Dims are bounded in the type of indices, in which they do not overflow.

static cinn_bounds bound_dim(const cinn_tile_bounds *tile, cinn_dim dim);

static cinn_bounds bound_atom(const cinn_tile_bounds *tile, const cinn_atom *atom) {
  const cinn_site *site = &tile->site;
  cinn_builder *b = site->builder;
  cinn_dims *dims = site->body->lowering->dims;
  if (!(atom->loops & BOTH_LOOPS)) return point(cinn_site_first(site, atom->self));
  if (atom->kind == CINN_ATOM_INDEX) {
    cinn_span span = tile->spans[__builtin_ctz(atom->loops)];
    return (cinn_bounds){span.begin, cinn_index_offset(b, span.end, -1), NULL};
  }
  cinn_bounds left = bound_dim(tile, atom->left), right = bound_dim(tile, atom->right);
  if (!left.low || !right.low) return unknown;
  if (atom->kind == CINN_ATOM_MIN || atom->kind == CINN_ATOM_MAX)
    return at_both_ends(b, atom->kind == CINN_ATOM_MIN ? CINN_OP_MIN : CINN_OP_MAX, left, right);
  if (atom->right->loops) return unknown;
  cinn_bounds quotient = at_both_ends(b, CINN_OP_FLOOR_DIV, left, right);
  if (cinn_dim_holds(dims, cinn_dim_constant(dims, 0), CINN_AT_MOST, atom->left))
    quotient = (cinn_bounds){cinn_site_divide(site, left.low, atom->right),
                             cinn_site_divide(site, left.high, atom->right), NULL};
  if (atom->kind == CINN_ATOM_DIV) return quotient;
  cinn_ref is_within = cinn_index_op(b, CINN_OP_EQUAL, quotient.low, quotient.high);
  cinn_bounds rest = at_both_ends(b, CINN_OP_SUB, left, point(cinn_index_mul(b, quotient.low, right.low)));
  return (cinn_bounds){cinn_do_select(b, is_within, rest.low, cinn_index_number(b, 0)),
                       cinn_do_select(b, is_within, rest.high, cinn_index_offset(b, right.low, -1)), NULL};
}

static cinn_bounds bound_dim(const cinn_tile_bounds *tile, cinn_dim dim) {
  cinn_builder *b = tile->site.builder;
  cinn_bounds sum = point(cinn_index_number(b, dim->constant));
  while (dim->term_count) {
    cinn_dim_part part = cinn_take_part(tile->site.body->lowering->dims, &dim);
    cinn_bounds term = point(cinn_site_first(&tile->site, part.sizes));
    for (int k = 0; part.indices->term_count && k < part.indices->terms[0].monomial->degree; k++) {
      cinn_bounds factor = bound_atom(tile, part.indices->terms[0].monomial->atoms[k]);
      if (!factor.low) return unknown;
      term = !k && cinn_dim_is(part.sizes, 1) ? factor : multiply(b, factor, term);
    }
    sum = at_both_ends(b, part.negative ? CINN_OP_SUB : CINN_OP_ADD, sum, term);
  }
  return sum;
}

static void add_divisors(cinn_dims *dims, cinn_signature *signature, cinn_dim dim) {
  cinn_signature_add_dim(dims, signature, dim);
  while (dim->term_count) {
    cinn_dim_part part = cinn_take_part(dims, &dim);
    cinn_signature_add_dim(dims, signature, part.sizes);
    for (int k = 0; part.indices->term_count && k < part.indices->terms[0].monomial->degree; k++) {
      const cinn_atom *atom = part.indices->terms[0].monomial->atoms[k];
      if (atom->kind == CINN_ATOM_INDEX) continue;
      add_divisors(dims, signature, atom->left);
      add_divisors(dims, signature, atom->right);
      if (atom->kind == CINN_ATOM_DIV || atom->kind == CINN_ATOM_MOD)
        cinn_signature_add_divisor(dims, signature, atom->right);
    }
  }
}

static bool is_positional(const cinn_value *value) {
  return (value->kind == CINN_VALUE_INDEX || value->kind == CINN_VALUE_HOLDS) && !(value->loops & CINN_IN_DATA);
}

void cinn_signature_add_bounds(cinn_signature *signature, const cinn_body *body) {
  CINN_EACH (value, body->values)
    if (is_positional(*value) && ((*value)->loops & BOTH_LOOPS))
      add_divisors(body->lowering->dims, signature, (*value)->dim);
}

static cinn_ref widened(cinn_builder *b, cinn_ref x) {
  return x->type == CINN_TYPE_BOOL ? x : cinn_do_cast(b, x, CINN_TYPE_I64);
}

// Arithmetic on numbers within 32 bits cannot wrap in 64.
static cinn_bounds checked(cinn_builder *b, cinn_bounds x, cinn_type type) {
  if (type == CINN_TYPE_BOOL) return x;
  int bytes = cinn_type_bytes(type);
  int64_t highest = bytes < 4 ? cinn_scalar_highest(type).integer : INT32_MAX;
  cinn_ref low = cinn_do_number(b, CINN_TYPE_I64, cinn_is_signed(type) ? -highest - 1 : 0);
  cinn_ref fits = cinn_do_both(b, cinn_do_op(b, CINN_OP_LESS_EQUAL, low, x.low),
                               cinn_do_op(b, CINN_OP_LESS_EQUAL, x.high, cinn_do_number(b, CINN_TYPE_I64, highest)));
  x.holds = cinn_do_both(b, x.holds, fits);
  return x;
}

// On a GPU each warp reads all of the steps.
static cinn_bounds read_along(cinn_tile_bounds *tile, const cinn_value *value, int loop) {
  cinn_site step = cinn_site_enter(&tile->site);
  cinn_builder *b = step.builder;
  cinn_type type = value->type == CINN_TYPE_BOOL ? CINN_TYPE_I32 : CINN_TYPE_I64;
  int threads = cinn_is_for_gpu(step.body) ? WARP : 1;
  cinn_ref ends[] = {cinn_do_start(b, "least", cinn_do_constant(b, type, cinn_scalar_highest(type))),
                     cinn_do_start(b, "greatest", cinn_do_constant(b, type, cinn_scalar_lowest(type)))};
  cinn_ref own = threads > 1 ? cinn_index_wrap(b, cinn_do_coordinate(b, CINN_THREAD_X), WARP) : cinn_index_number(b, 0);
  step.indices[loop] = cinn_begin_for(b, "step", cinn_index_add(b, tile->spans[loop].begin, own), tile->spans[loop].end,
                                      cinn_index_number(b, threads));
  cinn_ref x = cinn_do_cast(b, cinn_site_value(&step, value), type);
  for (int i = 0; i < 2; i++)
    cinn_do_set(b, ends[i], NULL, cinn_do_op(b, i ? CINN_OP_MAX : CINN_OP_MIN, cinn_do_get(b, ends[i], NULL), x));
  cinn_end(b);
  for (int i = 0; i < 2; i++) {
    ends[i] = cinn_do_get(b, ends[i], NULL);
    for (int distance = 1; distance < threads; distance *= 2)
      ends[i] = cinn_do_op(b, i ? CINN_OP_MAX : CINN_OP_MIN, ends[i],
                           cinn_do_shuffle(b, CINN_SHUFFLE_XOR, ends[i], cinn_index_number(b, distance)));
    if (value->type == CINN_TYPE_BOOL) ends[i] = cinn_do_cast(b, ends[i], CINN_TYPE_BOOL);
  }
  tile->has_read = true;
  return checked(b, (cinn_bounds){ends[0], ends[1], NULL}, value->type);
}

static cinn_bounds negation(cinn_builder *b, cinn_bounds x) {
  return x.low ? (cinn_bounds){cinn_do_not(b, x.high), cinn_do_not(b, x.low), NULL} : unknown;
}

static cinn_bounds or_anything(cinn_builder *b, cinn_bounds x) {
  return x.low ? x : (cinn_bounds){cinn_do_number(b, CINN_TYPE_BOOL, 0), cinn_do_number(b, CINN_TYPE_BOOL, 1), NULL};
}

static cinn_bounds compare(cinn_builder *b, cinn_op op, cinn_bounds x, cinn_bounds y) {
  if (op == CINN_OP_NOT_EQUAL) return negation(b, compare(b, CINN_OP_EQUAL, x, y));
  if (op == CINN_OP_EQUAL)
    return at_both_ends(b, CINN_OP_AND, compare(b, CINN_OP_LESS_EQUAL, x, y), compare(b, CINN_OP_LESS_EQUAL, y, x));
  cinn_ref holds = cinn_do_both(b, x.holds, y.holds), high = cinn_do_op(b, op, x.low, y.high);
  return (cinn_bounds){cinn_do_both(b, holds, cinn_do_op(b, op, x.high, y.low)),
                       holds ? cinn_do_op(b, CINN_OP_OR, high, cinn_do_not(b, holds)) : high, NULL};
}

static cinn_bounds bound_logic(cinn_builder *b, const cinn_value *value, const cinn_bounds *x) {
  if (value->op == CINN_OP_NOT) return negation(b, x[0]);
  if (value->op == CINN_OP_SELECT) {
    cinn_bounds test = or_anything(b, x[0]);
    return at_both_ends(b, CINN_OP_OR, at_both_ends(b, CINN_OP_AND, test, or_anything(b, x[1])),
                        at_both_ends(b, CINN_OP_AND, negation(b, test), or_anything(b, x[2])));
  }
  bool is_and = value->op == CINN_OP_AND || value->op == CINN_OP_MIN;
  if ((!is_and && value->op != CINN_OP_OR && value->op != CINN_OP_MAX) || (!x[0].low && !x[1].low)) return unknown;
  return at_both_ends(b, is_and ? CINN_OP_AND : CINN_OP_OR, or_anything(b, x[0]), or_anything(b, x[1]));
}

static cinn_bounds bound_arithmetic(cinn_builder *b, cinn_op op, const cinn_bounds *x) {
  cinn_bounds zero = point(cinn_do_number(b, CINN_TYPE_I64, 0));
  switch (op) {
  case CINN_OP_CAST: return x[0];
  case CINN_OP_NEG: return at_both_ends(b, CINN_OP_SUB, zero, x[0]);
  case CINN_OP_ABS:
    return at_both_ends(b, CINN_OP_MAX, zero,
                        at_both_ends(b, CINN_OP_MAX, x[0], at_both_ends(b, CINN_OP_SUB, zero, x[0])));
  case CINN_OP_ADD:
  case CINN_OP_SUB:
  case CINN_OP_MIN:
  case CINN_OP_MAX: return at_both_ends(b, op, x[0], x[1]);
  case CINN_OP_MUL: return multiply(b, x[0], x[1]);
  case CINN_OP_FLOOR_DIV:
  case CINN_OP_TRUNC_DIV:
    return x[1].low == x[1].high
               ? between(b, cinn_do_op(b, op, x[0].low, x[1].low), cinn_do_op(b, op, x[0].high, x[1].low))
               : unknown;
  default: return unknown;
  }
}

static cinn_bounds bound_op(cinn_tile_bounds *tile, const cinn_value *value) {
  cinn_builder *b = tile->site.builder;
  CINN_ENSURE(b->context, value->operands[0]);
  cinn_bounds x[3] = {0};
  bool are_known = true;
  for (int i = 0; i < 3 && value->operands[i]; i++)
    are_known &= (x[i] = cinn_bounds_of(tile, value->operands[i])).low != NULL;
  if (value->operands[0]->type == CINN_TYPE_BOOL)
    return value->type == CINN_TYPE_BOOL ? bound_logic(b, value, x) : unknown;
  if (!are_known) return unknown;
  if (cinn_op_has(value->op, CINN_OP_COMPARES)) return compare(b, value->op, x[0], x[1]);
  cinn_bounds result = value->type == CINN_TYPE_BOOL ? unknown : bound_arithmetic(b, value->op, x);
  result.holds = cinn_do_both(b, x[0].holds, x[1].holds);
  return result.low ? checked(b, result, value->type) : unknown;
}

static cinn_bounds bound_value(cinn_tile_bounds *tile, const cinn_value *value) {
  cinn_builder *b = tile->site.builder;
  uint32_t loops = value->loops & BOTH_LOOPS;
  if (!loops) return checked(b, point(widened(b, cinn_site_value(&tile->site, value))), value->type);
  cinn_bounds found = is_positional(value) ? bound_dim(tile, value->dim) : unknown;
  if (found.low && value->kind == CINN_VALUE_HOLDS)
    return compare(b, CINN_OP_LESS_EQUAL, point(cinn_index_number(b, 0)), found);
  if (found.low) return checked(b, (cinn_bounds){widened(b, found.low), widened(b, found.high), NULL}, value->type);
  bool is_data = loops == CINN_IN_OUTER ? value->needs & CINN_NEEDS_LOAD
                                        : loops == CINN_IN_INNER && (value->needs & CINN_NEEDS_MOVING_LOAD);
  if (value->kind == CINN_VALUE_OP && !is_data) found = bound_op(tile, value);
  tile->has_gaps |= !found.low && loops == BOTH_LOOPS;
  if (found.low || loops == BOTH_LOOPS || (loops == CINN_IN_INNER && !tile->reads_along)) return found;
  return read_along(tile, value, loops == CINN_IN_INNER ? CINN_LOOP_INNER : CINN_LOOP_OUTER);
}

cinn_bounds cinn_bounds_of(cinn_tile_bounds *tile, const cinn_value *value) {
  if (cinn_is_float(value->type) || ++tile->steps > MOST_STEPS) return unknown;
  if (cinn_moves(value)) return bound_value(tile, value);
  if (!tile->fixed[value->id].low) tile->fixed[value->id] = bound_value(tile, value);
  return tile->fixed[value->id];
}
