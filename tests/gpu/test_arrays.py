"""cinn.compile on GPU memory, with no array library."""

from concurrent.futures import ThreadPoolExecutor

import cinn
import numpy as np
from card import address, download, new_stream, upload, whole_numbers
from numpy.testing import assert_allclose, assert_array_equal
from producers import cuda, cuda_new

SUMS = "fn main(x: f32[m, n], k: f32) { return sum(break_graph(x * k), axis=0) }"


def test_a_built_in_kernel_serves_every_shape_from_one_plan():
    rmsnorm = cinn.compile("rmsnorm")
    for rows, h in [(3, 768), (1, 1), (5, 1023), (2, 20001)]:
        x, weight = whole_numbers(0, rows, h) + 0.5, whole_numbers(1, h)
        expected = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * weight
        assert_allclose(download(rmsnorm(upload(x), upload(weight), 1e-6)), expected, rtol=1e-5)
    assert rmsnorm.report()["plans"] == 1


def test_out_inout_and_sizes_from_data():
    x = whole_numbers(0, 1000)
    changed, out = upload(x), upload(x * 0)
    cinn.compile("fn main(inout x: f32[n]) { y = x + 1\n x[...] = x * 2\n return y }")(changed, out=out)
    assert_array_equal([download(changed), download(out)], [x * 2, x + 1])
    assert_array_equal(download(cinn.compile("fn main(x: f32[n]) { return x[x > 0] }")(upload(x))), x[x > 0])


def test_calls_keep_the_order_of_their_streams():
    sums, values = cinn.compile(SUMS), [whole_numbers(seed, 40, 96) for seed in range(8)]
    sources, queued = [upload(x) for x in values], []
    for _ in range(2):
        x, outs = upload(values[0] * 0), [upload(values[0][0]) for _ in values]
        queued.append((x, outs))
    streams = []
    for x, outs in queued:
        with new_stream() as stream:
            streams.append(stream)
            for source, out in zip(sources, outs, strict=True):
                cuda("cuMemcpyDtoDAsync_v2", address(x), address(source), x.size, stream)
                sums(x, len(streams), out=out)
    for k, (stream, (_, outs)) in enumerate(zip(streams, queued, strict=True), 1):
        assert_array_equal([download(out, stream) for out in outs], [k * x.sum(0) for x in values])


def test_threads_share_a_function():
    sums = cinn.compile(SUMS)

    def work(seed):
        cuda("cuCtxSetCurrent", cuda_new("cuDevicePrimaryCtxRetain", 0))
        x = whole_numbers(seed, 9 + seed, 64)
        assert_array_equal(download(sums(upload(x), seed)), seed * x.sum(0))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))


def test_a_function_may_be_dropped_with_its_work_queued():
    x = whole_numbers(0, 40, 96)
    with new_stream() as stream:
        result = cinn.compile(SUMS)(upload(x), 3)
    assert_array_equal(download(result, stream), 3 * x.sum(0))
