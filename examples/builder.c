// Builds a softmax op by op, asks for its output's shape, and runs it on the CPU.
#include <cinn/cinn.h>
#include <stdio.h>
#include <stdlib.h>

static void check(cinn_status status) {
  if (status == CINN_OK) return;
  fprintf(stderr, "%s\n", cinn_last_error());
  exit(1);
}

// A draft keeps its first failure, so it is enough to check the last call.
static cinn_module *build_softmax(void) {
  cinn_draft *draft;
  cinn_module *module;
  int x, largest, powers, total, shares;
  check(cinn_draft_create("shares", &draft));
  cinn_draft_input(draft, "x", "f32[rows, n]", &x);
  cinn_draft_require(draft, "n >= 1");
  cinn_draft_op(draft, "max($0, axis=-1, keepdims=true)", &x, 1, &largest);
  cinn_draft_op(draft, "exp($0 - $1)", (int[]){x, largest}, 2, &powers);
  cinn_draft_op(draft, "sum($0, axis=-1, keepdims=true)", &powers, 1, &total);
  cinn_draft_op(draft, "$0 / $1", (int[]){powers, total}, 2, &shares);
  check(cinn_draft_finish(draft, &shares, 1, &module));
  cinn_draft_release(draft);
  return module;
}

int main(void) {
  cinn_module *module = build_softmax();
  cinn_device *device;
  cinn_function *function;
  check(cinn_device_open("cpu", NULL, &device));
  check(cinn_compile(module, device, NULL, &function));

  float values[] = {0, 0, 0, 1, 2, 3}, results[6];
  const cinn_memory host = {CINN_MEMORY_HOST, 0};
  cinn_tensor x = {values, host, 2, {CINN_DTYPE_FLOAT, 32, 1}, (int64_t[]){2, 3}, NULL, 0};
  cinn_tensor_type type;
  int count;
  check(cinn_output_types(function, &x, 1, &type, 1, &count));
  cinn_tensor y = {results, host, type.ndim, type.dtype, type.shape, NULL, 0};
  check(cinn_call(function, &x, 1, &y, 1, NULL));
  for (int i = 0; i < 6; i++) printf("%.3f%s", results[i], (i + 1) % type.shape[1] ? " " : "\n");

  cinn_function_release(function);
  cinn_device_release(device);
  cinn_module_release(module);
  return 0;
}
