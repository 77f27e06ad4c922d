"""What the bundle runs, the most valuable first. A new file of tests takes one line here, and a kernel none."""

from __future__ import annotations

import importlib.util
import math
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobs import Job

ROOT = Path(__file__).resolve().parents[1]
BEYOND_CACHES = 1 << 24  # elements; beyond this, too, cinnbench checks values on the device
FIRST_WORKLOADS = ["add_rmsnorm", "swiglu", "masked_softmax", "cross_entropy"]


@dataclass
class Choices:
    simulated: bool
    kernels: dict[str, dict[str, Any]]  # as `cinnc kernels --json` has them
    narrowed: bool  # by --only
    deep: bool  # the parts were named
    sample: int  # the most jobs in a part, and tests in a job, or 0

    @property
    def timed_device(self) -> str:
        return "sim" if self.simulated else "cuda"


class SkipError(Exception):
    """Why a part cannot run here."""


Maker = Callable[[Choices], list[Job]]


def need(*modules: str) -> None:
    for module in modules:
        if not importlib.util.find_spec(module):
            raise SkipError(f"this Python has no {module}")


def tests(files: str, jobs: int = 1, where: str = "", needs: str = "numpy", by_kernel: bool = False) -> Maker:
    """Files of tests/, shared out among some processes. `where` is an expression for pytest's -k."""

    def make(chosen: Choices) -> list[Job]:
        need(needs)
        if chosen.simulated and needs == "cupy":
            raise SkipError("CuPy cannot use the simulator")
        choice = f"({where}) and ({' or '.join(chosen.kernels)})" if by_kernel and chosen.narrowed else where
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-p", "bundle_plugin"]
        command += [f"--rootdir={ROOT}/tests", "-k", choice, *(f"{ROOT}/tests/{file}.py" for file in files.split())]
        # PyTorch cannot use the simulator, so there its tensors are the CPU's.
        device = {"CINN_TEST_DEVICE": "cpu" if chosen.simulated and needs == "torch" else "cuda"}
        shares = [{"BUNDLE_SHARE": f"{first} {jobs} {chosen.sample}"} for first in range(jobs)]
        return [Job(f"share-{i}", command, device | share, is_pytest=True) for i, share in enumerate(shares)]

    return make


def check(kernel: str) -> list[str]:
    return ["cinnc", "run", kernel, "--device", "cuda", "--type", "T=bf16", "--preset", "check", "--check"]


def kernels(chosen: Choices) -> list[Job]:
    return [Job(name, check(name)) for name in chosen.kernels]


def sanitize(chosen: Choices) -> list[Job]:
    if chosen.simulated or not shutil.which("compute-sanitizer"):
        raise SkipError("compute-sanitizer needs a GPU" if chosen.simulated else "compute-sanitizer is not installed")
    flags = ["--error-exitcode", "9", "--report-api-errors", "no"]
    tools = ["memcheck", "racecheck", "initcheck"] if chosen.deep else ["memcheck"]
    return [
        Job(f"{tool}-{name}", ["compute-sanitizer", "--tool", tool, *flags, *check(name)])
        for tool in tools
        for name in chosen.kernels
    ]


def cinnbench(least: int, *flags: str) -> Maker:
    """Each kernel at its smallest shape whose dims multiply to over `least`, else its largest; if deep, at all."""

    def make(chosen: Choices) -> list[Job]:
        if chosen.simulated and "--graph" in flags:
            raise SkipError("timing graphs needs a GPU")
        jobs = []
        for name, kernel in chosen.kernels.items():
            shapes = kernel["presets"]["count" if chosen.simulated else "bench"]
            by_size = sorted((math.prod(map(int, re.findall(r"=(\d+)", shape))), shape) for shape in shapes)
            bound = math.inf if least and "@gathered" in kernel["source"] else least  # a table's dims move nothing
            shape = next((shape for size, shape in by_size if size > bound), by_size[-1][1])
            command = ["cinnbench", name, "--device", chosen.timed_device, "--type", "T=bf16", "-o", "RECORD", *flags]
            jobs.append(Job(name, command if chosen.deep else [*command, "--shape", shape, "--no-ratios"], timed=True))
        return jobs

    return make


def peers(chosen: Choices) -> list[Job]:
    need("torch")
    workloads = re.findall(r"^@workload\ndef (\w+)", (ROOT / "bench/workloads.py").read_text(), re.MULTILINE)
    names = [
        name for name in (workloads if chosen.deep or chosen.narrowed else FIRST_WORKLOADS) if name in chosen.kernels
    ]
    return against_peers(chosen, names, [])


def product_peers(chosen: Choices) -> list[Job]:
    need("torch")
    names = sorted(path.stem for path in ROOT.glob("bench/product_kernels/*.cinn"))
    return against_peers(chosen, names, ["--products"], ["cinn", "cinn-own", "eager", "inductor-dynamic"])


def against_peers(chosen: Choices, names: list[str], flags: list[str], peers: Sequence[str] = ()) -> list[Job]:
    command = [sys.executable, f"{ROOT}/bench/peers.py", *flags]
    if chosen.simulated:
        command += ["--device", "cpu", "--preset", "count", "--peer", "cinn", "--peer", "eager"]
        return [Job(f"{name}-on-cpu", [*command, name, "-o", "RECORD"], timed=True) for name in names]
    command += ["--device", "cuda", *(f"--peer={peer}" for peer in peers)]
    compiling = [Job(f"compile-{name}", [*command, name, "--precompile", "--threads", "1"]) for name in names]
    return compiling + [Job(name, [*command, name, "-o", "RECORD"], timed=True) for name in names]


def attention_peers(chosen: Choices) -> list[Job]:
    need("torch")
    command = [sys.executable, f"{ROOT}/bench/attention.py"]
    if chosen.simulated:
        flags = ["--device", "cpu", "--peer", "sdpa", "--shape", "1x2x64x64x16"]
        return [Job("causal-on-cpu", [*command, *flags, "causal"], timed=True)]
    variants = ["causal", "plain", "causal_backward", "backward", "grouped", "window", "capped", "padded"]
    return [Job(name, [*command, "--device", "cuda", name], timed=True) for name in variants]


def whole_models(chosen: Choices) -> list[Job]:
    need("torch", "transformers", "timm")
    command = [sys.executable, f"{ROOT}/bench/torch_models.py"]
    command += ["--device", "cpu", "--no-inductor"] if chosen.simulated else ["--device", "cuda"]
    runs = [(kind, name) for kind in ("inference", "training") for name in ("minilm", "distilgpt2", "resnet18")]
    return [
        Job(f"{name}-{kind}", [*command, "--only", kind, name], {"HF_HUB_OFFLINE": "1"}, timed=True)
        for kind, name in [*runs, ("generation", "smollm2")][: None if chosen.deep else 2]
    ]


def compile_time(chosen: Choices) -> list[Job]:
    names = list(chosen.kernels)[: None if chosen.deep else 4]
    flags = ["--device", chosen.timed_device, "--type", "T=bf16", "--compile-time", "-o", "RECORD"]
    return [Job(name, ["cinnbench", name, *flags], {"CUDA_CACHE_DISABLE": "1"}, timed=True) for name in names]


def call_cost(chosen: Choices) -> list[Job]:
    need("numpy", "torch")
    device = "cpu" if chosen.simulated else "cuda"
    return [Job(f"on-{device}", [sys.executable, f"{ROOT}/bench/call_cost.py", "--device", device], timed=True)]


# The name, what it shows, its jobs, and its weight in the time that is left for timing.
PARTS: list[tuple[str, str, Maker, int]] = [
    ("kernels", "every built-in kernel in bf16, against the interpreter", kernels, 0),
    ("python", "cinn.compile on GPU arrays and streams", tests("gpu/test_arrays"), 0),
    ("torch", "PyTorch's tensors, and torch.compile", tests("gpu/test_torch", 3, needs="torch"), 0),
    (
        "products",
        "cuBLAS and generated products",
        tests("tools/test_products", 3, "not threads_share and not loaders_path"),
        0,
    ),
    ("tiles", "cinn's own products in every class, on tensor cores too", tests("tools/test_gpu_products", 4), 0),
    ("chains", "attention and its variants, against the interpreter", tests("tools/test_chains", 4), 0),
    (
        "quantised",
        "products of bytes and of 4 bits, and the storage types",
        tests("tools/test_quantised", 3, needs="onnx"),
        0,
    ),
    ("loops", "loops, branches and random numbers", tests("tools/test_loops", 3), 0),
    ("order", "scans and sorts", tests("tools/test_order", 3), 0),
    ("graphs", "the values of a caller's captured graphs", tests("gpu/test_graphs"), 0),
    ("replay", "cinn's automatic graph replay, with changing arguments", tests("gpu/test_replay"), 0),
    ("recipes", "torch.cuda.graph and make_graphed_callables", tests("gpu/test_torch_graphs", 3, needs="torch"), 0),
    ("indices", "indices out of range", tests("gpu/test_indices", 2), 0),
    ("libraries", "libraries built ahead of time", tests("gpu/test_libraries", 2), 0),
    ("cupy", "CuPy's arrays, streams and graphs", tests("gpu/test_cupy", needs="cupy"), 0),
    ("large", "reductions, scans, sorts and products that fill the GPU", tests("gpu/test_large", 4), 0),
    (
        "schedules",
        "choices that only some sizes reach",
        tests(
            "tools/test_accuracy tools/test_schedules tools/test_odd_sizes tools/test_shortcuts tools/test_stages", 4
        ),
        0,
    ),
    (
        "serving",
        "updates in place, and views",
        tests(
            "tools/test_in_place tools/test_serving",
            4,
            "not one_kernel_serves and not wide_accesses and not only_its_tokens",
        ),
        0,
    ),
    (
        "backend",
        "the tests of the torch.compile backend",
        tests(
            " ".join(f"python/test_torch{part}" for part in ("", "_programs", "_functions", "_products")),
            4,
            needs="torch",
        ),
        0,
    ),
    (
        "tests",
        "every kernel in every type, and every model, against NumPy",
        tests("tools/test_kernels tools/test_models", 8, "not symbolic_shapes and not has_a_reference", by_kernel=True),
        0,
    ),
    ("bench", "each kernel's bandwidth at one large shape; alone, at all", cinnbench(BEYOND_CACHES), 9),
    ("peers", "four workloads beside PyTorch eager and Inductor; alone, all", peers, 6),
    ("matmul", "products and convolutions beside cuBLAS, cuDNN and Inductor", product_peers, 8),
    ("attention", "attention beside PyTorch's flash and cuDNN kernels and FlexAttention", attention_peers, 8),
    (
        "models",
        "two whole models under torch.compile beside Inductor; alone, training and generation too",
        whole_models,
        6,
    ),
    ("latency", "each kernel in a CUDA graph at its smallest shape; alone, at all", cinnbench(0, "--graph"), 3),
    ("calls", "the cost of a call from Python", call_cost, 1),
    ("compile", "four kernels' compile times; alone, all", compile_time, 1),
    ("sanitize", "the kernels under compute-sanitizer's memcheck; alone, racecheck and initcheck too", sanitize, 0),
]
