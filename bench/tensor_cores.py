#!/usr/bin/env python3
"""Prints what the main loop of cinn's tensor-core kernels holds in SASS, beside that of Triton's `mma.sync` kernel with
the same tile. It needs no GPU, and measures no time. docs/performance.md has the method.

Exits with 1 if a loop of cinn's spills, meets a bank conflict, or has more other instructions for each HMMA.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import triton
from triton_matmul import Product, compile_product

NVDISASM = Path(triton.__file__).parent / "backends/nvidia/bin/nvdisasm"
WARPS = 4
# A call that takes each class, and the stages of its pipeline.
CLASSES = {"large": ("m=1536,n=1536,k=128", 3), "small": ("m=128,n=128,k=320", 4), "few rows": ("m=16,n=64,k=768", 4)}


@dataclass(frozen=True)
class Loop:
    opcodes: Counter[str]

    @property
    def products(self) -> int:
        return self.opcodes["HMMA"]

    @property
    def others(self) -> float:
        return self.opcodes.total() / self.products - 1


def main_loop(cubin: Path) -> Loop:
    """From the target of a backward branch to that branch, where that holds the most HMMAs."""
    text = subprocess.run([NVDISASM, "-c", cubin], capture_output=True, text=True, check=True).stdout
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for line in text.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(opcodes)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@!?\w+\s+)?([A-Z]\w*)(.*)", line):
            opcodes.append(instruction[1])
            target = re.search(r"\.L\w+", instruction[2])
            if instruction[1] == "BRA" and target and target[0] in labels:
                loops.append(Loop(Counter(opcodes[labels[target[0]] :])))
    return max(loops, key=lambda loop: loop.products)


def compare(cinnc: Path, folder: Path, architecture: int, dtype: str, layout: str, kind: str, verbose: bool) -> bool:
    environment = os.environ | {"CINN_MATRIX_LIBRARY": "none", "CINN_SIM_ARCH": f"sm_{architecture}"}
    model, cubin, (shape, stages) = folder / "model.cinn", folder / "kernel.cubin", CLASSES[kind]
    left, a = ("k, m", "a.T") if layout[0] == "t" else ("m, k", "a")
    right, b = ("n, k", "b.T") if layout[1] == "t" else ("k, n", "b")
    model.write_text(f"fn main(a: {dtype}[{left}], b: {dtype}[{right}]) {{ return {a} @ {b} }}")

    def ask(command: str, *flags: str | Path) -> str:
        words = [cinnc, command, model, "--device", "sim", "--shape", shape, *flags]
        return subprocess.run(words, capture_output=True, text=True, check=True, env=environment).stdout

    [call] = json.loads(ask("run", "--json"))["calls"]
    [kernel] = json.loads(ask("emit", "--stage", "resources"))["kernels"]
    ask("emit", "--stage", "cubin", "-o", cubin)
    ours = main_loop(cubin)
    rows, columns, depth = map(int, re.findall(r"\d+", call["choices"][0])[:3])
    product = Product(
        architecture, dtype, dtype, (rows, columns, depth), WARPS, stages, *(way == "t" for way in layout)
    )
    cubin.write_bytes(compile_product(product).cubin)
    theirs = main_loop(cubin)
    print(
        f"sm_{architecture:<4}{layout:8}{f'{rows} x {columns} x {depth}':16}{kernel['registers']:10}"
        f"{kernel['spill_bytes']:8}{call['bank_conflicts']:11}{ours.products:6}{ours.others:8.2f}"
        f"{theirs.products:14}{theirs.others:8.2f}",
        flush=True,
    )
    for name, loop in [("cinn", ours), ("Triton", theirs)] * verbose:
        print(f"    {name}:", ", ".join(f"{count} {opcode}" for opcode, count in loop.opcodes.most_common()))
    return not kernel["spill_bytes"] and not call["bank_conflicts"] and ours.others <= theirs.others


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cinnc", type=Path, default=Path(__file__).parents[1] / "build/bin/cinnc")
    parser.add_argument("--arch", type=int, action="append", help="such as 86; by default 80 and 90")
    parser.add_argument("--type", choices=["bf16", "f16"], default="bf16")
    parser.add_argument("--layout", action="append", choices=["nt", "nn", "tn", "tt"], help="t: stored transposed")
    parser.add_argument("--verbose", action="store_true", help="count each opcode")
    given = parser.parse_args()
    print(f"{'':7}{'layout':8}{'tile':16} registers  spills  conflicts  HMMA  others  Triton: HMMA  others")
    cases = itertools.product(given.arch or [80, 90], given.layout or ["nt", "nn", "tn"], CLASSES)
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            compare(given.cinnc, Path(folder), arch, given.type, way, kind, given.verbose) for arch, way, kind in cases
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
