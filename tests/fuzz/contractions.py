"""The part of a random program that makes products, with expressions for their operands and after their results."""

import math

from bounds import FORMATS, INTEGERS
from cases import Value, listed, spell

# Around the edges of register tiles, of packed panels and of blocks for the caches.
ROWS = [*range(21), 1, 1, 1, 31, 48, 64, 97, 100, 131, 200, 270]
COLUMNS = [0, 1, 2, 3, 7, 8, 15, 16, 17, 24, 31, 32, 33, 40, 47, 48, 49, 63, 64, 65, 80, 100, 129, 200, 257, 300]
DEPTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 127, 129]
DEPTHS += [255, 256, 257, 385, 512, 513, 600, 1030]
BATCHES = [0, 1, 1, 1, 2, 2, 2, 3, 3, 5]
TYPES = ["f32"] * 10 + ["bf16"] * 3 + ["f16"] * 3 + ["f64"] * 2 + ["i32", "i8", "u8", "i16", "i64"]
ACTIVATIONS = ["relu({x})"] * 3 + ["gelu({x})", "silu({x})", "sigmoid({x})", "tanh({x})", "{x} * 0.125", "-{x}"]
ON_INTEGERS = ["relu({x})", "{x} >> 2", "{x} + 1", "minimum({x}, 6)"]


def fixed(dims):
    """The number of elements, or None where it depends on a symbol."""
    factors = sum(dims, ())
    return math.prod(map(int, factors)) if all(map(str.isdigit, factors)) else None


class Contractions:
    """A base of `Program`. `ranges` has the sizes that suit each symbol, and `work` the factors of each product."""

    is_aligned = is_quantised = False

    def first_type(self):
        """Some programs suit tensor cores, in type and in their sizes."""
        self.is_aligned = self.chance(0.3)
        return self.pick(["bf16", "bf16", "f16", "f16", "f32"] if self.is_aligned else TYPES)

    def extent(self, symbol, sizes, is_fixed):
        if self.is_aligned and symbol in "bc":
            sizes = [size for size in sizes if size % 8 == 0] + [136, 1032] * (sizes is DEPTHS)
        if self.chance(is_fixed):
            size = self.pick([size for size in sizes if size])
            return (str(size),) * (size > 1)
        self.ranges.setdefault(symbol, sizes)
        return (symbol,)

    def start_with_product(self):
        dtype = self.first_type()
        self.is_quantised = self.chance(0.2)
        dtype = self.pick(["i32", "i32", "f32", dtype]) if self.is_quantised else dtype
        batch = [self.extent("d", BATCHES, 0.5) for _ in range(self.pick([0, 0, 0, 1, 1, 2]))]
        dims = [*batch, self.extent("a", ROWS, 0.2), self.extent("b", DEPTHS, 0.5)]
        self.layer(self.operand(dtype, dims), self.extent("c", COLUMNS, 0.55))

    def start_with_blocks(self):
        """Bytes times constants of four bits, with scales for each block of the depth."""
        length, count = self.pick([(32, 1), (32, 2), (32, 5), (64, 1), (64, 3), (96, 1), (128, 2)])
        columns, stored = self.pick([2, 7, 16, 17, 33, 50]), self.pick(["u4", "i4"])
        blocks, depth, width = [(str(count),), (str(length),)], (str(count * length),), (str(columns),)
        rows = [self.extent("d", BATCHES, 0.5)] * self.chance(0.3) + [self.extent("a", ROWS, 0.2)]

        def codes(dims):
            numbers = [self.random.randrange(16) - 8 * (stored == "i4") for _ in range(fixed(dims))]
            return f"cast(constant({numbers}, {stored}, {listed(dims)}), f32)"

        def for_each_block(first):
            return [dim if self.chance(0.8) else () for dim in [*first, blocks[0]]] + [()]

        def product():
            zero = self.pick(["", " - 8", " - 2.5", f" - {codes(for_each_block([width]))}"])
            scaled = f"({codes([width, *blocks])}{zero}) * {self.weights('f32', for_each_block([width]))}"
            text = f"matmul({x}, swapaxes(reshape({scaled}, {listed([width, depth])}), 0, 1))"
            return self.contraction(text, "f32", [*rows, width], [depth])

        scale = (
            f"clip({self.tensor('f32', for_each_block(rows))}, -1e4, 1e4)"  # the sum of a block hides infinite terms
        )
        x = f"cast({self.operand('i8', rows + blocks, levels=1)}, f32) * {scale}"
        x = self.add(f"reshape({x}, {listed([*rows, depth])})", "f32", [*rows, depth])
        y = product()
        y = self.finish(self.add(f"relu({y}) * {product()}", "f32", y.dims) if self.chance(0.3) else y, len(rows))
        if self.chance(0.3):
            self.reduce_rows(y)

    # Operands.

    def operand(self, dtype, dims, is_weight=False, levels=3):
        """A new value of that type and shape."""
        if self.is_quantised and levels == 3 and len(dims) > 1 and "shape" not in listed(dims) and self.chance(0.9):
            return self.dequantised(dtype, dims, is_weight)
        if not levels or not dims or "shape" in listed(dims) or self.chance(0.5):
            is_constant = is_weight and fixed(dims) and self.chance(0.6)
            return self.weights(dtype, dims) if is_constant else self.tensor(dtype, dims)

        def source(dims, dtype=dtype):
            return self.operand(dtype, dims, is_weight, levels - 1)

        forms = [self.computed] * 3 + [self.transposed] * 3 + [self.widened] * 2 + [self.sliced] * 2
        form = self.pick([*forms, self.stretched, self.joined, self.gathered, self.unflattened])
        return self.add(form(source, Value("", dtype, dims), self.random.randrange(len(dims))), dtype, dims)

    def dequantised(self, dtype, dims, is_weight):
        """Bytes or their halves, less a zero point and times a scale, each along any axis or none."""

        def along(dtype):
            shape = [dim if self.chance(0.3) else () for dim in dims] * self.chance(0.7)
            return self.operand(dtype, shape, is_weight, 0)

        stored = self.pick(["i8", "u8"])
        if is_weight and self.chance(0.3):
            stored, x = "u8", self.halves(dims)
        else:
            x = self.operand(stored, dims, is_weight, self.pick([0, 0, 1]))
        text = f"cast({x}, {dtype})"
        text = f"({text} - cast({along(stored)}, {dtype}))" if self.chance(0.6) else text
        return self.add(f"{text} * {along(dtype)}" if dtype in FORMATS and self.chance(0.8) else text, dtype, dims)

    def halves(self, dims):
        """Along one of the last two axes, as four bits lie."""
        turned = self.chance(0.7)
        own = [*dims[:-2], dims[-1], dims[-2]] if turned else dims
        n, last = spell(own[-1]), len(dims) - 1
        count = str((fixed(own[-1:]) + 1) // 2) if fixed(own[-1:]) else f"(({n} + 1) // 2)"
        pairs = self.parameter("u8", [*own[:-1], (count,), ()])
        x = f"reshape(concat([{pairs} & 15, {pairs} >> 4], axis={last + 1}), {listed([*own[:-1], ('2', count)])})"
        x = f"{x}[{':, ' * last}:{n}]"
        return self.add(f"swapaxes({x}, -1, -2)" if turned else x, "u8", dims)

    def weights(self, dtype, dims):
        count, lowest = fixed(dims), -3 * (dtype[0] != "u")
        if count > 2000:  # too long to spell out, and folded when compiling
            spread = 256 if dtype[1:] == "8" else 7
            numbers = f"arange({count}) ** 2 % {self.pick([1009, 4001])} % {spread} + {lowest}"
            return self.add(f"cast(reshape({numbers}, {listed(dims)}), {dtype})", dtype, dims)
        scale = self.pick([1, 0.25]) if dtype in FORMATS else self.pick([1, 41]) if dtype[1:] == "8" else 1
        numbers = [(self.random.randrange(7) + lowest) * scale for _ in range(count)]
        return self.add(f"constant({numbers}, {dtype}, {listed(dims)})", dtype, dims)

    def activation(self, x):
        return self.pick(ACTIVATIONS if x.dtype in FORMATS else ON_INTEGERS).format(x=x)

    def computed(self, source, like, axis):
        x = source(like.dims)
        if x.dtype in FORMATS and self.chance(0.15):
            return f"{self.pick(['rms_norm', 'layer_norm'])}({x}, axis={len(x.dims) - 1}, eps=0.25)"
        return self.activation(x) if self.chance(0.5) else f"{x} {self.pick('+-**')} {self.along(like, axis)}"

    def along(self, like, axis):
        """A vector that broadcasts along one axis."""
        return self.operand(like.dtype, [like.dims[axis]] + [()] * (len(like.dims) - axis - 1), True, 0)

    def widened(self, source, like, axis):
        stored = self.pick(["f16", "bf16", "f32", "i8", "i8", "u8", self.pick(INTEGERS)])
        text = f"cast({source(like.dims, stored)}, {like.dtype})"
        return f"{text} * {self.along(like, axis)}" if self.chance(0.4) else text

    def transposed(self, source, like, _):
        order = list(range(len(like.dims)))
        order[-2:] = order[-2:][::-1]
        if self.chance(0.3):
            self.random.shuffle(order)
        return f"permute_dims({source([like.dims[order.index(k)] for k in range(len(order))])}, {order})"

    def sliced(self, source, like, axis):
        dim = like.dims[axis]
        longer = (str(fixed([dim]) + 3) if fixed([dim]) else f"({spell(dim)} + 3)",)
        choices = [("::-1", dim), ("::2", ("2", *dim)), ("1::2", ("2", *dim)), ("::-3", ("3", *dim))]
        text, dim = self.pick([*choices, ("3:", longer), ("1:-2", longer)])
        return f"{source(like.having(axis, dim))}[{':, ' * axis}{text}]"

    def stretched(self, source, like, axis):
        return f"broadcast_to({source(like.having(axis, ()))}, {listed(like.dims)})"

    def joined(self, source, like, axis):
        n, count = spell(like.dims[axis]), fixed([like.dims[axis]])
        lengths = [count // 3, count - count // 3] if count else [f"(({n}) // 3)", f"({n} - ({n}) // 3)"]
        return f"concat([{', '.join(str(source(like.having(axis, (str(n),)))) for n in lengths)}], axis={axis})"

    def gathered(self, source, like, axis):
        table = (self.pick(["3", "10", "40"]),)
        return f"take({source(like.having(axis, table))}, {self.indices([like.dims[axis]], table)}, axis={axis})"

    def unflattened(self, source, like, axis):
        dims = like.dims
        return f"reshape({source([*dims[:axis], sum(dims[axis : axis + 2], ()), *dims[axis + 2 :]])}, {listed(dims)})"

    # Products, and what follows them.

    def result_type(self, x):
        """Of a product of x, with the argument that asks for it."""
        if not self.chance(0.5 if x.dtype[1:] == "8" else 0.15):
            return x.dtype, ""
        dtype = self.pick(["f32"] * 5 + ["f16", "bf16", "f64"] if x.dtype in FORMATS else ["i32"] * 4 + ["i64", "i16"])
        return dtype, f", dtype={dtype}"

    def multiply(self, x, columns):
        batch = [dim if self.chance(0.7) else () for dim in x.dims[:-2]] if self.chance(0.45) else []
        dims, (dtype, more) = [*batch, x.dims[-1], columns], self.result_type(x)
        if self.chance(0.12):
            left, order = "pqrstuik"[-len(x.dims) :], self.random.sample(range(len(dims)), len(dims))
            right = "".join((left[: len(batch)] + "kj")[axis] for axis in order)
            y = self.operand(x.dtype, [dims[axis] for axis in order], True)
            text = f'einsum("{left},{right}->{left[:-1]}j", {x}, {y}{more})'
        elif self.chance(0.12):  # the weights on the left
            y = self.operand(x.dtype, dims, True)
            text = f"swapaxes(matmul(swapaxes({y}, -1, -2), swapaxes({x}, -1, -2){more}), -1, -2)"
        else:
            text = f"matmul({x}, {self.operand(x.dtype, dims, True)}{more})"
        return self.contraction(text, dtype, [*x.dims[:-1], columns], x.dims[-1:])

    def contraction(self, text, dtype, dims, summed):
        self.work.append(dims + summed)
        return self.add(text, dtype, dims)

    def layer(self, x, columns):
        y = self.multiply(x, columns)
        if self.chance(0.15):
            gate = self.add(self.activation(y), y.dtype, y.dims)
            y = self.add(f"{gate} * {self.cast(self.multiply(x, columns), y.dtype)}", y.dtype, y.dims)
        y = self.finish(y, len(y.dims) - 1)
        if self.chance(0.15):
            self.layer(y, x.dims[-1] if self.chance(0.5) else self.size())
        elif self.chance(0.35):
            self.reduce_rows(y)
        elif self.chance(0.4):
            follow = self.pick([self.transpose, self.reshape, self.split_axis, self.scatter, self.store, self.store])
            follow(y, self.random.randrange(len(y.dims)))

    def finish(self, y, channels):
        """Perhaps a bias along the axis `channels`, an activation, a residual and a cast."""
        if self.chance(0.4):
            y = self.add(f"{y} + {self.along(y, channels)}", y.dtype, y.dims)
        if self.chance(0.4):
            y = self.add(self.activation(y), y.dtype, y.dims)
        if self.chance(0.25):
            earlier = [x for x in self.values if x.dims == y.dims and x is not y and x.dtype == y.dtype]
            other = self.pick(earlier) if earlier and self.chance(0.7) else self.operand(y.dtype, y.dims)
            y = self.add(f"{y} + {other}", y.dtype, y.dims)
        return self.cast(y, self.pick(TYPES)) if self.chance(0.1) else y

    def reduce_rows(self, y):
        last = len(y.dims) - 1
        if self.chance(0.7):
            self.pick([self.reduce, self.reduce, self.normalize])(y, last)
            return
        y = self.real(y)
        if self.chance(0.4):
            self.add(f"logsumexp({y}, axis={last})", y.dtype, y.dims[:-1])
            return
        scores = self.add(f"log_softmax({y}, axis={last})", y.dtype, y.dims)
        labels = self.indices(y.having(last, ()), y.dims[last])
        self.add(f"take_along_axis({scores}, {labels}, axis={last})", y.dtype, labels.dims)
