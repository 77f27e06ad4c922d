"""Runs one workload in every peer: makes the inputs, checks the values, and has them timed."""

from __future__ import annotations

import argparse
import itertools
import math
import platform
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cinn
import contenders
import timing
import torch
from torch import Tensor
from workloads import INDEXED, Function

CACHES_TO_ROTATE, MOST_COPIES = 3, 4096
PEER_SAMPLE, PIECE = 1 << 18, 1 << 18  # elements: checked of a peer's output, and compared at a time
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i64": torch.int64}
TOLERANCE = {torch.float32: 1e-4, torch.float16: 3e-3, torch.bfloat16: 2e-2}

Case = dict[str, Any]


def kernel_data(path: Path, key: str) -> list[str]:
    """The words of a kernel's `# @KEY` lines."""
    return " ".join(re.findall(rf"^# @{key} (.*)$", path.read_text(), re.MULTILINE)).split()


def parameters(path: Path) -> list[tuple[str, str, str]]:
    """The name, type and dims of each parameter of a kernel."""
    signature = re.findall(r"^fn .*?\((.*?)\)", path.read_text(), re.MULTILINE | re.DOTALL)[-1]
    return re.findall(r"(\w+): (\w+)\[(.*?)\]", signature)


def as_tensors(result: Any) -> list[Tensor]:
    return [torch.as_tensor(each) for each in (result if isinstance(result, list | tuple) else [result])]


def count_wrong(ours: Tensor, theirs: Tensor) -> int:
    """The elements that differ by more than rounding, by the rule of `cinnc --check`. Both tensors are flat."""
    if not theirs.is_floating_point():
        wrong = ours != theirs
        if theirs.dtype == torch.int8 and wrong.count_nonzero() <= 0.02 * wrong.numel():  # rounding ties
            wrong = (ours.short() - theirs.short()).abs() > 1
        return int(wrong.count_nonzero())
    bound, sample = TOLERANCE[ours.dtype], theirs[:: theirs.numel() // 4096 | 1].abs()
    sizes = sample[(sample > 0) & sample.isfinite()]
    close = partial(torch.isclose, rtol=bound, atol=bound * (sizes.median().item() if sizes.numel() else 0.0))
    pieces = zip(ours.split(PIECE), theirs.split(PIECE), strict=True)
    return sum(int((~close(a.float(), b, equal_nan=True)).count_nonzero()) for a, b in pieces)


def wrong_share(got: Sequence[Tensor], expected: Sequence[Tensor], most: float) -> float:
    """The largest share of an output's elements that are wrong, among about `most` of them."""
    worst = 0.0
    for ours, theirs in zip(got, expected, strict=True):
        if ours.shape != theirs.shape:
            return 1.0
        step = int(theirs.numel() / most) | 1
        wanted = theirs.flatten()[::step]
        worst = max(worst, count_wrong(ours.flatten()[::step], wanted) / wanted.numel())
    return worst


def describe_cpu(threads: int) -> dict[str, Any]:
    names = re.findall(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    cache = max((int(path.read_text().strip().rstrip("K")) << 10 for path in sizes), default=32 << 20)
    name = names[0] if names else platform.machine()
    return {"kind": "cpu", "name": name, "processors": threads, "cache_bytes": cache}


class Contest:
    def __init__(
        self, arguments: argparse.Namespace, peers: list[str], workloads: dict[str, Function], kernels: Path
    ) -> None:
        self.workloads, self.scratch = workloads, tempfile.TemporaryDirectory()
        self.peers, self.kernels, self.most_bytes = peers, kernels, arguments.most_bytes or math.inf
        self.on_gpu, self.where, self.preset = arguments.device == "cuda", arguments.device, arguments.preset
        self.type = arguments.type or ("bf16" if self.on_gpu else "f32")
        torch.set_num_threads(arguments.threads)
        torch.set_grad_enabled(False)
        if self.on_gpu:
            gpu = torch.cuda.get_device_properties(0)
            self.machine = {"kind": "cuda", "name": gpu.name, "processors": gpu.multi_processor_count}
            self.machine |= {"cache_bytes": gpu.L2_cache_size}
        else:
            self.machine = describe_cpu(arguments.threads)
            if any(peer.startswith("inductor") for peer in peers) and not contenders.inductor_vector_width():
                raise RuntimeError("Inductor finds no vector instructions here, so timing it would be unfair")
        source = torch.randn(max(8 * self.machine["cache_bytes"], 64 << 20) // 4, device=self.where)
        [copy] = timing.measure([partial(torch.empty_like(source).copy_, source)], self.on_gpu)
        self.copy_gbps = 2 * source.nbytes / float(copy["median_us"]) / 1e3

    def new_record(self) -> dict[str, Any]:
        return {
            "format": "cinnbench",
            "format_version": 1,
            "measure": "time",
            "device": self.machine,
            "compiler": {"cinn": cinn.__version__, "torch": str(torch.__version__)},
            "peers": self.peers,
            "selection": {"type": self.type, "preset": self.preset},
            "copy_gbps": self.copy_gbps,
            "finished": [],
            "cases": [],
        }

    def make_inputs(self, path: Path, dims: dict[str, int]) -> list[Tensor] | None:
        """None where they would be too large."""
        ranges = dict(word.split("=") for word in kernel_data(path, "range"))
        inputs = {}
        for name, kind, axes in parameters(path):
            shape = [dims[axis] if axis in dims else int(axis) for axis in axes.split(", ")]
            inputs[name] = torch.empty(shape, dtype=TYPES[self.type if kind == "T" else kind], device=self.where)
        if sum(tensor.nbytes for tensor in inputs.values()) > self.most_bytes:
            return None
        torch.manual_seed(0)
        for name, tensor in inputs.items():
            if name in ranges:
                low, high = map(float, ranges[name].split(".."))
                tensor.uniform_(low, high) if tensor.is_floating_point() else tensor.random_(int(low), int(high) + 1)
            else:
                tensor.normal_() if tensor.is_floating_point() else tensor.random_(dims[INDEXED[path.stem]])
        return list(inputs.values())

    def without_cublas(self, path: Path) -> Path:
        """A tuning record that gives every product to cinn's own kernels."""
        major, minor = torch.cuda.get_device_capability()
        lines = [
            "cinn-tuning 1",
            f"device sm_{major}{minor} {self.machine['name']}",
            f"function {path.name}:{path.stem}",
        ]
        record = Path(self.scratch.name, f"{path.stem}.tuning")
        record.write_text("\n".join([*lines, "own_products 4", "end"]))
        return record

    def prepare(self, peer: str, path: Path, function: Function) -> contenders.Prepare:
        if not peer.startswith("cinn"):
            return contenders.PEERS[peer](function)
        compiled = cinn.compile(path, tuning=self.without_cublas(path) if peer == "cinn-own" else None)
        return lambda _inputs: compiled

    def check_case(
        self, case: Case, call: Function, sets: list[list[Tensor]], expected: list[Tensor], unread: int
    ) -> timing.Work:
        """Returns the call to time. `sets` are copies of the inputs, which it takes in turn."""
        inputs, turns = sets[0], itertools.cycle(sets)
        start = time.perf_counter()
        outputs = as_tensors(call(*inputs))
        first_ms = (time.perf_counter() - start) * 1e3
        # Peers that round after each op differ in more elements than cinn may, and are still worth timing.
        is_ours = case["peer"].startswith("cinn")
        wrong = wrong_share(outputs, expected, math.inf if is_ours else PEER_SAMPLE)
        if wrong > (0 if is_ours else 0.1):
            raise ValueError(f"{wrong:.2%} of an output's elements are wrong")
        largest = max(tensor.nbytes for tensor in outputs)
        case["bytes"] = sum(tensor.nbytes for tensor in (*inputs, *outputs)) - max(unread - largest, 0)
        del outputs
        case["first_call_ms"] = first_ms
        return lambda: call(*next(turns))

    def time_cases(self, entrants: list[tuple[Case, timing.Work]]) -> None:
        for (case, _), times in zip(entrants, timing.measure([work for _, work in entrants], self.on_gpu), strict=True):
            case |= times
            case["gbps"] = case["bytes"] / case["median_us"] / 1e3
            case["copy_share"] = case["gbps"] / self.copy_gbps

    def shapes(self, path: Path) -> Iterator[tuple[str, dict[str, int], list[Tensor]]]:
        for shape in kernel_data(path, self.preset):
            dims = {symbol: int(size) for symbol, size in (pair.split("=") for pair in shape.split(","))}
            if (inputs := self.make_inputs(path, dims)) is not None:
                yield shape, dims, inputs

    def precompile(self, name: str) -> None:
        """Fills Inductor's disk cache, and times nothing."""
        path = self.kernels / f"{name}.cinn"
        peers = [self.prepare(peer, path, self.workloads[name]) for peer in self.peers if peer.startswith("inductor")]
        for _, _, inputs in self.shapes(path):
            for prepare in peers:
                prepare(inputs)(*inputs)

    def run(self, name: str) -> Iterator[Case]:
        path, function = self.kernels / f"{name}.cinn", self.workloads[name]
        names = [parameter[0] for parameter in parameters(path)]
        prepared: dict[str, contenders.Prepare] = {}
        for shape, dims, inputs in self.shapes(path):
            expected = as_tensors(function(*(t.double() if t.is_floating_point() else t for t in inputs)))
            expected = [t.float() if t.is_floating_point() else t for t in expected]
            tables = sum(inputs[names.index(each)].nbytes for each in kernel_data(path, "gathered"))
            copies = CACHES_TO_ROTATE * self.machine["cache_bytes"] // sum(tensor.nbytes for tensor in inputs)
            sets = [inputs, *([t.clone() for t in inputs] for _ in range(min(copies, MOST_COPIES)))]
            cases: list[Case] = []
            entrants: list[tuple[Case, timing.Work]] = []
            for peer in self.peers:
                case: Case = {"name": name, "type": self.type, "shape": shape, "peer": peer, "ok": True, "dims": dims}
                try:
                    prepared[peer] = prepared.get(peer) or self.prepare(peer, path, function)
                    entrants.append((case, self.check_case(case, prepared[peer](inputs), sets, expected, tables)))
                except contenders.UnsupportedError as error:
                    case["note"] = str(error)
                except Exception as error:  # a peer may raise anything, and the others must still run
                    case |= {"ok": False, "error": f"{type(error).__name__}: {error}".splitlines()[0]}
                cases.append(case)
            self.time_cases(entrants)
            yield from cases
