#include "api/plans/region.h"

static void define(cinn_region *region, cinn_dim symbol, cinn_dim value) {
  const cinn_atom *atom = cinn_dim_as_atom(symbol);
  cinn_map_put(region->dims.context, &region->atoms, &atom->id, sizeof atom->id, (void *)value);
}

static cinn_dim rebuild(cinn_region *region, cinn_dim dim);

static cinn_dim rebuild_compound(cinn_region *region, const cinn_atom *atom) {
  cinn_dims *dims = &region->dims;
  cinn_dim left = rebuild(region, atom->left);
  if (atom->kind == CINN_ATOM_BIT_CEIL) return cinn_dim_bit_ceil(dims, left);
  cinn_dim right = rebuild(region, atom->right);
  if (atom->kind == CINN_ATOM_MIN) return cinn_dim_min(dims, left, right);
  if (atom->kind == CINN_ATOM_MAX) return cinn_dim_max(dims, left, right);
  if (!cinn_dim_is_constant(atom->right) && cinn_dim_range(right).high <= 0)
    return cinn_dim_constant(dims, 0); // as a host does
  return (atom->kind == CINN_ATOM_DIV ? cinn_dim_div : cinn_dim_mod)(dims, left, right);
}

static cinn_dim rebuild_atom(cinn_region *region, const cinn_atom *atom) {
  cinn_dim value = cinn_map_get(&region->atoms, &atom->id, sizeof atom->id);
  if (value) return value;
  value = atom->kind == CINN_ATOM_SYMBOL ? cinn_dim_symbol_in(&region->dims, atom->name, atom->range)
                                         : rebuild_compound(region, atom);
  define(region, atom->self, value);
  return value;
}

static cinn_dim rebuild(cinn_region *region, cinn_dim dim) {
  cinn_dims *dims = &region->dims;
  cinn_dim sum = cinn_dim_constant(dims, dim->constant);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    cinn_dim product = cinn_dim_constant(dims, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++)
      product = cinn_dim_mul(dims, product, rebuild_atom(region, term->monomial->atoms[k]));
    sum = cinn_dim_add(dims, sum, product);
  }
  return sum;
}

cinn_dim cinn_region_dim(cinn_region *region, cinn_dim dim) {
  return cinn_dim_resolve(&region->dims, rebuild(region, dim));
}

void cinn_region_pin(cinn_region *region, cinn_dim symbol, int64_t value) {
  define(region, symbol, cinn_dim_constant(&region->dims, value));
}

cinn_answer cinn_region_ask(cinn_region *region, cinn_dim dim, cinn_relation relation, int64_t bound) {
  cinn_dims *dims = &region->dims;
  return cinn_dim_compare(dims, cinn_region_dim(region, dim), relation, cinn_dim_constant(dims, bound));
}

int cinn_region_widest(const cinn_region *region, cinn_dim dim) {
  int widest = -1;
  double best = 0;
  cinn_atom_list symbols = cinn_dim_symbols(region->dims.context, dim);
  CINN_EACH (symbol, symbols) {
    const cinn_atom *atom = *symbol;
    if (!atom->owner) continue;
    double ratio = ((double)atom->range.high + 1) / ((double)atom->range.low + 1);
    if (ratio <= best) continue;
    best = ratio;
    widest = (int)((const cinn_dim *)atom->owner - region->symbols);
  }
  return widest;
}

// A value that has grown long is known only by its range.
void cinn_region_bind(cinn_region *region, const cinn_binding *binding) {
  enum { MOST_TERMS = 128, MOST_PARTS = 4096, DEEPEST = 64 };
  cinn_dim value = rebuild(region, binding->value);
  if (value->term_count > MOST_TERMS || value->parts > MOST_PARTS || value->depth > DEEPEST)
    value = cinn_dim_symbol_in(&region->dims, cinn_dim_as_atom(binding->symbol)->name, cinn_dim_range(value));
  define(region, binding->symbol, value);
}

// The outline turns symbols into the sizes that a call gives, from which the graph finds its own.
static void bind(cinn_region *region, const cinn_graph *outline, const cinn_graph *graph) {
  for (int i = 0; i < region->symbol_count; i++) define(region, outline->symbols.items[i].dim, region->symbols[i]);
  CINN_VECTOR(cinn_dim) sizes = {0};
  CINN_EACH (parameter, outline->parameters)
    for (int axis = 0; axis < parameter->pattern.rank; axis++)
      CINN_PUSH(region->dims.context, sizes, rebuild(region, parameter->pattern.dims[axis]));
  region->atoms = (cinn_map){0};
  int next = 0;
  CINN_EACH (parameter, graph->parameters)
    for (int axis = 0; axis < parameter->given.rank && next < sizes.count; axis++)
      define(region, parameter->given.dims[axis], sizes.items[next++]);
  CINN_EACH (binding, graph->bindings) cinn_region_bind(region, binding);
}

static void judge(cinn_region *region, const cinn_graph *graph) {
  cinn_dims *dims = &region->dims;
  CINN_EACH (condition, graph->conditions) {
    cinn_dim left = cinn_region_dim(region, condition->left), right = cinn_region_dim(region, condition->right);
    cinn_answer holds = cinn_dim_compare(dims, left, condition->relation, right);
    if (holds == CINN_NO) {
      region->invalid = !condition->guard && region->serves == CINN_YES;
      region->serves = CINN_NO;
      return;
    }
    if (holds == CINN_YES) continue;
    if (region->culprit < 0 || (condition->guard && region->serves == CINN_YES))
      region->culprit = cinn_region_widest(region, cinn_dim_sub(dims, left, right));
    if (condition->guard) region->serves = CINN_UNKNOWN;
    cinn_dim_assume(dims, left, condition->relation, right);
  }
}

cinn_region *cinn_region_new(cinn_context *context, const cinn_graph *outline, cinn_ranges ranges,
                             const cinn_graph *graph) {
  cinn_region *region = CINN_NEW(context, cinn_region);
  *region = (cinn_region){.dims.context = context,
                          .symbol_count = outline->symbols.count,
                          .symbols = CINN_ARRAY(context, cinn_dim, outline->symbols.count),
                          .serves = CINN_YES,
                          .culprit = -1};
  for (int i = 0; i < region->symbol_count; i++) {
    region->symbols[i] = ranges[i].low == ranges[i].high
                             ? cinn_dim_constant(&region->dims, ranges[i].low)
                             : cinn_dim_symbol_in(&region->dims, outline->symbols.items[i].label, ranges[i]);
    if (ranges[i].low != ranges[i].high) cinn_dim_as_atom(region->symbols[i])->owner = (void *)&region->symbols[i];
  }
  bind(region, outline, graph);
  judge(region, graph);
  return region;
}
