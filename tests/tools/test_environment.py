"""A variable of cinn's is either understood or refused by name."""

import os
import subprocess
from pathlib import Path

import pytest
from support import cinnc, report, source

PRODUCT = "fn main(a: f32[m, k], b: f32[k, n]) {\n  return a @ b + 1\n}\n"


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("2G", 2 << 30),
        ("2g", 2 << 30),
        ("2 GiB", 2 << 30),
        ("2Gi", 2 << 30),
        ("2GB", 2 * 10**9),
        ("1.5M", 3 << 19),
        ("0.1mb", 100_000),
        ("64k", 64 << 10),
        ("1T", 1 << 40),
        ("1000B", 1000),
        ("123456789", 123456789),
        ("0", 0),
        ("", 512 << 20),
        ("9" * 30, 2**63 - 1),
    ],
)
def test_the_cache_limit_is_a_size(text, size):
    assert report("cache", "list", env=os.environ | {"CINN_CACHE_LIMIT": text})["limit_bytes"] == size


@pytest.mark.parametrize(
    ("variable", "value", "device"),
    [
        *[("CINN_CACHE_LIMIT", value, "cpu") for value in ("lots", "-1", "2X", "G", ".G", "1.5", "1.2.3M", "2G2")],
        pytest.param("CINN_CACHE_DIR", "x" * 5000, "cpu", id="CINN_CACHE_DIR"),
        ("CINN_CPU", "pentium", "cpu"),
        ("CINN_MATRIX_LIBRARY", "off", "sim"),
        ("CINN_NVRTC", "13", "sim"),
        ("CINN_SIM_ARCH", "hopper", "sim"),
        ("CINN_SIM_LOOP_LIMIT", "-1", "sim"),
        ("CINN_SIM_DRIVER_VERSION", "12.4", "sim"),
        ("CINN_SIM_DRIVER_VERSION", "12", "sim"),
        ("CINN_LOG", "plan", "cpu"),
    ],
)
def test_a_bad_value_is_refused(variable, value, device):
    status = 2 if variable == "CINN_LOG" else 1
    done = cinnc("run", source(PRODUCT), "--device", device, status=status, env=os.environ | {variable: value})
    assert variable in done.stderr


def test_doctor_reports_cublas():
    Path("blas.c").write_text("int cublasGetProperty(int which, int *value) { *value = which ? 7 : 13; return 0; }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "blas.c", "-o", "libcublas.so.13"], check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(Path.cwd())}
    assert f"cuBLAS  13.7 from {Path.cwd()}/libcublas.so.13" in cinnc("doctor", env=environment).stdout
    cublas = report("doctor", env=environment | {"CINN_MATRIX_LIBRARY": "none"})["cublas"]
    assert cublas == {"ok": False, "error": "CINN_MATRIX_LIBRARY is 'none'"}
