// The table of base/collectives.h, on MPI. All traffic goes through a duplicate of the caller's communicator.
#include "base/collectives.h"

#include <math.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

typedef struct group {
  int size, stride;
  MPI_Comm communicator;
} group;

enum { MOST_GROUPS = 256 };

typedef struct world {
  MPI_Comm all;
  int rank, count;
  MPI_Op ops[CINN_COMBINE_COUNT];
  int group_count;
  group groups[MOST_GROUPS]; // in place, so that making one cannot fail on one rank alone
} world;

// MPI can start only once in a process. If it was started here, it ends when the last world closes.
static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER;
static int open_worlds;
static bool started_here;

static cinn_status check(int code, const char *call, cinn_error *error) {
  if (code == MPI_SUCCESS) return CINN_OK;
  char text[MPI_MAX_ERROR_STRING + 1] = "";
  int length = 0;
  MPI_Error_string(code, text, &length);
  return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "%s failed: %s", call, text);
}

#define MPI_TRY(call, ...) CINN_TRY(check(call(__VA_ARGS__), #call, error))

// MPI's own minimum and maximum say nothing of NaN, and its integer arithmetic need not wrap. These give the same bits
// in either order of their operands.

#define REAL_MIN(a, b) (isnan(a) || isnan(b) ? NAN : (a) < (b) || ((a) == (b) && signbit(a)) ? (a) : (b))
#define REAL_MAX(a, b) (isnan(a) || isnan(b) ? NAN : (a) > (b) || ((a) == (b) && !signbit(a)) ? (a) : (b))
#define INTEGER_MIN(a, b) ((a) < (b) ? (a) : (b))
#define INTEGER_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types
#define COMBINE_AS(mpi_type, type, combine)                                                                            \
  for (int i = 0; *datatype == (mpi_type) && i < *count; i++)                                                          \
  ((type *)in_out)[i] = combine(((const type *)in)[i], ((type *)in_out)[i])

#define DEFINE_OP(name, on_reals, on_integers, signed_32, signed_64)                                                   \
  static void name(void *in, void *in_out, int *count, MPI_Datatype *datatype) {                                       \
    COMBINE_AS(MPI_FLOAT, float, on_reals);                                                                            \
    COMBINE_AS(MPI_DOUBLE, double, on_reals);                                                                          \
    COMBINE_AS(MPI_INT32_T, signed_32, on_integers);                                                                   \
    COMBINE_AS(MPI_INT64_T, signed_64, on_integers);                                                                   \
    COMBINE_AS(MPI_UINT32_T, uint32_t, on_integers);                                                                   \
    COMBINE_AS(MPI_UINT64_T, uint64_t, on_integers);                                                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_OP(add, SUM, SUM, uint32_t, uint64_t)
DEFINE_OP(multiply, PRODUCT, PRODUCT, uint32_t, uint64_t)
DEFINE_OP(take_least, REAL_MIN, INTEGER_MIN, int32_t, int64_t)
DEFINE_OP(take_largest, REAL_MAX, INTEGER_MAX, int32_t, int64_t)

// Opening and closing.

static cinn_status start_mpi(bool may_start, cinn_error *error) {
  int started = 0, ended = 0, provided = 0;
  MPI_TRY(MPI_Initialized, &started);
  MPI_TRY(MPI_Finalized, &ended);
  if (ended) return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "MPI has been finalized, and cannot start again");
  if (!started && !may_start)
    return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "a communicator was given, but MPI is not initialized");
  // Each communicator has a lock of its own, so two threads may be in MPI at once.
  if (!started) MPI_TRY(MPI_Init_thread, NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
  started_here |= !started;
  open_worlds++;
  return CINN_OK;
}

static void close_world(void *state) {
  world *self = state;
  int ended = 0;
  MPI_Finalized(&ended);
  for (int i = 0; !ended && i < self->group_count; i++) MPI_Comm_free(&self->groups[i].communicator);
  for (int i = 0; !ended && i < CINN_COMBINE_COUNT; i++)
    if (self->ops[i] != MPI_OP_NULL) MPI_Op_free(&self->ops[i]);
  if (!ended && self->all != MPI_COMM_NULL) MPI_Comm_free(&self->all);
  free(self);
  pthread_mutex_lock(&life_lock);
  if (--open_worlds == 0 && started_here && !ended) MPI_Finalize();
  pthread_mutex_unlock(&life_lock);
}

static cinn_status join(world *self, MPI_Comm given, cinn_error *error) {
  static MPI_User_function *const functions[] = {
      [CINN_BY_SUM] = add, [CINN_BY_PRODUCT] = multiply, [CINN_BY_MIN] = take_least, [CINN_BY_MAX] = take_largest};
  int joins_two_groups = 0;
  if (given == MPI_COMM_NULL) return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the communicator is null");
  MPI_TRY(MPI_Comm_test_inter, given, &joins_two_groups);
  if (joins_two_groups) return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "a mesh needs an intracommunicator");
  MPI_TRY(MPI_Comm_dup, given, &self->all);
  MPI_TRY(MPI_Comm_set_errhandler, self->all, MPI_ERRORS_RETURN); // groups inherit it
  MPI_TRY(MPI_Comm_rank, self->all, &self->rank);
  MPI_TRY(MPI_Comm_size, self->all, &self->count);
  for (int i = 0; i < CINN_COMBINE_COUNT; i++) MPI_TRY(MPI_Op_create, functions[i], true, &self->ops[i]);
  return CINN_OK;
}

static bool is_cuda_aware(void) {
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
  return MPIX_Query_cuda_support() == 1;
#else
  return false;
#endif
}

static cinn_status open_world(const void *handle, cinn_membership *membership, cinn_error *error) {
  world *self = calloc(1, sizeof *self);
  if (!self) return cinn_fail(error, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  self->all = MPI_COMM_NULL;
  for (int i = 0; i < CINN_COMBINE_COUNT; i++) self->ops[i] = MPI_OP_NULL;
  pthread_mutex_lock(&life_lock);
  cinn_status status = start_mpi(!handle, error);
  pthread_mutex_unlock(&life_lock);
  if (status != CINN_OK) {
    free(self);
    return status;
  }
  status = join(self, handle ? *(const MPI_Comm *)handle : MPI_COMM_WORLD, error);
  if (status == CINN_OK)
    *membership = (cinn_membership){self, self->rank, self->count, is_cuda_aware()};
  else
    close_world(self);
  return status;
}

// Talking.

// MPI_Wait would spin, and take a core from a rank that is still compiling. A nap is an eighth of the wait so far.
static cinn_status wait_for(MPI_Request *request, cinn_error *error) {
  enum { SPIN_NANOSECONDS = 50000, LONGEST_NAP = 2000000 };
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int done = 0;;) {
    MPI_TRY(MPI_Test, request, &done, MPI_STATUS_IGNORE);
    if (done) return CINN_OK;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t waited = (now.tv_sec - start.tv_sec) * 1000000000LL + now.tv_nsec - start.tv_nsec;
    if (waited > SPIN_NANOSECONDS) nanosleep(&(struct timespec){0, INTEGER_MIN(waited / 8, LONGEST_NAP)}, NULL);
  }
}

static cinn_status meet(void *state, int64_t *values, int count, cinn_error *error) {
  const world *self = state;
  MPI_Request request;
  MPI_TRY(MPI_Iallreduce, MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, self->all, &request);
  return wait_for(&request, error);
}

static cinn_status find_group(world *self, int size, int stride, MPI_Comm *communicator, cinn_error *error) {
  *communicator = self->all;
  if (size == self->count) return CINN_OK;
  group *found = self->groups;
  while (found < self->groups + self->group_count && (found->size != size || found->stride != stride)) found++;
  if (found == self->groups + MOST_GROUPS)
    return cinn_fail(error, CINN_UNSUPPORTED, CINN_NOWHERE, "a communicator serves at most %d mesh axes", MOST_GROUPS);
  if (found == self->groups + self->group_count) {
    int coordinate = self->rank / stride % size;
    *found = (group){.size = size, .stride = stride};
    MPI_TRY(MPI_Comm_split, self->all, self->rank - coordinate * stride, coordinate, &found->communicator);
    self->group_count++;
  }
  *communicator = found->communicator;
  return CINN_OK;
}

// What is only moved goes as unsigned integers of its width.
static MPI_Datatype datatype_of(cinn_dtype dtype) {
  if (dtype.bits < 32) return dtype.bits == 8 ? MPI_UINT8_T : MPI_UINT16_T;
  if (dtype.code == CINN_DTYPE_FLOAT) return dtype.bits == 32 ? MPI_FLOAT : MPI_DOUBLE;
  if (dtype.code == CINN_DTYPE_INT) return dtype.bits == 32 ? MPI_INT32_T : MPI_INT64_T;
  return dtype.bits == 32 ? MPI_UINT32_T : MPI_UINT64_T;
}

// These block: Open MPI tunes only its blocking collectives, and only they reduce CUDA memory.
static cinn_status exchange(void *state, const cinn_collective *job, cinn_error *error) {
  world *self = state;
  MPI_Comm ranks;
  CINN_TRY(find_group(self, job->size, job->stride, &ranks, error));
  MPI_Datatype type = datatype_of(job->dtype);
  MPI_Op op = job->combine == CINN_BY_SUM && job->dtype.code == CINN_DTYPE_FLOAT ? MPI_SUM : self->ops[job->combine];
  const void *send = job->send;
  switch (job->kind) {
  case CINN_ALL_REDUCE: MPI_TRY(MPI_Allreduce, send, job->receive, job->count, type, op, ranks); break;
  case CINN_REDUCE_SCATTER: MPI_TRY(MPI_Reduce_scatter_block, send, job->receive, job->count, type, op, ranks); break;
  case CINN_ALL_GATHER: MPI_TRY(MPI_Allgather, send, job->count, type, job->receive, job->count, type, ranks); break;
  case CINN_ALL_TO_ALL: MPI_TRY(MPI_Alltoall, send, job->count, type, job->receive, job->count, type, ranks); break;
  }
  return CINN_OK;
}

static cinn_status transfer(void *state, int from, int to, void *data, size_t bytes, cinn_error *error) {
  enum { LARGEST_MESSAGE = 1 << 30, TAG = 0 };
  const world *self = state;
  for (size_t done = 0; done < bytes; done += LARGEST_MESSAGE) {
    int count = (int)INTEGER_MIN(bytes - done, LARGEST_MESSAGE);
    MPI_Request request;
    if (self->rank == from)
      MPI_TRY(MPI_Isend, (char *)data + done, count, MPI_BYTE, to, TAG, self->all, &request);
    else
      MPI_TRY(MPI_Irecv, (char *)data + done, count, MPI_BYTE, from, TAG, self->all, &request);
    CINN_TRY(wait_for(&request, error));
  }
  return CINN_OK;
}

CINN_API const cinn_collectives cinn_collectives_table = {
    CINN_COLLECTIVES_VERSION, open_world, close_world, meet, exchange, transfer};
