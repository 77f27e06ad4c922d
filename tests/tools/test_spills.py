"""No variant of any workload spills or has a stack frame.

The whole matrix takes minutes, so by default each model is compiled for one architecture, and they take turns.
CINN_TEST_ALL=1 compiles every model for all four.
"""

import json
import os

import pytest
from support import MODELS, cinnc, source

ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_100"]
CASES = [
    (model.stem, architecture)
    for index, model in enumerate(sorted(MODELS.glob("*.onnx")))
    for turn, architecture in enumerate(ARCHITECTURES)
    if os.environ.get("CINN_TEST_ALL") or turn == (index + index // 4) % len(ARCHITECTURES)
]


def using_local_memory(file, architecture):
    kernels = json.loads(cinnc("emit", file, "--stage", "resources", "--arch", architecture).stdout)["kernels"]
    assert kernels
    assert all(kernel["registers"] > 0 for kernel in kernels)
    return [kernel["name"] for kernel in kernels if kernel["spill_bytes"] or kernel["stack_bytes"]]


@pytest.mark.parametrize(("model", "architecture"), CASES)
def test_every_variant_stays_in_registers(model, architecture):
    assert using_local_memory(MODELS / f"{model}.onnx", architecture) == []


def test_a_stack_frame_is_seen():
    """CUDA's tangent reduces huge arguments in a local array."""
    assert using_local_memory(source("fn main(x: f64[4]) { return tan(x) }"), "sm_90")
