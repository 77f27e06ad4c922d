"""What a model costs at its usual layers, tokens or trips, and at ten times as many.

Each figure is one `cinnc` process with no cache: its processor time and its peak resident memory. `plan` lowers for
a GPU. `call` compiles for the CPU and makes one call.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from scaling import measure

ATTEND = """fn attend(x: f32[s, d], w: f32[4, d, d]) {
  y = rms_norm(x)
  weights = softmax(where(arange(s)[:, None] >= arange(s), y @ w[0] @ (y @ w[1]).T, -inf))
  return x + gelu(weights @ (y @ w[2])) @ w[3]
}
"""
Program = tuple[str, str]  # its text, and the shape of its call


def stack(count: int, image: str, weight: str, layer: str, result: str = "y") -> str:
    weights = "".join(f", w{k}: {weight}" for k in range(count))
    layers = "".join(f"  y = {layer.replace('W', f'w{k}')}\n" for k in range(count))
    return f"{ATTEND}fn main(x: {image}{weights}) {{\n  y = x\n{layers}  return {result}\n}}\n"


def layers(times: int) -> Program:
    return stack(24 * times, "f32[s, d]", "f32[4, d, d]", "attend(y, W)"), "s=20,d=16"


def gradients(times: int) -> Program:
    wanted = f"grad(y, [{', '.join(f'w{k}' for k in range(12 * times))}])"
    return stack(12 * times, "f32[s, d]", "f32[4, d, d]", "attend(y, W)", wanted), "s=20,d=16"


def convolutions(times: int) -> Program:
    return stack(50 * times, "f32[n, 16, h, w]", "f32[16, 16, 3, 3]", "relu(conv(y, W, padding=1)) + y"), "n=1,h=9,w=9"


def bytes_(times: int) -> Program:
    layer = "cast(matmul(cast(round(y * 9), i8), W, dtype=i32), f32) * 0.001"
    return stack(100 * times, "f32[s, 64]", "i8[64, 64]", layer), "s=3"


def updates(times: int) -> Program:
    tensors = range(150 * times)
    parameters = ", ".join(f"inout w{k}: f32[{k + 9}], g{k}: f32[{k + 9}], inout t{k}: f32[]" for k in tensors)
    body = "".join(f"  t{k}[...] = t{k} + 1\n  w{k}[...] = w{k} - g{k} / t{k}\n" for k in tensors)
    return f"fn main(n: dim, {parameters}) {{\n{body}}}\n", "n=1"


def tokens(times: int) -> Program:
    """The work grows a hundredfold, and the memory should not."""
    return stack(1, "f32[s, d]", "f32[4, d, d]", "attend(y, W)"), f"s={4096 * times},d=64"


def trips(times: int) -> Program:
    body = "y = zeros([h]); states = for i in range(t) { y = tanh(x[i] + y @ w); yield y }; return states"
    return f"fn main(x: f32[t, h], w: f32[h, h]) {{ {body} }}", f"t={10000 * times},h=64"


FORMS: dict[str, Callable[[int], Program]] = {
    form.__name__.rstrip("_"): form for form in (layers, gradients, convolutions, bytes_, updates, tokens, trips)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cinnc", default="build/bin/cinnc")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    options = parser.parse_args()
    os.environ["OMP_WAIT_POLICY"] = "passive"
    print("| Form | Step | Usual | Tenfold |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cinn")
        for form in options.forms:
            for step in "plan", "call":
                cells = []
                for text, shape in map(FORMS[form], (1, 10)):
                    path.write_text(text)
                    flags = (
                        ["emit", "--stage", "fused"] if step == "plan" else ["run", "--device=cpu", "--shape", shape]
                    )
                    cells.append(measure([options.cinnc, *flags, "--strict", "--no-cache", path]))
                print(f"| {form} | {step} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
