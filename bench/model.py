"""An ONNX model run by cinn's C API, over NumPy arrays. It loads no other large library, so memory can be compared."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from structures import TO_DEVICE, TO_HOST, CinnError, DataType, DeviceInfo, InputInfo, TensorType, TensorView

LIBRARY = Path(__file__).resolve().parents[1] / "build/lib/libcinn.so"
KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
HOST_MEMORY, MOST_OUTPUTS = 1, 256

Array = NDArray[Any]


class Model:
    """It lasts as long as the process."""

    def __init__(self, library: Path, path: Path, device: str) -> None:
        api = self.api = ctypes.CDLL(str(library))
        api.cinn_last_error.restype = c_char_p
        api.cinn_device_describe.restype = POINTER(DeviceInfo)
        api.cinn_module_input.restype = POINTER(InputInfo)
        module, self.device, self.function = c_void_p(), c_void_p(), c_void_p()
        self.check(api.cinn_device_open(device.encode(), None, byref(self.device)))
        self.check(api.cinn_module_load(bytes(path), None, byref(module)))
        self.check(api.cinn_compile(module, self.device, None, byref(self.function)))
        self.memory = api.cinn_device_describe(self.device).contents.memory
        count = api.cinn_module_input_count(module)
        self.input_names = [api.cinn_module_input(module, i).contents.name.decode() for i in range(count)]
        self.types = (TensorType * MOST_OUTPUTS)()

    def check(self, status: int) -> None:
        if status:
            raise CinnError(self.api.cinn_last_error().decode(errors="replace"))

    def report(self) -> dict[str, Any]:
        text = c_char_p()
        self.check(self.api.cinn_function_report(self.function, byref(text)))
        report: dict[str, Any] = json.loads(text.value or b"{}")
        self.api.cinn_free(text)
        return report

    def views(self, arrays: list[Array], blocks: list[c_void_p], upload: bool) -> Any:
        """Adds to `blocks` what it allocates on a device with memory of its own."""
        views = (TensorView * len(arrays))()
        for view, array in zip(views, arrays, strict=True):
            code = next(code for code, kind in KINDS.items() if kind == array.dtype.kind)
            view.data, view.device, view.ndim = array.ctypes.data, self.memory, array.ndim
            view.dtype, view.shape = DataType(code, 8 * array.itemsize, 1), (c_int64 * array.ndim)(*array.shape)
            if self.memory.kind == HOST_MEMORY:
                continue
            blocks.append(block := c_void_p())
            self.check(self.api.cinn_device_allocate(self.device, c_size_t(array.nbytes), byref(block)))
            if upload:
                self.copy(TO_DEVICE, block.value, view.data, array.nbytes)
            view.data = block.value
        return views

    def copy(self, direction: int, to: int | None, source: int | None, size: int) -> None:
        ends = c_void_p(to), c_void_p(source)
        self.check(self.api.cinn_device_copy(self.device, direction, *ends, c_size_t(size), None))

    def __call__(self, feeds: Mapping[str, Array]) -> list[Array]:
        arrays = [np.require(feeds[name], requirements="C") for name in self.input_names]
        blocks: list[c_void_p] = []
        try:
            inputs, count = self.views(arrays, blocks, True), c_int()
            arguments = self.function, inputs, len(inputs)
            self.check(self.api.cinn_output_types(*arguments, self.types, MOST_OUTPUTS, byref(count)))
            results = [
                np.empty(each.shape[: each.ndim], f"{KINDS[each.dtype.code]}{each.dtype.bits // 8}")
                for each in self.types[: count.value]
            ]
            outputs = self.views(results, blocks, False)
            self.check(self.api.cinn_call(*arguments, outputs, len(outputs), None))
            self.check(self.api.cinn_synchronize(self.function, None))
            for view, result in zip(outputs, results, strict=True):
                if blocks:
                    self.copy(TO_HOST, result.ctypes.data, view.data, result.nbytes)
            return results
        finally:
            for block in blocks:
                self.api.cinn_device_free(self.device, block)
