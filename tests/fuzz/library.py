"""Calling the library in this process, on arguments of any layout whose surroundings are watched."""

import ctypes
import functools
import json
import mmap
import os
import random
import tempfile
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from bounds import STORAGE

BIN = Path(os.environ.get("CINN_TEST_BIN", Path(__file__).parents[2] / "build/bin")).resolve()
RUNGS = {None: 0, "static": 3, "unfused": 4}
VIEWS = {None: 0, "offset": 0, "rows": 1, "any": 2}
CARDS = {"sm_75": "T4", "sm_80": "A100", "sm_90": "H100", "sm_100": "B200"}
HOST, CUDA, TO_DEVICE, TO_HOST = 1, 2, 0, 1
MARK = 0xA5
ROOM = 1 << 28


class Finding(Exception):
    """Its first word is its kind."""


def structure(**fields):
    return type("structure", (Structure,), {"_fields_": list(fields.items())})


def options(of, **fields):
    return byref(of(ctypes.sizeof(of), **fields))


Sizes = POINTER(c_int64)
DataType = structure(code=ctypes.c_uint8, bits=ctypes.c_uint8, lanes=ctypes.c_uint16)
Tensor = structure(
    data=c_void_p, device=c_int32 * 2, ndim=c_int32, dtype=DataType, shape=Sizes, strides=Sizes, offset=c_int64
)
TensorType = structure(dtype=DataType, ndim=c_int32, shape=c_int64 * 16)
DeviceOptions = structure(size=c_size_t, ordinal=c_int, driver=c_char_p, threads=c_int64)
LoadOptions = structure(size=c_size_t, entry=c_char_p, types=c_void_p, type_count=c_int, is_library=c_bool)
CompileOptions = structure(
    size=c_size_t,
    rung=c_int,
    max_plans=c_int,
    strict=c_bool,
    exact=c_bool,
    batch_invariant=c_bool,
    no_cache=c_bool,
    unset=c_void_p * 5,
    tf32=c_bool,
    tuning=c_char_p,
)
CallOptions = structure(size=c_size_t, stream=c_void_p, report=POINTER(c_char_p))
BuildOptions = structure(
    size=c_size_t, device=c_char_p, architectures=c_char_p, dims=c_void_p, count=c_int, views=c_int, compile=c_void_p
)


@functools.cache
def api():
    library = ctypes.CDLL(str(BIN.parent / "lib/libcinn.so"))
    library.cinn_last_error.restype = library.cinn_dtype_name.restype = c_char_p
    return library


def check(status):
    if status:
        kind = {1: "refusal", 2: "unsupported", 4: "fault"}.get(status, "error")
        detail = ctypes.create_string_buffer(500)
        if kind == "fault":
            ctypes.CDLL(str(BIN.parent / "lib/libcinnsim.so")).cinnsim_get_fault(detail, c_size_t(len(detail)))
        raise Finding(f"{kind} {(api().cinn_last_error() + b' ' + detail.value).decode(errors='replace')}")


def taken(text):
    value = text.value.decode()
    api().cinn_free(text)
    return value


@functools.cache
def fenced(_slot):
    """Memory between two pages that cannot be touched."""
    whole = np.frombuffer(mmap.mmap(-1, ROOM + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    for fence in (0, mmap.PAGESIZE + ROOM):
        assert ctypes.CDLL(None).mprotect(c_void_p(whole.ctypes.data + fence), c_size_t(mmap.PAGESIZE), 0) == 0
    return whole[mmap.PAGESIZE : -mmap.PAGESIZE]


def strides_for(shape, views, chance, repeated):
    order, strides, stride = list(range(len(shape))), [0] * len(shape), 1
    if views == "any" and chance.random() < 0.5:
        chance.shuffle(order)
    for axis in reversed(order):
        is_free = views == "any" or (views == "rows" and axis < len(shape) - 1)
        if is_free and chance.random() < 0.4:
            stride = chance.choice([stride + 1, stride * 2, -(-stride // 8) * 8 + 8 * (stride > 8)])
        strides[axis] = 0 if is_free and repeated[axis] else -stride if is_free and chance.random() < 0.15 else stride
        stride *= max(shape[axis], 1)
    return strides


class Argument:
    """A tensor within a block of marked bytes, which begins or ends at a fence."""

    def __init__(self, slot, dtype, shape, call, data=None, is_written=True):
        chance, width = random.Random(f"{call['data']} {slot}"), STORAGE[dtype].itemsize
        views = call.get("views") if chance.random() < 0.7 else None
        repeated = [not is_written and stride == 0 for stride in data.strides] if data is not None else [0] * len(shape)
        strides = strides_for(shape, views, chance, repeated)
        reach = [stride * (size - 1) * all(shape) for stride, size in zip(strides, shape, strict=True)]
        lead = chance.choice([0, 1, 1, 2, 3, 4, 5]) if views else 0
        self.start = (lead - sum(each for each in reach if each < 0)) * width
        size = self.start + (sum(each for each in reach if each > 0) + all(shape)) * width
        at_end, margin = chance.random() < 0.7, 64 * is_written
        self.block = fenced(slot)[ROOM - size - margin :] if at_end else fenced(slot)[: size + margin]
        self.start += margin * at_end
        self.block[:] = MARK
        bits = np.dtype(f"u{width}")
        self.bits = np.ndarray(shape, bits, self.block, self.start, [width * each for each in strides])
        self.array, self.is_written, self.memory = self.bits.view(STORAGE[dtype]), is_written, c_void_p()
        if data is not None:
            self.array[...] = data
        self.before = self.block.copy()
        self.tensor = Tensor((self.block.ctypes.data + self.start) * all(shape), (HOST, 0), len(shape))
        self.tensor.shape = (c_int64 * len(shape))(*shape)
        self.tensor.strides = (c_int64 * len(shape))(*strides) if views else None
        check(api().cinn_dtype_parse(dtype.encode(), byref(self.tensor, Tensor.dtype.offset)))

    def upload(self, device):
        size = c_size_t(self.block.size)
        check(api().cinn_device_allocate(device, size, byref(self.memory)))
        check(api().cinn_device_copy(device, TO_DEVICE, self.memory, c_void_p(self.block.ctypes.data), size, None))
        self.tensor.data, self.tensor.device[0] = self.tensor.data and self.memory.value + self.start, CUDA

    def download(self, device):
        size = c_size_t(self.block.size)
        check(api().cinn_device_copy(device, TO_HOST, c_void_p(self.block.ctypes.data), self.memory, size, None))
        check(api().cinn_device_free(device, self.memory))

    def result(self):
        """Its contents, once it is clear that nothing else was written."""
        array = self.array.copy()
        if self.is_written:
            self.bits[...] = np.ndarray(self.bits.shape, self.bits.dtype, self.before, self.start, self.bits.strides)
        if not np.array_equal(self.block, self.before):
            raise Finding("overwrite of an input, or of memory beside an output")
        return array


def tuning_record(settings):
    """One that gives small products the choices of large ones, or keeps them from cuBLAS, as the settings say."""
    architecture = settings.get("arch", "sm_90")
    knobs = [f"{name} {value}" for name, value in [("own_products", 4), ("large_tiles", 1)] if name in settings]
    lines = [
        "cinn-tuning 1",
        f"device {architecture} cinn simulator ({CARDS[architecture]})",
        "function case.cinn:main",
    ]
    path = Path(scratch().name, "tuning")
    path.write_text("\n".join([*lines, *knobs, "end"]))
    return str(path)


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


ON_X86, HAS_AVX512 = os.uname().machine == "x86_64", "avx512vl" in Path("/proc/cpuinfo").read_text()


def level(settings):
    """Cases name levels of x86-64. AArch64 has one below its native one."""
    name = settings.get("cpu", "native")
    if name == "x86-64-v4" and not HAS_AVX512:
        return "native"
    return name if name == "native" or ON_X86 else "generic"


def built_levels(settings):
    """AVX-512 is compiled even where it cannot run."""
    return f"x86-64{'' if settings.get('cpu') == 'x86-64' else '-v3'},x86-64-v4" if ON_X86 else "generic"


class Function:
    """A case's function, compiled with `settings`."""

    def __init__(self, case, settings):
        self.case, self.on_gpu = case, settings["device"] == "sim"
        self.device, self.module, self.function, self.folder = c_void_p(), c_void_p(), c_void_p(), None
        os.environ.update(CINN_CPU=level(settings), CINN_SIM_ARCH=settings.get("arch", "sm_90"))
        opening = options(DeviceOptions, threads=settings.get("threads", 1))
        check(api().cinn_device_open(settings["device"].encode(), opening, byref(self.device)))
        text = case.source().encode()
        check(api().cinn_module_load_memory(b"case.cinn", text, c_size_t(len(text)), None, byref(self.module)))
        flags = {name: name in settings for name in ("exact", "batch_invariant")}
        if self.on_gpu:
            flags["tuning"] = tuning_record(settings).encode()
        compiling = options(CompileOptions, rung=RUNGS[settings.get("rung")], no_cache=True, **flags)
        if "built" in settings:
            self.build(settings, compiling)
            compiling = None
        check(api().cinn_compile(self.module, self.device, compiling, byref(self.function)))

    def build(self, settings, compiling):
        self.folder = tempfile.TemporaryDirectory()
        target = settings.get("arch", "sm_90") if self.on_gpu else built_levels(settings)
        building = options(
            BuildOptions,
            device=b"cuda" if self.on_gpu else b"cpu",
            architectures=target.encode(),
            views=max(VIEWS[call.get("views")] for call in self.case.calls),
            compile=ctypes.cast(compiling, c_void_p),
        )
        check(api().cinn_build(byref(self.module), 1, self.folder.name.encode(), b"built", building, None))
        api().cinn_module_release(self.module)
        path = f"{self.folder.name}/libbuilt.so".encode()
        check(api().cinn_module_load(path, options(LoadOptions, is_library=True), byref(self.module)))

    def release(self):
        api().cinn_function_release(self.function)
        api().cinn_module_release(self.module)
        api().cinn_device_release(self.device)
        if self.folder:
            self.folder.cleanup()

    def graph(self):
        text = c_char_p()
        check(api().cinn_emit(self.function, b"ir", None, 0, None, byref(text), None))
        return taken(text)

    def __call__(self, call, contents):
        """The outputs, then the `inout` parameters; and the call's report."""
        parameters, library = self.case.parameters, api()
        given = [
            Argument(slot, each.dtype, data.shape, call if "[" in each.type else {"data": 0}, data, each.inout)
            for slot, (each, data) in enumerate(zip(parameters, contents, strict=True))
        ]
        moved = [each for each, parameter in zip(given, parameters, strict=True) if "[" in parameter.type]
        for each in moved * self.on_gpu:
            each.upload(self.device)
        inputs, types, count = (Tensor * len(given))(*(each.tensor for each in given)), (TensorType * 64)(), c_int()
        check(library.cinn_output_types(self.function, inputs, len(inputs), types, len(types), byref(count)))
        made = [
            Argument(len(given) + slot, library.cinn_dtype_name(each.dtype).decode(), each.shape[: each.ndim], call)
            for slot, each in enumerate(types[: count.value])
        ]
        for each in made * self.on_gpu:
            each.upload(self.device)
        outputs, report = (Tensor * len(made))(*(each.tensor for each in made)), c_char_p()
        calling = options(CallOptions, report=ctypes.pointer(report))
        check(library.cinn_call(self.function, inputs, len(inputs), outputs, len(outputs), calling))
        check(library.cinn_synchronize(self.function, None))
        for each in (moved + made) * self.on_gpu:
            each.download(self.device)
        results = [(each.result(), each.is_written) for each in made + given]
        return [array for array, is_written in results if is_written], json.loads(taken(report))
