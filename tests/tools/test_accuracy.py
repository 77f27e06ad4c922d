"""Long sums do not drift, means do not overflow before they divide, and equal products cancel."""

import re

import numpy as np
import pytest
from support import DEVICE, run, source, widen

RANDOM = np.random.default_rng(0)
DRIFT = 3e-6  # one sum of 512 tenths is off by more
pytestmark = pytest.mark.parametrize("device", sorted({DEVICE, "cpu"}))


def tenths(*shape):
    """Like terms, whose rounding errors all lean one way."""
    return np.full(shape, 0.1, np.float32)


def results(returned, inputs, device, *flags, parameters="x: f32[m, n]"):
    """Each input with its outputs."""
    file = source(f"fn main({parameters}) {{ return {returned} }}")
    return zip(inputs, run(file, [[x] for x in inputs], *flags, device=device)[1], strict=True)


def oriented(shapes, axis):
    return [shape if axis else shape[::-1] for shape in shapes]


# A batch-invariant GPU kernel splits nothing, and so reaches its longest loops at sizes that the simulator can run.
@pytest.mark.parametrize("flags", [[], ["--batch-invariant"]])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums(device, axis, flags):
    shapes = oriented([(2, 400003), (4, 300000), (9, 16384), (40, 4000), (3, 128), (3, 127)], axis)
    for x, [total] in results(f"sum(x, axis={axis})", [tenths(*shape) for shape in shapes], device, *flags):
        np.testing.assert_allclose(total, widen(x).sum(axis), DRIFT, err_msg=str(x.shape))


@pytest.mark.parametrize("flags", [[], ["--batch-invariant"]])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_statistics(device, axis, flags):
    inputs = [tenths(*shape) for shape in oriented([(2, 200003), (9, 16384)], axis)]
    for x in inputs:
        np.moveaxis(x, axis, 0)[::3] = 0.7
    returned = f"mean(x, axis={axis}), var(x, axis={axis}), softmax(x, axis={axis})"
    for x, (mean, variance, softmax) in results(returned, inputs, device, *flags):
        np.testing.assert_allclose(mean, widen(x).mean(axis), DRIFT)
        np.testing.assert_allclose(variance, widen(x).var(axis), DRIFT)
        np.testing.assert_allclose(softmax, np.exp(widen(x)) / np.exp(widen(x)).sum(axis, keepdims=True), DRIFT)


def test_columns_summed_with_the_rows(device):
    shape = (100000, 16) if device == "cpu" else (1100, 512)
    inputs = [tenths(*shape), tenths(*shape) * np.float32(1e37)]
    for x, (rows, columns) in results("x - max(x, axis=1, keepdims=true), mean(x, axis=0)", inputs, device):
        assert not rows.any()
        np.testing.assert_allclose(columns, x[0], DRIFT)


@pytest.mark.parametrize("flags", [[], ["--batch-invariant"]])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_scans(device, axis, flags):
    x = tenths(1, 1000003) if axis else tenths(10000, 32)
    [(_, [got])] = results(f"cumulative_sum(x, axis={axis})", [x], device, *flags)
    np.testing.assert_allclose(got, widen(x).cumsum(axis), DRIFT)


def test_deep_products(device):
    x = tenths(3, 50001)
    x[2, 5] = np.inf
    [(_, [got])] = results("x @ x.T", [x], device, "--batch-invariant")
    np.testing.assert_allclose(got, widen(x) @ widen(x).T, DRIFT)


@pytest.mark.parametrize("size", [5e17, 1e-18])
@pytest.mark.parametrize("axis", [0, 1])
def test_statistics_of_extreme_values(device, axis, size):
    shapes = oriented([(2, 200000), (9, 4096), (3, 500)], axis)
    inputs = [(RANDOM.uniform(-2, 2, shape) * size).astype(np.float32) for shape in shapes]
    returned = f"var(x, axis={axis}, correction=1), x / sqrt(mean(x * x, axis={axis}, keepdims=true))"
    for x, (variance, normed) in results(returned, inputs, device):
        np.testing.assert_allclose(variance, widen(x).var(axis, ddof=1), 1e-5)
        np.testing.assert_allclose(normed, x / np.sqrt((widen(x) ** 2).mean(axis, keepdims=True)), 1e-5)


@pytest.mark.parametrize(("dtype", "value"), [("f32", 1e36), ("f64", 1e306)])
def test_a_mean_whose_sum_does_not_fit(device, dtype, value):
    x = np.full((1000, 3), value, dtype.replace("f", "float"))
    returned = "mean(x), mean(x, axis=0), break_graph(x).T - mean(x, axis=0, keepdims=true).T / 2"
    [(_, got)] = results(returned, [x], device, parameters=f"x: {dtype}[m, n]")
    for each, expected in zip(got, [value, value, value / 2], strict=True):
        np.testing.assert_allclose(each, expected, DRIFT)


def test_the_interpreter_agrees_on_a_large_variance(device):
    x = RANDOM.uniform(-1e18, 1e18, (2, 5000)).astype(np.float32)
    [(_, [got])] = results("var(x)", [x], device, "--check")
    np.testing.assert_allclose(got, widen(x).var(), 1e-5)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_equal_products_cancel(device, dtype):
    zeros = [
        "a * b - c * d",
        "a * b + (-c) * d",
        "-(a * b) + c * d",
        "0.1 * a - 0.1 * c",
        "a / 3 - c / 3",
        "a * b + a * 0 - c * d",
        "where(a > 0, a * b, 0) - c * d",
        "a * b - break_graph(c * d)",
        "mean(a * a, axis=1, keepdims=true) - mean(a, axis=1, keepdims=true) ** 2",
    ]
    # Each has operands of its own, so that no product has a second user.
    parameters = ", ".join(f"{name}{k}: {dtype}[m, 1]" for k in range(len(zeros)) for name in "abcd")
    numbered = [re.sub(r"\b[abcd]\b", rf"\g<0>{k}", zero) for k, zero in enumerate(zeros)]
    pair = list(RANDOM.uniform(0.1, 1, (2, 1000, 1)).astype(dtype.replace("f", "float")))
    file = source(f"fn main({parameters}) {{ return {', '.join(numbered)} }}")
    _, [got] = run(file, [pair * 2 * len(zeros)], device=device)
    assert [zero for zero, each in zip(zeros, got, strict=True) if each.any()] == []
