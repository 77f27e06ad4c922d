// The one choice of a step that calls cuBLAS.
#include "lower/schedule/schedule.h"

static cinn_buffer *buffer_of(const cinn_body *body, int side) {
  const cinn_node *node = body->group->leader;
  cinn_buffer *buffer = body->lowering->info[(side < node->operand_count ? node->operands[side] : node)->id].buffer;
  CINN_ENSURE(body->lowering->context, !buffer->strides);
  return buffer;
}

static void add_slot(cinn_scheduler *scheduler, cinn_dim value) {
  CINN_PUSH(scheduler->lowering->context, scheduler->signature->sizes, (cinn_size_slot){value, true});
}

// The slots are the cinn_product_call of runtime/abi.h.
void cinn_schedule_library_product(cinn_scheduler *scheduler) {
  cinn_context *context = scheduler->lowering->context;
  const cinn_library_product *product = scheduler->body->group->leader->product->library;
  scheduler->signature = CINN_NEW(context, cinn_signature);
  for (int side = 0; side < CINN_PRODUCT_SIDES; side++)
    CINN_PUSH(context, scheduler->signature->buffers, buffer_of(scheduler->body, side));
  add_slot(scheduler, product->rows);
  add_slot(scheduler, product->columns);
  add_slot(scheduler, product->depth);
  add_slot(scheduler, product->batch.rank ? product->batch.dims[0] : cinn_number(scheduler, 1));
  for (const cinn_matrix_layout *layout = product->layouts; layout < product->layouts + CINN_PRODUCT_SIDES; layout++) {
    add_slot(scheduler, layout->offset);
    add_slot(scheduler, layout->row_stride);
    add_slot(scheduler, layout->column_stride);
    add_slot(scheduler, product->batch.rank ? layout->batch_strides[0] : cinn_number(scheduler, 0));
  }
  scheduler->step->largest_index = cinn_number(scheduler, 0);
  cinn_add_choice(scheduler, "matrix product by cuBLAS");
  cinn_plan *plan = scheduler->lowering->plan;
  int first = plan->variants.count;
  cinn_add_launch(scheduler, (cinn_recipe){.name = "product", .lanes = cinn_one_lane(scheduler->body, CINN_LOOP_INNER)},
                  (cinn_launch){0});
  plan->variants.count = first + 1; // it needs no twin
  scheduler->step->choices.items[0].launches.items[0].wide_variant = first;
  plan->variants.items[first].library_call = product;
  plan->variants.items[first].name = "cublas_gemm";
}
