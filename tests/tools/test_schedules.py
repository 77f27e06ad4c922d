"""Choices that only some sizes reach: each is taken when it should be, and gives NumPy's values."""

from math import erf

import numpy as np
import pytest
from support import BF16, DEVICE, assert_close, narrow, report, run, source, widen

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("order", ["rows, columns", "columns, rows"])
def test_rows_and_columns_are_reduced_in_one_reading(order):
    statements = {"rows": "rows = v - max(v, axis=1, keepdims=true)", "columns": "columns = sum(v * v, axis=0)"}
    body = "\n".join(statements[name] for name in order.split(", "))
    file = source(f"fn main(x: bf16[m, n]) {{\nv = cast(x, f32)\n{body}\nreturn cast(rows, bf16), columns\n}}")
    calls = [[narrow(normal(*shape), BF16)] for shape in [(1100, 1032), (5, 1032), (0, 1032)]]
    done, results = run(file, calls)
    for [x], (rows, columns) in zip(calls, results, strict=True):
        assert_close(rows, widen(x) - widen(x).max(1, keepdims=True))
        assert_close(columns, (widen(x) ** 2).sum(0))
    if DEVICE == "sim":
        assert [call["traffic"]["input_0"]["bytes"] for call in done["calls"]] == [1100 * 1032 * 2, 5 * 1032 * 4, 0]


def test_small_independent_groups_share_a_launch():
    file = source("fn main(x: f32[a], y: f32[b], z: f32[c, 3]) { return x + 1, exp(y), z.T * 2 }")
    calls = [
        [normal(a), normal(b), normal(c, 3)] for a, b, c in [(5, 1000, 300), (513, 0, 1), (0, 7, 2), (9, 300000, 2)]
    ]
    done, results = run(file, calls)
    for (x, y, z), got in zip(calls, results, strict=True):
        for array, expected in zip(got, [x + 1, np.exp(y), z.T * 2], strict=True):
            assert_close(array, expected)
    if DEVICE == "sim":  # the sizes suit its device
        assert [call["launches"] for call in done["calls"]] == [1, 1, 2, 3]


def test_an_optimiser_takes_two_launches_for_all_its_tensors():
    sizes = [5, 300000, 1024, 1, 777]
    parameters = ", ".join(f"inout w{k}: f32[n{k}], g{k}: f32[n{k}], inout t{k}: f32[]" for k in range(len(sizes)))
    body = "".join(f"t{k}[...] = t{k} + 1\nw{k}[...] = w{k} - g{k} / t{k}\n" for k in range(len(sizes)))
    shape = ",".join(f"n{k}={size}" for k, size in enumerate(sizes))
    done = report("run", source(f"fn main({parameters}) {{\n{body}}}"), "--device", DEVICE, "--check", "--shape", shape)
    assert DEVICE == "cpu" or done["calls"][0]["launches"] == 2


@pytest.mark.parametrize("shape", [(20001, 1), (1900, 9), (600, 31), (301, 63)])
def test_odd_short_rows_move_in_whole_vectors(shape):
    body = "v = cast(x, f32) * w\nreturn cast(softmax(v), bf16), argmax(v, axis=1), v - 1"
    x, w = narrow(normal(*shape), BF16), normal(shape[1])
    done, [(weights, places, less)] = run(source(f"fn main(x: bf16[m, n], w: f32[n]) {{\n{body}\n}}"), [[x, w]])
    v = widen(x) * w
    assert_close(weights, np.exp(v) / np.exp(v).sum(1, keepdims=True))
    assert_close(less, v - 1)
    assert (places == v.argmax(1)).all()
    if DEVICE == "sim":
        moved = done["calls"][0]["traffic"]["input_0"]
        assert moved["bytes"] == x.nbytes
        assert moved["bytes"] > 15 * moved["accesses"]


@pytest.mark.parametrize("shape", [(2, 70001), (400, 20008), (70001, 8), (30011, 3)])
def test_statistics_of_long_axes_take_one_reading_and_survive_a_large_mean(shape):
    axis = int(shape[1] > shape[0])
    file = source(
        f"fn main(x: f32[m, n]) {{ return var(x, axis={axis}), logsumexp(x, axis={axis}), argmax(x, axis={axis}) }}"
    )
    x = np.round(normal(*shape) * 2) + 3000
    done, [(variance, log_sum, best)] = run(file, [[x]])
    assert_close(variance, widen(x).var(axis))
    assert_close(log_sum - 3000, np.log(np.exp(widen(x) - 3000).sum(axis)))
    assert_close(best, x.argmax(axis))
    if DEVICE == "sim":
        assert done["calls"][0]["traffic"]["input_0"]["bytes"] == x.nbytes


def test_indices_beyond_32_bits():
    """The tensors are views that are never stored, so only the index arithmetic is large."""
    file = source(
        "fn main(x: i64[k], n: dim) {\n"
        "  grid = reshape(arange(n * n), [n, n])[n - 5:, n - 2000:].T + sum(x)\n"
        "  return -grid, sum(grid, axis=0), max(grid, axis=1)\n}"
    )
    n = 100003
    done, [results] = run(file, [[np.arange(3), np.array(n)]])
    grid = (np.arange(n - 5, n)[:, None] * n + np.arange(n - 2000, n)).T + 3
    for got, expected in zip(results, [-grid, grid.sum(0), grid.max(1)], strict=True):
        assert_close(got, expected)
    assert sum(kernel["name"].endswith("_64") for kernel in done["calls"][0]["kernels"]) >= 3


def test_gelu_is_accurate_and_its_tails_end():
    x = np.concatenate([np.linspace(-9, 9, 4001), [-1e6, 1e6, -1e30, 1e30, 1e-20]]).astype(np.float32)
    _, [[got]] = run(source("fn main(x: f32[n]) { return 1 + erf(x) }"), [[x]])
    np.testing.assert_allclose(got, [1 + erf(value) for value in x], rtol=0, atol=3e-7)
    assert got[-5] == got[-3] == 0


def test_dividing_by_a_row_value_survives_extremes():
    x, divisors = np.tile(np.float32([1e-42, 3e-40, 0, -1e-41]), (4, 2)), np.float32([[1e-42], [3], [0], [np.inf]])
    _, [[got]] = run(
        source("fn main(x: f32[m, n], d: f32[m, 1]) { return x / (d + 0 * max(x, axis=1, keepdims=true)) }"),
        [[x, divisors]],
    )
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, x / divisors, rtol=1e-6, atol=3e-45)


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_a_reduction_is_stored_through_a_transpose_of_its_other_axes(device):
    body = "return swapaxes(x - max(x, axis=2, keepdims=true), 0, 1), sum(x, axis=2).T"
    x = normal(5, 6, 40)
    done, [(rows, sums)] = run(source(f"fn main(x: f32[a, b, n]) {{ {body} }}"), [[x]], device=device)
    assert_close(rows, widen(x - x.max(2, keepdims=True)).swapaxes(0, 1))
    assert_close(sums, widen(x).sum(2).T)
    assert done["calls"][0]["launches"] == 1
