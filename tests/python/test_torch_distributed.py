"""DDP, FSDP2 and DTensor on four gloo ranks, against eager mode on one. The collectives stay with PyTorch."""

import copy
import os

import pytest
import torch
import torch.distributed as dist
from cinn.torch import explain
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close

RANKS = 4

if os.environ.get("CINN_TEST_ALL") != "1":
    pytest.skip("needs CINN_TEST_ALL=1", allow_module_level=True)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(256), nn.Linear(256, 1024), nn.Linear(1024, 256)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


def replicated(model, mesh):
    return torch.compile(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1), backend="cinn")


def sharded(model, mesh):
    for block in model:
        block.compile(backend="cinn")
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def split(model, mesh):
    parallelize_module(model, mesh, {"*.up": ColwiseParallel(), "*.down": RowwiseParallel()})
    return torch.compile(model, backend="cinn", fullgraph=True)


def train(rank, store):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    for spread in replicated, sharded, split:
        torch.compiler.reset()
        torch.manual_seed(0)
        plain = nn.Sequential(Block(), Block())
        model = spread(copy.deepcopy(plain), init_device_mesh("cpu", (RANKS,)))
        optimizers = [torch.optim.SGD(each.parameters(), 0.1, foreach=False) for each in (model, plain)]
        for rows in 3, 5, 2:
            x = torch.randn(RANKS, rows, 256)
            for each, batch, optimizer in zip(
                (model, plain), (x if spread is split else x[rank], x), optimizers, strict=True
            ):
                optimizer.zero_grad()
                each(batch).square().mean().backward()
                optimizer.step()
        weights = [x.full_tensor() if isinstance(x, DTensor) else x for x in model.parameters()]
        assert_close(weights, list(plain.parameters()))
        assert {graph.kind for graph in explain() if graph.regions} == {"forward", "backward"}
        left = {each.origin.op for graph in explain() for each in graph.left}
        assert all(op.startswith("_c10d_functional.") for op in left), left
        assert bool(left) == (spread is split)
    dist.destroy_process_group()


def test_four_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train, (str(tmp_path / "store"),), RANKS)
