"""Inspects what `torch.compile(backend="cinn")` has done. Compiling itself needs no import."""

from __future__ import annotations

from . import _custom_op  # noqa: F401 (a saved program needs the op)
from ._torch.report import Explanation, recent

__all__ = ["explain"]


def explain() -> Explanation:
    """The graphs compiled since `torch.compiler.reset()`, up to the last 1,000.

    Printed, it lists the ops that were left to PyTorch, each with the reason and the line of Python that it came from.
    """
    return Explanation(recent)
