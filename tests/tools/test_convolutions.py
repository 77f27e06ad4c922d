"""The language's einsum, convolutions, pooling and result types, against NumPy."""

import re

import numpy as np
import pytest
from references import convolve_transposed
from support import assert_close, cinnc, run, source, widen

RANDOM = np.random.default_rng(18)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def check(text, expect, calls, device="cpu"):
    """The printed graph must build into itself, too."""
    printed = cinnc("emit", source(text), "--stage", "ir").stdout
    assert cinnc("emit", source(printed, "printed.cinn"), "--stage", "ir").stdout == printed
    done, results = run("model.cinn", calls, device=device)
    for index, (call, outputs) in enumerate(zip(calls, results, strict=True)):
        for place, (got, want) in enumerate(zip(outputs, expect(*map(widen, call)), strict=True)):
            assert_close(got, want, f"call {index}, output {place}")
    assert device == "ref" or done["plans"] == 1


def windows(x, taps, pads=((0, 0), (0, 0)), strides=(1, 1), dilations=(1, 1), fill=0):
    """Of images, as [batch, channels, rows, columns, taps...]."""
    spans = [(count - 1) * dilation + 1 for count, dilation in zip(taps, dilations, strict=True)]
    x = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill), spans, (2, 3)
    )
    return x[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def convolve(x, w, *window, groups=1):
    parts = zip(np.split(windows(x, w.shape[2:], *window), groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1)


def test_einsum():
    equations = {
        "bik,kj->bij": "a, b",
        "...k, kj": "a, b",
        "bik,kj,jl->lb": "a, b, c",
        "bik,bIk->biI": "a, a",
        "jj->j": "c",
        "jj": "c",
        "bik->kb": "a",
        "kj,ll->jlk": "b, c",
        ",kj->jk": "2, b",
    }
    results = ", ".join(f'einsum("{equation}", {operands})' for equation, operands in equations.items())
    text = f"""fn main(a: f32[s, m, k], b: f32[k, n], c: f32[n, n]) {{
      return {results}, einsum(operands=[b, c], subscripts="kj,jl")
    }}"""

    def expect(a, b, c):
        names = {"a": a, "b": b, "c": c, "2": 2}
        return [*(np.einsum(each, *map(names.get, given.split(", "))) for each, given in equations.items()), b @ c]

    sizes = [(2, 5, 7, 3), (1, 1, 1, 1), (2, 3, 0, 2), (0, 2, 3, 0)]
    check(text, expect, [[normal(s, m, k), normal(k, n), normal(n, n)] for s, m, k, n in sizes], "ref")


def test_convolutions():
    text = """fn main(x: f32[n, 4, h, w], k: f32[6, 4, 3, 2], bias: f32[6]) {
      return (conv(x, k, bias, 2, 1), conv(x, k, padding="same", dilation=[2, 3]),
              conv(x, k[:, :2], stride=[1, 3], padding=[[2, 0], 1], groups=2),
              conv(x, k[:4, :1], padding=[1, 2], groups=4), conv(x[:, :, 0], k[:, :, :1, 0], padding="valid"))
    }"""

    def expect(x, k, bias):
        return [
            convolve(x, k, [(1, 1), (1, 1)], (2, 2)) + bias[:, None, None],
            convolve(x, k, [(2, 2), (1, 2)], (1, 1), (2, 3)),
            convolve(x, k[:, :2], [(2, 0), (1, 1)], (1, 3), groups=2),
            convolve(x, k[:4, :1], [(1, 1), (2, 2)], groups=4),
            convolve(x[:, :, :1], k[:, :, :1, :1])[:, :, 0],
        ]

    sizes = [(2, 7, 6), (1, 1, 1), (0, 3, 3)]
    check(text, expect, [[normal(n, 4, h, w), normal(6, 4, 3, 2), normal(6)] for n, h, w in sizes])


def patterned(*shape):
    """Constant weights: their text, and their values."""
    count = int(np.prod(shape))
    text = f"cast(reshape(arange({count}) ** 2 % 1009 % 7 - 3, {list(shape)}), f32)"
    return text, (np.arange(count) ** 2 % 1009 % 7 - 3.0).reshape(shape)


WEIGHTS_TEXT, WEIGHTS = patterned(50, 48, 3, 3)
DENSE = f"fn main(x: f32[n, 48, h, w]) {{\n return relu(conv(x, {WEIGHTS_TEXT}, padding=[[1, 1], [2, 0]]))\n}}"


def test_winograd_is_exact_on_small_integers():
    shapes = [(2, 48, 7, 9), (1, 48, 1, 1), (1, 48, 6, 2), (0, 48, 3, 3)]
    calls = [[RANDOM.integers(-9, 9, shape).astype(np.float32)] for shape in shapes]
    done, results = run(source(DENSE), calls, device="cpu")
    for [x], [got] in zip(calls, results, strict=True):
        np.testing.assert_array_equal(got, np.maximum(convolve(x, WEIGHTS, ((1, 1), (2, 0))), 0))
    assert any("windows" in choice for choice in done["calls"][0]["choices"])  # the transform of the products


def test_winograd_with_weights_that_change_and_for_their_gradient():
    text = """fn main(x: f32[n, 96, h, w], k: f32[48, 96, 3, 3], g: f32[n, 48, h, w]) {
      y = conv(x, k, padding=1)
      return y, grad(y, k, g)
    }"""
    sizes = [(2, 7, 9), (1, 1, 1), (1, 6, 2), (0, 3, 3)]
    shapes = [[(n, 96, h, w), (48, 96, 3, 3), (n, 48, h, w)] for n, h, w in sizes]
    calls = [[RANDOM.integers(-9, 9, shape).astype(np.float32) for shape in call] for call in shapes]
    done, results = run(source(text), calls, device="cpu")
    for (x, k, g), (y, gradient) in zip(calls, results, strict=True):
        np.testing.assert_array_equal(y, convolve(x, k, ((1, 1), (1, 1))))
        np.testing.assert_array_equal(gradient, np.einsum("nchwij,nohw->ocij", windows(x, (3, 3), ((1, 1), (1, 1))), g))
    assert done["calls"][0]["launches"] >= 6  # three for each


@pytest.mark.parametrize("flags", [[], ["--exact"]])
def test_a_pixel_reaches_only_the_results_whose_windows_hold_it(flags):
    x = normal(1, 48, 8, 8)
    x[0, 5, 2, 3], x[0, 7, 7, 6] = np.nan, 1e30
    done, [[got]] = run(source(DENSE), [[x]], *flags, device="cpu")
    want = np.maximum(convolve(widen(x), WEIGHTS, ((1, 1), (2, 0))), 0)
    reached = windows(np.abs(x) > 1e9, (3, 3), ((1, 1), (2, 0))).any((1, 4, 5))[0]
    assert_close(got[..., ~reached], want[..., ~reached])
    assert any("windows" in choice for choice in done["calls"][0]["choices"]) != bool(flags)


def test_transposed_convolutions():
    text = """fn main(x: f32[n, 4, h, w], k: f32[4, 3, 3, 2], bias: f32[6]) {
      return conv_transpose(x, k), conv_transpose(x, k, bias, [2, 3], [1, 0], [1, 2], 2, [1, 2])
    }"""

    def expect(x, k, bias):
        spread = convolve_transposed(x, k, (2, 3), (1, 2), (1, 0), (0, -2), 2)
        return convolve_transposed(x, k, (1, 1), (1, 1), (0, 0), (0, 0), 1), spread + bias[:, None, None]

    check(text, expect, [[normal(2, 4, h, w), normal(4, 3, 3, 2), normal(6)] for h, w in [(4, 5), (1, 1)]], "ref")


def test_pooling():
    text = """fn main(x: f32[n, c, 7, 8]) {
      return (max_pool(x, 2), max_pool(x, [3, 2], 1, 1, [1, 2]), max_pool(x, 2, ceil_mode=true), avg_pool(x, 3, 2, 1),
              avg_pool(x, 3, 2, 1, ceil_mode=true, count_include_pad=false))
    }"""

    def expect(x):
        ones, taps = [(1, 1), (1, 1)], (4, 5)
        return [
            windows(x, (2, 2), strides=(2, 2)).max(taps),
            windows(x, (3, 2), ones, dilations=(1, 2), fill=-np.inf).max(taps),
            windows(x, (2, 2), [(0, 1), (0, 0)], (2, 2), fill=-np.inf).max(taps),
            windows(x, (3, 3), ones, (2, 2)).mean(taps),
            np.nanmean(windows(x, (3, 3), [(1, 1), (1, 2)], (2, 2), fill=np.nan), taps),
        ]

    check(text, expect, [[normal(2, 3, 7, 8)]])
    # The image has a fixed size, so no kernel works out the divisors.
    assert "trunc_divide" not in cinnc("emit", "model.cinn", "--device", "cpu", "--stage", "fused").stdout


@pytest.mark.parametrize(
    ("operands", "result", "largest"),
    [(np.int8, np.int32, 127), (np.float16, np.float32, 300), (np.float32, np.float64, 1 << 20)],
)
def test_a_wider_result_holds_sums_that_the_operands_type_cannot(operands, result, largest):
    narrow, wide = (f"{np.dtype(each).kind}{np.dtype(each).itemsize * 8}" for each in (operands, result))
    text = f"""fn main(a: {narrow}[m, k], b: {narrow}[n, k]) {{
      return (matmul(a, b.T, dtype={wide}), einsum("ik,jk", a, b, dtype={wide}), matmul(a[0], b[0], {wide}),
              conv(a[:, :, None], b[:, :, None], dtype={wide})[:, :, 0],
              conv(a[:2][None], b[:2, None, :], groups=2, dtype={wide})[0, :, 0])
    }}"""
    a, b = (RANDOM.integers(largest // 2, largest, (rows, 40)) for rows in (3, 5))
    exact = a @ b.T
    _, [outputs] = run(source(text), [[a.astype(operands), b.astype(operands)]], device="cpu")
    for got, want in zip(outputs, [exact, exact, exact[0, 0], exact, exact.diagonal()[:2]], strict=True):
        np.testing.assert_array_equal(got, want.astype(result), strict=True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("matmul(a, a.T, dtype=i32)", "matmul of f32 cannot give i32"),
        ("einsum(a, a)", "subscripts must be a string"),
        ('einsum("ij")', "needs the argument operands"),
        ('einsum("ij", [])', "needs an operand"),
        ('einsum("ij,jk", a)', "has 1 operand, but its equation has terms for 2"),
        ('einsum("ijk", a)', "operand 0 of einsum has rank 2, but its term has rank 3"),
        ('einsum("i1", a)', 'but one is "i1"'),
        ('einsum("ij->k", a)', "the label k, but no operand"),
        ('einsum("ij->jj", a)', "the label j twice"),
        ('einsum("ii", a)', "diagonal are 2 and 3"),
        ('einsum("ij,jk", a, a)', "3 and 2"),
        ('einsum("ij,kj", a, cast(a, f16))', "einsum needs operands of one type"),
        ("conv(a, a)", "x has rank 2"),
        ("conv(x, k[0])", "weight has rank 3"),
        ("conv(x, k, groups=2)", "channels of the input and the weights are 4 and 8"),
        ("conv(x, k, a[0])", "channels of the result and the bias are 6 and 3"),
        ("conv(x, k, zeros([6], f16))", "the bias must have the result's type, f32, but has f16"),
        ("conv(x, k, stride=[1, 2, 3])", "stride has 3 entries, but x has 2 spatial axes"),
        ("conv(x, k, stride=0)", "stride must be from 1"),
        ("conv(x, k, padding=-1)", "padding cannot be negative"),
        ('conv(x, k, padding="full")', '"valid" or "same"'),
        ("conv(x, k, dilation=3)", "a window of 7 does not fit in 5"),
        ("conv_transpose(x, k[:4], padding=4)", "the padding leaves a transposed convolution with the size -1"),
        ("max_pool(x, 0)", "a window cannot have the size 0"),
        ("max_pool(x, None)", "kernel_size must be an integer"),
        ("avg_pool(x > 0, 2)", "x must be a tensor of floats"),
    ],
)
def test_an_error_names_its_place_and_cause(call, cause):
    text = f"fn main(a: f32[2, 3], x: f32[1, 4, 5, 5], k: f32[6, 4, 3, 3]) {{\n  return {call}\n}}"
    message = cinnc("emit", source(text), "--stage", "ir", status=1).stderr
    assert re.search(rf"model\.cinn:2:10: .*{re.escape(cause)}", message), message
