"""torch.compile(backend="cinn") keeps PyTorch's meaning, and compiles no more than it must."""

import copy
import inspect
import os
from functools import partial

import cinn
import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from cinn._torch import compile_graph
from cinn._torch.report import recent
from cinn._torch.schedule import Schedule
from cinn._torch.settings import Settings
from cinn.torch import explain
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

DEVICE = os.environ.get("CINN_TEST_DEVICE", "cpu")


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    recent.clear()
    torch.manual_seed(0)


def compiled(function, strict=True, dynamic=None, **options):
    return torch.compile(
        function, backend="cinn", fullgraph=True, dynamic=dynamic, options={"strict": strict} | options
    )


def randn(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def check(function, *inputs, **options):
    """Compares results, their strides, and the inputs afterwards."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    got, want = compiled(function, **options)(*ours), function(*theirs)
    assert_close([got, ours], [want, theirs], check_stride=True, equal_nan=True)
    return got, ours


def regions():
    return [region for graph in explain() for region in graph.regions]


@pytest.fixture
def functions(monkeypatch):
    """The cinn functions that are made during a test. Their workspaces stay in the pool, where a report sees them."""
    monkeypatch.setattr(cinn.Function, "_share_workspace", lambda _: None)
    made, compile_text = [], cinn.compile
    monkeypatch.setattr(cinn, "compile", lambda text, **how: made.append(compile_text(text, **how)) or made[-1])
    return made


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_keep_eager_strides(dynamic):
    def function(image, matrix, column):
        gaps = matrix[:, ::2]
        return image.relu() + 1, image.sum(2, keepdim=True), matrix.T * 2, (matrix.T * 2).contiguous(), -gaps, -column

    image = randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    check(function, image, randn(6, 8), randn(1, 7).T, dynamic=dynamic)


def test_as_strided_sees_eager_memory():
    def function(x):
        y = x.T.cos()
        y.as_strided((2, 2), (1, 3), 1).mul_(2)
        return y.as_strided((5,), (2,)) + 1, y

    check(function, randn(3, 4), strict=False)


def test_a_result_with_gaps():
    function = lambda x, y: torch.ops.aten.copy(x[:, ::2], y)  # noqa: E731
    x, y = randn(3, 8), randn(4)
    got = compile_graph(make_fx(function, tracing_mode="symbolic")(x, y))([x, y])
    assert_close(got, function(x, y), check_stride=True)


def test_views_alias_and_launch_nothing():
    x = randn(4, 6)
    first, second, third = compiled(lambda x: (x.view(2, 12).T, x[1:, None], x.diagonal()), dynamic=True)(x)
    assert (first.data_ptr(), second.data_ptr(), third.data_ptr()) == (x.data_ptr(), x[1].data_ptr(), x.data_ptr())
    assert explain() and not regions()


@pytest.mark.parametrize("dynamic", [False, True])
def test_chains_of_views_are_shortened(dynamic):
    def function(x, w):
        query, key, value = (part.unflatten(2, (2, 4)).transpose(1, 2) for part in (x @ w).split(8, 2))
        return F.scaled_dot_product_attention(query, key[:, :, 1:], value[:, :, :-1]).transpose(1, 2).flatten(2) @ w

    check(function, randn(3, 5, 8), randn(8, 24), strict=False, own_products=False, dynamic=dynamic)
    assert explain()[0].python.count(".as_strided(") == 3
    assert "split" not in explain()[0].python


def test_results_alias_only_where_eager_ones_do():
    def function(x):
        y = x + 1
        return y, y[1], x + 1, x.clone(), torch.zeros_like(x), torch.zeros_like(x)

    (y, row, *others), (x,) = check(function, randn(3, 4))
    assert row.data_ptr() == y[1].data_ptr()
    assert len({tensor.data_ptr() for tensor in (x, y, *others)}) == 6


def test_a_permuted_result_can_be_updated_under_autograd():
    x = randn(3, 4, requires_grad=True)
    compiled(lambda x: x.T * 2)(x).mul_(3).sum().backward()
    assert_close(x.grad, torch.full_like(x, 6))


@pytest.mark.parametrize("dynamic", [False, True])
def test_inputs_are_updated_in_place(dynamic):
    def function(a, b, c, d):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)
        c.copy_(c.T * 2)
        d[1:, 2] += c[0, :-1]
        return old.sum(0) + a[0], a

    (_, returned), (a, *_) = check(function, randn(3, 5), randn(5, 3).T, randn(4, 4), randn(4, 9), dynamic=dynamic)
    assert returned is a


def test_an_update_waits_for_readers_in_pytorch():
    def function(x, w):
        new = x.sin()
        product = (new @ w) @ x.T
        x.copy_(new)
        return product + x.sum()

    check(function, randn(4, 4), randn(4, 4), strict=False)


def test_overlapping_inputs():
    def function(a, b):
        a.add_(1)
        return a * b

    ours, theirs = torch.arange(8.0, device=DEVICE), torch.arange(8.0, device=DEVICE)
    assert_close(compiled(function, strict=False)(ours[:6], ours[2:]), function(theirs[:6], theirs[2:]))
    assert_close(ours, theirs)


def test_a_cache_is_written_in_place_and_not_copied():
    def function(keys, values, new, place, query):
        keys[:, place] = new
        values[:, 2:4] = new * 2
        return (query @ keys.mT) @ values

    place = torch.tensor([5, 1], device=DEVICE)
    check(
        function,
        randn(3, 9, 4),
        randn(3, 9, 4),
        randn(3, 2, 4),
        place,
        randn(3, 1, 4),
        strict=False,
        own_products=False,
    )
    assert regions() and not any("return" in region.text or "concat" in region.text for region in regions())


@pytest.mark.skipif(DEVICE != "cpu", reason="only a CPU reads them")
def test_misaligned_weights():
    """A safetensors file may put them at any byte."""
    weight, x = torch.frombuffer(bytearray(4 * 70 + 1), dtype=torch.float32, offset=1), randn(3, 70)
    weight.numpy()[:] = range(70)
    function = lambda x, weight: (x * weight, weight[x.argmax(1)], weight.sum())  # noqa: E731
    assert_close(compiled(function)(x, weight), function(x, torch.arange(70.0)))
    large = torch.frombuffer(bytearray(2**25 + 1), dtype=torch.float32, offset=1)  # stores may go past the cache
    counts = torch.arange(2.0**23)
    compiled(lambda weight, large, counts: (weight.add_(1), large.copy_(counts * 2)))(weight, large, counts)
    assert_close([weight, large], [torch.arange(1.0, 71), counts * 2])


def test_type_promotion_and_precision():
    def function(half, count, single, small):
        return (
            half * single,  # the scalar is not rounded first
            half * 1e5 if half.dtype == torch.bfloat16 else (half / 1024) * 1e5,
            count / 3,
            count + single,
            half + count,
            half == 0.1,
            small + 300,
            small > 2.5,
            half.sum(dtype=torch.float32),
            (half.float() * 100).to(torch.uint8),
        )

    for dtype in torch.float16, torch.bfloat16:
        half = torch.tensor([0.1, 3.0, -1.5], dtype=dtype, device=DEVICE)
        count = torch.tensor([1, -7, 90], device=DEVICE)
        check(function, half, count, torch.tensor(1.00390625, dtype=torch.float64), count.to(torch.uint8))


def test_autocast():
    model, x = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 4)).to(DEVICE), randn(5, 8)
    outcomes = []
    for run in model, compiled(model, strict=False):
        with torch.autocast(DEVICE, torch.bfloat16):
            y = run(x)
        outcomes.append((y, torch.autograd.grad(y.float().square().sum(), list(model.parameters()))))
    assert_close(*outcomes, rtol=3e-2, atol=3e-2)


def test_random_numbers_can_be_eager_modes():
    def function(x):
        return F.dropout(F.dropout(x.sin(), 0.3) * 2, 0.5) + torch.randn_like(x) * torch.bernoulli(x.sigmoid())

    x, outcomes = randn(7, 33, requires_grad=True), []
    for run in function, compiled(function, strict=False, dynamic=True, eager_random=True):
        torch.manual_seed(5)
        first, second = run(x), run(x)
        outcomes.append((first, second, torch.autograd.grad(second.sum(), x), torch.rand(1, device=DEVICE)))
    assert_close(*outcomes)


def test_numbers_stay_arguments():
    function = lambda x, count, rate: (x * count + rate, x / x.shape[0] > count)  # noqa: E731
    run = compiled(function, dynamic=True)
    for rows, count, rate in (3, 5, 0.5), (9, -4, 2.25), (4, 2**40, -1.0):
        x = randn(rows, 6)
        assert_close(run(x, count, rate), function(x, count, rate))
    assert len(explain()) == 1


def test_no_guard_is_added():
    def function(x, y, start):
        z = torch.cat([x.flatten(), y[start:, -1]]).cumsum(0)
        return z[1::2] / x.shape[1], (x.T + y[:1, :1]).softmax(0), F.pad(y, (1, x.shape[0] // 2))

    module = make_fx(function, tracing_mode="symbolic")(randn(4, 6), randn(7, 3), 2)
    environment = next(iter(module.graph.nodes)).meta["val"].fake_mode.shape_env
    guards = len(environment.guards)
    run = compile_graph(module, settings=Settings(strict=True))
    assert len(environment.guards) == guards
    inputs = randn(5, 9), randn(11, 4), 3
    assert_close(run(list(inputs)), function(*inputs))


def test_sizes_that_depend_on_data():
    def function(x):
        kept = x[x.sum(1) > 0]
        return kept.T.exp() * kept.shape[0], kept.sum(0) * x.argmax().item()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        run = compiled(function, strict=False)
        for x in randn(6, 3), -randn(6, 3).abs():
            assert_close(run(x), function(x))
    assert any(origin.op == "aten.exp.default" for region in regions() for origin in region.ops)


def test_retraces_at_0_and_1_compile_nothing(functions):
    function = lambda x, w: F.layer_norm(x.tanh() * x.shape[0], [16], w)  # noqa: E731
    run, w = compiled(function), randn(16)
    for shape in (3, 5), (1, 5), (3, 1), (0, 5), (1, 1):
        x = randn(*shape, 16)
        torch._dynamo.maybe_mark_dynamic(x, [0, 1])
        assert_close(run(x, w), function(x, w))
    assert len(explain()) > 3
    assert len(functions) == 1
    assert functions[0].report()["plans"] == 1


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(8), nn.Linear(8, 32), nn.Linear(16, 8)

    def forward(self, x):
        gate, value = self.up(self.norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * value)


def test_layers_share_functions(functions):
    with torch.no_grad():
        check(nn.Sequential(*(Block() for _ in range(5))).to(DEVICE), randn(2, 3, 8), strict=False, own_products=False)
    assert len(regions()) == 11  # one between each two products
    assert len(functions) <= 4


def test_training_follows_eager():
    def losses(wrap):
        torch.manual_seed(0)
        layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), Block()
        model = nn.Sequential(*layers).to(DEVICE)
        optimizer, step = torch.optim.SGD(model.parameters(), 0.1), wrap(lambda x, y: F.cross_entropy(model(x), y))
        for _ in range(3):
            optimizer.zero_grad()
            loss = step(randn(5, 2, 4, 6), torch.randint(8, (5,), device=DEVICE))
            loss.backward()
            optimizer.step()
            yield loss.item()
        yield model.state_dict()

    assert_close(list(losses(lambda step: compiled(step, strict=False))), list(losses(lambda step: step)))
    assert [graph.kind for graph in explain()] == ["forward", "backward"]


def test_activation_checkpointing_redraws_the_same_dropout():
    def function(x):
        return torch.utils.checkpoint.checkpoint(lambda x: F.dropout(x.sin()).exp(), x, use_reentrant=False)

    x = randn(4, 99, requires_grad=True)
    for is_eager in False, True:
        y = compiled(function, strict=False, eager_random=is_eager)(x)
        assert 100 < (y == 1).sum() < 300
        assert_close(torch.autograd.grad(y.sum(), x)[0], (y != 1) * y * 2 * x.cos())


def test_random_numbers_fuse_and_repeat():
    def function(x):
        return F.dropout(x, 0.25), F.dropout(x, 0.25), torch.rand_like(x), torch.randn(x.shape, device=x.device)

    run, x = compiled(function, dynamic=True), randn(300, 200).T.requires_grad_()
    torch.manual_seed(5)
    first, other, flat, bell = results = run(x)
    assert len(explain()[0].regions) == 1
    assert [result.stride() for result in results] == [result.stride() for result in function(x)]
    assert_close(first, (first != 0) * x / 0.75)
    assert_close(torch.autograd.grad(first.sum(), x)[0], (first != 0) / 0.75)
    shares = (first == 0, (first == 0) & (other == 0), flat < 0.3, bell.abs() < 1)
    assert [share.float().mean().item() for share in shares] == pytest.approx([0.25, 0.0625, 0.3, 0.683], abs=0.01)
    assert not torch.equal(run(x)[0], first)
    torch.manual_seed(5)
    assert_close(run(x), results, rtol=0, atol=0)


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU has PyTorch's own attention")
@pytest.mark.parametrize("groups", [4, 2])
@pytest.mark.parametrize("how", ["plain", "causal", "masked"])
def test_attention_trains_with_no_scores_in_memory(groups, how):
    def function(q, k, v, seen):
        mask = seen if how == "masked" else None
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=how == "causal", enable_gqa=True)

    run, length = compiled(function, dynamic=True), 300
    inputs = [randn(1, heads, length, 8, requires_grad=True) for heads in (4, groups, groups)]
    seen, slopes = torch.rand(length, length) < 0.5, randn(1, 4, length, 8)
    seen[3] = False
    outcomes = [(y := each(*inputs, seen), torch.autograd.grad(y, inputs, slopes)) for each in (run, function)]
    assert_close(*outcomes)
    plans = [cinn.compile(region.text, "cpu").explain() for region in regions()]
    assert [(plan["broken_chains"], "chained" in plan["text"]) for plan in plans] == [([], True)] * 2


def test_a_convolutional_network_trains_whole():
    layers = (
        nn.Conv2d(2, 4, 3, 2, 1, groups=2),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 3, 2, 2),
        nn.Conv2d(3, 2, 2),
    )
    model = nn.Sequential(*layers).to(DEVICE)
    run = compiled(model, dynamic=True)
    for shape in (2, 2, 13, 20), (3, 2, 16, 9):
        x = randn(*shape, requires_grad=True)
        outcomes = [torch.autograd.grad(each(x).square().sum(), [x, *model.parameters()]) for each in (run, model)]
        assert_close(*outcomes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD, torch.optim.RMSprop])
def test_an_optimiser_steps_in_one_region(kind, foreach):
    outcomes = []
    for wrap in partial(torch.compile, backend="cinn"), lambda step: step:
        torch.manual_seed(0)
        weights = [randn(*shape, requires_grad=True) for shape in [(3,), (4, 5), (2, 1, 6)] * (1 + 4 * foreach)]
        step = wrap(kind(weights, lr=0.1, weight_decay=0.1, foreach=foreach).step)
        for _ in range(3):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            step()
        outcomes.append(weights)
    assert_close(*outcomes)
    assert DEVICE != "cpu" or (len(explain()[-1].regions), explain()[-1].left) == (1, [])


def test_a_backward_pass_frees_saved_tensors_as_it_goes(monkeypatch):
    monkeypatch.setattr("cinn._torch.cuts.LEAST_FREED_BYTES", 1)
    weights = [randn(8, 8, requires_grad=True) for _ in range(3)]

    def function(x):
        for weight in weights:
            x = (x @ weight).tanh()
        return x.sum()

    x = randn(5, 8)
    got = torch.autograd.grad(torch.compile(function, backend="cinn", options={"strict": True})(x), weights)
    assert_close(got, torch.autograd.grad(function(x), weights))
    assert [len(graph.regions) > 1 for graph in explain()] == [False, True]


def test_sorts_take_nan_for_the_largest():
    x = torch.tensor([[1, torch.nan, -torch.inf, 3, torch.inf, -2]], device=DEVICE)
    check(lambda x: (*x.sort(), *x.sort(descending=True), *x.topk(2), *x.topk(3, largest=False)), x)


@torch.library.custom_op("cinn_test::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_a_custom_op_that_writes():
    def function(x):
        before, y = x.sum(), x.sin()
        double_(x[0])
        double_(y)
        return before + x + y

    check(function, randn(3, 4), strict=False)


def test_complex_numbers_stay_with_pytorch():
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,))
        return torch.fft.fft(y + 1).abs() * torch.tensor([1.0, 2.0, 3.0], device=x.device)

    check(function, randn(2, 3), strict=False)


def with_a_product(x):
    return (x.exp() @ x).relu()


def test_explain_and_strict_name_the_line():
    place = f"{__file__}:{inspect.getsourcelines(with_a_product)[1] + 1}: return (x.exp() @ x).relu()"
    check(with_a_product, randn(3, 3), strict=False, own_products=False)
    (graph,) = explain()
    assert [(left.origin.op, left.origin.line) for left in graph.left] == [("aten.mm.default", place)]
    assert len(graph.regions) == 2
    assert place in str(explain()) and graph.left[0].reason in str(explain())
    with pytest.raises(Exception, match="strict mode refuses") as raised:
        compiled(with_a_product, own_products=False)(randn(3, 3))
    assert place in str(raised.value)


@pytest.mark.parametrize("choice", [{"options": {"strct": True}}, {"mode": "fastest"}])
def test_unknown_choices_are_refused(choice):
    with pytest.raises(Exception, match=r"strct|fastest"):
        torch.compile(torch.sin, backend="cinn", **choice)(randn(2))


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU reports it at a later call")
@pytest.mark.parametrize("index", [5, -1])
def test_an_index_out_of_range_names_the_line(index):
    run = compiled(lambda table, ids: F.embedding(ids, table) + 1)
    with pytest.raises(
        cinn.InputError, match=rf"index {index} is out .* aten.embedding.default at .*test_torch.py:\d+: run = "
    ):
        run(randn(5, 3), torch.tensor([0, index]))


def scaled_then_updated(x, state):
    scaled = x * state.rsqrt()
    state.lerp_(x.detach().square().mean(0), 0.5)
    return scaled


def updated_then_scaled(x, state):
    state[1:].mul_(0.5)
    return (x * state[None].exp()).sin()


def updated_with_a_gradient(x, state):
    scaled = x * (state + 1).sum()
    state.add_(x[0])
    return scaled * state.exp()


def updated_after_a_checkpoint(x, state):
    scale = state.sqrt()
    y = torch.utils.checkpoint.checkpoint(lambda x: (x * scale).sin(), x, use_reentrant=False)
    state.zero_().add_(2)
    return y


@pytest.mark.parametrize(
    ("function", "budget"),
    [
        (scaled_then_updated, 1.0),
        (scaled_then_updated, 0.0),
        (updated_then_scaled, 1.0),
        (updated_with_a_gradient, 1.0),
        (updated_after_a_checkpoint, 1.0),
    ],
)
def test_backward_sees_a_buffer_as_forward_did(function, budget):
    x, start, outcomes = randn(4, 6, requires_grad=True), randn(6).abs() + 0.5, []
    for run in function, compiled(function):
        state = start.clone()
        with torch._functorch.config.patch(activation_memory_budget=budget):
            loss = run(x, state).sum() + run(x * 2, state).sum()
        outcomes.append((loss, state, torch.autograd.grad(loss, x)))
    assert_close(*outcomes)


def test_decomposed_ops_keep_eager_layouts():
    def function(image, turned, row):
        return (
            *(F.pad(image, (2, 1, 1, 2), mode) for mode in ("reflect", "replicate")),
            F.channel_shuffle(image, 2),
            F.pixel_shuffle(image, 2),
            image.roll(1, 1),
            image.roll(1),
            F.binary_cross_entropy(turned.sigmoid(), turned.contiguous().sigmoid(), reduction="none"),
            F.batch_norm(turned, None, None, training=True),
            F.logsigmoid(turned),
            turned.copysign(row),
            turned // row,
            turned // 3,
            turned.div(row, rounding_mode="floor"),
            turned.xlogy(row.abs()),
            turned.index_fill(1, torch.tensor([0, -1], device=row.device), 2.0),
        )

    check(
        function,
        randn(2, 4, 5, 3).contiguous(memory_format=torch.channels_last),
        randn(3, 4, 5).permute(2, 1, 0),
        randn(4, 3),
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_ops_that_jump_see_rounded_halves(dtype):
    def function(x):
        large, small, coarse = x * 30000, x * 1e-4 * 1e-4, x + 1000
        return (
            (x % 0.3, x.fmod(1.7), 7.3 % x, (x * 1.1) % 0.5, x // 0.3, x.div(0.1, rounding_mode="trunc")),
            (
                large.isinf(),
                large.nan_to_num(),
                large.float(),
                coarse.int(),
                coarse.argmax(1),
                coarse == coarse.float(),
            ),
            (small.sign(), small.bool(), small.any(1)),
        )

    x = (randn(9, 70) * 4).round(decimals=1).to(dtype)
    for got, want in zip(compiled(function)(x), function(x), strict=True):
        assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def ints(*values):
    return torch.tensor(values, device=DEVICE)


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU reports it later, or not at all")
@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda i: torch.ones(4, 2).index_add(0, i, torch.ones(1, 2), alpha=3), 3, -1, "index -1 is out"),
        (lambda i: torch.ones(2, 4).index_copy(1, i, torch.zeros(2, 1)), 0, -4, "index -4 is out"),
        (lambda i: torch.ones(4).index_fill(0, i, 5), -4, -5, "index -5 is out"),
        (lambda i: F.one_hot(i, 3), 2, 3, "index 3 is out"),
        (lambda i: F.one_hot(i, num_classes=3), 0, -1, "index -1 is out"),
        (lambda i: 7 // i, -2, 0, "ZeroDivisionError"),
        (lambda i: (i + 7).to(torch.int8) % i.to(torch.int8), 3, 256, "ZeroDivisionError"),
        (lambda i: F.binary_cross_entropy(i / 4, torch.ones(1)), 3, 5, "between 0 and 1"),
    ],
)
def test_data_that_eager_mode_refuses(function, good, bad, message):
    run = compiled(function)
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(ints(bad))
    with pytest.raises(eager.type, match=message):
        run(ints(bad))
    assert_close(run(ints(good)), function(ints(good)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.half().masked_fill(x > 0, -1e9),
        lambda x: torch.full_like(x, 300, dtype=torch.int8),
        lambda x: x.long().softmax(0),
        lambda x: x.long().lerp(x.long(), 1),
    ],
)
def test_types_and_constants_that_eager_mode_refuses(function):
    for run in function, compiled(function, strict=False):
        with pytest.raises(RuntimeError):
            run(randn(3))


@pytest.mark.parametrize(("function", "bad"), [(torch.pow, -1), (lambda x, k: x.masked_fill(x > 2, k), 300)])
def test_integer_arguments_that_eager_mode_refuses(function, bad):
    run, x = compiled(lambda x, k: function(x, k) + 1, strict=False, dynamic=True), ints(1, 2, 3, 4).to(torch.int8)
    assert_close(run(x, 2), function(x, 2) + 1)
    with pytest.raises(RuntimeError):
        run(x, bad)


def test_integers_too_large_for_a_size():
    def function(x, start, end):
        if not 0 < start < end:
            return x
        return (
            end - x,
            torch.arange(start, end, device=x.device) % 7,
            x[start:] * 2,
            x[-end:] * 2,
            x + (x.shape[0] + 2**60),
        )

    run, x = compiled(function, dynamic=True), torch.arange(5, device=DEVICE)
    for start in 1000, 2**62:
        assert_close(run(x, start, start + 3), function(x, start, start + 3))


def test_a_width_that_is_read_from_a_tensor():
    function = lambda lengths: torch.arange(lengths.max().item(), device=DEVICE) < lengths[:, None]  # noqa: E731
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        run = compiled(function, strict=False, dynamic=True)
        for lengths in ints(1, 3, 2), ints(0, 0):
            assert_close(run(lengths), function(lengths))


def test_cpu_scalars_beside_gpu_tensors():
    """With fake tensors, so that it needs no GPU. The function then runs on the CPU."""

    def function(x, step):
        rate = 0.5 ** (step + 1)
        return x * rate + torch.arange(4, device=x.device), rate

    with FakeTensorMode() as mode:
        inputs = torch.empty(3, 4, device="cuda"), torch.empty(())
    with mode:
        module = make_fx(function)(*inputs)
    schedule = Schedule(module)
    assert not schedule.left
    assert [step.device.type for step in schedule.steps if hasattr(step, "members")] == ["cpu", "cuda"]
    x, step = torch.randn(3, 4), torch.tensor(2.0)
    assert_close(compile_graph(module)([x, step]), function(x, step))
    assert ".item()" in explain()[-1].python


@pytest.mark.parametrize(("step", "count"), [(lambda x: x.T.T + 1, 1), (lambda x: x.flip(0) + 1, 3)])
def test_long_graphs_are_split_and_run(step, count):
    def function(x):
        for _ in range(450):
            x = step(x)
        return x

    x = torch.zeros(2, 3, device=DEVICE)
    assert_close(compile_graph(make_fx(function)(x))([x]), function(x))
    assert len(regions()) == count


def test_cond_compiles_both_branches():
    def f(x):
        return torch.cond(x.sum() > 0, lambda x: x.softmax(1) * x, lambda x: x.cos() * 2, (x + 1,)) - 1

    ours = compiled(f, dynamic=True)
    for x in randn(3, 4).abs(), randn(5, 6) - 9:
        x.requires_grad_()
        got, want = ours(x), f(x)
        assert_close(
            [got, torch.autograd.grad(got.square().sum(), x)], [want, torch.autograd.grad(want.square().sum(), x)]
        )
