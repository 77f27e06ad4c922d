"""Which nodes share memory, and when each input may be overwritten.

AOTAutograd's graphs are functional, except that `copy_` nodes at the end write the new values of inputs.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import torch
from torch.fx import Node

from .lowering import aten


def is_view(node: Node) -> bool:
    target = node.target
    return target is aten._unsafe_view.default or (isinstance(target, torch._ops.OpOverload) and target.is_view)


def writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_store(node: Node) -> bool:
    """Whether a node updates an input of the graph."""
    return node.target is aten.copy_.default and first_input(node).op == "placeholder"


def first_input(node: Node) -> Node:
    return node.all_input_nodes[0]


class Aliases:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.base: dict[Node, Node] = {}
        for node in nodes:
            shares = is_view(node) or is_store(node) or (node.target is operator.getitem and is_view(first_input(node)))
            self.base[node] = self.base[first_input(node)] if shares else node
        self.returned = {self.base[node] for node in nodes[-1].all_input_nodes}
        # What an op other than a store may write to. Its views are made where the graph makes them.
        writers = [node for node in nodes if writes(node) and not is_store(node)]
        self.disturbed = {self.base[source] for node in writers for source in node.all_input_nodes}

    def with_early_stores(self, nodes: Sequence[Node]) -> list[Node]:
        """Moves each store up to just after its value, and the last reader of what it overwrites."""
        if self.disturbed:
            return list(nodes)
        first = max((k for k, node in enumerate(nodes) if node.op == "placeholder"), default=0)
        place: dict[Node, float] = {}
        last_read: dict[Node, float] = {}
        for k, node in enumerate(nodes):
            place[node] = k
            if is_store(node):
                after = [first, last_read.get(first_input(node), 0), *map(place.__getitem__, node.all_input_nodes)]
                place[node] = int(max(after)) + 0.5
            for source in node.all_input_nodes:
                base = self.base[source]
                last_read[base] = max(last_read.get(base, 0), place[node])
        return sorted(nodes, key=place.__getitem__)
