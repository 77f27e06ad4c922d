"""Tests and measures cinn on this machine's GPU, and keeps the results in cinn-results.tar.gz as they come."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import machine
from jobs import FAILED, PASSED, SKIPPED, UNFINISHED, Part, Pool
from parts import PARTS, ROOT, Choices, SkipError
from results import Archive, record_of, verdict_of

CLOSING_SHARE = 0.04  # of the time, for the last kills and the archive
CHECKING_SHARE = 0.55  # the most that checks get, where timing follows
STATUS_FAILED, STATUS_INCOMPLETE = 1, 3


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:11}{summary}" for name, summary, _, _ in PARTS)
    ending = f"parts:\n{listing}\n\nExit status: 0 all passed; 1 a failure; 2 bad usage; 3 something did not run."
    parser = argparse.ArgumentParser(
        "run", description=__doc__, epilog=ending, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda", help="sim rehearses, at small sizes")
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default=os.environ.get("OUT") or ".",
        metavar="DIR",
        help="for the archive ($OUT, else .)",
    )
    parser.add_argument("--only", action="append", default=[], metavar="KERNEL", help="in the parts that go by kernel")
    parser.add_argument("--minutes", type=float, default=9, help="the deadline (9)")
    parser.add_argument(
        "--hang-seconds", type=float, default=120, metavar="S", help="a job that is silent this long fails (120)"
    )
    parser.add_argument(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="checks at a time (one for each core)"
    )
    parser.add_argument("--sample", type=int, default=0, metavar="N", help="only N jobs a part, and N tests a job")
    given = parser.parse_intermixed_args()
    if unknown := set(given.parts) - {row[0] for row in PARTS}:
        parser.error(f"no part is called {unknown.pop()}")
    if unknown := set(given.only) - {path.stem for path in (ROOT / "kernels").iterdir()}:
        parser.error(f"no kernel is called {unknown.pop()}")
    if not (0 < given.minutes < 1e6 and given.hang_seconds > 0 and given.jobs > 0 and given.sample >= 0):
        parser.error("--minutes, --hang-seconds, --jobs and --sample need positive numbers")
    return given


def report_of(command: str, seconds: float) -> dict[str, Any]:
    text = machine.ask("cinnc", command, "--json", seconds=seconds)
    try:
        return dict(json.loads(text[text.index("{") :]))
    except ValueError:
        return {"error": f"cinnc {command}: {text.strip()}"}


def examine(given: argparse.Namespace, archive: Archive) -> str:
    """Writes the heading. Returns what keeps every part from running, if anything does."""
    doctor = report_of("doctor", given.minutes * 10)
    (archive.folder / "doctor.json").write_text(json.dumps(doctor, indent=1))
    if "error" in doctor:
        return str(doctor["error"])
    card = next(device for device in doctor["devices"] if device["kind"] == "cuda")
    name = f"{card['name']}, {card['architecture']}, CUDA driver {card['driver_version']}" if card["ok"] else "no GPU"
    archive.heading = [f"cinn {doctor['version']} ({(ROOT / 'revision').read_text().strip()}) on {name}"]
    for title, found in (("NVRTC", doctor["nvrtc"]), ("cuBLAS", doctor["cublas"])):
        archive.heading.append(
            f"{title} {found['version']} from {found['path']}" if found["ok"] else f"{title}: {found['error']}"
        )
    archive.heading.append(machine.describe_software())
    if given.device == "sim":
        archive.heading.append(
            "A rehearsal, which shows nothing about a GPU: cuBLAS is simulated too, and PyTorch is on the CPU."
        )
    else:
        (archive.folder / "nvidia-smi.txt").write_text(machine.ask("nvidia-smi", "-q", seconds=given.minutes))
    if given.sample or given.only:
        archive.heading.append(f"Only some of the checks: run {' '.join(sys.argv[1:])}")
    return str(card.get("error") or doctor["nvrtc"].get("error") or "")


def make_parts(given: argparse.Namespace, folder: Path, obstacle: str) -> list[Part]:
    library = [] if obstacle else report_of("kernels", 10)["kernels"]
    kernels = {kernel["name"]: kernel for kernel in library if not given.only or kernel["name"] in given.only}
    chosen = Choices(given.device == "sim", kernels, bool(given.only), bool(given.parts), given.sample)
    parts = [Part(name, folder / name, [], "cinn cannot run here" if obstacle else "") for name, *_ in PARTS]
    for part, (_, _, make, _) in zip(parts, PARTS, strict=True):
        try:
            part.jobs = [] if obstacle else make(chosen)[: given.sample or None]
        except SkipError as reason:
            part.skipped = str(reason)
    return [part for part in parts if part.name in given.parts or not given.parts]


def run_parts(given: argparse.Namespace, parts: list[Part], pool: Pool, deadline: float) -> None:
    weights = {name: weight for name, _, _, weight in PARTS}
    timed = [part for part in parts if any(job.timed for job in part.jobs)]
    checks = [(part, job) for part in parts for job in part.jobs if not job.timed]
    pool.run(checks, given.jobs, time.monotonic() + (deadline - time.monotonic()) * (CHECKING_SHARE if timed else 1))
    for place, part in enumerate(timed):
        jobs, now = [job for job in part.jobs if job.timed], time.monotonic()
        if pool.stopped or now >= deadline:
            return
        others = "an earlier job" if not pool.is_quiet() else "" if given.device == "sim" else machine.other_users()
        if others:
            for job in jobs:
                job.ending = SKIPPED, f"the GPU is shared with {others}"
            continue
        print(f"timing {part.name}", flush=True)
        share = weights[part.name] / sum(weights[later.name] for later in timed[place:])
        pool.run([(part, job) for job in jobs], 1, now + (deadline - now) * share)
    left = [(part, job) for part in parts for job in part.jobs if not job.timed and job.ending[0] == UNFINISHED]
    pool.run(left, given.jobs, deadline)  # in the time that timing has not used


def write_pages(parts: list[Part], scratch: Path) -> None:
    for part in parts:
        if record := record_of(part):
            (scratch / "record.json").write_text(json.dumps(record))
            table = machine.ask(
                "cinnbench", "--from", f"{scratch}/record.json", "--html", f"{part.folder}.html", seconds=1
            )
            part.folder.with_suffix(".txt").write_text(table)


def run(given: argparse.Namespace, scratch: Path) -> int:
    deadline = time.monotonic() + given.minutes * 60 * (1 - CLOSING_SHARE)
    (scratch / "results").mkdir()
    given.output.mkdir(parents=True, exist_ok=True)
    archive = Archive(given.output / "cinn-results.tar.gz", scratch / "results")
    pool = Pool(scratch, given.hang_seconds, archive.save_if_due)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(pool, "stopped", True))
    machine.set_environment(scratch, given.device == "sim")
    if obstacle := examine(given, archive):
        archive.heading.append(f"{FAILED}: {obstacle}")
    archive.parts = make_parts(given, archive.folder, obstacle)
    archive.save(ended=False)
    print(*archive.heading[:1], flush=True)
    run_parts(given, archive.parts, pool, deadline)
    write_pages(archive.parts, scratch)
    archive.save(ended=True)
    print(f"\n{archive.summary(ended=True)}Logs and records: {archive.name} in {archive.path}", flush=True)
    verdicts = {verdict_of(part) for part in archive.parts}
    return STATUS_FAILED if obstacle or FAILED in verdicts else 0 if verdicts == {PASSED} else STATUS_INCOMPLETE


def main() -> int:
    given = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="cinn-bundle-", ignore_cleanup_errors=True) as scratch:
        try:
            return run(given, Path(scratch))
        except (OSError, tarfile.TarError) as error:
            sys.exit(f"run: cannot keep the results in {given.output}/cinn-results.tar.gz: {error}")


if __name__ == "__main__":
    sys.exit(main())
