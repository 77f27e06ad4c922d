"""The part of a random program that chains products, as attention does, with any scores, masks and weights."""

from cases import listed, spell
from contractions import BATCHES, ROWS, Contractions

KEYS = [0, 1, 2, 5, 8, 16, 17, 33, 63, 64, 65, 100, 144, 145, 200, 300, 600, 1200]
WIDTHS = [0, 1, 3, 8, 8, 16, 16, 20, 24, 32, 40, 64, 64, 72, 128, 136, 264]
# Of the scores {x}, the query's place {i} and the key's {j}.
ON_SCORES = ["{x} * 0.125", "{x} / 4", "tanh({x} / 8) * 8", "-{x}", "{x} * -0.25 + 1", "minimum({x}, 2)", "abs({x})"]
ON_SCORES += [
    "{x} - cast(abs({i} - {j}), {type}) * 0.0625",
    "{x} * cast({j} % 3, {type})",
    "{x} / cast({i} + 1, {type})",
]
MASKS = ["{j} <= {i}", "{j} <= {i} + {shift}", "{j} > {i}", "{i} - {j} < {n}", "abs({i} - {j}) <= {n}", "{j} < {n}"]
MASKS += ["{j} >= {n}", "{i} // {n} == {j} // {n}", "({i} - {j}) % {n} == 0", "{i} >= {n}", "2 * {j} + {n} < 3 * {i}"]
MASKS += ["{j} != {i}", "{j} % {n} < 3", "maximum({i}, {n}) >= {j}"]
WITHOUT_PEAK = ["relu({x})", "sigmoid({x})", "{x} * {x}", "silu({x})", "{x} * 0.5"]


class Chains(Contractions):
    def start_with_chain(self):
        dtype = self.pick(["f32", "f32", "bf16", "f16"])
        self.is_aligned = False
        batch = [self.extent("d", BATCHES, 0.6) for _ in range(self.pick([0, 1, 1, 2]))]
        rows = self.extent("a", ROWS, 0.1)
        keys = rows if self.chance(0.2) else self.extent("b", KEYS, 0.1)
        width = self.extent("c", WIDTHS, 0.6)
        shared = [dim if self.chance(0.75) else () for dim in batch]

        def matrix(batch, lines, width):
            return self.operand(dtype, [*batch, lines, width], levels=self.pick([0, 0, 1]))

        def product():
            q, k = matrix(batch, rows, width), matrix(shared, keys, width)
            text = f"matmul({q}, swapaxes({k}, -1, -2){', dtype=f32' * is_wide})"
            return self.contraction(text, "f32" if is_wide else dtype, [*batch, rows, keys], [width])

        is_wide = self.chance(0.7)
        x = product()
        self.places = {
            "i": self.add(f"reshape(arange({spell(rows)}), {listed([rows, ()])})", "i64", [rows, ()]),
            "j": self.add(f"arange({spell(keys)})", "i64", [keys]),
            "shift": f"({spell(keys)} - {spell(rows)})",
        }
        for _ in range(self.pick([0, 1, 2, 2, 3])):
            x = self.pick([self.on_scores, self.on_scores, self.biased, self.masked, self.masked])(x)
        x = self.pick([self.normalised] * 5 + [self.with_sink, self.by_hand, self.unnormalised])(x)
        if self.chance(0.25):
            x = self.like(self.pick(["where({m}, {x}, 0)", "{x} * cast({m}, {type})"]), x, m=self.mask(x))
        if self.chance(0.1):
            x = self.like("{x} * ({y} - 1)", x, y=product())
        x, columns = self.cast(x, dtype), width if self.chance(0.7) else (str(self.pick(WIDTHS[2:])),)
        if self.chance(0.1):
            x = self.add(f"swapaxes({x}, -1, -2)", dtype, [*batch, keys, rows])
        v = matrix(shared, x.dims[-1], columns)
        y = self.contraction(f"matmul({x}, {v})", dtype, [*x.dims[:-1], columns], x.dims[-1:])
        self.finish(y, len(y.dims) - 1)

    def like(self, text, x, **more):
        return self.add(text.format(x=x, type=x.dtype, last=len(x.dims) - 1, **self.places, **more), x.dtype, x.dims)

    def on_scores(self, x):
        return self.like(self.pick(ON_SCORES), x)

    def some_axes(self, x):
        return [dim if self.chance(0.6) else () for dim in x.dims]

    def biased(self, x):
        return self.like("{x} + {y}", x, y=self.parameter(x.dtype, self.some_axes(x)))

    def mask(self, x):
        if self.chance(0.25):
            return f"(({self.mask(x)}) {self.pick('&&|')} ({self.mask(x)}))"
        if self.chance(0.15):
            return self.parameter("bool", self.some_axes(x))
        if self.chance(0.15):  # lengths
            lengths = self.parameter("i64", [*self.some_axes(x)[:-1], ()], below=f"{spell(x.dims[-1])} + 1")
            return f"({self.places['j']} < {lengths})"
        return f"({self.pick(MASKS).format(n=self.pick([1, 2, 7, 16, 50, 150]), **self.places)})"

    def masked(self, x):
        lowest = self.pick(["-inf"] * 3 + ["-60000.0", "-20.0"] + ["-3.4028234e38", "-1e9"] * (x.dtype == "f32"))
        forms = ["where({m}, {x}, {low})"] * 2 + ["where(~{m}, {low}, {x})", "{x} + where({m}, {zero}, {low})"]
        return self.like(
            self.pick(forms), x, m=self.mask(x), low=lowest, zero=f"cast({self.places['j']} * 0, {x.dtype})"
        )

    def normalised(self, x):
        if self.chance(0.15):
            self.add(f"logsumexp({x}, axis={len(x.dims) - 1})", x.dtype, x.dims[:-1])
        x = self.like("softmax({x}, axis={last})", x)
        return self.like("where(isnan({x}), 0, {x})", x) if self.chance(0.15) else x

    def with_sink(self, x):
        last, sink = len(x.dims) - 1, self.parameter(x.dtype, x.having(len(x.dims) - 1, ()))
        parts, kept = self.pick([(f"{x}, {sink}", ":-1"), (f"{sink}, {x}", "1:")])
        return self.add(f"softmax(concat([{parts}], axis={last}), axis={last})[{':, ' * last}{kept}]", x.dtype, x.dims)

    def by_hand(self, x):
        x = self.like(self.pick(["exp({x} - max({x}, axis={last}, keepdims=true))", *WITHOUT_PEAK[:3]]), x)
        return self.like("{x} / (sum({x}, axis={last}, keepdims=true) + {more})", x, more=self.pick([0, 1, 0.001]))

    def unnormalised(self, x):
        return self.like(self.pick(WITHOUT_PEAK), x)
