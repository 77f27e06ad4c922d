// The example of docs/c-api.md, in strict C99 and against the shared library.
#include <cinn/cinn.h>
#include <stdio.h>
#include <stdlib.h>

static void check(cinn_status status) {
  if (status == CINN_OK) return;
  fprintf(stderr, "%s\n", cinn_last_error());
  exit(1);
}

int main(void) {
  static const char text[] = "fn main(x: f32[n], gain: f32) {\n  return x * gain\n}\n";
  const cinn_dtype f32 = {CINN_DTYPE_FLOAT, 32, 1};
  float values[3] = {1, 2, 3}, gain = 2;
  int64_t shape[1] = {3};
  cinn_compile_options options = {.size = sizeof options, .no_cache = true};
  cinn_module *module;
  cinn_device *device;
  cinn_function *function;
  check(cinn_module_load_memory("scale.cinn", text, sizeof text - 1, NULL, &module));
  check(cinn_device_open("sim", NULL, &device));
  check(cinn_compile(module, device, &options, &function));

  cinn_tensor x = {.device = cinn_device_describe(device)->memory, .ndim = 1, .dtype = f32, .shape = shape}, y = x;
  check(cinn_device_allocate(device, sizeof values, &x.data));
  check(cinn_device_allocate(device, sizeof values, &y.data));
  check(cinn_device_copy(device, CINN_TO_DEVICE, x.data, values, sizeof values, NULL));
  cinn_tensor inputs[2] = {x, {.data = &gain, .device = {CINN_MEMORY_HOST, 0}, .dtype = f32}};
  check(cinn_call(function, inputs, 2, &y, 1, NULL));
  check(cinn_synchronize(function, NULL));
  check(cinn_device_copy(device, CINN_TO_HOST, values, y.data, sizeof values, NULL));

  check(cinn_device_free(device, x.data));
  check(cinn_device_free(device, y.data));
  cinn_module_release(module);
  cinn_device_release(device);
  cinn_function_release(function);
  return !(values[0] == 2 && values[1] == 4 && values[2] == 6 && cinn_abi_version() == CINN_ABI_VERSION);
}
