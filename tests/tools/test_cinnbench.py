"""cinnbench from the outside: its record, its outputs and --compare. No test depends on a real time."""

import csv
import io
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support import clocked_driver, library, source, tool

ADD = "fn main(x: f32[n], y: f32[n]) {\n  return exp(x) + y\n}\n"
SLOWER = "fn main(x: f32[n], y: f32[n]) {\n  return break_graph(exp(x)) + y\n}\n"
COUNTED = ["--device", "sim", "--no-ratios", "--dim", "n=65536"]


def cinnbench(*arguments, **options):
    return tool("cinnbench", *arguments, **options)


def record(*arguments, **options):
    return json.loads(cinnbench(*arguments, "--json", **options).stdout)


def clocked(*arguments, status=0, **settings):
    flags = ["--device", "cuda", "--no-ratios", "--dim", "n=65536"]
    return record(*arguments, *flags, status=status, env=clocked_driver(**settings))


@pytest.mark.parametrize(
    "line",
    ["", "--suite rmsnorm", "rmsnorm --json --csv", "rmsnorm --threshold lots", "rmsnorm --compile-time --graph"],
)
def test_bad_usage(line):
    assert "--help" in cinnbench(*line.split(), status=2).stderr


def test_counts_on_the_simulator():
    result = record(source(ADD), *COUNTED)
    assert (result["format"], result["format_version"], result["measure"]) == ("cinnbench", 1, "counts")
    assert result["device"]["kind"] == "sim" and result["device"]["driver_version"] > 0
    assert all(result["compiler"][part] for part in ("cinn", "llvm", "nvrtc"))
    [case] = result["cases"]
    assert case["bytes"] == case["traffic_bytes"] == case["peak_bytes"] == 3 * 4 * 65536
    assert (case["traffic_ratio"], case["access_bytes"], case["sector_ratio"]) == (1, 16, 1)
    assert case["instructions_per_element"] == pytest.approx(case["weighted_instructions"] / 65536, rel=1e-5)
    assert 0 < case["occupancy"] <= 1 and 0 < case["registers"] < 256
    assert (case["checked_against"], case["kernels_compiled"]) == ("ref", 1)
    assert case["host_ns"] > 0
    assert not {"median_us", "gbps", "host_us"} & case.keys() and "copy_gbps" not in result


def test_passes_leave_out_a_small_operand():
    [case] = record("rmsnorm", "--device", "sim", "--no-ratios", "--shape", "rows=64,h=2048")["cases"]
    assert case["passes"] == 1 < case["traffic_ratio"]


def test_ratios_to_the_other_rungs():
    [case] = record(source(ADD), "--device", "sim", "--dim", "n=65536")["cases"]
    assert case["unfused_ratio"] == pytest.approx(5 / 3, rel=1e-3)
    assert 0 < case["static_ratio"] < 1.1


def test_the_suite_covers_the_library():
    result = record("--suite", "--device", "ref", "--compile-time")
    assert [case["name"] for case in result["cases"]] == list(library())
    assert all({"cold_ms", "cached_ms", "lower_ms"} <= case.keys() for case in result["cases"])


def test_a_kernel_brings_its_own_shapes():
    cases = record("embed_layernorm", "--device", "sim", "--no-ratios", "--type", "T=bf16")["cases"]
    assert [case["shape"] for case in cases] == library()["embed_layernorm"]["presets"]["count"]
    assert {case["type"] for case in cases} == {"bf16"}
    [case] = record("embed_layernorm", "--device", "sim", "--no-ratios", "--shape", "b=1,s=2,vocab=999,h=8")["cases"]
    assert case["bytes"] == 2 * 8 + (3 * 2 * 8 + 8) * 4  # two rows of the table, not all


def test_compile_time_in_new_processes():
    [case] = record("rmsnorm", "--device", "sim", "--compile-time")["cases"]
    assert case["kernels_compiled"] == 1
    assert {"cold_ms", "cached_ms", "lower_ms", "llvm_ms", "nvrtc_ms"} <= case.keys()


def test_wrong_values_are_not_measured():
    [case] = clocked(source(ADD), CLOCKED_CORRUPT="1", status=1)["cases"]
    assert "does not match ref" in case["error"]
    assert "median_us" not in case


def test_a_large_case_is_checked_against_the_unfused_rung():
    file = source("fn main(x: u8[n]) {\n  return max(x + 1)\n}\n")
    [case] = record(file, "--device", "sim", "--no-ratios", "--dim", f"n={2**24 + 16}")["cases"]
    assert case["checked_against"] == "unfused"


def test_timing_with_events():
    result = clocked(source(ADD))
    [case] = result["cases"]
    assert (result["measure"], result["copy_gbps"]) == ("time", pytest.approx(1000))
    assert case["low_us"] == case["median_us"] == case["high_us"] == pytest.approx(10)
    assert case["gbps"] == pytest.approx(3 * 4 * 65536 / 10e3)
    assert case["copy_share"] == pytest.approx(case["gbps"] / 1000)
    assert case["rotated_bytes"] > 2 * result["device"]["cache_bytes"] > 0
    assert "host_us" in case


def products(body, *flags, types=("f32", "f32"), **options):
    file = source(f"fn main(a: {types[0]}[2, m, 5], b: {types[1]}[5, 7]) {{\n  return {body}\n}}\n")
    return record(file, "--no-ratios", "--dim", "m=3", *flags, **options)


def test_products_as_a_share_of_the_peak(tmp_path):
    saved, both = tmp_path / "record.json", "a @ cast(b, f32), (cast(a, f64) @ b)[:, :, :5] @ b"
    result = products(both, "--device", "cpu", "--threads", "1", "-o", saved, types=("f32", "f64"))
    [case], peak, each = result["cases"], result["fma_peak"], 2 * 3 * 5 * 7
    assert case["multiply_adds"] == 3 * each
    assert peak["threads"] == 1 and peak["vector_bits"] in (128, 256, 512)
    nanoseconds = case["median_us"] * 1e3
    assert case["gflops"] == pytest.approx(2 * 3 * each / nanoseconds, rel=1e-4)
    least = 2 * each / peak["f32_gflops"] + 2 * 2 * each / peak["f64_gflops"]
    assert case["peak_share"] == pytest.approx(least / nanoseconds, rel=1e-4)
    assert f"{peak['f32_gflops']:.1f} GFLOP/s in f32" in cinnbench("--from", saved).stdout


@pytest.mark.parametrize(
    ("device", "kind", "figures"),
    [("sim", "f32", set()), ("cuda", "f32", {"gflops"}), ("cpu", "i32", {"gflops"})],
)
def test_products_with_no_measured_peak(device, kind, figures):
    options = {"env": clocked_driver(CINN_MATRIX_LIBRARY="none")} if device == "cuda" else {}
    result = products("a @ b", "--device", device, types=(kind, kind), **options)
    [case] = result["cases"]
    assert case["multiply_adds"] == 2 * 3 * 5 * 7
    assert {"gflops", "peak_share"} & case.keys() == figures and "fma_peak" not in result


def test_a_product_of_constants_is_not_counted():
    [case] = products("a @ (b @ (ones([7, 4], f32) @ ones([4, 6], f32)))", "--device", "sim")["cases"]
    assert case["multiply_adds"] == 5 * 7 * 6 + 2 * 3 * 5 * 6


def test_timing_graph_replays():
    assert clocked(source(ADD), "--graph")["cases"][0]["median_us"] == pytest.approx(5)
    assert "needs a GPU" in cinnbench("model.cinn", "--graph", "--device", "sim", status=1).stderr


def test_compare_catches_a_planted_regression_in_counts():
    cinnbench(source(ADD), *COUNTED, "-o", "old.json")
    assert "0 of 1 cases" in cinnbench("model.cinn", *COUNTED, "--compare", "old.json").stdout
    shown = cinnbench(source(SLOWER), *COUNTED, "--compare", "old.json", "-o", "new.json", status=3).stdout
    assert "regression model.cinn n=65536 cinn: traffic_bytes 786432 -> 1310720 (+66.7%)" in shown
    assert "better" in cinnbench("--from", "old.json", "--compare", "new.json").stdout
    assert "0 of 1 cases" in cinnbench("--from", "new.json", "--compare", "old.json", "--threshold", "400%").stdout


def test_compare_catches_a_planted_regression_in_time():
    clocked(source(ADD), "-o", "old.json")
    [change] = clocked("model.cinn", "--compare", "old.json", CLOCKED_LAUNCH_US="11", status=3)["comparison"]["changes"]
    assert (change["verdict"], change["old"], change["new"]) == ("regression", 10, 11)


def saved(path, *cases, device="H100"):
    about = {"format": "cinnbench", "format_version": 1, "measure": "time", "device": {"kind": "cuda", "name": device}}
    Path(path).write_text(json.dumps(about | {"cases": cases}))
    return path


def timed(low, median, high, name="a"):
    return {"name": name, "shape": "n=1", "ok": True, "low_us": low, "median_us": median, "high_us": high}


@pytest.mark.parametrize(
    ("now", "verdicts"),
    [
        (timed(10.5, 12, 13), []),  # within the noise
        (timed(11.5, 12, 13), ["regression"]),
        (timed(7, 8, 8.5), ["better"]),
        (timed(9, 10, 11, name="b"), ["missing"]),
        (timed(9, 10, 11) | {"ok": False}, ["failed"]),
    ],
)
def test_verdicts(now, verdicts):
    status = 0 if verdicts in ([], ["better"]) else 3
    result = record("--from", saved("new.json", now), "--compare", saved("old.json", timed(9, 10, 11)), status=status)
    assert [change["verdict"] for change in result["comparison"]["changes"]] == verdicts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a JSON file"),
        ("[1]", "not a record"),
        ('{"format": "cinnbench", "format_version": 2, "cases": []}', "version 2"),
        ('{"format": "cinnbench", "format_version": 1, "cases": [{}, {"median_us": "n/a"}]}', "median_us of case 1"),
        ('{"format": "cinnbench", "format_version": 1, "cases": [{"sectors": NaN}]}', "sectors of case 0"),
        ('{"format": "cinnbench", "format_version": 1, "cases": [], "device": {"kind": "cuda"}}', "different devices"),
    ],
)
def test_compare_refuses(text, message):
    done = cinnbench("rmsnorm", "--device", "sim", "--compare", source(text, "old.json"), status=1)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("name", ['=HYPERLINK("x"),1.cinn', "@SUM(1).cinn", " +1\n.cinn"])
def test_names_stay_text_in_a_spreadsheet(name):
    [row] = csv.DictReader(io.StringIO(cinnbench(source(ADD, name), *COUNTED, "--csv").stdout))
    assert row["name"] == "'" + name.replace("\n", " ")
    assert (row["shape"], row["traffic_bytes"]) == ("n=65536", "786432")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.scripts, self.attributes = [], [], set()
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        if self.tags[-1:] == ["script"] and data.strip():
            self.scripts.append(data)


def test_names_stay_text_in_the_page():
    name = '</script><img src=x onerror="alert(1)"><!--\x1b[2J'
    shown = cinnbench("--from", saved("a.json", timed(1, 2, 3, name), device=name), "--html", "odd.html").stdout
    cinnbench("--from", saved("b.json", timed(1, 2, 3)), "--html", "plain.html")
    odd, plain = Page("odd.html"), Page("plain.html")
    assert odd.tags == plain.tags
    assert not odd.attributes & {"src", "href"}
    data, code = odd.scripts
    assert json.loads(data)["cases"][0]["name"] == name
    assert "innerHTML" not in code
    assert "\x1b" not in shown
