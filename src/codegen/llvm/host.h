// A plan's host program: the `measure` and `run` functions of runtime/abi.h. These only read the plan.
#pragma once

#include "base/file.h"
#include "lower/plan/plan.h"

cinn_bytes cinn_host_object(cinn_context *context, const cinn_plan *plan);
const char *cinn_host_text(cinn_context *context, const cinn_plan *plan);
// All that the host program depends on, as bytes: plans with equal fingerprints can share one object file.
cinn_bytes cinn_host_fingerprint(cinn_context *context, const cinn_plan *plan);
