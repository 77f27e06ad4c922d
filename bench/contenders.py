"""The peers. Each takes a workload, and gives a function that makes the callable for one set of example inputs."""

from __future__ import annotations

import io
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from workloads import Function

Prepare = Callable[[Sequence[Tensor]], Function]


class UnsupportedError(Exception):
    """The peer cannot run this workload or type. That is no failure of the benchmark."""


def eager(function: Function) -> Prepare:
    return lambda _inputs: function


def fresh_copy(function: Function) -> Function:
    """PyTorch keeps what it compiles with the code object, so peers that share one would run each other's kernels."""
    return types.FunctionType(function.__code__.replace(), function.__globals__)


def inductor_dynamic(function: Function) -> Prepare:
    """One compiled function for all shapes, which recompiles where PyTorch sees fit, as at size 1."""
    compiled = torch.compile(fresh_copy(function), dynamic=True, fullgraph=True)
    return lambda _inputs: compiled


def inductor_static(function: Function) -> Prepare:
    def prepare(_inputs: Sequence[Tensor]) -> Function:
        compiled: Function = torch.compile(fresh_copy(function), dynamic=False, fullgraph=True)
        return compiled

    return prepare


def onnx_runtime(function: Function) -> Prepare:
    """Exported at each shape, which gives its optimiser the most to work with."""
    try:
        import onnxruntime
    except ImportError as error:
        raise UnsupportedError("onnxruntime is not installed") from error

    def prepare(inputs: Sequence[Tensor]) -> Function:
        if any(tensor.dtype == torch.bfloat16 for tensor in inputs):
            raise UnsupportedError("ONNX Runtime has no bf16 arithmetic on the CPU")
        module, model = torch.nn.Module(), io.BytesIO()
        module.forward = function
        names = [f"input_{index}" for index in range(len(inputs))]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(module, tuple(inputs), model, input_names=names, opset_version=20, dynamo=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(model.getvalue(), options, providers=["CPUExecutionProvider"])

        def call(*tensors: Tensor) -> Any:
            return session.run(None, {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=True)})

        return call

    return prepare


PEERS: dict[str, Callable[[Function], Prepare]] = {
    "eager": eager,
    "inductor-dynamic": inductor_dynamic,
    "inductor-static": inductor_static,
    "onnxruntime": onnx_runtime,
}


def inductor_vector_width() -> int:
    """In bits; 0 where Inductor would silently write scalar code."""
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    chosen = pick_vec_isa()
    return int(chosen.bit_width()) if chosen else 0
