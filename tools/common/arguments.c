#include "common/arguments.h"

#include <stdlib.h>

static bool reserve(arguments *placed, int index, failure *error) {
  argument *item = &placed->items[index];
  if (!succeeded(cinn_device_allocate(placed->device, item->bytes, &item->memory), error)) return false;
  item->spacing = (item->bytes + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
  placed->tensors[index].data = item->memory;
  placed->tensors[index].device = cinn_device_describe(placed->device)->memory;
  return true;
}

static bool place_input(arguments *placed, const program *loaded, int index, array *values, failure *error) {
  argument *item = &placed->items[index];
  *item = (argument){.type = values->type, .bytes = values->bytes};
  placed->tensors[index] = array_view(values);
  if (cinn_module_input(loaded->module, index)->kind != CINN_INPUT_TENSOR) return true;
  return reserve(placed, index, error) &&
         succeeded(cinn_device_copy(placed->device, CINN_TO_DEVICE, item->memory, values->data, item->bytes, NULL),
                   error);
}

static bool place_output(arguments *placed, int index, const cinn_tensor_type *type, failure *error) {
  argument *item = &placed->items[index];
  *item = (argument){.type = *type, .bytes = dtype_bytes(type->dtype)};
  for (int axis = 0; axis < type->ndim; axis++)
    if (type->shape[axis] == 0) item->bytes = 0;
  for (int axis = 0; axis < type->ndim; axis++)
    if (__builtin_mul_overflow(item->bytes, type->shape[axis], &item->bytes))
      return FAIL(error, "output %d is too large", index - placed->input_count);
  placed->tensors[index] = (cinn_tensor){.ndim = type->ndim, .dtype = type->dtype, .shape = item->type.shape};
  return reserve(placed, index, error);
}

static bool place_outputs(arguments *placed, cinn_function *function, failure *error) {
  int inputs = placed->input_count, count = 0;
  double start = clock_seconds();
  if (!succeeded(cinn_output_types(function, placed->tensors, inputs, NULL, 0, &count), error)) return false;
  placed->planning_seconds = clock_seconds() - start;
  size_t total = (size_t)inputs + (size_t)count + 1;
  placed->items = reallocate(placed->items, total, sizeof *placed->items);
  placed->tensors = reallocate(placed->tensors, total, sizeof *placed->tensors);

  cinn_tensor_type *types = allocate((size_t)count, sizeof *types);
  bool ok = succeeded(cinn_output_types(function, placed->tensors, inputs, types, count, &count), error);
  for (int i = 0; ok && i < count; i++) ok = place_output(placed, inputs + placed->output_count++, &types[i], error);
  free(types);
  return ok;
}

bool arguments_place(arguments *placed, const program *loaded, cinn_device *device, cinn_function *function,
                     host_arrays *inputs, failure *error) {
  *placed = (arguments){.device = device,
                        .input_count = inputs->count,
                        .items = allocate((size_t)inputs->count, sizeof(argument)),
                        .tensors = allocate((size_t)inputs->count, sizeof(cinn_tensor)),
                        .copies = 1};
  for (int i = 0; i < inputs->count; i++)
    if (!place_input(placed, loaded, i, &inputs->items[i], error)) return false;
  return place_outputs(placed, function, error);
}

void arguments_release(arguments *placed) {
  for (int i = 0; i < placed->input_count + placed->output_count; i++)
    if (placed->items[i].memory) cinn_device_free(placed->device, placed->items[i].memory);
  free(placed->items), free(placed->tensors);
  *placed = (arguments){0};
}

static bool replicate(cinn_device *device, argument *item, size_t copies, failure *error) {
  void *memory = NULL;
  if (!succeeded(cinn_device_allocate(device, item->spacing * copies, &memory), error)) return false;
  cinn_status status = cinn_device_copy(device, CINN_ON_DEVICE, memory, item->memory, item->bytes, NULL);
  for (size_t done = 1; status == CINN_OK && done < copies; done *= 2) {
    size_t more = done < copies - done ? done : copies - done;
    status = cinn_device_copy(device, CINN_ON_DEVICE, (char *)memory + done * item->spacing, memory,
                              more * item->spacing, NULL);
  }
  char byte; // a copy to the host waits for the others
  if (status == CINN_OK) status = cinn_device_copy(device, CINN_TO_HOST, &byte, memory, 1, NULL);
  bool ok = succeeded(status, error);
  cinn_device_free(device, item->memory);
  item->memory = memory;
  return ok;
}

bool arguments_replicate(arguments *placed, size_t copies, failure *error) {
  if (copies == 1) return true;
  for (int i = 0; i < placed->input_count + placed->output_count; i++)
    if (placed->items[i].memory && !replicate(placed->device, &placed->items[i], copies, error)) return false;
  placed->copies = copies;
  arguments_select_copy(placed, 0);
  return true;
}

void arguments_select_copy(arguments *placed, size_t copy) {
  for (int i = 0; i < placed->input_count + placed->output_count; i++)
    if (placed->items[i].memory)
      placed->tensors[i].data = (char *)placed->items[i].memory + copy * placed->items[i].spacing;
}

bool arguments_call(arguments *placed, cinn_function *function, json_object **report, failure *error) {
  char *text = NULL;
  cinn_call_options options = {.size = sizeof options, .report = report ? &text : NULL};
  bool ok = succeeded(cinn_call(function, placed->tensors, placed->input_count, placed->tensors + placed->input_count,
                                placed->output_count, &options),
                      error) &&
            succeeded(cinn_synchronize(function, NULL), error);
  if (report) *report = json_take_report(text);
  return ok;
}

bool arguments_fetch_outputs(const arguments *placed, host_arrays *outputs, failure *error) {
  for (int i = placed->input_count; i < placed->input_count + placed->output_count; i++) {
    array *values = array_add(outputs, &placed->items[i].type, error);
    if (!values) return false;
    if (values->bytes && !succeeded(cinn_device_copy(placed->device, CINN_TO_HOST, values->data,
                                                     placed->tensors[i].data, values->bytes, NULL),
                                    error))
      return false;
  }
  return true;
}

bool outputs_check(const program *loaded, cinn_device *device, cinn_function *function, const char *name,
                   host_arrays *inputs, const host_arrays *outputs, failure *error) {
  arguments placed;
  host_arrays expected = {0};
  bool ok = arguments_place(&placed, loaded, device, function, inputs, error) &&
            arguments_call(&placed, function, NULL, error) && arguments_fetch_outputs(&placed, &expected, error);
  if (!ok) failure_set(error, "check failed: %s could not run: %s", name, error->message);
  if (ok && expected.count != outputs->count)
    ok = FAIL(error, "check failed: %d outputs, but %s gives %d", outputs->count, name, expected.count);
  bool from_floats = false;
  for (int i = 0; i < inputs->count; i++) from_floats |= dtype_is_float(inputs->items[i].type.dtype);
  for (int i = 0; ok && i < expected.count; i++)
    if (!arrays_agree(&outputs->items[i], &expected.items[i], from_floats, error))
      ok = FAIL(error, "check failed: output %d does not match %s: %s", i, name, error->message);
  arrays_release(&expected);
  arguments_release(&placed);
  return ok;
}

bool outputs_check_reference(const program *loaded, host_arrays *inputs, const host_arrays *outputs, failure *error) {
  cinn_device *device = device_open("ref", error);
  cinn_function *function = NULL;
  cinn_compile_options options = {.size = sizeof options, .exact = loaded->given->exact};
  bool ok = device && succeeded(cinn_compile(loaded->module, device, &options, &function), error) &&
            outputs_check(loaded, device, function, "ref", inputs, outputs, error);
  cinn_function_release(function);
  cinn_device_release(device);
  return ok;
}
