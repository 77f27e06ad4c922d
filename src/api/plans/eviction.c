// Keeping a table within its limits, by dropping the entries that were used longest ago.
//
// A call that runs an evicted entry goes on undisturbed: runtime/run/routine.h says when the entry may be freed.
#include "api/plans/planner.h"

#include <stdlib.h>

// However large they are: a model's prompt and its decoding, in two layouts, must not evict each other.
enum { FEWEST_KEPT = 4 };

void cinn_folded_release(cinn_folded *folded) {
  if (!folded || --folded->references) return;
  cinn_context_release(&folded->pool.context);
  free(folded);
}

static size_t bytes_of(const cinn_entry *entry) {
  size_t bytes = entry->context.arena.bytes + entry->folded_bytes + entry->other_bytes;
  for (int i = 0; i < entry->stage_count; i++)
    CINN_EACH_ENTRY (part, &entry->stages[i]) bytes += bytes_of(part);
  return bytes;
}

// An input that shapes the graph needs such an entry for each value, even once the limit on plans is reached.
static bool is_for_one_value(const cinn_entry *entry) {
  return entry->attempt == CINN_TRY_UNFUSED && entry->graph->frozen.count;
}

static cinn_entry *choose_victim(const cinn_planner *planner, const cinn_entry *newest) {
  const cinn_compile_options *options = &planner->jit->compiler.options;
  int count = 0, for_values = 0;
  size_t bytes = 0;
  CINN_EACH_ENTRY (entry, planner) {
    if (entry->routine.is_kept) continue;
    count++;
    for_values += is_for_one_value(entry);
    bytes += bytes_of(entry);
  }
  bool is_too_large = bytes > options->max_plan_bytes && count > FEWEST_KEPT;
  cinn_entry *victim = NULL;
  CINN_EACH_ENTRY (entry, planner) {
    bool is_surplus = is_too_large || (for_values > options->max_plans && is_for_one_value(entry));
    if (is_surplus && entry != newest && !entry->routine.is_kept &&
        (!victim || entry->routine.last_use < victim->routine.last_use))
      victim = entry;
  }
  return victim;
}

// Folded constants cannot be freed one by one. Once most are of evicted entries, later entries start a new pool.
static void note_folded(cinn_jit *jit, const cinn_entry *entry) {
  for (int i = 0; i < entry->stage_count; i++)
    CINN_EACH_ENTRY (part, &entry->stages[i]) note_folded(jit, part);
  cinn_folded *folded = jit->folded;
  if (!folded || entry->folded != folded) return;
  folded->evicted_bytes += entry->folded_bytes;
  if (folded->evicted_bytes <= folded->pool.context.arena.bytes / 2) return;
  cinn_folded_release(folded);
  jit->folded = NULL;
}

static void evict(cinn_planner *planner, cinn_entry *entry) {
  _Atomic(cinn_routine *) *place = &planner->callee.routines;
  while (*place != &entry->routine) place = &(*place)->next;
  *place = entry->routine.next;
  entry->next_evicted = planner->evicted;
  planner->evicted = entry;
  note_folded(planner->jit, entry);
}

// New calls then join the other half, so that the one which is busy now drains.
static void free_unused(cinn_planner *planner) {
  cinn_storage *storage = &planner->jit->storage;
  for (cinn_entry **place = &planner->evicted, *entry; (entry = *place);) {
    for (int half = 0; half < 2; half++) entry->was_idle[half] |= storage->callers[half] == 0;
    if (!entry->was_idle[0] || !entry->was_idle[1] || entry->routine.is_kept) {
      place = &entry->next_evicted;
      continue;
    }
    *place = entry->next_evicted;
    if (cinn_is_gpu(storage->device)) storage->device->backend->settle(storage->device);
    cinn_entry_release(entry);
  }
  storage->current_half = storage->callers[0] > storage->callers[1];
}

void cinn_planner_evict(cinn_planner *planner, const cinn_entry *newest) {
  for (cinn_entry *victim; (victim = choose_victim(planner, newest));) evict(planner, victim);
  free_unused(planner);
}
