#include "lower/kernel/builder.h"

#include "base/arithmetic.h"

#include <string.h>

static bool is_constant(const cinn_instruction *x) { return x && x->opcode == CINN_DO_CONSTANT; }
static bool is_integer(const cinn_instruction *x, int64_t value) {
  return is_constant(x) && x->constant.integer == value;
}

static cinn_ref allocate(cinn_builder *builder, const cinn_instruction *model) {
  cinn_ref instruction = cinn_copy(builder->context, model, 1, sizeof *model);
  instruction->id = builder->kernel->instruction_count++;
  if (!instruction->lanes) instruction->lanes = 1;
  return instruction;
}

static cinn_ref place(cinn_builder *builder, cinn_ref instruction, cinn_block *block) {
  instruction->block = block;
  CINN_PUSH(builder->context, block->list, instruction);
  return instruction;
}

cinn_ref cinn_do(cinn_builder *builder, cinn_instruction model) {
  if (!cinn_is_pure(&model)) return place(builder, allocate(builder, &model), builder->block);
  int64_t key[] = {model.opcode,
                   model.op,
                   model.type,
                   model.lanes,
                   model.number,
                   model.constant.integer,
                   model.packed | model.is_index << 1 | model.approximate << 2,
                   -1,
                   -1,
                   -1};
  cinn_block *block = &builder->kernel->body;
  for (int i = 0; i < 3 && model.operands[i]; i++) {
    key[CINN_COUNT(key) - 3 + i] = model.operands[i]->id;
    if (model.operands[i]->block && model.operands[i]->block->depth > block->depth) block = model.operands[i]->block;
  }
  cinn_ref instruction = cinn_map_get(&builder->pure, key, sizeof key);
  if (instruction) return instruction;
  instruction = allocate(builder, &model);
  cinn_map_put(builder->context, &builder->pure, key, sizeof key, instruction);
  // An open block joins its parent only when it ends, so this lands ahead of it.
  return model.opcode <= CINN_DO_COORDINATE ? instruction : place(builder, instruction, block);
}

cinn_ref cinn_named(cinn_ref x, const char *name) {
  if (!x->name) x->name = name;
  return x;
}

static bool never_runs(const cinn_instruction *x) {
  if (x->opcode == CINN_DO_IF) return is_integer(x->operands[0], 0);
  return x->opcode == CINN_DO_FOR && is_constant(x->operands[0]) && is_constant(x->operands[1]) &&
         x->operands[0]->constant.integer >= x->operands[1]->constant.integer;
}

static void sweep_unused(cinn_block *block) {
  int kept = block->list.count;
  for (int i = block->list.count - 1; i >= 0; i--) {
    cinn_ref instruction = block->list.items[i];
    if (never_runs(instruction)) continue;
    if (instruction->body) sweep_unused(instruction->body);
    bool idle = instruction->body && instruction->body->list.count == (instruction->opcode == CINN_DO_FOR);
    if (idle || (!instruction->uses && !cinn_has_effect(instruction) && instruction->opcode != CINN_DO_COUNTER))
      continue;
    for (int k = 0; k < CINN_MOST_OPERANDS; k++)
      if (instruction->operands[k]) instruction->operands[k]->uses++;
    block->list.items[--kept] = instruction;
  }
  block->list.count -= kept;
  if (kept) block->list.items += kept;
  block->list.capacity = block->list.count;
}

void cinn_builder_finish(cinn_builder *builder) {
  CINN_ENSURE(builder->context, builder->block == &builder->kernel->body);
  sweep_unused(builder->block);
}

cinn_ref cinn_do_constant(cinn_builder *builder, cinn_type type, cinn_scalar value) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_CONSTANT, .type = type, .constant = value});
}

cinn_ref cinn_do_number(cinn_builder *builder, cinn_type type, int64_t value) {
  return cinn_do_constant(builder, type, cinn_scalar_cast(CINN_TYPE_I64, type, (cinn_scalar){.integer = value}));
}

cinn_ref cinn_index_number(cinn_builder *builder, int64_t value) {
  return cinn_do_number(builder, builder->kernel->index_type, value);
}

cinn_ref cinn_do_coordinate(cinn_builder *builder, cinn_coordinate which) {
  return cinn_do(builder,
                 (cinn_instruction){CINN_DO_COORDINATE, .type = builder->kernel->index_type, .number = (int)which});
}

cinn_ref cinn_do_lane(cinn_builder *builder, int lanes) {
  if (lanes == 1) return cinn_index_number(builder, 0);
  return cinn_do(builder, (cinn_instruction){CINN_DO_LANE, .type = builder->kernel->index_type, .lanes = lanes});
}

cinn_ref cinn_do_spread(cinn_builder *builder, cinn_ref x, int lanes) {
  if (x->lanes == lanes) return x;
  return cinn_do(builder, (cinn_instruction){CINN_DO_SPREAD, .type = x->type, .lanes = lanes, .operands = {x}});
}

static cinn_ref convert(cinn_builder *builder, cinn_ref x, cinn_type type, bool packed) {
  if (x->type == type && x->packed == packed) return x;
  if (is_constant(x) && !cinn_is_narrow_float(type))
    return cinn_do_constant(builder, type, cinn_scalar_cast(x->type, type, x->constant));
  return cinn_do(builder,
                 (cinn_instruction){CINN_DO_OP, CINN_OP_CAST, type, x->lanes, .packed = packed, .operands = {x}});
}

cinn_ref cinn_do_cast(cinn_builder *builder, cinn_ref x, cinn_type type) { return convert(builder, x, type, false); }

static bool packs(cinn_type type, int lanes) { return lanes > 1 && cinn_type_bytes(type) < 4; }

cinn_ref cinn_do_pack(cinn_builder *builder, cinn_ref x, cinn_type type) {
  if (!packs(type, x->lanes)) return cinn_do_cast(builder, x, type);
  if (x->type != type) x = cinn_do_cast(builder, x, cinn_compute_type(type));
  return convert(builder, x, type, true);
}

static cinn_ref operate(cinn_builder *builder, cinn_instruction model) {
  model.opcode = CINN_DO_OP;
  for (int i = 0; i < 3 && model.operands[i]; i++) {
    if (!model.packed) model.operands[i] = cinn_do_cast(builder, model.operands[i], model.operands[i]->type);
    model.lanes = (int)cinn_max(model.lanes, model.operands[i]->lanes);
  }
  return cinn_do(builder, model);
}

static cinn_instruction model_of(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b) {
  CINN_ENSURE(builder->context, (!b || a->type == b->type) && !cinn_is_narrow_float(a->type));
  return (cinn_instruction){
      .op = op, .type = cinn_op_has(op, CINN_OP_COMPARES) ? CINN_TYPE_BOOL : a->type, .operands = {a, b}};
}

cinn_ref cinn_do_op(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b) {
  return operate(builder, model_of(builder, op, a, b));
}

cinn_ref cinn_do_approximate(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b) {
  cinn_instruction model = model_of(builder, op, a, b);
  model.approximate = op == CINN_OP_MUL ? cinn_is_float(a->type) : a->type == CINN_TYPE_F32;
  return operate(builder, model);
}

cinn_ref cinn_do_multiply_add(cinn_builder *builder, cinn_ref a, cinn_ref b, cinn_ref c) {
  int lanes = (int)cinn_max(a->lanes, cinn_max(b->lanes, c->lanes));
  return cinn_do(builder,
                 (cinn_instruction){CINN_DO_MULTIPLY_ADD, .type = a->type, .lanes = lanes, .operands = {a, b, c}});
}

cinn_ref cinn_do_dot(cinn_builder *builder, cinn_word_form form, cinn_ref sum, cinn_ref a, cinn_ref b) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_DOT, .type = sum->type, .lanes = sum->lanes,
                                             .number = cinn_word_form_number(form), .operands = {sum, a, b}});
}

cinn_ref cinn_do_widen_pairs(cinn_builder *builder, cinn_ref x) {
  return cinn_do(builder,
                 (cinn_instruction){CINN_DO_WIDEN_PAIRS, .type = CINN_TYPE_I32, .lanes = x->lanes, .operands = {x}});
}

cinn_ref cinn_do_look_up(cinn_builder *builder, cinn_ref memory, cinn_ref offsets) {
  enum { HALF = CINN_TABLE_LENGTH / 2 };
  cinn_ref index = cinn_do_cast(builder, offsets, CINN_TYPE_I32), halves[2];
  cinn_ref within = cinn_do_op(builder, CINN_OP_AND, index, cinn_do_number(builder, CINN_TYPE_I32, HALF - 1));
  for (int i = 0; i < 2; i++) {
    cinn_ref half = cinn_do_load(
        builder, (cinn_access){memory, cinn_index_number(builder, (int64_t)i * HALF), .lanes = HALF}, CINN_TYPE_F32);
    halves[i] = cinn_do(builder, (cinn_instruction){CINN_DO_PERMUTE, .type = CINN_TYPE_F32, .lanes = index->lanes,
                                                    .operands = {half, within}});
  }
  return cinn_do_select(builder, cinn_do_op(builder, CINN_OP_EQUAL, index, within), halves[0], halves[1]);
}

cinn_ref cinn_do_reciprocal(cinn_builder *builder, cinn_ref x) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_RECIPROCAL, .type = x->type, .lanes = x->lanes, .operands = {x}});
}

cinn_ref cinn_do_select(cinn_builder *builder, cinn_ref condition, cinn_ref yes, cinn_ref no) {
  if (!condition || yes == no || is_integer(condition, 1)) return yes;
  if (is_integer(condition, 0)) return no;
  CINN_ENSURE(builder->context, yes->type == no->type);
  bool packed = yes->packed && no->packed && condition->lanes == 1;
  return operate(
      builder,
      (cinn_instruction){.op = CINN_OP_SELECT, .type = yes->type, .packed = packed, .operands = {condition, yes, no}});
}

cinn_ref cinn_do_not(cinn_builder *builder, cinn_ref x) { return cinn_do_op(builder, CINN_OP_NOT, x, NULL); }

cinn_ref cinn_do_both(cinn_builder *builder, cinn_ref a, cinn_ref b) {
  if (!a || is_integer(a, 1)) return b;
  return !b || is_integer(b, 1) ? a : cinn_do_op(builder, CINN_OP_AND, a, b);
}

cinn_ref cinn_do_bitcast(cinn_builder *builder, cinn_ref x, cinn_type type) {
  return x->type == type ? x
                         : operate(builder, (cinn_instruction){.op = CINN_OP_BITCAST, .type = type, .operands = {x}});
}

cinn_ref cinn_do_interleave(cinn_builder *builder, const cinn_ref *vectors, int count, int part) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_INTERLEAVE, .type = vectors[0]->type, .lanes = vectors[0]->lanes,
                                             .number = part,
                                             .operands = {vectors[0], vectors[1], count > 2 ? vectors[2] : NULL}});
}

cinn_ref cinn_do_alternate(cinn_builder *builder, cinn_ref x, int first) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_ALTERNATE, .type = x->type, .lanes = x->lanes / 2, .number = first,
                                             .operands = {x}});
}

cinn_ref cinn_do_weave(cinn_builder *builder, cinn_ref even, cinn_ref odd, int lanes) {
  return cinn_do(builder,
                 (cinn_instruction){CINN_DO_WEAVE, .type = even->type, .lanes = 2 * lanes, .operands = {even, odd}});
}

static cinn_ref join_apart(cinn_builder *builder, const cinn_ref *scalars, int count, int pitch) {
  if (count == 1) return scalars[0];
  cinn_ref even = join_apart(builder, scalars, count / 2, 2 * pitch);
  return cinn_do_weave(builder, even, join_apart(builder, scalars + pitch, count / 2, 2 * pitch), count / 2);
}

cinn_ref cinn_do_join(cinn_builder *builder, const cinn_ref *scalars, int count) {
  return join_apart(builder, scalars, count, 1);
}

cinn_ref cinn_do_part(cinn_builder *builder, cinn_ref x, int first, int lanes) {
  if (x->lanes == lanes) return x;
  return cinn_do(builder,
                 (cinn_instruction){CINN_DO_PART, .type = x->type, .lanes = lanes, .number = first, .operands = {x}});
}

cinn_ref cinn_do_fold(cinn_builder *builder, cinn_op op, cinn_ref start, cinn_ref x) {
  if (x->lanes == 1) return cinn_do_op(builder, op, start, x);
  x = cinn_do_cast(builder, x, x->type);
  return cinn_do(builder, (cinn_instruction){CINN_DO_FOLD, op, x->type, .operands = {start, x}});
}

static cinn_ref fold_index(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b) {
  if (is_constant(a) && is_constant(b)) {
    int64_t x = a->constant.integer, y = b->constant.integer;
    switch (op) {
    case CINN_OP_ADD: return cinn_index_number(builder, (int64_t)((uint64_t)x + (uint64_t)y));
    case CINN_OP_SUB: return cinn_index_number(builder, (int64_t)((uint64_t)x - (uint64_t)y));
    case CINN_OP_MUL: return cinn_index_number(builder, (int64_t)((uint64_t)x * (uint64_t)y));
    case CINN_OP_MIN: return x < y ? a : b;
    case CINN_OP_MAX: return x < y ? b : a;
    case CINN_OP_AND: return cinn_index_number(builder, x & y);
    case CINN_OP_SHIFT_RIGHT: return cinn_index_number(builder, x >> y);
    case CINN_OP_LESS: return cinn_do_number(builder, CINN_TYPE_BOOL, x < y);
    case CINN_OP_EQUAL: return cinn_do_number(builder, CINN_TYPE_BOOL, x == y);
    default: return NULL;
    }
  }
  if (is_integer(b, 0) && (op == CINN_OP_ADD || op == CINN_OP_SUB || op == CINN_OP_XOR || op == CINN_OP_SHIFT_RIGHT))
    return a;
  if (is_integer(b, 0) && (op == CINN_OP_MUL || op == CINN_OP_AND)) return b;
  return is_integer(b, 1) && op == CINN_OP_MUL ? a : NULL;
}

cinn_ref cinn_index_op(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b) {
  if (is_constant(a) && !is_constant(b) && cinn_op_has(op, CINN_OP_COMMUTES)) return cinn_index_op(builder, op, b, a);
  cinn_ref folded = fold_index(builder, op, a, b);
  if (folded) return folded;
  cinn_instruction model = model_of(builder, op, a, b);
  model.is_index = true;
  return operate(builder, model);
}

cinn_ref cinn_index_add(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_index_op(b, CINN_OP_ADD, x, y); }
cinn_ref cinn_index_sub(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_index_op(b, CINN_OP_SUB, x, y); }
cinn_ref cinn_index_mul(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_index_op(b, CINN_OP_MUL, x, y); }
cinn_ref cinn_index_min(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_index_op(b, CINN_OP_MIN, x, y); }
cinn_ref cinn_index_less(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_index_op(b, CINN_OP_LESS, x, y); }

cinn_ref cinn_index_is_zero(cinn_builder *builder, cinn_ref a) {
  return cinn_index_op(builder, CINN_OP_EQUAL, a, cinn_index_number(builder, 0));
}

cinn_ref cinn_index_offset(cinn_builder *builder, cinn_ref a, int64_t amount) {
  return cinn_index_add(builder, a, cinn_index_number(builder, amount));
}

cinn_ref cinn_index_scale(cinn_builder *builder, cinn_ref a, int64_t factor) {
  return cinn_index_mul(builder, a, cinn_index_number(builder, factor));
}

cinn_ref cinn_index_shrink(cinn_builder *builder, cinn_ref a, int64_t divisor) {
  // The part that an inner loop leaves alone can then be hoisted.
  cinn_ref inner = a->is_index && a->op == CINN_OP_ADD ? a->operands[1] : NULL;
  if (inner && inner->is_index && inner->op == CINN_OP_MUL && inner->block != a->operands[0]->block &&
      is_constant(inner->operands[1]) && inner->operands[1]->constant.integer % divisor == 0)
    return cinn_index_add(
        builder, cinn_index_shrink(builder, a->operands[0], divisor),
        cinn_index_scale(builder, inner->operands[0], inner->operands[1]->constant.integer / divisor));
  return cinn_index_op(builder, CINN_OP_SHIFT_RIGHT, a, cinn_index_number(builder, __builtin_ctzll((uint64_t)divisor)));
}

cinn_ref cinn_index_wrap(cinn_builder *builder, cinn_ref a, int64_t divisor) {
  return cinn_index_op(builder, CINN_OP_AND, a, cinn_index_number(builder, divisor - 1));
}

cinn_ref cinn_take_digit(cinn_builder *b, cinn_ref *place, cinn_ref base) {
  if (is_integer(base, 1)) return cinn_index_number(b, 0);
  cinn_ref whole = *place;
  *place = cinn_do_op(b, CINN_OP_TRUNC_DIV, whole, base);
  return cinn_index_sub(b, whole, cinn_index_mul(b, *place, base));
}

cinn_ref cinn_do_variable(cinn_builder *builder, const char *name, int count) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_VARIABLE, .type = CINN_TYPE_COUNT, .number = count, .name = name});
}

cinn_ref cinn_do_get(cinn_builder *builder, cinn_ref variable, cinn_ref index) {
  CINN_ENSURE(builder->context, variable->type != CINN_TYPE_COUNT);
  return cinn_do(builder, (cinn_instruction){CINN_DO_GET, .type = variable->type, .lanes = variable->lanes,
                                             .packed = variable->packed, .operands = {variable, index}});
}

void cinn_do_set(cinn_builder *builder, cinn_ref variable, cinn_ref index, cinn_ref x) {
  if (variable->type == CINN_TYPE_COUNT) {
    variable->type = x->type;
    variable->lanes = x->lanes;
    variable->packed = x->packed;
  }
  CINN_ENSURE(builder->context, variable->type == x->type && variable->lanes >= x->lanes);
  x = convert(builder, cinn_do_spread(builder, x, variable->lanes), x->type, variable->packed);
  cinn_do(builder,
          (cinn_instruction){CINN_DO_SET, .type = x->type, .lanes = x->lanes, .operands = {variable, index, x}});
}

cinn_ref cinn_do_start(cinn_builder *builder, const char *name, cinn_ref x) {
  cinn_ref variable = cinn_do_variable(builder, name, 0);
  cinn_do_set(builder, variable, NULL, x);
  return variable;
}

cinn_ref cinn_do_shared(cinn_builder *builder, const char *name, int bytes) {
  cinn_instruction model = {CINN_DO_SHARED, .type = CINN_TYPE_U8, .number = bytes, .name = name};
  return place(builder, allocate(builder, &model), &builder->kernel->body);
}

static cinn_instruction access_model(cinn_builder *builder, cinn_opcode opcode, cinn_access access, cinn_type type) {
  int lanes = (int)cinn_max(access.lanes, access.offset->lanes);
  bool aligned = access.aligned && (lanes > 1 || (access.memory->opcode == CINN_DO_ARGUMENT &&
                                                  cinn_type_bytes(access.memory->type) < cinn_type_bytes(type)));
  if (is_integer(access.mask, 1)) access.mask = NULL;
  CINN_ENSURE(builder->context, !aligned || (access.offset->lanes == 1 && (!access.mask || access.mask->lanes == 1)));
  CINN_ENSURE(builder->context, !access.mask || access.mask->lanes <= lanes);
  return (cinn_instruction){opcode,
                            .type = type == CINN_TYPE_BOOL ? CINN_TYPE_U8 : type,
                            .lanes = lanes,
                            .aligned = aligned,
                            .packed = aligned && packs(type, lanes),
                            .operands = {access.memory, access.offset, access.mask, access.first, access.end}};
}

cinn_ref cinn_do_load(cinn_builder *builder, cinn_access access, cinn_type type) {
  cinn_ref loaded = cinn_do(builder, access_model(builder, CINN_DO_LOAD, access, type));
  return type == CINN_TYPE_BOOL ? cinn_do_cast(builder, loaded, type) : loaded;
}

void cinn_do_store(cinn_builder *builder, cinn_access access, cinn_type type, cinn_ref x) {
  cinn_instruction model = access_model(builder, CINN_DO_STORE, access, type);
  model.contended = access.contended || access.combine;
  model.op = access.combine;
  model.streams = access.streams;
  x = cinn_do_spread(builder, x, model.lanes);
  model.operands[CINN_ACCESS_VALUE] = (model.packed ? cinn_do_pack : cinn_do_cast)(builder, x, model.type);
  if (access.memory->opcode == CINN_DO_ARGUMENT) builder->kernel->written[access.memory->number] = true;
  cinn_do(builder, model);
}

void cinn_do_prefetch(cinn_builder *builder, cinn_ref memory, cinn_ref offset, int level) {
  cinn_do(builder,
          (cinn_instruction){CINN_DO_PREFETCH, .type = memory->type, .number = level, .operands = {memory, offset}});
}

cinn_ref cinn_do_shuffle(cinn_builder *builder, cinn_shuffle_kind kind, cinn_ref x, cinn_ref lane) {
  return cinn_do(builder,
                 (cinn_instruction){CINN_DO_SHUFFLE, .type = x->type, .number = (int)kind, .operands = {x, lane}});
}

cinn_ref cinn_do_vote(cinn_builder *builder, cinn_ref x) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_VOTE, .type = CINN_TYPE_BOOL, .operands = {x}});
}

void cinn_do_barrier(cinn_builder *builder) { cinn_do(builder, (cinn_instruction){.opcode = CINN_DO_BARRIER}); }

void cinn_do_copy(cinn_builder *builder, cinn_access from, cinn_type type, cinn_ref shared, cinn_ref offset) {
  cinn_do(builder, (cinn_instruction){CINN_DO_COPY, .type = type,
                                      .operands = {from.memory, from.offset, from.mask, shared, offset}});
}

void cinn_do_commit(cinn_builder *builder) { cinn_do(builder, (cinn_instruction){.opcode = CINN_DO_COMMIT}); }

void cinn_do_await(cinn_builder *builder, int pending) {
  cinn_do(builder, (cinn_instruction){CINN_DO_AWAIT, .number = pending});
}

cinn_ref cinn_do_load_fragment(cinn_builder *builder, cinn_ref shared, cinn_ref offset, cinn_type type,
                               bool transposes) {
  int lanes = 16 / cinn_type_bytes(type);
  return cinn_do(builder, (cinn_instruction){CINN_DO_LOAD_FRAGMENT, .type = type, .lanes = lanes, .number = transposes,
                                             .packed = packs(type, lanes), .operands = {shared, offset}});
}

cinn_ref cinn_do_multiply_fragments(cinn_builder *builder, cinn_word_form form, cinn_ref a, cinn_ref b, int half,
                                    cinn_ref c) {
  return cinn_do(builder, (cinn_instruction){CINN_DO_MULTIPLY_FRAGMENTS, .type = c->type, .lanes = c->lanes,
                                             .number = 2 * cinn_word_form_number(form) + half, .operands = {a, b, c}});
}

static void open_block(cinn_builder *builder, cinn_instruction model) {
  cinn_ref owner = allocate(builder, &model);
  owner->body = CINN_NEW(builder->context, cinn_block);
  *owner->body = (cinn_block){.outer = builder->block, .owner = owner, .depth = builder->block->depth + 1};
  builder->block = owner->body;
}

void cinn_begin_if(cinn_builder *builder, cinn_ref condition) {
  open_block(
      builder,
      (cinn_instruction){CINN_DO_IF, .operands = {condition ? condition : cinn_do_number(builder, CINN_TYPE_BOOL, 1)}});
}

void cinn_begin_while(cinn_builder *builder, cinn_ref condition) {
  cinn_begin_if(builder, condition);
  builder->block->owner->number = 1;
}

cinn_ref cinn_begin_for(cinn_builder *builder, const char *name, cinn_ref begin, cinn_ref end, cinn_ref step) {
  open_block(builder, (cinn_instruction){CINN_DO_FOR, .operands = {begin, end, step}});
  return cinn_do(builder, (cinn_instruction){CINN_DO_COUNTER, .type = begin->type, .name = name});
}

cinn_ref cinn_begin_unrolled(cinn_builder *builder, const char *name, int count) {
  cinn_ref counter = cinn_begin_for(builder, name, cinn_index_number(builder, 0), cinn_index_number(builder, count),
                                    cinn_index_number(builder, 1));
  builder->block->owner->number = 1;
  return counter;
}

void cinn_end(cinn_builder *builder) {
  cinn_block *ended = builder->block;
  builder->block = ended->outer;
  if (ended->owner->opcode == CINN_DO_IF && is_integer(ended->owner->operands[0], 1)) {
    CINN_EACH (instruction, ended->list) place(builder, *instruction, builder->block);
  } else {
    place(builder, ended->owner, builder->block);
  }
}
