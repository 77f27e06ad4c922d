"""`torch.cond`, as a choice in Python between two compiled graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

Compiled = Callable[[list[Any]], Any]


class Choice:
    __name__ = "cond"

    def __init__(self, yes: Compiled, no: Compiled) -> None:
        self._yes, self._no = yes, no

    def __call__(self, condition: Any, operands: Sequence[Any]) -> Any:
        return (self._yes if condition else self._no)(list(operands))


def compile_branches(module: GraphModule, compiler: Callable[[GraphModule], Compiled]) -> None:
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.higher_order.cond):
        condition, yes, no, operands = node.args
        node.target = Choice(*(compiler(module.get_submodule(side.target)) for side in (yes, no)))
        node.args = condition, operands
