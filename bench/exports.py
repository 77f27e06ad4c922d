"""Exports two pretrained models from PyTorch, and checks that cinn gives PyTorch's results, each from one plan:
distilgpt2 with a key-value cache, for 20 greedy tokens from an empty cache, and ResNet-18 at several image sizes."""

from __future__ import annotations

import argparse
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import cinn
import numpy as np
import timm
import torch
import transformers
from torch import Tensor

PROMPT, NEW_TOKENS = "The best way to learn a language is", 20
IMAGES = [(1, 224, 224), (2, 97, 160), (3, 32, 32), (1, 1, 1)]
TOLERANCE = 1e-4  # as a share of the largest result


class Decoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Takes the new tokens and each layer's keys and values, and gives the logits and the longer cache."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def error_of(got: Tensor, expected: Tensor) -> float:
    return float((got.cpu() - expected).abs().max() / expected.abs().max())


def check_gpt2(folder: Path, device: str) -> tuple[cinn.Function, list[float]]:
    name = "distilbert/distilgpt2"
    original: Any = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    config, path = original.config, folder / "distilgpt2.onnx"

    def cache(batch: int, length: int) -> list[Tensor]:
        shape = batch, config.n_head, length, config.n_embd // config.n_head
        return [torch.zeros(shape) for _ in range(2 * config.n_layer)]

    sample = torch.zeros(2, 3, dtype=torch.int64), cache(2, 5)
    axes = [{0: "batch", 1: "length"}, [{0: "batch", 2: "past"}] * 2 * config.n_layer]
    torch.onnx.export(Decoder(original).eval(), sample, path, dynamic_shapes=axes, verbose=False)
    model, text, errors = cinn.compile(path), tokenizer(PROMPT).input_ids, []
    inputs = [tensor.to(device) for tensor in (torch.tensor([text]), *cache(1, 0))]
    for _ in range(NEW_TOKENS):
        logits, *past = model(*inputs)
        expected = original(torch.tensor([text])).logits[0, -1]  # from the whole text, with no cache
        text.append(int(logits[0, -1].argmax()))
        errors.append(error_of(logits[0, -1], expected) if text[-1] == expected.argmax() else np.inf)
        inputs = [torch.tensor([text[-1:]], device=device), *past]
    print(repr(tokenizer.decode(text)))
    return model, errors


def check_resnet(folder: Path, device: str) -> tuple[cinn.Function, list[float]]:
    original, path = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval(), folder / "resnet18.onnx"
    axes = [{0: "batch", 2: "height", 3: "width"}]
    # Some releases of the exporter's optimizer fold the batch norms wrongly, for ONNX Runtime too.
    torch.onnx.export(
        original, (torch.zeros(2, 3, 224, 192),), path, dynamic_shapes=axes, verbose=False, optimize=False
    )
    model = cinn.compile(path)
    images = [torch.randn(batch, 3, height, width) for batch, height, width in IMAGES]
    return model, [error_of(model(image.to(device)), original(image)) for image in images]


def main() -> int:
    checks = {"distilgpt2": check_gpt2, "resnet18": check_resnet}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=checks)
    parser.add_argument("--keep", type=Path, help="a folder for the exported models")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    failures = 0
    for name in [given.only] if given.only else checks:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            model, errors = checks[name](given.keep or Path(folder), given.device)
        error, plans = np.max(errors), model.report()["plans"]
        passed = error <= TOLERANCE and plans == 1
        print(f"{'ok' if passed else 'FAIL'} {name}: {len(errors)} calls, {plans} plan, largest error {error:.1e}")
        failures += not passed
    return failures


if __name__ == "__main__":
    sys.exit(main())
