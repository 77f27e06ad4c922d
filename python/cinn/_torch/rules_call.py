"""A `cinn.Function`, as a call within a region, where it fuses with its neighbours."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.fx import Node

from .._custom_op import in_order, returns_list, types_of
from .._description import Description
from .._wrappers import callee_of
from .lowering import Op, Operand, lowers, value_of
from .sizes import Unsupported


@lowers("", torch.ops.cinn.call.default)
def call(
    op: Op,
    description: str,
    forms: str,
    tensors: Sequence[Node],
    integers: Sequence[Operand],
    reals: Sequence[float],
    device: str,
) -> list[str]:
    if Description.read(description).text is None or not callee_of(description).is_plain:
        raise Unsupported("the function is not in the text form, draws random numbers, or has options of its own")
    callee, values = callee_of(description), in_order(forms, tensors, integers, reals)
    types = types_of(list(map(value_of, values)))
    arguments = []
    for k, (value, (_, kind, _)) in enumerate(zip(values, callee.function._parameters, strict=True)):
        text = op.size(value) if kind == "dim" else callee.typed(k, op.read_rounded(value), types)
        arguments.append(op.let(f"{text}[...]") if k in callee.written else text)  # a local of its own
    op.callees.append(callee.text)
    y, count = op.let(callee.call(arguments)), len(op.outs) - len(callee.written)
    is_one = count == 1 and not returns_list(description, list(map(value_of, values)))
    results = [y] if is_one else [f"{y}[{k}]" for k in range(count)]
    results += [arguments[k] for k in callee.written]
    return [op.shaped(text, k) for k, text in enumerate(results)]
