"""No command writes over a file that it reads, under any name."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import external_data_helper, numpy_helper, parser
from support import cinnc, source, tool

TWICE = "fn main(x: f32[n]) {\n  return x * 2\n}\n"
ONES = np.ones(4, np.float32)
BENCH = "cinnbench --device sim --no-ratios"


def external(name, location):
    tensor = numpy_helper.from_array(ONES, name)
    Path(location).write_bytes(tensor.raw_data)
    external_data_helper.set_external_data(tensor, Path(location).name)
    tensor.ClearField("raw_data")
    return tensor


@pytest.fixture(autouse=True)
def files(private_folder):
    for folder in ("in", "proto", "nets", "out/0"):
        os.makedirs(folder)
    source(TWICE)
    np.save("in/x.npy", ONES)
    Path("proto/x.pb").write_bytes(external("x", "proto/x.bin").SerializeToString())
    for name, op in [("net", "Add"), ("unknown", "NoSuchOp")]:
        model = parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) {{ y = {op}(x, w) }}'
        )
        model.graph.initializer.append(external("w", f"nets/{name}.bin"))
        Path(f"nets/{name}.onnx").write_bytes(model.SerializeToString())
    assert onnx.load("nets/net.onnx").graph.initializer[0].raw_data == ONES.tobytes()
    Path("tuning").write_text("cinn-tuning 1\ndevice sm_90 cinn simulator (H100)\n\nend\n")
    shutil.copy(Path(__file__).parents[1] / "released/stored/version1.json", "old.json")


def refused(command, precious):
    before = Path(precious).read_bytes()
    assert "will not write" in tool(*command.split(), status=1).stderr
    assert Path(precious).read_bytes() == before


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "precious"),
    [
        ("cinnc emit model.cinn -o", "model.cinn"),
        ("cinnc emit nets/net.onnx -o", "nets/net.bin"),
        ("cinnc emit model.cinn --inputs in -o", "in/x.npy"),
        ("cinnc emit model.cinn --inputs proto -o", "proto/x.bin"),
        ("cinnc emit model.cinn --device sim --tuning tuning -o", "tuning"),
        (f"{BENCH} rmsnorm model.cinn -o", "model.cinn"),
        (f"{BENCH} nets/net.onnx --html", "nets/net.bin"),
        (f"{BENCH} nets/unknown.onnx -o", "nets/unknown.bin"),
        (f"{BENCH} model.cinn --inputs in -o", "in/x.npy"),
        (f"{BENCH} model.cinn --tune --tuning", "model.cinn"),
        (f"{BENCH} model.cinn --tuning tuning -o", "tuning"),
        (f"{BENCH} model.cinn --compare old.json -o", "old.json"),
        ("cinnbench --from old.json --html", "old.json"),
    ],
)
def test_a_file_that_is_read_is_not_written(command, precious, link):
    if link:
        link(precious, "alias")
    refused(f"{command} {'alias' if link else f'in/../{precious}'}", precious)


def test_two_outputs_are_not_one_file():
    assert "one file" in tool(*f"{BENCH} model.cinn -o new --html ./new".split(), status=1).stderr
    assert not Path("new").exists()


@pytest.mark.parametrize("name", ["w.h", "libw.a"])
def test_a_build_spares_its_source(name):
    refused(f"cinnc build {source(TWICE, f'out/{name}')} --device cpu --name w -o out", f"out/{name}")


def test_a_run_spares_the_input_of_a_later_call():
    np.save("out/0/output_0.npy", ONES)
    os.mkdir("next")
    os.symlink("../out/0/output_0.npy", "next/x.npy")
    refused("cinnc run model.cinn --device ref --inputs in --inputs next -o out", "out/0/output_0.npy")
    file = source(TWICE.replace("x", "output_0"), "chained.cinn")
    refused(f"cinnc run {file} --device ref --inputs out/0 -o out", "out/0/output_0.npy")


def test_other_files_beside_the_inputs_are_replaced():
    for value in (1, 3):
        np.save("out/0/x.npy", ONES * value)
        cinnc("run", "model.cinn", "--device", "ref", "--inputs", "out/0", "-o", "out")
        assert np.load("out/0/output_0.npy").tolist() == [2 * value] * 4
        cinnc("emit", "nets/net.onnx", "--inputs", "in", "-o", "nets/net.cu")
        cinnc("emit", "rmsnorm", "-o", "in/kernel.cu")
