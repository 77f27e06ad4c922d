// Describing a plan to the scripts that remember its launches.
#include "base/arithmetic.h"
#include "jit/function.h"
#include "runtime/script.h"

static int source_of(const cinn_plan *plan, const cinn_buffer *buffer) {
  switch (buffer->kind) {
  case CINN_BUFFER_PARAMETER:
  case CINN_BUFFER_SCALAR: return buffer->index;
  case CINN_BUFFER_OUTPUT: return plan->graph->parameters.count + buffer->index;
  case CINN_BUFFER_WORKSPACE: return CINN_SLOT_IN_WORKSPACE;
  default: return CINN_SLOT_IS_FIXED;
  }
}

static int source_of_size(const cinn_plan *plan, cinn_dim size) {
  if (plan->options.target == CINN_TARGET_CPU)
    CINN_EACH (buffer, plan->buffers)
      if ((*buffer)->address == size) return source_of(plan, *buffer);
  return CINN_SLOT_IS_FIXED;
}

// The low bits of an address that some test may look at.
static uint64_t tested_bits(const cinn_plan *plan) {
  uint64_t bits = 0;
  CINN_EACH (step, plan->steps)
    CINN_EACH (choice, step->choices)
      CINN_EACH (test, choice->tests)
        if (test->multiple) bits |= (uint64_t)(test->multiple & -test->multiple) - 1;
  return bits;
}

static void count_step(const cinn_plan *plan, const cinn_step *step, cinn_script_form *form) {
  int64_t most_launches = 0, most_slots = 0;
  CINN_EACH (choice, step->choices) {
    int slots = 0;
    CINN_EACH (launch, choice->launches) {
      const cinn_signature *signature = plan->variants.items[launch->variant].signature;
      slots += cinn_first_setting_slot(signature) + CINN_SETTING_COUNT;
    }
    most_launches = cinn_max(most_launches, choice->launches.count);
    most_slots = cinn_max(most_slots, slots);
  }
  form->most_launches += (int)most_launches;
  form->most_slots += (int)most_slots;
}

void cinn_entry_keep_scripts(cinn_context *context, cinn_entry *entry) {
  if (entry->executable.scripts) return;
  const cinn_plan *plan = entry->plan;
  cinn_script_form form = {.given_count = entry->given_count,
                           .output_size_count = entry->output_size_count,
                           .argument_count = plan->graph->parameters.count + entry->output_count};
  for (int i = 0; entry->layout != CINN_LAYOUT_DENSE && i < form.argument_count; i++) {
    int output = i - plan->graph->parameters.count;
    form.stride_count += output < 0 ? entry->inputs[i].rank : entry->outputs[output].rank;
  }
  CINN_EACH (step, plan->steps) count_step(plan, step, &form);
  uint64_t *masks = CINN_ARRAY(context, uint64_t, form.argument_count);
  uint64_t tested = tested_bits(plan);
  CINN_EACH (buffer, plan->buffers)
    if ((*buffer)->address) masks[source_of(plan, *buffer)] = tested;
  const int **sources = CINN_ARRAY(context, const int *, plan->variants.count);
  for (int i = 0; i < plan->variants.count; i++) {
    const cinn_signature *signature = plan->variants.items[i].signature;
    int *own = CINN_ARRAY(context, int, cinn_first_divisor_slot(signature));
    sources[i] = own;
    CINN_EACH (buffer, signature->buffers) *own++ = source_of(plan, *buffer);
    CINN_EACH (size, signature->sizes) *own++ = source_of_size(plan, size->value);
  }
  form.alignment_masks = masks;
  form.sources = sources;
  entry->executable.scripts = cinn_scripts_new(&form);
  if (!entry->executable.scripts) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
}
