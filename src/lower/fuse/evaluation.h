// The state of building one body, for the files of this room that evaluate nodes.
#pragma once

#include "lower/fuse/body.h"

typedef struct cinn_evaluation {
  cinn_body *body;
  cinn_context *context;
  cinn_dims *dims;
  const cinn_node_info *info;
  cinn_map known, visited;
  bool failed;
  bool per_step;  // the value is wanted at each step of a row, and so not at all if rows are empty
  bool lost_step; // some load has needed `only_with_steps`
} cinn_evaluation;

// body.c

// The body has a group of its own, with no members.
cinn_evaluation cinn_begin_operand(cinn_lowering *lowering, const cinn_node *product, const cinn_domain *domain);
// NULL if it has failed.
cinn_body *cinn_end_body(cinn_evaluation *self);
// The loops of a product's operand. Side 0 is a, and 1 is b.
cinn_domain cinn_operand_domain(const cinn_node *product, int side, bool is_along_depth);
// Evaluates the operand, ends the body and trims it.
cinn_body *cinn_end_operand(cinn_evaluation *self, const cinn_node *operand, cinn_position at, bool is_along_depth);
// `when` is NULL, or says where the position is in range.
cinn_value *cinn_evaluate_at(cinn_evaluation *self, const cinn_node *node, cinn_position at, cinn_value *when);
// Notes the failure, and returns a stand-in for the node's value.
cinn_value *cinn_fail_at(cinn_evaluation *self, const cinn_node *node);
cinn_dim cinn_offset_in(cinn_evaluation *self, const cinn_node *node, const cinn_position *at);

// chain.c, for the body of a chain's weights

cinn_value *cinn_evaluate_link(cinn_evaluation *self, const cinn_node *product, const cinn_position *at);
cinn_value *cinn_evaluate_running(cinn_evaluation *self, const cinn_node *reduction, cinn_position at);

// body.c. The offset counts elements of `type`.
cinn_value *cinn_load_at(cinn_evaluation *self, const cinn_node *node, cinn_type type, cinn_dim offset,
                         bool is_repeated, cinn_value *when);

// words.c
cinn_value *cinn_evaluate_words(cinn_evaluation *self, const cinn_node *node, cinn_position at, cinn_value *when);
