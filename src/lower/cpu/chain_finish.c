// Finishing a panel of a chain: its sums are normalised and turned back into rows, which end as any product's do.
#include "lower/cpu/chain.h"

static cinn_ref finished_pitch(const cinn_chain_task *task) {
  return cinn_site_first(&task->site, task->panels->finished_pitch);
}

static cinn_ref finished_row(const cinn_chain_task *task, cinn_ref row) {
  cinn_builder *b = task->site.builder;
  cinn_ref first = cinn_index_add(b, task->staging, cinn_site_first(&task->site, task->panels->finished_start));
  return cinn_index_add(b, first, cinn_index_mul(b, row, finished_pitch(task)));
}

static void turn_sums(const cinn_chain_task *task) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  int lanes = panels->along->count;
  cinn_site rows = cinn_panel_site(task);
  cinn_end_running(&rows, cinn_running_load(b, panels->chain, cinn_panel_states(task), panels->width));
  cinn_ref column = cinn_begin_for(b, "column", cinn_index_number(b, 0), cinn_site_extent(&task->site, CINN_LOOP_INNER),
                                   cinn_index_number(b, lanes));
  cinn_ref sums[CINN_MOST_CPU_LANES], vectors[CINN_MOST_CPU_LANES];
  for (int i = 0; i < lanes; i++)
    sums[i] =
        cinn_normalise(&rows, cinn_do_load(b, cinn_panel_sums(task, cinn_index_offset(b, column, i)), CINN_TYPE_F32));
  for (int first = 0; first < panels->width; first += lanes) {
    for (int i = 0; i < lanes; i++) vectors[i] = cinn_do_part(b, sums[i], first, lanes);
    cinn_cpu_transpose(b, vectors, lanes);
    for (int i = 0; i < lanes; i++) {
      cinn_ref offset = cinn_index_add(b, finished_row(task, cinn_index_number(b, first + i)), column);
      cinn_do_store(b, (cinn_access){cinn_site_buffer(&task->site, panels->staging), offset, .lanes = lanes},
                    CINN_TYPE_F32, vectors[i]);
    }
  }
  cinn_end(b);
}

void cinn_finish_panel(const cinn_chain_task *task) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  turn_sums(task);
  cinn_site row = cinn_site_enter(&task->site), weights = cinn_site_open(b, panels->one);
  cinn_ref index = cinn_begin_for(b, "row", task->rows.begin, task->rows.end, cinn_index_number(b, 1));
  cinn_ref own = cinn_index_sub(b, index, task->rows.begin);
  weights.indices[CINN_LOOP_BATCH] = row.indices[CINN_LOOP_BATCH];
  weights.indices[CINN_LOOP_OUTER] = row.indices[CINN_LOOP_OUTER] = index;
  cinn_access states = cinn_panel_states(task);
  states = cinn_at(states.memory, cinn_index_add(b, states.offset, own));
  cinn_end_running(&weights, cinn_running_load(b, panels->chain, states, panels->width));
  cinn_store_row_results(&weights);
  cinn_pass pass = {panels->finish,
                    .begin = cinn_index_number(b, 0),
                    .end = cinn_site_extent(&row, CINN_LOOP_INNER),
                    .scratch = CINN_ARRAY(b->context, cinn_ref, (size_t)row.body->values.count),
                    .scratch_offset = finished_row(task, own),
                    .rows_ahead = panels->width};
  pass.scratch[panels->product.sums[0]->id] = cinn_site_buffer(&row, panels->staging);
  cinn_finish_columns(&row, &pass);
  cinn_end(b);
}

void cinn_merge_panel(const cinn_chain_task *task, cinn_ref pieces, cinn_ref pitch) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  cinn_ref one = cinn_index_number(b, 1), factors[2];
  cinn_chain_task other = *task;
  other.sums = cinn_index_add(b, task->sums, cinn_index_mul(b, cinn_begin_for(b, "piece", one, pieces, one), pitch));
  cinn_running state = cinn_running_load(b, panels->chain, cinn_panel_states(task), panels->width);
  cinn_running_merge(b, panels->chain, &state,
                     cinn_running_load(b, panels->chain, cinn_panel_states(&other), panels->width), factors);
  cinn_running_store(b, state, cinn_panel_states(task), panels->width);
  cinn_ref column =
      cinn_begin_for(b, "column", cinn_index_number(b, 0), cinn_site_extent(&task->site, CINN_LOOP_INNER), one);
  cinn_ref first = cinn_scaled(b, cinn_do_load(b, cinn_panel_sums(task, column), CINN_TYPE_F32), factors[0]);
  cinn_ref second = cinn_scaled(b, cinn_do_load(b, cinn_panel_sums(&other, column), CINN_TYPE_F32), factors[1]);
  cinn_do_store(b, cinn_panel_sums(task, column), CINN_TYPE_F32, cinn_do_op(b, CINN_OP_ADD, first, second));
  cinn_end(b);
  cinn_end(b);
}
