"""Compiles a plain Triton matrix product to `mma.sync` code for a named GPU, on a machine that has none."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TYPES = {"f16": "fp16", "bf16": "bf16", "f32": "fp32", "i8": "i8", "i32": "i32", "f8e4m3": "fp8e4nv", "f8e5m2": "fp8e5"}


@dataclass(frozen=True)
class Product:
    """`c = a @ b`, with `c` by rows. Operands in `f32` are multiplied as `tf32`."""

    architecture: int = 80
    operands: str = "f16"
    result: str = "f16"
    tile: tuple[int, int, int] = (128, 128, 32)  # m, n and k
    warps: int = 4
    stages: int = 3
    a_by_columns: bool = False
    b_by_columns: bool = False
    half_sums: bool = False
    masked: bool = True  # or else every size must be a multiple of the tile's


@dataclass(frozen=True)
class Kernel:
    """`matmul(a, b, c, m, n, k, 0, 0)`, where sizes are `int32` multiples of 16 and the zeros are unused pointers.

    Block (i, j) of the grid makes the tile in row i and column j.
    """

    ptx: str
    cubin: bytes
    threads: int
    shared_bytes: int


def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    a_by_columns: tl.constexpr,
    b_by_columns: tl.constexpr,
    masked: tl.constexpr,
    sum_type: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * tile_m + tl.arange(0, tile_m)[:, None]
    columns = tl.program_id(1) * tile_n + tl.arange(0, tile_n)[None, :]
    depths = tl.arange(0, tile_k)
    a += rows + depths[None, :] * m if a_by_columns else rows * k + depths[None, :]
    b += depths[:, None] + columns * k if b_by_columns else depths[:, None] * n + columns
    sums = tl.zeros((tile_m, tile_n), sum_type)
    for done in range(0, k, tile_k):
        if masked:
            left = tl.load(a, (rows < m) & (depths[None, :] < k - done), 0.0)
            right = tl.load(b, (columns < n) & (depths[:, None] < k - done), 0.0)
        else:
            left, right = tl.load(a), tl.load(b)
        sums = tl.dot(left, right, sums, out_dtype=sum_type)
        a += tile_k * m if a_by_columns else tile_k
        b += tile_k if b_by_columns else tile_k * n
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n) if masked else None)


def compile_product(product: Product) -> Kernel:
    operand, result = "*" + TYPES[product.operands], "*" + TYPES[product.result]
    arguments = {"a": operand, "b": operand, "c": result, "m": "i32", "n": "i32", "k": "i32"}
    constants: dict[str, Any] = dict(zip(["tile_m", "tile_n", "tile_k"], product.tile, strict=True))
    constants.update(a_by_columns=product.a_by_columns, b_by_columns=product.b_by_columns, masked=product.masked)
    constants["sum_type"] = tl.int32 if product.operands == "i8" else tl.float16 if product.half_sums else tl.float32
    return compile_kernel(matmul, arguments, constants, product.architecture, product.warps, product.stages)


def compile_kernel(
    function: Callable[..., None],
    arguments: dict[str, str],
    constants: dict[str, Any],
    architecture: int,
    warps: int,
    stages: int,
) -> Kernel:
    # What Triton would find out at a call, and needs for wide and asynchronous copies.
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(arguments))}
    source = ASTSource(triton.jit(function), arguments | dict.fromkeys(constants, "constexpr"), constants, aligned)
    options = {"num_warps": warps, "num_stages": stages}
    with mock.patch.dict(os.environ, DISABLE_MMA_V3="1", DISABLE_MMA_V5="1"):  # no wgmma, and no tcgen05
        compiled = triton.compile(source, GPUTarget("cuda", architecture, 32), options)
    return Kernel(compiled.asm["ptx"], compiled.asm["cubin"], 32 * warps, compiled.metadata.shared)
