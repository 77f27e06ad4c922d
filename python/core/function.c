// The type _core.Function: a module, and what it has been compiled into for each device.
#include "core.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Runs Python's signal handlers, which only the main thread does. Their exception stays set, for `succeeded`.
static bool is_interrupted(void *unused) {
  (void)unused;
  if (gettid() != getpid()) return false;
  PyGILState_STATE state = PyGILState_Ensure();
  bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
  PyGILState_Release(state);
  return has_raised;
}

static PyObject *text_of(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

static bool note_name(function_object *self, const char *name, int index) {
  PyObject *key = text_of(name);
  PyObject *value = key ? PyLong_FromLong(index) : NULL;
  bool ok = value && PyDict_SetItem(self->indices, key, value) == 0;
  Py_XDECREF(value);
  Py_XDECREF(key);
  return ok;
}

static PyObject *default_of(const cinn_input_info *input) {
  const char *text = input->default_value;
  if (!text) return Py_NewRef(Py_None);
  if (!text[strspn(text, "-0123456789")]) return PyLong_FromString(text, NULL, 10);
  double value = PyOS_string_to_double(text, NULL, NULL);
  return PyErr_Occurred() ? NULL : PyFloat_FromDouble(value);
}

static bool list_inputs(function_object *self) {
  self->input_count = cinn_module_input_count(self->module);
  self->inputs = (const cinn_input_info **)calloc((size_t)self->input_count + 1, sizeof(const cinn_input_info *));
  if (!self->inputs) return out_of_memory();
  self->indices = PyDict_New();
  self->defaults = self->indices ? PyTuple_New(self->input_count) : NULL;
  bool ok = self->defaults != NULL;
  const cinn_input_info *optional = NULL;
  for (int i = 0; ok && (optional = cinn_module_optional_input(self->module, i)); i++) {
    self->has_optional_inputs = true;
    ok = note_name(self, optional->name, -1);
  }
  for (int i = 0; ok && i < self->input_count; i++) {
    self->inputs[i] = cinn_module_input(self->module, i);
    PyObject *usual = default_of(self->inputs[i]);
    ok = usual && PyTuple_SetItem(self->defaults, i, usual) == 0 && note_name(self, self->inputs[i]->name, i);
  }
  return ok;
}

static bool read_types(PyObject *pairs, cinn_type_choice *types) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
    const char *type = NULL;
    if (!PyArg_Parse(PyTuple_GetItem(pairs, i), "(ss)", &types[i].name, &type) ||
        !succeeded(cinn_dtype_parse(type, &types[i].dtype)))
      return false;
  }
  return true;
}

// `data` is None to read the file called `name`.
static bool load(function_object *self, const char *name, PyObject *data, bool is_library, const char *entry,
                 PyObject *pairs) {
  char *bytes = NULL;
  Py_ssize_t size = 0, count = PyTuple_Size(pairs);
  if (data != Py_None && PyBytes_AsStringAndSize(data, &bytes, &size) < 0) return false;
  cinn_type_choice *types = calloc((size_t)count + 1, sizeof *types);
  bool ok = types ? read_types(pairs, types) : out_of_memory();
  if (ok) {
    cinn_load_options options = {
        .size = sizeof options, .entry = entry, .types = types, .type_count = (int)count, .is_library = is_library};
    PyThreadState *thread = PyEval_SaveThread();
    cinn_status status = bytes ? cinn_module_load_memory(name, bytes, (size_t)size, &options, &self->module)
                               : cinn_module_load(name, &options, &self->module);
    PyEval_RestoreThread(thread);
    ok = succeeded(status);
  }
  free(types);
  return ok && list_inputs(self);
}

static PyObject *function_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  const char *name = NULL, *entry = NULL;
  PyObject *data = NULL, *types = NULL, *tuning = NULL;
  int is_library = 0, strict = 0, exact = 0, batch_invariant = 0, tf32 = 0, max_plans = 0;
  if (!PyArg_ParseTuple(arguments, "yOpzO!ppppiO", &name, &data, &is_library, &entry, &PyTuple_Type, &types, &strict,
                        &exact, &batch_invariant, &tf32, &max_plans, &tuning))
    return NULL;
  const char *record = tuning == Py_None ? NULL : PyBytes_AsString(tuning);
  function_object *self = PyErr_Occurred() ? NULL : (function_object *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->tuning = Py_NewRef(tuning);
  self->options = (cinn_compile_options){.size = sizeof self->options,
                                         .max_plans = max_plans,
                                         .strict = strict,
                                         .exact = exact,
                                         .batch_invariant = batch_invariant,
                                         .tf32 = tf32,
                                         .tuning = record,
                                         .interrupted = is_interrupted};
  if (load(self, name, data, is_library, entry, types)) return &self->base;
  Py_DECREF(self);
  return NULL;
}

// `names` is a tuple of optional inputs.
static PyObject *function_derive(PyObject *object, PyObject *names) {
  const function_object *self = (function_object *)object;
  Py_ssize_t count = PyTuple_Size(names);
  if (count < 0) return NULL;
  const char **texts = (const char **)calloc((size_t)count + 1, sizeof(const char *));
  bool ok = texts || out_of_memory();
  for (Py_ssize_t i = 0; ok && i < count; i++) {
    texts[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(names, i), NULL);
    ok = texts[i] != NULL;
  }
  function_object *derived = ok ? (function_object *)PyType_GenericAlloc(Py_TYPE(object), 0) : NULL;
  if (derived) {
    derived->options = self->options;
    derived->tuning = Py_NewRef(self->tuning);
    PyThreadState *thread = PyEval_SaveThread();
    cinn_status status = cinn_module_with_inputs(self->module, texts, (int)count, &derived->module);
    PyEval_RestoreThread(thread);
    if (!succeeded(status) || !list_inputs(derived)) Py_CLEAR(derived);
  }
  free((void *)texts);
  return (PyObject *)derived;
}

PyObject *function_for_keywords(function_object *self, PyObject *keywords) {
  PyObject *key = NULL, *names = NULL;
  for (Py_ssize_t position = 0;
       keywords && self->has_optional_inputs && PyDict_Next(keywords, &position, &key, NULL);) {
    PyObject *index = PyDict_GetItem(self->indices, key);
    if (!index || PyLong_AsLong(index) >= 0) continue;
    if (!names) names = PyList_New(0);
    if (names && PyList_Append(names, key) == 0) continue;
    Py_XDECREF(names);
    return NULL;
  }
  if (!names) return Py_NewRef(&self->base);
  PyObject *function = PyObject_CallMethod(&self->base, "_with_inputs", "O", names);
  Py_DECREF(names);
  if (function && !PyObject_TypeCheck(function, Py_TYPE(&self->base))) {
    Py_CLEAR(function);
    PyErr_BadInternalCall();
  }
  return function;
}

static void function_free(PyObject *object) {
  function_object *self = (function_object *)object;
  for (placement *place = self->placements, *next = NULL; place; place = next) {
    next = place->next;
    cinn_function_release(place->function);
    free(place);
  }
  recycling_clear();
  cinn_module_release(self->module);
  free((void *)self->inputs);
  Py_XDECREF(self->indices);
  Py_XDECREF(self->defaults);
  Py_XDECREF(self->tuning);
  PyTypeObject *type = Py_TYPE(object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

static placement *find_placement(const function_object *self, cinn_memory wanted) {
  placement *place = self->placements;
  while (place && memcmp(&place->wanted, &wanted, sizeof wanted) != 0) place = place->next;
  return place;
}

placement *function_place(function_object *self, cinn_memory wanted) {
  placement *place = find_placement(self, wanted);
  if (place) return place;
  PyObject *capsule =
      PyObject_CallMethod(&self->base, "_device_for", "ii", wanted.kind == CINN_MEMORY_CUDA, wanted.ordinal);
  cinn_device *device = capsule ? PyCapsule_GetPointer(capsule, "cinn_device") : NULL;
  // Another thread may have come first. From here on the GIL is held, and cinn_compile compiles nothing.
  place = device ? find_placement(self, wanted) : NULL;
  cinn_function *function = NULL;
  if (device && !place && succeeded(cinn_compile(self->module, device, &self->options, &function))) {
    place = malloc(sizeof *place);
    if (place) {
      *place = (placement){self->placements, wanted, cinn_device_describe(device)->memory, function, device};
      self->placements = place;
    } else {
      cinn_function_release(function);
      PyErr_NoMemory();
    }
  }
  Py_XDECREF(capsule);
  return place;
}

static PyObject *function_reports(PyObject *self, PyObject *unused) {
  (void)unused;
  PyObject *reports = PyList_New(0);
  for (const placement *place = ((function_object *)self)->placements; place && reports; place = place->next) {
    char *text = NULL;
    PyThreadState *thread = PyEval_SaveThread(); // it waits for a thread that is compiling
    cinn_status status = cinn_function_report(place->function, &text);
    PyEval_RestoreThread(thread);
    PyObject *report = succeeded(status) ? take_text(text) : NULL;
    if (!report || PyList_Append(reports, report) < 0) Py_CLEAR(reports);
    Py_XDECREF(report);
  }
  return reports;
}

static PyObject *function_poll_error(PyObject *self, PyObject *unused) {
  (void)unused;
  for (const placement *place = ((function_object *)self)->placements; place; place = place->next) {
    PyThreadState *thread = PyEval_SaveThread();
    cinn_status status = cinn_poll_error(place->function);
    PyEval_RestoreThread(thread);
    if (!succeeded(status)) return NULL;
  }
  return Py_NewRef(Py_None);
}

static PyObject *function_name(PyObject *self, PyObject *unused) {
  (void)unused;
  const char *name = cinn_module_name(((function_object *)self)->module);
  return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace");
}

// Its name, its type's or None, and its dims or None.
static PyObject *describe_port(const cinn_input_info *port) {
  PyObject *dims = port->ndim < 0 ? Py_NewRef(Py_None) : PyTuple_New(port->ndim);
  for (int axis = 0; dims && axis < port->ndim; axis++) {
    PyObject *dim = text_of(port->dims[axis]);
    if (!dim || PyTuple_SetItem(dims, axis, dim) < 0) Py_CLEAR(dims);
  }
  return Py_BuildValue("(NzN)", text_of(port->name),
                       port->dtype.bits ? cinn_dtype_name(port->dtype) : port->type_parameter, dims);
}

static PyObject *list_ports(const cinn_module *module, const cinn_input_info *(*port_at)(const cinn_module *, int)) {
  PyObject *ports = PyList_New(0);
  for (int i = 0; ports && port_at(module, i); i++) {
    PyObject *port = describe_port(port_at(module, i));
    if (!port || PyList_Append(ports, port) < 0) Py_CLEAR(ports);
    Py_XDECREF(port);
  }
  return ports;
}

static PyObject *function_ports(PyObject *self, PyObject *unused) {
  (void)unused;
  const cinn_module *module = ((function_object *)self)->module;
  return Py_BuildValue("(NNN)", list_ports(module, cinn_module_input), list_ports(module, cinn_module_optional_input),
                       list_ports(module, cinn_module_output));
}

static PyObject *function_kinds(PyObject *object, PyObject *unused) {
  (void)unused;
  static const char *const names[] = {
      [CINN_INPUT_TENSOR] = "tensor", [CINN_INPUT_SCALAR] = "scalar", [CINN_INPUT_DIM] = "dim"};
  const function_object *self = (function_object *)object;
  PyObject *kinds = PyTuple_New(self->input_count);
  for (int i = 0; kinds && i < self->input_count; i++) {
    const cinn_input_info *input = self->inputs[i];
    PyObject *kind = Py_BuildValue("(NsN)", text_of(input->name), names[input->kind], PyBool_FromLong(input->inout));
    if (!kind || PyTuple_SetItem(kinds, i, kind) < 0) Py_CLEAR(kinds);
  }
  return kinds;
}

static PyObject *function_defaults(PyObject *self, PyObject *unused) {
  (void)unused;
  return Py_NewRef(((function_object *)self)->defaults);
}

static PyObject *function_share_workspace(PyObject *self, PyObject *unused) {
  (void)unused;
  ((function_object *)self)->shares_workspace = true;
  return Py_NewRef(Py_None);
}

static PyObject *function_text(PyObject *self, PyObject *unused) {
  (void)unused;
  const char *text = cinn_module_text(((function_object *)self)->module);
  return text ? text_of(text) : Py_NewRef(Py_None);
}

static PyObject *function_metadata(PyObject *self, PyObject *unused) {
  (void)unused;
  PyObject *entries = PyList_New(0);
  const char *key = NULL, *value = NULL;
  for (int i = 0; entries && (key = cinn_module_metadata(((function_object *)self)->module, i, &value)); i++) {
    PyObject *entry = Py_BuildValue("(NN)", text_of(key), text_of(value));
    if (!entry || PyList_Append(entries, entry) < 0) Py_CLEAR(entries);
    Py_XDECREF(entry);
  }
  return entries;
}

static PyObject *function_digest(PyObject *self, PyObject *unused) {
  (void)unused;
  uint8_t digest[16];
  PyThreadState *thread = PyEval_SaveThread();
  cinn_status status = cinn_module_digest(((function_object *)self)->module, digest);
  PyEval_RestoreThread(thread);
  return succeeded(status) ? PyBytes_FromStringAndSize((const char *)digest, sizeof digest) : NULL;
}

static PyMethodDef methods[] = {
    {"_explain", (PyCFunction)(void (*)(void))function_explain, METH_VARARGS | METH_KEYWORDS, NULL},
    {"_reports", function_reports, METH_NOARGS, NULL},
    {"_poll_error", function_poll_error, METH_NOARGS, NULL},
    {"_derive", function_derive, METH_O, NULL},
    {"_digest", function_digest, METH_NOARGS, NULL},
    {"_ports", function_ports, METH_NOARGS, NULL},
    {"_metadata", function_metadata, METH_NOARGS, NULL},
    {"_kinds", function_kinds, METH_NOARGS, NULL},
    {"_default_values", function_defaults, METH_NOARGS, NULL},
    {"_share_workspace", function_share_workspace, METH_NOARGS, NULL},
    {"_text", function_text, METH_NOARGS, NULL},
    {"_name", function_name, METH_NOARGS, NULL},
    {0}};

static PyType_Slot slots[] = {{Py_tp_new, (void *)function_new},
                              {Py_tp_dealloc, (void *)function_free},
                              {Py_tp_call, (void *)function_call},
                              {Py_tp_methods, methods},
                              {0}};

PyType_Spec function_spec = {.name = "cinn._core.Function",
                             .basicsize = sizeof(function_object),
                             .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                             .slots = slots};
