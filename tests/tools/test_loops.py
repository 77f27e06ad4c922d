"""The language's `for`, `while` and `if`, and its random numbers, against NumPy."""

import platform
from pathlib import Path

import numpy as np
import pytest
from support import DEVICE, assert_close, cinnc, report, run, source

RANDOM = np.random.default_rng(22)


@pytest.fixture(params=["ref", "cpu", DEVICE])
def device(request):
    return request.param


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def check(text, expect, calls, device, *flags, plans=1):
    done, results = run(source(text), calls, *flags, device=device)
    for index, (call, outputs) in enumerate(zip(calls, results, strict=True)):
        for place, (got, want) in enumerate(zip(outputs, expect(*call), strict=True)):
            assert_close(got, want, f"call {index}, output {place}")
    assert done["plans"] == plans
    assert all(call["rung"] != "unfused" for call in done["calls"])
    return done


RECURRENT = """fn main(x: f32[t, b, h], w: f32[h, h]) {
  state = zeros([b, h])
  scale = 1 / sqrt(h)
  states, sums = for i in range(t) {
    state = tanh(x[i] + state @ w * scale)
    yield state, sum(state)
  }
  return state, states, sums
}"""


def recur(x, w):
    states = np.zeros((len(x) + 1, *x.shape[1:]))
    for i, step in enumerate(x):
        states[i + 1] = np.tanh(step + states[i] @ w / np.sqrt(len(w)))
    return states[-1], states[1:], states[1:].sum((1, 2))


def recurrent_calls():
    return [[normal(t, b, h), normal(h, h)] for t, b, h in [(5, 2, 3), (0, 2, 3), (1, 1, 1), (19, 3, 17), (2, 0, 4)]]


def test_one_plan_serves_every_length(device):
    check(RECURRENT, recur, recurrent_calls(), device)


@pytest.mark.parametrize("rung", ["static", "unfused"])
def test_lower_rungs_make_no_plan_for_each_trip(rung):
    call = [normal(70, 2, 3), normal(3, 3)]
    done, [outputs] = run(source(RECURRENT), [call], "--rung", rung, device="cpu")
    assert_close(outputs[1], recur(*call)[1])
    assert done["calls"][0]["rung"] == rung
    assert done["kernels_compiled"] + done["cache_hits"] < 40


NESTED = """fn main(x: f32[n, m], most: i64) {
  total = zeros([m])
  count = 0
  for i in range(n - 1, -1, -2) {
    row = x[i]
    while max(abs(row)) > 0.25 and count < most {
      row *= 0.5
      count += 1
    }
    if i == 0 {
      total += row
    } else if row[0] > 0 {
      total -= row
    } else {
      for j in range(i) { total += row * j }
    }
  }
  return total, count
}"""


def nest(x, most):
    total, count = np.zeros(x.shape[1]), 0
    for i in range(len(x) - 1, -1, -2):
        row = x[i]
        while abs(row).max() > 0.25 and count < most:
            row, count = row / 2, count + 1
        total += row if i == 0 else -row if row[0] > 0 else row * sum(range(i))
    return total, np.array(count)


def nested_calls():
    return [[normal(n, m), np.array(most)] for n, m, most in [(7, 3, 99), (0, 2, 9), (12, 1, 4), (1, 40, 0)]]


def test_blocks_nest(device):
    check(NESTED, nest, nested_calls(), device)


GROWING = """fn main(x: i64[n], end: i64) {
  seen = x
  lasts = while sum(seen) < end {
    seen = concat([seen, sum(seen, keepdims=true) % 7 + 1])
    yield seen[-1]
  }
  return seen * 2, lasts
}"""


def grow(x, end):
    seen = list(x)
    while sum(seen) < end:
        seen.append(sum(seen) % 7 + 1)
    return np.array(seen, np.int64) * 2, np.array(seen[len(x) :], np.int64)


def growing_calls():
    return [[np.arange(n), np.array(end)] for n, end in [(3, 20), (0, 170), (5, 0)]]


def test_a_carried_size_may_change(device):
    check(GROWING, grow, growing_calls(), device)


@pytest.mark.parametrize(("name", "arch"), [("cpu", "generic"), ("cuda", "sm_90")])
@pytest.mark.parametrize(
    ("text", "expect", "calls"),
    [(RECURRENT, recur, recurrent_calls), (NESTED, nest, nested_calls), (GROWING, grow, growing_calls)],
    ids=["recurrent", "nested", "growing"],
)
def test_built_libraries_loop(name, arch, text, expect, calls):
    arch = "x86-64" if name == "cpu" and platform.machine() == "x86_64" else arch
    cinnc("build", source(text), "--device", name, "--arch", arch, "-o", "built")
    given = calls()
    _, results = run("built/libmodel.so", given, device="cpu" if name == "cpu" else DEVICE)
    for call, outputs in zip(given, results, strict=True):
        for got, want in zip(outputs, expect(*call), strict=True):
            assert_close(got, want)
    assert ("model_main_sizes" in Path("built/model.h").read_text()) == (text is not GROWING)


def test_branches_may_differ_in_size(device):
    text = """fn main(x: f32[n]) {
      if sum(x) > 0 { y = x[::2] } else { y = concat([x, x]) }
      return y + 1
    }"""
    calls = [[sign * abs(normal(n))] for n, sign in [(5, 1), (5, -1), (0, 1), (70, 1)]]
    check(text, lambda x: [(x[::2] if x.sum() > 0 else np.tile(x, 2)) + 1], calls, device)


def test_sizes_that_decide_a_rank_are_guards():
    text = "fn main(x: f32[n]) {\n if n == 1 { x = x[0] }\n return x\n}"
    check(text, lambda x: [x[0] if len(x) == 1 else x], [[normal(1)], [normal(3)], [normal(4)]], "cpu", plans=2)


def test_a_guard_that_fails_in_a_body(device):
    text = """fn main(x: f32[t, n], first: f32[m]) {
      steps = for i in range(t) {
        first = first + x[i]
        yield first
      }
      return first, steps
    }"""
    calls = [[normal(t, n), normal(m)] for t, n, m in [(3, 4, 4), (3, 4, 1), (2, 1, 5), (1, 3, 1)]]
    _, results = run(source(text), calls, device=device)
    for (x, first), (last, steps) in zip(calls, results, strict=True):
        assert_close(steps, first + x.cumsum(0))
        assert_close(last, first + x.sum(0))


def test_stores_in_a_loop_touch_only_their_elements():
    text = """fn put(inout table: f32[n, m], i: dim) { table[i] = table[i - 1] * 0.5 + 1 }
    fn main(inout table: f32[n, m]) {
      for i in range(1, n) { put(table, i) }
      return table
    }"""
    table = normal(20, 64)
    done, [outputs] = run(source(text), [[table]], device="sim")
    for i in range(1, len(table)):
        table[i] = table[i - 1] / 2 + 1
    assert_close(outputs[0], table)
    assert sum(each["bytes"] for each in done["calls"][0]["traffic"].values()) < 12 * table.nbytes


def test_a_loop_that_needs_its_index_constant_is_unrolled():
    text = """fn main(x: f32[n]) {
      parts = [x, x * x, -x]
      total = zeros_like(x)
      for i in range(12) { total += parts[i % 3] }
      return total
    }"""
    done = check(text, lambda x: [4 * x * x], [[normal(5)]], "cpu")
    assert done["calls"][0]["launches"] == 1


def test_the_words_of_blocks_are_still_names():
    text = "fn main(if: f32[n]) {\n for = if\n while = for - 1\n yield = while - for\n else = yield\n return else\n}"
    check(text, lambda x: [-np.ones_like(x)], [[normal(3)]], "ref")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "y = 0.0\n while sum(x) > sum(y) { y += x }",
            "y is f32 of rank 0 before the loop, but f32 of rank 1 after a trip",
        ),
        ("if x > 0 { x = -x }", "a condition must be one bool, not bool[n]"),
        ("if x[0] > 0 { return x }", "a block cannot return"),
        ("for i in x { x = -x }", "a loop goes over range"),
        ("for i in range(n) { yield x }", "nothing takes what this loop yields"),
        ("y = for i in range(n) { x = -x }", "this loop yields nothing"),
        ("if x[0] > 0 { y = x }\n x = y", "y is not defined"),
        ("x = for i in range(n) { yield x[:i] }", "the loop collects f32[0] in its first trip, but f32[1] in trip 1"),
        ("for i in range(n + 1) { x += x[i] }", "index 3 is out of range"),
    ],
)
def test_refusals(body, words):
    file = source(f"fn main(x: f32[n]) {{\n {body}\n return x\n}}")
    message = cinnc("run", file, "--device", "cpu", "--dim", "n=3", status=1).stderr
    assert words in message
    assert "model.cinn:" in message


def test_explain_shows_bodies():
    text = report("explain", source(NESTED), "--device", "cpu")["text"]
    assert text.count("the body of a loop or a branch") == 7


def philox(seed, count):
    low = np.arange(count, dtype=np.uint64)
    high, key, mask = np.full(count, seed >> 32, np.uint64), seed & 0xFFFFFFFF, np.uint64(0xFFFFFFFF)
    for turn in range(10):
        product = low * np.uint64(0xD256D193)
        low, high = product >> np.uint64(32) ^ high ^ np.uint64(key + turn * 0x9E3779B9) & mask, product & mask
    return low | high << np.uint64(32)


def test_random_numbers_are_philox_everywhere(device):
    assert philox(0, 1)[0] == 0x6CD10DF2FF1DAE59  # Random123's known answer
    text = """fn main(seed: u64, n: dim) {
      return random_bits(seed, [n, 3]), uniform(seed, [n, 3]).T, uniform(seed, [3 * n], f64), normal(seed, [3 * n])
    }"""
    seed, n = 0x123456789ABCDEF0, 1001
    done, [[bits, singles, doubles, normals]] = run(source(text), [[np.uint64(seed), np.array(n)]], device=device)
    expected = philox(seed, 3 * n)
    np.testing.assert_array_equal(bits.ravel(), expected)
    np.testing.assert_array_equal(singles.T.ravel(), (expected >> np.uint64(40)) / 2**24)
    np.testing.assert_array_equal(doubles, (expected >> np.uint64(11)) / 2**53)
    radius = np.sqrt(-2 * np.log(((expected >> np.uint64(33)) + 0.5) / 2**31))
    assert_close(normals, radius * np.cos(2 * np.pi * (expected & np.uint64(0xFFFFFFFF)) / 2**32))
    assert done["plans"] == 1


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_dropout_in_attention_stores_no_scores(device):
    weights = "where(uniform(call_seed(), [s, t]) < 0.9, softmax(q @ k.T) / 0.9, 0)"
    file = source(f"fn main(q: f32[s, d], k: f32[t, d]) {{ return {weights} @ k }}")
    [call] = report("run", file, "--device", device, "--shape", "s=70,t=150,d=16", "--check")["calls"]
    assert call["launches"] == 1
    assert "workspace bytes: 0" in cinnc("explain", file, "--device", device).stdout


def test_a_jump_out_of_a_loop_is_explained():
    file = source("fn main(x: f32[n]) {\n for i in range(n) { if i > 1 { break } }\n return x\n}")
    assert "there is no `break`" in cinnc("run", file, "--device", "cpu", status=1).stderr


def test_dropout_is_one_kernel():
    text = "fn main(x: f32[n, m], seed: u64) {\n return softmax(where(uniform(seed, [n, m]) < 0.9, x / 0.9, 0))\n}"
    done, _ = run(source(text), [[normal(40, 50), np.uint64(3)]], device="cpu")
    assert (done["calls"][0]["launches"], done["calls"][0]["workspace_bytes"]) == (1, 0)


def test_each_call_and_trip_has_its_own_seed(device):
    text = """fn main(n: dim) {
      draws = for i in range(n) { yield random_bits(call_seed(), [2]) }
      return draws, call_seed()
    }"""
    _, results = run(source(text), [[np.array(20)]] * 2, device=device)
    assert len(np.unique([draws for draws, _ in results])) == 80
    assert results[0][1] != results[1][1]
