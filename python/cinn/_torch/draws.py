"""Random ops as a seed from PyTorch's generator, and numbers that are a function of it and so can fuse."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch.fx import Node

import cinn

from .decompositions import laid_out_like
from .lowering import TYPES, Op, Operand, aten, lowers


@cache
def _drawing(kind: str, dtype: torch.dtype) -> Callable[..., Any]:
    return cinn.compile(f"fn draw(seed: i64[], n: dim) {{ return {kind}(cast(seed, u64), [n], {TYPES[dtype]}) }}")


@torch.library.custom_op("cinn::draw", mutates_args=())  # type: ignore[untyped-decorator, unused-ignore]
def draw(seed: torch.Tensor, size: Sequence[int], kind: str, dtype: torch.dtype) -> torch.Tensor:
    numbers: torch.Tensor = _drawing(kind, dtype)(seed, math.prod(size))
    return numbers.view(size)


@draw.register_fake  # type: ignore[untyped-decorator, unused-ignore]
def _(seed: torch.Tensor, size: Sequence[int], kind: str, dtype: torch.dtype) -> torch.Tensor:
    return seed.new_empty(size, dtype=dtype)


@lowers("", torch.ops.cinn.draw.default)
def draw_in_region(op: Op, seed: Node, size: Sequence[Operand], kind: str, dtype: torch.dtype) -> str:
    return f"{kind}(cast({op.read(seed)}, u64), {op.shape(op.out.shape)}, {TYPES[dtype]})"


def is_seed(node: Node) -> bool:
    return node.target is aten.randint.low and tuple(node.args) == (0, 2**63 - 1, [])


def _numbers(kind: str, size: Sequence[int], dtype: torch.dtype, device: torch.device) -> Any:
    if device.type not in ("cpu", "cuda") or dtype not in (torch.float32, torch.float64):
        return NotImplemented
    return torch.ops.cinn.draw(aten.randint.low(0, 2**63 - 1, [], dtype=torch.int64, device=device), size, kind, dtype)


def _dropout(x: torch.Tensor, p: Any, train: bool | None) -> Any:
    if train is False or not x.is_floating_point() or not isinstance(p, float) or not 0 < p < 1:
        return NotImplemented
    numbers = _numbers("uniform", x.shape, torch.float32, x.device)
    if numbers is NotImplemented:
        return numbers
    kept = numbers >= p
    return laid_out_like(x * kept * (1 / (1 - p)), x), laid_out_like(kept, x)


def _is_plain(options: dict[str, Any]) -> bool:
    return (
        options.get("layout") in (None, torch.strided)
        and options.get("memory_format") in (None, torch.preserve_format)
        and not options.get("pin_memory")
    )


def _new(kind: str, size: Sequence[int], dtype: Any = None, device: Any = None, **options: Any) -> Any:
    if not _is_plain(options):
        return NotImplemented
    return _numbers(kind, size, dtype or torch.get_default_dtype(), torch.device(device or "cpu"))


def _like(kind: str, x: torch.Tensor, dtype: Any = None, device: Any = None, **options: Any) -> Any:
    return laid_out_like(_new(kind, x.shape, dtype or x.dtype, device or x.device, **options), x)


DRAWS: dict[Any, Callable[..., Any]] = {
    aten.native_dropout.default: _dropout,
    aten.rand.default: partial(_new, "uniform"),
    aten.randn.default: partial(_new, "normal"),
    aten.rand_like.default: partial(_like, "uniform"),
    aten.randn_like.default: partial(_like, "normal"),
}
