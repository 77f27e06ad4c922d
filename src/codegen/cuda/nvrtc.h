// CUDA C to PTX and cubins, through an NVRTC that is opened when first needed.
//
// All functions are thread-safe and return plain statuses. The library is looked for at $CINN_NVRTC alone where that is
// set; else beside the headers that cinn was built with, in $CUDA_HOME and $CUDA_PATH, in the active conda or Python
// environment, on the loader's path, and in the usual system and pip folders.
#pragma once

#include "base/error.h"

#include <pthread.h>

// Set `lock` to PTHREAD_MUTEX_INITIALIZER, and zero the rest but for `driver_version`.
typedef struct cinn_nvrtc {
  pthread_mutex_t lock;
  int driver_version; // of the driver that will load the code, or 0; an NVRTC that suits it is preferred
  struct cinn_nvrtc_library *library;
  bool warming;
  pthread_t warmer;
} cinn_nvrtc;

typedef struct cinn_nvrtc_options {
  int architecture; // 90 for sm_90
  bool exact;       // contract no multiply-add
  bool verbose;     // put ptxas's report in the log
} cinn_nvrtc_options;

// From malloc. There is no cubin for a GPU newer than NVRTC.
typedef struct cinn_nvrtc_output {
  char *cubin, *ptx, *log;
  size_t cubin_size;
} cinn_nvrtc_output;

// Starts loading NVRTC in the background.
void cinn_nvrtc_warm_up(cinn_nvrtc *nvrtc);
// CINN_DEVICE_ERROR where NVRTC cannot be had. `version` is 130 for 13.0. Either result may be NULL.
cinn_status cinn_nvrtc_open(cinn_nvrtc *nvrtc, const char **path, int *version, cinn_error *error);
// CINN_INTERNAL_ERROR where the source does not compile. Free the output in any case.
cinn_status cinn_nvrtc_compile(cinn_nvrtc *nvrtc, const char *name, const char *source, cinn_nvrtc_options options,
                               cinn_nvrtc_output *output, cinn_error *error);
void cinn_nvrtc_output_free(cinn_nvrtc_output *output);
void cinn_nvrtc_release(cinn_nvrtc *nvrtc);
