"""Writes a region as a function in the text form, and the Python that calls it.

cinn sees every tensor with its axes in the order of memory, so a transposed or channels-last tensor is row-major to it.
Results get exactly the strides that PyTorch has inferred, on which later views and kernels rely.
"""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

import torch
from torch.fx import Node

from . import functions
from .aliases import first_input, is_store
from .lowering import HOLE, TYPES, VARIABLE, dtype_of, listed, value_of
from .schedule import Region, Schedule, number_variable, variable
from .sizes import Expression, all_equal, expressions, is_packed, memory_order, misplaced_axes


def _permuted(text: str, order: Sequence[int]) -> str:
    return text if list(order) == sorted(order) else f"permute_dims({text}, {listed(order)})"


class RegionCode:
    def __init__(self, schedule: Schedule, region: Region, wanted: Container[str]) -> None:
        """`wanted` holds the Python variables that later steps use."""
        self._schedule, self._region, self._lowering = schedule, region, schedule.lowering
        self._names: dict[str, str] = {}
        self._orders: dict[Node, list[int]] = {}
        self._given: set[Expression] = set()
        self._parameters: list[str] = []
        self._body: list[str] = []
        self._has_tensor = False
        self.origins: list[Node] = []  # of each line of the body
        self.arguments: list[str] = []
        self.results: list[str] = []
        self.before: list[tuple[str, str]] = []  # variables and their values, around the call
        self.after: list[tuple[str, str]] = []

        stores = [node for node in region.members if is_store(node)]
        self._stored = {first_input(node) for node in stores}
        homes = {node: first_input(node) for node in stores}
        homes |= {node.all_input_nodes[-1]: first_input(node) for node in stores if self._leaves_value_in_place(node)}
        outputs = [node for node in region.members if variable(node) in wanted]
        self.after += [(variable(node), variable(homes[node])) for node in outputs if node in homes]
        self._outputs = [node for node in outputs if node not in homes]
        self.ops = self._used([*self._outputs, *stores])
        for node in self.ops:
            self._write(node)

    def _leaves_value_in_place(self, store: Node) -> bool:
        """Whether later ops may read the stored value from the input, so that it needs no second copy."""
        target, source = first_input(store), store.all_input_nodes[-1]
        aliases, old, new = self._schedule.aliases, value_of(target), value_of(source)
        if source in aliases.returned or aliases.disturbed or self._lowering.addresses_storage:
            return False
        same_type = isinstance(new, torch.Tensor) and (old.dtype, old.device) == (new.dtype, new.device)
        return same_type and all_equal(old.shape, new.shape) and all_equal(old.stride(), new.stride())

    def _is_number(self, node: Node) -> bool:
        value = value_of(node)
        if isinstance(value, list | tuple):
            return False
        return not isinstance(value, torch.Tensor) or value.device != self._region.device

    def _used(self, roots: list[Node]) -> list[Node]:
        """The members that these need, in order, each after the lazy nodes that it reads."""
        pieces, lazy, members = self._schedule.pieces, self._schedule.lazy, set(self._region.members)
        used, waiting = set(roots), list(roots)
        while waiting:
            for source in pieces[waiting.pop()].reads:
                if source not in used and (source in members or source in lazy) and not self._is_number(source):
                    used.add(source)
                    waiting.append(source)
        ordered: dict[Node, None] = {}
        waiting = [node for node in reversed(self._region.members) if node in used]
        while waiting:
            missing = [source for source in pieces[waiting[-1]].reads if source in used and source not in ordered]
            if missing:
                waiting += reversed(missing)
            else:
                ordered[waiting.pop()] = None
        return list(ordered)

    def _type(self, tensor: torch.Tensor, order: Sequence[int]) -> str:
        return TYPES[tensor.dtype] + listed(self._lowering.hole(tensor.shape[axis]) for axis in order)

    def _line(self, node: Node, text: str) -> None:
        self._body.append(f"  {text}\n")
        self.origins.append(node)

    def _tensor_parameter(self, node: Node, inout: bool) -> str:
        tensor, name = value_of(node), f"p{len(self._parameters)}"
        order = self._orders[node] = memory_order(tensor)
        self._parameters.append(f"{'inout ' if inout else ''}{name}: {self._type(tensor, order)}")
        self.arguments.append(variable(node) + ("" if order == sorted(order) else f".permute{tuple(order)}"))
        self._given.update(expressions(tensor.shape))
        self._has_tensor = True
        return name

    def _parameter(self, node: Node) -> str:
        """Declares an input, and returns its name in the function."""
        name = f"p{len(self._parameters)}"
        if self._is_number(node):
            self._parameters.append(f"{name}: {TYPES[dtype_of(node)]}")
            self.arguments.append(number_variable(node) if isinstance(value_of(node), torch.Tensor) else variable(node))
            return name
        self._tensor_parameter(node, node in self._stored)
        self._names[f"&{node.name}"] = name
        order = self._orders[node]
        self._line(node, f"{name}_in = {_permuted(name, sorted(range(len(order)), key=order.__getitem__))}")
        return f"{name}_in"

    def _name(self, match: re.Match[str]) -> str:
        if match[0] not in self._names:
            self._names[match[0]] = self._parameter(self._lowering.nodes[match[1]])
        return self._names[match[0]]

    def _write(self, node: Node) -> None:
        for target, template in self._schedule.pieces[node].lines:
            text = VARIABLE.sub(self._name, template)
            if not text.isidentifier():
                self._line(node, f"v{len(self._body)} = {text}")
                text = f"v{len(self._body) - 1}"
            self._names[target] = text
        if is_store(node):
            destination = first_input(node)
            VARIABLE.sub(self._name, f"${destination.name}")
            self._store(self._names[f"&{destination.name}"], node, self._orders[destination])

    def _store(self, parameter: str, node: Node, order: Sequence[int]) -> None:
        self._line(node, f"{parameter}[...] = {_permuted(self._names[f'${node.name}'], order)}")

    def finish(self, device: str) -> functions.Shared:
        """Adds the results. `device` is the Python name of the region's device."""
        variables, types, values = self._lowering.variables, [], []
        for node in self._outputs:
            tensor, name = value_of(node), variable(node)
            order = memory_order(tensor)
            layout = f"{variables.texts(tensor.shape)}, {variables.texts(tensor.stride())}"
            # With no tensor among its arguments, a call would not know its device.
            if not is_packed(tensor) or not self._has_tensor:
                self.before.append((name, f"torch.empty_strided({layout}, dtype={tensor.dtype}, device={device})"))
                self._store(self._tensor_parameter(node, inout=True), node, order)
                continue
            types.append(self._type(tensor, order))
            values.append(_permuted(self._names[f"${node.name}"], order))
            self.results.append(name)
            if order != sorted(order) or misplaced_axes(tensor, order):
                self.after.append((name, f"{name}.as_strided_({layout})"))  # in place: a view would tell autograd
        rest = f" -> {', '.join(types)}" if types else ""
        rest += " {\n" + "".join(self._body) + (f"  return {', '.join(values)}\n" if values else "") + "}\n"

        sizes: list[Expression] = []

        def renumber(hole: re.Match[str]) -> str:
            sizes.append(self._lowering.holes[int(hole[1])])
            return f"#{len(sizes) - 1}#"

        parameters = tuple(HOLE.sub(renumber, text) for text in self._parameters)
        callees = dict.fromkeys(text for node in self.ops for text in self._schedule.pieces[node].callees)
        template = functions.Template(parameters, HOLE.sub(renumber, rest), "".join(callees))
        shared, symbols = functions.find(template, sizes, self._given, self._lowering.extents, variables)
        self.arguments += map(variables.text, symbols)
        return shared
