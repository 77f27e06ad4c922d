"""Times callables, in the same way for every peer."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable

import torch

BATCH_SECONDS, WARM_UP_SECONDS, TURN_SECONDS = 2e-3, 0.03, 0.08
ROUNDS, FEWEST_SAMPLES, MOST_SAMPLES, LARGEST_BATCH = 5, 2, 31, 200

Work = Callable[[], object]


def whole_calls(work: Work, wait: Work) -> list[float]:
    """Seconds for each call, from Python until the device is done, in batches."""

    def sample(batch: int) -> float:
        start = time.perf_counter()
        for _ in range(batch):
            work()
        wait()
        return (time.perf_counter() - start) / batch

    wait()
    batch, spent = 1, 0.0
    while spent < WARM_UP_SECONDS:
        seconds = sample(batch)
        spent += seconds * batch
        batch = min(math.ceil(BATCH_SECONDS / seconds), LARGEST_BATCH)
    samples: list[float] = []
    while len(samples) < FEWEST_SAMPLES or (len(samples) < MOST_SAMPLES and sum(samples) * batch < TURN_SECONDS):
        samples.append(sample(batch))
    return samples


def kernel_times(work: Work) -> list[float]:
    """Seconds that the GPU spends in each call's kernels and copies, gaps aside. Empty if the profiler sees none."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(MOST_SAMPLES):
            work()
        torch.cuda.synchronize()
    events = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    spans = [event.time_range for event in events if not event.is_user_annotation]
    seconds = [span.elapsed_us() * 1e-6 for span in sorted(spans, key=lambda span: span.start)]
    each, uneven = divmod(len(seconds), MOST_SAMPLES)
    if uneven or not each:
        return []
    return [sum(seconds[start : start + each]) for start in range(0, len(seconds), each)]


def measure(works: list[Work], on_gpu: bool) -> list[dict[str, float | str]]:
    """They take turns, so that a machine whose speed drifts treats them alike."""
    calls: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS):
        for work, samples in zip(works, calls, strict=True):
            samples += whole_calls(work, torch.cuda.synchronize if on_gpu else lambda: None)
    return [summarize(work, samples, on_gpu) for work, samples in zip(works, calls, strict=True)]


def summarize(work: Work, calls: list[float], on_gpu: bool) -> dict[str, float | str]:
    """The members of a case that hold its times. On a GPU the median is of kernel time."""
    kernels = kernel_times(work) if on_gpu else []
    low, median, high = (seconds * 1e6 for seconds in statistics.quantiles(kernels or calls, n=4, method="inclusive"))
    times: dict[str, float | str] = {"median_us": median, "low_us": low, "high_us": high}
    times |= {"spread": (high - low) / median, "timed": "kernels" if kernels else "call"}
    return times | ({"call_us": statistics.median(calls) * 1e6} if on_gpu else {})
