"""scikit-learn: a verbose MLP, which prints its loss and its validation score at each iteration."""

import argparse
from pathlib import Path

import truth
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier


def main(seed: int) -> None:
    x, y = make_classification(3000, n_features=20, n_informative=8, random_state=seed)
    model = MLPClassifier(
        (32,), max_iter=12, early_stopping=True, validation_fraction=0.35, verbose=True, random_state=seed
    )
    model.fit(x, y)
    truth.record(
        "Validation score", {"loss": model.loss_curve_, "Validation score": model.validation_scores_}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, help="unused: this job only prints")
    main(parser.parse_args().seed)
