#include "lower/generate/site.h"

#include "lower/fuse/stores.h"
#include "lower/generate/nibbles.h"
#include "lower/generate/shortcuts.h"

cinn_site cinn_site_open(cinn_builder *builder, const cinn_lanes *lanes) {
  cinn_site site = {.builder = builder, .body = lanes->body, .lanes = lanes};
  site.values = CINN_ARRAY(builder->context, cinn_ref, (size_t)site.body->values.count);
  return site;
}

cinn_site cinn_site_enter(const cinn_site *outer) {
  cinn_site site = *outer;
  site.values = cinn_copy(outer->builder->context, outer->values, (size_t)outer->body->values.count, sizeof(cinn_ref));
  return site;
}

static const cinn_signature *signature_of(const cinn_site *site) { return site->builder->kernel->variant->signature; }
static cinn_ref argument(const cinn_site *site, int slot) { return site->builder->kernel->arguments[slot]; }

static _Noreturn void missing_slot(const cinn_site *site) {
  cinn_raise(site->builder->context, CINN_INTERNAL_ERROR, site->body->group->leader->at,
             "internal error: a kernel lacks a parameter");
}

cinn_ref cinn_site_buffer(const cinn_site *site, const cinn_buffer *buffer) {
  for (int i = 0; i < signature_of(site)->buffers.count; i++)
    if (signature_of(site)->buffers.items[i] == buffer) return argument(site, i);
  missing_slot(site);
}

cinn_ref cinn_site_setting(const cinn_site *site, int setting, const char *name) {
  cinn_ref slot = argument(site, cinn_first_setting_slot(signature_of(site)) + setting);
  slot->name = name;
  return slot;
}

static cinn_ref size_argument(const cinn_site *site, cinn_dim size, bool is_data) {
  const cinn_signature *signature = signature_of(site);
  for (int i = 0; i < signature->sizes.count; i++)
    if (signature->sizes.items[i].value == size && signature->sizes.items[i].is_data == is_data)
      return argument(site, signature->buffers.count + i);
  missing_slot(site);
}

static bool is_power_of_two(cinn_dim dim) {
  return cinn_dim_is_constant(dim) && !(dim->constant & (dim->constant - 1));
}

cinn_ref cinn_site_divide(const cinn_site *site, cinn_ref n, cinn_dim divisor) {
  cinn_builder *b = site->builder;
  cinn_instruction quotient = {CINN_DO_QUOTIENT, .type = n->type, .lanes = n->lanes, .operands = {n}};
  if (cinn_dim_is_constant(divisor)) {
    if (divisor->constant <= 0 || (n->type == CINN_TYPE_I32 && divisor->constant > INT32_MAX))
      return cinn_index_number(b, 0);
    if (n->opcode == CINN_DO_CONSTANT) return cinn_do_number(b, n->type, n->constant.integer / divisor->constant);
    if (is_power_of_two(divisor)) return cinn_index_shrink(b, n, divisor->constant);
    quotient.operands[1] = cinn_index_number(b, divisor->constant);
    return cinn_do(b, quotient);
  }
  const cinn_signature *signature = signature_of(site);
  for (int i = 0; i < signature->divisors.count; i++) {
    if (signature->divisors.items[i] != divisor) continue;
    quotient.operands[1] = argument(site, cinn_first_divisor_slot(signature) + 2 * i);
    quotient.operands[2] = argument(site, cinn_first_divisor_slot(signature) + 2 * i + 1);
    return cinn_do(b, quotient);
  }
  missing_slot(site);
}

cinn_ref cinn_site_lane_steps(const cinn_site *site) {
  return cinn_index_scale(site->builder, cinn_do_lane(site->builder, site->lanes->count), site->lanes->pitch);
}

static cinn_ref generate_dim(const cinn_site *site, cinn_dim dim, bool all_lanes);

static cinn_ref generate_quotient(const cinn_site *site, const cinn_atom *div, bool all_lanes) {
  cinn_builder *b = site->builder;
  cinn_dims *dims = site->body->lowering->dims;
  cinn_ref n = generate_dim(site, div->left, all_lanes);
  if (div->right->loops) return cinn_do_op(b, CINN_OP_FLOOR_DIV, n, generate_dim(site, div->right, all_lanes));
  if (cinn_dim_holds(dims, cinn_dim_constant(dims, 0), CINN_AT_MOST, div->left))
    return cinn_site_divide(site, n, div->right);
  // Below 0, n // d is ~(~n // d).
  cinn_ref sign = cinn_index_op(b, CINN_OP_SHIFT_RIGHT, n, cinn_index_number(b, 8 * cinn_type_bytes(n->type) - 1));
  return cinn_index_op(b, CINN_OP_XOR, cinn_site_divide(site, cinn_index_op(b, CINN_OP_XOR, n, sign), div->right),
                       sign);
}

static cinn_ref generate_atom(const cinn_site *site, const cinn_atom *atom, bool all_lanes) {
  cinn_builder *b = site->builder;
  cinn_walk walk = all_lanes ? cinn_lanes_walk(site->lanes, atom->self) : CINN_WALK_UNIFORM;
  if (walk == CINN_WALK_ALIGNED || walk == CINN_WALK_CONSECUTIVE)
    return cinn_index_add(b, generate_atom(site, atom, false), cinn_site_lane_steps(site));
  all_lanes = walk == CINN_WALK_SCATTERED;
  switch (atom->kind) {
  case CINN_ATOM_INDEX:
    return atom->owner ? site->values[((const cinn_value *)atom->owner)->id]
                       : site->indices[__builtin_ctz(atom->loops)];
  case CINN_ATOM_DIV: return generate_quotient(site, atom, all_lanes);
  case CINN_ATOM_MOD: {
    cinn_dim rewritten = cinn_remainder_by_quotient(site->body->lowering->dims, atom);
    if (rewritten) return generate_dim(site, rewritten, all_lanes);
    return cinn_index_wrap(b, generate_dim(site, atom->left, all_lanes), atom->right->constant);
  }
  default:
    return cinn_index_op(b, atom->kind == CINN_ATOM_MIN ? CINN_OP_MIN : CINN_OP_MAX,
                         generate_dim(site, atom->left, all_lanes), generate_dim(site, atom->right, all_lanes));
  }
}

typedef struct operand {
  cinn_ref value;
  bool negative;
} operand;

static int inwardness(operand x) {
  int depth = x.value->block ? x.value->block->depth + 1 : 0;
  return (x.value->lanes > 1) << 16 | depth << 1 | x.negative;
}

// Combines the operands that vary least first, so that the builder can hoist their part.
static cinn_ref combine_outer_first(cinn_builder *b, cinn_op op, operand *operands, int count, cinn_ref start) {
  for (; count; count--) {
    int best = 0;
    for (int i = 1; i < count; i++)
      if (inwardness(operands[i]) < inwardness(operands[best])) best = i;
    start = cinn_index_op(b, operands[best].negative ? CINN_OP_SUB : op, start, operands[best].value);
    for (int i = best; i + 1 < count; i++) operands[i] = operands[i + 1];
  }
  return start;
}

static cinn_ref generate_dim(const cinn_site *site, cinn_dim dim, bool all_lanes) {
  cinn_builder *b = site->builder;
  operand *terms = CINN_ARRAY(b->context, operand, (size_t)dim->term_count);
  int count = 0;
  while (dim->term_count) {
    cinn_dim_part part = cinn_take_part(site->body->lowering->dims, &dim);
    int degree = part.indices->term_count ? part.indices->terms[0].monomial->degree : 0;
    operand *factors = CINN_ARRAY(b->context, operand, (size_t)degree);
    for (int k = 0; k < degree; k++)
      factors[k].value = generate_atom(site, part.indices->terms[0].monomial->atoms[k], all_lanes);
    cinn_ref sizes =
        part.sizes->term_count ? size_argument(site, part.sizes, false) : cinn_index_number(b, part.sizes->constant);
    terms[count++] = (operand){combine_outer_first(b, CINN_OP_MUL, factors, degree, sizes), part.negative};
  }
  // The constant goes last, where it can become part of an address.
  cinn_ref sum = combine_outer_first(b, CINN_OP_ADD, terms, count, cinn_index_number(b, 0));
  return cinn_index_offset(b, sum, dim->constant);
}

cinn_ref cinn_site_first(const cinn_site *site, cinn_dim dim) { return generate_dim(site, dim, false); }

cinn_ref cinn_site_extent(const cinn_site *site, int loop) { return cinn_site_first(site, site->body->extents[loop]); }

cinn_ref cinn_site_mask(const cinn_site *site) {
  cinn_builder *b = site->builder;
  cinn_ref lane = cinn_do_lane(b, site->lanes->count);
  return cinn_do_both(b, site->first ? cinn_index_op(b, CINN_OP_LESS_EQUAL, site->first, lane) : NULL,
                      site->end ? cinn_index_less(b, lane, site->end) : NULL);
}

static cinn_access access_at(const cinn_site *site, const cinn_buffer *buffer, cinn_dim offset, cinn_walk walk) {
  const cinn_staged *staged = site->staged;
  for (int i = 0; staged && offset == staged->offset && i < staged->count; i++)
    if (staged->buffers[i] == buffer)
      return cinn_at(staged->memories[i],
                     cinn_index_add(site->builder, staged->row_start, site->indices[CINN_LOOP_INNER]));
  if (walk == CINN_WALK_PAIRED) {
    cinn_ref even = cinn_site_first(site, cinn_dim_offset(site->body->lowering->dims, offset, -(offset->constant & 1)));
    return (cinn_access){cinn_site_buffer(site, buffer), even, .lanes = 2 * site->lanes->count, .aligned = true};
  }
  cinn_access access = {.memory = cinn_site_buffer(site, buffer),
                        .offset = generate_dim(site, offset, walk == CINN_WALK_SCATTERED),
                        .lanes = 1};
  if (walk == CINN_WALK_UNIFORM) return access;
  access.lanes = site->lanes->count;
  access.aligned = walk == CINN_WALK_ALIGNED && cinn_is_for_gpu(site->body);
  access.first = site->first;
  access.end = site->end;
  if (walk == CINN_WALK_SCATTERED)
    access.offset = cinn_do_spread(site->builder, access.offset, access.lanes);
  else if (site->lanes->pitch > 1)
    access.offset = cinn_index_add(site->builder, access.offset, cinn_site_lane_steps(site));
  return access;
}

cinn_access cinn_site_access(cinn_site *site, const cinn_value *load) {
  CINN_EACH (input, load->inputs) cinn_site_value(site, *input);
  cinn_access access =
      access_at(site, cinn_buffer_of(site->body, load->node), load->dim, cinn_lanes_load_walk(site->lanes, load));
  access.mask =
      cinn_do_both(site->builder, site->is_wanted, load->operands[0] ? site->values[load->operands[0]->id] : NULL);
  return access;
}

static cinn_ref generate_load(cinn_site *site, const cinn_value *value) {
  cinn_builder *b = site->builder;
  const cinn_buffer *buffer = cinn_buffer_of(site->body, value->node);
  if (buffer->kind == CINN_BUFFER_SCALAR && value->type == CINN_TYPE_U4)
    return cinn_do_op(b, CINN_OP_AND, cinn_site_buffer(site, buffer), cinn_do_number(b, CINN_TYPE_U8, 15));
  if (buffer->kind == CINN_BUFFER_SCALAR) return cinn_do_cast(b, cinn_site_buffer(site, buffer), value->type);
  cinn_walk walk = cinn_lanes_load_walk(site->lanes, value);
  if (value->type == CINN_TYPE_U4)
    return cinn_load_nibbles(b, cinn_site_access(site, value), walk == CINN_WALK_ALIGNED);
  cinn_access access = cinn_site_access(site, value);
  bool is_table = !cinn_is_for_gpu(site->body) && walk == CINN_WALK_SCATTERED && value->type == CINN_TYPE_F32 &&
                  cinn_dim_is(buffer->elements, CINN_TABLE_LENGTH) && !buffer->strides && !buffer->updated &&
                  cinn_is_given(value->node) && !access.mask;
  cinn_ref loaded = is_table ? cinn_do_look_up(b, access.memory, access.offset) : cinn_do_load(b, access, value->type);
  cinn_named(loaded, cinn_format(b->context, "%s_in", buffer->name));
  return walk == CINN_WALK_PAIRED ? cinn_do_alternate(b, loaded, (int)(value->dim->constant & 1)) : loaded;
}

static cinn_ref generate_place(cinn_site *site, const cinn_value *value) {
  cinn_builder *b = site->builder;
  cinn_lowering *lowering = site->body->lowering;
  cinn_ref index = site->values[value->operands[0]->id], in_range = site->values[value->operands[1]->id];
  if (in_range->opcode == CINN_DO_CONSTANT && in_range->constant.integer &&
      cinn_value_range(value->operands[0]).low >= 0)
    return cinn_do_cast(b, index, b->kernel->index_type);
  cinn_ref size = cinn_site_first(site, value->dim), bad = cinn_do_not(b, in_range);
  if (value->operands[2]) bad = cinn_do_both(b, bad, site->values[value->operands[2]->id]);
  if (index->lanes > bad->lanes) bad = cinn_do_spread(b, bad, index->lanes); // a test may hold for all lanes at once
  if (bad->lanes > 1) bad = cinn_do_both(b, bad, cinn_site_mask(site));
  cinn_do(b,
          (cinn_instruction){CINN_DO_FAULT, .lanes = bad->lanes, .number = lowering->info[value->node->id].fault_site,
                             .operands = {cinn_site_buffer(site, cinn_fault_buffer(lowering)), bad, index,
                                          cinn_do_cast(b, size, CINN_TYPE_I64)}});
  cinn_ref zero = cinn_index_number(b, 0),
           place = cinn_do_select(b, in_range, cinn_do_cast(b, index, zero->type), zero);
  return cinn_named(cinn_do_select(b, cinn_index_less(b, place, zero), cinn_index_add(b, place, size), place), "place");
}

static cinn_ref generate_op(cinn_site *site, const cinn_value *value) {
  cinn_builder *b = site->builder;
  cinn_ref x[3] = {site->values[value->operands[0]->id]};
  for (int i = 1; i < 3 && value->operands[i]; i++) x[i] = site->values[value->operands[i]->id];
  cinn_ref cheaper = cinn_shortcut(site, value, x);
  if (cheaper) return cheaper;
  switch (value->op) {
  case CINN_OP_SELECT: return cinn_do_select(b, x[0], x[1], x[2]);
  case CINN_OP_WORDS: return cinn_do_widen_pairs(b, x[0]);
  case CINN_OP_BITCAST: return cinn_do_bitcast(b, x[0], value->type);
  case CINN_OP_CAST: return (cinn_is_narrow_float(value->type) ? cinn_do_pack : cinn_do_cast)(b, x[0], value->type);
  default: return (value->approximate ? cinn_do_approximate : cinn_do_op)(b, value->op, x[0], x[1]);
  }
}

static cinn_ref generate_value(cinn_site *site, const cinn_value *value) {
  cinn_builder *b = site->builder;
  bool all_lanes = !site->lanes->uniform[value->id];
  switch (value->kind) {
  case CINN_VALUE_LITERAL: return cinn_do_constant(b, value->type, value->literal);
  case CINN_VALUE_INDEX:
    return value->dim->loops ? cinn_do_cast(b, generate_dim(site, value->dim, all_lanes), CINN_TYPE_I64)
                             : size_argument(site, value->dim, true);
  case CINN_VALUE_HOLDS:
    return cinn_index_op(b, CINN_OP_LESS_EQUAL, cinn_index_number(b, 0), generate_dim(site, value->dim, all_lanes));
  case CINN_VALUE_LOAD: return generate_load(site, value);
  case CINN_VALUE_PLACE: return generate_place(site, value);
  case CINN_VALUE_UPDATE: return site->values[value->operands[0]->id];
  default: return generate_op(site, value);
  }
}

static cinn_ref generate_in_lane(const cinn_site *site, const cinn_value *value, int lane) {
  cinn_site one = cinn_site_enter(site);
  int loop = site->lanes->loop;
  one.lanes = cinn_one_lane(site->body, loop);
  one.indices[loop] = cinn_index_add(site->builder, site->indices[loop], cinn_index_number(site->builder, lane));
  for (int id = 0; id < site->body->values.count; id++)
    if (!site->lanes->uniform[id]) one.values[id] = NULL;
  return cinn_site_value(&one, value);
}

// The lanes before a quotient changes have the first lane's value, and the others the last one's.
static cinn_ref generate_stepped(const cinn_site *site, const cinn_value *value, const cinn_atom *step) {
  cinn_builder *b = site->builder;
  cinn_ref one = cinn_index_number(b, 1);
  cinn_ref first = generate_in_lane(site, value, 0);
  cinn_ref last = generate_in_lane(site, value, site->lanes->count - 1);
  cinn_ref next =
      cinn_index_mul(b, cinn_index_add(b, generate_atom(site, step, false), one), cinn_site_first(site, step->right));
  cinn_ref left = cinn_index_sub(b, next, cinn_site_first(site, step->left));
  return cinn_do_select(b, cinn_index_less(b, cinn_site_lane_steps(site), left), first, last);
}

cinn_ref cinn_site_value(cinn_site *site, const cinn_value *value) {
  if (site->values[value->id]) return site->values[value->id];
  CINN_ENSURE(site->builder->context, !cinn_is_left_to_schedule(value));
  const cinn_atom *step = site->lanes->steps ? site->lanes->steps[value->id] : NULL;
  if (step) return site->values[value->id] = cinn_named(generate_stepped(site, value, step), value->name);
  CINN_EACH (input, value->inputs) cinn_site_value(site, *input);
  return site->values[value->id] = cinn_named(generate_value(site, value), value->name);
}

void cinn_site_store(cinn_site *site, const cinn_result *result) {
  const cinn_buffer *buffer = cinn_buffer_of(site->body, result->node);
  cinn_ref value = cinn_site_value(site, result->value);
  if (cinn_dim_is(buffer->elements, 0)) return; // never reached, and its offset has lost the indices
  const cinn_result *partner = cinn_lanes_partner(site->lanes, result);
  if (partner && result->offset->constant & 1) return; // the even one stores both
  if (partner) {
    cinn_ref odd = cinn_do_cast(site->builder, cinn_site_value(site, partner->value), buffer->type);
    value = cinn_do_weave(site->builder, cinn_do_cast(site->builder, value, buffer->type), odd, site->lanes->count);
  }
  cinn_access access = access_at(site, buffer, result->offset, cinn_lanes_store_walk(site->lanes, result));
  if (result->node->op == CINN_OP_SCATTER) {
    const cinn_value *when = result->value->operands[1];
    access.mask = when ? site->values[when->id] : NULL;
    access.contended = !cinn_is_distinct(result);
    if (result->value->op != CINN_OP_SCATTER) access.combine = result->value->op;
  }
  access.streams = site->streams;
  cinn_do_store(site->builder, access, buffer->type, value);
}
