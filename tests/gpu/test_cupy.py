"""CuPy's arrays, streams and graphs."""

import cinn
import numpy as np
import pytest
from numpy.testing import assert_array_equal

cupy = pytest.importorskip("cupy")

SUMS = "fn main<T>(x: T[m, n]) { return x - sum(x, axis=0) }"


@pytest.fixture(autouse=True)
def gpu():
    if not cupy.cuda.is_available():
        pytest.skip("CuPy has no GPU here")


def numbers(seed, dtype=np.float32):
    return np.random.default_rng(seed).integers(-4, 5, (3000, 64)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_arrays_and_views(dtype):
    sums, x = cinn.compile(SUMS), numbers(0, dtype)
    for view in (lambda a: a, lambda a: a.T, lambda a: a[::2, 1:], lambda a: a[:0]):
        got = sums(view(cupy.asarray(x)))
        assert isinstance(got, cupy.ndarray)
        assert_array_equal(got.get(), view(x) - view(x).sum(0), strict=True)


def test_out_and_inout():
    x, out = cupy.asarray(numbers(0)), cupy.zeros((3000, 64), np.float32)
    cinn.compile("fn main(inout x: f32[m, n]) { y = x + 1\n x[...] = x * 2\n return y }")(x, out=out)
    assert_array_equal([x.get(), out.get()], [numbers(0) * 2, numbers(0) + 1])


def test_calls_follow_the_current_stream():
    sums, x = cinn.compile(SUMS), numbers(0)
    with cupy.cuda.Stream(non_blocking=True):
        on_gpu = cupy.asarray(x)
        results = [sums(on_gpu * k) for k in range(20)]
        assert_array_equal([each.get() for each in results], [k * (x - x.sum(0)) for k in range(20)])


def test_a_capture():
    sums, stream = cinn.compile(SUMS), cupy.cuda.Stream(non_blocking=True)
    with stream:
        x = cupy.asarray(numbers(0))
        out = sums(x)
        stream.synchronize()
        stream.begin_capture()
        try:
            sums(x, out=out)
        finally:
            graph = stream.end_capture()
        for seed in (1, 2):
            x.set(numbers(seed))
            graph.launch(stream)
            assert_array_equal(out.get(), numbers(seed) - numbers(seed).sum(0))
