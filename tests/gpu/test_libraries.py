"""Built libraries: their cubins, their PTX, and their C functions."""

import ctypes

import pytest
from card import address, capture, download, new_stream, refill, upload, whole_numbers
from numpy.testing import assert_array_equal
from support import DEVICE, cinnc, report, source

MIXED = (
    "fn main(a: f32[m, k], b: f32[k, n]) {\n  c = a @ b\n  return softmax(c), cumulative_sum(a, 1), argsort(b, 0)\n}\n"
)


def own_architecture():
    return next(device["architecture"] for device in report("doctor")["devices"] if device["kind"] == DEVICE)


@pytest.mark.parametrize("code", ["cubin", "ptx"])
def test_a_kernel_runs_with_no_compiler(code, monkeypatch):
    cinnc(
        "build",
        "swiglu",
        "--type",
        "T=bf16",
        "-o",
        "lib",
        "--arch",
        own_architecture() if code == "cubin" else "sm_75",
    )
    monkeypatch.setenv("CINN_NVRTC", "/nowhere")
    shapes = ["--dim", "rows=0,1,37", "--dim", "h=1,768,1023,20001"]
    assert len(report("run", "lib/libswiglu.so", "--device", DEVICE, *shapes, "--check")["calls"]) == 12


def test_products_scans_and_sorts():
    cinnc("build", source(MIXED), "-o", "lib", "--arch", own_architecture())
    shapes = ["--shape", "m=5,k=7,n=35", "--shape", "m=33,k=64,n=16"]
    assert len(report("run", "lib/libmodel.so", "--device", DEVICE, *shapes, "--check")["calls"]) == 2


def test_the_c_function_is_captured_and_replayed():
    cinnc(
        "build", source("fn scale(x: f32[n], k: f32) {\n  return x * k\n}\n"), "-o", "lib", "--arch", own_architecture()
    )
    library, x, out = ctypes.CDLL("lib/libmodel.so"), upload(whole_numbers(0, 1001)), upload(whole_numbers(0, 1001))
    library.model_scale.argtypes = [ctypes.c_uint64, ctypes.c_float, ctypes.c_uint64, ctypes.c_int64, ctypes.c_void_p]

    def call():
        assert library.model_scale(address(x), 3, address(out), 1001, options) == 0

    with new_stream() as stream:
        options = (ctypes.c_uint64 * 2)(16, stream)  # its size, and its first field
        assert library.model_prepare(options) == 0
        replay = capture(stream, call)
    for seed in (1, 2):
        refill(x, whole_numbers(seed, 1001))
        replay()
        assert_array_equal(download(out, stream), 3 * whole_numbers(seed, 1001))
    library.model_release()
