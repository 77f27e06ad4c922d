"""PyTorch's symbolic sizes as text that both cinn and Python read, and what strides say about a layout.

Nothing here compares SymInts, which would add a guard: it works on their expressions.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

Expression = Any  # of SymPy, which has no type annotations
Size = Any  # an int, a SymInt or an Expression


class Unsupported(Exception):
    """An op stays with PyTorch. The message says why."""


def expression(size: Size) -> Expression:
    size = size.node.expr if isinstance(size, torch.SymInt) else size
    return sympy.Integer(size) if isinstance(size, int) else size


def expressions(sizes: Sequence[Size]) -> list[Expression]:
    return [expression(size) for size in sizes]


def equal(left: Size, right: Size) -> bool:
    """Whether two sizes are equal at every call."""
    left, right = expression(left), expression(right)
    return bool(left == right or (not (left.is_Atom and right.is_Atom) and sympy.expand(left - right) == 0))


def all_equal(left: Sequence[Size], right: Sequence[Size]) -> bool:
    return len(left) == len(right) and all(map(equal, left, right))


def never_negative(size: Size) -> bool:
    if not isinstance(size, torch.SymInt):
        return bool(expression(size).is_nonnegative)
    return bool(size.node.expr.is_nonnegative or size.node.shape_env.bound_sympy(size.node.expr).lower >= 0)


def spell(size: Expression, atoms: Container[Expression], name: Callable[[Expression], str]) -> str:
    """Writes a size in terms of `atoms`, the smallest that will do."""
    if size.is_Integer:
        return str(size)
    try:
        return _spell_operation(size, lambda part: spell(part, atoms, name))
    except Unsupported:
        if size not in atoms:
            raise
        return name(size)


def _spell_operation(size: Expression, part: Callable[[Expression], str]) -> str:
    if size.is_Add or size.is_Mul:
        sign = " + " if size.is_Add else " * "
    elif isinstance(size, functions.FloorDiv):
        sign = " // "
    elif isinstance(size, functions.Mod | functions.PythonMod):
        sign = " % "
    elif size.is_Pow and size.exp.is_Integer and size.exp > 0:
        return "(" + " * ".join([part(size.base)] * int(size.exp)) + ")"
    elif isinstance(size, functions.Max | functions.Min | sympy.Max | sympy.Min):
        text, *rest = map(part, size.args)
        for other in rest:
            text = f"{type(size).__name__.lower()}({text}, {other})"
        return text
    else:
        raise Unsupported(f"the size {size} has no form in cinn")
    return "(" + sign.join(map(part, size.args)) + ")"


class Variables:
    """The sizes that the generated Python holds in variables. None of them is ever negative."""

    def __init__(self) -> None:
        self.names: dict[Expression, str] = {}
        self._texts: dict[Expression, str] = {}

    def text(self, size: Size) -> str:
        size = expression(size)
        if size not in self._texts:
            self._texts[size] = spell(size, self.names, self.names.__getitem__)
        return self._texts[size]

    def texts(self, sizes: Sequence[Size]) -> str:
        return "(" + "".join(f"{self.text(size)}, " for size in sizes).rstrip() + ")"

    def can_spell(self, size: Size) -> bool:
        try:
            self.text(size)
        except Unsupported:
            return False
        return True


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost to the innermost, going by this call's strides. Broadcast axes keep their places."""
    strides: Sequence[Size] = tensor.stride()
    values = [stride if isinstance(stride, int) else stride.node.hint for stride in strides]
    if None in values:  # a size depends on data, and any large value orders the strides
        large = sympy.Integer(1009)
        values = [stride.xreplace(dict.fromkeys(stride.free_symbols, large)) for stride in expressions(strides)]
    moving = iter(sorted((axis for axis, value in enumerate(values) if value), key=lambda axis: -values[axis]))
    return [next(moving) if value else axis for axis, value in enumerate(values)]


def _without_floor_of_one(stride: Size) -> Expression:
    """PyTorch writes max(1, n) in a stride, which differs from n only where there are no elements."""
    stride = expression(stride)
    if stride.is_Atom:
        return stride
    return stride.xreplace({most: most.args[1] for most in stride.atoms(functions.Max) if most.args[:-1] == (1,)})


def misplaced_axes(tensor: torch.Tensor, order: Sequence[int]) -> list[int]:
    """The axes whose strides are not those of a packed array with its axes in this order."""
    packed, axes = sympy.Integer(1), []
    for axis in reversed(order):
        if not equal(_without_floor_of_one(tensor.stride(axis)), packed):
            axes.append(axis)
        packed *= _without_floor_of_one(tensor.shape[axis])
    return axes


def is_packed(tensor: torch.Tensor) -> bool:
    """Whether the elements fill a stretch of memory, each with a place of its own."""
    shape = expressions(tensor.shape)
    return 0 in shape or all(shape[axis] == 1 for axis in misplaced_axes(tensor, memory_order(tensor)))
