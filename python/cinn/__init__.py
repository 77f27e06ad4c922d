"""Compiles tensor functions with symbolic dims to fused kernels, and calls them on NumPy, PyTorch or DLPack arrays."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _threads  # noqa: F401 (it watches for forks from now on)
from ._errors import (
    DeviceError,
    Error,
    InputError,
    InternalError,
    OutOfMemoryError,
    UnsupportedError,
    WouldCompileError,
)

if TYPE_CHECKING:
    from ._function import Function

    __version__: str

__all__ = [
    "DeviceError",
    "Error",
    "Function",
    "InputError",
    "InternalError",
    "OutOfMemoryError",
    "UnsupportedError",
    "WouldCompileError",
    "compile",
]
_MOST_PLANS = 64


def compile(
    source: str | bytes | os.PathLike[str],
    device: object = None,
    *,
    entry: str | None = None,
    types: Mapping[str, object] | None = None,
    strict: bool = False,
    exact: bool = False,
    batch_invariant: bool = False,
    tf32: bool = False,
    graph_replay: bool = False,
    max_plans: int = _MOST_PLANS,
    tuning: str | os.PathLike[str] | None = None,
) -> Function:
    """Parses a function. Its kernels are compiled when a call first needs them.

    Args:
        source: The text form, the path of a .cinn or ONNX file, such a file's bytes, a built-in function's name, or
            the path of a .so file from `cinnc build`, whose code is trusted.
        device: "cpu", "cuda", "cuda:1", "sim" or "ref". By default each call runs where its arrays are.
        entry: The function to compile. By default `main`, else the last.
        types: Type parameters, such as {"T": "bf16"}. Those left out come from each call's arrays.
        strict: Refuse a call that would need a plan for its shape alone, or would run unfused.
        exact: Round after every op, and contract no multiply-add.
        batch_invariant: The order of a reduction depends only on the reduced length.
        tf32: Let a GPU's tensor cores round the f32 operands of matrix products to TF32.
        graph_replay: On a GPU, replay the launches of a shape that comes back as CUDA graphs.
        max_plans: Calls that need more plans than this run unfused.
        tuning: A record that `cinnbench --tune` wrote.
    """
    from ._function import load

    flags = strict, exact, batch_invariant, tf32, graph_replay
    return load(source, device, entry, types or {}, flags, max_plans, tuning)


if not TYPE_CHECKING:
    # The library loads at its first use. By then PyTorch is in, whatever the order of imports, and the two share one
    # pool of OpenMP threads.
    def __getattr__(name: str) -> Any:
        if name == "Function":
            from ._function import Function

            return Function
        if name == "__version__":
            from ._core import version

            return version
        raise AttributeError(f"module 'cinn' has no attribute {name!r}")
