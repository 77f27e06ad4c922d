// Packing constant bytes in words, four of the depth to each (plan/words.h).
#include "base/arithmetic.h"
#include "lower/rewrite/packing.h"

#include <string.h>

enum { TERMS = 4, WIDEST = 64, LARGEST_PAIR = 128, SIGN = 0x80 };

typedef struct layout {
  int64_t panels, depth, stretches; // the last two, of a panel
  int64_t starts, sums, extras;     // where they lie, in words
} layout;

static int64_t parts(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

static layout layout_of(const cinn_packing *self) {
  const cinn_word_packing *how = self->how;
  layout own = {.panels = self->counts[CINN_BY_MATRIX] * parts(self->counts[CINN_BY_COLUMN], self->width),
                .depth = self->counts[CINN_BY_DEPTH] / how->period * parts(how->period, TERMS)};
  own.stretches = parts(own.depth, CINN_STRETCH_STEPS);
  own.starts = own.panels * own.depth * self->width;
  own.sums = own.starts + (how->splits ? own.panels * own.stretches + 1 : 0);
  own.extras = own.sums + self->counts[CINN_BY_MATRIX] * self->counts[CINN_BY_COLUMN];
  return own;
}

// One step of a panel. Adds to the sums of its columns, unless that is NULL.
static void read_step(const cinn_packing *self, int64_t panel, int64_t step, int8_t *bytes, uint32_t *sums) {
  const cinn_word_packing *how = self->how;
  int64_t across = parts(self->counts[CINN_BY_COLUMN], self->width), first = panel % across * self->width;
  int64_t words = parts(how->period, TERMS), within = step % words * TERMS,
          count = cinn_min(self->width, self->counts[CINN_BY_COLUMN] - first);
  const int64_t *columns = self->offsets[CINN_BY_COLUMN] + first,
                *rows = self->offsets[CINN_BY_DEPTH] + step / words * how->period + within;
  const uint8_t *matrix = (const uint8_t *)self->source->data + self->offsets[CINN_BY_MATRIX][panel / across];
  uint8_t flip = how->flips ? SIGN : 0, sign = how->flips || cinn_is_signed(self->source->type) ? SIGN : 0;
  memset(bytes, 0, (size_t)self->width * TERMS);
  if (sums) sums += panel / across * self->counts[CINN_BY_COLUMN] + first;
  for (int64_t term = 0; term < cinn_min(TERMS, how->period - within); term++)
    for (int64_t i = 0; i < count; i++) {
      uint8_t byte = matrix[rows[term] + columns[i]] ^ flip;
      bytes[i * TERMS + term] = (int8_t)byte;
      if (sums) sums[i] += (uint32_t)((byte ^ sign) - sign);
    }
}

// Moves half of each pair that is not small to `rest`. Returns whether there was any.
static bool split_step(int8_t *bytes, int8_t *rest, int64_t width) {
  bool has_any = false;
  for (int64_t i = 0; i < width * TERMS; i += 2) {
    bool is_large = bytes[i] + bytes[i + 1] > LARGEST_PAIR || bytes[i] + bytes[i + 1] < -LARGEST_PAIR;
    for (int k = 0; k < 2; k++)
      bytes[i + k] = (int8_t)(bytes[i + k] - (rest[i + k] = (int8_t)(is_large ? bytes[i + k] / 2 : 0)));
    has_any |= is_large;
  }
  return has_any;
}

// Returns where the extra steps end. It only counts them if `words` is NULL.
static int64_t fill_panels(const cinn_packing *self, const layout *own, uint32_t *words) {
  const cinn_word_packing *how = self->how;
  int8_t bytes[WIDEST * TERMS], rest[WIDEST * TERMS];
  size_t size = (size_t)self->width * TERMS;
  int64_t end = own->extras;
  for (int64_t panel = 0; panel < own->panels; panel++)
    for (int64_t step = 0; step < own->depth; step++) {
      read_step(self, panel, step, bytes, words ? words + own->sums : NULL);
      bool has_extra = how->splits && split_step(bytes, rest, self->width);
      if (words) memcpy(words + (panel * own->depth + step) * self->width, bytes, size);
      if (words && has_extra) ((uint32_t *)memcpy(words + end, rest, size))[self->width] = (uint32_t)step;
      if (has_extra) end += self->width + 1;
      if (words && how->splits)
        words[own->starts + panel * own->stretches + step / CINN_STRETCH_STEPS + 1] = (uint32_t)(end - own->extras);
    }
  return end;
}

static const void *pack(cinn_context *context, cinn_constant_pool *pool, void *argument) {
  const cinn_packing *self = argument;
  layout own = layout_of(self);
  int64_t count = ((const cinn_word_packing *)self->how)->splits ? fill_panels(self, &own, NULL) : own.extras;
  int64_t unit = self->counts[CINN_BY_MATRIX] * own.depth * self->width; // of the node's shape
  uint32_t *words = cinn_reserve_constant(context, pool, (size_t)(parts(count, unit) * unit) * sizeof *words);
  fill_panels(self, &own, words);
  return words;
}

cinn_node *cinn_pack_words(cinn_rewriter *rewriter, cinn_node *b, cinn_word_packing how, cinn_node **sums) {
  cinn_dims *dims = rewriter->dims;
  const cinn_target *target = &rewriter->options->target;
  bool has_panels = target->kind == CINN_TARGET_CPU;
  cinn_packing self = {.width = has_panels ? cinn_packed_width(target, CINN_TYPE_I32) : 1, .how = &how};
  cinn_node model = {CINN_OP_CONSTANT, CINN_TYPE_I32, .at = b->at};
  const int64_t key[] = {how.period, how.flips, how.splits};
  const uint32_t *words = model.data =
      cinn_find_panels(rewriter, b, &self, pack, (cinn_bytes){(const unsigned char *)key, sizeof key}, &model.shape);
  if (!words) return NULL;
  layout own = layout_of(&self);
  model.name = self.source->name;
  cinn_node total = model;
  total.shape.dims[total.shape.rank++] = cinn_dim_constant(dims, 1);
  total.shape.dims[total.shape.rank++] = cinn_dim_constant(dims, self.counts[CINN_BY_COLUMN]);
  total.data = words + own.sums;
  *sums = cinn_rewriter_add(rewriter, total);
  int64_t count = how.splits ? own.extras + words[own.sums - 1] : own.starts;
  model.shape.dims[model.shape.rank++] =
      cinn_dim_constant(dims, parts(count, self.counts[CINN_BY_MATRIX] * own.depth * self.width));
  model.shape.dims[model.shape.rank++] = cinn_dim_constant(dims, own.depth);
  if (has_panels) model.shape.dims[model.shape.rank++] = cinn_dim_constant(dims, self.width);
  return cinn_rewriter_add(rewriter, model);
}
