"""cinn as an execution provider of ONNX Runtime 1.24 and later."""

from __future__ import annotations

import os

from . import _core
from ._errors import UnsupportedError

__all__ = ["get_ep_name", "get_library_path"]


def get_ep_name() -> str:
    """The provider's name, as `onnxruntime.get_ep_devices()` gives it."""
    return "CinnExecutionProvider"


def get_library_path() -> str:
    """The plug-in's file, for `onnxruntime.register_execution_provider_library`."""
    path = os.path.join(os.path.dirname(_core.__file__), "lib", "libcinn_onnxruntime.so")
    if not os.path.exists(path):
        raise UnsupportedError("this cinn was built with CINN_BUILD_PROVIDER=OFF")
    return path
