"""Every elementwise op and cast gives the interpreter's values, at the edges of each type."""

import numpy as np
import pytest
from native import Function, at_every_level

INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
NARROW = {"f8e4m3": "u8", "f8e5m2": "u8", "f16": "u16", "bf16": "u16"}
COMMON = ["minimum", "maximum", "equal", "not_equal", "less", "less_equal"]
BITS = ["bitwise_and", "bitwise_or", "bitwise_xor"]
ARITHMETIC = ["add", "subtract", "multiply", "fmod", "remainder"]
two_levels = pytest.mark.parametrize("level", ["native", "x86-64"], indirect=True)


def edges(name):
    if name == "bool":
        return np.array([False, True])
    dtype = np.dtype(f"{name[0]}{int(name[1:]) // 8}")
    powers = [2**bits + step for bits in (7, 8, 15, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1)]
    whole = [sign * value for value in (0, 1, 2, 3, 5, 8, 16, 32, 63, 64, *powers) for sign in (1, -1)]
    if dtype.kind != "f":
        return np.array([value % 2**64 for value in whole], np.uint64).astype(dtype)
    others = np.array([0, 0.3, 0.5, 1.5, 2.5, 127.5, 2.0**64, 1e-40, 3e38, np.inf, np.nan])
    return np.concatenate([np.array(whole, float), others, -others]).astype(dtype)


def compare(parameters, expressions, *inputs, tolerance=0):
    text = f"fn main({parameters}) {{\nreturn {', '.join(expressions)}\n}}"
    ours, theirs = (Function(text, device, exact=True)(*inputs) for device in ("cpu", "ref"))
    for expression, got, expected in zip(expressions, ours, theirs, strict=True):
        if tolerance:
            np.testing.assert_allclose(got, expected, tolerance, 1e-44, err_msg=expression)
        else:
            np.testing.assert_array_equal(got, expected, expression)


def pairs(name):
    return [each.ravel() for each in np.meshgrid(edges(name), edges(name))]


@pytest.mark.parametrize("name", ["i8", "u8", "i32", "i64", "u64"])
def test_integer_ops(name):
    ops = [*COMMON, *BITS, *ARITHMETIC, "floor_divide", "trunc_divide", "pow"]
    expressions = [f"{op}(a, b)" for op in [*ops, "bitwise_left_shift", "bitwise_right_shift"]]
    compare(f"a: {name}[n], b: {name}[n]", [*expressions, "-a", "abs(a)", "bitwise_invert(a)"], *pairs(name))


def test_boolean_ops():
    compare("a: bool[n], b: bool[n]", [*(f"{op}(a, b)" for op in COMMON + BITS), "logical_not(a)"], *pairs("bool"))


@two_levels
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_float_ops(name, level):
    expressions = [f"{op}(a, b)" for op in [*COMMON, *ARITHMETIC, "divide"]] + ["maximum(a, 1)", "minimum(1, a)"]
    expressions += [f"{op}(a)" for op in ["negative", "abs", "sqrt", "floor", "ceil", "trunc", "round"]]
    compare(f"a: {name}[n], b: {name}[n]", expressions, *pairs(name))
    calls = "rsqrt exp expm1 log log1p tanh erf sin cos tan asin acos atan sinh cosh asinh acosh atanh"
    expressions = ["pow(a, b)", "atan2(a, b)", "pow(2, a)", "pow(10, a)", *(f"{op}(a)" for op in calls.split())]
    compare(f"a: {name}[n], b: {name}[n]", expressions, *pairs(name), tolerance=1e-6 if name == "f32" else 1e-14)


@pytest.mark.parametrize("name", ["bool", "i8", "u16", "i32", "u32", "i64", "u64", "f32", "f64"])
def test_casts(name):
    expressions = [f"cast(x, {to})" for to in ["bool", *INTEGERS, "f32", "f64"]]
    compare(f"x: {name}[n]", expressions, edges(name))


@at_every_level
def test_every_narrow_float_widens(level):
    expressions = [f"cast(bitcast(cast(x, {bits}), {name}), f32)" for name, bits in NARROW.items()]
    compare("x: u16[n]", expressions, np.arange(2**16).astype(np.uint16))


@at_every_level
def test_narrowing_rounds_to_nearest_even(level):
    """At, below and above each tie of each type, subnormal ones included."""
    bits = (np.arange(2**20, dtype=np.int64)[:, None] * 2**12 + [-1, 0, 1]).astype(np.uint32).ravel()
    expressions = [f"cast(cast(x, {name}), f32)" for name in NARROW]
    compare("x: f32[n]", expressions, bits[np.abs((bits >> 23 & 255).astype(int) - 122) < 24].view(np.float32))
    compare("x: f32[n]", expressions, edges("f32"))
