"""Calling the library on NumPy arrays that end where memory does, so that a stray access stops the test."""

import ctypes
import json
import mmap
import os
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest

BIN = Path(os.environ.get("CINN_TEST_BIN", Path(__file__).parents[2] / "build/bin")).resolve()
API = ctypes.CDLL(str(BIN.parent / "lib/libcinn.so"))
API.cinn_last_error.restype = c_char_p
CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
MARGIN = 0xA5

at_every_level = pytest.mark.parametrize("level", ["native", "x86-64-v3", "x86-64"], indirect=True)


def structure(**fields):
    return type("structure", (Structure,), {"_fields_": list(fields.items())})


DataType = structure(code=ctypes.c_uint8, bits=ctypes.c_uint8, lanes=ctypes.c_uint16)
Tensor = structure(
    data=c_void_p, device=c_int32 * 2, ndim=c_int32, dtype=DataType, shape=POINTER(c_int64), rest=c_int64 * 2
)
TensorType = structure(dtype=DataType, ndim=c_int32, shape=c_int64 * 16)
DeviceOptions = structure(size=c_size_t, ordinal=c_int, driver=c_char_p, threads=c_int64)
CompileOptions = structure(size=c_size_t, ladder=c_int * 2, strict=c_bool, exact=c_bool, batch_invariant=c_bool)
CallOptions = structure(size=c_size_t, stream=c_void_p, report=POINTER(c_char_p))


def check(status):
    if status:
        raise RuntimeError(API.cinn_last_error().decode())


class Fenced:
    """An array that ends `gap` elements before a page that cannot be touched. The bytes around it are marked."""

    def __init__(self, shape, dtype, gap=0):
        size, page = int(np.prod(shape)) * dtype.itemsize, mmap.PAGESIZE
        room = (size + gap * dtype.itemsize) // page * page + page
        whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        for fence in (0, page + room):
            assert ctypes.CDLL(None).mprotect(c_void_p(whole.ctypes.data + fence), c_size_t(page), 0) == 0
        inside, end = whole[page : page + room], room - gap * dtype.itemsize
        inside[:] = MARGIN
        self.array = inside[end - size : end].view(dtype).reshape(shape)
        self.margins = inside[: end - size], inside[end:]

    def tensor(self):
        dtype, shape = self.array.dtype, self.array.shape
        data_type = DataType(CODES[dtype.kind], 8 * dtype.itemsize, 1)
        return Tensor(self.array.ctypes.data, (1, 0), len(shape), data_type, (c_int64 * len(shape))(*shape))


class Function:
    def __init__(self, text, device="cpu", threads=1, **options):
        self.device, self.module, self.function = c_void_p(), c_void_p(), c_void_p()
        settings = DeviceOptions(ctypes.sizeof(DeviceOptions), threads=threads)
        check(API.cinn_device_open(device.encode(), byref(settings), byref(self.device)))
        check(API.cinn_module_load_memory(b"test.cinn", text.encode(), c_size_t(len(text)), None, byref(self.module)))
        settings = CompileOptions(ctypes.sizeof(CompileOptions), strict=True, **options)
        check(API.cinn_compile(self.module, self.device, byref(settings), byref(self.function)))

    def __del__(self):
        API.cinn_function_release(self.function)
        API.cinn_module_release(self.module)
        API.cinn_device_release(self.device)

    def __call__(self, *arrays, gap=0):
        """The outputs. `self.choices` then tells how they were computed."""
        given = [Fenced(array.shape, array.dtype) for array in arrays]
        for place, array in zip(given, arrays, strict=True):
            place.array[...] = array
        inputs, types, count = (Tensor * len(given))(*(each.tensor() for each in given)), (TensorType * 64)(), c_int()
        check(API.cinn_output_types(self.function, inputs, len(inputs), types, len(types), byref(count)))
        kinds = {code: kind for kind, code in CODES.items()}
        made = [
            Fenced(each.shape[: each.ndim], np.dtype(f"{kinds[each.dtype.code]}{each.dtype.bits // 8}"), gap)
            for each in types[: count.value]
        ]
        outputs, report = (Tensor * len(made))(*(each.tensor() for each in made)), c_char_p()
        options = CallOptions(ctypes.sizeof(CallOptions), None, ctypes.pointer(report))
        check(API.cinn_call(self.function, inputs, len(inputs), outputs, len(outputs), byref(options)))
        self.choices = json.loads(report.value)["choices"]
        API.cinn_free(report)
        check(API.cinn_synchronize(self.function, None))
        assert all((margin == MARGIN).all() for each in made for margin in each.margins)
        return [each.array for each in made]
