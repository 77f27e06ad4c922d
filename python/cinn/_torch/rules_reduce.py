"""Reductions, scans and normalizations. Those of 16-bit floats keep every statistic in f32."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from .lowering import (
    Op,
    Operand,
    Rule,
    axis_of,
    constant,
    convert,
    dtype_of,
    listed,
    lowers,
    rounded,
    shape_of,
    wide,
)
from .sizes import Unsupported

Dims = int | Sequence[int] | None


def _axes(x: Node, dims: Dims) -> list[int]:
    """No axes means all of them."""
    dims = [dims] if isinstance(dims, int) else dims
    return sorted(axis_of(x, dim) for dim in dims) if dims else list(range(max(len(shape_of(x)), 1)))


def _read(op: Op, x: Node, dtype: torch.dtype) -> str:
    return convert(op.read_axes(x, dtype), dtype, wide(dtype))


def _over(name: str, text: str, axes: Sequence[int]) -> str:
    return f"{name}({text}, axis={listed(axes)}, keepdims=true)"


def accumulate(name: str, op: Op, x: Node, dims: Dims = None, keepdim: bool = False, **_: Any) -> str:
    return op.finished(_over(name, _read(op, x, op.dtype), _axes(x, dims)))


def extreme(name: str, op: Op, x: Node, dims: Dims = None, keepdim: bool = False) -> str:
    return op.shaped(_over(name, op.read_axes(x), _axes(x, dims)))


def position(name: str, op: Op, x: Node, dim: int | None = None, keepdim: bool = False) -> str:
    axis = "" if dim is None else f", axis={axis_of(x, dim)}"
    return op.shaped(f"{name}({rounded(op.read_axes(x), dtype_of(x))}{axis})", len(op.outs) - 1)


def extreme_and_position(name: str, op: Op, x: Node, dim: int, keepdim: bool = False) -> list[str]:
    return [extreme(name, op, x, dim), position(f"arg{name}", op, x, dim)]


def truth(name: str, op: Op, x: Node, dims: Dims = None, keepdim: bool = False) -> str:
    text = op.read_axes(x, torch.bool)
    return op.finished(text if dims in ([], ()) else _over(name, text, _axes(x, dims)))


def along(name: str, op: Op, x: Node, dim: int, half_to_float: bool = False, **_: Any) -> str:
    return op.finished(f"{name}({_read(op, x, op.dtype)}, axis={axis_of(x, dim)})")


_ROWS: list[tuple[str, Rule, str]] = [
    ("sum sum.dim_IntList", accumulate, "sum"),
    ("prod prod.dim_int", accumulate, "prod"),
    ("mean mean.dim", accumulate, "mean"),
    ("logsumexp", accumulate, "logsumexp"),
    ("amax max", extreme, "max"),
    ("amin min", extreme, "min"),
    ("argmax", position, "argmax"),
    ("argmin", position, "argmin"),
    ("max.dim", extreme_and_position, "max"),
    ("min.dim", extreme_and_position, "min"),
    ("any any.dim any.dims", truth, "any"),
    ("all all.dim all.dims", truth, "all"),
    ("cumsum", along, "cumulative_sum"),
    ("cumprod", along, "cumulative_prod"),
    ("_softmax", along, "softmax"),
    ("_log_softmax", along, "log_softmax"),
]
for _names, _rule, _name in _ROWS:
    lowers(_names)(partial(_rule, _name))


@lowers("var.correction var_mean.correction")
def variance(op: Op, x: Node, dims: Dims = None, correction: Operand = None, keepdim: bool = False) -> str | list[str]:
    v, axes = op.let(_read(op, x, op.dtype)), _axes(x, dims)
    correction = 1.0 if correction is None else float(constant(correction, "correction"))
    spread = op.finished(f"var({v}, axis={listed(axes)}, correction={correction!r})")
    return spread if len(op.outs) == 1 else [spread, op.finished(_over("mean", v, axes), 1)]


@lowers("linalg_vector_norm")
def norm(op: Op, x: Node, order: Operand = 2, dims: Dims = None, keepdim: bool = False, **_: Any) -> str:
    v, axes, order = op.let(f"abs({_read(op, x, op.dtype)})"), _axes(x, dims), float(constant(order, "order"))
    if order in (float("inf"), float("-inf")):
        return op.finished(_over("max" if order > 0 else "min", v, axes))
    if order == 0:
        return op.finished(_over("sum", op.read_axes(x, torch.bool), axes))
    total = _over("sum", f"pow({v}, {order!r})", axes)
    return op.finished(f"sqrt({total})" if order == 2 else f"pow({total}, {1 / order!r})")


@lowers("_softmax_backward_data")
def softmax_backward(op: Op, grad: Node, output: Node, dim: int, input_dtype: torch.dtype) -> str:
    g, y = (op.let(_read(op, operand, dtype_of(grad))) for operand in (grad, output))
    return op.finished(f"{y} * ({g} - {_over('sum', f'{g} * {y}', _axes(grad, dim))})")


@lowers("_log_softmax_backward_data")
def log_softmax_backward(op: Op, grad: Node, output: Node, dim: int, input_dtype: torch.dtype) -> str:
    g, y = (op.let(_read(op, operand, dtype_of(grad))) for operand in (grad, output))
    return op.finished(f"{g} - exp({y}) * {_over('sum', g, _axes(grad, dim))}")


@lowers("native_layer_norm")
def layer_norm(op: Op, x: Node, shape: Sequence[Operand], weight: Operand, bias: Operand, eps: Operand) -> list[str]:
    rank, dtype = len(shape_of(x)), wide(op.dtype)
    v, axes = op.let(op.read(x, dtype)), range(rank - len(shape), rank)
    mean = op.let(_over("mean", v, axes))
    centred = op.let(f"{v} - {mean}")
    scale = op.let(f"rsqrt({_over('mean', f'{centred} * {centred}', axes)} + {op.read(eps, dtype)})")
    text = f"{centred} * {scale}"
    text += "" if weight is None else f" * {op.read(weight, dtype)}"
    text += "" if bias is None else f" + {op.read(bias, dtype)}"
    return [op.finished(part, result) for result, part in enumerate((text, mean, scale))]


def _in_order(op: Op, x: Node, dim: int, descending: bool) -> list[str]:
    """PyTorch takes NaN for the largest value, where cinn puts it last in either direction."""
    axis, values = axis_of(x, dim), op.let(rounded(op.read_axes(x), dtype_of(x)))
    if descending and op.dtype.is_floating_point:
        bits = "i64" if op.dtype == torch.float64 else "i32"
        size = f"bitcast(abs({convert(values, op.dtype, wide(op.dtype))}), {bits})"
        keys = f"where(isnan({values}), {2 ** (int(bits[1:]) - 1) - 1}, where({values} < 0, -{size}, {size}))"
    else:
        keys = values
    order = f"argsort({keys}, axis={axis}, descending={str(descending).lower()})"
    order = op.let(f"slice({order}, {axis}, 0, {op.size((op.out.shape or [1])[axis])})")
    return [op.shaped(f"take_along_axis({values}, {order}, {axis})"), op.shaped(order, 1)]


@lowers("sort sort.stable")
def sort(op: Op, x: Node, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[str]:
    return _in_order(op, x, dim, descending)


@lowers("topk")
def top_k(op: Op, x: Node, count: Operand, dim: int = -1, largest: bool = True, is_sorted: bool = True) -> list[str]:
    if not is_sorted or op.dtype not in (torch.float32, torch.float64):
        raise Unsupported("the order of its results, or of its many ties, is PyTorch's own")
    return _in_order(op, x, dim, largest)
