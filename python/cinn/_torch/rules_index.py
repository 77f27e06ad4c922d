"""Ops that read or write at places that tensors give."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.fx import Node

from .lowering import HIGHEST_RANK, Op, Operand, axis_of, convert, dtype_of, listed, lowers, shape_of, wide
from .rules_shape import along
from .sizes import Size, Unsupported, equal

COMBINATIONS = {"sum": "add", "add": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}
MASKS = (torch.bool, torch.uint8)


def _sizes(x: Operand) -> Sequence[Size]:
    return shape_of(x) or [1]


def _unsigned(op: Op, index: str, size: Size) -> str:
    """These ops refuse a negative index, which cinn counts from the end. So it is moved out of range."""
    index = op.let(index)
    return f"where({index} < 0, {index} - {op.size(size)}, {index})"


def _positions(op: Op, x: Node, dim: int, index: Node) -> str:
    """The indices, one for each axis, of the elements that `gather` reads and `scatter` writes."""
    axis, shape = axis_of(x, dim), _sizes(index)
    if len(shape) != len(_sizes(x)):
        raise Unsupported("its index has another rank than its input")
    texts = [along(f"arange({op.size(size)})", k, len(shape)) for k, size in enumerate(shape)]
    texts[axis] = _unsigned(op, op.read_axes(index, torch.int64), _sizes(x)[axis])
    return listed(texts)


def scatter_at(op: Op, whole: str, indices: str, values: str, combine: str, mask: str = "") -> str:
    if op.dtype == torch.bool:
        combine = {"add": "max", "mul": "min"}.get(combine, combine)
    if op.out.is_cuda and torch.are_deterministic_algorithms_enabled():
        raise Unsupported("deterministic algorithms are asked for")
    return op.shaped(f'scatter({whole}, {indices}, {values}, {mask and f"mask={mask}, "}combine="{combine}")')


@lowers("embedding")
def embedding(op: Op, table: Node, index: Node, *_: object) -> str:
    return f"take({op.read(table)}, {_unsigned(op, op.read(index, torch.int64), shape_of(table)[0])}, 0)"


@lowers("embedding_dense_backward")
def embedding_backward(op: Op, grad: Node, index: Node, rows: Operand, padding: Operand, by_frequency: bool) -> str:
    if by_frequency:
        raise Unsupported("it scales by frequency")
    row, dtype = op.let(f"{op.read(index, torch.int64)}[..., None]"), wide(op.dtype)
    places = f"[{row}, arange({op.size(op.out.shape[1])})]"
    zeros = op.broadcast(op.read(0, dtype))
    total = scatter_at(op, zeros, places, op.read(grad, dtype), "add", f"{row} != {op.read(padding, torch.int64)}")
    return convert(total, dtype, op.dtype)


@lowers("nll_loss_backward")
def nll_loss_backward(
    op: Op, grad: Node, x: Node, target: Node, weight: Node | None, reduction: int, ignored: Operand, total: Node
) -> str:
    """As a comparison, which fuses with the softmax before it. The forward pass has checked the targets."""
    dtype, label = wide(op.dtype), op.let(f"{op.read(target, torch.int64)}[..., None]")
    slope = f"-{op.read(grad, dtype)}[..., None]"
    slope += f" / {op.read(total, dtype)}" if reduction == 1 else ""
    slope += "" if weight is None else f" * {op.read(weight, dtype)}"
    chosen = f"({label} == arange({op.size(op.out.shape[-1])})) & ({label} != {op.read(ignored, torch.int64)})"
    return op.shaped(convert(f"where({chosen}, {slope}, 0)", dtype, op.dtype))


@lowers("index_select")
def index_select(op: Op, x: Node, dim: int, index: Node) -> str:
    axis = axis_of(x, dim)
    places = _unsigned(op, op.read_axes(index, torch.int64), _sizes(x)[axis])
    return op.shaped(f"take({op.read_axes(x)}, {places}, {axis})")


@lowers("gather")
def gather(op: Op, x: Node, dim: int, index: Node, sparse_grad: bool = False) -> str:
    return op.shaped(f"gather({op.read_axes(x)}, {_positions(op, x, dim, index)})")


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two")
def scatter(
    op: Op, x: Node, dim: int, index: Node, source: Operand, reduce: str | None = None, include_self: bool = True
) -> str:
    if not include_self or (reduce and reduce not in COMBINATIONS):
        raise Unsupported("it counts the values that reach each element")
    if shape_of(source) and len(shape_of(source)) != len(_sizes(index)):
        raise Unsupported("its index has another rank than its source")
    places, values = _positions(op, x, dim, index), op.read(source, op.dtype)
    for axis, size in enumerate(_sizes(index) if shape_of(source) else ()):
        values = f"slice({values}, {axis}, 0, {op.size(size)})"
    return scatter_at(op, op.read_axes(x), places, values, COMBINATIONS[reduce] if reduce else "replace")


@lowers("scatter_add")
def scatter_add(op: Op, x: Node, dim: int, index: Node, source: Node) -> str:
    return scatter(op, x, dim, index, source, "add")


def _put_along(op: Op, x: Node, dim: int, places: str, values: str, combine: str) -> str:
    texts = [f"arange({op.size(size)})" for size in _sizes(x)]
    texts[axis_of(x, dim)] = places
    indices = listed(along(text, axis, len(texts)) for axis, text in enumerate(texts))
    return scatter_at(op, op.read_axes(x), indices, values, combine)


def _slice_places(op: Op, x: Node, dim: int, index: Node, source: Node) -> str:
    axis, shape = axis_of(x, dim), list(_sizes(x))
    size, shape[axis] = shape[axis], _sizes(index)[0]
    # cinn would broadcast a size of 1, and refuses any other difference.
    if [equal(length, 1) for length in shape] != [equal(length, 1) for length in _sizes(source)]:
        raise Unsupported("its source does not have one slice for each index")
    return _unsigned(op, op.read_axes(index, torch.int64), size)


@lowers("index_add")
def index_add(op: Op, x: Node, dim: int, index: Node, source: Node, alpha: Operand = 1) -> str:
    values = op.read_axes(source, op.dtype)
    if isinstance(alpha, Node) or alpha != 1:
        values += f" {'&' if op.dtype == torch.bool else '*'} {op.read(alpha, op.dtype)}"
    return _put_along(op, x, dim, _slice_places(op, x, dim, index, source), values, "add")


@lowers("index_copy")
def index_copy(op: Op, x: Node, dim: int, index: Node, source: Node) -> str:
    return _put_along(op, x, dim, _slice_places(op, x, dim, index, source), op.read_axes(source, op.dtype), "replace")


@lowers("index_fill.int_Scalar index_fill.int_Tensor")
def index_fill(op: Op, x: Node, dim: int, index: Node, value: Operand) -> str:
    return _put_along(op, x, dim, op.read_axes(index, torch.int64), op.read(value, op.dtype), "replace")


def _integer_indices(op: Op, indices: Sequence[Node | None]) -> dict[int, str]:
    if any(index is not None and dtype_of(index) in MASKS for index in indices):
        raise Unsupported("a mask selects a number of elements that depends on data")
    return {axis: op.read(index, torch.int64) for axis, index in enumerate(indices) if index is not None}


@lowers("index.Tensor")
def index(op: Op, x: Node, indices: Sequence[Node | None]) -> str:
    given = _integer_indices(op, indices)
    return op.read(x) + listed(given.get(axis, ":") for axis in range(len(indices)))


@lowers("index_put")
def index_put(op: Op, x: Node, indices: Sequence[Node | None], values: Node, accumulate: bool = False) -> str:
    shape, whole, new = shape_of(x), op.read(x), op.read(values, op.dtype)
    tensors = [index for index in indices if index is not None]
    if len(tensors) == 1 and dtype_of(tensors[0]) in MASKS and all(equal(size, 1) for size in shape_of(values)):
        if accumulate:
            raise Unsupported("it accumulates under a mask")
        after = len(shape) - list(indices).index(tensors[0]) - len(shape_of(tensors[0]))
        return f"where({op.read(tensors[0], torch.bool)}[...{', None' * after}], reshape({new}, []), {whole})"
    given = _integer_indices(op, indices)
    # As in NumPy, the indices' axes stand where the indices do if those are neighbours, and otherwise first.
    inner = max(len(shape_of(index)) for index in tensors)
    before = min(given) if max(given) - min(given) < len(given) else 0
    others = [axis for axis in range(len(shape)) if axis not in given]
    rank = inner + len(others)
    if rank > HIGHEST_RANK:
        raise Unsupported(f"it writes more than {HIGHEST_RANK} axes")
    places = {axis: f"{text}[...{', None' * (rank - before - inner)}]" for axis, text in given.items()}
    for k, axis in enumerate(others):
        places[axis] = along(f"arange({op.size(shape[axis])})", k if k < before else k + inner, rank)
    return scatter_at(
        op, whole, listed(places[axis] for axis in sorted(places)), new, "add" if accumulate else "replace"
    )
