// Writes out all that host.c reads from a plan. Every list starts with its length, so no two plans write the same.
#include "codegen/llvm/host.h"

typedef struct writer {
  cinn_context *context;
  CINN_VECTOR(int64_t) words;
  cinn_map seen;
} writer;

static void put(writer *out, int64_t word) { CINN_PUSH(out->context, out->words, word); }

// Shared things are written in full once, and then by the place where they were.
static bool put_reference(writer *out, const void *thing) {
  const int *place = thing ? cinn_map_get(&out->seen, (const void *)&thing, sizeof thing) : NULL;
  put(out, !thing ? -1 : place ? *place : -2);
  if (!thing || place) return false;
  cinn_map_put(out->context, &out->seen, (const void *)&thing, sizeof thing,
               cinn_copy(out->context, &out->words.count, 1, sizeof out->words.count));
  return true;
}

static void put_dim(writer *out, cinn_dim dim) {
  if (!put_reference(out, dim)) return;
  put(out, dim->constant);
  put(out, dim->term_count);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    put(out, term->coefficient);
    put(out, term->monomial->degree);
    for (int i = 0; i < term->monomial->degree; i++) {
      const cinn_atom *atom = term->monomial->atoms[i];
      if (!put_reference(out, atom)) continue;
      put(out, atom->kind);
      put_dim(out, atom->left);
      put_dim(out, atom->right);
    }
  }
}

static void put_dims(writer *out, const cinn_dim *dims, int count) {
  put(out, count);
  for (int i = 0; i < count; i++) put_dim(out, dims[i]);
}

static void put_buffers(writer *out, cinn_buffer *const *buffers, int count) {
  put(out, count);
  for (int i = 0; i < count; i++) {
    if (!put_reference(out, buffers[i])) continue;
    put(out, buffers[i]->kind);
    put(out, buffers[i]->index);
    put_dim(out, buffers[i]->address);
    put_dim(out, buffers[i]->offset);
  }
}

static void put_bindings(writer *out, const cinn_binding *bindings, int count) {
  put(out, count);
  for (int i = 0; i < count; i++) {
    put_dim(out, bindings[i].symbol);
    put_dim(out, bindings[i].value);
  }
}

static void put_graph(writer *out, const cinn_graph *graph) {
  put(out, graph->parameters.count);
  CINN_EACH (parameter, graph->parameters) put_dims(out, parameter->given.dims, parameter->given.rank);
  put_bindings(out, graph->bindings.items, graph->bindings.count);
  put(out, graph->conditions.count);
  CINN_EACH (condition, graph->conditions) {
    put_dim(out, condition->left);
    put(out, condition->relation);
    put_dim(out, condition->right);
  }
  put(out, graph->outputs.count);
  CINN_EACH (output, graph->outputs) put_dims(out, output->node->shape.dims, output->node->shape.rank);
}

static void put_launch(writer *out, const cinn_plan *plan, const cinn_launch *launch) {
  put(out, launch->variant);
  put(out, launch->wide_variant);
  put_dims(out, launch->grid, CINN_COUNT(launch->grid));
  put_dims(out, launch->block, CINN_COUNT(launch->block));
  put_dims(out, launch->settings, CINN_SETTING_COUNT);
  const cinn_signature *signature = plan->variants.items[launch->variant].signature;
  if (!put_reference(out, signature)) return;
  put_buffers(out, signature->buffers.items, signature->buffers.count);
  put(out, signature->sizes.count);
  CINN_EACH (size, signature->sizes) put_dim(out, size->value);
  put_dims(out, signature->divisors.items, signature->divisors.count);
}

static void put_step(writer *out, const cinn_plan *plan, const cinn_step *step) {
  put_dim(out, step->work);
  put_dim(out, step->largest_index);
  put(out, step->choices.count);
  CINN_EACH (choice, step->choices) {
    put(out, choice->tests.count);
    CINN_EACH (test, choice->tests) {
      put_dim(out, test->value);
      put(out, test->multiple);
    }
    put(out, choice->launches.count);
    CINN_EACH (launch, choice->launches) put_launch(out, plan, launch);
  }
}

cinn_bytes cinn_host_fingerprint(cinn_context *context, const cinn_plan *plan) {
  writer out = {.context = context};
  put(&out, plan->options.target.kind);
  put_graph(&out, plan->graph);
  cinn_stride_symbols strides = cinn_plan_strides(context, plan);
  put_dims(&out, strides.items, strides.count);
  put_dim(&out, plan->processors);
  put_bindings(&out, plan->offsets.items, plan->offsets.count);
  put_dim(&out, plan->workspace_bytes);
  put_dims(&out, plan->checked_sizes.items, plan->checked_sizes.count);
  put_buffers(&out, plan->buffers.items, plan->buffers.count);
  put(&out, plan->steps.count);
  CINN_EACH (step, plan->steps) put_step(&out, plan, step);
  return (cinn_bytes){(const unsigned char *)out.words.items, (size_t)out.words.count * sizeof(int64_t)};
}
