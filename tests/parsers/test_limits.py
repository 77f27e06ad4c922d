"""The limits of docs/limits.md: what is just within one works, on a small stack, and what is past it is refused."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
import scaling
from support import DEVICE, cinnc, report, run, source

IS_SANITIZED = bool(os.environ.get("CINN_TEST_SANITIZED"))
# AddressSanitizer pads every frame.
STACK_BYTES = (4096 if IS_SANITIZED else 512) << 10


@pytest.fixture(autouse=True)
def small_stack():
    """For the processes that a test starts, and their threads."""
    before = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_STACK, before)


def function(*lines, result="x", parameters="x: f32[n]", name="main"):
    return "\n".join([f"fn {name}({parameters}) {{", *lines, f"return {result}", "}", ""])


def calls(depth, times=1):
    callees = [function(*[f"x = g{k}(x)"] * times, name=f"g{k + 1}") for k in range(depth)]
    return function(result="x + 1", name="g0") + "".join(callees)


def nested(count, pattern, inner):
    for _ in range(count):
        inner = pattern.format(inner)
    return inner


def listed(count, pattern):
    return ", ".join(pattern.format(k) for k in range(count))


def sizes(count, step):
    return function("k = n", *[f"k = {step}"] * count, result="x * k", parameters="x: f32[n], m: dim")


def many_nodes(count):
    fill = function(result="x + sum(stack(unstack(x)))", parameters="x: f32[4000]", name="fill")
    return fill + function(*["x = fill(x)"] * count, parameters="x: f32[4000]")


# How to make a program, a count within the limit, one past it, and the message.
TEXTS = {
    "rank": (lambda n: function(parameters=f"x: f32[{listed(n, '1')}]"), 12, 13, "rank 13; the most is 12"),
    "computed rank": (lambda n: function(*["x = x[None]"] * (n - 1)), 12, 13, "rank 13; the most is 12"),
    "brackets": (lambda n: function(result=nested(n, "abs({})", "x")), 99, 100, "nested too deeply"),
    "subscripts": (
        lambda n: function(result=nested(n, "x[{} * 0]", "x"), parameters="x: i64[n]"),
        98,
        100,
        "too deeply",
    ),
    "signs": (lambda n: function(result="-" * n + "x"), 99, 100_000, "nested too deeply"),
    "operators": (lambda n: function(result="x" + " + x" * n), 300, 301, "too long"),
    "slices": (lambda n: function(result="x" + "[::-1]" * n), 298, 301, "too long"),
    "chains": (
        lambda n: function(parameters=f"x: f32[n + 0 * {nested(n, '(0 < {} < 1)', '1')}]"),
        None,
        45,
        "too long",
    ),
    "calls": (calls, 130, 140, "nested too deeply"),
    "inlining": (lambda n: calls(n, 2), 8, 60, "too large once its calls are inlined"),
    "formula": (lambda n: function("r = 1 / n", *["r = r * r"] * n, result="x * r"), 100, 101, "formula is too long"),
    "repeated rows": (
        lambda n: function("a = 1.0", *[f"a = [{listed(10, 'a')}]"] * n, result="x + sum(asarray(a))"),
        5,
        12,
        "more than 1048576 elements",
    ),
    "parts": (lambda n: function(result=f"split(zeros([{n}]), {n})[0]"), 4096, 4097, "4096"),
    "size depth": (lambda n: sizes(n, "(3 * k + 1) % m"), 190, 201, "nests more than 200 deep"),
    "size parts": (lambda n: sizes(n, "k // m + k % m"), 8, 60, "more than 32768 parts"),
    "size factors": (lambda n: sizes(n, "k * m"), 10, 64, "256 terms or 64 factors"),
    "inputs": (
        lambda n: function(result="x0 + 1", parameters=listed(n, "x{}: f32[n]")),
        4096 if IS_SANITIZED else 65536,  # with AddressSanitizer the most would take ten minutes
        65537,
        "65536 is the most",
    ),
    "outputs": (lambda n: function(result=listed(n, "x")), None, 65537, "65536 is the most"),
    "nodes": (many_nodes, None, 130, "limit of 500000 primitives"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_limit_of_the_text_form(name):
    make, within, past, message = TEXTS[name]
    if within:
        settings = ["--set", "m=2"] if "size" in name else ["--range", "x=0..0"] if name == "subscripts" else []
        cinnc("run", source(make(within)), "--device", "cpu", "--strict", "--check", *settings)
    assert message in cinnc("emit", source(make(past)), "--stage", "ir", status=1).stderr


def test_a_text_that_is_too_large_is_not_read():
    with Path("model.cinn").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "the most is 1073741824" in cinnc("emit", "model.cinn", status=1).stderr


def nested_model(depth):
    """By fields, since protobuf's own copying stops at a depth of 100 messages."""

    def field(number, body):
        length, size = bytearray(), len(body)
        while size > 127:
            length.append(size & 127 | 128)
            size >>= 7
        return bytes([number << 3 | 2, *length, size]) + body

    def graph(node):
        return field(1, node + field(2, b"y")) + field(12, field(1, b"y"))

    inner = graph(field(1, b"x") + field(4, b"Abs"))
    other = field(5, field(1, b"else_branch") + field(6, inner))
    for _ in range(depth - 1):
        inner = graph(field(1, b"c") + field(4, b"If") + field(5, field(1, b"then_branch") + field(6, inner)) + other)
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n"]).SerializeToString()
    condition = onnx.numpy_helper.from_array(np.array(True), "c").SerializeToString()
    Path("model.onnx").write_bytes(field(7, inner + field(11, x) + field(5, condition)) + field(8, b"\x10\x11"))
    return "model.onnx"


def test_the_nesting_of_onnx_graphs():
    assert run(nested_model(32), [[np.float32([-2])]], device="cpu")[1][0][0].tolist() == [2]
    assert "nested more than 32 deep" in cinnc("emit", nested_model(3000), status=1).stderr


def test_a_size_past_its_limit_runs_static():
    result, outputs = run(source(sizes(300, "(3 * k + 1) % m")), [[np.float32([1]), np.int64(1009)]], device="cpu")
    expected = 1
    for _ in range(300):
        expected = (3 * expected + 1) % 1009
    assert result["calls"][0]["rung"] in ("specialized", "static")
    assert outputs[0][0].tolist() == [expected]


# A naive compiler takes quadratic or exponential time on these, or makes a kernel with too many buffers.
LONG = {
    "slices": function(*["x = x[1:] + 1"] * 90),
    "crops": function(*["x = x[1:-1] - x[2:] * 0.5"] * 40),
    "doubling": function(*["x = concat([x, x])[1:n + 1]"] * 30),
    "gathers": function("i = cast(abs(x), i64) % n", *["i = i[i]"] * 40, result="i"),
    "constants": function("c = asarray([1.0])", *["c = c + 1\nx = x + c"] * 300),
    "filters": function(*["x = x[x > -9] * 0.5"] * 40),
    "stack": function(
        *[f"v{k} = break_graph(x)\nx = v{k} + 1" for k in range(1100)], result=f"stack([{listed(1100, 'v{}')}], axis=1)"
    ),
    "stack of products": function(
        *[f"v{k} = break_graph(x)\nx = -v{k}" for k in range(640)],
        result=f"stack([{', '.join(' * '.join(f'sign(v{k + i})' for i in range(20)) for k in range(0, 640, 20))}])",
    ),
    "concat of views": function(
        parameters="x: f32[n], " + listed(40, "x{0}: f32[a{0}, b{0}, c{0}, d{0}]"),
        result=f"concat([x, {listed(40, 'reshape(permute_dims(x{}, [2, 0, 3, 1])[::2, 1:], [-1])')}])",
    ),
    "stores": function(*["x[1:] = x[:-1] + sum(x) * 0.001"] * 40, result="", parameters="inout x: f32[n]"),
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_program_stays_symbolic(name):
    result = report("run", source(LONG[name]), "--device", "cpu", "--strict", "--check", "--dim", "n=1,100")
    assert [call["rung"] for call in result["calls"]] == ["symbolic"] * 2


def test_a_long_chain_of_bindings():
    facts = ", ".join(f"a{k + 1} = a{k} + 1" for k in range(20_000))
    text = f"fn main(x: f32[a0]) where {facts} {{ return x * a20000 }}"
    assert run(source(text), [[np.float32([1, 2])]], device="cpu")[1][0][0].tolist() == [20_002, 40_004]


@pytest.mark.parametrize(
    ("form", "file", "device"),
    [(form, "model.onnx", "cpu") for form in scaling.FORMS]
    + [(form, "model.cinn", DEVICE) for form in ("joined", "cache")],
)
def test_the_benchmarks_graphs_are_right(form, file, device):
    size = 1800 if form in ("wide", "joined") else 700
    model = scaling.write(form, size if device == "cpu" else 1100 if form == "joined" else 200, Path(file))
    call = report("run", model, "--device", device, "--strict", "--check", "--dim", "n=3")["calls"][0]
    assert call["rung"] == "symbolic"


@pytest.mark.parametrize("form", ["layers", "pairs"])
def test_like_steps_share_the_code_of_the_host_program(form):
    def count_lines(size):
        return cinnc("emit", scaling.write(form, size, Path("model.cinn")), "--stage", "llvm").stdout.count("\n")

    assert count_lines(2400) < 1.5 * count_lines(600)


def test_a_long_concat_can_be_printed_and_read_again():
    text = cinnc("emit", scaling.write("parts", 70, Path("model.cinn")), "--stage", "ir").stdout
    parts = [np.full((1, 16 if k == 0 else k % 3), k, np.float32) for k in range(70)]
    np.testing.assert_array_equal(run(source(text), [parts], device="ref")[1][0][0], np.concatenate(parts, axis=1))


def test_a_library_with_many_inputs():
    def total(count):
        lines = [f"x0 = x0 + x{k}" for k in range(1, count)]
        return source(function(*lines, result="x0", parameters=listed(count, "x{}: f32[n]")))

    cinnc("build", total(600), "--device", "cpu", "--arch", "x86-64", "-o", "built")
    inputs = [np.float32([k, 1]) for k in range(600)]
    assert run("built/libmodel.so", [inputs], device="cpu")[1][0][0].tolist() == [599 * 300, 600]
    assert "8192 is the most" in cinnc("build", total(8192), "--device", "cpu", "-o", "built", status=1).stderr
