#include "lower/schedule/ordered.h"

const cinn_value *cinn_ordered_value(const cinn_body *body) {
  CINN_EACH (value, body->values)
    if ((*value)->kind == CINN_VALUE_ORDERED) return *value;
  return NULL;
}

cinn_site cinn_ordered_site(const cinn_site *line, cinn_ref position) {
  cinn_site site = cinn_site_enter(line);
  site.indices[CINN_LOOP_INNER] = cinn_named(position, "i");
  return site;
}

static bool follows_order(const cinn_value *value, const cinn_value *ordered, bool *seen) {
  if (value == ordered) return true;
  if (seen[value->id]) return false;
  seen[value->id] = true;
  CINN_EACH (input, value->inputs)
    if (follows_order(*input, ordered, seen)) return true;
  return false;
}

cinn_ref cinn_ordered_input(cinn_site *site) {
  const cinn_value *ordered = cinn_ordered_value(site->body);
  CINN_EACH (check, site->body->checks) {
    bool *seen = CINN_ARRAY(site->builder->context, bool, (size_t)site->body->values.count);
    if (!follows_order(*check, ordered, seen)) cinn_site_value(site, *check);
  }
  cinn_ref x = cinn_site_value(site, ordered->operands[0]);
  return cinn_do_spread(site->builder, cinn_do_cast(site->builder, x, x->type), site->lanes->count);
}

void cinn_ordered_store(cinn_site *site, cinn_ref value) {
  const cinn_value *ordered = cinn_ordered_value(site->body);
  site->values[ordered->id] = cinn_named(cinn_do_cast(site->builder, value, ordered->type), ordered->name);
  if (ordered->op != CINN_OP_ARGSORT) // a sort's checks all belong to its keys
    CINN_EACH (check, site->body->checks) cinn_site_value(site, *check);
  CINN_EACH (result, site->body->results) cinn_site_value(site, result->value);
  CINN_EACH (result, site->body->results) cinn_site_store(site, result);
}

cinn_op cinn_scan_op(const cinn_body *body) {
  return body->group->leader->op == CINN_OP_RUNNING_SUM ? CINN_OP_ADD : CINN_OP_MUL;
}

cinn_type cinn_scan_total_type(const cinn_body *body) {
  cinn_type type = cinn_ordered_value(body)->type;
  return cinn_is_float(type) ? CINN_TYPE_F64 : type;
}

cinn_ref cinn_scan_identity(const cinn_site *site, cinn_type type) {
  bool adds = cinn_scan_op(site->body) == CINN_OP_ADD;
  if (adds && cinn_is_float(type)) return cinn_do_constant(site->builder, type, (cinn_scalar){.real = -0.0});
  return cinn_do_number(site->builder, type, !adds);
}

cinn_ref cinn_scan_variable(const cinn_site *site, const char *name, cinn_type type, int lanes) {
  return cinn_do_start(site->builder, name, cinn_do_spread(site->builder, cinn_scan_identity(site, type), lanes));
}

cinn_ref cinn_scan_add(const cinn_site *site, cinn_ref variable, cinn_ref x) {
  cinn_builder *b = site->builder;
  x = cinn_do_cast(b, x, variable->type);
  cinn_ref total = (x->lanes > variable->lanes ? cinn_do_fold : cinn_do_op)(b, cinn_scan_op(site->body),
                                                                            cinn_do_get(b, variable, NULL), x);
  cinn_do_set(b, variable, NULL, total);
  return total;
}

cinn_dim cinn_sort_wanted(const cinn_body *body) {
  const cinn_lowering *lowering = body->lowering;
  const cinn_node *sort = body->group->leader;
  cinn_dim all = body->extents[CINN_LOOP_INNER], wanted = cinn_dim_constant(lowering->dims, 0);
  if (lowering->info[sort->id].buffer->kind != CINN_BUFFER_WORKSPACE) return all;
  CINN_EACH (item, lowering->nodes) {
    const cinn_node *user = *item;
    for (int i = 0; i < user->operand_count; i++) {
      if (user->operands[i] != sort) continue;
      if (user->op != CINN_OP_SLICE || sort->axes != 1U << user->slice.axis || user->slice.step != 1) return all;
      cinn_dim end = cinn_dim_add(lowering->dims, user->slice.start, user->shape.dims[user->slice.axis]);
      wanted = cinn_dim_max(lowering->dims, wanted, end);
    }
  }
  return cinn_dim_min(lowering->dims, wanted, all);
}

cinn_type cinn_sort_key_type(const cinn_body *body) {
  cinn_type type = body->group->leader->operands[0]->type;
  return cinn_type_bytes(type) < 4 ? CINN_TYPE_I32 : type;
}

cinn_pair cinn_pair_load(const cinn_site *site, cinn_pair memory, cinn_ref offset, cinn_type position_type) {
  cinn_ref key = cinn_do_load(site->builder, cinn_at(memory.key, offset), cinn_sort_key_type(site->body));
  return (cinn_pair){key, cinn_do_load(site->builder, cinn_at(memory.position, offset), position_type)};
}

void cinn_pair_store(const cinn_site *site, cinn_pair memory, cinn_ref offset, cinn_type position_type, cinn_pair x) {
  cinn_do_store(site->builder, cinn_at(memory.key, offset), cinn_sort_key_type(site->body), x.key);
  cinn_do_store(site->builder, cinn_at(memory.position, offset), position_type, x.position);
}
