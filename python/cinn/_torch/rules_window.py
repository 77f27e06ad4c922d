"""Convolutions and poolings."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch.fx import Node

from .lowering import TYPES, Op, Operand, constant, convert, dtype_of, listed, lowers, shape_of, wide
from .rules_index import scatter_at
from .rules_shape import along
from .sizes import Size, Unsupported, expression

Setting = Sequence[Operand] | int
MOST_WINDOWS_OF_A_PIXEL = 9


def _each(setting: Setting, count: int) -> list[int]:
    values = [int(constant(value, "window")) for value in ([setting] if isinstance(setting, int) else setting)]
    return values * count if len(values) == 1 else values


class Window:
    def __init__(self, op: Op, count: int, stride: Setting, padding: Setting, dilation: Setting) -> None:
        self._op, self.count = op, count
        self.stride, self.padding, self.dilation = (_each(setting, count) for setting in (stride, padding, dilation))

    def __str__(self) -> str:
        return f"stride={listed(self.stride)}, padding={listed(self.padding)}, dilation={listed(self.dilation)}"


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
    return op.finished(text)


def _weight_gradient(op: Op, image: Node, weight: Node, result: Node, settings: str) -> str:
    """Of the plain convolution, whose result may have more positions than `result` has."""
    weights, kept = op.let(f"{op.read(weight)}[...]"), (f":{op.size(size)}" for size in shape_of(result)[2:])
    text = f"conv({op.read(image)}, {weights}, {settings}, dtype={TYPES[wide(op.dtype)]}){listed([':', ':', *kept])}"
    return f"grad({text}, {weights}, {op.read(result)})"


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
    op.prefer_library()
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
        _weight_gradient(op, image, weight, result, settings) if wanted[1] else "",
        f"sum({op.read(grad, wide(op.dtype))}, axis={listed([0, *range(2, rank)])})",
    ]
    return ["" if out is None else op.finished(texts[k], k) for k, out in enumerate(op.outs)]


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
    rows, columns = (
        op.let(
            f"{_steps(op, op.out.shape[k - 2], 1 + k)} * {window.stride[k]} - {window.padding[k]}"
            f" + {_steps(op, taps[k], 3 + k)} * {window.dilation[k]}"
        )
        for k in range(2)
    )
    values, inside = _around(op, images, [rows, columns], sizes)
    tap = op.let(f"cast({_steps(op, taps[0], 3)} * {taps[1]} + {_steps(op, taps[1], 4)}, i32)")
    # The first of equal elements wins, but the last NaN.
    first = f"where({values} == permute_dims({largest}, [0, 2, 3, 1])[:, :, :, None, None], {tap}, {2**31 - 1})"
    order = op.let(f"min(where({inside}, where(isnan({values}), -1 - {tap}, {first}), {2**31 - 1}), axis=[3, 4])")
    chosen = op.let(f"where({order} < 0, -1 - {order}, {order})")
    row, column = (
        f"({corner}[:, :, :, 0, 0] + cast({chosen} {sign} {taps[1]}, i64) * {window.dilation[k]})"
        for k, (corner, sign) in enumerate([(rows, "//"), (columns, "%")])
    )
    return [op.shaped(largest), op.shaped(f"permute_dims({row} * {sizes[1]} + {column}, [0, 3, 1, 2])", 1)]


def _steps(op: Op, count: Size, axis: int) -> str:
    """Along one axis of [batch, rows, columns, taps, taps, channels]."""
    return f"reshape(arange({op.size(count)}), {listed(op.size(count) if k == axis else 1 for k in range(6))})"


def _around(op: Op, images: str, places: Sequence[str], sizes: Sequence[str]) -> tuple[str, str]:
    """The pixels at these places, with the channels last as a convolution has them, and whether each is inside."""
    indices = (f"clip({place}, 0, {size} - 1)[0, ..., 0]" for place, size in zip(places, sizes, strict=True))
    inside = " & ".join(f"(0 <= {place} < {size})" for place, size in zip(places, sizes, strict=True))
    return op.let(f"permute_dims({images}, [0, 2, 3, 1])[:, {', '.join(indices)}]"), inside


@lowers("max_pool2d_with_indices_backward")
def max_pool_backward(
    op: Op,
    grad: Node,
    x: Node,
    kernel: Setting,
    stride: Setting,
    padding: Setting,
    dilation: Setting,
    ceil_mode: bool,
    indices: Node,
) -> str:
    """Each pixel looks at the windows that hold it, if those are few."""
    window, taps, dtype = Window(op, 2, stride or kernel, padding, dilation), _each(kernel, 2), wide(op.dtype)
    counts = [(taps[k] - 1) * window.dilation[k] // window.stride[k] + 1 for k in range(2)]
    (*outer, rows, columns), sizes = map(op.size, op.out.shape), list(map(op.size, shape_of(grad)[-2:]))
    tensors = [op.read(indices, torch.int64), op.read(grad, dtype)]
    if counts[0] * counts[1] > MOST_WINDOWS_OF_A_PIXEL:
        planes = " * ".join(outer)
        found, values = (f"reshape({text}, [{planes}, {' * '.join(sizes)}])" for text in tensors)
        zeros = f"zeros([{planes}, {rows} * {columns}], {TYPES[dtype]})"
        return convert(scatter_at(op, zeros, f"[arange({planes})[:, None], {found}]", values, "add"), dtype, op.dtype)
    own = [_steps(op, op.out.shape[k - 2], 1 + k) for k in range(2)]
    terms = []
    for back in itertools.product(*map(range, counts)):
        places = [op.let(f"({own[k]} + {window.padding[k]}) // {window.stride[k]} - {back[k]}") for k in range(2)]
        (found, inside), (values, _) = (_around(op, x + "[None]" * (len(outer) == 1), places, sizes) for x in tensors)
        terms.append(op.let(f"where({inside} & ({found} == {own[0]} * {columns} + {own[1]}), {values}, 0)"))
    total = f"permute_dims(({' + '.join(terms)})[:, :, :, 0, 0], [0, 3, 1, 2])"
    return op.shaped(convert(total, dtype, op.dtype))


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


@lowers("avg_pool2d_backward")
def average_pool_backward(
    op: Op,
    grad: Node,
    x: Node,
    kernel: Setting,
    stride: Setting,
    padding: Setting,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: Operand,
) -> str:
    """Each pixel adds up its shares of the windows that hold it."""
    window, taps, dtype = Window(op, 2, stride or kernel, padding, 1), _each(kernel, 2), wide(op.dtype)
    own, sizes = [_steps(op, op.out.shape[k - 2], 1 + k) for k in range(2)], list(map(op.size, shape_of(grad)[-2:]))
    places, holds, lengths = [], [], []
    for k, (step, pad) in enumerate(zip(window.stride, window.padding, strict=True)):
        places.append(op.let(f"({own[k]} + {pad}) // {step} - {_steps(op, (taps[k] - 1) // step + 1, 3 + k)}"))
        start, margin = op.let(f"{places[k]} * {step} - {pad}"), pad * counts_padding
        holds.append(f"({own[k]} < {start} + {taps[k]})")
        end = f"minimum({start} + {taps[k]}, {op.size(op.out.shape[k - 2])} + {margin})"
        lengths.append(f"cast({end} - maximum({start}, {-margin}), {TYPES[dtype]})")
    values, inside = _around(op, op.read(grad, dtype) + "[None]" * (op.out.ndim == 3), places, sizes)
    count = " * ".join(lengths) if divisor is None else constant(divisor, "divisor")
    total = f"sum(where({inside} & {' & '.join(holds)}, {values} / ({count}), 0), axis=[3, 4])"
    return op.shaped(convert(f"permute_dims({total}, [0, 3, 1, 2])", dtype, op.dtype))
