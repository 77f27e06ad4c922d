"""What differs between array libraries. The extension asks once for each type, and keeps the answers."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ._errors import InputError, UnsupportedError

# What NumPy, ml_dtypes, PyTorch and the array API standard call each type.
LONG_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
}
SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}
LEGACY_DEFAULT_STREAM = 1  # as DLPack writes it
FOR_TRACERS = "wrap the call in a torch.library.custom_op"
FOR_TRANSFORMS = f"{FOR_TRACERS} or a torch.autograd.Function"


def type_name(dtype: object) -> str:
    """cinn's name for a library's type, or for its name."""
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]
    return SHORT_NAMES.get(name, name)


class Maker(NamedTuple):
    """How to make a result.

    `make` takes (shape, strides, dtype) if `takes_strides`, else (shape, dtype) for NumPy and (shape, dtype, like) for
    the others. None leaves it to DLPack's C exchange API.
    """

    make: Callable[..., Any] | None
    dtype: object = None
    takes_strides: bool = False
    numpy_api: object = None


class Library:
    """Any library that has DLPack."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def current_stream(self, ordinal: int) -> int:
        return 0

    def lend(self, array: Any, on_gpu: bool, stream: int) -> object:
        """A DLPack capsule, whose data is ready for work on the stream."""
        order = {"stream": stream or LEGACY_DEFAULT_STREAM} if on_gpu else {}
        try:
            return array.__dlpack__(**order, max_version=(1, 0), copy=False)
        except TypeError:
            return array.__dlpack__(**order)

    def maker(self, dtype: str, on_gpu: bool, ordinal: int) -> Maker:
        if type(getattr(self.kind, "__dlpack_c_exchange_api__", None)).__name__ == "PyCapsule":
            return Maker(None)
        if hasattr(self.kind, "__array_namespace__"):
            return Maker(make_in_namespace, dtype)
        raise UnsupportedError(f"{self.kind.__name__} has no __array_namespace__ to make results: pass out= or like=")


def make_in_namespace(shape: tuple[int, ...], dtype: str, like: Any) -> Any:
    namespace = like.__array_namespace__()
    if not hasattr(namespace, LONG_NAMES[dtype]):
        raise UnsupportedError(f"a result is {dtype}, which {type(like).__name__} cannot hold")
    return namespace.empty(shape, dtype=getattr(namespace, LONG_NAMES[dtype]), device=like.device)


class Block:
    """A finished result in cinn's own memory."""

    def __init__(self, block: object, device: tuple[int, int]) -> None:
        self.block, self.device = block, device

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **ignored: object) -> object:
        from ._core import export

        return export(self.block, max_version is not None and max_version[0] >= 1)


def adopt(like: Any, block: object, dtype: str, device: tuple[int, int]) -> Any:
    result = like.__array_namespace__().from_dlpack(Block(block, device))
    made = type_name(getattr(result, "dtype", dtype))
    if made in LONG_NAMES and made != dtype:
        way_out = "cast it in the function, or in JAX set jax_enable_x64"
        raise UnsupportedError(f"a result is {dtype}, which {type(like).__name__} would narrow to {made}: {way_out}")
    return result


def numpy_dtype(dtype: str) -> object:
    numpy = importlib.import_module("numpy")
    if hasattr(numpy, LONG_NAMES[dtype]) or dtype == "bool":
        return numpy.dtype(LONG_NAMES[dtype])
    try:
        return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), LONG_NAMES[dtype]))
    except ImportError:
        raise UnsupportedError(f"a result is {dtype}, for which NumPy needs the package ml_dtypes") from None


def packed(array: Any) -> bytes:
    """Elements of four bits, two to a byte."""
    codes = array.reshape(-1).view("u1") & 15
    codes[: len(codes) - 1 : 2] |= codes[1::2] << 4
    return bytes(codes[::2].tobytes())


def spread(result: Any) -> None:
    """Undoes that in place, for a NumPy array of such elements."""
    if belongs(type(result), "numpy", "ndarray") and SHORT_NAMES.get(result.dtype.name) in ("i4", "u4", "f4e2m1"):
        codes = result.reshape(-1).view("u1")
        pairs = codes[: (len(codes) + 1) // 2].copy()
        codes[::2], codes[1::2] = pairs & 15, pairs[: len(codes) // 2] >> 4


class NumPy(Library):
    def type_name(self, array: Any, name: str) -> str:
        if array.dtype.name not in SHORT_NAMES or not array.dtype.isnative:
            raise UnsupportedError(f"{name} has the type {array.dtype}, which cinn lacks")
        return SHORT_NAMES[array.dtype.name]

    def maker(self, dtype: str, on_gpu: bool, ordinal: int) -> Maker:
        empty = sys.modules["numpy"].empty
        return Maker(empty, numpy_dtype(dtype), numpy_api=empty.__self__._ARRAY_API)


class CuPy(Library):
    def current_stream(self, ordinal: int) -> int:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(ordinal):
            return int(cupy.cuda.get_current_stream().ptr)

    def lend(self, array: Any, on_gpu: bool, stream: int) -> object:
        with array.device:
            return super().lend(array, on_gpu, stream)

    def maker(self, dtype: str, on_gpu: bool, ordinal: int) -> Maker:
        def make(shape: tuple[int, ...], dtype: object, like: Any) -> Any:
            with like.device:
                return sys.modules["cupy"].empty(shape, dtype)

        return Maker(make, numpy_dtype(dtype))


class PyTorch(Library):
    def current_stream(self, ordinal: int) -> int:
        return int(sys.modules["torch"].cuda.current_stream(ordinal).cuda_stream)

    def lend(self, array: Any, on_gpu: bool, stream: int) -> object:
        if not on_gpu:
            return super().lend(array.detach(), on_gpu, stream)
        with sys.modules["torch"].cuda.device(array.device):
            return super().lend(array.detach(), on_gpu, stream)

    def maker(self, dtype: str, on_gpu: bool, ordinal: int) -> Maker:
        # DLPack's allocator would give tensors that cannot be resized. Inductor's are plain ones, at a fifth of the
        # cost of torch.empty, but the one for CUDA knows only the current device.
        torch = sys.modules["torch"]
        guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        quick = getattr(guards, "_empty_strided_cuda" if on_gpu else "_empty_strided_cpu", None)
        device = torch.device("cuda", ordinal) if on_gpu else torch.device("cpu")

        def make(shape: tuple[int, ...], strides: tuple[int, ...], dtype: object) -> Any:
            return torch.empty_strided(shape, strides, dtype=dtype, device=device)

        is_quick = quick is not None and (not on_gpu or torch.cuda.device_count() == 1)
        if dtype in ("i4", "u4", "f4e2m1"):
            raise UnsupportedError(f"a result is {dtype}, which PyTorch cannot hold: bitcast it to u8")
        return Maker(quick if is_quick else make, getattr(torch, LONG_NAMES[dtype]), takes_strides=True)


class Description(NamedTuple):
    library: Library
    is_numpy: bool = False
    exchange: object = None
    is_negated: Callable[[Any], bool] | None = None
    note_written: Callable[[Any], None] | None = None  # only PyTorch has it
    has_streams: bool = False  # a current one, in whose order it frees memory; the exchange API implies that
    is_writable: int = -1  # 1 or 0, or -1 where only DLPack's flag can tell


def belongs(kind: type, module: str, *classes: str) -> bool:
    return any(issubclass(kind, getattr(sys.modules.get(module), name, ())) for name in classes)


def describe(kind: type, name: str) -> Description:
    if belongs(kind, "numpy.ma", "MaskedArray"):
        raise TypeError(f"{name} is a masked array, whose mask cinn would ignore")
    if belongs(kind, "numpy", "ndarray", "generic"):
        return Description(NumPy(kind), is_numpy=True)
    exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
    if belongs(kind, "torch", "Tensor"):
        torch = sys.modules["torch"]
        if getattr(kind, "__torch_dispatch__", None) is not torch.Tensor.__torch_dispatch__:
            cause = f"{name} is a {kind.__name__}, which redefines its ops"
            raise TypeError(f"{cause}: pass a plain tensor, or {FOR_TRACERS}")
        hooks = torch.Tensor.is_neg, torch.autograd.graph.increment_version
        return Description(PyTorch(kind), False, exchange, *hooks, has_streams=True, is_writable=1)
    if belongs(kind, "jax.core", "Tracer"):
        raise TypeError(
            f"{name} is being traced by JAX, which cannot see into cinn: wrap the call in jax.pure_callback"
        )
    if not hasattr(kind, "__dlpack__"):
        raise TypeError(f"{name} must be an array with __dlpack__, but is a {kind.__name__}")
    if belongs(kind, "cupy", "ndarray"):
        return Description(CuPy(kind), exchange=exchange, has_streams=True, is_writable=1)
    is_jax = kind.__module__.partition(".")[0] in ("jax", "jaxlib")
    return Description(Library(kind), exchange=exchange, is_writable=0 if is_jax else -1)


def numpy_type() -> object:
    """The kind of the results of a call that has no array."""
    return importlib.import_module("numpy").ndarray


def cannot_borrow(name: str, cause: BaseException) -> NoReturn:
    if not isinstance(cause, Exception):
        raise cause
    reason = str(cause).partition("\n")[0]
    if "torch" in sys.modules and sys.modules["torch"]._C._are_functorch_transforms_active():
        reason += f". Under a torch.func transform, {FOR_TRANSFORMS}"
    raise InputError(f"cannot use the memory of {name}: {reason}") from cause
