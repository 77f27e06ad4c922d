// Launches that call cuBLAS.
#include "lower/schedule/schedule.h"

static void add_slot(cinn_context *context, cinn_signature *signature, cinn_dim value) {
  CINN_PUSH(context, signature->sizes, (cinn_size_slot){value, true});
}

// The slots are the cinn_product_call of runtime/abi.h.
void cinn_add_library_launch(cinn_scheduler *scheduler, const cinn_library_product *product,
                             cinn_buffer *const *buffers) {
  cinn_context *context = scheduler->lowering->context;
  cinn_signature *signature = CINN_NEW(context, cinn_signature);
  for (int side = 0; side < CINN_PRODUCT_SIDES; side++) {
    CINN_ENSURE(context, !buffers[side]->strides);
    CINN_PUSH(context, signature->buffers, buffers[side]);
  }
  add_slot(context, signature, product->rows);
  add_slot(context, signature, product->columns);
  add_slot(context, signature, product->depth);
  add_slot(context, signature, product->batch.rank ? product->batch.dims[0] : cinn_number(scheduler, 1));
  for (const cinn_matrix_layout *layout = product->layouts; layout < product->layouts + CINN_PRODUCT_SIDES; layout++) {
    add_slot(context, signature, layout->offset);
    add_slot(context, signature, layout->row_stride);
    add_slot(context, signature, layout->column_stride);
    add_slot(context, signature, product->batch.rank ? layout->batch_strides[0] : cinn_number(scheduler, 0));
  }
  cinn_plan *plan = scheduler->lowering->plan;
  int variant = plan->variants.count;
  CINN_PUSH(context, plan->variants,
            (cinn_variant){.name = "cublas_gemm",
                           .signature = signature,
                           .library_call = product,
                           .recipe = cinn_copy(context,
                                               &(cinn_recipe){.name = "product",
                                                              .summary = "matrix product by cuBLAS",
                                                              .signature = signature,
                                                              .lanes = cinn_one_lane(scheduler->body, CINN_LOOP_INNER)},
                                               1, sizeof(cinn_recipe))});
  cinn_repeat_launch(scheduler, (cinn_launch){.variant = variant, .wide_variant = variant}); // it needs no twin
}

void cinn_schedule_library_product(cinn_scheduler *scheduler) {
  const cinn_node *node = scheduler->body->group->leader;
  cinn_buffer *buffers[CINN_PRODUCT_SIDES];
  for (int side = 0; side < CINN_PRODUCT_SIDES; side++)
    buffers[side] = scheduler->lowering->info[(side < node->operand_count ? node->operands[side] : node)->id].buffer;
  scheduler->step->largest_index = cinn_number(scheduler, 0);
  cinn_add_choice(scheduler,
                  cinn_format(scheduler->dims->context, "matrix product by cuBLAS; %s", node->product->reason));
  cinn_add_library_launch(scheduler, node->product->library, buffers);
}
