"""A change to a graph that keeps a check that tracing would lose."""

from __future__ import annotations

import torch
from torch.fx import GraphModule


def _checked_one_hot(tensor: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    if num_classes != -1 and tensor.dtype == torch.int64:
        tensor = torch.arange(num_classes, device=tensor.device).index_select(0, tensor.reshape(-1)).view(tensor.shape)
    return torch.nn.functional.one_hot(tensor, num_classes)


def check_one_hot_classes(module: GraphModule) -> None:
    """In Dynamo's graph: tracing turns one_hot into a comparison, which takes a class that eager mode refuses."""
    for part in module.modules():
        if isinstance(part, GraphModule):
            for node in part.graph.nodes:
                if node.target is torch.nn.functional.one_hot:
                    node.target = _checked_one_hot
                    part.recompile()
