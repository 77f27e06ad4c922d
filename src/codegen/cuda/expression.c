// One lane of an op, as a CUDA C expression with the meaning that ir/ops.h gives it.
#include "codegen/cuda/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *float_constant(cinn_context *context, cinn_type type, double value) {
  bool single = type == CINN_TYPE_F32;
  if (!isfinite(value))
    return cinn_format(context, "%s__int_as_float(%s)", single ? "" : "(f64)",
                       isnan(value) ? "0x7fffffff"
                       : value > 0  ? "0x7f800000"
                                    : "0xff800000");
  char digits[40];
  snprintf(digits, sizeof digits, single ? "%.9g" : "%.17g", value);
  char *point = digits + strspn(digits, "-0123456789");
  if (*point && *point != 'e') { // the host program's locale may spell it otherwise
    const char *fraction = point + strcspn(point, "0123456789");
    memmove(point + 1, fraction, strlen(fraction) + 1);
    *point = '.';
  }
  return cinn_format(context, signbit(value) ? "(%s%s%s)" : "%s%s%s", digits, *point ? "" : ".0", single ? "f" : "");
}

const char *cinn_cuda_constant(cinn_context *context, cinn_type type, cinn_scalar value) {
  if (type == CINN_TYPE_BOOL) return value.integer ? "true" : "false";
  if (cinn_is_float(type)) return float_constant(context, type, value.real);
  if (type == CINN_TYPE_U64) return cinn_format(context, "%" PRIu64 "ull", (uint64_t)value.integer);
  const char *suffix = type == CINN_TYPE_I64 ? "ll" : type == CINN_TYPE_U32 ? "u" : "";
  if (cinn_type_bytes(type) < 4) return cinn_format(context, "((%s)%" PRId64 ")", cinn_type_name(type), value.integer);
  if (value.integer < 0 && value.integer == cinn_scalar_lowest(type).integer)
    return cinn_format(context, "(%" PRId64 "%s - 1)", value.integer + 1, suffix);
  return cinn_format(context, value.integer < 0 ? "(%" PRId64 "%s)" : "%" PRId64 "%s", value.integer, suffix);
}

static const char *call(cinn_cuda_writer *writer, const char *helper, const char *const *x) {
  helper = cinn_cuda_helper(writer, helper);
  return x[1] ? cinn_format(writer->context, "%s(%s, %s)", helper, x[0], x[1])
              : cinn_format(writer->context, "%s(%s)", helper, x[0]);
}

static const char *cast(cinn_cuda_writer *writer, cinn_type from, cinn_type to, const char *x) {
  cinn_context *context = writer->context;
  if (from == to) return x;
  if (cinn_is_narrow_float(from))
    return call(writer, cinn_format(context, "from_%s", cinn_type_name(from)), (const char *[]){x, NULL});
  if (cinn_is_narrow_float(to))
    return call(writer, cinn_format(context, "to_%s", cinn_type_name(to)), (const char *[]){x, NULL});
  if (to == CINN_TYPE_BOOL) return cinn_format(context, "(%s != 0)", x);
  if (cinn_is_float(from) && !cinn_is_float(to))
    return cinn_format(context, "%s<%s>(%s)", cinn_cuda_helper(writer, "saturate_to"), cinn_type_name(to), x);
  return cinn_format(context, "(%s)%s", cinn_type_name(to), x);
}

static const char *bitcast(cinn_context *context, cinn_type from, cinn_type to, const char *x) {
  const char *how = from == CINN_TYPE_F32   ? "__float_as_uint"
                    : from == CINN_TYPE_F64 ? "__double_as_longlong"
                    : to == CINN_TYPE_F32   ? "__uint_as_float"
                    : to == CINN_TYPE_F64   ? "__longlong_as_double"
                                            : "";
  return cinn_format(context, "(%s)%s(%s)", cinn_type_name(to), how, x);
}

static const char *const operators[CINN_OP_COUNT] = {
    [CINN_OP_ADD] = "+",          [CINN_OP_SUB] = "-",  [CINN_OP_MUL] = "*",         [CINN_OP_DIV] = "/",
    [CINN_OP_AND] = "&",          [CINN_OP_OR] = "|",   [CINN_OP_XOR] = "^",         [CINN_OP_EQUAL] = "==",
    [CINN_OP_NOT_EQUAL] = "!=",   [CINN_OP_LESS] = "<", [CINN_OP_LESS_EQUAL] = "<=", [CINN_OP_SHIFT_LEFT] = "<<",
    [CINN_OP_SHIFT_RIGHT] = ">>",
};

static const char *infix(cinn_context *context, cinn_op op, const char *const *x) {
  return cinn_format(context, "(%s %s %s)", x[0], operators[op], x[1]);
}

static const char *float_op(cinn_cuda_writer *writer, const cinn_instruction *instruction, const char *const *x) {
  cinn_context *context = writer->context;
  cinn_op op = instruction->op;
  const char *suffix = instruction->type == CINN_TYPE_F32 ? "f" : "";
  if (instruction->approximate && op == CINN_OP_EXP) return call(writer, "fast_exp", x);
  if (instruction->approximate && op == CINN_OP_DIV) return call(writer, "fast_divide", x);
  if (instruction->approximate && op == CINN_OP_SQRT) return call(writer, "fast_sqrt", x);
  if (!instruction->approximate && op == CINN_OP_RSQRT) return cinn_format(context, "(1 / ::sqrt%s(%s))", suffix, x[0]);
  if (!instruction->approximate && op == CINN_OP_MUL) // which NVRTC never contracts
    return cinn_format(context, "__%cmul_rn(%s, %s)", *suffix ? 'f' : 'd', x[0], x[1]);
  if (operators[op]) return infix(context, op, x);
  if (op == CINN_OP_NEG) return cinn_format(context, "(-%s)", x[0]);
  if (op == CINN_OP_MOD) return call(writer, "float_remainder", x);
  if (op == CINN_OP_MIN || op == CINN_OP_MAX) return call(writer, op == CINN_OP_MIN ? "smaller" : "larger", x);
  const char *name = op == CINN_OP_ABS     ? "fabs"
                     : op == CINN_OP_ROUND ? "rint"
                                           : cinn_ops[op].name; // the others are C's
  return cinn_format(context, "::%s%s(%s%s%s)", name, suffix, x[0], x[1] ? ", " : "", x[1] ? x[1] : "");
}

static const char *integer_op(cinn_cuda_writer *writer, const cinn_instruction *instruction, const char *const *x) {
  static const char *const helpers[CINN_OP_COUNT] = {
      [CINN_OP_TRUNC_DIV] = "trunc_divide",  [CINN_OP_FLOOR_DIV] = "floor_divide", [CINN_OP_FMOD] = "trunc_remainder",
      [CINN_OP_MOD] = "floor_remainder",     [CINN_OP_POW] = "integer_power",      [CINN_OP_SHIFT_LEFT] = "shift_left",
      [CINN_OP_SHIFT_RIGHT] = "shift_right",
  };
  cinn_context *context = writer->context;
  cinn_op op = instruction->op;
  const char *type = cinn_type_name(instruction->type),
             *wraps = cinn_type_bytes(instruction->type) == 8 ? "u64" : "u32";
  if (instruction->is_index && operators[op]) return infix(context, op, x);
  if (helpers[op]) return call(writer, helpers[op], x);
  switch (op) {
  case CINN_OP_MIN:
  case CINN_OP_MAX:
    return cinn_format(context, "(%s)::%s(%s, %s)", type, op == CINN_OP_MIN ? "min" : "max", x[0], x[1]);
  case CINN_OP_NEG: return cinn_format(context, "(%s)(0 - (%s)%s)", type, wraps, x[0]);
  case CINN_OP_NOT: return cinn_format(context, "(%s)~%s", type, x[0]);
  case CINN_OP_ABS:
    return cinn_is_signed(instruction->type)
               ? cinn_format(context, "(%s)(%s < 0 ? 0 - (%s)%s : %s)", type, x[0], wraps, x[0], x[0])
               : x[0];
  default: return cinn_format(context, "(%s)((%s)%s %s (%s)%s)", type, wraps, x[0], operators[op], wraps, x[1]);
  }
}

static const char *boolean_op(cinn_context *context, cinn_op op, const char *const *x) {
  if (op == CINN_OP_NOT) return cinn_format(context, "!%s", x[0]);
  return cinn_format(context, "(%s %s %s)", x[0],
                     op == CINN_OP_XOR                        ? "!="
                     : op == CINN_OP_AND || op == CINN_OP_MIN ? "&&"
                                                              : "||",
                     x[1]);
}

const char *cinn_cuda_op(cinn_cuda_writer *writer, const cinn_instruction *instruction, const char *const *x) {
  cinn_context *context = writer->context;
  cinn_type from = instruction->operands[0]->type, type = instruction->type;
  if (instruction->op == CINN_OP_SELECT) return cinn_format(context, "(%s ? %s : %s)", x[0], x[1], x[2]);
  if (instruction->op == CINN_OP_CAST) return cast(writer, from, type, x[0]);
  if (instruction->op == CINN_OP_BITCAST) return bitcast(context, from, type, x[0]);
  if (cinn_op_has(instruction->op, CINN_OP_COMPARES)) return infix(context, instruction->op, x);
  if (type == CINN_TYPE_BOOL) return boolean_op(context, instruction->op, x);
  return (cinn_is_float(type) ? float_op : integer_op)(writer, instruction, x);
}
