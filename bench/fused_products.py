"""A linear layer and what follows it, in cinn, Inductor and ONNX Runtime. The weights are constants for all three."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import cinn
import numpy as np
from numpy.typing import NDArray
from turns import Work

Tensors = dict[str, NDArray[Any]]
CHECKED_ROWS, TOLERANCE = 16, 1e-4


@dataclass(frozen=True)
class Linear:
    then: str  # "gelu", or "cross_entropy" for each row's loss
    m: int
    n: int
    k: int
    threads: int
    autotune: bool

    @property
    def name(self) -> str:
        return f"{self.then}:{self.m}x{self.n}x{self.k}"

    def onnx_model(self, inputs: Tensors, weights: Tensors) -> bytes:
        """As PyTorch exports it."""
        from onnx import TensorProto, helper, numpy_helper

        nodes = [helper.make_node("Gemm", ["x", "weight", "bias"], ["z"], transB=1)]
        if self.then == "gelu":
            nodes.append(helper.make_node("Gelu", ["z"], ["y"]))
        else:
            nodes.append(helper.make_node("SoftmaxCrossEntropyLoss", ["z", "target"], ["y"], reduction="none"))
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
        ]
        shape = [self.m, self.n] if self.then == "gelu" else [self.m]
        result = helper.make_tensor_value_info("y", TensorProto.FLOAT, shape)
        constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
        graph = helper.make_graph(nodes, "linear", ports, [result], constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        return bytes(model.SerializeToString())

    def in_inductor(self, inputs: Tensors, weights: Tensors) -> Work:
        import torch
        from contenders import inductor_vector_width

        if not inductor_vector_width():
            raise RuntimeError("Inductor finds no vector instructions here, so timing it would be unfair")
        torch.set_num_threads(self.threads)
        torch.set_grad_enabled(False)
        torch.compiler.reset()
        torch._inductor.config.freezing = True  # lets it pack the weights, and fuse into the product
        layer, functional = torch.nn.Linear(self.k, self.n).eval(), torch.nn.functional
        layer.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        then = functional.gelu if self.then == "gelu" else partial(functional.cross_entropy, reduction="none")
        mode = "max-autotune" if self.autotune else None
        compiled = torch.compile(lambda x, *rest: then(layer(x), *rest), dynamic=False, fullgraph=True, mode=mode)
        return partial(compiled, *map(torch.from_numpy, inputs.values()))

    def call(self, peer: str, inputs: Tensors, weights: Tensors) -> Work:
        if peer == "cinn":
            return partial(cinn.compile(self.onnx_model(inputs, weights), "cpu"), *inputs.values())
        if peer == "inductor":
            return self.in_inductor(inputs, weights)
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        model = self.onnx_model(inputs, weights)
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, inputs)[0]

    def expected(self, inputs: Tensors, weights: Tensors, rows: NDArray[np.int64]) -> Any:
        z = inputs["x"][rows].astype(np.float64) @ weights["weight"].T + weights["bias"]
        if self.then == "gelu":
            return z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
        return np.log(np.exp(z).sum(axis=1)) - z[np.arange(len(rows)), inputs["target"][rows]]

    def prepare(self, peer: str) -> Work:
        random = np.random.default_rng(0)
        normal: Any = partial(random.standard_normal, dtype=np.float32)
        inputs: Tensors = {"x": normal((self.m, self.k))}
        if self.then == "cross_entropy":
            inputs["target"] = random.integers(self.n, size=self.m)
        weights: Tensors = {"weight": normal((self.n, self.k)) / math.sqrt(self.k), "bias": normal(self.n)}
        work = self.call(peer, inputs, weights)
        rows = np.unique(np.linspace(0, self.m - 1, CHECKED_ROWS).astype(np.int64))
        error = np.abs(np.asarray(work())[rows] - self.expected(inputs, weights, rows)).max()
        if not error <= TOLERANCE:
            raise ValueError(f"wrong values: an element is off by {error:.2g}")
        return work
