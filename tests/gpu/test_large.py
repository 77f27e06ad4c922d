"""Sizes at which a card runs thousands of blocks at once, which the simulator never does. Each call is made twice, and
must give the same bits."""

import numpy as np
import pytest
from support import DEVICE, LARGE, TYPES, assert_close, load_outputs, narrow, report, save_inputs, source, widen

ELEMENTS = 1 << (24 if LARGE else 12)
SHAPES = [(ELEMENTS // n + 1, n) for n in (7, 128, 1023, ELEMENTS // 3 + 1)]


def integers(shape, dtype, bound=9):
    return np.random.default_rng(shape).integers(-bound, bound, shape).astype(dtype)


def check(text, calls, expect):
    inputs = [word for index, call in enumerate(calls) for word in 2 * save_inputs(f"in{index}", call)]
    result = report("run", source(text), "--device", DEVICE, "-o", "out", *inputs)
    for index, call in enumerate(calls):
        both = load_outputs(2 * index), load_outputs(2 * index + 1)
        for got, again, wanted in zip(*both, expect(*map(widen, call)), strict=True):
            assert_close(got, wanted, str(call[0].shape))
            assert got.tobytes() == again.tobytes()
    return result


def test_reductions():
    text = """fn main(x: f32[m, n]) {
      return sum(x, 0), sum(x, 1), sum(x), argmax(x, 1), var(x, axis=0), logsumexp(x, axis=1)
    }"""
    calls = [[integers(shape, np.float32)] for shape in SHAPES]
    check(text, calls, lambda x: [x.sum(0), x.sum(1), x.sum(), x.argmax(1), x.var(0), np.log(np.exp(x).sum(1))])


@pytest.mark.parametrize("axis", [0, 1])
def test_scans(axis):
    text = f"fn main(x: i32[m, n]) {{ return cumulative_sum(x, {axis}, i32) }}"
    check(text, [[integers(shape, np.int32)] for shape in SHAPES], lambda x: [x.cumsum(axis, np.int32)])


def test_sorts():
    calls = [[integers((m // 2 + 1, n), np.int16, 30000)] for m, n in SHAPES]
    check("fn main(x: i16[m, n]) { return argsort(x) }", calls, lambda x: [x.argsort(kind="stable")])


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("library", ["cuBLAS", "none"])
def test_products(name, library, monkeypatch):
    """Small whole numbers make every sum in f32 exact."""
    monkeypatch.setenv("CINN_MATRIX_LIBRARY", "" if library == "cuBLAS" else library)
    side = 1024 if LARGE else 16
    sizes = [(1, side, side, side), (3, side + 1, side // 2 + 3, side - 5), (2, 1, 4 * side, side)]
    calls = [
        [narrow(integers(shape, np.float32, 3), TYPES[name]) for shape in [(p, m, k), (p, n, k)]]
        for p, m, k, n in sizes
    ]
    text = f"fn main(a: {name}[p, m, k], b: {name}[p, n, k]) {{ return a @ permute_dims(b, [0, 2, 1]) }}"
    result = check(text, calls, lambda a, b: [a @ b.swapaxes(1, 2)])
    assert any("by cuBLAS" in choice for choice in result["calls"][0]["choices"]) == (library == "cuBLAS")
