// Putting groups in an order in which they can run. No recursion, since a model may be deep.
#include "lower/fuse/body.h"

enum { UNSEEN, WAITING, PLACED };

typedef struct visit {
  cinn_group *group;
  int next; // among its body's values, and then its `follows`
} visit;

static cinn_group *next_earlier(const cinn_lowering *lowering, visit *at) {
  const cinn_group *group = at->group;
  for (int count = group->body->values.count; at->next < count + group->follows.count;) {
    int i = at->next++;
    const cinn_value *value = i < count ? group->body->values.items[i] : NULL;
    cinn_group *earlier = !value                           ? group->follows.items[i - count]
                          : value->kind == CINN_VALUE_LOAD ? lowering->info[value->node->id].group
                                                           : NULL;
    if (earlier && earlier != group && earlier->mark != PLACED) return earlier;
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
