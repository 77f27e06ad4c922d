// The commands of cinnc. Each gets flags and operands that main has checked, and returns an exit status.
#pragma once

#include "common/flags.h"

enum { REPORT_VERSION = 1 };

int command_run(const flags *given);
int command_build(const flags *given);

int command_emit(const flags *given);
int command_explain(const flags *given);
int command_verify(const flags *given);

int command_kernels(const flags *given);
int command_cache(const flags *given);
int command_doctor(const flags *given);

static inline const char *plural(int64_t count) { return count == 1 ? "" : "s"; }
