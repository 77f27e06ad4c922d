#!/usr/bin/env python3
"""Times cinn beside PyTorch eager, Inductor and ONNX Runtime: the same tensors, threads and clock for all.

The result is a record that `cinnbench --from FILE` shows, plots and compares. docs/performance.md has the method.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEER_NAMES = ["cinn", "cinn-own", "eager", "inductor-dynamic", "inductor-static", "onnxruntime"]
PREPARED = "PEERS_PREPARED"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, all")
    parser.add_argument("--products", action="store_true", help="the workloads with matrix products")
    parser.add_argument("--device", required=True, choices=["cuda", "cpu"])
    parser.add_argument("--peer", action="append", choices=PEER_NAMES, help="repeat it for several; by default, all")
    parser.add_argument("--type", choices=["f32", "f16", "bf16"], help="by default bf16 on cuda, else f32")
    parser.add_argument("--preset", choices=["bench", "count"], default="bench", help="which shapes")
    parser.add_argument("--most-bytes", type=float, metavar="N", help="leave out shapes whose inputs are larger")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every peer")
    parser.add_argument("--minutes", type=float, help="start no workload after this long")
    parser.add_argument("-o", dest="output", type=Path, metavar="FILE", help="save the record, after each case")
    parser.add_argument("--resume", action="store_true", help="keep the workloads that FILE has finished")
    parser.add_argument("--precompile", action="store_true", help="only fill Inductor's disk cache, for a later run")
    arguments = parser.parse_args()
    if arguments.resume and not arguments.output:
        parser.error("--resume needs -o FILE")
    return arguments


def prepare_process(threads: int) -> None:
    """Starts the process again with the settings that are read only at start."""
    if PREPARED in os.environ:
        return
    # With glibc's defaults every large output is a new mapping, and the time is mostly page faults.
    settings = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40), PREPARED: "1"}
    settings["OMP_NUM_THREADS"] = str(threads)
    sleef = Path(sys.prefix, "lib/libsleef.so")  # without it, conda-forge's Inductor writes scalar code
    if sleef.exists():
        settings["LD_PRELOAD"] = f"{sleef} {os.environ.get('LD_PRELOAD', '')}".strip()
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | settings)


def save(record: dict[str, Any], path: Path | None) -> None:
    if path:
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps(record, indent=1) + "\n")
        partial.replace(path)


def resume(record: dict[str, Any], path: Path) -> None:
    old = json.loads(path.read_text())
    if any(old.get(key) != record[key] for key in ("format_version", "device", "compiler", "peers", "selection")):
        sys.exit(f"peers.py: {path} was made on another device or with other options")
    record["finished"] = old["finished"]
    record["cases"] = [case for case in old["cases"] if case["name"] in old["finished"]]


def print_case(case: dict[str, Any]) -> None:
    if "median_us" in case:
        result = f"{case['median_us']:12.1f} us {case['gbps']:8.1f} GB/s"
        result += f"   whole call {case['call_us']:.1f} us" if "call_us" in case else ""
    else:
        result = case.get("note") or f"FAILED: {case['error']}"
    print(f"{case['name']:21}{case['shape']:37}{case['peer']:17}{result}", flush=True)


def print_summary(record: dict[str, Any]) -> None:
    cases = record["cases"]
    ours = {(case["name"], case["shape"]): case for case in cases if case["peer"] == "cinn" and "median_us" in case}
    print(f"\n{'peer':17}{'timed':>6}{'failed':>7}{'of copy':>9}  its time over cinn's: geometric mean (range)")
    for peer in record["peers"]:
        own = [case for case in cases if case["peer"] == peer]
        timed = [case for case in own if "median_us" in case]
        share = f"{statistics.median(case['copy_share'] for case in timed):.0%}" if timed else "-"
        line = f"{peer:17}{len(timed):6}{sum(not case['ok'] for case in own):7}{share:>9}"
        pairs = [(case, ours[key]) for case in timed if (key := (case["name"], case["shape"])) in ours]
        for figure, label in (("median_us", ""), ("call_us", "whole call ")):
            ratios = [a[figure] / b[figure] for a, b in pairs if figure in a and a["timed"] == b["timed"]]
            if ratios and peer != "cinn":
                line += f"  {label}{statistics.geometric_mean(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(line)
    best: dict[tuple[str, str], float] = {}
    for case in cases:
        key = (case["name"], case["shape"])
        if not case["peer"].startswith("cinn") and key in ours and case.get("timed") == ours[key]["timed"]:
            best[key] = min(best.get(key, math.inf), case["median_us"] / ours[key]["median_us"])
    if best:
        mean = statistics.geometric_mean(best.values())
        print(f"\nthe fastest peer at each of {len(best)} shapes takes {mean:.2f}x cinn's time; the closest:")
        for key in sorted(best, key=best.__getitem__)[:5]:
            print(f"  {key[0]:21}{key[1]:37}{best[key]:.2f}x")


def main() -> int:
    arguments = parse_arguments()
    prepare_process(arguments.threads)
    start = time.monotonic()
    # PyTorch loads only once the process is prepared.
    from contest import Contest
    from product_workloads import PRODUCTS
    from workloads import WORKLOADS

    workloads, folder = (PRODUCTS, "bench/product_kernels") if arguments.products else (WORKLOADS, "kernels")
    if unknown := [name for name in arguments.workloads if name not in workloads]:
        print(f"peers.py: no workload is named {unknown[0]}; there are {', '.join(workloads)}", file=sys.stderr)
        return 2
    peers = [name for name in PEER_NAMES if name in (arguments.peer or PEER_NAMES)]
    peers = [name for name in peers if name != "onnxruntime" or arguments.device != "cuda"]
    peers = [name for name in peers if name != "cinn-own" or (arguments.products and arguments.device == "cuda")]
    try:
        contest = Contest(arguments, peers, workloads, ROOT / folder)
    except (OSError, RuntimeError) as error:
        sys.exit(f"peers.py: {error}")
    if arguments.precompile:
        for name in arguments.workloads or workloads:
            contest.precompile(name)
            print(f"{name}: compiled", flush=True)
        return 0
    record = contest.new_record()
    if arguments.resume and arguments.output.exists():
        resume(record, arguments.output)
    print(f"{record['device']['name']}, {contest.type}, copy {record['copy_gbps']:.1f} GB/s", flush=True)
    waiting = [name for name in arguments.workloads or workloads if name not in record["finished"]]
    while waiting and not (arguments.minutes and time.monotonic() - start > arguments.minutes * 60):
        for case in contest.run(waiting[0]):
            record["cases"].append(case)
            print_case(case)
            save(record, arguments.output)
        record["finished"].append(waiting.pop(0))
        save(record, arguments.output)
    print_summary(record)
    if waiting:
        print(f"out of time; --resume goes on with {', '.join(waiting)}")
    return int(any(case["peer"].startswith("cinn") and not case["ok"] for case in record["cases"]))


if __name__ == "__main__":
    sys.exit(main())
