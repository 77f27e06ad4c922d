// The module itself: errors, and devices.
#include "core.h"

#include <stdarg.h>
#include <string.h>

static PyObject *error_classes; // by status
bool threads_are_limited;

static PyObject *decode(const char *text) { return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace"); }

bool succeeded(cinn_status status) {
  if (status == CINN_OK) return true;
  if (PyErr_Occurred()) return false;
  PyObject *message = decode(cinn_last_error());
  if (message)
    PyErr_SetObject(PyTuple_GetItem(error_classes, status < CINN_INTERNAL_ERROR ? status : CINN_INTERNAL_ERROR),
                    message);
  Py_XDECREF(message);
  return false;
}

bool refuse(const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyErr_FormatV(PyTuple_GetItem(error_classes, CINN_BAD_INPUT), format, values);
  va_end(values);
  return false;
}

PyObject *take_text(char *text) {
  PyObject *result = decode(text);
  cinn_free(text);
  return result;
}

// A device is never released: results in its memory may outlive the interpreter.
static PyObject *open_device(PyObject *module, PyObject *arguments) {
  (void)module;
  const char *kind = NULL;
  cinn_device_options options = {.size = sizeof options};
  int threads = 0, graph_replay = 0;
  if (!PyArg_ParseTuple(arguments, "siip", &kind, &options.ordinal, &threads, &graph_replay)) return NULL;
  options.threads = threads;
  options.graph_replay = graph_replay;
  threads_are_limited |= threads > 0;
  cinn_device *device = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  cinn_status status = cinn_device_open(kind, &options, &device);
  PyEval_RestoreThread(thread);
  return succeeded(status) ? PyCapsule_New(device, "cinn_device", NULL) : NULL;
}

static PyMethodDef functions[] = {
    {"open_device", open_device, METH_VARARGS, NULL}, {"export", block_export, METH_VARARGS, NULL}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cinn._core", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void) {
  PyObject *errors = PyImport_ImportModule("cinn._errors");
  error_classes = errors ? PyObject_GetAttrString(errors, "BY_STATUS") : NULL;
  Py_XDECREF(errors);
  if (!error_classes || !arrays_start() || !pytorch_start()) return NULL;
  PyObject *module = PyModule_Create(&definition);
  PyObject *type = module ? PyType_FromSpec(&function_spec) : NULL;
  if (!type || PyModule_AddObjectRef(module, "Function", type) < 0 ||
      PyModule_AddStringConstant(module, "version", cinn_version()) < 0)
    Py_CLEAR(module);
  Py_XDECREF(type);
  return module;
}
