"""Small array libraries that speak DLPack, in host memory or in a GPU's."""

import ctypes as c
import os
import types
from pathlib import Path

import numpy as np

HOST, CUDA = 1, 2
GLOBAL, RELAXED = 0, 2  # modes of capture
TABLE_NAME, TENSOR_NAME = b"dlpack_exchange_api", b"dltensor_versioned"  # a capsule does not own its name
CODES = {"i": 0, "u": 1, "f": 2, "b": 6}

SIMULATOR = str(Path(os.environ["CINN_TEST_BIN"]).parent / "lib" / "libcinnsim.so")
ON_CUDA = os.environ.get("CINN_TEST_DEVICE") == "cuda"
driver = c.CDLL(os.environ.get("CINN_CUDA_DRIVER", "libcuda.so.1") if ON_CUDA else SIMULATOR)


def cuda(name, *arguments):
    result = getattr(driver, name)(*(c.c_uint64(a) if isinstance(a, int) else a for a in arguments))
    assert result == 0, f"{name} gave {result}"


def cuda_new(name, *arguments):
    handle = c.c_uint64()
    cuda(name, c.byref(handle), *arguments)
    return handle.value


cuda("cuInit", 0)
cuda("cuCtxSetCurrent", cuda_new("cuDevicePrimaryCtxRetain", 0))


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_uint64),
        ("kind", c.c_int32),
        ("ordinal", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


Callback = c.CFUNCTYPE(None, c.c_void_p)


class Managed(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("release", Callback),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    )


loans = {}  # by the address of each Managed that has not been released
end_loan = Callback(lambda address: loans.pop(address) and None)
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
open_capsule = c.PYFUNCTYPE(c.c_void_p, c.c_void_p, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
drop_capsule = Callback(lambda capsule: end_loan(open_capsule(capsule, TENSOR_NAME)))


class GpuArray:
    """Has only `__dlpack__`. Its data starts after an offset."""

    OFFSET = 16

    def __init__(self, shape, dtype, *, read_only=False, device=(CUDA, 0)):
        self.shape, self.dtype, self.read_only, self.device = tuple(shape), np.dtype(dtype), read_only, device
        self.size = int(np.prod(shape)) * self.dtype.itemsize
        self.address = cuda_new("cuMemAlloc_v2", self.OFFSET + self.size)
        self.streams = []  # that borrowers have named

    @classmethod
    def of(cls, values, **options):
        values = np.ascontiguousarray(values)
        array = cls(values.shape, values.dtype, **options)
        array.put(values)
        return array

    def put(self, values):
        cuda("cuMemcpyHtoD_v2", self.address + self.OFFSET, values.ctypes.data, self.size)
        cuda("cuCtxSynchronize")  # the tests' streams do not wait for the default one

    def get(self):
        values = np.empty(self.shape, self.dtype)
        cuda("cuCtxSynchronize")
        cuda("cuMemcpyDtoH_v2", values.ctypes.data, self.address + self.OFFSET, self.size)
        return values

    def share(self):
        shape = (c.c_int64 * len(self.shape))(*self.shape)
        code, bits = CODES[self.dtype.kind], 8 * self.dtype.itemsize
        tensor = Tensor(self.address, *self.device, len(shape), code, bits, 1, shape, None, self.OFFSET)
        managed = Managed((1, 0), None, end_loan, self.read_only, tensor)
        loans[c.addressof(managed)] = (self, managed, shape)
        return c.addressof(managed)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        self.streams.append(stream)
        return new_capsule(self.share(), TENSOR_NAME, c.cast(drop_capsule, c.c_void_p))


class StandardArray(GpuArray):
    """Follows the array API standard."""

    def __array_namespace__(self):
        return types.SimpleNamespace(
            float32=np.float32, empty=lambda shape, dtype, device: StandardArray(shape, dtype, device=device)
        )


class ExchangedArray(GpuArray):
    """Has DLPack's C exchange API and a current stream, as PyTorch does."""

    stream = 0
    made = ()  # the type of each array that its allocator has made


@c.CFUNCTYPE(c.c_int, c.POINTER(Tensor), c.POINTER(c.c_void_p), c.c_void_p, c.c_void_p)
def allocate(prototype, made, state, fail):
    wanted = prototype[0]
    letter = next(letter for letter, code in CODES.items() if code == wanted.code)
    mode = c.c_int(RELAXED)  # as PyTorch's allocator does, so that it may grow during a capture
    cuda("cuThreadExchangeStreamCaptureMode", c.byref(mode))
    array = ExchangedArray(wanted.shape[: wanted.ndim], f"{letter}{wanted.bits // 8}")
    cuda("cuThreadExchangeStreamCaptureMode", c.byref(mode))
    ExchangedArray.made += (array.dtype.name,)
    made[0] = array.share()
    return 0


@c.CFUNCTYPE(c.c_int, c.py_object, c.POINTER(c.c_void_p))
def share(array, shared):
    shared[0] = array.share()
    return 0


@c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(c.c_void_p))
def wrap(managed, result):
    array = loans.pop(managed)[0]
    c.pythonapi.Py_IncRef(c.py_object(array))
    result[0] = id(array)
    return 0


@c.CFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))
def current_stream(kind, ordinal, stream):
    stream[0] = ExchangedArray.stream
    return 0


VERSION = 1 | 3 << 32
table = (c.c_void_p * 7)(VERSION, None, *(c.cast(f, c.c_void_p) for f in (allocate, share, wrap, None, current_stream)))
ExchangedArray.__dlpack_c_exchange_api__ = new_capsule(table, TABLE_NAME, None)


class OldHostArray:
    """Has DLPack from before 1.0."""

    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return HOST, 0

    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


class ImmutableArray(OldHostArray):
    """As JAX's: no flag says that it is immutable, and 64-bit types are narrowed."""

    def __init__(self, values):
        super().__init__(values.astype({"int64": "i4", "float64": "f4"}.get(values.dtype.name, values.dtype)))
        self.dtype = self.values.dtype

    def __dlpack__(self, **ignored):
        return self.values.__dlpack__()

    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=lambda block: ImmutableArray(np.from_dlpack(block)))
