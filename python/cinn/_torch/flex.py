"""`flex_attention` and its backward pass as plain ops, with the score and mask functions inlined, which cinn chains.

It is done after the graphs have been partitioned, so that only the result and each row's statistic are saved.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from .decompositions import decompositions
from .lowering import aten, overloads, value_of, wide

NO_BLOCKS = 2**30  # the block size of the mask that hides nothing
# With the pointwise ops, these mean the same for scalars and for tensors that broadcast together.
BROADCASTING = overloads("""index.Tensor _to_copy alias detach lift_fresh_copy scalar_tensor full ones zeros
    new_full new_ones new_zeros full_like ones_like zeros_like""")


class Scores:
    """The queries of the heads that share their keys are the rows of one matrix."""

    def __init__(self, q: Tensor, k: Tensor, blocks: Sequence[Any], scale: float, buffers: Sequence[Any]) -> None:
        self.shape, self._groups = (*q.shape[:3], k.shape[2]), k.shape[1]
        self.q, self.k = self.rows(q), self.keys(k)
        self.plain = self.square(self.q, self.k) * scale
        self.places = [
            torch.arange(size, device=q.device).view([size if own == axis else 1 for own in range(4)])
            for axis, size in enumerate(self.shape)
        ]
        self._masks = [blocks[-1](*self.places, *buffers)]
        rows, columns = blocks[-3:-1]
        if rows != NO_BLOCKS:
            listed = _listed(blocks[2], blocks[3], (self.shape[3] + columns - 1) // columns)
            if blocks[4] is not None:
                listed = listed | _listed(blocks[4], blocks[5], listed.shape[-1])
            self._masks.append(listed[:, :, self.places[2][0, 0] // rows, self.places[3][0, 0] // columns])

    def rows(self, x: Tensor) -> Tensor:
        batch, heads, length, width = x.shape
        return x.reshape(batch * self._groups, heads // self._groups * length, width)

    def keys(self, x: Tensor) -> Tensor:
        return x.expand(self.shape[0], -1, -1, -1).flatten(0, 1)

    def square(self, rows: Tensor, keys: Tensor) -> Tensor:
        return torch.bmm(rows.to(wide(rows.dtype)), keys.to(wide(keys.dtype)).mT).view(self.shape)

    def seen(self, x: Tensor, otherwise: float) -> Tensor:
        for mask in self._masks:
            x = torch.where(mask, x, otherwise)
        return x


def _listed(counts: Tensor, indices: Tensor, blocks: int) -> Tensor:
    """For each row of blocks, which of them a block mask names."""
    is_used = torch.arange(indices.shape[-1], device=indices.device) < counts[..., None]
    named = torch.where(is_used, indices, -1)[..., None, :]
    return (named == torch.arange(blocks, device=indices.device)[:, None]).any(-1)


def _forward(q: Tensor, k: Tensor, v: Tensor, modify: Any, blocks: Any, scale: float, _: Any, *buffers: Any) -> Any:
    """The statistics are logarithms to base 2."""
    own = Scores(q, k, blocks, scale, buffers[1])
    x = own.seen(tree_leaves(modify(own.plain, *own.places, *buffers[0]))[0].to(own.plain.dtype), -math.inf)
    x = x.expand(own.shape)
    weights = torch.where(x == -math.inf, 0.0, x.softmax(-1)).to(v.dtype)
    out = torch.bmm(own.rows(weights), own.keys(v)).view(*q.shape[:3], v.shape[3])
    return out, x.logsumexp(-1) / math.log(2), x.amax(-1) / math.log(2)


def _backward(q: Tensor, k: Tensor, v: Tensor, out: Tensor, total: Tensor, *rest: Any) -> Any:
    grad, total_grad, modify, joint, blocks, scale, _, score_buffers, mask_buffers = rest
    own = Scores(q, k, blocks, scale, mask_buffers)
    x = tree_leaves(modify(own.plain, *own.places, *score_buffers))[0].to(own.plain.dtype)
    shift = torch.where(total == -math.inf, 0.0, total * math.log(2))
    weights = own.seen((x - shift[..., None]).exp().expand(own.shape), 0.0)
    expected = (out.to(x.dtype) * grad.to(x.dtype)).sum(-1) - (0 if total_grad is None else total_grad / math.log(2))
    slopes = weights * (own.square(own.rows(grad), own.keys(v)) - expected[..., None])
    slopes = joint(own.plain, *own.places, slopes, *score_buffers)[0]
    slopes = torch.zeros_like(weights) if slopes is None else slopes
    slopes = own.rows(own.seen(slopes * scale, 0.0).to(q.dtype))
    results = torch.bmm(slopes.mT, own.q), torch.bmm(own.rows(weights.to(v.dtype)).mT, own.rows(grad))
    dk, dv = (
        x.view(q.shape[0], *like.shape[1:]).sum_to_size(like.shape) for x, like in zip(results, (k, v), strict=True)
    )
    return torch.bmm(slopes, own.k).view(q.shape), dk, dv


EXPANSIONS: dict[str, Callable[..., Any]] = {"flex_attention": _forward, "flex_attention_backward": _backward}


def _broadcasts(function: GraphModule) -> bool:
    """Whether it works on scalars alone, by ops that mean the same for tensors."""
    return all(
        (node.target in BROADCASTING or torch.Tag.pointwise in getattr(node.target, "tags", ()))
        and not getattr(value_of(node), "ndim", 0)
        for node in function.graph.nodes
        if isinstance(node.target, torch._ops.OperatorBase)
    )


def _join_indices(function: GraphModule) -> None:
    """Makes table[i][j] into table[i, j]."""
    for node in function.graph.find_nodes(op="call_function", target=aten.index.Tensor):
        part, later = node.args
        if part.target is aten.index.Tensor and all(x and not value_of(x).ndim for x in (*part.args[1], *later)):
            node.args = part.args[0], [*part.args[1], *later]
    function.graph.eliminate_dead_code()
    function.recompile()


def _inline(module: GraphModule, node: Node, expansion: Callable[..., Any]) -> None:
    leaves, structure = tree_flatten(node.args)
    leaves = [_attribute(module, leaf) for leaf in leaves]
    users = {user: user.args[1] for user in node.users}
    # The fourth result has the gradients of the tensors that the score function reads.
    if any(index == 3 and any(user.users) for user, index in users.items()):
        return
    functions = [leaf for leaf in leaves if isinstance(leaf, GraphModule)]
    for each in functions:
        _join_indices(each)
    if not all(map(_broadcasts, functions)):
        return
    inputs = list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Node)))

    def function(*values: Any) -> list[Tensor]:
        given = dict(zip(inputs, values, strict=True))
        results = expansion(*tree_unflatten([given[x] if isinstance(x, Node) else x for x in leaves], structure))
        pairs = zip(results, value_of(node), strict=False)
        return [aten.copy(x.new_empty_strided(like.shape, like.stride(), dtype=like.dtype), x) for x, like in pairs]

    with value_of(inputs[0]).fake_mode, enable_python_dispatcher(), torch.no_grad():
        traced = make_fx(function, decompositions())(*map(value_of, inputs))
    traced.graph.eliminate_dead_code()
    copies = dict(zip(traced.graph.find_nodes(op="placeholder"), inputs, strict=True))
    with module.graph.inserting_before(node):
        outputs: Any = module.graph.graph_copy(traced.graph, copies)
    for old, new in copies.items():
        if old.op != "placeholder":
            new.meta |= {"stack_trace": node.meta.get("stack_trace"), "is_chained": True}
        if old.op == "get_attr":
            new.target = new.name
            setattr(module, new.name, getattr(traced, str(old.target)))
    for user, index in users.items():
        assert user.target is operator.getitem and isinstance(index, int)
        if index < len(outputs):
            user.replace_all_uses_with(outputs[index])
        module.graph.erase_node(user)
    module.graph.erase_node(node)


def _attribute(module: GraphModule, leaf: Any) -> Any:
    """A function's graph in place of its node."""
    found = getattr(module, str(leaf.target), None) if isinstance(leaf, Node) and leaf.op == "get_attr" else None
    return found if isinstance(found, GraphModule) else leaf


def inline_flex_attention(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if isinstance(node.target, torch._ops.HigherOrderOperator) and node.target.name() in EXPANSIONS:
            _inline(module, node, EXPANSIONS[node.target.name()])
