#include "common/arguments.h"

#include <stdlib.h>
#include <string.h>

// Copies between row-major elements and a view whose first element is at `origin`.
static void copy_view(array *values, const int64_t *strides, char *origin, bool to_view) {
  int64_t width = (int64_t)dtype_bytes(values->type.dtype), position[CINN_RANK_LIMIT] = {0}, offset = 0;
  char *element = values->data;
  for (size_t i = 0; i < values->count; i++, element += width) {
    memcpy(to_view ? origin + offset * width : element, to_view ? element : origin + offset * width, (size_t)width);
    for (int axis = values->type.ndim - 1; axis >= 0; axis--) {
      if (++position[axis] < values->type.shape[axis]) {
        offset += strides[axis];
        break;
      }
      offset -= strides[axis] * (position[axis] - 1);
      position[axis] = 0;
    }
  }
}

// Appends to `storage` the memory behind a view of `values`, and sets where in it the view starts.
static array *lay_out(array *values, const int64_t *strides, host_arrays *storage, uint64_t *start, failure *error) {
  int64_t lowest = 0, highest = 0, last = 0;
  bool overflow = false;
  for (int axis = 0; axis < values->type.ndim; axis++) {
    int64_t reach, *end = strides[axis] < 0 ? &lowest : &highest;
    overflow |= __builtin_mul_overflow(strides[axis], values->type.shape[axis] - 1, &reach);
    overflow |= __builtin_add_overflow(*end, reach, end);
  }
  overflow |= __builtin_sub_overflow(highest, lowest, &last);
  cinn_tensor_type type = {values->type.dtype, 1, {overflow || last == INT64_MAX ? INT64_MAX : last + 1}};
  array *memory = array_add(storage, &type, error);
  if (!memory) return NULL;
  memset(memory->data, 0xff, memory->bytes); // NaN in the gaps, so that a stray read shows
  *start = (uint64_t)-lowest * dtype_bytes(type.dtype);
  copy_view(values, strides, (char *)memory->data + *start, true);
  copy_view(values, strides, (char *)memory->data + *start, false);
  return memory;
}

static bool read_strides(const char *text, const char *name, argument *item, failure *error) {
  integer_list strides = {0};
  parse_integers(text, &strides);
  for (int axis = 0; axis < strides.count && axis < item->type.ndim; axis++) item->strides[axis] = strides.items[axis];
  free(strides.items);
  return strides.count == item->type.ndim ||
         FAIL(error, "--strides gives %s %d strides, but its rank is %d", name, strides.count, item->type.ndim);
}

static bool reserve(arguments *placed, int index, size_t span, failure *error) {
  argument *item = &placed->items[index];
  item->span = span;
  item->spacing = (span + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
  if (!succeeded(cinn_device_allocate(placed->device, span, &item->memory), error)) return false;
  placed->tensors[index].data = item->memory;
  placed->tensors[index].device = cinn_device_describe(placed->device)->memory;
  return true;
}

static bool place_input(arguments *placed, const program *loaded, int index, array *values, failure *error) {
  const cinn_input_info *input = cinn_module_input(loaded->module, index);
  argument *item = &placed->items[index];
  cinn_tensor *tensor = &placed->tensors[index];
  *item = (argument){.type = values->type, .bytes = values->bytes};
  *tensor = array_view(values);
  const char *strides = setting_find(&loaded->given->strides, input->name);
  if (strides && !read_strides(strides, input->name, item, error)) return false;
  if (input->kind != CINN_INPUT_TENSOR) return true;

  host_arrays storage = {0};
  if (strides) tensor->strides = item->strides;
  if (strides && values->count) values = lay_out(values, item->strides, &storage, &tensor->byte_offset, error);
  bool ok = values && reserve(placed, index, values->bytes, error) &&
            (!item->span ||
             succeeded(cinn_device_copy(placed->device, CINN_TO_DEVICE, item->memory, values->data, item->span, NULL),
                       error));
  arrays_release(&storage);
  return ok;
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
  return reserve(placed, index, item->bytes, error);
}

static bool place_outputs(arguments *placed, cinn_function *function, failure *error) {
  int inputs = placed->input_count, count = 0;
  double start = clock_seconds();
  if (!succeeded(cinn_output_types(function, placed->tensors, inputs, NULL, 0, &count), error)) return false;
  placed->planning_seconds = clock_seconds() - start;
  size_t total = (size_t)inputs + (size_t)count + 1;
  placed->items = reallocate(placed->items, total, sizeof *placed->items);
  placed->tensors = reallocate(placed->tensors, total, sizeof *placed->tensors);
  for (int i = 0; i < inputs; i++) // the items have moved
    if (placed->tensors[i].strides) placed->tensors[i].strides = placed->items[i].strides;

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
  cinn_status status = cinn_device_copy(device, CINN_ON_DEVICE, memory, item->memory, item->span, NULL);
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
