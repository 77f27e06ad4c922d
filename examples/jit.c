// Compiles a function once and calls it at several shapes. usage: jit [auto|cuda|cpu|sim]
#include <cinn/cinn.h>
#include <stdio.h>
#include <stdlib.h>

static const char source[] = "fn center(x: f32[n], gain: f32) -> f32[n] {\n"
                             "  return (x - mean(x)) * gain\n"
                             "}\n";

static void check(cinn_status status) {
  if (status == CINN_OK) return;
  fprintf(stderr, "%s\n", cinn_last_error());
  exit(1);
}

int main(int count, char **words) {
  cinn_module *module;
  cinn_device *device;
  cinn_function *function;
  check(cinn_module_load_memory("center.cinn", source, sizeof source - 1, NULL, &module));
  check(cinn_device_open(count > 1 ? words[1] : "auto", NULL, &device));
  check(cinn_compile(module, device, NULL, &function));

  float values[] = {1, 2, 3, 4, 5}, results[5], gain = 10;
  void *x, *y;
  check(cinn_device_allocate(device, sizeof values, &x));
  check(cinn_device_allocate(device, sizeof results, &y));
  check(cinn_device_copy(device, CINN_TO_DEVICE, x, values, sizeof values, NULL));

  const cinn_dtype f32 = {CINN_DTYPE_FLOAT, 32, 1};
  const cinn_memory memory = cinn_device_describe(device)->memory;
  for (int64_t n = 1; n <= 5; n += 2) {
    cinn_tensor inputs[] = {{.data = x, .device = memory, .ndim = 1, .dtype = f32, .shape = &n},
                            {.data = &gain, .device = {CINN_MEMORY_HOST, 0}, .dtype = f32}};
    cinn_tensor output = {.data = y, .device = memory, .ndim = 1, .dtype = f32, .shape = &n};
    check(cinn_call(function, inputs, 2, &output, 1, NULL));
    check(cinn_device_copy(device, CINN_TO_HOST, results, y, (size_t)n * sizeof *results, NULL));
    for (int i = 0; i < n; i++) printf("%.1f%s", results[i], i + 1 < n ? " " : "\n");
  }

  check(cinn_device_free(device, x));
  check(cinn_device_free(device, y));
  cinn_function_release(function);
  cinn_device_release(device);
  cinn_module_release(module);
  return 0;
}
