// Cutting a product into tasks. Only the host evaluates these dims, so they seek no proofs.
#pragma once

#include "lower/schedule/tiled_product.h"

cinn_dim cinn_least(const cinn_scheduler *scheduler, cinn_dim a, cinn_dim b);
cinn_dim cinn_most(const cinn_scheduler *scheduler, cinn_dim a, cinn_dim b);
// At least 1.
cinn_dim cinn_some(const cinn_scheduler *scheduler, cinn_dim count);
cinn_dim cinn_rounded_up(const cinn_scheduler *scheduler, cinn_dim size, int64_t unit);
// 1 where the size is over the limit, else 0.
cinn_dim cinn_exceeds(const cinn_scheduler *scheduler, cinn_dim size, int64_t limit);

typedef struct cinn_task_counts {
  cinn_dim wanted, workers;
} cinn_task_counts;
cinn_task_counts cinn_count_tasks(const cinn_scheduler *scheduler, const cinn_tiled_product *product);

// A task's rows or columns. Below `ample` they cost time, which only a processor that would be idle makes up for.
typedef struct cinn_task_sizes {
  int fewest, ample, most;
} cinn_task_sizes;

// How many parts of one size, with that many parts of the others, make about the tasks that are wanted.
cinn_dim cinn_ample_parts(const cinn_scheduler *scheduler, cinn_dim size, cinn_task_sizes sizes, cinn_dim wanted,
                          cinn_dim others);
// More parts, if that gives each worker as many tasks as the next.
cinn_dim cinn_level_parts(const cinn_scheduler *scheduler, cinn_dim size, cinn_task_sizes sizes, cinn_dim parts,
                          cinn_dim workers, cinn_dim others);

// One of `count` nearly equal parts of a loop, which start at multiples of `unit`.
cinn_span cinn_even_share(cinn_builder *builder, cinn_ref extent, int unit, cinn_ref part, cinn_ref count);
