"""Files as people have them give what clean ones give, or an error that names the cause."""

import json
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import DEVICE, cinnc, load_outputs, report, source, tool

TEXT = """# Größe
fn main(x: f32[n, 3],
        w: f32[3]) {
  y = x * w +  # a comment
      1
  # another
  y = y * 2
  return sum(y, axis=1)
}
"""
RECORD = "cinn-tuning 1\ndevice sm_90 H100\n\nfunction model.cinn:main\npointwise_threads 512\n\nend\n"
X, W = np.arange(6, dtype=np.float32).reshape(2, 3), np.float32([1, 10, 100])
LFS = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
UNTIDY = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed": lambda text: text.replace("r\n", "r\r").replace("\n", "\r\n", 2),
    "mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "no last newline": lambda text: text.rstrip(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n") + " \n\n",
}


def save(path, text):
    Path(path).write_bytes(text.encode())
    return path


def inputs(folder="in", **tensors):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, tensor in tensors.items():
        np.save(Path(folder, name), tensor)
    return ["--inputs", folder]


@pytest.mark.parametrize("change", UNTIDY.values(), ids=UNTIDY)
def test_untidy_text(change):
    cinnc("run", save("model.cinn", change(TEXT)), "--device", "ref", *inputs(x=X, w=W), "-o", "out")
    assert load_outputs(0)[0].tolist() == [426, 1092]
    error = cinnc("emit", save("model.cinn", change(TEXT.replace("y * 2", "z * 2"))), status=1).stderr
    place, line, caret = error.splitlines()
    assert place.endswith("model.cinn:7:7: z is not defined")
    assert line[caret.index("^")] == "z"


@pytest.mark.parametrize("change", UNTIDY.values(), ids=UNTIDY)
def test_untidy_tuning_records(change):
    model = source("fn main(x: f32[n]) { return x + 1 }")
    assert "__launch_bounds__(512" in cinnc("emit", model, "--tuning", save("record", change(RECORD))).stdout


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_named(encoding):
    Path("model.cinn").write_bytes(("\ufeff" + TEXT).encode(encoding))
    assert "model.cinn: this text is in UTF-16" in cinnc("emit", "model.cinn", status=1).stderr


def small_model(names):
    graph, first, second, result, dim, node, weight = names
    ports = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [dim, 3]) for name in (first, result)]
    ports.insert(1, onnx.helper.make_tensor_value_info(second, onnx.TensorProto.INT64, [dim + "'"]))
    nodes = [
        onnx.helper.make_node("Gather", [first, second], [node], name=node),
        onnx.helper.make_node("Add", [node, weight], [result], name=node),
    ]
    ports[2].type.tensor_type.ClearField("shape")
    weights = [onnx.numpy_helper.from_array(W, weight)]
    return onnx.helper.make_model(onnx.helper.make_graph(nodes, graph, ports[:2], ports[2:], weights))


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_paths_with_spaces_and_accents(device, monkeypatch):
    folder = Path("mes modèles (1) 'é' $x %s 日本")
    flags = [*inputs(folder / "entrées 1", input_0=X, input_1=np.int64([1])), "--device", device]
    monkeypatch.setenv("CINN_CACHE_DIR", str(folder.resolve() / "caché"))
    model = folder / "été 2.onnx"
    onnx.save(small_model("gxiynaw"), model, save_as_external_data=True, location="poids lourds é", size_threshold=0)
    kind = "cpu" if device == "cpu" else "cuda"
    name = report("build", model, "--device", kind, *["--arch", "sm_90"] * (kind == "cuda"), "-o", folder / "a b")[
        "name"
    ]
    for file in model, folder / "a b" / f"lib{name}.so":
        cinnc("run", file, *flags, "-o", folder / "résultats 1")
        assert np.load(folder / "résultats 1/0/output_0.npy").tolist() == [[4, 14, 105]]
    assert report("run", model, *flags)["kernels_compiled"] == 0
    cinnc("run", save(folder / "été 2.cinn", TEXT), *flags[2:], *inputs(x=X, w=W), "-o", "out")
    assert load_outputs(0)[0].tolist() == [426, 1092]


@pytest.mark.parametrize("code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_each_form_of_npy(code):
    array = (np.arange(24).reshape(2, 3, 4) * 5 % 7).astype(code)
    forms = [(version, order, ends) for version in (1, 2, 3) for order in "CF" for ends in "<>"]
    flags = []
    for k, (version, order, ends) in enumerate(forms):
        flags += inputs(f"in{k}")
        with Path(f"in{k}/x.npy").open("wb") as file:
            np.lib.format.write_array(file, array.astype(array.dtype.newbyteorder(ends), order=order), (version, 0))
    cinnc("run", source("fn main<T>(x: T[a, b, c]) { return x[:, 1:] }"), "--device", "ref", *flags, "-o", "out")
    for k in range(len(forms)):
        np.testing.assert_array_equal(load_outputs(k)[0], array[:, 1:], strict=True)


@pytest.mark.parametrize(
    ("dtype", "named"),
    [
        ("f8", "f64"),
        (">i8", "i64"),
        ("V2", "bf16"),
        ("c8", "'<c8'"),
        ("U3", "'<U3'"),
        ("O", "'|O'"),
        ("f4,f4", "records"),
    ],
)
def test_a_wrong_element_type_is_named_with_the_expected_one(dtype, named):
    flags = inputs(x=np.zeros((2, 3), dtype), w=W)
    error = cinnc("run", source(TEXT), "--device", "ref", *flags, status=1).stderr
    assert re.search(rf"\bx\b.*{re.escape(named)}.*\bf32\b", error)


@pytest.mark.parametrize("name", ["model.onnx", "model.cinn", "model", "weights", "in/input_0.npy", "in/input_0.pb"])
def test_a_git_lfs_pointer_is_recognised(name):
    onnx.save(small_model("gxiynaw"), "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    flags = inputs(input_1=np.int64([1]))
    save(name, LFS)
    error = cinnc("run", name if "model" in name else "model.onnx", "--device", "ref", *flags, status=1).stderr
    assert f"{name}: this is a Git LFS pointer" in error


# Each would break out of some generated file, were it pasted in.
ODD = {
    "code": '*/ " \\" \' ??/\n#error odd\r#error odd\n%n%s {} @ \\',
    "markup": '</script><script id="odd"></script><!-- & \u2028 \x1b[2J é "]; odd [label="',
    "path": "../../odd",
    "long": "9" + "x" * 5000,
}


def odd_model(odd):
    names = [f"{odd}{k}{odd}" for k in range(7)]
    Path("a/b").mkdir(parents=True)
    onnx.save(small_model(names), "a/b/model.onnx")
    return "a/b/model.onnx", names


@pytest.mark.parametrize("odd", ODD.values(), ids=ODD)
@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_odd_names_stay_text(odd, device):
    model, names = odd_model(odd)
    flags = [*inputs("a/b/in", input_0=X, input_1=np.int64([1])), "--device", device, "-o", "a/b/out"]
    target = ["--device", "cpu"] if device == "cpu" else ["--arch", "sm_90"]
    built = report("build", model, *target, "-o", "a/b/built")
    for file in model, "a/b/built/libmodel.so":
        call = report("run", file, *flags)["calls"][0]
        assert call["rung"] == "symbolic"
        assert np.load("a/b/out/0/output_0.npy").tolist() == [[4, 14, 105]]
    assert report("run", model, *flags)["calls"][0]["dims"][names[4]] == 2
    assert re.fullmatch(r"[A-Za-z]\w*", built["functions"][0]["name"], re.ASCII)
    for compiler, language, standard in ("cc", "c", "c99"), ("c++", "c++", "c++11"):
        options = ["-fsyntax-only", "-Wall", "-Werror", f"-std={standard}", "-x", language]
        subprocess.run([compiler, *options, "a/b/built/model.h"], check=True)
    assert report("explain", model, "--device", device)["groups"]
    assert report("cache", "list")["entries"]
    written = {str(file) for file in Path().rglob("*") if file.is_file() and file.parts[0] != "cache"}
    expected = (
        "model.onnx in/input_0.npy in/input_1.npy out/0/output_0.npy built/model.h built/libmodel.a built/libmodel.so"
    )
    assert written == {f"a/b/{file}" for file in expected.split()}


@pytest.mark.parametrize("odd", ODD.values(), ids=ODD)
def test_odd_names_print_as_a_graph_that_reads_back(odd):
    printed = cinnc("emit", odd_model(odd)[0], "--stage", "ir").stdout
    assert cinnc("emit", source(printed), "--stage", "ir").stdout == printed


def test_an_input_is_never_read_from_outside_its_folder():
    onnx.save(small_model(["g", "../x", "i", "y", "n", "a", "w"]), "model.onnx")
    np.save("x", X)
    assert "has no" in cinnc("run", "model.onnx", "--device", "ref", *inputs(i=np.int64([1])), status=1).stderr


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(page).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes))

    def handle_data(self, text):
        self.texts.append(text)


def test_odd_names_add_nothing_to_a_page():
    odd = ODD["markup"]
    onnx.save(small_model("gxiynaw"), "plain.onnx")
    for model, page in (odd_model(odd)[0], "odd.html"), ("plain.onnx", "plain.html"):
        tool("cinnbench", model, "--device", "sim", "--html", page)
    assert Tags("odd.html").tags == Tags("plain.html").tags
    record = next(text for text in Tags("odd.html").texts if text.lstrip().startswith("{"))
    assert json.dumps(odd)[1:-1] in json.dumps(json.loads(record))
