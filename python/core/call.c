// A call: borrows the arguments, picks the device and the stream from them, and runs without the GIL.
#include "core.h"

#include <stdlib.h>
#include <string.h>

enum { FEW_ARRAYS = 8, WORKSPACE_ALIGNMENT = 256 };

typedef struct call {
  function_object *function;
  PyObject *out, *like; // borrowed, or NULL
  uint64_t seed;
  bool out_is_tuple;
  int count;     // of the inputs, then the arrays of `out`
  array *arrays; // a number keeps its value in `shape`
  cinn_tensor *tensors;
  array model; // for `like`
  cinn_tensor model_tensor;
  const array *leader; // whose library gives the stream and the results; NULL if there is no array
  placement *place;
  void *stream;
  PyObject **results;
  int result_count, result_capacity;
  bool has_nibbles, makes_blocks;
  PyObject *workspaces; // a list of arrays, or NULL
  PyThreadState *thread;
  array few_arrays[FEW_ARRAYS];
  cinn_tensor few_tensors[FEW_ARRAYS];
  PyObject *few_results[FEW_ARRAYS];
} call;

static const char *name_of(const call *self) { return cinn_module_name(self->function->module); }

static long index_of(const function_object *function, PyObject *name) {
  PyObject *index = PyDict_GetItem(function->indices, name);
  return index ? PyLong_AsLong(index) : -1;
}

// Every seed is one more to the library, where 0 means none.
static bool read_seed(call *self, PyObject *value) {
  PyObject *whole = value == Py_None ? NULL : PyNumber_Index(value);
  if (whole) self->seed = PyLong_AsUnsignedLongLongMask(whole) % UINT64_MAX + 1;
  Py_XDECREF(whole);
  return !PyErr_Occurred();
}

// A borrowed reference, or NULL.
static PyObject *argument_at(const call *self, PyObject *arguments, PyObject *keywords, int index) {
  if (index < PyTuple_Size(arguments)) return PyTuple_GetItem(arguments, index);
  PyObject *named = keywords ? PyDict_GetItemString(keywords, self->function->inputs[index]->name) : NULL;
  PyObject *usual = PyTuple_GetItem(self->function->defaults, index);
  return named ? named : usual == Py_None ? NULL : usual;
}

static bool check_count(const call *self, PyObject *arguments, PyObject *keywords, Py_ssize_t given) {
  int count = self->function->input_count, missing = 0, first = 0;
  for (int i = count - 1; given < count && i >= 0; i--)
    if (!argument_at(self, arguments, keywords, i)) missing++, first = i;
  if (given > count)
    PyErr_Format(PyExc_TypeError, "%s takes %d arguments, but was given %zd", name_of(self), count, given);
  else if (missing)
    PyErr_Format(PyExc_TypeError, "%s takes %d arguments, but was given %zd: '%s' is %s", name_of(self), count, given,
                 self->function->inputs[first]->name, missing > 1 ? "the first that is missing" : "missing");
  return given <= count && !missing;
}

// Finds `out`, `like` and `seed`, unless parameters have those names, and checks that each parameter is given once.
static bool read_keywords(call *self, PyObject *arguments, PyObject *keywords) {
  Py_ssize_t positional = PyTuple_Size(arguments), given = positional, position = 0;
  self->seed = 0;
  PyObject *key = NULL, *value = NULL;
  while (keywords && PyDict_Next(keywords, &position, &key, &value)) {
    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    if (!name) return false;
    long index = index_of(self->function, key);
    if (index >= positional) {
      given++;
    } else if (index < 0 && (strcmp(name, "out") == 0 || strcmp(name, "like") == 0)) {
      *(name[0] == 'o' ? &self->out : &self->like) = value == Py_None ? NULL : value;
    } else if (index < 0 && strcmp(name, "seed") == 0) {
      if (!read_seed(self, value)) return false;
    } else {
      PyErr_Format(PyExc_TypeError, index < 0 ? "%s has no parameter %R" : "%s was given %R twice", name_of(self), key);
      return false;
    }
  }
  return given == self->function->input_count || check_count(self, arguments, keywords, given);
}

static bool make_room(call *self, Py_ssize_t count) {
  if (count > FEW_ARRAYS) {
    array *block = count < INT_MAX ? malloc((size_t)count * (sizeof(array) + sizeof(cinn_tensor))) : NULL;
    if (!block) return out_of_memory();
    self->arrays = block;
    self->tensors = (cinn_tensor *)(block + count);
  }
  for (self->count = 0; self->count < count; self->count++)
    self->arrays[self->count].object = self->arrays[self->count].keeper = NULL;
  return true;
}

// The leader is `like`, else the first array on a GPU, else the first array.
static bool open_arrays(call *self, PyObject *arguments, PyObject *keywords, cinn_memory *memory) {
  int input_count = self->function->input_count;
  for (int i = 0; i < self->count; i++) {
    const cinn_input_info *input = i < input_count ? self->function->inputs[i] : NULL;
    if (input && input->kind != CINN_INPUT_TENSOR) continue;
    PyObject *object = input                ? argument_at(self, arguments, keywords, i)
                       : self->out_is_tuple ? PyTuple_GetItem(self->out, i - input_count)
                                            : self->out;
    array *opened = &self->arrays[i];
    opened->name = input ? input->name : "out";
    opened->is_written = !input || input->inout;
    if (!array_open(opened, object, &self->tensors[i])) return false;
    if (!self->leader || (memory->kind == CINN_MEMORY_HOST && self->tensors[i].device.kind != CINN_MEMORY_HOST)) {
      self->leader = opened;
      *memory = self->tensors[i].device;
    }
  }
  if (!self->like) return true;
  self->model.name = "like";
  self->model.is_written = false;
  if (!array_open(&self->model, self->like, &self->model_tensor)) return false;
  self->leader = &self->model;
  *memory = self->model_tensor.device;
  return true;
}

// A number of a generic type takes that type from the first tensor that has it.
static bool read_number(call *self, PyObject *object, int index) {
  const cinn_input_info *input = self->function->inputs[index];
  cinn_dtype dtype = input->kind == CINN_INPUT_DIM ? (cinn_dtype){CINN_DTYPE_INT, 64, 1} : input->dtype;
  const char *generic = input->type_parameter ? input->type_parameter : "?";
  for (int i = 0; !dtype.bits && i < self->function->input_count; i++) {
    const cinn_input_info *other = self->function->inputs[i];
    if (other->kind == CINN_INPUT_TENSOR && other->type_parameter && !strcmp(other->type_parameter, generic))
      dtype = self->tensors[i].dtype;
  }
  if (!dtype.bits) return refuse("no array gives %s, the type of %s: choose it with types=", generic, input->name);
  if (!cinn_dtype_name(dtype)) return refuse("%s has a type that cinn lacks", input->name);
  int64_t *value = self->arrays[index].shape;
  self->tensors[index] = (cinn_tensor){.data = value, .device = {CINN_MEMORY_HOST, 0}, .dtype = dtype};
  self->arrays[index].name = input->name;
  return array_open_number(&self->arrays[index], object) && scalar_read(object, input->name, dtype, value);
}

static bool begin(call *self, PyObject *function, PyObject *arguments, PyObject *keywords) {
  self->function = (function_object *)function; // the struct is too large to clear
  self->out = self->like = self->model.object = self->model.keeper = self->workspaces = NULL;
  self->count = self->result_count = 0;
  self->arrays = self->few_arrays;
  self->tensors = self->few_tensors;
  self->results = self->few_results;
  self->result_capacity = FEW_ARRAYS;
  self->leader = NULL;
  self->stream = NULL;
  if (!read_keywords(self, arguments, keywords)) return false;
  self->out_is_tuple = self->out && PyTuple_Check(self->out);
  Py_ssize_t outputs = self->out_is_tuple ? PyTuple_Size(self->out) : self->out != NULL;
  cinn_memory memory = {CINN_MEMORY_HOST, 0};
  if (!make_room(self, self->function->input_count + outputs) || !open_arrays(self, arguments, keywords, &memory))
    return false;
  if (memory.kind == CINN_MEMORY_CUDA && !array_current_stream(self->leader, memory, &self->stream)) return false;
  if (self->like && !array_lend(&self->model, self->leader, self->stream, &self->model_tensor)) return false;
  for (int i = 0; i < self->count; i++)
    if (self->arrays[i].object && !array_lend(&self->arrays[i], self->leader, self->stream, &self->tensors[i]))
      return false;
  for (int i = 0; i < self->function->input_count; i++)
    if (!self->arrays[i].object && !read_number(self, argument_at(self, arguments, keywords, i), i)) return false;
  self->place = function_place(self->function, memory);
  return self->place != NULL;
}

static void end(call *self) {
  for (int i = 0; i < self->count; i++) array_close(&self->arrays[i]);
  array_close(&self->model);
  Py_XDECREF(self->workspaces);
  for (int i = 0; i < self->result_count; i++) Py_XDECREF(self->results[i]);
  if (self->arrays != self->few_arrays) free(self->arrays);
  if (self->results != self->few_results) free((void *)self->results);
}

static bool check_arrays(const call *self) {
  if (self->place->memory.kind != self->place->wanted.kind)
    return refuse("%s was compiled for the device '%s', but its arrays are in %s memory", name_of(self),
                  cinn_device_describe(self->place->device)->kind,
                  self->place->wanted.kind == CINN_MEMORY_HOST ? "host" : "CUDA");
  return pytorch_allows(name_of(self), self->arrays, self->count);
}

static bool reserve_result(call *self, int index) {
  if (index >= self->result_capacity) {
    int capacity = 2 * (index + 1);
    PyObject **grown = (PyObject **)malloc((size_t)capacity * sizeof(PyObject *));
    if (!grown) return out_of_memory();
    memcpy((void *)grown, (void *)self->results, (size_t)self->result_count * sizeof(PyObject *));
    if (self->results != self->few_results) free((void *)self->results);
    self->results = grown;
    self->result_capacity = capacity;
  }
  while (self->result_count <= index) self->results[self->result_count++] = NULL;
  Py_CLEAR(self->results[index]);
  return true;
}

static PyObject *make_array(const call *self, const cinn_tensor_type *type, void **memory) {
  array made;
  made.object = made.keeper = NULL;
  made.name = "a result";
  made.is_written = true;
  bool ok = array_make(&made, self->leader, type, self->place->memory, self->stream, memory);
  PyObject *result = ok ? Py_NewRef(made.object) : NULL;
  array_close(&made);
  return result;
}

// cinn_call's allocator.
static cinn_status make_result(void *state, int index, const cinn_tensor_type *type, size_t bytes, void **memory) {
  call *self = state;
  PyEval_RestoreThread(self->thread);
  PyObject *made = NULL;
  if (!PyErr_Occurred() && reserve_result(self, index))
    made = self->results[index] =
        self->makes_blocks ? block_new(self->place->device, type, bytes, memory) : make_array(self, type, memory);
  self->has_nibbles |= type->dtype.bits < 8;
  self->thread = PyEval_SaveThread();
  return made ? CINN_OK : CINN_OUT_OF_MEMORY;
}

// cinn_call's allocator of workspaces. They are dropped when the call ends, and so are in a CUDA graph's own pool.
static cinn_status make_workspace(void *state, size_t bytes, void **memory) {
  call *self = state;
  cinn_tensor_type type = {{CINN_DTYPE_UINT, 8, 1}, 1, {(int64_t)bytes + WORKSPACE_ALIGNMENT}};
  PyEval_RestoreThread(self->thread);
  if (!self->workspaces && !PyErr_Occurred()) self->workspaces = PyList_New(0);
  PyObject *made = PyErr_Occurred() ? NULL : make_array(self, &type, memory);
  bool ok = made && PyList_Append(self->workspaces, made) == 0;
  Py_XDECREF(made);
  self->thread = PyEval_SaveThread();
  if (ok) *memory = (char *)*memory + -(uintptr_t)*memory % WORKSPACE_ALIGNMENT;
  return ok ? CINN_OK : CINN_OUT_OF_MEMORY;
}

static bool adopt_blocks(call *self) {
  for (int i = 0; i < self->result_count; i++) {
    PyObject *block = self->results[i];
    self->results[i] = array_adopt(self->leader, block, self->place->memory);
    Py_DECREF(block);
    if (!self->results[i]) return false;
  }
  return true;
}

static bool run(call *self) {
  int input_count = self->function->input_count;
  self->has_nibbles = false;
  self->makes_blocks = !self->out && self->leader && array_wants_blocks(self->leader);
  cinn_call_options options = {.size = sizeof options,
                               .stream = self->stream,
                               .allocate = self->out ? NULL : make_result,
                               .allocate_state = self,
                               .allocate_workspace_state = self,
                               .seed = self->seed};
  bool waits = false;
  if (self->place->memory.kind == CINN_MEMORY_HOST) {
    options.threads = threads_are_limited ? 0 : pytorch_threads();
    if (options.threads < 0) return false;
    if (self->function->shares_workspace) options.allocate_workspace = make_workspace;
  } else if (array_has_streams(self->leader)) {
    options.allocate_workspace = make_workspace;
    // The library's own waits know nothing of cinn's errors. PyTorch's users expect a trap, and others do not.
    options.index_errors = array_is_pytorch(self->leader) ? CINN_INDEX_ERRORS_FATAL : CINN_INDEX_ERRORS_WAITED;
  } else {
    waits = true; // the library may use the results, or free the arguments, on any stream
  }
  self->thread = PyEval_SaveThread();
  cinn_status status = cinn_call(self->place->function, self->tensors, input_count, self->tensors + input_count,
                                 self->count - input_count, &options);
  if (status == CINN_OK && waits) status = cinn_synchronize(self->place->function, self->stream);
  PyEval_RestoreThread(self->thread);
  if (!succeeded(status) || PyErr_Occurred()) return false;
  for (int i = 0; i < self->count; i++)
    if (self->arrays[i].object && self->arrays[i].is_written && !array_note_written(&self->arrays[i])) return false;
  for (int i = 0; self->has_nibbles && i < self->result_count; i++)
    if (!array_spread_result(self->results[i])) return false;
  return !self->makes_blocks || adopt_blocks(self);
}

static PyObject *results_of(const call *self) {
  if (self->out) return Py_NewRef(self->out);
  if (self->result_count < 2) return Py_NewRef(self->result_count ? self->results[0] : Py_None);
  PyObject *tuple = PyTuple_New(self->result_count);
  for (int i = 0; tuple && i < self->result_count; i++) PyTuple_SetItem(tuple, i, Py_NewRef(self->results[i]));
  return tuple;
}

// PyTorch may be recording the call, which then goes through an op of its own.
static PyObject *record_instead(PyObject *self, PyObject *arguments, PyObject *keywords) {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
  PyObject *type = NULL, *error = NULL, *traceback = NULL;
  PyErr_Fetch(&type, &error, &traceback);
  PyObject *result = PyObject_CallMethod(self, "_record", "OO", arguments, keywords ? keywords : Py_None);
  if (result == Py_NotImplemented) {
    Py_DECREF(result);
    PyErr_Restore(type, error, traceback);
    return NULL;
  }
  Py_XDECREF(type);
  Py_XDECREF(error);
  Py_XDECREF(traceback);
  return result;
}

PyObject *function_call(PyObject *self, PyObject *arguments, PyObject *keywords) {
  PyObject *function = function_for_keywords((function_object *)self, keywords);
  if (!function) return NULL;
  call made;
  bool can_start = begin(&made, function, arguments, keywords) && check_arrays(&made);
  PyObject *result = can_start && run(&made) ? results_of(&made) : NULL;
  end(&made);
  Py_DECREF(function);
  return can_start ? result : record_instead(self, arguments, keywords);
}

static PyObject *explain(const placement *place, const cinn_tensor *inputs, int count) {
  char *text = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  cinn_status status = cinn_explain(place->function, inputs, count, &text);
  PyEval_RestoreThread(thread);
  return succeeded(status) ? take_text(text) : NULL;
}

PyObject *function_explain(PyObject *self, PyObject *arguments, PyObject *keywords) {
  function_object *function = (function_object *)self;
  if (PyTuple_Size(arguments) == 0 && (!keywords || PyDict_Size(keywords) == 0)) {
    const placement *place =
        function->placements ? function->placements : function_place(function, (cinn_memory){CINN_MEMORY_HOST, 0});
    return place ? explain(place, NULL, 0) : NULL;
  }
  PyObject *chosen = function_for_keywords(function, keywords);
  if (!chosen) return NULL;
  call made;
  PyObject *result =
      begin(&made, chosen, arguments, keywords) ? explain(made.place, made.tensors, made.function->input_count) : NULL;
  end(&made);
  Py_DECREF(chosen);
  return result;
}
