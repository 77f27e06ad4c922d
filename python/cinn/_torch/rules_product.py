"""Matrix products and attention. Sums of 16-bit floats are kept in f32 until the op ends."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from .lowering import TYPES, Op, Operand, constant, dtype_of, lowers, shape_of, wide
from .sizes import Unsupported, equal


def _times(op: Op, left: str, right: str) -> str:
    return f"matmul({left}, {right}, dtype={TYPES[wide(op.dtype)]})"


def _product(op: Op, left: Node, right: Node) -> str:
    op.prefer_library()
    if not dtype_of(left) == dtype_of(right) == op.dtype:
        raise Unsupported("its operands differ in type")
    return _times(op, op.read(left), op.read(right))


@lowers("mm bmm mv dot")
def product(op: Op, left: Node, right: Node) -> str:
    return op.finished(_product(op, left, right))


@lowers("addmm baddbmm")
def add_product(op: Op, bias: Node, left: Node, right: Node, beta: Operand = 1, alpha: Operand = 1) -> str:
    """With a `beta` of 0, not even a NaN of the bias counts."""
    dtype, text = wide(op.dtype), _product(op, left, right)
    if constant(alpha, "alpha") == 0:
        raise Unsupported("it ignores its operands")
    text += "" if alpha == 1 else f" * {op.read(alpha, dtype)}"
    if constant(beta, "beta") != 0:
        text += f" + {op.read(bias, dtype)}" + ("" if beta == 1 else f" * {op.read(beta, dtype)}")
    return op.finished(text)


class Attention:
    """The queries of the heads that share their keys are the rows of one matrix."""

    def __init__(
        self, op: Op, q: Node, k: Node, dropout: Operand, is_causal: bool, mask: Node | None, scale: Any
    ) -> None:
        op.prefer_library()
        if constant(dropout, "dropout") != 0:
            raise Unsupported("it drops weights")
        if op.dtype == torch.float64:
            raise Unsupported("cinn would store its scores")
        self._op, dtype = op, wide(op.dtype)
        batch, heads, length, width = shape_of(q)
        key_batch, groups, keys, _ = shape_of(k)
        if not equal(batch, key_batch):
            raise Unsupported("its batches broadcast")
        self._is_grouped = not equal(heads, groups)
        self._outer = f"{op.size(batch)}, {op.size(groups)}"
        self._rows = f"{op.size(heads)} // {op.size(groups)} * {op.size(length)}"
        self.q, self.k = op.let(self.rows(op.read(q, dtype), width)), op.read(k, dtype)
        self.scale = f"rsqrt({op.read(width, dtype)})" if scale is None else op.read(scale, dtype)
        text = f"{_times(op, self.q, f'{self.k}.mT')} * {self.scale}"
        if mask is not None:
            whole = f"broadcast_to({op.read(mask, dtype)}, {op.shape([batch, heads, length, keys])})"
            text += f" + {self.rows(whole, keys)}"
        if is_causal:
            places = f"arange({op.size(length)})"
            places = f"tile({places}, [{op.size(heads)} // {op.size(groups)}])" if self._is_grouped else places
            text = f"where(arange({op.size(keys)}) <= {places}[:, None], {text}, -inf)"
        self.scores = op.let(text)

    def rows(self, text: str, width: Any) -> str:
        return f"reshape({text}, [{self._outer}, {self._rows}, {self._op.size(width)}])" if self._is_grouped else text


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    op: Op,
    q: Node,
    k: Node,
    v: Node,
    dropout_p: Operand = 0.0,
    is_causal: bool = False,
    attn_mask: Node | None = None,
    scale: Operand = None,
) -> list[str]:
    """A query that sees no key gives zeros. The statistics may be stored transposed, which a chain cannot do."""
    x = Attention(op, q, k, dropout_p, is_causal, attn_mask, scale).scores
    weights, total = f"softmax({x})", op.let(f"logsumexp({x}, axis=-1)")
    if attn_mask is not None:
        weights, total = f"where({x} == -inf, 0, {weights})", f"where({total} == -inf, 0, {total})"
    return [op.finished(f"{weights} @ {op.read(v, wide(op.dtype))}"), op.finished(f"break_graph({total})", 1)]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    op: Op,
    grad: Node,
    q: Node,
    k: Node,
    v: Node,
    out: Node,
    total: Node,
    dropout_p: Operand,
    is_causal: bool,
    attn_mask: Node | None = None,
    scale: Operand = None,
) -> list[str]:
    """The weights are made again from the rows' statistics."""
    own, dtype = Attention(op, q, k, dropout_p, is_causal, attn_mask, scale), wide(op.dtype)
    g = op.let(own.rows(op.read(grad, dtype), shape_of(grad)[-1]))
    expected = own.rows(f"sum({op.read(grad, dtype)} * {op.read(out, dtype)}, axis=-1, keepdims=true)", 1)
    weights = op.let(f"exp({own.scores} - {own.rows(f'{op.read(total, dtype)}[..., None]', 1)})")
    slopes = op.let(f"{weights} * ({g} @ {op.read(v, dtype)}.mT - {expected}) * {own.scale}")
    results = f"{slopes} @ {own.k}", f"{slopes}.mT @ {own.q}", f"{weights}.mT @ {g}"
    return [op.finished(text, result) for result, text in enumerate(results)]
