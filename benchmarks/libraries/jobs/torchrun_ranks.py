"""torchrun: two ranks that each print their own loss at each step and write their own file.

Run by itself, this file starts itself under torchrun.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import truth
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def launch(seed: int, out: Path) -> None:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2"]
    # Port 0 takes any free port, so that several runs can share a machine.
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, *rendezvous, __file__, "--seed", str(seed), "--out", str(out)], check=True)


def train(seed: int, out: Path) -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(seed)
    weights = torch.randn(8, 1)
    model = DistributedDataParallel(nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    batches = torch.Generator().manual_seed(seed * ranks + rank)
    losses = []
    with (out / f"metrics_rank{rank}.jsonl").open("w") as log:
        for step in range(1, 11):
            x = torch.randn(32, 8, generator=batches)
            loss = nn.functional.mse_loss(model(x), x @ weights)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            print(f"[rank {rank}] step {step} loss {loss.item():.4f}")
            log.write(json.dumps({"step": step, "loss": loss.item()}) + "\n")

    gathered = [torch.empty(len(losses), dtype=torch.float64) for _ in range(ranks)]
    dist.all_gather(gathered, torch.tensor(losses, dtype=torch.float64))
    dist.destroy_process_group()
    if rank == 0:
        values = {f"rank{index}/loss": series for index, series in enumerate(gathered)}
        truth.record("mean/loss", values | {"mean/loss": torch.stack(gathered).mean(0)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if dist.is_torchelastic_launched():
        train(args.seed, args.out)
    else:
        launch(args.seed, args.out)
