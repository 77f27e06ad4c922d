#include "lower/cpu/stream.h"

#include "base/arithmetic.h"

// Only a buffer that the kernel fills, rather than updates, has no lines worth keeping.
bool cinn_can_stream(const cinn_lanes *lanes, const cinn_result *result) {
  return !result->per_row && cinn_buffer_of(lanes->body, result->node)->kind != CINN_BUFFER_PARAMETER &&
         result->node->op != CINN_OP_SCATTER && cinn_lanes_walk(lanes, result->offset) == CINN_WALK_CONSECUTIVE;
}

bool cinn_streams(const cinn_passes *passes, const cinn_result *result) {
  const cinn_result *lead = passes->streaming;
  return lead && cinn_can_stream(passes->runs->lanes, result) && result->offset == lead->offset &&
         cinn_type_bytes(result->node->type) == cinn_type_bytes(lead->node->type);
}

static cinn_dim address_of(const cinn_body *body, const cinn_result *result) {
  cinn_dim address = cinn_buffer_of(body, result->node)->address;
  return address ? address : cinn_dim_constant(body->lowering->dims, 0); // as good as the workspace's
}

const cinn_passes *cinn_stream_plan(cinn_scheduler *scheduler, const cinn_passes *passes) {
  const cinn_lanes *lanes = passes->runs->lanes;
  const cinn_body *body = lanes->body;
  const cinn_result *lead = NULL;
  CINN_EACH (result, body->results) {
    bool is_wider = !lead || cinn_type_bytes(result->node->type) > cinn_type_bytes(lead->node->type);
    if (is_wider && cinn_can_stream(lanes, result)) lead = result;
  }
  if (!lead || passes->last < passes->sweeps->count) return NULL;
  cinn_passes *copy = cinn_copy(body->lowering->context, passes, 1, sizeof *passes);
  copy->streaming = lead;
  int64_t bytes = cinn_type_bytes(lead->node->type), total = 0;
  cinn_test_multiple(scheduler, address_of(body, lead), bytes);
  CINN_EACH (result, body->results) {
    if (!cinn_streams(copy, result)) continue;
    total += bytes;
    cinn_test_multiple(scheduler, cinn_dim_sub(scheduler->dims, address_of(body, result), address_of(body, lead)),
                       cinn_target_of(body)->line_bytes);
  }
  cinn_test_from(scheduler, cinn_shape_elements(scheduler->dims, &body->domain.shape),
                 cinn_target_of(body)->last_cache_bytes / cinn_max(total, 1));
  cinn_signature_add_dim(scheduler->dims, scheduler->signature, address_of(body, lead));
  return copy;
}

static int line_steps(const cinn_passes *passes) {
  return cinn_target_of(passes->sweeps->body)->line_bytes / cinn_type_bytes(passes->streaming->node->type);
}

const cinn_passes *cinn_stream_plan_whole_rows(cinn_scheduler *scheduler, const cinn_passes *passes) {
  passes = cinn_stream_plan(scheduler, passes);
  if (!passes) return NULL;
  const cinn_body *body = passes->runs->lanes->body;
  cinn_test_multiple(scheduler, address_of(body, passes->streaming), cinn_target_of(body)->line_bytes);
  cinn_test_multiple(scheduler, body->extents[CINN_LOOP_INNER], line_steps(passes));
  return passes;
}

int cinn_stream_vectors(const cinn_passes *passes) {
  return (int)cinn_max(1, line_steps(passes) / passes->runs->lanes->count);
}

cinn_ref cinn_stream_head(const cinn_site *run, const cinn_passes *passes) {
  cinn_builder *b = run->builder;
  const cinn_result *lead = passes->streaming;
  cinn_ref address = cinn_site_first(run, address_of(run->body, lead));
  cinn_ref base = cinn_index_shrink(b, address, cinn_type_bytes(lead->node->type));
  cinn_ref place = cinn_index_add(b, base, cinn_site_first(run, lead->offset));
  return cinn_index_wrap(b, cinn_index_sub(b, cinn_index_number(b, 0), place),
                         (int64_t)cinn_stream_vectors(passes) * run->lanes->count);
}

const cinn_stretch *cinn_stretch_open(cinn_builder *b, const cinn_passes *passes, cinn_ref begin, cinn_ref end) {
  if (!passes->streaming || passes->streaming->offset != passes->runs->flat) return NULL;
  const cinn_lanes *lanes = passes->runs->lanes;
  cinn_stretch stretch = {begin, end, CINN_ARRAY(b->context, cinn_ref, (size_t)lanes->body->results.count)};
  for (int i = 0; i < lanes->body->results.count; i++) {
    const cinn_result *result = &lanes->body->results.items[i];
    if (!cinn_streams(passes, result)) continue;
    cinn_type type = result->node->type;
    cinn_ref nothing = cinn_do_cast(b, cinn_do_number(b, cinn_compute_type(type), 0), type);
    stretch.pending[i] = cinn_do_variable(b, "pending", 0);
    cinn_do_set(b, stretch.pending[i], NULL, cinn_do_spread(b, nothing, cinn_stream_vectors(passes) * lanes->count));
  }
  return cinn_copy(b->context, &stretch, 1, sizeof stretch);
}

void cinn_stream_store(cinn_site *chunk, const cinn_stretch *stretch, const cinn_result *result) {
  cinn_builder *b = chunk->builder;
  if (!chunk->end || !stretch) {
    chunk->streams = !chunk->end;
    cinn_site_store(chunk, result);
    chunk->streams = false;
    return;
  }
  const cinn_buffer *buffer = cinn_buffer_of(chunk->body, result->node);
  cinn_ref pending = stretch->pending[result - chunk->body->results.items];
  cinn_ref own = cinn_do_cast(b, cinn_site_value(chunk, result->value), buffer->type);
  cinn_ref line = cinn_do_select(b, cinn_site_mask(chunk), own, cinn_do_get(b, pending, NULL));
  cinn_do_set(b, pending, NULL, line);

  cinn_access access = {cinn_site_buffer(chunk, buffer), cinn_site_first(chunk, result->offset), .lanes = line->lanes};
  cinn_ref first = cinn_index_sub(b, stretch->begin, access.offset),
           end = cinn_index_sub(b, stretch->end, access.offset);
  cinn_ref lanes = cinn_index_number(b, line->lanes);
  cinn_ref is_whole = cinn_do_both(b, cinn_index_op(b, CINN_OP_LESS_EQUAL, first, cinn_index_number(b, 0)),
                                   cinn_index_op(b, CINN_OP_LESS_EQUAL, lanes, chunk->end));
  cinn_begin_if(b, is_whole);
  access.streams = true;
  cinn_do_store(b, access, buffer->type, line);
  cinn_end(b);
  cinn_ref is_done = cinn_index_op(b, CINN_OP_LESS_EQUAL, cinn_index_min(b, end, lanes), chunk->end);
  cinn_begin_if(b, cinn_do_both(b, is_done, cinn_do_not(b, is_whole)));
  cinn_do_store(b, (cinn_access){access.memory, access.offset, NULL, first, end, .lanes = line->lanes}, buffer->type,
                line);
  cinn_end(b);
}
