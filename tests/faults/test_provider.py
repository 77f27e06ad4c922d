"""Each allocation and each call of the driver fails in turn, under a session of ONNX Runtime."""

import ctypes
import itertools
import os
import re
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pytest

NAME = "CinnExecutionProvider"
LIBRARIES = Path(os.environ["CINN_TEST_BIN"]).parent / "lib"
PLUGIN = ctypes.CDLL(str(LIBRARIES / "libfaulty_provider.so"))
SIMULATOR = ctypes.CDLL(str(LIBRARIES / "libcinnsim.so"))
MOST_REFUSED = 2000 if "CINN_TEST_ALL" in os.environ else 30
CUDA_ERROR_UNKNOWN = 999
X = np.random.default_rng(3).standard_normal((5, 4)).astype(np.float32)
FEEDS = [{"x": x, "trips": np.array(3)} for x in (X[:2], X)]  # the second outgrows a GPU's buffers
# Two groups, with a constant, a loop and a size that depends on data.
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
  g (float[n, 4] x, int64 trips) => (float[n, 4] y, int64[2, k] z) <float[4] w = {1, 2, 3, 4}> {
    a = Mul(x, w)  words = Cast<to = 8>(a)  b = Cast<to = 1>(words)  r = Relu(b)  z = NonZero(r)
    y = Loop(trips, "", b) <body = body (int64 i, bool going, float[n, 4] old) => (bool goes_on, float[n, 4] new) {
      goes_on = Identity(going)  new = Add(old, a) }> }""").SerializeToString()
WANTED = [onnxruntime.InferenceSession(MODEL).run(None, feed) for feed in FEEDS]


@pytest.fixture(scope="module", autouse=True)
def registered(tmp_path_factory):
    os.environ["CINN_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    onnxruntime.register_execution_provider_library(NAME, PLUGIN._name)


def open_session(device):
    options, cpu = onnxruntime.SessionOptions(), onnxruntime.OrtHardwareDeviceType.CPU
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    ours = [each for each in onnxruntime.get_ep_devices() if each.ep_name == NAME and each.device.type == cpu]
    options.add_provider_for_devices(ours, {"device": device})
    return onnxruntime.InferenceSession(MODEL, options, enable_fallback=False)


def play(device):
    """A step that fails is made again, and must then succeed. Returns the messages."""
    messages = []

    def insist(step, *arguments):
        try:
            return step(*arguments)
        except Exception as failure:
            messages.append(str(failure))
        PLUGIN.EndRefusing()
        return step(*arguments)

    session = insist(open_session, device)
    for feed, wanted in zip(FEEDS, WANTED, strict=True):
        for got, want in zip(insist(session.run, None, feed), wanted, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, strict=True)
    return messages


def live_on_simulator():
    live = (ctypes.c_uint64 * 7)()
    SIMULATOR.cinnsim_get_live(live)
    return sum(live)


@pytest.mark.parametrize("in_arenas", [False, True])
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_an_allocation_may_fail_anywhere(device, in_arenas):
    def refusing(nth):
        PLUGIN.BeginRefusing(ctypes.c_long(nth), in_arenas, nth % 2)
        return play(device), PLUGIN.EndRefusing()

    play(device)  # which fills the cache
    total, held, seen = refusing(0)[1], (PLUGIN.BlocksHeld(), live_on_simulator()), []
    for nth in range(1, total + 1, total // MOST_REFUSED | 1):
        seen += refusing(nth)[0]
        assert (PLUGIN.BlocksHeld(), live_on_simulator()) == held, f"request {nth}"
    assert seen
    assert [message for message in seen if "memory" not in message] == []


def test_a_call_of_the_driver_may_fail_anywhere():
    header = Path(__file__).parents[2] / "src/runtime/device/driver.h"
    play("sim")
    held, seen = PLUGIN.BlocksHeld(), []
    for name in re.findall(rb"X\(\w+, (cu\w+),", header.read_bytes()):
        for nth in itertools.count(1, 1 if "CINN_TEST_ALL" in os.environ else 7):
            live = live_on_simulator()
            assert SIMULATOR.cinnsim_fail_call(name, nth, CUDA_ERROR_UNKNOWN) == 0
            seen += play("sim")
            was_met = SIMULATOR.cinnsim_calls_to_failure(name) == 0
            SIMULATOR.cinnsim_fail_call(name, 0, 0)
            # What the simulator is told not to release stays alive there.
            may_lose_one = was_met and bool(re.search(rb"Release|Free|Unload|Destroy|GetCurrent", name))
            assert live_on_simulator() <= live + may_lose_one, (name, nth)
            assert PLUGIN.BlocksHeld() == held, (name, nth)
            if not was_met:
                break
    assert seen
