"""Draws the README's chart from the records of torch_models.py and peers.py. It needs matplotlib."""

from __future__ import annotations

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

# The label, the colour and the marker of each. Of Inductor's two forms the faster one counts.
SERIES = {
    "onnxruntime": ("ONNX Runtime", "#8c8c8c", "s"),
    "inductor": ("Inductor", "#e08214", "D"),
    "cinn": ("cinn", "#1f5fbf", "o"),
}


def speeds(record: dict[str, Any]) -> dict[str, dict[str, float]]:
    """By workload and peer: eager mode's time over the peer's, as a geometric mean over shapes."""
    times: dict[tuple[str, str, str], float] = {}
    for case in record["cases"]:
        if "median_us" in case:
            key = case["name"], case["peer"].partition("-")[0], case["shape"]
            times[key] = min(times.get(key, case["median_us"]), case["median_us"])
    ratios: dict[str, dict[str, list[float]]] = {}
    for (name, peer, shape), own in times.items():
        if peer in SERIES and (name, "eager", shape) in times:
            ratios.setdefault(name, {}).setdefault(peer, []).append(times[name, "eager", shape] / own)
    return {name: {peer: statistics.geometric_mean(own) for peer, own in row.items()} for name, row in ratios.items()}


def draw(axes: Any, title: str, rows: dict[str, dict[str, float]]) -> None:
    names = sorted(rows, key=lambda name: rows[name]["cinn"])
    axes.axvline(1, color="black", linewidth=0.8, label="PyTorch eager")
    for peer, (label, colour, marker) in SERIES.items():
        if places := [k for k, name in enumerate(names) if peer in rows[name]]:
            axes.scatter(
                [rows[names[k]][peer] for k in places], places, 30, colour, marker=marker, label=label, zorder=2
            )
    axes.set_yticks(range(len(names)), names)
    axes.set_xlim(left=0)
    axes.set(title=title, xlabel="times as fast as eager mode")
    axes.grid(axis="y", color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="from torch_models.py -o")
    parser.add_argument("kernels", type=Path, help="from peers.py -o")
    parser.add_argument("-o", dest="output", type=Path, default=Path(__file__).parents[1] / "docs/speed.svg")
    arguments = parser.parse_args()
    models, kernels = (json.loads(path.read_text()) for path in (arguments.models, arguments.kernels))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cinn", "font.size": 9})
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
    draw(left, "Whole models, under torch.compile", speeds(models))
    draw(right, "Fused kernels", speeds(kernels))
    right.legend(loc="lower right", title=f"{kernels['device']['name']}, {kernels['selection']['type']}")
    figure.savefig(arguments.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
