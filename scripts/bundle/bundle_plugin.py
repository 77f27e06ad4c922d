"""For pytest: takes one job's share of the tests that use the GPU, and writes each outcome down as it comes."""

from __future__ import annotations

import json
import os
from typing import Any

from jobs import FAILED, PASSED, SKIPPED, UNFINISHED


def note(verdict: str, test: str, reason: str = "") -> None:
    """A test's last line counts."""
    with open(os.environ["BUNDLE_TESTS"], "a") as file:
        file.write(json.dumps([verdict, test, reason]) + "\n")


def is_for_host(item: Any) -> bool:
    device = getattr(getattr(item, "callspec", None), "params", {}).get("device")
    return os.environ["CINN_TEST_DEVICE"] == "cuda" and (device[0] if isinstance(device, tuple) else device) in (
        "cpu",
        "ref",
    )


def pytest_collection_finish(session: Any) -> None:
    first, step, most = map(int, os.environ["BUNDLE_SHARE"].split())
    session.items[:] = [item for item in session.items if not is_for_host(item)][first::step][: most or None]
    with open(os.environ["BUNDLE_TESTS"], "a+") as file:  # a job that ran out of time may be started again
        file.seek(0)
        done = {test for verdict, test, _ in map(json.loads, file) if verdict != UNFINISHED}
    session.items[:] = [item for item in session.items if item.nodeid not in done]
    for item in session.items:
        note(UNFINISHED, item.nodeid, "not reached")


def pytest_runtest_logstart(nodeid: str) -> None:
    note(UNFINISHED, nodeid, "started, and did not end")


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        pytest_runtest_logreport(report)


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed:
        print(f"\n== {report.nodeid}\n{report.longreprtext}\n{report.capstdout}{report.capstderr}", flush=True)
        errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
        note(FAILED, report.nodeid, " ".join(filter(None, errors))[:200])
    elif report.skipped:
        note(
            SKIPPED,
            report.nodeid,
            report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else "expected to fail",
        )
    elif report.when == "call":
        note(PASSED, report.nodeid)


def pytest_sessionfinish(session: Any, exitstatus: int) -> None:
    if exitstatus == 5:  # a share may be empty
        session.exitstatus = 0
