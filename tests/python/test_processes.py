"""Threads, forks and the order of imports."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cinn
import numpy as np
import pytest

SOFTMAX = "fn f(x: f32[m, n]) { return softmax(x, axis=-1), sum(x, axis=0) }"


def run(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_threads_share_a_cold_function():
    f = cinn.compile(SOFTMAX)

    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(100):
            x = random.integers(0, 9, random.integers(1, 40, 2)).astype(np.float32)
            rows, columns = f(x)
            np.testing.assert_allclose(rows, np.exp(x) / np.exp(x).sum(-1, keepdims=True), rtol=1e-5)
            np.testing.assert_array_equal(columns, x.sum(0))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert f.report()["plans"] == 1


def test_a_call_releases_the_gil():
    f, x = cinn.compile("fn f(inout x: f32[n]) { x[...] = sin(x) }"), np.ones(1 << 14, np.float32)
    f(x)
    state = {"calling": False, "seen": False}

    def work():
        state["calling"] = True
        for _ in range(100_000):
            if not state["seen"]:
                f(x)
        state["calling"] = False

    interval, thread = sys.getswitchinterval(), threading.Thread(target=work)
    sys.setswitchinterval(1000)  # so that this thread goes on only when the other lets it
    try:
        thread.start()
        state["seen"] = state["calling"]
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert state["seen"]


START_THREADS = {
    "cinn": "work()",
    "another library": """
body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)""",
}


@pytest.mark.parametrize("starter", START_THREADS)
def test_a_forked_child_can_call(starter):
    script = f"""
import ctypes, os, signal
os.environ["OMP_NUM_THREADS"] = "2"
import cinn, numpy
def work():
    return cinn.compile("fn f(x: f32[n]) {{ return exp(x) }}")(numpy.zeros(1 << 21, "f4")).min()
{START_THREADS[starter]}
if os.fork() == 0:
    signal.alarm(120)
    print(work())
else:
    assert os.wait()[1] == 0
"""
    assert run(script) == ["1.0"]


def test_a_child_forked_during_a_call_can_call():
    script = """
import os, signal, threading
import cinn, numpy
f, x = cinn.compile("fn f(x: f32[n]) { return sum(break_graph(exp(x))) }"), numpy.zeros(1 << 18, "f4")
called = threading.Event()
def work():
    while True:
        f(x)
        called.set()
threading.Thread(target=work, daemon=True).start()
called.wait()
for _ in range(10):
    if os.fork() == 0:
        signal.alarm(120)
        os._exit(int(f(x[:5])))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
os._exit(0)
"""
    assert run(script) == ["5"] * 10


def test_importing_loads_no_library():
    script = """
import sys, cinn
print([name for name in ("cinn._core", "numpy", "torch") if name in sys.modules])
from importlib.metadata import entry_points, version
print(cinn.__version__ == version("cinn"), entry_points(group="torch_dynamo_backends")["cinn"].value)
"""
    assert run(script) == ["[]", "True", "cinn._torch:backend"]


def test_ctrl_c_ends_a_compile():
    """The signal comes once the first kernel of many is in the disk cache."""
    script = """
import os, signal, tempfile, threading, time
import cinn, numpy
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["CINN_CACHE_DIR"] = folder = tempfile.mkdtemp(dir=os.environ["CINN_CACHE_DIR"])
steps = "".join(f"x = break_graph(flip(x) + {k})\\n" for k in range(1, 121))
f, x = cinn.compile(f"fn f(x: i64[n]) {{ {steps} return x }}"), numpy.zeros(3, "i8")
def stored():
    return sum(len(files) for _, _, files in os.walk(folder))
def interrupt():
    while not stored():
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
try:
    f(x)
except KeyboardInterrupt:
    early = stored()
    print(f(x)[0], early < stored())
"""
    assert run(script) == ["7260", "True"]
