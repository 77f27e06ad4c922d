"""The op `cinn::call`, which stands for any `cinn.Function` in PyTorch's graphs.

`forms` has a letter for each argument: `t` takes the next tensor, `i`, `b` and `u` (2**64 too low) the next integer,
and `r` the next real number. An `s` at the end takes a tensor for the seed.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_int, has_hint

from ._arrays import LONG_NAMES, type_name
from ._description import Description, function_of
from ._errors import Error, UnsupportedError
from ._wrappers import callee_of

Tensors = list[torch.Tensor]
NUMBER_TYPES = {"i": "i64", "u": "u64", "b": "bool", "r": "f64"}


def in_order(forms: str, tensors: Sequence[Any], integers: Sequence[Any], reals: Sequence[Any]) -> list[Any]:
    """The function's arguments, without the seed."""
    pools = {"t": iter(tensors), "i": iter(integers), "r": iter(reals)}
    values = [next(pools["i" if form in "bu" else form]) for form in forms.removesuffix("s")]
    return [bool(x) if form == "b" else x + 2**64 if form == "u" else x for x, form in zip(values, forms, strict=False)]


def hint(size: Any) -> Any:
    """A size at the call in hand. It is None if that depends on data."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def types_of(values: Sequence[Any]) -> tuple[str | None, ...]:
    return tuple(type_name(value.dtype) if isinstance(value, torch.Tensor) else None for value in values)


def _listed(result: Any) -> list[Any]:
    return [] if result is None else list(result) if isinstance(result, tuple) else [result]


@torch.library.custom_op(  # type: ignore[untyped-decorator, unused-ignore]
    "cinn::call",
    mutates_args=(),
    schema="(str function, str forms, Tensor[] tensors, SymInt[] integers, float[] reals, str device) -> Tensor[]",
)
def call(description: str, forms: str, tensors: Tensors, integers: list[int], reals: list[float], device: str) -> Any:
    function, values = function_of(description), in_order(forms, tensors, integers, reals)
    written = [k for k, (_, _, is_written) in enumerate(function._parameters) if is_written]
    for k in written:
        values[k] = values[k].clone(memory_format=torch.contiguous_format)
    options: dict[str, Any] = {"seed": int(tensors[-1])} if forms.endswith("s") else {}
    if all(kind != "tensor" for _, kind, _ in function._parameters):
        options["like"] = torch.empty(0, device=device)
    return [*_listed(function(*values, **options)), *(values[k] for k in written)]


# The types and sizes of the results.


def _evaluated(dims: Sequence[int | str | None], symbols: Mapping[str, Any]) -> list[Any]:
    """None stands for a size that is not known."""
    known = {"__builtins__": {}, "min": torch.sym_min, "max": torch.sym_max}

    def value(dim: int | str | None) -> Any:
        if not isinstance(dim, str) or dim in symbols:
            return symbols.get(dim, dim)  # type: ignore[arg-type]
        is_arithmetic = re.fullmatch(r"(\b(n\d+|\d+|min|max)\b|[-+*/%(), ])*", dim) and "**" not in dim
        names = set(re.findall(r"n\d+", dim))
        return eval(dim, known, dict(symbols)) if is_arithmetic and names <= symbols.keys() else None

    return list(map(value, dims))


@lru_cache(maxsize=1024)
def _outputs(description: str, parameters: tuple[str, ...], arguments: tuple[str, ...], returned: str) -> list[Any]:
    # With an `inout` parameter a function may return nothing.
    wrapper = function_of(callee_of(description).wrapped([*parameters, "inout unused: f32[]"], arguments, returned))
    if not wrapper.outputs:
        wrapper.explain()  # which raises if the call is invalid
    return wrapper.outputs


def _infer(
    description: str, values: Sequence[Any], is_static: bool, returned: str = "y"
) -> list[tuple[str, list[Any]]]:
    symbols: dict[str, Any] = {}
    names: dict[Any, str] = {}

    def spelled(size: Any) -> str:
        if not isinstance(size, torch.SymInt) or size.node.expr.is_Integer:
            return str(int(size))
        if is_static and has_hint(size):
            return str(size.node.hint)
        name = names.setdefault(size.node.expr, f"n{len(names)}")
        symbols[name] = size
        return name

    callee, types = callee_of(description), types_of(values)
    parameters, arguments = [], []
    for k, value in enumerate(values):
        is_integer = isinstance(value, int | torch.SymInt)
        if not is_integer:
            parameters.append(f"p{k}: {types[k]}[{', '.join(map(spelled, value.shape))}]" if types[k] else f"p{k}: f64")
        arguments.append(callee.typed(k, spelled(value) if is_integer else f"p{k}", types))
    parameters += [f"{name}: dim" for name in symbols]
    outputs = _outputs(description, tuple(parameters), tuple(arguments), returned)
    return [(port.type, _evaluated(port.dims, symbols)) for port in outputs]


def returns_list(description: str, values: Sequence[Any]) -> bool:
    """Even if that has one result."""
    try:
        _infer(description, values, is_static=True, returned="[y]")
    except Error:
        return True
    return False


def _inferred(description: str, values: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    """Symbolic where that agrees with this call's sizes. Otherwise PyTorch specialises to those."""
    static = _infer(description, values, is_static=True)
    try:
        symbolic = _infer(description, values, is_static=False)
    except Error:
        symbolic = []
    if [list(map(hint, dims)) for _, dims in symbolic] == [list(map(hint, dims)) for _, dims in static]:
        return symbolic
    for value in values:
        for size in value.shape if isinstance(value, torch.Tensor) else [value]:
            if isinstance(size, torch.SymInt) and has_hint(size):
                guard_int(size)
    return static


def _declared(description: str, values: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    """For an ONNX model or a built library."""
    function, symbols = function_of(description), dict[str, Any]()
    for port, value in zip(function.inputs, values, strict=False):
        sizes = zip(port.dims or (), value.shape, strict=False) if torch.is_tensor(value) else [(port.name, value)]
        symbols |= {dim: size for dim, size in sizes if isinstance(dim, str)}
    return [(str(port.type), _evaluated(port.dims or (), symbols)) for port in function.outputs]


@call.register_fake  # type: ignore[untyped-decorator, unused-ignore]
def _(description: str, forms: str, tensors: Tensors, integers: list[int], reals: list[float], device: str) -> Any:
    values = in_order(forms, tensors, integers, reals)
    results = (_declared if Description.read(description).text is None else _inferred)(description, values)
    made = []
    for kind, dims in results:
        shape = [torch.library.get_ctx().new_dynamic_size() if size is None else size for size in dims]
        made.append(torch.empty(shape, dtype=getattr(torch, LONG_NAMES[kind]), device=device))
    written = [value for value, own in zip(values, function_of(description)._parameters, strict=True) if own[2]]
    return made + [value.new_empty(value.shape) for value in written]


# The gradient: another call, of a function that makes this one again under `grad`.


def _declaration(name: str, kind: str, rank: int) -> str:
    return f"{name}: {kind}[{', '.join('?' * rank)}]"


@lru_cache(maxsize=1024)
def _gradient_of(
    description: str,
    forms: str,
    inputs: tuple[tuple[str, int] | None, ...],
    wanted: tuple[int, ...],
    outputs: tuple[tuple[str, int] | None, ...],
) -> str:
    """The inputs and outputs are types and ranks; None stands for a number, and for a result with no gradient."""
    callee, types = callee_of(description), [own and own[0] for own in inputs]
    parameters = [
        _declaration(f"p{k}", *own) if own else f"p{k}: {'dim' if kind == 'dim' else NUMBER_TYPES[form]}"
        for k, (own, form, (_, kind, _)) in enumerate(zip(inputs, forms, callee.function._parameters, strict=False))
    ]
    arguments = [callee.typed(k, f"p{k}", types) for k in range(len(inputs))]
    used = {k: own for k, own in enumerate(outputs) if own}
    parameters += [_declaration(f"g{k}", *own) for k, own in used.items()]
    count = len(outputs) - len(callee.written)
    results = [*(["y"] if count == 1 else (f"y[{k}]" for k in range(count))), *(f"w{k}" for k in callee.written)]
    ys, gs = ", ".join(results[k] for k in used), ", ".join(f"g{k}" for k in used)
    xs = ", ".join(f"p{k}" for k in wanted)  # in parentheses, one is no list
    return callee.wrapped(parameters, arguments, f"grad(({ys}), ({xs}), ({gs}))")


def _save(ctx: Any, inputs: Any, output: Tensors) -> None:
    description, forms, tensors, *rest = inputs
    if Description.read(description).text is None:
        name = function_of(description)._name()
        raise UnsupportedError(f"{name} has no gradient, since it is not in the text form: pass tensors detached")
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)
    ctx.own = description, forms, *rest


def _backward(ctx: Any, gradients: Sequence[torch.Tensor | None]) -> Any:
    description, forms, integers, reals, device = ctx.own
    tensors, places = ctx.saved_tensors, [k for k, form in enumerate(forms) if form == "t"]
    wanted = tuple(k for k, is_wanted in zip(places, ctx.needs_input_grad[2], strict=False) if is_wanted)
    gradients = [g if g is not None and g.is_floating_point() else None for g in gradients]
    given, found = [g for g in gradients if g is not None], {}
    if given:
        inputs, outputs = (
            tuple((type_name(x.dtype), x.ndim) if isinstance(x, torch.Tensor) else None for x in values)
            for values in (in_order(forms, tensors, integers, reals), gradients)
        )
        backward, plain = _gradient_of(description, forms, inputs, wanted, outputs), forms.removesuffix("s")
        forms = plain + "t" * len(given) + forms[len(plain) :]
        arguments = [*tensors[: len(places)], *given, *tensors[len(places) :]]
        found = dict(zip(wanted, call(backward, forms, arguments, integers, reals, device), strict=True))
    shares = [found.get(k) for k in places] + [None] * (len(tensors) - len(places))
    return None, None, shares, None if integers else [], None if reals else [], None


call.register_autograd(_backward, setup_context=_save)
