// Borrowing and making arrays. NumPy's, and those with DLPack's C exchange API, take no Python code once their type has
// been seen. What differs between libraries is in _arrays.py.
#include "core.h"

#include <stdlib.h>
#include <string.h>

// What Library.maker returned, for one type of elements in one memory.
typedef struct maker {
  struct maker *next;
  cinn_dtype dtype;
  cinn_memory memory;
  PyObject *make, *element_type; // `make` is None where the exchange API allocates
  int takes_strides;
  PyObject *numpy_api; // or None
} maker;

struct array_kind {
  PyObject *library, *is_negated, *note_written; // the last two may be None
  int is_numpy, has_streams;
  int is_writable;                 // 1 or 0, or -1 where only DLPack's flag can tell
  const dlpack_exchange *exchange; // or NULL
  maker *makers;
};

static PyObject *kinds; // from a type to the address of its array_kind
static PyObject *arrays_module, *array_struct_name;

bool arrays_start(void) {
  kinds = PyDict_New();
  array_struct_name = PyUnicode_InternFromString("__array_struct__");
  arrays_module = kinds && array_struct_name ? PyImport_ImportModule("cinn._arrays") : NULL;
  return arrays_module != NULL;
}

static const dlpack_exchange *exchange_in(PyObject *capsule) {
  if (!PyCapsule_IsValid(capsule, "dlpack_exchange_api")) return NULL;
  const dlpack_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
  while (exchange && exchange->major != DLPACK_MAJOR) exchange = exchange->older;
  return exchange;
}

static array_kind *learn_kind(PyObject *type, const char *name) {
  PyObject *found = PyObject_CallMethod(arrays_module, "describe", "Os", type, name);
  array_kind kind = {0};
  PyObject *capsule = NULL;
  if (!found || !PyArg_ParseTuple(found, "OpOOOpi", &kind.library, &kind.is_numpy, &capsule, &kind.is_negated,
                                  &kind.note_written, &kind.has_streams, &kind.is_writable)) {
    Py_XDECREF(found);
    return NULL;
  }
  kind.exchange = exchange_in(capsule);
  kind.has_streams |= kind.exchange != NULL;
  PyObject *bytes = PyByteArray_FromStringAndSize((const char *)&kind, sizeof kind);
  PyObject *entry = bytes ? PyTuple_Pack(2, bytes, found) : NULL;
  // Another thread may have learnt the type meanwhile, and be using its entry.
  PyObject *kept = entry ? PyObject_CallMethod(kinds, "setdefault", "OO", type, entry) : NULL;
  array_kind *result = kept ? (array_kind *)PyByteArray_AsString(PyTuple_GetItem(kept, 0)) : NULL;
  Py_XDECREF(kept);
  Py_XDECREF(entry);
  Py_XDECREF(bytes);
  Py_DECREF(found);
  return result;
}

static array_kind *kind_of(PyObject *type, const char *name) {
  static PyObject *last_type;
  static array_kind *last_kind;
  if (type == last_type) return last_kind;
  PyObject *entry = PyDict_GetItem(kinds, type);
  array_kind *kind = entry ? (array_kind *)PyByteArray_AsString(PyTuple_GetItem(entry, 0)) : learn_kind(type, name);
  if (kind) {
    last_type = type;
    last_kind = kind;
  }
  return kind;
}

// Borrowing.

static cinn_memory plain_memory(cinn_memory memory) {
  if (memory.kind == CINN_MEMORY_HOST || memory.kind == DLPACK_PINNED) return (cinn_memory){CINN_MEMORY_HOST, 0};
  return (cinn_memory){memory.kind == DLPACK_MANAGED ? CINN_MEMORY_CUDA : memory.kind, memory.ordinal};
}

static bool check_rank(const array *self, int rank) {
  return (rank >= 0 && rank <= CINN_RANK_LIMIT) || refuse("%s has rank %d, which is too high", self->name, rank);
}

// Copies the shape, which its owner may change while the GIL is released, and drops strides that say nothing.
static bool settle(array *self, cinn_tensor *tensor) {
  if (!check_rank(self, tensor->ndim)) return false;
  bool is_dense = true;
  uint64_t count = 1;
  for (int axis = tensor->ndim; axis-- > 0;) {
    int64_t size = self->shape[axis] = tensor->shape[axis];
    int64_t stride = self->strides[axis] = tensor->strides ? tensor->strides[axis] : (int64_t)count;
    is_dense &= size == 1 || stride == (int64_t)count;
    count *= (uint64_t)size;
  }
  tensor->shape = self->shape;
  tensor->strides = is_dense || !count ? NULL : self->strides;
  tensor->device = plain_memory(tensor->device);
  self->is_lent = true;
  return true;
}

// The types of ml_dtypes have no letter of their own, so they go by name.
static bool read_numpy_dtype(const array *self, const numpy_interface *given, cinn_dtype *dtype) {
  static const char letters[] = {
      [CINN_DTYPE_INT] = 'i', [CINN_DTYPE_UINT] = 'u', [CINN_DTYPE_FLOAT] = 'f', [CINN_DTYPE_BOOL] = 'b'};
  const char *letter = given->kind ? memchr(letters, given->kind, sizeof letters) : NULL;
  if (letter && given->element_bytes <= 8 && (given->kind != 'f' || given->element_bytes > 1) &&
      given->flags & NUMPY_NATIVE_ORDER) {
    *dtype = (cinn_dtype){(uint8_t)(letter - letters), (uint8_t)(8 * given->element_bytes), 1};
    return true;
  }
  PyObject *name = PyObject_CallMethod(self->kind->library, "type_name", "Os", self->object, self->name);
  const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
  bool ok = text && succeeded(cinn_dtype_parse(text, dtype));
  Py_XDECREF(name);
  return ok;
}

// ml_dtypes has a byte for each element of four bits.
static bool lend_packed(array *self, cinn_tensor *tensor) {
  if (self->is_written)
    return refuse("%s has a byte for each element of 4 bits, so it cannot be written in place", self->name);
  PyObject *packed = PyObject_CallMethod(arrays_module, "packed", "O", self->object);
  if (!packed) return false;
  Py_DECREF(self->keeper);
  self->keeper = packed;
  tensor->data = PyBytes_AsString(packed);
  tensor->strides = NULL;
  return tensor->data != NULL;
}

bool array_spread_result(PyObject *result) {
  PyObject *done = PyObject_CallMethod(arrays_module, "spread", "O", result);
  Py_XDECREF(done);
  return done != NULL;
}

static bool lend_numpy(array *self, cinn_tensor *tensor) {
  self->keeper = PyObject_GetAttr(self->object, array_struct_name);
  const numpy_interface *given = self->keeper ? PyCapsule_GetPointer(self->keeper, NULL) : NULL;
  if (!given || !check_rank(self, given->ndim)) return false;
  *tensor = (cinn_tensor){given->data, {CINN_MEMORY_HOST, 0}, given->ndim, {0}, self->shape, self->strides, 0};
  if (!read_numpy_dtype(self, given, &tensor->dtype)) return false;
  int shift = __builtin_ctz((unsigned)given->element_bytes);
  for (int axis = 0; axis < given->ndim; axis++) {
    if (given->shape[axis] > 1 && given->byte_strides[axis] & (given->element_bytes - 1))
      return refuse("%s has a stride of %zd bytes, which is not a whole number of elements", self->name,
                    (Py_ssize_t)given->byte_strides[axis]);
    self->shape[axis] = given->shape[axis];
    self->strides[axis] = given->byte_strides[axis] >> shift;
  }
  self->is_read_only = !(given->flags & NUMPY_WRITABLE);
  return settle(self, tensor) && (tensor->dtype.bits >= 8 || self->is_result || lend_packed(self, tensor));
}

static bool lend_managed(array *self, const dlpack_managed *managed, cinn_tensor *tensor) {
  if (managed->major != DLPACK_MAJOR) return refuse("%s uses DLPack %u, which is too new", self->name, managed->major);
  self->is_read_only = managed->flags & (DLPACK_READ_ONLY | DLPACK_COPIED) || !self->kind->is_writable;
  *tensor = managed->tensor;
  return settle(self, tensor);
}

static void release_managed(PyObject *capsule) {
  dlpack_managed *managed = PyCapsule_GetPointer(capsule, NULL);
  if (managed->release) managed->release(managed);
}

// Gives the exception that a library has raised the name of the argument.
static bool cannot_borrow(const array *self) {
  PyObject *type = NULL, *value = NULL, *trace = NULL;
  PyErr_Fetch(&type, &value, &trace);
  PyErr_NormalizeException(&type, &value, &trace);
  Py_XDECREF(PyObject_CallMethod(arrays_module, "cannot_borrow", "sO", self->name, value ? value : Py_None));
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(trace);
  return false;
}

static bool lend_exchanged(array *self, cinn_tensor *tensor) {
  const dlpack_exchange *exchange = self->kind->exchange;
  // A view has no flags, so it serves only PyTorch, which has no read-only tensors, and arrays that are only read.
  if (exchange->view && (!self->is_written || self->kind->is_writable == 1))
    return exchange->view(self->object, tensor) == 0 ? settle(self, tensor) : cannot_borrow(self);
  dlpack_managed *managed = NULL;
  if (exchange->share(self->object, &managed) != 0) return cannot_borrow(self);
  self->keeper = PyCapsule_New(managed, NULL, release_managed);
  if (!self->keeper && managed->release) managed->release(managed);
  return self->keeper && lend_managed(self, managed, tensor);
}

// The capsule is never marked as used, so dropping it ends the loan.
static bool lend_capsule(array *self, void *stream, cinn_tensor *tensor) {
  Py_CLEAR(self->keeper);
  self->keeper = PyObject_CallMethod(self->kind->library, "lend", "OiK", self->object,
                                     tensor->device.kind == CINN_MEMORY_CUDA, (unsigned long long)(uintptr_t)stream);
  if (!self->keeper) return cannot_borrow(self);
  if (PyCapsule_IsValid(self->keeper, "dltensor_versioned"))
    return lend_managed(self, PyCapsule_GetPointer(self->keeper, "dltensor_versioned"), tensor);
  if (!PyCapsule_IsValid(self->keeper, "dltensor")) return refuse("the __dlpack__ of %s gave no tensor", self->name);
  self->is_read_only = self->kind->is_writable < 1; // DLPack before 1.0 has no flags
  *tensor = ((const dlpack_unversioned *)PyCapsule_GetPointer(self->keeper, "dltensor"))->tensor;
  return settle(self, tensor);
}

static bool locate(const array *self, cinn_memory *memory) {
  PyObject *place = PyObject_CallMethod(self->object, "__dlpack_device__", NULL);
  bool ok = place && PyArg_Parse(place, "(ii)", &memory->kind, &memory->ordinal);
  Py_XDECREF(place);
  if (!ok) return cannot_borrow(self);
  *memory = plain_memory(*memory);
  return true;
}

static bool open_as(array *self, array_kind *kind, cinn_tensor *tensor) {
  self->kind = kind;
  self->is_lent = self->is_read_only = false;
  if (!kind) return false;
  if (kind->is_numpy) return lend_numpy(self, tensor);
  return kind->exchange ? lend_exchanged(self, tensor) : locate(self, &tensor->device);
}

bool array_open(array *self, PyObject *object, cinn_tensor *tensor) {
  self->object = Py_NewRef(object);
  self->is_result = false;
  if (!open_as(self, kind_of((PyObject *)Py_TYPE(object), self->name), tensor)) return false;
  if (tensor->device.kind != CINN_MEMORY_HOST && tensor->device.kind != CINN_MEMORY_CUDA)
    return refuse("%s is on a device of DLPack type %d, and cinn runs on CUDA and the CPU", self->name,
                  tensor->device.kind);
  if (self->kind->is_negated == Py_None) return true;
  PyObject *answer = PyObject_CallFunctionObjArgs(self->kind->is_negated, object, NULL);
  bool is_negated = answer == Py_True;
  Py_XDECREF(answer);
  return answer && (!is_negated || refuse("%s is negated lazily: call resolve_neg() on it first", self->name));
}

bool array_open_number(array *self, PyObject *object) {
  if (PyFloat_CheckExact(object) || PyLong_Check(object) || !PyObject_HasAttrString(object, "requires_grad"))
    return true;
  self->is_written = false;
  self->kind = kind_of((PyObject *)Py_TYPE(object), self->name);
  if (self->kind) self->object = Py_NewRef(object);
  return self->kind != NULL;
}

bool array_is_pytorch(const array *self) { return self->object && self->kind->note_written != Py_None; }
bool array_has_streams(const array *self) { return self->kind->has_streams; }

bool array_current_stream(const array *self, cinn_memory memory, void **stream) {
  if (self->kind->exchange) return self->kind->exchange->current_stream(memory.kind, memory.ordinal, stream) == 0;
  PyObject *address = PyObject_CallMethod(self->kind->library, "current_stream", "i", memory.ordinal);
  *stream = address ? PyLong_AsVoidPtr(address) : NULL;
  Py_XDECREF(address);
  return !PyErr_Occurred();
}

bool array_lend(array *self, const array *leader, void *stream, cinn_tensor *tensor) {
  // Only `__dlpack__` orders another library's work before this stream's.
  bool is_ready =
      self->is_lent && (tensor->device.kind == CINN_MEMORY_HOST || self->kind->exchange == leader->kind->exchange);
  if (!is_ready && !lend_capsule(self, stream, tensor)) return false;
  return !(self->is_written && self->is_read_only) ||
         refuse("%s is written, but is read-only, or its DLPack cannot say that it is not", self->name);
}

bool array_note_written(const array *self) {
  if (self->kind->note_written == Py_None) return true;
  PyObject *result = PyObject_CallFunctionObjArgs(self->kind->note_written, self->object, NULL);
  Py_XDECREF(result);
  return result != NULL;
}

void array_close(array *self) {
  if (self->keeper) {
    // Ending a loan may run Python code, which must not meet an exception.
    PyObject *type = NULL, *value = NULL, *trace = NULL;
    if (PyErr_Occurred()) PyErr_Fetch(&type, &value, &trace);
    Py_CLEAR(self->keeper);
    if (type) PyErr_Restore(type, value, trace);
  }
  Py_CLEAR(self->object);
}

// Making.

static const maker *maker_of(array_kind *kind, cinn_dtype dtype, cinn_memory memory) {
  for (const maker *known = kind->makers; known; known = known->next)
    if (!memcmp(&known->dtype, &dtype, sizeof dtype) && !memcmp(&known->memory, &memory, sizeof memory)) return known;
  PyObject *found = PyObject_CallMethod(kind->library, "maker", "sii", cinn_dtype_name(dtype),
                                        memory.kind == CINN_MEMORY_CUDA, memory.ordinal);
  maker made = {kind->makers, dtype, memory, NULL, NULL, 0, NULL}, *kept = NULL;
  if (found && PyArg_ParseTuple(found, "OOpO", &made.make, &made.element_type, &made.takes_strides, &made.numpy_api)) {
    kept = malloc(sizeof *kept);
    if (kept) {
      *kept = made;
      return kind->makers = kept; // it keeps `found`
    }
    PyErr_NoMemory();
  }
  Py_XDECREF(found);
  return NULL;
}

static PyObject *tuple_of(const int64_t *values, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyTuple_SetItem(tuple, i, value) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static void allocation_failed(void *state, const char *kind, const char *message) {
  (void)state;
  PyErr_Format(PyExc_MemoryError, "%s: %s", kind, message);
}

static PyObject *make_exchanged(const dlpack_exchange *exchange, cinn_tensor prototype) {
  dlpack_managed *managed = NULL;
  void *object = NULL;
  if (exchange->allocate(&prototype, &managed, NULL, allocation_failed) != 0) return NULL;
  return exchange->wrap(managed, &object) == 0 ? object : NULL;
}

void row_major_strides(const cinn_tensor_type *type, int64_t *strides) {
  uint64_t step = 1;
  for (int axis = type->ndim; axis-- > 0;) {
    strides[axis] = (int64_t)step;
    step *= type->shape[axis] ? (uint64_t)type->shape[axis] : 1;
  }
}

static size_t bytes_of(const cinn_tensor_type *type) {
  size_t bytes = type->dtype.bits / 8;
  for (int axis = 0; axis < type->ndim; axis++) bytes *= (size_t)type->shape[axis];
  return bytes;
}

static PyObject *make_in_python(const maker *way, const array *like, const cinn_tensor_type *type) {
  PyObject *shape = tuple_of(type->shape, type->ndim), *strides = NULL, *made = NULL;
  if (shape && way->takes_strides) {
    int64_t steps[CINN_RANK_LIMIT];
    row_major_strides(type, steps);
    strides = tuple_of(steps, type->ndim);
    made = strides ? PyObject_CallFunctionObjArgs(way->make, shape, strides, way->element_type, NULL) : NULL;
  } else if (shape && way->numpy_api != Py_None && bytes_of(type) >= RECYCLED_BYTES) {
    made = recycling_make(way->numpy_api, way->make, shape, way->element_type);
  } else if (shape) {
    PyObject *model = like && !like->kind->is_numpy ? like->object : NULL;
    made = PyObject_CallFunctionObjArgs(way->make, shape, way->element_type, model, NULL);
  }
  Py_XDECREF(strides);
  Py_XDECREF(shape);
  return made;
}

static array_kind *numpy_kind(void) {
  static array_kind *kind;
  if (kind) return kind;
  PyObject *type = PyObject_CallMethod(arrays_module, "numpy_type", NULL);
  kind = type ? kind_of(type, "") : NULL;
  Py_XDECREF(type);
  return kind;
}

bool array_make(array *self, const array *like, const cinn_tensor_type *type, cinn_memory memory, void *stream,
                void **data) {
  array_kind *kind = like ? like->kind : numpy_kind();
  const maker *way = kind ? maker_of(kind, type->dtype, memory) : NULL;
  if (!way) return false;
  self->is_result = true;
  cinn_tensor tensor = {.device = memory, .ndim = type->ndim, .dtype = type->dtype, .shape = (int64_t *)type->shape};
  self->object = way->make == Py_None ? make_exchanged(kind->exchange, tensor) : make_in_python(way, like, type);
  if (!self->object || !open_as(self, kind_of((PyObject *)Py_TYPE(self->object), self->name), &tensor) ||
      !array_lend(self, like ? like : self, stream, &tensor))
    return false;
  if (tensor.strides || tensor.ndim != type->ndim || memcmp(&tensor.dtype, &type->dtype, sizeof tensor.dtype) != 0 ||
      memcmp(&tensor.device, &memory, sizeof memory) != 0 ||
      memcmp(tensor.shape, type->shape, (size_t)type->ndim * sizeof *type->shape) != 0)
    return refuse("%R made no row-major %s array of the right shape for a result: pass out=", Py_TYPE(self->object),
                  cinn_dtype_name(type->dtype));
  *data = tensor.data ? (char *)tensor.data + tensor.byte_offset : NULL;
  return true;
}

bool array_wants_blocks(const array *self) {
  return self->is_read_only && !self->kind->is_numpy && !self->kind->has_streams &&
         PyObject_HasAttrString(self->object, "__array_namespace__");
}

PyObject *array_adopt(const array *like, PyObject *block, cinn_memory memory) {
  return PyObject_CallMethod(arrays_module, "adopt", "OOs(ii)", like->object, block,
                             cinn_dtype_name(block_dtype(block)), memory.kind, memory.ordinal);
}
