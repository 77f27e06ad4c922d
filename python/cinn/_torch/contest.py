"""For `max-autotune`: timing a product in cinn and in PyTorch's library, at the sizes of the call in hand."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.utils._python_dispatch import _disable_current_modes

from .._custom_op import hint
from .lowering import value_of

ROUNDS = 5
HANDICAP = 1.1  # in a region it also fuses with its neighbours, and saves a call

Compiler = Callable[[GraphModule], Callable[[list[Any]], Any]]
_verdicts: dict[str, bool] = {}


def _form(node: Node) -> Any:
    value = value_of(node)
    if not isinstance(value, torch.Tensor):
        return hint(value)
    return [*map(hint, value.shape)], [*map(hint, value.stride())], value.dtype, value.device


def _example(form: Any) -> Any:
    if not isinstance(form, tuple):
        return form
    shape, strides, dtype, device = form
    length = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    return torch.full([length], 0.01, dtype=dtype, device=device).as_strided(shape, strides)


def _alone(node: Node) -> GraphModule:
    graph, copies = Graph(), {}
    for source in node.all_input_nodes:
        copies[source] = graph.placeholder(source.name)
        copies[source].meta = dict(source.meta)
    copies[node] = graph.node_copy(node, copies.__getitem__)
    has_several = isinstance(value_of(node), list | tuple)
    graph.output([graph.node_copy(item, copies.__getitem__) for item in node.users] if has_several else [copies[node]])
    return GraphModule({}, graph)


def _seconds(run: Callable[[], object], is_on_gpu: bool) -> float:
    start = time.perf_counter()
    run()
    if is_on_gpu:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def is_quicker(node: Node, compiler: Compiler) -> bool | None:
    """None where a size depends on data."""
    forms = {source: _form(source) for source in node.all_input_nodes}
    if "None" in repr(list(forms.values())):
        return None
    key = repr((node.target, map_arg((node.args, node.kwargs), forms.__getitem__)))
    if key not in _verdicts:
        module = _alone(node)
        own = compiler(module)
        with _disable_current_modes(), torch.no_grad():
            inputs = list(map(_example, forms.values()))
            is_on_gpu = any(isinstance(x, torch.Tensor) and x.is_cuda for x in inputs)
            runs = [lambda: own(list(inputs)), lambda: module(*inputs)]
            rounds = [[_seconds(run, is_on_gpu) for run in runs] for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        _verdicts[key] = ours <= HANDICAP * theirs
    return _verdicts[key]
