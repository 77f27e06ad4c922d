"""The bundle, unpacked in an empty folder, on the simulator."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from support import BIN

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE = {key: value for key, value in os.environ.items() if not key.startswith(("CINN_", "PYTHONPATH", "OUT"))}
OUTSIDE["PYTHON"] = sys.executable
NEED_MORE = {
    "torch",
    "recipes",
    "attention",
    "cupy",
    "backend",
    "peers",
    "matmul",
    "models",
    "calls",
    "latency",
    "sanitize",
}  # than NumPy and sim


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run([ROOT / "scripts/bundle/pack.sh", BIN.parent, sys.executable, folder / "bundle.tar.xz"], check=True)
    subprocess.run(["tar", "xf", "bundle.tar.xz"], cwd=folder, check=True)
    return folder / "cinn-bundle"


@pytest.fixture
def hanging(bundle):
    """A copy in which the first check of `python` never ends."""
    copy = shutil.copytree(bundle, Path("bundle").resolve(), symlinks=True)
    (copy / "tests/gpu/test_arrays.py").write_text("import time\ndef test_hang():\n    time.sleep(600)\n")
    return copy


def run(bundle, *words, status, **variables):
    done = subprocess.run(
        [bundle / "run", *words], env=OUTSIDE | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def read(name, folder="."):
    with tarfile.open(f"{folder}/cinn-results.tar.gz") as archive:
        return archive.extractfile(name).read().decode()


def verdicts(summary):
    return dict(re.findall(r"^(\w+) +(passed|FAILED|skipped|unfinished|incomplete) ", summary, re.MULTILINE))


def test_every_part(bundle):
    """CINN_TEST_ALL=1 runs every check of each, and with PyTorch where that is installed."""
    everything, torch_python = os.environ.get("CINN_TEST_ALL"), os.environ.get("CINN_TORCH_PYTHON", "")
    python = torch_python if everything and Path(torch_python).is_file() else sys.executable
    words = ["--device", "sim", "--minutes", "90", *([] if everything else ["--sample", "1"])]
    shown = run(bundle, *words, status=3, PYTHON=python)
    assert os.listdir() == ["cinn-results.tar.gz"]
    summary = read("run-1/summary.txt")
    assert "on cinn simulator (H100)" in summary.splitlines()[0] and verdicts(shown) == verdicts(summary)
    assert list(verdicts(summary)) == re.findall(
        r"^  (\w+) ", run(bundle, "--help", status=0).partition("parts:")[2], re.M
    )
    assert {name for name, verdict in verdicts(summary).items() if verdict != "passed"} <= NEED_MORE, summary
    assert re.search(r"^sanitize +skipped +compute-sanitizer needs a GPU", summary, re.MULTILINE)
    assert f"{bundle}/lib/libcinnsim.so" in read("run-1/doctor.json")
    assert '"traffic_ratio"' in read("run-1/bench.json") and "<html" in read("run-1/bench.html")


def test_a_wrong_value_is_reported_and_an_earlier_run_is_kept(bundle):
    words = ["kernels", "--only", "rmsnorm"]
    driver = {"CINN_CUDA_DRIVER": str(BIN.parent / "lib/libclocked_driver.so"), "OUT": "results"}
    assert verdicts(run(bundle, *words, status=0, **driver)) == {"kernels": "passed"}
    shown = run(bundle, *words, "order", "--sample", "1", status=1, CLOCKED_CORRUPT="1", **driver)
    assert verdicts(shown) == {"kernels": "FAILED", "order": "FAILED"} and "Mismatched elements" in shown
    assert "does not match ref" in read("run-2/kernels/rmsnorm.log", "results")
    assert "1 of 1 parts passed" in read("run-1/summary.txt", "results")


def test_nothing_is_timed_on_a_shared_gpu(bundle):
    Path("nvidia-smi").write_text("#!/bin/sh\necho 4321, trainer\n")
    Path("nvidia-smi").chmod(0o755)
    variables = {"CINN_CUDA_DRIVER": str(BIN.parent / "lib/libclocked_driver.so"), "PATH": f"{Path.cwd()}:{os.defpath}"}
    shown = run(bundle, "latency", "--only", "rmsnorm", status=3, **variables)
    assert verdicts(shown) == {"latency": "skipped"} and "shared with 4321, trainer" in shown


def test_no_gpu_is_no_pass(bundle):
    shown = run(bundle, status=1, CINN_CUDA_DRIVER="/nowhere/libcuda.so.1")
    assert "cannot open the CUDA driver" in shown and set(verdicts(shown).values()) == {"skipped"}


def test_nvrtc_and_cublas_come_from_the_python_at_hand(bundle):
    run(bundle, "--device", "sim", "sanitize", status=3)
    nvrtc = Path(re.search(r"^NVRTC \S+ from (.*)$", read("run-1/summary.txt"), re.MULTILINE)[1]).resolve()
    wheel = Path("site/nvidia/cu13/lib").resolve()
    wheel.mkdir(parents=True)
    (wheel / "libnvrtc.so.13").symlink_to(nvrtc)
    Path("blas.c").write_text("int cublasGetProperty(int which, int *value) { *value = 13; return 0; }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "blas.c", "-o", wheel / "libcublas.so.13"], check=True)
    shown = run(bundle, "--device", "sim", "sanitize", status=3, PYTHONPATH="site")
    assert f"from {wheel}/libnvrtc.so.13" in shown and f"from {wheel}/libcublas.so.13" in shown


def test_a_hang_does_not_stop_the_next_part(hanging):
    words = ["--device", "sim", "python", "compile", "--only", "rmsnorm", "--jobs", "1", "--hang-seconds", "5"]
    shown = run(hanging, *words, status=1)
    assert verdicts(shown) == {"python": "FAILED", "compile": "passed"} and "hung" in shown


def test_the_deadline_ends_a_run(hanging):
    shown = run(hanging, "--device", "sim", "python", "--minutes", "0.1", status=3)
    assert verdicts(shown) == {"python": "unfinished"}


def test_a_kill_keeps_what_has_been_found(hanging):
    words = ["--device", "sim", "kernels", "python", "--only", "rmsnorm", "--jobs", "1", "--minutes", "1"]
    with subprocess.Popen([hanging / "run", *words], env=OUTSIDE | {"TMPDIR": os.getcwd()}) as process:
        while not (Path("cinn-results.tar.gz").exists() and "test_hang" in read("run-1/summary.txt")):
            assert process.poll() is None
            time.sleep(0.1)
        jobs = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.kill()
    for job in jobs:
        os.killpg(int(job), 9)
    summary = read("run-1/summary.txt")
    assert verdicts(summary) == {"kernels": "passed", "python": "unfinished"} and "had not ended" in summary
