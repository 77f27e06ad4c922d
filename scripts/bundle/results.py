"""The summary, and the one archive that holds it with every log and record."""

from __future__ import annotations

import collections
import io
import json
import statistics
import tarfile
import time
from pathlib import Path
from typing import Any

from jobs import FAILED, PASSED, SKIPPED, UNFINISHED, Part

SAVE_SECONDS, LOG_BYTES, MOST_DETAILS, LARGE_BYTES = 2, 48 << 10, 6, 32e6
INCOMPLETE = "incomplete"


def verdict_of(part: Part) -> str:
    verdicts = {outcome[0] for outcome in part.outcomes()}
    return FAILED if FAILED in verdicts else verdicts.pop() if len(verdicts) == 1 else INCOMPLETE


def record_of(part: Part) -> dict[str, Any] | None:
    """The jobs' benchmark records, as one."""
    records = [json.loads(path.read_text()) for job in part.jobs if (path := part.file(job, "json")).exists()]
    return records[0] | {"cases": [case for record in records for case in record["cases"]]} if records else None


def figures(record: dict[str, Any]) -> list[str]:
    shares = collections.defaultdict(list)
    for case in record["cases"]:
        if case.get("copy_share") and case["bytes"] >= LARGE_BYTES:
            shares[case["peer"]].append(case["copy_share"])
    return [
        f"{peer} on {record['device']['name']}: {statistics.geometric_mean(each):.0%} of the copy bandwidth"
        f" (geometric mean; least {min(each):.0%}) in {len(each)} cases of 32 MB or more"
        for peer, each in shares.items()
    ]


def describe(part: Part) -> list[str]:
    outcomes = part.outcomes()
    counts = collections.Counter(outcome[0] for outcome in outcomes)
    tally = ", ".join(f"{counts[each]} {each}" for each in (PASSED, FAILED, SKIPPED, UNFINISHED) if counts[each])
    line = f"{part.name:11}{verdict_of(part):12}"
    if part.skipped:
        return [line + part.skipped]
    grouped = collections.defaultdict(list)
    for verdict, name, reason in sorted(outcomes):
        if verdict != PASSED:
            grouped[verdict, reason].append(name)
    details = [
        f"{verdict}: {names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}: {reason}"
        for (verdict, reason), names in grouped.items()
    ]
    details[MOST_DETAILS:] = ["and more: see the logs"] if details[MOST_DETAILS:] else []
    details += figures(record) if (record := record_of(part)) else []
    return [
        f"{line}{tally}; {sum(job.seconds for job in part.jobs):.0f} s of jobs",
        *(f"    {each}" for each in details),
    ]


class Archive:
    """Each run adds a folder, run-N. The file is replaced whole, so a kill leaves the last complete one."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder, self.started, self.saved = path, folder, time.monotonic(), 0.0
        self.heading: list[str] = []
        self.parts: list[Part] = []
        self.earlier: dict[str, bytes] = {}
        if path.exists():
            with tarfile.open(path) as old:
                self.earlier = {each.name: file.read() for each in old if (file := old.extractfile(each))}
        self.name = f"run-{len({name.partition('/')[0] for name in self.earlier}) + 1}"

    def summary(self, ended: bool) -> str:
        passed = sum(verdict_of(part) == PASSED for part in self.parts)
        seconds = f"{time.monotonic() - self.started:.0f} s"
        total = f"{passed} of {len(self.parts)} parts passed, " + (
            f"in {seconds}" if ended else f"after {seconds}; the run had not ended"
        )
        return "\n".join([*self.heading, "", *(line for part in self.parts for line in describe(part)), "", total, ""])

    def save_if_due(self) -> None:
        if time.monotonic() - self.saved > SAVE_SECONDS:
            self.save(ended=False)

    def save(self, ended: bool) -> None:
        files = {"summary.txt": self.summary(ended).encode()}
        for path in sorted([*self.folder.glob("*.*"), *self.folder.glob("*/*.log"), *self.folder.glob("*/*.tests")]):
            data = path.read_bytes()
            is_long = path.suffix == ".log" and len(data) > 2 * LOG_BYTES
            files[str(path.relative_to(self.folder))] = (
                data[:LOG_BYTES] + b"\n[cut]\n" + data[-LOG_BYTES:] if is_long else data
            )
        files |= {
            f"{part.name}.json": json.dumps(record).encode() for part in self.parts if (record := record_of(part))
        }
        partial = self.path.with_name(f"{self.path.name}.partial")
        with tarfile.open(partial, "w:gz", compresslevel=3) as archive:
            for name, data in (self.earlier | {f"{self.name}/{name}": data for name, data in files.items()}).items():
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(data), int(time.time())
                archive.addfile(member, io.BytesIO(data))
        partial.replace(self.path)
        self.saved = time.monotonic()
