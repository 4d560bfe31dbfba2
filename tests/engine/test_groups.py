"""The sums of an evaluation's examples, as the trainer reports them."""

import math

import msgspec
import numpy as np
import pytest
import torch
from training_jobs import SMALL, job, run, small_data

from seatledger.engine.training.groups import summed


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return small_data(tmp_path_factory.mktemp("store"))


@pytest.fixture
def make(tmp_path_factory, data):
    return lambda values=(), **fields: job(tmp_path_factory.mktemp("run"), data, values, **fields)


def gives_the_means(result):
    means = {name: math.fsum(sums) / sum(result.items.sizes) for name, sums in result.items.sums.items()}
    return means == pytest.approx({name: result.metrics[name] for name in ("accuracy", "nll")}, rel=1e-8)


def test_text_is_summed_by_passage_and_images_are_shuffled():
    first_half = (np.arange(10_240) < 5_120).astype(float)
    text, images = (summed(first_half, first_half * math.pi, is_text=is_text) for is_text in (True, False))
    assert (text.clusters, text.sums["accuracy"]) == (32, [320] * 16 + [0] * 16)
    assert (images.clusters, images.sizes) == (10_240, [320] * 32)
    assert all(120 < total < 200 for total in images.sums["accuracy"])
    assert len(msgspec.json.encode(images)) < 1024
    few = [summed(np.ones(size), np.ones(size), is_text=True).sizes for size in (1, 40, 1024)]
    assert few == [[1], [20, 20], [256] * 4]


@pytest.mark.parametrize(("family", "larger"), [("plain", "microcnn3"), ("decoder", "microformer2")])
def test_every_run_on_a_split_has_the_same_groups(make, family, larger):
    given = make(SMALL[family])
    first = run(given)
    other = run(make(SMALL[family] | {"rule": "ff", "network": larger, "batch_size": 40, "steps": 2}, seed=2))
    tested = run(msgspec.structs.replace(given, phase="test"))
    assert all(map(gives_the_means, (first, other, tested)))
    assert first.items.digest == other.items.digest != tested.items.digest
    reshuffled = run(make(SMALL[family] | {"split_seed": 1}))
    assert (reshuffled.items.digest == first.items.digest) == (family == "decoder")


def test_the_sums_are_those_of_the_validation_that_is_scored(make, monkeypatch):
    rates = torch.tensor([0.1] * 20 + [0.0] * 7 + [-1.0] * 3)  # It learns, and then unlearns.
    monkeypatch.setattr("seatledger.engine.training.step.schedule", lambda *_: rates)
    values = SMALL["decoder"] | {"steps": 30, "validations": 3, "optimizer": "sgd", "momentum": 0, "lr": 0.1}
    best, late = run(make(values | {"endpoint": "best"})), run(make(values, stop_after=13))
    assert (best.metrics["endpoint_step"], late.status) == (20, "timeout")
    assert gives_the_means(best) and gives_the_means(late)


def test_a_run_that_diverges_has_no_sums(make):
    result = run(make({"lr": 1e30}))
    assert (result.status, result.items) == ("nonfinite", None)
