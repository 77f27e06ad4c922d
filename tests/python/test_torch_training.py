"""Random networks train as they do in eager mode. CINN_FUZZ_SEEDS=0:500 runs more."""

import copy
import os
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

DEVICE = os.environ.get("CINN_TEST_DEVICE", "cpu")
WIDTH, CLASSES = 8, 11


class Layer(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def image_layer(chance):
    """It keeps the channels."""
    pick, side = chance.choice, chance.choice([1, 2, 3])
    how = {
        "padding": side - 1,
        "groups": pick([1, 1, 2, WIDTH]),
        "bias": pick([True, False]),
        "stride": pick([1, 1, 2]),
    }
    return pick(
        [
            lambda: nn.Conv2d(WIDTH, WIDTH, side, dilation=pick([1, 2]), **how),
            lambda: nn.ConvTranspose2d(WIDTH, WIDTH, side, **how | {"padding": 0}),
            lambda: Layer(lambda x, f, g: g(f(x)).relu() + x, nn.Conv2d(WIDTH, WIDTH, 3, 1, 1), nn.BatchNorm2d(WIDTH)),
            lambda: nn.GroupNorm(pick([1, 2, 4]), WIDTH),
            lambda: nn.MaxPool2d(3, pick([1, 2]), 1, ceil_mode=pick([True, False])),
            lambda: nn.AvgPool2d(3, pick([1, 2]), 1, count_include_pad=pick([True, False])),
            lambda: Layer(lambda x, f: x * f(x.mean((2, 3), keepdim=True)).sigmoid(), nn.Conv2d(WIDTH, WIDTH, 1)),
            lambda: Layer(lambda x: torch.cat([x[:, 3:].tanh(), x[:, :3]], 1).transpose(2, 3)),
            lambda: pick([nn.SiLU(), nn.Hardswish(), nn.PReLU(WIDTH), nn.ZeroPad2d((1, 0, 0, 2))]),
        ]
    )()


def token_layer(chance):
    """It keeps the width."""
    pick = chance.choice
    heads, shared, mask, limit = pick([2, 4]), pick([1, 2]), pick([None, "causal", "bias", "window"]), pick([1, 3])

    def attend(x, project):
        q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in project(x).chunk(3, -1))
        places = torch.arange(x.shape[1], device=x.device)
        behind = places[:, None] - places
        given = {"bias": behind.abs().to(x.dtype) * -0.3, "window": behind.abs() <= limit}.get(mask)
        k, v = k[:, ::shared], v[:, ::shared]
        y = F.scaled_dot_product_attention(q, k, v, given, is_causal=mask == "causal", enable_gqa=shared > 1)
        return x + y.transpose(1, 2).flatten(2)

    def gate(x, up, down):
        a, b = up(x).chunk(2, -1)
        return x + down(F.silu(a) * b)

    def route(x, score):
        weights, chosen = score(x).softmax(-1).topk(2)
        return x + torch.zeros_like(x).scatter(-1, chosen, weights)

    def overwrite(x):
        y = x * 2
        y[..., 1::2] += x[..., ::2].sin()
        return y.tanh_()

    return pick(
        [
            lambda: Layer(attend, nn.Linear(WIDTH, 3 * WIDTH)),
            lambda: Layer(attend, nn.Linear(WIDTH, 3 * WIDTH, bias=False)),
            lambda: Layer(gate, nn.Linear(WIDTH, 26), nn.Linear(13, WIDTH)),
            lambda: Layer(route, nn.Linear(WIDTH, WIDTH)),
            lambda: Layer(lambda x, f: f(F.gelu(f(x))), nn.Linear(WIDTH, WIDTH)),
            lambda: Layer(lambda x, f: f(x.mT).mT, nn.Conv1d(WIDTH, WIDTH, 3, padding=1, groups=pick([1, WIDTH]))),
            lambda: Layer(lambda x: x + (x @ x.mT / WIDTH).softmax(-1) @ x),
            lambda: Layer(lambda x: x.cumsum(1).tanh() + x.roll(1, 1).detach()),
            lambda: Layer(overwrite),
            lambda: pick([nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)]),
        ]
    )()


class Network(nn.Module):
    def __init__(self, chance):
        super().__init__()
        self.images = nn.Sequential(*(image_layer(chance) for _ in range(chance.choice([0, 0, 2, 4]))))
        self.tokens = nn.ModuleList(token_layer(chance) for _ in range(chance.randint(1, 5)))
        self.redone = [chance.random() < 0.15 for _ in self.tokens]
        self.table, self.head = nn.Embedding(CLASSES, WIDTH), nn.Linear(WIDTH, CLASSES, bias=chance.random() < 0.5)
        if chance.random() < 0.5:
            self.head.weight = self.table.weight
        self.loss = nn.CrossEntropyLoss(ignore_index=chance.choice([-100, 3]), reduction=chance.choice(["mean", "sum"]))
        for parameter in list(self.parameters())[:-1]:
            parameter.requires_grad_(chance.random() < 0.85)

    def forward(self, image, words, targets):
        x = self.table(words) + self.images(image).amax(3).mean(2)[:, None]
        for layer, is_redone in zip(self.tokens, self.redone, strict=True):
            x = checkpoint(layer, x, use_reentrant=False) if is_redone else layer(x)
        return self.loss(self.head(x).flatten(0, 1), targets.flatten()), x


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("CINN_FUZZ_SEEDS", "0:2").split(":"))))
def test_a_random_network(seed):
    torch.compiler.reset()
    torch.manual_seed(seed)
    chance = random.Random(seed)
    dtype, tolerance = chance.choice([(torch.float32, 2e-3), (torch.float64, 1e-8)])
    theirs = Network(chance).to(DEVICE, dtype)
    ours, is_dynamic = copy.deepcopy(theirs), chance.random() < 0.4
    compiled = torch.compile(ours, backend="cinn", fullgraph=True, dynamic=is_dynamic)
    for _ in range(1 + is_dynamic):
        batch, length = chance.randint(2, 5), chance.choice([2, 5, 17, 70, 200])
        image = torch.randn(batch, WIDTH, chance.randint(17, 24), chance.randint(17, 24), dtype=dtype, device=DEVICE)
        image = image.contiguous(memory_format=chance.choice([torch.contiguous_format, torch.channels_last]))
        words, targets = torch.randint(CLASSES, (2, batch, length), device=DEVICE)
        outcomes = []
        for model, call in (ours, compiled), (theirs, theirs):
            leaf = image.clone().requires_grad_()  # without that, eager mode's group norm may crash
            loss, x = call(leaf, words, targets)
            (loss * 0.5 + x.sum() if seed % 2 else loss).backward()
            gradients = {name: each.grad for name, each in model.named_parameters() if each.grad is not None}
            outcomes.append({"loss": loss, "x": x, "image": leaf.grad, **gradients, **dict(model.named_buffers())})
        got, want = outcomes
        assert_close(
            got, want, rtol=0, atol=tolerance * max(float(each.detach().abs().max()) for each in want.values())
        )
