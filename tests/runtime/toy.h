// The runtime with no compiler: a host program in C and a kernel in PTX, behind functions that C++ can call.
//
// The kernel adds its first setting to one i64. The program takes a constant 100 through the workspace to the output in
// two launches, which add 1 and 10.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#include "runtime/abi.h"

#include <cinn/cinn.h>

typedef struct toy toy;

typedef struct toy_call {
  void *stream;
  int64_t workspace_bytes, blocks;
} toy_call;

// Close the toy even where this fails.
cinn_status toy_open(const char *driver, toy **made);
void toy_close(toy *self);
const char *toy_error(const toy *self);
cinn_status toy_prepare(toy *self);
cinn_status toy_load(toy *self, int variant);
cinn_status toy_run(toy *self, toy_call call, int64_t *result);
cinn_status toy_upload_constant_again(toy *self, bool *same_address);
// On the simulator a record's address is its host pointer.
cinn_fault_record *toy_fault_record(const toy *self, void *stream);
cinn_status toy_take_fault(toy *self, int occasion, void *stream);

#ifdef __cplusplus
}
#endif
