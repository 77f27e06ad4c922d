"""The execution provider, inside ONNX Runtime."""

import json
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


def test_failures_become_errors_of_the_session():
    graph = "(float[n, 4] x, int64[k] rows) => (float[k, 4] y) { y = Gather(x, rows) }"
    model = onnx.parser.parse_model(OPSETS + graph).SerializeToString()
    with pytest.raises(Exception, match="exactt"):
        open_session(model, exactt="1")
    session = open_session(model, exact="1")
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"x": X, "rows": np.array([5])})
    np.testing.assert_array_equal(session.run(None, {"x": X, "rows": np.array([4])})[0], X[4:])
