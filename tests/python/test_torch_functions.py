"""A cinn.Function under autograd, torch.compile and torch.export."""

import gc
import io
from pathlib import Path

import cinn
import pytest
import torch
import torch.nn.functional as F
from cinn.torch import explain
from test_torch import compiled, fresh, randn, regions  # noqa: F401 (a fixture)
from torch.testing import assert_close

# It hides a builtin that regions use, and wraps it.
HALVES = """version 1
fn softmax<T>(x: T[m, n]) { return softmax(x, axis=0) }  # fn not_this(
fn halves<T>(x: T[m, 2 * h], gain: T, parts: dim) where h >= 1 {
  return softmax(x[:, :h] * gain) * x[:, h:], argmax(x, axis=1), tile(sum(x, axis=0), [parts])
}"""


def halves(x, gain, parts):
    a, b = x.chunk(2, 1)
    return (a * gain).softmax(0) * b, x.argmax(1), x.sum(0).repeat(parts)


def with_gradients(function, *inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    results = function(*leaves)
    loss = sum((y * y.cos()).sum() for y in (results if isinstance(results, tuple) else [results]) if y.requires_grad)
    return results, torch.autograd.grad(loss, leaves)


def model_of(kernel):
    def model(x, gain):
        y, best, sums = kernel(x.tanh(), gain, parts=x.shape[0])
        return y.softmax(1) + 1, best, sums, kernel(x, 0.5, 2)[0]

    return model


@pytest.mark.parametrize("backend", [None, "aot_eager", "cinn"])
def test_values_and_gradients(backend):
    model = model_of(cinn.compile(HALVES))
    model = torch.compile(model, backend=backend, fullgraph=True, dynamic=True) if backend else model
    for shape in (3, 8), (5, 12):
        inputs = randn(*shape), randn()
        assert_close(with_gradients(model, *inputs), with_gradients(model_of(halves), *inputs))
    if backend == "cinn":
        assert [(graph.kind, len(graph.regions), graph.left) for graph in explain()] == [
            ("forward", 1, []),
            ("backward", 1, []),
        ]


def test_it_fuses_with_its_neighbours():
    rmsnorm, x, w = cinn.compile("rmsnorm"), randn(4, 16), randn(16)
    assert_close(compiled(lambda x: rmsnorm(x + 1, w, 1e-5).relu())(x), F.rms_norm(x + 1, [16], w, 1e-5).relu())
    [region] = regions()
    assert len(cinn.compile(region.text).explain()["groups"]) == 1


def test_second_derivatives():
    f = cinn.compile("fn f(x: f64[m, n], w: f64[n]) { return logsumexp(x * w, axis=1) }")
    inputs = [randn(*shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 3), (3,)]]
    assert torch.autograd.gradcheck(f, inputs)
    assert torch.autograd.gradgradcheck(f, inputs)


def test_attention_gets_its_backward_pass():
    attention, inputs = cinn.compile("attention"), [randn(2, heads, 40, 16) for heads in (4, 2, 2)]
    got = with_gradients(lambda *qkv: attention(*qkv, 0.25, True)[0], *inputs)
    want = with_gradients(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True), *inputs)
    assert_close(got, want, atol=1e-4, rtol=1e-4)


def test_an_update_in_place():
    put = cinn.compile("fn put(inout cache: f32[s, d], at: i64[t], x: f32[t, d]) { cache[at] = x }")

    def step(cache, at, x):
        put(cache, at, x * 2)
        return cache.sum(0)

    cache, x = randn(6, 4), randn(2, 4)
    want = cache.index_copy(0, at := torch.tensor([4, 1], device=x.device), x * 2)
    assert_close([compiled(step)(cache, at, x), cache], [want.sum(0), want])


def test_the_backward_pass_draws_what_the_forward_one_did():
    drop = cinn.compile("fn drop(x: f32[n]) { return where(uniform(call_seed(), [n]) < 0.5, x, 0) }")
    x = torch.ones(64, requires_grad=True)
    first, second = drop(x), drop(x)
    assert not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    for seed in 5, 2**63 + 5, -7:
        assert torch.equal(drop(x, seed=seed), drop(x.detach(), seed=seed))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_outlives_the_function(strict):
    class Model(torch.nn.Module):
        def forward(self, x, gain):
            return model(x, gain)

    model, file = model_of(cinn.compile(HALVES + f" # {strict}")), io.BytesIO()
    shapes = {0: torch.export.Dim("m")}, None
    torch.export.save(torch.export.export(Model(), (randn(3, 8), randn()), dynamic_shapes=shapes, strict=strict), file)
    model = None
    gc.collect()
    inputs = randn(7, 8), randn()
    assert_close(torch.export.load(io.BytesIO(file.getvalue())).module()(*inputs), model_of(halves)(*inputs))


def test_sizes_that_guards_or_data_decide():
    squeeze = cinn.compile("fn f(x: f32[m, n], k: dim) { return reshape(x, [m * n])[::k], x[x > 0] }")
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        model = compiled(lambda x: squeeze(x, x.shape[0]), strict=False, dynamic=True)
        for x in randn(3, 4), randn(5, 2):
            assert_close(model(x), (x.flatten()[:: len(x)], x[x > 0]))


def test_a_call_that_is_invalid_says_why():
    f = cinn.compile(HALVES)
    with pytest.raises(Exception, match="has 7 elements on axis 1"):
        compiled(lambda x: f(x, 1.0, 1))(randn(3, 7))


def test_a_call_that_is_no_op_breaks_the_graph():
    double = cinn.compile("fn f(x: f32[n]) { return x * 2 }")

    def model(x):
        y = torch.empty_like(x)
        double(x + 1, out=y)
        return y.sin()

    x = randn(5)
    assert_close(torch.compile(model, backend="cinn")(x), (2 * x + 2).sin())


def test_an_onnx_model_is_an_op_with_no_gradient():
    swiglu = cinn.compile(Path(__file__).parents[1] / "models/swiglu.f32.onnx")
    inputs = [randn(*(size if isinstance(size, int) else 6 for size in port.dims)) for port in swiglu.inputs]
    assert_close(compiled(lambda *x: swiglu(*x) + 1, strict=False)(*inputs), swiglu(*inputs) + 1)
    with pytest.raises(cinn.UnsupportedError, match="not in the text form"):
        swiglu(*(x.requires_grad_() for x in inputs))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_an_axis_a_large_seed_and_a_list_of_one(is_compiled):
    f = cinn.compile("fn f(x: f32[m, n], axis: i64, seed: u64) { return [sum(x * uniform(seed, x.shape), axis=axis)] }")

    def model(x):
        return f(x, -1, 2**64 - 5) + f(x, 0, 7).sum()

    x = torch.ones(3, 4, requires_grad=True)
    y = (compiled(model, strict=False) if is_compiled else model)(x)
    assert_close(y, model(x.detach()))
    assert_close(torch.autograd.grad(y.sum(), x)[0].sum(), y.sum())  # since it is linear
