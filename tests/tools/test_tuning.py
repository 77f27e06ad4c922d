"""Tuning records: the search, their use, and the refusal of bad ones."""

import json
import random
from pathlib import Path

import pytest
from support import source, tool

DEVICE = "device sm_90 cinn simulator (H100)"
ADD = "fn main(x: f32[n], y: f32[n]) {\n  return exp(x) + y\n}\n"
MIXED = """fn main(x: f32[n, k], y: f32[k, n], z: f32[k]) {
  return x - sum(x, axis=1, keepdims=true), sum(y * y, axis=0), z + z
}
"""
RANGES = {
    "pointwise_threads": (128, 1024),
    "pointwise_bytes": (16, 128),
    "subwarp_chunks": (1, 4),
    "warp_chunks": (2, 8),
    "block_chunks": (2, 8),
    "longest_unsplit": (4096, 131072),
    "shortest_piece": (2048, 32768),
    "row_blocks": (4, 32),
    "column_blocks": (1, 16),
}


def record(*lines, head=("cinn-tuning 1", DEVICE, "function model.cinn:main"), tail=("end",)):
    Path("tuning").write_text("\n".join([*head, *lines, *tail]) + "\n")
    return ["--tuning", "tuning"]


def cuda(*flags):
    return tool("cinnc", "emit", "model.cinn", "--dim", "n=4096", *flags).stdout


def test_the_search_writes_a_record_that_lowers_the_count():
    flags = [source(ADD), "--device", "sim", "--no-ratios", "--dim", "n=4096", "--json"]
    search = tool("cinnbench", *flags, "--tune", "--tuning", "tuning")
    assert "tuned model.cinn:main" in search.stderr
    lines = Path("tuning").read_text().split("\n")
    assert lines[:2] == ["cinn-tuning 1", DEVICE]
    assert "pointwise_threads 128" in lines  # a small tensor spreads over more multiprocessors
    [case] = json.loads(search.stdout)["cases"]
    assert case["checked_against"] == "ref"
    assert "__launch_bounds__(128" in cuda("--device", "sim", "--tuning", "tuning")


def test_a_record_changes_only_its_own_function():
    source(ADD)
    assert "__launch_bounds__(512" in cuda(*record("pointwise_threads 512"))
    assert cuda(*record("function other.cinn:main", "pointwise_threads 512")) == cuda()


@pytest.mark.parametrize("corner", ["least", "most", "mixed"])
def test_values_are_right_at_the_ends_of_the_ranges(corner):
    draw = random.Random(3)
    pick = {"least": min, "most": max, "mixed": draw.choice}[corner]
    flags = record(*(f"{name} {pick(ends)}" for name, ends in RANGES.items()))
    sizes = ["--dim", "n=3", "--dim", "k=5,130,999,2048,9001,140001", "--range", "x=0..1"]
    tool("cinnc", "run", source(MIXED), "--device", "sim", "--check", *sizes, *flags)


@pytest.mark.parametrize(
    ("lines", "parts", "message"),
    [
        (["pointwise_threads 384"], {}, "tuning:4:1: pointwise_threads must be a power of two from 128 to 1024"),
        (["warp_chunks 16"], {}, "from 2 to 8"),
        (["warp_chunks"], {}, "from 2 to 8"),
        (["function other", "speed 9"], {}, "no setting called 'speed'"),
        (["warp_chunks 2", "warp_chunks 4"], {}, "set twice"),
        (["function model.cinn:main"], {}, "listed twice"),
        (["end", "warp_chunks 2"], {}, "after 'end'"),
        (["\0"], {}, "printable"),
        ([], {"tail": []}, "cut short"),
        ([], {"head": ["{}"]}, "not a tuning record"),
        ([], {"head": ["cinn-tuning 2"]}, "version '2'"),
        ([], {"head": ["cinn-tuning 1", "device sm_80 A100"]}, "made for 'sm_80 A100', but the device is 'sm_90"),
    ],
)
def test_a_bad_record_is_refused(lines, parts, message):
    assert message in tool("cinnc", "run", source(ADD), "--device", "sim", *record(*lines, **parts), status=1).stderr


def test_only_a_gpu_is_tuned():
    assert "needs a GPU" in tool("cinnbench", source(ADD), "--device", "ref", "--tune", status=1).stderr
    assert "made for" in tool("cinnc", "run", "model.cinn", "--device", "cpu", *record(), status=1).stderr


def test_a_build_uses_a_record_for_its_architecture():
    flags = ["build", source(ADD), "-o", "out", "--name", "model", *record("pointwise_threads 512")]
    assert "made for sm_90" in tool("cinnc", *flags, "--arch", "sm_80", status=1).stderr
    tool("cinnc", *flags, "--arch", "sm_90")
    run = tool("cinnc", "run", "out/libmodel.so", "--device", "sim", "--dim", "n=4096", "--json")
    assert json.loads(run.stdout)["calls"][0]["kernels"][0]["block"][0] == 512
