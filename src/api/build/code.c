// All the code of one plan, from the disk cache or compiled in parallel.
#include "api/build/build.h"

static cinn_variant_list reachable_variants(cinn_context *context, const cinn_plan *plan) {
  bool *reached = CINN_ARRAY(context, bool, plan->variants.count);
  CINN_EACH (step, plan->steps) {
    bool may_be_wide = plan->options.target.kind == CINN_TARGET_GPU &&
                       cinn_dim_range(step->largest_index).high > CINN_LARGEST_NARROW_INDEX;
    CINN_EACH (choice, step->choices)
      CINN_EACH (launch, choice->launches) {
        reached[launch->variant] = true;
        if (may_be_wide) reached[launch->wide_variant] = true;
      }
  }
  cinn_variant_list variants = {0};
  for (int i = 0; i < plan->variants.count; i++)
    if (reached[i] && !plan->variants.items[i].library_call) CINN_PUSH(context, variants, i);
  return variants;
}

// One part of each code, by variant.
static cinn_aot_code gather(cinn_context *context, const cinn_plan *plan, cinn_variant_list variants,
                            const cinn_code *code, int architecture, bool is_ptx) {
  cinn_bytes *kernels = CINN_ARRAY(context, cinn_bytes, plan->variants.count);
  CINN_EACH (variant, variants) {
    kernels[*variant] = code++->item.parts[is_ptx];
    if (!kernels[*variant].size)
      cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "this NVRTC makes no code for sm_%d", architecture);
  }
  return (cinn_aot_code){architecture, is_ptx, kernels};
}

void cinn_build_code(cinn_context *context, cinn_entry *entry, cinn_architecture_list architectures,
                     cinn_aot_plan *built) {
  cinn_compiler *compiler = &entry->planner->jit->compiler;
  const cinn_plan *plan = entry->lowered.plan;
  cinn_variant_list reachable = reachable_variants(context, plan);
  cinn_variant_list variants = cinn_variants_distinct(context, compiler, &entry->lowered, reachable);
  int *originals = CINN_ARRAY(context, int, plan->variants.count);
  for (int i = 0; i < plan->variants.count; i++) originals[i] = -1;
  CINN_EACH (variant, reachable) originals[*variant] = cinn_original_of(&entry->lowered, *variant);
  built->originals = originals;
  built->graph = plan->graph;
  cinn_code *host = CINN_NEW(context, cinn_code);
  host->plan = plan;
  cinn_code_make_all(context, compiler, host, 1);
  built->host = host->item.parts[0];
  for (int i = 0; i < (compiler->processor ? 1 : architectures.count); i++) {
    cinn_code_options options = {.architecture = compiler->processor ? 0 : architectures.items[i]};
    const cinn_code *codes = cinn_variants_compile(context, compiler, &entry->lowered, variants, options);
    CINN_PUSH(context, built->code, gather(context, plan, variants, codes, options.architecture, false));
    if (i == 0 && !compiler->processor)
      CINN_PUSH(context, built->code, gather(context, plan, variants, codes, options.architecture, true));
  }
}
