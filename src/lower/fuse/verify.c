#include "lower/plan/verify.h"

#include "lower/fuse/body.h"

#define REQUIRE(holds, invariant) CINN_RULE(lowering->context, "a group", holds, invariant)

void cinn_verify_groups(const cinn_lowering *lowering) {
  bool *computed = CINN_ARRAY(lowering->context, bool, (size_t)lowering->nodes.count);
  CINN_EACH (group, lowering->groups) {
    const cinn_body *body = (*group)->body;
    for (int id = 0; id < body->values.count; id++) {
      const cinn_value *value = body->values.items[id];
      REQUIRE(value->id == id, "values are numbered in order");
      CINN_EACH (input, value->inputs)
        REQUIRE((*input)->id < id && body->values.items[(*input)->id] == *input, "a value follows its inputs");
      if (value->kind == CINN_VALUE_LOAD)
        REQUIRE(cinn_is_given(value->node) || computed[value->node->id],
                "it loads only what earlier groups have computed");
    }
    CINN_EACH (member, (*group)->members) {
      REQUIRE(lowering->info[(*member)->id].group == *group && !computed[(*member)->id], "each root is in one group");
      computed[(*member)->id] = true;
    }
  }
  CINN_EACH (node, lowering->nodes)
    REQUIRE(computed[(*node)->id] == lowering->info[(*node)->id].is_root, "each root is in one group");
}
