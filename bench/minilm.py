"""Embeds sentences with all-MiniLM-L6-v2 on the CPU, and compares cinn with ONNX Runtime: results, speed, the time from
nothing to a first result, and peak memory. Each has a process of its own, and they take turns."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cinn
import numpy as np

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TIMED = [(1, 16), (8, 128), (32, 256)]
CHECKED = [*TIMED, (1, 1), (32, 1), (1, 256), (3, 7), (17, 33)]
TOLERANCE, TURN_SECONDS, PAUSE_SECONDS = 1e-4, 0.25, 0.2
SENTENCES = [
    "The compiler turns a graph of tensor operations into a few fused kernels.",
    "A cat sat on the warm windowsill and watched the rain.",
    "How long does it take to boil an egg at high altitude?",
    "Shares fell sharply after the company cut its forecast for the year.",
    "She tuned the violin, took a breath, and began to play.",
]

Feeds = dict[str, Any]


def peak_megabytes() -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def load(name: str, path: Path, threads: int) -> tuple[Callable[[Feeds], Any], Callable[[], int]]:
    """The model, and its count of plans."""
    if name == "cinn":
        model = cinn.compile(path, "cpu")
        return lambda feeds: model(**feeds), lambda: int(model.report()["plans"])
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)[0], lambda: 1


def serve(pipe: Connection, name: str, path: Path, threads: int) -> None:
    """Answers (feeds, seconds) with the output and the shortest call, and None with its totals."""
    feeds, start = pipe.recv(), time.perf_counter()
    run, plans = load(name, path, threads)
    run(feeds)
    pipe.send(time.perf_counter() - start)
    while request := pipe.recv():
        feeds, seconds = request
        times: list[float] = []
        while not times or sum(times) < seconds:
            start = time.perf_counter()
            output = run(feeds)
            times.append(time.perf_counter() - start)
        pipe.send(min(times) if seconds else output)
    pipe.send((peak_megabytes(), plans()))


def ask(pipe: Connection, request: object) -> Any:
    time.sleep(PAUSE_SECONDS)  # the other's threads spin for a while after a call
    pipe.send(request)
    return pipe.recv()


def tokens(tokenizer: Any, batch: int, length: int) -> Feeds:
    """Rows of growing length, so that some are cut and some are padded."""
    tokenizer.enable_truncation(max(length, 2))
    tokenizer.enable_padding(length=length)
    texts = [" ".join(SENTENCES[(row + i) % len(SENTENCES)] for i in range(row + 1)) for row in range(batch)]
    rows = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, field)[:length] for row in rows], np.int64) for name, field in fields.items()}


def compare(pipes: list[Connection], feeds: dict[tuple[int, int], Feeds], rounds: int) -> bool:
    print(f"{'':24}{'cinn':>10}{'ONNX Runtime':>14}")

    def row(label: str, values: list[float]) -> None:
        print(f"{label:24}{values[0]:10.2f}{values[1]:14.2f}", flush=True)

    row("cold start, s", [ask(pipe, feeds[TIMED[0]]) for pipe in pipes])
    for shape in TIMED:
        turns = [[ask(pipe, (feeds[shape], TURN_SECONDS)) for pipe in pipes] for _ in range(rounds)]
        row(f"{shape[0]} x {shape[1]}, ms", list(np.min(turns, axis=0) * 1e3))
    outputs = ([ask(pipe, (each, 0)) for pipe in pipes] for each in feeds.values())
    difference = np.max([np.abs(ours - theirs).max() for ours, theirs in outputs])
    (peak, plans), (other_peak, _) = (ask(pipe, None) for pipe in pipes)
    row("peak memory, MiB", [peak, other_peak])
    print(f"largest difference {difference:.1e} over {len(feeds)} shapes, from {plans} plan")
    return bool(difference <= TOLERANCE and plans == 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="turns for each size; the shortest call counts")
    given = parser.parse_args()
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    path = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"CINN_CACHE_DIR": cache, "OMP_NUM_THREADS": str(given.threads), "OPENBLAS_NUM_THREADS": "1"}
        pipes: list[Connection] = []
        for name in ("cinn", "onnxruntime"):
            ours, theirs = context.Pipe()
            context.Process(target=serve, args=(theirs, name, path, given.threads), daemon=True).start()
            theirs.close()
            pipes.append(ours)
        return 0 if compare(pipes, {shape: tokens(tokenizer, *shape) for shape in CHECKED}, given.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
