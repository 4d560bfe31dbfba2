"""Each field of a plan says what it affects, and a revision is judged by those marks."""

import msgspec
import pytest
from memory_study import Bench

from seatledger.charter import Refused
from seatledger.charter.entries.payloads import Prereg
from seatledger.charter.plans import affects
from seatledger.charter.plans.diff import Diff, marks_of
from seatledger.charter.plans.plan import Pins, Plan
from seatledger.charter.state.records import PlanRecord
from support import plan

ACCURACY = {"name": "accuracy", "goal": "max"}


@pytest.mark.parametrize("struct", [Plan, Pins])
def test_every_field_says_what_it_affects(struct):
    """If this fails, give the new field one of the marks in charter/plans/affects.py."""
    assert [name for name in struct.__struct_fields__ if name not in marks_of(struct)] == []


def changes(old, new):
    revisions = (Prereg(plan=msgspec.convert(plan(**fields), Plan)) for fields in (old, new))
    return dict(Diff(PlanRecord("tiny", [], {}, {}, version=3), *revisions).changes)


def overriding(**metric):
    return {"overrides": [{"when": {"model": "big"}, "metric": ACCURACY | metric}]}


def predicting(**metric):
    return {"predictions": [{"stage": "explore", "metric": ACCURACY | metric}]}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"settings": {"a": 1, "b": 2}}, {"settings": {"b": 2.0, "a": 1}}, {}),
        ({"grid": {"a": [1], "b": [2]}}, {"grid": {"b": [2], "a": [1]}}, {"grid": affects.CELLS}),
        ({}, {"metric": ACCURACY | {"goal": "min"}}, {"metric.goal": affects.SCORING}),
        ({}, {"items": {"id": "question"}}, {"items.id": affects.READING}),
        (overriding(), overriding(take="best"), {"overrides.metric.take": affects.READING}),
        (predicting(), predicting(name="loss"), {"predictions": affects.CLAIMS}),
    ],
)
def test_a_change_has_the_nearest_mark(old, new, expected):
    assert changes(old, new) == expected


def reading(**fields):
    return {"read": [{"from": "log.csv"} | fields]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"metric": ACCURACY | {"take": "best"}}),
        ({"metric": ACCURACY | {"take": "mean"}}, {"metric": ACCURACY | {"take": "mean", "last": 5}}),
        (reading(), reading(combine="mean")),
        (reading(), reading(values={"C": 1})),
        (reading(where={"strict": 1}), reading(where={"strict": True})),
        ({"settings": {"flag": 1}}, {"settings": {"flag": True}}),
    ],
)
def test_a_change_that_results_depend_on_restarts_their_stage(old, new):
    bench = Bench()
    bench.register(**old)
    bench.fill(lambda values: 0.5)
    with pytest.raises(Refused, match="restart-changed"):
        bench.register(**new, reason="A change.")
