"""The ops that AOTAutograd rewrites into simpler ones: PyTorch's core ATen set, with some changes."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._prims_common import compute_elementwise_output_strides, suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .faults import Fault, eager_refusal
from .lowering import RULES, aten, overloads
from .sizes import all_equal

Parts = Callable[..., Any]

# Core ATen keeps these whole, and cinn can fuse their parts.
ADDED = """native_group_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _batch_norm_no_update _batch_norm_with_update_functional"""

# PyTorch's own kernels beat their parts, or the parts would draw other random numbers.
KEPT = """vdot _euclidean_dist _embedding_bag
    cudnn_batch_norm cudnn_batch_norm_backward miopen_batch_norm_backward im2col col2im
    max_unpool2d max_unpool3d upsample_linear1d upsample_nearest2d_backward unfold_backward isin
    _fused_moving_avg_obs_fq_helper bernoulli rrelu_with_noise rrelu_with_noise_ empty_like new_empty"""

# On a CPU, the first result of these is channels-last if the first argument is, and else row-major.
KEEP_FORMAT = """reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d channel_shuffle pixel_shuffle
    pixel_unshuffle upsample_nearest1d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact3d
    native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training
    _batch_norm_no_update _batch_norm_with_update_functional"""
ROW_MAJOR = "log_sigmoid_forward"
# `_foreach_NAME` is `NAME` for each tensor of its lists.
FOR_EACH = """abs add addcdiv addcmul ceil clamp_max clamp_min cos div exp floor lerp log mul neg pow reciprocal round
    rsqrt sigmoid sign sin sqrt sub tanh"""
UNTAGGED_POINTWISE = "native_dropout_backward"
# These have rules, but tracing infers another layout than eager mode's. They stay whole, and a copy may follow.
MISLAID = overloads("copysign.Tensor div.Tensor_mode floor_divide")

_is_tracing_whole = ContextVar("is_tracing_whole", default=False)


def _packets(names: str) -> set[Any]:
    return {getattr(aten, name) for name in names.split()}


def _in_format(choose: Callable[[torch.Tensor], Any], parts: Parts, x: torch.Tensor, *rest: Any, **named: Any) -> Any:
    results = parts(x, *rest, **named)
    if results is NotImplemented or not x.is_cpu:
        return results
    if isinstance(results, torch.Tensor):
        return results.contiguous(memory_format=choose(x))
    return results[0].contiguous(memory_format=choose(x)), *results[1:]


def _as_pointwise(op: Any, parts: Parts, *arguments: Any, **named: Any) -> Any:
    """The parts would take what the op refuses, and may let another operand decide the layout."""
    if eager_refusal(op, arguments, named):
        return NotImplemented
    return laid_out_like(parts(*arguments, **named), *arguments)


def _whole(op: Any, *arguments: Any, **named: Any) -> Any:
    if _is_tracing_whole.get():
        return NotImplemented
    token = _is_tracing_whole.set(True)
    try:
        return laid_out_like(op(*arguments, **named), *arguments)
    finally:
        _is_tracing_whole.reset(token)


def _binary_cross_entropy(parts: Parts, x: torch.Tensor, target: torch.Tensor, *rest: Any, **named: Any) -> Any:
    valid = (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)
    zeros = aten.index(torch.arange(1, device=x.device), [torch.where(valid, 0, Fault.PROBABILITY.index)])
    return laid_out_like(parts(x + zeros, target, *rest, **named), x)


def _roll(parts: Parts, x: torch.Tensor, shifts: Any, dims: Any = ()) -> Any:
    return _in_format(suggest_memory_format, parts, x, shifts, dims) if dims else parts(x, shifts, dims)


def laid_out_like(result: Any, *arguments: Any) -> Any:
    """With the strides that an elementwise op of these arguments has in eager mode."""
    operands = [x for x in arguments if isinstance(x, torch.Tensor) and x.ndim]
    if not operands or not isinstance(result, torch.Tensor) or result.ndim < 2:
        return result
    if all_equal([*operands[0].shape, *operands[0].stride()], [*result.shape, *result.stride()]):
        return result
    strides = compute_elementwise_output_strides(*(operand.expand(result.shape) for operand in operands))
    moving = [axis for axis, size in enumerate(result.shape) if not statically_known_true(size == 1)]
    if all_equal([strides[axis] for axis in moving], [result.stride(axis) for axis in moving]):
        return result
    return aten.copy(torch.empty_strided(result.shape, strides, dtype=result.dtype, device=result.device), result)


def _for_each(name: str, *arguments: Any, **named: Any) -> Any:
    lists = [argument for argument in arguments if isinstance(argument, list | tuple)]
    if len(set(map(len, lists))) != 1 or (name.startswith("addc") and torch.is_tensor(arguments[-1])):
        return NotImplemented
    results = []
    for k in range(len(lists[0])):
        own = [argument[k] if isinstance(argument, list | tuple) else argument for argument in arguments]
        if name.startswith("addc") and len(own) > 3:
            named = {"value": own.pop()}
        results.append(getattr(torch, name)(*own, **named))
    return results


def _each_norm(tensors: list[torch.Tensor], order: Any = 2, dtype: Any = None) -> Any:
    return [torch.linalg.vector_norm(tensor, order, dtype=dtype) for tensor in tensors]


def _for_each_ops() -> dict[Any, Parts]:
    table: dict[Any, Parts] = {aten._foreach_norm.Scalar: _each_norm}
    names = {name: name for name in FOR_EACH.split()} | {"maximum": "clamp_min", "minimum": "clamp_max"}
    for name, single in names.items():
        packet = getattr(aten, f"_foreach_{name}")
        ops = (getattr(packet, overload) for overload in packet.overloads())
        table |= {op: partial(_for_each, single) for op in ops if not op._schema.is_mutable}
    return table


def _like_eager(op: Any, parts: Parts) -> Parts:
    if op._schema.is_mutable and op.overloadpacket not in _packets(KEEP_FORMAT):
        return parts
    if torch.Tag.pointwise in op.tags or op.overloadpacket in _packets(UNTAGGED_POINTWISE):
        return partial(_as_pointwise, op, parts)
    if op.overloadpacket in _packets(KEEP_FORMAT):
        return partial(_in_format, suggest_memory_format, parts)
    if op.overloadpacket in _packets(ROW_MAJOR):
        return partial(_in_format, lambda _: torch.contiguous_format, parts)
    return parts


@cache
def decompositions() -> dict[Any, Parts]:
    """An op with a rule is not decomposed, since tracing its parts would take longer than compiling it."""
    table = dict(core_aten_decompositions().items()) | get_decompositions(list(_packets(ADDED)))
    for op, wrapper in (aten.binary_cross_entropy.default, _binary_cross_entropy), (aten.roll.default, _roll):
        table[op] = partial(wrapper, table[op])
    kept = _packets(KEPT)
    table = {op: parts for op, parts in table.items() if op not in RULES and op.overloadpacket not in kept}
    table = {op: _like_eager(op, parts) for op, parts in table.items()}
    return table | {op: partial(_whole, op) for op in MISLAID} | _for_each_ops()
