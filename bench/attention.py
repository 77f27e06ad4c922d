#!/usr/bin/env python3
"""Times attention written as array code in cinn, beside PyTorch's fused kernels and FlexAttention.

One plan of each variant serves all its shapes. A shape is BATCHxHEADSxQUERIESxKEYSxWIDTH. docs/performance.md has the
method.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import sys
from collections import defaultdict

from peers import prepare_process

SHAPES = ["32x12x197x197x64", "1x8x2048x2048x64", "2x8x8192x8192x128", "8x8x1x4097x128", "1x8x1000x1000x80"]
VARIANTS = ["plain", "padded", "causal", "grouped", "window", "capped", "backward", "causal_backward"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("variants", nargs="*", metavar="VARIANT", help=f"of {', '.join(VARIANTS)}; by default, all")
    parser.add_argument("--device", required=True, choices=["cuda", "cpu"])
    parser.add_argument("--shape", action="append", help="repeat it for several; by default, five from real models")
    parser.add_argument("--peer", action="append", choices=["sdpa", "cudnn", "flex"], help="by default, all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every peer")
    parser.add_argument("--most-gflop", type=float, default=math.inf, metavar="N", help="leave out larger cases")
    given = parser.parse_args()
    if unknown := set(given.variants) - set(VARIANTS):
        parser.error(f"no variant is named {min(unknown)}")
    return given


def main() -> int:
    given = parse_arguments()
    prepare_process(given.threads)
    # PyTorch loads only once the process is prepared.
    import timing
    import torch
    from attention_cases import Case

    torch.set_num_threads(given.threads)
    on_gpu = given.device == "cuda"
    peers = ["cinn", *(name for name in given.peer or ["sdpa", "cudnn", "flex"] if on_gpu or name != "cudnn")]
    print(torch.cuda.get_device_name() if on_gpu else f"{given.threads} threads of the CPU")
    print(f"{'':36}{'cinn, us':>12}{'GFLOP/s':>10}{'GB/s':>8}", *(f"{name:>7}" for name in peers[1:]), " times cinn's")
    ratios: dict[str, list[float]] = defaultdict(list)
    failed = False
    for variant in given.variants or VARIANTS:
        for shape in given.shape or SHAPES:
            case = Case(variant, tuple(map(int, shape.split("x"))), given.device)
            if case.gflop > given.most_gflop or (case.is_backward and case.queries == 1):
                continue
            works, problems = case.prepare(peers)
            medians = [float(each["median_us"]) for each in timing.measure(list(works.values()), on_gpu)]
            times = dict(zip(works, medians, strict=True))
            failed |= "cinn" not in times
            ours = times.get("cinn", math.nan)
            for name in times.keys() - {"cinn"} if "cinn" in times else ():
                ratios[f"{name}, {'backward' if case.is_backward else 'forward'}"].append(times[name] / ours)
            line = f"{variant:17}{shape:19}{ours:12.1f}{case.gflop / ours * 1e6:10.1f}{case.bytes / ours / 1e3:8.1f}"
            print(
                line,
                *(f"{times[name] / ours:7.2f}" if name in times else f"{'-':>7}" for name in peers[1:]),
                flush=True,
            )
            for name, problem in problems.items():
                print(f"    {name} FAILED: {problem}")
    for name, own in sorted(ratios.items()):
        print(f"{name}: {statistics.geometric_mean(own):.2f}x over {len(own)} cases ({min(own):.2f} to {max(own):.2f})")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
