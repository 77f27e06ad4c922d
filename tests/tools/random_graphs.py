"""Random programs over symbolic dims, each with a NumPy twin.

Inputs are small whole numbers, so most values are exact in every float type and any order of summation. Only those
reach a discontinuous op, and so one tolerance serves all.
"""

import math
import random
from dataclasses import dataclass, field

import numpy as np
from support import BF16, narrow

SYMBOLS = "abc"
SMALL = [0, 1, 1, 2, 3, 4, 5, 7, 8, 8, 16, 17, 24, 33]
LARGE = [40, 64, 65, 127, 200, 256, 513, 1024, 1031, 2056, 4099, 16392, 20001, 33000]
MOST_ELEMENTS = 300_000


@dataclass
class Value:
    """`dims` has a tuple of factors for each axis. `bound` limits an exact value's size; it is None for others."""

    text: str
    dims: list
    bound: float | None
    compute: object
    uses: list = field(default_factory=list)
    name: str = ""


def spell(dim):
    return " * ".join(dim) or "1"


def size_of(dim, sizes):
    return eval(spell(dim), {}, dict(sizes))


def listed(dims):
    return "[" + ", ".join(map(spell, dims)) + "]"


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def mean(x, axis):
    return x.sum(axis, keepdims=True) / math.prod(x.shape[k] for k in axis)


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.parameters, self.values = [], []
        self.dtype = self.random.choice(["f32", "bf16", "bf16", "f16", "i8", "i32", "f64"])
        dims = [
            (self.random.choice([*SYMBOLS, *SYMBOLS, "3", "8"]),)
            for _ in range(self.random.choice([1, 2, 2, 2, 3, 3, 4]))
        ]
        self.tensor(dims)
        steps = [method for name, method in vars(Program).items() if name.startswith("step_")]
        for _ in range(self.random.randint(2, 9)):
            x = self.values[-1] if self.random.random() < 0.7 else self.random.choice(self.values)
            self.random.choice(steps)(self, x, self.random.randrange(len(x.dims)) if x.dims else None)
        used = {id(source) for value in self.values for source in value.uses}
        self.outputs = [value for value in self.values if id(value) not in used or self.random.random() < 0.1]

    def add(self, text, dims, bound, compute, *uses):
        value = Value(
            text.format(*(source.name for source in uses)),
            list(dims),
            bound,
            compute,
            list(uses),
            f"v{len(self.values)}",
        )
        self.values.append(value)
        return value

    def parameter(self, dtype, dims):
        self.parameters.append((dtype, dims))
        return len(self.parameters) - 1

    def tensor(self, dims):
        """A new input, or where the signature could not determine its sizes, a pattern."""
        if all(len(dim) <= 1 and spell(dim).isalnum() for dim in dims):
            k = self.parameter(self.dtype, dims)
            return self.add(f"cast(p{k}, f32)", dims, 3, lambda s: s["inputs"][k])
        text = f"cast(reshape(arange({spell(sum(dims, ()))}), {listed(dims)}) % 5, f32)"
        return self.add(
            text, dims, 4, lambda s: np.arange(size_of(sum(dims, ()), s)).reshape([size_of(d, s) for d in dims]) % 5.0
        )

    def partner(self, x):
        fitting = [
            v
            for v in self.values
            if len(v.dims) == len(x.dims) and all(d in (e, ()) for d, e in zip(v.dims, x.dims, strict=True))
        ]
        if self.random.random() < 0.5:
            return self.random.choice(fitting)
        return self.tensor([dim if self.random.random() < 0.7 else () for dim in x.dims])

    def step_arithmetic(self, x, _):
        y = self.partner(x)
        op, compute = self.random.choice([("+", np.add), ("-", np.subtract), ("*", np.multiply)])
        bound = x.bound and y.bound and (x.bound * y.bound if op == "*" else x.bound + y.bound)
        self.add(
            f"{{}} {op} {{}}", x.dims, bound if bound and bound <= 256 else None, lambda _, a, b: compute(a, b), x, y
        )

    def step_smooth(self, x, _):
        text, compute = self.random.choice(
            [
                ("tanh({} / 4)", lambda a: np.tanh(a / 4)),
                ("sigmoid({})", lambda a: 1 / (1 + np.exp(-a))),
                ("{0} / sqrt({0} * {0} + 1)", lambda a: a / np.sqrt(a * a + 1)),
                ("gelu({})", lambda a: a * (1 + np.vectorize(math.erf, otypes="d")(a / 2**0.5)) / 2),
            ]
        )
        self.add(text, x.dims, None, lambda _, a: compute(a), x)

    def step_choose(self, x, _):
        y = self.partner(x)
        if x.bound and y.bound:
            self.add(
                "where({0} < {1}, {1}, -{0})",
                x.dims,
                max(x.bound, y.bound),
                lambda _, a, b: np.where(a < b, b, -a),
                x,
                y,
            )

    def step_reduce(self, x, axis):
        axes = tuple(k for k in range(len(x.dims)) if k == axis or self.random.random() < 0.25)
        keep = self.random.random() < 0.7
        dims = [() if k in axes else dim for k, dim in enumerate(x.dims) if keep or k not in axes]
        if axes and self.random.random() < 0.5:
            y = self.add(
                f"sum({{}}, axis={list(axes)}, keepdims={str(keep).lower()})",
                dims,
                None,
                lambda _, a: a.sum(axes, keepdims=keep),
                x,
            )
        elif axes:
            text = f"maximum(max({{}}, axis={list(axes)}, keepdims={str(keep).lower()}), -2)"
            y = self.add(text, dims, x.bound, lambda _, a: a.max(axes, keepdims=keep, initial=-2), x)
        if axes and keep and self.random.random() < 0.6:
            self.add("{} - tanh({})", x.dims, None, lambda _, a, b: a - np.tanh(b), x, y)

    def step_normalise(self, x, axis):
        if axis is None:
            return
        if self.random.random() < 0.5 and x.bound:
            self.add(f"softmax({{}}, axis={axis})", x.dims, None, lambda _, a: softmax(a, axis), x)
            return
        y = self.add(
            f"{{0}} - mean({{0}}, axis={axis}, keepdims=true)", x.dims, None, lambda _, a: a - mean(a, (axis,)), x
        )
        text = f"{{0}} * rsqrt(mean({{0}} * {{0}}, axis={axis}, keepdims=true) + 1)"
        self.add(text, x.dims, None, lambda _, a: a / np.sqrt(mean(a * a, (axis,)) + 1), y)

    def step_argmax(self, x, axis):
        if axis is not None and x.bound:
            widths = [(0, int(k == axis)) for k in range(len(x.dims))]
            text = f"cast(argmax(pad({{}}, {[list(w) for w in widths]}), axis={axis}, keepdims=true) % 7, f32)"
            dims = [() if k == axis else dim for k, dim in enumerate(x.dims)]
            self.add(text, dims, 6, lambda _, a: np.pad(a, widths).argmax(axis, keepdims=True) % 7.0, x)

    def step_scan(self, x, axis):
        if axis is not None and x.bound:
            self.add(f"cumulative_sum({{}}, axis={axis}) % 5", x.dims, 5, lambda _, a: a.cumsum(axis) % 5, x)

    def step_sort(self, x, axis):
        if axis is not None and x.bound and self.random.random() < 0.4:
            self.add(f"sort({{}}, axis={axis})", x.dims, x.bound, lambda _, a: np.sort(a, axis), x)

    def step_transpose(self, x, _):
        order = self.random.sample(range(len(x.dims)), len(x.dims))
        self.add(
            f"permute_dims({{}}, {order})", [x.dims[k] for k in order], x.bound, lambda _, a: a.transpose(order), x
        )

    def step_reshape(self, x, _):
        factors = list(sum(x.dims, ()))
        if self.random.random() < 0.3:
            self.random.shuffle(factors)
        cuts = sorted(self.random.randint(0, len(factors)) for _ in range(self.random.randint(0, 3)))
        dims = [tuple(factors[i:j]) for i, j in zip([0, *cuts], [*cuts, len(factors)], strict=True)]
        self.add(
            f"reshape({{}}, {listed(dims)})", dims, x.bound, lambda s, a: a.reshape([size_of(d, s) for d in dims]), x
        )

    def step_slice(self, x, axis):
        if axis is None:
            return
        n = spell(x.dims[axis])
        text, part, length = self.random.choice(
            [
                ("::-1", slice(None, None, -1), x.dims[axis]),
                ("1:", slice(1, None), (f"max({n} - 1, 0)",)),
                ("8:", slice(8, None), (f"max({n} - 8, 0)",)),
                (":16", slice(16), (f"min({n}, 16)",)),
                ("::2", slice(None, None, 2), (f"(({n} + 1) // 2)",)),
            ]
        )
        dims = [length if k == axis else dim for k, dim in enumerate(x.dims)]
        self.add(f"{{}}[{':, ' * axis}{text}]", dims, x.bound, lambda _, a: a[(slice(None),) * axis + (part,)], x)

    def step_concat(self, x, axis):
        if axis is None:
            return
        length = (self.random.choice([*self.symbols(), "1", "8"]),)
        y = (
            x
            if self.random.random() < 0.3
            else self.tensor([length if k == axis else dim for k, dim in enumerate(x.dims)])
        )
        dims = [(f"({spell(dim)} + {spell(y.dims[k])})",) if k == axis else dim for k, dim in enumerate(x.dims)]
        parts = self.random.sample([x, y], 2)
        self.add(
            f"concat([{{}}, -{{}}], axis={axis})",
            dims,
            x.bound and y.bound and max(x.bound, y.bound),
            lambda _, a, b: np.concatenate([a, -b], axis),
            *parts,
        )

    def places(self, x, axis):
        """Indices of either sign into `axis` of x padded by one, so that it is never empty."""
        count = (self.random.choice([*self.symbols(), "5"]),)
        k, n = self.parameter("i64", [count]), x.dims[axis]
        return (
            count,
            f"(p{k} * 7 % ({spell(n)} + 1) - p{k} % 2 * ({spell(n)} + 1))",
            lambda s: (s["inputs"][k].astype(int) * 7) % (size_of(n, s) + 1),
        )

    def step_gather(self, x, axis):
        if axis is None:
            return
        count, text, places = self.places(x, axis)
        widths = [(0, int(k == axis)) for k in range(len(x.dims))]
        dims = [count if k == axis else dim for k, dim in enumerate(x.dims)]
        self.add(
            f"take(pad({{}}, {[list(w) for w in widths]}), {text}, axis={axis})",
            dims,
            x.bound,
            lambda s, a: np.pad(a, widths).take(places(s), axis),
            x,
        )

    def step_scatter(self, x, _):
        if len(x.dims) != 1 or not x.bound:
            return
        _, text, places = self.places(x, 0)

        def added(sizes, a):
            result = np.pad(a, (0, 1))
            np.add.at(result, places(sizes), 1)
            return result % 5

        self.add(
            f'scatter(pad({{}}, [[0, 1]]), [{text}], 1.0, combine="add") % 5',
            [(f"({spell(x.dims[0])} + 1)",)],
            5,
            added,
            x,
        )

    def symbols(self):
        return sorted({spell(dim) for _, dims in self.parameters for dim in dims} & set(SYMBOLS))

    def result_type(self, value):
        return self.dtype if value.bound and self.dtype in ("bf16", "f16", "i32") else "f32"

    def text(self, outputs):
        needed = {id(value) for value in outputs}
        for value in reversed(self.values):
            needed |= {id(source) for source in value.uses if id(value) in needed}
        signature = ", ".join(f"p{k}: {dtype}{listed(dims)}" for k, (dtype, dims) in enumerate(self.parameters))
        lines = [f"  {value.name} = {value.text}\n" for value in self.values if id(value) in needed]
        results = ", ".join(f"cast({value.name}, {self.result_type(value)})" for value in outputs)
        return f"fn main({signature}) {{\n{''.join(lines)}  return {results}\n}}\n"

    def call(self):
        """Inputs at awkward sizes, and every value that they give."""
        for attempt in range(1000):
            sizes = {
                name: self.random.choice(
                    LARGE if self.random.random() < 0.4 - attempt / 100 else SMALL[: 14 - attempt // 100]
                )
                for name in SYMBOLS
            }
            if max(size_of(sum(value.dims, ()), sizes) for value in self.values) <= MOST_ELEMENTS:
                break
        generator = np.random.default_rng(self.random.getrandbits(32))
        types = {
            "f32": np.float32,
            "f16": np.float16,
            "bf16": BF16,
            "f64": np.float64,
            "i8": np.int8,
            "i32": np.int32,
            "i64": np.int64,
        }
        numbers = [
            generator.integers(-3, 4, [size_of(dim, sizes) for dim in dims]) * 1.0 for _, dims in self.parameters
        ]
        results = {}
        with np.errstate(all="ignore"):
            for value in self.values:
                results[value.name] = np.asarray(
                    value.compute(sizes | {"inputs": numbers}, *(results[source.name] for source in value.uses))
                )
        return [
            narrow(np.asarray(array), np.dtype(types[dtype]))
            for array, (dtype, _) in zip(numbers, self.parameters, strict=True)
        ], results
