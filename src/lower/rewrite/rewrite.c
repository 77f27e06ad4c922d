#include "lower/rewrite/rewrite.h"

#include "ir/gradient.h"
#include "lower/plan/chains.h"
#include "lower/rewrite/nibbles.h"
#include "lower/rewrite/quantised.h"

#include <string.h>

enum { LARGEST_COMPARED_CONSTANT = 256 }; // bytes
enum { MOST_JOINED_PARTS = 32 };

typedef struct rewriting {
  cinn_rewriter rewriter;
  cinn_node **copies; // by the original's id
  int *users;
  bool *is_finished; // elementwise ops or a reduction follow it
  const cinn_chain_part *chains;
  cinn_map constants;
} rewriting;

void cinn_rewriter_catch_up(cinn_rewriter *rewriter) {
  while (rewriter->facts.count < rewriter->graph->nodes.count) {
    const cinn_node *node = rewriter->graph->nodes.items[rewriter->facts.count];
    cinn_node_facts facts = cinn_constant_facts(rewriter, node);
    facts.is_downstream = node->op == CINN_OP_MATMUL || cinn_is_windows(node);
    for (int i = 0; i < node->operand_count; i++)
      facts.is_downstream |= cinn_facts_of(rewriter, node->operands[i])->is_downstream;
    CINN_PUSH(rewriter->context, rewriter->facts, cinn_copy(rewriter->context, &facts, 1, sizeof facts));
  }
}

cinn_node *cinn_rewriter_add(cinn_rewriter *rewriter, cinn_node model) {
  cinn_node *node = cinn_node_copy(rewriter->graph, &model);
  cinn_rewriter_catch_up(rewriter);
  return node;
}

cinn_node *cinn_rewriter_add_unary(cinn_rewriter *rewriter, cinn_node model, cinn_node *x) {
  model.operand_count = 1;
  model.operands = &x;
  model.at = x->at;
  if (!cinn_constant_facts(rewriter, &model).is_constant) x = cinn_settle(rewriter, x);
  return cinn_rewriter_add(rewriter, model);
}

// Exporters repeat small constants at each use. Large ones are the same only where their data is.
static cinn_node *copy_constant(rewriting *self, const cinn_node *node) {
  int64_t key[2 + CINN_MAX_RANK + LARGEST_COMPARED_CONSTANT / sizeof(int64_t)] = {node->type, node->shape.rank};
  for (int axis = 0; axis < node->shape.rank; axis++) key[2 + axis] = node->shape.dims[axis]->constant;
  int64_t elements = cinn_shape_elements(self->rewriter.dims, &node->shape)->constant;
  if (elements > LARGEST_COMPARED_CONSTANT / cinn_type_bytes(node->type))
    key[2 + CINN_MAX_RANK] = (int64_t)(intptr_t)node->data;
  else if (elements)
    memcpy(&key[2 + CINN_MAX_RANK], node->data,
           (size_t)cinn_packed_bytes(node->type, elements * cinn_type_bytes(node->type)));
  cinn_node *copy = cinn_map_get(&self->constants, key, sizeof key);
  if (copy) return copy;
  copy = cinn_rewriter_add(&self->rewriter, *node);
  cinn_map_put(self->rewriter.context, &self->constants, key, sizeof key, copy);
  return copy;
}

// A kernel tests every part of a concat for each element, so a long one becomes a tree.
static void nest_parts(cinn_rewriter *rewriter, cinn_node *concat) {
  while (concat->operand_count > MOST_JOINED_PARTS) {
    int count = concat->operand_count, pieces = (count + MOST_JOINED_PARTS - 1) / MOST_JOINED_PARTS;
    for (int piece = 0, next = 0; piece < pieces; piece++) {
      cinn_node model = *concat;
      model.operands += next;
      model.operand_count = (count - next) / (pieces - piece);
      next += model.operand_count;
      cinn_dim *length = &model.shape.dims[model.axis];
      *length = cinn_dim_constant(rewriter->dims, 0);
      for (int i = 0; i < model.operand_count; i++)
        *length = cinn_dim_add(rewriter->dims, *length, model.operands[i]->shape.dims[model.axis]);
      bool is_constant = cinn_constant_facts(rewriter, &model).is_constant;
      for (int i = 0; !is_constant && i < model.operand_count; i++)
        model.operands[i] = cinn_settle(rewriter, model.operands[i]);
      concat->operands[piece] = cinn_rewriter_add(rewriter, model);
    }
    concat->operand_count = pieces;
  }
}

// Whether a node is a count: a size, or a little arithmetic on one.
static bool is_count(const cinn_node *node, int depth) {
  enum { DEEPEST = 4 };
  if (node->op == CINN_OP_LITERAL) return depth || node->literal.real >= 1;
  bool adjusts = node->op == CINN_OP_CAST || node->op == CINN_OP_SUB || node->op == CINN_OP_MAX;
  for (int i = 0; i < node->operand_count; i++)
    adjusts = adjusts && depth < DEEPEST && is_count(node->operands[i], depth + 1);
  return adjusts || node->op == CINN_OP_DIM;
}

// A sum over a count becomes one node, so that no kernel need hold or store the sum, which may overflow.
static cinn_node *join_mean(cinn_rewriter *rewriter, const cinn_node *quotient) {
  if (quotient->op != CINN_OP_DIV || rewriter->options->exact) return NULL;
  cinn_node sum = *quotient->operands[0];
  if (sum.op != CINN_OP_SUM || sum.operand_count > 1 || sum.unfused || !is_count(quotient->operands[1], 0)) return NULL;
  sum.operands = (cinn_node *[]){sum.operands[0], quotient->operands[1]};
  sum.operand_count = 2;
  sum.name = quotient->name;
  return cinn_rewriter_add(rewriter, sum);
}

cinn_node *cinn_rewriter_emit(cinn_rewriter *rewriter, cinn_node model) {
  cinn_node *sunk = cinn_sink_transpose(rewriter, &model);
  if (!sunk) sunk = cinn_plain_idiom(rewriter, &model);
  if (sunk) return sunk;
  if (model.op == CINN_OP_CONCAT) nest_parts(rewriter, &model);
  if (cinn_constant_facts(rewriter, &model).is_constant) return cinn_rewriter_add(rewriter, model);
  for (int i = 0; i < model.operand_count; i++) model.operands[i] = cinn_settle(rewriter, model.operands[i]);
  cinn_node *mean = join_mean(rewriter, &model);
  return mean ? mean : cinn_rewriter_add(rewriter, model);
}

static cinn_node *copy_node(rewriting *self, const cinn_node *node) {
  cinn_rewriter *rewriter = &self->rewriter;
  if (node->op == CINN_OP_CONSTANT) return copy_constant(self, node);
  if (!node->unfused && cinn_is_gradient_mark(node)) return self->copies[node->operands[0]->id];
  cinn_node model = *node;
  model.operands = CINN_ARRAY(rewriter->context, cinn_node *, (size_t)node->operand_count);
  for (int i = 0; i < node->operand_count; i++) model.operands[i] = self->copies[node->operands[i]->id];
  if (node->op == CINN_OP_PARAMETER) return cinn_rewriter_add(rewriter, model);
  model.type = cinn_carrier_type(node->type);
  if (model.type != node->type && (node->op == CINN_OP_CAST || node->op == CINN_OP_BITCAST))
    return cinn_convert_nibbles(rewriter, node, model.operands[0]);
  if (node->op == CINN_OP_MATMUL) {
    cinn_node *plain = cinn_rewriter_add(rewriter, model);
    cinn_node_facts *facts = cinn_facts_of(rewriter, plain);
    if (facts->is_constant) return plain;
    cinn_product wanted = {.role = self->chains ? self->chains[node->id].role : CINN_UNCHAINED, .origin = node->id};
    if (wanted.role) return cinn_product_lower(rewriter, plain, wanted, true);
    if (!facts->lowered) facts->lowered = cinn_byte_product_lower(rewriter, node, self->copies);
    if (!facts->lowered) facts->lowered = cinn_block_product_lower(rewriter, node, self->copies);
    if (!facts->lowered) facts->lowered = cinn_product_lower(rewriter, plain, wanted, self->is_finished[node->id]);
    return facts->lowered;
  }
  bool is_sole_transpose = node->op == CINN_OP_TRANSPOSE && self->users[node->operands[0]->id] == 1;
  cinn_node *joined = is_sole_transpose ? cinn_library_absorb(rewriter, &model) : NULL;
  return joined ? joined : cinn_rewriter_emit(rewriter, model);
}

cinn_graph *cinn_rewrite(const cinn_graph *graph, const cinn_lower_options *options, const char **barred) {
  cinn_context *context = graph->context;
  cinn_graph *made = cinn_graph_derive(graph);
  rewriting self = {.rewriter = {.context = context, .dims = graph->dims, .graph = made, .options = options},
                    .copies = CINN_ARRAY(context, cinn_node *, (size_t)graph->nodes.count),
                    .users = CINN_ARRAY(context, int, (size_t)graph->nodes.count),
                    .is_finished = CINN_ARRAY(context, bool, (size_t)graph->nodes.count)};
  if (!options->exact && !options->unfused) self.chains = cinn_choose_chains(graph, barred);
  for (int id = graph->nodes.count - 1; id >= 0; id--) {
    const cinn_node *node = graph->nodes.items[id];
    self.rewriter.has_windows |= cinn_is_windows(node);
    bool finishes = node->op == CINN_OP_RESHAPE ? self.is_finished[id]
                                                : cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_REDUCTION);
    for (int i = 0; i < node->operand_count; i++) {
      self.users[node->operands[i]->id]++;
      self.is_finished[node->operands[i]->id] |= finishes;
    }
  }
  CINN_EACH (output, graph->outputs) self.users[output->node->id]++;
  CINN_EACH (update, graph->updates) self.users[update->node->id]++;
  CINN_EACH (item, graph->nodes) {
    cinn_node *copy = copy_node(&self, *item);
    if ((*item)->op == CINN_OP_PARAMETER) made->parameters.items[copy->parameter].node = copy;
    self.copies[(*item)->id] = cinn_is_nibble(copy->type) ? cinn_unpack_nibbles(&self.rewriter, copy) : copy;
  }
  CINN_EACH (output, made->outputs) {
    cinn_node *copy = self.copies[output->node->id];
    output->node = cinn_is_nibble(output->node->type) ? cinn_pack_nibbles(&self.rewriter, output->node, copy)
                                                      : cinn_settle(&self.rewriter, copy);
  }
  CINN_EACH (update, made->updates)
    if (cinn_is_nibble(update->node->type))
      cinn_raise(context, CINN_UNSUPPORTED, made->parameters.items[update->parameter].at,
                 "%s cannot be updated in place, since two elements share each byte; pass it as u8, and bitcast",
                 cinn_type_name(update->node->type));
  CINN_EACH (update, made->updates) update->node = cinn_settle(&self.rewriter, self.copies[update->node->id]);
  cinn_graph_finish(made);
  made->value_count = graph->value_count;
  return made;
}
