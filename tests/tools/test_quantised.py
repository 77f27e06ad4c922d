"""Quantised products and the types that they store, against NumPy."""

import os
import platform
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import DEVICE, assert_close, cinnc, report, run, source

RANDOM = np.random.default_rng(8)
BOTH = pytest.mark.parametrize("device", ["cpu", DEVICE])


@pytest.fixture(params=["cpu", "cpu x86-64", DEVICE])
def anywhere(request, monkeypatch):
    device, _, level = request.param.partition(" ")
    if level:
        monkeypatch.setenv(
            "CINN_CPU", "generic" if "QEMU_CPU" in os.environ or platform.machine() != "x86_64" else level
        )
    return device


def extremes(dtype, *shape):
    """Mostly the ends of the range, where a sum of two products overflows 16 bits."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.where(RANDOM.random(shape) < 0.7, RANDOM.choice([low, high], shape), RANDOM.integers(low, high, shape))
    return values.astype(dtype)


def model(nodes, inputs, constants):
    """`inputs` gives each name its type and dims. The output is y."""
    given = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), dims)
        for name, (t, dims) in inputs.items()
    ]
    held = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", given, [helper.make_empty_tensor_value_info("y")], held)
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "model.onnx")
    return "model.onnx"


def node(op, inputs, output="y", **attributes):
    domain, _, op = op.rpartition(".")
    return helper.make_node(op, inputs.split(" "), [output], domain=domain, **attributes)


def is_in_words(call):
    return any(re.search("of bytes|on tensor cores", choice) for choice in call["choices"])


@pytest.mark.parametrize(("left", "right"), [("i8", "i8"), ("u8", "i8"), ("i8", "u8")])
def test_arguments_multiply_exactly(anywhere, left, right):
    text = f"""fn main(a: {left}[m, k], p: {left}[m, 1], b: {right}[n, k], q: {right}[n]) {{
      return (cast(a, i32) - cast(p, i32)) @ (cast(b.T, i32) - cast(q, i32))
    }}"""
    first, second = (np.dtype(name[0] + "1") for name in (left, right))
    sizes = [(19, 1100, 21), (1, 7, 3), (2, 0, 2)] if left == right else [(19, 64, 21)]
    calls = [
        [extremes(first, m, k), extremes(first, m, 1), extremes(second, n, k), extremes(second, n)] for m, k, n in sizes
    ]
    done, results = run(source(text), calls, device=anywhere)
    for (a, p, b, q), [got] in zip(calls, results, strict=True):
        assert_close(got, (a.astype(np.int32) - p) @ (b.T.astype(np.int32) - q))
    assert is_in_words(done["calls"][0])


def test_bytes_that_are_widened_build_for_the_widest_vectors():
    text = "fn main(a: i8[m, k], b: i8[n, k]) { return cast(a, i32) @ cast(b.T, i32) }"
    cinnc("build", source(text), "--device", "cpu", "--name", "bytes", "-o", "built")
    a, b = extremes(np.int8, 19, 300), extremes(np.int8, 21, 300)
    assert_close(run("built/libbytes.so", [[a, b]], device="cpu")[1][0][0], a.astype(np.int32) @ b.T)


@pytest.mark.parametrize(("left", "right", "depth"), [(np.uint8, np.int8, 1300), (np.int8, np.uint8, 35)])
def test_constant_weights_multiply_exactly(anywhere, left, right, depth):
    constants = {"b": extremes(right, 2, depth, 37), "p": left(5), "q": extremes(right, 37)}
    file = model([node("MatMulInteger", "a b p q")], {"a": (left, [2, "m", depth])}, constants)
    calls = [[extremes(left, 2, rows, depth)] for rows in (15, 1)]
    done, results = run(file, calls, device=anywhere)
    for [a], [got] in zip(calls, results, strict=True):
        assert_close(got, (a.astype(np.int32) - 5) @ (constants["b"].astype(np.int32) - constants["q"]))
    assert all(map(is_in_words, done["calls"]))


@BOTH
@pytest.mark.parametrize("channels", [3, 64])
def test_a_convolution_between_quantising_pairs_is_one_of_bytes(device, channels):
    weights, scales = extremes(np.int8, 24, channels, 3, 3), RANDOM.random(24, np.float32) + 0.5
    constants = {"w": weights, "s": scales, "t": np.float32(0.25), "z": np.int8(-100)}
    nodes = [
        node("QuantizeLinear", "x t z", "q"),
        node("DequantizeLinear", "q t z", "d"),
        node("DequantizeLinear", "w s", "f", axis=0),
    ]
    file = model([*nodes, node("Conv", "d f", pads=[1] * 4)], {"x": (np.float32, ["b", channels, "h", "w"])}, constants)
    x = RANDOM.integers(-28, 228, (2, channels, 5, 6)).astype(np.float32) / 4
    done, [[got]] = run(file, [[x]], device=device)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0)] * 2 + [(1, 1)] * 2), (3, 3), (2, 3))
    assert_close(got, np.einsum("bchwij,ocij,o->bohw", windows, weights, scales.astype(float)))
    assert is_in_words(done["calls"][0])
    assert done["calls"][0]["workspace_bytes"] < 4 * x.size * 9 or device == "cpu"


def test_floats_are_not_summed_as_integers_where_those_might_wrap():
    text = "fn main(a: u8[m, k], b: u8[k, n]) { return cast(a, f32) @ cast(b, f32) }"
    full = np.full((2, 40000), 255, np.uint8)
    assert_close(
        run(source(text), [[full, full.T.copy()]], device="cpu")[1][0][0], np.full((2, 2), 255.0 * 255 * 40000)
    )


def packed(codes, bits):
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % (8 // bits))])
    return sum(codes[..., i :: 8 // bits] << i * bits for i in range(8 // bits)).astype(np.uint8)


@BOTH
@pytest.mark.parametrize(("bits", "depth", "has_zeros"), [(4, 96, False), (4, 96, True), (2, 50, True), (8, 50, False)])
def test_matmul_n_bits(device, bits, depth, has_zeros):
    blocks = -(-depth // 32)
    codes, zeros = (RANDOM.integers(1 << bits, size=(203, blocks, *more)) for more in [(32,), ()])
    scales = RANDOM.standard_normal((203, blocks), np.float32)
    constants = {"b": packed(codes, bits), "s": scales.ravel()} | ({"z": packed(zeros, bits)} if has_zeros else {})
    sizes = {"K": depth, "N": 203, "bits": bits, "block_size": 32}
    file = model(
        [node("com.microsoft.MatMulNBits", "a " + " ".join(constants), **sizes)],
        {"a": (np.float32, ["m", depth])},
        constants,
    )
    weights = ((codes - (zeros[..., None] if has_zeros else 1 << bits - 1)) * scales[..., None]).reshape(203, -1)[
        :, :depth
    ]
    calls = [[RANDOM.standard_normal((rows, depth), np.float32)] for rows in (1, 30)]
    done, results = run(file, calls, device=device)
    for [a], [got] in zip(calls, results, strict=True):
        assert_close(got, a @ weights.T)
    assert ("of 4 bits" in done["calls"][0]["choices"][0]) == (device == "cpu" and bits == 4)


@BOTH
@pytest.mark.parametrize("is_packed", [False, True])
def test_gather_block_quantized(device, is_packed):
    codes, scales = RANDOM.integers(16, size=(9, 48)), RANDOM.standard_normal((9, 3), np.float32)
    table = packed(codes, 4) if is_packed else (codes - 8).astype(ml_dtypes.int4)
    gather = node("com.microsoft.GatherBlockQuantized", "table i s", block_size=16)
    file, indices = (
        model([gather], {"i": (np.int64, ["a", "b"])}, {"table": table, "s": scales}),
        np.array([[8, 0, -2]]),
    )
    done, [[got]] = run(file, [[indices]], device=device)
    assert_close(got, ((codes - 8) * np.repeat(scales, 16, 1).astype(float))[indices])
    assert (done["calls"][0]["launches"], done["calls"][0]["workspace_bytes"]) == (1, 0)


@pytest.mark.parametrize("device", ["ref", "cpu", DEVICE])
def test_every_code_and_every_rounding(device):
    text = """fn main(x: f32[n], a: i4[p], b: u4[p], c: f4e2m1[p], s: f8e8m0[q], bytes: u8[q]) {
      return (cast(x, f4e2m1), cast(x, i4), cast(x, f8e8m0), cast(a, i32), cast(b, f32), cast(c, f32), cast(s, f32),
              cast(bitcast(bytes, i4), i8), bitcast(a[1:], u8), a[::-1])
    }"""
    x = np.float32([*np.arange(-72, 73) / 8, 2.0**-127, 1.4 * 2.0**-127, 1.5 * 2.0**-127, 2.0**127, np.inf, 0])
    codes, every = np.uint8(np.arange(35) % 16), np.arange(256, dtype=np.uint8)
    a, b, c = (codes.view(kind) for kind in (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn))
    powers = every.view(ml_dtypes.float8_e8m0fnu)
    _, [got] = run(source(text), [[x, a, b, c, powers, every]], device=device)
    size = np.clip(abs(x), 2.0**-127, 2.0**127)
    expected = [
        x.astype(ml_dtypes.float4_e2m1fn),
        np.int8(np.clip(x, -8, 7)) & 15,
        np.uint8(np.frexp(size / 1.5)[1] + 127),
    ]
    expected += [np.int32(a), np.float32(b), np.float32(c), np.float32(powers)]
    expected += [np.int8(np.stack([every & 15, every >> 4], 1).ravel() ^ 8) - 8, packed(codes[1:], 4), a[::-1].copy()]
    for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        np.testing.assert_array_equal(
            ours.view(np.uint8) if ours.itemsize == 1 else ours,
            theirs.view(np.uint8) if theirs.itemsize == 1 else theirs,
            f"output {index}",
        )


def test_four_bits_are_not_updated_in_place():
    done = cinnc(
        "run", source("fn main(inout a: u4[n], b: u4[n]) { a[...] = b }"), "--device", "cpu", "--dim", "n=3", status=1
    )
    assert "u4 cannot be updated in place" in done.stderr


@pytest.mark.skipif(DEVICE != "sim", reason="only the simulator counts")
def test_each_byte_of_weights_is_read_once():
    [call] = report("run", "int4_linear", "--device", "sim", "--type", "T=bf16", "--shape", "m=1,n=256,groups=32")[
        "calls"
    ]
    assert call["traffic"]["input_1"]["bytes"] == 256 * 32 * 16
    assert call["matrix_multiply_adds"] > 0


@BOTH
@pytest.mark.parametrize("name", ["lookup_linear", "mxfp4_linear", "attend_to_bytes"])
def test_the_manuals_formats_are_one_kernel(device, name):
    page = Path(__file__).parents[2] / "docs/quantisation.md"
    if not page.exists():
        pytest.skip("the bundle has no manual")
    text = "\n".join(re.findall(r"```\n(fn .*?)```", page.read_text(), re.S))
    shape = "h=2,s=3,t=70,d=16" if "attend" in name else "m=3,n=21,g=2"
    [call] = report(
        "run", source(text), "--fn", name, "--device", device, "--type", "T=bf16", "--shape", shape, "--check"
    )["calls"]
    assert call["launches"] == 1
