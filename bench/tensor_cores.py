#!/usr/bin/env python3
"""Prints what the main loop of cinn's tensor-core kernels holds in SASS, beside that of Triton's `mma.sync` kernel with
the same tile. It needs no GPU, and measures no time. docs/performance.md has the method.

Exits with 1 if a loop of cinn's spills, meets a bank conflict, or in a product has more other instructions for
each HMMA.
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
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import triton
from triton_attention import compile_attention
from triton_matmul import Kernel, Product, compile_product

NVDISASM = Path(triton.__file__).parent / "backends/nvidia/bin/nvdisasm"
WARPS = 4
# A call that takes each class, and the stages of its pipeline.
CLASSES = {"large": ("m=1536,n=1536,k=128", 3), "small": ("m=128,n=128,k=320", 4), "few rows": ("m=16,n=64,k=768", 4)}
ATTENTION_CLASSES = ["h=160,s=128,t=64", "h=1,s=64,t=128", "h=1,s=16,t=128"]

Instruction = tuple[str, bool, int | None]  # its opcode, whether it has a condition, and where it jumps


@dataclass(frozen=True)
class Loop:
    opcodes: Counter[str]

    @property
    def products(self) -> int:
        return self.opcodes["HMMA"]

    @property
    def others(self) -> float:
        return self.opcodes.total() / self.products - 1


def usual_path(body: list[Instruction], first: int) -> Loop:
    """The shortest way through a loop that makes all its products and copies. `first` is where its body starts."""
    best: list[Counter[str] | None] = [None] * len(body) + [Counter()]
    for index, (opcode, is_conditional, target) in reversed(list(enumerate(body))):
        jumps = target is not None and index < len(body) - 1
        ways = [best[index + 1]] if is_conditional or not jumps else []
        ways += [best[target - first]] if target is not None and index < target - first < len(body) else []
        way = max((each for each in ways if each is not None), default=None, key=merit)
        best[index] = None if way is None else way + Counter([opcode])
    return Loop(best[0] or Counter())


def merit(opcodes: Counter[str]) -> tuple[int, int]:
    return opcodes["HMMA"] + opcodes["LDGSTS"], -opcodes.total()


def main_loop(cubin: Path) -> Loop:
    """From the target of a backward branch to that branch, where that holds the most HMMAs."""
    text = subprocess.run([NVDISASM, "-c", cubin], capture_output=True, text=True, check=True).stdout
    lines: list[tuple[str, bool, str]] = []
    labels: dict[str, int] = {}
    for line in text.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(lines)
        elif found := re.match(r"\s+/\*\w+\*/\s+(@!?\w+\s+)?([A-Z]\w*)(.*)", line):
            target = re.search(r"\.L\w+", found[3]) if found[2] == "BRA" else None
            lines.append((found[2], bool(found[1]) or "," in found[3], target[0] if target else ""))
    code = [(opcode, is_conditional, labels.get(label)) for opcode, is_conditional, label in lines]
    loops = [usual_path(code[to : end + 1], to) for end, (*_, to) in enumerate(code) if to is not None and to <= end]
    return max(loops, key=lambda loop: loop.products)


@dataclass(frozen=True)
class Case:
    """`theirs` compiles Triton's kernel for the tile that cinn has chosen."""

    name: str
    source: str
    shape: str
    theirs: Callable[[tuple[int, int, int]], Kernel]


def product_case(architecture: int, dtype: str, layout: str, kind: str) -> Case:
    shape, stages = CLASSES[kind]
    left, a = ("k, m", "a.T") if layout[0] == "t" else ("m, k", "a")
    right, b = ("n, k", "b.T") if layout[1] == "t" else ("k, n", "b")
    by_columns = [way == "t" for way in layout]
    return Case(
        layout,
        f"fn main(a: {dtype}[{left}], b: {dtype}[{right}]) {{ return {a} @ {b} }}",
        shape,
        lambda tile: compile_product(Product(architecture, dtype, dtype, tile, WARPS, stages, *by_columns)),
    )


def attention_case(architecture: int, dtype: str, width: int, shape: str) -> Case:
    source = f"""fn main(q: {dtype}[h, s, {width}], k: {dtype}[h, t, {width}], v: {dtype}[h, t, {width}]) {{
      return cast(softmax(matmul(q, k.mT, dtype=f32) * 0.125), {dtype}) @ v
    }}"""
    return Case("attention", source, shape, lambda tile: compile_attention(architecture, dtype, tile, WARPS))


def compare(cinnc: Path, folder: Path, architecture: int, case: Case, verbose: bool) -> bool:
    environment = os.environ | {"CINN_MATRIX_LIBRARY": "none", "CINN_SIM_ARCH": f"sm_{architecture}"}
    model, cubin = folder / "model.cinn", folder / "kernel.cubin"
    model.write_text(case.source)

    def ask(command: str, *flags: str | Path) -> str:
        words = [cinnc, command, model, "--device", "sim", "--shape", case.shape, *flags]
        return subprocess.run(words, capture_output=True, text=True, check=True, env=environment).stdout

    [call] = json.loads(ask("run", "--json"))["calls"]
    [kernel] = json.loads(ask("emit", "--stage", "resources"))["kernels"]
    ask("emit", "--stage", "cubin", "-o", cubin)
    ours = main_loop(cubin)
    rows, columns, depth = map(int, re.findall(r"\d+", call["choices"][0])[:3])
    cubin.write_bytes(case.theirs((rows, columns, depth)).cubin)
    theirs = main_loop(cubin)
    print(
        f"sm_{architecture:<4}{case.name:11}{f'{rows} x {columns} x {depth}':16}{kernel['registers']:10}"
        f"{kernel['spill_bytes']:8}{call['bank_conflicts']:11}{ours.products:6}{ours.others:8.2f}"
        f"{theirs.products:14}{theirs.others:8.2f}",
        flush=True,
    )
    for name, loop in [("cinn", ours), ("Triton", theirs)] * verbose:
        print(f"    {name}:", ", ".join(f"{count} {opcode}" for opcode, count in loop.opcodes.most_common()))
    is_lean = ours.others <= theirs.others or case.name == "attention"
    return not kernel["spill_bytes"] and not call["bank_conflicts"] and is_lean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cinnc", type=Path, default=Path(__file__).parents[1] / "build/bin/cinnc")
    parser.add_argument("--arch", type=int, action="append", help="such as 86; by default 80 and 90")
    parser.add_argument("--type", choices=["bf16", "f16"], default="bf16")
    parser.add_argument(
        "--layout", action="append", choices=["nt", "nn", "tn", "tt", "attention"], help="t: stored transposed"
    )
    parser.add_argument("--verbose", action="store_true", help="count each opcode")
    given = parser.parse_args()
    print(f"{'':7}{'layout':11}{'tile':16} registers  spills  conflicts  HMMA  others  Triton: HMMA  others")
    passed = []
    for arch, layout in itertools.product(given.arch or [80, 90], given.layout or ["nt", "nn", "tn", "attention"]):
        if layout == "attention":
            cases = [
                attention_case(arch, given.type, width, shape) for width in [64, 128] for shape in ATTENTION_CLASSES
            ]
        else:
            cases = [product_case(arch, given.type, layout, kind) for kind in CLASSES]
        with tempfile.TemporaryDirectory() as folder:
            passed += [compare(given.cinnc, Path(folder), arch, case, given.verbose) for case in cases]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
