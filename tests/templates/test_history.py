"""No revision changes a verdict once its stage has begun, and reuse of test data shows."""

import pytest

from seatledger.charter.entries.payloads import Claim, Device
from seatledger.charter.entries.values import digest
from seatledger.charter.results.overview import setting
from seatledger.templates.analysis import verdicts

BETTER = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}}
STRICT = BETTER | {"margin": 0.5}
PLAN = "plans/p/README.md"


def ahead(it):
    """`b` leads by about 0.1: too little to show on seeds 0 and 1, and plain on five."""
    return 0.5 + it["seed"] % 3 / 100 if it["model"] != "b" else (0.55, 0.66, 0.6, 0.62, 0.61)[it["seed"] % 5]


def told(results):
    return [(it.prediction.margin, it.verdict, it.late) for it in verdicts(results)]


def test_a_revision_before_the_stage_begins_replaces_the_prediction(bench):
    stages = [{"name": "pilot", "seeds": [9]}, {"name": "s", "seeds": list(range(5))}]
    bench.register(stages=stages, predictions=[STRICT])
    bench.fill(lambda it: 0.5 if it["stage"] == "pilot" else None)
    bench.register(stages=stages, predictions=[BETTER], reason="The pilot shows a small gap.")
    (found,) = verdicts(bench.fill(ahead))
    assert (found.verdict, found.late, found.level) == ("supported", False, 0.05)


@pytest.mark.parametrize("restarts", [[], ["s"]])
def test_a_changed_margin_stands_apart_and_the_first_verdict_stays(bench, restarts):
    bench.register(seeds=range(5), predictions=[STRICT])
    bench.fill(ahead)
    bench.register(seeds=range(5), predictions=[BETTER], reason="Too strict.", restarts=restarts)
    results = bench.fill(ahead)
    assert told(results) == [(0.5, "not supported", False), (0, "supported", True)]
    assert verdicts(results)[1].reason.startswith("made after the results")
    before, after = bench.pages().split("### Made after the results")
    assert "model=a by more than 0.5, is **not supported** on this test set" in before
    assert "altered or removed it, but it was fixed in #3" in before
    assert (
        "Prediction 2, that model=b beats model=a, was made after the results and is **supported**" in before
    )
    assert "This prediction, made after the results, is **supported** on" in after


def test_removed_predictions_stay_even_late_ones(bench):
    bench.register(seeds=range(5), predictions=[STRICT])
    bench.fill(ahead)
    bench.register(seeds=range(5), predictions=[BETTER | {"margin": 0.3}], reason="Another try.")
    bench.register(seeds=range(5), reason="Never mind.")
    assert told(bench.results()) == [(0.5, "not supported", False), (0.3, "not supported", True)]


def test_a_claim_fixes_the_predictions_before_any_receipt(bench):
    plan = {"command": ["train"], "pins": {"source": {"digest": digest("code")}}}
    bench.register(**plan, predictions=[STRICT])
    bench.say(
        Claim(run=bench.results().rows[0].run, attempt=1, device=Device(kind="cpu", model="m", host="h"))
    )
    bench.register(**plan, predictions=[BETTER], reason="I saw the log.")
    assert told(bench.results()) == [(0.5, "incomplete", False), (0, "incomplete", True)]


def test_added_seeds_cannot_make_it_pass(bench):
    bench.register(seeds=range(2), predictions=[BETTER])
    first = verdicts(bench.fill(ahead))[0]
    bench.register(seeds=range(5), predictions=[BETTER], reason="More seeds.")
    assert told(bench.results()) == [(0, "not supported", False), (0, "incomplete", True)]
    fixed, late = verdicts(bench.fill(ahead))
    assert (fixed.seeds, fixed.p, fixed.reason) == ([0, 1], first.p, first.reason)
    assert (late.seeds, late.verdict, late.late) == ([0, 1, 2, 3, 4], "supported", True)


def test_new_wording_or_an_unrelated_cell_changes_nothing(bench):
    bench.register(seeds=range(5), predictions=[BETTER | {"says": "It leads."}])
    before = verdicts(bench.fill(ahead))
    predictions = [BETTER | {"says": "It is far better."}]
    bench.register(seeds=range(5), axes={"model": list("abc")}, predictions=predictions, reason="A third.")
    (after,) = verdicts(bench.fill(ahead))
    assert (after.prediction.says, after.reason) == ("It leads.", before[0].reason)


def test_a_size_added_later_does_not_become_the_largest(bench):
    def plan(sizes):
        prediction = {"stage": "s", "scales": {"model": "b"}, "margin": 0.05}
        return {
            "axes": {"model": ["b"], "size": sizes},
            "families": {"f": sizes},
            "predictions": [prediction],
        }

    def outcome(it):
        return ahead(it) + {1: 0, 2: 0.1, 3: -0.3}[it["size"]]

    bench.register(seeds=range(5), **plan([1, 2]))
    bench.fill(outcome)
    bench.register(seeds=range(5), **plan([1, 2, 3]), reason="Larger.")
    assert told(bench.fill(outcome)) == [(0.05, "supported", False), (0.05, "not supported", True)]


def test_a_restart_cannot_turn_the_metric_round(bench):
    bench.register(seeds=range(5), metric={"name": "x", "goal": "min"}, predictions=[BETTER])
    bench.fill(ahead)
    turned = {"metric": {"name": "x", "goal": "max"}, "axes": {"model": ["b", "a"]}}
    bench.register(seeds=range(5), **turned, predictions=[BETTER], reason="Oops.", restarts=["s"])
    assert told(bench.fill(ahead)) == [(0, "not supported", False), (0, "supported", True)]


def test_a_restart_is_judged_afresh_beside_the_earlier_verdict_and_at_a_stricter_level(bench):
    stages = [{"name": "pick", "seeds": [9], "selects": True}, {"name": "s", "seeds": list(range(5))}]
    plan = {"stages": stages, "grid": {"lr": [1, 2]}, "predictions": [BETTER]}
    bench.register(**plan)
    bench.fill(lambda it: it["lr"] - ahead(it))
    bench.register(**plan, reason="A bug.", restarts=["pick", "s"])
    (found,) = verdicts(bench.fill(lambda it: ahead(it) - it["lr"]))
    assert (found.verdict, found.late, found.level) == ("supported", False, 0.025)
    assert "restarted the stage after results had been seen; on those it was not supported" in found.reason


def test_a_restart_with_other_seeds_is_late(bench):
    bench.register(seeds=range(2), predictions=[BETTER])
    bench.fill(ahead)
    bench.register(seeds=range(5, 10), predictions=[BETTER], reason="Luckier seeds.", restarts=["s"])
    results = bench.fill(ahead)
    assert told(results) == [(0, "incomplete", False), (0, "supported", True)]
    assert "on those it was not supported" in verdicts(results)[0].reason


def test_seeds_added_to_the_selection_move_no_point_unseen(bench):
    def register(seeds, **more):
        stages = [{"name": "pick", "seeds": seeds, "selects": True}, {"name": "s", "seeds": list(range(5))}]
        predictions = [BETTER]
        bench.register(stages=stages, grid={"lr": [1, 2]}, predictions=predictions, **more)

    def outcome(it):
        # Seed 9 alone favours the second rate, at which the rival is poor.
        return ahead(it) + (it["lr"] == 2) * (9 if it["seed"] == 9 else -0.5 if it["model"] == "a" else -0.1)

    register([5, 6])
    before = verdicts(bench.fill(outcome))
    register([5, 6, 9], reason="One more.")
    (confirming,) = verdicts(bench.fill(outcome))
    assert "The selection changed after results" in confirming.reason
    assert confirming.level < before[0].level


def test_dropping_a_later_stages_prediction_does_not_ease_the_level(bench):
    stages = [{"name": "s", "seeds": list(range(5))}, {"name": "later", "seeds": [9]}]
    bench.register(stages=stages, predictions=[BETTER, BETTER | {"stage": "later"}])
    bench.fill(lambda it: ahead(it) if it["stage"] == "s" else None)
    bench.register(stages=stages, predictions=[BETTER], reason="Fewer claims.")
    assert [it.level for it in verdicts(bench.results())] == [0.025]


def test_other_confirmations_on_the_same_test_data_stand_beside_the_verdict(bench):
    def confirm(name, test, outcome=ahead, **more):
        stages = [{"name": "s", "seeds": list(range(5)), "test": True}]
        pins = {"data": {name: {"digest": digest(name), "test": digest(test)}}}
        bench.register(name=name, stages=stages, pins=pins, predictions=[BETTER], **more)
        bench.fill(outcome, name)
        return verdicts(bench.results("p"), setting(bench.state).test_sets)[0].other_confirmations

    assert confirm("p", "one") == 0
    assert confirm("elsewhere", "another") == 0
    assert confirm("never run", "one", lambda it: None) == 0
    assert confirm("abandoned", "one", lambda it: None if it["seed"] else 0.5) == 1
    assert confirm("abandoned", "one", reason="Again.", restarts=["s"]) == 2
    assert confirm("p", "one", reason="Again.", restarts=["s"]) == 3
    assert "3 other confirmations in this study used the same test data" in bench.documents()[PLAN]
