"""Generates the Python function that runs a schedule: straight-line code that drops each tensor after its last use."""

from __future__ import annotations

import keyword
import operator
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

import cinn

from .aliases import first_input
from .faults import EagerError, in_eager_terms
from .functions import Shared
from .lowering import aten, overloads, value_of
from .region import RegionCode
from .report import Graph, Origin, RegionReport
from .schedule import Assignment, Call, Region, Schedule, variable

VARIABLES = re.compile(r"\b[vns]_\w+\b(?!=)")  # and not the names of keyword arguments

# These entry points skip the boxing of torch.ops, which takes longer than a view does.
FASTER: dict[Any, Any] = {
    **{op: getattr(torch.Tensor, op._opname) for op in overloads("view permute expand t transpose.int unsqueeze")},
    **{op: getattr(torch, op._opname) for op in overloads("mm bmm addmm select.int split_with_sizes")},
    aten.split.Tensor: torch._VF.split,
}
# Other ops' results may be laid out otherwise than PyTorch has inferred.
ALWAYS_PACKED = set(overloads("mm addmm"))


class Wrapper:
    def __init__(self, module: GraphModule, schedule: Schedule, report: Graph, graph_replay: bool = False) -> None:
        self._graph_replay = graph_replay
        self._module, self._schedule, self._report = module, schedule, report
        self._globals: dict[str, Any] = {"torch": torch, "Error": cinn.Error}
        self._constants: dict[int, str] = {}
        self._live: set[str] = set()
        self._lines: list[tuple[str, tuple[Shared, list[Origin]] | None]] = []  # from the last to the first

        self._statement([], f"return {self._value(schedule.output.args[0])}", frees=False)
        for step in reversed(schedule.steps):
            if isinstance(step, Region):
                self._region(step)
            elif isinstance(step, Assignment):
                self._assign(step.variable, step.text)
            else:
                self._call(step)
        report.regions.reverse()

    def _constant(self, value: object, label: str = "") -> str:
        label = re.sub(r"\W", "_", label or str(getattr(value, "__name__", type(value).__name__)))
        name = self._constants.setdefault(id(value), f"C{len(self._constants)}_{label}")
        self._globals[name] = value
        return name

    def _value(self, value: Any) -> str:
        if isinstance(value, Node):
            return variable(value)
        if isinstance(value, list | tuple):
            items = "".join(f"{self._value(item)}, " for item in value).rstrip()
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self._constant(key)}: {self._value(item)}" for key, item in value.items()) + "}"
        if isinstance(value, torch.SymInt):
            return self._schedule.lowering.variables.text(value)
        return repr(value) if value is None or type(value) in (bool, int) else self._constant(value)

    def _statement(
        self, targets: list[str], text: str, frees: bool = True, region: tuple[Shared, list[Origin]] | None = None
    ) -> None:
        uses = VARIABLES.findall(text)
        dying = [name for name in dict.fromkeys(uses + targets) if name not in self._live and name.startswith("v_")]
        if frees and dying:
            self._lines.append((f"del {', '.join(dying)}", None))
        self._lines.append((f"{', '.join(targets)} = {text}" if targets else text, region))
        self._live.difference_update(targets)
        self._live.update(uses)

    def _assign(self, name: str, text: str) -> None:
        if name in self._live:
            self._statement([name], text)

    def _call(self, step: Call) -> None:
        node, name = step.node, variable(step.node)
        if step.pure and name not in self._live:
            return
        arguments = [self._value(argument) for argument in node.args]
        if node.op == "get_attr":
            text = self._constant(operator.attrgetter(str(node.target))(self._module))
        elif shortcut := self._shorter_view(node):
            text = shortcut
        elif node.target is operator.getitem:
            text = f"{arguments[0]}[{arguments[1]}]"
        else:
            for key, value in node.kwargs.items():
                plain = key.isidentifier() and not keyword.iskeyword(key)
                arguments.append(f"{key}={self._value(value)}" if plain else f"**{self._value({key: value})}")
            text = f"{self._constant(FASTER.get(node.target, node.target))}({', '.join(arguments)})"
        self._statement([name] if name in self._live else [], text)

    def _shorter_view(self, node: Node) -> str | None:
        """One call in place of a chain of views. What the graph returns keeps its chain, for autograd's sake."""
        aliases, variables, view = self._schedule.aliases, self._schedule.lowering.variables, value_of(node)
        base = aliases.base[node]
        if (
            base is node
            or base in aliases.returned
            or node not in self._schedule.lazy
            or isinstance(view, list | tuple)
        ):
            return None
        source, layout = first_input(node), [*view.shape, *view.stride(), view.storage_offset()]
        if base.target in ALWAYS_PACKED and source is not base and all(map(variables.can_spell, layout)):
            shape, strides = variables.texts(view.shape), variables.texts(view.stride())
            return f"{variable(base)}.as_strided({shape}, {strides}, {variables.text(view.storage_offset())})"
        # From rank 4 on, even the stride of an axis of size 1 matters: it suggests a memory format.
        if node.target is source.target is aten.view.default and view.ndim < 4:
            return f"{variable(first_input(source))}.view({self._value(node.args[1])})"
        return None

    def _region(self, region: Region) -> None:
        code = RegionCode(self._schedule, region, self._live)
        if not code.ops:
            return
        shared = code.finish(self._constant(region.device))
        self._report.regions.append(RegionReport([Origin.of(node) for node in code.ops], shared.text))
        for name, text in reversed(code.after):
            self._assign(name, text)
        function = shared.function(self._graph_replay, self._report.kind != "inference")
        call = f"{self._constant(function, 'region')}({', '.join(code.arguments)})"
        self._statement(code.results, call, region=(shared, [Origin.of(node) for node in code.origins]))
        for name, text in reversed(code.before):
            self._assign(name, text)

    def build(self) -> Callable[[list[Any]], Any]:
        """The function empties its list of arguments, so that backward frees activations as it goes."""
        inputs = "".join(f"{name if name in self._live else '_'}, " for name in map(variable, self._schedule.inputs))
        head = ["def run(arguments):", f"    [{inputs.rstrip()}] = arguments", "    arguments.clear()", "    try:"]
        body = self._lines[::-1]
        tail = ["    except Error as error:", "        raise located(error) from None"]
        regions = {number: region for number, (_, region) in enumerate(body, len(head) + 1) if region}
        self._globals["located"] = lambda error: _located(error, regions)
        self._report.python = "\n".join([*head, *(f"        {line}" for line, _ in body), *tail, ""])
        exec(compile(self._report.python, f"<cinn {self._report.kind} graph>", "exec"), self._globals)
        run = self._globals["run"]
        run._boxed_call = True
        return run  # type: ignore[no-any-return]


def _located(error: cinn.Error, regions: dict[int, tuple[Shared, list[Origin]]]) -> cinn.Error:
    """Names the user's line, in place of one of a text that they have never seen."""
    assert error.__traceback__
    region, place = regions.get(error.__traceback__.tb_lineno), re.match(r"\S*?:(\d+):\d+: (.*)", str(error))
    if region is None or place is None or not 0 <= int(place[1]) - region[0].first_line < len(region[1]):
        return error
    origin = region[1][int(place[1]) - region[0].first_line]
    kind = EagerError if isinstance(error, cinn.InputError) else type(error)
    return kind(f"{in_eager_terms(origin.op, place[2])}, in {origin}")
