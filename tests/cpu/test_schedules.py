"""Each choice is taken when it should be, gives NumPy's values, and gives the same bits on any number of threads."""

import os
import signal

import numpy as np
import pytest
from native import Function, at_every_level

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.standard_normal(5_000_011, np.float32)
STREAMS = "stored past the cache"


def normal(*shape):
    size = int(np.prod(shape))
    return NOISE[RANDOM.integers(len(NOISE) - size) :][:size].reshape(shape)


def program(parameters, *lines):
    return f"fn main({parameters}) {{\n" + "\n".join(lines) + "\n}"


def check(text, expect, cases, gaps=(0,)):
    """Each case is the inputs, and words of its first choice. That streams only if the words say so."""
    alone, together = Function(text), Function(text, threads=3)
    for inputs, *words in cases:
        with np.errstate(all="ignore"):
            expected = expect(*(each.astype(np.float64) if each.dtype.kind == "f" else each for each in inputs))
        for gap in gaps:
            results, what = alone(*inputs, gap=gap), f"{[each.shape for each in inputs]}, gap {gap}"
            assert all(word in alone.choices[0] for word in words), what
            assert not words or (STREAMS in alone.choices[0]) == (STREAMS in words), what
            for got, again, want in zip(results, together(*inputs, gap=gap), expected, strict=True):
                assert got.tobytes() == again.tobytes(), what
                bound = {"f4": 1e-4, "f2": 2e-3}.get(got.dtype.str[1:], 0)
                scale = np.abs(want[np.isfinite(want)][:4096]).mean() if np.isfinite(want).any() else 0
                assert got.shape == want.shape, what
                assert np.allclose(got, want, bound, bound * scale, equal_nan=True), what


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def standardize(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1)


@at_every_level
def test_pointwise_runs_of_any_length_and_alignment(level):
    text = program("x: f32[m, n], b: f32[n]", "return x + b, x * b")
    cases = [([normal(m, n), normal(n)], "pointwise") for m, n in [(1, 1), (7, 3), (5, 16), (3, 83), (700, 129)]]
    cases += [([normal(m, n), normal(n)], STREAMS) for m, n in [(1100, 1023), (220_001, 5)]]
    check(text, lambda x, b: [x + b, x * b], cases, gaps=(0, 5))


@pytest.mark.parametrize(("name", "rows"), [("f16", 4200), ("i8", 8400)])
def test_narrow_results_stream_whole_lines(name, rows):
    text = program("x: i8[m, n], b: i8[n]", f"return cast(x + b, {name})")
    inputs = [RANDOM.integers(-60, 60, shape, np.int8) for shape in [(rows, 1001), 1001]]
    check(text, lambda x, b: [x + b], [(inputs, STREAMS)], gaps=(7,))


def test_concats_slices_and_gathers():
    text = program(
        "x: f32[m, a], y: f32[m, b], at: i64[m]",
        "joined = concat([x, take(y, at, axis=0), x[:, ::-1], y[:, ::2]], axis=1)",
        "return joined, sum(joined, axis=1), max(joined, axis=0)",
    )

    def expect(x, y, at):
        joined = np.concatenate([x, y[at], x[:, ::-1], y[:, ::2]], 1)
        return [joined, joined.sum(1), joined.max(0)]

    sizes = [(1, 1, 1), (3, 0, 5), (4, 37, 0), (9, 70, 19), (300, 130, 67)]
    check(text, expect, [([normal(m, a), normal(m, b), RANDOM.integers(-m, m, m)],) for m, a, b in sizes])


ROWS = [((m, n), "short rows") for m, n in [(1, 1), (5, 9), (3, 16), (40, 83), (300, 197), (2, 16384)]]
ROWS += [((3, 16385), "medium rows"), ((8, 65537), "long rows"), ((2, 70001), "rows in pieces")]
ROWS += [((11_000, 197), "short rows", STREAMS), ((107, 20_001), "medium rows", STREAMS)]
ROWS += [((1, 2_100_001), "rows in pieces", STREAMS), ((64, 1), "tiny rows"), ((9001, 3), "tiny rows")]


@at_every_level
def test_softmax_along_rows(level):
    cases = [([normal(*shape) * 3], *words) for shape, *words in (ROWS if level == "native" else ROWS[3::2])]
    check(program("x: f32[m, n]", "return softmax(x, axis=1)"), lambda x: [softmax(x, 1)], cases, gaps=(3,))


@at_every_level
def test_what_rows_share_is_made_again_where_it_changes(level):
    text = program(
        "x: f32[b, m, n], mask: i64[b, 1, n], w: f32[n]", "return softmax(x * exp(w) - cast(mask, f32) * 0.5, axis=2)"
    )
    shapes = [(1, 1, 4), (7, 1, 33), (5, 3, 70), (40, 9, 197)]
    masks = [RANDOM.choice([0, 1, 3, 2**31, 2**40], (b, 1, n), p=[0.4, 0.4, 0.18, 0.01, 0.01]) for b, _, n in shapes]
    cases = [([normal(*shape), mask, normal(shape[2])],) for shape, mask in zip(shapes, masks, strict=True)]
    check(text, lambda x, mask, w: [softmax(x * np.exp(w) - mask * 0.5, 2)], cases)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_running_peak_follows_rows_that_rise(axis):
    steps = np.arange(20001, dtype=np.float32)
    rows = np.stack([steps * 1e-4, steps * 0.1, -steps, np.where(steps < 9000, -np.inf, steps % 3), steps * 0 + 1e30])
    rows = np.ascontiguousarray(np.tile(rows, (2, 1)).T if axis == 0 else rows, np.float32)
    [got] = Function(program("x: f32[m, n]", f"return logsumexp(x, axis={axis})"))(rows)
    np.testing.assert_allclose(got, np.logaddexp.reduce(rows.astype(np.float64), axis), 3e-7)


def test_variance_along_rows_with_a_broadcast_inside():
    text = program(
        "x: f32[m, c, n], w: f32[c, 1]",
        "centred = x - mean(x, axis=[1, 2], keepdims=true)",
        "return centred * rsqrt(mean(centred * centred, axis=[1, 2], keepdims=true) + 1) * w",
    )
    cases = [((3, 2, 5), "short"), ((2, 7, 3001), "medium"), ((1, 3, 30_001), "pieces"), ((99, 7, 3051), STREAMS)]
    cases = [([normal(*shape) + 30, normal(shape[1], 1)], word) for shape, word in cases]
    check(text, lambda x, w: [standardize(x, (1, 2)) * w], cases)


@pytest.mark.parametrize("axis", [0, 1])
def test_ties_infinities_and_nan_in_reductions(axis):
    text = program("x: f32[m, n]", f"return argmax(x, axis={axis}), min(x, axis={axis}), softmax(x, axis={axis})")
    cases = []
    for length in (3, 83, 20_000, 70_001):
        x = np.round(normal(6, length))
        x[0], x[1, : length // 2], x[2, length // 3 :: 2], x[3, -1] = -np.inf, -np.inf, np.nan, np.inf
        cases.append(([x if axis else x.T],))
    check(text, lambda x: [x.argmax(axis), x.min(axis), softmax(x, axis)], cases)


@at_every_level
def test_columns(level):
    text = program(
        "x: f32[b, m, n]",
        "centred = x - mean(x, axis=1, keepdims=true)",
        "return centred * rsqrt(mean(centred * centred, axis=1, keepdims=true) + 1), max(x, axis=1)",
    )
    cases = [([normal(*shape)], "columns,") for shape in [(1, 1, 1), (3, 6, 37), (2, 9, 1500)]]
    cases += [([normal(*shape) + 30], "columns in pieces") for shape in [(1, 50_001, 3), (3, 301, 401)]]
    check(text, lambda x: [standardize(x, 1), x.max(1)], cases)


@at_every_level
@pytest.mark.parametrize(("shape", "axis"), [((8, 1 << 20), 1), ((1, 1 << 23), 1), ((1 << 22, 2), 0)])
def test_long_sums_of_equal_terms_do_not_drift(level, shape, axis):
    """Their rounding errors all lean one way."""
    x = np.full(shape, 0.1, np.float32)
    got = Function(program("x: f32[m, n]", f"return sum(x, axis={axis})"))(x)[0]
    assert np.allclose(got, x.sum(axis, np.float64), 3e-5, 0)


def test_reductions_of_nothing():
    text = program("x: f32[m, n]", "return sum(x, axis=0), prod(x, axis=1)")
    check(text, lambda x: [x.sum(0), x.prod(1)], [([normal(0, 21)],), ([normal(21, 0)],)])


@at_every_level
def test_transposes(level):
    text = program("x: f32[b, c, n], s: f32[c, 1]", "return permute_dims(x * s, [0, 2, 1])")
    cases = [((2, c, n), "weaving") for c, n in [(2, 5), (3, 4099), (4, 37)]] + [((2, 9, 3), "pointwise")]
    cases += [((3, 70, 99), "tiles"), ((1, 5, 9001), "tiles"), ((2, 80, 13_201), "tiles", STREAMS)]
    cases += [((2, 3, 350_000), "weaving", STREAMS)]
    cases = [([normal(*shape), normal(shape[1], 1)], *words) for shape, *words in cases]
    check(text, lambda x, s: [(x * s).transpose(0, 2, 1)], cases)


def test_a_transpose_that_keeps_the_last_axis():
    text = program("x: f32[b, s, h, d], c: f32[s, 1, d]", "return permute_dims(x * c, [0, 2, 1, 3])")
    cases = [((2, 7, 3, 20), "pointwise"), ((3, 1801, 5, 80), "dealing", STREAMS)]
    cases = [([normal(*shape), normal(shape[1], 1, shape[3])], *words) for shape, *words in cases]
    check(text, lambda x, c: [(x * c).transpose(0, 2, 1, 3)], cases)


@pytest.mark.parametrize("axis", [0, 1])
def test_batch_invariance(axis):
    function = Function(program("x: f32[m, n]", f"return sum(x, axis={axis})"), batch_invariant=True)
    x = normal(20, 70_001) if axis else normal(70_001, 20)
    assert function(x)[0][:2].tobytes() == function(x[:2] if axis else x[:, :2])[0].tobytes()


@pytest.mark.parametrize("batch_invariant", [False, True])
def test_one_tiny_row(batch_invariant):
    function = Function(program("x: f32[1, n]", "return argmax(x, axis=1)"), batch_invariant=batch_invariant)
    assert function(np.float32([[1, 3, 2]]))[0].tolist() == [1]


def test_a_bad_index_is_reported_and_never_followed():
    function = Function(program("x: f32[m], at: i64[n]", "return take(x, at, axis=0)"), threads=2)
    at = RANDOM.integers(0, 5, 100_003)
    at[77_777] = 5
    with pytest.raises(RuntimeError, match="index 5 is out of range for an axis of size 5"):
        function(normal(5), at)
    assert (function(NOISE[:5], at[:1001])[0] == NOISE[at[:1001]]).all()


def test_a_forked_process_does_not_wait_for_its_parents_threads():
    function, x = Function(program("x: f32[n]", "return x + 1"), threads=2), normal(300_000)
    function(x)
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            os._exit(int((function(x)[0] != x + 1).any()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_bad_settings_are_refused(monkeypatch):
    text = program("x: f32[n]", "return x")
    with pytest.raises(RuntimeError, match="cannot use -1 threads"):
        Function(text, threads=-1)
    monkeypatch.setenv("CINN_CPU", "z80")
    with pytest.raises(RuntimeError, match="CINN_CPU is 'z80': use native"):
        Function(text)


@at_every_level
def test_rows_and_columns_are_reduced_in_one_reading(level):
    check(
        program(
            "x: f32[m, n], w: f32[n]",
            "return (x - max(x, axis=1, keepdims=true)) * w, sum(x * x, axis=0), min(x, axis=0)",
        ),
        lambda x, w: [(x - x.max(1, keepdims=True)) * w, (x * x).sum(0), x.min(0)],
        [
            ([normal(4099, 131), normal(131)], "same reading"),
            ([normal(129, 17001), normal(17001)], "same reading", STREAMS),
            ([normal(50, 131), normal(131)], "short rows"),
        ],
    )
