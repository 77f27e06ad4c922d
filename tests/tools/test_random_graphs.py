"""Random programs against NumPy. CINN_FUZZ_SEEDS=FIRST:END and CINN_FUZZ_DEVICE choose a longer run."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from random_graphs import Program
from support import DEVICE, run, source, widen

FLAGS = [[], [], [], [], [], ["--exact"], ["--rung", "static"], ["--rung", "unfused"], ["--batch-invariant"]]


def cases():
    if "CINN_FUZZ_SEEDS" not in os.environ:
        return [("ref", seed) for seed in range(40)] + [(DEVICE, seed) for seed in range(16)]
    return [
        (os.environ.get("CINN_FUZZ_DEVICE", DEVICE), seed)
        for seed in range(*map(int, os.environ["CINN_FUZZ_SEEDS"].split(":")))
    ]


def fault(program, outputs, calls, device, flags):
    """What is wrong with these outputs, or None."""
    for folder in [*Path().glob("in*"), *Path().glob("out")]:
        shutil.rmtree(folder)
    try:
        report, results = run(source(program.text(outputs)), [inputs for inputs, _ in calls], *flags, device=device)
    except AssertionError as error:
        return str(error)
    for call, got, (_, expected) in zip(report["calls"], results, calls, strict=True):
        if call["reason"] and "--rung" not in flags:
            return f"at {call['dims']}: {call['rung']}: {call['reason']}"
        # A sum's rounding is relative to what it adds up.
        slack = 1e-4 * max(np.abs(value[np.isfinite(value)]).max(initial=1) for value in expected.values())
        for value, array in zip(outputs, got, strict=True):
            want = expected[value.name]
            if array.shape != want.shape or not np.allclose(
                widen(array), want, 0, 0 if value.bound else slack, equal_nan=True
            ):
                return f"at {call['dims']}: {value.name} is\n{widen(array)}\nbut should be\n{want}"
    return None


@pytest.mark.parametrize(("device", "seed"), cases())
def test_a_random_program_agrees_with_numpy(device, seed):
    program, flags = Program(seed), FLAGS[seed % len(FLAGS)]
    calls = [program.call() for _ in range(3)]
    found = fault(program, program.outputs, calls, device, flags)
    if not found:
        return
    for value in program.values:  # the earliest value that fails alone makes the shortest report
        if smaller := fault(program, [value], calls, device, flags):
            pytest.fail(f"{' '.join(flags)}\n{program.text([value])}{smaller}", pytrace=False)
    pytest.fail(f"{' '.join(flags)}\n{program.text(program.outputs)}{found}", pytrace=False)
