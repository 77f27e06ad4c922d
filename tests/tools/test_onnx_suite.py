"""ONNX's own node tests. None may give a wrong answer or crash, and no fewer may pass than do today."""

import json
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from support import BIN, DEVICE

ROOT = Path(onnx.__file__).parent / "backend/test/data/node"
# Their expected values come from NumPy's generator.
RANDOM = ("test_bernoulli", "test_training_dropout")
# Their expected values contradict ONNX's text or its errata. test_onnx_ops.py has the right ones.
OUTDATED = {
    "test_attention_3d_with_past_and_present_qk_matmul_softcap",
    "test_attention_4d_with_qk_matmul_softcap",
    "test_qlinearmatmul_2D_int8_float16",
    "test_qlinearmatmul_2D_int8_float32",
    "test_qlinearmatmul_3D_int8_float16",
    "test_qlinearmatmul_3D_int8_float32",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
TOLERANCES = {"bfloat16": (2**-6, 1e-2), "float16": (4e-3, 1e-3)}

# Raise these when more pass.
FEWEST_PASSES = 1501
FEWEST_SAMPLED_PASSES = 59
# Compiling for a GPU takes several times as long, so it gets one test in so many.
SAMPLE_STEP = 24


def agrees(got, expected):
    if got.dtype.kind == "V" and got.itemsize == expected.itemsize:
        got = got.view(expected.dtype)
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return False
    if got.dtype.kind in "biu":
        return np.array_equal(got, expected)
    relative, absolute = TOLERANCES.get(got.dtype.name, (1e-3, 1e-5))
    return np.allclose(got.astype(float), expected.astype(float), relative, absolute, equal_nan=True)


def outcome(test, device):
    data, out = test / "test_data_set_0", Path(test.name)
    command = [BIN / "cinnc", "run", test / "model.onnx", "--device", device, "--inputs", data, "-o", out, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        is_clean = done.returncode == 1 and done.stderr and "internal error" not in done.stderr
        return "refused" if is_clean else f"status {done.returncode}: {done.stderr}"
    if json.loads(done.stdout)["calls"][0]["rung"] == "unfused":
        return "the compiler failed, and the call ran unfused"
    files = sorted(data.glob("output_*.pb"))
    if len(files) != len(list(out.glob("0/*.npy"))):
        return "a wrong number of outputs"
    for file in files:
        if not agrees(np.load(out / "0" / f"{file.stem}.npy"), onnx.numpy_helper.to_array(onnx.load_tensor(file))):
            return "outdated" if test.name in OUTDATED else f"{file.stem} is wrong"
    return "passed"


def count_passes(device, step):
    assert onnx.__version__.startswith("1.21."), "the counts are those of one release"
    tests = [test for test in sorted(ROOT.iterdir()) if not test.name.startswith(RANDOM)][::step]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(lambda test: outcome(test, device), tests))
    harmless = ("passed", "refused", "outdated")
    faults = {test.name: what for test, what in zip(tests, outcomes, strict=True) if what not in harmless}
    assert not faults
    return Counter(outcomes)["passed"]


def test_all_on_the_cpu():
    assert count_passes("cpu", 1) >= FEWEST_PASSES


def test_a_sample_on_the_gpu():
    assert count_passes(DEVICE, SAMPLE_STEP) >= FEWEST_SAMPLED_PASSES
