"""Chained products: attention and its variants as plain array code, against the reference interpreter."""

import re
from pathlib import Path

import pytest
from support import DEVICE, LARGE, cinnc, report, source

VARIANTS = Path(__file__).with_name("variants.cinn")
NAMES = re.findall(r"^fn (\w+)<T>\(.* v: ", VARIANTS.read_text(), re.M)
BOTH = pytest.mark.parametrize("device", ["cpu", DEVICE])
PLAIN = "fn main<T>(q: T[h, s, d], k: T[h, t, d], v: T[h, t, e]) {{\n x = matmul(q, k.mT, dtype=f32) * 0.125\n {}\n}}"
SOFTMAX = PLAIN.format("return cast(softmax(x), T) @ v")


def calls(file, device, dtype, shapes, *flags):
    """Each shape is (h, s, t, d, e)."""
    shapes = [",".join(f"{name}={size}" for name, size in zip("hstde", shape, strict=True)) for shape in shapes]
    done = report("run", file, "--device", device, "--type", f"T={dtype}", *(f"--shape={s}" for s in shapes), *flags)
    assert done["plans"] == 1
    return done["calls"]


def is_chained(call):
    return any(choice.startswith("chained products") for choice in call["choices"])


@BOTH
@pytest.mark.parametrize("name", NAMES)
def test_a_variant_is_one_kernel(device, name):
    dtype = "f32" if device == "cpu" else "bf16"
    shapes = [(2, 70, 50, 16, 24), (1, 20, 170, 8, 8)] + [(1, 2, 1200, 8, 8)] * (device == "cpu" or LARGE)
    done = calls(VARIANTS, device, dtype, shapes, "--fn", name, "--check")
    assert all(map(is_chained, done))
    assert done[0]["launches"] == 1


@BOTH
def test_every_width_and_empty_axes(device):
    shapes = [(1, 5, 9, 576, 512), (1, 18, 9, 136, 72), (1, 3, 600, 7, 5), (2, 1, 1, 1, 1)]
    shapes += [tuple(0 if axis == empty else 3 for axis in range(5)) for empty in range(5)]
    assert all(map(is_chained, calls(source(SOFTMAX), device, "f16", shapes, "--check")[:4]))


@pytest.mark.parametrize(("dtype", "flag"), [("f32", "--tf32"), ("f32", "--batch-invariant")])
def test_options_on_a_gpu(dtype, flag):
    [call] = calls(source(SOFTMAX), DEVICE, dtype, [(1, 3, 600, 8, 8)], "--check", flag)
    [choice] = call["choices"]
    assert ("on tensor cores" in choice, "split" in choice) == (flag == "--tf32",) * 2


@pytest.mark.parametrize(
    "weights",
    [
        "p = where(arange(t) > 0, softmax(x + where(arange(t) == 0, 20.0, 0.0)), 0)\n"
        " p = p / sum(p, axis=-1, keepdims=true)",
        "p = softmax(x * 0) * cast(1e5 + cast(arange(t), f32), f32) / 1000",
    ],
)
def test_terms_beyond_the_range_of_f16(weights):
    text = PLAIN.format(f"{weights}\n return cast(p, T) @ v")
    assert is_chained(calls(source(text), DEVICE, "f16", [(1, 3, 70, 8, 8)], "--check")[0])


@BOTH
def test_views(device):
    strides = ["--strides", "q=1,2,80", "--strides", "v=0,3,200"]
    assert is_chained(calls(source(SOFTMAX), device, "f32", [(2, 40, 50, 8, 8)], "--check", *strides)[0])


@pytest.mark.skipif(DEVICE != "sim", reason="only the simulator counts")
@pytest.mark.parametrize(
    ("seen", "share"),
    [("j <= i", 0.65), ("i - 32 < j <= i", 0.3), ("j < cast(sum(v, axis=[1, 2], keepdims=true) > inf, i64) + 64", 0.3)],
)
def test_hidden_tiles_are_skipped(seen, share):
    text = "i, j = arange(s)[:, None], arange(t)\n"
    masked = PLAIN.format(f"{text} return cast(softmax(where({seen}, x, -inf)), T) @ v")
    [part], [whole] = (calls(source(each), "sim", "bf16", [(1, 512, 512, 16, 16)]) for each in (masked, SOFTMAX))
    assert 0 < part["matrix_multiply_adds"] < share * whole["matrix_multiply_adds"]


@BOTH
def test_the_workspace_does_not_grow_with_the_scores(device):
    """A window keeps the work small."""
    tokens = 32768 if device == "cpu" or LARGE else 4096
    text = PLAIN.format("return cast(softmax(where(abs(arange(s)[:, None] - arange(t)) < 8, x, -inf)), T) @ v")
    [call] = calls(source(text), device, "bf16", [(1, tokens, tokens, 8, 8)])
    assert call["workspace_bytes"] <= 2 * 4 * tokens * 8 * 2  # twice the tensors


@pytest.mark.parametrize(
    ("ending", "why"),
    [
        ("p = softmax(x)\n return cast(p, T) @ v, p", "its weights are needed elsewhere"),
        ("return cast(softmax(softmax(x) * x), T) @ v", "its weights are not one term for each key"),
    ],
)
def test_a_chain_that_must_be_stored_says_why(ending, why):
    file = source(PLAIN.format(ending))
    assert not is_chained(calls(file, "cpu", "f32", [(2, 9, 20, 8, 8)], "--check")[0])
    assert why in cinnc("explain", file, "--device", "cpu", "--type", "T=f32").stdout


def test_a_feed_forward_block_is_no_chain():
    text = "fn main<T>(x: T[h, s, d], up: T[d, t], down: T[t, e]) { return relu(x @ up) @ down }"
    assert not is_chained(calls(source(text), "cpu", "f32", [(2, 9, 20, 8, 8)])[0])
