"""PyTorch's recipes for CUDA graphs, as its manual gives them: warm up on a side stream, then capture."""

import gc

import cinn
import pytest
import torch
from models import CLOSE, DEVICE, gradients, randn, twin_blocks
from torch.testing import assert_close

ROWS = 3000


@pytest.fixture(autouse=True)
def gpu():
    if DEVICE != "cuda":
        pytest.skip("PyTorch has no GPU here")


def warm_up(work):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)


def check_replays(function, reference, during=lambda: None):
    x, graph = randn(ROWS, 64), torch.cuda.CUDAGraph()
    warm_up(lambda: function(x))
    with torch.cuda.graph(graph):
        during()
        y = function(x)
    for _ in range(3):
        x.copy_(randn(ROWS, 64))
        graph.replay()
        function(randn(ROWS, 64))  # a plain call must not share the graph's scratch memory
        assert_close(y, reference(x), **CLOSE)


def test_a_function_with_a_workspace():
    check_replays(cinn.compile("fn main(x: f32[m, n]) { return x - mean(x, axis=0) }"), lambda x: x - x.mean(0))


def test_a_function_with_a_product():
    check_replays(
        cinn.compile("fn main(x: f32[m, n]) { return tanh(x @ x[:64] / 8) }"), lambda x: (x @ x[:64] / 8).tanh()
    )


def test_another_function_is_dropped_during_the_capture():
    others = [cinn.compile("fn main(x: f32[n]) { return sum(x) }")]
    others[0](randn(100_000))
    check_replays(
        cinn.compile("fn main(x: f32[m, n]) { return x + 1 }"), lambda x: x + 1, lambda: (others.clear(), gc.collect())
    )


@torch.no_grad()
def test_inference():
    ours, theirs = twin_blocks()
    check_replays(torch.compile(ours, backend="cinn", fullgraph=True), theirs)


def train(model, optimizer, x):
    optimizer.zero_grad(set_to_none=True)
    model(x).square().sum().backward()
    optimizer.step()


def test_a_whole_training_step():
    ours, theirs = twin_blocks()
    compiled = torch.compile(ours, backend="cinn", fullgraph=True)
    our_optimizer, their_optimizer = (torch.optim.SGD(model.parameters(), lr=1e-4) for model in (ours, theirs))
    x, graph = randn(ROWS, 64), torch.cuda.CUDAGraph()
    warm_up(lambda: train(compiled, our_optimizer, x))
    with torch.cuda.graph(graph):
        train(compiled, our_optimizer, x)
    for _ in range(3):
        theirs.load_state_dict(ours.state_dict())
        x.copy_(randn(ROWS, 64))
        graph.replay()
        train(theirs, their_optimizer, x)
        assert_close(gradients(ours), gradients(theirs), rtol=1e-3, atol=1e-3)
        assert_close(ours.state_dict(), theirs.state_dict(), **CLOSE)


def test_make_graphed_callables():
    ours, theirs = twin_blocks()
    compiled = torch.compile(ours, backend="cinn", fullgraph=True)
    graphed = torch.cuda.make_graphed_callables(compiled, (randn(ROWS, 64, requires_grad=True),))
    for _ in range(3):
        x, results = randn(ROWS, 64, requires_grad=True), []
        for function, model in ((graphed, ours), (theirs, theirs)):
            y = function(x)
            results.append([y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])])
        assert_close(*results, rtol=1e-3, atol=1e-3)
