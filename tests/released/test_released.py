"""Programs written for a release keep working, and files stored by one keep opening. Add to stored/; never edit it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from surface import BIN, STORED, surface, tool


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))


def test_the_public_surface_only_grows_and_on_purpose():
    recorded, present = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(surface())
    assert recorded - present == set(), "programs may depend on these"
    assert present - recorded == set(), "these would be public for good: record them with surface.py"


def test_a_file_of_the_first_language_version_keeps_its_meaning():
    x, cache, slots = np.float32([[3, 4, 0, 5], [-6, 8, 12, 5]]), np.ones((3, 2), np.float32), np.array([-1, 2])
    for name, array in {"x": x, "cache": cache, "slots": slots, "half": np.array(2)}.items():
        np.save(name, array)
    tool("cinnc", "run", STORED / "version1.cinn", "--device", "cpu", "--inputs", ".", "-o", "out")
    outputs = [np.load(f"out/0/output_{index}.npy").tolist() for index in range(4)]
    assert outputs == [[5, 10], [3, 2], [[1, 2, 0, 2], [-3, 4, 6, 2]], [[1, 1], [1, 1], [24, 10]]]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the stored library is for x86-64")
def test_a_built_library_of_the_first_version_runs_and_is_guarded():
    np.save("table", np.float32([10, 20, 30]))
    call = [BIN / "cinnc", "run", STORED / "libversion1.so", "--device", "cpu", "--inputs", ".", "-o", "out", "--json"]
    np.save("ids", np.int32([2, 0]))
    assert json.loads(tool(*call, "--check"))["calls"][0]["dims"] == {"n": 2, "m": 2}
    assert np.load("out/0/output_0.npy").tolist() == [30, 10]
    np.save("ids", np.int32([2, 3]))
    assert "index 3 is out of range" in subprocess.run(call, capture_output=True, text=True, check=False).stdout


def test_a_benchmark_record_of_the_first_version_opens_whole():
    record = STORED / "version1.json"
    assert json.loads(tool("cinnbench", "--from", record, "--json")) == json.loads(record.read_text())
    arguments = ["rmsnorm", "--device", "sim", "--shape", "rows=4,h=64", "--rung", "unfused", "--compare", record]
    assert subprocess.run([BIN / "cinnbench", *arguments], capture_output=True, check=False).returncode == 3


def test_a_tuning_record_of_the_first_version_is_obeyed():
    call = ["swiglu", "--device", "sim", "--shape", "rows=4,h=64"]
    assert "__launch_bounds__(128" not in tool("cinnc", "emit", *call)
    assert "__launch_bounds__(128" in tool("cinnc", "emit", *call, "--tuning", STORED / "version1.tuning")
