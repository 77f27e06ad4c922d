// usage: mpirun -n 5 mesh_transformer block.cinn DEVICE
//
// Four ranks run the block on a communicator of their own, and make only their shards of the weights. The fifth runs it
// whole on the interpreter, and compares. It prints each call's report.
#include "cinn/cinn.h"

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INPUTS = 9, JUDGE = 4 };

static void require(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "failed: %s (%s)\n", what, cinn_last_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}
#define REQUIRE(condition) require(condition, #condition)

static size_t elements(int rank, const int64_t *shape) {
  return rank ? (size_t)*shape * elements(rank - 1, shape + 1) : 1;
}

// Each element depends only on its input and its place in the whole, so a rank can make its part alone.
static cinn_tensor make_part(cinn_device *device, int input, cinn_shard *shard) {
  size_t count = elements(shard->whole.ndim, shard->shape);
  float *values = malloc(count * sizeof *values);
  for (size_t i = 0; i < count; i++) {
    uint64_t hash = (uint64_t)input + 1;
    size_t rest = i;
    for (int k = shard->whole.ndim - 1; k >= 0; rest /= (size_t)shard->shape[k--])
      hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15U + (uint64_t)shard->start[k] + rest % (size_t)shard->shape[k];
    values[i] = (float)((hash * 0x9e3779b97f4a7c15U) >> 40) / 0x1p25F - 0.25F;
  }
  cinn_tensor tensor = {NULL, cinn_device_describe(device)->memory, shard->whole.ndim, shard->whole.dtype,
                        .shape = shard->shape};
  REQUIRE(cinn_device_allocate(device, count * sizeof *values, &tensor.data) == CINN_OK);
  REQUIRE(cinn_device_copy(device, CINN_TO_DEVICE, tensor.data, values, count * sizeof *values, NULL) == CINN_OK);
  free(values);
  return tensor;
}

static void locate(const cinn_module *module, cinn_function *function, bool is_whole, const int64_t *sizes,
                   cinn_shard *shards) {
  cinn_symbol_value symbols[] = {
      {"b", sizes[0]}, {"s", sizes[1]}, {"h", sizes[2]}, {"d", sizes[2]}, {"f", 2 * sizes[2]}};
  cinn_input_example examples[INPUTS];
  cinn_tensor wholes[INPUTS];
  REQUIRE(cinn_module_example(module, symbols, 5, examples) == CINN_OK);
  for (int i = 0; i <= INPUTS; i++) {
    cinn_tensor_type *type = &examples[i % INPUTS].type; // the output is like x
    wholes[i % INPUTS] = (cinn_tensor){NULL, {CINN_MEMORY_HOST, 0}, type->ndim, type->dtype, .shape = type->shape};
    shards[i] = (cinn_shard){.whole = *type};
    memcpy(shards[i].shape, type->shape, sizeof type->shape);
  }
  if (is_whole) return;
  int count = 0;
  REQUIRE(cinn_locate_shards(function, wholes, INPUTS, shards, INPUTS + 1, &count) == CINN_OK && count == INPUTS + 1);
  for (int i = 1; i < INPUTS - 1; i++)
    REQUIRE(4 * elements(shards[i].whole.ndim, shards[i].shape) ==
            elements(shards[i].whole.ndim, shards[i].whole.shape));
}

// Every rank has all of the output, and sends it to be judged.
static void compare(int rank, float *own, int count) {
  float *other = malloc((size_t)count * sizeof *other);
  if (rank != JUDGE) MPI_Send(own, count, MPI_FLOAT, JUDGE, 0, MPI_COMM_WORLD);
  for (int from = 0; rank == JUDGE && from < JUDGE; from++) {
    MPI_Recv(other, count, MPI_FLOAT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) REQUIRE(fabsf(other[i] - own[i]) <= 1e-4F * (1 + fabsf(own[i])));
  }
  free(other);
}

static void call(int rank, const cinn_module *module, cinn_device *device, cinn_function *function,
                 const int64_t *sizes) {
  cinn_shard shards[INPUTS + 1];
  cinn_tensor tensors[INPUTS + 1];
  locate(module, function, rank == JUDGE, sizes, shards);
  for (int i = 0; i <= INPUTS; i++) tensors[i] = make_part(device, i, &shards[i]);
  char *report = NULL;
  cinn_call_options options = {.size = sizeof options, .report = &report, .shards = shards};
  REQUIRE(cinn_call(function, tensors, INPUTS, tensors + INPUTS, 1, &options) == CINN_OK);
  if (rank == 0) puts(report);
  cinn_free(report);
  size_t count = elements(3, sizes);
  float *output = malloc(count * sizeof *output);
  REQUIRE(cinn_device_copy(device, CINN_TO_HOST, output, tensors[INPUTS].data, count * sizeof *output, NULL) ==
          CINN_OK);
  compare(rank, output, (int)count);
  free(output);
  for (int i = 0; i <= INPUTS; i++) cinn_device_free(device, tensors[i].data);
}

int main(int count, char **words) {
  int rank = 0;
  MPI_Comm team;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank == JUDGE, -rank, &team); // in reverse, so that the two numberings differ
  cinn_compile_options options = {.size = sizeof options, .strict = true};
  cinn_module *module = NULL;
  cinn_device *device = NULL;
  cinn_function *function = NULL;
  REQUIRE(count == 3 && cinn_module_load(words[1], NULL, &module) == CINN_OK && cinn_module_rank_count(module) == 4);
  REQUIRE(cinn_device_open(rank == JUDGE ? "ref" : words[2], NULL, &device) == CINN_OK);
  REQUIRE(rank == JUDGE || (cinn_communicator_open(&team, &options.communicator) == CINN_OK &&
                            cinn_communicator_rank(options.communicator) == 3 - rank));
  REQUIRE(cinn_compile(module, device, &options, &function) == CINN_OK);
  cinn_communicator_release(options.communicator);
  MPI_Comm_free(&team);
  call(rank, module, device, function, (const int64_t[]){2, 5, 64});
  call(rank, module, device, function, (const int64_t[]){1, 7, 32});
  cinn_function_release(function);
  cinn_device_release(device);
  cinn_module_release(module);
  return MPI_Finalize();
}
