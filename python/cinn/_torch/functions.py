"""The process's compiled regions. Those that differ only in names share a function, as a model's layers do.

So does a region whose sizes are an earlier one's with other values for the symbols. That is what PyTorch makes when it
retraces for a size of 0 or 1, which cinn's kernels already serve.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cinn

from .lowering import HOLE
from .sizes import Expression, Variables, all_equal, spell

if TYPE_CHECKING:
    from cinn import Function


@dataclass(frozen=True)
class Template:
    """A function in the text form, with `#k#` for its sizes. The parameters lack the symbols that need one."""

    parameters: tuple[str, ...]
    rest: str
    callees: str


class Shared:
    def __init__(
        self,
        template: Template,
        sizes: list[Expression],
        given: set[Expression],
        extents: Container[Expression],
        variables: Variables,
    ) -> None:
        """`given` holds the sizes of the tensor parameters, and `extents` those of any tensor."""
        self.sizes = sizes
        # A size such as b * s is a symbol of its own where b and s have no other use.
        uses = Counter(symbol for size in set(sizes) for symbol in size.free_symbols)
        whole = {
            size
            for size in sizes
            if size in extents and not size.is_Atom and all(uses[symbol] == 1 for symbol in size.free_symbols)
        }
        self._symbols: dict[Expression, str] = {}

        def name(atom: Expression) -> str:
            return self._symbols.setdefault(atom, f"n{len(self._symbols)}")

        texts = [name(size) if size in whole else spell(size, variables.names, name) for size in sizes]
        self.extra_symbols = [symbol for symbol in self._symbols if symbol not in given]
        parameters = [*template.parameters, *(f"{self._symbols[symbol]}: dim" for symbol in self.extra_symbols)]
        self.text = HOLE.sub(lambda hole: texts[int(hole[1])], f"fn region({', '.join(parameters)}){template.rest}")
        self.text = template.callees + self.text
        self.first_line = template.callees.count("\n") + 2  # of the body
        self._functions: dict[tuple[bool, bool], Function] = {}

    def function(self, graph_replay: bool, is_training: bool) -> Function:
        """In training, memory that one region has freed must serve the next one's results, so none is kept."""
        if (graph_replay, is_training) not in self._functions:
            made = self._functions[graph_replay, is_training] = cinn.compile(self.text, graph_replay=graph_replay)
            if is_training:
                made._share_workspace()
        return self._functions[graph_replay, is_training]

    def arguments_for(
        self, sizes: Sequence[Expression], extents: Container[Expression], variables: Variables
    ) -> list[Expression] | None:
        """The values of `extra_symbols` at which the function has these sizes, if there are any."""
        values = {symbol: symbol for symbol in self._symbols}
        values.update((own, other) for own, other in zip(self.sizes, sizes, strict=True) if own in values)
        # Another constant deserves kernels of its own.
        if any(value.is_Integer and value not in (0, 1) for value in values.values()):
            return None
        try:
            if not all_equal([size.xreplace(values) for size in self.sizes], sizes):
                return None
        except ZeroDivisionError:
            return None
        arguments = [values[symbol] for symbol in self.extra_symbols]
        usable = all(
            variables.can_spell(size) and (size.is_nonnegative or size in extents or size in variables.names)
            for size in arguments
        )
        return arguments if usable else None


_shared: dict[Template, weakref.WeakSet[Shared]] = {}  # a function lives as long as a graph that calls it


def find(
    template: Template,
    sizes: list[Expression],
    given: set[Expression],
    extents: Container[Expression],
    variables: Variables,
) -> tuple[Shared, list[Expression]]:
    """A function for a region, and the sizes to pass after the region's own arguments."""
    candidates = _shared.setdefault(template, weakref.WeakSet())
    for shared in sorted(candidates, key=lambda shared: shared.text):
        if (arguments := shared.arguments_for(sizes, extents, variables)) is not None:
            return shared, arguments
    shared = Shared(template, sizes, given, extents, variables)
    candidates.add(shared)
    return shared, shared.extra_symbols
