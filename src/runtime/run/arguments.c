// Checking a caller's tensors, and turning them into a frame for the host program.
#include "runtime/run/routine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void cinn_routine_set_ports(cinn_routine *routine, const cinn_port *ports, int input_count, int output_count) {
  routine->ports = ports;
  routine->output_count = output_count;
  for (int i = 0; i < input_count + output_count; i++)
    *(i < input_count ? &routine->given_count : &routine->output_size_count) +=
        ports[i].rank + (ports[i].kind == CINN_INPUT_DIM);
}

cinn_status cinn_find_layout(cinn_invocation *call) {
  call->layout = CINN_VIEWS_NONE;
  CINN_TRY(cinn_widen_layout(call->inputs, call->input_count, "input", &call->layout, call->error));
  return cinn_widen_layout(call->outputs, call->output_count, "output", &call->layout, call->error);
}

static inline bool fits(const cinn_port *port, const cinn_tensor *input) {
  return cinn_dtype_equal(input->dtype, port->dtype) && input->ndim == port->rank && (!port->rank || input->shape) &&
         (port->kind == CINN_INPUT_TENSOR || (input->device.kind == CINN_MEMORY_HOST && input->data));
}

bool cinn_gather_sizes(const cinn_port *port, const cinn_tensor *input, int count, int64_t *restrict given) {
  for (const cinn_tensor *end = input + count; input < end; input++, port++) {
    if (!fits(port, input)) return false;
    if (port->kind == CINN_INPUT_DIM) memcpy(given++, cinn_tensor_data(input), sizeof *given);
    for (int axis = 0, rank = port->rank; axis < rank; axis++) *given++ = input->shape[axis];
  }
  return true;
}

cinn_status cinn_refuse_types(const char *function, const cinn_port *ports, int count, const cinn_invocation *call) {
  if (call->input_count != count)
    return cinn_fail(call->error, CINN_BAD_INPUT, CINN_NOWHERE, "%s takes %d inputs, but was given %d", function, count,
                     call->input_count);
  for (int i = 0; i < count; i++) {
    const cinn_tensor *input = &call->inputs[i];
    if (fits(&ports[i], input)) continue;
    char given[32], needed[32];
    cinn_describe_type(input->dtype, 0, NULL, given, sizeof given);
    cinn_describe_type(ports[i].dtype, 0, NULL, needed, sizeof needed);
    return cinn_fail(call->error, CINN_BAD_INPUT, CINN_NOWHERE,
                     "%s: %s has type %.*s and rank %d, but must have type %.*s and rank %d%s", function, ports[i].name,
                     (int)strlen(given) - 2, given, input->ndim, (int)strlen(needed) - 2, needed, ports[i].rank,
                     ports[i].kind == CINN_INPUT_TENSOR ? "" : ", in host memory");
  }
  return CINN_OK;
}

void cinn_bind_strides(const cinn_routine *routine, const cinn_invocation *call, int64_t *strides) {
  const cinn_port *port = routine->ports;
  for (int i = 0; i < call->input_count; i++) strides = cinn_put_strides(&call->inputs[i], port++->rank, strides);
  for (int i = 0; i < routine->output_count; i++)
    strides = cinn_put_strides(i < call->output_count ? &call->outputs[i] : NULL, port++->rank, strides);
}

cinn_status cinn_allocate_outputs(const cinn_execution *run, cinn_tensor *outputs) {
  const cinn_call_options *options = run->call->options;
  const cinn_port *port = run->routine->ports + run->callee->input_count;
  int64_t *sizes = run->frame.output_sizes;
  for (int i = 0; i < run->routine->output_count; i++, sizes += port++->rank) {
    cinn_tensor_type type = {.dtype = port->dtype, .ndim = port->rank};
    size_t bytes = cinn_dtype_width(type.dtype);
    for (int axis = 0; axis < type.ndim; axis++) bytes *= (size_t)(type.shape[axis] = sizes[axis]);
    bytes = cinn_dense_bytes(type.dtype, bytes);
    outputs[i] = (cinn_tensor){NULL, run->callee->storage->device->info.memory, type.ndim, type.dtype, .shape = sizes};
    cinn_status status = options->allocate(options->allocate_state, i, &type, bytes, &outputs[i].data);
    if (status != CINN_OK && options->allocate != cinn_allocate_result) // which has said why
      cinn_fail(run->call->error, status, CINN_NOWHERE, "the allocator gave no memory for the %zu bytes of output %d",
                bytes, i);
    CINN_TRY(status);
  }
  return CINN_OK;
}

// Arguments are numbered from the inputs on, and the caller's workspace comes after the outputs.
static const char *name_of(const cinn_execution *run, int argument, char *text, size_t size) {
  int output = argument - run->call->input_count;
  if (output < 0) return run->routine->ports[argument].name;
  snprintf(text, size, output < run->call->output_count ? "output %d" : "the workspace", output);
  return text;
}

static __attribute__((cold)) cinn_status refuse(const cinn_execution *run, int argument, const char *problem,
                                                int other) {
  char first[32], second[32];
  bool has_place = run->routine->places && argument < run->call->input_count;
  return cinn_fail(run->call->error, CINN_BAD_INPUT, has_place ? run->routine->places[argument] : CINN_NOWHERE,
                   "%s %s%s", name_of(run, argument, first, sizeof first), problem,
                   other < 0 ? "" : name_of(run, other, second, sizeof second));
}

// Why a kernel cannot use the tensor's address, or NULL. On a CPU an input may lie anywhere, as weights in a mapped
// file do, even while they are trained.
static __attribute__((noinline)) const char *unfit_for_kernels(const cinn_tensor *tensor, cinn_memory memory,
                                                               bool is_output) {
  bool aligned = !((uintptr_t)cinn_tensor_data(tensor) & (cinn_dtype_width(tensor->dtype) - 1));
  return cinn_tensor_is_empty(tensor)                                 ? NULL
         : !cinn_tensor_is_in(tensor, memory)                         ? "is not in the memory of the function's device"
         : !tensor->data                                              ? "has no data"
         : !aligned && (is_output || memory.kind != CINN_MEMORY_HOST) ? "is not aligned to the size of its elements"
                                                                      : NULL;
}

// Writes where a tensor starts, and where it would end if it were dense. Returns whether it is plainly fit.
static inline bool place(const cinn_tensor *tensor, cinn_memory memory, uint64_t *start, uint64_t *end) {
  uint64_t width = cinn_dtype_width(tensor->dtype), bytes = width;
  uint64_t address = tensor->data ? (uintptr_t)tensor->data + tensor->byte_offset : 0;
  for (int axis = 0, rank = tensor->ndim; axis < rank; axis++) bytes *= (uint64_t)tensor->shape[axis];
  *start = address;
  *end = address + bytes; // beyond the end for elements of 4 bits, which only sends the call to the exact test
  return address && !(address & (width - 1)) && !memcmp(&tensor->device, &memory, sizeof memory);
}

// What spares a warm call the exact test: its few tensors are dense, and no written one's range meets another's.
static inline bool are_plainly_apart(const cinn_execution *run, const uint64_t *starts, const uint64_t *ends,
                                     int count) {
  enum { FEW = 32 };
  const cinn_invocation *call = run->call;
  if (call->layout != CINN_VIEWS_NONE || call->options->workspace || count > FEW) return false;
  for (int i = 0; i < count; i++) {
    if (!run->routine->ports[i].written) continue;
    uint64_t start = starts[i], end = ends[i];
    for (int k = i < call->input_count ? count - 1 : i - 1; k >= 0; k--)
      if (starts[k] < end && start < ends[k] && k != i) return false;
  }
  return true;
}

static uint64_t scalar_bits(const cinn_tensor *tensor) {
  const void *data = cinn_tensor_data(tensor);
  uint64_t bits = 0;
  switch (tensor->dtype.bits) { // constant sizes make plain loads
  case 4:
  case 8: memcpy(&bits, data, 1); break;
  case 16: memcpy(&bits, data, 2); break;
  case 32: memcpy(&bits, data, 4); break;
  default: memcpy(&bits, data, 8); break;
  }
  return bits;
}

static __attribute__((cold)) cinn_status wrong_output(int index, const cinn_tensor *output, const cinn_port *port,
                                                      const int64_t *sizes, cinn_error *error) {
  char given[256], needed[256];
  cinn_describe_type(output->dtype, output->ndim, output->shape, given, sizeof given);
  cinn_describe_type(port->dtype, port->rank, sizes, needed, sizeof needed);
  return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "output %d is %s, but must be %s", index, given, needed);
}

cinn_status cinn_bind_arguments(const cinn_execution *run, uint64_t *restrict arguments) {
  const cinn_invocation *call = run->call;
  const cinn_routine *routine = run->routine;
  const cinn_port *port = routine->ports;
  cinn_memory memory = run->callee->storage->device->info.memory;
  int i = 0, count = call->input_count + routine->output_count;
  uint64_t *ends = arguments + count;
  const char *problem = NULL;
  for (const cinn_tensor *input = call->inputs; i < call->input_count; i++, port++, input++) {
    if (port->kind != CINN_INPUT_TENSOR) {
      arguments[i] = scalar_bits(input);
      ends[i] = 0;
    } else if (!place(input, memory, &arguments[i], &ends[i]) &&
               (port->written || !routine->is_unread || !routine->is_unread[i]) &&
               (problem = unfit_for_kernels(input, memory, false))) {
      return refuse(run, i, problem, -1);
    }
  }
  if (call->output_count != routine->output_count)
    return cinn_fail(call->error, CINN_BAD_INPUT, CINN_NOWHERE, "the function has %d outputs, but was given %d",
                     routine->output_count, call->output_count);
  const int64_t *sizes = run->frame.output_sizes;
  for (const cinn_tensor *output = call->outputs; i < count; i++, output++, sizes += port++->rank) {
    if (!cinn_tensor_has_type(output, port->dtype, port->rank, sizes))
      return wrong_output(i - call->input_count, output, port, sizes, call->error);
    if (!place(output, memory, &arguments[i], &ends[i]) && (problem = unfit_for_kernels(output, memory, true)))
      return refuse(run, i, problem, -1);
  }
  return are_plainly_apart(run, arguments, ends, count) ? CINN_OK : cinn_refuse_overlaps(run);
}

// Overlaps. Only tensors whose ranges of addresses meet are compared exactly, and the written ranges are sorted so that
// finding those is not quadratic.

typedef struct range {
  uint64_t start, end;
  uint64_t reach; // the highest end among the sorted ranges so far
  const cinn_tensor *tensor;
  int argument;
} range;

// False for a tensor with no bytes in the device's memory. One that is malformed is left for others to refuse.
static inline bool find_range(const cinn_tensor *tensor, cinn_memory memory, int argument, range *found) {
  uint64_t width = cinn_dtype_width(tensor->dtype), start = (uintptr_t)cinn_tensor_data(tensor), bytes = width;
  if (!start || tensor->device.kind != memory.kind || (unsigned)tensor->ndim > CINN_RANK_LIMIT ||
      (tensor->ndim && !tensor->shape))
    return false;
  for (int axis = 0; axis < tensor->ndim; axis++) {
    int64_t size = tensor->shape[axis];
    if (size <= 0 || (!tensor->strides && __builtin_mul_overflow(bytes, (uint64_t)size, &bytes))) return false;
    uint64_t reach = tensor->strides ? (uint64_t)tensor->strides[axis] * (uint64_t)(size - 1) * width : 0;
    if ((int64_t)reach < 0) start += reach;
    bytes += (int64_t)reach < 0 ? -reach : reach;
  }
  bytes = cinn_dense_bytes(tensor->dtype, bytes);
  *found = (range){start, start + bytes, start + bytes, tensor, argument};
  return bytes && bytes < (uint64_t)CINN_LARGEST_GIVEN << 5;
}

static int compare_starts(const void *left, const void *right) {
  const range *a = left, *b = right;
  return (a->start > b->start) - (a->start < b->start);
}

// Compares with the written ranges before `end`.
static inline cinn_status check_range(const cinn_execution *run, const range *own, const range *written, int end) {
  for (int i = end - 1; i >= 0 && written[i].reach > own->start; i--) {
    if (written[i].end <= own->start) continue;
    cinn_overlap found = cinn_tensors_overlap(written[i].tensor, own->tensor);
    if (found != CINN_APART)
      return refuse(run, written[i].argument,
                    found == CINN_OVERLAPPING ? "is written, so it cannot share memory with "
                                              : "is written, and has strides too tangled to tell if it overlaps ",
                    own->argument);
  }
  return CINN_OK;
}

static cinn_status check_written(const cinn_execution *run, range *written, int count) {
  if (count > 2 || (count == 2 && written[0].start > written[1].start))
    qsort(written, (size_t)count, sizeof *written, compare_starts);
  for (int i = 0; i < count; i++) {
    const cinn_tensor *tensor = written[i].tensor;
    if (run->call->layout != CINN_VIEWS_NONE && cinn_tensor_overlaps_itself(tensor) != CINN_APART)
      return refuse(run, written[i].argument,
                    "is written, so its elements cannot share memory, as they do with a stride of 0", -1);
    CINN_TRY(check_range(run, &written[i], written, i));
    if (i && written[i - 1].reach > written[i].reach) written[i].reach = written[i - 1].reach;
  }
  return CINN_OK;
}

cinn_status cinn_refuse_overlaps(const cinn_execution *run) {
  const cinn_invocation *call = run->call;
  const cinn_port *ports = run->routine->ports;
  cinn_memory memory = run->callee->storage->device->info.memory;
  int count = 0, total = call->input_count + call->output_count;
  CINN_LOCAL_ARRAY(range, written, (size_t)total + 1);
  if (!written) return cinn_out_of_memory(call->error);
  for (int i = 0; i < call->input_count; i++)
    if (ports[i].written) count += find_range(&call->inputs[i], memory, i, &written[count]);
  for (int i = 0; i < call->output_count; i++)
    count += find_range(&call->outputs[i], memory, call->input_count + i, &written[count]);
  cinn_tensor workspace = {
      call->options->workspace, memory, 1, {CINN_DTYPE_UINT, 8, 1}, .shape = (int64_t *)&run->frame.workspace_bytes};
  if (workspace.data) count += find_range(&workspace, memory, total, &written[count]);
  CINN_TRY(check_written(run, written, count));
  for (int i = 0; i < call->input_count; i++) {
    range own;
    if (ports[i].written || ports[i].kind != CINN_INPUT_TENSOR || !find_range(&call->inputs[i], memory, i, &own))
      continue;
    int end = 0; // of those that start before it ends
    for (int above = count; end < above;) {
      int middle = (end + above) / 2;
      if (written[middle].start < own.end)
        end = middle + 1;
      else
        above = middle;
    }
    CINN_TRY(check_range(run, &own, written, end));
  }
  return CINN_OK;
}
