// What lowering and the runtime need to know of each other's matrix products.
#include "api/call/function.h"
#include "lower/rewrite/product.h"

_Static_assert((int)CINN_PRODUCT_LEVELS == (int)CINN_CALL_LEVELS, "a plan's slots are a cinn_product_call");

bool cinn_finds_matrix_library(cinn_context *context, const cinn_function *function, const cinn_graph *graph) {
  if (!function->device || function->interprets) return true;
  bool multiplies = false; // opening a library takes long
  CINN_EACH (node, graph->nodes) multiplies |= (*node)->op == CINN_OP_MATMUL && cinn_is_float((*node)->type);
  cinn_matrix_library *library = NULL;
  if (multiplies && !function->options.batch_invariant)
    cinn_raise_on(context, cinn_matrix_library_of(function->device, &library, &context->error));
  return library != NULL;
}

const cinn_product_form *cinn_product_form_of(cinn_context *context, const cinn_function *function,
                                              const cinn_product *product) {
  cinn_product_form *form = CINN_NEW(context, cinn_product_form);
  *form = (cinn_product_form){cinn_dtype_of(product->type),
                              function->options.tf32,
                              product->has_bias,
                              product->result_type != product->type,
                              {0}};
  const cinn_matrix_layout *b = &product->layouts[CINN_PRODUCT_B];
  if (product->weights)
    form->weights = (cinn_weights){product->weights, product->depth->constant, product->columns->constant,
                                   b->row_stride->constant, b->column_stride->constant};
  return form;
}

const bool *cinn_constants_only_in_kernels(cinn_context *context, const cinn_plan *plan) {
  bool *only = CINN_ARRAY(context, bool, plan->constants.count);
  for (int i = 0; i < plan->constants.count; i++) only[i] = true;
  CINN_EACH (variant, plan->variants)
    CINN_EACH (buffer, variant->signature->buffers)
      if (variant->library_call && (*buffer)->kind == CINN_BUFFER_CONSTANT) only[(*buffer)->index] = false;
  return only;
}
