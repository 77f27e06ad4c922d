#include "api/support/tally.h"

static void report_strings(cinn_json *json, const char *key, const char *const *items, int count) {
  cinn_json_open(json, key, '[');
  for (int i = 0; i < count; i++) cinn_json_string(json, NULL, items[i]);
  cinn_json_close(json, ']');
}

static void report_pair(cinn_json *json, const char *key, const int64_t *pair) {
  cinn_json_open(json, key, '[');
  cinn_json_integer(json, NULL, pair[0]);
  cinn_json_integer(json, NULL, pair[1]);
  cinn_json_close(json, ']');
}

static void report_products(cinn_json *json, const cinn_tally *tally) {
  cinn_json_open(json, "products", '[');
  CINN_EACH (product, tally->products) {
    cinn_json_open(json, NULL, '{');
    cinn_json_string(json, "type", product->type);
    cinn_json_integer(json, "multiply_adds", product->multiply_adds);
    cinn_json_close(json, '}');
  }
  cinn_json_close(json, ']');
}

void cinn_report_rung(cinn_json *json, const cinn_tally *tally) {
  cinn_json_string(json, "rung", tally->rung);
  cinn_json_string(json, "reason", tally->reason);
  report_strings(json, "static", tally->frozen.items, tally->frozen.count);
}

cinn_json cinn_tally_json(cinn_tally *tally) {
  cinn_json json = {.context = &tally->context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_open(&json, "dims", '{');
  CINN_EACH (dim, tally->dims) cinn_json_integer(&json, dim->name, dim->value);
  cinn_json_close(&json, '}');
  cinn_report_rung(&json, tally);
  cinn_json_integer(&json, "launches", tally->launches.count);
  cinn_json_integer(&json, "workspace_bytes", tally->workspace_bytes);
  report_strings(&json, "choices", tally->choices.items, tally->choices.count);
  cinn_json_open(&json, "kernels", '[');
  CINN_EACH (record, tally->launches) {
    cinn_json_open(&json, NULL, '{');
    cinn_json_string(&json, "name", record->name);
    report_pair(&json, "grid", record->geometry.grid);
    report_pair(&json, "block", record->geometry.block);
    cinn_json_close(&json, '}');
  }
  cinn_json_close(&json, ']');
  if (tally->products.count) report_products(&json, tally);
  return json;
}
