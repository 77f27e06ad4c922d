// A case's matrix products, set against the FMA peak.
#include "cinnbench/bench.h"

#include <string.h>

bool products_record(bench *station, json_object *report, json_object *entry, failure *error) {
  json_object *products = json_get(report, "products");
  if (!json_count(products)) return true;
  double narrow = 0, wide = 0, integers = 0;
  for (int i = 0; i < json_count(products); i++) {
    const char *type = json_get_text(json_at(products, i), "type");
    double *total = strcmp(type, "f64") == 0 ? &wide : strchr(type, 'f') ? &narrow : &integers;
    *total += json_get_number(json_at(products, i), "multiply_adds");
  }
  double all = narrow + wide + integers, seconds = json_get_number(entry, "median_us") * 1e-6;
  json_set_integer(entry, "multiply_adds", all < 0x1p63 ? (int64_t)all : INT64_MAX);
  if (!json_get(entry, "median_us")) return true;
  json_set_number(entry, "gflops", 2e-9 * all / seconds);
  const cinn_device_info *info = cinn_device_describe(station->device);
  if (strcmp(info->kind, "cpu") != 0 || integers > 0) return true;
  if (!station->fma.vector_bits && !peak_measure(info->processors, &station->fma, error)) return false;
  json_set_number(entry, "peak_share", (narrow / station->fma.narrow + wide / station->fma.wide) / seconds);
  return true;
}

void products_record_peak(const bench *station, json_object *record) {
  if (!station->fma.vector_bits) return;
  json_object *fma = json_set(record, "fma_peak", json_object_new_object());
  json_set_number(fma, "f32_gflops", 2e-9 * station->fma.narrow);
  json_set_number(fma, "f64_gflops", 2e-9 * station->fma.wide);
  json_set_integer(fma, "vector_bits", station->fma.vector_bits);
  json_set_integer(fma, "threads", cinn_device_describe(station->device)->processors);
}
