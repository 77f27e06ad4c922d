#include "common/counters.h"

#include <dlfcn.h>
#include <stdlib.h>

bool counters_open(counters *simulator, const cinn_device *device) {
  void *driver = cinn_device_describe(device)->driver_handle;
  *simulator = (counters){0};
  if (!driver) return false;
#define FIND(field, name) (simulator->field = (name##_fn)dlsym(driver, #name))
  return FIND(name_range, cinnsim_name_range) && FIND(reset, cinnsim_reset_counts) &&
         FIND(traffic, cinnsim_get_traffic) && FIND(unnamed_traffic, cinnsim_get_unnamed_traffic) &&
         FIND(totals, cinnsim_get_totals) && FIND(clear_fault, cinnsim_clear_fault) &&
         FIND(fail_call, cinnsim_fail_call) && FIND(set_idle, cinnsim_set_idle);
#undef FIND
}

char *counters_name(const arguments *placed, int index) {
  int output = index - placed->input_count;
  return output < 0 ? text_format("input_%d", index) : text_format("output_%d", output);
}

void counters_start(const counters *simulator, const arguments *placed) {
  for (int i = 0; i < placed->input_count + placed->output_count; i++) {
    char *name = counters_name(placed, i);
    simulator->name_range(name, (uint64_t)(uintptr_t)placed->items[i].memory, argument_span(&placed->items[i]));
    free(name);
  }
  simulator->reset();
}

void counters_add_totals(const counters *simulator, json_object *report) {
  cinnsim_totals totals = {0};
  simulator->totals(&totals);
  json_set_integer(report, "matrix_multiply_adds", (int64_t)totals.matrix_multiply_adds);
  json_set_integer(report, "bank_conflicts", (int64_t)totals.bank_conflicts);
  json_set_integer(report, "operand_bank_conflicts", (int64_t)totals.operand_bank_conflicts);
}

static void add_counts(json_object *traffic, const char *name, cinnsim_counts counts) {
  json_object *entry = json_set(traffic, name, json_object_new_object());
  json_set_integer(entry, "bytes", (int64_t)counts.bytes);
  json_set_integer(entry, "accesses", (int64_t)counts.accesses);
  json_set_integer(entry, "sectors", (int64_t)counts.sectors);
}

json_object *counters_traffic(const counters *simulator, const arguments *placed) {
  json_object *traffic = json_object_new_object();
  for (int i = 0; i < placed->input_count + placed->output_count; i++) {
    char *name = counters_name(placed, i);
    cinnsim_traffic seen = {0};
    simulator->traffic(name, &seen);
    add_counts(traffic, name, seen.total);
    free(name);
  }
  cinnsim_traffic rest = {0};
  simulator->unnamed_traffic(&rest);
  add_counts(traffic, "workspace", rest.total);
  return traffic;
}
