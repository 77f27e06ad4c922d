"""What a server relies on: one launch, padding that touches nothing, and rows that ignore their batch."""

import json

import numpy as np
import pytest
from references import check, shapes_of
from support import DEVICE, cinnc, load_outputs, report, run, save_inputs, source

KERNELS = [
    "add_rmsnorm_in_place",
    "silu_and_mul",
    "rope_in_place",
    "rope_interleaved_in_place",
    "paged_cache_write",
    "fp8_per_token",
    "fp8_per_group",
    "rmsnorm_fp8",
    "silu_and_mul_fp8",
    "silu_and_mul_fp8_per_group",
]
SIMULATED = pytest.mark.skipif(DEVICE != "sim", reason="only the simulator counts traffic")
DEVICES = sorted({DEVICE, "cpu"})


@pytest.mark.parametrize("name", KERNELS)
def test_one_kernel_serves_1_64_and_8192_tokens(name):
    assert len(json.loads(cinnc("explain", name, "--type", "T=bf16", "--json").stdout)["groups"]) == 1
    for shape in shapes_of(name, "bench"):
        assert cinnc("emit", name, "--type", "T=bf16", "--shape", shape).stdout.count("__global__") == 1


@SIMULATED
def test_a_view_is_read_and_written_once_in_wide_accesses():
    shape = "rows=33,heads=8,half=64,span=50"
    [(call, inputs, _)] = check("rope_in_place", "rope_in_place", "bf16", [shape], "--strides", "x=1536,128,1")
    assert call["traffic"]["input_1"]["bytes"] == 2 * inputs[1].nbytes == 16 * call["traffic"]["input_1"]["accesses"]


@SIMULATED
def test_a_cache_write_costs_only_its_tokens():
    shape = "rows=8,heads=4,d=64,pages=40,size=16"
    [(call, inputs, _)] = check("paged_cache_write", "paged_cache_write", "bf16", [shape])
    kept = inputs[0][inputs[2] >= 0]
    assert len(kept) == 6
    assert call["traffic"]["input_3"]["bytes"] == kept.nbytes == 16 * call["traffic"]["input_3"]["accesses"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_slot_is_checked_unless_it_is_masked(device):
    file = source("fn main(k: f32[t], slot: i64[t], inout cache: f32[n]) {\n  cache[slot] = k where slot >= 0\n}\n")
    calls = [[np.float32([7, 8]), np.array(slots), np.zeros(3, np.float32)] for slots in ([1, 3], [-99, 0], [-1, -1])]
    inputs = [word for index, call in enumerate(calls) for word in save_inputs(f"in{index}", call)]
    result = report("run", file, "--device", device, "-o", "out", *inputs, status=1)
    assert "model.cinn:2:" in result["calls"][0]["error"]
    assert "index 3 is out of range for an axis of size 3" in result["calls"][0]["error"]
    assert [load_outputs(call)[0].tolist() for call in (1, 2)] == [[8, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("device", [*DEVICES, "ref"])
def test_results_come_before_the_updated_parameters_and_views_share_a_plan(device):
    file = source("fn main(inout a: i32[n], k: i64[2], inout b: i32[n]) {\n  a[...] = a + b\n  return b[: k[1]]\n}\n")
    calls = [[np.int32([1, 2, 3])[:n], np.array([9, 1]), np.int32([10, 20, 30])[:n]] for n in (3, 1)]
    result, outputs = run(file, calls, "--strides=a=-2", "--strides=k=5", device=device)
    assert [[x.tolist() for x in call] for call in outputs] == [[[10], [11, 22, 33], [10, 20, 30]], [[10], [11], [10]]]
    assert result["plans"] == 1


@pytest.mark.parametrize(
    ("strides", "message"),
    [
        ("x=0,1", "x is written, so its elements cannot share memory"),
        ("output_0=0", "output 0 is written, so its elements"),
        ("x=1", "strides for rank 1, but it has rank 2"),
        ("y=1", "has no tensor named y"),
    ],
)
def test_bad_strides_are_refused(strides, message):
    file = source("fn main(inout x: f32[2, 3]) {\n  x[...] = -x\n  return x[0]\n}\n")
    assert message in cinnc("run", file, "--device", DEVICE, "--strides", strides, status=1).stderr


# The batch is axis 0 of x and of the first result. Each length takes another schedule.
BATCHED = {
    "rows": ("return layer_norm(x) + sum(x, axis=1, keepdims=true)", [7, 200, 1024]),
    "long_rows": ("return logsumexp(x, axis=1) + var(x, axis=1)", [20001, 70000]),
    "columns": ("y = break_graph(x.T); return sum(y, axis=0) + var(y, axis=0)", [9, 9000]),
    "rows_and_columns": ("return sum(x, axis=1), sum(x * x, axis=0)", [1024]),
    "scan": ("return cumulative_sum(x, axis=1)", [300, 20001]),
    "product": ("return x @ sin(cast(reshape(arange(h * 24), [h, 24]), f32))", [600]),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", BATCHED)
def test_a_row_does_not_depend_on_its_batch(name, device):
    body, lengths = BATCHED[name]
    calls = []
    for h in lengths:
        x = np.random.default_rng(h).standard_normal((12 if h > 2000 else 1100, h), np.float32)
        calls += [[x], [x[7:8]], [x[5:9]]]
    _, outputs = run(source(f"fn main(x: f32[t, h]) {{\n  {body}\n}}\n"), calls, "--batch-invariant", device=device)
    for whole, alone, few in zip(outputs[::3], outputs[1::3], outputs[2::3], strict=True):
        assert whole[0][7].tobytes() == alone[0][0].tobytes() == few[0][2].tobytes()
