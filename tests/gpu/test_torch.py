"""PyTorch's tensors through cinn.compile and torch.compile, against eager mode."""

import subprocess
import sys

import cinn
import pytest
import torch
from cinn.torch import explain
from models import CLOSE, DEVICE, gradients, randn, twin_blocks
from torch.testing import assert_close

CENTRED = "fn main(x: f32[m, n]) { return x - mean(x, axis=0) }"


def need_gpu():
    if DEVICE != "cuda":
        pytest.skip("PyTorch has no GPU here")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_a_built_in_kernel(dtype):
    rmsnorm = cinn.compile("rmsnorm")
    for rows, h in [(37, 768), (0, 8), (5, 1023)]:
        x, weight = randn(rows, h, dtype=dtype), randn(h, dtype=dtype)
        expected = torch.nn.functional.rms_norm(x.double(), [h], weight.double(), 1e-6).to(dtype)
        assert_close(rmsnorm(x, weight, 1e-6), expected, rtol=max(4 * torch.finfo(dtype).eps, 1e-5), atol=1e-5)


def test_views_out_and_inout():
    x, out = randn(70, 90), randn(35, 89)
    assert cinn.compile(CENTRED)(x[::2, 1:], out=out) is out
    assert_close(out, x[::2, 1:] - x[::2, 1:].mean(0))
    before = x.clone()
    cinn.compile("fn main(inout x: f32[m, n]) { x[...] = x * 2 }")(x.T)
    assert_close(x, before * 2)


def test_calls_follow_the_current_stream():
    need_gpu()
    centred, x, side = cinn.compile(CENTRED), randn(4096, 512), torch.cuda.Stream()
    centred(x)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)  # a call on another stream would run ahead of the product
        later = x * 3
        got = centred(later)
    side.synchronize()
    assert_close(got, 3 * (x - x.mean(0)), **CLOSE)


def test_more_elements_than_32_bits_can_count():
    need_gpu()
    x = torch.zeros(2**31 + 5, dtype=torch.int8, device=DEVICE)
    x[-2] = 7
    plus, best = cinn.compile("fn main(x: i8[n]) { return x + 1, argmax(x) }")(x)
    assert (plus[-3:].tolist(), plus[:2].tolist(), best.item()) == ([1, 8, 1], [1, 1], 2**31 + 3)


@pytest.mark.parametrize("dynamic", [False, True])
def test_training(dynamic):
    ours, theirs = twin_blocks()
    compiled = torch.compile(ours, backend="cinn", fullgraph=True, dynamic=dynamic)
    for rows in (300, 17):
        x = randn(rows, 64)
        got, expected = compiled(x), theirs(x)
        (got.sum() + expected.sum()).backward()
        assert_close([got, gradients(ours)], [expected, gradients(theirs)], **CLOSE)
    assert any(graph.regions for graph in explain())


def test_inference_under_autocast():
    ours, theirs = twin_blocks()
    x = randn(33, 64)
    with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16):
        assert_close(torch.compile(ours, backend="cinn", fullgraph=True)(x), theirs(x), rtol=5e-2, atol=1e-2)


@pytest.mark.parametrize(
    "function",
    [
        "cinn.compile('fn main(x: f32[n], i: i64[m]) { return x[i] + 1 }')",
        "torch.compile(lambda x, i: x[i] + 1, backend='cinn')",
    ],
    ids=["cinn.compile", "torch.compile"],
)
def test_the_result_of_a_bad_index_cannot_be_read(function):
    """In a process of its own, since the error may end the CUDA context."""
    script = f"""
import cinn, torch
f, x = {function}, torch.arange(5.0, device="{DEVICE}")
for index in (3, 77):
    print(f(x, torch.tensor([index, 0], device="{DEVICE}")).tolist(), flush=True)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert [line for line in done.stdout.splitlines() if line.startswith("[")] == ["[4.0, 1.0]"], done.stderr
    assert done.returncode != 0
