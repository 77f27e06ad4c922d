// Running a group of nodes. ONNX Runtime's tensors are in host memory, so for a GPU they are copied.
#include "provider/provider.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct block {
  void *memory;
  size_t capacity;
} block;

typedef struct fused_node {
  OrtNodeComputeInfo info; // first, so that its pointer finds the rest
  cinn_module *module;
  cinn_function *function;
  cinn_device *device;
  int input_count, output_count;
  pthread_mutex_t lock; // on a GPU, of the blocks
  block blocks[];       // for each input, and then each output
} fused_node;

typedef struct result {
  void *memory; // ONNX Runtime's
  size_t bytes;
} result;

typedef struct call {
  fused_node *node;
  OrtKernelContext *kernel;
  result *results;
  OrtStatus *failure;
} call;

static bool is_on_gpu(const fused_node *node) {
  return cinn_device_describe(node->device)->memory.kind != CINN_MEMORY_HOST;
}

static cinn_status reserve(const fused_node *node, block *own, size_t bytes) {
  if (bytes <= own->capacity) return CINN_OK;
  CINN_TRY(cinn_device_free(node->device, own->memory));
  *own = (block){0};
  bytes += bytes / 4; // a cache grows with each call
  CINN_TRY(cinn_device_allocate(node->device, bytes, &own->memory));
  own->capacity = bytes;
  return CINN_OK;
}

static void release_shape(void *shape) { cinn_ort->ReleaseTensorTypeAndShapeInfo(shape); }

static cinn_tensor take_input(cinn_context *context, const call *self, int index) {
  const OrtValue *value = NULL;
  OrtTensorTypeAndShapeInfo *info = NULL;
  const void *data = NULL;
  size_t rank = 0, bytes = 0;
  CINN_ORT(context, KernelContext_GetInput, self->kernel, (size_t)index, &value);
  CINN_ORT(context, GetTensorTypeAndShape, value, &info);
  cinn_defer(context, release_shape, info);
  CINN_ORT(context, GetDimensionsCount, info, &rank);
  CINN_ORT(context, GetTensorData, value, &data);
  cinn_tensor tensor = {(void *)data, cinn_device_describe(self->node->device)->memory, (int)rank,
                        cinn_module_input(self->node->module, index)->dtype,
                        .shape = CINN_ARRAY(context, int64_t, rank)};
  CINN_ORT(context, GetDimensions, info, tensor.shape, rank);
  if (!is_on_gpu(self->node)) return tensor;
  block *own = &self->node->blocks[index];
  CINN_ORT(context, GetTensorSizeInBytes, value, &bytes);
  cinn_api_check(context, reserve(self->node, own, bytes));
  cinn_api_check(context,
                 cinn_device_copy(self->node->device, CINN_TO_DEVICE, tensor.data = own->memory, data, bytes, NULL));
  return tensor;
}

static cinn_status give_output(void *state, int output, const cinn_tensor_type *type, size_t bytes, void **memory) {
  call *self = state;
  OrtValue *value = NULL;
  if ((self->failure =
           cinn_ort->KernelContext_GetOutput(self->kernel, (size_t)output, type->shape, (size_t)type->ndim, &value)) ||
      (self->failure = cinn_ort->GetTensorMutableData(value, memory)))
    return CINN_OUT_OF_MEMORY;
  self->results[output] = (result){*memory, bytes};
  if (!is_on_gpu(self->node)) return CINN_OK;
  block *own = &self->node->blocks[self->node->input_count + output];
  CINN_TRY(reserve(self->node, own, bytes));
  *memory = own->memory;
  return CINN_OK;
}

static void run(cinn_context *context, void *argument) {
  call *self = argument;
  const fused_node *node = self->node;
  cinn_tensor *inputs = CINN_ARRAY(context, cinn_tensor, node->input_count);
  for (int i = 0; i < node->input_count; i++) inputs[i] = take_input(context, self, i);
  self->results = CINN_ARRAY(context, result, node->output_count);
  cinn_call_options options = {.size = sizeof options, .allocate = give_output, .allocate_state = self};
  cinn_status status = cinn_call(node->function, inputs, node->input_count, NULL, 0, &options);
  cinn_ort_check(context, self->failure);
  cinn_api_check(context, status);
  if (!is_on_gpu(node)) return;
  cinn_api_check(context, cinn_synchronize(node->function, NULL));
  for (int i = 0; i < node->output_count; i++)
    cinn_api_check(context, cinn_device_copy(node->device, CINN_TO_HOST, self->results[i].memory,
                                             node->blocks[node->input_count + i].memory, self->results[i].bytes, NULL));
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *kernel) {
  (void)state;
  fused_node *node = (fused_node *)info;
  if (is_on_gpu(node)) pthread_mutex_lock(&node->lock);
  OrtStatus *failure = cinn_ort_run(run, &(call){node, .kernel = kernel});
  if (is_on_gpu(node)) pthread_mutex_unlock(&node->lock);
  return failure;
}

static OrtStatus *create_no_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state) {
  (void)context;
  *state = info;
  return NULL;
}

static void release_no_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

static void release_module(void *module) { cinn_module_release(*(cinn_module **)module); }

OrtNodeComputeInfo *cinn_ort_compile(cinn_context *context, const OrtGraph *graph, const OrtNode *fused,
                                     cinn_device *device, const cinn_compile_options *options) {
  cinn_ort_values inputs = cinn_ort_inputs_of(context, fused), outputs = cinn_ort_outputs_of(context, fused);
  cinn_module **module = CINN_NEW(context, cinn_module *);
  cinn_defer(context, release_module, (void *)module);
  cinn_api_check(context, cinn_ort_load(context, graph, cinn_ort_nodes_of(context, graph), inputs, outputs, module));
  CINN_ENSURE(context, cinn_module_input_count(*module) == inputs.count);
  cinn_function *function = NULL;
  cinn_api_check(context, cinn_compile(*module, device, options, &function));
  fused_node *node = calloc(1, sizeof *node + (size_t)(inputs.count + outputs.count) * sizeof *node->blocks);
  if (!node) cinn_function_release(function);
  if (!node) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  *node = (fused_node){{ORT_API_VERSION, create_no_state, compute, release_no_state},
                       *module,
                       function,
                       device,
                       inputs.count,
                       outputs.count,
                       PTHREAD_MUTEX_INITIALIZER};
  *module = NULL;
  return &node->info;
}

void cinn_ort_release(OrtNodeComputeInfo *info) {
  fused_node *node = (fused_node *)info;
  for (int i = 0; i < node->input_count + node->output_count; i++)
    (void)cinn_device_free(node->device, node->blocks[i].memory);
  cinn_function_release(node->function);
  cinn_module_release(node->module);
  free(node);
}
