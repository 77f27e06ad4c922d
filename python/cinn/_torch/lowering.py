"""Turns one FX node into lines of cinn's text form, by the rule that is registered for its op.

The lines are a template, so that equal regions come out equal: `$name` is a node's value, `$name.3` a temporary, and
`#7#` the seventh of the graph's sizes. A node that the lines do not mention is not read, whatever the op's arguments.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

import sympy
import torch
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from .faults import eager_refusal
from .sizes import Expression, Size, Unsupported, Variables, equal, expression, is_packed

aten, prims = torch.ops.aten, torch.ops.prims

TYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
NARROW = (torch.float16, torch.bfloat16)
HIGHEST_RANK = 12
VARIABLE, HOLE = re.compile(r"\$(\w+)(\.\d+)?"), re.compile(r"#(\d+)#")

Operand = Any  # a Node or a Python number
Rule = Callable[..., str | Sequence[str]]
RULES: dict[Any, Rule] = {}
_Rule = TypeVar("_Rule", bound=Rule)


def overloads(names: str) -> list[Any]:
    """The ATen ops in a list such as "abs add.Tensor"."""
    parts = (name.partition(".") for name in names.split())
    return [getattr(getattr(aten, packet), overload or "default") for packet, _, overload in parts]


def lowers(names: str, *others: Any) -> Callable[[_Rule], _Rule]:
    """Registers a rule. It takes an Op and the ATen op's arguments, and returns an expression for each result."""

    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys([*overloads(names), *others], rule))
        return rule

    return register


def value_of(operand: Operand) -> Any:
    """A node's fake tensor or symbolic number; anything else is itself."""
    return operand.meta.get("val") if isinstance(operand, Node) else operand


def dtype_of(operand: Operand) -> torch.dtype:
    """A number has the widest type of its kind."""
    value = value_of(operand)
    if isinstance(value, torch.Tensor):
        return value.dtype
    if isinstance(value, bool | torch.SymBool):
        return torch.bool
    if isinstance(value, int | torch.SymInt):
        return torch.int64
    if isinstance(value, float | torch.SymFloat):
        return torch.float64
    raise Unsupported(f"cinn has no {type(value).__name__} numbers")


def shape_of(operand: Operand) -> Sequence[Size]:
    return getattr(value_of(operand), "shape", ())


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in NARROW else dtype


def convert(text: str, source: torch.dtype, target: torch.dtype) -> str:
    if source == target:
        return text
    if source.is_floating_point and target in (torch.uint8, torch.int8, torch.int16):
        text = f"cast({text}, i32)"  # PyTorch wraps around, where a direct cast saturates
    return f"cast({text}, {TYPES[target]})"


def rounded(text: str, dtype: torch.dtype) -> str:
    return f"cast({text}, {TYPES[dtype]})" if dtype in NARROW else text


def constant(operand: Operand, what: str) -> Any:
    if isinstance(operand, Node):
        raise Unsupported(f"its {what} is known only at run time")
    return operand


def axis_of(operand: Operand, dim: int) -> int:
    """An axis counted from the front. A tensor of rank 0 counts as one of rank 1."""
    return int(constant(dim, "axis")) % max(len(shape_of(operand)), 1)


def listed(items: Iterable[object]) -> str:
    return "[" + ", ".join(map(str, items)) + "]"


def is_quicker_in_cinn(product: torch.Tensor) -> bool:
    """cinn's products have been timed beside PyTorch's only on a CPU, which has no tiles for 16 bits."""
    return product.is_cpu and product.dtype not in NARROW


def _why_no_rule(node: Node) -> str:
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        return "random numbers come from PyTorch's generator"
    return "cinn lacks this op"


@cache
def _takes_any_sizes(op: Any) -> bool:
    """Whether the op's other arguments suit tensors of one element."""
    has_sizes = "SymInt" in str(op._schema).replace("SymInt[] size", "")
    return not has_sizes and op._opname not in ("arange", "cat") and "pool" not in op._opname


@dataclass
class Piece:
    """One node's share of a region."""

    device: torch.device
    lines: list[tuple[str, str]]  # a variable and its expression
    reads: list[Node]
    results: Sequence[str] = ()  # of an op with several; each `getitem` takes one
    callees: Sequence[str] = ()  # the texts of the functions that it calls


@dataclass
class Lowering:
    """What the nodes of one graph share."""

    nodes: dict[str, Node]
    addresses_storage: bool  # some op, such as as_strided, can see the gaps between a tensor's elements
    takes_product: Callable[[Node], bool | None]  # None leaves it to estimates
    variables: Variables = field(default_factory=Variables)
    holes: list[Expression] = field(default_factory=list)
    _numbers: dict[Expression, int] = field(default_factory=dict)

    @cached_property
    def extents(self) -> set[Expression]:
        """The sizes of the graph's tensors. Any other integer may be too large for a size."""
        values = tree_leaves([value_of(node) for node in self.nodes.values()])
        tensors = (value for value in values if isinstance(value, torch.Tensor) and not value.is_nested)
        return {expression(size) for tensor in tensors for size in tensor.shape}

    def hole(self, size: Size) -> str:
        size = expression(size)
        if size not in self._numbers:
            self.variables.text(size)
            self._numbers[size] = len(self.holes)
            self.holes.append(size)
        return f"#{self._numbers[size]}#"

    def piece(self, node: Node, is_view: bool) -> Piece:
        """Raises Unsupported if the node stays with PyTorch."""
        rule = RULES.get(node.target)
        if rule is None:
            raise Unsupported(_why_no_rule(node))
        op = Op(self, node)
        for tensor in filter(torch.is_tensor, op.outs):
            op.check(tensor)
            if not is_view and node.target is not aten.copy_.default:
                self._check_layout(tensor)
        results = rule(op, *node.args, **node.kwargs)
        if not is_view and _takes_any_sizes(node.target):
            op.check_against_eager()
        if isinstance(results, str):
            op.lines.append((f"${node.name}", results))
        reads = self._reads(node, op.lines)
        return Piece(op.out.device, op.lines, reads, () if isinstance(results, str) else results, op.callees)

    def item(self, node: Node, whole: Piece) -> Piece:
        """The piece of a `getitem`."""
        source, index = node.args
        assert isinstance(source, Node) and isinstance(index, int)
        lines = [(f"${node.name}", whole.results[index])]
        return Piece(whole.device, lines, list(dict.fromkeys([source, *self._reads(node, lines)])))

    def _reads(self, node: Node, lines: list[tuple[str, str]]) -> list[Node]:
        names = dict.fromkeys(name for _, text in lines for name, _ in VARIABLE.findall(text) if name != node.name)
        return [self.nodes[name] for name in names]

    def _check_layout(self, tensor: torch.Tensor) -> None:
        self.variables.texts(tensor.stride())
        if is_packed(tensor) and equal(tensor.storage_offset(), 0):
            return
        if self.addresses_storage:
            raise Unsupported("as_strided may read between the elements of its result")
        if any(
            equal(stride, 0) and not equal(size, 1) for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
        ):
            raise Unsupported("the elements of its result overlap")


class Op:
    """A rule's means to read operands and to write sizes."""

    def __init__(self, lowering: Lowering, node: Node) -> None:
        self.node, self.lines, self._lowering = node, list[tuple[str, str]](), lowering
        self.callees: list[str] = []
        result = value_of(node)
        self.outs: list[torch.Tensor] = list(result) if isinstance(result, list | tuple) else [result]
        made = [out for out in self.outs if out is not None]  # a gradient may not be wanted
        if not made or not all(isinstance(out, torch.Tensor) for out in made):
            raise Unsupported("its results are not all tensors")
        self.out = made[0]
        self.dtype = self.out.dtype

    def check(self, tensor: torch.Tensor) -> None:
        if tensor.dtype not in TYPES:
            raise Unsupported(f"the backend does not take {tensor.dtype}")
        if tensor.device.type not in ("cpu", "cuda"):
            raise Unsupported(f"cinn does not run on {tensor.device.type}")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
            raise Unsupported("a tensor is sparse, nested or lazily negated")
        if tensor.ndim > HIGHEST_RANK:
            raise Unsupported(f"a tensor has more than {HIGHEST_RANK} axes")
        if tensor.device != self.out.device and (tensor.device.type != "cpu" or tensor.ndim):
            raise Unsupported("it moves data between devices")
        self.shape(tensor.shape)

    def check_against_eager(self) -> None:
        """Leaves to PyTorch an op that it refuses, or may refuse for the value of an integer argument."""
        arguments, named = map_arg((self.node.args, self.node.kwargs), value_of)
        numbers = [value for value in (*arguments, *named.values()) if isinstance(value, torch.SymInt)]
        for integer in (1,) if all(map(self.is_bounded, numbers)) else (2**62, -(2**62)):
            if refusal := eager_refusal(self.node.target, arguments, named, integer):
                raise Unsupported(f"eager mode on a CPU {'refuses' if integer == 1 else 'may refuse'} it: {refusal}")

    def prefer_library(self) -> None:
        """For a product."""
        if not self.dtype.is_floating_point:
            raise Unsupported("it multiplies integers")
        takes = self._lowering.takes_product(self.node)
        if takes is False:
            raise Unsupported("own_products is off, or PyTorch's library was quicker")
        if not takes and not is_quicker_in_cinn(self.out):
            raise Unsupported("PyTorch's library is likely to be quicker")

    def let(self, text: str) -> str:
        self.lines.append((f"${self.node.name}.{len(self.lines)}", text))
        return self.lines[-1][0]

    def size(self, size: Operand) -> str:
        return self._lowering.hole(value_of(size))

    def shape(self, sizes: Sequence[Size]) -> str:
        return listed(map(self.size, sizes))

    def shaped(self, text: str, result: int = 0) -> str:
        return f"reshape({text}, {self.shape(self.outs[result].shape)})"

    def finished(self, text: str, result: int = 0) -> str:
        """With a result's type and shape."""
        return self.shaped(f"cast({text}, {TYPES[self.outs[result].dtype]})", result)

    def broadcast(self, text: str) -> str:
        return f"broadcast_to({text}, {self.shape(self.out.shape)})"

    def read(self, operand: Operand, dtype: torch.dtype | None = None) -> str:
        """An operand as a tensor of this type, by default its own."""
        value, own = value_of(operand), dtype_of(operand)
        dtype = dtype or own
        if isinstance(value, torch.Tensor):
            self.check(value)
        elif own == torch.int64 and self._is_size(value):
            return convert(f"dim({self.size(value)})", own, dtype)
        elif not isinstance(operand, Node):
            return _literal(value, own, dtype)
        # A change of type sees the value that eager mode has stored.
        return convert(f"${operand.name}" if own == dtype else rounded(f"${operand.name}", own), own, dtype)

    def read_rounded(self, operand: Operand, dtype: torch.dtype | None = None) -> str:
        """As `read`, for an op whose result jumps: a 16-bit float has no more precision than in eager mode."""
        return rounded(self.read(operand, dtype), dtype or dtype_of(operand))

    def read_wide(self, operand: Operand, dtype: torch.dtype) -> str:
        """An operand rounded to `dtype`, in the type that PyTorch computes that in."""
        return convert(self.read(operand, dtype), dtype, wide(dtype))

    def read_axes(self, operand: Operand, dtype: torch.dtype | None = None) -> str:
        """As `read`, with one axis where it has none."""
        text = self.read(operand, dtype)
        return text if shape_of(operand) else f"reshape({text}, [1])"

    def _is_size(self, value: Size) -> bool:
        # A 0 or a 1 may be what a retrace has made of a symbol.
        if isinstance(value, int):
            return value in (0, 1)
        return self._lowering.variables.can_spell(value) and self.is_bounded(value)

    def is_bounded(self, value: Size) -> bool:
        """Whether an integer is made of tensors' sizes, and so is small enough for a size."""
        size, extents = expression(value), self._lowering.extents
        small = all(abs(number) < 2**24 for number in size.atoms(sympy.Integer))
        return size in extents or (small and size.free_symbols <= extents)


def _literal(number: float, own: torch.dtype, dtype: torch.dtype) -> str:
    if own == torch.bool:
        return convert(f"literal({str(number).lower()}, bool)", own, dtype)
    if own == torch.int64 and not -(2**63) <= number < 2**63:
        raise Unsupported(f"{number} does not fit in 64 bits")
    if dtype.is_floating_point and (not math.isfinite(number) or abs(number) <= torch.finfo(dtype).max):
        return f"literal({float(number)!r}, {TYPES[dtype]})"
    if dtype in NARROW:
        return f"cast({_literal(number, own, torch.float32)}, {TYPES[dtype]})"
    return convert(f"literal({number!r}, {TYPES[own]})", own, dtype)
