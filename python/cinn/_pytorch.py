"""When PyTorch is recording. It cannot see into a plain call, which therefore stops, and starts again as an op.

The extension tests the signs of that at each call, and comes here only if one is there.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad
from torch.utils import _python_dispatch

from ._arrays import FOR_TRACERS, FOR_TRANSFORMS
from ._errors import UnsupportedError

FOR_TANGENTS = "pass it detached, or wrap the call in a torch.autograd.Function"


def signs() -> tuple[object, ...]:
    """In the order of the fields of `signs` in core/pytorch.c."""
    return (
        torch.is_grad_enabled,
        torch._C._is_tracing,
        torch._C._len_torch_dispatch_stack,
        torch._C._are_functorch_transforms_active,
        *(vars(forward_ad), "_current_level"),
        *(vars(_python_dispatch), "_is_in_torch_dispatch_mode"),
    )


def _tracer() -> str | None:
    # In an autograd.Function's forward, torch.jit.trace records the whole Function.
    in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    if torch._C._is_tracing() and not in_function:
        return "torch.jit.trace"
    proxy = torch._C._TorchDispatchModeKey.PROXY
    if torch._C._get_dispatch_mode(proxy) or torch._ops._get_dispatch_mode_pre_dispatch(proxy):
        return "make_fx or torch.export"
    return None


def refuse_if_recorded(function: str, tensors: Sequence[tuple[str, torch.Tensor]]) -> None:
    if tracer := _tracer():
        raise UnsupportedError(f"{tracer} would take the results of {function} for constants: {FOR_TRACERS}")
    for name, tensor in tensors:
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            raise UnsupportedError(f"{name} is being transformed by torch.func: {FOR_TRANSFORMS}")
        if tensor.requires_grad and torch.is_grad_enabled():
            raise UnsupportedError(f"{name} requires a gradient, which {function} would drop: pass it detached")
        if forward_ad.unpack_dual(tensor).tangent is not None:
            raise UnsupportedError(f"{name} has a tangent, which {function} would drop: {FOR_TANGENTS}")


def is_for_op(arguments: Sequence[object], named: Mapping[str, object]) -> bool:
    tensors = [x for x in (*arguments, *named.values()) if isinstance(x, torch.Tensor)]
    if not tensors or torch._C._are_functorch_transforms_active():
        return False
    if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        return False
    return bool(_tracer()) or any(is_fake(x) or (x.requires_grad and torch.is_grad_enabled()) for x in tensors)
