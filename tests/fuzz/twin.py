"""The builtins of the .cinn language in NumPy, with bounds on their errors. It shares no code with the compiler."""

import builtins
import functools
import math
import operator
import re

import numpy as np
from bounds import (
    FORMATS,
    STORAGE,
    Bounded,
    Unfit,
    chosen,
    contracted,
    converted,
    discrete,
    distance,
    doubted,
    mapped,
    maybe_zero,
    multiplied,
    near,
    rounded,
    settled,
    spread,
    summed,
)
from cases import NAME
from windows import Window

NAMES = {"true": True, "false": False, "inf": math.inf, "nan": math.nan} | {name: name for name in STORAGE}


def builtin(function):
    NAMES[function.__name__.rstrip("_")] = function
    return function


def alike(*operands):
    """A number takes the type of the tensor beside it. One of a narrow type may keep the precision of f32."""
    dtype = next(x.dtype for x in operands if isinstance(x, Bounded))
    return [x if isinstance(x, Bounded) else literal(x, dtype) for x in operands]


@builtin
def literal(number, dtype):
    if dtype in ("f16", "bf16"):
        return converted(rounded(float(number), "f32"), None, dtype, False)
    return Bounded(rounded(float(number), dtype) if dtype in FORMATS else number, dtype)


# Elementwise ops.


def erf(data):
    values, places = np.unique(data, return_inverse=True)
    return np.array([math.erf(value) for value in values])[places].reshape(np.shape(data))


def unary(name, function, ulps=0, doubt=lambda x: False, absolute=0):
    def apply(x):
        if x.dtype not in FORMATS:
            return discrete(function, x)
        count = ulps(x) if callable(ulps) else ulps
        return mapped(function, x, ulps=count, doubt=doubt(x), absolute=absolute * (x.dtype != "f64"))

    NAMES[name] = apply


for each in ("expm1", "log", "log1p", "tanh", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"):
    unary(each, getattr(np, each), 4)
for each in ("negative", "abs", "bitwise_invert", "floor", "ceil", "trunc", "round"):
    unary(each, getattr(np, each))
unary("sin", np.sin, 4, lambda x: x.slack > 0.5)
unary("cos", np.cos, 4, lambda x: x.slack > 0.5)
unary("tan", np.tan, 4, lambda x: 2 * x.slack > abs(np.cos(x.data)))
unary("exp", np.exp, lambda x: 3 + np.fmin(abs(x.data), 110) * (not Bounded.exact), absolute=1.7e-38)
unary("sqrt", np.sqrt, lambda _: 2 * (not Bounded.exact))
unary("rsqrt", lambda a: 1 / np.sqrt(a), 3, maybe_zero)
unary("erf", erf, 4, absolute=4e-7)
exp, log, rsqrt = NAMES["exp"], NAMES["log"], NAMES["rsqrt"]


def binary(name, method, on_floats, on_integers):
    def apply(a, b):
        a, b = alike(a, b)
        if np.broadcast(a.data, b.data).size > Bounded.most_elements:
            raise Unfit
        return on_floats(a, b) if a.dtype in FORMATS else discrete(on_integers, a, b)

    NAMES[name] = apply
    if method:
        setattr(Bounded, f"__{method}__", apply)
        setattr(Bounded, f"__r{method}__", lambda a, b: apply(b, a))


def comparison(method):
    function = getattr(operator, method)

    def apply(a, b):
        a, b = alike(a, b)
        return discrete(function, a, b, dtype="bool", doubt=near(a, b))

    setattr(Bounded, f"__{method}__", apply)


def plainly(function):
    return lambda a, b: mapped(function, a, b)


def remainder(function):
    def apply(a, b):
        jumps = spread(lambda p, q: np.floor(p / q), a, b)[1]
        return mapped(function, a, b, doubt=False if jumps is None else (jumps > 0) | maybe_zero(b))

    return apply


def power(a, b):
    if not b.shape and b.error is None and b.data == 3:  # two products, each of which may round
        cube, whole = a * a * a, mapped(np.power, a, b, ulps=6)
        return Bounded(cube.data, a.dtype, np.maximum(cube.slack, distance(cube.data, whole.data) + whole.slack))
    doubt = (maybe_zero(a) & ((a.slack > 0) | (b.data <= b.slack))) | ((a.data < 0) & (b.slack > 0))
    # NumPy takes a power of 0.5 as a root, which differs at -inf.
    return mapped(lambda p, q: np.where((p == -np.inf) & (q == 0.5), np.inf, np.power(p, q)), a, b, ulps=6, doubt=doubt)


def integer_power(a, b):
    result = np.power(a.astype(np.uint64), abs(b).astype(np.uint64)).astype(a.dtype)
    return np.where((b < 0) & (abs(a) != 1), 0, result)


for each, method in (("add", "add"), ("subtract", "sub"), ("multiply", "mul"), ("minimum", ""), ("maximum", "")):
    binary(each, method, plainly(getattr(np, each)), getattr(np, each))
for each, method in (("and", "and"), ("or", "or"), ("xor", "xor"), ("left_shift", "lshift"), ("right_shift", "rshift")):
    binary(f"bitwise_{each}", method, None, getattr(np, f"bitwise_{each}"))
for each in ("eq", "ne", "lt", "le", "gt", "ge"):
    comparison(each)
binary("divide", "truediv", lambda a, b: mapped(np.divide, a, b, ulps=2 * (not a.exact), doubt=maybe_zero(b)), None)
binary("floor_divide", "floordiv", None, np.floor_divide)
binary("trunc_divide", "", None, lambda a, b: (a - np.fmod(a, b)) // b)
binary("remainder", "mod", remainder(np.remainder), np.remainder)
binary("fmod", "", remainder(np.fmod), np.fmod)
binary("pow", "pow", power, integer_power)
binary("atan2", "", lambda a, b: mapped(np.atan2, a, b, ulps=4, doubt=maybe_zero(a) & (b.data <= b.slack)), None)
Bounded.__neg__, Bounded.__invert__ = NAMES["negative"], NAMES["bitwise_invert"]
Bounded.shape = property(lambda x: x.data.shape)


@builtin
def where(condition, a, b):
    a, b = alike(a, b)
    error = None if a.error is None and b.error is None else np.where(condition.data, a.slack, b.slack)
    return Bounded(np.where(condition.data, a.data, b.data), a.dtype, doubted(error, condition.unknown))


def saturated(data, dtype):
    limits = np.iinfo(STORAGE[dtype])
    whole = np.clip(np.nan_to_num(np.trunc(data)).astype(np.longdouble), limits.min, limits.max)
    return whole.astype(STORAGE[dtype])


@builtin
def cast(x, dtype):
    if dtype == "bool":
        return discrete(lambda a: a != 0, x, dtype=dtype, doubt=(x.slack > 0) & maybe_zero(x))
    if dtype in FORMATS and x.dtype in FORMATS:
        return converted(x.data, x.error, dtype)
    if dtype in FORMATS:
        return discrete(lambda a: rounded(a.astype(np.longdouble if a.itemsize == 8 else float), dtype), x, dtype=dtype)
    if x.dtype not in FORMATS:
        return discrete(lambda a: a.astype(STORAGE[dtype]), x, dtype=dtype)
    doubt = x.error is not None and operator.ne(*(saturated(end, dtype) for end in x.ends))
    return discrete(lambda a: saturated(a, dtype), x, dtype=dtype, doubt=doubt)


@builtin
def bitcast(x, dtype):
    doubt = x.dtype in FORMATS and (x.slack > 0) | (x.data == 0) | np.isnan(x.data)
    return discrete(lambda a: a.astype(STORAGE[x.dtype]).view(STORAGE[dtype]), x, dtype=dtype, doubt=doubt)


@builtin
def uniform(seed, shape):
    """Philox2x32-10."""
    low, mask = np.arange(math.prod(shape), dtype=np.uint64).reshape(shape), 0xFFFFFFFF
    high = seed >> 32
    for turn in range(10):
        product = low * 0xD256D193
        low, high = product >> 32 ^ high ^ (seed + turn * 0x9E3779B9) & mask, product & mask
    return Bounded((high >> 8) / 2**24, "f32")


# Reductions, scans and sorts.


def axes_of(x, axis):
    return tuple(range(x.data.ndim)) if axis is None else tuple(np.atleast_1d(axis).astype(int))


def length(x, axis):
    return math.prod(x.shape[k] for k in axes_of(x, axis))


def widened(x, dtype):
    dtype = dtype or (x.dtype if x.dtype in FORMATS else "u64" if x.dtype[0] == "u" else "i64")
    return x if dtype == x.dtype else cast(x, dtype)


def total(name, bounded, function):
    def reduce(x, axis=None, keepdims=False, dtype=None):
        axes = axes_of(x, axis)
        return bounded(widened(x, dtype), lambda a: function.reduce(a, axes, a.dtype, None, keepdims), length(x, axis))

    def scan(x, axis, dtype=None):
        return bounded(widened(x, dtype), lambda a: function.accumulate(a, axis, a.dtype), x.shape[axis])

    NAMES[name], NAMES[f"cumulative_{name}"] = reduce, scan


def extreme(name, lowest):
    def reduce(x, *others, axis=None, keepdims=False):
        if others:
            return getattr(builtins, name)(x, *others)  # of sizes
        if x.dtype in FORMATS or x.dtype == "bool":
            start = lowest if x.dtype == "bool" else math.inf if lowest else -math.inf
        else:
            start = getattr(np.iinfo(STORAGE[x.dtype]), "max" if lowest else "min")
        how = {"axis": axes_of(x, axis), "keepdims": keepdims}
        return chosen(lambda a: getattr(np, name)(a, initial=start, **how), x, lambda a: a.any(**how))

    def find(x, axis=None, keepdims=False):
        if not length(x, axis):
            raise Unfit
        how, doubt = {"axis": axis, "keepdims": keepdims}, False
        if x.error is not None:
            best = reduce(x, axis=axis, keepdims=True)
            rivals = near(x, best)
            doubt = x.unknown.any(**how) | (rivals.any(**how) & ((rivals | (x.data == best.data)).sum(**how) > 1))
        return Bounded(getattr(np, f"arg{name}")(x.data, **how), "i64", doubted(None, doubt))

    NAMES[name], NAMES[f"arg{name}"] = reduce, find


total("sum", summed, np.add)
total("prod", multiplied, np.multiply)
extreme("min", True)
extreme("max", False)
add_up, largest = NAMES["sum"], NAMES["max"]
NAMES["any"] = lambda x, **how: largest(cast(x, "bool"), **how)
NAMES["all"] = lambda x, **how: NAMES["min"](cast(x, "bool"), **how)


def order(data, axis, descending):
    if descending:
        data = -data if data.dtype.kind == "f" else ~data
    return np.argsort(data, axis, stable=True)


@builtin
def sort(x, axis, descending=False):
    def arrange(a):
        return np.take_along_axis(a, order(a, axis, descending), axis)

    return chosen(arrange, x, lambda a: a.any(axis, keepdims=True))


@builtin
def argsort(x, axis, descending=False):
    doubt = False
    if x.error is not None:
        room = 2.001 * x.error.max(axis, keepdims=True)
        gaps = np.diff(np.sort(x.data * 1.0, axis), axis=axis)
        doubt = (room == np.inf) | ((room > 0) & (gaps <= room).any(axis, keepdims=True))
    return Bounded(order(x.data, axis, descending), "i64", doubted(None, doubt))


# Products. NumPy's einsum calls no BLAS, which may skip a zero and wants threads and memory.


def as_weights(a, b):
    """A chain rounds its terms before it normalises them, and need not read what only hidden keys multiply."""
    bits, least, _ = FORMATS[a.dtype]
    rounding = np.where(np.isfinite(a.data), abs(a.data) * 2.0**-bits + 2.0 ** (least - bits), 0) * (bits < 23)
    skipped = ~np.isfinite(b.data) & (a.data == 0).any()
    error = doubted(a.slack + rounding, np.isnan(a.data) & Bounded.has_odd_values)
    return Bounded(a.data, a.dtype, error), Bounded(b.data, b.dtype, doubted(b.error, skipped))


def product(a, b, contract, depth, dtype):
    """The sums, in the type that they are held in."""
    if a.follows_product and a.dtype in FORMATS and not Bounded.exact:
        a, b = as_weights(a, b)
    if a.dtype not in FORMATS:
        a, b = cast(a, dtype), cast(b, dtype)
    elif dtype == "f64":
        a, b = (Bounded(x.data, dtype, x.error) for x in (a, b))
    return contracted(a, b, contract, depth)


def as_result(sums, dtype):
    return sums if sums.dtype == dtype else converted(sums.data, sums.error, dtype, Bounded.exact)


@builtin
def einsum(equation, a, b, dtype=None):
    """Where only labels that both operands have are summed."""
    left, _, result = re.split(",|->", equation.replace("...", ""))
    depth = math.prod(size for label, size in zip(left[::-1], a.shape[::-1], strict=False) if label not in result)

    def contract(x, y):
        # NumPy would take a broadcast factor out of the sum, and so miss an infinity times 0.
        return np.einsum(equation, x.copy(), y.copy())

    return as_result(product(a, b, contract, depth, dtype or a.dtype), dtype or a.dtype)


matmul = NAMES["matmul"] = functools.partial(einsum, "...ik,...kj->...ij")


# Convolutions. Each setting has an entry for each spatial axis.


def convolution(x, weight, bias, dtype, contract, depth, odd_channels):
    """`odd_channels` have a weight that is not finite, which the zeros around x may or may not meet."""
    dtype = dtype or x.dtype
    y, spatial = product(x, weight, contract, depth, dtype), (None,) * (x.data.ndim - 2)
    y = Bounded(y.data, y.dtype, doubted(y.error, odd_channels[(..., *spatial)]))
    if bias is None:
        return as_result(y, dtype)
    y = as_result(y, "f32" if dtype == "f16" else dtype)
    return as_result(y + Bounded(bias.data, y.dtype, bias.error)[(slice(None), *spatial)], dtype)


def not_finite(x):
    return ~np.isfinite(x.data) | x.unknown


@builtin
def conv(x, weight, bias=None, stride=None, padding=None, dilation=None, groups=1, dtype=None):
    window = Window(weight.shape[2:], stride, padding, dilation)
    if not groups:
        raise Unfit
    odd = not_finite(weight).any(tuple(range(1, weight.data.ndim))) & window.is_padded
    contract = functools.partial(window.convolve, groups=groups)
    return convolution(x, weight, bias, dtype, contract, math.prod(weight.shape[1:]), odd)


@builtin
def conv_transpose(x, weight, bias=None, *, stride, padding, output_padding, groups, dilation, dtype=None):
    window = Window(weight.shape[2:], stride, padding, dilation)
    if not groups:
        raise Unfit
    inputs, taps = weight.shape[0] // groups, math.prod(window.taps)
    odd = not_finite(weight).reshape(groups, inputs, weight.shape[1], taps).any((1, 3)).ravel()
    contract = functools.partial(window.convolve_transposed, extra=output_padding, groups=groups)
    return convolution(x, weight, bias, dtype, contract, inputs * taps, odd)


@builtin
def max_pool(x, taps, stride, padding, dilation, ceil_mode=False):
    window = Window(taps, stride, padding, dilation, ceil_mode)
    lowest = -math.inf if x.dtype in FORMATS else np.iinfo(STORAGE[x.dtype]).min
    return chosen(lambda a: window.reduce(np.maximum, a, lowest), x, lambda a: window.reduce(np.logical_or, a, False))


# Composites. Those of several steps work in f32 at least, and may be computed in another way, with other roundings.


def composite(function):
    def apply(x, *arguments, **named):
        wide = Bounded(x.data, "f64" if x.dtype == "f64" else "f32", x.error)
        exact, Bounded.exact = Bounded.exact, False
        result = function(wide, *arguments, **named)
        Bounded.exact = exact
        return settled(result.data, result.error, x.dtype, 1)

    NAMES[function.__name__] = apply
    return function


@composite
def mean(x, axis=None, keepdims=False):
    if not length(x, axis):
        return Bounded(add_up(x, axis, keepdims).data * math.nan, x.dtype)
    return add_up(x, axis, keepdims) / length(x, axis)


@composite
def var(x, axis=None, keepdims=False):
    apart = x - mean(x, axis, True)
    return mean(apart * apart, axis, keepdims)


@composite
def softmax(x, axis):
    weights = exp(x - largest(x, axis=axis, keepdims=True))
    return weights / add_up(weights, axis, True)


@composite
def log_softmax(x, axis):
    lowered = x - largest(x, axis=axis, keepdims=True)
    return lowered - log(add_up(exp(lowered), axis, True))


@composite
def logsumexp(x, axis):
    most = FORMATS[x.dtype][2]
    shift = NAMES["minimum"](NAMES["maximum"](largest(x, axis=axis, keepdims=True), -most), most)
    return moved(lambda a: a.squeeze(axis), log(add_up(exp(x - shift), axis, True)) + shift)


@composite
def avg_pool(x, taps, stride, padding, count_include_pad, ceil_mode=False):
    window = Window(taps, stride, padding, None, ceil_mode)
    counts = window.reduce(np.add, np.ones((1, 1, *x.shape[2:])), count_include_pad, beyond=0)
    return summed(x, lambda a: window.reduce(np.add, a, 0), math.prod(taps)) / Bounded(counts, x.dtype)


@composite
def layer_norm(x, axis, eps):
    return (x - mean(x, axis, True)) * rsqrt(var(x, axis, True) + eps)


@composite
def rms_norm(x, axis, eps):
    return x * rsqrt(mean(x * x, axis, True) + eps)


@composite
def gelu(x):
    return x * 0.5 * (1 + NAMES["erf"](x * 0.5**0.5))


NAMES["sigmoid"] = lambda x: 1 / (1 + exp(-x))
NAMES["silu"] = lambda x: x * (1 / (1 + exp(-x)))
NAMES["relu"] = lambda x: NAMES["maximum"](x, 0)
NAMES["clip"] = lambda x, low, high: NAMES["minimum"](NAMES["maximum"](x, low), high)
NAMES["isnan"] = lambda x: discrete(np.isnan, x, dtype="bool")


# Movement.


def moved(move, *parts):
    data = move(*(x.data for x in parts))
    known = all(x.error is None for x in parts)
    return Bounded(data, parts[0].dtype, None if known else move(*(x.slack for x in parts)))


def movement(name):
    NAMES[name] = lambda x, *arguments, **named: moved(lambda a: getattr(np, name)(a, *arguments, **named), x)


for each in ("reshape", "permute_dims", "broadcast_to", "squeeze", "flip", "roll", "tile", "repeat", "tril", "triu"):
    movement(each)
movement("swapaxes")
NAMES["concat"] = lambda parts, axis: moved(lambda *arrays: np.concatenate(arrays, axis), *parts)
NAMES["stack"] = lambda parts, axis: moved(lambda *arrays: np.stack(arrays, axis), *parts)
NAMES["break_graph"] = NAMES["unfused"] = lambda x: x
NAMES["arange"] = lambda count: Bounded(np.arange(count), "i64")
NAMES["dim"] = lambda size: Bounded(size, "i64")
NAMES |= {"u4": "u8", "i4": "i8"}  # only constants have these types
NAMES["constant"] = lambda values, dtype, shape: Bounded(np.reshape(values, shape), dtype)


@builtin
def pad(x, widths, mode="constant"):
    if mode != "constant" and not x.data.size:
        raise Unfit
    return moved(lambda a: np.pad(a, widths, mode), x)


def checked(index, size):
    """Unknown indices are refused too: a mask's would change a size."""
    if index.error is not None or (index.data.size and not -size <= int(index.data.min()) <= index.data.max() < size):
        raise Unfit
    return index.data.astype(np.int64)


def subscripts_of(x, subscripts):
    result, axis = [], 0
    for each in subscripts if isinstance(subscripts, tuple) else [subscripts]:
        if isinstance(each, Bounded):
            result.append(checked(each, 2) > 0 if each.dtype == "bool" else checked(each, x.shape[axis]))
        else:
            result.append(checked(Bounded(each, "i64"), x.shape[axis]) if isinstance(each, int) else each)
        axis += each is not None
    return tuple(result)


def subscript(x, subscripts):
    subscripts = subscripts_of(x, subscripts)
    return moved(lambda a: a[subscripts], x)


Bounded.__getitem__ = subscript
NAMES["take"] = lambda x, indices, axis: x[(slice(None),) * axis + (indices,)]
NAMES["gather"] = lambda x, indices: x[tuple(indices)]


@builtin
def take_along_axis(x, indices, axis):
    places = checked(indices, x.shape[axis])
    return moved(lambda a: np.take_along_axis(a, places, axis), x)


@builtin
def scatter(x, indices, values, mask=None, combine="replace"):
    places = np.ravel_multi_index([checked(i, n) % n for i, n in zip(indices, x.shape, strict=True)], x.shape)
    return put(x, places, alike(x, values)[1], mask, combine)


def put(x, places, values, mask, combine):
    """At positions in the flattened x."""
    keep = True if mask is None else checked(mask, 2) > 0
    places, data, error, keep = np.broadcast_arrays(places, values.data, values.slack, keep)
    places, size = places[keep], x.data.size
    terms = Bounded(np.append(x.data, data[keep]), x.dtype, np.append(x.slack, error[keep]))

    def gathering(function):
        def apply(array):
            result = array[:size].copy()
            function.at(result, places, array[size:])
            return result.reshape(x.shape)

        return apply

    counts = np.bincount(places, minlength=size).reshape(x.shape)
    if combine == "add":
        return summed(terms, gathering(np.add), counts, x.dtype)
    if combine == "mul":
        return multiplied(terms, gathering(np.multiply), counts, x.dtype)
    if combine != "replace":
        return chosen(gathering(np.minimum if combine == "min" else np.maximum), terms, gathering(np.logical_or))
    source = np.arange(size)
    source[places] = size + np.arange(len(places))
    result = moved(lambda a: a[source].reshape(x.shape), terms)
    return Bounded(result.data, x.dtype, doubted(result.error, counts > 1))  # any of them may win


def store(x, subscripts, values, mask=None):
    places = np.arange(x.data.size).reshape(x.shape)[subscripts_of(x, subscripts)]
    if mask is not None:
        mask = mask[(slice(None),) * mask.data.ndim + (None,) * (places.ndim - mask.data.ndim)]
    return put(x, places, alike(x, values)[1], mask, "replace")


def evaluate(case, call, arguments):
    """The outputs, then the final contents of the `inout` parameters."""
    Bounded.exact = bool(case.options.get("exact"))
    Bounded.has_odd_values = any(x.dtype.kind == "f" and not (abs(x) < 1e4).all() for x in map(np.asarray, arguments))
    names = NAMES | {"store": store, "s_": np.s_}
    names |= {each.name: Bounded(data, each.dtype) for each, data in zip(case.parameters, arguments, strict=True)}
    names |= call
    if not all(eval(fact, names) for fact in case.facts if not fact.startswith("static")):
        raise Unfit
    for statement in case.statements:
        if place := re.fullmatch(r"(\w+)(\[.*\])", statement.target):
            names[place[1]] = eval(f"store({place[1]}, s_{place[2]}, {statement.text.replace(' where ', ', ')})", names)
        else:
            names[statement.target] = eval(statement.text, names)
            reads = [names[name] for name in re.findall(NAME, statement.text)]
            if re.search("matmul|einsum", statement.text) or any(x.follows_product for x in reads):
                names[statement.target].follows_product = True
                if (
                    " * cast(" in statement.text and reads[-1].dtype == "bool"
                ):  # an infinity behind a mask may go unread
                    Bounded.has_odd_values |= bool(np.isinf(reads[0].data).any())
            is_scaled = re.match(r"\(?cast\([pv]\d.*\) \* ", statement.text) and reads[0].dtype in ("i8", "u8")
            if is_scaled and names[statement.target].dtype in FORMATS and not Bounded.exact:
                x = names[statement.target]  # a product may take an infinite scale out of its sum
                x.error = Bounded(x.data, x.dtype, doubted(x.error, ~np.isfinite(x.data))).error
    return [names[name] for name in case.outputs + [each.name for each in case.parameters if each.inout]]
