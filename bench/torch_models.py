"""Times pretrained models under torch.compile(backend="cinn") beside eager mode and Inductor: inference, a step of
training with AdamW, and generation. Each contender has a process of its own, and they take turns.

With HF_HUB_OFFLINE=1 the weights are random."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from minilm import peak_megabytes
from peers import prepare_process, save

Step = Callable[[], object]
SIZES = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"
SMOLLM2 = dict(zip(SIZES, (576, 1536, 30, 9, 3), strict=True), vocab_size=49152, tie_word_embeddings=True)
# Where each comes from, and how it is made with random weights.
TEXT_MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", "gpt2", {"n_layer": 6}),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "bert", dict(zip(SIZES, (384, 1536, 6, 12), strict=False))),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "llama", SMOLLM2),
}
PROMPT = [[504, 1296, 3003, 14797, 282, 1420, 359]]  # "The three primary colours of light are"
SHAPES = {"distilgpt2": (2, 128), "minilm": (8, 128), "resnet18": (8, 3, 224, 224)}
KINDS = ["inference", "training", "generation"]
ROUNDS = 5


def text_model(name: str) -> Any:
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    kind: Any = transformers.AutoModel if name == "minilm" else transformers.AutoModelForCausalLM
    source, family, sizes = TEXT_MODELS[name]
    if is_offline():
        return kind.from_config(transformers.AutoConfig.for_model(family, **sizes))
    return kind.from_pretrained(source, dtype=torch.float32)


def is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE") == "1"


def load(name: str, is_training: bool, device: str) -> tuple[Any, Callable[[], torch.Tensor]]:
    """The model, and a function that gives its result or its loss."""
    if name == "resnet18":
        model = timm.create_model("resnet18.a1_in1k", pretrained=not is_offline())
        x = torch.randn(SHAPES[name], device=device)
    else:
        model, x = text_model(name), torch.randint(1000, 9000, SHAPES[name], device=device)
    model.to(device).train(is_training)
    labels = torch.randint(300, (x.numel() if x.ndim == 2 else len(x),), device=device)

    def run() -> torch.Tensor:
        y: torch.Tensor = model(x) if name == "resnet18" else model(x, use_cache=False)[0]
        return torch.nn.functional.cross_entropy(y.flatten(0, -2), labels) if is_training else y

    return model, run


def make_generation(backend: str, device: str) -> Step:
    """Eager mode keeps the cache that grows, which is its quicker one."""
    model, prompt = text_model("smollm2").to(device).eval(), torch.tensor(PROMPT, device=device)
    config: Any = transformers.CompileConfig(backend=backend, mode="default")
    config._compile_all_devices = True  # by default it does not compile for a CPU
    options = {} if backend == "eager" else {"cache_implementation": "static", "compile_config": config}
    options |= {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False}
    return lambda: model.generate(prompt, attention_mask=torch.ones_like(prompt), **options).tolist()


def make_step(name: str, is_training: bool, backend: str, device: str) -> Step:
    torch.manual_seed(0)
    if name == "smollm2":
        return make_generation(backend, device)
    model, run = load(name, is_training, device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    update: Any = optimizer.step
    if backend != "eager":
        run, update = torch.compile(run, backend=backend, fullgraph=True), torch.compile(update, backend=backend)

    def train() -> None:
        optimizer.zero_grad()
        run().backward()  # type: ignore[no-untyped-call, unused-ignore]
        update()

    return train if is_training else torch.no_grad()(run)


def serve(pipe: Connection, name: str, is_training: bool, backend: str, device: str) -> None:
    cache = tempfile.TemporaryDirectory()  # so that the first call compiles
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=f"{cache.name}/inductor", CINN_CACHE_DIR=f"{cache.name}/cinn")
    step = make_step(name, is_training, backend, device)
    while pipe.recv():
        start = time.perf_counter()
        result = step()
        if device != "cpu":
            torch.cuda.synchronize()
        pipe.send((time.perf_counter() - start, peak_megabytes(), result if isinstance(result, list) else None))
        del result
    cache.cleanup()


def contest(name: str, is_training: bool, backends: list[str], device: str, cases: list[dict[str, Any]]) -> float:
    """The faster peer's time over cinn's. Adds the times to `cases`."""
    context, pipes = multiprocessing.get_context("spawn"), {}
    for backend in backends:
        pipes[backend], other = context.Pipe()
        context.Process(target=serve, args=(other, name, is_training, backend, device), daemon=True).start()
        other.close()
    calls: dict[str, list[tuple[float, float, object]]] = {backend: [] for backend in backends}
    for _ in range(2 + ROUNDS):
        for backend, pipe in pipes.items():
            pipe.send(True)
            calls[backend].append(pipe.recv())
            time.sleep(0.05)  # while its threads stop spinning
    for pipe in pipes.values():
        pipe.send(False)
    for child in multiprocessing.active_children():
        child.join()
    if not is_offline() and any(own[-1][2] != calls["eager"][-1][2] for own in calls.values()):
        raise SystemExit(f"{name}: the tokens differ: {calls}")
    medians = {backend: statistics.median(seconds for seconds, *_ in own[2:]) for backend, own in calls.items()}
    ratio = min(value for backend, value in medians.items() if backend != "cinn") / medians["cinn"]
    figures = (
        f"{backend} {medians[backend] * 1e3:.0f} ms (first {own[0][0]:.1f} s, peak {own[-1][1]:.0f} MB)"
        for backend, own in calls.items()
    )
    label, shape = name + " training" * is_training + " generation" * (name not in SHAPES), SHAPES.get(name, ())
    common = {"name": label, "type": "f32", "shape": "x".join(map(str, shape)), "ok": True}
    cases += [common | {"peer": backend, "median_us": seconds * 1e6} for backend, seconds in medians.items()]
    print(f"{label}:", *figures, f"{ratio:.2f}x", sep="  ", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"by default {', '.join(SHAPES)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=KINDS)
    parser.add_argument("--no-inductor", action="store_true")
    parser.add_argument("-o", dest="output", type=Path, metavar="FILE", help="save the times, for chart.py")
    arguments = parser.parse_args()
    prepare_process(len(os.sched_getaffinity(0)))
    backends = ["cinn", "eager"] + ["inductor"] * (not arguments.no_inductor)
    cases: list[dict[str, Any]] = []
    for kind in [arguments.only] if arguments.only else KINDS:
        names = ["smollm2"] if kind == "generation" else arguments.models or SHAPES
        ratios = [contest(name, kind == "training", backends, arguments.device, cases) for name in names]
        save(
            {
                "format": "cinnbench",
                "format_version": 1,
                "measure": "time",
                "device": {"kind": arguments.device},
                "cases": cases,
            },
            arguments.output,
        )
        print(f"{kind}: {statistics.geometric_mean(ratios):.2f} times the faster peer", flush=True)


if __name__ == "__main__":
    main()
