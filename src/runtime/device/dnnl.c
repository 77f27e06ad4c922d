// Products on a CPU, by oneDNN on the same OpenMP threads as the kernels.
//
// Constant weights are packed once, and take a primitive for each count of rows. Other products take sgemm, which
// compiles nothing for a new shape.
#include "runtime/device/product.h"
#include "runtime/device/slabs.h"

#if __has_include(<oneapi/dnnl/dnnl.h>)
#include <dlfcn.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define QUOTE(text) #text
#define FILE_NAME(major) "libdnnl.so." QUOTE(major)

#if DNNL_VERSION_MAJOR >= 3
#define VERSIONED_ENTRY_POINTS(X)                                                                                      \
  X(memory_desc_create_with_strides)                                                                                   \
  X(memory_desc_create_with_tag)                                                                                       \
  X(memory_desc_destroy)                                                                                               \
  X(matmul_primitive_desc_create)
#else
#define VERSIONED_ENTRY_POINTS(X)                                                                                      \
  X(memory_desc_init_by_strides)                                                                                       \
  X(memory_desc_init_by_tag)                                                                                           \
  X(matmul_desc_init)                                                                                                  \
  X(primitive_desc_create)
#endif

#define ENTRY_POINTS(X)                                                                                                \
  VERSIONED_ENTRY_POINTS(X)                                                                                            \
  X(sgemm)                                                                                                             \
  X(engine_create)                                                                                                     \
  X(engine_destroy)                                                                                                    \
  X(stream_create)                                                                                                     \
  X(stream_destroy)                                                                                                    \
  X(memory_desc_get_size)                                                                                              \
  X(memory_create)                                                                                                     \
  X(memory_destroy)                                                                                                    \
  X(memory_set_data_handle)                                                                                            \
  X(primitive_attr_create)                                                                                             \
  X(primitive_attr_destroy)                                                                                            \
  X(primitive_attr_set_scratchpad_mode)                                                                                \
  X(reorder_primitive_desc_create)                                                                                     \
  X(primitive_desc_query_md)                                                                                           \
  X(primitive_desc_destroy)                                                                                            \
  X(primitive_create)                                                                                                  \
  X(primitive_execute)                                                                                                 \
  X(primitive_destroy)

enum {
  KEPT_PRIMITIVES = 128,
  TYPICAL_ROWS = 256,                     // for which the packed layout is chosen
  MULTIPLICATIONS_FOR_A_THREAD = 1 << 17, // fewer cost less than waking it
  LARGE_MATRIX = 1 << 22,                 // multiplications, from which threads may share one matrix of a stack
};
enum { SOURCE, WEIGHTS, RESULT, SCRATCH, BIAS, ARGUMENT_COUNT };

typedef struct packed_weights {
  dnnl_primitive_desc_t chooser; // owns the layout, which depends only on the weights' sizes
  dnnl_memory_t memory;
  cinn_slab_block block;
} packed_weights;

typedef struct primitive_key {
  int64_t rows, depth, columns, has_bias, threads;
} primitive_key;

typedef struct primitive {
  primitive_key key;
  uint64_t last_use;
  dnnl_primitive_t handle;
  dnnl_exec_arg_t arguments[ARGUMENT_COUNT];
  size_t scratch_bytes;
} primitive;

// What one caller at a time uses. There are as many as there have been calls at once.
typedef struct session {
  struct session *next;
  dnnl_stream_t stream;
  void *scratch;
  size_t scratch_bytes;
  uint64_t uses;
  primitive primitives[KEPT_PRIMITIVES];
} session;

typedef struct dnnl {
  cinn_matrix_library base;
#define X(name) __typeof__(dnnl_##name) *name; // NOLINT(bugprone-macro-parentheses)
  ENTRY_POINTS(X)
#undef X
  const cinn_device *device;
  dnnl_engine_t engine;
  dnnl_primitive_attr_t attributes;
  pthread_mutex_t lock;
  session *idle;
  cinn_slabs slabs;
} dnnl;

#define DNNL_TRY(call)                                                                                                 \
  do {                                                                                                                 \
    dnnl_status_t failure_ = (call);                                                                                   \
    if (failure_ != dnnl_success) return failure_;                                                                     \
  } while (0)

static cinn_status check(dnnl_status_t status, const char *action, cinn_error *error) {
  if (status == dnnl_success) return CINN_OK;
  if (status == dnnl_out_of_memory) return cinn_out_of_memory(error);
  return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "cannot %s with oneDNN (status %d)", action, (int)status);
}

// The two major versions differ in these. A matrix with no strides is one whose layout the library chooses.
#if DNNL_VERSION_MAJOR >= 3
typedef dnnl_memory_desc_t layout;
typedef const_dnnl_memory_desc_t layout_reference;
#define REFERENCE(own) (own)

static dnnl_status_t describe(const dnnl *self, layout *out, const dnnl_dims_t sizes, const int64_t *strides) {
  if (!strides) return self->memory_desc_create_with_tag(out, 2, sizes, dnnl_f32, dnnl_format_tag_any);
  return self->memory_desc_create_with_strides(out, 2, sizes, dnnl_f32, (dnnl_dims_t){strides[0], strides[1]});
}

static void forget(const dnnl *self, layout *own) {
  if (*own) self->memory_desc_destroy(*own);
}

static dnnl_status_t choose(const dnnl *self, dnnl_primitive_desc_t *out, layout_reference a, layout_reference b,
                            layout_reference bias, layout_reference c) {
  return self->matmul_primitive_desc_create(out, self->engine, a, b, bias, c, self->attributes);
}
#else
typedef dnnl_memory_desc_t layout;
typedef const dnnl_memory_desc_t *layout_reference;
#define REFERENCE(own) (&(own))

static dnnl_status_t describe(const dnnl *self, layout *out, const dnnl_dims_t sizes, const int64_t *strides) {
  if (!strides) return self->memory_desc_init_by_tag(out, 2, sizes, dnnl_f32, dnnl_format_tag_any);
  return self->memory_desc_init_by_strides(out, 2, sizes, dnnl_f32, (dnnl_dims_t){strides[0], strides[1]});
}

static void forget(const dnnl *self, layout *own) { (void)self, (void)own; }

static dnnl_status_t choose(const dnnl *self, dnnl_primitive_desc_t *out, layout_reference a, layout_reference b,
                            layout_reference bias, layout_reference c) {
  dnnl_matmul_desc_t description;
  DNNL_TRY(self->matmul_desc_init(&description, a, b, bias, c));
  return self->primitive_desc_create(out, &description, self->attributes, self->engine, NULL);
}
#endif

// With NULL `weights` their layout is the library's choice.
static dnnl_status_t choose_product(const dnnl *self, const primitive_key *key, layout_reference weights,
                                    dnnl_primitive_desc_t *chosen) {
  const int64_t sizes[][2] = {
      {key->rows, key->depth}, {key->depth, key->columns}, {1, key->columns}, {key->rows, key->columns}};
  layout sides[4];
  memset(sides, 0, sizeof sides);
  dnnl_status_t status = dnnl_success;
  for (int i = 0; i < 4 && status == dnnl_success; i++)
    status = describe(self, &sides[i], (dnnl_dims_t){sizes[i][0], sizes[i][1]},
                      i == 1 ? NULL : (const int64_t[]){sizes[i][1], 1});
  if (status == dnnl_success)
    status = choose(self, chosen, REFERENCE(sides[0]), weights ? weights : REFERENCE(sides[1]),
                    key->has_bias ? REFERENCE(sides[2]) : NULL, REFERENCE(sides[3]));
  for (int i = 0; i < 4; i++) forget(self, &sides[i]);
  return status;
}

static layout_reference layout_of(const dnnl *self, const packed_weights *packed) {
  return self->primitive_desc_query_md(packed->chooser, dnnl_query_weights_md, 0);
}

static void free_primitive(const dnnl *self, primitive *own) {
  if (own->handle) self->primitive_destroy(own->handle);
  for (int i = 0; i < ARGUMENT_COUNT; i++)
    if (own->arguments[i].memory) self->memory_destroy(own->arguments[i].memory);
  *own = (primitive){0};
}

static dnnl_status_t take_session(dnnl *self, session **taken) {
  pthread_mutex_lock(&self->lock);
  *taken = self->idle;
  if (*taken) self->idle = (*taken)->next;
  pthread_mutex_unlock(&self->lock);
  if (*taken) return dnnl_success;
  session *made = calloc(1, sizeof *made);
  dnnl_status_t status =
      made ? self->stream_create(&made->stream, self->engine, dnnl_stream_default_flags) : dnnl_out_of_memory;
  if (status == dnnl_success)
    *taken = made;
  else
    free(made);
  return status;
}

static void return_session(dnnl *self, session *own) {
  if (!own) return;
  pthread_mutex_lock(&self->lock);
  own->next = self->idle;
  self->idle = own;
  pthread_mutex_unlock(&self->lock);
}

// oneDNN asks OpenMP how many threads to use, when a primitive is made and when it runs. Returns the count before.
static int use_threads(int threads) {
  int before = omp_get_max_threads();
  if (threads != before) omp_set_num_threads(threads);
  return before;
}

static dnnl_status_t reorder(dnnl *self, const cinn_weights *weights, const packed_weights *packed) {
  layout plain;
  memset(&plain, 0, sizeof plain);
  dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, NULL}, {DNNL_ARG_TO, packed->memory}};
  dnnl_primitive_desc_t chosen = NULL;
  dnnl_primitive_t copier = NULL;
  session *own = NULL;
  dnnl_status_t status = describe(self, &plain, (dnnl_dims_t){weights->depth, weights->columns},
                                  (const int64_t[]){weights->row_stride, weights->column_stride});
  if (!status)
    status = self->memory_create(&arguments[0].memory, REFERENCE(plain), self->engine, (void *)weights->data);
  if (!status)
    status = self->reorder_primitive_desc_create(&chosen, REFERENCE(plain), self->engine, layout_of(self, packed),
                                                 self->engine, NULL);
  if (!status) status = self->primitive_create(&copier, chosen);
  if (!status) status = take_session(self, &own);
  if (!status) status = self->primitive_execute(copier, own->stream, 2, arguments);
  return_session(self, own);
  if (copier) self->primitive_destroy(copier);
  if (chosen) self->primitive_desc_destroy(chosen);
  if (arguments[0].memory) self->memory_destroy(arguments[0].memory);
  forget(self, &plain);
  return status;
}

static void free_packed(cinn_matrix_library *library, void *handle) {
  dnnl *self = (dnnl *)library;
  packed_weights *packed = handle;
  if (packed->memory) self->memory_destroy(packed->memory);
  if (packed->chooser) self->primitive_desc_destroy(packed->chooser);
  cinn_slabs_return(&self->slabs, packed->block);
  free(packed);
}

static dnnl_status_t fill_packed(dnnl *self, const cinn_weights *weights, packed_weights *packed) {
  primitive_key key = {.rows = TYPICAL_ROWS, .depth = weights->depth, .columns = weights->columns};
  DNNL_TRY(choose_product(self, &key, NULL, &packed->chooser));
  packed->block = cinn_slabs_take(&self->slabs, self->memory_desc_get_size(layout_of(self, packed)));
  if (!packed->block.data) return dnnl_out_of_memory;
  DNNL_TRY(self->memory_create(&packed->memory, layout_of(self, packed), self->engine, packed->block.data));
  return reorder(self, weights, packed);
}

static cinn_status pack(cinn_matrix_library *library, const cinn_weights *weights, void **handle, cinn_error *error) {
  packed_weights *packed = calloc(1, sizeof *packed);
  if (!packed) return cinn_out_of_memory(error);
  int before = use_threads(1); // so that the layout is the same for equal sizes, whatever the threads are later
  dnnl_status_t status = fill_packed((dnnl *)library, weights, packed);
  use_threads(before);
  if (status == dnnl_success)
    *handle = packed;
  else
    free_packed(library, packed);
  return check(status, "pack weights", error);
}

static dnnl_status_t fill_primitive(const dnnl *self, dnnl_primitive_desc_t chosen, primitive *made) {
  static const int names[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD, DNNL_ARG_BIAS};
  for (int i = 0; i < BIAS + made->key.has_bias; i++) {
    layout_reference own = self->primitive_desc_query_md(chosen, dnnl_query_exec_arg_md, names[i]);
    if (i == SCRATCH) made->scratch_bytes = self->memory_desc_get_size(own);
    made->arguments[i].arg = names[i];
    DNNL_TRY(self->memory_create(&made->arguments[i].memory, own, self->engine, DNNL_MEMORY_NONE));
  }
  return self->primitive_create(&made->handle, chosen);
}

static dnnl_status_t find_primitive(const dnnl *self, session *own, const primitive_key *key,
                                    const packed_weights *packed, primitive **found) {
  primitive *oldest = own->primitives;
  for (primitive *kept = own->primitives; kept < own->primitives + KEPT_PRIMITIVES; kept++) {
    if (memcmp(&kept->key, key, sizeof *key) == 0) {
      *found = kept;
      return dnnl_success;
    }
    if (kept->last_use < oldest->last_use) oldest = kept;
  }
  dnnl_primitive_desc_t chosen = NULL;
  DNNL_TRY(choose_product(self, key, layout_of(self, packed), &chosen));
  free_primitive(self, oldest);
  oldest->key = *key;
  dnnl_status_t status = fill_primitive(self, chosen, oldest);
  self->primitive_desc_destroy(chosen);
  if (status != dnnl_success) free_primitive(self, oldest);
  *found = oldest;
  return status;
}

static dnnl_status_t run_primitive(const dnnl *self, session *own, primitive *chosen, const packed_weights *packed,
                                   const cinn_product_call *call) {
  enum { PAGE = 4096 };
  chosen->last_use = ++own->uses;
  if (chosen->scratch_bytes > own->scratch_bytes) {
    void *larger = NULL;
    if (posix_memalign(&larger, PAGE, chosen->scratch_bytes) != 0) return dnnl_out_of_memory;
    free(own->scratch);
    own->scratch = larger;
    own->scratch_bytes = chosen->scratch_bytes;
  }
  void *const addresses[] = {(float *)(uintptr_t)call->a + call->a_strides.offset, packed->block.data,
                             (void *)(uintptr_t)call->c, own->scratch, (void *)(uintptr_t)call->b};
  int count = BIAS + (int)chosen->key.has_bias;
  for (int i = 0; i < count; i++) DNNL_TRY(self->memory_set_data_handle(chosen->arguments[i].memory, addresses[i]));
  return self->primitive_execute(chosen->handle, own->stream, count, chosen->arguments);
}

static dnnl_status_t multiply_packed(dnnl *self, const cinn_product_form *form, const packed_weights *packed,
                                     const cinn_product_call *call, int threads) {
  session *own = NULL;
  primitive *chosen = NULL;
  DNNL_TRY(take_session(self, &own));
  primitive_key key = {call->rows, call->depth, call->columns, form->has_bias, threads};
  dnnl_status_t status = find_primitive(self, own, &key, packed, &chosen);
  if (status == dnnl_success) status = run_primitive(self, own, chosen, packed, call);
  return_session(self, own);
  return status;
}

static float *matrix_at(const cinn_blas_matrix *x, const int64_t *counts, int64_t place) {
  float *address = (float *)(uintptr_t)x->address;
  for (int level = CINN_CALL_LEVELS - 1; level >= 0; place /= counts[level--])
    address += place % counts[level] * x->batch_strides[level];
  return address;
}

static dnnl_status_t multiply_one(const dnnl *self, const cinn_blas_call *x, const int64_t *counts, int64_t place) {
  return self->sgemm(x->a.transposed ? 'T' : 'N', x->b.transposed ? 'T' : 'N', x->rows, x->columns, x->depth, 1,
                     matrix_at(&x->a, counts, place), x->a.leading, matrix_at(&x->b, counts, place), x->b.leading, 0,
                     matrix_at(&x->c, counts, place), x->c.leading);
}

// Each thread takes whole matrices, as far as they go round. Inside a parallel region sgemm stays on its thread.
static dnnl_status_t multiply_stack(const dnnl *self, const cinn_product_call *call, int64_t count, int threads) {
  cinn_blas_call x = cinn_blas_call_of(call, sizeof(float), sizeof(float));
  bool is_large = (double)x.rows * (double)x.columns * (double)x.depth >= LARGE_MATRIX;
  int64_t dealt = threads == 1 || count == 1 ? 0 : is_large ? count - count % threads : count;
  atomic_int failure = dnnl_success;
  if (dealt) {
#pragma omp parallel for num_threads(threads) schedule(guided)
    for (int64_t place = 0; place < dealt; place++) {
      dnnl_status_t status = multiply_one(self, &x, call->counts, place);
      if (status != dnnl_success) failure = (int)status;
    }
  }
  for (int64_t place = dealt; place < count && !failure; place++)
    failure = (int)multiply_one(self, &x, call->counts, place);
  return (dnnl_status_t)failure;
}

static cinn_status multiply(cinn_matrix_library *library, const cinn_product_form *form, const void *packed,
                            const cinn_product_call *call, cinn_queue queue, cinn_error *error) {
  dnnl *self = (dnnl *)library;
  int64_t count = 1;
  for (int level = 0; level < CINN_CALL_LEVELS; level++) count *= call->counts[level];
  int64_t elements = count * call->rows * call->columns;
  if (call->depth == 0) {
    memset((void *)(uintptr_t)call->c, 0, (size_t)elements * sizeof(float));
    return CINN_OK;
  }
  // OpenMP ends the threads that a smaller team leaves out, so a product takes all or one.
  bool is_small = (double)elements * (double)call->depth < MULTIPLICATIONS_FOR_A_THREAD;
  int threads = is_small || omp_in_parallel() ? 1 : cinn_cpu_threads(self->device, queue),
      before = use_threads(threads);
  dnnl_status_t status =
      packed ? multiply_packed(self, form, packed, call, threads) : multiply_stack(self, call, count, threads);
  use_threads(before);
  return check(status, "multiply matrices", error);
}

static void close_library(cinn_matrix_library *library) {
  dnnl *self = (dnnl *)library;
  for (session *own = self->idle, *next; own; own = next) {
    next = own->next;
    for (int i = 0; i < KEPT_PRIMITIVES; i++) free_primitive(self, &own->primitives[i]);
    self->stream_destroy(own->stream);
    free(own->scratch);
    free(own);
  }
  if (self->attributes) self->primitive_attr_destroy(self->attributes);
  if (self->engine) self->engine_destroy(self->engine);
  free(self);
}

static cinn_status start(dnnl *self, void *file, cinn_error *error) {
#define X(name)                                                                                                        \
  self->name = (__typeof__(self->name))dlsym(file, "dnnl_" #name);                                                     \
  if (!self->name)                                                                                                     \
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "the matrix library lacks dnnl_%s of oneDNN %d", #name,   \
                     DNNL_VERSION_MAJOR);
  ENTRY_POINTS(X)
#undef X
  dnnl_status_t status = self->engine_create(&self->engine, dnnl_cpu, 0);
  if (!status) status = self->primitive_attr_create(&self->attributes);
  // The library's own scratch memory belongs to the thread that made a primitive.
  if (!status) status = self->primitive_attr_set_scratchpad_mode(self->attributes, dnnl_scratchpad_mode_user);
  return check(status, "start", error);
}

cinn_status cinn_dnnl_open(cinn_device *device, cinn_matrix_library **library, cinn_error *error) {
  void *file = NULL;
  CINN_TRY(cinn_matrix_library_file((const char *[]){FILE_NAME(DNNL_VERSION_MAJOR), NULL}, &file, error));
  if (!file) return CINN_OK;
  dnnl *self = malloc(sizeof *self);
  if (!self) return cinn_out_of_memory(error);
  *self = (dnnl){{close_library, multiply, pack, free_packed},
                 .device = device,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .slabs.lock = PTHREAD_MUTEX_INITIALIZER};
  cinn_status status = start(self, file, error);
  if (status == CINN_OK)
    *library = &self->base;
  else
    close_library(&self->base);
  return status;
}
#else
// Built without oneDNN's headers, so generated kernels do the work.
cinn_status cinn_dnnl_open(cinn_device *device, cinn_matrix_library **library, cinn_error *error) {
  (void)device, (void)library, (void)error;
  return CINN_OK;
}
#endif
