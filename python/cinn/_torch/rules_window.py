"""Convolutions and poolings."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.fx import Node

from .lowering import TYPES, Op, Operand, constant, convert, dtype_of, listed, lowers, shape_of, wide
from .rules_index import scatter_at
from .rules_shape import along
from .sizes import Size, Unsupported, expression

Setting = Sequence[Operand] | int


def _each(setting: Setting, count: int) -> list[int]:
    values = [int(constant(value, "window")) for value in ([setting] if isinstance(setting, int) else setting)]
    return values * count if len(values) == 1 else values


class Window:
    def __init__(self, op: Op, count: int, stride: Setting, padding: Setting, dilation: Setting) -> None:
        self._op, self.count = op, count
        self.stride, self.padding, self.dilation = (_each(setting, count) for setting in (stride, padding, dilation))

    def __str__(self) -> str:
        return f"stride={listed(self.stride)}, padding={listed(self.padding)}, dilation={listed(self.dilation)}"

    def places(self, positions: Sequence[Size], taps: Sequence[Size]) -> list[str]:
        """For each axis, where a tap lies in the padded input. Their axes are the positions, and then the taps."""
        size, rank = self._op.size, 2 * self.count
        return [
            self._op.let(
                f"{along(f'arange({size(positions[k])})', k, rank)} * {self.stride[k]}"
                f" + {along(f'arange({size(taps[k])})', self.count + k, rank)} * {self.dilation[k]}"
            )
            for k in range(self.count)
        ]


def _convolve(op: Op, name: str, x: Node, weight: Node, settings: str) -> str:
    if not dtype_of(x) == dtype_of(weight) == op.dtype or len(shape_of(x)) != len(shape_of(weight)):
        raise Unsupported("its operands differ in type or rank")
    return f"{name}({op.read(x)}, {op.read(weight)}, {settings}, dtype={TYPES[wide(op.dtype)]})"


@lowers("convolution")
def convolution(
    op: Op,
    x: Node,
    weight: Node,
    bias: Node | None,
    stride: Setting,
    padding: Setting,
    dilation: Setting,
    is_transposed: bool,
    output_padding: Setting,
    groups: Operand,
) -> str:
    op.prefer_library()
    window = Window(op, op.out.ndim - 2, stride, padding, dilation)
    settings = f"{window}, groups={op.size(groups)}"
    settings += f", output_padding={listed(_each(output_padding, window.count))}" if is_transposed else ""
    text = _convolve(op, "conv_transpose" if is_transposed else "conv", x, weight, settings)
    text += "" if bias is None else f" + {along(op.read(bias, wide(op.dtype)), 1, op.out.ndim)}"
    return op.shaped(f"cast({text}, {TYPES[op.dtype]})")


def _weight_gradient(op: Op, window: Window, image: Node, result: Node, taps: Sequence[Size], groups: str) -> str:
    """A product of the plain convolution's result with its image's windows, over the batch and the positions."""
    (batch, channels, *_), (_, outputs, *positions) = shape_of(image), shape_of(result)
    padded = f"pad({op.read(image)}, {listed([[0, 0], [0, 0], *([side, side] for side in window.padding)])})"
    windows = f"{padded}[:, :, {', '.join(window.places(positions, taps))}]"
    positions_text, taps_text = (" * ".join(map(op.size, sizes)) for sizes in (positions, taps))
    left = f"reshape({op.read(result)}, [{op.size(batch)}, {groups}, {op.size(outputs)} // {groups}, {positions_text}])"
    right = f"[{op.size(batch)}, {groups}, {op.size(channels)} // {groups}, {positions_text}, {taps_text}]"
    return f'einsum("ngop,ngcpt->goct", {left}, reshape({windows}, {right}))'


@lowers("convolution_backward")
def convolution_backward(
    op: Op,
    grad: Node,
    x: Node,
    weight: Node,
    bias_sizes: object,
    stride: Setting,
    padding: Setting,
    dilation: Setting,
    is_transposed: bool,
    output_padding: Setting,
    groups: Operand,
    wanted: Sequence[bool],
) -> list[str]:
    op.prefer_library(is_slower=True)
    rank, taps = len(shape_of(x)), shape_of(weight)[2:]
    window = Window(op, rank - 2, stride, padding, dilation)
    settings = f"{window}, groups={op.size(groups)}"
    if is_transposed:
        text = _convolve(op, "conv", grad, weight, settings)
        text += listed([":", ":", *(f":{op.size(size)}" for size in shape_of(x)[2:])])
    else:
        reached = (
            (expression(shape_of(grad)[2 + k]) - 1) * window.stride[k] + (expression(taps[k]) - 1) * window.dilation[k]
            for k in range(window.count)
        )
        unread = [expression(shape_of(x)[2 + k]) + 2 * window.padding[k] - 1 - end for k, end in enumerate(reached)]
        text = _convolve(op, "conv_transpose", grad, weight, f"{settings}, output_padding={op.shape(unread)}")
    image, result = (grad, x) if is_transposed else (x, grad)
    texts = [
        text,
        _weight_gradient(op, window, image, result, taps, op.size(groups)) if wanted[1] else "",
        f"sum({op.read(grad, wide(op.dtype))}, axis={listed([0, *range(2, rank)])})",
    ]
    return [
        "" if out is None else op.shaped(f"cast({texts[k]}, {TYPES[out.dtype]})", k) for k, out in enumerate(op.outs)
    ]


def _images(op: Op, x: Node) -> str:
    """A pooling also takes one image with no batch."""
    if not dtype_of(x).is_floating_point:
        raise Unsupported("it pools integers")
    return op.read(x) if len(shape_of(x)) == 4 else f"{op.read(x)}[None]"


@lowers("max_pool2d_with_indices")
def max_pool(
    op: Op,
    x: Node,
    kernel: Setting,
    stride: Setting = (),
    padding: Setting = 0,
    dilation: Setting = 1,
    ceil_mode: bool = False,
) -> list[str]:
    window, taps = Window(op, 2, stride or kernel, padding, dilation), _each(kernel, 2)
    images, sizes = op.let(f"cast({_images(op, x)}, {TYPES[op.dtype]})"), list(map(op.size, shape_of(x)[-2:]))
    largest = op.let(f"max_pool({images}, {listed(taps)}, {window}, ceil_mode={str(ceil_mode).lower()})")
    places = window.places(op.out.shape[-2:], taps)
    row, column = (op.let(f"{place} - {side}") for place, side in zip(places, window.padding, strict=True))
    values = op.let(f"{images}[:, :, clip({row}, 0, {sizes[0]} - 1), clip({column}, 0, {sizes[1]} - 1)]")
    inside = f"(0 <= {row} < {sizes[0]}) & (0 <= {column} < {sizes[1]})"
    place = op.let(f"{row} * {sizes[1]} + {column}")
    # The first of equal elements wins, but the last NaN.
    first = f"where({inside} & ({values} == {largest}[..., None, None]), {place}, {sizes[0]} * {sizes[1]})"
    order = op.let(f"min(where({inside} & isnan({values}), -1 - {place}, {first}), axis=[4, 5])")
    return [op.shaped(largest), op.shaped(f"where({order} < 0, -1 - {order}, {order})", 1)]


@lowers("max_pool2d_with_indices_backward")
def max_pool_backward(op: Op, grad: Node, x: Node, *settings_and_indices: Operand) -> str:
    dtype, (*outer, rows, columns) = wide(op.dtype), map(op.size, op.out.shape)
    planes, positions = " * ".join(outer), " * ".join(map(op.size, shape_of(grad)[-2:]))
    indices, values = (
        f"reshape({text}, [{planes}, {positions}])"
        for text in (op.read(settings_and_indices[-1], torch.int64), op.read(grad, dtype))
    )
    zeros = f"zeros([{planes}, {rows} * {columns}], {TYPES[dtype]})"
    return convert(scatter_at(op, zeros, f"[arange({planes})[:, None], {indices}]", values, "add"), dtype, op.dtype)


@lowers("avg_pool2d")
def average_pool(
    op: Op,
    x: Node,
    kernel: Setting,
    stride: Setting = (),
    padding: Setting = 0,
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: Operand = None,
) -> str:
    if divisor is not None:
        raise Unsupported("it has a divisor of its own")
    settings = ", ".join(listed(_each(setting, 2)) for setting in (kernel, stride or kernel, padding))
    return op.shaped(f"avg_pool({_images(op, x)}, {settings}, {str(ceil_mode).lower()}, {str(counts_padding).lower()})")
