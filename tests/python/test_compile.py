"""cinn.compile over NumPy arrays."""

import copy
import gc
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc

import cinn
import ml_dtypes
import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal

AXPY = "fn axpy<T>(x: T[m, n], y: T[n], a: T) { return x * a + y }"
BUMP = "fn bump(inout x: f32[n], y: f32[n]) { x[...] = x + y }"
PAIR = "fn pair(x: f32[n]) { return x + 1, sum(x) }"
X = np.arange(12, dtype=np.float32).reshape(3, 4)
Y = np.array([5, -1, 0, 2], np.float32)


@pytest.fixture(scope="module")
def axpy():
    return cinn.compile(AXPY)


def same(got, want):
    assert type(got) is np.ndarray
    assert_array_equal(got, want, strict=True)


def test_one_plan_serves_every_shape():
    f = cinn.compile(AXPY)
    assert f.report()["plans"] == 0
    for m, n in [(3, 4), (0, 4), (2, 0), (1, 1), (5, 67)]:
        x, y = np.arange(m * n, dtype=np.float32).reshape(m, n), np.ones(n, np.float32)
        same(f(x, y, 2), x * 2 + y)
    assert f.report()["plans"] == 1


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f8", ml_dtypes.bfloat16])
def test_types(dtype):
    x, y = X.astype(dtype), np.abs(Y).astype(dtype)
    same(cinn.compile(AXPY, "ref")(x, y, 3), (X * 3 + np.abs(Y)).astype(dtype))


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_types_for_storage(dtype):
    same(cinn.compile("fn f<T>(x: T[n]) { return x[1:], cast(x, f32) }")(Y.astype(dtype))[0], Y.astype(dtype)[1:])


def test_views_are_used_where_they_lie(axpy):
    big = np.arange(200, dtype=np.float32).reshape(10, 20)
    for x in [big[::-3, 2:10:2], big[:4].T, np.broadcast_to(Y, (3, 4)), np.asfortranarray(X)]:
        same(axpy(x, Y[::-1], 2), x * 2 + Y[::-1])


def test_inout_and_interleaved_views():
    both = np.arange(8, dtype=np.float32)
    assert cinn.compile(BUMP)(both[::2], both[1::2]) is None
    same(both, np.array([1, 1, 5, 3, 9, 5, 13, 7], np.float32))


def test_several_results_and_out():
    f = cinn.compile(PAIR)
    more, total = f(Y)
    same(more, Y + 1)
    same(total, np.array(6, np.float32))
    room = np.zeros((4, 2), np.float32)
    out = (room[:, 1], np.zeros((), np.float32))
    assert f(Y * 2, out=out) is out
    same(room, np.stack([Y * 0, Y * 2 + 1], axis=1))
    assert out[1] == 12


def test_the_memory_of_a_large_result_serves_the_next_only_once_it_is_free():
    double, x = cinn.compile("fn main(x: f32[n]) { return x + x }", device="cpu"), np.ones(1 << 18, np.float32)
    kept, view = double(x), double(2 * x)[5:]
    address = double(3 * x).ctypes.data
    other = np.full_like(x, 7)  # which malloc might have put there
    longer = double(np.ones(len(x) + 100, np.float32))
    assert (longer.ctypes.data, longer.flags.owndata) == (address, True)
    longer.resize(1 << 20, refcheck=False)
    for array, value in [(kept, 2), (view, 4), (other, 7), (longer[: len(x)], 2)]:
        assert_array_equal(array, value)


def test_four_bits_have_a_byte_each_in_numpy():
    turn = cinn.compile("fn main(x: i4[m, n]) { return x.T, cast(x, f32) }", device="cpu")
    x = (np.arange(15).reshape(5, 3).T - 8).astype(ml_dtypes.int4)
    turned, widened = turn(x)
    assert (turned.dtype, turned.tolist(), widened.tolist()) == (x.dtype, x.T.tolist(), x.tolist())
    assert x[0, 0] == -8
    with pytest.raises(cinn.InputError, match="cannot be written in place"):
        turn(x, out=(turned, widened))


def test_many_arguments_and_results():
    names = [f"x{i}" for i in range(3000)]
    text = f"fn f({', '.join(f'{x}: f32[n]' for x in names)}) {{ return {', '.join(f'-{x}' for x in names)} }}"
    results = cinn.compile(text, "ref")(**{name: Y + i for i, name in enumerate(names)})
    same(np.stack(results), -np.stack([Y + i for i in range(3000)]))


def test_size_that_depends_on_data():
    positive, negative = cinn.compile("fn f(x: f32[n]) { return x[x > 0], x[x < -5] }")(Y)
    same(positive, Y[Y > 0])
    same(negative, Y[:0])


def test_names(axpy):
    same(axpy(X, a=2, y=Y, out=None), X * 2 + Y)
    own = np.zeros(4, np.float32)
    cinn.compile("fn f(like: f32[n], inout out: f32[n]) { out[...] = like }", "ref")(like=Y, out=own)
    same(own, Y)


def test_numbers():
    text = "fn f(d: dim, a: i8, b: u64, c: bool, e: f16) { return arange(d), a, b, c, e }"
    f = cinn.compile(text, "ref")
    for numbers in [
        (2, -128, 2**64 - 1, True, 0.5),
        (np.int32(2), -128, np.uint64(2**64 - 1), np.True_, np.array(0.5)),
    ]:
        assert [result.tolist() for result in f(*numbers)] == [[0, 1], -128, 2**64 - 1, True, 0.5]
    for numbers, name in [((2, 128, 0, 0, 0), "a"), ((2, 0, -1, 0, 0), "b"), ((2, 0, 0, 2, 0), "c")]:
        with pytest.raises(cinn.InputError, match=f"^{name} is -?\\d+, which does not fit"):
            f(*numbers)
    with pytest.raises(cinn.InputError, match="does not fit in i64"):
        f(2**63, 0, 0, 0, 0)
    with pytest.raises(TypeError, match="d must be a number of type i64"):
        f(2.5, 0, 0, 0, 0)
    with pytest.raises(TypeError, match="e must be a number of type f16"):
        f(2, 0, 0, 0, "1")


def test_a_generic_number_has_its_own_parameters_type():
    text = "fn f<T, U>(x: T[n], y: U[n], a: U) { return y * a }"
    same(cinn.compile(text, "ref")(Y.astype("i1"), Y.astype("f8"), 0.1), Y.astype("f8") * 0.1)
    alone = "fn f<T>(a: T) { return a + a }"
    with pytest.raises(cinn.InputError, match="no array gives T"):
        cinn.compile(alone)(1)
    for chosen in ["i16", "int16", np.int16, np.dtype("i2")]:
        same(cinn.compile(alone, "ref", types={"T": chosen})(4), np.array(8, np.int16))


def test_sources(tmp_path):
    path = tmp_path / "odd {name}.cinn"
    path.write_text("fn first(x: f32[n]) { return x + 1 }\nfn second(x: f32[n]) { return x + 2 }\n")
    same(cinn.compile(path, "ref")(Y), Y + 2)
    same(cinn.compile(str(path), "ref", entry="first")(Y), Y + 1)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[n] x) => (float[n] y) { y = Relu(x) }'
    )
    same(cinn.compile(model.SerializeToString())(x=Y), np.maximum(Y, 0))


def test_built_in_function():
    f = cinn.compile("rmsnorm")
    assert repr(f) == "<cinn.Function rmsnorm>"
    assert_allclose(f(X, Y, eps=1e-6), X / np.sqrt((X * X).mean(-1, keepdims=True) + 1e-6) * Y, rtol=1e-5)


def test_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "axpy.cinn").write_text(AXPY)
    functions = [cinn.compile(source, "ref", types={"T": np.float32}) for source in (AXPY, "axpy.cinn")]
    monkeypatch.chdir("/")
    for f in [*copy.deepcopy(functions), *pickle.loads(pickle.dumps(functions))]:
        same(f(X, Y, 2), X * 2 + Y)


def scaling_model(value):
    """x * scale + out, where both have defaults, and scale is large enough to be external data."""
    text = "g (float[400] x, float[400] scale, float[1] out) => (float[400] y) { t = Mul(x, scale) y = Add(t, out) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {text}')
    for name, values in ("scale", np.full(400, value, "f4")), ("out", np.zeros(1, "f4")):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


@pytest.mark.parametrize("name", ["model.onnx", "external.onnx", "text.cinn"])
def test_a_copy_keeps_its_weights_and_a_pickle_refuses_others(tmp_path, name):
    path, x = tmp_path / name, np.ones(400, "f4")

    def save(value):
        (tmp_path / "weights").unlink(missing_ok=True)
        if name == "text.cinn":
            path.write_text(f"fn f(x: f32[n]) {{ return x * {value} }}")
        else:
            onnx.save(scaling_model(value), path, save_as_external_data=name == "external.onnx", location="weights")

    save(2)
    f = cinn.compile(path, "ref")
    early = pickle.dumps(f)
    save(3)
    for kept in f, copy.copy(f), copy.deepcopy(f):
        same(kept(x), x * 2)
    for pickled in early, pickle.dumps(f):
        with pytest.raises(cinn.InputError, match=f"{name} or its external data has changed"):
            pickle.loads(pickled)
    save(2)
    same(pickle.loads(early)(x), x * 2)


def test_an_input_with_an_initializer_is_optional():
    f, x = cinn.compile(scaling_model(2).SerializeToString()), np.arange(400, dtype="f4")
    same(f(x), x * 2)
    same(f(x, scale=x), x * x)
    same(f(scale=x + 1, x=x), x * (x + 1))
    same(f(x, out=Y[:1], scale=x), x * x + 5)
    same(f(x, scale=-x, out=Y[:1]), 5 - x * x)
    same(f(x=x), x * 2)
    assert f.report()["plans"] == 3
    assert "scale" in f.explain(x, scale=x)["text"]
    with pytest.raises(cinn.InputError, match="scale"):
        f(x, scale=Y)
    with pytest.raises(TypeError, match="no parameter 'scal'"):
        f(x, scal=x)
    with pytest.raises(TypeError, match="takes 1 arguments"):
        f(x, x)


def test_a_built_library(tmp_path):
    (tmp_path / "take.cinn").write_text("fn take(x: f32[n], i: i64[m], a: f32) { return x[i] * a }")
    cinnc = os.path.join(os.environ["CINN_TEST_BIN"], "cinnc")
    subprocess.run([cinnc, "build", "take.cinn", "--device", "cpu", "-o", "."], cwd=tmp_path, check=True)
    f = cinn.compile(tmp_path / "libtake.so")
    with pytest.raises(cinn.InputError, match="index 4 is out of range"):
        f(Y, np.array([4]), 2)
    for function in f, pickle.loads(pickle.dumps(f)):
        same(function(Y, a=2, i=np.array([3, 0])), Y[[3, 0]] * 2)
    assert f.report()["kernels_compiled"] == 0


def test_explain():
    f = cinn.compile(PAIR)
    for plan in [f.explain(), f.explain(Y), cinn.compile(PAIR, "sim").explain(Y)]:
        assert plan["rung"] == "symbolic"
        assert [output["dims"] for output in plan["outputs"]] == [["n"], []]
        assert plan["groups"]
    assert f.report()["kernels_compiled"] == 0


def test_options_reach_the_compiler():
    text = "fn f(x: f16[n]) { return (x + 2048) - 2048 }"
    one = np.ones(1, np.float16)
    assert (cinn.compile(text)(one)[0], cinn.compile(text, exact=True)(one)[0]) == (1, 0)
    text = "fn f(x: f32[k]) where static(k) { return x + 1 }"
    strict = cinn.compile(text, strict=True, max_plans=1)
    strict(Y)
    with pytest.raises(cinn.UnsupportedError):
        strict(Y[:2])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("fn f(x: f32[n]) {\n  return *\n}", {}, "<text>:2:10"),
        ("missing.cinn", {}, "missing.cinn"),
        ("rms_norm", {}, "neither a file nor one of the built-in functions: adamw, "),
        (AXPY, {"entry": "other"}, "other"),
        (AXPY, {"types": {"T": "complex64"}}, "complex64"),
        (AXPY, {"device": "tpu"}, "no device is called 'tpu'"),
        (AXPY, {"max_plans": 0}, "max_plans"),
    ],
)
def test_bad_sources(source, options, message):
    with pytest.raises(cinn.InputError, match=message):
        cinn.compile(source, **options)


@pytest.mark.parametrize(
    ("arguments", "named", "error", "message"),
    [
        ((X, Y), {}, TypeError, "axpy takes 3 arguments, but was given 2"),
        ((X, Y, 1, 1), {}, TypeError, "given 4"),
        ((X, Y, 1), {"x": X}, TypeError, "'x' twice"),
        ((X, Y, 1), {"b": X}, TypeError, "no parameter 'b'"),
        ((X, [1.0] * 4, 1), {}, TypeError, "y must be an array"),
        ((X, np.ma.masked_less(Y, 0), 1), {}, TypeError, "y is a masked array"),
        ((X, Y[:3], 1), {}, cinn.InputError, "<text>:1:.*n = 4"),
        ((X, Y.astype("f8"), 1), {}, cinn.InputError, "f64"),
        ((X.astype(">f4"), Y, 1), {}, cinn.UnsupportedError, "x has the type >f4"),
        ((X.astype("c8"), Y, 1), {}, cinn.UnsupportedError, "complex64"),
        ((X.astype(object), Y, 1), {}, cinn.UnsupportedError, "object"),
        ((X.astype(ml_dtypes.float8_e4m3fnuz), Y, 1), {}, cinn.UnsupportedError, "fnuz"),
        ((X, np.zeros(4, "f4,u1")["f0"], 1), {}, cinn.InputError, "y has a stride of 5 bytes"),
        ((X, Y, 1), {"out": np.zeros(49, "u1")[1:].view("f4").reshape(3, 4)}, cinn.InputError, "is not aligned"),
        ((np.zeros((1,) * 20, "f4"), Y, 1), {}, cinn.InputError, "x has rank 20"),
        ((X, Y, 1), {"out": Y.copy()}, cinn.InputError, r"must be f32\[3, 4\]"),
        ((X, Y, 1), {"out": ()}, cinn.InputError, "has 1 outputs"),
        ((X, Y, 1), {"out": X}, cinn.InputError, "output 0 is written, so it cannot share memory with x"),
        ((X, Y, 1), {"out": np.broadcast_to(Y + 1, (3, 4))}, cinn.InputError, "out is written, but is read-only"),
    ],
)
def test_bad_calls(axpy, arguments, named, error, message):
    counts = [sys.getrefcount(argument) for argument in arguments[:2]]
    with pytest.raises(error, match=message):
        axpy(*arguments, **named)
    assert [sys.getrefcount(argument) for argument in arguments[:2]] == counts
    same(axpy(X, Y, 1), X + Y)


def test_the_cpu_reads_an_input_at_any_alignment(axpy):
    same(axpy(X, np.frombuffer(b" " + Y.tobytes(), "f4", offset=1), 1), X + Y)


def test_what_is_written_is_checked():
    f = cinn.compile(BUMP)
    frozen, x = np.frombuffer(Y.tobytes(), np.float32), Y.copy()
    with pytest.raises(cinn.InputError, match="x is written, but is read-only"):
        f(frozen, x)
    for one, other in [(x[1:], x[:-1]), (x, x[::-1])]:
        with pytest.raises(cinn.InputError, match="cannot share memory"):
            f(one, other)
    f(x, frozen)
    same(x, Y * 2)


def test_overlap_is_decided_exactly(axpy):
    m = np.arange(64, dtype=np.float32).reshape(8, 8)
    with pytest.raises(cinn.InputError, match="cannot share memory with x"):
        axpy(m[:-1, :4], Y, 2, out=m[1:, :4])
    same(axpy(m[:, :4], Y, 2, out=m[:, 4:]), m[:, :4] * 2 + Y)


def test_an_index_out_of_range_fails_its_own_call():
    f = cinn.compile("fn f(x: f32[n], i: i64[m]) { return x[i] }")
    with pytest.raises(cinn.InputError, match="index 9 is out of range for an axis of size 4"):
        f(Y, np.array([0, 9]))
    same(f(Y, np.array([3])), Y[3:])


def test_a_result_too_large_to_make():
    with pytest.raises(MemoryError):
        cinn.compile("fn f(d: dim) { return arange(d) }")(2**55)


def test_nothing_leaks(axpy):
    pair, out = cinn.compile(PAIR), np.empty_like(X)

    def work():
        axpy(X, Y, a=1000.5), axpy(X, Y, 1, out=out), axpy(X, Y, 1, like=Y), pair(Y), pair.report()
        for arguments in [(X, Y[:3], 1), (X, "y", 1), (X, Y, None)]:
            with pytest.raises((cinn.Error, TypeError)):
                axpy(*arguments)
        cinn.compile(PAIR, "ref")(Y)

    def measure(times):
        for _ in range(times):
            work()
        gc.collect()
        sys._clear_type_cache()  # it holds the names of methods
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(x) for x in (X, Y, out, axpy, cinn.Function)]

    tracemalloc.start()
    (size, counts), (later_size, later_counts) = measure(100), measure(1000)
    tracemalloc.stop()
    assert later_counts == counts
    assert later_size - size < 4 * 1000


def test_a_function_lists_its_ports_and_names_a_missing_one():
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 21], metadata_props: ["rate" : "22050"]>
        g (float[n, 4] x, float[4] scale) => (float[n, 4] y) { y = Mul(x, scale) }"""
    )
    function = cinn.compile(model.SerializeToString())
    assert [each[:3] for each in function.inputs] == [("x", "f32", ("n", 4)), ("scale", "f32", (4,))]
    assert [each[:3] for each in function.outputs] == [("y", "f32", ("n", 4))]
    assert function.metadata == {"rate": "22050"}
    with pytest.raises(TypeError, match="scale"):
        function(x=X)


def test_a_seed_repeats_a_draw():
    draw = cinn.compile("fn draw(x: f32[m, n]) { return x + normal(call_seed(), [m, n]) }")
    assert_array_equal(draw(X, seed=5), draw(X, seed=5))
    assert (draw(X, seed=5) != draw(X, seed=6)).all()
    assert (draw(X) != draw(X)).all()


def test_a_loop_that_never_ends_can_be_interrupted():
    spin = cinn.compile("fn spin(x: f32[n]) {\n  while sum(x) > 0 { x = x * 1 }\n  return x\n}")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    with pytest.raises(KeyboardInterrupt):
        spin(Y)
    signal.signal(signal.SIGALRM, previous)
    assert_array_equal(spin(-Y), -Y)
