"""What the PyTorch tests share."""

import os

import torch
from torch import nn

DEVICE = os.environ.get("CINN_TEST_DEVICE", "cpu")
CLOSE = {"rtol": 1e-3, "atol": 1e-4}


def randn(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


class Block(nn.Module):
    """Its sums over the batch need a workspace, forward and backward."""

    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(64), nn.Linear(64, 128), nn.Linear(128, 64)

    def forward(self, x):
        y = x + self.down(nn.functional.gelu(self.up(self.norm(x))))
        return (y - y.mean(0)).softmax(-1) * y


def twin_blocks():
    torch.compiler.reset()
    torch.manual_seed(0)
    ours, theirs = Block().to(DEVICE), Block().to(DEVICE)
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]
