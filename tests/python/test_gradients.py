"""`grad`, against finite differences in f64."""

import os
import random
import re
from pathlib import Path

import cinn
import numpy as np
import pytest

UNARY = "abs sqrt rsqrt exp expm1 log log1p tanh erf sin cos tan asin acos atan sinh cosh asinh atanh negative"
# Of x and y, both [m, n] and in (0.1, 0.9), and of i, which holds m places on their last axis.
MAPS = [f"{name}(x)" for name in UNARY.split()] + [
    "acosh(x + 1)",
    "floor(x * 4) + ceil(y * 4) * x + trunc(x * 4) + round(y * 4)",
    "x + y[:1] - y[:, :1]",
    "x * y / (x + y)",
    "x / sum(y, axis=1, keepdims=true)",
    "fmod(-3 * x, y) + remainder(-3 * x, y)",
    "x ** y + 2 ** x + y ** 2.5",
    "atan2(x - 0.5, y - 0.5)",
    "minimum(x, y) + 2 * maximum(x, y)",
    "where(x < y, x * x, y)",
    "sigmoid(x) * silu(y) + gelu(x) + softplus(y) + logaddexp(x, y) + hypot(x, y)",
    "softmax(x * 3) + log_softmax(y, axis=0)",
    "layer_norm(x, y[0], y[-1]) + rms_norm(y, x[0])",
    "exp(x - max(x, axis=1, keepdims=true))",  # a shift that does not cancel
    "softmax(x - y[:, :1]) + softmax(x - y[:1], axis=1)",  # one that does, and one across the rows
    "cumulative_sum(x, axis=0) + cumulative_prod(y, axis=1)",
    "sort(x) + flip(y, axis=0) + roll(x, 1, axis=1)",
    "break_graph(x * y) * x",
    "softmax(x @ y.T) @ (x * y)",
    "where(x > 0.3, softmax(x @ y.T @ x), 0) / 0.7 @ y.T @ x",
    *(
        f'scatter(x, [arange(m)[:, None], (i[:, None] + arange(n)) % n // 2], y, x > 0.3, combine="{how}")'
        for how in ["replace", "add", "mul", "min", "max"]
    ),
]
OTHERS = [
    "sum(x) + mean(y, axis=0) + var(x, axis=0) + std(y)",
    "prod(x, axis=1) + prod(y)",
    "min(x, axis=0) + max(y)",
    "logsumexp(x, axis=1) - x[arange(m), i]",
    "take_along_axis(x, i[:, None] - n, axis=1)",
    "x[:, i] + y[i % m, i]",
    "concat([x[1:], y[::-2], x[:0], y[1::2]])",
    'pad(x, [[1, 2], [2, 1]], mode="reflect") * pad(y, [[2, 1], [0, 3]])',
    "reshape(x.T, [-1]) * tile(y[0], [m])",
    "broadcast_to(x[:, None], [m, 2, n]) @ y.T",
    "x @ stack([y.T, x.T])",
    "x @ y[0] + x[:, 0] @ y[:, 0]",
    "x[x > 0.5] * 2",
    "concat([x[x > 1], y[0]])",
    "conv(x[None, None], y[None, None, :2, :2], stride=2, padding=1)",
    "conv_transpose(x[None], y[:, None, :2], stride=2)",
    "max_pool(x[None], 2, padding=1) + avg_pool(y[None], 2, padding=1)",
    "grad(sum(tanh(x @ y.T)), x)",
]
SIGNATURE = "x: f64[m, n], y: f64[m, n], i: i64[m]"


def check(body, device="ref", shapes=((3, 4), (2, 5)), prepare=lambda x: x):
    """The body leaves a result in z. Returns the function of the gradients."""
    forward = cinn.compile(f"fn f({SIGNATURE}) {{\n{body}\nreturn z }}", "ref")
    text = f"fn f({SIGNATURE}, g: f64[?]) {{\n{body}\nreturn grad(z, [x, y], reshape(g, z.shape)) }}"
    backward, chance = cinn.compile(text, device), np.random.default_rng(1)
    for m, n in shapes:
        at, i = [prepare(chance.uniform(0.1, 0.9, (m, n))) for _ in "xy"], chance.integers(n, size=m)
        g = chance.normal(size=forward(*at, i).size)
        for k, got in enumerate(backward(*at, i, g)):
            want = np.zeros((m, n))
            for place in np.ndindex(m, n):
                step = np.zeros((2, m, n))
                step[k][place] = 1e-6
                want[place] = (forward(*(at + step), i) - forward(*(at - step), i)).ravel() @ g / 2e-6
            np.testing.assert_allclose(got, want, 1e-5, 1e-6 * (1 + abs(want).max(initial=0)), err_msg=body)
    return backward


@pytest.mark.parametrize("expression", MAPS + OTHERS)
def test_an_expression(expression):
    check(f"z = {expression}")


def test_every_primitive_of_floats_is_tried():
    table = (Path(__file__).parents[2] / "src/ir/ops.h").read_text()
    rows = re.findall(r'X\(\w+, +"(\w+)", +-?[1-9].*', table)
    of_integers = "divide floor_divide trunc_divide argmin argmax argsort equal not_equal less less_equal words"
    names = {name for name in rows if not name.startswith("bit")} - set(of_integers.split())
    names -= {"add", "subtract", "multiply", "pow", "gather", "slice", "permute_dims", "matmul"}  # which are operators
    names -= {"cast", "control", "result", "shard"}  # below, or on a mesh
    assert len(names) > 40
    assert [name for name in names if not any(re.search(rf"\b{name}\(", text) for text in MAPS + OTHERS)] == []


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("CINN_FUZZ_SEEDS", "0:12").split(":"))))
def test_random_compositions_on_the_cpu(seed):
    chance = random.Random(seed)
    smooth = [text for text in MAPS if not re.search("floor|fmod|atan2", text)]
    steps = [f"v{k} = 0.5 + 0.4 * sin(3 * ({chance.choice(smooth)}) + {k})" for k in range(4)] + [
        f"z = {chance.choice(OTHERS[:-1])}"
    ]
    for k in range(1, 5):
        names = {"x": f"v{k - 1}", "y": chance.choice(["x", "y", *(f"v{j}" for j in range(k - 1))])}
        steps[k] = re.sub(r"\b[xy]\b", lambda name, names=names: names[name[0]], steps[k])
    check("\n".join(steps), "cpu", [(3, 4)])


@pytest.mark.parametrize(
    "expression",
    [
        "prod(x, axis=1)",
        "cumulative_prod(x, axis=1)",
        'scatter(x, [arange(m)[:, None], arange(n) // 2], y, combine="mul")',
        "softplus(x) + logaddexp(x, y) + logsumexp(x)",
        "maximum(x, 0) - x * y + log1p(exp(-abs(x)))",
    ],
)
def test_smooth_functions_at_zeros_and_ties(expression):
    check(f"z = {expression}", shapes=[(6, 4)], prepare=lambda x: x * (x > 0.4))


def test_one_plan_serves_sizes_of_0_and_1():
    body = "z = softmax(x @ y.T) @ y + layer_norm(x) * sum(y, axis=0)"
    assert check(body, "cpu", [(3, 4), (1, 4), (3, 1), (0, 4), (1, 1)]).report()["plans"] == 1


def test_a_broadcast_that_each_call_decides():
    f = cinn.compile("fn f(x: f32[a], y: f32[b]) { return grad(x * y, [x, y]) }", "ref")
    for x, y, want in [([2], [3, 4], [[7], [2, 2]]), ([1, 2], [3, 4], [[3, 4], [1, 2]]), ([1, 2], [3], [[3, 3], [3]])]:
        assert [each.tolist() for each in f(np.float32(x), np.float32(y))] == want


@pytest.mark.parametrize("name", ["alibi", "sinks", "dropout", "documents", "keys_by_columns"])
def test_attention_is_chained_backward_too(name):
    variants = (Path(__file__).parents[1] / "tools/variants.cinn").read_text()
    parameters = re.search(rf"fn {name}<T>\((.*)\) {{", variants)[1]
    y = f"{name}({', '.join(re.findall(r'([a-z]+):', parameters))})" + "[0]" * (name == "keys_by_columns")
    text = f"{variants}\nfn main<T>({parameters}) {{ return grad(sin({y}), [q, k, v]) }}"
    ours, sizes, chance = cinn.compile(text, types={"T": "f32"}), {"h": 2, "s": 500, "t": 540}, np.random.default_rng(0)
    inputs = [chance.normal(size=[sizes.get(dim, 8) for dim in port.dims]) for port in ours.inputs]
    kinds = {"f32": np.float32, "i64": np.int64, "bool": lambda x: x > 0}
    inputs = [
        kinds[port.type](x.clip(-1, 1) if port.type == "i64" else x)
        for x, port in zip(inputs, ours.inputs, strict=True)
    ]
    for got, want in zip(ours(*inputs), cinn.compile(text, "ref")(*inputs), strict=True):
        np.testing.assert_allclose(got, want, 1e-3, 1e-3)
    text = ours.explain(*inputs)["text"]
    assert "is in no chain" not in text
    assert text.count("chained products") >= 4  # the result, and each gradient


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("return grad(sigmoid(x * 100), x)", [0, 0]),
        ("return grad(x * stop_gradient(x), x)", [-2, 3]),
        ("return grad(cast(cast(x, bf16) * cast(x, bf16), f64), x)", [-4, 6]),
        ("a = x * 2; b = x * 2; return grad(a + b, a)", [1, 1]),  # equal values are still two variables
        ("a = reshape(x, [1, n]); return grad(reshape(a, [n]) * 3, a)[0]", [3, 3]),
        ("return slope(x, x)", [-2, 3]),
        ("a = x + 1; return grad(x, a)", [0, 0]),
        ("a = x; a[0] = x[1] * 5; return grad(a, x)", [0, 6]),
        ("y = zeros([n])\nfor _ in range(n) { y += x }\n return grad(y, x)", [2, 2]),  # unrolled for this shape
        ("y = x\nfor _ in range(6 * n) { y += x }\n return grad(y, x)", [13, 13]),
        ("y = x\nfor _ in range(20) { y += x }\n return grad(y, x)", [21, 21]),
        ("y = zeros([n])\nif n > 1 { y = x * 2 }\n return grad(y * x, x)", [-8, 12]),
        ("return grad([x, x * x], x=x, weights=[2, x])", [10, 20]),
        ("for _ in range(20 * n) { x -= 0.25 * grad((x - 1) ** 2, x) }\n return x", [1, 1]),
    ],
)
def test_meaning(device, body, want):
    text = f"fn slope(a: f32[n], b: f32[n]) {{ return grad(a * b, a) }}\nfn main(x: f32[n]) {{ {body} }}"
    np.testing.assert_allclose(cinn.compile(text, device)(np.float32([-2, 3])), want, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return grad(x * x, x + 0)", "must be the name of a tensor"),
        ("return grad(argmax(x), x)", "y of grad must be of floats, not i64"),
        ("return grad(x, x, x[1:])", "the weights have a size of"),
        ("return grad([x, x], x, [x])", "weights for each of its 2 results, but has 1"),
        ("y = x\nwhile y[0] < 0 { y = y * x }\n return grad(y, x)", ":2:1: a gradient cannot pass through this loop"),
        (
            "if x[0] > 0 { y = x * 2 } else { y = -x }\n return grad(y * x, x)",
            "cannot pass through this loop or branch",
        ),
        ("y = zeros([n])\nwhile sum(y) < 5 { y += x[::-1] }\n return grad(y, x)", "cannot pass through this loop"),
        ("y = x * x\nfor _ in range(n) { y = y + grad(y, x) }\n return y", "one that the block assigns"),
    ],
)
def test_refusals(body, message):
    with pytest.raises(cinn.Error, match=message):
        cinn.compile(f"fn main(x: f32[n]) {{ {body} }}")(np.ones(3, "f4"))
