"""Sizes that depend on data: the functions that have them run in stages, and stay symbolic."""

import numpy as np
import pytest
from support import cinnc, report, save_inputs, source
from test_order import check, everywhere, integers

SIGNS = np.array([3, -1, 4, -1, 5, -9], np.int32)


@everywhere
def test_a_mask_keeps_one_plan(device):
    text = "fn main(x: f32[n]) { return sqrt(x[x > 0]) + 1 }"
    calls = [[integers(n, np.float32)] for n in (9, 0, 1, 20001)] + [[np.full(4, v, np.float32)] for v in (-1, 1)]
    result = check(text, calls, lambda x: [np.sqrt(x[x > 0]) + 1], device)
    assert result["plans"] == 1
    assert {call["rung"] for call in result["calls"]} == {"symbolic"}


@everywhere
def test_masks_index_as_in_numpy(device):
    text = """fn main(x: i32[a, b, c], rows: bool[a], last: bool[c]) {
      i, j = nonzero(x[..., 0] > 0)
      return x[rows], x[..., last], x[x[..., 0] > 0, 1:], i, j, x[x < 0] * x[x < 0], x[any(x > 0)]
    }"""
    calls = [[integers((a, b, c)), integers(a) > 0, integers(c) > 0] for a, b, c in [(3, 4, 5), (0, 2, 1)]]

    def expected(x, rows, last):
        front = x[..., 0] > 0
        return [x[rows], x[..., last], x[front, 1:], *front.nonzero(), x[x < 0] ** 2, x[np.any(x > 0)]]

    check(text, calls, expected, device)


@everywhere
def test_computed_integers_are_sizes(device):
    text = """fn main(x: i32[n]) {
      kept = x[x != 0]
      return x[:min(kept)], arange(min(kept), max(kept), kept[0]), full([argmax(x), 2], 7, i32)
    }"""

    def expected(x):
        kept = x[x != 0]
        return [x[: kept.min()], np.arange(kept.min(), kept.max(), kept[0]), np.full((x.argmax(), 2), 7, np.int32)]

    calls = [[SIGNS], [np.array([0, 2, 9], np.int32)], [-SIGNS], [SIGNS[:3]]]
    result = check(text, calls, expected, device)
    assert [call["rung"] for call in result["calls"]] == ["symbolic", "symbolic", "regenerated", "symbolic"]


@everywhere
def test_a_wrong_guess_about_a_size_refuses_no_valid_call(device):
    """The usual graph takes the count for more than 1, and then its permutation has too few axes."""
    text = "fn main(x: i32[n, 2, 3]) { return permute_dims(squeeze(x[x[:, 0, 0] > 0]), [1, 0]) }"
    x = np.arange(12, dtype=np.int32).reshape(2, 2, 3)
    check(text, [[x], [x[::-1].copy()]], lambda x: [x[x[:, 0, 0] > 0].squeeze().T], device)
    assert (
        "permute_dims" in cinnc("run", "model.cinn", "--device", device, *save_inputs("two", [x + 1]), status=1).stderr
    )


@everywhere
def test_a_size_that_must_be_constant_gets_a_plan_for_each_value(device):
    calls = [[np.array(values, np.int32)] for values in ([2, 1, 0, 1], [3, 1, 0, 1], [1, 2, 2])]
    result = check("fn main(x: i32[n]) { return x[::max(x)] }", calls, lambda x: [x[:: x.max()]], device)
    assert result["plans"] == 2
    assert {call["rung"] for call in result["calls"]} == {"specialized"}


@everywhere
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[x > 0] + x[x < 0][:2]", "sizes 3 and 2 do not broadcast"),
        ("zeros([min(x)])", "cannot be -9"),
        ("x[x[1:] > 0]", "a mask has 5 elements for an axis of 6"),
        ("x[x[x] > 0]", "index -9 is out of range"),
        ("x[x[x < 0]]", "index -9 is out of range"),
        ("zeros([cast(max(x), i64) << 58])", "the limit is"),
    ],
)
def test_bad_data_is_refused(device, body, message):
    file = source(f"fn main(x: i32[n]) {{\n return {body}\n}}")
    error = cinnc("run", file, "--device", device, *save_inputs("in", [SIGNS]), status=1).stderr
    assert message in error
    assert "model.cinn:2:" in error


@everywhere
def test_unique(device):
    calls = [[integers(shape, np.int8, 20)] for shape in [(3, 4), (0, 2), (1, 1), (30, 70)]]
    check("fn main(x: i8[m, n]) { return unique_all(x) }", calls, lambda x: np.unique_all(x), device)


@everywhere
def test_stores_through_masks(device):
    text = """fn main(inout x: i32[n], inout y: i32[n]) {
      old = x[x < 0]
      x[x < 0] = cumulative_sum(old, dtype=i32)
      y[y > 0] = 0
      return old, x, y
    }"""
    wanted = [SIGNS[SIGNS < 0], np.array([3, -1, 4, -2, 5, -11], np.int32), np.minimum(SIGNS, 0)]
    check(text, [[SIGNS, SIGNS]], lambda x, y: [*wanted, *wanted[1:]], device)


@pytest.mark.parametrize("rung", ["static", "unfused"])
def test_lower_rungs_run_in_stages_too(rung):
    text = "fn main(x: i32[n]) { return sort(x[x > 0] * 2) }"
    result = check(text, [[SIGNS], [-SIGNS[1:]]], lambda x: [np.sort(x[x > 0] * 2)], "sim", "--rung", rung)
    assert {call["rung"] for call in result["calls"]} == {rung}


def test_views_pass_through_stages():
    file = source("fn main(x: i32[m, n]) { return x[x > 0], cumulative_sum(x, 1), argsort(x) }")
    result = report("run", file, "--device", "sim", "--dim", "m=5", "--dim", "n=7", "--strides", "x=1,9", "--check")
    assert result["calls"][0]["rung"] == "symbolic"


def test_stages_can_be_inspected_and_share_no_work():
    file = source("fn main(x: f32[n]) { y = exp(x)\n return y[y > 2] }")
    first, second = cinnc("emit", file, "--stage", "ir").stdout.split("fn main_stage1")
    assert "exp(" in first
    assert "exp(" not in second
    explanation = report("explain", file)
    assert explanation["outputs"][0]["dims"] == ["count"]
    assert "stage 1" in explanation["text"]
    assert "0 mismatches" in cinnc("verify", file).stdout
