"""MLflow: a script that logs only to the tracker, with and without a step."""

import argparse
from pathlib import Path

import mlflow
import truth
from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

EPOCHS = 4
RATE = 0.0005


def main(seed: int) -> None:
    x, y = make_classification(3000, n_features=20, n_informative=8, random_state=seed)
    x_val, y_val = x[900:], y[900:]
    batches = [(x[start : start + 300], y[start : start + 300]) for start in range(0, 900, 300)]
    model = SGDClassifier("log_loss", learning_rate="constant", eta0=RATE, random_state=seed)
    mlflow.set_experiment("classifier")
    with mlflow.start_run() as run:
        mlflow.log_params({"seed": seed, "lr": RATE, "epochs": EPOCHS})
        for epoch in range(EPOCHS):
            for x_batch, y_batch in batches:
                model.partial_fit(x_batch, y_batch, classes=[0, 1])
                mlflow.log_metric("train/loss", log_loss(y_batch, model.predict_proba(x_batch)))
            loss = log_loss(y_val, model.predict_proba(x_val))
            mlflow.log_metrics({"val/loss": loss, "val/accuracy": model.score(x_val, y_val)}, step=epoch)
        mlflow.log_metric("train_accuracy", model.score(x[:900], y[:900]))

    client, run_id = mlflow.MlflowClient(), run.info.run_id
    values = {}
    for label in client.get_run(run_id).data.metrics:
        history = sorted(client.get_metric_history(run_id, label), key=lambda metric: metric.timestamp)
        values[label] = [metric.value for metric in history]
    truth.record("val/loss", values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, help="unused: the tracker chooses where to write")
    main(parser.parse_args().seed)
