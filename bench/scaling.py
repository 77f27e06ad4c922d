"""How compile time and memory grow with the size of a graph, for several forms of graph, as text and as ONNX.

Each figure is one `cinnc` process with no cache: its processor time and its peak resident memory. `plan` parses, builds
and lowers for a GPU. `call` goes on to compile the host program and the kernels, and makes one small call.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

WIDTH = 16
TEXT = {
    "Add": "{} + {}",
    "Sub": "{} - {}",
    "Mul": "{} * {}",
    "Div": "{} / {}",
    "MatMul": "{} @ {}",
    "Abs": "abs({})",
    "Exp": "exp({})",
    "Sqrt": "sqrt({})",
    "Transpose": "{}.T",
    "ReduceMax": "max({}, axis=-1, keepdims=true)",
    "ReduceMean": "mean({}, axis=-1, keepdims=true)",
    "ReduceSum": "sum({}, keepdims=true)",
}


class Graph:
    """A function of x: f32[n, WIDTH] and further inputs, which can be saved in either format. A value is its name."""

    def __init__(self) -> None:
        self.inputs: dict[str, list[str | int]] = {"x": ["n", WIDTH]}
        self.nodes: list[tuple[str, tuple[str, ...]]] = []
        self.constants: list[np.ndarray] = []

    def input(self, *dims: str | int) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = list(dims)
        return name

    def op(self, name: str, *inputs: str) -> str:
        self.nodes.append((name, inputs))
        return f"v{len(self.nodes) - 1}"

    def constant(self, value: float | np.ndarray) -> str:
        self.constants.append(np.asarray(value, np.float32))
        return f"c{len(self.constants) - 1}"

    def text(self, results: list[str]) -> bytes:
        lines = [f"c{k} = asarray({value.tolist()}, f32)" for k, value in enumerate(self.constants)]
        for k, (name, inputs) in enumerate(self.nodes):
            listed = f"concat([{', '.join(inputs)}], axis=-1)"
            lines.append(f"v{k} = {listed if name == 'Concat' else TEXT[name].format(*inputs)}")
        signature = ", ".join(f"{name}: f32[{', '.join(map(str, dims))}]" for name, dims in self.inputs.items())
        return "\n  ".join([f"fn main({signature}) {{", *lines, f"return {', '.join(results)}\n}}\n"]).encode()

    def onnx(self, results: list[str]) -> bytes:
        model = onnx.ModelProto(ir_version=8, opset_import=[onnx.helper.make_opsetid("", 17)])
        for name, dims in self.inputs.items():
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims))
        for result in results:
            model.graph.output.add(name=result)
        for k, value in enumerate(self.constants):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, f"c{k}"))
        axes, axis = onnx.helper.make_attribute("axes", [-1]), onnx.helper.make_attribute("axis", -1)
        attributes = {"ReduceMax": [axes], "ReduceMean": [axes], "Concat": [axis]}
        for k, (name, inputs) in enumerate(self.nodes):
            model.graph.node.add(op_type=name, input=inputs, output=[f"v{k}"], attribute=attributes.get(name, []))
        return bytes(model.SerializeToString())


def chain(graph: Graph, size: int) -> list[str]:
    """Pointwise ops, each of the last."""
    x, half = "x", graph.constant(0.5)
    while len(graph.nodes) < size:
        x = graph.op("Sqrt", graph.op("Abs", graph.op("Sub", graph.op("Mul", x, half), "x")))
    return [x]


def branches(graph: Graph, count: int) -> list[str]:
    scaled = [graph.op("Mul", "x", graph.constant(np.arange(WIDTH) + k)) for k in range(count)]
    return [graph.op("ReduceMax", value) for value in scaled]


def wide(graph: Graph, size: int) -> list[str]:
    """Independent reductions of the input, which a tree then adds up."""
    level = branches(graph, size // 3)
    while len(level) > 1:
        level = [
            graph.op("Add", *level[k : k + 2]) if level[k + 1 : k + 2] else level[k] for k in range(0, len(level), 2)
        ]
    return level


def joined(graph: Graph, size: int) -> list[str]:
    """The same, in one concatenation."""
    return [graph.op("Concat", *branches(graph, size // 2))]


def layer(graph: Graph, x: str) -> str:
    norm = graph.op("Div", x, graph.op("Sqrt", graph.op("ReduceMean", graph.op("Mul", x, x))))
    scores = graph.op("MatMul", norm, graph.constant(np.eye(WIDTH) * (1 + len(graph.nodes) % 1009 / 1009)))
    weights = graph.op("Exp", graph.op("Sub", scores, graph.op("ReduceMax", scores)))
    return graph.op("Add", norm, graph.op("Div", weights, graph.op("ReduceMean", weights)))


def layers(graph: Graph, size: int) -> list[str]:
    """A norm, a product, a softmax and a residual, again and again."""
    x = "x"
    while len(graph.nodes) < size:
        x = layer(graph, x)
    return [x]


def skips(graph: Graph, size: int) -> list[str]:
    """Layers whose results are all read again in reverse, as by a backward pass."""
    kept = ["x"]
    while len(graph.nodes) + 3 * len(kept) < size:
        kept.append(layer(graph, kept[-1]))
    x = kept.pop()
    for earlier in reversed(kept):
        x = graph.op("Add", graph.op("ReduceMean", graph.op("Transpose", graph.op("Transpose", x))), earlier)
    return [x]


def symbols(graph: Graph, size: int) -> list[str]:
    """A running total of the sums of inputs, each with dims of its own."""
    total = graph.op("ReduceSum", "x")
    while len(graph.nodes) < size:
        own = graph.input(f"a{len(graph.inputs)}", f"b{len(graph.inputs)}")
        total = graph.op("Add", total, graph.op("ReduceSum", graph.op("Mul", own, own)))
    return [total]


def weights(graph: Graph, size: int) -> list[str]:
    """Layers whose weights are inputs, with a symbol for each axis that the ops then equate."""
    x = "x"
    while len(graph.nodes) < size:
        k = len(graph.inputs)
        x = graph.op("Add", graph.op("MatMul", x, graph.input(f"a{k}", f"b{k}")), graph.input(f"c{k}_"))
        x = graph.op("Div", x, graph.op("Sqrt", graph.op("ReduceMean", graph.op("Mul", x, x))))
    return [x]


def cache(graph: Graph, size: int) -> list[str]:
    """Layers that attend to a cache with a length of its own, and return it extended."""
    x = "x"
    extended: list[str] = []
    while len(graph.nodes) < size:
        keys = graph.op("Concat", graph.input(WIDTH, f"past{len(extended)}"), graph.op("Transpose", x))
        scores = graph.op("MatMul", x, keys)
        scores = graph.op("Exp", graph.op("Sub", scores, graph.op("ReduceMax", scores)))
        x = graph.op("MatMul", scores, graph.op("Transpose", keys))
        x = graph.op("Div", x, graph.op("Sqrt", graph.op("ReduceMean", graph.op("Mul", x, x))))
        extended.append(keys)
    return [x, *extended]


def inputs(graph: Graph, size: int) -> list[str]:
    """The sum of as many inputs as there are nodes."""
    x = "x"
    for _ in range(size - 1):
        x = graph.op("Add", x, graph.input("n", WIDTH))
    return [x]


def outputs(graph: Graph, size: int) -> list[str]:
    """A chain in which every node is an output."""
    results = [graph.op("Abs", "x")]
    while len(results) < size:
        results.append(graph.op("Add", results[-1], "x"))
    return results


def pairs(graph: Graph, size: int) -> list[str]:
    """An output for each input, which has a length of its own, as in an optimizer's step."""
    return [graph.op("Abs", graph.input(f"a{k}") if k else "x") for k in range(size)]


def parts(graph: Graph, size: int) -> list[str]:
    """One concatenation of inputs, each with a length of its own."""
    return [graph.op("Concat", "x", *[graph.input("n", f"a{k}") for k in range(size - 1)])]


FORMS: dict[str, Callable[[Graph, int], list[str]]] = {
    form.__name__: form
    for form in (chain, wide, joined, layers, skips, symbols, weights, cache, inputs, outputs, pairs, parts)
}


def write(form: str, size: int, path: Path) -> Path:
    graph = Graph()
    results = FORMS[form](graph, size)
    path.write_bytes(graph.onnx(results) if path.suffix == ".onnx" else graph.text(results))
    return path


def measure(command: list[str | Path]) -> str:
    # Linux starts a child's peak at its parent's size, which GNU time's own child is spared.
    done = subprocess.run(
        ["time", "-f", "%U %S %M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    if done.returncode:
        sys.exit(done.stderr.decode())
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return f"{user + system:.2f} s, {kilobytes / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cinnc", default="build/bin/cinnc")
    parser.add_argument("--device", default="cpu", help="for `call`")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 4000, 16000], help="in nodes")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--formats", nargs="+", choices=["cinn", "onnx"], default=["cinn", "onnx"])
    parser.add_argument("--steps", nargs="+", choices=["plan", "call"], default=["plan", "call"])
    options = parser.parse_args()
    os.environ["OMP_WAIT_POLICY"] = "passive"
    steps = {
        "plan": ["emit", "--stage", "fused"],
        "call": ["run", "--device", options.device, "--strict", "--dim", "n=3"],
    }
    print("| Form | File | Step |", " | ".join(f"{size:,} nodes" for size in options.sizes), "|")
    print("|---" * (3 + len(options.sizes)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for form in options.forms:
            for suffix in options.formats:
                files = [write(form, size, Path(folder, f"{size}.{suffix}")) for size in options.sizes]
                for step in options.steps:
                    cells = [measure([options.cinnc, *steps[step], "--no-cache", file]) for file in files]
                    print(f"| {form} | `.{suffix}` | {step} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
