// Products on a CPU. A task has some rows and columns, and goes through the depth in blocks:
//
//   for each block of the depth:
//     stage b as panels, unless it is packed or streamed    (second-level cache)
//     for each strip of rows:
//       stage a, unless it is read in place                 (first-level cache)
//       sum the strip's chains, in register tiles
//       add them to the totals; after the last block, finish the strip's rows
//
// Each element's terms are added in an order that depends on the depth alone, so tasks may be cut in any way.
#pragma once

#include "lower/cpu/cpu.h"
#include "lower/schedule/tiled_product.h"

typedef enum cinn_product_kernel {
  CINN_BY_PANELS, // a register tile of rows and vectors of columns
  // With few rows b is used as it is read, in the order of its memory.
  CINN_BY_DOTS,  // vectors along the depth, whose lanes are added up in the end
  CINN_BY_AXPYS, // a few rows of b at a time, scaled and added to the chains in memory
  CINN_BY_NIBBLE_DOTS,
  CINN_BY_SCALED_BLOCKS,
} cinn_product_kernel;

typedef struct cinn_product_blocks {
  cinn_tiled_product product;
  cinn_product_kernel kernel;
  int height, width; // of a strip and of a panel; tasks begin at multiples of them
  int most_depth, fewest_columns, ample_columns, most_columns; // of a block and of a task
  int rows_served; // by earlier choices, so that this one needs no scratch for so few
  bool stages_left, stages_right;
  bool finishes_tiles; // in their registers, if they are whole and the depth is one block
  cinn_dim block_depth;
  const cinn_runs *a, *b[CINN_MOST_PRODUCTS];
  const cinn_passes *finish;
  // Each worker has its part of these.
  const cinn_buffer *panels, *totals, *wide_totals;
  cinn_dim task_rows, task_columns; // at most
} cinn_product_blocks;

enum { CINN_MOST_HEIGHT = 12, CINN_MOST_DOTS = 4 };

// The task at one strip and block.
typedef struct cinn_product_task {
  const cinn_product_blocks *blocks;
  cinn_site site; // of the group's body
  cinn_span rows, columns, depth, strip;
  cinn_ref left;                        // the strip of a, or a itself
  cinn_ref left_rows[CINN_MOST_HEIGHT]; // where they start in that, if they lie along the depth
  cinn_ref right[CINN_MOST_PRODUCTS];   // where b is staged
  cinn_ref chains[CINN_MOST_PRODUCTS];  // [height][cinn_chain_pitch]
} cinn_product_task;

// Rows of memory on the stack have room for a vector past their end.
enum { CINN_STRIP_MARGIN = 16 };
static inline int cinn_chain_pitch(const cinn_product_blocks *blocks) {
  return blocks->most_columns + CINN_STRIP_MARGIN;
}

// staging.c

// A site of an operand's body, in the host's batch.
cinn_site cinn_operand_site(const cinn_site *host, const cinn_runs *runs);

typedef struct cinn_line_memory {
  cinn_ref memory, offset, pitch;
  int fetch_ahead; // in lines
} cinn_line_memory;
// Stages `count` lines from `lines.begin` on. Those past `lines.end` repeat the last.
void cinn_stage_lines(const cinn_site *host, const cinn_runs *runs, cinn_span lines, cinn_ref count, cinn_span along,
                      cinn_line_memory to);
// Whether a's rows lie in memory just as they would be staged.
bool cinn_can_read_in_place(const cinn_runs *a);
// Sets `left` and `left_rows`.
void cinn_stage_left(cinn_product_task *task);
// a at a row of the strip, and at `k` and `more` steps into the block.
cinn_access cinn_left_at(const cinn_product_task *task, int row, cinn_ref k, int more);
// Returns the memory: panels, or for dots the block's columns, as far apart as the rows of a.
cinn_ref cinn_stage_right(const cinn_product_task *task, int index);
// Where the staged panel with that first column starts.
cinn_ref cinn_panel_offset(const cinn_product_task *task, int index, cinn_ref column);

// Each sets the chains of one product, for the strip and the block.
void cinn_sum_by_panels(const cinn_product_task *task, int index); // panels.c
void cinn_sum_by_dots(const cinn_product_task *task, int index);   // few_rows.c
void cinn_sum_by_axpys(const cinn_product_task *task, int index);
void cinn_sum_by_scaled_blocks(const cinn_product_task *task, int index); // scaled_blocks.c

void cinn_sum_by_nibble_dots(const cinn_product_task *task, int index); // nibble_dots.c
bool cinn_suits_nibble_dots(const cinn_product_blocks *blocks);
// Opens the loop over the task's columns, and sets those that are taken together.
void cinn_begin_dot_columns(const cinn_product_task *task, cinn_ref *columns);

// product_finish.c

// The columns of the strip that cinn_finish_tile is for, which come first.
cinn_ref cinn_end_of_finished_tiles(const cinn_product_task *task);
void cinn_finish_tile(const cinn_product_task *task, cinn_ref column, const cinn_ref *sums);
// Finishes the columns of a pass, whose scratch has the sums.
void cinn_finish_columns(cinn_site *row, const cinn_pass *pass);
// The columns that no tile has finished.
void cinn_finish_strip(const cinn_product_task *task, const cinn_partials *partials, cinn_ref piece, cinn_ref pieces);
// Adds the launch that merges the states of each row's pieces, and stores what there is one of for each row.
void cinn_add_merge_launch(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim pieces);
