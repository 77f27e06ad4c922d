"""Stores and views against the interpreter: the programs are those in which a careless kernel would race."""

import pytest
from support import DEVICE, report, source

DEVICES = sorted({DEVICE, "cpu"})
PAIR = "inout x: f32[m, n], inout y: f32[m, n]"
SHAPES = ["m=5,n=64", "m=3,n=37", "m=2,n=2"]
INDEXED = "inout x: f32[m, n], i: i64[k], v: f32[k, n]"
INDEXED_SHAPES = ["m=9,n=64,k=5", "m=4,n=7,k=4", "m=3,n=8,k=0"]

# name: parameters, body, shapes, and the launches at the first shape where it matters
PROGRAMS = {
    "swap": (PAIR, "old = x; x[...] = y; y[...] = old", SHAPES, None),
    "swap_reversed": (PAIR, "old = x; x[...] = y[::-1]; y[...] = old[:, ::-1]", SHAPES, None),
    "shift": (PAIR, "x[:, 1:] = x[:, :-1]; y[:-1] = y[1:] + x[1:]", SHAPES, None),
    "overlapping_stores": (PAIR, "x[:, 1:] = y[:, 1:]; x[:, :-1] = -y[:, :-1]", SHAPES, None),
    "read_between_stores": (PAIR, "x[0] = y[1]; seen = x; x[:, 0] = y[:, 1]; return seen, x", SHAPES, None),
    "old_and_new": (PAIR, "old = x; x[...] = x * y; return old, x, sum(old, axis=0)", SHAPES, None),
    "same_value_twice": (PAIR, "s = x + y; x[...] = s; y[...] = s; return s", SHAPES, 1),
    "one_then_the_other": (PAIR, "x[1:] = y[:-1]; y[...] = x", SHAPES, None),
    "first_row_everywhere": (PAIR, "x[...] = x - x[0]; y[...] = y[:, :1]", SHAPES, None),
    "a_counter": (f"{PAIR}, inout t: f32[]", "t[...] = t + 1; y[...] = y + x; x[...] = x - y / t", SHAPES, 2),
    "counters_swapped": (
        "inout a: f32[], inout b: f32[1], n: dim, m: dim",
        "old = a; a[...] = b[0]; b[...] = old + n",
        SHAPES,
        None,
    ),
    "masked": (PAIR, "x[...] = y where x > y", SHAPES, 1),
    "interleaved": ("inout x: bf16[m, 2 * n]", "a = x[:, ::2]; x[:, ::2] = x[:, 1::2]; x[:, 1::2] = a", SHAPES, 1),
    "transpose": ("inout x: f32[n, n]", "x[...] = x.T", ["n=70", "n=1"], None),
    "rows": (PAIR, "y[...] = x + y; x[...] = softmax(y)", [*SHAPES, "m=2,n=20001", "m=0,n=3"], 1),
    "columns": (PAIR, "x[...] = x - mean(x, axis=0)", [*SHAPES, "m=3000,n=8"], 1),
    "whole_reduction": (PAIR, "x[...] = x / max(abs(x))", [*SHAPES, "m=2,n=20001"], 1),
    "row_result_in_its_row": (PAIR, "x[:, 0] = sum(x, axis=1)", SHAPES, None),
    "running_totals": (
        "x: f32[m, n], inout a: f32[m], inout b: f32[m]",
        "old = a; a[...] = b + sum(x, axis=1); b[...] = old + max(x, axis=1)",
        [*SHAPES, "m=2,n=20001"],
        1,
    ),
    "scale_that_its_row_reads": (
        "inout x: f32[m, n], inout s: f32[m, 1]",
        "old = s; s[...] = max(x, axis=1, keepdims=true); x[...] = x * old - s",
        [*SHAPES, "m=2,n=20001"],
        None,
    ),
    "scan": (PAIR, "x[...] = cumulative_sum(x, axis=1); y[...] = sort(y, axis=1)", [*SHAPES, "m=1,n=20001"], None),
    "product": ("inout x: f32[n, n], w: f32[n, n]", "x[...] = x @ w; return w @ x", ["n=20", "n=1"], None),
    "product_of_views": (PAIR, "return x.T @ y[::-1], x[1:] @ rms_norm(y).T", SHAPES, None),
    "scalar": ("inout count: i64[], inout x: i8[n]", "x[...] = x + cast(count, i8); count[...] += 1", ["n=999"], None),
    "put_rows": (INDEXED, "x[i] = v", INDEXED_SHAPES, 1),
    "put_and_read": (INDEXED, "before = x[i]; x[i] += v; return before, x[i]", INDEXED_SHAPES, None),
    "move_rows": (INDEXED, "x[i] = x[i[::-1]]", INDEXED_SHAPES, None),
    "repeated_indices": (INDEXED, "x[i // 3] = cast(i // 3, f32)[:, None]", INDEXED_SHAPES, 1),
    "add_repeated": (INDEXED, 'x[...] = scatter(x, [i[:, None] // 3, arange(n)], v, combine="add")', INDEXED_SHAPES, 1),
    "max_repeated": (INDEXED, 'return scatter(x, [i[:, None] // 3, arange(n)], v, combine="max")', INDEXED_SHAPES, 2),
    "normalized_rows": (INDEXED, "x[i] = rms_norm(v) where i % 2 == 0", INDEXED_SHAPES, 1),
    "its_own_indices": ("inout p: i64[n]", "p[p] = arange(n)", ["n=300", "n=1"], None),
    "bytes": ("inout x: u8[m, 4 * n]", "x[...] = bitcast(bitcast(x, u32) * 259, u8)", SHAPES, None),
}


def check(name, device, *flags):
    parameters, body, shapes, launches = PROGRAMS[name]
    if device == "sim":  # each shape costs a run of NVRTC
        shapes = shapes[:1] + shapes[3:]
    file = source(f"fn main({parameters}) {{\n  {body}\n}}\n")
    result = report("run", file, "--device", device, "--check", *(f"--shape={shape}" for shape in shapes), *flags)
    assert result["plans"] == 1
    return result["calls"], launches


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_in_place(name, device):
    calls, launches = check(name, device, "--strict")
    assert launches in (None, calls[0]["launches"])


@pytest.mark.parametrize("name", ["swap", "shift", "old_and_new", "put_and_read"])
def test_in_place_unfused(name):
    check(name, "cpu", "--rung", "unfused")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "strides"),
    [
        ("swap_reversed", "x=-72,1 y=1,5"),
        ("shift", "x=65,1 y=-130,-2"),
        ("read_between_stores", "output_0=1,7 output_1=-64,1"),
        ("old_and_new", "x=128,1 output_2=-3"),
        ("rows", "x=20008,1 y=20001,1"),
        ("columns", "x=72,1"),
        ("scan", "x=20008,1 y=1,5"),
        ("product", "x=1,20 w=24,1 output_0=-20,1"),
        ("product_of_views", "x=72,1 y=1,5"),
        ("put_rows", "x=72,1 v=0,1"),
        ("add_repeated", "x=1,9 i=-2 v=1,0"),
        ("max_repeated", "x=72,1 output_0=80,1"),
    ],
)
def test_views(name, strides, device):
    calls, launches = check(name, device, "--strict", *(f"--strides={setting}" for setting in strides.split()))
    assert launches in (None, calls[0]["launches"])
