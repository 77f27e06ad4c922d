"""cinn's own replay of a shape that comes back, as a CUDA graph whose arguments change. It runs alone."""

import ctypes
import os

import cinn
import producers
import pytest
from card import download, new_stream, upload, whole_numbers
from numpy.testing import assert_array_equal
from support import BIN

WATCHER = str(BIN.parent / "lib/libwatched_driver.so")
CALLS, WARM_UP = 24, 12


@pytest.fixture(autouse=True)
def watched(monkeypatch):
    monkeypatch.setenv("WATCHED_DRIVER", producers.driver._name)
    monkeypatch.setenv("CINN_CUDA_DRIVER", WATCHER)
    monkeypatch.setenv("CINN_GRAPH_REPLAY", "1")
    if hasattr(producers.driver, "cublasCreate_v2"):  # the simulator's, which the watcher hides
        monkeypatch.setenv("CINN_MATRIX_LIBRARY", os.fspath(producers.driver._name))


def replays():
    return ctypes.c_int.in_dll(ctypes.CDLL(WATCHER), "graph_launches").value


def chain(start):
    """Seven launches, which add 6."""
    for _ in range(6):
        start = f"break_graph({start}) + 1"
    return start


@pytest.mark.parametrize(
    ("body", "expect"),
    [
        (chain("x * k"), lambda x, k: x * k + 6),
        (chain(f"({chain('x * k')}) @ x.T @ x"), lambda x, k: (x * k + 6) @ x.T @ x + 6),
    ],
    ids=["kernels", "around_products"],
)
@pytest.mark.parametrize("waits", [True, False], ids=["waiting", "queued"])
def test_pointers_and_scalars_change_at_each_call(body, expect, waits):
    """Where nothing waits, a graph is changed while its earlier replays are still queued."""
    function = cinn.compile(f"fn main(x: f32[m, n], k: f32) {{ return {body} }}")
    values = [whole_numbers(seed, 8, 32) for seed in range(CALLS)]
    inputs, outputs, before = [upload(x) for x in values], [upload(x * 0) for x in values], replays()
    with new_stream() as stream:
        for k, (x, out) in enumerate(zip(inputs, outputs, strict=True)):
            function(x, k, out=out)
            if waits:
                download(out, stream)
    assert_array_equal([download(out, stream) for out in outputs], [expect(x, k) for k, x in enumerate(values)])
    assert replays() - before >= CALLS - WARM_UP


def test_a_function_may_ask_for_it(monkeypatch):
    monkeypatch.delenv("CINN_GRAPH_REPLAY")
    function = cinn.compile(f"fn main(x: f32[m, n]) {{ return {chain('x * 2')} }}", graph_replay=True)
    x, before = whole_numbers(0, 8, 32), replays()
    given, out = upload(x), upload(x * 0)
    with new_stream() as stream:
        for _ in range(CALLS):
            function(given, out=out)
    assert_array_equal(download(out, stream), x * 2 + 6)
    assert replays() - before >= CALLS - WARM_UP


def test_shapes_and_streams_take_turns():
    function, before = cinn.compile(f"fn main(x: f32[n], k: f32) {{ return {chain('x * k')} }}"), replays()
    for turn in range(2):
        with new_stream() as stream:
            for k in range(CALLS):
                for n in (64, 1001, 2000 + 64 * turn):
                    x = whole_numbers(k, n)
                    assert_array_equal(download(function(upload(x), k), stream), x * k + 6)
    assert replays() - before >= 4 * (CALLS - WARM_UP)
