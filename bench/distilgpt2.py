"""Runs distilgpt2 under torch.compile(backend="cinn"), against eager mode and Inductor: the first call, the logits, the
steady state, and ten training steps. It fails if cinn's results differ from eager mode's."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from contenders import inductor_vector_width
from peers import prepare_process
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

REPOSITORY = "distilbert/distilgpt2"
FIRST = (2, 33)
TIMED = [(1, 16), (4, 64), (8, 256)]
CHECKED = [FIRST, *TIMED, (3, 7), (1, 1), (5, 1), (2, 300)]
LOGIT_TOLERANCE, LOSS_TOLERANCE, STEPS = 2e-3, 1e-3, 10
PARTS = ["first", "logits", "steady", "training"]
TEXT = "The compiler turns a graph of tensor operations into a few fused kernels, and runs them at any shape. "

Run = Callable[[torch.Tensor], torch.Tensor]


def load(device: str) -> Any:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    return AutoModelForCausalLM.from_pretrained(REPOSITORY).to(device)


def tokens(batch: int, length: int, device: str) -> torch.Tensor:
    ids = AutoTokenizer.from_pretrained(REPOSITORY)(TEXT)["input_ids"]
    return torch.tensor([[ids[(7 * row + k) % len(ids)] for k in range(length)] for row in range(batch)], device=device)


def compiled(function: Run, backend: str, dynamic: bool | None) -> Run:
    return function if backend == "eager" else torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=True)


def predictor(model: Any, backend: str, dynamic: bool | None) -> Run:
    return compiled(lambda ids: model(ids, use_cache=False).logits, backend, dynamic)


def seconds(run: Run, ids: torch.Tensor) -> float:
    start = time.perf_counter()
    with torch.no_grad():
        run(ids)
    if ids.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def first_call(backend: str, device: str, dynamic: bool | None) -> float:
    """From torch.compile to the first result, in a new process."""
    model, ids = load(device), tokens(*FIRST, device)
    seconds(predictor(model, "eager", None), ids)  # the weights are read as they are first used
    return seconds(lambda ids: predictor(model, backend, dynamic)(ids), ids)


def compare_first_calls(backends: list[str], device: str, dynamic: bool | None) -> None:
    times = {}
    for backend in backends:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            times[backend] = pool.submit(first_call, backend, device, dynamic).result()
    print("first call, s:", *(f"{name} {value:.1f}" for name, value in times.items()), sep="  ", end="")
    print(f"  ratio {times['cinn'] / times['inductor']:.2f}" if "inductor" in times else "", flush=True)


def compare_logits(runs: dict[str, Run], device: str) -> bool:
    differences = []
    for shape in CHECKED:
        ids = tokens(*shape, device)
        with torch.no_grad():
            differences.append((runs["cinn"](ids) - runs["eager"](ids)).abs().max().item())
        print(f"logits at {shape}: largest difference {differences[-1]:.1e}", flush=True)
    return all(difference <= LOGIT_TOLERANCE for difference in differences)


def compare_steady_states(runs: dict[str, Run], device: str, budget: float) -> None:
    """The contenders take turns, call by call, and each round starts with the next of them."""
    for shape in TIMED:
        ids, names = tokens(*shape, device), list(runs)
        for name in names * 2:
            seconds(runs[name], ids)
        times: dict[str, list[float]] = {name: [] for name in names}
        end = time.perf_counter() + budget
        while time.perf_counter() < end or len(times["cinn"]) < 2 * len(names):
            for name in names:
                times[name].append(seconds(runs[name], ids))
            names.append(names.pop(0))
        medians = {name: statistics.median(values) * 1e3 for name, values in times.items()}
        ratio = medians["cinn"] / min(value for name, value in medians.items() if name != "cinn")
        figures = (f"{name} {value:.1f}" for name, value in medians.items())
        print(f"median ms at {shape}:", *figures, f"ratio {ratio:.3f}", sep="  ", flush=True)


def train(backend: str, device: str, dynamic: bool | None) -> list[float]:
    """With dropout on, so the losses agree only if the random numbers do."""
    model = load(device).train()
    model.loss_type = "ForCausalLM"  # the default, which it would otherwise warn of
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    loss_of: Run = lambda ids: model(ids, labels=ids, use_cache=False).loss  # noqa: E731
    if backend != "eager":
        loss_of = torch.compile(
            loss_of, backend=backend, dynamic=dynamic, fullgraph=True, options={"eager_random": True}
        )
    torch.manual_seed(0)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = loss_of(tokens(2 + step % 3, 24 + step, device))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"losses, {backend:5}", *(f"{loss:.4f}" for loss in losses), flush=True)
    return losses


def compare_training(device: str, dynamic: bool | None) -> bool:
    pairs = zip(train("eager", device, dynamic), train("cinn", device, dynamic), strict=True)
    differences = [abs(eager - ours) for eager, ours in pairs]
    print(f"losses: largest difference {max(differences):.1e}")
    return all(difference <= LOSS_TOLERANCE for difference in differences)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=PARTS, action="append", help="by default, every part")
    parser.add_argument("--dynamic", action="store_true", help="pass dynamic=True; by default PyTorch finds out")
    parser.add_argument("--no-inductor", action="store_true")
    parser.add_argument("--seconds", type=float, default=10, help="of timing, for each shape")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    prepare_process(arguments.threads)
    parts, device, dynamic = arguments.only or PARTS, arguments.device, arguments.dynamic or None
    backends = ["cinn"] if arguments.no_inductor else ["cinn", "inductor"]
    torch._dynamo.config.recompile_limit = 32  # the backends share one function's count

    passed = True
    with tempfile.TemporaryDirectory() as folder:
        if "first" in parts:
            # Inductor keeps precompiled headers under the temporary folder, whatever its cache folder is.
            os.environ.update(
                CINN_CACHE_DIR=f"{folder}/cinn", TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor", TMPDIR=folder
            )
            compare_first_calls(backends, device, dynamic)
        if {"logits", "steady"} & set(parts):
            model = load(device)
            runs = {backend: predictor(model, backend, dynamic) for backend in [*backends, "eager"]}
            if "logits" in parts:
                passed &= compare_logits(runs, device)
            if "steady" in parts:
                for run in runs.values():
                    seconds(run, tokens(*FIRST, device))
                if "inductor" in runs and device == "cpu" and not inductor_vector_width():
                    sys.exit("distilgpt2.py: Inductor would write scalar code here, which is no fair contest")
                compare_steady_states(runs, device, arguments.seconds)
        if "training" in parts:
            passed &= compare_training(device, dynamic)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
