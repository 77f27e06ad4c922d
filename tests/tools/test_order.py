"""Scans and sorts against NumPy, at sizes that reach each of their schedules."""

import numpy as np
import pytest
from support import DEVICE, assert_close, cinnc, run, source

DEVICES = list(dict.fromkeys([DEVICE, "cpu", "ref"]))
everywhere = pytest.mark.parametrize("device", DEVICES)


def integers(shape, dtype=np.int32, bound=1000):
    return np.random.default_rng(shape).integers(-bound, bound, shape).astype(dtype)


def choices(result):
    return {choice for call in result["calls"] for choice in call["choices"]}


def check(text, calls, expected, device, *flags):
    result, outputs = run(source(text), calls, *flags, device=device)
    for call, got in zip(calls, outputs, strict=True):
        for one, wanted in zip(got, expected(*call), strict=True):
            assert_close(one, wanted, str([x.shape for x in call]))
    return result


@everywhere
def test_rows_scan_in_one_kernel_with_their_neighbours(device):
    text = "fn main(x: i32[m, n]) { y = x * 3\n return y, cumulative_sum(y + 1, 1, i32) - x }"
    shapes = [(1, 1), (70, 3), (5, 8), (3, 0), (0, 3), (9, 256), (3, 257), (2, 1024), (2, 4100), (1, 40000), (2, 17001)]
    calls = [[integers(shape)] for shape in shapes]
    result = check(text, calls, lambda x: [x * 3, (x * 3 + 1).cumsum(1, np.int32) - x], device)
    assert result["plans"] == 1
    if device == "sim":
        assert len(choices(result)) == 6
        assert [call["launches"] for call in result["calls"]] == [1, 1, 1, 0, 0, 1, 1, 1, 1, 2, 2]


@everywhere
def test_columns_scan(device):
    text = "fn main(x: i64[b, m, n]) { return cumulative_sum(x, 1) * 2 }"
    shapes = [(1, 1, 1), (2, 7, 3), (3, 9, 130), (1, 300, 33), (2, 200, 64), (1, 700, 3), (1, 17000, 2), (2, 0, 2)]
    result = check(text, [[integers(shape, np.int64)] for shape in shapes], lambda x: [x.cumsum(1) * 2], device)
    if device == "sim":
        assert sum("column" in choice for choice in choices(result)) == 4


@everywhere
def test_scans_of_other_types(device):
    text = """fn main(h: f16[n], p: f64[n], b: bool[n], s: i8[n]) {
      return cumulative_sum(h), cumulative_prod(p, include_initial=true), cumulative_sum(b), cumulative_sum(s, dtype=i8)
    }"""
    rng = np.random.default_rng(1)
    calls = [
        [np.ones(n, np.float16), rng.choice([-1, 1.0], n), rng.random(n) < 0.3, integers(n, np.int8)] for n in (0, 4100)
    ]
    _, outputs = run(source(text), calls, device=device)
    for (h, p, b, s), got in zip(calls, outputs, strict=True):
        wanted = [h.cumsum(dtype=float).astype(h.dtype), np.append(1, p.cumprod()), b.cumsum(), s.cumsum(dtype=s.dtype)]
        for one, other in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(one, other, strict=True)


@everywhere
def test_scans_feed_each_other_and_reductions(device):
    text = "fn main(x: i64[m, n]) { a = cumulative_sum(x, 0)\n return cumulative_sum(a, 1) - max(a, 1, true), sum(a) }"
    calls = [[integers(shape, np.int64)] for shape in [(5, 5), (3, 70)]]
    check(text, calls, lambda x: [x.cumsum(0).cumsum(1) - x.cumsum(0).max(1, keepdims=True), x.cumsum(0).sum()], device)


@everywhere
def test_an_index_out_of_range_is_reported_from_a_scan_or_a_sort(device):
    for index, op in enumerate(["cumulative_sum", "argsort"]):
        file = source(f"fn main(x: f32[n]) {{ return {op}(x[arange(n) + 1]) }}", f"{index}.cinn")
        assert "index 5 is out of range" in cinnc("run", file, "--device", device, "--dim", "n=5", status=1).stderr


@everywhere
def test_sorts_are_stable_with_nan_last(device):
    text = "fn main(x: f32[m, n]) { return argsort(x), argsort(x, descending=true), argsort(x, 0) }"
    values = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, *np.arange(-20, 20)], np.float32)
    shapes = [(1, 1), (0, 4), (300, 5), (3, 64), (1, 1024), (2, 1025)]
    calls = [[np.random.default_rng(shape).choice(values, shape)] for shape in shapes]
    check(text, calls, lambda x: [np.argsort(y, axis, kind="stable") for y, axis in [(x, 1), (-x, 1), (x, 0)]], device)


@everywhere
def test_long_sorts_merge(device):
    calls = [[integers(shape, np.int16)] for shape in [(2, 8192), (2, 8193), (1, 66000)]]
    result = check("fn main(x: i16[m, n]) { return argsort(x) }", calls, lambda x: [x.argsort(kind="stable")], device)
    if device == "sim":
        assert [call["launches"] for call in result["calls"]] == [2, 3, 4]


@everywhere
def test_the_ends_of_each_type_sort_in_their_places(device):
    text = "fn main(a: u64[n], b: i64[n], c: bool[n]) { return sort(a), sort(b, descending=true), sort(c) }"
    b = np.array([2**63 - 1, 0, -(2**63), -1, 2**63 - 1, 5])
    check(text, [[b.astype(np.uint64), b, b > 0]], lambda a, b, c: [np.sort(a), np.sort(b)[::-1], np.sort(c)], device)


@everywhere
def test_a_top_k_keeps_only_k_of_each_run(device):
    text = "fn main(x: f32[m, n], k: dim) { return argsort(x, descending=true)[:, :k] }"
    sizes = [(2, 9000, 5), (2, 9000, 1500), (3, 40, 0), (3, 40, 7), (1, 3000, 4000)]
    calls = [[integers((m, n), np.float32), np.array(k)] for m, n, k in sizes]
    result = check(text, calls, lambda x, k: [np.argsort(-x, kind="stable")[:, :k]], device)
    if device == "sim":
        assert [kernel["grid"][0] for kernel in result["calls"][0]["kernels"]] == [18, 1, 1, 1]


def test_printed_scans_and_sorts_build_again():
    file = source("fn main(x: f32[m, n]) { return cumulative_prod(cast(argsort(x, 0, true), i32), 1, i32) }")
    printed = cinnc("emit", file, "--stage", "ir").stdout
    assert "argsort(" in printed
    assert cinnc("emit", source(printed, "again.cinn"), "--stage", "ir").stdout == printed


@pytest.mark.parametrize("length", [1, 3, 16])
def test_short_rows_of_a_constant_length_stay_apart(length):
    """Several rows share a warp, in a scan as in a reduction."""
    text = f"fn main(x: i64[m, {length}]) {{ return cumulative_sum(x, 1), sum(x, 1) }}"
    check(text, [[integers((37, length), np.int64)]], lambda x: [x.cumsum(1), x.sum(1)], DEVICE)
