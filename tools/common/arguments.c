#include "common/arguments.h"

#include <stdlib.h>
#include <string.h>

// `name` is what --strides calls it.
static bool reserve(arguments *placed, const program *loaded, int index, const char *name, failure *error) {
  argument *item = &placed->items[index];
  cinn_tensor *tensor = &placed->tensors[index];
  const char *strides = setting_find(&loaded->given->strides, name);
  if (strides) {
    item->layout = view_new(name, strides, &item->type, error);
    if (!item->layout) return false;
    tensor->strides = item->layout->strides;
    tensor->byte_offset = item->layout->origin;
  }
  if (!succeeded(cinn_device_allocate(placed->device, argument_span(item), &item->memory), error)) return false;
  item->spacing = (argument_span(item) + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
  tensor->data = item->memory;
  tensor->device = cinn_device_describe(placed->device)->memory;
  return true;
}

static bool upload(const arguments *placed, const argument *item, const void *data, failure *error) {
  return succeeded(cinn_device_copy(placed->device, CINN_TO_DEVICE, item->memory, data, argument_span(item), NULL),
                   error);
}

static bool upload_view(const arguments *placed, const argument *item, array *values, failure *error) {
  char *image = view_spread(item->layout, values);
  bool ok = upload(placed, item, image, error);
  if (values) view_collect(item->layout, image, values);
  free(image);
  return ok;
}

static bool place_input(arguments *placed, const program *loaded, int index, array *values, failure *error) {
  const cinn_input_info *input = cinn_module_input(loaded->module, index);
  argument *item = &placed->items[index];
  *item = (argument){.type = values->type, .bytes = values->bytes, .written = input->inout};
  placed->tensors[index] = array_view(values);
  if (input->kind != CINN_INPUT_TENSOR) return true;
  if (!reserve(placed, loaded, index, input->name, error)) return false;
  if (!item->layout) return upload(placed, item, values->data, error);
  void *before = memcpy(allocate(values->bytes + 1, 1), values->data, values->bytes);
  bool ok = upload_view(placed, item, values, error);
  if (ok && loaded->given->input_folders.count && memcmp(before, values->data, values->bytes) != 0)
    ok = FAIL(error, "--strides puts different elements of %s in one place", input->name);
  free(before);
  return ok;
}

static bool place_output(arguments *placed, const program *loaded, int index, const cinn_tensor_type *type,
                         failure *error) {
  argument *item = &placed->items[index];
  *item = (argument){.type = *type, .bytes = dtype_bytes(type->dtype), .written = true};
  for (int axis = 0; axis < type->ndim; axis++)
    if (type->shape[axis] == 0) item->bytes = 0;
  for (int axis = 0; axis < type->ndim; axis++)
    if (__builtin_mul_overflow(item->bytes, type->shape[axis], &item->bytes))
      return FAIL(error, "output %d is too large", index - placed->input_count);
  item->bytes = packed_bytes(type->dtype, item->bytes);
  placed->tensors[index] = (cinn_tensor){.ndim = type->ndim, .dtype = type->dtype, .shape = item->type.shape};
  char *name = text_format("output_%d", index - placed->input_count);
  bool ok = reserve(placed, loaded, index, name, error) && (!item->layout || upload_view(placed, item, NULL, error));
  free(name);
  return ok;
}

static bool strides_name_tensors(const program *loaded, int output_count, failure *error) {
  for (int i = 0; i < loaded->given->strides.count; i++) {
    const char *setting = loaded->given->strides.items[i];
    bool known = false;
    const cinn_input_info *input;
    for (int k = 0; (input = cinn_module_input(loaded->module, k)); k++)
      known |= input->kind == CINN_INPUT_TENSOR && setting_names(setting, input->name);
    for (int k = 0; k < output_count; k++) {
      char *name = text_format("output_%d", k);
      known |= setting_names(setting, name);
      free(name);
    }
    if (!known)
      return FAIL(error, "--strides %s: %s has no tensor named %.*s", setting, cinn_module_name(loaded->module),
                  setting_name_length(setting), setting);
  }
  return true;
}

static bool place_outputs(arguments *placed, const program *loaded, cinn_function *function, failure *error) {
  int inputs = placed->input_count, count = 0;
  double start = clock_seconds();
  if (!succeeded(cinn_output_types(function, placed->tensors, inputs, NULL, 0, &count), error)) return false;
  placed->planning_seconds = clock_seconds() - start;
  if (!strides_name_tensors(loaded, count, error)) return false;
  size_t total = (size_t)inputs + (size_t)count + 1;
  placed->items = reallocate(placed->items, total, sizeof *placed->items);
  placed->tensors = reallocate(placed->tensors, total, sizeof *placed->tensors);

  cinn_tensor_type *types = allocate((size_t)count, sizeof *types);
  bool ok = succeeded(cinn_output_types(function, placed->tensors, inputs, types, count, &count), error);
  for (int i = 0; ok && i < count; i++)
    ok = place_output(placed, loaded, inputs + placed->output_count++, &types[i], error);
  free(types);
  return ok;
}

static bool place_inputs(arguments *placed, const program *loaded, cinn_device *device, host_arrays *inputs, int room,
                         failure *error) {
  *placed = (arguments){.device = device,
                        .seed = loaded->call_seed,
                        .input_count = inputs->count,
                        .items = allocate((size_t)room, sizeof(argument)),
                        .tensors = allocate((size_t)room, sizeof(cinn_tensor)),
                        .copies = 1};
  for (int i = 0; i < inputs->count; i++)
    if (!place_input(placed, loaded, i, &inputs->items[i], error)) return false;
  return true;
}

bool arguments_place(arguments *placed, const program *loaded, cinn_device *device, cinn_function *function,
                     host_arrays *inputs, failure *error) {
  return place_inputs(placed, loaded, device, inputs, inputs->count, error) &&
         place_outputs(placed, loaded, function, error);
}

cinn_tensor_type shard_type(const cinn_shard *shard) {
  cinn_tensor_type type = shard->whole;
  memcpy(type.shape, shard->shape, sizeof type.shape);
  return type;
}

bool arguments_place_shards(arguments *placed, const program *loaded, cinn_device *device, const cinn_shard *shards,
                            int shard_count, host_arrays *inputs, failure *error) {
  bool ok = place_inputs(placed, loaded, device, inputs, shard_count, error) &&
            strides_name_tensors(loaded, shard_count - inputs->count, error);
  placed->shards = shards;
  for (int i = inputs->count; ok && i < shard_count; i++) {
    cinn_tensor_type type = shard_type(&shards[i]);
    placed->output_count++;
    ok = place_output(placed, loaded, i, &type, error);
  }
  return ok;
}

void arguments_release(arguments *placed) {
  for (int i = 0; i < placed->input_count + placed->output_count; i++) {
    if (placed->items[i].memory) cinn_device_free(placed->device, placed->items[i].memory);
    free(placed->items[i].layout);
  }
  free(placed->items), free(placed->tensors);
  *placed = (arguments){0};
}

static bool replicate(cinn_device *device, argument *item, size_t copies, failure *error) {
  void *memory = NULL;
  if (!succeeded(cinn_device_allocate(device, item->spacing * copies, &memory), error)) return false;
  cinn_status status = cinn_device_copy(device, CINN_ON_DEVICE, memory, item->memory, argument_span(item), NULL);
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
  cinn_call_options options = {
      .size = sizeof options, .report = report ? &text : NULL, .shards = placed->shards, .seed = placed->seed};
  bool ok = succeeded(cinn_call(function, placed->tensors, placed->input_count, placed->tensors + placed->input_count,
                                placed->output_count, &options),
                      error) &&
            succeeded(cinn_synchronize(function, NULL), error);
  if (report) *report = json_take_report(text);
  return ok;
}

static bool fetch(const arguments *placed, int index, host_arrays *outputs, failure *error) {
  const argument *item = &placed->items[index];
  array *values = array_add(outputs, &item->type, error);
  if (!values) return false;
  char *image = item->layout ? view_spread(item->layout, NULL) : NULL;
  bool ok = succeeded(cinn_device_copy(placed->device, CINN_TO_HOST, image ? image : values->data,
                                       placed->tensors[index].data, argument_span(item), NULL),
                      error);
  if (ok && image && !view_collect(item->layout, image, values))
    ok = FAIL(error, "the call wrote between the elements of output %d", outputs->count - 1);
  free(image);
  return ok;
}

bool arguments_fetch_outputs(const arguments *placed, host_arrays *outputs, failure *error) {
  for (int i = 0; i < placed->output_count; i++)
    if (!fetch(placed, placed->input_count + i, outputs, error)) return false;
  for (int i = 0; i < placed->input_count; i++)
    if (placed->items[i].written && !fetch(placed, i, outputs, error)) return false;
  return true;
}

leeway call_leeway(const flags *given, json_object *report) {
  char *choices = json_join(json_get(report, "choices"), "\n");
  leeway allows = {.rounded_weights = strstr(choices, "chained products"),
                   .coarse_sums = given->tf32 || strstr(choices, "tensor cores in f8")};
  free(choices);
  return allows;
}

bool outputs_check(const program *loaded, cinn_device *device, cinn_function *function, const char *name,
                   host_arrays *inputs, const host_arrays *outputs, failure *error) {
  arguments placed;
  host_arrays expected = {0};
  flags dense_flags = *loaded->given;
  dense_flags.strides.count = 0;
  program dense = *loaded;
  dense.given = &dense_flags;
  bool ok = arguments_place(&placed, &dense, device, function, inputs, error) &&
            arguments_call(&placed, function, NULL, error) && arguments_fetch_outputs(&placed, &expected, error);
  if (!ok) failure_set(error, "check failed: %s could not run: %s", name, error->message);
  if (ok && expected.count != outputs->count)
    ok = FAIL(error, "check failed: %d outputs, but %s gives %d", outputs->count, name, expected.count);
  leeway allows = loaded->allows;
  for (int i = 0; i < inputs->count; i++) allows.ties |= dtype_is_float(inputs->items[i].type.dtype);
  for (int i = 0; ok && i < expected.count; i++)
    if (!arrays_agree(&outputs->items[i], &expected.items[i], allows, error))
      ok = FAIL(error, "check failed: output %d does not match %s: %s", i, name, error->message);
  arrays_release(&expected);
  arguments_release(&placed);
  return ok;
}

bool outputs_check_reference(const program *loaded, host_arrays *inputs, const host_arrays *outputs, failure *error) {
  cinn_device *device = device_open("ref", 0, error);
  cinn_function *function = NULL;
  cinn_compile_options options = {.size = sizeof options, .exact = loaded->given->exact};
  bool ok = device && succeeded(cinn_compile(loaded->module, device, &options, &function), error) &&
            outputs_check(loaded, device, function, "ref", inputs, outputs, error);
  cinn_function_release(function);
  cinn_device_release(device);
  return ok;
}
