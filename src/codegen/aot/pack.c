// Repeats may reach back over the whole input, since the variants of a kernel are large and nearly the same.
#include "codegen/aot/writer.h"

#include <string.h>

enum { SHORTEST_REPEAT = 5, HASH_BITS = 18, MOST_TRIES = 64 };

typedef struct packer {
  cinn_bytes in;
  uint32_t *latest, *earlier; // chains of the places with one hash, each plus 1
  size_t chained;
  unsigned char *out;
  size_t size;
} packer;

typedef struct repeat {
  size_t length, distance;
  int64_t gain;
} repeat;

static void put_number(packer *self, size_t number) {
  for (; number >= 0x80; number >>= 7) self->out[self->size++] = (unsigned char)(number | 0x80);
  self->out[self->size++] = (unsigned char)number;
}

static int number_bytes(size_t number) { return (64 - __builtin_clzll(number | 1) + 6) / 7; }

static uint32_t *chain_of(const packer *self, size_t at) {
  uint64_t word = 0;
  memcpy(&word, self->in.data + at, SHORTEST_REPEAT);
  return &self->latest[word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HASH_BITS)];
}

static repeat best_repeat(packer *self, size_t at) {
  repeat best = {0};
  if (at + SHORTEST_REPEAT > self->in.size) return best;
  for (; self->chained < at; self->chained++) {
    uint32_t *chain = chain_of(self, self->chained);
    self->earlier[self->chained] = *chain;
    *chain = (uint32_t)self->chained + 1;
  }
  const unsigned char *here = self->in.data + at;
  uint32_t place = *chain_of(self, at);
  for (int tries = 0; place && tries < MOST_TRIES; tries++, place = self->earlier[place - 1]) {
    const unsigned char *there = self->in.data + place - 1;
    if (at + best.length == self->in.size) break;
    if (there[best.length] != here[best.length]) continue;
    repeat found = {0, (size_t)(here - there), 0};
    while (at + found.length < self->in.size && there[found.length] == here[found.length]) found.length++;
    found.gain = (int64_t)found.length - number_bytes(found.length) - number_bytes(found.distance) - 1;
    if (found.gain > best.gain) best = found;
  }
  return best;
}

static void put_bytes(packer *self, size_t from, size_t to) {
  put_number(self, to - from);
  memcpy(self->out + self->size, self->in.data + from, to - from);
  self->size += to - from;
}

typedef struct pack_job {
  cinn_bytes in, out;
} pack_job;

static void pack(cinn_context *context, void *argument) {
  pack_job *job = argument;
  size_t size = job->in.size, start = 0;
  if (size >= UINT32_MAX) cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "the kernels of one plan exceed 4 GB");
  // Only the long counts of bytes that repeat nothing make the output grow.
  packer self = {.in = job->in,
                 .latest = CINN_ARRAY(context, uint32_t, 1 << HASH_BITS),
                 .earlier = CINN_ARRAY(context, uint32_t, size),
                 .out = CINN_ARRAY(context, unsigned char, size + size / 64 + 16)};
  for (size_t at = 0; at < size;) {
    repeat found = best_repeat(&self, at);
    if (!found.gain || best_repeat(&self, at + 1).gain > found.gain + 1) {
      at++;
      continue;
    }
    put_bytes(&self, start, at);
    put_number(&self, found.length);
    put_number(&self, found.distance);
    start = at += found.length;
  }
  if (start < size) put_bytes(&self, start, size);
  job->out = (cinn_bytes){self.out, self.size};
}

cinn_bytes cinn_pack(cinn_context *context, cinn_bytes bytes) {
  pack_job job = {.in = bytes};
  cinn_context scratch = {0}; // the chains take four times the input
  cinn_status status = cinn_protect(&scratch, pack, &job);
  unsigned char *copy = status == CINN_OK ? cinn_arena_alloc(&context->arena, job.out.size + 1) : NULL;
  if (copy) memcpy(copy, job.out.data, job.out.size);
  if (status != CINN_OK) context->error = scratch.error;
  cinn_context_release(&scratch);
  if (status != CINN_OK) cinn_reraise(context);
  if (!copy) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  return (cinn_bytes){copy, job.out.size};
}
