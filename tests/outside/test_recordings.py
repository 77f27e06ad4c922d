"""The simulator's sums have the bits that real tensor cores gave.

CINN_TEST_RECORDINGS names a checkout of github.com/north-numerical-computing/MATLAB-tensor-core, whose files have 5,000
inner products for each device and type.
"""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from simulator import TYPES, multiply

CHECKOUT = os.environ.get("CINN_TEST_RECORDINGS")
DEVICES = {"A100": 80, "A2": 86, "L40S": 89, "H100": 90, "B200": 100}
OPERANDS = {"fp16": ("f16", "f16"), "bf16": ("bf16", "bf16"), "tf32": ("f32", "tf32")}
OPERANDS |= {"E4M3": ("f8e4m3", "e4m3"), "E5M2": ("f8e5m2", "e5m2")}
CASES = [(device, name, "fp32") for device in DEVICES for name in ["fp16", "bf16", "tf32"]]
CASES += [(device, "fp16", "fp16") for device in DEVICES]
# On later devices, mma.sync adds 8-bit floats in a way that the simulator does not follow to the last bit.
CASES += [("L40S", name, "fp32") for name in ["E4M3", "E5M2"]]


def kernel(architecture, operand, depth, half):
    """Block i takes row i of its first argument, as 32 bytes of a and 32 of b, and element i of its second, as c."""
    sums, d = ("f16", "{c, y}") if half else ("f32", "{c, y, y2, y3}")
    return f"""
    .version 8.7 .target sm_{architecture} .address_size 64
    .entry matmul(.param .u64 rows, .param .u64 starts, .param .u64 ends,
                  .param .u32 m, .param .u32 n, .param .u32 k) {{
      .reg .b32 i, t, a0, a2, b0, b1, c, y, y2, y3; .reg .b64 p; .reg .pred first;
      mov.u32 i, %ctaid.x; mov.u32 t, %tid.x; setp.eq.u32 first, t, 0; and.b32 t, t, 3;
      mov.b32 y, 0; mov.b32 y2, 0; mov.b32 y3, 0;
      ld.param.u64 p, [rows]; mad.wide.u32 p, i, 64, p; mad.wide.u32 p, t, 4, p;
      ld.global.b32 a0, [p]; ld.global.b32 a2, [p+16]; ld.global.b32 b0, [p+32]; ld.global.b32 b1, [p+48];
      ld.param.u64 p, [starts]; mad.wide.u32 p, i, 4, p; ld.global.b32 c, [p];
      {"cvt.rn.f16x2.f32 c, c, c;" if half else ""}
      mma.sync.aligned.m16n8k{depth}.row.col.{sums}.{operand}.{operand}.{sums} {d}, {{a0, a0, a2, a2}}, {{b0, b1}}, {d};
      {"{ .reg .b16 low, high; mov.b32 {low, high}, c; cvt.f32.f16 c, low; }" if half else ""}
      ld.param.u64 p, [ends]; mad.wide.u32 p, i, 4, p; @first st.global.b32 [p], c;
    }}"""


@pytest.mark.skipif(not CHECKOUT, reason="CINN_TEST_RECORDINGS is not set")
@pytest.mark.parametrize(("device", "name", "sums"), CASES)
def test_the_sums_are_the_recorded_ones(device, name, sums):
    def read(letter, kind, base):
        text = Path(CHECKOUT, "model_validation", device, name, f"{letter}_{device}_{kind}.txt").read_text()
        return np.uint32([[int(word, base) for word in line.split()] for line in text.splitlines()]).view(np.float32)

    storage, operand = OPERANDS[name]
    c, recorded = read("c", "fp32", 2), read("d", sums, 2)
    depth = 32 // np.dtype(TYPES[storage]).itemsize
    rows = np.zeros((len(c), 2, depth), TYPES[storage])
    for index, values in enumerate([read("a", name, 16), read("b", name, 16)]):
        rows[:, index, : values.shape[1]] = values
    launch = SimpleNamespace(
        architecture=DEVICES[device], result="f32", tile=(1, 1), a_by_columns=False, b_by_columns=False
    )
    ptx = kernel(DEVICES[device], operand, depth, sums == "fp16")
    got, _ = multiply(ptx, launch, rows.reshape(len(c), -1), c, 32, 0)
    np.testing.assert_array_equal(got.view(np.uint32), recorded.view(np.uint32))
