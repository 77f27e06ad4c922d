"""The language as a kernel's author meets it: imports, the library, defaults, `...`, and advice on names."""

import pickle

import cinn
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

X = np.float32([[3, 1, 4, 1], [5, 9, 2, 6]])


def run(body, *, before=""):
    return cinn.compile(f"{before}\nfn main(x: f32[m, n]) {{ {body} }}", "ref")(X)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "lib").mkdir()
    texts = {
        "model": 'version 1\nimport "lib/twice.cinn"\nimport "./lib/add.cinn"\nfn f(x: f32[m, n]) { return twice(x) }',
        "lib/twice": 'import "add.cinn"\nfn twice(x: f32[m, n]) { return plus(x, x) }\nfn main(x: f32[]) { return x }',
        "lib/add": '\ufeffimport "twice.cinn"\r\nfn plus<T>(a: T[...], b: T[...]) { return a + b }  # no last newline',
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.cinn").write_text(text, newline="")
    return tmp_path


def test_imports_are_relative_and_read_once(files):
    function = cinn.compile(files / "model.cinn", "ref")
    assert_array_equal(function(X), 2 * X)
    assert_array_equal(cinn.compile(function._text(), entry="f")(X), 2 * X)
    pickled = pickle.dumps(function)
    (files / "lib/add.cinn").write_text("fn plus<T>(a: T[...], b: T[...]) { return a - b }")
    with pytest.raises(cinn.InputError, match="has changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('import "none.cinn"\nfn plus(a: f32) { return a }', r"add.cinn:1:8: .*none.cinn"),
        ('import "../notes.txt"\nfn plus(a: f32) { return a }', "must end in .cinn"),
        ("fn twice(a: f32) { return a }", r"add.cinn:1:4: twice is also defined at .*twice.cinn:2"),
        ("fn exp(a: f32) { return a }", "cannot hide the builtin exp"),
        ("fn plus<T>(a: T[...], b: T[...]) {\n return c }", r"^[^:]*add.cinn:2:9: c is not defined"),
    ],
)
def test_an_import_that_is_wrong(files, text, message):
    (files / "lib/add.cinn").write_text(text)
    with pytest.raises(cinn.InputError, match=message):
        cinn.compile(files / "model.cinn", "ref")(X)


def test_the_library_is_called_by_name_and_keeps_its_own_names():
    want = X / np.sqrt((X * X).mean(1, keepdims=True) + 0.5) * X[0]
    assert_allclose(run("return rmsnorm(x, x[0], 0.5)", before="fn rsqrt(x: f32[m, n]) { return x }"), want, 1e-6)
    assert_array_equal(run("return rmsnorm(x)", before="fn rmsnorm(x: f32[m, n]) { return -x }"), -X)


def test_defaults():
    text = """fn f(x: f32[m, n], gain: f32 = -0.5, k: dim = 0x2, flips: bool = true) {
      return where(flips, -x, x)[:, :k] * gain
    }"""
    function = cinn.compile(text)
    assert [port.optional for port in function.inputs] == [False, True, True, True]
    for got, want in (function(X), X[:, :2] / 2), (function(X, 2, flips=False), X[:, :2] * 2):
        assert_array_equal(got, want)
    assert_array_equal(run("return f(x, k=3)", before=text), X[:, :3] / 2)
    with pytest.raises(TypeError, match="'x' is missing"):
        function(k=1)


def test_leading_axes():
    function = cinn.compile("fn f<T>(x: T[..., h], y: T[...]) -> T[..., h] { return x * y[..., None] }")
    for shape in (4,), (2, 4), (2, 1, 4), (3, 2, 4):
        x, y = np.resize(X, shape), np.resize(X, shape[:-1])
        assert_array_equal(function(x, y), x * y[..., None])
    assert function.report()["plans"] == 3
    for y in X[0], X:
        with pytest.raises(cinn.InputError, match=r"\by\b"):
            function(X, y)


def test_stores_into_locals():
    put = "fn put(inout y: f32[m, n]) { y[0] = 0 }"
    y, z, old = run(
        "y = x; y[:, 1] += 1; z = x; put(z)\nfor i in range(9 * m) { y[i % m, 0] += 1 }\nreturn y, z, x", before=put
    )
    assert_array_equal([y, z, old], [X + np.float32([9, 1, 0, 0]), X * np.float32([[0], [1]]), X])


def test_topk():
    assert [each.tolist() for each in run("return topk(x, 2)")] == [[[4, 3], [9, 6]], [[2, 0], [1, 3]]]
    assert run("return topk(x, 1, axis=0, largest=false)[1]").tolist() == [[0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return cumsum(x)", "use cumulative_sum"),
        ("return transpose(x)", "use swapaxes"),
        ("return sofmax(x)", r"is it softmax\?"),
        ("return sum(x, dim=1)", "sum has no parameter dim; use axis"),
        ("return mean(x, 1, keepdim=True)", "use keepdims"),
        ("return clip(x, low=1)", "it has x, min, max"),
        ("return x.sum(1)", r"no methods or modules; write sum\(x"),
        ("m[0] = 1; return x", "m is no tensor"),
    ],
)
def test_advice(body, message):
    with pytest.raises(cinn.InputError, match=message):
        run(body)
