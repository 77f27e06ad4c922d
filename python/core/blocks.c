// Results for a library whose arrays cannot be written, such as JAX: cinn's own memory, handed over through DLPack.
#include "core.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// Its last user frees it, on any thread and perhaps without the GIL.
typedef struct block {
  atomic_int users;
  cinn_device *device;
  dlpack_managed managed;
  dlpack_unversioned unversioned;
  int64_t shape[CINN_RANK_LIMIT], strides[CINN_RANK_LIMIT];
} block;

static void drop(block *self) {
  if (atomic_fetch_sub(&self->users, 1) > 1) return;
  if (self->managed.tensor.data) cinn_device_free(self->device, self->managed.tensor.data);
  free(self);
}

static void release_managed(dlpack_managed *managed) { drop(managed->manager); }
static void release_unversioned(dlpack_unversioned *managed) { drop(managed->manager); }

// A consumer renames the capsule that it takes, and from then on is the one to release it.
static void free_capsule(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, "cinn_block")) drop(PyCapsule_GetPointer(capsule, "cinn_block"));
  if (PyCapsule_IsValid(capsule, "dltensor")) release_unversioned(PyCapsule_GetPointer(capsule, "dltensor"));
  if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
    release_managed(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
}

static PyObject *share(block *self, void *pointer, const char *name) {
  self->users++;
  PyObject *capsule = PyCapsule_New(pointer, name, free_capsule);
  if (!capsule) drop(self);
  return capsule;
}

PyObject *block_new(cinn_device *device, const cinn_tensor_type *type, size_t bytes, void **data) {
  block *self = calloc(1, sizeof *self);
  if (!self) return PyErr_NoMemory();
  if (!succeeded(cinn_device_allocate(device, bytes, data))) {
    free(self);
    return NULL;
  }
  memcpy(self->shape, type->shape, sizeof self->shape);
  row_major_strides(type, self->strides);
  cinn_tensor tensor = {
      *data, cinn_device_describe(device)->memory, type->ndim, type->dtype, self->shape, self->strides, 0};
  self->device = device;
  self->managed = (dlpack_managed){DLPACK_MAJOR, 0, self, release_managed, 0, tensor};
  self->unversioned = (dlpack_unversioned){tensor, self, release_unversioned};
  return share(self, self, "cinn_block");
}

cinn_dtype block_dtype(PyObject *capsule) {
  return ((const block *)PyCapsule_GetPointer(capsule, "cinn_block"))->managed.tensor.dtype;
}

PyObject *block_export(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *capsule = NULL;
  int is_versioned = 0;
  block *self =
      PyArg_ParseTuple(arguments, "Op", &capsule, &is_versioned) ? PyCapsule_GetPointer(capsule, "cinn_block") : NULL;
  if (!self) return NULL;
  return is_versioned ? share(self, &self->managed, "dltensor_versioned") : share(self, &self->unversioned, "dltensor");
}
