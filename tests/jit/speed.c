// usage: jit_speed FILE
//
// Prints the time from opening the file to the first launch, the host time of a warm call, and the function's report.
#include "sim/cinnsim.h"

#include <cinn/cinn.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_TENSORS = 32, ROUNDS = 20, CALLS = 20000 };

static void check(cinn_status status) {
  if (status == CINN_OK) return;
  fprintf(stderr, "%s\n", cinn_last_error());
  exit(1);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// No kernel runs, so a device's tensors need only addresses that lie apart.
static cinn_tensor tensor_of(cinn_tensor_type *type, cinn_memory memory) {
  static int64_t zero;
  static uintptr_t address;
  void *data = memory.kind == CINN_MEMORY_HOST ? &zero : (void *)(address += (uintptr_t)1 << 40);
  return (cinn_tensor){.data = data, .device = memory, .ndim = type->ndim, .dtype = type->dtype, .shape = type->shape};
}

int main(int argc, char **argv) {
  cinn_device *device;
  cinn_module *module;
  cinn_function *function;
  cinn_input_example examples[MOST_TENSORS];
  cinn_tensor_type types[MOST_TENSORS];
  cinn_tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
  if (argc != 2) return 2;
  check(cinn_device_open("sim", NULL, &device));
  ((cinnsim_set_idle_fn)dlsym(cinn_device_describe(device)->driver_handle, "cinnsim_set_idle"))(1);
  cinn_memory memory = cinn_device_describe(device)->memory, host = {CINN_MEMORY_HOST, 0};

  double start = seconds();
  check(cinn_module_load(argv[1], NULL, &module));
  int input_count = cinn_module_input_count(module), output_count;
  if (input_count > MOST_TENSORS) return 2;
  check(cinn_module_example(module, NULL, 0, examples));
  for (int i = 0; i < input_count; i++)
    inputs[i] = tensor_of(&examples[i].type, cinn_module_input(module, i)->kind == CINN_INPUT_TENSOR ? memory : host);
  check(cinn_compile(module, device, NULL, &function));
  check(cinn_output_types(function, inputs, input_count, types, MOST_TENSORS, &output_count));
  if (output_count > MOST_TENSORS) return 2;
  for (int i = 0; i < output_count; i++) outputs[i] = tensor_of(&types[i], memory);
  check(cinn_call(function, inputs, input_count, outputs, output_count, NULL));
  double first = seconds() - start, best = 1;

  for (int round = 0; round < ROUNDS; round++) {
    start = seconds();
    for (int i = 0; i < CALLS; i++) check(cinn_call(function, inputs, input_count, outputs, output_count, NULL));
    double each = (seconds() - start) / CALLS;
    if (each < best) best = each;
  }
  char *report;
  check(cinn_function_report(function, &report));
  printf("first call %.2f ms, warm call %.0f ns, %s\n", first * 1e3, best * 1e9, report);
  cinn_free(report);
  cinn_function_release(function);
  cinn_module_release(module);
  cinn_device_release(device);
}
