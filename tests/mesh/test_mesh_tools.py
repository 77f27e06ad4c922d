"""cinnc and the C API under mpirun, and the tools in one process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from support import BIN, assert_close, cinnc, load_outputs, report, save_inputs, source, tool

BLOCK = Path(__file__).parent / "block.cinn"
MLP = """mesh dp=2, tp=2
fn main(x: f32[n@dp, h], up: f32[h, f@tp], down: f32[f@tp, h]) {
  return tanh(x @ up) @ down
}
"""
# All on this machine: shared memory between ranks, and loopback to mpirun.
SETTINGS = {
    "pml": "ob1",
    "btl": "self,vader",
    "btl_vader_single_copy_mechanism": "none",
    "plm": "isolated",
    "oob_tcp_if_include": "lo",
    "mpi_yield_when_idle": "1",
}

needs_mpi = pytest.mark.skipif(not (BIN / "mesh_transformer").exists() or not shutil.which("mpirun"), reason="no MPI")


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "CINN_CACHE_DIR": str(tmp_path / "cache"),
        "OMP_NUM_THREADS": "1",
        "HWLOC_COMPONENTS": "-gl",
    }.items():
        monkeypatch.setenv(name, value)


def mpirun(*words, status=0):
    settings = {f"OMPI_MCA_{name}": value for name, value in SETTINGS.items()}
    settings["LSAN_OPTIONS"] = "detect_leaks=0"  # Open MPI keeps memory to the end
    command = ["mpirun", "--oversubscribe", "--allow-run-as-root", "--bind-to", "none", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings, timeout=600, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_on(count, *words):
    return ["-n", count, BIN / "cinnc", "run", *words]


def kinds(call):
    return [(each["kind"], each["axis"]) for each in call["collectives"]]


@needs_mpi
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_tensor_parallel_transformer_block_matches_one_rank(device):
    calls = [json.loads(line) for line in mpirun("-n", 5, BIN / "mesh_transformer", BLOCK, device).stdout.splitlines()]
    assert [call["rung"] for call in calls] == ["symbolic"] * 2
    for call in calls:
        activations = 4 * call["dims"]["b"] * call["dims"]["s"] * call["dims"]["h"]
        assert call["collectives"] == [{"kind": "all_reduce", "axis": "tp", "bytes": activations}] * 2


@needs_mpi
def test_the_librarys_tests_pass_on_mpi():
    mpirun("-n", 6, BIN / "mesh_test", "--gtest_filter=CallTogether.*:Random.OnTheInterpreter")


@needs_mpi
def test_the_first_rank_writes_whole_outputs_and_a_refused_call_stops_no_other():
    rng = np.random.default_rng(0)
    shapes = [[(4, 3), (3, 6), (6, 3)], [(4, 3), (2, 6), (6, 3)], [(5, 3), (3, 6), (6, 3)], [(0, 3), (3, 7), (7, 3)]]
    calls = [[rng.standard_normal(shape, np.float32) for shape in call] for call in shapes]
    inputs = [word for index, call in enumerate(calls) for word in save_inputs(f"in{index}", call)]
    done = mpirun(*run_on(4, source(MLP), "--device", "cpu", "--json", "--check", "-o", "out", *inputs), status=1)
    result = json.loads(done.stdout)["calls"]
    assert "up has 2 elements on axis 0, but h = 3" in result[1]["error"]
    assert done.stderr.count("up has 2 elements") == 1
    assert [result[index]["layouts"] for index in (0, 2, 3)] == [[["dp", None]], [[None, None]], [["dp", None]]]
    assert [kinds(result[index]) for index in (0, 2, 3)] == [[("all_reduce", "tp")]] * 2 + [[]]
    assert result[2]["rung"] == "regenerated"
    for index in (0, 2, 3):
        x, up, down = calls[index]
        assert_close(load_outputs(index)[0], np.tanh(x.astype(float) @ up) @ down)


@needs_mpi
def test_inout_parameters_and_views_on_the_simulator():
    file = source("mesh a=2\nfn main(inout c: bf16[n, h@a], x: bf16[h@a, n]) { c[1:] = x.T[1:] - max(c) }")
    flags = ["--device", "sim", "--shape", "n=3,h=4", "--strides", "c=8,2", "--check"]
    text = mpirun(*run_on(2, file, *flags)).stdout
    assert text.count("matches ref") == text.count("all_reduce over a, 4 bytes") == 1


@needs_mpi
def test_the_wrong_number_of_ranks():
    done = mpirun(*run_on(3, source(MLP), "--device", "cpu", "--json"), status=1)
    assert "model.cinn:1:1: the mesh needs 4 ranks, but is run on 3" in json.loads(done.stdout)["calls"][0]["error"]


@needs_mpi
@pytest.mark.parametrize(
    ("file", "flags", "message"),
    [
        ("missing.cinn", ["--inputs", "in"], "rank 1: missing.cinn"),
        ("model.cinn", ["--inputs", "missing"], "rank 1: missing: No such file"),
        ("model.cinn", ["--dim", "n=6"], "the ranks are out of step"),
    ],
)
def test_an_error_on_one_rank_ends_all(file, flags, message):
    source("mesh a=2\nfn main(x: f32[n@a]) { return sum(x) }")
    good = run_on(1, "model.cinn", "--device", "ref", "--json", *save_inputs("in", [np.ones(4, np.float32)]))
    done = mpirun(*good, ":", *run_on(1, file, "--device", "ref", "--json", *flags), status=1)
    assert message in json.loads(done.stdout)["calls"][0]["error"]


@needs_mpi
def test_a_file_that_no_rank_can_parse_gives_one_report():
    done = mpirun(*run_on(2, source("mesh a=2\nfn main(x: f32[n@b]) { return x }"), "--json"), status=1)
    assert "the mesh has no axis called b" in json.loads(done.stdout)["calls"][0]["error"]


def test_without_the_component_a_mesh_is_refused():
    for folder, pattern in {"bin": "cinnc", "lib": "libcinn.so*"}.items():
        Path(folder).mkdir()
        for file in (BIN.parent / folder).glob(pattern):
            shutil.copy(file, folder, follow_symlinks=False)
    launched = os.environ | {"OMPI_COMM_WORLD_RANK": "0"}
    done = tool(Path("bin/cinnc").resolve(), "run", source(MLP), status=1, env=launched)
    assert "a mesh needs cinn's MPI component" in done.stderr


def test_explain_shows_layouts_and_formulas():
    text = cinnc("explain", source(MLP)).stdout
    assert "x = parameter: f32[n@dp, h]" in text
    assert "matmul: f32[n@dp, h], a partial sum over tp" in text
    assert "over tp: 4 * (n // 2) * h bytes" in text
    assert "n % 2 == 0" in text
    assert kinds(report("explain", "model.cinn", "--dim", "f=3")) == []
    assert "f_over_2" in cinnc("emit", "model.cinn", "--stage", "ir").stdout


def test_one_process_interprets_the_whole_program_and_loads_no_mpi():
    done = cinnc("run", BLOCK, "--device", "ref", "--dim", "d=32", env=os.environ | {"LD_DEBUG": "files"})
    assert "1 call on ref" in done.stdout
    assert "libcinn.so" in done.stderr
    assert "libmpi" not in done.stderr
    assert "0 mismatches" in cinnc("verify", source(MLP)).stdout


def test_a_mesh_of_one_rank_needs_no_mpi():
    file = source(MLP.replace("=2", "=1"))
    assert kinds(report("run", file, "--device", "cpu", "--check")["calls"][0]) == []


def test_what_cannot_take_a_mesh_says_so():
    file = source(MLP)
    assert "use `mpirun -n 4 cinnc run`" in cinnc("run", file, "--device", "cpu", status=1).stderr
    assert "an ahead-of-time build cannot take a mesh" in cinnc("build", file, "-o", "out", status=1).stderr
    assert "cannot take a mesh" in tool("cinnbench", file, "--device", "sim", status=1).stderr
