"""Matrix products against NumPy, by cuBLAS and by cinn's own kernels."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import BF16, BIN, DEVICE, assert_close, clocked_driver, narrow, report, run, source, widen

RANDOM = np.random.default_rng(6)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.fixture(
    params=[(DEVICE, ""), (DEVICE, "none"), ("cpu", ""), ("ref", "")],
    ids=lambda pair: "-".join(filter(None, pair)),
)
def device(request, monkeypatch):
    monkeypatch.setenv("CINN_MATRIX_LIBRARY", request.param[1])
    return request.param[0]


def check(text, expect, calls, device, *flags):
    done, results = run(source(text), calls, *flags, device=device)
    for index, (call, outputs) in enumerate(zip(calls, results, strict=True)):
        for place, (got, want) in enumerate(zip(outputs, expect(*map(widen, call)), strict=True)):
            assert_close(got, want, f"call {index}, output {place}")
    assert done["plans"] == 1
    return done


def test_views_of_matrices(device):
    text = """fn main(a: f32[m, k], b: f32[k, n], at: f32[k, m], bt: f32[n, k], wide: f32[2 * m + 1, k + 3]) {
      return (a @ b, permute_dims(at, [1, 0]) @ b, a @ permute_dims(bt, [1, 0]), permute_dims(a @ b * 1.0, [1, 0]),
              permute_dims(permute_dims(at, [1, 0]) @ permute_dims(bt, [1, 0]), [1, 0]), wide[1::2, 2:k + 2] @ b,
              flip(a, axis=0) @ b, a @ permute_dims(a, [1, 0]), broadcast_to(wide[:1, :k], [m, k]) @ b)
    }"""

    def expect(a, b, at, bt, wide):
        views = [a @ b, at.T @ b, a @ bt.T, (a @ b).T, (at.T @ bt.T).T, wide[1::2, 2:-1] @ b, a[::-1] @ b, a @ a.T]
        return [*views, np.broadcast_to(wide[:1, :-3], a.shape) @ b]

    sizes = [(5, 7, 35), (1, 1, 1), (1, 6, 3), (4, 1, 2), (3, 5, 1), (0, 3, 2), (2, 0, 3), (2, 3, 0)]
    calls = [[normal(m, k), normal(k, n), normal(k, m), normal(n, k), normal(2 * m + 1, k + 3)] for m, k, n in sizes]
    check(text, expect, calls, device)


def test_batches_and_vectors(device):
    text = """fn main(a: f32[p, q, m, k], b: f32[q, k, n], c: f32[p, 1, k, n], w: f32[k, n], v: f32[k]) {
      return a @ b, a @ c, a @ w, a @ v, v @ b, v @ v, a[0] @ c, a[:, :, :1] @ w, permute_dims(a, [1, 0, 2, 3]) @ w
    }"""

    def expect(a, b, c, w, v):
        return [a @ b, a @ c, a @ w, a @ v, v @ b, v @ v, a[0] @ c, a[:, :, :1] @ w, a.swapaxes(0, 1) @ w]

    sizes = [(2, 3, 5, 4, 6), (1, 1, 1, 1, 1), (3, 0, 2, 2, 2), (2, 2, 3, 0, 2)]
    calls = [
        [normal(p, q, m, k), normal(q, k, n), normal(p, 1, k, n), normal(k, n), normal(k)] for p, q, m, k, n in sizes
    ]
    check(text, expect, calls, device)


def test_more_batch_axes_than_any_library_has(device):
    text = "fn main(a: f32[2, 1, p, 1, 3, 4], b: f32[1, 3, 1, 2, 4, 5]) {\n return a @ b\n}"
    check(text, lambda a, b: [a @ b], [[normal(2, 1, 2, 1, 3, 4), normal(1, 3, 1, 2, 4, 5)]], device)


ATTENTION = """fn main(x: f32[b, s, 36]) {
  heads = permute_dims(reshape(x, [b, s, 3, 3, 4]), [2, 0, 3, 1, 4])
  weights = break_graph(softmax(heads[0] @ permute_dims(heads[1], [0, 1, 3, 2])))
  return reshape(permute_dims(weights @ heads[2], [0, 2, 1, 3]), [b, s, 12])
}"""


def test_attention(device):
    def expect(x):
        q, k, v = x.reshape(*x.shape[:2], 3, 3, 4).transpose(2, 0, 3, 1, 4)
        weights = np.exp(q @ k.swapaxes(2, 3))
        return [(weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(*x.shape[:2], 12)]

    done = check(ATTENTION, expect, [[normal(2, 5, 36)], [normal(1, 1, 36)]], device)
    if device == "cpu":
        assert done["calls"][0]["launches"] == 3
    if device != "ref":
        by = "in tiles" if os.environ["CINN_MATRIX_LIBRARY"] or device == "cpu" else "by cuBLAS"
        assert sum(by in choice for choice in done["calls"][0]["choices"]) == 2


@pytest.mark.parametrize("name", ["f16", "bf16", "f64", "i8", "i32", "u64"])
def test_types(device, name):
    dtype = BF16 if name == "bf16" else np.dtype(name[0] + str(int(name[1:]) // 8))
    a, b = (narrow(RANDOM.integers(0, 100, shape) / (64 if "f" in name else 1), dtype) for shape in [(5, 70), (70, 9)])
    text = f"fn main(a: {name}[m, k], b: {name}[k, n]) {{\n return a @ b\n}}"
    _, [[got]] = run(source(text), [[a, b]], device=device)
    # Every product and sum of these is exact before the last rounding.
    assert got.tobytes() == narrow(widen(a) @ widen(b), dtype).tobytes()


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_narrow_operands_of_a_wide_product(device, name):
    dtype = BF16 if name == "bf16" else np.dtype(np.float16)
    a, b = (narrow(RANDOM.integers(0, 200, shape), dtype) for shape in [(2, 5, 70), (2, 9, 70)])
    text = f"""fn main(a: {name}[s, m, k], b: {name}[s, n, k]) {{
        wide = cast(cast(a, {name}), f32) @ cast(cast(b.mT, {name}), f32)
        return wide, a @ b.mT
    }}"""
    done, [[wide, rounded]] = run(source(text), [[a, b]], device=device)
    exact = widen(a) @ widen(b).swapaxes(1, 2)
    np.testing.assert_array_equal(wide, exact)
    with np.errstate(over="ignore"):
        assert rounded.tobytes() == narrow(exact, dtype).tobytes()
    if device not in ("cpu", "ref"):
        assert done["calls"][0]["launches"] == 2  # the operands are read where they lie


def constant(values):
    return f"constant({values.ravel().tolist()}, f32, {list(values.shape)})"


def test_constant_weights(device):
    w, bias, scale = normal(70, 6), normal(70), normal(70, 1)
    text = f"""fn main(x: f32[b, s, 6]) {{
      w = {constant(w)}
      bias = {constant(bias)}
      y = x @ permute_dims(w * {constant(scale)}, [1, 0]) + bias
      return y, y @ w[:, 1:4], bias + x[:, 0] @ permute_dims(w, [1, 0]), x @ (permute_dims(w, [1, 0]) @ w)
    }}"""

    def expect(x):
        y = x @ (w * scale).T + bias
        return [y, y @ w[:, 1:4], bias + x[:, 0] @ w.T, x @ (w.T @ w)]

    done = check(text, expect, [[normal(2, 9, 6)], [normal(1, 1, 6)], [normal(0, 2, 6)]], device)
    if device != "ref":
        assert done["calls"][0]["launches"] <= 6  # none for what is constant


def test_repeated_layers_share_kernels():
    layers = "".join(f"  x{i + 1} = tanh(x{i} @ w + {constant(normal(1, 80))})\n" for i in range(5))
    text = f"fn main(x0: f32[n, 80], w: f32[80, 80]) {{\n{layers}  return x5\n}}"
    done = report("run", source(text), "--device", DEVICE, "--dim", "n=3", "--check")
    assert (done["calls"][0]["launches"], done["kernels_compiled"]) == (10, 1)


def test_tf32_only_when_asked():
    file = source("fn main(a: f32[m, k], b: f32[k, n]) {\n return a @ b\n}")
    a, b = np.full((2, 2), 1 + 2**-15, np.float32), np.eye(2, dtype=np.float32)
    np.testing.assert_array_equal(run(file, [[a, b]])[1][0][0], a)
    report("run", file, "--device", "sim", "--inputs", "in0", "-o", "out", "--tf32")
    np.testing.assert_array_equal(np.load("out/0/output_0.npy"), np.ones((2, 2)))


def test_batch_invariance_uses_no_library():
    file = source("fn main(a: f32[m, k], b: f32[k, n]) {\n return a @ b\n}")
    a, b = normal(9, 300), normal(300, 5)
    done, [[whole], [part]] = run(file, [[a, b], [a[6:7], b]], "--batch-invariant")
    assert done["kernels_compiled"] == 1
    np.testing.assert_array_equal(whole[6:7], part)


def test_scores_with_rows_of_a_fixed_length_below_a_warp():
    text = "fn main(a: f32[n, 3], b: f32[3, 17]) {\n return sum(a @ b, axis=1), sum(a, axis=1)\n}"
    check(text, lambda a, b: [(a @ b).sum(1), a.sum(1)], [[normal(9, 3), normal(3, 17)]], DEVICE)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_threads_share_stacks_and_packed_weights(threads):
    w = normal(170, 200)
    text = f"fn main(a: f32[p, m, 170], b: f32[p, 170, n]) {{\n return a @ b, a @ {constant(w)}\n}}"
    calls = [[normal(p, m, 170), normal(p, 170, n)] for p, m, n in [(7, 20, 30), (3, 160, 165), (1, 90, 70)]]
    done = check(text, lambda a, b: [a @ b, a @ w.astype(float)], calls, "cpu", "--threads", threads)
    assert "packed weights" in done["calls"][0]["choices"][1]


def test_cublas_is_found_on_the_loaders_path():
    Path("libraries").mkdir()
    Path("libraries/libcublas.so.13").symlink_to(BIN.parent / "lib/libcinnsim.so")
    model = source("fn main(a: f32[m, k], b: f32[k, n]) {\n  return a @ b\n}\n")
    environment = clocked_driver(LD_LIBRARY_PATH=str(Path("libraries").resolve()))
    result = report("run", model, "--device", "cuda", "--shape", "m=64,k=64,n=64", "--check", env=environment)
    assert result["kernels_compiled"] == 0
