// The memory of large NumPy results serves the next ones. malloc would hand it back to the system, and the page faults
// of fresh memory take several times as long as a kernel that fills it. The arrays are NumPy's own, with another
// allocator (NEP 49).
#include "core.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { MOST_IDLE = 1024, MOST_IDLE_BYTES = 1 << 29, SPARE_PART = 16, PAGE = 4096, HUGE_FROM = 1 << 22 };
enum { SET_HANDLER = 304, GET_HANDLER, DEFAULT_HANDLER }; // in NumPy's table, since 1.22

static void *idle[MOST_IDLE]; // the GIL guards these
static int idle_count;
static size_t idle_bytes;

static void *take_idle(int index) {
  void *block = idle[index];
  idle[index] = idle[--idle_count];
  idle[idle_count] = NULL;
  idle_bytes -= malloc_usable_size(block);
  return block;
}

static void free_idle(size_t bytes_to_keep) {
  while (idle_bytes > bytes_to_keep) free(take_idle(0));
}

void recycling_clear(void) { free_idle(0); }

// Room to spare serves sizes that creep up, as in decoding. What is idle makes way, so the peak does not rise.
static void *allocate(void *context, size_t bytes) {
  (void)context;
  size_t spare = bytes / SPARE_PART;
  for (int i = idle_count; i-- > 0;)
    if (malloc_usable_size(idle[i]) - bytes <= 2 * spare) return take_idle(i);
  free_idle(idle_bytes > bytes ? idle_bytes - bytes : 0);
  char *block = malloc(bytes + spare);
  if (block && bytes >= HUGE_FROM) madvise(block + -(uintptr_t)block % PAGE, bytes, MADV_HUGEPAGE); // as NumPy does
  return block;
}

static void release(void *context, void *block, size_t bytes) {
  (void)context;
  if (bytes < RECYCLED_BYTES || idle_count == MOST_IDLE || idle_bytes + bytes > MOST_IDLE_BYTES) {
    free(block);
    return;
  }
  idle[idle_count++] = block;
  idle_bytes += malloc_usable_size(block);
}

static void *allocate_zeros(void *context, size_t count, size_t size) {
  (void)context;
  return calloc(count, size);
}

static void *resize(void *context, void *block, size_t bytes) {
  (void)context;
  return realloc(block, bytes);
}

// NumPy's PyDataMem_Handler.
static struct {
  char name[127];
  uint8_t version;
  void *context;
  void *(*allocate)(void *, size_t);
  void *(*allocate_zeros)(void *, size_t, size_t);
  void *(*resize)(void *, void *, size_t);
  void (*release)(void *, void *, size_t);
} handler = {"cinn", 1, NULL, allocate, allocate_zeros, resize, release};

PyObject *recycling_make(PyObject *numpy_api, PyObject *empty, PyObject *shape, PyObject *element_type) {
  static PyObject *own;
  void **table = PyCapsule_GetPointer(numpy_api, NULL);
  if (!table || (!own && !(own = PyCapsule_New(&handler, "mem_handler", NULL)))) return NULL;
  PyObject *(*set)(PyObject *) = (PyObject * (*)(PyObject *)) table[SET_HANDLER];
  PyObject *before = ((PyObject * (*)(void)) table[GET_HANDLER])();
  // A program that has chosen an allocator keeps it.
  PyObject *replaced = before ? set(before == *(PyObject **)table[DEFAULT_HANDLER] ? own : before) : NULL;
  PyObject *made = replaced ? PyObject_CallFunctionObjArgs(empty, shape, element_type, NULL) : NULL, *error[3];
  PyErr_Fetch(&error[0], &error[1], &error[2]);
  if (replaced) Py_XDECREF(set(before));
  PyErr_Restore(error[0], error[1], error[2]);
  Py_XDECREF(replaced);
  Py_XDECREF(before);
  return made;
}
