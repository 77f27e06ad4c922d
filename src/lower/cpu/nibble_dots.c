// One row times weights of four bits, which is bound by the instructions that unpack them. For a group of 32:
//
//   sum x (code - zero) scale = (sum x code - zero sum x) scale
//
// Each lane takes 16 bits of the codes, and masks them where they lie. So x is dealt to the lanes in that order, and
// divided by what the codes' places multiply them by.
#include "lower/cpu/product.h"
#include "lower/generate/nibbles.h"

enum { LANES = 8, PLACES = CINN_GROUP_STEPS / LANES, BITS = 4, DEALT = CINN_GROUP_STEPS + LANES };

bool cinn_suits_nibble_dots(const cinn_product_blocks *blocks) {
  const cinn_tiled_product *product = &blocks->product;
  bool suits = !product->is_exact && cinn_dim_known_multiple(product->depth) % CINN_GROUP_STEPS == 0;
  for (int i = 0; suits && i < product->count; i++) {
    const cinn_lanes *group = blocks->b[i]->group;
    cinn_dequantised parts = group ? cinn_match_dequantised(group->body->operand) : (cinn_dequantised){0};
    suits = parts.load && cinn_lanes_load_walk(group, parts.load) == CINN_WALK_ALIGNED &&
            group->uniform[parts.scale->id] && (!parts.zero || group->uniform[parts.zero->id]);
  }
  return suits;
}

static cinn_access dealt_at(cinn_builder *b, cinn_ref memory, cinn_ref group, int vector) {
  return (cinn_access){memory, cinn_index_offset(b, cinn_index_scale(b, group, DEALT), (int64_t)vector * LANES),
                       .lanes = LANES};
}

static cinn_ref begin_groups(const cinn_product_task *task) {
  cinn_builder *b = task->site.builder;
  cinn_ref count = cinn_index_shrink(b, cinn_index_sub(b, task->depth.end, task->depth.begin), CINN_GROUP_STEPS);
  return cinn_begin_for(b, "group", cinn_index_number(b, 0), count, cinn_index_number(b, 1));
}

// A vector for each place, and then minus their sum.
static cinn_ref deal_row(const cinn_product_task *task) {
  cinn_builder *b = task->site.builder;
  cinn_ref memory =
      cinn_do_shared(b, "dealt", task->blocks->most_depth / CINN_GROUP_STEPS * DEALT * (int)sizeof(float));
  cinn_ref group = begin_groups(task), x[PLACES], total = NULL;
  for (int i = 0; i < PLACES; i++) {
    cinn_access access = cinn_left_at(task, 0, cinn_index_scale(b, group, CINN_GROUP_STEPS), i * LANES);
    access.lanes = LANES;
    x[i] = cinn_do_load(b, access, CINN_TYPE_F32);
  }
  for (int riffles = 1; riffles < LANES; riffles *= 2) {
    cinn_ref pairs[][2] = {{x[0], x[2]}, {x[1], x[3]}};
    for (int i = 0; i < PLACES; i++) x[i] = cinn_do_interleave(b, pairs[i / 2], 2, i % 2);
  }
  for (int i = 0; i < PLACES; i++) {
    cinn_ref factor = cinn_do_constant(b, CINN_TYPE_F32, (cinn_scalar){.real = 1.0 / (1 << BITS * i)});
    cinn_do_store(b, dealt_at(b, memory, group, i), CINN_TYPE_F32, cinn_do_op(b, CINN_OP_MUL, x[i], factor));
    total = total ? cinn_do_op(b, CINN_OP_SUB, total, x[i]) : cinn_do_op(b, CINN_OP_NEG, x[i], NULL);
  }
  cinn_do_store(b, dealt_at(b, memory, group, PLACES), CINN_TYPE_F32, total);
  cinn_end(b);
  return memory;
}

// One column's group of weights.
typedef struct coded_group {
  cinn_site line;
  cinn_dequantised parts;
  cinn_ref codes, sum;
} coded_group;

static coded_group load_group(const cinn_product_task *task, int index, cinn_ref column, cinn_ref group) {
  cinn_builder *b = task->site.builder;
  coded_group self = {.line = cinn_operand_site(&task->site, task->blocks->b[index])};
  self.line.indices[CINN_LOOP_OUTER] = column;
  self.line.indices[CINN_LOOP_RUN] = task->depth.begin;
  self.line.indices[CINN_LOOP_INNER] = cinn_index_scale(b, group, CINN_GROUP_STEPS);
  self.parts = cinn_match_dequantised(self.line.body->operand);
  cinn_access access = cinn_site_access(&self.line, self.parts.load);
  cinn_ref next_line = cinn_index_shrink(b, cinn_site_first(&task->site, task->blocks->product.depth), 2);
  cinn_do_prefetch(b, access.memory, cinn_index_add(b, cinn_index_shrink(b, access.offset, 2), next_line), 2);
  access = (cinn_access){access.memory, cinn_index_shrink(b, access.offset, PLACES), access.mask, .lanes = LANES};
  self.codes = cinn_do_cast(b, cinn_do_load(b, access, CINN_TYPE_U16), CINN_TYPE_I32);
  if (self.parts.is_signed)
    self.codes = cinn_do_op(b, CINN_OP_XOR, self.codes, cinn_do_number(b, CINN_TYPE_I32, 0x8888));
  return self;
}

// The columns take turns, so that no multiply-add waits for the one before it.
static void add_group(const cinn_product_task *task, int index, const cinn_ref *columns, cinn_ref dealt, cinn_ref group,
                      const cinn_ref *sums) {
  cinn_builder *b = task->site.builder;
  const cinn_tiled_product *product = &task->blocks->product;
  coded_group groups[CINN_MOST_DOTS], *end = groups + task->blocks->width;
  cinn_ref minus_total = cinn_do_load(b, dealt_at(b, dealt, group, PLACES), CINN_TYPE_F32);
  for (coded_group *own = groups; own < end; own++) {
    *own = load_group(task, index, columns[own - groups], group);
    cinn_ref zero = own->parts.zero ? cinn_site_value(&own->line, own->parts.zero) : NULL;
    if (zero) own->sum = cinn_do_op(b, CINN_OP_MUL, minus_total, cinn_do_cast(b, zero, CINN_TYPE_F32));
  }
  for (int place = 0; place < PLACES; place++) {
    cinn_ref x = cinn_do_load(b, dealt_at(b, dealt, group, place), CINN_TYPE_F32);
    for (coded_group *own = groups; own < end; own++) {
      cinn_ref code = cinn_do_op(b, CINN_OP_AND, own->codes, cinn_do_number(b, CINN_TYPE_I32, 15 << BITS * place));
      code = cinn_do_cast(b, code, CINN_TYPE_F32);
      own->sum = own->sum ? cinn_add_term(b, product, own->sum, code, x) : cinn_do_op(b, CINN_OP_MUL, code, x);
    }
  }
  for (coded_group *own = groups; own < end; own++) {
    cinn_ref sum = sums[own - groups], scale = cinn_site_value(&own->line, own->parts.scale);
    cinn_do_set(b, sum, NULL, cinn_add_term(b, product, cinn_do_get(b, sum, NULL), own->sum, scale));
  }
}

void cinn_sum_by_nibble_dots(const cinn_product_task *task, int index) {
  cinn_builder *b = task->site.builder;
  cinn_ref dealt = deal_row(task), zero = cinn_do_number(b, CINN_TYPE_F32, 0), columns[CINN_MOST_DOTS],
           sums[CINN_MOST_DOTS];
  int count = task->blocks->width;
  cinn_begin_dot_columns(task, columns);
  for (int i = 0; i < count; i++) sums[i] = cinn_do_start(b, "sum", cinn_do_spread(b, zero, LANES));
  add_group(task, index, columns, dealt, begin_groups(task), sums);
  cinn_end(b);
  for (int i = 0; i < count; i++)
    cinn_do_store(b, cinn_at(task->chains[index], cinn_index_sub(b, columns[i], task->columns.begin)), CINN_TYPE_F32,
                  cinn_do_fold(b, CINN_OP_ADD, zero, cinn_do_get(b, sums[i], NULL)));
  cinn_end(b);
}
