"""torchrun pretrain.py TEXT FOLDER SEED STEPS: trains on every rank, and resumes from its checkpoint."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from model import DEVICE, evaluate, learn, network, split, windows
from torch.nn.parallel import DistributedDataParallel

text, folder, seed, steps = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
if DEVICE != "cpu":
    torch.cuda.set_device(DEVICE)
dist.init_process_group("gloo" if DEVICE == "cpu" else "nccl")
rank, ranks = dist.get_rank(), dist.get_world_size()
torch.manual_seed(seed)
model, (train, validation), done = network(), split(windows(text)), 0
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
if (checkpoint := folder / "checkpoint.pt").exists():
    saved = torch.load(checkpoint, map_location=DEVICE)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    # The last step is taken again, so that a run which had all but ended still prints its loss.
    done = min(saved["step"], steps - 1)
parallel = DistributedDataParallel(model)
for step in range(done + 1, steps + 1):
    learn(parallel, optimizer, train, (seed * steps + step) * ranks + rank)
    if rank == 0 and (step % 100 == 0 or step == steps):
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        torch.save(state, folder / "draft.pt")
        (folder / "draft.pt").replace(checkpoint)
        print(f"step {step}: loss {evaluate(model, validation):.6f} on {ranks} ranks")
dist.barrier()
dist.destroy_process_group()
