"""A caller's capture: warmed up on one stream, captured on another, and replayed on new values."""

import cinn
import numpy as np
import pytest
from card import capture, download, new_stream, refill, upload, whole_numbers
from numpy.testing import assert_array_equal

BODIES = {
    "pointwise": ("x * 2 + 1", lambda x: x * 2 + 1),
    "workspace": ("x - break_graph(sum(break_graph(x * 3), axis=0))", lambda x: x - 3 * x.sum(0)),
    "product": ("(x @ x.T) @ x + 1", lambda x: x @ x.T @ x + 1),
    "scan_and_sort": ("sort(cumulative_sum(x, 1), axis=0)", lambda x: np.sort(x.cumsum(1), 0)),
}


@pytest.mark.parametrize("name", BODIES)
def test_replays_read_new_values(name):
    body, expect = BODIES[name]
    function = cinn.compile(f"fn main(x: f32[m, n]) {{ return {body} }}")
    x, out = (upload(whole_numbers(0, 24, 40)) for _ in range(2))
    with new_stream() as stream:
        download(function(x, out=out), stream)
    with new_stream() as stream:
        replay = capture(stream, lambda: function(x, out=out))
        for seed in range(1, 4):
            values, larger = whole_numbers(seed, 24, 40), whole_numbers(seed, 24 + 8 * seed, 40)
            refill(x, values)
            replay()
            between = function(upload(larger))  # a plain call, which needs more scratch memory
            assert_array_equal(download(out, stream), expect(values))
            assert_array_equal(download(between, stream), expect(larger))


def test_each_replay_updates_in_place():
    step = cinn.compile("fn main(inout x: f32[n]) { x[...] = flip(x, axis=0) + 1 }")
    values = whole_numbers(0, 3000)
    x = upload(values)
    with new_stream() as stream:
        step(x)
        replay = capture(stream, lambda: step(x))
        for _ in range(4):
            replay()
        assert_array_equal(download(x, stream), values[::-1] + 5)


def test_a_call_that_would_compile_leaves_the_capture_valid():
    warm, cold = (cinn.compile(f"fn main(x: f32[n]) {{ return x + {k} }}") for k in (1, 2))
    x, out = upload(whole_numbers(0, 64)), upload(whole_numbers(1, 64))

    def work():
        with pytest.raises(cinn.WouldCompileError):
            cold(x, out=out)
        warm(x, out=out)

    with new_stream() as stream:
        download(warm(x), stream)
        capture(stream, work)()
        assert_array_equal(download(out, stream), whole_numbers(0, 64) + 1)
