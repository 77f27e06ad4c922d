"""Splits a training graph into forward and backward, so that backward never reads an input that forward overwrites.

The min-cut partitioner would save such an input and recompute from it, by when it holds its new value.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from .aliases import Aliases, first_input, is_store
from .layouts import save_channels_last
from .lowering import aten, is_quicker_in_cinn, value_of


def _overwritten_inputs(nodes: Sequence[Node]) -> set[Node]:
    """Those that the graph stores to, and those whose new values it returns for AOTAutograd to store."""
    returned = {getattr(output, "mutated_input", None) for output in tree_leaves(nodes[-1].meta.get("desc"))} - {None}
    inputs = {node for node in nodes if node.op == "placeholder" and node.meta.get("desc") in returned}
    return inputs | {first_input(node) for node in nodes if is_store(node)}


def partition(joint: GraphModule, inputs: object, own_products: bool | None, **options: Any) -> Any:
    nodes = list(joint.graph.nodes)
    base, overwritten = Aliases(nodes).base, _overwritten_inputs(nodes)
    for node in nodes:
        makes_tensor = base[node] is node and any(isinstance(v, torch.Tensor) for v in tree_leaves(value_of(node)))
        if makes_tensor and any(base[source] in overwritten for source in node.all_input_nodes):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE  # that is, not recomputed: a later value may be saved
    budget = config.activation_memory_budget
    # At exactly 0 it saves the inputs, whatever the marks say.
    with config.patch(activation_memory_budget=max(budget, 1e-9) if overwritten else budget):
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    results = [value_of(node) for node in nodes if node.target is aten.convolution.default]
    if results and (all(map(is_quicker_in_cinn, results)) if own_products is None else own_products):
        save_channels_last(forward, backward, options["num_fwd_outputs"])
    return forward, backward
