// Describing a plan to the recordings that remember its launches.
#include "api/plans/planner.h"
#include "base/arithmetic.h"
#include "runtime/run/recording.h"

static int source_of(const cinn_plan *plan, const cinn_buffer *buffer) {
  switch (buffer->kind) {
  case CINN_BUFFER_PARAMETER:
  case CINN_BUFFER_SCALAR: return buffer->index;
  case CINN_BUFFER_OUTPUT: return plan->graph->parameters.count + buffer->index;
  case CINN_BUFFER_WORKSPACE: return CINN_SLOT_IN_WORKSPACE;
  case CINN_BUFFER_FAULT: return CINN_SLOT_IS_FAULT;
  default: return CINN_SLOT_IS_FIXED;
  }
}

// The low bits of an address that a plan may look at.
static uint64_t tested_bits(const cinn_plan *plan) {
  uint64_t bits = CINN_BUFFER_ALIGNMENT - 1;
  CINN_EACH (step, plan->steps)
    CINN_EACH (choice, step->choices)
      CINN_EACH (test, choice->tests)
        if (test->multiple) bits |= (uint64_t)(test->multiple & -test->multiple) - 1;
  return bits;
}

static void count_step(const cinn_plan *plan, const cinn_step *step, cinn_recording_form *form) {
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

void cinn_entry_keep_recordings(cinn_context *context, cinn_entry *entry) {
  cinn_routine *routine = &entry->routine;
  if (routine->executable.recordings) return;
  const cinn_plan *plan = entry->lowered.plan;
  cinn_recording_form form = {.given_count = routine->given_count,
                              .output_size_count = routine->output_size_count,
                              .argument_count = plan->graph->parameters.count + routine->output_count};
  for (int i = 0; routine->layout != CINN_VIEWS_NONE && i < form.argument_count; i++)
    form.stride_count += routine->ports[i].rank;
  CINN_EACH (step, plan->steps) count_step(plan, step, &form);
  uint64_t *masks = CINN_ARRAY(context, uint64_t, form.argument_count);
  uint64_t tested = tested_bits(plan);
  cinn_map by_address = {0};
  CINN_EACH (buffer, plan->buffers) {
    if (!(*buffer)->address) continue;
    masks[source_of(plan, *buffer)] = tested;
    cinn_map_put(context, &by_address, (const void *)&(*buffer)->address, sizeof(cinn_dim), *buffer);
  }
  const int **sources = CINN_ARRAY(context, const int *, plan->variants.count);
  for (int i = 0; i < plan->variants.count; i++) {
    const cinn_signature *signature = plan->variants.items[i].signature;
    int *own = CINN_ARRAY(context, int, cinn_first_divisor_slot(signature));
    sources[i] = own;
    CINN_EACH (buffer, signature->buffers) *own++ = source_of(plan, *buffer);
    CINN_EACH (size, signature->sizes) {
      const cinn_buffer *addressed = cinn_map_get(&by_address, (const void *)&size->value, sizeof(cinn_dim));
      *own++ = addressed ? source_of(plan, addressed) : CINN_SLOT_IS_FIXED;
    }
  }
  form.alignment_masks = masks;
  form.sources = sources;
  cinn_jit *jit = entry->planner->jit;
  if (jit->compiler.options.static_after && cinn_is_gpu(jit->function.device)) {
    cinn_static_kernels_open(context, jit);
    form.on_repeat = cinn_static_kernels_ask;
    form.owner = entry;
    form.wanted_uses = jit->compiler.options.static_after;
  }
  routine->executable.recordings = cinn_recordings_new(jit->function.device, &form, &entry->other_bytes);
  if (!routine->executable.recordings) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
}
