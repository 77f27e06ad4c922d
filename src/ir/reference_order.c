// Scans and sorts in the reference interpreter, one line of the axis at a time.
#include "ir/reference_internal.h"

#include <stdlib.h>

typedef struct entry {
  uint64_t key;
  int64_t position;
} entry;

static int compare_entries(const void *left, const void *right) {
  const entry *a = left, *b = right;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return (a->position > b->position) - (a->position < b->position);
}

typedef struct line {
  cinn_type from, to;
  const void *in;
  void *out;
  int64_t start, stride, length;
} line;

static void sort_line(const line *self, entry *entries) {
  uint64_t bias = cinn_is_signed(self->from) ? (uint64_t)1 << 63 : 0;
  for (int64_t i = 0; i < self->length; i++) {
    cinn_scalar key = cinn_scalar_load(self->from, self->in, self->start + i * self->stride);
    entries[i] = (entry){(uint64_t)key.integer ^ bias, i};
  }
  qsort(entries, (size_t)self->length, sizeof *entries, compare_entries);
  for (int64_t i = 0; i < self->length; i++)
    ((int64_t *)self->out)[self->start + i * self->stride] = entries[i].position;
}

static void scan_line(const line *self, cinn_op step) {
  cinn_scalar total = {0};
  for (int64_t i = 0; i < self->length; i++) {
    int64_t at = self->start + i * self->stride;
    cinn_scalar x = cinn_scalar_load(self->from, self->in, at);
    total = i ? cinn_reference_combine(step, self->from, total, x) : x;
    cinn_scalars_store(self->to, self->out, at, 1, 1, &total);
  }
}

void cinn_reference_ordered(cinn_context *context, const cinn_node *node, const cinn_argument *shape, cinn_type from,
                            const void *in, cinn_type to, void *out) {
  int axis = __builtin_ctz(node->axes);
  line self = {from, to, in, out, 0, 1, shape->shape[axis]};
  int64_t before = 1;
  for (int k = 0; k < axis; k++) before *= shape->shape[k];
  for (int k = axis + 1; k < shape->rank; k++) self.stride *= shape->shape[k];
  if (!before || !self.stride || !self.length) return;
  entry *entries = node->op == CINN_OP_ARGSORT ? CINN_ARRAY(context, entry, (size_t)self.length) : NULL;
  for (int64_t number = 0; number < before * self.stride; number++) {
    self.start = number / self.stride * self.stride * self.length + number % self.stride;
    if (entries)
      sort_line(&self, entries);
    else
      scan_line(&self, node->op == CINN_OP_RUNNING_SUM ? CINN_OP_ADD : CINN_OP_MUL);
  }
}
