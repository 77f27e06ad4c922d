"""Installing to an empty prefix, and building the examples against it, away from the checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import BIN

CMAKE = os.environ.get("CINN_TEST_CMAKE", "cmake")
FLAGS = os.environ.get("CINN_TEST_FLAGS", "")
CUDA_HEADERS = os.environ.get("CINN_TEST_CUDA_INCLUDE_DIR", "/usr/local/cuda/include")
CENTERED = "0.0\n-10.0 0.0 10.0\n-20.0 -10.0 0.0 10.0 20.0\n"


def output_of(*words, **settings):
    done = subprocess.run(words, text=True, check=False, capture_output=True, env=os.environ | settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of(CMAKE, "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def find(prefix, name):
    (path,) = prefix.rglob(name)
    return path


def made_up(seed, *shape):
    return ((np.arange(np.prod(shape)) + seed) % 17 - 8).reshape(shape) * (1 + seed % 3) / 8


def check_decode_step(lines):
    """Each replay against NumPy: it must see that step's data, and the residual and cache that earlier ones left."""
    residual, cache = 0, {}
    for seed, slots in enumerate([[5, 16, 39, -1], [6, -1, 40, -1], [7, -1, -1, -1]], 1):
        residual += made_up(seed, 4096)
        normed = residual / np.sqrt(np.mean(residual**2) + 1e-5) * made_up(2, 4096)
        gate, up = made_up(seed + 2, 2, 14336)
        for slot, heads in zip(slots, made_up(seed + 1, 4, 48, 128), strict=True):
            if slot >= 0:
                cache[slot] = heads[32, 0] * np.cos(slot % 16) - heads[32, 64] * np.sin(slot % 16), heads[40, 0]
        expected = [residual[0], np.abs(normed).max() / 448, np.abs(gate / (1 + np.exp(-gate)) * up).max() / 448]
        expected += [number for slot in sorted(cache) for number in (slot, *cache[slot])]
        np.testing.assert_allclose(list(map(float, re.findall(r"-?\d[\d.]*", lines[seed - 1]))), expected, 1e-2)
    assert re.fullmatch(r"refused: decode.cinn:\d+:\d+: index 3 is out of range for an axis of size 3", lines[3])


def test_examples(prefix):
    shutil.copytree(prefix / "share/doc/cinn/examples", "examples")
    simulator = find(prefix, "libcinnsim.so")
    settings = {"CMAKE_PREFIX_PATH": prefix, "CUDA_INCLUDE_DIR": CUDA_HEADERS, "CUDA_DRIVER": simulator}
    settings |= {"CMAKE_C_FLAGS": f"{FLAGS} -Wall -Werror", "CMAKE_CXX_FLAGS": f"{FLAGS} -Wall -Werror"}
    output_of(CMAKE, "-S", "examples", "-B", "out", *(f"-D{name}={value}" for name, value in settings.items()))
    output_of(CMAKE, "--build", "out")
    assert output_of("out/jit", "sim") == output_of("out/jit", "cpu") == CENTERED
    assert output_of("out/builder") == "0.333 0.333 0.333\n0.090 0.245 0.665\n"

    lines = output_of("out/ahead_of_time", CINN_CUDA_DRIVER=str(simulator)).splitlines()
    assert lines[:2] == ["8 values, the last 3.523", "25344 values, the last 3.523"]
    assert lines[2].startswith("refused: layers.cinn:2:")
    assert "libcinn.so" not in output_of("ldd", "out/ahead_of_time")

    check_decode_step(output_of("out/decode_step", CINN_CUDA_DRIVER=str(simulator)).splitlines())

    assert "with cinnc" not in output_of(CMAKE, "--build", "out")
    model = Path("examples/layers.cinn")
    model.write_text(model.read_text().replace("gate * sigmoid(gate)", "gate"))
    output_of(CMAKE, "--build", "out")
    assert "the last 4.000" in output_of("out/ahead_of_time", CINN_CUDA_DRIVER=str(simulator))


def test_pkg_config(prefix):
    folder = find(prefix, "cinn.pc").parent
    flags = output_of("pkg-config", "--cflags", "--libs", "cinn", PKG_CONFIG_PATH=str(folder)).split()
    output_of("cc", "-std=c99", *FLAGS.split(), prefix / "share/doc/cinn/examples/jit.c", *flags, "-o", "jit")
    assert output_of("./jit", "cpu", LD_LIBRARY_PATH=str(folder.parent)) == CENTERED


def test_tools_and_their_pages(prefix):
    assert str(prefix) in output_of("ldd", prefix / "bin/cinnc")
    assert "Apache License" in find(prefix, "LICENSE").read_text()
    for tool, command in (("cinnc", ["build"]), ("cinnc", ["run"]), ("cinnbench", [])):
        lines = output_of(prefix / "bin" / tool, *command, "--help").splitlines()
        flags = {line.split()[0] for line in lines if line.startswith("  -")} - {"--help"}
        page = find(prefix, f"{tool}.1").read_text().replace("\\-", "-").splitlines()
        assert flags and flags <= {line.split()[1] for line in page if line.startswith(".B -")}


def test_another_project_can_include_the_source():
    """Only its build plan is checked, since building cinn again takes minutes."""
    root = Path(__file__).resolve().parents[2]
    shutil.copytree(root / "examples", "project")
    lists = Path("project/CMakeLists.txt")
    fetch = f'include(FetchContent)\nFetchContent_Declare(cinn SOURCE_DIR "{root}")\nFetchContent_MakeAvailable(cinn)'
    lists.write_text(lists.read_text().replace("find_package(cinn REQUIRED)", fetch))
    settings = [f"-DCINN_CUDA_INCLUDE_DIR={CUDA_HEADERS}", f"-DCUDA_INCLUDE_DIR={CUDA_HEADERS}", "-DCUDA_DRIVER=cuda"]
    output_of(CMAKE, "-S", "project", "-B", "out", "-G", "Ninja", *settings)
    commands = output_of("ninja", "-C", "out", "-t", "commands", "ahead_of_time")
    assert "cinnc build" in commands and "liblayers.a" in commands
