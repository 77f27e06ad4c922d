#include "api/mesh/communicator.h"

#include "base/arithmetic.h"
#include "ir/program.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char component_name[] = "libcinnmpi.so";

cinn_status cinn_communicator_of(const cinn_collectives *table, const void *handle, cinn_communicator **communicator) {
  cinn_communicator *made = malloc(sizeof *made);
  if (!made) return cinn_api_fail(CINN_OUT_OF_MEMORY, "out of memory");
  *made = (cinn_communicator){.references = 1, .table = table, .own.count = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
  cinn_error error;
  cinn_status status = table ? cinn_api_result(table->open(handle, &made->own, &error), &error) : CINN_OK;
  if (status == CINN_OK)
    *communicator = made;
  else
    free(made);
  return status;
}

// MPI's own plug-ins look up its symbols globally, and it cannot be unloaded.
cinn_status cinn_communicator_open(const void *mpi_communicator, cinn_communicator **communicator) {
  CINN_API_NEEDS(communicator);
  *communicator = NULL;
  char path[PATH_MAX];
  void *library = dlopen(cinn_find_companion(component_name, path, sizeof path), RTLD_NOW | RTLD_GLOBAL);
  if (!library)
    return cinn_api_fail(
        CINN_UNSUPPORTED,
        "a mesh needs cinn's MPI component, which is built where Open MPI is found (Debian: libopenmpi-dev): %s",
        dlerror());
  const cinn_collectives *table = dlsym(library, CINN_COLLECTIVES_SYMBOL);
  if (!table || table->version != CINN_COLLECTIVES_VERSION)
    return cinn_api_fail(CINN_UNSUPPORTED, "%s is not from cinn %s", component_name, CINN_VERSION);
  return cinn_communicator_of(table, mpi_communicator, communicator);
}

void cinn_communicator_release(cinn_communicator *communicator) {
  if (!communicator || atomic_fetch_sub(&communicator->references, 1) != 1) return;
  if (communicator->table) communicator->table->close(communicator->own.state);
  free(communicator);
}

int cinn_communicator_rank(const cinn_communicator *communicator) { return communicator ? communicator->own.rank : 0; }

// Meetings.

void cinn_session_mix(cinn_session *session, const void *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) // FNV-1a
    session->fingerprint = (session->fingerprint ^ ((const unsigned char *)data)[i]) * 0x100000001b3U + 1;
}

static cinn_status take_largest(cinn_communicator *ranks, int64_t *values, int count, cinn_error *error) {
  cinn_status status = ranks->table->meet(ranks->own.state, values, count, error);
  if (status != CINN_OK) ranks->broken = *error;
  return status;
}

static cinn_status share_failure(cinn_communicator *ranks, int first, bool is_everywhere, cinn_error *error) {
  enum { WORDS = sizeof(cinn_error) / sizeof(int64_t) + 1 };
  int64_t words[WORDS];
  cinn_error shared = {0};
  for (int i = 0; i < WORDS; i++) words[i] = INT64_MIN;
  if (ranks->own.rank == first) {
    shared.code = error->code;
    memcpy(shared.message, error->message, strlen(error->message));
    memcpy(words, &shared, sizeof shared);
  }
  CINN_TRY(take_largest(ranks, words, WORDS, error));
  memcpy(&shared, words, sizeof shared);
  if (is_everywhere) return cinn_fail(error, shared.code, CINN_NOWHERE, "%s", shared.message);
  return cinn_fail(error, shared.code, CINN_NOWHERE, "rank %d: %s", first, shared.message);
}

// Where this rank has failed, `error` says how.
static cinn_status meet(const cinn_session *session, bool failed, cinn_error *error) {
  cinn_communicator *ranks = session->communicator;
  if (!ranks->table) return failed ? error->code : CINN_OK;
  if (ranks->broken.code != CINN_OK)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "the communicator is broken: %s", ranks->broken.message);
  enum { FIRST_FAILED, SOME_SUCCEEDED, HIGHEST_PRINT, LOWEST_PRINT, VALUE_COUNT };
  int64_t print = (int64_t)(session->fingerprint >> 1);
  int64_t values[VALUE_COUNT] = {failed ? ranks->own.count - ranks->own.rank : 0, !failed, print, -print};
  CINN_TRY(take_largest(ranks, values, VALUE_COUNT, error));
  if (values[FIRST_FAILED])
    return share_failure(ranks, ranks->own.count - (int)values[FIRST_FAILED], !values[SOME_SUCCEEDED], error);
  if (values[HIGHEST_PRINT] == -values[LOWEST_PRINT]) return CINN_OK;
  return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the ranks are out of step: %s", session->mismatch);
}

void cinn_session_meet(cinn_context *context, cinn_session *session) {
  cinn_status status = meet(session, false, &context->error);
  session->is_over = status != CINN_OK;
  cinn_raise_on(context, status);
  cinn_session_mix(session, "met", 3);
}

void cinn_session_check(cinn_context *context, cinn_session *session, cinn_status status) {
  if (status == CINN_OK) return;
  session->communicator->broken = context->error;
  session->is_over = true;
  cinn_reraise(context);
}

cinn_status cinn_session_run(cinn_session *session, void (*work)(cinn_context *, void *), void *argument) {
  cinn_context context = {0};
  pthread_mutex_lock(&session->communicator->lock);
  cinn_status status = cinn_protect(&context, work, argument);
  if (!session->is_over) status = meet(session, status != CINN_OK, &context.error);
  pthread_mutex_unlock(&session->communicator->lock);
  cinn_api_result(status, &context.error);
  cinn_context_release(&context);
  return status;
}

typedef struct outcome {
  cinn_status status;
  const char *message;
} outcome;

static void raise_outcome(cinn_context *context, void *argument) {
  const outcome *own = argument;
  if (own->status != CINN_OK) cinn_raise(context, own->status, CINN_NOWHERE, "%s", own->message);
}

cinn_status cinn_communicator_agree(cinn_communicator *communicator, cinn_status status, const char *message) {
  CINN_API_NEEDS(communicator);
  cinn_session session = {communicator, .mismatch = "some call cinn_communicator_agree, and others do not"};
  return cinn_session_run(&session, raise_outcome, &(outcome){status, message ? message : cinn_last_error()});
}

// Collecting a tensor on rank 0.

typedef struct collection {
  cinn_session session;
  const cinn_shard *shard;
  const void *data;
  void *whole;
} collection;

static size_t checked_bytes(cinn_context *context, const cinn_shard *shard) {
  cinn_argument whole = {.rank = shard->whole.ndim}, part;
  bool fits = whole.rank >= 0 && whole.rank <= CINN_MAX_RANK && cinn_type_of(shard->whole.dtype, &whole.type);
  part = whole;
  for (int k = 0; fits && k < whole.rank; k++) {
    whole.shape[k] = shard->whole.shape[k];
    part.shape[k] = shard->shape[k];
    fits = shard->start[k] >= 0 && part.shape[k] >= 0 && part.shape[k] <= whole.shape[k] &&
           shard->start[k] <= whole.shape[k] - part.shape[k];
  }
  if (!fits) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the shard is not one from cinn_locate_shards");
  cinn_argument_bytes(context, &whole);
  return cinn_argument_bytes(context, &part);
}

static void paste(const cinn_shard *shard, const void *data, void *whole) {
  int64_t strides[CINN_RANK_LIMIT], stride = 1;
  cinn_tensor view = {
      whole, {CINN_MEMORY_HOST, 0}, shard->whole.ndim, shard->whole.dtype, (int64_t *)shard->shape, .strides = strides};
  for (int k = view.ndim - 1; k >= 0; stride *= shard->whole.shape[k--]) {
    strides[k] = stride;
    view.byte_offset += (uint64_t)(shard->start[k] * stride) * (view.dtype.bits / 8U);
  }
  cinn_error unused; // a copy within the host cannot fail
  cinn_copy_view(NULL, CINN_TO_DEVICE, &view, (void *)data, NULL, &unused);
}

static void transfer(cinn_context *context, cinn_session *session, int from, void *data, size_t bytes) {
  const cinn_communicator *ranks = session->communicator;
  cinn_session_check(context, session, ranks->table->transfer(ranks->own.state, from, 0, data, bytes, &context->error));
}

static void collect(cinn_context *context, void *argument) {
  collection *job = argument;
  cinn_session *session = &job->session;
  const cinn_membership *own = &session->communicator->own;
  if (!job->shard) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "there is no shard to collect");
  size_t bytes = checked_bytes(context, job->shard), shape_bytes = (size_t)job->shard->whole.ndim * sizeof(int64_t);
  if (bytes && (!job->data || (own->rank == 0 && !job->whole)))
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a shard to collect, or the whole tensor, has no memory");
  cinn_session_mix(session, &job->shard->whole.dtype, sizeof(cinn_dtype));
  cinn_session_mix(session, job->shard->whole.shape, shape_bytes);
  cinn_session_mix(session, job->shard->shape, shape_bytes);
  void *data = own->rank ? (void *)job->data : cinn_alloc(context, bytes, 1);
  cinn_session_meet(context, session);
  if (bytes && own->rank == 0) paste(job->shard, job->data, job->whole);
  for (int from = 1; bytes && from < own->count; from++) {
    if (own->rank != 0 && own->rank != from) continue;
    cinn_shard shard = *job->shard;
    transfer(context, session, from, &shard, sizeof shard);
    if (shard.replica) continue;
    transfer(context, session, from, data, bytes);
    if (own->rank == 0) paste(&shard, data, job->whole);
  }
}

cinn_status cinn_collect_shards(cinn_communicator *communicator, const cinn_shard *shard, const void *data,
                                void *whole) {
  CINN_API_NEEDS(communicator);
  collection job = {{communicator, .mismatch = "they do not all collect the same tensor"}, shard, data, whole};
  return cinn_session_run(&job.session, collect, &job);
}
