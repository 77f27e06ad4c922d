"""As much of cinn's C API as the benchmark needs, over PyTorch tensors."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch
from structures import (
    TO_DEVICE,
    TO_HOST,
    CinnError,
    DataType,
    DeviceInfo,
    InputExample,
    InputInfo,
    LoadOptions,
    SymbolValue,
    TensorType,
    TensorView,
    TypeChoice,
)
from torch import Tensor

TYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
}


class Device:
    """The library, with one device open."""

    def __init__(self, library: Path, kind: str) -> None:
        self.api = ctypes.CDLL(str(library))
        for name in ("cinn_last_error", "cinn_version", "cinn_dtype_name"):
            getattr(self.api, name).restype = c_char_p
        self.api.cinn_device_describe.restype = POINTER(DeviceInfo)
        self.api.cinn_module_input.restype = POINTER(InputInfo)
        self.handle = c_void_p()
        self.check(self.api.cinn_device_open(kind.encode(), None, byref(self.handle)))
        self.info = self.api.cinn_device_describe(self.handle).contents

    def check(self, status: int) -> None:
        if status:
            raise CinnError(self.api.cinn_last_error().decode(errors="replace"))

    def data_type(self, dtype: torch.dtype) -> DataType:
        name, result = next(name for name, known in TYPES.items() if known == dtype), DataType()
        self.check(self.api.cinn_dtype_parse(name.encode(), byref(result)))
        return result

    def torch_type(self, of: TensorType) -> tuple[list[int], torch.dtype]:
        return list(of.shape[: of.ndim]), TYPES[self.api.cinn_dtype_name(of.dtype).decode()]

    def views(self, types: Sequence[tuple[Sequence[int], torch.dtype]]) -> Any:
        """Row-major tensors whose `data` is still to be set."""
        views = (TensorView * len(types))()
        for view, (shape, dtype) in zip(views, types, strict=True):
            view.device, view.ndim, view.dtype = self.info.memory, len(shape), self.data_type(dtype)
            view.shape = (c_int64 * len(shape))(*shape)
        return views

    def compiler(self) -> dict[str, str]:
        text = c_char_p()
        self.check(self.api.cinn_doctor(byref(text)))
        report = json.loads(text.value or b"{}")
        self.api.cinn_free(text)
        return {"cinn": report["version"], "llvm": report["llvm"], "nvrtc": report["nvrtc"].get("version", "")}


class Kernel:
    """A .cinn file compiled for one type. It lasts as long as the process."""

    def __init__(self, device: Device, path: Path, dtype: torch.dtype) -> None:
        self.device, self.api = device, device.api
        self.module, self.function = c_void_p(), c_void_p()
        choice = TypeChoice(b"T", device.data_type(dtype))
        options = LoadOptions(ctypes.sizeof(LoadOptions), None, ctypes.pointer(choice), 1)
        device.check(self.api.cinn_module_load(bytes(path), byref(options), byref(self.module)))
        device.check(self.api.cinn_compile(self.module, device.handle, None, byref(self.function)))
        count = self.api.cinn_module_input_count(self.module)
        self.input_names = [self.api.cinn_module_input(self.module, i).contents.name.decode() for i in range(count)]

    def examples(self, dims: dict[str, int]) -> list[InputExample]:
        symbols = (SymbolValue * len(dims))(*(SymbolValue(name.encode(), size) for name, size in dims.items()))
        examples = (InputExample * len(self.input_names))()
        self.device.check(self.api.cinn_module_example(self.module, symbols, len(dims), examples))
        return list(examples)


class Call:
    """A kernel at one shape. As PyTorch does, each call allocates its outputs."""

    def __init__(self, kernel: Kernel, like: Sequence[Tensor]) -> None:
        self.kernel, self.device, self.api = kernel, kernel.device, kernel.api
        self.inputs = self.device.views([(tensor.shape, tensor.dtype) for tensor in like])
        for view, tensor in zip(self.inputs, like, strict=True):
            view.data = tensor.data_ptr()
        types, count = (TensorType * 16)(), c_int()
        self.device.check(self.api.cinn_output_types(kernel.function, self.inputs, len(like), types, 16, byref(count)))
        self.output_types = [self.device.torch_type(each) for each in types[: count.value]]
        self.outputs = self.device.views(self.output_types)
        self.views = [*self.inputs, *self.outputs]

    def launch(self, addresses: Sequence[int | None]) -> None:
        for view, address in zip(self.views, addresses, strict=True):
            view.data = address
        function = self.kernel.function
        self.device.check(
            self.api.cinn_call(function, self.inputs, len(self.inputs), self.outputs, len(self.outputs), None)
        )

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        where = inputs[0].device
        outputs = [torch.empty(shape, dtype=dtype, device=where) for shape, dtype in self.output_types]
        self.launch([tensor.data_ptr() for tensor in (*inputs, *outputs)])
        return outputs

    def through_copies(self, *inputs: Tensor) -> list[Tensor]:
        """For a device whose memory PyTorch cannot use: the simulator."""
        outputs = [torch.empty(shape, dtype=dtype) for shape, dtype in self.output_types]
        tensors, handle, check = [*inputs, *outputs], self.device.handle, self.device.check
        memory = [c_void_p() for _ in tensors]
        try:
            for index, (tensor, block) in enumerate(zip(tensors, memory, strict=True)):
                size, host = c_size_t(tensor.nbytes), c_void_p(tensor.data_ptr())
                check(self.api.cinn_device_allocate(handle, size, byref(block)))
                if index < len(inputs):
                    check(self.api.cinn_device_copy(handle, TO_DEVICE, block, host, size, None))
            self.launch([block.value for block in memory])
            check(self.api.cinn_synchronize(self.kernel.function, None))
            for tensor, block in zip(outputs, memory[len(inputs) :], strict=True):
                size, host = c_size_t(tensor.nbytes), c_void_p(tensor.data_ptr())
                check(self.api.cinn_device_copy(handle, TO_HOST, host, block, size, None))
        finally:
            for block in memory:
                self.api.cinn_device_free(handle, block)
        return outputs
