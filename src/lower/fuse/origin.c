// Where a group comes from, for people.
#include "lower/fuse/body.h"
#include "lower/plan/names.h"

const char *cinn_group_origin(cinn_context *context, const cinn_group *group) {
  const cinn_source *source = group->leader->at.source;
  int first = INT32_MAX, last = 0;
  bool seen[CINN_OP_COUNT] = {0};
  cinn_text ops = {0};
  CINN_EACH (item, group->body->visited) {
    const cinn_node *node = *item;
    if (!node->operand_count || node->op == CINN_OP_RESHAPE) continue;
    if (node->at.line && node->at.line < first) first = node->at.line;
    if (node->at.line > last) last = node->at.line;
    if (!seen[node->op]) cinn_append(context, &ops, ops.length ? ", %s" : "%s", cinn_ops[node->op].name);
    seen[node->op] = true;
  }
  const char *lines = !last           ? ""
                      : first == last ? cinn_format(context, ":%d", last)
                                      : cinn_format(context, ":%d-%d", first, last);
  const char *file = source ? source->name : "graph";
  for (const char *c = file; *c; c++)
    if (*c == '/') file = c + 1; // so that a kernel's text does not depend on where its file lies
  return cinn_printable(context, cinn_format(context, "%s%s: %s", file, lines, ops.length ? ops.chars : "copy"));
}
