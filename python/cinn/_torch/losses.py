"""A linear layer and its cross entropy, trained a few rows at a time, so that the logits are never whole.

The forward pass makes the gradients too, and the backward pass scales them. So no product is done twice.
"""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.nn import functional

import cinn

from .._calls import as_op
from .._custom_op import hint
from .lowering import NARROW, is_quicker_in_cinn

TEXT = """fn linear_cross_entropy<T>(x: T[n, h], w: T[v, h], bias: T[v], target: i64[n], ignored: i64) {{
  loss, dx, dw, dbias = zeros([]), zeros_like(x), zeros([{}, h]), zeros([v])
  for i in range((n + 511) // 512) {{
    rows, wanted = x[512 * i:512 * i + 512], target[512 * i:512 * i + 512]
    logits = cast(cast(matmul(rows, w.T, dtype=f32) + cast(bias, f32), T), f32)
    places = where(wanted == ignored, 0, where(wanted < 0, v, wanted))
    losses = where(wanted == ignored, 0, logsumexp(logits, axis=1) - logits[arange(wanted.size), places])
    slopes = cast(grad(losses, logits), T)
    loss += sum(losses)
    dx[512 * i:512 * i + 512] = slopes @ w
    dbias += sum(cast(slopes, f32), axis=0)
    {}
  }}
  return loss, dx, dw, dbias
}}"""
ROW_KEEPERS = {"view", "reshape", "flatten", "contiguous", "float", torch.reshape, torch.flatten}


@cache
def _function(trains_weights: bool) -> Any:
    return cinn.compile(TEXT.format(*(("v", "dw += matmul(slopes.T, rows, dtype=f32)") if trains_weights else (0, ""))))


class _Summed(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor, *rest: Any) -> Any:
        loss, *gradients = as_op(_function(ctx.needs_input_grad[1]), (x, w, bias, *rest), {})
        ctx.save_for_backward(*gradients)
        return loss

    @staticmethod
    def backward(ctx: Any, scale: torch.Tensor) -> Any:
        pairs = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=False)
        return *(gradient * scale if is_wanted else None for gradient, is_wanted in pairs), None, None


def _loss(x: Any, w: Any, bias: Any, target: Any, ignored: int, is_mean: bool, types: tuple[Any, Any]) -> Any:
    """`types` are those of the logits and of the loss."""
    operands = x.reshape(-1, x.shape[-1]), w, w.new_zeros(w.shape[0]) if bias is None else bias
    total = _Summed.apply(*(operand.to(types[0]) for operand in operands), target, ignored)  # type: ignore[no-untyped-call, unused-ignore]
    if is_mean:  # of nothing it is NaN, with no gradient
        count = (target != ignored).sum()
        total = torch.where(count > 0, total / count.clamp_min(1), torch.nan)
    return total.to(types[1])


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else None


def _layer_behind(logits: Node) -> list[Node]:
    """The nodes back to a linear layer whose result has no other use, or none."""
    path = [logits]
    while len(path[-1].users) == 1 and torch.is_tensor(_example(path[-1])):
        if str(_example(path[-1]).shape[-1:]) != str(_example(logits).shape[-1:]):
            break
        if path[-1].target is functional.linear:
            return path if not path[-1].kwargs else []
        if path[-1].target not in ROW_KEEPERS or not path[-1].args or path[-1].op == "placeholder":
            break
        path.append(path[-1].all_input_nodes[0])
    return []


def _pays(x: torch.Tensor, w: torch.Tensor) -> bool:
    """Whether the logits are larger than the gradient that is saved in their place."""
    rows, width = hint(x.numel()), hint(w.shape[-1])
    return w.ndim == 2 and rows is not None and rows > width * width


def fuse_linear_cross_entropy(module: GraphModule, own_products: bool | None) -> None:
    """In Dynamo's graph."""
    for node in module.graph.find_nodes(op="call_function", target=functional.cross_entropy):
        bound = inspect.signature(functional.cross_entropy).bind(*node.args, **node.kwargs)
        bound.apply_defaults()
        given = bound.arguments
        is_plain = all(given[name] is None for name in ("weight", "size_average", "reduce"))
        is_plain &= given["label_smoothing"] == 0 and given["reduction"] in ("mean", "sum")
        logits, target = _example(given["input"]), _example(given["target"])
        if not is_plain or logits is None or target is None or logits.ndim != 2 or not logits.requires_grad:
            continue
        path = _layer_behind(given["input"])
        if not path or target.dtype != torch.int64 or target.ndim != 1:
            continue
        x, w, bias = (*path[-1].args, None)[:3]
        made = _example(path[-1])
        is_own = is_quicker_in_cinn(made) if own_products is None else own_products
        if torch._C._functorch.is_functorch_wrapped_tensor(made) or (
            bias and str(_example(bias).shape) != str(made.shape[-1:])
        ):
            continue
        if is_own and made.dtype in (torch.float32, *NARROW) and _pays(_example(x), _example(w)):
            with module.graph.inserting_before(path[-1]):  # an op in between may change them in place
                x, w, bias = (module.graph.call_method("clone", (own,)) if own else None for own in (x, w, bias))
            types = made.dtype, _example(node).dtype
            node.target, node.kwargs = _loss, {}
            node.args = x, w, bias, given["target"], given["ignore_index"], given["reduction"] == "mean", types
            for unused in path:
                module.graph.erase_node(unused)
            module.recompile()
