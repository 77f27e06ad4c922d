// What one call has done, in all its stages, and the report of that.
#pragma once

#include "api/support/json.h"
#include "runtime/device/device.h"

typedef struct cinn_launch_record {
  const char *name;
  cinn_geometry geometry;
} cinn_launch_record;

typedef struct cinn_product_record {
  const char *type;
  int64_t multiply_adds;
} cinn_product_record;

// A zeroed one is empty. Its strings need to live only until the text is written.
typedef struct cinn_tally {
  cinn_context context;
  const char *rung, *reason;
  int lowest; // of the rungs so far, from 1
  int64_t workspace_bytes;
  CINN_VECTOR(cinn_symbol_value) dims;
  CINN_VECTOR(const char *) frozen, choices;
  CINN_VECTOR(cinn_launch_record) launches;
  CINN_VECTOR(cinn_product_record) products;
  char *text; // for cinn_free
} cinn_tally;

// The report so far, for cinn_json_finish.
cinn_json cinn_tally_json(cinn_tally *tally);
// The members `rung`, `reason` and `static`.
void cinn_report_rung(cinn_json *json, const cinn_tally *tally);
