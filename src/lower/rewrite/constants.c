// Folding: what depends only on constants is worked out once, by the reference interpreter.
#include "base/arithmetic.h"
#include "ir/build.h"
#include "ir/reference.h"
#include "lower/rewrite/rewrite.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
  ALWAYS_SMALL = 1 << 16, // elements or bytes that may be made from any sources
  MOST_GROWTH = 4,        // of elements, over the largest source
  MOST_MULTIPLICATIONS = 1 << 26,
};

static bool is_foldable(const cinn_node *node) {
  for (int axis = 0; axis < node->shape.rank; axis++)
    if (!cinn_dim_is_constant(node->shape.dims[axis])) return false;
  switch (node->op) {
  case CINN_OP_CONSTANT:
  case CINN_OP_LITERAL:
  case CINN_OP_IOTA: return true;
  case CINN_OP_MATMUL: return !node->product && !node->unfused;
  case CINN_OP_SLICE: return cinn_dim_is_constant(node->slice.start) && !node->unfused;
  default:
    return cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_REDUCTION | CINN_OP_IS_MOVEMENT) && !node->unfused;
  }
}

static int64_t elements_of(const cinn_rewriter *rewriter, const cinn_node *node) {
  return cinn_shape_elements(rewriter->dims, &node->shape)->constant;
}

static int64_t bytes_of(const cinn_rewriter *rewriter, const cinn_node *node) {
  return cinn_packed_bytes(node->type, elements_of(rewriter, node) * cinn_type_bytes(node->type));
}

cinn_node_facts cinn_constant_facts(const cinn_rewriter *rewriter, const cinn_node *node) {
  cinn_node_facts facts = {0};
  if (!is_foldable(node)) return facts;
  bool moves_rounded = cinn_op_has(node->op, CINN_OP_IS_MOVEMENT);
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node_facts *part = cinn_facts_of(rewriter, node->operands[i]);
    if (!part->is_constant) return (cinn_node_facts){0};
    moves_rounded &= part->is_rounded;
    bool adds = node->op == CINN_OP_CONCAT;
    facts.source_elements =
        adds ? facts.source_elements + part->source_elements : cinn_max(facts.source_elements, part->source_elements);
    facts.source_bytes =
        adds ? facts.source_bytes + part->source_bytes : cinn_max(facts.source_bytes, part->source_bytes);
  }
  int64_t elements = elements_of(rewriter, node);
  if (node->op == CINN_OP_CONSTANT) facts.source_elements = elements;
  facts.source_elements = cinn_min(facts.source_elements, cinn_max(elements, ALWAYS_SMALL));
  if (elements > cinn_max(ALWAYS_SMALL, MOST_GROWTH * facts.source_elements)) return (cinn_node_facts){0};
  if (node->op == CINN_OP_CONSTANT) facts.source_bytes = bytes_of(rewriter, node);
  facts.source_bytes = cinn_min(facts.source_bytes, facts.source_elements * (int64_t)sizeof(cinn_scalar));
  int64_t depth = node->op == CINN_OP_MATMUL ? node->operands[1]->shape.dims[node->shape.rank - 2]->constant : 0;
  facts.is_constant = !depth || elements <= MOST_MULTIPLICATIONS / depth;
  facts.is_rounded = !cinn_is_narrow_float(node->type) || moves_rounded || node->op == CINN_OP_CONSTANT ||
                     node->op == CINN_OP_CAST || node->op == CINN_OP_MATMUL;
  return facts;
}

typedef struct folding {
  cinn_graph graph; // with no parameters, and one output
  XXH128_hash_t key;
  bool exact;
} folding;

static void hash(folding *self, const void *data, size_t size) {
  XXH128_hash_t both[] = {self->key, XXH3_128bits(data, size)};
  self->key = XXH3_128bits(both, sizeof both);
}

// By contents, since an address may outlive the plan whose constant lay there.
static void hash_node(folding *self, const cinn_rewriter *rewriter, const cinn_node *node) {
  int64_t words[5 + CINN_MAX_RANK] = {node->op | node->type << 8 | node->shape.rank << 16, node->operand_count};
  if (node->op == CINN_OP_LITERAL) words[2] = node->literal.integer;
  if (node->op == CINN_OP_CONCAT) words[2] = node->axis;
  if (cinn_op_has(node->op, CINN_OP_IS_REDUCTION)) words[2] = node->axes;
  if (node->op == CINN_OP_SLICE) {
    words[2] = node->slice.axis;
    words[3] = node->slice.start->constant;
    words[4] = node->slice.step;
  }
  for (int axis = 0; axis < node->shape.rank; axis++) words[5 + axis] = node->shape.dims[axis]->constant;
  hash(self, words, sizeof words);
  for (int i = 0; i < node->operand_count; i++) hash(self, &node->operands[i]->id, sizeof(int));
  if (node->op == CINN_OP_TRANSPOSE) hash(self, node->permutation, (size_t)node->shape.rank * sizeof(int));
  if (node->op == CINN_OP_CONSTANT) hash(self, node->data, (size_t)bytes_of(rewriter, node));
}

// What has been folded is not worked out again, unless that rounded it.
static cinn_node *operand_of(const cinn_rewriter *rewriter, const cinn_node *node, int index) {
  const cinn_node_facts *facts = cinn_facts_of(rewriter, node->operands[index]);
  return facts->folded && facts->is_rounded ? facts->folded : node->operands[index];
}

// Copies all that `last` depends on, numbered from 0. No recursion, since a chain may be long.
static void gather(folding *self, const cinn_rewriter *rewriter, cinn_node *last) {
  cinn_context *context = rewriter->context;
  cinn_map copies = {0};
  CINN_VECTOR(cinn_node *) waiting = {0};
  CINN_PUSH(context, waiting, last);
  while (waiting.count) {
    const cinn_node *node = waiting.items[waiting.count - 1];
    int before = waiting.count;
    for (int i = 0; i < node->operand_count; i++) {
      cinn_node *operand = operand_of(rewriter, node, i);
      if (!cinn_map_get(&copies, &operand->id, sizeof(int))) CINN_PUSH(context, waiting, operand);
    }
    if (waiting.count > before) continue;
    waiting.count--;
    if (cinn_map_get(&copies, &node->id, sizeof(int))) continue;
    cinn_node *copy = cinn_copy(context, node, 1, sizeof *node);
    copy->id = self->graph.nodes.count;
    copy->operands = CINN_ARRAY(context, cinn_node *, (size_t)node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
      copy->operands[i] = cinn_map_get(&copies, &operand_of(rewriter, node, i)->id, sizeof(int));
    cinn_map_put(context, &copies, &node->id, sizeof(int), copy);
    CINN_PUSH(context, self->graph.nodes, copy);
    hash_node(self, rewriter, copy);
  }
  CINN_PUSH(context, self->graph.outputs, (cinn_output){.node = cinn_map_get(&copies, &last->id, sizeof(int))});
}

static const void *evaluate(cinn_context *context, cinn_constant_pool *pool, void *argument) {
  (void)pool;
  folding *self = argument;
  return cinn_reference_run(context, &self->graph, &(cinn_sample){0}, (cinn_reference_options){.exact = self->exact})
      ->data;
}

static cinn_node *fold(cinn_rewriter *rewriter, cinn_node *node) {
  cinn_node_facts *facts = cinn_facts_of(rewriter, node);
  if (node->op == CINN_OP_CONSTANT) return node;
  if (facts->folded) return facts->folded;
  folding self = {.graph = {.context = rewriter->context, .dims = rewriter->dims, .name = rewriter->graph->name},
                  .exact = rewriter->options->exact};
  gather(&self, rewriter, node);
  const void *data = cinn_find_constant(rewriter, &self.key, sizeof self.key, evaluate, &self);
  return facts->folded = cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_CONSTANT, node->type, .shape = node->shape,
                                                                 .name = node->name, .at = node->at, .data = data});
}

cinn_node *cinn_settle_whole(cinn_rewriter *rewriter, cinn_node *node) {
  return cinn_facts_of(rewriter, node)->is_constant ? fold(rewriter, node) : node;
}

static bool is_worth_folding(const cinn_rewriter *rewriter, const cinn_node *node) {
  const cinn_node_facts *facts = cinn_facts_of(rewriter, node);
  if (node->op == CINN_OP_MATMUL) return true; // it has not been laid out
  bool widens = node->op == CINN_OP_CAST && cinn_is_integer(node->type) && cinn_is_integer(node->operands[0]->type) &&
                cinn_type_bits(node->operands[0]->type) <= 8 && cinn_type_bits(node->type) > 8; // packed weights
  bool is_free = node->op == CINN_OP_RESHAPE || node->op == CINN_OP_BROADCAST || node->op == CINN_OP_SLICE || widens;
  return !is_free && facts->is_rounded && facts->source_elements &&
         bytes_of(rewriter, node) <= cinn_max(ALWAYS_SMALL, facts->source_bytes);
}

// Sets the node's `settled` if those of its operands allow, and otherwise returns one that is still to be done.
static cinn_node *try_to_settle(cinn_rewriter *rewriter, cinn_node *node) {
  cinn_node_facts *facts = cinn_facts_of(rewriter, node);
  if (is_worth_folding(rewriter, node)) {
    facts->settled = fold(rewriter, node);
    return NULL;
  }
  for (int i = 0; i < node->operand_count; i++)
    if (!cinn_facts_of(rewriter, node->operands[i])->settled) return node->operands[i];
  cinn_node model = *node;
  model.operands = CINN_ARRAY(rewriter->context, cinn_node *, (size_t)node->operand_count);
  for (int i = 0; i < node->operand_count; i++) model.operands[i] = cinn_facts_of(rewriter, node->operands[i])->settled;
  facts->settled = node->operand_count ? cinn_rewriter_add(rewriter, model) : node;
  return NULL;
}

cinn_node *cinn_settle(cinn_rewriter *rewriter, cinn_node *node) {
  const cinn_node_facts *facts = cinn_facts_of(rewriter, node);
  if (!facts->is_constant) return node;
  CINN_VECTOR(cinn_node *) waiting = {0};
  if (!facts->settled) CINN_PUSH(rewriter->context, waiting, node);
  while (waiting.count) {
    cinn_node *first = try_to_settle(rewriter, waiting.items[waiting.count - 1]);
    if (first)
      CINN_PUSH(rewriter->context, waiting, first);
    else
      waiting.count--;
  }
  return facts->settled;
}
