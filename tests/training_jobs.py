"""Small data and jobs for tests of the training engine."""

from pathlib import Path

import numpy as np

from seatledger.charter.entries.payloads import Device
from seatledger.charter.plans.plan import Metric, Pins
from seatledger.engine.builtin import pins, trainer
from seatledger.engine.data.images import from_parts, save_images
from seatledger.engine.data.text import save_text
from seatledger.engine.job import EngineJob
from seatledger.engine.training.setup import Setup

SMALL = {
    "plain": {"network": "microcnn2", "data": "colour"},
    "resnet": {"network": "microresnet8", "data": "colour"},
    "decoder": {"network": "microformer1", "data": "words"},
}


def blobs(store, *, channels=3, side=8, classes=4, count=200, seed=0):
    """Noisy copies of one random picture a class: easy to learn."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    pictures = random.integers(40, 216, (classes, side, side, channels))
    pixels = (pictures[labels] + random.integers(-40, 40, (count, side, side, channels))).astype(np.uint8)
    images = from_parts([(pixels, labels, False)], [f"c{label}" for label in range(classes)], [])
    return save_images(store, images, "blobs").path


def babble(store, words):
    chosen = np.random.default_rng(0).choice(words.split(), 900)
    return save_text(store, " ".join(chosen)).path


def small_data(store):
    return {
        "colour": blobs(store),
        "grey": blobs(store, channels=1, side=7, classes=3, seed=1),
        "words": babble(store, "red green blue"),
        "numbers": babble(store, "one two three"),
    }


def job(folder: Path, data, values=(), **fields) -> EngineJob:
    usual = {"rule": "bp", **SMALL["plain"], "steps": 6, "batch_size": 8, "validations": 2}
    return EngineJob(
        **{
            "stage": "x1",
            "seed": 1,
            "values": {name: value for name, value in (usual | dict(values)).items() if value is not None},
            "metric": Metric(name="accuracy", goal="max"),
            "pins": Pins(),
            "devices": (Device(kind="cpu", model="test", host="test"),),
            "threads": 1,
            "folder": str(folder),
            "data": {name: str(path) for name, path in data.items()},
        }
        | fields
    )


def run(job: EngineJob, progress=lambda *_: None):
    return trainer.run(job, progress)


def set_up(job: EngineJob) -> Setup:
    return Setup(job, "train", pins.source().digest)
