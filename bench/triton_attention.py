"""Compiles a plain Triton attention kernel, with a running softmax, as triton_matmul.py does a product."""

from __future__ import annotations

import triton.language as tl
from triton_matmul import TYPES, Kernel, compile_kernel


def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    s: tl.tensor,
    t: tl.tensor,
    tile_rows: tl.constexpr,
    tile_keys: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """The keys fill whole tiles. The scale and the change to base 2 are one multiplication."""
    rows = tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]
    columns = tl.arange(0, width)[None, :]
    own = (tl.program_id(1) * s + rows) * width + columns
    lines = (tl.program_id(1) * t + tl.arange(0, tile_keys)[:, None]) * width + columns
    queries = tl.load(q + own, rows < s, 0.0)
    k += lines
    v += lines
    peak = tl.full((tile_rows,), float("-inf"), tl.float32)
    total, sums = tl.zeros((tile_rows,), tl.float32), tl.zeros((tile_rows, width), tl.float32)
    rate = 0.125 * 1.442695041
    for _ in range(0, t, tile_keys):
        scores = tl.dot(queries, tl.trans(tl.load(k)))
        raised = tl.maximum(peak, tl.max(scores, 1) * rate)
        terms, rescale = tl.exp2(scores * rate - raised[:, None]), tl.exp2(peak - raised)
        total = total * rescale + tl.sum(terms, 1)
        sums = tl.dot(terms.to(queries.dtype), tl.load(v), sums * rescale[:, None])
        peak = raised
        k += tile_keys * width
        v += tile_keys * width
    tl.store(out + own, sums / total[:, None], rows < s)


def compile_attention(architecture: int, dtype: str, tile: tuple[int, int, int], warps: int) -> Kernel:
    """The tile is rows, keys and the heads' width."""
    arguments = dict.fromkeys(["q", "k", "v", "out"], "*" + TYPES[dtype]) | {"s": "i32", "t": "i32"}
    constants = dict(zip(["tile_rows", "tile_keys", "width"], tile, strict=True))
    return compile_kernel(attention, arguments, constants, architecture, warps, stages=2)
