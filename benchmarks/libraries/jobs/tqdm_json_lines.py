"""tqdm: a loop that prints JSON lines while a bar is showing on stderr, and one line before it starts."""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import truth
from tqdm import tqdm


def main(seed: int) -> None:
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(400, 8))
    y = x @ generator.normal(size=8) + generator.normal(scale=0.3, size=400)
    weights = np.zeros(8)
    values = defaultdict(list)

    def report(epoch: int) -> None:
        errors = (x @ weights - y) ** 2
        metrics = {"epoch": epoch, "train_loss": errors[:300].mean(), "val_loss": errors[300:].mean()}
        print(json.dumps(metrics))
        for label, value in metrics.items():
            values[label].append(value)

    report(0)
    for epoch in tqdm(range(1, 9), desc="Training"):
        weights -= 0.2 * x[:300].T @ (x[:300] @ weights - y[:300]) / 300
        # tqdm redraws at most every 0.1 seconds, and a real epoch takes longer than that.
        time.sleep(0.12)
        report(epoch)
    truth.record("val_loss", values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, help="unused: this job only prints")
    main(parser.parse_args().seed)
