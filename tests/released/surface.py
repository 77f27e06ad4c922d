"""Prints what programs can depend on, one fact on a line. `surface.py > surface.txt` records what has been added."""

import ast
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STORED = Path(__file__).resolve().parent / "stored"
BIN = Path(os.environ.get("CINN_TEST_BIN", ROOT / "build/bin")).resolve()


def tool(name, *arguments):
    return subprocess.run([BIN / name, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True).stdout


def declarations(header):
    """A member's place is part of its line, so one can only be added at the end."""
    text = re.sub(r'//.*|^#.*|extern "C" \{|CINN_API', "", header.read_text(), flags=re.MULTILINE)
    text = " ".join(text.split()).replace("( ", "(")
    compound = r"(?:typedef )?(struct|enum) ?(\w*) \{(.*?)\} ?\w*;"
    for kind, name, body in re.findall(compound, text):
        members = [member.strip() for member in body.split(";" if kind == "struct" else ",") if member.strip()]
        for place, member in enumerate(members):
            yield f"{header.name}: {kind} {name}: {member if '=' in member else f'{place}: {member}'}"
    for statement in re.sub(compound, "", text).split(";")[:-1]:
        yield f"{header.name}: {statement.strip()}"


def generated_header():
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--device", "cpu", "--arch", "x86-64" if os.uname().machine == "x86_64" else "generic", "--no-cache"]
        tool("cinnc", "build", STORED / "version1.cinn", "--fn", "scale", "-o", folder, *flags)
        yield from declarations(Path(folder, "version1.h"))


def flags():
    commands = re.findall(r"^  ([a-z]+) ", tool("cinnc", "--help"), re.MULTILINE)
    for command in [*(["cinnc", name] for name in commands), ["cinnbench"]]:
        for flag in sorted(set(re.findall(r"^ +(--?[a-z][a-z0-9-]*)", tool(*command, "--help"), re.MULTILINE))):
            yield f"{' '.join(command)} {flag}"


def members(prefix, value):
    if isinstance(value, list):
        for item in value:
            yield from members(prefix + "[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from members(f"{prefix}.{key}", item)
    else:
        yield f"{prefix}: {'number' if type(value) in (int, float) else type(value).__name__}"


def reports():
    call = [STORED / "version1.cinn", "--fn", "scale", "--device", "sim", "--shape", "rows=2,h=8", "--json"]
    for command in (["cinnc", "run"], ["cinnc", "explain"], ["cinnbench"]):
        yield from members(" ".join(command) + " --json ", json.loads(tool(*command, *call)))


def python_names():
    """The public names of the package's public modules, and of the class that `compile` returns."""
    for name in ("__init__.py", "torch.py", "_function.py"):
        nodes = ast.parse((ROOT / "python/cinn" / name).read_text()).body
        if name == "_function.py":
            nodes = [member for node in nodes if getattr(node, "name", "") == "Function" for member in node.body]
        for node in nodes:
            if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "__all__":
                yield from (f"{name}: {each}" for each in ast.literal_eval(node.value))
            elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                places = [*enumerate(node.args.args), *(("named", each) for each in node.args.kwonlyargs)]
                yield from (f"{name}: {node.name}({place}: {each.arg})" for place, each in places)


def surface():
    headers = [*sorted((ROOT / "include/cinn").glob("*.h")), ROOT / "src/runtime/descriptor.h"]
    kernels = json.loads(tool("cinnc", "kernels", "--json"))["kernels"]
    lines = [line for header in headers for line in declarations(header)]
    lines += [*generated_header(), *flags(), *reports(), *python_names()]
    return list(dict.fromkeys(lines + [f"kernel {kernel['name']}" for kernel in kernels]))


if __name__ == "__main__":
    print("\n".join(surface()))
