"""Where a region ends though cinn has the next op too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import torch
from torch.fx import Node

from .._custom_op import hint
from .aliases import first_input, is_store, is_view
from .lowering import overloads, value_of

MOST_OPS = 400  # the time to fuse a region grows faster than its size
MOST_ELEMENTWISE_OPS = 4000  # but not with these alone, as in an optimiser's step
FREEING_PARTS = 8
LEAST_FREED_BYTES = 16 << 20
# Their operands are in memory anyway, so a cut before one costs little.
PRODUCTS = set(overloads("mm addmm bmm convolution_backward"))


def _bytes(node: Node) -> int:
    value = value_of(node)
    return (hint(value.numel()) or 0) * value.itemsize if isinstance(value, torch.Tensor) else 0


def _is_elementwise(node: Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return torch.Tag.pointwise in tags or is_store(node) or not node.all_input_nodes


class Cuts:
    """Follows one device's regions. A backward pass goes in parts, since a call frees no saved tensor until it ends."""

    def __init__(self, nodes: Sequence[Node], frees_inputs: bool) -> None:
        origins: dict[Node, Node] = {}
        readers: dict[Node, Node] = {}  # the last of each
        for node in nodes:
            is_lazy = is_view(node) or node.meta.get("is_lazy")
            origins[node] = origins[first_input(node)] if is_lazy else node
            readers.update((origins[source], node) for source in node.all_input_nodes if not is_lazy)
        self._frees: Counter[Node] = Counter()
        for source, reader in readers.items() if frees_inputs else ():
            if source.op == "placeholder" and not source.name.startswith("primals"):
                self._frees[reader] += _bytes(source)
        self._enough = max(self._frees.total() // FREEING_PARTS, LEAST_FREED_BYTES)
        self._freed, self._is_elementwise = 0, True

    def comes_before(self, node: Node, members: Sequence[Node]) -> bool:
        """Is asked about each node in turn, with the members of the open region."""
        most = MOST_ELEMENTWISE_OPS if self._is_elementwise and _is_elementwise(node) else MOST_OPS
        has_freed = bool(members) and self._freed >= self._enough
        cuts = (len(members) >= most and not is_store(node)) or (has_freed and node.target in PRODUCTS)
        if cuts or not members:
            self._freed, self._is_elementwise = 0, True
        self._freed += self._frees[node]
        self._is_elementwise &= _is_elementwise(node)
        return cuts
