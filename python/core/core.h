// The extension module cinn._core: the path of a warm call, and thin wrappers over the C API. All else is Python.
//
// Everything here needs the GIL. A function that returns false or NULL has set a Python exception.
#ifndef CINN_PYTHON_CORE_H
#define CINN_PYTHON_CORE_H

#include <Python.h>

#include "cinn/cinn.h"
#include "dlpack.h"

// module.c

// Raises the calling thread's last error as the class for `status`, unless that is CINN_OK. An exception that a
// callback has raised meanwhile takes its place.
bool succeeded(cinn_status status);
// Raises cinn.InputError, with a message as for PyErr_Format. Always false.
bool refuse(const char *format, ...);
// Whether devices were opened with a number of threads that no call may raise.
extern bool threads_are_limited;
// Takes text that the C API has returned.
PyObject *take_text(char *text);

static inline bool out_of_memory(void) {
  PyErr_NoMemory();
  return false;
}

// arrays.c

bool arrays_start(void);

// What is known of one Python type of arrays. It lives for ever.
typedef struct array_kind array_kind;

// An array that is borrowed for one call. Zero `object` and `keeper` before anything else.
typedef struct array {
  PyObject *object, *keeper; // both owned; the keeper holds the loan
  array_kind *kind;
  const char *name; // for messages
  bool is_lent, is_read_only, is_written, is_result;
  int64_t shape[CINN_RANK_LIMIT], strides[CINN_RANK_LIMIT];
} array;

// The first step: fills tensor->device at least. It takes a new reference to `object`.
bool array_open(array *self, PyObject *object, cinn_tensor *tensor);
// As array_open for an object that stands for a number, if it is a PyTorch tensor. It borrows no memory.
bool array_open_number(array *self, PyObject *object);
bool array_is_pytorch(const array *self);
// Whether its library has a current stream, and frees memory in that stream's order.
bool array_has_streams(const array *self);
// The stream on which the array's library is queueing work for that memory.
bool array_current_stream(const array *self, cinn_memory memory, void **stream);
// The second step: fills the rest, for use on `stream`, which is the current one of `leader`'s library.
bool array_lend(array *self, const array *leader, void *stream, cinn_tensor *tensor);
// Tells its library that a call has changed the array.
bool array_note_written(const array *self);
void array_close(array *self);
// A row-major array of the same library as `like`, or of NumPy if that is NULL.
bool array_make(array *self, const array *like, const cinn_tensor_type *type, cinn_memory memory, void *stream,
                void **data);

// Whether its library may be unable to make an array that can be written. Results are then blocks, for it to adopt.
bool array_wants_blocks(const array *self);
PyObject *array_adopt(const array *like, PyObject *block, cinn_memory memory);
// Gives each element of a NumPy result of four bits its own byte, once the call has ended.
bool array_spread_result(PyObject *result);
// As PyTorch has them, for which an empty axis counts as 1.
void row_major_strides(const cinn_tensor_type *type, int64_t *strides);

// blocks.c

// A capsule that owns memory for a result. The device must outlive it.
PyObject *block_new(cinn_device *device, const cinn_tensor_type *type, size_t bytes, void **data);
cinn_dtype block_dtype(PyObject *capsule);
// _core.export(block, is_versioned): a DLPack capsule.
PyObject *block_export(PyObject *module, PyObject *arguments);

// recycling.c

enum { RECYCLED_BYTES = 1 << 17 };
// numpy.empty for a result of at least that size. The first is the capsule of NumPy's C API.
PyObject *recycling_make(PyObject *numpy_api, PyObject *empty, PyObject *shape, PyObject *element_type);
// Frees the memory that waits for a result.
void recycling_clear(void);

// pytorch.c

bool pytorch_start(void);
// What torch.get_num_threads gives; 0 if PyTorch has not been imported, and -1 for an exception.
int pytorch_threads(void);
// Refuses a call that autograd or a tracer is recording.
bool pytorch_allows(const char *function, const array *arrays, int count);

// scalars.c

// Converts a Python number, and refuses one that the type cannot hold.
bool scalar_read(PyObject *object, const char *name, cinn_dtype dtype, void *value);

// function.c

// The function, compiled for the device that serves one memory. It lives as long as its function object.
typedef struct placement {
  struct placement *next;
  cinn_memory wanted, memory; // of the arguments, and of the device
  cinn_function *function;
  cinn_device *device;
} placement;

typedef struct function_object {
  PyObject base;
  cinn_module *module;
  int input_count;
  const cinn_input_info **inputs;
  PyObject *indices;  // from a name to its input's index, or to -1 for an optional input
  PyObject *defaults; // a tuple, with a number or None for each input
  bool has_optional_inputs;
  bool shares_workspace; // on the CPU too it comes from the arrays' library, for one call
  cinn_compile_options options;
  PyObject *tuning; // bytes that the options point into, or NULL
  placement *placements;
} function_object;

extern PyType_Spec function_spec;
// A new reference to the function that takes these keywords: itself, unless they name optional inputs.
PyObject *function_for_keywords(function_object *self, PyObject *keywords);
placement *function_place(function_object *self, cinn_memory wanted);

// call.c

PyObject *function_call(PyObject *self, PyObject *arguments, PyObject *keywords);
PyObject *function_explain(PyObject *self, PyObject *arguments, PyObject *keywords);

#endif
