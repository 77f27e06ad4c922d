"""Runs a product's PTX on the simulator, through the driver API alone, and checks it against NumPy."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np

BUILD = Path(os.environ["CINN_TEST_BUILD"])
TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
driver = ctypes.CDLL(str(BUILD / "lib/libcinnsim.so"))


class Fault(Exception):
    pass


class Totals(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in re.findall(
            r"uint64_t (\w+);",
            (Path(__file__).parents[2] / "src/sim/cinnsim.h").read_text().split("cinnsim_totals")[1],
        )
    )


def call(name, *arguments):
    if status := getattr(driver, name)(*arguments):
        message = ctypes.create_string_buffer(2048)
        driver.cinnsim_get_fault(message, ctypes.c_size_t(len(message)))
        raise Fault(f"{name} gave {status}: {message.value.decode()}")


def create(name, kind, *arguments):
    made = kind()
    call(name, ctypes.byref(made), *arguments)
    return made


@contextlib.contextmanager
def device(architecture):
    os.environ["CINN_SIM_ARCH"] = f"sm_{architecture}"
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", ctypes.c_void_p, 0))
    driver.cinnsim_reset_counts()
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", None)
        call("cuDevicePrimaryCtxRelease_v2", 0)


def upload(array, by_columns):
    data = array.tobytes("F" if by_columns else "C")
    address = create("cuMemAlloc_v2", ctypes.c_uint64, ctypes.c_size_t(len(data)))
    call("cuMemcpyHtoD_v2", address, data, ctypes.c_size_t(len(data)))
    return address


def multiply(ptx, product, a, b, threads, shared_bytes, unused_pointers=0):
    """What `matmul(a, b, c, m, n, k)` leaves in `c` with a block for each tile, and the simulator's counts."""
    (m, k), n = a.shape, b.shape[1]
    c = np.empty((m, n), TYPES[product.result])
    with device(product.architecture):
        module = create("cuModuleLoadData", ctypes.c_void_p, ptx.encode())
        kernel = create("cuModuleGetFunction", ctypes.c_void_p, module, b"matmul")
        call("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)
        result = create("cuMemAlloc_v2", ctypes.c_uint64, ctypes.c_size_t(c.nbytes))
        values = [upload(a, product.a_by_columns), upload(b, product.b_by_columns), result]
        values += [*map(ctypes.c_int32, (m, n, k)), *[ctypes.c_uint64(0)] * unused_pointers]
        parameters = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        grid = -(-m // product.tile[0]), -(-n // product.tile[1]), 1
        call("cuLaunchKernel", kernel, *grid, threads, 1, 1, shared_bytes, None, parameters, None)
        call("cuMemcpyDtoH_v2", ctypes.c_void_p(c.ctypes.data), result, ctypes.c_size_t(c.nbytes))
        return c, create("cinnsim_get_totals", Totals)


def operands(a_type, b_type, m, n, k):
    """Random integers, small enough for every sum to be exact in any order, and their product."""
    random = np.random.default_rng(0)
    ranges = {"i8": (-128, 128), "u8": (0, 256)}
    a = random.integers(*ranges.get(a_type, (-3, 4)), (m, k))
    b = random.integers(*ranges.get(b_type, (-3, 4)), (k, n))
    return a.astype(TYPES[a_type]), b.astype(TYPES[b_type]), a @ b
