"""Runs commands side by side until a deadline, each in a process group and an empty folder of its own."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

PASSED, FAILED, SKIPPED, UNFINISHED = "passed", "FAILED", "skipped", "unfinished"
POLL_SECONDS, DYING_SECONDS, HANGS_TO_GIVE_UP = 0.02, 3, 2

Outcome = tuple[str, str, str]  # the verdict, what was checked, and why


@dataclass(eq=False)
class Job:
    name: str
    command: list[str]  # RECORD stands for the path of its record
    environment: dict[str, str] = field(default_factory=dict)
    timed: bool = False  # so it has the machine to itself
    is_pytest: bool = False
    ending: tuple[str, str] = (UNFINISHED, "not started in time")
    process: subprocess.Popen[bytes] | None = None
    started: float = 0
    seconds: float = 0
    hung: bool = False


@dataclass(eq=False)
class Part:
    name: str
    folder: Path  # of its logs and records
    jobs: list[Job]
    skipped: str = ""

    def file(self, job: Job, suffix: str) -> Path:
        return self.folder / f"{job.name}.{suffix}"

    def outcomes(self) -> list[Outcome]:
        """One for each job, or for each test of a job of pytest's."""
        found = [(SKIPPED, self.name, self.skipped)] if self.skipped else []
        for job in self.jobs:
            verdict, reason = job.ending
            path = self.file(job, "tests")
            lines = path.read_text().split("\n")[:-1] if path.exists() else []  # the last may be half written
            tests = {test: (state, test, why) for state, test, why in map(json.loads, lines)}
            found += tests.values()
            explained = verdict == PASSED or (reason == "status 1" and any(t[0] == FAILED for t in tests.values()))
            if not (job.is_pytest and explained):
                found.append((verdict, job.name, reason))
        return found or [(SKIPPED, self.name, "it has no check for this choice of kernels")]


class Pool:
    def __init__(self, scratch: Path, job_seconds: float, on_tick: Callable[[], None]) -> None:
        self.scratch, self.job_seconds, self.on_tick = scratch, job_seconds, on_tick
        self.running: list[tuple[Part, Job]] = []
        self.killed: list[subprocess.Popen[bytes]] = []
        self.stopped = False

    def run(self, waiting: list[tuple[Part, Job]], workers: int, deadline: float) -> None:
        while (waiting or self.running) and time.monotonic() < deadline and not self.stopped:
            while waiting and len(self.running) < workers:
                # While others wait a part gets half of the workers, so that its hangs cannot hold them all.
                busy = [part.name for part, _ in self.running]
                place = next((i for i, (part, _) in enumerate(waiting) if 2 * busy.count(part.name) < workers), 0)
                self.start(*waiting.pop(place), deadline)
            time.sleep(POLL_SECONDS)
            for part, job in list(self.running):
                self.poll(part, job)
            self.on_tick()
        for part, job in list(self.running):
            self.end(part, job, UNFINISHED, "stopped by a signal" if self.stopped else "out of time")

    def start(self, part: Part, job: Job, deadline: float) -> None:
        if sum(each.hung for each in part.jobs) >= HANGS_TO_GIVE_UP:
            job.ending = UNFINISHED, "not started, since others of its part hung"
            return
        folder = tempfile.mkdtemp(dir=self.scratch)
        command = [str(part.file(job, "json")) if word == "RECORD" else word for word in job.command]
        environment = os.environ | job.environment | {"TMPDIR": folder, "BUNDLE_TESTS": str(part.file(job, "tests"))}
        if not job.timed:
            environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        job.started, job.ending = time.monotonic(), (UNFINISHED, "still running")
        # If this process is killed outright, `timeout` still ends the job.
        guard = ["timeout", "--signal=KILL", str(int(deadline - job.started) + DYING_SECONDS)]
        part.folder.mkdir(exist_ok=True)
        with part.file(job, "log").open("a") as log:
            print("$", *command, file=log, flush=True)
            job.process = subprocess.Popen(
                [*guard, *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=folder,
                env=environment,
                preexec_fn=os.setpgrp,
            )
        self.running.append((part, job))

    def poll(self, part: Part, job: Job) -> None:
        assert job.process
        status = job.process.poll()
        if status is not None:
            self.end(part, job, FAILED if status else PASSED, f"status {status}" if status else "")
            return
        # Each check and each case leaves a line, so a long job that goes on writing is not hung.
        written = max(
            path.stat().st_mtime for path in (part.file(job, "log"), part.file(job, "tests")) if path.exists()
        )
        if time.time() - written > self.job_seconds:
            job.hung = True
            self.end(part, job, FAILED, f"hung: silent for {self.job_seconds:g} s")

    def end(self, part: Part, job: Job, verdict: str, reason: str) -> None:
        assert job.process
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.process.pid, signal.SIGKILL)  # with whatever it has left running
        job.ending, job.seconds = (verdict, reason), time.monotonic() - job.started
        self.running.remove((part, job))
        self.killed.append(job.process)

    def is_quiet(self) -> bool:
        """Whether all that was started has ended. A process that is stuck in the driver outlives a kill."""
        end = time.monotonic() + DYING_SECONDS
        while any(process.poll() is None for process in self.killed):
            if time.monotonic() > end:
                return False
            time.sleep(POLL_SECONDS)
        return True
