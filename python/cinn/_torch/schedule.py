"""Splits a graph into regions for cinn and statements for Python, in one pass.

Each device has one open region, which takes every op that cinn has. An op that stays with PyTorch runs ahead of that
region, unless it needs one of its values: only that closes it. So those ops, random ones included, keep their order.

Views, and tensors made from nothing, are lazy: they belong to no region, and each that reads one makes it again.
Where PyTorch needs a view, Python takes it from the base, so views alias as they do in eager mode.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import torch
from torch.fx import GraphModule, Node

from . import (  # noqa: F401
    rules_call,
    rules_index,
    rules_pointwise,
    rules_product,
    rules_reduce,
    rules_shape,
    rules_window,
)
from .aliases import Aliases, first_input, is_store, is_view, writes
from .branches import Choice
from .cuts import Cuts
from .draws import is_seed
from .lowering import Lowering, Piece, aten, overloads, value_of
from .sizes import Size, Unsupported, expression, never_negative

SIZE_QUERIES = set(overloads("sym_size.int sym_stride.int sym_numel sym_storage_offset"))
ALLOCATIONS = set(overloads("empty.memory_format empty_strided empty_permuted empty_like new_empty new_empty_strided"))
STORAGE_READERS = set(overloads("as_strided as_strided_copy as_strided_scatter"))


@dataclass(eq=False)
class Region:
    device: torch.device
    members: list[Node] = field(default_factory=list)


@dataclass
class Call:
    """Python runs the node."""

    node: Node
    pure: bool  # it may be dropped if nothing uses it


@dataclass
class Assignment:
    variable: str
    text: str


Step = Region | Call | Assignment


def variable(node: Node) -> str:
    return f"v_{node.name}"


def number_variable(node: Node) -> str:
    """Holds the value of a CPU tensor of rank 0, which a GPU's kernel takes as a scalar."""
    return f"n_{node.name}"


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, list | tuple) and any(map(_is_tensor, value)))


class Schedule:
    def __init__(
        self,
        module: GraphModule,
        takes_product: Callable[[Node], bool | None] = lambda _: None,
        frees_inputs: bool = False,
    ) -> None:
        nodes = list(module.graph.nodes)
        self.inputs = [node for node in nodes if node.op == "placeholder"]
        self.output = nodes[-1]
        self.aliases = Aliases(nodes)
        self.lowering = Lowering(
            {node.name: node for node in nodes}, any(n.target in STORAGE_READERS for n in nodes), takes_product
        )
        self.steps: list[Step] = []
        self.left: list[tuple[Node, str]] = []  # with the reason
        self.pieces: dict[Node, Piece] = {}
        self.lazy: set[Node] = set()
        self._open: dict[torch.device, Region] = {}
        self._cuts: dict[torch.device, Cuts] = defaultdict(lambda: Cuts(nodes, frees_inputs))
        self._home: dict[Node, Region] = {}
        self._made: set[Node] = set()  # the lazy nodes that Python has
        self._aliased: set[Node] = set()  # bases of views that cinn cannot see through
        self._numbers: set[Node] = set()

        for node in sorted(self.inputs, key=lambda node: _is_tensor(value_of(node))):
            self._learn_sizes(node)
        for node in self.aliases.with_early_stores(nodes)[:-1]:
            if node.op != "placeholder":
                self._add(node)
        self._need(self.output.all_input_nodes)
        self._close(list(self._open.values()))

    def _add(self, node: Node) -> None:
        value = value_of(node)
        if node.target is operator.getitem and first_input(node) in self.pieces:
            if node not in self.pieces:
                self._add_item(node)
        elif node.target in SIZE_QUERIES and self.lowering.variables.can_spell(value):
            self.steps.append(Assignment(variable(node), self.lowering.variables.text(value)))
        elif node.op == "get_attr" or node.target is operator.getitem or node.target in ALLOCATIONS:
            self._call(node, pure=True)
        elif not _is_tensor(value) and not any(_is_tensor(value_of(source)) for source in node.all_input_nodes):
            self._call(node, pure=isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool))
        elif is_seed(node) or isinstance(node.target, Choice):
            self._call(node, pure=False)
        elif node.target in SIZE_QUERIES or (
            node.target is aten._local_scalar_dense.default and value_of(first_input(node)).is_cpu
        ):
            self._call(node, pure=True)
        else:
            self._add_op(node)

    def _add_op(self, node: Node) -> None:
        base = self.aliases.base[node]
        try:
            if (writes(node) and not is_store(node)) or base in self.aliases.disturbed:
                raise Unsupported("it writes to a tensor in place, or such an op uses its result")
            if is_store(node) and base in self._aliased:
                raise Unsupported("it overwrites a tensor that is also read through as_strided or the like")
            piece = self.lowering.piece(node, is_view(node))
        except Unsupported as reason:
            if is_view(node):
                self._aliased.add(base)
            else:
                self.left.append((node, str(reason)))
            self._call(node, pure=is_view(node))
            return
        self.pieces[node] = piece
        for source in piece.reads:
            if _is_tensor(value_of(source)) and value_of(source).device != piece.device:
                self._take_number(source)
        if is_view(node) or node.meta.get("is_lazy") or not (piece.reads or piece.results or is_store(node)):
            self.lazy.add(node)
            return
        self._place(node)
        for item in node.users if piece.results else ():
            self._add_item(item)

    def _add_item(self, node: Node) -> None:
        whole = first_input(node)
        if value_of(node) is None:
            self.steps.append(Assignment(variable(node), "None"))
            return
        self.pieces[node] = self.lowering.item(node, self.pieces[whole])
        if whole in self.lazy:
            self.lazy.add(node)
        else:
            self._home[node] = self._home[whole]
            self._home[node].members.append(node)

    def _place(self, node: Node) -> None:
        device = self.pieces[node].device
        members = self._open[device].members if device in self._open else []
        if self._cuts[device].comes_before(node, members):
            self._close([self._open[device]])
        self._home[node] = self._open.setdefault(device, Region(device))
        self._home[node].members.append(node)

    def _close(self, regions: Iterable[Region]) -> None:
        for region in regions:
            if self._open.get(region.device) is region:
                self.steps.append(self._open.pop(region.device))

    def _need(self, nodes: Iterable[Node]) -> None:
        """Gives Python the values of these nodes."""
        regions, views, waiting = [], [], [(node, False) for node in reversed(list(nodes))]
        while waiting:
            node, ready = waiting.pop()
            if ready:
                views.append(node)
            elif node in self.lazy and node not in self._made:
                self._made.add(node)
                if self.aliases.base[node] is node:
                    self._place(node)
                else:
                    waiting += [(node, True), (first_input(node), False)]
            if node in self._home:
                regions.append(self._home[node])
        self._close(regions)
        self.steps += (Call(view, pure=True) for view in views)

    def _call(self, node: Node, pure: bool) -> None:
        self._need(node.all_input_nodes)
        if writes(node) or isinstance(node.target, torch._ops.HigherOrderOperator):
            self._close(list(self._open.values()))
        self.steps.append(Call(node, pure))
        self._learn_sizes(node)

    def _take_number(self, node: Node) -> None:
        if node not in self._numbers:
            self._numbers.add(node)
            self._need([node])
            self.steps.append(Assignment(number_variable(node), f"{variable(node)}.item()"))

    def _learn_sizes(self, node: Node) -> None:
        """Keeps the sizes that cannot be worked out from earlier ones."""
        value, name = value_of(node), variable(node)
        sizes: list[tuple[Size, str]] = []
        if isinstance(value, torch.SymInt) and never_negative(value):
            sizes = [(value, name)]
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
            sizes = [(size, f"{name}.size({axis})") for axis, size in enumerate(value.shape)]
            sizes += [(stride, f"{name}.stride({axis})") for axis, stride in enumerate(value.stride())]
        variables = self.lowering.variables
        for size, text in sizes:
            if isinstance(size, torch.SymInt) and not variables.can_spell(size):
                variables.names[expression(size)] = f"s_{len(variables.names)}"
                self.steps.append(Assignment(variables.names[expression(size)], text))
