"""An index out of range, in one thread or in all at once: it fails its own call, and no other."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import DEVICE, LARGE, cinnc, load_outputs, report, save_inputs, source

COUNT = 1 << (22 if LARGE else 10)
PROGRAMS = {
    "gather": "fn main(x: f32[n], i: i64[m]) {\n  return x[i]\n}\n",
    "scan": "fn main(x: f32[n], i: i64[m]) {\n  return cumulative_sum(x[i])\n}\n",
}


@pytest.mark.parametrize(("name", "built"), [("gather", False), ("gather", True), ("scan", False)])
def test_only_the_faulty_calls_fail(name, built):
    file, table, good = source(PROGRAMS[name]), np.arange(5, dtype=np.float32), np.arange(COUNT) % 5
    if built:
        cinnc("build", file, "-o", "lib", "--arch", "sm_75")
    indices = [np.append(good[1:], 77), good, np.full(COUNT, -99), good]
    inputs = [word for k, i in enumerate(indices) for word in save_inputs(f"in{k}", [table, i])]
    calls = report("run", "lib/libmodel.so" if built else file, "--device", DEVICE, "-o", "out", *inputs, status=1)[
        "calls"
    ]
    assert [call["ok"] for call in calls] == [False, True, False, True]
    assert "model.cinn:2:" in calls[0]["error"] and "index 77 is out of range" in calls[0]["error"]
    assert "index -99 is out of range" in calls[2]["error"]
    for call in (1, 3):
        np.testing.assert_array_equal(load_outputs(call)[0], table[good].cumsum() if name == "scan" else table[good])


def test_python_hears_of_it():
    """In a process of its own, since the error may end the CUDA context."""
    script = f"""
import sys; sys.path += [{str(Path(__file__).parent)!r}, {str(Path(__file__).parents[1] / "python")!r}]
import cinn, card, producers
f, x = cinn.compile({PROGRAMS["gather"]!r}), card.upload(card.whole_numbers(0, 5))
try:
    f(x, card.upload([7]))
    producers.driver.cuCtxSynchronize()
    f.poll_error()
except cinn.Error as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "index 7 is out of range" in done.stdout, done.stderr
