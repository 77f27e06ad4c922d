"""An f32 matrix product in cinn, oneDNN and OpenBLAS. Both operands are arguments, and the result has its memory."""

from __future__ import annotations

import ctypes
import ctypes.util
import math
from ctypes import c_char, c_float, c_int, c_int64, c_void_p
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import cinn
import numpy as np
from numpy.typing import NDArray
from turns import Work

Array = NDArray[np.float32]
CACHE_LINE, TOLERANCE = 64, 2e-5
CBLAS_ROW_MAJOR, CBLAS_NO_TRANS, CBLAS_TRANS = 101, 111, 112


def aligned(rows: int, columns: int) -> Array:
    """On a cache line, so that no peer is luckier with its allocator than another."""
    memory = np.empty(rows * columns + CACHE_LINE // 4, np.float32)
    return memory[-memory.ctypes.data % CACHE_LINE // 4 :][: rows * columns].reshape(rows, columns)


@cache
def library(name: str) -> ctypes.CDLL:
    path = ctypes.util.find_library(name)
    if not path:
        raise OSError(f"lib{name} is not installed; Debian's package is lib{name}-dev")
    return ctypes.CDLL(path)


@cache
def compiled(transposed: bool) -> Any:
    right, product = ("n, k", "a @ matrix_transpose(b)") if transposed else ("k, n", "a @ b")
    return cinn.compile(f"fn product(a: f32[m, k], b: f32[{right}]) {{ return {product} }}", "cpu")


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    transposed: bool

    @property
    def name(self) -> str:
        return f"{self.m}x{self.n}x{self.k}{'t' if self.transposed else ''}"

    def sgemm_arguments(self, integer: type[c_int | c_int64], a: Array, b: Array, c: Array) -> list[object]:
        """From the sizes on, the two libraries take the same."""
        left, right, result = ((array.ctypes.data_as(c_void_p), integer(array.shape[1])) for array in (a, b, c))
        return [*map(integer, (self.m, self.n, self.k)), c_float(1), *left, *right, c_float(0), *result]

    def call(self, peer: str, a: Array, b: Array, c: Array) -> Work:
        if peer == "cinn":
            return partial(compiled(self.transposed), a, b, out=c)
        if peer == "onednn":
            forms = (c_char(b"N"), c_char(b"T" if self.transposed else b"N"))
            return partial(library("dnnl").dnnl_sgemm, *forms, *self.sgemm_arguments(c_int64, a, b, c))
        codes = (CBLAS_ROW_MAJOR, CBLAS_NO_TRANS, CBLAS_TRANS if self.transposed else CBLAS_NO_TRANS)
        return partial(library("openblas").cblas_sgemm, *codes, *self.sgemm_arguments(c_int, a, b, c))

    def prepare(self, peer: str) -> Work:
        random = np.random.default_rng(0)
        a, c = aligned(self.m, self.k), aligned(self.m, self.n)
        b = aligned(self.n, self.k) if self.transposed else aligned(self.k, self.n)
        for operand in (a, b):
            random.random(dtype=np.float32, out=operand)
            operand[...] -= 0.5
        c.fill(math.nan)
        work = self.call(peer, a, b, c)
        work()
        # Freivalds' check, in f64: every element counts in it, and it costs no second product.
        times = partial(np.einsum, "ij,j->i", dtype=np.float64)
        signs = random.choice([-1.0, 1.0], self.n)
        error = np.abs(times(c, signs) - times(a, times(b.T if self.transposed else b, signs))).max()
        if not error <= TOLERANCE * math.sqrt(self.n * self.k) / 12:  # a term's deviation is 1/12
            raise ValueError(f"wrong values: a signed sum of a row is off by {error:.2g}")
        return work
