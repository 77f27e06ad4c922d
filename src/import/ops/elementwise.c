// Arithmetic, comparisons, logic and casts.
#include "import/ops/shorthand.h"

#include <float.h>

static cinn_node *unary(cinn_onnx_call *call) { return cinn_unary(call->graph, call->variant, call->inputs[0]); }

// Also the ops of any number of inputs.
static cinn_node *binary(cinn_onnx_call *call) {
  cinn_node *result = call->inputs[0];
  for (int k = 1; k < call->input_count; k++) result = cinn_binary(call->graph, call->variant, result, call->inputs[k]);
  return result;
}

static cinn_node *mirrored(cinn_onnx_call *call) {
  return cinn_binary(call->graph, call->variant, call->inputs[1], call->inputs[0]);
}

static cinn_node *total_of(const cinn_onnx_call *call) {
  cinn_node *total = with_headroom(call->graph, call->inputs[0]);
  for (int k = 1; k < call->input_count; k++) {
    require_one_type(call, call->inputs[0], call->inputs[k]);
    total = add(call->graph, total, with_headroom(call->graph, call->inputs[k]));
  }
  return total;
}

static cinn_node *sum(cinn_onnx_call *call) { return cinn_convert(call->graph, total_of(call), call->inputs[0]->type); }

static cinn_node *mean(cinn_onnx_call *call) {
  return cinn_convert(call->graph, divide_number(call->graph, total_of(call), call->input_count),
                      call->inputs[0]->type);
}

static cinn_node *quotient(cinn_onnx_call *call) {
  cinn_op op = cinn_is_float(call->inputs[0]->type) ? CINN_OP_DIV : CINN_OP_TRUNC_DIV;
  return cinn_binary(call->graph, op, call->inputs[0], call->inputs[1]);
}

static cinn_node *mod(cinn_onnx_call *call) {
  cinn_op op = cinn_onnx_int(call, "fmod", 0) ? CINN_OP_FMOD : CINN_OP_MOD;
  return cinn_binary(call->graph, op, call->inputs[0], call->inputs[1]);
}

static cinn_node *power(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], *exponent = call->inputs[1];
  if (x->type == exponent->type) return cinn_power(graph, x, exponent);
  cinn_type type = cinn_is_float(x->type)          ? cinn_compute_type(x->type)
                   : cinn_is_float(exponent->type) ? CINN_TYPE_F64
                                                   : CINN_TYPE_I64;
  exponent = cinn_fold_to_node(call->folder, cinn_convert(graph, exponent, type));
  return cinn_convert(graph, cinn_power(graph, cinn_convert(graph, x, type), exponent), x->type);
}

static cinn_node *shift(cinn_onnx_call *call) {
  cinn_onnx_need(call, "direction", CINN_ONNX_STRING);
  cinn_op op = cinn_onnx_choice(call, "direction", "LEFT RIGHT") ? CINN_OP_SHIFT_RIGHT : CINN_OP_SHIFT_LEFT;
  return cinn_binary(call->graph, op, call->inputs[0], call->inputs[1]);
}

static cinn_node *reciprocal(cinn_onnx_call *call) { return cinn_reciprocal(call->graph, call->inputs[0]); }
static cinn_node *sign(cinn_onnx_call *call) { return cinn_sign(call->graph, call->inputs[0]); }
static cinn_node *is_nan(cinn_onnx_call *call) { return cinn_isnan(call->graph, call->inputs[0]); }

static cinn_node *error_function(cinn_onnx_call *call) {
  return cinn_unary(call->graph, CINN_OP_ERF, cinn_onnx_floats(call, call->inputs[0]));
}

static cinn_node *is_inf(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = widen(graph, cinn_onnx_floats(call, call->inputs[0]));
  bool positive = cinn_onnx_int(call, "detect_positive", 1), negative = cinn_onnx_int(call, "detect_negative", 1);
  if (positive && negative) return cinn_isinf(graph, x);
  return equal_number(graph, x, positive ? INFINITY : negative ? -INFINITY : NAN);
}

static cinn_node *where(cinn_onnx_call *call) {
  return cinn_select(call->graph, call->inputs[0], call->inputs[1], call->inputs[2]);
}

// Only the attributes of old opsets have defaults, which make infinities finite.
static cinn_node *clip_bound(cinn_onnx_call *call, const char *name, int input, float otherwise) {
  if (call->opset >= 11 && !cinn_onnx_find(call, name, CINN_ONNX_FLOAT)) return cinn_onnx_scalar(call, input);
  return cinn_number(call->graph, call->inputs[0], cinn_onnx_float(call, name, otherwise));
}

static cinn_node *clip(cinn_onnx_call *call) {
  cinn_node *low = clip_bound(call, "min", 1, -FLT_MAX), *high = clip_bound(call, "max", 2, FLT_MAX);
  return cinn_clip(call->graph, call->inputs[0], low, high);
}

// Sizes round to powers of two, by default upwards.
static cinn_node *cast_to_power(cinn_onnx_call *call) {
  static const int32_t added[] = {(1 << 23) - 1, 0, 1 << 22};
  cinn_graph *graph = call->graph;
  cinn_node *size = cinn_unary(graph, CINN_OP_ABS, cinn_convert(graph, call->inputs[0], CINN_TYPE_F32));
  cinn_node *bits = add_number(graph, cinn_bitcast(graph, size, CINN_TYPE_U32),
                               added[cinn_onnx_choice(call, "round_mode", "up down nearest")]);
  cinn_node *code = cinn_binary(graph, CINN_OP_SHIFT_RIGHT, bits, cinn_number(graph, bits, 23));
  code = minimum_number(graph, zero_unless(graph, less(graph, cinn_number(graph, size, 0x1p-127), size), code),
                        cinn_onnx_int(call, "saturate", 1) ? 254 : 255);
  code = cinn_select(graph, equal(graph, size, size), code, cinn_number(graph, code, 255));
  return cinn_bitcast(graph, cinn_cast(graph, code, CINN_TYPE_U8), CINN_TYPE_F8E8M0);
}

static cinn_node *cast_to(cinn_onnx_call *call, cinn_type type) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0];
  bool is_f8 = type == CINN_TYPE_F8E4M3 || type == CINN_TYPE_F8E5M2;
  if (x->type == type && (is_f8 || !cinn_is_narrow_float(type))) return x;
  if (type == CINN_TYPE_F8E8M0) return cast_to_power(call);
  if (cinn_is_nibble(type) && cinn_is_integer(type) && cinn_is_float(x->type))
    x = cinn_cast(graph, x, CINN_TYPE_I32); // which wraps
  cinn_node *result = cinn_cast(graph, x, type);
  if (!is_f8 || cinn_onnx_int(call, "saturate", 1)) return result;
  // In both kinds, what overflow gives (NaN, or an infinity) has the code after that of the largest number.
  cinn_node *magnitude = cinn_unary(graph, CINN_OP_ABS, cinn_convert(graph, x, CINN_TYPE_F32));
  cinn_node *overflows = type == CINN_TYPE_F8E4M3 ? less(graph, cinn_number(graph, magnitude, 464), magnitude)
                                                  : at_most(graph, cinn_number(graph, magnitude, 61440), magnitude);
  cinn_node *code = add(graph, cinn_bitcast(graph, result, CINN_TYPE_U8), cinn_cast(graph, overflows, CINN_TYPE_U8));
  return cinn_bitcast(graph, code, type);
}

static cinn_type target_type(const cinn_onnx_call *call) {
  return cinn_onnx_type(call->graph->context, call->node->at, cinn_onnx_need(call, "to", CINN_ONNX_INT)->integer);
}

static cinn_node *cast(cinn_onnx_call *call) { return cast_to(call, target_type(call)); }
static cinn_node *cast_like(cinn_onnx_call *call) { return cast_to(call, call->inputs[1]->type); }

static cinn_node *bit_cast(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  cinn_type type = target_type(call);
  if (type == CINN_TYPE_BOOL)
    return cinn_cast(call->graph, x->type == type ? x : cinn_bitcast(call->graph, x, CINN_TYPE_U8), type);
  return cinn_bitcast(call->graph, x->type == CINN_TYPE_BOOL ? cinn_cast(call->graph, x, CINN_TYPE_U8) : x, type);
}

static const cinn_onnx_op ops[] = {
    {"Abs", 6, 1, 1, 1, unary, CINN_OP_ABS, ""},
    {"Acos", 7, 1, 1, 1, unary, CINN_OP_ACOS, ""},
    {"Acosh", 9, 1, 1, 1, unary, CINN_OP_ACOSH, ""},
    {"Add", 7, 2, 2, 1, binary, CINN_OP_ADD, ""},
    {"And", 7, 2, 2, 1, binary, CINN_OP_AND, ""},
    {"Asin", 7, 1, 1, 1, unary, CINN_OP_ASIN, ""},
    {"Asinh", 9, 1, 1, 1, unary, CINN_OP_ASINH, ""},
    {"Atan", 7, 1, 1, 1, unary, CINN_OP_ATAN, ""},
    {"Atanh", 9, 1, 1, 1, unary, CINN_OP_ATANH, ""},
    {"BitCast", 26, 1, 1, 1, bit_cast, 0, "to"},
    {"BitShift", 11, 2, 2, 1, shift, 0, "direction"},
    {"BitwiseAnd", 18, 2, 2, 1, binary, CINN_OP_AND, ""},
    {"BitwiseNot", 18, 1, 1, 1, unary, CINN_OP_NOT, ""},
    {"BitwiseOr", 18, 2, 2, 1, binary, CINN_OP_OR, ""},
    {"BitwiseXor", 18, 2, 2, 1, binary, CINN_OP_XOR, ""},
    // round_mode applies only to a type that cinn lacks.
    {"Cast", 6, 1, 1, 1, cast, 0, "to saturate round_mode"},
    {"CastLike", 15, 2, 2, 1, cast_like, 0, "saturate round_mode"},
    {"Ceil", 6, 1, 1, 1, unary, CINN_OP_CEIL, ""},
    {"Clip", 6, 1, 3, 1, clip, 0, "min max"},
    {"Cos", 7, 1, 1, 1, unary, CINN_OP_COS, ""},
    {"Cosh", 9, 1, 1, 1, unary, CINN_OP_COSH, ""},
    {"Div", 7, 2, 2, 1, quotient, 0, ""},
    {"Equal", 7, 2, 2, 1, binary, CINN_OP_EQUAL, ""},
    {"Erf", 9, 1, 1, 1, error_function, 0, ""},
    {"Exp", 6, 1, 1, 1, unary, CINN_OP_EXP, ""},
    {"Expm1", 29, 1, 1, 1, unary, CINN_OP_EXPM1, ""},
    {"Floor", 6, 1, 1, 1, unary, CINN_OP_FLOOR, ""},
    {"Greater", 7, 2, 2, 1, mirrored, CINN_OP_LESS, ""},
    {"GreaterOrEqual", 12, 2, 2, 1, mirrored, CINN_OP_LESS_EQUAL, ""},
    {"IsInf", 10, 1, 1, 1, is_inf, 0, "detect_negative detect_positive"},
    {"IsNaN", 9, 1, 1, 1, is_nan, 0, ""},
    {"Less", 7, 2, 2, 1, binary, CINN_OP_LESS, ""},
    {"LessOrEqual", 12, 2, 2, 1, binary, CINN_OP_LESS_EQUAL, ""},
    {"Log", 6, 1, 1, 1, unary, CINN_OP_LOG, ""},
    {"Log1p", 29, 1, 1, 1, unary, CINN_OP_LOG1P, ""},
    {"Max", 6, 1, MANY, 1, binary, CINN_OP_MAX, ""},
    {"Mean", 6, 1, MANY, 1, mean, 0, ""},
    {"Min", 6, 1, MANY, 1, binary, CINN_OP_MIN, ""},
    {"Mod", 10, 2, 2, 1, mod, 0, "fmod"},
    {"Mul", 7, 2, 2, 1, binary, CINN_OP_MUL, ""},
    {"Neg", 6, 1, 1, 1, unary, CINN_OP_NEG, ""},
    {"Not", 1, 1, 1, 1, unary, CINN_OP_NOT, ""},
    {"Or", 7, 2, 2, 1, binary, CINN_OP_OR, ""},
    {"Pow", 7, 2, 2, 1, power, 0, ""},
    {"Reciprocal", 6, 1, 1, 1, reciprocal, 0, ""},
    {"Round", 11, 1, 1, 1, unary, CINN_OP_ROUND, ""},
    {"Sign", 9, 1, 1, 1, sign, 0, ""},
    {"Sin", 7, 1, 1, 1, unary, CINN_OP_SIN, ""},
    {"Sinh", 9, 1, 1, 1, unary, CINN_OP_SINH, ""},
    {"Sqrt", 6, 1, 1, 1, unary, CINN_OP_SQRT, ""},
    {"Sub", 7, 2, 2, 1, binary, CINN_OP_SUB, ""},
    {"Sum", 6, 1, MANY, 1, sum, 0, ""},
    {"Tan", 7, 1, 1, 1, unary, CINN_OP_TAN, ""},
    {"Tanh", 6, 1, 1, 1, unary, CINN_OP_TANH, ""},
    {"Where", 9, 3, 3, 1, where, 0, ""},
    {"Xor", 7, 2, 2, 1, binary, CINN_OP_XOR, ""},
};
FAMILY(elementwise, "Elementwise");
