"""Other libraries' arrays, and GPU memory and streams through the simulator."""

import ctypes
import types

import cinn
import numpy as np
import producers
import pytest
from numpy.testing import assert_array_equal
from producers import (
    GLOBAL,
    RELAXED,
    ExchangedArray,
    GpuArray,
    ImmutableArray,
    OldHostArray,
    StandardArray,
    cuda,
    cuda_new,
)

ADD = "fn add(x: f32[n], y: f32[n]) { return x + y }"
X = np.arange(5, dtype=np.float32)
TAKE = "fn f(x: f32[n], i: i64[m]) { return x[i] }"
NON_BLOCKING = 1


def live():
    counts = (ctypes.c_uint64 * 16)()
    cuda("cinnsim_get_live", counts)
    return {"allocations": counts[0], "modules": counts[2]}


@pytest.fixture(autouse=True)
def simulated_gpu(monkeypatch):
    monkeypatch.setenv("CINN_CUDA_DRIVER", producers.driver._name)
    yield
    assert not producers.loans


@pytest.fixture
def stream(monkeypatch):
    monkeypatch.setattr(ExchangedArray, "stream", cuda_new("cuStreamCreate", NON_BLOCKING))
    return ExchangedArray.stream


@pytest.fixture(scope="module")
def add():
    return cinn.compile(ADD)


@pytest.mark.parametrize("kind", [StandardArray, ExchangedArray])
def test_results_are_of_the_kind_given(add, kind):
    result = add(kind.of(X), kind.of(X * 2, read_only=True))
    assert type(result) is kind
    assert_array_equal(result.get(), X * 3)
    assert_array_equal(add(X, X), X * 2)


def test_a_library_that_cannot_make_arrays(add):
    x, out = GpuArray.of(X), GpuArray.of(X)
    with pytest.raises(cinn.UnsupportedError, match="pass out= or like="):
        add(x, x)
    assert add(x, x, out=out) is out
    assert_array_equal(out.get(), X * 2)
    assert out.streams == [1]  # the legacy default stream
    assert_array_equal(add(x, out, like=StandardArray.of(X)).get(), X * 3)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_library_with_read_only_arrays(add, version):
    class Frozen(OldHostArray):
        def __dlpack__(self, **options):
            return self.values.__dlpack__(**options)

        def __array_namespace__(self):
            def from_dlpack(block):
                block.__dlpack__(max_version=version)  # a capsule that nobody takes
                old = types.SimpleNamespace(__dlpack__=lambda **options: block.__dlpack__(max_version=version))
                return Frozen(np.from_dlpack(old))

            return types.SimpleNamespace(from_dlpack=from_dlpack)

    x = Frozen(np.broadcast_to(X, X.shape))
    for result in [add(x, X), add(X, X, like=x)]:
        assert type(result) is Frozen
        assert_array_equal(result.values, X * 2)


def test_a_result_in_cinns_gpu_memory_lives_as_long_as_its_capsule(add):
    class Frozen(GpuArray):
        def __array_namespace__(self):
            return types.SimpleNamespace(from_dlpack=lambda block: block.__dlpack__(max_version=(1, 0)))

    x, values = Frozen.of(X, read_only=True), np.zeros_like(X)
    before = live()["allocations"]
    capsule = add(x, x)
    tensor = producers.Managed.from_address(producers.open_capsule(id(capsule), producers.TENSOR_NAME)).tensor
    assert (tensor.kind, tensor.shape[: tensor.ndim]) == (producers.CUDA, [5])
    cuda("cuMemcpyDtoH_v2", values.ctypes.data, tensor.data, values.nbytes)
    assert_array_equal(values, X * 2)
    del capsule
    assert live()["allocations"] == before


def test_an_array_that_cannot_say_that_it_is_immutable(add):
    x = ImmutableArray(X)
    with pytest.raises(cinn.InputError, match="x is written, but is read-only"):
        cinn.compile("fn f(inout x: f32[n]) { x[...] = x + 1 }")(x)
    with pytest.raises(cinn.InputError, match="out is written, but is read-only"):
        add(X, X, out=x)
    assert_array_equal(x.values, X)
    result = add(x, x)
    assert type(result) is ImmutableArray
    assert_array_equal(result.values, X * 2)
    with pytest.raises(cinn.UnsupportedError, match="is i64, which ImmutableArray would narrow to i32"):
        cinn.compile("fn f(x: f32[n]) { return cast(x, i64) << 40 }", "ref")(x)


def test_old_dlpack(add):
    assert_array_equal(add(X, OldHostArray(X[::-1])), X + X[::-1])


def test_a_wrong_result_is_not_written(add):
    class Careless(GpuArray):
        def __array_namespace__(self):
            return types.SimpleNamespace(float32="f2", empty=lambda shape, dtype, device: Careless(shape, dtype))

    with pytest.raises(cinn.InputError, match="made no row-major f32 array"):
        add(Careless.of(X), Careless.of(X))


def test_calls_go_on_the_current_stream(add, stream):
    x, foreign, out = ExchangedArray.of(X), GpuArray.of(X), ExchangedArray.of(X * 0)
    add(x, foreign)
    assert (x.streams, foreign.streams) == ([], [stream])
    graph = ctypes.c_uint64()
    cuda("cuStreamBeginCapture_v2", stream, RELAXED)
    add(x, foreign, out=out)
    with pytest.raises(cinn.WouldCompileError):
        cinn.compile(ADD)(x, x, out=out)
    cuda("cuStreamEndCapture", stream, ctypes.byref(graph))
    assert_array_equal(out.get(), X * 0)
    cuda("cuGraphLaunch", cuda_new("cuGraphInstantiateWithFlags", graph, 0), stream)
    assert_array_equal(out.get(), X * 2)


@pytest.mark.parametrize("kind", [GpuArray, ExchangedArray])
def test_inout(kind):
    f, x = cinn.compile("fn f(inout x: f32[n], a: f32) { x[...] = x * a }", "sim"), kind.of(X)
    f(x, 3)
    assert_array_equal(x.get(), X * 3)
    with pytest.raises(cinn.InputError, match="read-only"):
        f(kind.of(X, read_only=True), 3)


def test_arrays_in_the_wrong_place(add):
    x = StandardArray.of(X)
    with pytest.raises(cinn.InputError, match="x is not in the memory of the function's device"):
        add(X, x)
    with pytest.raises(cinn.InputError, match="'cpu', but its arrays are in CUDA memory"):
        cinn.compile(ADD, "cpu")(x, x)
    with pytest.raises(cinn.InputError, match="'sim', but its arrays are in host memory"):
        cinn.compile(ADD, "sim")(X, X)
    with pytest.raises(cinn.InputError, match="cuda:1, but its arrays are on cuda:0"):
        cinn.compile(ADD, "cuda:1")(x, x)
    with pytest.raises(cinn.InputError, match="y is on a device of DLPack type 10"):
        add(x, GpuArray.of(X, device=(10, 0)))
    with pytest.raises(cinn.DeviceError):
        add(*[StandardArray.of(X, device=(2, 7))] * 2)


def capture(stream, work):
    """Returns the graph, and what `work` did."""
    graph = ctypes.c_uint64()
    cuda("cuStreamBeginCapture_v2", stream, GLOBAL)
    try:
        result = work()
    finally:
        cuda("cuStreamEndCapture", stream, ctypes.byref(graph))
    executable = cuda_new("cuGraphInstantiateWithFlags", graph, 0)
    cuda("cuGraphDestroy", graph)
    return executable, result


def test_a_graph_warms_up_on_one_stream_and_is_captured_on_another(stream):
    f, x = cinn.compile("fn f(x: f32[n]) { return flip(break_graph(x * 2)) + 1 }"), ExchangedArray.of(X)
    f(x)
    ExchangedArray.stream, ExchangedArray.made = cuda_new("cuStreamCreate", NON_BLOCKING), ()
    graph, result = capture(ExchangedArray.stream, lambda: f(x))
    assert sorted(ExchangedArray.made) == ["float32", "uint8"]  # the result and the workspace
    for values in X * 3, X - 1:
        x.put(values)
        cuda("cuGraphLaunch", graph, stream)
        assert_array_equal(result.get(), values[::-1] * 2 + 1)


@pytest.mark.parametrize("kind", [StandardArray, ExchangedArray])
def test_an_index_out_of_range_fails_its_own_call(kind):
    f, x = cinn.compile(TAKE), kind.of(X)
    for options in {}, {"out": kind.of(X[:1])}:
        with pytest.raises(cinn.InputError, match="index 7 is out of range"):
            f(x, kind.of([7]), **options)
        assert_array_equal(f(x, kind.of([3]), **options).get(), X[3:4])


def test_an_index_out_of_range_in_a_graph_is_polled(stream):
    f, x, places = cinn.compile(TAKE), ExchangedArray.of(X), ExchangedArray.of([7])
    f(x, ExchangedArray.of([1]))
    graph, _ = capture(stream, lambda: f(x, places))
    cuda("cuGraphLaunch", graph, stream)
    cuda("cuStreamSynchronize", stream)
    with pytest.raises(cinn.InputError, match="index 7 is out of range"):
        f.poll_error()
    f.poll_error()


def test_dropping_a_function_spoils_no_capture(stream):
    functions, x = [cinn.compile(ADD), cinn.compile(ADD)], ExchangedArray.of(X)
    for index in range(2):
        functions[index](x, x)
    graph, (result, _) = capture(stream, lambda: (functions[0](x, x), functions.clear()))
    cuda("cuGraphLaunch", graph, stream)
    assert_array_equal(result.get(), X * 2)
