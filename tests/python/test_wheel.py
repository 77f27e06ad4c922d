"""Builds a wheel, and uses it in a new environment. It takes minutes, and needs a package index."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
EVERYWHERE = ("linux-vdso", "ld-linux", "libc.", "libm.", "libdl.", "librt.", "libpthread.", "libgcc_s.", "libz.")


def test_wheel(tmp_path):
    hidden = ("PYTHONPATH", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CINN_NVRTC", "LD_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    programs = tmp_path / "venv" / "bin"
    run(sys.executable, "-m", "venv", "venv")
    run("env", f"CINN_BUILD_DIR={tmp_path}", PROJECT / "dev", "wheel")
    (wheel,) = tmp_path.glob("wheels/cinn-*-abi3-manylinux_*.whl")
    assert {"cinn/py.typed", "cinn/_core.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    run(programs / "pip", "install", f"{wheel}[cuda]", "numpy")

    environment["PATH"] = str(programs)  # so there is no compiler or linker
    (package,) = tmp_path.glob("venv/lib/*/site-packages/cinn")
    for binary in [package / "_core.abi3.so", *package.glob("bin/*")]:
        for line in run("/usr/bin/ldd", binary).splitlines():
            assert str(package.parent) in line or any(name in line for name in EVERYWHERE), line
    script = "import cinn, numpy; print(cinn.compile('silu_and_mul')(numpy.array([[40, 2]], 'f4')))"
    assert run(programs / "python", "-c", script) == "[[80.]]\n"
    for device in ("cpu", "sim"):
        report = run(programs / "cinnc", "run", "rmsnorm", "--device", device, "--dim", "rows=3", "--check", "--json")
        assert json.loads(report)["calls"][0]["ok"]
    assert json.loads(run(programs / "cinnbench", "rmsnorm", "--device", "cpu", "--dim", "rows=3", "--json"))["cases"]
    assert str(package) in run(programs / "cinnc", "doctor")  # NVRTC is the extra's
