"""Elementwise ops, with PyTorch's type promotion."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import torch
from torch.fx import Node

from .faults import Fault
from .lowering import NARROW, TYPES, Op, Operand, convert, dtype_of, lowers, prims, rounded, shape_of, value_of, wide
from .sizes import Unsupported, equal

SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh cos cosh erf exp exp2 expm1 hypot log log10 log1p log2
    logaddexp maximum minimum reciprocal relu rsqrt sigmoid silu sin sinh sqrt tan tanh"""

# The operands are converted to the result's type.
FORMULAS = {name: f"{name}({{all}})" for name in SAME_NAME.split()} | {
    "neg": "-{0}",
    "mul.Tensor mul.Scalar": "{0} * {1}",
    "div.Tensor div.Scalar": "{0} / {1}",
    "pow.Tensor_Tensor pow.Scalar": "pow({0}, {1})",
    "copysign.Tensor": "copysign({0}, {1})",
    "fmax": "where(isnan({0}), {1}, where(isnan({1}), {0}, maximum({0}, {1})))",
    "fmin": "where(isnan({0}), {1}, where(isnan({1}), {0}, minimum({0}, {1})))",
    "clamp_min clamp_min.Tensor": "maximum({0}, {1})",
    "clamp_max clamp_max.Tensor": "minimum({0}, {1})",
    "bitwise_and.Tensor bitwise_and.Scalar": "{0} & {1}",
    "bitwise_or.Tensor bitwise_or.Scalar": "{0} | {1}",
    "bitwise_xor.Tensor bitwise_xor.Scalar": "{0} ^ {1}",
    "bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar": "{0} << {1}",
    "bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar": "{0} >> {1}",
    "tanh_backward": "{0} * (1 - {1} * {1})",
    "sigmoid_backward": "{0} * (1 - {1}) * {1}",
    "silu_backward": "{0} * sigmoid({1}) * (1 + {1} * (1 - sigmoid({1})))",
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def computing_type(dtype: torch.dtype, operands: tuple[Operand, ...]) -> torch.dtype:
    """cinn computes 16-bit floats in f32, as PyTorch does. Only a scalar that they would round needs more."""
    if dtype == torch.bool:
        return torch.int32

    def would_round(operand: Operand) -> bool:
        if isinstance(operand, Node):
            return not shape_of(operand) and dtype_of(operand) != dtype
        return bool(abs(operand) > torch.finfo(dtype).max)

    return torch.float32 if dtype in NARROW and any(map(would_round, operands)) else dtype


def apply(formula: str, op: Op, *operands: Operand) -> str:
    dtype = computing_type(op.dtype, operands)
    texts = [op.read(operand, dtype) for operand in operands]
    return convert(formula.format(*texts, all=", ".join(texts), type=TYPES[dtype]), dtype, op.dtype)


def common_type(*operands: Operand) -> torch.dtype:
    """As torch.result_type: tensors with axes decide, then those without, then numbers, unless of a higher kind."""

    def kind(dtype: torch.dtype) -> int:
        return 2 if dtype.is_floating_point else int(dtype != torch.bool)

    ranks: list[list[torch.dtype]] = [[], [], []]
    for operand in operands:
        dtype = dtype_of(operand)
        if dtype not in TYPES:
            raise Unsupported(f"the backend does not take {dtype}")
        if isinstance(value_of(operand), torch.Tensor):
            ranks[0 if shape_of(operand) else 1].append(dtype)
        else:
            ranks[2].append(torch.get_default_dtype() if dtype.is_floating_point else dtype)
    return max((reduce(torch.promote_types, dtypes) for dtypes in ranks if dtypes), key=kind)


def compare(sign: str, op: Op, left: Operand, right: Operand) -> str:
    return f" {sign} ".join(op.read_rounded(operand, common_type(left, right)) for operand in (left, right))


def logical(name: str, op: Op, *operands: Operand) -> str:
    return f"{name}({', '.join(op.read(operand, torch.bool) for operand in operands)})"


def rounding(name: str, op: Op, x: Node) -> str:
    return f"{name}({op.read_rounded(x)})" if op.dtype.is_floating_point else op.read(x)


def classify(name: str, op: Op, x: Node) -> str:
    return f"{name}({op.read_rounded(x, torch.uint8 if dtype_of(x) == torch.bool else None)})"


for _names, _formula in FORMULAS.items():
    lowers(_names)(partial(apply, _formula))
for _name, _sign in COMPARISONS.items():
    lowers(f"{_name}.Tensor {_name}.Scalar")(partial(compare, _sign))
for _name in ("logical_and", "logical_or", "logical_xor", "logical_not"):
    lowers(_name)(partial(logical, _name))
for _name in ("floor", "ceil", "trunc", "round"):
    lowers(_name)(partial(rounding, _name))
for _name in ("isnan", "isinf", "signbit"):
    lowers(_name)(partial(classify, _name))


def _scaled(sign: str, op: Op, left: Operand, right: Operand, alpha: Operand) -> str:
    if not isinstance(alpha, Node) and alpha == 1:
        return apply(f"{{0}} {sign} {{1}}", op, left, right)
    return apply(f"{{0}} {sign} {{1}} * {{2}}", op, left, right, alpha)


@lowers("add.Tensor add.Scalar")
def add(op: Op, left: Operand, right: Operand, alpha: Operand = 1) -> str:
    return _scaled("+", op, left, right, alpha)


@lowers("sub.Tensor sub.Scalar")
def subtract(op: Op, left: Operand, right: Operand, alpha: Operand = 1) -> str:
    return _scaled("-", op, left, right, alpha)


@lowers("rsub.Tensor rsub.Scalar")
def subtract_from(op: Op, left: Operand, right: Operand, alpha: Operand = 1) -> str:
    return _scaled("-", op, right, left, alpha)


@lowers("sign")
def sign(op: Op, x: Node) -> str:
    if op.dtype == torch.bool:
        return op.read(x)
    v, dtype = op.let(op.read_rounded(x)), TYPES[op.dtype]
    return f"cast({v} > 0, {dtype}) - cast({v} < 0, {dtype})"


def _divisor(op: Op, right: Operand) -> str:
    """PyTorch's CPU kernels refuse an integer 0, and its GPU kernels do not look."""
    text = op.read_rounded(right, op.dtype)
    if op.dtype.is_floating_point or not op.out.is_cpu or not isinstance(right, Node):
        return text
    text = op.let(text)
    return f"({text} + {convert(Fault.DIVISION.zero_unless(f'{text} == 0'), torch.int64, op.dtype)})"


def remainder(name: str, op: Op, left: Operand, right: Operand) -> str:
    return f"{name}({op.read_rounded(left, op.dtype)}, {_divisor(op, right)})"


lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(partial(remainder, "remainder"))
lowers("fmod.Tensor fmod.Scalar")(partial(remainder, "fmod"))


@lowers("floor_divide")
def floor_divide(op: Op, left: Operand, right: Operand) -> str:
    return divide(op, left, right, "floor")


@lowers("div.Tensor_mode")
def divide(op: Op, left: Operand, right: Operand, rounding_mode: str | None = None) -> str:
    if rounding_mode is None:
        return apply("{0} / {1}", op, left, right)
    dividend = op.read_rounded(left, op.dtype)
    if not op.dtype.is_floating_point:
        return f"{rounding_mode}_divide({dividend}, {_divisor(op, right)})"
    # Unlike a remainder's, a divisor of one element is not rounded to 16 bits, nor is the quotient by it.
    dtype = wide(op.dtype) if all(equal(size, 1) for size in shape_of(right)) else op.dtype
    dividend, divisor = convert(dividend, op.dtype, dtype), op.read_rounded(right, dtype)
    if rounding_mode == "floor":
        return convert(f"floor_divide({dividend}, {divisor})", dtype, op.dtype)
    return convert(f"trunc({rounded(f'{dividend} / {divisor}', dtype)})", dtype, op.dtype)


@lowers("pow.Tensor_Scalar")
def power(op: Op, x: Node, exponent: Operand) -> str:
    roots = {0.5: "sqrt({0})", -0.5: "rsqrt({0})", -2: "1 / ({0} * {0})"} if op.dtype.is_floating_point else {}
    return apply(roots[exponent], op, x) if exponent in roots else apply("pow({0}, {1})", op, x, exponent)


@lowers("bitwise_not")
def invert(op: Op, x: Node) -> str:
    return f"~{op.read(x)}"


@lowers("clamp clamp.Tensor hardtanh")
def clamp(op: Op, x: Node, *limits: Operand) -> str:
    defaults = (-1, 1) if op.node.target is torch.ops.aten.hardtanh.default else (None, None)
    low, high = limits + defaults[len(limits) :]
    if low is None:
        return apply("minimum({0}, {1})", op, x, high)
    return apply("maximum({0}, {1})", op, x, low) if high is None else apply("clip({all})", op, x, low, high)


@lowers("where.self")
def where(op: Op, condition: Node, yes: Operand, no: Operand) -> str:
    return f"where({op.read(condition, torch.bool)}, {op.read(yes, op.dtype)}, {op.read(no, op.dtype)})"


@lowers("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(op: Op, x: Node, mask: Node, value: Operand) -> str:
    return where(op, mask, value, x)


@lowers("gelu")
def gelu(op: Op, x: Node, approximate: str = "none") -> str:
    return f'gelu({op.read(x)}, "{"tanh" if approximate == "tanh" else "none"}")'


@lowers("gelu_backward")
def gelu_backward(op: Op, grad: Node, x: Node, approximate: str = "none") -> str:
    v = op.read(x, op.dtype)
    if approximate == "tanh":
        curve = op.let(f"tanh(sqrt(2 / pi) * ({v} + 0.044715 * {v} * {v} * {v}))")
        slope = f"0.5 * (1 - {curve} * {curve}) * sqrt(2 / pi) * (1 + 3 * 0.044715 * {v} * {v})"
    else:
        curve, slope = f"erf({v} * sqrt(0.5))", f"exp(-0.5 * {v} * {v}) * sqrt(0.5 / pi)"
    return f"{op.read(grad, op.dtype)} * (0.5 * (1 + {curve}) + {v} * {slope})"


@lowers("leaky_relu")
def leaky_relu(op: Op, x: Node, slope: Operand = 0.01) -> str:
    return apply("where({0} > 0, {0}, {0} * {1})", op, x, slope)


@lowers("elu")
def elu(op: Op, x: Node, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> str:
    return apply("where({0} > 0, {0}, {1} * expm1({0} * {3})) * {2}", op, x, alpha, scale, input_scale)


@lowers("_to_copy", prims.convert_element_type.default)
def to(op: Op, x: Node, dtype: torch.dtype | None = None, pin_memory: bool = False, **_: Any) -> str:
    if pin_memory:
        raise Unsupported("its result is pinned")
    return op.read(x, op.dtype)
