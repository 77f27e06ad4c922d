#include "lower/generate/lanes.h"

#include "base/arithmetic.h"
#include "lower/fuse/stores.h"

static cinn_walk walk(cinn_lanes *lanes, cinn_dim index);

static bool is_multiple(cinn_lanes *lanes, cinn_dim size) {
  if (cinn_dim_known_multiple(size) % lanes->count == 0) return true;
  cinn_dims *dims = lanes->body->lowering->dims;
  CINN_EACH (known, lanes->multiples)
    if (cinn_dim_divide_exactly(dims, size, *known)) return true;
  cinn_dim rest = cinn_dim_mod(dims, size, cinn_dim_constant(dims, lanes->count));
  if (!lanes->may_assume || cinn_dim_range(rest).low > 0) return cinn_dim_is(rest, 0);
  // A size such as 2 * n + 1 is never a multiple.
  int64_t step = cinn_dim_known_multiple(cinn_dim_offset(dims, size, -size->constant));
  if (size->constant % (int64_t)cinn_gcd((uint64_t)step, (uint64_t)lanes->count)) return false;
  CINN_PUSH(lanes->body->lowering->context, lanes->multiples, size);
  return true;
}

// Whatever its indices are: each of their coefficients must be.
static bool is_always_multiple(cinn_lanes *lanes, cinn_dim index) {
  if (!index->loops) return is_multiple(lanes, index);
  const cinn_term *term = index->terms;
  while (!term->monomial->loops) term++;
  cinn_atom *const *atom = term->monomial->atoms;
  while (!(*atom)->loops) atom++;
  cinn_dim rest, coefficient = cinn_dim_split(lanes->body->lowering->dims, index, *atom, &rest);
  return is_always_multiple(lanes, coefficient) && is_always_multiple(lanes, rest);
}

static cinn_walk walk_atom(cinn_lanes *lanes, const cinn_atom *atom) {
  if (!(atom->loops >> lanes->loop & 1)) return CINN_WALK_UNIFORM;
  if (atom->kind == CINN_ATOM_INDEX) {
    const cinn_value *place = atom->owner;
    return !place                                        ? CINN_WALK_CONSECUTIVE
           : lanes->uniform && lanes->uniform[place->id] ? CINN_WALK_UNIFORM
                                                         : CINN_WALK_SCATTERED;
  }
  cinn_walk left = walk(lanes, atom->left);
  if (atom->right && walk(lanes, atom->right) != CINN_WALK_UNIFORM) return CINN_WALK_SCATTERED;
  if (left == CINN_WALK_UNIFORM) return left;
  bool divides = atom->right && (atom->kind == CINN_ATOM_DIV || atom->kind == CINN_ATOM_MOD);
  if (divides && lanes->period && atom->left == lanes->body->indices[lanes->loop] &&
      cinn_dim_divide_exactly(lanes->body->lowering->dims, atom->right, lanes->period))
    return atom->kind == CINN_ATOM_DIV ? CINN_WALK_UNIFORM : CINN_WALK_CONSECUTIVE;
  if (!divides || left != CINN_WALK_ALIGNED || !is_always_multiple(lanes, atom->right)) return CINN_WALK_SCATTERED;
  return atom->kind == CINN_ATOM_DIV ? CINN_WALK_UNIFORM : CINN_WALK_ALIGNED;
}

// An index counts up if one term of it does, with a coefficient of 1, and the others are uniform. Lanes that start on a
// multiple of their count never cross a larger multiple, so dividing by one leaves a uniform quotient (walk_atom).
static cinn_walk walk(cinn_lanes *lanes, cinn_dim index) {
  if (lanes->count == 1 || !(index->loops >> lanes->loop & 1)) return CINN_WALK_UNIFORM;
  const cinn_atom *moving = NULL;
  cinn_walk moves = CINN_WALK_UNIFORM;
  for (const cinn_term *term = index->terms; term < index->terms + index->term_count; term++)
    for (int k = 0; k < term->monomial->degree; k++) {
      cinn_walk own = walk_atom(lanes, term->monomial->atoms[k]);
      if (own == CINN_WALK_UNIFORM) continue;
      if (own == CINN_WALK_SCATTERED || moving || term->coefficient != 1 || term->monomial->degree != 1)
        return CINN_WALK_SCATTERED;
      moving = term->monomial->atoms[k];
      moves = own;
    }
  if (!moving) return moves;
  cinn_dims *dims = lanes->body->lowering->dims;
  cinn_dim rest = cinn_dim_sub(dims, index, moving->self);
  if (moves == CINN_WALK_CONSECUTIVE) rest = cinn_dim_sub(dims, rest, lanes->origin);
  return is_always_multiple(lanes, rest) ? CINN_WALK_ALIGNED : CINN_WALK_CONSECUTIVE;
}

cinn_walk cinn_lanes_walk(const cinn_lanes *lanes, cinn_dim index) {
  cinn_lanes fixed = *lanes;
  fixed.may_assume = false;
  return walk(&fixed, index);
}

// Keeps the assumptions that make `index` uniform or aligned, and none if they cannot.
static void assume_for(cinn_lanes *lanes, cinn_dim index, cinn_lane_mode mode) {
  for (int i = 0; mode == CINN_LANES_PAIRED && i < index->term_count; i++)
    for (int k = 0; k < index->terms[i].monomial->degree; k++)
      assume_for(lanes, index->terms[i].monomial->atoms[k]->self, CINN_LANES_WHOLE);
  int before = lanes->multiples.count;
  if (walk(lanes, index) > CINN_WALK_ALIGNED) lanes->multiples.count = before;
}

static bool is_uniform(const cinn_lanes *lanes, const cinn_value *value) {
  if (!(value->loops >> lanes->loop & 1) || lanes->count == 1) return true;
  if (cinn_is_left_to_schedule(value)) return false;
  bool uniform = true;
  CINN_EACH (input, value->inputs) uniform &= lanes->uniform[(*input)->id];
  cinn_walk own = value->dim ? cinn_lanes_walk(lanes, value->dim) : CINN_WALK_UNIFORM;
  // Counting up from a multiple of the lane count never crosses 0.
  return uniform && (own == CINN_WALK_UNIFORM || (own == CINN_WALK_ALIGNED && value->kind == CINN_VALUE_HOLDS));
}

static void find_pairs(cinn_lanes *lanes);

cinn_lanes *cinn_lanes_plan(const cinn_body *body, int loop, int count, cinn_lane_mode mode, cinn_dim origin) {
  cinn_lowering *lowering = body->lowering;
  cinn_lanes *lanes = CINN_NEW(lowering->context, cinn_lanes);
  *lanes = (cinn_lanes){
      .body = body, .loop = loop, .count = count, .pitch = 1, .edged = mode == CINN_LANES_EDGED && count > 1};
  lanes->origin = origin ? origin : cinn_dim_constant(lowering->dims, 0);
  lanes->uniform = CINN_ARRAY(lowering->context, bool, (size_t)body->values.count);
  lanes->may_assume = mode != CINN_LANES_EDGED && count > 1;
  if (lanes->may_assume) {
    if (!is_multiple(lanes, body->extents[loop])) return NULL;
    CINN_EACH (result, body->results) assume_for(lanes, result->offset, mode);
    CINN_EACH (item, body->values) {
      if ((*item)->kind == CINN_VALUE_LOAD || (*item)->boundary) assume_for(lanes, (*item)->dim, mode);
      lanes->uniform[(*item)->id] = is_uniform(lanes, *item);
    }
    lanes->may_assume = false;
  }
  CINN_EACH (value, body->values) lanes->uniform[(*value)->id] = is_uniform(lanes, *value);
  if (mode == CINN_LANES_PAIRED) find_pairs(lanes);
  return lanes;
}

cinn_lanes *cinn_one_lane(const cinn_body *body, int loop) {
  return cinn_lanes_plan(body, loop, 1, CINN_LANES_WHOLE, NULL);
}

// Whether a quotient or remainder in `index` keeps to one side of its divisor only because of where vectors start.
static bool counts_on_origin(const cinn_lanes *lanes, cinn_dim index) {
  for (int i = 0; index && i < index->term_count; i++)
    for (int k = 0; k < index->terms[i].monomial->degree; k++) {
      const cinn_atom *atom = index->terms[i].monomial->atoms[k];
      if (atom->kind == CINN_ATOM_INDEX || !(atom->loops >> lanes->loop & 1)) continue;
      if (cinn_lanes_walk(lanes, atom->self) != CINN_WALK_SCATTERED || counts_on_origin(lanes, atom->left) ||
          counts_on_origin(lanes, atom->right))
        return true;
    }
  return false;
}

void cinn_lanes_allow_skew(cinn_lanes *lanes, const cinn_buffer *lead) {
  const cinn_body *body = lanes->body;
  cinn_dims *dims = body->lowering->dims;
  bool pinned = !lead->address;
  CINN_EACH (value, body->values)
    pinned |= (lanes->uniform[(*value)->id] && ((*value)->loops >> lanes->loop & 1)) ||
              counts_on_origin(lanes, (*value)->dim);
  CINN_EACH (result, body->results) pinned |= counts_on_origin(lanes, result->offset);
  if (pinned) return;
  cinn_dim element = cinn_dim_div(dims, lead->address, cinn_dim_constant(dims, cinn_type_bytes(lead->type)));
  lanes->skew = cinn_dim_mod(dims, element, cinn_dim_constant(dims, lanes->count));
}

cinn_lanes *cinn_lanes_apart(const cinn_body *body, int loop, int count, int pitch, cinn_dim period) {
  cinn_dim anywhere = cinn_dim_index(body->lowering->dims, "origin", body->extents[loop], 1U << CINN_LOOP_RUN);
  cinn_lanes *lanes = cinn_lanes_plan(body, loop, count, CINN_LANES_EDGED, anywhere);
  lanes->pitch = pitch;
  lanes->period = period;
  CINN_EACH (value, body->values) lanes->uniform[(*value)->id] = is_uniform(lanes, *value);
  return lanes;
}

static bool is_step(const cinn_lanes *lanes, const cinn_atom *atom) {
  if (atom->kind != CINN_ATOM_DIV || atom->right->loops || (atom->loops & CINN_IN_DATA)) return false;
  return cinn_lanes_walk(lanes, atom->left) != CINN_WALK_SCATTERED && cinn_dim_range(atom->right).high >= lanes->count;
}

// Whether `index` varies along the lanes only by *step, which is set to the first quotient that can be one.
static bool varies_by_step(const cinn_lanes *lanes, cinn_dim index, const cinn_atom **step) {
  for (int i = 0; index && i < index->term_count; i++)
    for (int k = 0; k < index->terms[i].monomial->degree; k++) {
      const cinn_atom *atom = index->terms[i].monomial->atoms[k];
      if (cinn_lanes_walk(lanes, atom->self) == CINN_WALK_UNIFORM) continue;
      if (!*step && is_step(lanes, atom)) *step = atom;
      if (atom != *step && (atom->kind == CINN_ATOM_INDEX || !varies_by_step(lanes, atom->left, step) ||
                            !varies_by_step(lanes, atom->right, step)))
        return false;
    }
  return true;
}

void cinn_lanes_allow_steps(cinn_lanes *lanes) {
  const cinn_body *body = lanes->body;
  lanes->steps = CINN_ARRAY(body->lowering->context, const cinn_atom *, (size_t)body->values.count);
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    const cinn_atom *step = NULL;
    if (lanes->uniform[value->id] || value->kind > CINN_VALUE_OP || value->streamed) continue;
    bool fits = varies_by_step(lanes, value->dim, &step);
    CINN_EACH (input, value->inputs) {
      if (lanes->uniform[(*input)->id]) continue;
      if (!step) step = lanes->steps[(*input)->id];
      fits &= step && lanes->steps[(*input)->id] == step;
    }
    if (fits) lanes->steps[value->id] = step;
  }
}

// Whether the lanes of `index` are the even or the odd elements of an aligned vector of the doubled lanes.
static bool alternates(const cinn_lanes *lanes, cinn_lanes *doubled, cinn_dim index) {
  cinn_dims *dims = lanes->body->lowering->dims;
  for (const cinn_term *term = index->terms; term < index->terms + index->term_count; term++) {
    if (term->coefficient != 2 || term->monomial->degree != 1) continue;
    cinn_dim moving = term->monomial->atoms[0]->self;
    cinn_dim rest =
        cinn_dim_offset(dims, cinn_dim_sub(dims, index, cinn_dim_scale(dims, moving, 2)), -(index->constant & 1));
    if (cinn_lanes_walk(lanes, moving) == CINN_WALK_ALIGNED && cinn_lanes_walk(lanes, rest) == CINN_WALK_UNIFORM)
      return is_always_multiple(doubled, rest);
  }
  return false;
}

static cinn_dim other_parity(const cinn_lanes *lanes, cinn_dim index) {
  return cinn_dim_offset(lanes->body->lowering->dims, index, index->constant & 1 ? -1 : 1);
}

// The partner shows that the elements between are inside the tensor.
static bool is_paired_load(const cinn_lanes *lanes, const cinn_value *load) {
  const cinn_value *when = load->operands[0];
  if (!lanes->doubled || load->type == CINN_TYPE_U4 || (when && !lanes->uniform[when->id])) return false;
  CINN_EACH (other, lanes->body->values)
    if ((*other)->kind == CINN_VALUE_LOAD && (*other)->node == load->node && (*other)->operands[0] == when &&
        (*other)->dim == other_parity(lanes, load->dim))
      return alternates(lanes, lanes->doubled, load->dim);
  return false;
}

static bool is_plain_store(const cinn_result *result) {
  return result->node->op != CINN_OP_SCATTER ||
         (cinn_is_distinct(result) && result->value->op == CINN_OP_SCATTER && !result->value->operands[1]);
}

const cinn_result *cinn_lanes_partner(const cinn_lanes *lanes, const cinn_result *result) {
  const cinn_node_info *info = lanes->body->lowering->info;
  const cinn_result *partner = NULL;
  if (!lanes->doubled || !is_plain_store(result)) return NULL;
  CINN_EACH (other, lanes->body->results) {
    if (other == result || info[other->node->id].buffer != info[result->node->id].buffer) continue;
    if (other->offset == result->offset) return NULL;
    if (other->offset != other_parity(lanes, result->offset)) continue;
    if (partner || !is_plain_store(other)) return NULL;
    partner = other;
  }
  return partner && alternates(lanes, lanes->doubled, result->offset) ? partner : NULL;
}

static void find_pairs(cinn_lanes *lanes) {
  const cinn_body *body = lanes->body;
  lanes->doubled = CINN_NEW(body->lowering->context, cinn_lanes);
  *lanes->doubled = (cinn_lanes){.body = body, .count = 2 * lanes->count, .may_assume = true};
  CINN_EACH (value, body->values)
    if ((*value)->kind == CINN_VALUE_LOAD) is_paired_load(lanes, *value);
  CINN_EACH (result, body->results) cinn_lanes_partner(lanes, result);
  lanes->doubled->may_assume = false;
}

cinn_walk cinn_lanes_load_walk(const cinn_lanes *lanes, const cinn_value *load) {
  if (is_paired_load(lanes, load)) return CINN_WALK_PAIRED;
  cinn_walk own = cinn_lanes_walk(lanes, load->dim);
  if (!load->operands[0] || lanes->uniform[load->operands[0]->id]) return own;
  return own == CINN_WALK_ALIGNED ? CINN_WALK_CONSECUTIVE : own == CINN_WALK_UNIFORM ? CINN_WALK_SCATTERED : own;
}

cinn_walk cinn_lanes_store_walk(const cinn_lanes *lanes, const cinn_result *result) {
  if (cinn_lanes_partner(lanes, result)) return CINN_WALK_PAIRED;
  cinn_walk own = cinn_lanes_walk(lanes, result->offset);
  bool moves = lanes->count > 1 && (!result->per_row || lanes->loop != CINN_LOOP_INNER);
  if (result->node->op != CINN_OP_SCATTER || !moves) return own;
  const cinn_value *when = result->value->operands[1];
  if (own == CINN_WALK_UNIFORM || result->value->op != CINN_OP_SCATTER) return CINN_WALK_SCATTERED;
  return own == CINN_WALK_ALIGNED && when && !lanes->uniform[when->id] ? CINN_WALK_CONSECUTIVE : own;
}

bool cinn_lanes_are_wide(const cinn_lanes *lanes) {
  bool wide = true;
  CINN_EACH (value, lanes->body->values)
    wide &= !(*value)->streamed || cinn_lanes_load_walk(lanes, *value) <= CINN_WALK_ALIGNED;
  CINN_EACH (result, lanes->body->results) wide &= cinn_lanes_store_walk(lanes, result) <= CINN_WALK_ALIGNED;
  return wide;
}

int cinn_lanes_for(const cinn_body *body, int loop, int most) {
  int64_t widest = 0, widest_of_all = 0;
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    if (value->kind != CINN_VALUE_LOAD || !(value->dim->loops >> loop & 1)) continue;
    widest_of_all = cinn_max(widest_of_all, cinn_type_bytes(value->type));
    if (value->streamed) widest = cinn_max(widest, cinn_type_bytes(value->type));
  }
  CINN_EACH (result, body->results)
    if (!result->per_row && result->offset->loops) widest = cinn_max(widest, cinn_type_bytes(result->node->type));
  if (!widest) widest = widest_of_all;
  return widest ? (int)cinn_min(most, cinn_target_of(body)->vector_bytes / widest) : 1;
}
