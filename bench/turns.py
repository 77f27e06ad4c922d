"""Gives each peer a process of its own, and times them in turns."""

from __future__ import annotations

import math
import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

BATCH_SECONDS, WARM_UP_SECONDS, GLANCE_SECONDS, LONGEST_SPIN_SECONDS = 2e-4, 5e-3, 5e-3, 2.0

Work = Callable[[], object]


def shortest_call(work: Work, seconds: float) -> float:
    """Short calls go in batches. The first milliseconds wake the threads and fill the caches, and are extra."""
    best, batch, end = math.inf, 1, time.perf_counter() + WARM_UP_SECONDS + seconds
    while (start := time.perf_counter()) < end or best == math.inf:
        for _ in range(batch):
            work()
        best = min(best, (time.perf_counter() - start) / batch)
        batch = math.ceil(BATCH_SECONDS / best)
    return best


def wait_until_idle() -> None:
    """A library's threads spin for a while after a call, which would slow the next peer."""
    end = time.monotonic() + LONGEST_SPIN_SECONDS
    while time.monotonic() < end:
        used = time.process_time()
        time.sleep(GLANCE_SECONDS)
        if time.process_time() - used < GLANCE_SECONDS / 10:
            return


def serve(pipe: Connection) -> None:
    """A request is a function that makes the work, a number of seconds to time it for, or None for its result."""
    work: Work | None = None
    while True:
        try:
            request = pipe.recv()
        except (EOFError, KeyboardInterrupt):
            return
        answer: object = None
        try:
            if callable(request):
                work = None  # frees the last case's tensors first
                work = request()
            elif work:
                answer = work() if request is None else shortest_call(work, request)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        wait_until_idle()
        pipe.send(answer)


class PeerError(Exception):
    """A peer failed, or gave wrong values."""


class Peer:
    def __init__(self, name: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.name, (self.pipe, theirs) = name, context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,))
        self.process.start()
        theirs.close()

    def ask(self, request: Callable[[], Work] | float | None) -> Any:
        try:
            self.pipe.send(request)
            answer = self.pipe.recv()
        except (EOFError, OSError):
            answer = "its process has ended"
        if isinstance(answer, str):
            raise PeerError(f"{self.name}: {answer}")
        return answer

    def close(self) -> None:
        self.pipe.close()
        self.process.join()


def measure(peers: list[Peer], rounds: int, seconds: float) -> list[float]:
    """Each one's shortest call. They take turns, so that a machine whose speed drifts treats them alike."""
    turns = [[peer.ask(seconds) for peer in peers] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]
