"""Runs cases in a process of their own, so that a crash or a hang is a finding like any other."""

import collections
import contextlib
import multiprocessing
import os
import re
import resource
import signal
import time
import traceback
from pathlib import Path

import gradients
import numpy as np
from bounds import FORMATS, STORAGE, Unfit, distance
from cases import contents
from generate import generate
from library import Finding, Function
from twin import evaluate

PATIENCE = 300  # seconds of processor time for one case
ROOM = 2 << 30  # bytes that the twin may take before it finds a call too large


@contextlib.contextmanager
def little_room():
    """Turns a huge broadcast into a MemoryError, where it would otherwise fill the machine."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    wanted = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + ROOM
    resource.setrlimit(resource.RLIMIT_AS, (wanted if soft == resource.RLIM_INFINITY else min(soft, wanted), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def expect(case, call):
    arguments = [contents(each, call) for each in case.parameters]
    return arguments, evaluate(case, call, arguments)


def compare(name, got, want, who):
    if (got.shape, got.dtype) != (want.shape, STORAGE[want.dtype]):
        raise Finding(f"shape of {name} on {who}: {got.dtype}{got.shape}, but should be {want.dtype}{want.shape}")
    if want.dtype in FORMATS:
        got = got.astype(np.float64)
        wrong = distance(got, want.data) > want.slack
    else:
        wrong = (got.view(np.uint8) if want.dtype == "bool" else got) != want.data
        wrong &= ~want.unknown
    if wrong.any():
        at = tuple(map(int, np.argwhere(wrong)[0]))
        raise Finding(
            f"mismatch on {who}: {name}{list(at)} is {got[at]}, but should be {want.data[at]} ± {want.slack[at]:.3g}"
            f" ({wrong.sum()} of {wrong.size} differ)"
        )


def allowed_rungs(case):
    text = case.function()
    causes = {"regenerated": r"squeeze|\be\b", "specialized": "static", "unfused": "unfused"}
    highest = {case.options["rung"]} if "rung" in case.options else {"symbolic"}
    return highest | {rung for rung, cause in causes.items() if re.search(cause, text)}


def run(case, expected, counts):
    """Holds `ref`, then the case's device, to the twin's bounds."""
    if "gradient" in case.options:
        return gradients.run(case, counts)
    names = case.outputs + [each.name for each in case.parameters if each.inout]
    reference = {"device": "ref"} | {key: 1 for key in case.options if key == "exact"}
    for settings in [reference] + [case.options] * (case.options["device"] != "ref"):
        function, device = Function(case, settings), settings["device"]
        for call, (arguments, wanted) in zip(case.calls, expected, strict=True):
            results, report = function(call, arguments)
            for name, got, want in zip(names, results, wanted, strict=True):
                compare(name, got, want, device)
            if device == "ref":
                counts["elements"] += sum(want.data.size for want in wanted)
                counts["elements of unknown value"] += sum(int(want.unknown.sum()) for want in wanted)
                continue
            if "built" not in settings and report["rung"] not in allowed_rungs(case):
                raise Finding(f"fall to the {report['rung']} rung: {report['reason']}")
            counts[f"calls {'built' if 'built' in settings else report['rung']}"] += 1
            counts.update("choice " + re.sub(r"\d+", "N", each.split(";")[0]) for each in report.get("choices", []))
        function.release()


def serve(connection, other_end):
    """Takes a case, or the first arguments of `generate`. Sends the case, then its finding and counts."""
    other_end.close()  # or this process would outlive a parent that is killed
    np.seterr(all="ignore")
    while True:
        case, expected, counts, start = connection.recv(), [], collections.Counter(), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)

        def suits(case, call, expected=expected):
            try:
                with little_room():
                    expected[len(case.calls) :] = [expect(case, call)]
            except (Unfit, MemoryError):
                return False
            return True

        try:
            case = generate(*case, suits) if isinstance(case, tuple) else case
            connection.send(case)
            finding = run(case, expected or [expect(case, call) for call in case.calls], counts)
        except Finding as found:
            finding = str(found)
        except Exception:
            finding = f"twin {traceback.format_exc(-3)}"
        counts["seconds"] = time.process_time() - start
        connection.send((finding, counts))


class Judge:
    def __init__(self):
        self.process, self.counts = None, collections.Counter()
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        os.environ["CINN_VERIFY"] = "1"

    def __del__(self):
        self.stop()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = None

    def __call__(self, case):
        """Returns the case, and what is wrong with it or None."""
        if not self.process:
            self.connection, theirs = multiprocessing.Pipe()
            ends = [theirs, self.connection]
            self.process = multiprocessing.get_context("fork").Process(target=serve, args=ends, daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send(case)
        try:
            while not isinstance(answer := self.connection.recv(), tuple):
                case = answer
            finding, counts = answer
            self.counts += counts
        except EOFError:
            self.process.join()
            code = self.process.exitcode
            finding = "hang" if code == -signal.SIGPROF else f"crash with exit code {code}"
        if finding:
            self.stop()  # a device's fault is sticky, and memory may be damaged
        return case, finding
