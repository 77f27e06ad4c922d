"""Valid inputs for each fuzz target. `python seeds.py PARSER FOLDER` writes them, and the dictionary FOLDER.dict."""

import io
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from support import BF16, F8, MODELS, cinnc

ROOT = Path(__file__).resolve().parents[2]
LARGEST_SEED = 4096
KNOBS = re.findall(r"X\((\w+), (\d+), (\d+), (\d+)\)", (ROOT / "src/lower/plan/knobs.h").read_text())
TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def text():
    for file in sorted([*ROOT.glob("kernels/*.cinn"), *ROOT.glob("examples/*.cinn"), *ROOT.glob("tests/**/*.cinn")]):
        yield re.sub(rb"(?m)^#.*\n", b"", file.read_bytes())
    for file in sorted(ROOT.glob("docs/*.md")):
        yield from re.findall(rb"(?s)```cinn\n(.*?)```", file.read_bytes())
    yield b"fn f(x: f32[n]) {\n  return x[]\n}\n"  # an empty list, whose items are NULL
    yield b'import "a.cinn"\nfn f(x: f32[n]) { return g(x) }'
    yield b"fn f<T>(x: T[..., h], k: dim = 2, e: f32 = -1e-5) { y = x; y[..., 0] += 1; return topk(y, k) }"
    yield b"fn f(x: f32[m, h], w: f32[h]) { return grad(rmsnorm(x, w, 0.1), [x, w]) }"
    yield b"fn g(x: f32[..., h], k: dim = 2) { x[0] = 1 where k > 1; return x }\nfn f(x: f32[m, h]) { return g(x) }"
    # A call of each builtin that the manual lists, with a likely value for each of its arguments.
    values = {"shape": "[m, n]", "axes": "[1, 0]", "arrays": "[x, y]", "indices": "i", "condition": "x > y"}
    values |= {"dtype": "f16", "pad_width": "[[1, 2], [0, 1]]", "mode": '"reflect"', "repetitions": "[2, 1]"}
    values |= {"x": "x", "x1": "x", "x2": "y", "obj": "[[1, 2]]", "stop": "n", "weight": "y[0]", "bias": "y[1]"}
    builtins = (ROOT / "docs/language.md").read_text().partition("## Builtins")[2]
    for name, parameters in re.findall(r"`(\w+)(?:\((.*?)\))?`", builtins):
        arguments = ", ".join(values.get(word, "1") for word in re.findall(r"\w+", parameters or "x"))
        yield f"fn f(x: f32[n, m], y: f32[n, m], i: i64[n, m]) {{\n  return {name}({arguments})\n}}\n".encode()


def models():
    """The project's own, and the node tests that come with the onnx package, which reach every op."""
    yield from (file.read_bytes() for file in sorted(MODELS.glob("*.onnx")))
    for file in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        model = onnx.load(file)
        yield model.SerializeToString()
        # As constants, the settings among its inputs can be mutated, and the graph builds without a call.
        for port, data in zip(model.graph.input, sorted(file.parent.glob("test_data_set_0/input_*.pb")), strict=False):
            if port.type.HasField("tensor_type") and data.stat().st_size < 100:
                model.graph.initializer.append(onnx.load_tensor(data))
                model.graph.initializer[-1].name = port.name
        if model.graph.initializer:
            yield model.SerializeToString()


def tensors():
    for k, shape in enumerate([(), (0,), (3,), (2, 3), (2, 1, 3), (1,) * 12]):
        for code in TYPES:
            array = np.arange(np.prod(shape)).reshape(shape).astype(code)
            stored = array.astype(array.dtype.newbyteorder("<>"[k % 2]), order="CF"[k // 3])
            np.lib.format.write_array(file := io.BytesIO(), stored, (1 + k % 3, 0))
            yield file.getvalue()
            raw = onnx.numpy_helper.from_array(array, "x")
            listed = onnx.helper.make_tensor("x", raw.data_type, shape, array.flatten().tolist())
            yield from (raw.SerializeToString(), listed.SerializeToString())
        for dtype in BF16, F8:
            np.save(file := io.BytesIO(), np.zeros(shape, dtype))
            yield file.getvalue()
    raw.ClearField("raw_data")
    raw.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": "weights", "offset": "8", "length": "8"}.items():
        raw.external_data.add(key=key, value=value)
    yield raw.SerializeToString()


def cache_entries():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f.cinn").write_text("fn f(x: i32[1]) {\n  return x + 1\n}\n")
        for device in "cpu", "sim":
            cinnc("run", Path(folder, "f.cinn"), "--device", device, env=os.environ | {"CINN_CACHE_DIR": folder})
        yield from (file.read_bytes() for file in sorted(Path(folder).glob("*.cinn-cache")))


def tuning_records():
    for column in 1, 2, 3:
        settings = "".join(f"{knob[0]} {knob[column]}\n" for knob in KNOBS)
        functions = f"function other.cinn:f\nwarp_chunks 8\n\nfunction model.cinn:main\n{settings}"
        yield f"cinn-tuning 1\ndevice sm_90 NVIDIA H100\n\n{functions}\nend\n".encode()


def words_in(page):
    return set(re.findall(r"\w{2,}", " ".join(re.findall(r"`(.*?)`", (ROOT / "docs" / page).read_text()))))


PARSERS = {
    "text": (
        text,
        lambda: (
            words_in("language.md")
            | words_in("gradients.md")
            | words_in("quantisation.md")
            | {"9223372036854775807", "72057594037927936", "4294967296"}
        ),
    ),
    "onnx": (models, lambda: {schema.name for schema in onnx.defs.get_all_schemas()}),
    "tensor": (tensors, lambda: {"'descr'", "'fortran_order'", "'shape'", "True", "9223372036854775807", *TYPES}),
    "cache": (cache_entries, lambda: {"cinn-c1"}),
    "tuning": (tuning_records, lambda: {"function", "device", "end", *(word for knob in KNOBS for word in knob)}),
}


def seeds(parser):
    return [seed for seed in dict.fromkeys(PARSERS[parser][0]()) if len(seed) <= LARGEST_SEED or parser == "cache"]


def write(folder, contents):
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = [Path(folder, f"seed-{number}") for number in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    return files


if __name__ == "__main__":
    _, parser, folder = sys.argv
    write(folder, seeds(parser))
    Path(f"{folder}.dict").write_text("".join(f'"{word}"\n' for word in sorted(PARSERS[parser][1]())))
