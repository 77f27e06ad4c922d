"""The files of --inputs: each one that names an input is used or refused."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from support import cinnc, load_outputs, report, source, tool

SCALED = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[2] scale, float[n, 2] x, float[1, 2] "layer/bias") => (float[n, 2] y)
<float[2] scale = {2, 2}, float[1, 2] "layer/bias" = {100, 100}> {
    scaled = Mul(x, scale)
    y = Add(scaled, "layer/bias")
}"""


def folder(name, files):
    for stem, values in files.items():
        Path(name, stem).parent.mkdir(parents=True, exist_ok=True)
        np.save(Path(name, f"{stem}.npy"), np.array(values, np.float32))
    return ["--inputs", name]


def results(model, *flags):
    done = report("run", model, "--device", "cpu", "-o", "out", *flags)
    return done, [load_outputs(call)[0].ravel().tolist() for call in range(len(done["calls"]))]


@pytest.fixture
def scaled():
    onnx.save(onnx.parser.parse_model(SCALED), "scaled.onnx")
    return "scaled.onnx"


def test_each_call_replaces_the_initializers_that_it_names(scaled):
    calls = [{"scale": [5, 6]}, {}, {"layer/bias": [[7, 8]]}, {"scale": [3, 4]}]
    flags = [word for k, files in enumerate(calls) for word in folder(f"in{k}", {"input_0": [[1, 10]]} | files)]
    done, values = results(scaled, *flags, "--check")
    assert values == [[105, 160], [102, 120], [9, 28], [103, 140]]
    assert done["plans"] == 3


def test_set_replaces_an_initializer(scaled):
    assert results(scaled, *folder("in", {"x": [[1, 10]]}), "--set", "layer/bias=1", "--set", "scale=3")[1] == [[4, 31]]
    assert results(scaled, "--dim", "n=1", "--set", "x=1", "--set", "scale=3,4")[1] == [[103, 104]]


@pytest.mark.parametrize("command", [["cinnc", "explain"], ["cinnc", "run"], ["cinnbench"]])
def test_every_tool_reads_an_optional_input(scaled, command):
    flags = folder("in", {"x": [[1, 10]], "scale": [1, 2, 3]})
    done = tool(*command, scaled, "--device", "cpu", *flags, status=1)
    assert "scale" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [({"input_0": [[1, 1]], "input_1": [1, 1]}, "as in scale.npy"), ({"x": [[1, 1]], "input_0": [[2, 2]]}, "both")],
)
def test_no_file_is_passed_over(scaled, files, message):
    assert message in cinnc("run", scaled, "--device", "cpu", *folder("in", files), status=1).stderr


def test_names_that_look_like_places():
    model = source("fn f(input_1: f32[n], input_2: f32[n]) { return input_1 - input_2 }")
    flags = folder("names", {"input_1": [5], "input_2": [1]}) + folder("places", {"input_0": [7], "input_1": [1]})
    assert results(model, *flags)[1] == [[4], [6]]
