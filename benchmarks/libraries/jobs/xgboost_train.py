"""XGBoost: boosting with a training and a validation set, each round printed."""

import argparse
from pathlib import Path

import truth
import xgboost as xgb
from sklearn.datasets import make_classification


def main(seed: int, out: Path) -> None:
    x, y = make_classification(2000, n_features=20, n_informative=8, random_state=seed)
    train, valid = xgb.DMatrix(x[:1300], y[:1300]), xgb.DMatrix(x[1300:], y[1300:])
    params = {
        "objective": "binary:logistic",
        "eval_metric": ["auc", "logloss"],
        "max_depth": 3,
        "nthread": 1,
        "seed": seed,
    }
    evals_result: dict[str, dict[str, list[float]]] = {}
    booster = xgb.train(
        params, train, 15, evals=[(train, "train"), (valid, "valid")], evals_result=evals_result
    )
    booster.save_model(out / "model.json")

    values = {
        f"{split}-{metric}": series
        for split, metrics in evals_result.items()
        for metric, series in metrics.items()
    }
    truth.record("valid-logloss", values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
