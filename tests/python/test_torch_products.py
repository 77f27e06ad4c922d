"""What torch.compile(backend="cinn") makes of products: tuning, flex_attention, and a linear layer with its loss."""

import math
from functools import partial

import cinn
import pytest
import torch
import torch.nn.functional as F
from cinn._torch import contest
from cinn.torch import explain
from test_torch import DEVICE, check, compiled, fresh, functions, randn  # noqa: F401 (two are fixtures)
from torch import nn
from torch.nn.attention import flex_attention as flex
from torch.testing import assert_close


def test_max_autotune_takes_the_quicker_of_each_product(monkeypatch):
    for handicap, left in (0, 1), (math.inf, 0):
        monkeypatch.setattr(contest, "HANDICAP", handicap)
        monkeypatch.setattr(contest, "_verdicts", {})
        torch.compiler.reset()
        x = randn(8, 8)
        assert_close(torch.compile(lambda x: (x @ x).relu(), backend="cinn", mode="max-autotune")(x), (x @ x).relu())
        assert len(explain()[-1].left) == left


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("variant", ["plain", "window", "blocks"])
def test_flex_attention_is_chained(variant, functions):  # noqa: F811
    slopes, length = randn(4), 300

    def capped(score, batch, head, row, key):
        return 3 * (score / 3).tanh() + slopes[head] * (row - key) / length

    def seen(batch, head, row, key):
        return (key < row) & (row - key < 70)

    places = torch.arange(length, device=DEVICE)
    blocks, mask = None, places >= 0
    if variant == "window":
        blocks, mask = (
            flex.create_block_mask(seen, None, None, length, length, DEVICE),
            seen(0, 0, places[:, None], places),
        )
    if variant == "blocks":  # which hide keys with no function that says so
        own = torch.arange(3, dtype=torch.int32, device=DEVICE).view(1, 1, 3)
        blocks = flex.BlockMask.from_kv_blocks(own * 0 + 1, torch.stack([own] * 3, -1), seq_lengths=(length, length))
        mask = places[:, None] // 128 == places // 128

    def plain(q, k, v):
        x = q @ k.repeat_interleave(2, 1).mT / 8**0.5
        x = capped(x, 0, torch.arange(4, device=DEVICE)[:, None, None], places[:, None], places)
        return torch._safe_softmax(x.masked_fill(~mask, -math.inf), -1) @ v.repeat_interleave(2, 1)

    inputs = [randn(2, heads, length, 8, requires_grad=True) for heads in (4, 2, 2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flex, "_validate_device", lambda *_: None)  # which refuses gradients on a CPU
        got = compiled(partial(flex.flex_attention, score_mod=capped, block_mask=blocks, enable_gqa=True))(*inputs)
    want, weights = plain(*inputs), randn(*got.shape)
    gradients = [torch.autograd.grad(y, inputs, weights) for y in (got, want)]
    assert_close([got, gradients[0]], [want, gradients[1]], atol=1e-4, rtol=1e-4)
    assert max(function.report()["workspace_bytes"] for function in functions) < 4 * 8 * length**2 / 2


@pytest.mark.parametrize(("reduction", "is_frozen"), [("mean", False), ("sum", True)])
def test_linear_and_cross_entropy_store_no_logits(reduction, is_frozen, functions):  # noqa: F811
    head = nn.Linear(8, 300, bias=not is_frozen, device=DEVICE).requires_grad_(not is_frozen)

    def loss(x, target):
        return 3 * F.cross_entropy(head(x.tanh()).float().view(-1, 300), target.flatten(), reduction=reduction)

    ours, saved = compiled(loss, dynamic=True), []
    for length in 1300, 7:
        x, target = randn(2, length, 8, requires_grad=True), torch.randint(300, (2, length), device=DEVICE)
        target[0, :5] = -100
        leaves = [x, *(weight for weight in head.parameters() if not is_frozen)]
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
            got = ours(x, target)
        want = loss(x, target)
        assert_close(*([y, torch.autograd.grad(y, leaves)] for y in (got, want)), atol=1e-4, rtol=1e-4)
    assert max(saved) <= 2600 * 8
    assert max(function.report()["workspace_bytes"] for function in functions) < 4 * 2600 * 300
    with pytest.raises(cinn.InputError, match="out of range"):
        ours(x, target - 400)


@pytest.mark.filterwarnings("ignore")
def test_flex_attention_with_documents_for_each_batch():
    documents, x = torch.randint(3, (2, 20), device=DEVICE), randn(2, 2, 20, 8)
    blocks = flex.create_block_mask(lambda b, h, i, j: documents[b][i] == documents[b][j], 2, None, 20, 20, DEVICE)
    want = F.scaled_dot_product_attention(x, x, x, (documents[:, None] == documents[..., None])[:, None])
    assert_close(compiled(lambda x: flex.flex_attention(x, x * 1, x + 0, block_mask=blocks))(x), want)


def test_losses_that_are_not_trained_in_chunks():
    x, target = randn(40, 4), torch.randint(11, (40,), device=DEVICE)
    check(lambda w: torch.func.grad(lambda w: F.cross_entropy(F.linear(x, w), target))(w), randn(11, 4))
    check(lambda w, bias: F.cross_entropy(F.linear(x, w, bias), target), randn(11, 4, requires_grad=True), randn(1))
