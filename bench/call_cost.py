"""Times a warm call of a cinn.compile function on tiny arrays, beside the same sum in NumPy and PyTorch."""

from __future__ import annotations

import argparse
import importlib.util
import statistics
import timeit
from typing import Any

import cinn
import numpy

CALLS, ROUNDS = 200, 1001  # a round is much shorter than a time slice
CASES = {
    "add": "add(x, y)",
    "add, out=": "add(x, y, out=z)",
    "rmsnorm": "rmsnorm(x, w, 1e-6)",
    "its own x + y": "x + y",
}


def report(library: str, arrays: list[Any]) -> None:
    names: dict[str, Any] = dict(zip("xyzw", arrays, strict=True))
    names["add"] = cinn.compile("fn add(x: f32[m, n], y: f32[m, n]) { return x + y }")
    names["rmsnorm"] = cinn.compile("rmsnorm")
    for case, statement in CASES.items():
        timer = timeit.Timer(statement, globals=names)
        timer.timeit(CALLS)
        low, median, high = statistics.quantiles((s / CALLS * 1e6 for s in timer.repeat(ROUNDS, CALLS)), n=4)
        print(f"{library:8} {case:14} {median:5.2f} µs  (quartiles {low:.2f} and {high:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="PyTorch's; on cuda, the time is that of queueing")
    device = parser.parse_args().device
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    shapes = [(2, 8), (2, 8), (2, 8), (8,)]
    report("NumPy", [numpy.ones(shape, numpy.float32) for shape in shapes])
    if torch:
        report("PyTorch", [torch.ones(shape, device=device) for shape in shapes])


if __name__ == "__main__":
    main()
