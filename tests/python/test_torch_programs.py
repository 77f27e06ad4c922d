"""Random programs of views, updates in place, and ops on both sides of the partition, against eager mode.

CINN_FUZZ_SEEDS=0:500 runs more.
"""

import os
import random

import pytest
import torch
from cinn._torch import compile_graph
from cinn._torch.decompositions import decompositions
from functorch.compile import aot_function, nop

DEVICE = os.environ.get("CINN_TEST_DEVICE", "cpu")
SEEDS = range(*map(int, os.environ.get("CINN_FUZZ_SEEDS", "0:12").split(":")))

# Each takes square matrices and gives one. An update reads a copy, since eager mode refuses most overlaps.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: (a * b).sin(),
    lambda a, b: a - b.mean(0),
    lambda a, b: a.softmax(1),
    lambda a, b: a.cumsum(0) / 4,
    lambda a, b: a @ b / 4,
    lambda a, b: torch.addmm(a[0], a, b).cos(),
    lambda a, b: (a @ b).T[1:].T @ (b @ a / 16)[None, 1:][0],
    lambda a, b: a.flip(0),
    lambda a, b: torch.cat([a[:, 1:], b[:, :1]], 1),
    lambda a, b: a[b.abs().sum(1).mul(0).long() + 1],
    lambda a, b: torch.ones_like(a),
    lambda a, b: a.clone(),
    lambda a, b: a.T,
    lambda a, b: a[None].permute(2, 0, 1)[:, 0],
    lambda a, b: a.reshape(-1).view(a.shape),
    lambda a, b: a + b.diagonal(),
    lambda a, b: a.add_(b * 0.5),
    lambda a, b: a.copy_(b.clone()),
    lambda a, b: (a[1:].copy_(b[:-1].clone()), a)[1],
    lambda a, b: (a[:, ::2].mul_(0.5), b)[1],
    lambda a, b: (a[-1].fill_(2), b)[1],
    lambda a, b: (a.diagonal().add_(1), b)[1],
    lambda a, b: a.index_put_((torch.arange(2, device=a.device),), b[:2] * 2),
]


def outcome(run, size):
    torch.manual_seed(size)
    plain, turned, wide = (torch.randn(size, size + extra, dtype=torch.float64, device=DEVICE) for extra in (0, 0, 3))
    inputs = plain, turned.T, wide[:, 2:-1]
    results = run(*inputs)
    storages = [tensor.untyped_storage().data_ptr() for tensor in (*inputs, *results)]
    return results, plain, turned, wide, [storages.index(storage) for storage in storages]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    def program(*inputs):
        rng, values = random.Random(seed), list(inputs)
        for _ in range(rng.randint(3, 14)):
            values.append(rng.choice(STEPS)(rng.choice(values[-5:]), rng.choice(values)))
        return [values[-1], *rng.sample(values, 2)]

    def traced(compiler):
        options = {"decompositions": decompositions(), "keep_inference_input_mutations": True, "dynamic": seed % 3 == 0}
        return outcome(aot_function(program, compiler, **options), size)

    size = 3 + seed % 5
    want = outcome(program, size)
    try:
        torch.testing.assert_close(traced(compile_graph), want)
    except Exception:
        try:
            torch.testing.assert_close(traced(nop), want)
        except Exception:
            pytest.skip("AOTAutograd alone fails on this program")
        raise
