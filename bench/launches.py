#!/usr/bin/env python3
"""Times calls of many short launches on the CPU, on all threads and on one, idle and beside busy processes."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import cinn
import numpy as np
from turns import Peer, Work

CASES = [(200, 1 << 15), (200, 1 << 17), (20, 1 << 17), (1, 1 << 17)]  # launches, and the elements of each
BUSY = "import os; parent = os.getppid(); print(flush=True)\nwhile os.getppid() == parent: sum(range(100000))"


def prepare(launches: int, elements: int, seconds: float) -> Work:
    """The work is a run of calls, and gives their mean time: the shortest would hide a collapse."""
    steps = "".join(f"  x{i + 1} = break_graph(x{i} + 1.0)\n" for i in range(launches - 1))
    function = cinn.compile(f"fn chain(x0: f32[n]) {{\n{steps}  return x{launches - 1} + 1.0\n}}", "cpu")
    x, y = np.zeros(elements, np.float32), np.empty(elements, np.float32)
    if not (function(x, out=y) == launches).all():
        raise ValueError("wrong values")

    def calls() -> float:
        count, start = 0, time.perf_counter()
        while (spent := time.perf_counter() - start) < seconds or not count:
            function(x, out=y)
            count += 1
        return spent / count

    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--busy", type=int, nargs="+", default=[0, 1, 2], help="counts of busy processes")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each; the lowest mean counts")
    parser.add_argument("--seconds", type=float, default=0.3, help="of a turn")
    given = parser.parse_args()
    print(f"{'busy':>4}{'launches':>10}{'elements':>10}{f'{given.threads} threads, us':>18}{'1 thread, us':>15}")
    with ExitStack() as stack:
        peers = []
        for threads in (given.threads, 1):
            os.environ["OMP_NUM_THREADS"] = str(threads)
            peers.append(Peer("cinn"))
            stack.callback(peers[-1].close)
        for count in given.busy:
            with ExitStack() as load:
                for _ in range(count):
                    busy = load.enter_context(subprocess.Popen([sys.executable, "-c", BUSY], stdout=subprocess.PIPE))
                    load.callback(busy.kill)
                    if busy.stdout:
                        busy.stdout.readline()
                for launches, elements in CASES:
                    for peer in peers:
                        peer.ask(partial(prepare, launches, elements, given.seconds))
                    turns = [[peer.ask(None) for peer in peers] for _ in range(given.rounds)]
                    many, one = np.min(turns, axis=0) * 1e6
                    print(f"{count:4}{launches:10}{elements:10}{many:18.1f}{one:15.1f}", flush=True)


if __name__ == "__main__":
    main()
