// A plan as text, for people.
#include "lower/fuse/body.h"
#include "lower/plan/names.h"

#include <inttypes.h>

static void print_buffer(cinn_context *context, cinn_text *text, const char *verb, const cinn_buffer *buffer) {
  cinn_append(context, text, "  %s %s: %s[%s]%s\n", verb, cinn_printable(context, buffer->name),
              cinn_type_name(buffer->type), cinn_printable(context, cinn_dim_text(context, buffer->elements)),
              buffer->kind == CINN_BUFFER_WORKSPACE ? " in the workspace" : "");
}

static void print_step(const cinn_plan *plan, cinn_text *text, const cinn_step *step) {
  cinn_context *context = plan->graph->context;
  const cinn_body *body = step->group->body;
  cinn_append(context, text, "group %d  # %s\n", (int)(step - plan->steps.items),
              cinn_group_origin(context, step->group));
  CINN_EACH (node, body->visited) {
    bool is_read = false;
    CINN_EACH (value, body->values) is_read |= (*value)->kind == CINN_VALUE_LOAD && (*value)->node == *node;
    if (is_read) print_buffer(context, text, "reads", cinn_buffer_of(body, (*node)));
  }
  CINN_EACH (result, body->results) print_buffer(context, text, "writes", cinn_buffer_of(body, result->node));
  CINN_EACH (choice, step->choices) {
    cinn_append(context, text, "  choice: %s\n", cinn_printable(context, choice->summary));
    CINN_EACH (test, choice->tests) {
      const char *value = cinn_printable(context, cinn_dim_text(context, test->value));
      cinn_append(context, text, test == choice->tests.items ? "    if " : ", ");
      if (test->multiple)
        cinn_append(context, text, "%" PRId64 " divides %s", test->multiple, value);
      else
        cinn_append(context, text, "%s >= 0", value);
    }
    if (choice->tests.count) cinn_append(context, text, "\n");
    CINN_EACH (scratch, choice->scratch)
      cinn_append(context, text, "    needs scratch: %s[%s]\n", cinn_type_name(scratch->buffer->type),
                  cinn_printable(context, cinn_dim_text(context, scratch->elements)));
    CINN_EACH (launch, choice->launches)
      cinn_append(context, text, "    runs %s\n", plan->variants.items[launch->variant].name);
  }
}

const char *cinn_plan_text(const cinn_plan *plan) {
  cinn_text text = {0};
  CINN_EACH (step, plan->steps) print_step(plan, &text, step);
  return cinn_text_chars(&text);
}

static const char *workspace_by_offsets(cinn_context *context, const cinn_plan *plan) {
  cinn_text text = {0};
  cinn_append(context, &text, "%s", cinn_dim_text(context, plan->workspace_bytes));
  CINN_EACH (offset, plan->offsets)
    cinn_append(context, &text, "%s%s = %s", offset == plan->offsets.items ? " (where " : ", ",
                cinn_dim_text(context, offset->symbol), cinn_dim_text(context, offset->value));
  if (plan->offsets.count) cinn_append(context, &text, ")");
  return cinn_text_chars(&text);
}

// Buffers that share memory have one offset, and count as the largest of them. A long sum is given as it is laid out.
const char *cinn_workspace_text(cinn_context *context, const cinn_plan *plan) {
  enum { LONGEST_SUM = 64 }; // in atoms
  cinn_dims *dims = plan->graph->dims;
  cinn_dim total = cinn_dim_constant(dims, 0);
  cinn_map largest = {0};
  bool has_scratch = false;
  CINN_EACH (item, plan->buffers) {
    const cinn_buffer *buffer = *item;
    has_scratch |= buffer->is_scratch;
    if (buffer->kind != CINN_BUFFER_WORKSPACE || buffer->is_scratch) continue;
    cinn_dim bytes = cinn_dim_scale(dims, buffer->elements, cinn_type_bytes(buffer->type));
    cinn_dim before = cinn_map_get(&largest, &buffer->offset->id, sizeof(int));
    if (before) bytes = cinn_dim_max(dims, before, bytes);
    total = cinn_dim_add(dims, before ? cinn_dim_sub(dims, total, before) : total, bytes);
    if (total->parts > LONGEST_SUM) return workspace_by_offsets(context, plan);
    cinn_map_put(context, &largest, &buffer->offset->id, sizeof(int), (void *)bytes);
  }
  return cinn_format(context, "%s%s", cinn_dim_text(context, total),
                     has_scratch ? " (and scratch, at the sizes whose choices need it)" : "");
}
