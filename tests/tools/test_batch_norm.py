"""ONNX's BatchNormalization in inference: its constants are folded, but not at the price of accuracy."""

import numpy as np
import onnx.parser
import pytest
from support import cinnc, run

RANDOM = np.random.default_rng(4)
SCALE, SHIFT, VARIANCE = np.float32([[0.7, -1.3, 2.1], [0.3, 0.1, -0.9], [0.6, 1.7, 1e-4]])


@pytest.mark.parametrize(("deviations", "flags", "vectors"), [(3, [], 2), (1e5, [], 3), (3, ["--exact"], 4)])
def test_constants_are_folded_unless_that_would_cancel(deviations, flags, vectors):
    mean = np.sqrt(VARIANCE) * np.float32([0.5, -1, -deviations])
    constants = {"scale": SCALE, "shift": SHIFT, "mean": mean, "variance": VARIANCE}
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 22]>
      g (float[N, 3, L] x) => (float[N, 3, L] y) { y = BatchNormalization(x, scale, shift, mean, variance) }""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    onnx.save(model, "model.onnx")
    scale, shift, mean, variance = (value.astype(float)[:, None] for value in constants.values())
    x = (mean + np.sqrt(variance) * RANDOM.standard_normal((2, 3, 50))).astype(np.float32)
    _, [[y]] = run("model.onnx", [[x]], *flags, device="cpu")
    np.testing.assert_allclose(y, (x - mean) / np.sqrt(variance + 1e-5) * scale + shift, rtol=0, atol=3e-6)
    plan = cinnc("emit", "model.onnx", "--device", "cpu", "--stage", "fused", *flags).stdout
    assert (plan.count("group "), plan.count(" reads "), "subtract" in plan) == (1, 1 + vectors, vectors > 2)
