// Finding a chain's masks: suppose that a condition holds, and see whether every sum is then left as it was.
//
// The numbers that a mask hides are taken to be finite, so that 0 times one is 0, and -inf plus one is -inf.
#include "ir/reference_internal.h"
#include "lower/fuse/chain.h"

#include <math.h>

enum { MOST_GATES = 8, VANISHING_EXPONENT = -256 };

static const double swamping = -0x1p127; // no score short of overflow lifts it by half

typedef struct known {
  enum { UNKNOWN, EXACT, AT_MOST } kind;
  cinn_scalar value;
} known;

static known exactly(double number) { return (known){EXACT, {.real = number}}; }
static bool is_exactly(known x, double number) { return x.kind == EXACT && x.value.real == number; }

// One operand is known, and the other may be any finite number.
static known beside_unknown(cinn_op op, known x, bool is_first) {
  if (op == CINN_OP_MUL || (op == CINN_OP_DIV && is_first)) return is_exactly(x, 0) ? x : (known){0};
  if (op != CINN_OP_ADD && (op != CINN_OP_SUB || !is_first)) return (known){0};
  if (x.value.real == -INFINITY) return exactly(-INFINITY);
  return x.value.real <= swamping / 2 ? (known){AT_MOST, {.real = x.value.real / 2}} : (known){0};
}

static bool rises_with_first(const cinn_value *value, const known *x) {
  switch (value->op) {
  case CINN_OP_CAST: return cinn_is_float(value->type);
  case CINN_OP_MUL:
  case CINN_OP_DIV: return x[1].kind == EXACT && x[1].value.real > 0;
  case CINN_OP_SUB: return x[1].kind == EXACT;
  default: return value->op == CINN_OP_ADD || value->op == CINN_OP_MIN || value->op == CINN_OP_MAX;
  }
}

static known fold_choice(const cinn_value *value, const known *x) {
  if (x[0].kind) return x[x[0].value.integer ? 1 : 2];
  if (!x[1].kind || !x[2].kind || !cinn_is_float(value->type)) return (known){0};
  if (is_exactly(x[1], x[2].value.real) && x[2].kind == EXACT) return x[1];
  return (known){AT_MOST, {.real = fmax(x[1].value.real, x[2].value.real)}};
}

static known fold(const cinn_value *value, const known *all) {
  if (value->kind == CINN_VALUE_LITERAL) return (known){EXACT, value->literal};
  if (value->kind != CINN_VALUE_OP || value->op == CINN_OP_BITCAST || !value->operands[0]) return (known){0};
  known x[3] = {0};
  int count = 0, unknown = 0, bounded = 0;
  for (; count < 3 && value->operands[count]; count++) {
    x[count] = all[value->operands[count]->id];
    unknown += !x[count].kind;
    bounded += x[count].kind == AT_MOST;
  }
  cinn_type type = value->operands[0]->type;
  if (value->op == CINN_OP_SELECT) return fold_choice(value, x);
  if (unknown)
    return unknown < count && cinn_is_float(type) ? beside_unknown(value->op, x[!x[0].kind], x[0].kind) : (known){0};
  if (bounded && !rises_with_first(value, x)) return (known){0};
  cinn_node operand = {.type = type};
  cinn_node node = {value->op, value->type, .operand_count = count, .operands = (cinn_node *[]){&operand}};
  cinn_reference_map(&node, (cinn_scalar *[]){&x[0].value, &x[1].value, &x[2].value}, 1);
  cinn_scalar stored = {0};
  cinn_scalar_store(value->type, &stored, 0, x[0].value);
  return (known){bounded ? AT_MOST : EXACT, cinn_scalar_load(value->type, &stored, 0)};
}

// Whether a key counts for nothing where `subject` is as supposed. If so, the floor rises to suit.
static bool hides(cinn_chain *chain, const cinn_value *subject, known supposed) {
  const cinn_body *body = chain->body;
  known *all = cinn_alloc_in(body->lowering->context, &body->lowering->tables, (size_t)body->values.count, sizeof *all);
  double floor = -INFINITY;
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    all[value->id] = value == subject ? supposed : fold(value, all);
    if (value != chain->exponential) continue;
    known score = all[chain->peak->operands[0]->id];
    if (!score.kind || !(score.value.real * chain->rate <= VANISHING_EXPONENT)) return false;
    floor = score.value.real / 2;
    all[value->id] = exactly(0);
  }
  for (int i = chain->peak != NULL; i < chain->state_count; i++)
    if (!is_exactly(all[chain->states[i]->operands[0]->id], cinn_identity_of(chain->states[i]->op))) return false;
  if (!is_exactly(all[body->operand->id], 0)) return false;
  chain->floor = fmax(chain->floor, floor);
  return true;
}

static void add_gate(cinn_chain *chain, cinn_gate new) {
  CINN_EACH (gate, chain->gates)
    if (gate->condition == new.condition) return;
  if (chain->gates.count < MOST_GATES) CINN_PUSH(chain->body->lowering->context, chain->gates, new);
}

// A choice has a gate of its own, and a small multiple of a mask of integers never gets low enough.
static bool is_worth_testing(const cinn_value *mask, cinn_op user) {
  while (cinn_value_is(mask, CINN_VALUE_OP, CINN_OP_CAST)) mask = mask->operands[0];
  bool is_small = cinn_value_is(mask, CINN_VALUE_OP, CINN_OP_MUL) && mask->operands[1]->kind == CINN_VALUE_LITERAL &&
                  cinn_is_float(mask->type) && fabs(mask->operands[1]->literal.real) < 0x1p64;
  return (mask->needs & CINN_NEEDS_MOVING_LOAD) && mask->type != CINN_TYPE_BOOL &&
         !cinn_value_is(mask, CINN_VALUE_OP, CINN_OP_SELECT) && !(is_small && user == CINN_OP_ADD);
}

// Data that is added to the scores, or multiplies the weights.
static void try_data(cinn_chain *chain, cinn_value *mask, cinn_op user) {
  if (!cinn_is_known_early(mask) || !is_worth_testing(mask, user)) return;
  double limit = user == CINN_OP_MUL ? 0 : chain->peak ? swamping : -INFINITY;
  bool is_bound = limit == swamping;
  if (!hides(chain, mask, (known){is_bound ? AT_MOST : EXACT, {.real = limit}})) return;
  cinn_value *literal = cinn_value_literal(chain->body, mask->type, (cinn_scalar){.real = limit});
  cinn_op test = is_bound ? CINN_OP_LESS_EQUAL : CINN_OP_EQUAL;
  add_gate(chain, (cinn_gate){cinn_value_op(chain->body, test, mask, literal, true), true, .is_inferred = true});
}

void cinn_find_gates(cinn_chain *chain) {
  chain->floor = -INFINITY;
  for (int id = 0, count = chain->body->values.count; id < count; id++) {
    const cinn_value *value = chain->body->values.items[id];
    if (value->kind != CINN_VALUE_OP) continue;
    cinn_value *first = value->operands[0];
    bool tests = value->op == CINN_OP_SELECT || (value->op == CINN_OP_CAST && first->type == CINN_TYPE_BOOL);
    for (int truth = 0; tests && cinn_is_known_early(first) && truth < 2; truth++)
      if (hides(chain, first, (known){EXACT, {.integer = truth}})) add_gate(chain, (cinn_gate){first, .hides = truth});
    bool applies = (value->op == CINN_OP_ADD || value->op == CINN_OP_MUL) && value->type == CINN_TYPE_F32;
    for (int i = 0; applies && !cinn_is_known_early(value) && i < 2; i++)
      try_data(chain, value->operands[i], value->op);
  }
}
