"""Cheaper forms of division and comparison give the plain form's answers."""

import numpy as np
import pytest
from support import DEVICE, run, source

RANDOM = np.random.default_rng(0)
on_both_back_ends = pytest.mark.parametrize("device", sorted({DEVICE, "cpu"}))


@on_both_back_ends
def test_a_precise_quotient_by_a_fixed_divisor_is_correctly_rounded(device):
    special = np.float32([0, -0.0, 1, -3, np.inf, -np.inf, np.nan, 1e-45, -3e-39, 3.4e38, 2**127, 2 - 2**-23, 127])
    bits = RANDOM.integers(2**32, size=(2, 499), dtype=np.uint32).view(np.float32)
    x, divisors = (np.concatenate([special, each]) for each in bits)
    x = np.tile(x, (len(divisors), 1))
    text = "fn main(x: f32[m, n], d: f32[m, 1]) {\n  q = x / d\n  return q, sum(cast(q < 1, i32), axis=1)\n}"
    _, [[got, _]] = run(source(text), [[x, divisors[:, None]]], device=device)
    with np.errstate(all="ignore"):
        expected = x / divisors[:, None]
    tiny = (np.abs(expected) < 2.0**-100) & (x != 0) & np.isfinite(divisors[:, None])
    np.testing.assert_array_equal(got[~tiny], expected[~tiny])
    np.testing.assert_array_equal(np.signbit(got[~tiny & (got == 0)]), np.signbit(expected[~tiny & (got == 0)]))
    np.testing.assert_array_max_ulp(got[tiny], expected[tiny], 2)


@on_both_back_ends
def test_data_divided_by_a_size(device):
    edges = [sign * 2**power + step for sign in (1, -1) for power in (0, 30, 31, 32, 62) for step in (-1, 0, 1)]
    x = np.concatenate([RANDOM.integers(2**30, size=64), edges, RANDOM.integers(100, size=33)])
    sizes = [1, 7, 2**30, 2**30 + 1, 2**32 + 3, 0]
    file = source("fn main(x: i64[n], d: dim) { return x // d, x % d }")
    _, results = run(file, [[x, np.array(size)] for size in sizes], device=device)
    for size, (quotient, rest) in zip(sizes, results, strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(quotient, x // size)
            np.testing.assert_array_equal(rest, x % size)


def test_positions_compared_with_large_numbers():
    limits = np.array([[0], [5], [-1], [2**32 + 5], [5 - 2**32], [2**63 - 1], [-(2**63)]])
    text = (
        "fn main(limit: i64[m, 1], n: dim) {\n  at = arange(n)\n"
        "  return sum(cast(at == limit, i32), axis=1), sum(cast(limit <= at, i32), axis=1)\n}"
    )
    _, [[equal, reached]] = run(source(text), [[limits, np.array(40)]])
    np.testing.assert_array_equal(equal, (np.arange(40) == limits).sum(1))
    np.testing.assert_array_equal(reached, (limits <= np.arange(40)).sum(1))


def test_sigmoid_is_accurate_and_its_tails_end():
    x = np.concatenate([np.linspace(-80, 80, 4001), [-1e6, 1e6, -np.inf, np.inf, np.nan]]).astype(np.float32)
    _, [[got]] = run(source("fn main(x: f32[n]) { return sigmoid(x) }"), [[x]])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(got, 1 / (1 + np.exp(-x.astype(np.float64))), rtol=1e-5)
