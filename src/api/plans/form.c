// A plan as the runtime sees it: its kernels, products and constants.
#include "api/plans/planner.h"

bool cinn_finds_matrix_library(cinn_context *context, const cinn_jit *jit, const cinn_graph *graph) {
  if (!jit->function.device || jit->interprets) return cinn_wants_matrix_library();
  bool multiplies = false; // opening a library takes long
  CINN_EACH (node, graph->nodes) multiplies |= (*node)->op == CINN_OP_MATMUL && cinn_is_float((*node)->type);
  cinn_matrix_library *library = NULL;
  if (multiplies && !jit->compiler.options.batch_invariant)
    cinn_raise_on(context, cinn_matrix_library_of(jit->function.device, &library, &context->error));
  return library != NULL;
}

static const cinn_product_form *product_form(cinn_context *context, const cinn_compiler *compiler,
                                             const cinn_library_product *product) {
  cinn_product_form *form = CINN_NEW(context, cinn_product_form);
  *form = (cinn_product_form){.dtype = cinn_dtype_of(product->type),
                              .tf32 = compiler->options.tf32,
                              .widens = product->result_type != product->type};
  return form;
}

cinn_executable_form cinn_form_of(cinn_context *context, const cinn_compiler *compiler, const cinn_plan *plan) {
  cinn_kernel_form *kernel = CINN_ARRAY(context, cinn_kernel_form, plan->variants.count);
  cinn_constant_data *constants = CINN_ARRAY(context, cinn_constant_data, plan->constants.count);
  cinn_executable_form form = {.kernel_count = plan->variants.count,
                               .constant_count = plan->constants.count,
                               .kernels = kernel,
                               .constants = constants};
  for (int i = 0; i < plan->constants.count; i++) {
    const cinn_buffer *buffer = plan->constants.items[i];
    CINN_ENSURE(context, cinn_dim_is_constant(buffer->elements));
    constants[i] =
        (cinn_constant_data){buffer->data, (size_t)buffer->elements->constant * (size_t)cinn_type_bytes(buffer->type)};
  }
  CINN_EACH (variant, plan->variants) {
    *kernel++ =
        (cinn_kernel_form){variant->name,
                           cinn_first_divisor_slot(variant->signature),
                           variant->signature->divisors.count,
                           variant->wide,
                           variant->library_call ? product_form(context, compiler, variant->library_call) : NULL,
                           variant->shared_bytes};
    CINN_EACH (buffer, variant->signature->buffers) {
      if ((*buffer)->kind == CINN_BUFFER_FAULT)
        form.fault_sites = (cinn_fault_sites){plan->fault_sites.items, plan->fault_sites.count};
    }
  }
  return form;
}
