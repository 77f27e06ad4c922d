// Grouping roots. Each starts alone, and joins the groups that feed it or read what it reads wherever one body can be
// built for both. Nothing here knows what the ops mean; the index expressions decide.
#include "base/arithmetic.h"
#include "lower/fuse/stores.h"

enum { MOST_MEMBERS = 32, MOST_REDUCTIONS = 8, MOST_VALUES = 600, MOST_LOADS = 32, RECENT_GROUPS = 16 };

// Looking no further keeps fusion linear in the graph's size. Groups that far apart stay apart.
enum { LONGEST_SEARCH = 2048 };

typedef struct fusion {
  cinn_lowering *lowering;
  int mark;
  cinn_node_list *readers;           // by the id of a root: a member of each group that reads it
  CINN_VECTOR(cinn_group *) waiting; // in a search
} fusion;

static cinn_group *producer_of(const fusion *self, const cinn_value *value) {
  return value->kind == CINN_VALUE_LOAD ? self->lowering->info[value->node->id].group : NULL;
}

static void note_reads(fusion *self, const cinn_group *group) {
  const cinn_node_info *info = self->lowering->info;
  CINN_EACH (value, group->body->values) {
    cinn_node_list *readers = producer_of(self, *value) ? &self->readers[(*value)->node->id] : NULL;
    if (readers && (!readers->count || info[readers->items[readers->count - 1]->id].group != group))
      CINN_PUSH(self->lowering->context, *readers, group->leader);
  }
}

// Merging two groups with a third on a path between them would make a cycle. The search goes forward, where there are
// few groups as yet.
static bool must_run_between(fusion *self, cinn_group *first, const cinn_group *last) {
  cinn_lowering *lowering = self->lowering;
  int steps = 0;
  first->mark = ++self->mark;
  self->waiting.count = 0;
  for (const cinn_group *group = first;; group = self->waiting.items[--self->waiting.count]) {
    CINN_EACH (member, group->members)
      CINN_EACH (node, self->readers[(*member)->id]) {
        cinn_group *reader = lowering->info[(*node)->id].group;
        if (++steps > LONGEST_SEARCH || (reader == last && group != first)) return true;
        if (reader == last || reader->mark == self->mark) continue;
        reader->mark = self->mark;
        CINN_PUSH(lowering->context, self->waiting, reader);
      }
    if (!self->waiting.count) return false;
  }
}

static bool stays_alone(const fusion *self, const cinn_group *group) {
  return self->lowering->info[group->leader->id].alone;
}

// Whether the loops of `host` walk memory in the order that suits `guest` too.
static bool suits(const cinn_group *host, const cinn_group *guest) {
  cinn_dims *dims = host->body->lowering->dims;
  cinn_dim steps = cinn_shape_elements(dims, &host->body->domain.shape);
  cinn_dim guest_steps = cinn_shape_elements(dims, &guest->body->domain.shape);
  if (cinn_is_tiled_product(guest->leader)) return cinn_are_twin_products(host->leader, guest->leader);
  if (cinn_is_tiled_product(host->leader)) return steps == guest_steps && !cinn_is_ordered(guest->leader);
  if (cinn_is_ordered(host->leader) || cinn_is_ordered(guest->leader)) // a scan takes in pointwise groups only
    return host->leader->op != CINN_OP_ARGSORT && guest->body->domain.loop_count == 1 && steps == guest_steps &&
           !cinn_reads_across(guest->body);
  if (!cinn_is_reduction(host->leader)) return steps == guest_steps;
  cinn_dim rows = host->body->extents[CINN_LOOP_OUTER];
  if (!cinn_is_reduction(guest->leader))
    return guest_steps == rows || (guest_steps == steps && !cinn_reads_across(guest->body));
  return steps == guest_steps && rows == guest->body->extents[CINN_LOOP_OUTER] &&
         cinn_contiguous_loop(host->body) == cinn_contiguous_loop(guest->body);
}

static bool is_too_large(const cinn_body *body) {
  int reductions = 0, loads = 0;
  CINN_EACH (value, body->values) {
    reductions += (*value)->kind == CINN_VALUE_REDUCE;
    loads += (*value)->kind == CINN_VALUE_LOAD;
  }
  return reductions > MOST_REDUCTIONS || loads > MOST_LOADS || body->values.count > MOST_VALUES;
}

static bool has_scatter(const cinn_group *group) {
  CINN_EACH (member, group->members)
    if ((*member)->op == CINN_OP_SCATTER) return true;
  return false;
}

static const char store_reason[] = "an update in place would disturb a read";
static const char alone_reason[] = "it or its reader is a library's product, or runs unfused";
static const char operand_reason[] = "a product reads it many times";

// Returns NULL where `group` now holds both and `other` is left empty, and otherwise the reason.
static const char *absorb(fusion *self, cinn_group *group, cinn_group *other) {
  cinn_lowering *lowering = self->lowering;
  if (other == group || stays_alone(self, other)) return alone_reason;
  if (group->members.count + other->members.count > MOST_MEMBERS) return "one kernel would be too large";
  if (lowering->keeps_stores_apart && has_scatter(group) && has_scatter(other)) return store_reason;
  bool other_leads = cinn_is_tiled_product(other->leader) ||
                     (!cinn_is_tiled_product(group->leader) &&
                      (other->body->domain.loop_count > 1 || group->body->domain.loop_count == 1));
  const cinn_group *host = other_leads ? other : group;
  if (!suits(host, other_leads ? group : other)) return "its reader needs other loops";
  if (must_run_between(self, other, group) || must_run_between(self, group, other))
    return "another group must run before its reader";
  cinn_group merged = {.leader = host->leader, .ended = other->ended ? other->ended : group->ended};
  for (int i = 0, j = 0; i < group->members.count || j < other->members.count;) {
    bool own = j == other->members.count ||
               (i < group->members.count && group->members.items[i]->id < other->members.items[j]->id);
    CINN_PUSH(lowering->context, merged.members, own ? group->members.items[i++] : other->members.items[j++]);
  }
  merged.body = cinn_body_build(lowering, &merged, &host->body->domain);
  if (!merged.body) return "its reader takes its results from memory: past a break, or from other threads";
  if (is_too_large(merged.body)) return "one kernel would be too large";
  if (cinn_is_tiled_product(merged.leader) && !cinn_tiles_can_finish(merged.body))
    return "its reader needs other loops";
  if (!cinn_stores_are_safe(merged.body)) return store_reason;
  *group = merged;
  group->body->group = group;
  CINN_EACH (member, other->members) lowering->info[(*member)->id].group = group;
  other->members.count = 0;
  note_reads(self, group);
  return NULL;
}

// A reduction joins a product only once all its readers are known: see absorb_products.
static bool pairs_product_with_reduction(const cinn_group *a, const cinn_group *b) {
  return (cinn_is_tiled_product(a->leader) && cinn_is_reduction(b->leader)) ||
         (cinn_is_tiled_product(b->leader) && cinn_is_reduction(a->leader));
}

static bool absorb_a_producer(fusion *self, cinn_group *group) {
  self->mark++;
  cinn_group *tried[MOST_LOADS];
  int count = 0;
  for (int id = group->body->values.count - 1; id >= 0 && count < MOST_LOADS; id--) {
    cinn_group *producer = producer_of(self, group->body->values.items[id]);
    for (int i = 0; i < count; i++)
      if (tried[i] == producer) producer = NULL;
    if (!producer) continue;
    const char *obstacle = group->body->values.items[id]->op == CINN_OP_MATMUL ? operand_reason
                           : pairs_product_with_reduction(group, producer)     ? "its reader needs whole rows"
                                                                               : absorb(self, group, producer);
    if (!obstacle) return true;
    if (producer != group) producer->ended = obstacle;
    tried[count++] = producer;
  }
  return false;
}

// Between scatters any load counts, as it is likely to be their indices.
static bool share_a_read(const cinn_group *a, const cinn_group *b) {
  bool scatters = a->leader->op == CINN_OP_SCATTER && b->leader->op == CINN_OP_SCATTER;
  CINN_EACH (x, a->body->values) {
    if (scatters ? (*x)->kind != CINN_VALUE_LOAD : !(*x)->streamed) continue;
    CINN_EACH (y, b->body->values)
      if ((scatters ? (*y)->kind == CINN_VALUE_LOAD : (*y)->streamed) && (*y)->node == (*x)->node) return true;
  }
  return false;
}

static void absorb_siblings(fusion *self, cinn_group *group) {
  const cinn_lowering *lowering = self->lowering;
  for (int i = lowering->groups.count - 1; i >= 0 && i >= lowering->groups.count - RECENT_GROUPS; i--) {
    cinn_group *other = lowering->groups.items[i];
    bool has_product = cinn_is_tiled_product(group->leader) || cinn_is_tiled_product(other->leader);
    if (other->members.count && !has_product && share_a_read(group, other)) absorb(self, group, other);
  }
}

// Whether none of the members' elements, other than one for each row, is wanted outside the two groups.
static bool keeps_to_itself(const fusion *self, const cinn_group *group, const cinn_group *other) {
  const cinn_node_info *info = self->lowering->info;
  CINN_EACH (result, group->body->results) {
    if (result->per_row) continue;
    if (info[result->node->id].buffer) return false;
    CINN_EACH (reader, self->readers[result->node->id])
      if (info[(*reader)->id].group != group && info[(*reader)->id].group != other) return false;
  }
  return true;
}

// A reduction is slower in tiles than in rows, so it joins a product only where the product then needs no memory.
static void absorb_products(fusion *self, cinn_group *group) {
  if (!group->members.count || !cinn_is_reduction(group->leader) || stays_alone(self, group) ||
      cinn_dim_is(group->body->extents[CINN_LOOP_INNER], 1))
    return;
  const cinn_body *body = group->body;
  CINN_EACH (value, body->values) {
    cinn_group *product = producer_of(self, *value);
    if (product && (*value)->streamed && cinn_is_tiled_product(product->leader) && !cinn_group_reduces(product) &&
        !cinn_ends_chain(product->leader) && keeps_to_itself(self, product, group) &&
        keeps_to_itself(self, group, product) && !absorb(self, group, product))
      return;
  }
}

void cinn_fuse(cinn_lowering *lowering) {
  fusion self = {lowering, .readers = CINN_ARRAY(lowering->context, cinn_node_list, lowering->nodes.count)};
  CINN_EACH (node, lowering->nodes) {
    const cinn_node_info *info = &lowering->info[(*node)->id];
    if (!info->is_root || info->chain.role == CINN_CHAIN_ROW) continue;
    cinn_group *group = CINN_NEW(lowering->context, cinn_group);
    group->leader = *node;
    CINN_EACH (row, info->row_results)
      if ((*row)->id < (*node)->id) CINN_PUSH(lowering->context, group->members, *row);
    CINN_PUSH(lowering->context, group->members, *node);
    CINN_EACH (row, info->row_results)
      if ((*row)->id > (*node)->id) CINN_PUSH(lowering->context, group->members, *row);
    cinn_domain domain = cinn_domain_of(*node);
    group->body = cinn_body_build(lowering, group, &domain);
    CINN_ENSURE(lowering->context, group->body);
    CINN_EACH (member, group->members) lowering->info[(*member)->id].group = group;
    note_reads(&self, group);
    if (!stays_alone(&self, group)) {
      while (absorb_a_producer(&self, group)) continue;
      absorb_siblings(&self, group);
    } else {
      CINN_EACH (value, group->body->values)
        if (producer_of(&self, *value)) producer_of(&self, *value)->ended = alone_reason;
    }
    CINN_PUSH(lowering->context, lowering->groups, group);
  }
  CINN_EACH (group, lowering->groups) absorb_products(&self, *group);
  CINN_ENSURE(lowering->context, cinn_order_groups(lowering));
}
