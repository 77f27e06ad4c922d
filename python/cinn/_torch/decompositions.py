"""The ops that AOTAutograd rewrites into simpler ones: PyTorch's core ATen set, with some changes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from torch._decomp import core_aten_decompositions, get_decompositions

from .lowering import RULES, aten

# Core ATen keeps these whole, and cinn can fuse their parts.
ADDED = """native_group_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _batch_norm_no_update _batch_norm_with_update_functional"""

# PyTorch's own kernels beat their parts, or the parts would draw other random numbers.
KEPT = """_scaled_dot_product_flash_attention_for_cpu baddbmm mv dot vdot _euclidean_dist _embedding_bag
    cudnn_batch_norm cudnn_batch_norm_backward miopen_batch_norm_backward avg_pool2d_backward im2col col2im
    max_unpool2d max_unpool3d upsample_linear1d upsample_nearest2d_backward unfold_backward isin
    _fused_moving_avg_obs_fq_helper bernoulli rrelu_with_noise rrelu_with_noise_ empty_like new_empty"""


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """An op with a rule is not decomposed, since tracing its parts would take longer than compiling it."""
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(aten, name) for name in ADDED.split()])
    kept = {getattr(aten, name) for name in KEPT.split()}
    return {op: parts for op, parts in table.items() if op not in RULES and op.overloadpacket not in kept}
