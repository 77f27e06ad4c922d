"""Workloads with matrix products, as PyTorch users write them. Their kernels are in product_kernels/."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor
from workloads import Function, cross_entropy


def linear(x: Tensor, weight: Tensor) -> Tensor:
    return F.linear(x, weight)


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.linear(x, weight, bias))


def gated_mlp(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    losses: Tensor = cross_entropy(F.linear(x, weight), target)
    return losses


def conv_bias_relu(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
    return F.relu(F.conv2d(x, weight, bias, padding=1) + residual)


PRODUCTS: dict[str, Function] = {
    function.__name__: function for function in (linear, linear_gelu, gated_mlp, linear_cross_entropy, conv_bias_relu)
}
