"""Random cases. A seed gives the same function on every device."""

import functools
import random
import re

from bounds import FORMATS, INTEGERS, STORAGE
from cases import SYMBOL, Case, Parameter, Statement, Value, listed, spell
from convolutions import Convolutions
from gradients import with_loss

FLOATS = ["f32"] * 8 + ["bf16"] * 3 + ["f16"] * 2 + ["f64"]
TYPES = FLOATS * 2 + INTEGERS + ["i32", "i64", "i8", "bool"]
TINY = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33]

# Each has {x} for its operand, and most keep it in the function's domain.
ON_FLOATS = [
    *(f"{name}({{x}})" for name in ("exp", "expm1", "tanh", "erf", "sin", "cos", "tan", "atan", "sinh", "cosh")),
    *(f"{name}({{x}})" for name in ("asinh", "floor", "ceil", "trunc", "round", "abs", "sqrt", "log", "isnan")),
    *(f"{name}({{x}})" for name in ("relu", "sigmoid", "silu", "gelu")),
    *(f"{name}(abs({{x}}) + 1)" for name in ("sqrt", "rsqrt", "log", "log1p", "acosh")),
    *(f"{name}({{x}} / 4)" for name in ("asin", "acos", "atanh", "round")),
    *(f"{{x}} ** {power}" for power in (2, 3, -1, 0.5, -0.5)),
    *["-{x}", "{x} * 0.5", "{x} + 1.5", "{x} * 0.1", "{x} / 3", "1 / sqrt({x} * {x} + 1)", "1 + erf({x})", "{x} % 2"],
]
ON_INTEGERS = ["-{x}", "abs({x})", "~{x}", "{x} * 3", "{x} + 100", "{x} // 3", "{x} % 4", "{x} >> 1", "{x} ** 2"]
ON_ALL_PAIRS = ["minimum({x}, {y})", "maximum({x}, {y})", "where({x} < {y}, {y}, {x})"]
ON_NUMBER_PAIRS = ["{x} + {y}", "{x} - {y}", "{x} * {y}"] * 5 + ["{x} % {y}", "fmod({x}, {y})", "{x} ** {y}"]
ON_FLOAT_PAIRS = ["{x} / {y}", "{x} / (abs({y}) + 1)", "atan2({x}, {y})", "{x} * {y} + {x}"]
ON_BIT_PAIRS = ["{x} & {y}", "{x} | {y}", "{x} ^ {y}"]
ON_INTEGER_PAIRS = ["{x} // {y}", "trunc_divide({x}, {y})", "{x} << {y}", "{x} >> {y}"]


def step(weight, rank=0):
    """Marks a way to extend a program from a value of at least that rank."""

    def mark(method):
        STEPS.append((method, weight, rank))
        return method

    return mark


STEPS = []


class Program(Convolutions):
    def __init__(self, seed, contracts):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.parameters, self.statements, self.values, self.counted = [], [], [], {}
        self.stretches = None  # the symbol that `e` either equals or broadcasts against
        self.ranges, self.work = {}, []
        if contracts:
            starts = [self.start_with_product] * 3 + [self.start_with_convolution] * 2 + [self.start_with_chain] * 2
            starts = starts * 3 + [self.start_with_blocks]
            self.pick(starts if contracts is True else [getattr(self, f"start_with_{contracts}")])()
        else:
            self.tensor(self.pick(TYPES), [self.size() for _ in range(self.pick([1, 2, 2, 2, 2, 3, 3, 4]))])
        # Each program leans to a few steps of its own, so that rare combinations come up.
        weights = [weight * self.pick([0.3, 1, 1, 4]) for _, weight, _ in STEPS]
        for _ in range(self.pick([0, 0, 0, 0, 1, 2] if contracts else [1, 2, 3, 3, 4, 4, 5, 6, 8, 12])):
            x = self.values[-1] if self.chance(0.75) else self.pick(self.values)
            method, _, rank = self.random.choices(STEPS, weights)[0]
            if rank <= len(x.dims) <= 5 and not x.dtype.startswith("f8"):
                method(self, x, self.random.randrange(len(x.dims)) if x.dims else None)

    def chance(self, probability):
        return self.random.random() < probability

    def size(self):
        return (self.pick("aabbcc" if self.chance(0.8) else ["2", "3", "4", "8", "16", "5", "64", "d"]),)

    def add(self, text, dtype, dims):
        self.values.append(Value(f"v{len(self.values)}", dtype, list(dims)))
        self.statements.append(Statement(self.values[-1].name, text, dtype + listed(dims)))
        return self.values[-1]

    def parameter(self, dtype, dims, **more):
        self.values.append(Value(f"p{len(self.values)}", dtype, list(dims)))
        is_scalar = not dims and not more and dtype in ("f32", "i32", "i64", "f64") and self.chance(0.7)
        self.parameters.append(Parameter(self.values[-1].name, dtype + listed(dims) * (not is_scalar), **more))
        return self.values[-1]

    def tensor(self, dtype, dims):
        count = spell(sum(dims, ()))
        if count.isdigit() and int(count) < 9 and dtype != "bool" and self.chance(0.5):
            numbers = [self.random.randrange(4) for _ in range(int(count))]
            return self.add(f"constant({numbers}, {dtype}, {listed(dims)})", dtype, dims)
        if "shape" in count or (self.values and self.chance(0.08)):
            return self.add(f"cast(reshape(arange({count}), {listed(dims)}) % 5, {dtype})", dtype, dims)
        if self.chance(0.03) and dtype in FORMATS:
            return self.cast(self.parameter(self.pick(["f8e4m3", "f8e5m2"]), dims), dtype)
        return self.parameter(dtype, dims)

    def cast(self, x, dtype):
        return x if x.dtype == dtype else self.add(f"cast({x}, {dtype})", dtype, x.dims)

    def real(self, x):
        return x if x.dtype in FORMATS else self.cast(x, "f32")

    def partner(self, x, dtype=None):
        """A value that broadcasts to x."""
        fitting = [
            y
            for y in self.values
            if len(y.dims) <= len(x.dims)
            and all(d in (e, ()) for d, e in zip(y.dims[::-1], x.dims[::-1], strict=False))
        ]
        if self.chance(0.45):
            return self.cast(self.pick(fitting), dtype or x.dtype)
        dims = [dim if self.chance(0.75) else () for dim in x.dims]
        return self.tensor(dtype or x.dtype, dims[self.pick([0, 0, 0, 1, 1, 9]) :])

    def indices(self, dims, into):
        """Of either sign, into an axis of the size `into`."""
        bound, count = spell(into), spell(sum(dims, ()))
        if "shape" in bound + count or self.chance(0.2):
            return self.add(f"reshape(arange({count}), {listed(dims)}) * {self.pick([1, 7])} % ({bound})", "i64", dims)
        if self.chance(0.15):
            return self.add(f"cast({self.parameter(self.pick(INTEGERS), dims)}, i64) % ({bound})", "i64", dims)
        return self.parameter(self.pick(["i64", "i64", "i32", "i32", *INTEGERS]), dims, below=bound)

    @step(14)
    def unary(self, x, _):
        texts = ON_FLOATS if x.dtype in FORMATS else ["~{x}"] if x.dtype == "bool" else ON_INTEGERS
        text = self.pick(texts).format(x=x)
        self.add(text, "bool" if "isnan" in text else x.dtype, x.dims)

    @step(14)
    def binary(self, x, _):
        texts = ON_ALL_PAIRS + (ON_FLOAT_PAIRS if x.dtype in FORMATS else ON_BIT_PAIRS)
        texts += ON_NUMBER_PAIRS * (x.dtype != "bool") + ON_INTEGER_PAIRS * 2 * (x.dtype in INTEGERS)
        left, right = self.random.sample([x, self.partner(x)], 2)
        self.add(self.pick(texts).format(x=left, y=right), x.dtype, x.dims)

    @step(3)
    def choose(self, x, _):
        test = self.add(f"{x} {self.pick(['==', '!=', '<', '<=', '>', '>='])} {self.partner(x)}", "bool", x.dims)
        other = "-inf" if x.dtype in FORMATS and self.chance(0.3) else self.partner(x)
        self.add(f"where({test}, {x}, {other})", x.dtype, x.dims)

    @step(5)
    def convert(self, x, _):
        if self.chance(0.15):
            narrow = self.pick(["f8e4m3", "f8e5m2"])
            self.add(f"cast(cast({x}, {narrow}), f32)", "f32", x.dims)
        elif self.chance(0.2) and x.dtype != "bool":
            dtype = self.pick([t for t in TYPES if t != "bool" and STORAGE[t].itemsize == STORAGE[x.dtype].itemsize])
            self.add(f"bitcast({x}, {dtype})", dtype, x.dims)
        else:
            dtype = self.pick(TYPES)
            self.add(f"cast({x}, {dtype})", dtype, x.dims)

    @step(1.5, rank=1)
    def use_size(self, x, axis):
        if x.dtype != "bool":
            dims, size = x.dims[axis : axis + 1] + [()] * (len(x.dims) - axis - 1), spell(x.dims[axis])
            y = self.pick([f"dim({size})", f"reshape(arange({size}), {listed(dims)})"])
            self.add(f"{x} {self.pick('+-*')} cast({y}, {x.dtype})", x.dtype, x.dims)

    @step(0.6, rank=1)
    def drop_out(self, x, _):
        if x.dtype in FORMATS:
            keep = f"uniform({self.random.randrange(1, 10**12)}, {listed(x.dims)}) < 0.75"
            self.add(f"where({keep}, {x}, 0)", x.dtype, x.dims)

    @step(16, rank=1)
    def reduce(self, x, axis):
        name = self.pick(["sum"] * 7 + ["max"] * 3 + ["min", "prod", "mean", "var", "argmax", "argmin", "any", "all"])
        axes = [k for k in range(len(x.dims)) if k == axis or (self.chance(0.25) and "arg" not in name)]
        if "arg" in name and self.chance(0.15):
            axes = list(range(len(x.dims)))
        x = self.real(x) if name in ("mean", "var") else x
        if name == "prod" and x.dtype in FORMATS and self.chance(0.6):
            x = self.add(f"cast({x} > 0, {x.dtype}) * 2 - 1", x.dtype, x.dims)
        keep = self.chance(0.6)
        dims = [() if k in axes else dim for k, dim in enumerate(x.dims) if keep or k not in axes]
        dtype, more = self.total_type(x) if name in ("sum", "prod") else (x.dtype, "")
        dtype = "i64" if "arg" in name else "bool" if name in ("any", "all") else dtype
        which = f", axis={axis if len(axes) == 1 else axes}" * (len(axes) < len(x.dims))
        y = self.add(f"{name}({x}{which}{', keepdims=true' * keep}{more})", dtype, dims)
        if keep and x.dtype != "bool" and self.chance(0.5):
            self.add(f"{x} {self.pick('+-*')} {self.cast(y, x.dtype)}", x.dtype, x.dims)

    def total_type(self, x):
        if x.dtype in INTEGERS and self.chance(0.4):
            return x.dtype, f", dtype={x.dtype}"
        return x.dtype if x.dtype in FORMATS else "u64" if x.dtype[0] == "u" else "i64", ""

    @step(4, rank=1)
    def normalize(self, x, axis):
        x, name = self.real(x), self.pick(["softmax", "softmax", "log_softmax", "layer_norm", "rms_norm"])
        axis = len(x.dims) - 1 if "norm" in name or self.chance(0.4) else axis
        self.add(f"{name}({x}, axis={axis}{', eps=0.25' * ('norm' in name)})", x.dtype, x.dims)

    @step(2.5, rank=1)
    def scan(self, x, axis):
        dtype, more = self.total_type(x)
        self.add(f"cumulative_{self.pick(['sum', 'sum', 'prod'])}({x}, axis={axis}{more})", dtype, x.dims)

    @step(1.2, rank=1)
    def sort(self, x, axis):
        name = self.pick(["sort", "argsort"])
        text = f"{name}({x}, axis={axis}{', descending=true' * self.chance(0.5)})"
        y = self.add(text, "i64" if name == "argsort" else x.dtype, x.dims)
        if self.chance(0.4):
            top = self.pick(["1", "5", "40", "c"])
            self.add(f"{y}[{':, ' * axis}:{top}]", y.dtype, y.having(axis, (f"min({spell(x.dims[axis])}, {top})",)))

    @step(2, rank=2)
    def product(self, x, _):
        self.multiply(self.real(x) if x.dtype == "bool" else x, self.size())

    @step(2, rank=3)
    def window(self, x, _):
        self.pick([self.convolve, self.pool])(self.real(x) if x.dtype == "bool" else x, always_fits=True)

    @step(8, rank=2)
    def transpose(self, x, _):
        order = list(range(len(x.dims)))
        while order == sorted(order):
            self.random.shuffle(order)
        self.add(f"permute_dims({x}, {order})", x.dtype, [x.dims[k] for k in order])

    @step(6)
    def reshape(self, x, _):
        factors = list(sum(x.dims, ()))
        if self.chance(0.3):
            self.random.shuffle(factors)
        cuts = sorted(self.random.randint(0, len(factors)) for _ in range(self.random.randint(0, 3)))
        dims = [tuple(factors[i:j]) for i, j in zip([0, *cuts], [*cuts, len(factors)], strict=True)]
        self.add(f"reshape({f'squeeze({x})' if self.chance(0.1) else x}, {listed(dims)})", x.dtype, dims)

    @step(2, rank=1)
    def split_axis(self, x, axis):
        n, width = spell(x.dims[axis]), self.pick(["2", "2", "3", "4", "8", "32"])
        parts = f"(({n}) // {width})"
        dims = [*x.dims[:axis], (parts,), (width,), *x.dims[axis + 1 :]]
        self.add(f"reshape({x}[{':, ' * axis}:{parts} * {width}], {listed(dims)})", x.dtype, dims)

    @step(2)
    def broadcast(self, x, _):
        dims = [self.size()] * self.chance(0.5) + [dim or self.size() for dim in x.dims]
        self.add(f"broadcast_to({x}, {listed(dims)})", x.dtype, dims)

    @step(1, rank=1)
    def broadcast_by_guard(self, x, axis):
        if re.fullmatch(SYMBOL, spell(x.dims[axis])) and not self.stretches and "shape" not in listed(x.dims):
            self.stretches = spell(x.dims[axis])
            y = self.parameter(x.dtype, x.having(axis, ("e",)))
            self.add(f"reshape(maximum({x}, {y}), {listed(x.dims)})", x.dtype, x.dims)

    def part(self, x, axis):
        """Subscripts that slice one axis, and the dims that they leave."""
        n, other = spell(x.dims[axis]), self.pick(["1", "1", "3", "8", "16", "a", "c"])
        text, length = self.pick(
            [
                ("::-1", x.dims[axis]),
                (f"{other}:", (f"max({n} - {other}, 0)",)),
                (f":{other}", (f"min({n}, {other})",)),
                (":-1", (f"max({n} - 1, 0)",)),
                ("-4:", (f"min({n}, 4)",)),
                (f":({n}) // 2", (f"(({n}) // 2)",)),
                (f"{n} - ({n}) // 2:", (f"(({n}) // 2)",)),
                ("::2", (f"(({n} + 1) // 2)",)),
                ("1::2", (f"(({n}) // 2)",)),
                ("::-3", (f"(({n} + 2) // 3)",)),
                (self.pick(["0", "-1"]), None),
            ]
        )
        return ":, " * axis + text, [dim for dim in x.having(axis, length) if dim is not None]

    @step(7, rank=1)
    def slice(self, x, axis):
        text, dims = self.part(x, axis)
        self.add(f"{x}[{text}]", x.dtype, dims)

    @step(5, rank=1)
    def concat(self, x, axis):
        parts = [x]
        for _ in range(self.pick([1, 1, 1, 2])):
            same = [y for y in self.values if y.dtype == x.dtype and y.having(axis, ()) == x.having(axis, ())]
            fresh = x.having(axis, self.pick([self.size(), ()]))
            parts.append(self.pick(same) if self.chance(0.5) else self.tensor(x.dtype, fresh))
        self.random.shuffle(parts)
        length = (f"({' + '.join(spell(y.dims[axis]) for y in parts)})",)
        self.add(f"concat([{', '.join(map(str, parts))}], axis={axis})", x.dtype, x.having(axis, length))

    @step(4, rank=1)
    def rearrange(self, x, axis):
        ends, dim = [self.pick([0, 1, 2, 8]), self.pick([0, 1, 3])], x.dims[axis]
        widths = [ends if k == axis else [0, 0] for k in range(len(x.dims))]
        mode = self.pick(["constant"] * 3 + ["edge", "wrap", "reflect"])
        twin = self.pick([y for y in self.values if (y.dtype, y.dims) == (x.dtype, x.dims)])
        choices = [(f'pad({x}, {widths}, mode="{mode}")', x.having(axis, (f"({spell(dim)} + {sum(ends)})",)))] * 3 + [
            (f"roll({x}, {self.pick([1, -3, 8, 'b'])}, axis={axis})", x.dims),
            (f"tile({x}, {[1 + (k == axis) for k in range(len(x.dims))]})", x.having(axis, ("2", *dim))),
            (f"repeat({x}, 3, axis={axis})", x.having(axis, (*dim, "3"))),
            (f"stack([{x}, {twin}], axis={axis + 1})", [*x.dims[: axis + 1], ("2",), *x.dims[axis + 1 :]]),
        ]
        if len(x.dims) > 1:
            choices.append((f"{self.pick(['tril', 'triu'])}({x}, k={self.pick([0, 1, -2])})", x.dims))
        text, dims = self.pick(choices)
        self.add(text, x.dtype, dims)

    @step(5, rank=1)
    def gather(self, x, axis):
        dims = [self.size() for _ in range(self.pick([1, 1, 1, 1, 2, 0]))]
        if self.chance(0.6):
            places = self.indices(dims, x.dims[axis])
            self.add(f"take({x}, {places}, axis={axis})", x.dtype, x.dims[:axis] + dims + x.dims[axis + 1 :])
        elif self.chance(0.6):
            places = self.indices(x.having(axis, self.pick([self.size(), ()])), x.dims[axis])
            self.add(f"take_along_axis({x}, {places}, axis={axis})", x.dtype, places.dims)
        else:
            self.add(f"gather({x}, [{', '.join(str(self.indices(dims, dim)) for dim in x.dims)}])", x.dtype, dims)

    @step(2.5, rank=1)
    def scatter(self, x, axis):
        dims, places = x.having(axis, self.size()), []
        for k, dim in enumerate(dims):
            along = [dim] + [()] * (len(dims) - k - 1)
            counted = f"reshape(arange({spell(dim)}), {listed(along)})"
            places.append(self.indices(self.pick([along, dims]), x.dims[k]) if k == axis else counted)
        shaped = Value("", x.dtype, dims)
        values = self.tensor(x.dtype, dims) if self.chance(0.5) else self.partner_of(shaped, x.dtype)
        mask = f", mask={self.partner_of(shaped, 'bool')}" if self.chance(0.3) else ""
        combine = self.pick(["replace", "min", "max"] + ["add", "add", "add", "mul"] * (x.dtype != "bool"))
        text = f'scatter({x}, [{", ".join(map(str, places))}], {values}{mask}, combine="{combine}")'
        self.add(text, x.dtype, x.dims)

    def partner_of(self, shaped, dtype):
        """As `partner`, for a shape that no value need have."""
        same = [y for y in self.values if y.dims == shaped.dims]
        return self.cast(self.pick(same), dtype) if same and self.chance(0.8) else self.tensor(dtype, shaped.dims)

    @step(4, rank=1)
    def store(self, x, axis):
        if "shape" in listed(x.dims):
            return
        given = [y for y in self.values if y.name[0] == "p" and y.dims == x.dims and not y.dtype.startswith("f8")]
        given = [y for y in given if not next(each.below for each in self.parameters if each.name == y.name)]
        target = self.pick(given) if given and self.chance(0.8) else self.parameter(x.dtype, x.dims)
        self.parameters = [
            Parameter(each.name, each.type, True) if each.name == target.name else each for each in self.parameters
        ]
        x, mask = self.cast(x, target.dtype), ""
        if self.chance(0.35):
            place, value = "...", x
            mask = f" where {self.partner_of(x, 'bool')}" if self.chance(0.2) else ""
        elif self.chance(0.6):
            place, dims = self.part(x, axis)
            others = [text for text, its in (self.part(x, axis) for _ in range(8)) if its == dims]
            value = f"{x}[{self.pick([place, *others])}]"
        else:
            places = self.indices([self.size()], x.dims[axis])
            place = f"{':, ' * axis}{places}"
            shaped = Value("", x.dtype, x.having(axis, places.dims[0]))
            value = f"{x}[{place}]" if self.chance(0.4) else self.partner_of(shaped, x.dtype)
            mask = f" where {self.partner_of(places, 'bool')}" if axis == 0 and self.chance(0.4) else ""
        self.statements.append(Statement(f"{target}[{place}]", f"{value}{mask}"))
        if self.chance(0.5):
            self.unary(target, axis)

    @step(0.7, rank=1)
    def filter(self, x, axis):
        mask = self.tensor("bool", [x.dims[axis]])
        size = f"v{len(self.values)}.shape[{axis}]"
        self.counted[size] = spell(x.dims[axis])
        self.add(f"{x}[{':, ' * axis}{mask}]", x.dtype, x.having(axis, (size,)))

    @step(1)
    def separate(self, x, _):
        self.add(self.pick([f"break_graph({x})", f"unfused(maximum({x}, {self.partner(x)}))"]), x.dtype, x.dims)

    def outputs(self):
        read = set(re.findall(r"\w+", " ".join(each.text + each.target * (not each.type) for each in self.statements)))
        names = [x.name for x in self.values if (x.name not in read and x.name[0] == "v") or self.chance(0.06)]
        if self.chance(0.03):
            x = self.values[-1]
            names.append(self.add(f"cast({x}, {self.pick(['f8e4m3', 'f8e5m2'])})", "f8", x.dims).name)
            self.statements[-1] = Statement(names[-1], self.statements[-1].text)
        return names if names or any(each.inout for each in self.parameters) else [self.values[-1].name]

    def facts(self):
        symbol = self.pick("abc")
        return [self.pick([f"{symbol} % 8 == 0", f"{symbol} <= 40", f"{symbol} >= 1", f"static({symbol})"])]

    def most(self, shapes):
        """An expression for the most elements in any of the shapes, were no size 0."""
        products = {" * ".join(f"({factor} or 1)" for factor in sum(dims, ())) or "1" for dims in shapes}
        text = f"max(1, 1, {', '.join(products)})"
        for size, bound in reversed(self.counted.items()):
            text = text.replace(size, f"({bound})")
        return compile(text, "sizes", "eval")

    @functools.cached_property
    def largest(self):
        return self.most(x.dims for x in self.values)

    @functools.cached_property
    def most_work(self):
        return self.most(self.work)

    def sizes_for_tiles(self, symbols, most_elements, facts):
        """From each symbol's own range, halved until the products are quick."""
        sizes = dict.fromkeys("abcde", 1) | {symbol: self.pick(self.ranges.get(symbol, TINY)) for symbol in symbols}
        work, room = self.most_work, most_elements // self.pick([1, 8, 8])
        while large := [symbol for symbol in symbols if sizes[symbol] > 3]:
            if eval(work, dict(sizes)) <= 5 * room and eval(self.largest, dict(sizes)) <= min(room, 300_000):
                break
            sizes[self.pick(large)] //= 2
        return {symbol: size + -size % 8 * (f"{symbol} % 8 == 0" in facts) for symbol, size in sizes.items()}

    def sizes_for_vectors(self, symbols, most_elements, facts):
        """At and around powers of two, where vectors end and the schedules' classes meet."""
        limits = [3_000] * 30 + [30_000] * 14 + [300_000] * 5 + [most_elements] * self.chance(0.12)
        limit, sizes = min(self.pick(limits), most_elements), dict.fromkeys("abcde", 1)
        symbols = self.random.sample(symbols, len(symbols))
        is_long = limit > 3_000 and self.chance(0.5)  # the first symbol takes all the room that tiny others leave
        for turn, symbol in enumerate(symbols * 2):
            power = 2 ** self.random.randint(limit.bit_length() - 1 if is_long else 5, limit.bit_length() - 1)
            beside = self.pick([0, 0, 0, 1, -1, 8, -8, self.random.randrange(power)])
            size = self.pick(TINY) if turn < len(symbols) else power * self.pick([2, 2, 2, 3]) // 2 + beside
            if turn >= len(symbols) and self.chance(0.5 if limit <= 3_000 else 0.1):
                continue
            multiple = 8 if f"{symbol} % 8 == 0" in facts or self.chance(0.1) else 1
            while size > 1 and eval(self.largest, sizes | {symbol: size}) > limit:
                size = (size - beside) // 2 + beside if size > 64 and abs(beside) <= 8 else size // 2
            sizes[symbol] = -(-size // multiple) * multiple
        return sizes

    def call(self, symbols, most_elements, facts):
        """None where the products would take too long."""
        sizes = (self.sizes_for_tiles if self.ranges else self.sizes_for_vectors)(symbols, most_elements, facts)
        if symbols and self.chance(0.1):
            sizes[self.pick(symbols)] = self.pick([0, 0, 1])
        sizes["e"] = self.pick([1, sizes.get(self.stretches, 1)])
        if eval(self.most_work, dict(sizes)) > 6 * most_elements:
            return None
        views = self.pick([{}] * 6 + [{"views": "offset"}] * 2 + [{"views": "rows"}, {"views": "any"}])
        return sizes | {"data": self.random.randrange(10**6)} | views


def options_for(seed, device):
    chance = random.Random(f"options {seed}")
    drawn = {
        "exact": chance.random() < 0.25 and 1,
        "batch_invariant": chance.random() < 0.1 and 1,
        "rung": chance.choice([None] * 17 + ["static", "static", "unfused"]),
        "built": chance.random() < 0.004 and 1,
        "threads": device == "cpu" and chance.choice([None, 3]),
        "cpu": device == "cpu" and chance.choice([None, None, "x86-64-v4", "x86-64-v3", "x86-64-v3", "x86-64"]),
        "arch": device == "sim" and chance.choice([None] * 3 + ["sm_75", "sm_80", "sm_100"]),
        "own_products": device == "sim" and chance.random() < 0.7 and 1,
        "large_tiles": device == "sim" and chance.random() < 0.5 and 1,
        "block": chance.choice([None] * 18 + ["loop", "branch"]),
        "gradient": chance.random() < 0.15 and 1,
    }
    return {"device": device} | {key: value for key, value in drawn.items() if value}


def generate(seed, device, contracts, suits, calls=2):
    """`suits` tells whether a case's one call is valid. A program for which none is found gives way to another.

    With `contracts` the program is built around a product or a convolution, as one in eight are anyway. It may
    name the kind: "product", "blocks", "convolution" or "chain".
    """
    for attempt in range(100):
        program = Program(f"{seed} {attempt}", contracts or seed % 8 == 7)
        options, outputs = options_for(seed, device), program.outputs()
        facts = program.facts() if program.chance(0.15) else []
        case = Case(program.parameters, program.statements, outputs, facts, options).pruned()
        if options.get("built") and re.search(r"squeeze|shape\[|static|\be\b", case.function()):
            continue  # a library has one plan
        if options.get("built"):
            options.pop("rung", None)
        if not (with_loss(case) and any(each.dtype in FORMATS for each in case.parameters)):
            options.pop("gradient", None)
        if not outputs or any(each.inout for each in case.parameters) or "static" in case.function():
            options.pop("block", None)
        symbols = sorted(set(re.findall(SYMBOL, case.function())))
        for _ in range(calls + 4):
            call = program.call(
                [name for name in symbols if name != "e"], 4_500_000 if device == "cpu" else 300_000, facts
            )
            call = call and {key: value for key, value in call.items() if len(key) > 1 or key in symbols}
            if call and len(case.calls) < calls and suits(case, call):
                case.calls.append(call)
        if len(case.calls) == calls:
            return case
    raise AssertionError(f"seed {seed} gives no valid call")
