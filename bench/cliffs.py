"""Sweeps one dim from 1 to 2**20, and compares the cost of an element at each size with that at its neighbours."""

from __future__ import annotations

import argparse
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

FORMS = {
    "row softmax": "cast(softmax(v, axis=1), T)",
    "row sum": "sum(v, axis=1)",
    "column sum": "sum(v, axis=0)",
    "scale rows": "x * scale",
    "transpose": "x.T",
}
LARGEST_POWER = 20


def lengths() -> list[int]:
    """Schedules change at powers of two, and vectors at multiples of 8."""
    near = (2**power + step for power in range(LARGEST_POWER + 1) for step in (-1, 0, 1, 8))
    return sorted({length for length in near if 0 < length <= 2**LARGEST_POWER})


def measure(arguments: argparse.Namespace, expression: str) -> dict[int, float]:
    """By length: instructions on the simulator, else nanoseconds, for each element."""
    shapes = [f"--shape=m={max(2, arguments.elements // length)},n={length}" for length in lengths()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "form.cinn")
        path.write_text(f"fn form<T>(x: T[m, n], scale: T[m, 1]) {{\n  v = cast(x, f32)\n  return {expression}\n}}\n")
        flags = ["--device", arguments.device, "--type", f"T={arguments.type}", "--no-ratios", "--json"]
        done = subprocess.run([arguments.cinnbench, path, *flags, *shapes], stdout=subprocess.PIPE, check=True)
    costs = {}
    for case in json.loads(done.stdout)["cases"]:
        cost = case["weighted_instructions"] if arguments.device == "sim" else case["median_us"] * 1e3
        costs[case["dims"]["n"]] = cost / (case["dims"]["m"] * case["dims"]["n"])
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cinnbench", type=Path, default=Path(__file__).parents[1] / "build/bin/cinnbench")
    parser.add_argument("--device", default="sim")
    parser.add_argument("--type", default="bf16")
    parser.add_argument("--elements", type=int, default=2**18, help="in each tensor, about")
    parser.add_argument("--all", action="store_true", help="print every size")
    arguments = parser.parse_args()
    for name, expression in FORMS.items():
        costs = measure(arguments, expression)
        steps = [(max(costs[a] / costs[b], costs[b] / costs[a]), a, b) for a, b in itertools.pairwise(costs)]
        print(f"{name}: {min(costs.values()):.1f} to {max(costs.values()):.1f} for each element; the steepest steps:")
        for ratio, a, b in sorted(steps, reverse=True)[:3]:
            print(f"  {ratio:.2f} between n={a} ({costs[a]:.1f}) and n={b} ({costs[b]:.1f})", flush=True)
        if arguments.all:
            print("  " + " ".join(f"{length}:{cost:.1f}" for length, cost in costs.items()))


if __name__ == "__main__":
    main()
