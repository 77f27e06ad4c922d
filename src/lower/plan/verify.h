// Verifiers: what must hold after each pass, whatever the input. They run where CINN_VERIFY is set, as it is in the
// tests and the fuzzers. Each raises an internal error that names the invariant.
#pragma once

#include "lower/plan/plan.h"

bool cinn_verifies(void);
#define CINN_RULE(context, subject, holds, rule)                                                                       \
  ((holds) ? (void)0                                                                                                   \
           : cinn_raise(context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "internal error: %s breaks the rule that " rule,   \
                        subject))

// After each pass from graph to graph.
void cinn_verify_graph(const cinn_graph *graph);
// After scheduling and the workspace's layout.
void cinn_verify_plan(const cinn_plan *plan);
