#include "lower/cpu/product_tasks.h"

enum {
  TASK_MULTIPLY_ADDS = 1 << 17, // a few microseconds
  TASKS_FOR_A_THREAD = 8,
};

static cinn_dim extreme(const cinn_scheduler *scheduler, cinn_atom_kind kind, cinn_dim a, cinn_dim b) {
  cinn_range x = cinn_dim_range(a), y = cinn_dim_range(b);
  if (x.high <= y.low || y.high <= x.low) return (x.high <= y.low) == (kind == CINN_ATOM_MIN) ? a : b;
  return cinn_dim_quick_extreme(scheduler->dims, kind, a, b);
}
cinn_dim cinn_least(const cinn_scheduler *scheduler, cinn_dim a, cinn_dim b) {
  return extreme(scheduler, CINN_ATOM_MIN, a, b);
}
cinn_dim cinn_most(const cinn_scheduler *scheduler, cinn_dim a, cinn_dim b) {
  return extreme(scheduler, CINN_ATOM_MAX, a, b);
}
cinn_dim cinn_some(const cinn_scheduler *scheduler, cinn_dim count) {
  return cinn_most(scheduler, count, cinn_number(scheduler, 1));
}
cinn_dim cinn_rounded_up(const cinn_scheduler *scheduler, cinn_dim size, int64_t unit) {
  return cinn_dim_scale(scheduler->dims, cinn_parts(scheduler, size, unit), unit);
}
cinn_dim cinn_exceeds(const cinn_scheduler *scheduler, cinn_dim size, int64_t limit) {
  cinn_dim excess = cinn_most(scheduler, cinn_dim_offset(scheduler->dims, size, -limit), cinn_number(scheduler, 0));
  return cinn_least(scheduler, excess, cinn_number(scheduler, 1));
}

// How many parts of one size, with that many parts of the others, make at most `tasks`.
static cinn_dim parts_for(const cinn_scheduler *scheduler, cinn_dim size, int fewest, cinn_dim tasks, cinn_dim others) {
  cinn_dims *dims = scheduler->dims;
  return cinn_least(scheduler, cinn_dim_div(dims, size, cinn_number(scheduler, fewest)),
                    cinn_dim_ceil_div(dims, tasks, cinn_some(scheduler, others)));
}

cinn_dim cinn_ample_parts(const cinn_scheduler *scheduler, cinn_dim size, cinn_task_sizes sizes, cinn_dim wanted,
                          cinn_dim others) {
  return cinn_some(scheduler, cinn_most(scheduler, cinn_parts(scheduler, size, sizes.most),
                                        parts_for(scheduler, size, sizes.ample, wanted, others)));
}

cinn_dim cinn_level_parts(const cinn_scheduler *scheduler, cinn_dim size, cinn_task_sizes sizes, cinn_dim parts,
                          cinn_dim workers, cinn_dim others) {
  cinn_dims *dims = scheduler->dims;
  cinn_dim turns = cinn_dim_ceil_div(dims, cinn_dim_mul(dims, parts, others), cinn_some(scheduler, workers));
  cinn_dim level = cinn_dim_div(dims, cinn_dim_mul(dims, turns, workers), cinn_some(scheduler, others));
  return cinn_most(scheduler, parts,
                   cinn_least(scheduler, level, cinn_dim_div(dims, size, cinn_number(scheduler, sizes.fewest))));
}

// A task with few rows is bound by reading b, so each of its multiply-adds counts as several. The sizes are clamped,
// since only the results' are known not to overflow.
static cinn_dim tasks_worth_having(const cinn_scheduler *scheduler, const cinn_tiled_product *product) {
  enum { ROWS_OF_READING = 6, LARGE = 1 << 22, DEEP = 1 << 14, FINISHING = 8 };
  cinn_dims *dims = scheduler->dims;
  cinn_dim large = cinn_number(scheduler, LARGE);
  cinn_dim rows = cinn_least(scheduler, cinn_dim_offset(dims, product->rows, ROWS_OF_READING), large);
  cinn_dim columns = cinn_least(scheduler, cinn_dim_mul(dims, product->batch, product->columns), large);
  cinn_dim depth =
      cinn_least(scheduler, cinn_dim_offset(dims, product->depth, FINISHING), cinn_number(scheduler, DEEP));
  cinn_dim work = cinn_dim_mul(dims, cinn_dim_mul(dims, rows, columns), depth);
  return cinn_some(scheduler, cinn_dim_div(dims, work, cinn_number(scheduler, TASK_MULTIPLY_ADDS / product->count)));
}

cinn_task_counts cinn_count_tasks(const cinn_scheduler *scheduler, const cinn_tiled_product *product) {
  cinn_dim processors = scheduler->lowering->plan->processors, worth = tasks_worth_having(scheduler, product);
  return (cinn_task_counts){
      cinn_least(scheduler, worth, cinn_dim_scale(scheduler->dims, processors, TASKS_FOR_A_THREAD)),
      cinn_least(scheduler, worth, processors)};
}

cinn_span cinn_even_share(cinn_builder *b, cinn_ref extent, int unit, cinn_ref part, cinn_ref count) {
  cinn_ref ends[2];
  cinn_ref units = cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_offset(b, extent, unit - 1), cinn_index_number(b, unit));
  for (int i = 0; i < 2; i++)
    ends[i] = cinn_index_scale(
        b, cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_mul(b, cinn_index_offset(b, part, i), units), count), unit);
  return (cinn_span){ends[0], cinn_index_min(b, ends[1], extent)};
}
