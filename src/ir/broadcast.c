// Deciding how two sizes meet in a broadcast: by a guard that they are equal, or anew at each call.
#include "ir/builder.h"

static bool known(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b) {
  return a == b ? relation == CINN_EQUAL : cinn_dim_holds(graph->dims, a, relation, b);
}

// A stretch is found by its form when it was noted. Only recent ones are also followed through later equalities.
static int first_recent_stretch(const cinn_graph *graph) {
  enum { RECENT = 64 };
  return (int)cinn_max(graph->builder->stretches.count - RECENT, 0);
}

static bool stretches(cinn_graph *graph, cinn_dim from, cinn_dim to) {
  const cinn_graph_builder *builder = graph->builder;
  if (cinn_map_get(&builder->noted_stretches, &(cinn_stretch){from, to}, sizeof(cinn_stretch))) return true;
  for (int i = first_recent_stretch(graph); i < builder->stretches.count; i++) {
    cinn_stretch stretch = builder->stretches.items[i];
    if (cinn_resolved(graph, stretch.from) == from && cinn_resolved(graph, stretch.to) == to) return true;
  }
  return false;
}

static void add_stretch(cinn_graph *graph, cinn_stretch stretch) {
  CINN_PUSH(graph->context, graph->builder->stretches, stretch);
  cinn_map_put(graph->context, &graph->builder->noted_stretches, &stretch, sizeof stretch, graph);
}

// Whatever stretches to `from` stretches to `to` as well.
static void note_stretch(cinn_graph *graph, cinn_dim from, cinn_dim to) {
  enum { MOST_INHERITED = 16 };
  int first = first_recent_stretch(graph), inherited = 0;
  for (int i = graph->builder->stretches.count - 1; i >= first && inherited < MOST_INHERITED; i--) {
    cinn_stretch earlier = graph->builder->stretches.items[i];
    cinn_dim source = cinn_resolved(graph, earlier.from);
    if (cinn_resolved(graph, earlier.to) != from || stretches(graph, source, to)) continue;
    add_stretch(graph, (cinn_stretch){source, to});
    inherited++;
  }
  add_stretch(graph, (cinn_stretch){from, to});
}

static bool guard_equal(cinn_graph *graph, cinn_dim a, cinn_dim b) {
  cinn_graph_builder *builder = graph->builder;
  if (builder->loose || builder->verbatim || known(graph, a, CINN_NOT_EQUAL, b)) return false;
  if (cinn_sample_knows(graph, a) && cinn_sample_knows(graph, b) &&
      cinn_sample_value(graph, a) != cinn_sample_value(graph, b)) {
    builder->loose = true;
    return false;
  }
  builder->guarded_equal = true;
  return cinn_decide(graph, a, CINN_EQUAL, b, true, "a broadcast");
}

static cinn_dim distance(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  return cinn_dim_max(dims, cinn_dim_sub(dims, a, b), cinn_dim_sub(dims, b, a));
}

// Requires `from` to be 1 or `to`.
static void require_stretch(cinn_graph *graph, cinn_dim from, cinn_dim to, cinn_cause cause) {
  cinn_dims *dims = graph->dims;
  cinn_dim one = cinn_size(graph, 1);
  if (known(graph, from, CINN_NOT_EQUAL, one)) {
    cinn_require(graph, from, CINN_EQUAL, to, cause);
  } else if (to == one || known(graph, from, CINN_NOT_EQUAL, to)) {
    cinn_require(graph, from, CINN_EQUAL, one, cause);
  } else {
    cinn_dim nearest = cinn_dim_min(dims, distance(dims, from, to), distance(dims, from, one));
    cinn_require(graph, nearest, CINN_EQUAL, cinn_size(graph, 0), cause);
  }
  note_stretch(graph, from, to);
}

bool cinn_fit_dim(cinn_graph *graph, cinn_dim from, cinn_dim to) {
  from = cinn_resolved(graph, from);
  to = cinn_resolved(graph, to);
  if (known(graph, from, CINN_EQUAL, to)) return true;
  if (cinn_dim_is(from, 1) || stretches(graph, from, to)) return false;
  bool may_stretch = !cinn_dim_is(to, 1) && !known(graph, from, CINN_NOT_EQUAL, cinn_size(graph, 1));
  if (may_stretch && guard_equal(graph, from, to)) return true;
  require_stretch(graph, from, to, CINN_CAUSE("cannot broadcast a size of {} to {}", from, to));
  return known(graph, from, CINN_EQUAL, to);
}

cinn_dim cinn_broadcast_dims(cinn_graph *graph, cinn_dim a, cinn_dim b) {
  cinn_dims *dims = graph->dims;
  cinn_dim one = cinn_size(graph, 1);
  a = cinn_resolved(graph, a);
  b = cinn_resolved(graph, b);
  if (b == one || known(graph, a, CINN_EQUAL, b) || stretches(graph, b, a)) return a;
  if (a == one || stretches(graph, a, b)) return b;
  cinn_cause cause = CINN_CAUSE("sizes {} and {} do not broadcast together", a, b);
  bool a_stays = known(graph, a, CINN_NOT_EQUAL, one), b_stays = known(graph, b, CINN_NOT_EQUAL, one);
  if (!(a_stays && b_stays) && guard_equal(graph, a, b)) return cinn_resolved(graph, a);
  if (a_stays || b_stays) {
    require_stretch(graph, a_stays ? b : a, a_stays ? a : b, cause);
    return cinn_resolved(graph, a_stays ? a : b);
  }
  cinn_dim nearest = cinn_dim_min(dims, distance(dims, a, one), distance(dims, b, one));
  cinn_require(graph, cinn_dim_min(dims, nearest, distance(dims, a, b)), CINN_EQUAL, cinn_size(graph, 0), cause);
  // The larger of the two, except that 0 wins over 1.
  cinn_dim unless_empty = cinn_dim_min(dims, cinn_dim_min(dims, a, b), one);
  cinn_dim size = cinn_bind_symbol(graph, "broadcast", cinn_dim_mul(dims, cinn_dim_max(dims, a, b), unless_empty));
  note_stretch(graph, a, size);
  note_stretch(graph, b, size);
  return size;
}

cinn_shape cinn_broadcast_shapes(cinn_graph *graph, const cinn_shape *a, const cinn_shape *b) {
  cinn_shape result = a->rank >= b->rank ? *a : *b;
  for (int back = (int)cinn_min(a->rank, b->rank); back > 0; back--)
    result.dims[result.rank - back] = cinn_broadcast_dims(graph, a->dims[a->rank - back], b->dims[b->rank - back]);
  return result;
}
