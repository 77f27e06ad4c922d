"""One variant of attention at one shape, in each peer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cinn
import torch
import torch.nn.functional as F
from contenders import UnsupportedError
from timing import Work
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

GROUP, WINDOW, CAP, CHECKED_ROWS = 4, 256, 30.0, 64
BACKENDS = {
    "sdpa": [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION],  # the second takes masks on a GPU
    "cudnn": [SDPBackend.CUDNN_ATTENTION],
}


@functools.cache
def compiled(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = cinn.compile(Path(__file__).with_name("attention.cinn"), entry=name)
    return function


class Case:
    def __init__(self, variant: str, shape: tuple[int, ...], device: str) -> None:
        self.variant, self.device, self.dtype = variant, device, torch.bfloat16 if device == "cuda" else torch.float32
        self.batch, self.heads, self.queries, self.keys, self.width = shape
        self.group, self.is_backward = GROUP if variant == "grouped" else 1, variant.endswith("backward")
        self.reach = {"causal": math.inf, "grouped": math.inf, "causal_backward": math.inf, "window": WINDOW}.get(
            variant
        )
        places = range(self.keys - self.queries, self.keys)
        pairs = sum(min(place + 1, self.reach) for place in places) if self.reach else self.queries * self.keys
        heads = self.batch * self.heads
        self.gflop = 2e-9 * (5 if self.is_backward else 2) * heads * self.group * pairs * self.width
        keys = min(self.keys, self.queries + (self.reach or self.keys))
        self.bytes = (
            (4 if self.is_backward else 2)
            * heads
            * (self.group * self.queries + keys)
            * self.width
            * self.dtype.itemsize
        )

    def sees(self, query: Tensor, key: Tensor) -> Tensor:
        behind = query + (self.keys - self.queries) - key
        return (behind >= 0) & (behind < WINDOW) if self.reach == WINDOW else behind >= 0

    def mask(self, queries: Tensor) -> Tensor:
        return self.sees(queries[:, None], torch.arange(self.keys, device=self.device))

    def make_inputs(self) -> None:
        torch.manual_seed(0)
        sizes = [(self.heads * self.group, self.queries)] * 2 + [(self.heads, self.keys)] * 2
        self.q, self.grad, self.k, self.v = (
            torch.randn(self.batch, *size, self.width, dtype=self.dtype, device=self.device) for size in sizes
        )
        self.bias = ((torch.rand(self.batch, self.keys, device=self.device) > 0.8) * -1e4).to(self.dtype)

    def unfused(self, q: Tensor, k: Tensor, rows: Tensor, batch: int) -> Tensor:
        """Some rows of one head's scores."""
        scores = q[rows] @ k.T / math.sqrt(self.width) + (self.bias[batch] if self.variant == "padded" else 0)
        scores = CAP * torch.tanh(scores / CAP) if self.variant == "capped" else scores
        return scores.masked_fill(~self.mask(rows), -math.inf) if self.reach else scores

    def expected(self, rows: Tensor) -> list[Tensor]:
        """Of the last head, in f64."""
        q, k, v = (x[-1, -1].double().requires_grad_(self.is_backward) for x in (self.q, self.k, self.v))
        out = self.unfused(q, k, rows, -1).softmax(-1) @ v
        return list(torch.autograd.grad(out, (q, k, v), self.grad[-1, -1].double())) if self.is_backward else [out]

    def in_cinn(self) -> Work:
        function = compiled("causal" if self.variant == "grouped" else self.variant)
        if not self.is_backward:
            inputs = [self.q.unflatten(1, (self.heads, self.group)), self.k, self.v]
            inputs += [self.bias] * (self.variant == "padded")
            return lambda: function(*inputs).flatten(1, 2)
        forward = cinn.compile("attention")
        saved = forward(self.q, self.k, self.v, self.width**-0.5, self.reach is not None)
        return functools.partial(function, self.grad, self.q, self.k, self.v, saved[0], saved[1][:, :, None, :, None])

    def in_sdpa(self, peer: str) -> Callable[..., Tensor]:
        if self.variant == "capped":
            raise UnsupportedError
        is_square = self.reach == math.inf and self.queries == self.keys
        sees_all = not self.reach or (self.queries == 1 and self.reach >= self.keys)
        mask = None if is_square or sees_all else self.mask(torch.arange(self.queries, device=self.device))
        mask = self.bias[:, None, None] if self.variant == "padded" else mask

        def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            with sdpa_kernel(BACKENDS[peer]):
                return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_square, enable_gqa=self.group > 1)

        return attend

    def in_flex(self) -> Callable[..., Tensor]:
        """Compiled for the shape, with its block mask made beforehand."""
        if self.is_backward and self.device == "cpu":
            raise UnsupportedError
        torch.compiler.reset()
        bias, blocks = self.bias, None
        changes: dict[str, Callable[..., Tensor]] = {
            "padded": lambda x, b, _h, _q, key: x + bias[b, key],
            "capped": lambda x, *_: CAP * torch.tanh(x / CAP),
        }
        if self.reach:
            blocks = create_block_mask(
                lambda _b, _h, q, k: self.sees(q, k), None, None, self.queries, self.keys, self.device
            )
        flex = torch.compile(flex_attention, dynamic=False)
        return functools.partial(
            flex, score_mod=changes.get(self.variant), block_mask=blocks, enable_gqa=self.group > 1
        )

    def work(self, peer: str) -> Work:
        if peer == "cinn":
            return self.in_cinn()
        attend = self.in_flex() if peer == "flex" else self.in_sdpa(peer)
        if not self.is_backward:
            return functools.partial(attend, self.q, self.k, self.v)
        inputs = [x.detach().requires_grad_() for x in (self.q, self.k, self.v)]
        return functools.partial(torch.autograd.grad, attend(*inputs), inputs, self.grad, retain_graph=True)

    def prepare(self, peers: list[str]) -> tuple[dict[str, Work], dict[str, str]]:
        """The calls that give right values, and why the others do not."""
        self.make_inputs()
        step = 1 if self.is_backward else max(self.queries // CHECKED_ROWS, 1)
        expected = self.expected(torch.arange(0, self.queries, step, device=self.device))
        works, problems = {}, {}
        for peer in peers:
            try:
                work = self.work(peer)
                results: Any = work()
                for got, want in zip(results if self.is_backward else [results], expected, strict=True):
                    error = float((got[-1, -1, ::step] - want).norm() / want.norm())
                    if not error < (1e-4 if self.dtype == torch.float32 else 2e-2):
                        raise ValueError(f"the values are off by {error:.2g} of their norm")
                works[peer] = work
            except UnsupportedError:
                continue
            except Exception as error:  # a peer may raise anything, and the others must still run
                problems[peer] = f"{type(error).__name__}: {error}".splitlines()[0]
        return works, problems
