"""Keras: a classifier fitted with the progress bar and a CSVLogger. It needs KERAS_BACKEND=torch."""

import argparse
from pathlib import Path

import keras
import truth
from sklearn.datasets import make_classification


def main(seed: int, out: Path) -> None:
    keras.utils.set_random_seed(seed)
    x, y = make_classification(2000, n_features=20, n_informative=8, random_state=seed)
    model = keras.Sequential(
        [keras.Input((20,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(2, "softmax")]
    )
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(
        x,
        y,
        batch_size=32,
        epochs=5,
        validation_split=0.35,
        verbose=1,
        callbacks=[keras.callbacks.CSVLogger(out / "training.csv")],
    )
    truth.record("val_loss", history.history)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
