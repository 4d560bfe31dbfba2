"""TensorBoard: torch's SummaryWriter, with add_scalar and add_scalars. Nothing is printed."""

import argparse
from collections import defaultdict
from pathlib import Path

import torch
import truth
from torch import nn
from torch.utils.tensorboard import SummaryWriter


def main(seed: int, out: Path) -> None:
    torch.manual_seed(seed)
    x = torch.randn(3000, 8)
    y = (x @ torch.randn(8) + torch.randn(3000) > 0).long()
    splits = {"train": (x[:1300], y[:1300]), "val": (x[1300:], y[1300:])}
    model = nn.Linear(8, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    values = defaultdict(list)
    with SummaryWriter(out) as writer:
        for epoch in range(8):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[:1300]), y[:1300]).backward()
            optimizer.step()
            accuracies = {}
            for split, (inputs, labels) in splits.items():
                logits = model(inputs).detach()
                loss = nn.functional.cross_entropy(logits, labels).item()
                writer.add_scalar(f"Loss/{split}", loss, epoch)
                accuracies[split] = (logits.argmax(1) == labels).float().mean().item()
                values[f"Loss/{split}"].append(loss)
                values[f"Accuracy/{split}"].append(accuracies[split])
            # This writes a folder for each key, such as Accuracy_val, and the tag in each is "Accuracy".
            writer.add_scalars("Accuracy", accuracies, epoch)
    truth.record("Loss/val", values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
