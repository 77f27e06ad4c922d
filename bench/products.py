#!/usr/bin/env python3
"""Times cinn's f32 matrix products on the CPU beside oneDNN and OpenBLAS. docs/performance.md has the method.

A shape MxNxK has a result of M rows and N columns. With a final t, the right operand is stored transposed.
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

from plain_products import Product
from turns import Peer, PeerError, measure

PEERS = ["cinn", "onednn", "openblas"]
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
SHAPE = re.compile(r"([1-9]\d*)x([1-9]\d*)x([1-9]\d*)(t?)")


def choose_cases(parser: argparse.ArgumentParser, patterns: list[str]) -> list[Product]:
    listed = " ".join(SHAPES.values()).split()
    names: list[str] = []
    for pattern in patterns or ["*"]:
        found = [pattern] if SHAPE.fullmatch(pattern) else SHAPES.get(pattern, "").split()
        names += found or fnmatch.filter(listed, pattern) or parser.error(f"no shape matches {pattern}")
    matches = filter(None, map(SHAPE.fullmatch, dict.fromkeys(names)))
    return [Product(int(match[1]), int(match[2]), int(match[3]), bool(match[4])) for match in matches]


def print_summary(ratios: dict[str, float]) -> None:
    mean = statistics.geometric_mean(ratios.values())
    worst = ", ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.__getitem__)[:3])
    print(f"over {len(ratios)} shapes the faster peer takes {mean:.2f}x cinn's time (geometric mean); worst: {worst}")


def run(cases: list[Product], names: list[str], rounds: int, seconds: float) -> bool:
    """Whether every peer ran every case, with the right values."""
    ratios: dict[str, float] = {}
    print(f"{'GFLOP/s':24}{''.join(f'{name:>12}' for name in names)}{'cinn, us':>12}{'ratio':>7}", flush=True)
    with ExitStack() as stack:
        peers = [stack.enter_context(closing(Peer(name))) for name in names]
        for case in cases:
            try:
                for peer in peers:
                    peer.ask(partial(case.prepare, peer.name))
                times = measure(peers, rounds, seconds)
            except PeerError as error:
                print(f"{case.name:24}FAILED in {error}", flush=True)
                continue
            ratios[case.name] = min(times[1:]) / times[0]
            rates = "".join(f"{2e-9 * case.m * case.n * case.k / time:12.1f}" for time in times)
            print(f"{case.name:24}{rates}{times[0] * 1e6:12.1f}{ratios[case.name]:7.2f}", flush=True)
    if ratios:
        print_summary(ratios)
    return len(ratios) == len(cases)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    shapes = f"any shape, a pattern for listed ones such as '1x*', or one of: {', '.join(SHAPES)}; by default, all"
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=shapes)
    parser.add_argument("--peer", action="append", choices=PEERS[1:], help="repeat it for several; by default, all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every peer")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each peer; the shortest call counts")
    parser.add_argument("--seconds", type=float, default=0.05, help="of a turn, which has at least one call")
    parser.add_argument("--most-gflop", type=float, default=math.inf, metavar="N", help="leave out larger products")
    parser.add_argument("--list", action="store_true", help="only print the shapes")
    given = parser.parse_intermixed_args()
    if given.threads < 1 or given.rounds < 1:
        parser.error("--threads and --rounds must be positive")
    cases = [case for case in choose_cases(parser, given.shapes) if 2e-9 * case.m * case.n * case.k <= given.most_gflop]
    if not cases:
        parser.error("--most-gflop leaves no shape")
    if given.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(given.threads))
    names = [name for name in PEERS if name in ("cinn", *(given.peer or PEERS))]
    return 0 if run(cases, names, given.rounds, given.seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
