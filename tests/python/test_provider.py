"""The execution provider, inside ONNX Runtime."""

import json
import os
import random
from pathlib import Path

import cinn.onnxruntime
import numpy as np
import onnx.parser
import onnxruntime
import pytest

RANDOM = np.random.default_rng(3)
OPSETS = '<ir_version: 10, opset_import: ["" : 21]> g '
NAME = cinn.onnxruntime.get_ep_name()
X = RANDOM.standard_normal((5, 4)).astype(np.float32)


@pytest.fixture(scope="module", autouse=True)
def registered():
    onnxruntime.register_execution_provider_library(NAME, cinn.onnxruntime.get_library_path())


def open_session(model, **settings):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.log_severity_level = True, 4
    cpu = onnxruntime.OrtHardwareDeviceType.CPU
    options.add_provider_for_devices(
        [each for each in onnxruntime.get_ep_devices() if each.ep_name == NAME and each.device.type == cpu], settings
    )
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def providers_of(graph, feeds, **settings):
    """Compares with ONNX Runtime alone, and tells who ran each step of a call."""
    model = onnx.parser.parse_model(OPSETS + graph).SerializeToString()
    ours, theirs = open_session(model, **settings), onnxruntime.InferenceSession(model)
    for feed in feeds:
        for got, want in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    events = json.loads(Path(ours.end_profiling()).read_text())
    ran = [event["args"]["provider"] == NAME for event in events if "provider" in event.get("args", {})]
    return ["cinn" if is_ours else "theirs" for is_ours in ran[: len(ran) // len(feeds)]]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_whole_model_is_one_step_at_every_shape(device):
    graph = """(float[n, 4] x) => (float[n, 2] y, int64[2, k] z) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
      p = MatMul(x, w)  y = Softmax(p)  r = Relu(x)  z = NonZero(r) }"""
    assert providers_of(graph, [{"x": X}, {"x": X[:1]}, {"x": X[:0]}], device=device) == ["cinn"]


def test_a_node_that_cinn_lacks_parts_the_groups():
    graph = """(float[n, 4] x) => (float[n, 4] y) {
      a = Tanh(x)  words = Cast<to = 8>(a)  b = Cast<to = 1>(words)  c = Add(a, b)  y = Exp(c) }"""
    assert providers_of(graph, [{"x": X}]) == ["cinn", "theirs", "theirs", "cinn"]


def test_a_loop_reads_values_from_outside():
    graph = """(float[n, 4] x, int64 trips) => (float[n, 4] y) {
      scale = Sigmoid(x)
      y = Loop(trips, "", x) <body = body (int64 i, bool going, float[n, 4] old) => (bool goes_on, float[n, 4] new) {
        goes_on = Identity(going)  new = Mul(old, scale) }> }"""
    assert providers_of(graph, [{"x": X, "trips": np.array(trips)} for trips in (12, 0, 1)]) == ["cinn"]


def branching(taken):
    return f"""(float[n, 4] x, bool flag) => (float[n, 4] y) {{
      y = If(flag) <then_branch = t () => (float[n, 4] t) {{ {taken} }},
                    else_branch = e () => (float[n, 4] e) {{ e = Neg(x) }}> }}"""


def test_a_node_is_left_if_only_its_subgraph_reads_an_input():
    assert providers_of(branching("t = Abs(x)"), [{"x": X, "flag": np.array(True)}]) == ["theirs", "theirs"]


def test_a_large_branch_is_a_group_of_its_own():
    chain = "  ".join(f"t{k + 1} = Sin(t{k})" for k in range(40))
    graph = branching(f"t0 = Abs(x)  {chain}  t = Exp(t40)")
    assert providers_of(graph, [{"x": X, "flag": np.array(True)}]) == ["cinn", "theirs"]


def test_a_branch_is_parted_around_a_node_that_cinn_lacks():
    graph = branching("a = Abs(x)  words = Cast<to = 8>(a)  t = Cast<to = 1>(words)")
    assert providers_of(graph, [{"x": X, "flag": np.array(True)}]) == ["cinn", "theirs", "theirs", "theirs"]


def test_nodes_whose_results_nothing_reads_are_no_group():
    graph = "(float[n, 4] x) => (float[n, 4] y) { words = Cast<to = 8>(x)  y = Cast<to = 1>(words)  unused = Exp(y) }"
    assert "cinn" not in providers_of(graph, [{"x": X}])


def test_failures_become_errors_of_the_session():
    graph = "(float[n, 4] x, int64[k] rows) => (float[k, 4] y) { y = Gather(x, rows) }"
    model = onnx.parser.parse_model(OPSETS + graph).SerializeToString()
    with pytest.raises(Exception, match="exactt"):
        open_session(model, exactt="1")
    session = open_session(model, exact="1")
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"x": X, "rows": np.array([5])})
    np.testing.assert_array_equal(session.run(None, {"x": X, "rows": np.array([4])})[0], X[4:])


def test_a_map_over_a_sequence_is_taken_once_it_is_a_loop():
    graph = """(float[n, 4] x) => (float[m, 4] y) { both = SequenceConstruct(x, x)
      each = SequenceMap(both) <body = body (float[n, 4] old) => (float[n, 4] new) { new = Exp(old) }>
      y = ConcatFromSequence<axis = 0>(each) }"""
    assert "cinn" in providers_of(graph, [{"x": X}])


# Each takes one or two values of x's shape, and gives another. cinn lacks the first.
STEPS = [
    "{y}_words = Cast<to = 8>({a})  {y} = Cast<to = 1>({y}_words)",
    "{y} = Tanh({a})",
    "{y} = Mean({a}, {b})",
    "{y} = Mul({a}, scale)",
    "{y} = MatMul({a}, weights)",
    "{y} = Softmax<axis = 0>({a})",
    "{y} = LeakyRelu<alpha = 0.25>({a})",
    "{y}_mean = ReduceMean({a}, axes)  {y} = Max({y}_mean, {b})",
    "{y}_l, {y}_r = Split<axis = 1, num_outputs = 2>({a})  {y} = Concat<axis = -1>({y}_r, {y}_l)",
]


def random_nodes(chance, outside, prefix, depth=0):
    """Returns their text, and the values that they give."""
    values, nodes = list(outside), []

    def subgraph(name, inputs="", first_output="", first_node="", carried=()):
        text, made = random_nodes(chance, [*values, *carried], f"{name}_", depth + 1)
        return f"{name} ({inputs}) => ({first_output} float[n, 4] {made[-1]}) {{ {first_node} {text} }}"

    for index in range(chance.randint(1, chance.choice([3, 3, 40]) if depth == 1 else 8)):
        y, a, b, kind = f"{prefix}{index}", chance.choice(values[-3:]), chance.choice(values), chance.random()
        if kind < 0.12 and depth < 2:
            nodes.append(f"{y} = If(flag) <then_branch = {subgraph(y + 't')}, else_branch = {subgraph(y + 'e')}>")
        elif kind < 0.24 and depth < 2:
            inputs, passing = f"int64 {y}i, bool {y}going, float[n, 4] {y}old", f"{y}on = Identity({y}going)"
            body = subgraph(f"{y}b", inputs, f"bool {y}on,", passing, [f"{y}old"])
            nodes.append(f'{y} = Loop(trips, "", {a}) <body = {body}>')
        else:
            nodes.append(chance.choice(STEPS).format(y=y, a=a, b=b))
        values.append(y)
    return "  ".join(nodes), values[len(outside) :]


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("CINN_FUZZ_SEEDS", "0:10").split(":"))))
def test_random_graphs_are_parted_soundly(seed):
    chance = random.Random(seed)
    nodes, values = random_nodes(chance, ["x"], "v")
    outputs = ", ".join(f"float[n, 4] {name}" for name in values if name == values[-1] or chance.random() < 0.3)
    weights = ", ".join(f"{chance.uniform(-0.25, 0.25):.3f}" for _ in range(16))
    graph = f"""(float[n, 4] x, bool flag, int64 trips) => ({outputs})
      <float[4] scale = {{1, -0.5, 0.25, -1}}, float[4, 4] weights = {{{weights}}}, int64[1] axes = {{1}}>
      {{ {nodes} }}"""
    feeds = [{"x": X[:n], "flag": np.array(n > 1), "trips": np.array(n - 1)} for n in (3, 1)]
    providers_of(graph, feeds, device="sim" if seed % 10 == 9 else "cpu")
