"""Views, new tensors, and ops that move elements by position. Sizes come from PyTorch's own inference."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from .lowering import TYPES, Op, Operand, aten, axis_of, constant, convert, listed, lowers, shape_of, value_of
from .sizes import Size, Unsupported, equal, expression, never_negative


@lowers("alias detach clone lift_fresh_copy")
def same(op: Op, x: Node, **_: Any) -> str:
    return op.read(x)


@lowers("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims")
def reshape(op: Op, x: Node, *_: Any) -> str:
    return op.shaped(op.read(x))


@lowers("expand")
def expand(op: Op, x: Node, *_: Any, implicit: bool = False) -> str:
    return op.broadcast(op.read(x))


@lowers("copy")
def copy(op: Op, x: Node, source: Operand, non_blocking: bool = False) -> str:
    return op.broadcast(op.read(source, op.dtype))


@lowers("copy_")
def store(op: Op, x: Node, source: Operand, non_blocking: bool = False) -> str:
    """The value to store. The region writes it."""
    op.read(x)
    return copy(op, x, source)


@lowers("permute")
def permute(op: Op, x: Node, dims: Sequence[int]) -> str:
    return f"permute_dims({op.read(x)}, {listed(axis_of(x, dim) for dim in dims)})"


@lowers("transpose.int t")
def transpose(op: Op, x: Node, first: int = 0, second: int = -1) -> str:
    return f"swapaxes({op.read(x)}, {axis_of(x, first)}, {axis_of(x, second)})" if shape_of(x) else op.read(x)


def _from_front(op: Op, x: Node, axis: int, index: Operand) -> str:
    """An index that counts from the end if it is negative."""
    value = value_of(0 if index is None else index)
    if isinstance(value, int):
        value = max(-(2**56), min(value, 2**56))  # larger than any size, and safe to add to one
    size, text = op.size(shape_of(x)[axis]), op.size(value)
    if never_negative(value):
        return text
    if expression(value).is_negative:
        return f"max({size} + {text}, 0)"
    return f"max({text} + {size} * min(max(-{text}, 0), 1), 0)"


def _start(op: Op, x: Node, axis: int, start: Operand, length: Size) -> str:
    """An argument may lie far outside the axis. The slice is then empty or whole, wherever it starts."""
    far = isinstance(start, Node) and not op.is_bounded(value_of(start))
    return _from_front(op, x, axis, 0 if far and (equal(length, 0) or equal(length, shape_of(x)[axis])) else start)


@lowers("slice.Tensor")
def slice_(op: Op, x: Node, dim: int = 0, start: Operand = None, end: Operand = None, step: Operand = 1) -> str:
    axis = axis_of(x, dim)
    first, length = _start(op, x, axis, start, op.out.shape[axis]), op.size(op.out.shape[axis])
    return f"slice({op.read(x)}, {axis}, {first}, {length}, {constant(step, 'step')})"


@lowers("select.int")
def select(op: Op, x: Node, dim: int, index: Operand) -> str:
    axis = axis_of(x, dim)
    return op.shaped(f"slice({op.read(x)}, {axis}, {_from_front(op, x, axis, index)}, 1)")


@lowers("split.Tensor split_with_sizes")
def split(op: Op, x: Node, sizes: Any, dim: int = 0) -> list[str]:
    axis, start, parts = axis_of(x, dim), expression(0), []
    for out in op.outs:
        parts.append(f"slice({op.read(x)}, {axis}, {op.size(start)}, {op.size(out.shape[axis])})")
        start += expression(out.shape[axis])
    return parts


@lowers("unbind.int")
def unbind(op: Op, x: Node, dim: int = 0) -> list[str]:
    return [select(op, x, dim, index) for index in range(len(op.outs))]


def along(text: str, axis: int, rank: int) -> str:
    """A vector, lined up with one axis."""
    return f"{text}[:{', None' * (rank - 1 - axis)}]"


def _replace(op: Op, x: Node, part: str, axis: int, first: str, length: str, step: int) -> str:
    shape, whole = shape_of(x), op.read(x)
    stored = any(user.target is aten.copy_.default and user.args[0] is x for user in op.node.users)
    if stored or step != 1:  # a scatter into an input touches only its own elements
        indices = [f"arange({op.size(size)})" for size in shape]
        indices[axis] = f"({first} + arange({length}) * {step})"
        return f"scatter({whole}, {listed(along(text, k, len(shape)) for k, text in enumerate(indices))}, {part})"
    size = op.size(shape[axis])
    before = f"min({first}, {size})"
    after = f"slice({whole}, {axis}, {before} + {length}, {size} - {before} - {length})"
    return f"concat([slice({whole}, {axis}, 0, {before}), {part}, {after}], {axis})"


@lowers("slice_scatter")
def slice_scatter(
    op: Op, x: Node, part: Node, dim: int = 0, start: Operand = None, end: Operand = None, step: Operand = 1
) -> str:
    axis = axis_of(x, dim)
    first, length = _start(op, x, axis, start, shape_of(part)[axis]), op.size(shape_of(part)[axis])
    return _replace(op, x, op.read(part, op.dtype), axis, first, length, constant(step, "step"))


@lowers("select_scatter")
def select_scatter(op: Op, x: Node, part: Node, dim: int, index: Operand) -> str:
    axis = axis_of(x, dim)
    return _replace(
        op, x, f"expand_dims({op.read(part, op.dtype)}, {axis})", axis, _from_front(op, x, axis, index), "1", 1
    )


@lowers("cat")
def concatenate(op: Op, parts: Sequence[Node], dim: int = 0) -> str:
    # An empty vector may stand beside tensors of any rank.
    texts = [op.read(part, op.dtype) for part in parts if len(shape_of(part)) == op.out.ndim]
    return f"concat({listed(texts)}, {axis_of(op.node, dim)})"


@lowers("constant_pad_nd")
def pad(op: Op, x: Node, widths: Sequence[Operand], value: Operand = 0) -> str:
    pairs = [op.shape(widths[k : k + 2]) for k in range(0, len(widths), 2)]
    pairs += ["[0, 0]"] * (op.out.ndim - len(pairs))
    fill = op.read(value, op.dtype)
    return f"pad({op.read(x)}, {listed(reversed(pairs))}, constant_values={fill})" if pairs else op.read(x)


@lowers("flip")
def flip(op: Op, x: Node, dims: Sequence[int]) -> str:
    return f"flip({op.read(x)}, {listed(axis_of(x, dim) for dim in dims)})" if dims and shape_of(x) else op.read(x)


@lowers("repeat")
def repeat(op: Op, x: Node, counts: Sequence[Operand]) -> str:
    return f"tile({op.read(x)}, {op.shape(counts)})"


def triangle(name: str, op: Op, x: Node, diagonal: Operand = 0) -> str:
    return f"{name}({op.read(x)}, {op.read(diagonal, torch.int64)})"


lowers("tril")(partial(triangle, "tril"))
lowers("triu")(partial(triangle, "triu"))


def _new(op: Op, text: str, options: dict[str, Any]) -> str:
    if options.get("pin_memory"):
        raise Unsupported("its result is pinned")
    return op.broadcast(f"cast({text}, {TYPES[op.dtype]})")


@lowers("full full_like new_full scalar_tensor fill.Scalar fill.Tensor")
def full(op: Op, *arguments: Any, **options: Any) -> str:
    return _new(op, op.read(arguments[-1], op.dtype), options)


def filled(value: int, op: Op, *arguments: Any, **options: Any) -> str:
    return full(op, value, **options)


lowers("zeros zeros_like new_zeros")(partial(filled, 0))
lowers("ones ones_like new_ones")(partial(filled, 1))


@lowers("arange arange.start arange.start_step")
def arange(op: Op, *arguments: Operand, **options: Any) -> str:
    dtype = torch.float64 if op.dtype.is_floating_point else torch.int64
    text = convert(f"arange({op.size(op.out.shape[0])})", torch.int64, dtype)
    text += f" * {op.read(arguments[2], dtype)}" if len(arguments) > 2 else ""
    text += f" + {op.read(arguments[0], dtype)}" if len(arguments) > 1 else ""
    return _new(op, text, options)
