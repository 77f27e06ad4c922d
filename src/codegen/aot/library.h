// A library built ahead of time: compiled plans in, and a header, an archive and a shared library out.
//
// The same description gives the same bytes, whatever the folder or the time. Users' names reach C only as escaped
// strings, or as identifiers made here.
#pragma once

#include "base/file.h"
#include "ir/stages.h"
#include "lower/plan/plan.h"
#include "runtime/run/routine.h"

// A plan's kernels for one kind of device.
typedef struct cinn_aot_code {
  int architecture; // of a GPU: 90 for sm_90
  bool is_ptx;
  const cinn_bytes *kernels; // for each variant a cubin, PTX or an object file; empty where it has none of its own
} cinn_aot_code;

typedef struct cinn_aot_plan {
  const cinn_graph *graph;
  const cinn_routine *routine;
  const char *rung;
  int level;            // of x86-64, from 1; else 0
  bool repeats;         // it serves the same shapes as the plan before it
  int first_stage;      // where the routine has stages, the first of them in the library's. It then has no code.
  const int *originals; // for each variant, the one that has its code; -1 where none has
  cinn_bytes host;      // an object file
  CINN_VECTOR(cinn_aot_code) code;
} cinn_aot_plan;

typedef struct cinn_aot_function {
  const char *name, *entry; // in C, and in the source
  const cinn_source *source;
  CINN_VECTOR(cinn_built_type) types;
  const char *type_names;           // for people: ", T = bf16"
  const cinn_graph *graph;          // all plans agree with it on types and ranks
  const char *constants;            // "k = 2, 3", where only some values are served; else NULL
  CINN_VECTOR(cinn_aot_plan) plans; // the first that fits a call serves it
} cinn_aot_function;

typedef struct cinn_aot_library {
  const char *name, *version;
  cinn_target_kind target;
  const char *architectures;                        // for people
  CINN_VECTOR(cinn_aot_function) functions, stages; // the header has only the first
} cinn_aot_library;

// The functions and then the stages, and NULL past those.
static inline const cinn_aot_function *cinn_aot_function_at(const cinn_aot_library *library, int index) {
  int stage = index - library->functions.count;
  return stage < 0                       ? &library->functions.items[index]
         : stage < library->stages.count ? &library->stages.items[stage]
                                         : NULL;
}

// Raises unless the library's name is an identifier, and the names of all that its header declares differ.
void cinn_aot_check_names(cinn_context *context, const cinn_aot_library *library);
// Writes NAME.h, libNAME.a and libNAME.so, with the system's C compiler and binutils. Each appears whole or not at all.
void cinn_aot_write(cinn_context *context, const cinn_aot_library *library, const char *folder);

typedef struct cinn_aot_guard {
  const char *expression, *origin;
} cinn_aot_guard;
typedef CINN_VECTOR(cinn_aot_guard) cinn_aot_guard_list;

// What the function's plans assume of a call, other than the values that they were specialised for.
cinn_aot_guard_list cinn_aot_guards(cinn_context *context, const cinn_aot_function *function);
// "h = 768, rows = 1", or "" for a symbolic plan.
const char *cinn_aot_specialisation(cinn_context *context, const cinn_graph *graph);
// "model.cinn:3:10", without the file's folder; or "".
const char *cinn_aot_place(cinn_context *context, cinn_location at);
