"""Each class of cinn's own products on a GPU, in each layout. Small integers make every sum exact."""

import re

import numpy as np
import pytest
from support import DEVICE, TYPES, assert_close, cinnc, narrow, report, run, source, widen

RANDOM = np.random.default_rng(19)
# By m, n and k, with what the report says of each.
CLASSES = {
    (8, 40, 1032): "16 x 32 .* split",
    (16, 72, 264): "16 x 32",
    (72, 72, 136): "64 x 64 .* stored wide",
    (24, 8, 1288): "64 x 64 .* split",
    (33, 7, 5): "unaligned",
    (1, 3, 1025): "unaligned, split",
    (264, 136, 200): "128 x 128",
    (8, 8, 0): "",
}
on_the_simulator = pytest.mark.skipif(DEVICE != "sim", reason="only the simulator counts, or changes its architecture")


@pytest.fixture(autouse=True)
def own_kernels(monkeypatch):
    monkeypatch.setenv("CINN_MATRIX_LIBRARY", "none")


def integers(name, *shape):
    return narrow(RANDOM.integers(-3, 4, shape), TYPES[name])


def with_large_tiles(file):
    """A tuning record under which a small product takes them."""
    [device] = [
        f"{each['architecture']} {each['name']}" for each in report("doctor")["devices"] if each["kind"] == DEVICE
    ]
    return ["--tuning", source(f"cinn-tuning 1\ndevice {device}\nfunction {file}:main\nlarge_tiles 2\nend\n", "tuning")]


def check(name, layout, sizes, *flags):
    """`layout` has a t for each operand that is stored transposed."""
    left, right = (
        (("k, m", "a.T") if layout[0] == "t" else ("m, k", "a")),
        (("n, k", "b.T") if layout[1] == "t" else ("k, n", "b")),
    )
    file = source(f"""fn main(a: {name}[{left[0]}], b: {name}[{right[0]}], c: f32[n]) {{
      return matmul({left[1]}, {right[1]}, dtype=f32) + c
    }}""")
    given = [(integers(name, m, k), integers(name, k, n), integers("f32", n)) for m, n, k in sizes]
    calls = [
        [*(x.T.copy() if how == "t" else x for x, how in zip((a, b), layout, strict=True)), c] for a, b, c in given
    ]
    done, results = run(file, calls, *with_large_tiles(file), *flags)
    for size, (a, b, c), [got], call in zip(sizes, given, results, done["calls"], strict=True):
        np.testing.assert_array_equal(got, widen(a) @ widen(b) + c, str(size))
        assert re.search(CLASSES[size], call["choices"][0])
    return done["calls"]


@pytest.mark.parametrize(
    ("name", "layout", "flags"),
    [
        ("bf16", "nt", []),
        ("f16", "tn", []),
        ("f32", "nt", ["--tf32"]),
        ("f32", "tn", ["--tf32"]),
        ("f32", "nt", []),
        ("f32", "tn", []),
    ],
)
def test_classes(name, layout, flags):
    for (m, n, k), call in zip(CLASSES, check(name, layout, list(CLASSES), *flags), strict=True):
        if DEVICE == "sim":
            assert (call["matrix_multiply_adds"] >= m * n * k) == (name != "f32" or bool(flags) or not k)
            assert call["operand_bank_conflicts"] == 0
            assert call["bank_conflicts"] == 0 or (name == "f32" and not flags)


@on_the_simulator
@pytest.mark.parametrize(
    ("architecture", "name"), [("sm_75", "f16"), ("sm_75", "bf16"), ("sm_75", "f32"), ("sm_86", "bf16")]
)
def test_architectures(architecture, name, monkeypatch):
    monkeypatch.setenv("CINN_SIM_ARCH", architecture)
    check(name, "nn", [(16, 72, 264), (264, 136, 200)], "--tf32")


def test_a_gate_of_dequantised_weights():
    text = """fn main(x: bf16[m, k], g: i8[n, k], u: bf16[k, n], scale: bf16[n, 1]) {
      return relu(matmul(x, (cast(g, bf16) * scale).T, dtype=f32)) * matmul(x, u, dtype=f32)
    }"""
    sizes = [(1, 40, 1040), (136, 200, 48), (19, 5, 7)]
    calls = [
        [
            integers("bf16", m, k),
            RANDOM.integers(-3, 4, (n, k), np.int8),
            integers("bf16", k, n),
            integers("bf16", n, 1),
        ]
        for m, n, k in sizes
    ]
    done, results = run(source(text), calls, *with_large_tiles("model.cinn"))
    for (x, g, u, scale), [got] in zip(calls, results, strict=True):
        np.testing.assert_array_equal(got, np.maximum(widen(x) @ (g * widen(scale)).T, 0) * (widen(x) @ widen(u)))
    assert [call["launches"] for call in done["calls"]] == [2, 1, 1]


def test_what_lies_past_the_depth_reaches_no_result():
    file = source("fn main(a: f16[m, k + 8], b: f16[n, k + 8]) {\n return exp(a[:, :k]) @ b[:, :k].T\n}")
    calls = [
        [np.pad(np.full((20, k), x, np.float16), [(0, 0), (0, 8)], constant_values=np.inf) for x in (0, 2)]
        for k in (8, 3)
    ]
    assert [set(got.flat) for [got] in run(file, calls)[1]] == [{16}, {6}]


def test_rows_are_reduced_without_being_stored():
    text = """fn main(x: f16[m, k], w: f16[n, k], labels: i64[m, 1]) {
      logits = matmul(x, w.T, dtype=f32)
      return take_along_axis(log_softmax(logits), labels, axis=1), argmax(logits, axis=1)
    }"""
    sizes = [(2, 1, 1), (1, 2100, 8), (140, 1001, 8)]
    calls = [[integers("f16", m, k), integers("f16", n, k), RANDOM.integers(0, n, (m, 1))] for m, n, k in sizes]
    done, results = run(source(text), calls, *with_large_tiles("model.cinn"))
    for (x, w, labels), [loss, best] in zip(calls, results, strict=True):
        logits = widen(x) @ widen(w).T
        assert_close(loss, np.take_along_axis(logits, labels, 1) - np.log(np.exp(logits).sum(1, keepdims=True)))
        np.testing.assert_array_equal(best, logits.argmax(1))
    assert done["calls"][2]["workspace_bytes"] < 140 * 1001


@pytest.mark.parametrize("name", ["bf16", "f32"])
def test_a_row_has_the_same_bits_in_every_class_of_a_batch_invariant_product(name):
    file = source(f"fn main(a: {name}[m, k], b: {name}[n, k]) {{\n return matmul(a, b.T, dtype=f32)\n}}")
    a, b = (narrow(RANDOM.standard_normal((rows, 1064)), TYPES[name]) for rows in (264, 136))
    done, [[whole], [part]] = run(file, [[a, b], [a[6:7], b]], "--batch-invariant", *with_large_tiles(file))
    assert done["calls"][0]["choices"] != done["calls"][1]["choices"]
    np.testing.assert_array_equal(whole[6:7], part)


def test_cublas_is_one_choice_and_only_its_sizes_pay_for_its_temporaries(monkeypatch):
    monkeypatch.delenv("CINN_MATRIX_LIBRARY")
    file = source("fn main(x: f16[m, k], g: f16[n, k], u: f16[n, k]) {\n return relu(x @ g.T) * (x @ u.T)\n}")
    sizes = [(24, 40, 16), (24, 40, 7), (24, 3, 7)]
    calls = [[integers("f16", m, k), integers("f16", n, k), integers("f16", n, k)] for m, n, k in sizes]
    done, results = run(file, calls)
    for (x, g, u), [got] in zip(calls, results, strict=True):
        assert_close(got, np.maximum(widen(x) @ widen(g).T, 0) * (widen(x) @ widen(u).T))
    ways = [("by cuBLAS" in call["choices"][0], call["workspace_bytes"] > 0) for call in done["calls"]]
    assert ways == [(False, False), (True, True), (True, True)]
    large = cinnc("emit", file, "--device", DEVICE, "--shape", "m=4096,n=4096,k=4096").stdout
    assert "by cuBLAS, then finished 8 elements at a time; it is deep and large" in large
