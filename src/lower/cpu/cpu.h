// This room has the CPU's schedules. A launch is a grid of tasks, which threads run in any order.
//
// Where tasks and pieces begin depends on sizes alone, so the number of threads changes no result.
#pragma once

#include "lower/cpu/stream.h"

enum { CINN_TASK_SIZE_SETTING, CINN_PIECE_LENGTH_SETTING };

// How many steps of the body make a task worth handing to a thread.
int64_t cinn_cpu_task_steps(const cinn_body *body, bool streams);
// A launch whose tasks take `each` of `count` steps, with as many threads as the body's work is worth.
cinn_launch cinn_cpu_launch(const cinn_scheduler *scheduler, cinn_dim count, cinn_dim each);
// The same launch with INNER cut into pieces of that length, along the grid's y.
cinn_launch cinn_cpu_in_pieces(const cinn_scheduler *scheduler, cinn_launch launch, cinn_dim length);
// Starts a choice, and gives the recipe that launches in it share. Returns false as cinn_add_choice does.
bool cinn_cpu_add_choice(cinn_scheduler *scheduler, const cinn_passes *passes, const char *summary,
                         cinn_recipe *recipe);
// One launch for each sweep of a reduction in pieces, and one for what follows. Each merges the earlier ones' pieces.
void cinn_cpu_add_split_launches(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch);

// The task's share of a loop: by CINN_TASK_SIZE_SETTING along the grid's x, or CINN_PIECE_LENGTH_SETTING along its y.
cinn_span cinn_cpu_share(const cinn_site *site, int setting, int loop);
// The number of pieces that INNER has, where it is split.
cinn_ref cinn_cpu_piece_count(const cinn_site *site);

// Leaves lane 0 of every vector first, then lane 1 of every vector, and so on. `count` is 3 or a power of two.
void cinn_cpu_transpose(cinn_builder *builder, cinn_ref *vectors, int count);

extern const cinn_schedules cinn_cpu_schedules;
cinn_schedule cinn_cpu_schedule_pointwise, cinn_cpu_schedule_rows, cinn_cpu_schedule_columns, cinn_cpu_schedule_scan,
    cinn_cpu_schedule_sort, cinn_cpu_schedule_product, cinn_cpu_schedule_chain, cinn_cpu_schedule_tiles,
    cinn_cpu_schedule_deal, cinn_cpu_schedule_tiny_rows;
// Whether the group reduces small windows. It then has its only choice.
bool cinn_cpu_schedule_stencil(cinn_scheduler *scheduler);
int cinn_cpu_schedule_jointly(cinn_scheduler *scheduler, cinn_group *const *following, int count);

// Adds the launch that merges partial results, one for each column and each `piece_length` rows.
void cinn_cpu_finish_columns(cinn_scheduler *scheduler, const cinn_partials *partials, cinn_dim piece_length);
// A launch whose tasks take whole lines of a scan or a sort, by CINN_TASK_SIZE_SETTING.
cinn_launch cinn_cpu_launch_over_lines(const cinn_scheduler *scheduler);
