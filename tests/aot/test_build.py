"""`cinnc build`, and running what it makes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import MODELS, assert_close, cinnc, report, run, source, tool

CPU = ["--device", "cpu"]
ADD = "fn main(x: f32[a], y: f32[b]) {\n  return x + y\n}\n"


def build(file, *flags, folder="lib"):
    """The shared library's path, and the report."""
    return f"{folder}/libwork.so", report("build", file, "-o", folder, "--name", "work", *flags)


def output_of(*words):
    return subprocess.run(words, text=True, check=True, stdout=subprocess.PIPE).stdout


def test_rmsnorm_is_small_and_needs_no_compiler():
    library, _ = build("rmsnorm", "--type", "T=bf16")
    if "sanitize" not in os.environ.get("CINN_TEST_FLAGS", ""):
        assert Path(library).stat().st_size < 500_000
    needed = [line.split()[-1] for line in output_of("objdump", "-p", library).splitlines() if "NEEDED" in line]
    assert all(name.startswith(("libc.", "libm.", "libdl.", "libpthread.", "ld-linux")) for name in needed), needed
    names = {"last_error", "prepare", "synchronize", "poll_error", "release", "rmsnorm_bf16", "rmsnorm_bf16_sizes"}
    exported = {f"work_{name}" for name in names}
    assert set(output_of("nm", "-Dj", "--defined-only", library).split()) == exported | {"cinn_library_v2"}
    assert set(output_of("nm", "-gj", "--defined-only", "lib/libwork.a").split()) - {"static.o:"} == exported

    no_nvrtc = os.environ | {"CINN_NVRTC": "/nowhere"}
    shapes = ["--dim", "rows=0,1,5", "--dim", "h=1,127,1024,4099"]
    done = report("run", library, "--device", "sim", *shapes, "--set", "eps=1e-6", "--check", env=no_nvrtc)
    assert (done["plans"], done["kernels_compiled"]) == (1, 0)
    assert done["calls"][-1]["dims"] == {"rows": 5, "h": 4099}
    assert done["calls"][-1]["launches"] == 1

    measured = json.loads(tool("cinnbench", library, "--device", "sim", "--shape", "rows=8,h=1024", "--json").stdout)
    assert measured["cases"][0]["checked_against"] == "ref"
    assert measured["cases"][0]["passes"] == 1


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_builds_are_reproducible(device):
    Path("elsewhere").mkdir()
    build(source(ADD), "--device", device, "--no-cache")
    for _ in range(2):  # the second comes from the cache
        build(Path(source(ADD, "elsewhere/model.cinn")).resolve(), "--device", device, folder="other/folder")
        assert sorted(os.listdir("other/folder")) == ["libwork.a", "libwork.so", "work.h"]
        for name in os.listdir("lib"):
            assert Path("lib", name).read_bytes() == Path("other/folder", name).read_bytes(), name


def test_guards_are_listed_and_enforced():
    library, built = build(source(ADD), "--arch", "sm_100,sm_80")
    assert built["architectures"] == "sm_80, sm_100"
    (guard,) = built["functions"][0]["guards"]
    assert guard["origin"] == "model.cinn:2:12"
    assert f"Assumes {guard['expr']} (model.cinn:2:12)" in Path("lib/work.h").read_text()
    shapes = ["--shape", "a=3,b=1", "--shape", "a=3,b=3"]
    refused, served = report("run", library, "--device", "sim", *shapes, "--check", status=1)["calls"]
    assert "model.cinn:2:12" in refused["error"] and "assumed" in refused["error"]
    assert served["ok"]


def test_a_gpu_older_than_the_build_is_told_so():
    library, _ = build(source(ADD), "--arch", "sm_100")
    assert "add sm_90 to --arch" in cinnc("run", library, "--device", "sim", status=1).stderr


@pytest.mark.parametrize("level", ["x86-64", "x86-64-v3", "native"])
def test_onnx_on_each_level_of_processor(level, monkeypatch):
    if level not in ("native", "x86-64") and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor lacks the level")
    library, built = build(MODELS / "embed_layernorm.bf16.onnx", *CPU)
    assert built["functions"][0]["name"] == "work_run"
    monkeypatch.setenv("CINN_CPU", level)
    assert report("run", library, *CPU, "--check")["calls"][0]["rung"] == "symbolic"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 has levels")
def test_a_built_library_refuses_an_unknown_processor(monkeypatch):
    cinnc("build", "rmsnorm", "--device", "cpu", "--arch", "x86-64", "-o", "lib")
    Path("use.c").write_text(
        '#include "lib/rmsnorm.h"\n#include <stdio.h>\n'
        "int main(void) { return rmsnorm_prepare(0) ? puts(rmsnorm_last_error()) < 0 : 0; }\n"
    )
    flags = os.environ.get("CINN_TEST_FLAGS", "").split()
    subprocess.run(["cc", *flags, "use.c", "lib/librmsnorm.so", "-Wl,-rpath,lib", "-o", "use"], check=True)
    monkeypatch.setenv("CINN_CPU", "x86-64-v9")
    assert "CINN_CPU is 'x86-64-v9'" in subprocess.check_output("./use", text=True)


def test_dims_add_specialisations():
    library, _ = build("rmsnorm", *CPU, "--dim", "h=64,768")
    calls = report("run", library, *CPU, "--dim", "rows=1,3", "--dim", "h=64,65,768", "--check")["calls"]
    assert [call["static"] for call in calls] == [["h"], [], ["h"]] * 2
    assert calls[2]["dims"] == {"rows": 1, "h": 768}


def test_a_dim_that_must_be_constant_needs_values():
    file = source("fn main(x: f32[k, n]) {\n  return unstack(x)[0] + 1\n}\n")
    assert "without a value for k" in cinnc("build", file, "-o", "lib", *CPU, status=1).stderr
    assert "--dim" in cinnc("build", file, "-o", "lib", *CPU, "--dim", "n=4", status=1).stderr
    library, built = build(file, *CPU, "--dim", "k=2,3")
    assert not built["functions"][0]["symbolic"]
    calls = report("run", library, *CPU, "--dim", "k=2,3,4", "--dim", "n=5", status=1)["calls"]
    assert [call["ok"] for call in calls] == [True, True, False]
    assert "built only for k = 2; k = 3" in calls[2]["error"]


def test_functions_and_types():
    file = source("fn twice<T>(x: T[n]) {\n  return x * 2\n}\nfn total(x: i32[n]) {\n  return sum(x)\n}\n")
    library, built = build(file, *CPU, "--fn", "twice", "--fn", "total", "--type", "T=f16,i8")
    assert [each["name"] for each in built["functions"]] == ["work_twice_f16", "work_twice_i8", "work_total"]
    assert "work_twice_i8" in cinnc("run", library, *CPU, status=1).stderr
    done = report("run", library, *CPU, "--fn", "twice", "--type", "T=i8", "--dim", "n=9", "--check")
    assert done["calls"][0]["outputs"] == ["i8[9]"]
    _, (outputs,) = run(library, [[np.arange(5, dtype=np.int32)]], "--fn", "total", device="cpu")
    assert outputs[0] == 10
    output_of("cc", "-std=c99", "-pedantic-errors", "-Wall", "-Werror", "-fsyntax-only", "lib/work.h")


def test_names_do_not_clash_with_those_of_c():
    names = ["INT32_MAX", "__LINE__", "work_options", "cinn_self", "given", "NULL", "output_0", "this"]
    parameters = ", ".join(f"{name}: f32[SIZE_MAX]" for name in names)
    library, _ = build(source(f"fn main({parameters}) {{\n  return {' + '.join(names)}\n}}\n", 'a "??\\.cinn'), *CPU)
    output_of("c++", "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", "lib/work.h")
    assert report("run", library, *CPU, "--dim", "SIZE_MAX=3", "--check")["calls"][0]["dims"] == {"SIZE_MAX": 3}


@pytest.mark.parametrize(("target", "device"), [("cuda", "sim"), ("cpu", "cpu")])
def test_weights_and_matrix_products(target, device):
    random = np.random.default_rng(0)
    weights, x = random.integers(-9, 9, (40, 30)), random.normal(size=(3, 40)).astype(np.float32)
    file = source(f"fn main(x: f32[n, 40]) {{\n  return x @ constant({weights.ravel().tolist()}, f32, [40, 30])\n}}\n")
    library, _ = build(file, "--device", target)
    _, (outputs,) = run(library, [[x]], device=device)
    assert_close(outputs[0], x.astype(np.float64) @ weights)
    assert report("run", library, "--device", device, "--dim", "n=2")["calls"][0]["outputs"] == ["f32[2, 30]"]
    assert "check the source" in cinnc("run", library, "--device", device, "--check", status=1).stderr
    if device == "sim":
        assert "not checked" in tool("cinnbench", library, "--device", device, "--dim", "n=2").stderr


@pytest.mark.parametrize(("target", "device"), [("cuda", "sim"), ("cpu", "cpu")])
def test_sizes_that_depend_on_data(target, device):
    body = "  kept = x[x > 0] * gain\n  again = kept[kept > 4]\n  return again, sum(kept), x[:max(at)]\n"
    file = source(f"fn main(x: f32[n], gain: f32[], at: i64[2]) where n < 100 {{\n{body}}}\n")
    library, _ = build(
        file, "--device", target, *(["--arch", "x86-64"] if os.uname().machine == "x86_64" and target == "cpu" else [])
    )
    rows = [np.float32(row) for row in ([1, -2, 3, 4], [], [-1], np.arange(-5, 70))]
    done, results = run(library, [[x, np.float32(2), np.array([-9, -1])] for x in rows], device=device)
    for x, (again, total, front) in zip(rows, results, strict=True):
        assert (again.tolist(), total, front.tolist()) == ((2 * x[x > 2]).tolist(), 2 * x[x > 0].sum(), x[:-1].tolist())
    assert done["plans"] == 1
    assert "needs n < 100" in cinnc("run", library, "--device", device, "--dim", "n=100", status=1).stderr
    if device == "sim":
        tool("cinnbench", library, "--device", device, "--dim", "n=64")


def test_a_build_may_leave_the_matrix_library_out(monkeypatch):
    monkeypatch.setenv("CINN_MATRIX_LIBRARY", "none")
    library, _ = build(source("fn main(a: f32[4, 8], b: f32[8, 3]) {\n  return a @ b\n}\n"), *CPU)
    assert report("run", library, *CPU, "--check")["calls"][0]["ok"]


def test_views_and_stores_on_the_gpu():
    file = source("fn main(inout x: f32[n, h], y: f32[n, h]) {\n  x[...] = x + y\n}\n")
    library, _ = build(file, "--views", "rows")
    flags = ["run", library, "--device", "sim", "--shape", "n=3,h=8", "--check"]
    assert report(*flags, "--strides", "x=24,1")["plans"] == 1
    assert "--views any" in cinnc(*flags, "--strides", "y=1,3", status=1).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name", "a-b"], "cannot name a library"),
        (["--arch", "x86-64"], "not an architecture"),
        (["--dim", "z=1"], "no function has a dim called 'z'"),
        (["--fn", "absent"], "absent"),
        (["--fn", "prepare"], "would declare model_prepare twice"),
        (["--fn", "squeezed", *CPU, "--dim", "n=1"], "other ranks where n = 1"),
        ([*CPU, "-o", "model.cinn/lib"], "cannot make the folder"),
    ],
)
def test_refused_builds_leave_nothing(flags, message):
    bodies = {"prepare": "x", "squeezed": "squeeze(x)", "main": "-x"}
    file = source("".join(f"fn {name}(x: f32[n]) {{\n  return {body}\n}}\n" for name, body in bodies.items()))
    assert message in cinnc("build", file, "-o", "lib", *flags, status=1).stderr
    assert not list(Path().glob("lib/*"))


def test_misused_libraries_and_missing_tools():
    library, _ = build(source(ADD), *CPU)
    assert "was built for cpu" in cinnc("run", library, "--device", "sim", status=1).stderr
    assert "give its source" in cinnc("explain", library, status=1).stderr
    Path("short.so").write_bytes(Path(library).read_bytes()[:20_000])
    assert "not a whole library" in cinnc("run", "short.so", *CPU, status=1).stderr
    failed = cinnc("build", "model.cinn", "-o", "new", *CPU, env=os.environ | {"CC": "no-such-cc"}, status=1)
    assert "cannot run no-such-cc" in failed.stderr
    assert os.listdir("new") == []


def test_kernels_that_differ_only_in_how_they_store_are_not_shared():
    """The first shape stores past the cache, which needs an alignment that the second lacks."""
    model = MODELS / "to_channels_last.f32.onnx"
    shapes = ["--shape", "n=1,c=3,h=1024,w=768", "--shape", "n=2,c=3,h=17,w=19"]
    large, _ = report("run", model, *CPU, *shapes)["calls"]
    assert "past the cache" in large["choices"][0]
    report("run", build(model, *CPU)[0], *CPU, *shapes[2:], "--check")
