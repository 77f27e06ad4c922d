"""cinnc from the outside: usage, bad input, inputs and outputs, and its reports."""

import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import BIN, MODELS, cinnc, clocked_driver, library, load_outputs, report, run, save_inputs, source

SCALE = "fn main(x: f32[n, h], w: f32[h], k: f32) {\n  return x * w + k\n}\n"
COPY = "fn main(x: f32[n], i: i32[n], k: f32) {\n  return x + 0, i + 0, k + 0\n}\n"
LOOKUP = "fn main(table: f32[v], ids: i64[n]) {\n  return take(table, ids, axis=0)\n}\n"


def scale_inputs(n, h, weights=None):
    return [np.arange(n * h, dtype=np.float32).reshape(n, h), np.full(weights or h, 2, np.float32), np.float32(1)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "usage"),
        ("frobnicate", "unknown command"),
        ("run", "needs FILE"),
        ("run a b", "unexpected argument 'b'"),
        ("run rmsnorm --frobnicate", "unknown flag --frobnicate"),
        ("run rmsnorm --stage ir", "does not apply"),
        ("run rmsnorm --device", "--device needs"),
        ("run rmsnorm --device gpu", "not 'gpu'"),
        ("run rmsnorm --json=1", "takes no value"),
        ("run rmsnorm --dim rows", "--dim needs"),
        ("run rmsnorm --dim rows=-1", "--dim needs"),
        ("run rmsnorm --dim rows=1,", "--dim needs"),
        ("run rmsnorm --dim rows=8..4", "--dim needs"),
        ("run rmsnorm --dim rows=99999999999999999999", "--dim needs"),
        ("run rmsnorm --shape rows=1,2", "--shape needs"),
        ("run rmsnorm --type T=f31", "--type needs"),
        ("run rmsnorm --set eps=tiny", "--set needs"),
        ("run rmsnorm --range x=2..1", "--range needs"),
        ("run rmsnorm --max-plans 0", "--max-plans needs"),
        ("run rmsnorm --inputs a --dim h=1", "cannot be combined"),
        ("emit rmsnorm --dim h=1,2", "one call"),
        ("cache purge", "list or clear"),
    ],
)
def test_bad_usage(line, message):
    done = cinnc(*line.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("command", ["run", "emit", "explain", "verify", "kernels", "cache", "doctor"])
def test_help(command):
    assert f"  {command} " in cinnc("--help").stdout
    assert cinnc(command, "--help").stdout.startswith(f"usage: cinnc {command}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.cinn", "absent.cinn"),
        ("absent", "neither a file nor a built-in kernel"),
        ("rmsnorm --fn other", "other"),
        ("rmsnorm --dim width=3", "rmsnorm: rmsnorm has no dim named width; it has rows, h"),
        ("rmsnorm --set epsilon=1", "no input named epsilon"),
        ("rmsnorm --set weight=1,2 --dim h=3", "2 values, but it has 3 elements"),
        ("rmsnorm --shape rows=1000000000,h=1000000", "not enough memory"),
        ("rmsnorm --inputs absent", "absent"),
        ("rmsnorm --inputs .", "no x.npy, input_0.npy or input_0.pb"),
        ("cross_entropy --set target=0.5", "cannot hold 0.5"),
        ("cross_entropy --range target=0.2..0.4", "holds integers"),
    ],
)
def test_bad_input(line, message):
    done = cinnc("run", *line.split(), "--device", "ref", "-o", "out", "--json", status=1)
    [call] = json.loads(done.stdout)["calls"]
    assert not call["ok"]
    assert message in call["error"]
    assert message in done.stderr
    assert not Path("out").exists()


def test_a_syntax_error_is_located_and_reaches_every_call():
    file = source("fn main(x: f32[n]) {\n  return x + * x\n}\n")
    result = report("run", file, "--device", "sim", "--dim", "n=1,2,3", status=1)
    assert (result["device"], result["plans"], result["kernels_compiled"], result["cache_hits"]) == ("sim", 0, 0, 0)
    assert len(result["calls"]) == 3
    assert all("model.cinn:2:14" in call["error"] and "^" in call["error"] for call in result["calls"])


@pytest.mark.parametrize("command", ["run", "emit", "explain", "verify"])
def test_a_cut_off_model_is_refused(command):
    whole = (MODELS / "rope.bf16.onnx").read_bytes()
    Path("cut.onnx").write_bytes(whole[: len(whole) // 2])
    assert "cut.onnx" in cinnc(command, "cut.onnx", status=1).stderr


def test_a_cut_off_input_is_refused():
    inputs = save_inputs("in", scale_inputs(9, 9))
    os.truncate("in/input_0.npy", 200)
    assert "input_0.npy" in cinnc("run", source(SCALE), "--device", "ref", *inputs, status=1).stderr


def test_a_refused_call_stops_no_other_and_writes_nothing():
    calls = [scale_inputs(2, 8), scale_inputs(2, 8, weights=7), scale_inputs(3, 5)]
    inputs = [word for index, call in enumerate(calls) for word in save_inputs(f"in{index}", call)]
    result = report("run", source(SCALE), "--device", "sim", "-o", "out", *inputs, status=1)
    assert [call["ok"] for call in result["calls"]] == [True, False, True]
    assert "7" in result["calls"][1]["error"] and "8" in result["calls"][1]["error"]
    assert sorted(os.listdir("out")) == ["0", "2"]
    np.testing.assert_array_equal(load_outputs(2)[0], calls[2][0] * 2 + 1)


@pytest.mark.parametrize("device", ["sim", "ref"])
def test_an_index_out_of_range_fails_only_its_call(device):
    table = np.arange(5, dtype=np.float32)
    inputs = [*save_inputs("bad", [table, np.array([1, 77])]), *save_inputs("good", [table, np.array([4, 0])])]
    bad, good = report("run", source(LOOKUP), "--device", device, "-o", "out", *inputs, status=1)["calls"]
    assert "77" in bad["error"]
    assert good["ok"]
    assert os.listdir("out") == ["1"]


def test_the_report_of_a_run():
    result, _ = run(source(SCALE), [scale_inputs(4, 8), scale_inputs(0, 8)], device="sim")
    assert (result["format_version"], result["device"], result["plans"]) == (1, "sim", 1)
    assert (result["kernels_compiled"], result["cache_hits"]) == (1, 0)
    full, empty = result["calls"]
    expected = {"ok": True, "dims": {"n": 4, "h": 8}, "rung": "symbolic", "reason": "", "static": [], "launches": 1}
    assert {key: full[key] for key in expected} == expected
    assert full["outputs"] == ["f32[4, 8]"]
    assert full["traffic"]["input_0"] == full["traffic"]["output_0"] == {"bytes": 128, "accesses": 8, "sectors": 4}
    assert full["traffic"]["workspace"]["bytes"] == 0
    assert (full["matrix_multiply_adds"], full["bank_conflicts"], full["operand_bank_conflicts"]) == (0, 0, 0)
    assert (empty["launches"], empty["traffic"]["input_0"]["bytes"]) == (0, 0)


def test_json_is_valid_whatever_bytes_a_name_holds():
    name = b'we"ird\xff\xc0\xaf\xed\xa0\x80\x1b\xc3\xa9.cinn'
    done = subprocess.run([BIN / "cinnc", "run", name, "--json"], capture_output=True, check=False)
    assert 'we"ird' + "\ufffd" * 6 + "\x1b\xe9.cinn" in json.loads(done.stdout.decode())["calls"][0]["error"]


def test_sizes_combine_and_double():
    calls = report("run", source(SCALE), "--device", "ref", "--dim", "n=0,3", "--dim=h=2..9")["calls"]
    assert [call["dims"] for call in calls] == [{"n": n, "h": h} for n in (0, 3) for h in (2, 4, 8, 9)]
    calls = report("run", "model.cinn", "--device", "ref", "--shape", "n=1,h=2", "--shape", "h=4,n=3")["calls"]
    assert [call["dims"] for call in calls] == [{"n": 1, "h": 2}, {"n": 3, "h": 4}]


def random_outputs(*flags):
    cinnc("run", source(COPY), "--device", "ref", "-o", "out", *flags)
    return load_outputs(0)


def test_random_inputs_follow_the_seed():
    first, again, other = (random_outputs("--dim", "n=20000", "--seed", seed)[0] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()
    assert abs(first.mean()) < 0.03 and abs(first.std() - 1) < 0.03


def test_a_large_random_input_is_filled_to_its_end():
    file = source("fn main(x: f32[n]) {\n  return x[:3], x[4194301:]\n}\n")
    cinnc("run", file, "--device", "ref", "--dim", "n=4194304", "-o", "out")
    first, last = load_outputs(0)
    assert first.all() and (first == last).all()


def test_a_repeated_choice_is_printed_once():
    file = source("fn main(x: f32[n]) {\n  return break_graph(x + 1) * 2\n}\n")
    [line] = [line for line in cinnc("run", file, "--device", "sim").stdout.splitlines() if "pointwise" in line]
    assert line.endswith("(2 times)")


def test_set_and_range_steer_random_inputs():
    x, i, k = random_outputs("--dim", "n=999", "--range", "x=0.1..2", "--range", "i=-1..2", "--set", "k=1e-6")
    assert 0.1 <= x.min() < 0.2 and 1.9 < x.max() <= 2
    assert set(i) == {-1, 0, 1, 2}
    assert k == np.float32(1e-6)
    x, i, _ = random_outputs("--dim", "n=3", "--set", "x=-inf", "--set", "i=7,8,9")
    assert (list(x), list(i)) == ([-np.inf] * 3, [7, 8, 9])


def test_random_indices_cover_their_axis():
    cinnc("run", source(LOOKUP), "--device", "ref", "--shape", "v=3,n=99", "--set", "table=10,20,30", "-o", "out")
    assert set(load_outputs(0)[0]) == {10, 20, 30}


def test_set_binds_a_dim_parameter():
    file = source("fn main(d: dim) {\n  return arange(d)\n}\n")
    cinnc("run", file, "--device", "ref", "--set", "d=4", "-o", "out")
    assert list(load_outputs(0)[0]) == [0, 1, 2, 3]


def test_inputs_by_name_and_by_flag():
    os.mkdir("in")
    np.save("in/x.npy", np.ones((1, 2), np.float32))
    np.save("in/input_1.npy", np.array([3, 4], np.float32))
    cinnc("run", source(SCALE), "--device", "ref", "--inputs", "in", "--set", "k=10", "-o", "out")
    assert load_outputs(0)[0].tolist() == [[13, 14]]


def test_check_catches_a_wrong_result():
    arguments = ["run", source(SCALE), "--device", "cuda", "--shape", "n=2,h=3", "--check", "-o", "out"]
    arguments += ["--set", "x=2", "--set", "w=3", "--set", "k=1"]
    [call] = report(*arguments, status=1, env=clocked_driver(CLOCKED_CORRUPT="1"))["calls"]
    assert "output 0 does not match ref: 1 of 6 elements differ, first at [1, 2]: -7, expected 7" in call["error"]
    assert not Path("out").exists()
    assert "matches ref" in cinnc(*arguments, env=clocked_driver()).stdout


def test_a_full_disk_leaves_no_partial_output():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    file = source("fn main(x: f32[n]) {\n  return sum(x), x + 1\n}\n")
    cinnc("run", file, "--device", "ref", "--dim", "n=999", "-o", "out", status=1, preexec_fn=limit)
    cinnc("emit", "rmsnorm", "-o", "out/kernels.cu", status=1, preexec_fn=limit)
    assert os.listdir("out") == []


def test_a_later_run_leaves_none_of_the_earlier_outputs():
    random_outputs()
    cinnc("run", source(SCALE), "--device", "ref", "-o", "out")
    assert os.listdir("out/0") == ["output_0.npy"]


def test_a_closed_pipe_is_a_status_and_not_a_signal():
    reader, writer = os.pipe()
    os.close(reader)
    assert cinnc("kernels", stdout=writer, status=1).stderr == ""
    with open("/dev/full", "w") as full:
        assert "standard output" in cinnc("kernels", stdout=full, status=1).stderr


@pytest.mark.parametrize(
    ("stage", "word"),
    [("ir", "rsqrt"), ("fused", "rmsnorm"), ("cuda", "__global__"), ("ptx", ".entry"), ("llvm", "define")],
)
def test_emit(stage, word):
    assert word in cinnc("emit", "rmsnorm", "--stage", stage, "--shape", "rows=4,h=512").stdout


def test_emit_follows_the_shape_and_the_architecture():
    every, one = (cinnc("emit", "rmsnorm", *flags).stdout for flags in ([], ["--shape", "rows=4,h=512"]))
    assert every.count("__global__") > one.count("__global__") == 1
    assert ".target sm_80" in cinnc("emit", "rmsnorm", "--stage=ptx", "--arch=sm_80", "--dim", "h=8").stdout


def test_explain_names_the_origin_of_a_guard():
    file = source("fn main(x: f32[a, b]) {\n  y = exp(x)\n  return squeeze(y)\n}\n")
    guards = report("explain", file, "--device", "sim", "--shape", "a=3,b=5")["guards"]
    assert guards and all("model.cinn:3:" in guard["origin"] for guard in guards)
    assert all(guard["expr"] in cinnc("explain", file).stdout for guard in guards)


def test_explain_gives_the_workspace_plainly():
    file = source("fn main(x: f32[m, n]) { return break_graph(break_graph(x * x) + 1) * x }")
    assert report("explain", file, "--device", "sim")["workspace"] == "8 * m * n"
    file = source("fn main(x: f32[m, n]) { return sum(break_graph(x * x), axis=0) }")
    assert report("explain", file, "--device", "sim")["workspace"].startswith("4 * m * n (and scratch")


def test_the_cache_is_used_listed_and_cleared():
    arguments = ["run", "rmsnorm", "--device", "sim"]
    assert report(*arguments)["kernels_compiled"] == 1
    assert report(*arguments)["kernels_compiled"] == 0
    assert report(*arguments, "--no-cache")["kernels_compiled"] == 1
    assert report("cache", "list")["entries"]
    assert " 0 entries" in cinnc("cache", "clear").stdout
    assert report(*arguments)["kernels_compiled"] == 1


def test_doctor():
    result = report("doctor")
    assert result["nvrtc"]["ok"]
    assert {"sim", "ref"} <= {device["kind"] for device in result["devices"] if device["ok"]}
    assert f"NVRTC   {result['nvrtc']['version']} from" in cinnc("doctor").stdout


def test_a_file_hides_a_kernel_of_its_name():
    assert cinnc("kernels", "swiglu").stdout.startswith("# SwiGLU")
    assert report("run", source(SCALE, "swiglu"), "--device", "ref")["calls"][0]["dims"].keys() == {"n", "h"}


def test_the_demo_has_one_plan():
    demo = Path(__file__).resolve().parents[2] / "scripts/demo.sh"
    shown = subprocess.run([demo, BIN / "cinnc"], capture_output=True, text=True, check=True).stdout
    assert "__global__" in shown
    assert shown.count("matches ref") == 18  # on sim, then on this machine
    assert "9 calls on sim: 1 plan," in shown


def test_each_listed_kernel_starts_its_line():
    assert [line.split()[0] for line in cinnc("kernels").stdout.splitlines()] == list(library())
