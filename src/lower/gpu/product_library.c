// cuBLAS as a choice of a fused product: it writes the products, and a kernel does what follows them.
#include "lower/gpu/product.h"
#include "lower/plan/product_views.h"

enum { THREADS = 256, MOST_LANES = 8 };

typedef struct finishing {
  cinn_tiled_product product;
  const cinn_buffer *sums[CINN_MOST_PRODUCTS]; // in the order of the products' shape
  cinn_dim offset;
} finishing;

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const finishing *self = recipe->detail;
  cinn_site site = cinn_site_open(b, recipe->lanes);
  int lanes = site.lanes->count;
  cinn_ref place = cinn_gpu_place_in_grid(b, CINN_THREADS_X, CINN_THREAD_X);
  cinn_ref chunks = cinn_index_shrink(b, cinn_site_extent(&site, CINN_LOOP_INNER), lanes);
  site.indices[CINN_LOOP_INNER] = cinn_index_scale(b, cinn_take_digit(b, &place, chunks), lanes);
  cinn_begin_row(&site, place);
  for (int i = 0; i < self->product.count; i++) {
    cinn_access access = {cinn_site_buffer(&site, self->sums[i]), cinn_site_first(&site, self->offset), .lanes = lanes,
                          .aligned = true};
    site.values[self->product.sums[i]->id] =
        cinn_do_cast(b, cinn_do_load(b, access, self->sums[i]->type), self->product.type);
  }
  cinn_finish_elements(&site);
  cinn_end(b);
}

static bool reads(const cinn_body *operand, const cinn_node *node) {
  CINN_EACH (value, operand->values)
    if ((*value)->kind == CINN_VALUE_LOAD && (*value)->node == node) return true;
  return false;
}

// A reduction joins a product to save storing it. The library may read only what the group is known to.
bool cinn_has_library_choices(const cinn_scheduler *scheduler, const cinn_tiled_product *product) {
  bool has = !cinn_group_reduces(scheduler->body->group);
  for (int i = 0; has && i < product->count; i++) {
    const cinn_node *node = product->sums[i]->node;
    cinn_node *bases[2];
    has = node->product->has_library_choice && cinn_library_view(scheduler->dims, node, bases) &&
          reads(product->a, bases[0]) && reads(product->b[i], bases[1]);
  }
  return has;
}

// Returns where the library stores the product: `result`, or new scratch if that is NULL.
static const cinn_buffer *add_call(cinn_scheduler *scheduler, const cinn_node *node, cinn_buffer *result) {
  const cinn_node_info *info = scheduler->lowering->info;
  cinn_node *bases[2];
  const cinn_library_product *call = cinn_library_view(scheduler->dims, node, bases);
  if (!result) result = cinn_add_scratch(scheduler, "product", call->result_type, scheduler->step->work);
  cinn_add_library_launch(scheduler, call,
                          (cinn_buffer *[]){info[bases[0]->id].buffer, info[bases[1]->id].buffer, result});
  return result;
}

void cinn_add_library_choices(cinn_scheduler *scheduler, const cinn_tiled_product *product, cinn_dim wanted) {
  const cinn_body *body = scheduler->body;
  const cinn_node *first = body->results.items[0].node;
  if (cinn_is_plain_product(body)) {
    cinn_add_choice(scheduler, "matrix product by cuBLAS; nothing can be fused into it");
    add_call(scheduler, first, scheduler->lowering->info[first->id].buffer);
    return;
  }
  const cinn_lanes *plans[] = {
      cinn_lanes_plan(body, CINN_LOOP_INNER, cinn_lanes_for(body, CINN_LOOP_INNER, MOST_LANES), CINN_LANES_WHOLE, NULL),
      cinn_one_lane(body, CINN_LOOP_INNER)};
  for (int plan = !plans[0]; plan < CINN_COUNT(plans); plan++) {
    cinn_test_from(scheduler, wanted, 0);
    cinn_test_lanes(scheduler, plans[plan]);
    if (!cinn_add_choice(scheduler,
                         cinn_format(scheduler->dims->context,
                                     "matrix product by cuBLAS, then finished %s; it is deep and large, or unaligned",
                                     cinn_lanes_summary(plans[plan]))))
      continue;
    finishing *self = CINN_NEW(scheduler->dims->context, finishing);
    *self = (finishing){*product, .offset = cinn_step_position(body, &body->domain).flat};
    cinn_signature_add_dim(scheduler->dims, scheduler->signature, self->offset);
    for (int i = 0; i < product->count; i++) self->sums[i] = add_call(scheduler, product->sums[i]->node, NULL);
    cinn_add_launch(
        scheduler, (cinn_recipe){generate, "finish", .lanes = plans[plan], .most_threads = THREADS, .detail = self},
        (cinn_launch){.grid = {cinn_parts(scheduler, scheduler->step->work, (int64_t)THREADS * plans[plan]->count)},
                      .block = {cinn_number(scheduler, THREADS)}});
  }
}
