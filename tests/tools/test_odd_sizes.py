"""The choices for sizes that vectors do not divide: each is taken when it should be, and gives NumPy's values."""

import numpy as np
import pytest
from support import BF16, DEVICE, assert_close, narrow, run, source, widen

pytestmark = pytest.mark.skipif(DEVICE not in ("sim", "cuda"), reason="these are a GPU's choices")
RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=BF16):
    return narrow(RANDOM.standard_normal(shape), np.dtype(dtype))


def check(text, expect, cases):
    """Each case is the inputs, and words of the first choice."""
    report, results = run(source(text), [inputs for inputs, _ in cases], "--strict")
    for (inputs, words), call, got in zip(cases, report["calls"], results, strict=True):
        what = f"{[each.shape for each in inputs]}"
        assert words in call["choices"][0], what
        for array, expected in zip(got, expect(*map(widen, inputs)), strict=True):
            assert_close(array, expected, what)
    return report["calls"]


def test_pointwise_rows_divide_once_for_each_thread():
    check(
        "fn main(x: bf16[a, b, n], row: bf16[a, b, 1], column: bf16[n]) { return x * row + column }",
        lambda x, row, column: [x * row + column],
        [
            ([normal(a, b, n), normal(a, b, 1), normal(n)], words)
            for a, b, n, words in [
                (3, 3, 257, "by rows of n, 8 elements"),
                (1, 2, 1031, "by rows of n, 8 elements"),
                (3, 40, 9, "pointwise, 8 elements at a time, and the edges"),
                (3, 40, 7, "pointwise, one element"),
                (2, 3, 512, "pointwise, 8 elements"),
            ]
        ],
    )


def test_pointwise_rows_that_start_unlike_each_other():
    check(
        "fn main(x: f32[m, 2 * n], y: f32[m, k]) { return concat([x[:, :n] - x[:, n:], y], axis=1) }",
        lambda x, y: [np.hstack([np.subtract(*np.hsplit(x, 2)), y])],
        [
            ([normal(m, 2 * n, dtype="f4"), normal(m, k, dtype="f4")], "by rows")
            for m, n, k in [(9, 255, 2), (2, 1, 600), (1, 513, 0)]
        ],
    )


def test_a_value_for_each_channel_may_change_inside_a_vector():
    def expect(x, weight):
        return [(x - x.max((1, 2), keepdims=True)) * np.exp(weight)[:, None]]

    check(
        "fn main(x: bf16[m, c, n], weight: bf16[c]) {\n"
        "  return (x - max(x, axis=[1, 2], keepdims=true)) * exp(weight)[:, None]\n}",
        expect,
        [
            ([normal(3, c, n), normal(c)], words)
            for c, n, words in [(11, 9, "edges"), (3, 1023, "edges"), (13, 7, "one element"), (1, 67, "edges")]
        ],
    )


def test_odd_columns_are_taken_a_warp_apart():
    def expect(x, row):
        return [(x * row).sum(1), x.argmax(1), x - x.max(1, keepdims=True)]

    check(
        "fn main(x: f32[b, m, n], row: f32[b, m, 1]) {\n"
        "  return sum(x * row, axis=1), argmax(x, axis=1), x - max(x, axis=1, keepdims=true)\n}",
        expect,
        [
            ([normal(b, m, n, dtype="f4"), normal(b, m, 1, dtype="f4")], words)
            for b, m, n, words in [
                (3, 37, 257, "columns, 4 elements at a time, a warp apart"),
                (2, 1, 383, "a warp apart"),
                (1, 300, 259, "split over blocks, 4 elements at a time, a warp apart"),
                (2, 9, 255, "one element"),
            ]
        ],
    )


def test_odd_rows_and_columns_are_reduced_in_one_reading():
    [call] = check(
        "fn main(x: f32[m, n]) { return x - max(x, axis=1, keepdims=true), sum(x * x, axis=0) }",
        lambda x: [x - x.max(1, keepdims=True), (x * x).sum(0)],
        [([normal(1100, 515, dtype="f4")], "in the same reading, one element")],
    )
    if DEVICE == "sim":
        assert call["traffic"]["input_0"]["bytes"] == 1100 * 515 * 4


def test_the_equal_parts_of_a_concat_share_one_reading():
    calls = check(
        "fn main(x: bf16[m, n]) { return concat([x * 2, -x, x * x], axis=1) + 1 }",
        lambda x: [np.hstack([x * 2, -x, x * x]) + 1],
        [([normal(m, n)], "pointwise") for m, n in [(5, 64), (3, 301), (4, 3)]],
    )
    if DEVICE == "sim":
        assert [call["traffic"]["input_0"]["bytes"] for call in calls] == [2 * 5 * 64, 2 * 3 * 301, 2 * 4 * 3]


@pytest.mark.parametrize(("name", "dtype"), [("bf16", BF16), ("f32", "f4")])
def test_even_and_odd_elements_move_together(name, dtype):
    def expect(x):
        even, odd = x[:, ::2], x[:, 1::2]
        return [np.stack([even - odd, even * odd], axis=-1)]

    calls = check(
        f"fn main(x: {name}[m, 2 * n]) {{\n  even, odd = x[:, ::2], x[:, 1::2]\n"
        "  return stack([even - odd, even * odd], axis=-1)\n}",
        expect,
        [([normal(5, 72, dtype=dtype)], "even and odd together"), ([normal(3, 14, dtype=dtype)], "one element")],
    )
    for traffic in (calls[0]["traffic"][key] for key in ("input_0", "output_0") if DEVICE == "sim"):
        assert traffic["bytes"] == 16 * traffic["accesses"] == 5 * 72 * np.dtype(dtype).itemsize


def test_the_first_best_lane_wins_and_nan_is_best():
    x = np.round(normal(64, 72, dtype="f4"))
    x[np.arange(48), RANDOM.integers(72, size=48)] = np.nan
    x[np.arange(24), RANDOM.integers(72, size=24)] = np.nan
    x[::3, 0], x[-1] = np.inf, -np.inf
    check(
        "fn main(x: f32[m, n]) { return argmax(x, axis=1), argmin(x, axis=1) }",
        lambda x: [x.argmax(1), x.argmin(1)],
        [([x], "4 elements"), ([x[:, :71].copy()], "edges")],
    )
