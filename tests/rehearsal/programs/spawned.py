"""An FSDP1 trainer that starts its own ranks, and lets the guard save them."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel
from torchdata.stateful_dataloader import StatefulDataLoader

from fsdplint.runtime import load, save


def main(rank, ranks):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
    dist.init_process_group("nccl", rank=rank, world_size=ranks)
    torch.cuda.set_device(rank)
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.2), nn.Linear(8, 1))
    model = FullyShardedDataParallel(net, device_id=rank, sync_module_states=True, use_orig_params=True)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    torch.manual_seed(rank)
    loader = StatefulDataLoader(torch.randn(24, 8), batch_size=4)
    state = {"model": model, "optimizer": optimizer, "loader": loader, "step": 0}
    if os.path.exists("last"):
        load(state, "last")
    while state["step"] < 8:
        for batch in loader:
            model(batch.to(rank)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            state["step"] += 1
            if state["step"] in (2, 4):
                save(state, "last")
    dist.destroy_process_group()


if __name__ == "__main__":
    count = torch.cuda.device_count()
    torch.multiprocessing.spawn(main, args=(count,), nprocs=count)
