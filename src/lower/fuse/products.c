// What may share a kernel with a product that runs in tiles.
#include "lower/fuse/chain.h"

#include <math.h>
#include <string.h>

// About how many new bytes a step of the loop brings into the cache, at sizes of some hundreds.
static int64_t bytes_for_a_step(const cinn_body *body, int loop) {
  enum { TYPICAL_SIZE = 192, STEPS = 16, LINE_BYTES = 64 };
  cinn_dims *dims = body->lowering->dims;
  const cinn_atom *index = cinn_dim_as_atom(body->indices[loop]);
  if (!index) return INT64_MAX; // a loop of one step fills no vector
  int64_t *values = cinn_alloc_in(dims->context, &body->lowering->tables, (size_t)dims->atoms.count, sizeof *values),
          sum = 0;
  CINN_EACH (item, body->values) {
    const cinn_value *load = *item;
    if (load->kind != CINN_VALUE_LOAD) continue;
    cinn_atom_list symbols = cinn_dim_symbols(dims->context, load->dim);
    CINN_EACH (symbol, symbols) values[(*symbol)->id] = (*symbol)->loops ? 0 : TYPICAL_SIZE;
    int64_t offsets[2] = {0};
    for (int step = 0; step < STEPS; step++) {
      for (int i = 0; i < 2; i++) {
        values[index->id] = step + i;
        if (!cinn_dim_evaluate(load->dim, values, &offsets[i])) offsets[i] = i * LINE_BYTES;
      }
      sum += (int64_t)fmin(fabs((double)offsets[1] - (double)offsets[0]) * cinn_type_bytes(load->type), LINE_BYTES);
    }
  }
  cinn_arena_release(&body->lowering->tables);
  return sum;
}

bool cinn_lies_across(const cinn_body *operand) {
  return bytes_for_a_step(operand, CINN_LOOP_OUTER) < bytes_for_a_step(operand, CINN_LOOP_INNER);
}

static cinn_body *along_memory(cinn_lowering *lowering, const cinn_node *product, int side) {
  cinn_body *body = cinn_operand_body(lowering, product, side, side == 0);            // as a row-major matrix lies
  bool has_windows_of_words = side == 0 && cinn_is_of_words(product->product->words); // whose runs only look short
  return !has_windows_of_words && cinn_lies_across(body) ? cinn_operand_body(lowering, product, side, side != 0) : body;
}

bool cinn_prepare_product(cinn_lowering *lowering, const cinn_node *product) {
  cinn_body **operands = lowering->info[product->id].operands;
  operands[0] = cinn_ends_chain(product) ? cinn_chain_body(lowering, product) : along_memory(lowering, product, 0);
  if (!product->product->is_packed) operands[1] = along_memory(lowering, product, 1);
  return operands[0] != NULL;
}

bool cinn_are_twin_products(const cinn_node *first, const cinn_node *second) {
  const cinn_shape *a = &first->operands[1]->shape, *b = &second->operands[1]->shape;
  return !cinn_ends_chain(first) && !cinn_ends_chain(second) && first->operands[0] == second->operands[0] &&
         first->product->is_packed == second->product->is_packed &&
         cinn_word_form_number(first->product->words) == cinn_word_form_number(second->product->words) &&
         cinn_block_form_number(first->product->blocks) == cinn_block_form_number(second->product->blocks) &&
         first->product->has_library_choice == second->product->has_library_choice &&
         !memcmp(a->dims, b->dims, (size_t)(first->shape.rank - 2) * sizeof(cinn_dim)) &&
         first->shape.dims[first->shape.rank - 1] == second->shape.dims[second->shape.rank - 1];
}

bool cinn_group_reduces(const cinn_group *group) {
  CINN_EACH (member, group->members)
    if (cinn_is_reduction(*member) && !cinn_ends_chain(group->leader)) return true; // a chain's are its weights'
  return false;
}

// Tiles come by once, so no reduction may wait for another, unless their states merge (generate/reducer.h).
static bool reduces_in_one_sweep(const cinn_body *body) {
  bool exact = body->lowering->plan->options.exact;
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    if (value->kind == CINN_VALUE_PLACE && cinn_moves(value) && cinn_waits(value)) return false;
    if (value->kind != CINN_VALUE_REDUCE) continue;
    const cinn_value *centred = exact ? NULL : cinn_match_exp_sum(value);
    if (!centred && !exact) centred = cinn_match_square_sum(value);
    if (cinn_ends_chain(body->group->leader) || cinn_waits((centred ? centred : value)->operands[0])) return false;
  }
  return true;
}

bool cinn_tiles_can_finish(const cinn_body *body) {
  int products = 0;
  CINN_EACH (result, body->results) {
    const cinn_node *node = result->node;
    products += node->op == CINN_OP_MATMUL;
    if (node->op == CINN_OP_SCATTER) return false;
    if (node->op != CINN_OP_MATMUL && !result->per_row && !cinn_dim_is(body->extents[CINN_LOOP_INNER], 1) &&
        !cinn_is_contiguous(body, CINN_LOOP_INNER, result->offset))
      return false;
  }
  return products <= CINN_MOST_PRODUCTS && reduces_in_one_sweep(body);
}
