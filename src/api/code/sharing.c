// Repeated layers make variants whose kernels differ only in their names. One of each kind is compiled, for them all.
#include "api/call/function.h"
#include "lower/kernel/kernel.h"

typedef struct sharing_job {
  cinn_entry *entry;
  cinn_variant_list variants;
  cinn_context *scratch; // holds one kernel at a time
} sharing_job;

typedef struct key_job {
  const cinn_plan *plan;
  int variant;
  cinn_bytes key;
} key_job;

static void make_key(cinn_context *context, void *argument) {
  key_job *job = argument;
  job->key = cinn_kernel_key(context, cinn_kernel_build_in(context, job->plan, job->variant));
}

static void find_originals(cinn_context *context, void *argument) {
  const sharing_job *job = argument;
  cinn_entry *entry = job->entry;
  if (!entry->originals) entry->originals = CINN_ARRAY(context, const int *, entry->plan->variants.count);
  CINN_EACH (variant, job->variants) {
    if (entry->originals[*variant]) continue;
    key_job made = {entry->plan, .variant = *variant};
    cinn_context_release(job->scratch);
    if (cinn_protect(job->scratch, make_key, &made) != CINN_OK) {
      context->error = job->scratch->error;
      cinn_reraise(context);
    }
    cinn_bytes key = made.key;
    int *original = cinn_map_get(&entry->kernels_by_key, key.data, key.size);
    if (!original) {
      original = cinn_copy(context, variant, 1, sizeof *variant);
      cinn_map_put(context, &entry->kernels_by_key, key.data, key.size, original);
    }
    entry->originals[*variant] = original;
  }
}

cinn_variant_list cinn_variants_distinct(cinn_context *context, cinn_function *function, cinn_entry *entry,
                                         cinn_variant_list variants) {
  int64_t start = cinn_nanoseconds();
  cinn_context scratch = {0};
  cinn_status status = cinn_protect(&entry->context, find_originals, &(sharing_job){entry, variants, &scratch});
  cinn_context_release(&scratch);
  cinn_entry_check(context, entry, status);
  function->statistics.lower_time += cinn_nanoseconds() - start;
  cinn_variant_list distinct = {0};
  bool *listed = CINN_ARRAY(context, bool, entry->plan->variants.count);
  CINN_EACH (variant, variants) {
    int original = *entry->originals[*variant];
    if (!listed[original]) CINN_PUSH(context, distinct, original);
    listed[original] = true;
  }
  return distinct;
}

void cinn_variants_share(cinn_entry *entry, cinn_variant_list variants) {
  CINN_EACH (variant, variants) cinn_executable_share(&entry->executable, *variant, *entry->originals[*variant]);
}
