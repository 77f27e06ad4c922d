// Putting groups in an order in which they can run. No recursion, since a model may be deep.
#include "lower/fuse/body.h"

enum { UNSEEN, WAITING, PLACED };

typedef struct visit {
  cinn_group *group;
  int next; // among its body's values, and then its `follows`
} visit;

// NULL where that place names no other group.
static cinn_group *earlier_at(const cinn_lowering *lowering, visit at) {
  int count = at.group->body->values.count;
  const cinn_value *value = at.next < count ? at.group->body->values.items[at.next] : NULL;
  cinn_group *earlier = !value                           ? at.group->follows.items[at.next - count]
                        : value->kind == CINN_VALUE_LOAD ? lowering->info[value->node->id].group
                                                         : NULL;
  return earlier == at.group ? NULL : earlier;
}

static cinn_group *next_earlier(const cinn_lowering *lowering, visit *at) {
  while (at->next < at->group->body->values.count + at->group->follows.count) {
    cinn_group *earlier = earlier_at(lowering, *at);
    at->next++;
    if (earlier && earlier->mark != PLACED) return earlier;
  }
  return NULL;
}

bool cinn_order_groups(cinn_lowering *lowering) {
  cinn_context *context = lowering->context;
  __typeof__(lowering->groups) groups = lowering->groups;
  lowering->groups = (__typeof__(groups)){0};
  CINN_EACH (group, groups) (*group)->mark = (*group)->members.count ? UNSEEN : PLACED;
  CINN_VECTOR(visit) path = {0};
  CINN_EACH (group, groups) {
    if ((*group)->mark == UNSEEN) CINN_PUSH(context, path, (visit){*group, 0});
    while (path.count) {
      visit *last = &path.items[path.count - 1];
      last->group->mark = WAITING;
      cinn_group *earlier = next_earlier(lowering, last);
      if (earlier && earlier->mark == WAITING) return false;
      if (earlier) {
        CINN_PUSH(context, path, (visit){earlier, 0});
        continue;
      }
      last->group->mark = PLACED;
      CINN_PUSH(context, lowering->groups, last->group);
      path.count--;
    }
  }
  return true;
}

bool cinn_group_is_made_of(const cinn_group *group, int flags) {
  bool plain = !group->body->lowering->info[group->leader->id].alone && group->body->results.count;
  CINN_EACH (member, group->members) plain &= cinn_op_has((*member)->op, flags);
  return plain;
}

bool cinn_is_pointwise(const cinn_group *group) {
  return cinn_group_is_made_of(group, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT);
}

// A level is more than those of all the groups that must run before. Other groups than pointwise ones move past none.
void cinn_gather_independent_groups(cinn_lowering *lowering) {
  int floor = 0, top = 0, count = lowering->groups.count;
  int *starts = CINN_ARRAY(lowering->context, int, (size_t)count + 2);
  CINN_EACH (item, lowering->groups) {
    cinn_group *group = *item;
    int level = cinn_is_pointwise(group) ? floor : top;
    for (visit at = {group, 0}; at.next < group->body->values.count + group->follows.count; at.next++) {
      const cinn_group *earlier = earlier_at(lowering, at);
      if (earlier && earlier->mark > level) level = earlier->mark;
    }
    group->mark = ++level;
    starts[level + 1]++;
    if (level > top) top = level;
    if (!cinn_is_pointwise(group)) floor = level;
  }
  for (int level = 1; level <= top; level++) starts[level] += starts[level - 1];
  cinn_group **before = cinn_copy(lowering->context, lowering->groups.items, (size_t)count, sizeof(cinn_group *));
  for (int i = 0; i < count; i++) lowering->groups.items[starts[before[i]->mark]++] = before[i];
}
