"""What the simulator can say of speed: each large bf16 tensor is moved once, in wide and coalesced accesses."""

import pytest
from references import check, shapes_of
from support import MODELS

NAMES = sorted(path.name.split(".")[0] for path in MODELS.glob("*.bf16.onnx"))
# At odd sizes the rows of these start at unlike alignments, so they go one element at a time.
NARROW = {"to_channels_last", "kv_append", "swiglu", "mean_pool"}
# This reads its inputs once only where each multiprocessor has 8 rows; its columns' totals tie a thread to its columns.
JOINT, JOINT_SHAPES = "layernorm_backward", ["rows=1056,h=1024", "rows=1057,h=1023"]


@pytest.mark.parametrize("rows", ["aligned", "odd"])
@pytest.mark.parametrize("name", NAMES)
def test_traffic(name, rows):
    odd = rows == "odd"
    shape = (JOINT_SHAPES if name == JOINT else shapes_of(name, "count"))[odd]
    [(call, inputs, outputs)] = check(name, MODELS / f"{name}.bf16.onnx", "bf16", [shape])
    tensors = {f"input_{k}": x for k, x in enumerate(inputs)} | {f"output_{k}": x for k, x in enumerate(outputs)}
    largest = max(tensor.nbytes for tensor in tensors.values())
    is_narrow = odd and name in NARROW | {JOINT}
    for key, tensor in tensors.items():
        if tensor.nbytes < largest / 5:
            continue
        seen = call["traffic"][key]
        assert 0 < seen["bytes"] / tensor.nbytes <= 1.1, f"passes over {key}"
        width = seen["bytes"] / seen["accesses"] / tensor.itemsize
        assert width == 1 if is_narrow else width >= (4 if odd else 7), f"elements in each access of {key}"
        # A warp's narrow access is 64 bytes, which meet three sectors where they are not aligned.
        waste = 1.75 if is_narrow else 2 if odd else 1.1
        assert seen["sectors"] * 32 / seen["bytes"] <= waste, f"sectors of {key} against those it needs"
    # Each block writes two rows of f32 totals for its 8 rows, and they are read back.
    assert call["traffic"]["workspace"]["bytes"] <= largest * (1 if name == JOINT else 0.5)
