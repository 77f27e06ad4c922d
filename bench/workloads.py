"""The benchmark's workloads, as PyTorch users write them.

Each has a kernel of the same name and arguments in kernels/, which also holds its shapes and its inputs' ranges.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Function = Callable[..., Any]

WORKLOADS: dict[str, Function] = {}
# The dim that a workload's integers index, where its kernel gives them no range.
INDEXED = {"cross_entropy": "vocab", "embed_layernorm": "vocab", "linear_cross_entropy": "vocab"}


def workload(function: Function) -> Function:
    WORKLOADS[function.__name__] = function
    return function


def wide(x: Tensor) -> Tensor:
    """Half precision goes up to float32; float64, used for the reference, stays."""
    return x if x.dtype == torch.float64 else x.float()


@workload
def add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    total = x + residual
    v = wide(total)
    return weight * (v * torch.rsqrt(v.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype), total


@workload
def add_layernorm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    v = wide(x) + wide(residual)
    centred = v - v.mean(-1, keepdim=True)
    scale = torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)
    return (centred * scale * wide(weight) + wide(bias)).to(x.dtype)


@workload
def layernorm_backward(grad: Tensor, x: Tensor, weight: Tensor, mu: Tensor, rstd: Tensor) -> tuple[Tensor, ...]:
    g, normed = wide(grad), (wide(x) - wide(mu)) * wide(rstd)
    gw = g * wide(weight)
    dx = (gw - gw.mean(-1, keepdim=True) - normed * (gw * normed).mean(-1, keepdim=True)) * wide(rstd)
    return dx.to(x.dtype), (g * normed).sum(0).to(x.dtype), g.sum(0).to(x.dtype)


@workload
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(x + bias)


@workload
def swiglu(packed: Tensor) -> Tensor:
    return F.silu(packed[:, 0]) * packed[:, 1]


@workload
def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return torch.softmax(wide(scores) * 0.125 + (1 - mask[:, None, None, :]) * -1e4, -1).to(scores.dtype)


@workload
def causal_softmax(scores: Tensor) -> Tensor:
    q, k = scores.shape[-2], scores.shape[-1]
    at = scores.device
    future = torch.arange(k, device=at)[None, :] > torch.arange(q, device=at)[:, None] + (k - q)
    return torch.softmax(wide(scores).masked_fill(future, float("-inf")), -1).to(scores.dtype)


@workload
def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return -torch.log_softmax(wide(logits), -1).gather(1, target[:, None])[:, 0]


@workload
def greedy_token(logits: Tensor, penalty: Tensor) -> Tensor:
    return (wide(logits) - wide(penalty)).argmax(-1)


@workload
def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    rotated = torch.cat((-x[..., 64:], x[..., :64]), -1)
    return (x * cos[:, None, :] + rotated * sin[:, None, :]).transpose(1, 2).contiguous()


@workload
def kv_append(past: Tensor, new: Tensor) -> Tensor:
    return torch.cat((past, new.transpose(1, 2)), 2)


@workload
def embed_layernorm(ids: Tensor, table: Tensor, positions: Tensor, weight: Tensor) -> Tensor:
    v = wide(table[ids]) + wide(positions)
    centred = v - v.mean(-1, keepdim=True)
    return (centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)).to(table.dtype) * weight


@workload
def mean_pool(hidden: Tensor, mask: Tensor) -> Tensor:
    m = mask[:, :, None].to(wide(hidden).dtype)
    pooled = (wide(hidden) * m).sum(1) / m.sum(1).clamp(min=1e-9)
    return (pooled / (pooled * pooled).sum(-1, keepdim=True).sqrt().clamp(min=1e-12)).to(hidden.dtype)


@workload
def groupnorm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    n, _, h, w = x.shape
    v = wide(x).reshape(n, 32, 10 * h * w)
    centred = v - v.mean(-1, keepdim=True)
    normed = (centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)).reshape(n, 320, h, w)
    return F.silu(normed * wide(weight)[:, None, None] + wide(bias)[:, None, None]).to(x.dtype)


@workload
def to_channels_last(x: Tensor, scale: Tensor) -> Tensor:
    return (x * scale[:, None, None]).permute(0, 2, 3, 1).contiguous()


@workload
def quantize_rows(x: Tensor) -> tuple[Tensor, ...]:
    scale = wide(x).abs().amax(-1, keepdim=True).clamp(min=1e-8) / 127
    return torch.round(wide(x) / scale).to(torch.int8), scale


@workload
def adamw(param: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    m = 0.9 * m + 0.1 * grad
    v = 0.999 * v + 0.001 * grad * grad
    return param * 0.9999 - 0.01 * m / (v.sqrt() + 1e-8), m, v


@workload
def grad_norm(grad: Tensor) -> Tensor:
    return wide(grad).pow(2).sum().sqrt()
