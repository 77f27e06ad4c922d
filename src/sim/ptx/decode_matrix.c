// mma, ldmatrix and stmatrix.
#include "sim/ptx/decoder.h"

typedef enum sum_type { SUMS_F32, SUMS_F16, SUMS_S32 } sum_type;

// The registers of a fragment. Braces around a single one are gone by now.
static const sim_operand *fragment_at(sim_decoder *decoder, int index, int count) {
  const sim_operand *operand = sim_operand_at(decoder, index);
  if ((operand->kind == SIM_OPERAND_VECTOR ? operand->part_count : 1) != count)
    sim_refuse(decoder, "wrong vector length");
  return count > 1 ? operand->parts : operand;
}

static void read_fragment(sim_decoder *decoder, int index, int count, sim_type type, sim_row *rows) {
  const sim_operand *parts = fragment_at(decoder, index, count);
  for (int i = 0; i < count; i++) rows[i] = sim_lasting(decoder, sim_read(decoder, &parts[i], type), false);
}

static void name_results(sim_decoder *decoder, int count, sim_row *rows) {
  const sim_operand *parts = fragment_at(decoder, 0, count);
  for (int i = 0; i < count; i++) rows[i] = sim_register(decoder, &parts[i], false);
}

static void take_convergence(sim_decoder *decoder) {
  sim_need_one(decoder, ".sync");
  sim_need_one(decoder, ".aligned");
}

static void emit_for_warp(sim_decoder *decoder, sim_step step, int mode) {
  step.mode = (uint8_t)mode;
  step.sources[3] = SIM_NUMBER(decoder, UINT32_MAX);
  sim_emit(decoder, step);
}

// The oldest target that has the form, or 0.
static int first_target(const sim_mma *form, sum_type sums) {
  static const struct {
    sim_mma_type first, last; // a and b may each be either
    int depth;
    sum_type sums;
    int target;
  } forms[] = {
      {SIM_MMA_F16, SIM_MMA_F16, 8, SUMS_F32, 75},    {SIM_MMA_F16, SIM_MMA_F16, 8, SUMS_F16, 75},
      {SIM_MMA_F16, SIM_MMA_F16, 16, SUMS_F32, 80},   {SIM_MMA_F16, SIM_MMA_F16, 16, SUMS_F16, 80},
      {SIM_MMA_BF16, SIM_MMA_BF16, 8, SUMS_F32, 80},  {SIM_MMA_BF16, SIM_MMA_BF16, 16, SUMS_F32, 80},
      {SIM_MMA_TF32, SIM_MMA_TF32, 8, SUMS_F32, 80},  {SIM_MMA_S8, SIM_MMA_U8, 32, SUMS_S32, 80},
      {SIM_MMA_E4M3, SIM_MMA_E5M2, 32, SUMS_F32, 89},
  };
  for (int i = 0; i < CINN_COUNT(forms); i++) {
    sim_mma_type first = forms[i].first, last = forms[i].last;
    if ((form->a == first || form->a == last) && (form->b == first || form->b == last) &&
        form->depth == forms[i].depth && sums == forms[i].sums)
      return forms[i].target;
  }
  return 0;
}

// mma.sync.aligned.shape.row.col{.satfinite}.dtype.atype.btype.ctype d, a, b, c
static void decode_multiply(sim_decoder *decoder, int mode) {
  static const char operand_types[] = ".f16 .bf16 .tf32 .e4m3 .e5m2 .s8 .u8", sum_types[] = ".f32 .f16 .s32";
  take_convergence(decoder);
  sim_mma form = {.architecture = decoder->architecture, .saturates = sim_take(decoder, ".satfinite")};
  form.depth = 8 << sim_need_one(decoder, ".m16n8k8 .m16n8k16 .m16n8k32");
  sim_need_next(decoder, ".row");
  sim_need_next(decoder, ".col");
  sum_type sums = (sum_type)sim_need_next(decoder, sum_types);
  form.a = (sim_mma_type)sim_need_next(decoder, operand_types);
  form.b = (sim_mma_type)sim_need_next(decoder, operand_types);
  form.half_sums = sums == SUMS_F16;
  int target = first_target(&form, sums);
  if (!target || sim_need_next(decoder, sum_types) != (int)sums || (form.saturates && sums != SUMS_S32))
    sim_unknown(decoder);
  sim_require_target(decoder, target);

  sim_product product = {.form = form};
  sim_type bits = {.kind = SIM_BITS, .bits = 32}, single = {.kind = SIM_FLOAT, .bits = 32};
  name_results(decoder, sim_mma_sum_registers(&form), product.d);
  read_fragment(decoder, 1, 2 * sim_mma_b_registers(&form), bits, product.a);
  read_fragment(decoder, 2, sim_mma_b_registers(&form), bits, product.b);
  read_fragment(decoder, 3, sim_mma_sum_registers(&form), sums == SUMS_F32 ? single : bits, product.c);
  emit_for_warp(decoder,
                (sim_step){.kind = SIM_STEP_COLLECTIVE, .product = sim_keep(decoder, &product, sizeof product)}, mode);
}

// ldmatrix.sync.aligned.m8n8.count{.trans}{.shared}.b16 d, [p], and stmatrix with its operands the other way round
static void decode_transfer(sim_decoder *decoder, int mode) {
  bool load = mode == SIM_LOAD_MATRICES;
  sim_require_target(decoder, load ? 75 : 90);
  take_convergence(decoder);
  sim_need_one(decoder, ".m8n8");
  sim_need_one(decoder, ".b16");
  int count = 1 << sim_need_one(decoder, ".x1 .x2 .x4");
  sim_step step = sim_access_at(decoder, SIM_STEP_COLLECTIVE, load, SIM_WORD, 4); // a row is four words
  if (step.space != SIM_SHARED && step.space != SIM_GENERIC) sim_unknown(decoder);
  step.sources[0] = sim_lasting(decoder, step.sources[0], true);
  step.element_count = (uint8_t)count;
  step.transposed = sim_take(decoder, ".trans");
  if (load)
    name_results(decoder, count, step.data);
  else
    read_fragment(decoder, 1, count, (sim_type){.kind = SIM_BITS, .bits = 32}, step.data);
  emit_for_warp(decoder, step, mode);
}

const sim_rule sim_matrix_rules[] = {
    {"mma", decode_multiply, SIM_MULTIPLY_MATRICES},
    {"ldmatrix", decode_transfer, SIM_LOAD_MATRICES},
    {"stmatrix", decode_transfer, SIM_STORE_MATRICES},
    {0},
};
