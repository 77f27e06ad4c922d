// The type _core.Function: a module, and what it has been compiled into for each device.
#include "core.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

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
static bool load(function_object *self, const char *name, PyObject *data, const char *entry, PyObject *pairs) {
  char *bytes = NULL;
  Py_ssize_t size = 0, count = PyTuple_Size(pairs);
  if (data != Py_None && PyBytes_AsStringAndSize(data, &bytes, &size) < 0) return false;
  cinn_type_choice *types = calloc((size_t)count + 1, sizeof *types);
  bool ok = types ? read_types(pairs, types) : out_of_memory();
  if (ok) {
    cinn_load_options options = {.size = sizeof options, .entry = entry, .types = types, .type_count = (int)count};
    PyThreadState *thread = PyEval_SaveThread();
    cinn_status status = bytes ? cinn_module_load_memory(name, bytes, (size_t)size, &options, &self->module)
                               : cinn_module_load(name, &options, &self->module);
    PyEval_RestoreThread(thread);
    ok = succeeded(status);
  }
  free(types);
  if (!ok) return false;
  self->input_count = cinn_module_input_count(self->module);
  self->inputs = (const cinn_input_info **)calloc((size_t)self->input_count + 1, sizeof(const cinn_input_info *));
  if (!self->inputs) return out_of_memory();
  for (int i = 0; i < self->input_count; i++) self->inputs[i] = cinn_module_input(self->module, i);
  return true;
}

static PyObject *function_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  const char *name = NULL, *entry = NULL;
  PyObject *data = NULL, *types = NULL, *tuning = NULL;
  int strict = 0, exact = 0, batch_invariant = 0, tf32 = 0, max_plans = 0;
  if (!PyArg_ParseTuple(arguments, "yOzO!ppppiO", &name, &data, &entry, &PyTuple_Type, &types, &strict, &exact,
                        &batch_invariant, &tf32, &max_plans, &tuning))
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
                                         .tuning = record};
  if (load(self, name, data, entry, types)) return &self->base;
  Py_DECREF(self);
  return NULL;
}

// Python frees a function at any time, so its kernels may be queued still, on streams that may be gone.
static void wait_for_gpu(const cinn_device_info *info) {
  void *driver = info->driver_handle, *context = NULL;
  int (*find)(int *, int) = (int (*)(int *, int))dlsym(driver, "cuDeviceGet");
  int (*retain)(void **, int) = (int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain");
  int (*release)(int) = (int (*)(int))dlsym(driver, "cuDevicePrimaryCtxRelease_v2");
  int (*push)(void *) = (int (*)(void *))dlsym(driver, "cuCtxPushCurrent_v2");
  int (*pop)(void **) = (int (*)(void **))dlsym(driver, "cuCtxPopCurrent_v2");
  int (*synchronize)(void) = (int (*)(void))dlsym(driver, "cuCtxSynchronize");
  int device = 0;
  if (!find || !retain || !release || !push || !pop || !synchronize) return;
  if (find(&device, info->memory.ordinal) != 0 || retain(&context, device) != 0) return;
  if (push(context) == 0) {
    synchronize();
    pop(&context);
  }
  release(device);
}

static void function_free(PyObject *object) {
  function_object *self = (function_object *)object;
  for (placement *place = self->placements, *next = NULL; place; place = next) {
    next = place->next;
    if (place->has_queued_work) {
      PyThreadState *thread = PyEval_SaveThread();
      wait_for_gpu(cinn_device_describe(place->device));
      PyEval_RestoreThread(thread);
    }
    cinn_function_release(place->function);
    free(place);
  }
  cinn_module_release(self->module);
  free((void *)self->inputs);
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
      *place = (placement){self->placements, wanted, cinn_device_describe(device)->memory, function, device, false};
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
  for (const placement *place = ((function_object *)self)->placements; place; place = place->next)
    if (!succeeded(cinn_poll_error(place->function))) return NULL;
  return Py_NewRef(Py_None);
}

static PyObject *function_name(PyObject *self, PyObject *unused) {
  (void)unused;
  const char *name = cinn_module_name(((function_object *)self)->module);
  return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace");
}

static PyMethodDef methods[] = {
    {"_explain", (PyCFunction)(void (*)(void))function_explain, METH_VARARGS | METH_KEYWORDS, NULL},
    {"_reports", function_reports, METH_NOARGS, NULL},
    {"_poll_error", function_poll_error, METH_NOARGS, NULL},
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
