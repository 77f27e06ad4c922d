"""Running the tools, and moving tensors to and from them. It needs only NumPy, so that it runs in the bundle too."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

BIN = Path(os.environ.get("CINN_TEST_BIN", Path(__file__).parents[2] / "build/bin")).resolve()
DEVICE = os.environ.get("CINN_TEST_DEVICE", "sim")
LARGE = bool(os.environ.get("CINN_TEST_LARGE"))  # sizes that only a real GPU can afford
MODELS = Path(__file__).resolve().parents[1] / "models"

BF16 = np.dtype("V2")
F8 = np.dtype("V1")  # e4m3
TYPES = {"f32": np.dtype(np.float32), "f16": np.dtype(np.float16), "bf16": BF16}
TOLERANCE = {TYPES["f32"]: 1e-4, TYPES["f16"]: 3e-3, BF16: 2e-2, F8: 7e-2}


def clocked_driver(**settings):
    """The environment for `--device cuda` on clocked_driver.c."""
    return os.environ | {"CINN_CUDA_DRIVER": str(BIN.parent / "lib/libclocked_driver.so")} | settings


def tool(name, *arguments, status=0, **options):
    words = [word if isinstance(word, bytes) else str(word) for word in arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run([BIN / name, *words], text=True, errors="replace", check=False, **options)
    assert done.returncode == status, done.stderr
    return done


def cinnc(*arguments, **options):
    return tool("cinnc", *arguments, **options)


def report(*arguments, **options):
    return json.loads(cinnc(*arguments, "--json", **options).stdout)


def source(text, name="model.cinn"):
    Path(name).write_text(text)
    return name


def library():
    return {kernel["name"]: kernel for kernel in report("kernels")["kernels"]}


def parse_shape(text):
    return {name: int(size) for name, size in (pair.split("=") for pair in text.split(","))}


def narrow(values, dtype):
    if dtype != BF16:
        return values.astype(dtype)
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(BF16)


def widen(values):
    """Floats become f64."""
    if values.dtype == BF16:
        values = np.asarray(values.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
    if values.dtype == F8:
        bits = values.view(np.uint8).astype(int)
        exponent, fraction = bits >> 3 & 15, bits & 7
        size = np.ldexp(np.where(exponent, 8 + fraction, 2 * fraction), exponent - 10)
        return np.where(bits & 127 == 127, np.nan, np.where(bits >> 7, -size, size))
    return values.astype(np.float64) if values.dtype.kind == "f" else values


def save_inputs(folder, tensors):
    Path(folder).mkdir(exist_ok=True)
    for index, tensor in enumerate(tensors):
        np.save(f"{folder}/input_{index}.npy", tensor)
    return ["--inputs", folder]


def load_outputs(call):
    folder = Path("out", str(call))
    return [np.load(folder / f"output_{index}.npy") for index in range(len(list(folder.iterdir())))]


def run(file, calls, *flags, device=DEVICE):
    """The report of one process that makes all the calls, and each call's outputs."""
    inputs = [word for index, call in enumerate(calls) for word in save_inputs(f"in{index}", call)]
    result = report("run", file, "--device", device, "-o", "out", *inputs, *flags)
    for call in result["calls"] if device == "cuda" else []:
        for count in ["traffic", "matrix_multiply_adds", "bank_conflicts", "operand_bank_conflicts"]:
            call.pop(count, None)  # a card counts none, so nor may the simulator where it stands in for one
    return result, [load_outputs(index) for index in range(len(calls))]


def assert_rows_close(got, expected, what=""):
    """For sums of rounded terms, which err by the size of their row."""
    assert got.shape == expected.shape, what
    finite = np.where(np.isfinite(expected), expected, 0)
    sizes = np.sqrt((finite**2).sum(-1, keepdims=True) / max(got.shape[-1], 1))
    sizes = np.maximum(sizes, np.median(np.abs(finite)) if finite.size else 0) + np.abs(finite) + 1e-30
    np.testing.assert_allclose(widen(got) / sizes, expected / sizes, 0, TOLERANCE[got.dtype], err_msg=what)


def assert_close(got, expected, what=""):
    """Floats may differ by a share of the value plus the tensor's typical size."""
    expected = np.asarray(expected)
    assert got.shape == expected.shape, what
    if expected.dtype.kind == "f":
        sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
        bound = TOLERANCE[got.dtype]
        floor = np.finfo(np.float16).smallest_subnormal if got.dtype == np.float16 else 0
        absolute = max(bound * np.median(sizes) if sizes.size else 0, floor)
        np.testing.assert_allclose(widen(got), expected, bound, absolute, err_msg=what)
        return
    assert got.dtype == expected.dtype, what
    if got.dtype == np.int8:  # a value on a rounding tie may go either way
        ties = np.abs(got.astype(int) - expected) == 1
        expected = np.where(ties, got, expected) if ties.sum() <= 0.02 * ties.size else expected
    np.testing.assert_array_equal(got, expected, err_msg=what)
