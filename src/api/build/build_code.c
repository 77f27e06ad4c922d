// All the code of one plan, from the disk cache or compiled in parallel.
#include "api/build/build.h"
#include "codegen/llvm/host.h"

#include <string.h>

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

static void add_gpu_code(cinn_context *context, cinn_function *function, cinn_entry *entry, cinn_variant_list variants,
                         bool with_ptx, cinn_aot_plan *built) {
  cinn_bytes *cubins = CINN_ARRAY(context, cinn_bytes, entry->plan->variants.count);
  cinn_bytes *ptx = CINN_ARRAY(context, cinn_bytes, entry->plan->variants.count);
  cinn_variant_list missing = {0};
  CINN_EACH (variant, variants) {
    cinn_cache_item item = {0};
    if (cinn_cache_read(context, &function->cache, cinn_variant_key(context, function, entry, *variant), &item)) {
      function->statistics.cache_hits++;
      cubins[*variant] = item.parts[0];
      ptx[*variant] = item.parts[1];
    } else {
      CINN_PUSH(context, missing, *variant);
    }
  }
  const cinn_nvrtc_output *output =
      cinn_variants_compile(context, function, entry, missing, function->architecture, false);
  CINN_EACH (variant, missing) {
    cubins[*variant] = (cinn_bytes){(const unsigned char *)output->cubin, output->cubin_size};
    ptx[*variant] = (cinn_bytes){(const unsigned char *)output->ptx, strlen(output->ptx)};
    cinn_cache_item item = {
        CINN_CACHED_KERNEL, entry->plan->variants.items[*variant].name, {cubins[*variant], ptx[*variant]}};
    cinn_cache_write(context, &function->cache, cinn_variant_key(context, function, entry, *variant), &item);
    output++;
  }
  CINN_EACH (variant, variants)
    if (!cubins[*variant].size)
      cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "this NVRTC makes no code for sm_%d", function->architecture);
  CINN_PUSH(context, built->code, (cinn_aot_code){function->architecture, false, cubins});
  if (with_ptx) CINN_PUSH(context, built->code, (cinn_aot_code){function->architecture, true, ptx});
}

void cinn_build_code(cinn_context *context, cinn_function *function, cinn_entry *entry,
                     cinn_architecture_list architectures, cinn_aot_plan *built) {
  const cinn_plan *plan = built->plan = entry->plan;
  cinn_variant_list reachable = reachable_variants(context, plan);
  cinn_variant_list variants = cinn_variants_distinct(context, function, entry, reachable);
  built->products = CINN_ARRAY(context, const cinn_product_form *, plan->variants.count);
  for (int i = 0; i < plan->variants.count; i++) built->products[i] = entry->executable.kernels[i].product;
  int *originals = CINN_ARRAY(context, int, plan->variants.count);
  for (int i = 0; i < plan->variants.count; i++) originals[i] = -1;
  CINN_EACH (variant, reachable) originals[*variant] = *entry->originals[*variant];
  built->originals = originals;
  built->host = cinn_host_object(context, plan);
  if (function->processor) {
    CINN_PUSH(context, built->code,
              (cinn_aot_code){.kernels = cinn_cpu_variants_compile(context, function, entry, variants)});
    return;
  }
  CINN_EACH (architecture, architectures) {
    function->architecture = *architecture;
    add_gpu_code(context, function, entry, variants, architecture == architectures.items, built);
  }
}
