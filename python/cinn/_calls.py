"""A call of a `cinn.Function` in terms that PyTorch can record: strings, tensors and numbers.

Dynamo traces `as_op`, so it and its helpers keep to the Python that Dynamo knows.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from . import _custom_op  # noqa: F401 (it defines the op)
from ._errors import UnsupportedError

if TYPE_CHECKING:
    from ._function import Function

NUMBERS = int, float, torch.SymInt, torch.SymFloat


def _in_order(function: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    values = list(arguments)
    for k in range(len(arguments), len(function._parameters)):
        name = function._parameters[k][0]
        if name in named or function._defaults[k] is not None:
            values.append(named.get(name, function._defaults[k]))
    return values


def why_no_op(function: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> str | None:
    values, rest = _in_order(function, arguments, named), [own[0] for own in function._parameters[len(arguments) :]]
    for name in named:
        if name not in rest and name not in ("seed", "like"):
            return f"it is given {name}="
    if len(values) != len(function._parameters):
        return f"it needs {len(function._parameters)} arguments"
    for value, (name, kind, _) in zip(values, function._parameters, strict=True):
        if not isinstance(value, torch.Tensor) and (kind == "tensor" or not isinstance(value, NUMBERS)):
            return f"{name} is no tensor"
    if not any(isinstance(value, torch.Tensor) for value in [*values, named.get("like")]):
        return "it has no tensor"
    return None if function._has_known_results else "only a call can tell the types of its results"


def as_op(function: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """The op changes no argument: it returns the new values of `inout` ones after its results."""
    if reason := why_no_op(function, arguments, named):
        raise UnsupportedError(f"PyTorch cannot record this call of {function._name()}: {reason}")
    values = _in_order(function, arguments, named)
    options = {name: value for name, value in named.items() if all(name != own[0] for own in function._parameters)}
    arrays = [value for value, own in zip(values, function._parameters, strict=True) if own[1] == "tensor"]
    leaders = [x for x in [options.get("like"), *arrays, *values] if isinstance(x, torch.Tensor)]
    device = leaders[0].device
    forms, tensors, integers, reals, written = "", [], [], [], []
    for value, (_, kind, is_written) in zip(values, function._parameters, strict=True):
        if isinstance(value, torch.Tensor) and kind != "dim":
            forms += "t"
            tensors.append(value if kind == "tensor" else value.to(device).reshape(()))
        elif kind == "scalar" and isinstance(value, int) and value >= 2**63:
            forms += "u"
            integers.append(value - 2**64)
        elif kind == "dim" or isinstance(value, int | torch.SymInt):
            forms += "b" if isinstance(value, bool) else "i"
            integers.append(int(value) if isinstance(value, bool | torch.Tensor) else value)
        else:
            forms += "r"
            reals.append(float(value))
        if is_written:
            written.append(value)
            if torch.is_grad_enabled() and any(x.requires_grad for x in leaders):
                tensors[-1] = value.clone()  # the backward pass needs it as it was
    if function._draws:  # from PyTorch's generator, and again in the backward pass
        forms += "s"
        seed = options.get("seed")
        signed = None if seed is None else (operator.index(seed) + 2**63) % 2**64 - 2**63  # the same 64 bits
        tensors.append(torch.randint(2**63 - 1, ()) if signed is None else torch.tensor(signed))
    results = torch.ops.cinn.call(function._description, forms, tensors, integers, reals, str(device))
    count = len(results) - len(written)
    for target, value in zip(written, results[count:], strict=True):
        target.copy_(value)
    return None if count == 0 else results[0] if count == 1 else tuple(results[:count])
