"""Verdicts on the engine's runs, which allow for the choice of examples where the receipts have sums."""

import random

import pytest
from memory_study import Bench, item_sums

from seatledger.templates.analysis import verdicts

PINNED = "a" * 64


def judged(sums_of):
    """Every seed of fa leads by about a point, all of it in two of the 20 groups."""
    bench = Bench()
    bench.register(
        engine=True,
        axes={"rule": ["bp", "fa"], "network": ["small"]},
        settings={"data": "set"},
        seeds=range(5),
        predictions=[{"stage": "s", "better": {"rule": "fa"}, "than": {"rule": "bp"}}],
        pins={
            "source": {"digest": PINNED},
            "data": {"set": {"digest": PINNED, "test": PINNED}},
            "networks": {"small/set": {"digest": PINNED, "parameters": 10, "macs": 10}},
        },
    )

    def outcome(values):
        right = [70] * 20 if values["rule"] == "bp" else [95, 65] + [70] * 18
        right[2] += random.Random(f"{values['rule']}{values['seed']}").randint(-2, 2)
        if (answered := sums_of(values)) is None:
            return sum(right) / 2000
        return item_sums([100] * 20, answered, accuracy=right)

    (found,) = verdicts(bench.fill(outcome))
    return found, bench.documents()["plans/p/README.md"]


def test_a_lead_that_rests_on_a_few_examples_is_not_supported():
    found, page = judged(lambda values: "the same")
    assert (found.verdict, found.evidence) == ("not supported", "too thin")
    assert "on such items" in page and "on this test set" not in page


@pytest.mark.parametrize(
    "sums_of",
    [
        lambda values: None,
        lambda values: "the same" if values["seed"] else None,
        lambda values: values["rule"],
    ],
    ids=["no sums", "some without", "other examples"],
)
def test_runs_that_cannot_be_paired_are_judged_across_seeds_and_say_so(sums_of):
    found, page = judged(sums_of)
    assert found.verdict == "supported"
    assert "on this test set" in page and "on such items" not in page
