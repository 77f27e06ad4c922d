// Python numbers, as the values of scalar and `dim` parameters.
#include "core.h"

#include <string.h>

static const cinn_dtype f64 = {CINN_DTYPE_FLOAT, 64, 1};

static bool wrong_type(PyObject *object, const char *name, cinn_dtype dtype) {
  if (PyErr_ExceptionMatches(PyExc_TypeError))
    PyErr_Format(PyExc_TypeError, "%s must be a number of type %s, but is a %R", name, cinn_dtype_name(dtype),
                 Py_TYPE(object));
  return false;
}

static bool read_float(PyObject *object, const char *name, cinn_dtype dtype, void *value) {
  double number = PyFloat_AsDouble(object);
  if (number == -1 && PyErr_Occurred()) return wrong_type(object, name, dtype);
  if (dtype.bits != 32) return succeeded(cinn_dtype_convert(dtype, value, f64, &number, 1));
  float narrow = (float)number;
  memcpy(value, &narrow, sizeof narrow);
  return true;
}

static bool read_integer(PyObject *object, const char *name, cinn_dtype dtype, void *value) {
  PyObject *integer = PyNumber_Index(object);
  if (!integer) return wrong_type(object, name, dtype);
  bool is_signed = dtype.code == CINN_DTYPE_INT;
  uint64_t bits = is_signed ? (uint64_t)PyLong_AsLongLong(integer) : PyLong_AsUnsignedLongLong(integer);
  Py_DECREF(integer);
  int width = dtype.code == CINN_DTYPE_BOOL ? 1 : dtype.bits;
  uint64_t above_least = is_signed ? bits + (UINT64_C(1) << (width - 1)) : bits;
  if ((bits == UINT64_MAX && PyErr_Occurred()) || (width < 64 && above_least >> width)) {
    PyErr_Clear();
    return refuse("%s is %R, which does not fit in %s", name, object, cinn_dtype_name(dtype));
  }
  memcpy(value, &bits, sizeof bits); // the low bytes come first
  return true;
}

bool scalar_read(PyObject *object, const char *name, cinn_dtype dtype, void *value) {
  if (dtype.code == CINN_DTYPE_BOOL && !PyIndex_Check(object) && PyObject_HasAttrString(object, "dtype")) {
    // NumPy's bool is no integer.
    PyObject *item = PyObject_CallMethod(object, "item", NULL);
    bool ok = item && read_integer(item, name, dtype, value);
    Py_XDECREF(item);
    return ok;
  }
  bool is_integer = dtype.code == CINN_DTYPE_INT || dtype.code == CINN_DTYPE_UINT || dtype.code == CINN_DTYPE_BOOL;
  return is_integer ? read_integer(object, name, dtype, value) : read_float(object, name, dtype, value);
}
