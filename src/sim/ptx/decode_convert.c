// cvt. A float travels as f32 or f64, whichever holds it exactly, and is rounded once.
#include "sim/ptx/decoder.h"

typedef struct conversion {
  sim_type to, from;
  int rounding;    // a sim_rounding, or -1
  int to_integral; // the same, for .rni and its kind
  bool flush, saturate, finite, relu;
} conversion;

typedef struct real {
  sim_row row;
  bool wide;
} real;

sim_row sim_unpack_float(sim_decoder *decoder, sim_row value, sim_type type, int part) {
  if (part) value = SIM_DO(decoder, SIM_SHIFT_RIGHT_U32, value, SIM_NUMBER(decoder, type.bits / 2));
  if (type.format == SIM_F16) return SIM_DO(decoder, SIM_F16_TO_F32, value);
  if (type.format == SIM_BF16) return SIM_DO(decoder, SIM_BF16_TO_F32, value);
  if (type.format == SIM_TF32) sim_unknown(decoder);
  return SIM_DO(decoder, SIM_FORMAT_TO_F32, value, SIM_NUMBER(decoder, type.format));
}

sim_row sim_pack_float(sim_decoder *decoder, sim_row value, sim_format format) {
  return SIM_DO(decoder, format == SIM_F16 ? SIM_F32_TO_F16 : SIM_F32_TO_BF16, value);
}

static sim_row as_double(sim_decoder *decoder, real value) {
  return value.wide ? value.row : SIM_DO(decoder, SIM_F32_TO_F64, value.row);
}

static uint64_t largest(sim_type type) { return UINT64_MAX >> (64 - type.bits + (type.kind == SIM_SIGNED)); }

static sim_row integer_to_integer(sim_decoder *decoder, conversion how, sim_row value) {
  bool wide = how.from.bits == 64, is_signed = how.from.kind == SIM_SIGNED;
  if (how.saturate && largest(how.to) < largest(how.from))
    value = SIM_DO(decoder, SIM_BY_SIGN(MIN, how.from), value, sim_constant(decoder, largest(how.to), wide));
  if (how.saturate && is_signed && (how.to.kind != SIM_SIGNED || how.to.bits < how.from.bits)) {
    uint64_t least = how.to.kind == SIM_SIGNED ? ~largest(how.to) : 0;
    value = SIM_DO(decoder, SIM_BY_SIGN(MAX, how.from), value, sim_constant(decoder, least, wide));
  }
  if (how.to.bits == 64) return wide ? value : SIM_DO(decoder, is_signed ? SIM_WIDEN_S : SIM_WIDEN_U, value);
  return sim_extend(decoder, wide ? SIM_DO(decoder, SIM_LOW_WORD, value) : value, how.to);
}

static real integer_to_real(sim_decoder *decoder, conversion how, sim_row value) {
  if (how.rounding < 0) sim_unknown(decoder);
  bool wide = how.to.bits == 64 || how.to.format, is_signed = how.from.kind == SIM_SIGNED;
  sim_row result =
      SIM_DO(decoder, wide ? SIM_BY_SIGN(TO_F64_FROM, how.from) : SIM_BY_SIGN(TO_F32_FROM, how.from), value);
  sim_round_last(decoder, (sim_rounding)how.rounding);
  // A compiler may convert unsigned numbers by subtracting a bias, which makes -0 of 0 when rounding down.
  if (!is_signed && how.rounding == SIM_DOWN)
    result = SIM_DO(decoder, wide ? SIM_ABSOLUTE_F64 : SIM_ABSOLUTE_F32, result);
  return (real){result, wide};
}

static real read_real(sim_decoder *decoder, conversion how, sim_row source, int part) {
  static const sim_lane_op to_integral[2][4] = {{SIM_ROUND_F32, SIM_TRUNCATE_F32, SIM_FLOOR_F32, SIM_CEILING_F32},
                                                {SIM_ROUND_F64, SIM_TRUNCATE_F64, SIM_FLOOR_F64, SIM_CEILING_F64}};
  if (how.from.kind != SIM_FLOAT) return integer_to_real(decoder, how, sim_extend(decoder, source, how.from));
  real value = {how.from.format ? sim_unpack_float(decoder, source, how.from, part) : source, how.from.bits == 64};
  if (how.flush && !value.wide) value.row = SIM_DO(decoder, SIM_FLUSH, value.row);
  if (how.to_integral >= 0) value.row = SIM_DO(decoder, to_integral[value.wide][how.to_integral], value.row);
  return value;
}

static sim_row real_to_integer(sim_decoder *decoder, conversion how, real value) {
  if (how.to_integral < 0) sim_unknown(decoder);
  uint64_t for_nan = value.wide || how.to.bits == 64 ? (uint64_t)1 << (how.to.bits - 1) : 0;
  sim_row exact = as_double(decoder, value), most = sim_constant(decoder, largest(how.to), true);
  sim_lane_op op = how.to.kind == SIM_SIGNED ? SIM_F64_TO_S : SIM_F64_TO_U;
  sim_row result = SIM_DO(decoder, op, exact, most, sim_constant(decoder, for_nan, true));
  return how.to.bits == 64 ? result : sim_extend(decoder, SIM_DO(decoder, SIM_LOW_WORD, result), how.to);
}

static sim_row real_to_float(sim_decoder *decoder, conversion how, real value) {
  sim_rounding rounding = how.rounding < 0 ? SIM_NEAREST : (sim_rounding)how.rounding;
  if (how.saturate) value.row = SIM_DO(decoder, value.wide ? SIM_SATURATE_F64 : SIM_SATURATE_F32, value.row);
  if (how.relu) value.row = SIM_DO(decoder, value.wide ? SIM_RELU_F64 : SIM_RELU_F32, value.row);
  if (how.to.bits == 64) return as_double(decoder, value);
  if (!how.to.format) {
    if (!value.wide) return value.row;
    sim_row result = SIM_DO(decoder, SIM_F64_TO_F32, value.row);
    sim_round_last(decoder, rounding);
    return how.flush ? SIM_DO(decoder, SIM_FLUSH, result) : result;
  }
  if (how.to.format <= SIM_BF16 && !value.wide && rounding == SIM_NEAREST && !how.finite)
    return sim_pack_float(decoder, value.row, how.to.format);
  sim_row exact = as_double(decoder, value), format = SIM_NUMBER(decoder, how.to.format);
  sim_row mode = SIM_NUMBER(decoder, rounding), finite = SIM_NUMBER(decoder, how.finite);
  sim_row result = SIM_DO(decoder, SIM_F64_TO_FORMAT, exact, format, mode, finite);
  return how.to.format == SIM_TF32 ? SIM_DO(decoder, SIM_SHIFT_LEFT32, result, SIM_NUMBER(decoder, 13)) : result;
}

// The first of two sources goes to the upper half.
static sim_row convert_pair(sim_decoder *decoder, conversion how) {
  sim_require_target(decoder, 80);
  sim_row halves[2];
  for (int part = 0; part < 2; part++) {
    sim_row source = sim_source(decoder, how.from.pair ? 1 : 2 - part, how.from);
    halves[part] = real_to_float(decoder, how, read_real(decoder, how, source, part));
  }
  return SIM_DO(decoder, how.to.bits == 32 ? SIM_JOIN_HALVES : SIM_JOIN_BYTES, halves[0], halves[1]);
}

static conversion take_conversion(sim_decoder *decoder) {
  conversion how = {.to = sim_take_type(decoder)};
  how.from = sim_take_type(decoder);
  if (how.to.kind == SIM_FLOAT)
    how.rounding = sim_take_one(decoder, how.to.format == SIM_TF32 ? ".rn .rz .rm .rp .rna" : ".rn .rz .rm .rp");
  how.to_integral = how.from.kind == SIM_FLOAT ? sim_take_one(decoder, ".rni .rzi .rmi .rpi") : -1;
  how.flush = sim_take(decoder, ".ftz");
  how.saturate = sim_take(decoder, ".sat");
  how.finite = how.to.format && sim_take(decoder, ".satfinite");
  how.relu = how.to.format && sim_take(decoder, ".relu");
  bool to_f8 = how.to.format == SIM_E4M3 || how.to.format == SIM_E5M2;
  bool narrows = how.to.kind == SIM_FLOAT && how.to.bits >> how.to.pair < how.from.bits >> how.from.pair;
  if ((to_f8 && !how.finite) || (narrows && how.rounding < 0) || (how.from.pair && !how.to.pair)) sim_unknown(decoder);
  bool with_single = (how.to.kind == SIM_FLOAT && how.to.bits == 32 && !how.to.format) ||
                     (how.from.kind == SIM_FLOAT && how.from.bits == 32 && !how.from.format);
  if ((how.to.format == SIM_BF16 || how.from.format == SIM_BF16) && !with_single) sim_require_target(decoder, 90);
  if (how.to.format == SIM_TF32) {
    if (!with_single || how.rounding < 0 || how.rounding == SIM_DOWN || how.rounding == SIM_UP) sim_unknown(decoder);
    if (how.rounding != SIM_NEAREST_AWAY) sim_require_target(decoder, 90);
  }
  return how;
}

void sim_decode_convert(sim_decoder *decoder, int variant) {
  (void)variant;
  conversion how = take_conversion(decoder);
  sim_row result;
  if (how.to.pair) {
    result = convert_pair(decoder, how);
  } else if (how.to.kind != SIM_FLOAT && how.from.kind != SIM_FLOAT) {
    result = integer_to_integer(decoder, how, sim_extend(decoder, sim_source(decoder, 1, how.from), how.from));
  } else {
    real value = read_real(decoder, how, sim_source(decoder, 1, how.from), 0);
    result = how.to.kind == SIM_FLOAT ? real_to_float(decoder, how, value) : real_to_integer(decoder, how, value);
  }
  sim_result(decoder, result, how.to);
}
