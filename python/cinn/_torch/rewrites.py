"""Changes to a graph that let more of it fuse, or keep a check that tracing would lose."""

from __future__ import annotations

import operator

import torch
from torch.fx import GraphModule, Node

from .aliases import is_view
from .lowering import RULES, aten, value_of


def _only_regions_read(node: Node) -> bool:
    waiting = list(node.users)
    while waiting:
        user = waiting.pop()
        if user.target not in RULES and user.target is not operator.getitem:
            return False
        if is_view(user) or user.target is operator.getitem:
            waiting += user.users
    return True


def move_biases_into_regions(module: GraphModule) -> None:
    """On a CPU, addmm fills its result with the bias and reads it back. The next region can add it for nothing.

    16-bit products keep theirs, since they would be rounded twice.
    """
    for node in module.graph.find_nodes(op="call_function", target=aten.addmm.default):
        result = value_of(node)
        if node.kwargs or not result.is_cpu or result.dtype not in (torch.float32, torch.float64):
            continue
        bias, left, right = node.args
        if _only_regions_read(node):
            with module.graph.inserting_before(node):
                product = module.graph.call_function(aten.mm.default, (left, right))
            product.meta = dict(node.meta)
            node.target, node.args = aten.add.Tensor, (product, bias)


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
