// The binary layouts by which Python's array libraries lend their memory: DLPack 1.x, and NumPy's array interface.
// Distributions package a DLPack that is older than its C exchange API, so the parts in use are declared here.
#ifndef CINN_PYTHON_DLPACK_H
#define CINN_PYTHON_DLPACK_H

#include "cinn/cinn.h"

enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1, DLPACK_COPIED = 2, DLPACK_PINNED = 3, DLPACK_MANAGED = 13 };

// In a capsule called "dltensor_versioned".
typedef struct dlpack_managed {
  uint32_t major, minor;
  void *manager;
  void (*release)(struct dlpack_managed *self);
  uint64_t flags;
  cinn_tensor tensor;
} dlpack_managed;

// In a capsule called "dltensor".
typedef struct dlpack_unversioned {
  cinn_tensor tensor;
  void *manager;
  void (*release)(struct dlpack_unversioned *self);
} dlpack_unversioned;

// A type's `__dlpack_c_exchange_api__`. Its functions return 0, or else set a Python exception; `allocate` calls
// `fail`.
typedef struct dlpack_exchange {
  uint32_t major, minor;
  const struct dlpack_exchange *older;
  int (*allocate)(cinn_tensor *prototype, dlpack_managed **made, void *state,
                  void (*fail)(void *state, const char *kind, const char *message));
  int (*share)(void *object, dlpack_managed **shared);
  int (*wrap)(dlpack_managed *taken, void **object);
  int (*view)(void *object, cinn_tensor *tensor); // may be NULL
  int (*current_stream)(int32_t kind, int32_t ordinal, void **stream);
} dlpack_exchange;

enum { NUMPY_NATIVE_ORDER = 0x200, NUMPY_WRITABLE = 0x400 };

// In the capsule that is an array's `__array_struct__`.
typedef struct numpy_interface {
  int two, ndim;
  char kind;
  int element_bytes, flags;
  intptr_t *shape, *byte_strides;
  void *data;
} numpy_interface;

#endif
