#!/usr/bin/env python3
"""Times cinn's f32 matrix products on the CPU beside oneDNN and OpenBLAS, and a linear layer with what follows it
beside Inductor and ONNX Runtime. docs/performance.md has the method.

A shape MxNxK has a result of M rows and N columns. With a final t, the right operand is stored transposed.
gelu:MxNxK and cross_entropy:MxNxK are linear layers of M rows, N outputs and K inputs.
"""

from __future__ import annotations

import argparse
import fnmatch
import math
import os
import re
import statistics
import sys
from contextlib import ExitStack, closing
from functools import partial

from fused_products import Linear
from peers import prepare_process
from plain_products import Product
from turns import Peer, PeerError, measure

PLAIN_PEERS, FUSED_PEERS = ["onednn", "openblas"], ["inductor", "onnxruntime"]
SHAPES = {
    "one row": "1x768x768 1x3072x768t 1x4096x4096 1x4096x4096t 1x1000x2048t 1x32000x576t",
    "few rows": "2x2048x2048 4x1536x576t 8x4096x1024 8x576x1536t 16x1536x384 16x384x1536t 32x3072x768",
    "layers": "64x768x768t 128x384x384 128x3072x768 128x768x3072t 512x1536x576t 1024x1536x384 1024x384x1536 "
    "2048x2304x768t 256x32000x576t",
    "attention": "128x128x64t 512x512x64t 512x64x512",
    "convolutions": "3136x64x576 784x128x1152 196x256x2304 49x512x4608 12544x32x27",
    "squares": "32x32x32 64x64x64 128x128x128 256x256x256 512x512x512 1024x1024x1024 1024x1024x1024t 2048x2048x2048 "
    "4096x4096x4096",
    "odd": "3x1001x777 7x513x1025t 37x129x255 127x127x127t 257x1023x511 1001x999x1003t 2047x2049x513",
    "thin": "4096x1x1024 4096x10x512t 2048x2048x16 64x64x16384",
}
LAYERS = {
    "gelu": "gelu:16x1536x384 gelu:128x3072x768 gelu:1024x1536x384 gelu:2048x3072x768 gelu:512x4096x1024",
    "cross_entropy": "cross_entropy:256x1000x2048 cross_entropy:512x50257x768 cross_entropy:2048x49152x576 "
    "cross_entropy:4096x8192x256",
}
SIZES = r"([1-9]\d*)x([1-9]\d*)x([1-9]\d*)"
Case = Product | Linear


def parse_case(name: str, given: argparse.Namespace) -> Case | None:
    if match := re.fullmatch(f"{SIZES}(t?)", name):
        return Product(int(match[1]), int(match[2]), int(match[3]), bool(match[4]))
    if match := re.fullmatch(f"({'|'.join(LAYERS)}):{SIZES}", name):
        return Linear(match[1], int(match[2]), int(match[3]), int(match[4]), given.threads, given.autotune)
    return None


def choose_cases(parser: argparse.ArgumentParser, given: argparse.Namespace) -> list[Case]:
    groups = SHAPES | LAYERS
    listed = " ".join(groups.values()).split()
    names: list[str] = []
    for pattern in given.shapes or SHAPES:
        found = [pattern] if parse_case(pattern, given) else groups.get(pattern, "").split()
        names += found or fnmatch.filter(listed, pattern) or parser.error(f"no shape matches {pattern}")
    cases = (parse_case(name, given) for name in dict.fromkeys(names))
    return [case for case in cases if case and gflop(case) <= given.most_gflop]


def gflop(case: Case) -> float:
    return 2e-9 * case.m * case.n * case.k


def print_summary(ratios: dict[str, float]) -> None:
    mean = statistics.geometric_mean(ratios.values())
    worst = ", ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.__getitem__)[:3])
    print(f"over {len(ratios)} shapes the faster peer takes {mean:.2f}x cinn's time (geometric mean); worst: {worst}")


def run(cases: list[Case], names: list[str], rounds: int, seconds: float) -> bool:
    """Whether every peer ran every case, with the right values."""
    ratios: dict[str, float] = {}
    print(f"{'GFLOP/s':30}{''.join(f'{name:>12}' for name in names)}{'cinn, us':>12}{'ratio':>7}", flush=True)
    with ExitStack() as stack:
        peers = [stack.enter_context(closing(Peer(name))) for name in names]
        for case in cases:
            try:
                for peer in peers:
                    peer.ask(partial(case.prepare, peer.name))
                times = measure(peers, rounds, seconds)
            except PeerError as error:
                print(f"{case.name:30}FAILED in {error}", flush=True)
                continue
            ratios[case.name] = min(times[1:]) / times[0]
            rates = "".join(f"{gflop(case) / time:12.1f}" for time in times)
            print(f"{case.name:30}{rates}{times[0] * 1e6:12.1f}{ratios[case.name]:7.2f}", flush=True)
    if ratios:
        print_summary(ratios)
    return len(ratios) == len(cases)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    shapes = f"any shape, a pattern for listed ones such as '1x*', or a group: {', '.join(SHAPES | LAYERS)}"
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"{shapes}; by default, the plain products")
    parser.add_argument("--peer", action="append", choices=PLAIN_PEERS + FUSED_PEERS, help="by default, all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every peer")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each peer; the shortest call counts")
    parser.add_argument("--seconds", type=float, default=0.05, help="of a turn, which has at least one call")
    parser.add_argument("--most-gflop", type=float, default=math.inf, metavar="N", help="leave out larger products")
    parser.add_argument("--autotune", action="store_true", help="Inductor's max-autotune, which compiles for minutes")
    parser.add_argument("--list", action="store_true", help="only print the shapes")
    given = parser.parse_intermixed_args()
    if given.threads < 1 or given.rounds < 1:
        parser.error("--threads and --rounds must be positive")
    cases = choose_cases(parser, given)
    if not cases:
        parser.error("--most-gflop leaves no shape")
    if given.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    prepare_process(given.threads)
    os.environ |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(given.threads))
    kinds: dict[str, list[Case]] = {}
    for case in cases:
        kinds.setdefault(case.then if isinstance(case, Linear) else "", []).append(case)
    passed = True
    for kind, own in kinds.items():
        peers = FUSED_PEERS if kind else PLAIN_PEERS
        chosen = [name for name in peers if name in (given.peer or ())] or peers
        passed &= run(own, ["cinn", *chosen], given.rounds, given.seconds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
