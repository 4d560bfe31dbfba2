"""LightGBM: boosting with a training and a validation set, each round printed by log_evaluation."""

import argparse
from pathlib import Path

import lightgbm as lgb
import truth
from sklearn.datasets import make_classification


def main(seed: int, out: Path) -> None:
    x, y = make_classification(2000, n_features=20, n_informative=8, random_state=seed)
    train = lgb.Dataset(x[:1300], y[:1300])
    valid = lgb.Dataset(x[1300:], y[1300:], reference=train)
    params = {
        "objective": "binary",
        "metric": ["auc", "binary_logloss"],
        "num_leaves": 8,
        "num_threads": 1,
        "seed": seed,
    }
    evals_result: dict[str, dict[str, list[float]]] = {}
    booster = lgb.train(
        params,
        train,
        15,
        valid_sets=[train, valid],
        callbacks=[lgb.log_evaluation(), lgb.record_evaluation(evals_result)],
    )
    booster.save_model(out / "model.txt")

    values = {
        f"{split}'s {metric}": series
        for split, metrics in evals_result.items()
        for metric, series in metrics.items()
    }
    truth.record("valid_1's binary_logloss", values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
