// Choosing roots: a model of the bytes and work that recomputing a value would cost.
#include "base/arithmetic.h"
#include "lower/fuse/group.h"
#include "lower/plan/product_views.h"

enum {
  MOST_SHARED_WORK = 96,    // instructions that several users would each repeat
  MOST_BROADCAST_WORK = 48, // instructions that a broadcast would repeat for every copy
  MOST_WORK = 1024,         // in one expression, which bounds the size of kernels
  MOST_LOADS = 24,
  MOST_JOINED_LOADS = 128, // of all the parts of a concat together; a kernel takes only so many buffers
  FEW_LOADS = 4,
  MOST_OPERAND_WORK = 8,   // instructions that each row or column of a product's tiles would repeat
  MOST_CHAINED_WORK = 192, // the same for a chain's, where most of it serves a whole line
  FEWEST_CHANNELS = 16,    // for windows to be read one tap at a time
  MOST_SLOTS = 400,        // estimated, of the 512 that a kernel may have
  DEEPEST = 200,           // bounds the recursion of evaluation
};

// What one element of a node costs when nothing between it and the roots is stored.
typedef struct cost {
  int64_t bytes, work, loads, depth;
  int users;
  const cinn_node *last_user;
  bool broadcast;
  bool is_spread;    // by a gather, over a result that may be far larger
  bool ends_product; // can be computed from a product or a reduction of windows, element for element
  bool has_windows;
  bool ends_reduction; // waits for a whole reduction
  bool feeds_weights;  // only chains use it, and its last two axes are like those of their weights
  int64_t pair_work;   // of such a node: the part that is not done once for a row or for a key
  bool is_counted;     // in a user's cost
  bool checks;         // has a gather whose indices may be bad
} cost;

static bool is_view(const cinn_node *node) { return node->op == CINN_OP_RESHAPE || node->op == CINN_OP_BROADCAST; }

static void make_root(cinn_lowering *lowering, const cinn_node *node) {
  while (is_view(node)) node = node->operands[0];
  if (node->operand_count) lowering->info[node->id].is_root = true;
}

static bool is_discontinuous(const cinn_node *node) {
  if (node->op != CINN_OP_CAST) return cinn_op_has(node->op, CINN_OP_JUMPS);
  return !cinn_is_float(node->type) || cinn_type_bytes(node->type) == 1;
}

// Transcendental functions and sums are inexact anyway, so the need for exact operands stops at them.
static void mark_precise(cinn_lowering *lowering) {
  for (int id = lowering->nodes.count - 1; id >= 0; id--) {
    const cinn_node *node = lowering->nodes.items[id];
    bool inexact =
        node->op == CINN_OP_EXP || node->op == CINN_OP_SUM || cinn_ops[node->op].cost >= cinn_ops[CINN_OP_TANH].cost;
    if (!is_discontinuous(node) && (inexact || !lowering->info[id].precise)) continue;
    for (int i = 0; i < node->operand_count; i++) lowering->info[node->operands[i]->id].precise = true;
  }
}

static bool is_broadcast_by(cinn_lowering *lowering, const cinn_node *operand, const cinn_node *user) {
  bool is_index = user->op == CINN_OP_GATHER && operand != user->operands[0];
  return (cinn_op_has(user->op, CINN_OP_IS_ELEMENTWISE) || user->op == CINN_OP_BROADCAST || is_index) &&
         cinn_shape_elements(lowering->dims, &operand->shape) != cinn_shape_elements(lowering->dims, &user->shape);
}

static bool is_matrix(const cinn_shape *shape) {
  return shape->rank > 1 && !cinn_dim_is(shape->dims[shape->rank - 1], 1) &&
         !cinn_dim_is(shape->dims[shape->rank - 2], 1);
}

static bool may_spread(const cinn_node *gather) {
  const cinn_shape *table = &gather->operands[0]->shape;
  bool may = false;
  for (int axis = 0; gather->op == CINN_OP_GATHER && table->rank == gather->shape.rank && axis < table->rank; axis++)
    may |= gather->shape.dims[axis] != table->dims[axis] &&
           cinn_dim_range(gather->shape.dims[axis]).high > cinn_dim_range(table->dims[axis]).low &&
           !cinn_dim_is(gather->shape.dims[axis], 1);
  return may && !cinn_is_windows(gather);
}

static void count_users(cinn_lowering *lowering, cost *costs) {
  for (int id = lowering->nodes.count - 1; id >= 0; id--) {
    const cinn_node *node = lowering->nodes.items[id];
    bool is_for_weights =
        !lowering->info[id].is_root && (costs[id].feeds_weights || lowering->info[id].chain.role == CINN_CHAIN_WEIGHT);
    for (int i = 0; i < node->operand_count; i++) {
      const cinn_node *operand = node->operands[i];
      cost *used = &costs[operand->id];
      used->feeds_weights = is_for_weights && is_matrix(&operand->shape) && (used->feeds_weights || !used->users);
      used->users += used->last_user != node;
      used->last_user = node;
      used->is_spread |= !i && may_spread(node);
      // Along the last axis the lanes of a vector share the work.
      bool varies_last = operand->shape.rank && !cinn_dim_is(operand->shape.dims[operand->shape.rank - 1], 1);
      used->broadcast |=
          varies_last && (is_broadcast_by(lowering, operand, node) || (is_view(node) && costs[id].broadcast));
    }
  }
}

// Whether operands i - 1 and i are read at the same position.
static bool is_at_one_place(const cinn_node *node, int i) {
  return node->op != CINN_OP_CONCAT && (node->op != CINN_OP_GATHER || i > 1);
}

// A gather from a table that has an element for every code that its index can be.
static bool is_lookup(const cinn_node *gather) {
  if (gather->operand_count != 2) return false;
  const cinn_node *index = gather->operands[1];
  while (is_view(index) ||
         (index->op == CINN_OP_CAST && cinn_type_bits(index->type) >= 32 && cinn_is_integer(index->operands[0]->type)))
    index = index->operands[0];
  bool is_masked = index->op == CINN_OP_AND && index->operands[1]->op == CINN_OP_LITERAL;
  int64_t highest = is_masked                     ? index->operands[1]->literal.integer
                    : cinn_is_signed(index->type) ? -1
                                                  : cinn_scalar_highest(index->type).integer;
  return highest >= 0 && highest < cinn_dim_range(gather->operands[0]->shape.dims[0]).low;
}

static void add_up(cinn_lowering *lowering, const cinn_node *node, cost *costs) {
  cost *own = &costs[node->id];
  own->pair_work = own->work = cinn_ops[node->op].cost;
  own->has_windows = cinn_is_windows(node);
  own->checks = node->op == CINN_OP_GATHER && !cinn_is_windows(node) && !is_lookup(node);
  if (node->op == CINN_OP_POW && node->operands[1]->op == CINN_OP_LITERAL) own->work = 2;
  if (node->op >= CINN_OP_TRUNC_DIV && node->op <= CINN_OP_MOD && cinn_is_integer(node->type) &&
      node->operands[1]->op == CINN_OP_LITERAL)
    own->work = __builtin_popcountll((uint64_t)node->operands[1]->literal.integer) == 1 ? 1 : own->work;
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node *operand = node->operands[i];
    if (i && operand == node->operands[i - 1] && is_at_one_place(node, i)) continue;
    bool stored = lowering->info[operand->id].is_root || cinn_is_given(operand);
    cost part = stored ? (cost){.bytes = cinn_type_bytes(operand->type), .loads = 1} : costs[operand->id];
    // A chain computes all of a weight at one place, so what its ops share counts once, as in a random generator.
    if (part.feeds_weights && part.is_counted) part.work = part.pair_work = part.loads = 0;
    costs[operand->id].is_counted = true;
    // A code of four bits is less than any type, however often decoding looks at it.
    if (is_broadcast_by(lowering, operand, node) || cinn_is_nibble(operand->type)) part.bytes = 0;
    own->bytes = node->op == CINN_OP_CONCAT ? cinn_max(own->bytes, part.bytes) : own->bytes + part.bytes;
    own->checks |= part.checks;
    own->has_windows |= part.has_windows;
    own->work += part.work;
    own->pair_work += part.feeds_weights ? part.pair_work : 0;
    own->loads += part.loads;
    own->depth = cinn_max(own->depth, part.depth + 1);
  }
}

static bool is_worth_storing(const cinn_node *node, const cost *own) {
  if (own->work > MOST_WORK || own->loads > MOST_LOADS || own->depth > DEEPEST) return true;
  if (own->feeds_weights && own->pair_work <= MOST_SHARED_WORK) return false; // it would be as large as they are
  if (own->broadcast && own->work > MOST_BROADCAST_WORK) return true;
  if (own->is_spread && own->checks) return true;
  // Storing costs a write, and a read for each user.
  return own->users > 1 && (own->bytes > 2 * (int64_t)cinn_type_bytes(node->type) || own->work > MOST_SHARED_WORK);
}

// Estimates the parameters of a kernel that computes a node, from the tensors and the distinct sizes that it meets.
typedef struct slot_count {
  const cinn_lowering *lowering;
  int *node_marks, *size_marks; // by id
  int mark;
} slot_count;

static int slots_for_size(const slot_count *self, cinn_dim size) {
  enum { SLOTS_FOR_A_SIZE = 3 }; // itself or a product with it, and a divider
  if (cinn_dim_is_constant(size) || self->size_marks[size->id] == self->mark) return 0;
  self->size_marks[size->id] = self->mark;
  return SLOTS_FOR_A_SIZE;
}

static int slots_for_node(const slot_count *self, const cinn_node *node, bool is_read) {
  if (self->node_marks[node->id] == self->mark) return 0;
  self->node_marks[node->id] = self->mark;
  int slots = node->op == CINN_OP_DIM     ? slots_for_size(self, node->dim)
              : node->op == CINN_OP_SLICE ? slots_for_size(self, node->slice.start)
                                          : 0;
  for (int axis = 0; axis < node->shape.rank; axis++) slots += slots_for_size(self, node->shape.dims[axis]);
  const cinn_node_info *info = self->lowering->info;
  if (is_read) return slots + 1 + (info[node->id].buffer && info[node->id].buffer->strides ? node->shape.rank : 0);
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node *operand = node->operands[i];
    slots += slots_for_node(self, operand, info[operand->id].is_root || cinn_is_given(operand));
  }
  return slots;
}

static void keep_slots_few(cinn_lowering *lowering, slot_count *count, const cinn_node *node) {
  count->mark++;
  if (slots_for_node(count, node, false) <= MOST_SLOTS) return;
  for (int i = 0; i < node->operand_count; i++)
    if (node->operands[i]->operand_count) lowering->info[node->operands[i]->id].is_root = true;
}

// A library reads and writes only memory.
static void isolate_product(cinn_lowering *lowering, const cinn_node *node) {
  lowering->info[node->id].alone = true;
  for (int i = 0; i < node->operand_count; i++)
    if (!cinn_is_given(node->operands[i])) lowering->info[node->operands[i]->id].is_root = true;
}

static void store_for_library_choice(cinn_lowering *lowering, const cinn_node *product) {
  cinn_node *bases[2];
  cinn_library_view(lowering->dims, product, bases);
  for (int side = 0; side < 2; side++)
    if (!cinn_is_given(bases[side])) lowering->info[bases[side]->id].is_root = true;
}

// What follows a product element for element is stored in its place, up to the first op that does otherwise.
static void end_products(cinn_lowering *lowering, const cinn_node *node, cost *costs) {
  bool passes = cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE) || node->op == CINN_OP_RESHAPE ||
                (node->op == CINN_OP_TRANSPOSE && !cinn_turns_rows(node));
  bool waits = false;
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node *x = node->operands[i];
    waits |= (cinn_is_reduction(x) && !costs[x->id].ends_product) ||
             (costs[x->id].ends_reduction && !lowering->info[x->id].is_root);
  }
  costs[node->id].ends_reduction = waits;
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node *x = node->operands[i];
    if (!costs[x->id].ends_product ||
        (lowering->info[x->id].is_root && x->op != CINN_OP_MATMUL && !cinn_is_reduction(x)))
      continue;
    if (passes && !waits && !is_broadcast_by(lowering, x, node)) {
      costs[node->id].ends_product = true;
      continue;
    }
    while (x->op == CINN_OP_RESHAPE || x->op == CINN_OP_TRANSPOSE) x = x->operands[0];
    lowering->info[x->id].is_root = true;
  }
  if (node->op == CINN_OP_MATMUL) costs[node->id].ends_product = cinn_is_tiled_product(node);
  if (cinn_is_reduction(node))
    costs[node->id].ends_product =
        costs[node->operands[0]->id].has_windows && !lowering->info[node->operands[0]->id].is_root;
}

// The first node under x that is stored, or that does more than look at its operand in another way.
static const cinn_node *behind_views(const cinn_lowering *lowering, const cinn_node *x, bool *turns) {
  while (!lowering->info[x->id].is_root) {
    *turns |= cinn_turns_rows(x);
    bool looks = is_view(x) || x->op == CINN_OP_TRANSPOSE || x->op == CINN_OP_SLICE || cinn_is_windows(x);
    const cinn_node *next = looks ? x->operands[0] : x->op == CINN_OP_CONCAT ? cinn_padded_part(x) : NULL;
    if (!next) break;
    x = next;
  }
  return x;
}

// Conversions cost as little as loads, and what is read through them is no larger.
static bool only_widens(const cinn_lowering *lowering, const cinn_node *x, bool *turns) {
  for (; x->op == CINN_OP_CAST && !lowering->info[x->id].is_root; x = behind_views(lowering, x->operands[0], turns))
    if (cinn_type_bytes(x->type) < cinn_type_bytes(x->operands[0]->type)) return false;
  return lowering->info[x->id].is_root || !x->operand_count || x->op == CINN_OP_WORDS;
}

// Windows overlap, so what they hold is computed once. It is stored with its padding where it must be turned anyway,
// or where a tap has too few channels to be worth testing.
static void store_for_windows(cinn_lowering *lowering, const cinn_node *windows) {
  const cinn_node *padded = windows->operands[0];
  bool turns = false;
  const cinn_node *source = behind_views(lowering, padded, &turns);
  bool is_plain = only_widens(lowering, source, &turns);
  if (turns || cinn_dim_range(padded->shape.dims[padded->shape.rank - 1]).high < FEWEST_CHANNELS)
    make_root(lowering, padded);
  else if (!is_plain)
    make_root(lowering, source);
}

// Tiles compute an operand again for each block of the other one. That pays where it is cheap, or where it reads less
// than would be stored, as quantised weights and windows do.
static void store_for_tiles(cinn_lowering *lowering, const cinn_node *operand, const cost *costs) {
  const cinn_node *x = behind_views(lowering, operand, &(bool){false});
  const cost *own = &costs[x->id];
  bool shrinks = own->has_windows || (own->bytes < cinn_type_bytes(x->type) && own->work <= MOST_SHARED_WORK);
  bool is_cheap = own->work <= MOST_OPERAND_WORK && own->bytes <= cinn_type_bytes(cinn_compute_type(x->type)) &&
                  x->op != CINN_OP_CONCAT;
  if (own->checks || !(shrinks || is_cheap || only_widens(lowering, x, &(bool){false}))) make_root(lowering, x);
}

// A chain's operands are staged less often: a once, and b once for many rows on a CPU. A GPU would pay for b in every
// block. What only picks elements, as from a paged cache, is never copied.
static void store_for_chain(cinn_lowering *lowering, const cinn_node *product, int side, const cost *costs) {
  if (cinn_ends_chain(product) && side == 0) return;
  const cinn_node *x = behind_views(lowering, product->operands[side], &(bool){false});
  bool is_staged_seldom = side == 0 || lowering->plan->options.target.kind == CINN_TARGET_CPU;
  if (!(is_staged_seldom || costs[x->id].checks) || costs[x->id].work > MOST_CHAINED_WORK)
    store_for_tiles(lowering, product->operands[side], costs);
}

// Inside a chain, only what others read is a root.
static void settle_chain(cinn_lowering *lowering, const cinn_node *node) {
  cinn_node_info *info = &lowering->info[node->id];
  info->sealed = info->is_root = info->chain.is_wanted || info->buffer;
  if (info->is_root) CINN_PUSH(lowering->context, lowering->info[info->chain.end].row_results, node);
}

void cinn_choose_roots(cinn_lowering *lowering) {
  mark_precise(lowering);
  CINN_EACH (item, lowering->nodes) {
    const cinn_node *node = *item;
    cinn_node_info *info = &lowering->info[node->id];
    info->sealed = node->op == CINN_OP_BREAK || node->op == CINN_OP_SCATTER;
    if (node->op == CINN_OP_SCATTER) {
      const cinn_node *base = node->operands[CINN_SCATTER_BASE];
      info->origin = base->op == CINN_OP_SCATTER ? lowering->info[base->id].origin : base;
    }
    info->alone = node->unfused || lowering->plan->options.unfused;
    if (info->sealed || cinn_is_reduction(node) || cinn_is_ordered(node) || node->op == CINN_OP_MATMUL)
      info->is_root = true;
    if (node->op == CINN_OP_WORDS) make_root(lowering, node->operands[0]);
    if (cinn_is_library_product(node)) isolate_product(lowering, node);
    if (cinn_is_tiled_product(node) && node->product->has_library_choice) store_for_library_choice(lowering, node);
    if (!info->alone || is_view(node) || cinn_is_library_product(node)) continue;
    make_root(lowering, node);
    for (int i = 0; i < node->operand_count; i++) make_root(lowering, node->operands[i]);
  }
  cost *costs = CINN_ARRAY(lowering->context, cost, (size_t)lowering->nodes.count);
  count_users(lowering, costs);
  slot_count slots = {lowering, CINN_ARRAY(lowering->context, int, (size_t)lowering->nodes.count),
                      CINN_ARRAY(lowering->context, int, lowering->dims->polynomials.count), 0};
  CINN_EACH (item, lowering->nodes) {
    const cinn_node *node = *item;
    end_products(lowering, node, costs);
    if (cinn_is_inside_chain(&lowering->info[node->id].chain)) costs[node->id].ends_product = false;
    if (cinn_is_windows(node)) store_for_windows(lowering, node);
    for (int i = 0; cinn_is_tiled_product(node) && i < 2; i++)
      if (node->product->role)
        store_for_chain(lowering, node, i, costs);
      else
        store_for_tiles(lowering, node->operands[i], costs);
    add_up(lowering, node, costs);
    for (int i = 0; node->op == CINN_OP_CONCAT && costs[node->id].loads > MOST_JOINED_LOADS && i < node->operand_count;
         i++)
      if (costs[node->operands[i]->id].loads > MOST_JOINED_LOADS / node->operand_count)
        make_root(lowering, node->operands[i]);
    if (costs[node->id].loads > FEW_LOADS && node->operand_count > 1) keep_slots_few(lowering, &slots, node);
    if (is_worth_storing(node, &costs[node->id])) lowering->info[node->id].is_root = true;
  }
  CINN_EACH (node, lowering->nodes)
    if (cinn_is_inside_chain(&lowering->info[(*node)->id].chain)) settle_chain(lowering, *node);
}
