#include "ir/stage_graph.h"

#include "ir/builder.h"

static cinn_dim translate_atom(cinn_translation *self, const cinn_atom *atom) {
  static cinn_dim (*const makers[])(cinn_dims *, cinn_dim, cinn_dim) = {[CINN_ATOM_DIV] = cinn_dim_div,
                                                                        [CINN_ATOM_MOD] = cinn_dim_mod,
                                                                        [CINN_ATOM_MIN] = cinn_dim_min,
                                                                        [CINN_ATOM_MAX] = cinn_dim_max};
  if (self->atoms[atom->id]) return self->atoms[atom->id];
  CINN_ENSURE(self->graph->context, atom->kind >= CINN_ATOM_DIV && atom->kind <= CINN_ATOM_MAX);
  cinn_dim left = cinn_translate_dim(self, atom->left), right = cinn_translate_dim(self, atom->right);
  return self->atoms[atom->id] = makers[atom->kind](self->graph->dims, left, right);
}

cinn_dim cinn_translate_dim(cinn_translation *self, cinn_dim dim) {
  cinn_dim sum = cinn_size(self->graph, dim->constant);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    cinn_dim product = cinn_size(self->graph, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++)
      product = cinn_dim_mul(self->graph->dims, product, translate_atom(self, term->monomial->atoms[k]));
    sum = cinn_dim_add(self->graph->dims, sum, product);
  }
  return sum;
}

static cinn_shape translate_shape(cinn_translation *self, const cinn_shape *shape) {
  cinn_shape result = *shape;
  for (int k = 0; k < shape->rank; k++) result.dims[k] = cinn_translate_dim(self, shape->dims[k]);
  return result;
}

static void declare_feed(cinn_translation *self, const cinn_feed *feed, const cinn_declaration *declared) {
  cinn_graph *graph = self->graph;
  graph->at = declared->at;
  if (declared->kind == CINN_PARAMETER_DIM) {
    cinn_declare_dim(graph, declared->name);
    cinn_dim symbol = cinn_symbol_named(graph, declared->name), *own = &self->atoms[feed->index];
    if (feed->unit > 1) symbol = cinn_dim_scale(graph->dims, symbol, feed->unit);
    *own = feed->kind == CINN_FEED_ABOVE ? symbol : cinn_dim_sub(graph->dims, *own, symbol);
  } else if (declared->kind == CINN_PARAMETER_SCALAR) {
    cinn_declare_scalar(graph, declared->name, declared->type);
  } else {
    cinn_shape pattern = translate_shape(self, &feed->node->shape);
    cinn_declare_tensor(graph, declared->name, declared->type, &pattern, false);
  }
}

static void copy_node(cinn_translation *self, const cinn_node *node) {
  cinn_graph *graph = self->graph;
  cinn_node model = *node;
  model.shape = translate_shape(self, &node->shape);
  if (node->op == CINN_OP_DIM) model.dim = cinn_translate_dim(self, node->dim);
  if (node->op == CINN_OP_SLICE) model.slice.start = cinn_translate_dim(self, node->slice.start);
  model.operands = CINN_ARRAY(graph->context, cinn_node *, node->operand_count);
  for (int k = 0; k < node->operand_count; k++) model.operands[k] = self->nodes[node->operands[k]->id];
  graph->at = node->at;
  graph->unfused = node->unfused;
  self->nodes[node->id] = cinn_node_add(graph, &model);
}

cinn_translation cinn_stage_declare(const cinn_stage *stage, const cinn_program *program, cinn_graph *graph) {
  cinn_translation self = {graph, CINN_ARRAY(graph->context, cinn_dim, stage->atom_count),
                           CINN_ARRAY(graph->context, cinn_node *, stage->node_count)};
  for (int i = 0; i < stage->feeds.count; i++) declare_feed(&self, &stage->feeds.items[i], &program->parameters[i]);
  return self;
}

void cinn_stage_fill(const cinn_stage *stage, cinn_translation *self) {
  cinn_graph *graph = self->graph;
  cinn_signature_finish(graph);
  CINN_EACH (item, stage->assumed) {
    const cinn_condition *condition = *item;
    graph->at = condition->at;
    cinn_require(graph, cinn_translate_dim(self, condition->left), condition->relation,
                 cinn_translate_dim(self, condition->right),
                 CINN_PLAIN_CAUSE("a stage was given sizes that its function does not take"));
  }
  for (int i = 0; i < stage->feeds.count; i++)
    if (stage->feeds.items[i].node) self->nodes[stage->feeds.items[i].node->id] = cinn_parameter_value(graph, i);
  CINN_EACH (node, stage->nodes) copy_node(self, *node);
}

void cinn_stage_build(const cinn_program *program, cinn_graph *graph) {
  const cinn_stage *stage = program->body;
  const cinn_graph *whole = stage->graph;
  cinn_translation self = cinn_stage_declare(stage, program, graph);
  cinn_stage_fill(stage, &self);
  CINN_EACH (result, stage->results)
    CINN_PUSH(graph->context, graph->outputs, (cinn_output){self.nodes[(*result)->id], (*result)->name});
  CINN_EACH (output, whole->outputs)
    if (stage->is_last)
      CINN_PUSH(graph->context, graph->outputs, (cinn_output){self.nodes[output->node->id], output->name});
  CINN_EACH (update, stage->updates) {
    int parameter = self.nodes[whole->parameters.items[update->parameter].node->id]->parameter;
    CINN_PUSH(graph->context, graph->updates, (cinn_update){self.nodes[update->node->id], parameter});
  }
}
