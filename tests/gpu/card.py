"""Arrays, streams and graphs straight from the CUDA driver, with the waits that a real card needs."""

import contextlib
import ctypes

import numpy as np
from producers import ExchangedArray, cuda, cuda_new

NON_BLOCKING, GLOBAL_MODE = 1, 0


def whole_numbers(seed, *shape):
    """Small, so that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def address(array):
    return array.address + array.OFFSET


def upload(values):
    array = ExchangedArray.of(values)
    cuda("cuCtxSynchronize")  # the copy may still be under way, and a non-blocking stream would not wait for it
    return array


def refill(array, values):
    cuda("cuMemcpyHtoD_v2", address(array), values.ctypes.data, values.nbytes)
    cuda("cuCtxSynchronize")


def download(array, stream=0):
    """Waits for that stream alone."""
    cuda("cuStreamSynchronize", stream)
    return array.get()


@contextlib.contextmanager
def new_stream():
    """Makes it the arrays' current one."""
    before, ExchangedArray.stream = ExchangedArray.stream, cuda_new("cuStreamCreate", NON_BLOCKING)
    try:
        yield ExchangedArray.stream
    finally:
        ExchangedArray.stream = before


def capture(stream, work):
    """Returns a function that replays what `work` queues."""
    graph = ctypes.c_uint64()
    cuda("cuStreamBeginCapture_v2", stream, GLOBAL_MODE)
    try:
        work()
    finally:
        cuda("cuStreamEndCapture", stream, ctypes.byref(graph))
    replay = cuda_new("cuGraphInstantiateWithFlags", graph, 0)
    return lambda: cuda("cuGraphLaunch", replay, stream)
