// How long the first call takes, without the time that its kernels run.
#include "cinnbench/bench.h"
#include "common/files.h"
#include "common/inputs.h"

#include <cuda.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char *scratch_folder(failure *error) {
  const char *root = getenv("TMPDIR");
  char *folder = text_format("%s/cinnbench.XXXXXX", root && *root ? root : "/tmp");
  if (mkdtemp(folder)) return folder;
  failure_set(error, "cannot make the folder %s: %s", folder, strerror(errno));
  free(folder);
  return NULL;
}

static cinn_status timed_call(cinn_function *function, const arguments *placed, double *seconds) {
  double start = clock_seconds();
  cinn_status status = cinn_call(function, placed->tensors, placed->input_count, placed->tensors + placed->input_count,
                                 placed->output_count, NULL);
  *seconds = clock_seconds() - start;
  return status;
}

// A GPU's call returns once the kernels are queued. The simulator is told to refuse the first launch, by which time all
// are compiled. Elsewhere the time of a second call is taken off.
static bool time_first_call(const bench *station, cinn_function *function, const arguments *placed, double *seconds,
                            failure *error) {
  if (station->simulated) {
    station->simulator.fail_call("cuLaunchKernel", 1, CUDA_ERROR_NOT_READY);
    cinn_status status = timed_call(function, placed, seconds);
    station->simulator.fail_call("cuLaunchKernel", 0, CUDA_SUCCESS);
    // cuBLAS has a status of its own for a refused launch.
    bool refused = strstr(cinn_last_error(), "NOT_READY") || strstr(cinn_last_error(), "EXECUTION_FAILED");
    return (status == CINN_DEVICE_ERROR && refused) || succeeded(status, error);
  }
  double warm = 0;
  bool ok =
      succeeded(timed_call(function, placed, seconds), error) &&
      (cinn_device_describe(station->device)->driver_handle || succeeded(timed_call(function, placed, &warm), error)) &&
      succeeded(cinn_synchronize(function, NULL), error);
  *seconds = fmax(*seconds - warm, 0);
  return ok;
}

bool compile_time_measure(const bench *station, const bench_case *job, const char *cache, bool cached,
                          host_arrays *inputs, json_object *entry, failure *error) {
  program loaded;
  cinn_function *function = NULL;
  arguments placed = {0};
  double start = clock_seconds(), call = 0;
  bool ok = program_load(&loaded, job->file, station->given, error) &&
            program_choose_inputs(&loaded, job->request.folder, error);
  cinn_compile_options options = program_options(&loaded);
  options.cache_folder = cache;
  ok = ok && succeeded(cinn_compile(loaded.module, station->device, &options, &function), error);
  double opening = clock_seconds() - start;
  ok = ok && arguments_place(&placed, &loaded, station->device, function, inputs, error) &&
       time_first_call(station, function, &placed, &call, error);
  if (ok) json_set_number(entry, cached ? "cached_ms" : "cold_ms", (opening + placed.planning_seconds + call) * 1e3);
  if (ok && !cached) {
    json_object *report = function_report(function);
    const char *parts[] = {"lower_ms", "llvm_ms", "nvrtc_ms"};
    for (int i = 0; i < COUNT_OF(parts); i++) json_set_number(entry, parts[i], json_get_number(report, parts[i]));
    json_copy_member(entry, report, "kernels_compiled");
    json_object_put(report);
  }
  arguments_release(&placed);
  cinn_function_release(function);
  program_release(&loaded);
  return ok;
}

static _Noreturn void measure_in_child(const flags *given, const bench_case *job, const char *cache, bool cached,
                                       int pipe_end) {
  json_object *entry = json_object_new_object();
  failure error;
  bench station;
  program loaded;
  host_arrays inputs = {0};
  bool ok = bench_open(&station, given, &error) && program_load(&loaded, job->file, given, &error) &&
            program_choose_inputs(&loaded, job->request.folder, &error) &&
            inputs_make(&loaded, &job->request, false, &inputs, &error) &&
            compile_time_measure(&station, job, cache, cached, &inputs, entry, &error);
  if (!ok) json_set_text(entry, "error", error.message);
  _exit(json_object_to_fd(pipe_end, entry, JSON_C_TO_STRING_PLAIN) != 0);
}

static bool measure_in_new_process(const flags *given, const bench_case *job, const char *cache, bool cached,
                                   json_object *entry, failure *error) {
  int ends[2];
  if (pipe(ends) != 0) return FAIL(error, "cannot make a pipe: %s", strerror(errno));
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) measure_in_child(given, job, cache, cached, ends[1]);
  close(ends[1]);
  json_object *result = json_object_from_fd(ends[0]);
  close(ends[0]);
  if (child > 0) waitpid(child, NULL, 0);
  if (!result) return FAIL(error, "the measuring process gave no result");
  bool ok = !json_get(result, "error") || FAIL(error, "%s", json_get_text(result, "error"));
  if (ok) json_copy_members(entry, result);
  json_object_put(result);
  return ok;
}

bool compile_time_from_start(const flags *given, const bench_case *job, json_object *entry, failure *error) {
  char *cache = scratch_folder(error);
  if (!cache) return false;
  bool ok = measure_in_new_process(given, job, cache, false, entry, error) &&
            measure_in_new_process(given, job, cache, true, entry, error);
  folder_remove(cache);
  free(cache);
  return ok;
}
