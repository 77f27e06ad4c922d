#!/usr/bin/env python3
"""Times quantised ONNX models on the CPU in cinn, ONNX Runtime and OpenVINO. docs/performance.md has the method.

`weights` is a product with 4-bit weights, beside the same in f32. `static` quantises a model of images, such as
ResNet-18, with ONNX Runtime's quantize_static. Exits with 1 if cinn's results are far from ONNX Runtime's.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from turns import Peer, Work, measure

BLOCK = 32


def normal(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def prepare(engine: str, path: Path, shape: tuple[int, ...], threads: int) -> Work:
    x = normal(*shape)
    if engine == "cinn":
        import cinn

        return functools.partial(cinn.compile(path, "cpu"), x)
    if engine == "openvino":
        import openvino  # type: ignore[import-not-found, unused-ignore]

        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda: request.infer([x], share_inputs=True)[0]
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)[0]


def save_product(path: Path, node: onnx.NodeProto, depth: int, constants: dict[str, Any]) -> Path:
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["m", depth])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["m", "n"])
    graph = helper.make_graph(
        [node], "product", [x], [y], [numpy_helper.from_array(a, name) for name, a in constants.items()]
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def save_products(folder: Path, columns: int, depth: int) -> tuple[Path, Path]:
    """With four bits for a weight, and with 32."""
    codes = np.random.default_rng(1).integers(0, 256, (columns, depth // BLOCK, BLOCK // 2), np.uint8)
    scales = normal(columns, depth // BLOCK)
    sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK}
    node = helper.make_node("MatMulNBits", ["x", "codes", "scales"], ["y"], domain="com.microsoft", **sizes)
    narrow = save_product(folder / "narrow.onnx", node, depth, {"codes": codes, "scales": scales})
    weights = (np.stack([codes & 15, codes >> 4], -1).reshape(columns, -1, BLOCK) - np.float32(8)) * scales[..., None]
    node = helper.make_node("MatMul", ["x", "weights"], ["y"])
    return narrow, save_product(folder / "wide.onnx", node, depth, {"weights": weights.reshape(columns, depth).T})


def quantise(source: Path, path: Path, per_channel: bool) -> Path:
    from onnxruntime import quantization

    name = onnx.load(source, load_external_data=False).graph.input[0].name

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds: Iterator[dict[str, Any]] = iter([{name: normal(2, 3, 224, 224)}])

        def get_next(self) -> dict[str, Any] | None:
            return next(self.feeds, None)

    quantization.quantize_static(source, path, Samples(), per_channel=per_channel)
    return path


def race(title: str, entries: dict[str, tuple[str, Path]], shape: tuple[int, ...], given: argparse.Namespace) -> float:
    """Returns how far the first entry's result is from the second's."""
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(contextlib.closing(Peer(name))) for name in entries]
        for peer, entry in zip(peers, entries.values(), strict=True):
            peer.ask(functools.partial(prepare, *entry, shape, given.threads))
        results = [peer.ask(None) for peer in peers]
        times = measure(peers, given.rounds, given.seconds)
    distances = [float(np.linalg.norm(result - results[1]) / np.linalg.norm(results[1])) for result in results]
    print(title)
    for name, time, distance in zip(entries, times, distances, strict=True):
        print(
            f"  {name:14}{time * 1e3:9.2f} ms{time / times[0]:7.2f} times cinn's{distance:10.1e} from the second",
            flush=True,
        )
    return distances[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["weights", "static"])
    parser.add_argument("model", nargs="?", type=Path, help="for static: an f32 model of one input [batch, 3, h, w]")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each turn")
    given, passed = parser.parse_args(), True
    os.environ["OMP_NUM_THREADS"] = str(given.threads)
    if (given.what == "static") != bool(given.model):
        parser.error("static takes a model, and weights takes none")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if given.what == "weights":
            columns, depth = 16384, 8192
            narrow, wide = save_products(folder, columns, depth)
            entries = {"cinn": ("cinn", narrow), "MatMulNBits": ("onnxruntime", narrow), "cinn in f32": ("cinn", wide)}
            for rows in [1, 8, 128]:
                passed &= race(f"{rows} x {columns} x {depth}", entries, (rows, depth), given) < 1e-4
        for per_channel in [False, True] * (given.what == "static"):
            path = quantise(given.model, folder / f"static{per_channel}.onnx", per_channel)
            entries = {engine: (engine, path) for engine in ["cinn", "onnxruntime", "openvino"]}
            for shape in [(1, 3, 224, 224), (4, 3, 320, 320)]:
                title = f"{shape[0]} x {shape[2]}², scales for each {'channel' if per_channel else 'tensor'}"
                passed &= race(title, entries, shape, given) < 0.05
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
