// Tensors in files, for the tools.
#include "api/support/api.h"
#include "import/npy.h"
#include "ir/program.h"

#include <stdlib.h>
#include <string.h>

typedef struct tensor_block {
  cinn_tensor tensor;
  int64_t shape[CINN_MAX_RANK];
  _Alignas(16) unsigned char data[];
} tensor_block;

typedef struct file_job {
  const char *path;
  cinn_dtype expected;
  cinn_array array;
  cinn_tensor **read;
  const cinn_tensor *written;
} file_job;

static void read_array(cinn_context *context, void *argument) {
  file_job *job = argument;
  const char *suffix = strrchr(job->path, '.');
  cinn_bytes file = cinn_file_read(context, job->path);
  job->array = (suffix && !strcmp(suffix, ".pb") ? cinn_tensor_proto_read : cinn_npy_read)(context, job->path, file);
}

// A .npy file has a byte for each element of four bits.
static const void *recoded(cinn_context *context, const void *data, cinn_type from, cinn_type to, size_t count) {
  void *copy = cinn_alloc(context, count, 1);
  for (int64_t i = 0; i < (int64_t)count; i++) cinn_scalar_store(to, copy, i, cinn_scalar_load(from, data, i));
  return copy;
}

static void read_tensor(cinn_context *context, void *argument) {
  const file_job *job = argument;
  cinn_status status = cinn_protect(context, read_array, argument);
  if (status == CINN_UNSUPPORTED && cinn_dtype_name(job->expected))
    cinn_raise(context, status, CINN_NOWHERE, "%s; expected a tensor of %s", context->error.message,
               cinn_dtype_name(job->expected));
  cinn_raise_on(context, status);
  cinn_array array = job->array;
  cinn_type expected;
  if (array.is_unnamed && cinn_type_of(job->expected, &expected) &&
      (cinn_is_nibble(expected) || (cinn_is_float(expected) && cinn_type_bytes(expected) == 1))) {
    if (cinn_is_nibble(array.type = expected))
      array.data = recoded(context, array.data, CINN_TYPE_U8, CINN_TYPE_U4, array.bytes);
    array.bytes = (size_t)cinn_packed_bytes(expected, (int64_t)array.bytes);
  }
  tensor_block *block = malloc(sizeof *block + array.bytes);
  if (!block) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "%s: out of memory", job->path);
  memcpy(block->shape, array.shape, sizeof block->shape);
  memcpy(block->data, array.data, array.bytes);
  block->tensor = (cinn_tensor){.data = block->data,
                                .device = {CINN_MEMORY_HOST, 0},
                                .ndim = array.rank,
                                .dtype = cinn_dtype_of(array.type),
                                .shape = block->shape};
  *job->read = &block->tensor;
}

cinn_status cinn_tensor_read(const char *path, cinn_dtype expected, cinn_tensor **tensor) {
  CINN_API_NEEDS(path && tensor);
  *tensor = NULL;
  return cinn_api_run(read_tensor, &(file_job){.path = path, .expected = expected, .read = tensor});
}

static void write_tensor(cinn_context *context, void *argument) {
  const file_job *job = argument;
  const cinn_tensor *tensor = job->written;
  cinn_argument array = {.rank = tensor->ndim, .data = cinn_tensor_data(tensor)};
  if (!cinn_type_of(tensor->dtype, &array.type) || !cinn_tensor_is_row_major(tensor))
    cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "%s: only row-major tensors of cinn's types can be written",
               job->path);
  for (int axis = 0; axis < array.rank; axis++) array.shape[axis] = tensor->shape[axis];
  size_t bytes = cinn_argument_bytes(context, &array);
  if (bytes && !array.data) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: the tensor has no data", job->path);
  cinn_bytes header = cinn_npy_header(context, array.type, array.rank, array.shape);
  if (cinn_is_nibble(array.type)) {
    array.type = CINN_TYPE_U8;
    bytes = cinn_argument_bytes(context, &array);
    array.data = recoded(context, array.data, CINN_TYPE_U4, CINN_TYPE_U8, bytes);
  }
  cinn_file_write(context, job->path, (cinn_bytes[]){header, {array.data, bytes}}, 2);
}

cinn_status cinn_tensor_write(const char *path, const cinn_tensor *tensor) {
  CINN_API_NEEDS(path && tensor && tensor->device.kind == CINN_MEMORY_HOST);
  CINN_API_NEEDS(tensor->ndim == 0 || (tensor->ndim > 0 && tensor->ndim <= CINN_MAX_RANK && tensor->shape));
  return cinn_api_run(write_tensor, &(file_job){.path = path, .written = tensor});
}
