"""What became of each graph. Compiling only keeps strings that PyTorch already has; they are formatted when printed."""

from __future__ import annotations

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch.fx import Node

FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?!\s*File ")[ \t]*(.*)')


@dataclass(frozen=True)
class Origin:
    """An op, and the stack of Python frames that made it."""

    op: str
    stack: str

    @staticmethod
    def of(node: Node) -> Origin:
        name = (
            node.target if isinstance(node.target, torch._ops.OpOverload) else getattr(node.target, "__name__", "input")
        )
        return Origin(str(name), node.meta.get("stack_trace") or "")

    @property
    def line(self) -> str:
        """The innermost frame outside PyTorch, as `file:line: source`. It is empty if PyTorch kept none."""
        frames = FRAME.findall(self.stack)
        own = [frame for frame in frames if not Path(frame[0]).is_relative_to(Path(torch.__file__).parent)]
        return "{}:{}: {}".format(*(own or frames)[-1]) if frames else ""

    def __str__(self) -> str:
        return f"{self.op} at {line}" if (line := self.line) else self.op


@dataclass(frozen=True)
class Left:
    """An op that PyTorch runs."""

    origin: Origin
    reason: str

    def __str__(self) -> str:
        line = self.origin.line
        return f"{self.origin.op}: {self.reason}" + (f"\n      {line}" if line else "")


@dataclass(frozen=True)
class RegionReport:
    """One call of a cinn function."""

    ops: list[Origin]
    text: str


@dataclass(repr=False)
class Graph:
    """One graph from AOTAutograd. `kind` is "inference", "forward" or "backward"."""

    kind: str
    left: list[Left]
    regions: list[RegionReport] = field(default_factory=list)
    python: str = ""

    def list_left(self) -> str:
        counts = Counter(map(str, self.left))
        return "".join(f"\n  {count} x {text}" for text, count in counts.items())

    def __str__(self) -> str:
        ops, functions = sum(len(region.ops) for region in self.regions), {region.text for region in self.regions}
        counts = f"ops in cinn {ops}, regions {len(self.regions)}, functions {len(functions)}"
        return f"{self.kind} graph: {counts}, ops left to PyTorch {len(self.left)}{self.list_left()}"


class Explanation(list[Graph]):
    """Graphs in the order of their compilation."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or 'no graph has been compiled with backend="cinn"'


recent: deque[Graph] = deque(maxlen=1000)
