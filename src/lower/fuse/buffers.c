// Where values are kept: parameters, outputs, constants, and a workspace that is reused by lifetime.
#include "base/arithmetic.h"
#include "lower/fuse/chain.h"

#include <stdlib.h>
#include <string.h>

static cinn_buffer *add_buffer(cinn_lowering *lowering, cinn_buffer model) {
  cinn_buffer *buffer = cinn_copy(lowering->context, &model, 1, sizeof model);
  if (model.kind == CINN_BUFFER_PARAMETER || model.kind == CINN_BUFFER_OUTPUT)
    buffer->address = cinn_dim_symbol_in(lowering->dims, cinn_format(lowering->context, "&%s", model.name),
                                         (cinn_range){0, INT64_MAX});
  CINN_PUSH(lowering->context, lowering->plan->buffers, buffer);
  return buffer;
}

static const cinn_dim *make_strides(cinn_lowering *lowering, const char *name, int rank) {
  cinn_layout layout = lowering->plan->options.layout;
  if (layout == CINN_LAYOUT_DENSE || !rank) return NULL;
  cinn_dim *strides = CINN_ARRAY(lowering->context, cinn_dim, (size_t)rank);
  for (int axis = 0; axis < rank; axis++) {
    const char *label = cinn_format(lowering->context, "%s_stride%d", name, axis);
    strides[axis] =
        axis == rank - 1 && layout == CINN_LAYOUT_ROWS
            ? cinn_dim_constant(lowering->dims, 1)
            : cinn_dim_symbol_in(lowering->dims, label, (cinn_range){-CINN_LARGEST_SIZE, CINN_LARGEST_SIZE});
  }
  return strides;
}

static void list_strides(cinn_context *context, const cinn_dim *strides, int rank, cinn_stride_symbols *symbols) {
  for (int axis = 0; axis < rank; axis++)
    CINN_PUSH(context, *symbols, strides && !cinn_dim_is_constant(strides[axis]) ? strides[axis] : NULL);
}

cinn_stride_symbols cinn_plan_strides(cinn_context *context, const cinn_plan *plan) {
  const cinn_graph *graph = plan->graph;
  cinn_stride_symbols symbols = {0};
  if (plan->options.layout == CINN_LAYOUT_DENSE) return symbols;
  const cinn_dim **inputs = CINN_ARRAY(context, const cinn_dim *, graph->parameters.count);
  const cinn_dim **outputs = CINN_ARRAY(context, const cinn_dim *, graph->outputs.count);
  CINN_EACH (buffer, plan->buffers) {
    if ((*buffer)->kind == CINN_BUFFER_PARAMETER) inputs[(*buffer)->index] = (*buffer)->strides;
    if ((*buffer)->kind == CINN_BUFFER_OUTPUT) outputs[(*buffer)->index] = (*buffer)->strides;
  }
  for (int i = 0; i < graph->parameters.count; i++)
    if (graph->parameters.items[i].kind == CINN_PARAMETER_TENSOR)
      list_strides(context, inputs[i], graph->parameters.items[i].given.rank, &symbols);
  for (int i = 0; i < graph->outputs.count; i++)
    list_strides(context, outputs[i], graph->outputs.items[i].node->shape.rank, &symbols);
  return symbols;
}

// A scatter updates its base where it lies.
static cinn_buffer *share(cinn_lowering *lowering, const cinn_node *node, cinn_buffer *buffer) {
  for (; node->op == CINN_OP_SCATTER; node = node->operands[CINN_SCATTER_BASE])
    lowering->info[node->id].buffer = buffer;
  return lowering->info[node->id].buffer = buffer;
}

static cinn_buffer *keep(cinn_lowering *lowering, const cinn_node *node, cinn_buffer_kind kind, int index,
                         const char *name) {
  cinn_buffer model = {kind, index, name, node->type, .elements = cinn_shape_elements(lowering->dims, &node->shape)};
  if (cinn_is_nibble(node->type)) {
    model.type = CINN_TYPE_U8;
    model.elements = cinn_dim_ceil_div(lowering->dims, model.elements, cinn_dim_constant(lowering->dims, 2));
  }
  bool is_packed =
      cinn_is_nibble(kind == CINN_BUFFER_OUTPUT ? lowering->plan->graph->outputs.items[index].node->type : node->type);
  if (!is_packed && (kind == CINN_BUFFER_PARAMETER || kind == CINN_BUFFER_OUTPUT))
    model.strides = make_strides(lowering, name, node->shape.rank);
  return share(lowering, node, add_buffer(lowering, model));
}

cinn_buffer *cinn_scratch_buffer(cinn_lowering *lowering, const char *name, cinn_type type) {
  return add_buffer(lowering, (cinn_buffer){CINN_BUFFER_WORKSPACE, .name = name, .type = type, .is_scratch = true});
}

cinn_buffer *cinn_fault_buffer(cinn_lowering *lowering) {
  cinn_buffer model = {CINN_BUFFER_FAULT, .name = "fault", .type = CINN_TYPE_I64,
                       .elements = cinn_dim_constant(lowering->dims, 3)};
  return lowering->fault = lowering->fault ? lowering->fault : add_buffer(lowering, model);
}

static const cinn_node *add_copy(cinn_lowering *lowering, cinn_node *source) {
  cinn_node *copy = CINN_NEW(lowering->context, cinn_node);
  *copy = (cinn_node){CINN_OP_RESHAPE,
                      source->type,
                      lowering->nodes.count,
                      source->shape,
                      1,
                      cinn_copy(lowering->context, &source, 1, sizeof(cinn_node *)),
                      .at = source->at};
  CINN_PUSH(lowering->context, lowering->nodes, copy);
  return copy;
}

static void place_read(cinn_lowering *lowering, const cinn_node *node) {
  cinn_plan *plan = lowering->plan;
  if (node->op == CINN_OP_PARAMETER) {
    const cinn_parameter *parameter = &plan->graph->parameters.items[node->parameter];
    keep(lowering, node, parameter->kind == CINN_PARAMETER_SCALAR ? CINN_BUFFER_SCALAR : CINN_BUFFER_PARAMETER,
         node->parameter, parameter->name);
  } else if (node->op == CINN_OP_SEED) {
    keep(lowering, node, CINN_BUFFER_SCALAR, plan->graph->parameters.count + plan->graph->outputs.count, "seed");
  } else if (node->op == CINN_OP_CONSTANT) {
    cinn_buffer *buffer =
        keep(lowering, node, CINN_BUFFER_CONSTANT, plan->constants.count, node->name ? node->name : "constant");
    buffer->data = node->data;
    CINN_PUSH(lowering->context, plan->constants, buffer);
  } else {
    keep(lowering, node, CINN_BUFFER_WORKSPACE, 0, node->name ? node->name : "scratch");
  }
}

// The root that writes `source` to a buffer of the caller's.
static const cinn_node *writer_of(cinn_lowering *lowering, cinn_node *source) {
  bool dense = lowering->plan->options.layout == CINN_LAYOUT_DENSE;
  cinn_node *inner = source;
  while ((dense || cinn_is_nibble(inner->type)) && inner->op == CINN_OP_RESHAPE)
    inner = inner->operands[0]; // the same bytes
  const cinn_node *node = !inner->operand_count || lowering->info[inner->id].buffer ? add_copy(lowering, inner) : inner;
  lowering->info[node->id].is_root = true;
  return node;
}

void cinn_place_outputs(cinn_lowering *lowering, const cinn_graph *graph) {
  // Offsets depend on strides, so parameters come before any body.
  CINN_EACH (parameter, graph->parameters)
    if (parameter->node && (graph->updates.count || lowering->plan->options.layout != CINN_LAYOUT_DENSE))
      place_read(lowering, parameter->node);
  CINN_EACH (update, graph->updates) {
    cinn_buffer *buffer = lowering->info[graph->parameters.items[update->parameter].node->id].buffer;
    buffer->updated = true;
    share(lowering, writer_of(lowering, update->node), buffer);
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    const char *name = graph->outputs.items[i].name;
    if (!name) name = graph->outputs.count > 1 ? cinn_format(lowering->context, "out%d", i) : "out";
    keep(lowering, writer_of(lowering, graph->outputs.items[i].node), CINN_BUFFER_OUTPUT, i, name);
  }
}

void cinn_place_row_results(cinn_lowering *lowering, const cinn_group *group) {
  const cinn_node_info *end = &lowering->info[group->leader->id];
  bool is_computed = !end->row_results.count;
  CINN_EACH (row, end->row_results)
    if (!lowering->info[(*row)->id].buffer) place_read(lowering, *row);
  CINN_EACH (result, group->body->results)
    is_computed |= lowering->info[result->node->id].buffer && (result->value->needs & CINN_NEEDS_PRODUCT);
  if (!is_computed) place_read(lowering, group->leader);
}

void cinn_place_reads(cinn_lowering *lowering, const cinn_body *body) {
  for (int i = 0; body->chain && i < 2 * body->chain->link_count; i++)
    cinn_place_reads(lowering, body->chain->links[i / 2].operands[i % 2]);
  CINN_EACH (item, body->values) {
    const cinn_node *node = (*item)->node;
    if ((*item)->kind == CINN_VALUE_LOAD && !lowering->info[node->id].buffer) place_read(lowering, node);
    for (int side = 0; (*item)->kind == CINN_VALUE_PRODUCT && side < 2; side++)
      if (lowering->info[node->id].operands[side]) cinn_place_reads(lowering, lowering->info[node->id].operands[side]);
    if ((*item)->kind != CINN_VALUE_PLACE || lowering->info[node->id].fault_site) continue;
    CINN_PUSH(lowering->context, lowering->plan->fault_sites, node->at);
    lowering->info[node->id].fault_site = lowering->plan->fault_sites.count;
  }
}

typedef struct lifetime {
  cinn_buffer *buffer;
  int first, last, region;
  int64_t estimate; // of its bytes
} lifetime;

typedef struct region {
  cinn_dim bytes;
  CINN_VECTOR(const lifetime *) tenants; // in the order of their steps
} region;

typedef struct layout {
  cinn_context *context;
  CINN_VECTOR(lifetime) lifetimes;
  CINN_VECTOR(region) regions;
  int64_t *values;   // of atoms, for estimates
  cinn_map failures; // the pairs of sizes of which one is not proved to fit in the other
} layout;

static void note_uses(layout *self, const cinn_signature *signature, int step) {
  CINN_EACH (item, signature->buffers) {
    cinn_buffer *buffer = *item;
    if (buffer->kind != CINN_BUFFER_WORKSPACE) continue;
    if (!buffer->index) {
      CINN_PUSH(self->context, self->lifetimes, (lifetime){buffer, step, step, 0, 0});
      buffer->index = self->lifetimes.count;
    }
    CINN_ENSURE(self->context, self->lifetimes.items);
    self->lifetimes.items[buffer->index - 1].last = step;
  }
}

// The layout is smallest where sizes are about TYPICAL_SIZE.
static void estimate_sizes(layout *self, cinn_dims *dims) {
  enum { TYPICAL_SIZE = 200 };
  int64_t *values = self->values = CINN_ARRAY(self->context, int64_t, (size_t)dims->atoms.count);
  for (int id = 0; id < dims->atoms.count; id++) values[id] = TYPICAL_SIZE;
  CINN_EACH (life, self->lifetimes) {
    bool fits = cinn_dim_evaluate(life->buffer->elements, values, &life->estimate) &&
                cinn_checked_mul(life->estimate, cinn_type_bytes(life->buffer->type), &life->estimate);
    if (!fits) life->estimate = INT64_MAX;
  }
}

static int larger_first(const void *left, const void *right) {
  const lifetime *a = left, *b = right;
  if (a->estimate != b->estimate) return a->estimate > b->estimate ? -1 : 1;
  return a->buffer->index - b->buffer->index;
}

// The place among the region's tenants of the first that is not over when `life` starts.
static int place_in(const region *own, const lifetime *life) {
  int low = 0;
  for (int high = own->tenants.count; low < high;) {
    int middle = (low + high) / 2;
    if (own->tenants.items[middle]->last < life->first)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void move_in(layout *self, region *own, const lifetime *life) {
  int place = place_in(own, life);
  CINN_PUSH(self->context, own->tenants, life);
  const lifetime **at = own->tenants.items + place;
  memmove(at + 1, at, (size_t)(own->tenants.count - 1 - place) * sizeof(const lifetime *));
  *at = life;
}

// A proof that fails is slow. None is sought where `bytes` can outgrow `room` through a symbol that only it has.
static bool outgrows(const layout *self, cinn_dim bytes, const cinn_atom *symbol, cinn_dim room) {
  enum { LARGE_SIZE = 1 << 30 };
  if (!symbol || symbol->facts.count || symbol->range.high < LARGE_SIZE || cinn_dim_mentions(room, symbol))
    return false;
  int64_t typical = self->values[symbol->id], needed, offered;
  self->values[symbol->id] = LARGE_SIZE;
  bool is_known = cinn_dim_evaluate(room, self->values, &offered);
  bool is_more = !cinn_dim_evaluate(bytes, self->values, &needed) || (is_known && needed > offered);
  self->values[symbol->id] = typical;
  return is_known && is_more;
}

// Once very many proofs have failed, a buffer gets only its first.
static bool is_proved_to_fit(layout *self, cinn_dims *dims, cinn_dim bytes, cinn_dim room, int *proofs) {
  enum { MANY_FAILURES = 512 };
  const int key[] = {bytes->id, room->id};
  if (cinn_map_get(&self->failures, key, sizeof key) || (self->failures.count > MANY_FAILURES && *proofs > 0))
    return false;
  ++*proofs;
  if (cinn_dim_holds(dims, bytes, CINN_AT_MOST, room)) return true;
  cinn_map_put(self->context, &self->failures, key, sizeof key, self);
  return false;
}

// A free region that is known to be large enough, else any free one, which grows to fit. Of very many regions only the
// oldest and the newest are tried, which keeps the time linear.
static int choose_region(layout *self, const cinn_plan *plan, cinn_dim bytes, const lifetime *life) {
  enum { TRIED_AT_EACH_END = 256, MOST_COMPARED = 32, DEEPEST_GROWN = 16 };
  cinn_atom_list symbols = cinn_dim_symbols(self->context, bytes);
  const cinn_atom *youngest = symbols.count ? symbols.items[symbols.count - 1] : NULL;
  int best = -1, best_score = -1, compared = 0, proofs = 0;
  for (int i = 0; i < self->regions.count && best_score < 2; i++) {
    if (i == TRIED_AT_EACH_END) i = (int)cinn_max(i, self->regions.count - TRIED_AT_EACH_END);
    const region *own = &self->regions.items[i];
    int next = place_in(own, life);
    if (next < own->tenants.count && own->tenants.items[next]->first <= life->last) continue;
    bool is_worth_proving = !life->buffer->is_scratch && own->bytes != bytes && best_score < 1 &&
                            compared++ < MOST_COMPARED && !outgrows(self, bytes, youngest, own->bytes);
    int score = own->bytes == bytes
                    ? 2
                    : is_worth_proving && is_proved_to_fit(self, plan->graph->dims, bytes, own->bytes, &proofs);
    if (score > best_score && (score || own->bytes->depth < DEEPEST_GROWN)) {
      best = i;
      best_score = score;
    }
  }
  if (best < 0) CINN_PUSH(self->context, self->regions, (region){.bytes = bytes});
  return best < 0 ? self->regions.count - 1 : best;
}

static cinn_dim bind_offset(cinn_plan *plan, cinn_dim value) {
  cinn_context *context = plan->graph->context;
  const char *name = cinn_format(context, "workspace[%d]", plan->offsets.count);
  cinn_dim symbol = cinn_dim_symbol_in(plan->graph->dims, name, (cinn_range){0, INT64_MAX});
  CINN_PUSH(context, plan->offsets, (cinn_binding){symbol, .value = value});
  return symbol;
}

// The workspace is a row of regions. A region's tenants are live in different steps, and its size is the largest of
// theirs as a dim, so the layout is right at all sizes.
void cinn_lay_out_workspace(cinn_plan *plan) {
  enum { LONGEST_OFFSET = 24 }; // in atoms
  cinn_dims *dims = plan->graph->dims;
  layout self = {.context = plan->graph->context};
  for (int step = 0; step < plan->steps.count; step++)
    CINN_EACH (choice, plan->steps.items[step].choices) {
      CINN_EACH (launch, choice->launches) note_uses(&self, plan->variants.items[launch->variant].signature, step);
    }
  // The largest go first, so that small buffers fill their gaps and do not each make a region grow.
  estimate_sizes(&self, dims);
  if (self.lifetimes.count) qsort(self.lifetimes.items, (size_t)self.lifetimes.count, sizeof(lifetime), larger_first);
  CINN_EACH (life, self.lifetimes) {
    cinn_dim bytes = cinn_dim_scale(dims, life->buffer->elements, cinn_type_bytes(life->buffer->type));
    life->region = choose_region(&self, plan, bytes, life);
    region *own = &self.regions.items[life->region];
    // Proofs about the sizes of scratch are slow, and fail.
    own->bytes = life->buffer->is_scratch ? cinn_dim_quick_extreme(dims, CINN_ATOM_MAX, own->bytes, bytes)
                                          : cinn_dim_max(dims, own->bytes, bytes);
    move_in(&self, own, life);
  }
  cinn_dim *offsets = CINN_ARRAY(self.context, cinn_dim, (size_t)self.regions.count + 1);
  cinn_dim unit = cinn_dim_constant(dims, CINN_BUFFER_ALIGNMENT);
  offsets[0] = cinn_dim_constant(dims, 0);
  for (int i = 0; i < self.regions.count; i++) {
    cinn_dim padded = cinn_dim_mul(dims, unit, cinn_dim_ceil_div(dims, self.regions.items[i].bytes, unit));
    offsets[i + 1] = cinn_dim_add(dims, offsets[i], padded);
    if (offsets[i + 1]->parts > LONGEST_OFFSET) offsets[i + 1] = bind_offset(plan, offsets[i + 1]);
  }
  CINN_EACH (buffer, plan->buffers) (*buffer)->offset = offsets[0];
  CINN_EACH (life, self.lifetimes) life->buffer->offset = offsets[life->region];
  plan->workspace_bytes = offsets[self.regions.count];
}
