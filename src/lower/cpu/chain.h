// Chains on a CPU (schedule/tiled_chain.h). Rows lie along the lanes, a panel of them at a time, so a row's reductions
// never cross lanes, and both products take the streamed operand one element at a time, in whichever order it has.
//
// A panel's results depend on no other row, and blocks of keys start at fixed places, so tasks may be cut in any way.
#pragma once

#include "lower/cpu/product.h"
#include "lower/schedule/tiled_chain.h"

enum { CINN_BLOCK_KEYS = 144, CINN_MOST_TURNED = 2 };

// Where an operand's lines for a block of keys are staged.
typedef struct cinn_staged_lines {
  const cinn_runs *runs;
  bool is_by_key; // a line for each key; otherwise one for each step of the width
  cinn_dim width, pitch, start;
} cinn_staged_lines;

typedef struct cinn_chain_panels {
  cinn_tiled_product product;
  const cinn_chain *chain;
  int width, height;                    // of a panel, in rows; and of a register tile, in keys or columns
  const cinn_lanes *down, *along, *one; // of the weights: a panel's rows, a vector of keys, and one row
  const cinn_lanes *resident[CINN_MOST_PRODUCTS];
  cinn_staged_lines streamed[CINN_MOST_PRODUCTS], values;
  int turned_count;
  const cinn_value *turned[CINN_MOST_TURNED]; // loads that run along the keys, and would otherwise be gathered
  const cinn_passes *finish;
  // Each worker's part of `staging` has the lines, a panel's finished rows, and then the task's resident panels.
  const cinn_buffer *staging;
  cinn_dim staging_size, finished_start, finished_pitch, resident_start[CINN_MOST_PRODUCTS], resident_size;
  // A panel's states and then its sums, for each panel of a worker's task; or for each piece of every panel.
  const cinn_buffer *sums;
  cinn_dim sums_size, task_panels;
} cinn_chain_panels;

// The task at one panel.
typedef struct cinn_chain_task {
  const cinn_chain_panels *panels;
  cinn_site site;          // of the group's body
  cinn_ref staging, block; // where the worker's part starts, and the block's first key
  cinn_span rows;
  cinn_ref resident, sums;                                              // the panel's offsets
  cinn_ref scores[CINN_MOST_PRODUCTS], terms, turned[CINN_MOST_TURNED]; // [key][row], on the stack
} cinn_chain_task;

// A panel's states, or its sums for one column.
cinn_access cinn_panel_states(const cinn_chain_task *task);
cinn_access cinn_panel_sums(const cinn_chain_task *task, cinn_ref column);
// A site of the weights' body at the panel's rows.
cinn_site cinn_panel_site(const cinn_chain_task *task);

// chain_sweep.c

// Stores a value for the panel's rows and some steps of INNER, as [step][row].
void cinn_stage_turned(const cinn_chain_task *task, const cinn_lanes *lanes, const cinn_value *value, cinn_span steps,
                       cinn_access to);
// Takes keys of the block into the panel's states and sums.
void cinn_sweep_keys(const cinn_chain_task *task, cinn_span keys, const cinn_verdict *verdict);

// chain_finish.c

void cinn_finish_panel(const cinn_chain_task *task);
// Merges the pieces that follow the panel's first, `pitch` apart, into that.
void cinn_merge_panel(const cinn_chain_task *task, cinn_ref pieces, cinn_ref pitch);
