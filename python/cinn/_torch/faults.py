"""Eager mode's errors, for the ops that cinn runs in its place.

What the types and constants decide is asked of eager mode itself. What the data decides, a kernel reports as an index
out of range, which is the one error that it has.
"""

from __future__ import annotations

import enum
import functools
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_unflatten

import cinn

FIRST_CODE = 2**62  # no size comes near it
# These refuse a negative index, which cinn counts from the end. So their rules move it out of range.
MOVE_NEGATIVE_INDICES = re.compile(r"aten\.(embedding\.|index_(select|add|copy)\.|gather\.|scatter)")


class Fault(enum.Enum):
    DIVISION = "ZeroDivisionError: an integer is divided by 0"
    PROBABILITY = "all elements of input and target should be between 0 and 1"

    @property
    def index(self) -> int:
        return FIRST_CODE + list(Fault).index(self)

    def zero_unless(self, condition: str) -> str:
        """An i64 tensor of zeros, which reports the fault where the condition holds."""
        return f"take(arange(1), where({condition}, {self.index}, 0), 0)"


class EagerError(cinn.InputError, IndexError, RuntimeError):
    """Also of the classes that eager mode raises, which a model may catch."""


def in_eager_terms(op: str, message: str) -> str:
    """Rewrites what a kernel has reported of an op."""
    found = re.match(r"index (-?\d+)( is out of range for an axis of size (\d+))", message)
    if not found:
        return message
    index, size = int(found[1]), int(found[3])
    if size == 1 and 0 <= index - FIRST_CODE < len(Fault):
        return list(Fault)[index - FIRST_CODE].value
    return f"index {index + size}{found[2]}" if index < 0 and MOVE_NEGATIVE_INDICES.match(op) else message


class _Tiny(NamedTuple):
    """Stands for a tensor of one element."""

    dtype: torch.dtype
    rank: int


@functools.lru_cache(maxsize=4096, typed=True)
def _try(op: Any, structure: Any, *leaves: Any) -> str | None:
    fill = int(torch.Tag.pointwise in op.tags or "divide" in op._opname)  # a valid divisor, or else a valid index
    with _disable_current_modes(), torch.autocast("cpu", enabled=False), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        values = [
            torch.full([1] * leaf.rank, fill, dtype=leaf.dtype, device="cpu") if isinstance(leaf, _Tiny) else leaf
            for leaf in leaves
        ]
        arguments, named = tree_unflatten(values, structure)
        try:
            op(*arguments, **named)
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            return str(error).partition("\n")[0]
    return None


def eager_refusal(op: Any, arguments: Sequence[Any], named: Mapping[str, Any], integer: int = 1) -> str | None:
    """Why eager mode refuses these types and constants, such as -1e9 for a float16. Tracing checks few of them.

    The op must accept tensors of one element. `integer` stands for each symbolic integer.
    """

    def shrink(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return _Tiny(value.dtype, value.ndim)
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return {torch.SymInt: integer, torch.SymFloat: 1.0, torch.SymBool: True}.get(type(value), value)

    given = zip(op._schema.arguments, arguments, strict=False)
    arguments = [[1] if parameter.name == "size" else value for parameter, value in given]
    leaves, structure = tree_flatten((arguments, {key: named[key] for key in named if key != "pin_memory"}))
    return _try(op, structure, *map(shrink, leaves))
