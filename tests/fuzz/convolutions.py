"""The part of a random program that makes convolutions and poolings, in chains as a network has them."""

from bounds import FORMATS
from cases import spell
from chains import Chains
from contractions import BATCHES, fixed

# Around the widths of vectors. With nine taps, 32 channels pass a block of 256 terms.
CHANNELS = [0, 1, 1, 2, 3, 3, 4, 5, 7, 8, 8, 12, 15, 16, 16, 17, 24, 32, 32, 33, 40, 48, 64, 70]
MANY_CHANNELS = [48, 50, 64]
# For images of one, two and three axes.
LENGTHS = [[*range(12), 16, 17, 31, 33, 50, 64, 100, 131, 300], [*range(1, 15), 7, 14, 16, 17, 28, 33], [*range(1, 9)]]
TAPS = [[1, 2, 3, 3, 3, 4, 5, 7, 10], [1, 1, 2, 3, 3, 3, 3, 3, 4, 5, 7], [1, 2, 3, 3]]


def sized(count):
    return (str(count),) * (count != 1)


def rescaled(dim, times=1, plus=0, over=1):
    """(dim * times + plus) // over."""
    if fixed([dim]) is not None:
        return sized((fixed([dim]) * times + plus) // over)
    text = spell(dim) + f" * {times}" * (times > 1) + f" {'-+'[plus > 0]} {abs(plus)}" * bool(plus)
    return dim if text == spell(dim) and over == 1 else (f"(({text}) // {over})" if over > 1 else f"({text})",)


class Convolutions(Chains):
    """A base of `Program`. Images are [batch, channels, sizes...]."""

    def start_with_convolution(self):
        rank, dtype = self.pick([1, 2, 2, 2, 2, 3]), self.first_type()
        self.is_quantised = self.chance(0.15)
        dtype = self.pick(["i32", "f32", dtype]) if self.is_quantised else dtype
        sizes = [self.extent(symbol, LENGTHS[rank - 1], 0.4) for symbol in "aba"[:rank]]
        dims = [self.extent("d", BATCHES, 0.5), self.extent("c", CHANNELS, 0.85), *sizes]
        if self.chance(0.2):
            x = self.operand(dtype, [dims[0], *sizes, dims[1]])
            x = self.add(f"permute_dims({x}, {[0, rank + 1, *range(1, rank + 1)]})", dtype, dims)
        else:
            x = self.operand(dtype, dims)
        if rank == 2 and dtype == "f32" and self.chance(0.15):
            x = self.dense_layer(self.convolve(x, outputs=sized(self.pick(MANY_CHANNELS))))
        for _ in range(self.pick([1, 1, 1, 2, 2, 3])):
            x = self.pick([self.convolution_layer] * 6 + [self.pool] * 2 + [self.residual_block, self.branches])(x)
            if self.chance(0.06):
                x = self.excite(x)
        if self.chance(0.15):
            x = self.real(x)
            self.layer(self.add(f"mean({x}, axis={list(range(2, rank + 2))})", x.dtype, x.dims[:2]), self.size())
        elif self.chance(0.1):
            self.pick([self.reduce, self.normalize, self.transpose, self.reshape])(x, 1)

    def for_each_axis(self, x, choices):
        rank = len(x.dims) - 2
        return [self.pick(choices)] * rank if self.chance(0.7) else [self.pick(choices) for _ in range(rank)]

    def padding(self, span):
        return self.pick([[0, 0], [span // 2] * 2, [span // 2] * 2, [self.random.randrange(span + 1) for _ in "ab"]])

    def slide(self, x, spans, strides, rounds_up=False, always_fits=False):
        """The padding, and the sizes that it leaves."""
        pads, sizes = [], []
        for dim, span, stride in zip(x.dims[2:], spans, strides, strict=True):
            before, after = self.padding(span)
            if always_fits or fixed([dim]) is not None:
                after = max(after, span - before - (fixed([dim]) or 0))
            pads.append([before, after])
            plus = before + after - span + stride
            if rounds_up:  # a last window may overhang, unless it starts in the padding
                plus = max(plus - 1, min(plus + stride - 1, before + stride - 1))
            sizes.append(rescaled(dim, 1, plus, stride))
        return pads, sizes

    def channels(self, x):
        """Those that each group reads and writes, and the number of groups."""
        count, channels = fixed(x.dims[1:2]), x.dims[1]
        if self.chance(0.25) and (count or channels == ("c",)):
            return (), sized(self.pick([1, 1, 1, 1, 2, 3])), channels
        divisors = [groups for groups in range(2, count or 0) if count % groups == 0]
        if divisors and self.chance(0.25):
            groups = self.pick(divisors)
            return sized(count // groups), sized(self.pick([1, 2, 3, 4, 8, 17])), sized(groups)
        return channels, self.extent("c", CHANNELS, 0.9), ()

    def convolve(self, x, same=False, outputs=None, always_fits=False):
        inputs, outputs, groups = (x.dims[1], outputs, ()) if outputs is not None else self.channels(x)
        taps, dilations = self.for_each_axis(x, TAPS[len(x.dims) - 3]), self.for_each_axis(x, [1] * 7 + [2, 2, 3])
        spans = [(count - 1) * dilation + 1 for count, dilation in zip(taps, dilations, strict=True)]
        strides, taps = self.for_each_axis(x, [1] if same else [1] * 5 + [2] * 3 + [3]), list(map(sized, taps))
        name, shape = "conv", [groups + outputs, inputs, *taps]
        if same:
            pads, sizes = '"same"', x.dims[2:]
        elif always_fits or self.chance(0.82):
            pads, sizes = self.slide(x, spans, strides, always_fits=always_fits)
        else:
            name, shape = "conv_transpose", [groups + inputs, outputs, *taps]
            pads, sizes = self.spread(x, spans, strides)
        dtype, more = self.result_type(x)
        weights, channels = self.operand(x.dtype, shape, True), groups + outputs
        bias = f", {self.operand(dtype, [channels], True, 0)}" if self.chance(0.5) else ""
        how = f"stride={strides}, padding={pads}, dilation={dilations}, groups={spell(groups)}{more}"
        channels = sized(fixed([channels])) if fixed([channels]) else channels
        dims = [x.dims[0], channels, *sizes]
        return self.contraction(f"{name}({x}, {weights}{bias}, {how})", dtype, dims, [inputs, *taps])

    def spread(self, x, spans, strides):
        """The padding of a transposed convolution, and the sizes that it leaves."""
        pads, extras, sizes = [], [], []
        for dim, span, stride in zip(x.dims[2:], spans, strides, strict=True):
            before, after = self.padding(span)
            pads.append([before, min(after, span - before)])
            extras.append(self.random.randrange(stride))
            sizes.append(rescaled(dim, stride, span - stride + extras[-1] - sum(pads[-1])))
        return f"{pads}, output_padding={extras}", sizes

    def pool(self, x, always_fits=False):
        is_average, rounds_up = x.dtype in FORMATS and self.chance(0.5), self.chance(0.25)
        taps, strides = self.for_each_axis(x, [1, 2, 2, 3, 3, 3, 5]), self.for_each_axis(x, [1, 2, 2, 2, 3])
        dilations = self.for_each_axis(x, [1] if is_average else [1] * 5 + [2])
        spans = [(count - 1) * dilation + 1 for count, dilation in zip(taps, dilations, strict=True)]
        pads, sizes = self.slide(x, spans, strides, rounds_up, always_fits)
        how = f"count_include_pad={self.pick(['true', 'false'])}" if is_average else f"dilation={dilations}"
        text = f"{'avg' if is_average else 'max'}_pool({x}, {taps}, {strides}, {pads}, {how}"
        text += ", ceil_mode=true" * rounds_up + ")"
        return self.contraction(text, x.dtype, [*x.dims[:2], *sizes], list(map(sized, taps)))

    def convolution_layer(self, x, **how):
        y = self.convolve(x, **how)
        if y.dtype in FORMATS and self.chance(0.3):  # batch norm
            mean, variance, scale, shift = (self.along(y, 1) for _ in range(4))
            y = self.add(f"({y} - {mean}) * ({scale} * rsqrt(abs({variance}) + 1)) + {shift}", y.dtype, y.dims)
        return self.finish(y, 1)

    def dense_layer(self, x):
        """With 3 x 3 weights, mostly constants, and many channels, as Winograd's method wants."""
        outputs, taps = sized(self.pick(MANY_CHANNELS)), [sized(3)] * 2
        pads, sizes = self.slide(x, [3, 3], [1, 1])
        dims = [outputs, x.dims[1], *taps]
        weights = self.weights(x.dtype, dims) if self.chance(0.7) else self.operand(x.dtype, dims, True)
        text = f"conv({x}, {weights}, padding={pads})"
        return self.finish(self.contraction(text, x.dtype, [x.dims[0], outputs, *sizes], [x.dims[1], *taps]), 1)

    def residual_block(self, x):
        y = self.convolution_layer(x, same=True) if self.chance(0.6) else x
        y = self.convolution_layer(y, same=True, outputs=x.dims[1])
        return self.add(f"relu({y} + {self.cast(x, y.dtype)})", y.dtype, y.dims)

    def branches(self, x):
        parts = [self.cast(self.convolution_layer(x, same=True), x.dtype) for _ in range(self.pick([1, 1, 2]))]
        parts.insert(self.random.randrange(len(parts) + 1), x)
        count = [fixed(y.dims[1:2]) for y in parts]
        total = sized(sum(count)) if all(count) else (f"({' + '.join(spell(y.dims[1]) for y in parts)})",)
        return self.add(f"concat([{', '.join(map(str, parts))}], axis=1)", x.dtype, x.having(1, total))

    def excite(self, x):
        """Scales each channel by a function of all channels' means."""
        x, axes = self.real(x), list(range(2, len(x.dims)))
        means = self.add(f"mean({x}, axis={axes}, keepdims=true)", x.dtype, x.dims[:2] + [()] * len(axes))
        weights = self.operand(x.dtype, [x.dims[1], *means.dims[1:]], True)
        gate = self.contraction(f"conv({means}, {weights})", x.dtype, means.dims, x.dims[1:2])
        return self.add(f"{x} * sigmoid({gate})", x.dtype, x.dims)
