"""What `cinn.compile` returns: all but the call itself, which is in C."""

from __future__ import annotations

import functools
import gc
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _MOST_PLANS, _core, _threads
from ._arrays import type_name
from ._description import Description, loaded
from ._errors import InputError

LIBRARY = os.path.join(os.path.dirname(_core.__file__), "kernels")
TOTALS = ("plans", "kernels_compiled", "cache_hits", "lower_ms", "llvm_ms", "nvrtc_ms", "workspace_bytes")


@functools.cache
def open_device(kind: str, ordinal: int, graph_replay: bool) -> object:
    return _core.open_device(kind, ordinal, _threads.limit, graph_replay)


class Port(NamedTuple):
    """A parameter or a result. A dim is a number, a name or an expression. What is not known is None."""

    name: str
    type: str | None
    dims: tuple[int | str | None, ...] | None
    optional: bool = False


def port(name: str, kind: str | None, dims: tuple[str, ...] | None, optional: bool = False) -> Port:
    sizes = (None if dim == "?" else int(dim) if dim.isdecimal() else dim for dim in dims or ())
    return Port(name, kind, None if dims is None else tuple(sizes), optional)


class Function(_core.Function):
    """A function that `cinn.compile` made, to call with arrays and numbers, by position or by name.

    A call returns None, one array or a tuple, of the kind that it was given, or of the kind of `like=`. With `out=`, an
    array or a tuple of them, it writes the results there. `seed=` decides its random numbers.
    """

    _kind: str | None
    _ordinal: int | None
    _replays: bool
    _recipe: tuple[object, ...]
    _is_built_in: bool
    _derived: dict[tuple[str, ...], Function]  # by the optional inputs that calls have given
    # For PyTorch's graphs.
    _defaults: tuple[int | float | None, ...]
    _description: str
    _parameters: tuple[tuple[str, str, bool], ...]  # the name, the kind, and whether it is written to
    _draws: bool
    _has_known_results: bool

    @property
    def inputs(self) -> list[Port]:
        """The parameters in order, and then an ONNX model's optional inputs, which are given by name."""
        required, optional, _ = self._ports()
        ports = [port(*each, usual is not None) for each, usual in zip(required, self._default_values(), strict=True)]
        return ports + [port(*each, optional=True) for each in optional]

    @property
    def outputs(self) -> list[Port]:
        """The results in order. The list is empty where only a call can tell."""
        return [port(*each) for each in self._ports()[2]]

    @property
    def metadata(self) -> dict[str, str]:
        """An ONNX model's `metadata_props`."""
        return dict(self._metadata())

    def explain(self, /, *arguments: Any, **named: Any) -> dict[str, Any]:
        """The plan for these arguments, or with none for any shapes: its rung, guards and fused groups."""
        return dict(json.loads(self._explain(*arguments, **named)))

    def report(self) -> dict[str, Any]:
        """What has been compiled so far, and how long that took, summed over devices."""
        reports = [json.loads(text) for function in self._family() for text in function._reports()]
        return {key: sum(report[key] for report in reports) for key in TOTALS}

    def poll_error(self) -> None:
        """Raises, once, an error that a finished GPU kernel has met: an index out of range. So does the next call."""
        for function in self._family():
            function._poll_error()

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return load, (*self._recipe, None if self._is_built_in else self._digest())

    def __copy__(self) -> Function:
        return self  # it never changes, while its file may

    def __deepcopy__(self, memo: object) -> Function:
        return self

    def __repr__(self) -> str:
        return f"<cinn.Function {self._name()}>"

    def _record(self, arguments: Sequence[Any], named: Mapping[str, Any] | None) -> Any:
        """Is asked about a call that could not start. NotImplemented lets its error stand."""
        if "torch" not in sys.modules:
            return NotImplemented
        from ._pytorch import is_for_op

        return _as_op(self, arguments, named or {}) if is_for_op(arguments, named or {}) else NotImplemented

    def _family(self) -> list[Function]:
        return [self, *self._derived.values()]

    def _with_inputs(self, given: list[str]) -> Function:
        names = tuple(sorted(given))
        if names not in self._derived:
            function = self._derive(names)
            function._kind, function._ordinal, function._derived = self._kind, self._ordinal, {}
            function._replays = self._replays
            self._derived.setdefault(names, function)
        return self._derived[names]

    def _device_for(self, on_gpu: bool, ordinal: int) -> object:
        kind = self._kind or ("cuda" if on_gpu else "cpu")
        if self._ordinal is None:
            return open_device(kind, ordinal if kind in ("cuda", "sim") else 0, self._replays)
        if on_gpu and ordinal != self._ordinal:
            places = f"{kind}:{self._ordinal}, but its arrays are on {kind}:{ordinal}"
            raise InputError(f"{self._name()} was compiled for {places}")
        return open_device(kind, self._ordinal, self._replays)


def _as_op(function: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    from ._calls import as_op

    return as_op(function, arguments, named)


def _call(self: Function, /, *arguments: Any, **named: Any) -> Any:
    if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
        from ._calls import why_no_op

        if why_no_op(self, arguments, named) is None:  # any other call breaks the graph
            return _as_op(self, arguments, named)
    return _core.Function.__call__(self, *arguments, **named)


# Dynamo looks for a `__call__` in Python. Written in the class, it would also take the place of the one in C.
gc.get_referents(vars(Function))[0]["__call__"] = _call
Function.__module__ = "cinn"  # any assignment clears the type's cache of lookups


def describe(function: Function, name: str, data: bytes | None, options: dict[str, Any]) -> None:
    text = function._text()
    if text is None:
        path = None if data is not None else os.path.abspath(name)
        function._description = str(Description(None, path, os.urandom(8).hex(), options))
    else:
        function._description = str(Description(text, None, None, options | {"entry": function._name()}))
    function._parameters = function._kinds()
    function._defaults = function._default_values()
    function._draws = text is not None and "call_seed" in text
    ports = function.outputs
    is_declared = bool(ports) and all(port.type and port.dims is not None for port in ports)
    function._has_known_results = text is not None or is_declared
    loaded[function._description] = function


def parse_device(device: object) -> tuple[str | None, int | None]:
    if device is None or device == "auto":
        return None, None
    match = re.fullmatch(r"(cpu|ref|cuda|sim)(?::(\d{1,4}))?", str(device))
    if not match:
        raise InputError(f"no device is called {str(device)!r}: use cpu, cuda, cuda:N, sim or ref")
    return match[1], int(match[2]) if match[2] and match[1] in ("cuda", "sim") else None


def find_source(source: str | bytes | os.PathLike[str]) -> tuple[str, bytes | None]:
    """The name for messages, and the contents, unless they are in the file of that name."""
    if isinstance(source, bytes):
        return "<bytes>", source
    if not isinstance(source, str):
        return os.fsdecode(source), None
    if re.search(r"[{\n]|^\s*fn\s", source) and not os.path.isfile(source):
        return "<text>", source.encode()
    if source.isidentifier() and not os.path.isfile(source):
        names = sorted(name.removesuffix(".cinn") for name in os.listdir(LIBRARY))
        if source not in names:
            raise InputError(f"{source} is neither a file nor one of the built-in functions: {', '.join(names)}")
        return os.path.join(LIBRARY, f"{source}.cinn"), None
    return source, None


def load(
    source: str | bytes | os.PathLike[str],
    device: object,
    entry: str | None,
    types: Mapping[str, object],
    flags: tuple[bool, bool, bool, bool, bool],
    max_plans: int,
    tuning: str | os.PathLike[str] | None,
    digest: bytes | None = None,
) -> Function:
    """`digest` is a pickle's, of the bytes that its function was loaded from."""
    place = parse_device(device)
    if max_plans < 1:
        raise InputError(f"max_plans is {max_plans}, but must be at least 1")
    name, data = find_source(source)
    choices = tuple((parameter, type_name(chosen)) for parameter, chosen in types.items())
    record = None if tuning is None else os.fsencode(os.path.abspath(tuning))
    is_library = data is None and name.endswith(".so")
    function = Function(os.fsencode(name), data, is_library, entry, choices, *flags[:4], max_plans, record)
    if digest is not None and digest != function._digest():
        raise InputError(f"{name} or its external data has changed since the pickled function was loaded from it")
    function._kind, function._ordinal = place
    function._derived, function._replays = {}, any(flags[4:])
    function._is_built_in = isinstance(source, str) and data is None and name != source
    again = os.path.abspath(name) if data is None and not function._is_built_in else source
    function._recipe = (again, device, entry, dict(choices), flags, max_plans, record and os.fsdecode(record))
    options: dict[str, Any] = dict(
        zip(("strict", "exact", "batch_invariant", "tf32", "graph_replay"), flags, strict=False)
    )
    options |= {
        "entry": entry,
        "types": dict(choices),
        "device": place[0] and str(device),
        "tuning": function._recipe[-1],
    }
    options |= {"max_plans": max_plans != _MOST_PLANS and max_plans}
    describe(function, name, data, {key: value for key, value in options.items() if value})
    return function
