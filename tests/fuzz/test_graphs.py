"""A quick run of random graphs, the cases that longer runs found, and checks on the fuzzer itself."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pytest
from bounds import Bounded, rounded
from cases import Case
from generate import generate
from judge import Judge, compare, expect
from library import Finding, Function
from shrink import shrink
from twin import matmul

HERE = Path(__file__).parent
INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "pow": "**",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "bitwise_left_shift": "<<",
    "bitwise_right_shift": ">>",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
}
SUM = """# with: device=ref
# call: a=2 b=60000 data=1
fn main(
  p0: f32[a, b],
) {
  v1 = abs(p0)  # f32[a, b]
  v2 = sum(v1, axis=1)  # f32[a]
  v3 = exp(p0)  # f32[a, b]
  return v2, v3
}
"""


@pytest.fixture(scope="module")
def judge():
    return Judge()


@pytest.mark.parametrize(("device", "count"), [("ref", 250), ("cpu", 100), ("sim", 20)])
def test_random_graphs_agree_with_numpy(judge, device, count):
    for seed in range(count):
        case, finding = judge((seed, device, False))
        assert not finding, f"seed {seed}:\n{case}"
    assert judge.counts["elements of unknown value"] < judge.counts["elements"] / 4


@pytest.mark.parametrize("path", sorted(HERE.glob("found/*.cinn")), ids=lambda path: path.stem)
def test_a_case_that_once_failed(judge, path):
    assert not judge(Case.parse(path.read_text()))[1]


def test_every_primitive_and_type_is_generated():
    graphs = []
    for seed in range(1500):
        function = Function(generate(seed, "ref", False, None, calls=0), {"device": "ref"})
        with contextlib.suppress(Finding):  # a few suit no call, as where they index an axis that is always empty
            graphs.append(function.graph())
        function.release()
    assert len(graphs) > 1485
    text = "".join(graphs)
    names = re.findall(r'X\(\w+, +"(\w+)"', (HERE.parents[1] / "src/ir/ops.h").read_text())
    assert len(names) > 60
    names = set(names) - {"parameter", "words", "shard"}  # the last needs a mesh, and is in the mesh's random programs
    names -= {"control", "result"}  # which print as the stages that they part
    assert {int(number) % 2 for number in re.findall(r"fn main_body(\d+)", text)} == {0, 1}  # an odd one is an `else`
    patterns = {name: f" {INFIX[name]} v" if name in INFIX else f"= {name}(" for name in names}
    assert [name for name, pattern in patterns.items() if pattern not in text] == []
    assert len(set(re.findall(r"  # (\w+)\[", text))) == 17  # those of tensors, and i4 and u4 for constants


@pytest.mark.parametrize(("output", "change"), [(0, lambda y: y - 1), (1, lambda y: y * (1 + 2.0**-19))])
def test_a_lost_term_or_a_few_lost_bits_are_a_mismatch(output, change):
    case = Case.parse(SUM)
    want = expect(case, case.calls[0])[1][output]
    compare("y", want.data.astype(np.float32), want, "cpu")
    with pytest.raises(Finding, match="mismatch"):
        compare("y", change(want.data).astype(np.float32), want, "cpu")


@pytest.mark.parametrize(
    ("depth", "change"), [(1030, lambda a, b: a[:, 1:] @ b[1:]), (64, lambda a, b: rounded(a, "f16") @ b)]
)
def test_a_product_may_lose_no_term_and_no_precision(depth, change):
    a, b = (rounded(np.random.default_rng(1).normal(size=shape), "f32") for shape in [(3, depth), (depth, 5)])
    want = matmul(Bounded(a, "f32"), Bounded(b, "f32"))
    compare("y", a.astype(np.float32) @ b.astype(np.float32), want, "cpu")
    with pytest.raises(Finding, match="mismatch"):
        compare("y", change(a, b).astype(np.float32), want, "cpu")


def test_shrinking_keeps_only_what_fails():
    def planted(case):
        return case, "mismatch" if "sum(" in case.function() and case.calls[0]["b"] > 2 else None

    small = Case.parse(str(shrink(Case.parse(SUM), "mismatch", planted)[0]))
    assert [each.text for each in small.statements] == ["sum(p1, axis=1)"]
    assert small.calls == [{"a": 1, "b": 3, "data": 1}]
