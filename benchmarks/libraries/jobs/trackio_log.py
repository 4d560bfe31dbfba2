"""Trackio: a script that logs only to the tracker, with and without a step."""

import argparse
from collections import defaultdict
from pathlib import Path

import trackio
import truth
from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from trackio.sqlite_storage import SQLiteStorage

EPOCHS = 4
RATE = 0.0005


def main(seed: int) -> None:
    x, y = make_classification(3000, n_features=20, n_informative=8, random_state=seed)
    x_val, y_val = x[900:], y[900:]
    batches = [(x[start : start + 300], y[start : start + 300]) for start in range(0, 900, 300)]
    model = SGDClassifier("log_loss", learning_rate="constant", eta0=RATE, random_state=seed)
    run = trackio.init(project="classifier", config={"seed": seed, "lr": RATE, "epochs": EPOCHS})
    for epoch in range(EPOCHS):
        for index, (x_batch, y_batch) in enumerate(batches):
            model.partial_fit(x_batch, y_batch, classes=[0, 1])
            loss = log_loss(y_batch, model.predict_proba(x_batch))
            trackio.log({"train/loss": loss}, step=epoch * len(batches) + index)
        loss = log_loss(y_val, model.predict_proba(x_val))
        trackio.log({"epoch": epoch, "val/loss": loss, "val/accuracy": model.score(x_val, y_val)})
    trackio.finish()

    values = defaultdict(list)
    for entry in SQLiteStorage.get_logs(run.project, run_id=run.id):
        for label, value in entry.items():
            if label not in ("step", "timestamp"):
                values[label].append(value)
    truth.record("val/loss", values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, help="unused: the tracker chooses where to write")
    main(parser.parse_args().seed)
