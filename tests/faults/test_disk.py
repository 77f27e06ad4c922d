"""A process is killed, or the disk fills, at each change to a file; and many processes share one cache."""

import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import BIN, cinnc, report, source, tool

THOROUGH = "CINN_TEST_ALL" in os.environ
HOW = pytest.mark.parametrize("how", ["kill", "fill"])
PAIR = "fn pair(x: f32[n]) {\n  return x + x, break_graph(-x) * 3\n}\n"


@pytest.fixture(autouse=True)
def private_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("scratch")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))


def start(name, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([BIN / name, *map(str, arguments)], **options)


def struck_runs(how, name, *arguments, before=lambda: None, names_only=False):
    """Runs the tool once for each change that it makes to a file. Yields its status and its standard error."""
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    faulty = os.environ | {"LD_PRELOAD": str(BIN.parent / "lib/libfaulty_disk.so"), "ASAN_OPTIONS": sanitizer}
    for count in itertools.count():
        before()
        process = start(name, *arguments, env=faulty | {"FAULTY_DISK": f"{how} {count + 1}" + " names" * names_only})
        said = process.communicate()[1]
        if process.returncode != -signal.SIGKILL and "the disk is full" not in said:
            assert process.returncode == 0, said
            assert count > 0
            print(f"{how}: {count} changes")
            return
        assert process.returncode in ((-signal.SIGKILL,) if how == "kill" else (0, 1)), said
        assert process.returncode != 1 or "No space left on device" in said
        yield process.returncode, said


def contents(folder):
    """The files that a user would take for results."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.name: path.read_bytes() for path in files if "partial" not in str(path) and "/." not in str(path)}


def restore(saved, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(saved, folder, symlinks=True)


@HOW
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_the_cache_holds_only_whole_entries(how, device):
    words = ["run", source("fn main(x: f32[n]) {\n  return -x\n}\n"), "--device", device, "--dim", "n=8", "--check"]
    cinnc(*words)
    whole = contents("cache")
    for status, _ in struck_runs(how, "cinnc", *words, before=lambda: shutil.rmtree("cache", ignore_errors=True)):
        assert status != 1, "a full cache is only a miss"
        left = contents("cache")
        assert how == "kill" or left.keys() <= whole.keys()
        assert all(left[name] == whole[name] for name in left.keys() & whole.keys())
        listed = [entry for entry in report("cache", "list")["entries"] if entry["kind"] != "damaged"]
        assert len(listed) == len(left.keys() & whole.keys())
        if left:
            cinnc(*words)
            assert contents("cache").items() >= whole.items()


@HOW
def test_outputs_are_those_of_one_run(how):
    words = ["run", source(PAIR), "--device", "ref", "--dim", "n=3000", "-o"]
    cinnc(*words, "old", "--seed", 1)
    cinnc(*words, "new", "--seed", 2)
    old, new = contents("old"), contents("new")
    for status, _ in struck_runs(how, "cinnc", *words, "out", "--seed", 2, before=lambda: restore("old", "out")):
        left = contents("out")
        assert status != 0
        assert left.items() <= old.items() or left.items() <= new.items()
        assert "output_0.npy" not in left or left in (old, new)
        assert how == "kill" or not list(Path("out").rglob("*partial*"))


@HOW
def test_a_built_header_comes_with_its_libraries(how):
    def words(file, folder):
        return ["build", file, "--device", "cpu", "--name", "pair", "-o", folder]

    cinnc(*words(source("fn pair(x: f32[4]) {\n  return -x\n}\n", "old.cinn"), "old"))
    cinnc(*words(source("fn pair(y: f32[2]) {\n  return y + y\n}\n"), "new"))
    old, new = contents("old"), contents("new")
    options = {"before": lambda: restore("old", "out"), "names_only": not THOROUGH}  # the rest are in a scratch folder
    for status, _ in struck_runs(how, "cinnc", *words("model.cinn", "out"), **options):
        left = contents("out")
        assert status != 0
        assert all(data in (old[name], new[name]) for name, data in left.items())
        assert "pair.h" not in left or left in (old, new)
        assert how == "kill" or not list(Path("out").glob(".*"))


def test_a_build_survives_a_full_disk_under_its_tools():
    words = ["build", source("fn pair(x: f32[4]) {\n  return -x\n}\n"), "--device", "cpu", "-o"]
    cinnc(*words, "whole")
    largest = max(map(len, contents("whole").values()))
    statuses = set()
    for limit in [largest * eighths // 8 for eighths in (range(1, 40) if THOROUGH else (1, 7, 16, 40))]:
        shutil.rmtree("out", ignore_errors=True)
        process = start(
            "cinnc", *words, "out", preexec_fn=lambda n=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n))
        )
        process.communicate()
        statuses.add(process.returncode)
        assert contents("out") == (contents("whole") if process.returncode == 0 else {})
        assert not list(Path("out").glob(".*"))
    assert statuses == {0, 1}


BENCH = ["model.cinn", "--device", "sim", "--no-ratios", "--dim", "n=64"]


@HOW
@pytest.mark.parametrize(
    ("words", "is_whole"),
    [
        (
            ["cinnc", "emit", "model.cinn", "-o"],
            lambda text: text.endswith("}\n") and text.count("{") == text.count("}"),
        ),
        (["cinnbench", "--from", "record.json", "-o"], lambda text: json.loads(text)["cases"]),
        (["cinnbench", "--from", "record.json", "--html"], lambda text: text.rstrip().endswith("</html>")),
        pytest.param(
            ["cinnbench", *BENCH, "--tune", "--tuning"],
            lambda text: text.endswith("\nend\n"),
            marks=pytest.mark.skipif(not THOROUGH, reason="each run is a whole search"),
        ),
    ],
    ids=["emit", "record", "page", "tuning"],
)
def test_a_file_is_the_old_one_or_a_whole_new_one(how, words, is_whole):
    source("fn main(x: f32[n]) {\n  return -x\n}\n")
    if "--from" in words:
        tool("cinnbench", *BENCH, "-o", "record.json")
    Path("link").symlink_to("file")
    tool(*words, "link")
    old = Path("file").read_text() + "\n"
    for status, _ in struck_runs(how, *words, "link", before=lambda: Path("file").write_text(old)):
        text = Path("link").read_text()
        assert text == old or is_whole(text)
        assert status != 0 or text != old
        assert Path("link").is_symlink()


@pytest.mark.parametrize("closed", [False, True])
def test_a_failed_write_to_standard_output_is_an_error(closed):
    source("fn main(x: f32[n]) {\n  return -x\n}\n")
    calls = ["model.cinn", "--device", "ref", "--dim", "n=4"]
    commands = [
        ["cinnc", *words.split()] for words in ("--version", "--help", "kernels", "doctor", "cache list --json")
    ]
    commands += [["cinnc", command, *calls] for command in ("run", "explain", "emit")]
    commands += [["cinnc", "verify", "model.cinn"], ["cinnbench", "--help"], ["cinnbench", *BENCH]]
    with open("/dev/full", "w") as full:
        for words in commands:
            options = {"preexec_fn": lambda: os.close(1)} if closed else {"stdout": full}
            assert "standard output" in tool(*words, status=1, **options).stderr


@pytest.mark.parametrize(("device", "limit"), [("cpu", None), ("sim", None), ("cpu", "8000")])
def test_eight_processes_share_a_cache(device, limit, monkeypatch):
    """With the small limit each also trims what the others are reading, and one clears the cache."""
    if limit:
        monkeypatch.setenv("CINN_CACHE_LIMIT", limit)
    words = ["run", source(PAIR), "--device", device, "--check"]
    for _ in range(10 if THOROUGH else 1):
        shutil.rmtree("cache", ignore_errors=True)
        processes = [start("cinnc", *words, "--dim", f"n={8 + i % 2},64", "-o", f"out{i}") for i in range(8)]
        while limit and processes[0].poll() is None:
            cinnc("cache", "clear")
        for process in processes:
            said = process.communicate()[1]
            assert process.returncode == 0, said
        for i in range(2, 8):
            np.testing.assert_array_equal(np.load(f"out{i}/0/output_1.npy"), np.load(f"out{i % 2}/0/output_1.npy"))
        entries = report("cache", "list")["entries"]
        assert all(entry["kind"] != "damaged" for entry in entries)
        assert limit or report(*words, "--dim", "n=8,9,64")["kernels_compiled"] == 0
