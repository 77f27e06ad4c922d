#include "cinnc/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// This process's rank as its launcher gives it, or -1.
static long launched_rank(void) {
  const char *names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    const char *rank = getenv(names[i]);
    if (rank) return strtol(rank, NULL, 10);
  }
  return -1;
}

// A rank with no module must not start MPI: it would wait for ever if the others have no mesh. It fails by itself, and
// the launcher stops the rest. Usually all fail alike, so the later ranks give the first time to say why.
bool ranks_open(ranks *self, const cinn_module *module, failure *error) {
  enum { GRACE_SECONDS = 5 };
  *self = (ranks){.is_first = true};
  long rank = launched_rank();
  if (rank < 0 || (module && !cinn_module_rank_count(module))) return module;
  if (module && succeeded(cinn_communicator_open(NULL, &self->communicator), error)) {
    self->is_first = cinn_communicator_rank(self->communicator) == 0;
    return true;
  }
  if (rank == 0) return false;
  sleep(GRACE_SECONDS);
  return FAIL(error, "rank %ld: %s", rank, error->message);
}

// mpirun stops every rank once one has failed and left, so none leaves before the first has had its say.
void ranks_close(ranks *self) {
  failure ignored;
  fflush(stdout);
  ranks_agree(self, true, &ignored);
  cinn_communicator_release(self->communicator);
  free(self->shards);
}

cinn_device *ranks_open_device(const ranks *self, const flags *given, failure *error) {
  const char *local = self->communicator ? getenv("OMPI_COMM_WORLD_LOCAL_RANK") : NULL;
  cinn_device_options options = {.size = sizeof options, .ordinal = local ? (int)strtol(local, NULL, 10) : 0};
  cinn_device *device = NULL;
  bool may_be_gpu = !given->device || !strcmp(given->device, "auto") || !strcmp(given->device, "cuda");
  if (may_be_gpu && options.ordinal && cinn_device_open("cuda", &options, &device) == CINN_OK) return device;
  if (self->is_first) return device_open(given->device, given->threads, error);
  options = (cinn_device_options){.size = sizeof options, .threads = given->threads};
  return succeeded(cinn_device_open(given->device, &options, &device), error) ? device : NULL;
}

bool ranks_suit(ranks *self, const cinn_module *module, const cinn_device *device, failure *error) {
  int count = cinn_module_rank_count(module);
  self->has_shards = self->communicator || (count && strcmp(cinn_device_describe(device)->kind, "ref") != 0);
  return !self->has_shards || self->communicator || count == 1 ||
         FAIL(error, "the mesh needs %d ranks, but is run on 1: use `mpirun -n %d cinnc run`, or --device ref", count,
              count);
}

bool ranks_agree(const ranks *self, bool ok, failure *error) {
  if (!self->communicator) return ok;
  return succeeded(cinn_communicator_agree(self->communicator, ok ? CINN_OK : CINN_BAD_INPUT, error->message), error);
}

// Copies the rows of the shard from `dim` on, and returns the end of what it wrote.
static char *copy_part(const cinn_shard *shard, int dim, char *to, const char *from, size_t bytes) {
  if (dim == shard->whole.ndim) return (char *)memcpy(to, from, bytes) + bytes;
  size_t row = bytes / (size_t)shard->whole.shape[dim], length = (size_t)shard->shape[dim];
  from += (size_t)shard->start[dim] * row;
  if (dim + 1 == shard->whole.ndim) return copy_part(shard, dim + 1, to, from, length * row);
  for (size_t i = 0; i < length; i++) to = copy_part(shard, dim + 1, to, from + i * row, row);
  return to;
}

bool ranks_take_shards(ranks *self, cinn_function *function, host_arrays *wholes, host_arrays *own, failure *error) {
  cinn_tensor *views = allocate((size_t)wholes->count, sizeof *views);
  for (int i = 0; i < wholes->count; i++) views[i] = array_view(&wholes->items[i]);
  int count = 0;
  bool ok = succeeded(cinn_locate_shards(function, views, wholes->count, NULL, 0, &count), error);
  self->shards = reallocate(self->shards, (size_t)count + 1, sizeof *self->shards);
  ok = ok &&
       succeeded(cinn_locate_shards(function, views, wholes->count, self->shards, count, &self->shard_count), error);
  free(views);
  for (int i = 0; ok && i < wholes->count; i++) {
    cinn_tensor_type type = shard_type(&self->shards[i]);
    const array *part = array_add(own, &type, error);
    ok = part != NULL;
    if (ok && part->bytes) copy_part(&self->shards[i], 0, part->data, wholes->items[i].data, wholes->items[i].bytes);
  }
  return ok;
}

static bool collect(const ranks *self, const cinn_shard *shard, const array *part, host_arrays *wholes,
                    failure *error) {
  const array *whole = self->is_first ? array_add(wholes, &shard->whole, error) : NULL;
  return ranks_agree(self, whole || !self->is_first, error) &&
         succeeded(cinn_collect_shards(self->communicator, shard, part->data, whole ? whole->data : NULL), error);
}

bool ranks_collect(const ranks *self, const cinn_module *module, host_arrays *outputs, failure *error) {
  if (!self->communicator) return true;
  host_arrays wholes = {0};
  const array *part = outputs->items;
  int input_count = cinn_module_input_count(module);
  bool ok = true;
  for (int i = input_count; ok && i < self->shard_count; i++)
    ok = collect(self, &self->shards[i], part++, &wholes, error);
  for (int i = 0; ok && i < input_count; i++)
    if (cinn_module_input(module, i)->inout) ok = collect(self, &self->shards[i], part++, &wholes, error);
  arrays_release(outputs);
  *outputs = wholes;
  return ok;
}
