"""The images that are saved for the backward pass have their channels last, as cinn's convolutions do.

Only the two graphs see those tensors. Within a region, the copies that are added here are no more than its indexing.
"""

from __future__ import annotations

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import GraphModule, Node

from .aliases import Aliases
from .lowering import aten, value_of


def _laid_out(module: GraphModule, node: Node, like: torch.Tensor) -> Node:
    """A copy with the strides of `like`, just after the node or the graph's inputs."""
    place = node if node.op != "placeholder" else module.graph.find_nodes(op="placeholder")[-1]
    with module.graph.inserting_after(place):
        copy = module.graph.call_function(aten.clone.default, (node,))
    copy.meta["val"] = like
    return copy


def save_channels_last(forward: GraphModule, backward: GraphModule, result_count: int) -> None:
    nodes = list(forward.graph.nodes)
    base, outputs = Aliases(nodes).base, list(nodes[-1].args[0])
    images: set[Node] = set()
    for node in nodes[:-1]:
        if node.target is aten.convolution.default or not images.isdisjoint(node.all_input_nodes):
            images.add(node)
    seen = {base[node] for node in outputs[:result_count] if isinstance(node, Node)}
    inputs = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    for k, saved in enumerate(outputs[result_count:], result_count):
        value = value_of(saved)
        is_image = saved in images and isinstance(value, torch.Tensor) and value.ndim == 4
        if not is_image or base[saved] is not saved or saved in seen or saved.name not in inputs:
            continue
        with value.fake_mode, enable_python_dispatcher():
            turned = torch.empty_like(value, memory_format=torch.channels_last)
        outputs[k] = _laid_out(forward, saved, turned)
        given = inputs[saved.name]
        as_before = _laid_out(backward, given, value_of(given))
        as_before.meta["is_lazy"] = True
        given.replace_all_uses_with(as_before, lambda user, own=as_before: user is not own)
        given.meta["val"] = turned
    nodes[-1].args = (tuple(outputs),)
    forward.recompile()
    backward.recompile()
