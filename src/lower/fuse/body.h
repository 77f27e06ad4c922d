// What a group computes at one step of its loops: scalar values over loads at symbolic offsets.
//
// Data movement is gone by now; it lives in the offsets. Values are shared, and come after all that they use. A value
// keeps a narrow float type only until arithmetic needs it, so moving data changes no bits.
#pragma once

#include "lower/fuse/group.h"
#include "lower/plan/position.h"

// Reductions run over INNER and keep OUTER. A product has its columns in INNER, and in OUTER all the rows that share a
// matrix b. A loop's bit in `loops` masks is 1 << its number.
enum { CINN_LOOP_INNER, CINN_LOOP_OUTER, CINN_LOOP_BATCH, CINN_LOOP_RUN };
enum { CINN_IN_INNER = 1, CINN_IN_OUTER = 2, CINN_IN_DATA = 1 << 30 };

// The most terms that a long float sum adds one after another. See generate/reducer.h.
enum { CINN_LONGEST_CHAIN = 128 };

// A shape whose axes are dealt to loops. Each loop walks its axes in row-major order.
typedef struct cinn_domain {
  cinn_shape shape;
  int loop_count;
  int loop_of[CINN_MAX_RANK];
  // Unless it is 0, the members span this many copies of the shape along `part_axis`, and a step is taken in each.
  int parts, part_axis;
  bool unrolls; // the shape is that of the reductions' results, and each of their few terms is a value of its own
} cinn_domain;

typedef enum cinn_value_kind {
  CINN_VALUE_LITERAL,
  CINN_VALUE_INDEX,   // `dim`, as an i64
  CINN_VALUE_HOLDS,   // dim >= 0
  CINN_VALUE_LOAD,    // (when or NULL): element `dim` of `node`. With an `op` it only marks `node` as read.
  CINN_VALUE_OP,      // an elementwise op
  CINN_VALUE_PLACE,   // (index, in range, when or NULL): a gather's index into `dim` elements; 0 and a fault if bad
  CINN_VALUE_REDUCE,  // (x, weight or NULL): over INNER; a sum is multiplied by its weight
  CINN_VALUE_UPDATE,  // (x, when or NULL): x, on its way to element `dim` of the scatter `node`
  CINN_VALUE_ORDERED, // (x): a scan or a sort along INNER; a body has at most one, and then no REDUCE
  CINN_VALUE_PRODUCT, // the current element of the product `node`; its inputs are marks for what the operands read
} cinn_value_kind;

// What a value depends on, at any remove. A moving load is one along INNER.
enum { CINN_NEEDS_REDUCTION = 1, CINN_NEEDS_PRODUCT = 2, CINN_NEEDS_LOAD = 4, CINN_NEEDS_MOVING_LOAD = 8 };

typedef struct cinn_value {
  cinn_value_kind kind;
  cinn_op op;
  cinn_type type;
  struct cinn_value *operands[3];
  cinn_dim dim;
  cinn_scalar literal;
  const cinn_node *node;
  bool approximate;
  // The fields above identify a value.
  int id;
  uint32_t loops, needs;
  CINN_VECTOR(struct cinn_value *) inputs; // the operands, and the PLACE values that `dim` mentions
  const char *name;
  bool streamed;           // a LOAD that meets each element of a large tensor once
  bool boundary;           // a HOLDS that parts the pieces of a concat
  const cinn_node *source; // of a REDUCE
  const cinn_dim *axes;    // of a LOAD or UPDATE: its place on each axis of `node`
  cinn_dim symbol;         // of a PLACE: the index atom that stands for it in offsets, and whose owner it is
} cinn_value;

typedef struct cinn_result {
  const cinn_node *node;
  cinn_value *value;
  cinn_dim offset;
  bool per_row; // one for each step of OUTER, in a group with reductions
} cinn_result;

typedef struct cinn_body {
  cinn_lowering *lowering;
  const cinn_group *group;
  cinn_domain domain;
  cinn_dim extents[CINN_MAX_RANK], indices[CINN_MAX_RANK]; // by loop
  CINN_VECTOR(cinn_value *) values;
  CINN_VECTOR(cinn_result) results; // one for each member and part, until cinn_body_trim
  CINN_VECTOR(cinn_value *) checks; // the PLACE values, which run even if no offset needs them
  CINN_VECTOR(cinn_value *) riders; // what each of the group's riders reduces
  // An operand of a product has a body of its own, with no results. INNER and OUTER are its depth and the product's
  // rows or columns, in either order.
  cinn_value *operand;
  bool is_along_depth;            // INNER is the depth
  struct cinn_chain *chain;       // if the operand is a chain's weights
  CINN_VECTOR(cinn_value *) kept; // what else trimming must leave
  cinn_node_list visited;         // every node that it computes or reads
  cinn_map shared_values;         // while it is built
} cinn_body;

static inline cinn_buffer *cinn_buffer_of(const cinn_body *body, const cinn_node *node) {
  return body->lowering->info[node->id].buffer;
}
static inline const cinn_target *cinn_target_of(const cinn_body *body) { return &body->lowering->plan->options.target; }
static inline bool cinn_is_for_gpu(const cinn_body *body) { return cinn_target_of(body)->kind == CINN_TARGET_GPU; }

// A tiled product has three loops. Reduced axes go to INNER and the others to OUTER; for other nodes, all to INNER.
cinn_domain cinn_domain_of(const cinn_node *leader);
// NULL if the members do not fit the domain, or if one needs another at a place that is not the current one.
cinn_body *cinn_body_build(cinn_lowering *lowering, const cinn_group *group, const cinn_domain *domain);
// Side 0 is a, and 1 is b. It is trimmed.
cinn_body *cinn_operand_body(cinn_lowering *lowering, const cinn_node *product, int side, bool is_along_depth);
// The current step of the body's loops, in a domain with the same extents.
cinn_position cinn_step_position(const cinn_body *body, const cinn_domain *domain);
// Keeps only the results that have buffers, and the values that they need.
void cinn_body_trim(cinn_body *body);
// The same group over other loops, trimmed; or NULL.
cinn_body *cinn_body_over(const cinn_group *group, const cinn_domain *domain);
// Marks as approximate the products that a sum may take unrounded (multiply_add.c). Trimming ends with this.
void cinn_allow_multiply_adds(cinn_body *body);

// Products (products.c).
// Whether OUTER follows an operand's memory better than INNER does.
bool cinn_lies_across(const cinn_body *operand);
// Gives a tiled product its operands' bodies, each with INNER along its memory. False for a chain that cannot be one.
bool cinn_prepare_product(cinn_lowering *lowering, const cinn_node *product);
// Whether two products have the same tiles and the same a.
bool cinn_are_twin_products(const cinn_node *first, const cinn_node *second);
// Whether a product's tiles can finish this body, which has the product and what follows it.
bool cinn_tiles_can_finish(const cinn_body *body);
// A member's place at `step`, if elementwise ops, reshapes and transposes lead to it from the group's product, or by
// some transpose from its reductions (trail.c).
bool cinn_follow_member(const cinn_body *body, const cinn_node *member, const cinn_position *step, cinn_position *at);
bool cinn_group_reduces(const cinn_group *group);

// Whether neighbouring steps of `loop` reach neighbouring elements, at least mostly.
bool cinn_is_contiguous(const cinn_body *body, int loop, cinn_dim offset);
// In a group with reductions, the loop along which most bytes are contiguous.
int cinn_contiguous_loop(const cinn_body *body);
// Whether a transpose makes a streamed load jump about as INNER advances.
bool cinn_reads_across(const cinn_body *body);

// Making values (value.c), with the rewrites that docs/architecture.md lists.
cinn_value *cinn_value_make(cinn_body *body, cinn_value model);
cinn_value *cinn_value_literal(cinn_body *body, cinn_type type, cinn_scalar literal);
cinn_value *cinn_value_index(cinn_body *body, cinn_dim dim);
cinn_value *cinn_value_holds(cinn_body *body, cinn_dim dim);
// NULL holds.
cinn_value *cinn_value_both(cinn_body *body, cinn_value *a, cinn_value *b);
cinn_value *cinn_value_cast(cinn_body *body, cinn_value *x, cinn_type type);
cinn_value *cinn_value_select(cinn_body *body, cinn_value *condition, cinn_value *yes, cinn_value *no);
// `b` is NULL for unary ops. The result has a compute type.
cinn_value *cinn_value_op(cinn_body *body, cinn_op op, cinn_value *a, cinn_value *b, bool precise);
// The power of two by which a mean scales its sum and its count, so that the sum stays under CINN_LONGEST_CHAIN times
// the mean. It is 1 for fewer steps of INNER than that, and NULL if there are known to be fewer.
cinn_value *cinn_value_weight(cinn_body *body, cinn_type type);
// The same value as one load of u4, if it picks the halves of bytes in turn (fields.c). Otherwise x.
cinn_value *cinn_value_as_nibble(cinn_body *body, cinn_value *x);
// Bounds on an integer. Those of a u64 stop at the highest i64.
cinn_range cinn_value_range(const cinn_value *x);
// The dim that an i64 value is known to be, or NULL.
cinn_dim cinn_value_as_dim(cinn_body *body, const cinn_value *value);

static inline bool cinn_is_mark(const cinn_value *value) { return value->kind == CINN_VALUE_LOAD && value->op; }
static inline bool cinn_is_left_to_schedule(const cinn_value *value) {
  return value->kind == CINN_VALUE_REDUCE || value->kind == CINN_VALUE_ORDERED || value->kind == CINN_VALUE_PRODUCT;
}
// Whether a value changes along INNER.
static inline bool cinn_moves(const cinn_value *value) { return value->loops & CINN_IN_INNER; }
static inline bool cinn_waits(const cinn_value *value) { return value->needs & CINN_NEEDS_REDUCTION; }
static inline bool cinn_value_is(const cinn_value *value, cinn_value_kind kind, cinn_op op) {
  return value->kind == kind && value->op == op;
}
// For sum(exp(x - max(x))), where the max may be clamped by finite literals: that subtraction. Otherwise NULL.
const cinn_value *cinn_match_exp_sum(const cinn_value *value);
// For sum((x - mean(x)) ** 2): that subtraction. Otherwise NULL.
const cinn_value *cinn_match_square_sum(const cinn_value *value);
