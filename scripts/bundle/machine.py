"""The machine that the bundle finds itself on."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from parts import ROOT

PACKAGES = ["numpy", "torch", "triton", "cupy-cuda13x", "cupy-cuda12x", "pytest"]


def ask(*command: str, seconds: float = 10) -> str:
    """What a command prints, or why it did not end."""
    try:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
        return process.communicate(timeout=seconds)[0]
    except subprocess.TimeoutExpired as error:
        process.kill()  # and no wait, which a stuck driver would never end
        return str(error)
    except OSError as error:
        return str(error)


def prepend(variable: str, *folders: Path) -> None:
    os.environ[variable] = ":".join([*map(str, folders), *filter(None, [os.environ.get(variable)])])


def from_pip(name: str) -> list[Path]:
    """A library's files in this Python's NVIDIA wheels. The oldest, which most drivers load, is first."""
    files = (file for folder in sys.path for file in Path(folder).glob(f"nvidia/*/lib/lib{name}.so.[0-9][0-9]"))
    return sorted((file.absolute() for file in files), key=lambda file: file.name)


def set_environment(scratch: Path, simulated: bool) -> None:
    os.environ |= {"CINN_CACHE_DIR": f"{scratch}/cache", "TORCHINDUCTOR_CACHE_DIR": f"{scratch}/inductor"}
    os.environ |= {"CINN_TEST_BIN": f"{ROOT}/bin", "PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    os.environ |= {"CINN_CUDA_DRIVER": f"{ROOT}/lib/libcinnsim.so"} if simulated else {"CINN_TEST_LARGE": "1"}
    os.environ["PATH"] = f"{ROOT}/bin:{os.environ.get('PATH', os.defpath)}:/usr/local/cuda/bin"
    spare = [] if importlib.util.find_spec("pytest") else [ROOT / "spare/python"]
    prepend("PYTHONPATH", ROOT / "python", ROOT / "runner", ROOT / "tests/tools", *spare)

    lacking = scratch / "lib"
    lacking.mkdir()
    for name in set(re.findall(r"(\S+) => not found", ask("ldd", f"{ROOT}/bin/cinnc"))):
        (lacking / name).symlink_to(ROOT / "spare/lib" / name)
    prepend("LD_LIBRARY_PATH", ROOT / "lib", lacking, *(file.parent for file in from_pip("cublas")))
    if (nvrtc := from_pip("nvrtc")) and not os.environ.get("CINN_NVRTC"):
        os.environ["CINN_NVRTC"] = str(nvrtc[0])


def describe_software() -> str:
    versions = [f"Python {sys.version.split()[0]}"]
    for package in PACKAGES:
        versions += [f"{package} {found.version}" for found in importlib.metadata.distributions(name=package)][:1]
    return ", ".join(versions)


def other_users() -> str:
    """The processes that are on the GPU, after a moment for those that are ending."""
    found = []
    for _ in range(4 if shutil.which("nvidia-smi") else 0):
        listing = ask("nvidia-smi", "--query-compute-apps=pid,name", "--format=csv,noheader", seconds=3)
        if not (found := re.findall(r"^\d+,.*", listing, re.MULTILINE)):
            break
        time.sleep(1)
    return "; ".join(found)
