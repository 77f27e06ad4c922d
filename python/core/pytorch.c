// What PyTorch's state means for a call: how many threads it has, and whether it is being recorded. A warm call runs
// no Python code here; _pytorch.py decides, where there is a sign of recording.
#include "core.h"

static PyObject *torch_name, *requires_grad_name;

bool pytorch_start(void) {
  torch_name = PyUnicode_InternFromString("torch");
  requires_grad_name = PyUnicode_InternFromString("requires_grad");
  return torch_name && requires_grad_name;
}

// These give -1 for an exception.

static long number_from(PyObject *function) {
  PyObject *result = PyObject_CallNoArgs(function);
  long number = result ? PyLong_AsLong(result) : -1;
  Py_XDECREF(result);
  return number;
}

static int needs_gradient(PyObject *tensor) {
  PyObject *answer = PyObject_GetAttr(tensor, requires_grad_name);
  int truth = answer ? answer == Py_True : -1;
  Py_XDECREF(answer);
  return truth;
}

int pytorch_threads(void) {
  static PyObject *get_num_threads;
  if (!get_num_threads) {
    PyObject *torch = PyDict_GetItem(PyImport_GetModuleDict(), torch_name);
    if (!torch || !PyObject_HasAttrString(torch, "get_num_threads")) return 0; // its import may be under way
    get_num_threads = PyObject_GetAttrString(torch, "get_num_threads");
  }
  return get_num_threads ? (int)number_from(get_num_threads) : -1;
}

static PyObject *judge; // the module _pytorch
static struct {
  PyObject *is_grad_enabled, *is_tracing, *count_modes, *is_transforming;
  PyObject *dual_globals, *dual_level, *mode_globals, *in_mode; // two variables: a module's dict, and a name
} signs;

static bool learn_signs(void) {
  PyObject *module = PyImport_ImportModule("cinn._pytorch");
  PyObject *found = module ? PyObject_CallMethod(module, "signs", NULL) : NULL;
  if (found && PyArg_ParseTuple(found, "OOOOOOOO", &signs.is_grad_enabled, &signs.is_tracing, &signs.count_modes,
                                &signs.is_transforming, &signs.dual_globals, &signs.dual_level, &signs.mode_globals,
                                &signs.in_mode)) {
    judge = module; // both are kept for ever
    return true;
  }
  Py_XDECREF(found);
  Py_XDECREF(module);
  return false;
}

static long find_sign(const array *arrays, int count) {
  long sign = 0;
  for (int i = 0; !sign && i < count; i++)
    if (array_is_pytorch(&arrays[i])) sign = needs_gradient(arrays[i].object);
  if (sign > 0) sign = number_from(signs.is_grad_enabled);
  if (!sign) sign = number_from(signs.is_tracing);
  if (!sign) sign = number_from(signs.count_modes);
  if (!sign) sign = number_from(signs.is_transforming);
  if (sign) return sign;
  PyObject *level = PyDict_GetItem(signs.dual_globals, signs.dual_level);
  return !level || PyLong_AsLong(level) >= 0 || PyDict_GetItem(signs.mode_globals, signs.in_mode) != Py_False;
}

bool pytorch_allows(const char *function, const array *arrays, int count) {
  int first = 0;
  while (first < count && !array_is_pytorch(&arrays[first])) first++;
  if (first == count) return true;
  long sign = judge || learn_signs() ? find_sign(arrays + first, count - first) : -1;
  if (sign <= 0) return sign == 0;
  PyObject *tensors = PyList_New(0);
  for (int i = first; tensors && i < count; i++) {
    if (!array_is_pytorch(&arrays[i])) continue;
    PyObject *pair = Py_BuildValue("sO", arrays[i].name, arrays[i].object);
    if (!pair || PyList_Append(tensors, pair) < 0) Py_CLEAR(tensors);
    Py_XDECREF(pair);
  }
  PyObject *result = tensors ? PyObject_CallMethod(judge, "refuse_if_recorded", "sO", function, tensors) : NULL;
  Py_XDECREF(tensors);
  Py_XDECREF(result);
  return result != NULL;
}
