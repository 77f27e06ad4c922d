"""Each way of cinn's own products, at the edges of its tiles and blocks. Small integers make every sum exact."""

import re

import numpy as np
import pytest
from support import BF16, assert_close, narrow, run, source, widen

RANDOM = np.random.default_rng(19)
DTYPES = {"f32": np.dtype(np.float32), "f64": np.dtype(np.float64), "bf16": BF16}


def integers(name, *shape):
    return narrow(RANDOM.integers(-3, 4, shape), DTYPES[name])


def ways(done):
    return {re.search(r"product ([a-z ]+)", choice)[1].strip() for call in done["calls"] for choice in call["choices"]}


@pytest.mark.parametrize(("name", "right"), [("f32", "b"), ("f32", "b.T"), ("f64", "b.T"), ("bf16", "b")])
def test_on_the_cpu(name, right):
    pattern = "k, n" if right == "b" else "n, k"
    text = f"fn main(a: {name}[m, k], b: {name}[{pattern}]) {{\n return matmul(a, {right}, dtype=f32) + 1\n}}"
    sizes = [(1, 2101, 9), (1, 5, 2051), (3, 131, 300), (25, 1, 1100), (31, 5, 40), (29, 33, 3), (26, 400, 257)]
    sizes += [(205, 17, 20), (25, 7, 0), (25, 7, 66000)]
    calls = [[integers(name, m, k), integers(name, *((k, n) if right == "b" else (n, k)))] for m, n, k in sizes]
    done, results = run(source(text), calls, device="cpu")
    for (a, b), [got] in zip(calls, results, strict=True):
        np.testing.assert_array_equal(got, widen(a) @ (widen(b) if right == "b" else widen(b).T) + 1)
    assert ways(done) >= {"in tiles", "by scaled rows" if right == "b" else "by dot products"}


def test_a_gate_is_one_launch_on_the_cpu():
    text = "fn main(x: f32[m, k], g: f32[k, n], u: f32[k, n]) {\n return relu(x @ g) * (x @ u)\n}"
    sizes = [(1, 130, 17), (5, 2, 1500), (13, 100, 300)]
    calls = [[integers("f32", m, k), integers("f32", k, n), integers("f32", k, n)] for m, n, k in sizes]
    done, results = run(source(text), calls, device="cpu")
    for (x, g, u), [got] in zip(calls, results, strict=True):
        np.testing.assert_array_equal(got, np.maximum(x @ g, 0) * (x @ u))
    assert [call["launches"] for call in done["calls"]] == [1, 1, 1]


def test_cross_entropy_stores_no_logits_on_the_cpu():
    text = """fn main(x: f32[m, k], w: f32[n, k], labels: i64[m, 1]) {
      return take_along_axis(log_softmax(x @ w.T), labels, axis=1)
    }"""
    sizes = [(2, 1, 1), (1, 700, 9), (600, 1001, 4)]
    calls = [[integers("f32", m, k), integers("f32", n, k), RANDOM.integers(0, n, (m, 1))] for m, n, k in sizes]
    done, results = run(source(text), calls, device="cpu")
    for (x, w, labels), [got] in zip(calls, results, strict=True):
        logits = widen(x) @ w.T
        assert_close(got, np.take_along_axis(logits, labels, 1) - np.log(np.exp(logits).sum(1, keepdims=True)))
    assert done["calls"][2]["workspace_bytes"] < 600 * 1001
