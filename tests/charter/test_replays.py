"""How near a replay has to come."""

import pytest

from seatledger.charter.entries.payloads import Evidence, Prereg, Replay
from seatledger.charter.plans.plan import Pins, Plan, Source
from seatledger.seats.inputs.parse import convert
from support import CPU, PINNED, Lab, plan

OTHER_CPU = Evidence(source=PINNED, threads=1)
SAME_CPU = Evidence(source=PINNED, device=CPU, threads=1)


def replayed(seat, said, got, evidence, others=(), **changes):
    """What the audit makes of one replay of a command's run, beside these scores on other seeds."""
    lab = Lab(seat)
    stages = [{"name": "x1", "seeds": list(range(1 + len(others)))}]
    fields = plan(name="own", axes={"model": ["a"]}, command=["x"], stages=stages, **changes)
    seat.submit("prereg", Prereg(plan=convert(fields, Plan), pins=Pins(source=Source(digest=PINNED))))
    lab.name = "own"
    first, *_ = [lab.play(run, accuracy=it) for run, it in zip(lab.runs(), [said, *others], strict=True)]
    again = Replay(
        receipt=first.id, status="completed", metrics={"accuracy": got}, evidence=evidence, agrees=True
    )
    seat.submit("replay", again)
    return {(it.check, it.level) for it in seat.audit("own").problems}


@pytest.mark.parametrize(
    ("said", "got", "evidence", "others", "agrees"),
    [
        (0.0001, 0.019, OTHER_CPU, [], False),
        (0.0001, 0.019, OTHER_CPU, [0.01, 0.02, 0.03, 0.5], False),
        (0.019, 0.019 + 1e-9, SAME_CPU, [], True),
        (0.0001, 0.0001 + 1e-9, SAME_CPU, [], True),
        (0.901, 0.9, SAME_CPU, [], False),
        (1510.0, 1500.0, OTHER_CPU, [], True),
        (0.915, 0.9, OTHER_CPU, [0.899, 0.9, 0.901], False),
        (0.94, 0.9, OTHER_CPU, [0.87, 0.9, 0.93], True),
        (0.3, 0.01, OTHER_CPU, [-1.0, 0.2, 0.9], True),
    ],
)
def test_the_default_follows_size_and_spread(ada, said, got, evidence, others, agrees):
    assert replayed(ada, said, got, evidence, others) == (set() if agrees else {("replay", "rejected")})


def test_a_registered_tolerance_is_absolute(ada):
    assert replayed(ada, 0.0001, 0.019, OTHER_CPU, tolerance=0.02) == set()


@pytest.mark.parametrize(("got", "level"), [(0.5, "noted"), (0.1, "qualified")])
def test_a_replay_on_other_code_says_so_and_rejects_nothing(ada, got, level):
    assert replayed(ada, 0.5, got, Evidence(source="b" * 64)) == {("replay-code", level)}
