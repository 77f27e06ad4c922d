"""The inline f32 functions keep the error bounds that docs/cpu.md states, and are right at the special values."""

import math

import numpy as np
import pytest
from native import Function, at_every_level

BOUNDS = {"exp": 1.5, "expm1": 2, "log": 1, "log1p": 1.5, "tanh": 3, "erf": 3, "sin": 2, "cos": 2}  # in ulp
QUICK_EXP_BOUND, QUICK_EXP_FLOOR = 3, 1.7e-38
TRUTH = {name: getattr(np, name, np.vectorize(math.erf)) for name in BOUNDS}


def arguments():
    """Floats of every size, more where the functions bend, and each neighbour of the edge cases."""
    random = np.random.default_rng(0)
    edges = np.float32([0, 1, 2**-126, 2**-26, 2**20, 4, 10, 86.99, 87.5, 88.72284, 103.97, 3.4028235e38, np.inf])
    near = (edges.view(np.int32)[:, None] + np.arange(-40, 41, dtype=np.int32)).view(np.float32).ravel()
    anywhere = np.arange(0, 2**32, 32749, dtype=np.int64).astype(np.uint32).view(np.float32)
    bends = [random.uniform(-limit, limit, 60_000) for limit in (1, 5, 105)]
    quarters = np.arange(1, 2**19, 23) * (np.pi / 2)
    return np.concatenate([near, -near, anywhere, *bends, quarters], dtype=np.float32)


def ulps(got, truth):
    """Where the rounded truth is not finite, anything else counts as infinitely wrong. So does the wrong zero."""
    rounded = truth.astype(np.float32)
    error = np.abs(got - truth) / np.spacing(np.minimum(np.abs(rounded), np.float32(3e38)))
    same = (got == rounded) | np.isnan(got) & np.isnan(rounded)
    error = np.where(np.isfinite(rounded) & np.isfinite(got), error, np.where(same, 0, np.inf))
    return np.where((truth == 0) & (np.signbit(got) != np.signbit(truth)), np.inf, error)


@at_every_level
@pytest.mark.parametrize("exact", [False, True])
@np.errstate(all="ignore")
def test_error_bounds(level, exact):
    x = arguments()
    results = Function(f"fn main(x: f32[n]) {{\nreturn {', '.join(f'{name}(x)' for name in BOUNDS)}\n}}", exact=exact)(
        x
    )
    for (name, bound), got in zip(BOUNDS.items(), results, strict=True):
        truth = TRUTH[name](x.astype(np.float64))
        error, quick = ulps(got, truth), name == "exp" and not exact
        if quick:
            error[(truth < QUICK_EXP_FLOOR) & (got == 0)] = 0
        print(level, name, error.max())
        assert error.max() <= (QUICK_EXP_BOUND if quick else bound), f"{name}({x[error.argmax()]!r})"


def test_a_product_with_two_users_is_rounded_for_both():
    x = np.float32([[1e30, 3e29, -2e30, 7e29]]) * np.float32(np.arange(1, 40))[:, None]
    [got] = Function("fn main(x: f32[m, n]) {\nreturn softmax(x * 0.3, axis=-1)\n}")(x)
    assert (got == [1, 0, 0, 0]).all()


def test_exact_contracts_no_multiply_add():
    a, b, c = np.random.default_rng(0).standard_normal((3, 1000), np.float32)
    [got] = Function("fn main(a: f32[n], b: f32[n], c: f32[n]) {\nreturn a * b + c\n}", exact=True)(a, b, c)
    assert (got == a * b + c).all()
