"""Arithmetic on values with a bound on each element's error: what any correct implementation may give.

A bound of 0 demands the very value, and an infinite one allows anything, as after comparing two numbers that are closer
than their errors. The sign of a zero is never relied on.
"""

import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np

# Bits after the point, the least normal exponent, and the largest value.
FORMATS = {
    "f64": (52, -1022, np.finfo("d").max),
    "f32": (23, -126, float(np.finfo("f").max)),
    "bf16": (7, -126, 2.0**127 * 255 / 128),
    "f16": (10, -14, 65504.0),
    "f8e4m3": (3, -6, 448.0),
    "f8e5m2": (2, -14, 57344.0),
}
INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
STORAGE = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in [*INTEGERS, "f16", "f32", "f64"]} | {
    "bool": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8e5m2": np.dtype(ml_dtypes.float8_e5m2),
}


class Unfit(Exception):
    """These sizes or contents do not suit the function."""


@dataclass(eq=False)
class Bounded:
    """Floats are held as doubles. `error` is None where it would be all zeros. `exact` is the option of that name."""

    data: np.ndarray
    dtype: str
    error: np.ndarray | None = None
    exact = False
    follows_product = has_odd_values = False
    most_elements = 1 << 23

    def __post_init__(self):
        self.data = np.asarray(self.data, np.float64 if self.dtype in FORMATS else STORAGE[self.dtype])
        if self.data.size > self.most_elements:
            raise Unfit
        if self.error is not None:
            self.error = np.broadcast_to(self.error, self.data.shape) if np.any(self.error) else None

    @property
    def slack(self):
        return np.zeros(self.data.shape) if self.error is None else self.error

    @property
    def unknown(self):
        return np.False_ if self.error is None else self.error == np.inf

    @property
    def ends(self):
        return [self.data] if self.error is None else [self.data - self.error, self.data + self.error]


def rounded(data, dtype):
    """To the nearest, with ties to even. The f8 types saturate."""
    if dtype in ("f32", "f64"):
        return np.asarray(data).astype(STORAGE[dtype]).astype(np.float64)
    bits, least, most = FORMATS[dtype]
    scale = np.maximum(np.frexp(data)[1] - 1, least) - bits
    data = np.ldexp(np.rint(np.ldexp(data, -scale)), scale).astype(np.float64)
    return np.where(abs(data) > most, np.copysign(most if dtype.startswith("f8") else np.inf, data), data)


def distance(a, b):
    apart = abs(a - b)
    odd = np.isnan(apart)
    if not odd.any():
        return apart
    return np.where(odd, np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.inf), apart)


def doubted(error, where):
    return np.where(where, np.inf, 0 if error is None else error) if np.any(where) else error


def working(dtype):
    """The type that `dtype` is computed in, and its ulp. That of f64 allows for this file's own rounding."""
    return ("f64", 2.0**-50) if dtype == "f64" else ("f32", 2.0**-23)


def converted(data, error, dtype, surely=True):
    """Rounded to `dtype`, or if not `surely`, either that or left as it is."""
    centre = rounded(data, dtype) if surely else data
    if error is None and surely:
        return Bounded(centre, dtype)
    ends = [data] if error is None else [data - error, data + error]
    reach = np.maximum.reduce([distance(rounded(end, dtype), centre) for end in ends])
    if error is not None:
        reach = doubted(reach if surely else np.maximum(reach, error), error == np.inf)
    return Bounded(centre, dtype, reach)


def settled(data, error, dtype, ulps=0):
    """The result of an op that is correctly rounded, or else within `ulps`, and whose operands bring `error`."""
    wide, ulp = working(dtype)
    if error is not None and not np.any(error):
        error = None
    if error is None and not np.any(ulps):
        if Bounded.exact:
            return converted(data, None, dtype)
        if np.array_equal(rounded(data, "f32"), data, equal_nan=True):
            return Bounded(data, dtype) if dtype == wide else converted(data, None, dtype, False)
    size, error = np.where(np.isfinite(data), abs(data), 0), 0 if error is None else error
    own = (size + error) * ulp * np.maximum(ulps, 0.51) + 2.0 ** FORMATS[wide][1]
    own = np.where(np.isfinite(data), own, 0)
    if not np.any(ulps):
        own = np.where((error == 0) & (rounded(data, "f32") == data), 0, own)
    error = doubted(error + own, ~(size + error + own < FORMATS[wide][2]))
    return Bounded(data, dtype, error) if dtype == wide else converted(data, error, dtype, Bounded.exact)


def spread(function, *operands):
    """The function's value, and how far it moves at the corners of the operands' errors."""
    data, error = np.asarray(function(*(x.data for x in operands))), None
    if any(x.error is not None for x in operands):
        corners = itertools.product(*(x.ends for x in operands))
        error = np.maximum.reduce([distance(np.asarray(function(*at), float), data) for at in corners])
    return data, error


def any_unknown(*operands):
    return sum((x.unknown for x in operands), np.False_)


def mapped(function, *operands, ulps=0, doubt=False, absolute=0):
    """An elementwise op on floats. `doubt` marks where the corners do not tell the error, as across a pole."""
    data, error = spread(function, *operands)
    if absolute:
        error = (0 if error is None else error) + np.where(np.isfinite(data), absolute, 0)
    error = doubted(error, any_unknown(*operands) | doubt)
    return settled(data, error, operands[0].dtype, ulps)


def discrete(function, *operands, dtype=None, doubt=False):
    """An elementwise op whose result is either right or unknown."""
    data = function(*(x.data for x in operands))
    return Bounded(data, dtype or operands[0].dtype, doubted(None, any_unknown(*operands) | doubt))


def near(a, b):
    """Where it is open which of the two is the greater."""
    if a.error is None and b.error is None:
        return False
    room = a.slack + b.slack
    return (room > 0) & (abs(a.data * 1.0 - b.data) <= room * 1.001)


def maybe_zero(x):
    return abs(x.data) <= x.slack * 1.001


def finite_size(x):
    return np.where(np.isfinite(x.data), abs(x.data), 0)


def is_whole(total, dtype, *factors):
    """Whether sums of the factors' products are exact in every order: they are such as sixteenths, under `total`."""
    for size in map(finite_size, factors):
        scales = (scale for scale in (1, 4, 16, 4096) if np.array_equal(np.rint(size * scale), size * scale))
        total = total * next(scales, np.inf)
    return total <= 2.0 ** (FORMATS[dtype][0] + 1)


def summed(x, add, count, held=None):
    """`add` sums arrays of x's shape, `count` elements to a result. The running sum has the type `held`."""
    if x.dtype not in FORMATS:
        return Bounded(add(x.data), x.dtype, x.error if x.error is None else doubted(None, add(x.error) > 0))
    wide, ulp = working(x.dtype)
    brought = 0 if x.error is None else add(x.error)
    total = add(finite_size(x)) + brought
    # Rounding errors add up as a random walk, unless many terms are equal.
    steps = np.minimum(count, 4 + 2 * np.sqrt(count)) * ulp
    if held and held != wide:
        steps = count * 2.0 ** -FORMATS[held][0]
    own = np.where(is_whole(total, held or wide, x) & (brought == 0), 0, steps * total)
    # NumPy adds down a column one by one, which would be worse than what is tested.
    data = np.asarray(add(x.data.astype(np.longdouble)), np.float64) if x.dtype == "f64" else add(x.data)
    return settled(data, doubted(brought + own, ~(total < FORMATS[held or wide][2])), x.dtype)


def contracted(a, b, contract, depth):
    """`contract` sums products of the elements of two arrays, at most `depth` to a result. No narrow type is held."""

    def meets(in_a, in_b):
        if not (np.any(in_a) and np.any(in_b)):
            return False
        return contract(np.broadcast_to(in_a, a.data.shape) * 1.0, np.broadcast_to(in_b, b.data.shape) * 1.0) > 0

    data, doubt = contract(a.data, b.data), meets(a.unknown, True) | meets(True, b.unknown)
    if a.dtype not in FORMATS:
        return Bounded(data, a.dtype, doubted(None, doubt))
    for_a, for_b = (maybe_zero(x) & (x.slack > 0) for x in (a, b))  # an infinite product's sign is open
    doubt = doubt | meets(for_a, np.isinf(b.data)) | meets(np.isinf(a.data), for_b)
    size_a, size_b, brought = finite_size(a), finite_size(b), 0
    error_a, error_b = (np.where(x.unknown, 0, x.slack) for x in (a, b))
    if a.error is not None:
        brought = contract(error_a, size_b)
    if b.error is not None:
        brought = brought + contract(size_a + error_a, error_b)
    wide, ulp = working(a.dtype)
    total = contract(size_a, size_b) + brought
    # In any order a term is rounded at most `depth` times. Broadcast operands make equal terms, whose errors do add up.
    own = depth * (0.51 * ulp * total + 2.0 ** FORMATS[wide][1])
    own = np.where(is_whole(total, wide, a, b) & (brought == 0), 0, own)
    return settled(data, doubted(brought + own, doubt | ~(total < FORMATS[wide][2])), wide)


def multiplied(x, multiply, count, held=None):
    if x.dtype not in FORMATS:
        unknown = multiply(np.broadcast_to(np.where(x.unknown, 0.0, 1.0), x.data.shape)) == 0
        return Bounded(multiply(x.data), x.dtype, doubted(None, unknown))
    held = held or working(x.dtype)[0]
    bits, least, most = FORMATS[held]
    size = np.where(np.isfinite(x.data), abs(x.data), 1)
    data, high = multiply(x.data), multiply(size + x.slack)
    powers = multiply(np.where((x.slack == 0) & (np.frexp(size)[0] <= 0.5), 1.0, 0.0)) == 1
    error = high - multiply(size) + np.where(powers, 0, high * (count + 1) * 2.0 ** -min(bits, 50))
    # In some order, a partial product may overflow or underflow.
    lowest = multiply(np.where(size == 0, 1, np.minimum(size, 1)))
    doubt = ~(multiply(np.maximum(size + x.slack, 1)) < most / 4) | (lowest < 2.0 ** (least + 2))
    return settled(data, doubted(error, doubt | (~np.isfinite(data) & (error != 0))), x.dtype)


def chosen(choose, x, worst):
    """An op that is monotone and picks elements, such as a maximum or a sort. `worst` spreads a doubt as it does."""
    if x.error is None:
        return Bounded(choose(x.data), x.dtype)
    data, error = spread(choose, x) if x.dtype in FORMATS else (choose(x.data), None)
    return Bounded(data, x.dtype, doubted(error, worst(x.unknown)))
