"""What the simulator can say of speed: each large bf16 tensor is moved once, in wide and coalesced accesses."""

import pytest
from references import check, shapes_of
from support import MODELS

NAMES = sorted(path.name.split(".")[0] for path in MODELS.glob("*.bf16.onnx"))
MAY_READ_TWICE = {"layernorm_backward", "groupnorm_silu", "rope"}
# At odd sizes no one alignment suits all the accesses of these, so narrow or doubled loads pass.
NO_COMMON_ALIGNMENT = {"to_channels_last", "kv_append", "swiglu", "mean_pool", "layernorm_backward"}


@pytest.mark.parametrize("rows", ["aligned", "odd"])
@pytest.mark.parametrize("name", NAMES)
def test_traffic(name, rows):
    odd = rows == "odd"
    [(call, inputs, outputs)] = check(name, MODELS / f"{name}.bf16.onnx", "bf16", [shapes_of(name, "count")[odd]])
    tensors = {f"input_{k}": x for k, x in enumerate(inputs)} | {f"output_{k}": x for k, x in enumerate(outputs)}
    largest = max(tensor.nbytes for tensor in tensors.values())
    excused = odd and name in NO_COMMON_ALIGNMENT
    for key, tensor in tensors.items():
        if tensor.nbytes < largest / 5:
            continue
        seen = call["traffic"][key]
        passes = 2 if key.startswith("input") and (excused or name in MAY_READ_TWICE) else 1
        assert 0 < seen["bytes"] / tensor.nbytes <= passes * 1.1, f"passes over {key}"
        width = 1 if excused else 4 if odd else 7
        assert seen["bytes"] / seen["accesses"] / tensor.itemsize >= width, f"elements in each access of {key}"
        assert seen["sectors"] * 32 / seen["bytes"] <= (2 if odd else 1.1), f"sectors of {key} against those it needs"
    assert name == "layernorm_backward" or call["traffic"]["workspace"]["bytes"] <= largest / 2
