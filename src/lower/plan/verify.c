#include "lower/plan/verify.h"

#include <stdlib.h>

#define REQUIRE(holds, invariant) CINN_RULE(context, subject, holds, invariant)

bool cinn_verifies(void) {
  const char *value = secure_getenv("CINN_VERIFY");
  return value && *value && *value != '0';
}

void cinn_verify_graph(const cinn_graph *graph) {
  cinn_context *context = graph->context;
  const char *subject = "a rewritten graph";
  for (int id = 0; id < graph->nodes.count; id++) {
    const cinn_node *node = graph->nodes.items[id];
    REQUIRE(node->id == id, "nodes are numbered in order");
    for (cinn_node **x = node->operands; x < node->operands + node->operand_count; x++)
      REQUIRE((*x)->id < id && graph->nodes.items[(*x)->id] == *x, "a node follows its operands");
    REQUIRE(node->op != CINN_OP_MATMUL || node->product, "each product is given to tiles or a library");
  }
}

static void verify_launch(const cinn_plan *plan, const cinn_launch *launch) {
  cinn_context *context = plan->graph->context;
  const char *subject = "a launch";
  REQUIRE((unsigned)launch->variant < (unsigned)plan->variants.count &&
              (unsigned)launch->wide_variant < (unsigned)plan->variants.count,
          "its variants exist");
  const cinn_variant *variant = &plan->variants.items[launch->variant],
                     *wide = &plan->variants.items[launch->wide_variant];
  REQUIRE(variant->library_call || (wide->wide && wide->signature == variant->signature),
          "its wide variant takes the same slots");
  uint32_t loops = 0;
  for (int i = 0; i < 2; i++) loops |= launch->grid[i]->loops | launch->block[i]->loops;
  for (int i = 0; i < CINN_SETTING_COUNT; i++) loops |= launch->settings[i]->loops;
  CINN_EACH (size, variant->signature->sizes) loops |= size->value->loops;
  CINN_EACH (divisor, variant->signature->divisors) loops |= (*divisor)->loops;
  REQUIRE(!loops, "the host needs no index of a kernel's loops");
}

// Dividing may prove a size to be 0 that does not look it.
static bool takes_no_room(cinn_dims *dims, const cinn_buffer *buffer) {
  cinn_dim bytes = cinn_dim_scale(dims, buffer->elements, cinn_type_bytes(buffer->type));
  return cinn_dim_is(cinn_dim_ceil_div(dims, bytes, cinn_dim_constant(dims, CINN_BUFFER_ALIGNMENT)), 0);
}

// Buffers that share memory have one offset. Going through the steps, each takes it over for good from the one before.
static void verify_tenants(const cinn_plan *plan, const cinn_signature *signature, const cinn_step *step,
                           cinn_map *tenants, cinn_map *last_steps) {
  cinn_context *context = plan->graph->context;
  CINN_EACH (item, signature->buffers) {
    cinn_buffer *buffer = *item;
    const char *subject = buffer->name;
    REQUIRE(buffer->elements && buffer->offset, "each buffer has a size and a place");
    if (buffer->kind != CINN_BUFFER_WORKSPACE || takes_no_room(plan->graph->dims, buffer)) continue;
    const cinn_buffer *tenant = cinn_map_get(tenants, &buffer->offset->id, sizeof(int));
    bool is_new = !cinn_map_get(last_steps, &buffer->index, sizeof(int));
    REQUIRE(!tenant || tenant == buffer || (is_new && cinn_map_get(last_steps, &tenant->index, sizeof(int)) != step),
            "buffers that share memory are not live together");
    cinn_map_put(context, tenants, &buffer->offset->id, sizeof(int), buffer);
    cinn_map_put(context, last_steps, &buffer->index, sizeof(int), (void *)step);
  }
}

void cinn_verify_plan(const cinn_plan *plan) {
  cinn_context *context = plan->graph->context;
  const char *subject = "a step";
  cinn_map tenants = {0}, last_steps = {0};
  CINN_EACH (step, plan->steps) {
    REQUIRE(step->choices.count, "it has a choice");
    CINN_EACH (choice, step->choices) {
      REQUIRE(!choice->tests.count == (choice == &step->choices.items[step->choices.count - 1]),
              "its last choice, and no other, has no tests");
      CINN_EACH (test, choice->tests)
        REQUIRE(!test->value->loops && test->multiple >= 0, "the host can evaluate its tests");
      CINN_EACH (scratch, choice->scratch) REQUIRE(scratch->buffer->is_scratch, "its scratch holds no tensor");
      CINN_EACH (launch, choice->launches) {
        verify_launch(plan, launch);
        verify_tenants(plan, plan->variants.items[launch->variant].signature, step, &tenants, &last_steps);
      }
    }
  }
}
