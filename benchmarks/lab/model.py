"""A model that predicts each byte of a text from the eight before it. It knows nothing of Seatledger."""

import os
from pathlib import Path

import torch
from torch import nn

CONTEXT, WIDTH = 8, 128
BATCH = int(os.environ.get("LAB_BATCH", "64"))
DEVICE = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"


def network():
    layers = (
        nn.Embedding(256, 16),
        nn.Flatten(),
        nn.Linear(16 * CONTEXT, WIDTH),
        nn.GELU(),
        nn.Linear(WIDTH, 256),
    )
    return nn.Sequential(*layers).to(DEVICE)


def windows(path, *, capitals=False):
    text = Path(path).read_bytes()
    text = bytearray(text.upper() if capitals else text)
    return torch.frombuffer(text, dtype=torch.uint8).unfold(0, CONTEXT + 1, 1)


def split(rows):
    """The last tenth is for validation."""
    return rows[: len(rows) * 9 // 10], rows[len(rows) * 9 // 10 + CONTEXT :]


def loss_on(model, rows):
    rows = rows.to(DEVICE).long()
    return nn.functional.cross_entropy(model(rows[:, :-1]), rows[:, -1])


def learn(model, optimizer, rows, draw):
    """Take one step. The batch depends only on `draw`, so a resumed run sees what a whole one would."""
    picked = torch.randint(len(rows), (BATCH,), generator=torch.Generator().manual_seed(draw))
    optimizer.zero_grad()
    loss_on(model, rows[picked]).backward()
    optimizer.step()


@torch.no_grad()
def evaluate(model, rows):
    return loss_on(model, rows[:8192]).item()
