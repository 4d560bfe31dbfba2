"""Each form of prediction, with results planted on either side of it."""

import math

import pytest
from memory_study import Bench
from scipy import stats

from seatledger.charter import Refused
from seatledger.charter.entries.payloads import Charter, Finding, Ruling
from seatledger.templates.analysis import verdicts

BETTER = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}}
ACCURACY = {"name": "accuracy", "goal": "max", "chance": 0.1}
FAILED, DIVERGED = {"status": "failed"}, {"status": "nonfinite"}
NAN = {"metrics": {"accuracy": math.nan}}
SUPPORTED, INCOMPLETE = ("supported", None), ("incomplete", None)
AGAINST, THIN = ("not supported", "against"), ("not supported", "too thin")
# Two unrelated patterns of seed noise, each with a mean of 0.
WOBBLE = ([-0.01, 0.0, 0.01, 0.02, -0.02], [0.01, -0.02, 0.0, 0.02, -0.01])
LOW, HIGH = [0.5 + it for it in WOBBLE[0]], [0.6 + it for it in WOBBLE[1]]


def judge(bench, outcome):
    (found,) = verdicts(bench.fill(outcome))
    return found


def standing(found):
    return found.verdict, found.evidence


def planted(**scores):
    return lambda it: scores[it["model"]][it["seed"]]


@pytest.mark.parametrize(
    ("a", "b", "margin", "expected", "words"),
    [
        (LOW, HIGH, 0, SUPPORTED, "b leads a by 0.1000 in accuracy (95% interval 0.0804 to 0.1196, 5"),
        (LOW, HIGH, 0.1, THIN, "too thin"),
        (LOW, HIGH, 0.2, AGAINST, "against it"),
        (HIGH, LOW, 0, AGAINST, "trails"),
        (LOW, [0.9, 0.2, 0.8, 0.3, 0.6], 0, THIN, "leads"),
        ([0.5, 0.5], [0.9, None], 0, INCOMPLETE, "1 run with no result"),
        # One seed, and seeds that change nothing.
        ([0.5], [0.9], 0, THIN, "one seed"),
        ([0.9], [0.5], 0, THIN, "one seed"),
        ([0.5] * 10, [0.6] * 10, 0, THIN, "no spread"),
        ([0.5 + it / 1e6 for it in LOW], [0.6 + it / 1e6 for it in HIGH], 0, THIN, "no spread"),
        ([0.5123, 0.5124, 0.5123], [0.6001, 0.6001, 0.6002], 0, THIN, "no spread"),
        # One side alone has no spread, and so counts as one run.
        ([0.575] * 5, HIGH, 0, THIN, "leads"),
        ([0.5] * 5, HIGH, 0, SUPPORTED, "leads"),
        # The rival's failures.
        ([*LOW[:4], FAILED], HIGH, 0, THIN, "a rival's failure supports nothing"),
        ([FAILED] * 5, HIGH, 0, THIN, "5 of 5 runs of model=a failed"),
        ([*LOW[:4], {"status": "timeout"}], HIGH, 0, THIN, "gave no score"),
        ([*LOW[:4], {"metrics": {"other": 1}}], HIGH, 0, THIN, "gave no score"),
        # The rival's divergences neither hide a lead nor make one.
        ([*LOW[:4], DIVERGED], HIGH, 0, SUPPORTED, "4 seeds); 1 of 5 runs of model=a diverged"),
        ([*LOW[:4], NAN], HIGH, 0, SUPPORTED, "1 of 5 runs of model=a diverged"),
        ([0.7, 0.71] + [DIVERGED] * 8, HIGH * 2, 0, THIN, "trails"),
        ([DIVERGED] * 2, HIGH[:2], 0, THIN, "diverged"),
        ([DIVERGED] * 5, HIGH, 0, SUPPORTED, "Fisher's exact test"),
        ([DIVERGED] * 5, HIGH, 0.5, THIN, "diverged"),
        ([DIVERGED] * 5, [0.6] * 5, 0, THIN, "no spread"),
        # Its own.
        (LOW, [*HIGH[:4], DIVERGED], 0, AGAINST, "diverged, which counts against it"),
        (LOW, [*HIGH[:4], NAN], 0, AGAINST, "diverged, which counts against it"),
        (LOW, [*HIGH[:4], FAILED], 0, AGAINST, "counts against it"),
        ([*LOW[:4], DIVERGED], [*HIGH[:4], DIVERGED], 0, AGAINST, "counts against it"),
        ([0.2] * 10, [0.9] * 9 + [FAILED], 0, AGAINST, "counts against it"),
        (LOW * 8, [*(HIGH * 8)[:39], DIVERGED], 0, SUPPORTED, "counts against it"),
    ],
)
def test_better_than(bench, a, b, margin, expected, words):
    bench.register(seeds=range(len(a)), metric=ACCURACY, predictions=[BETTER | {"margin": margin}])
    found = judge(bench, planted(a=a, b=b))
    assert standing(found) == expected
    assert words in found.reason


def test_the_p_value_is_that_of_scipys_paired_test(bench):
    bench.register(seeds=range(5), predictions=[BETTER])
    expected = stats.ttest_rel(HIGH, LOW, alternative="greater").pvalue
    assert judge(bench, planted(a=LOW, b=HIGH)).p == pytest.approx(expected)


@pytest.mark.parametrize(
    ("last", "expected"), [(0.49, SUPPORTED), (DIVERGED | {"metrics": {"loss": 0.48}}, AGAINST)]
)
def test_a_lower_loss_is_better_but_not_the_last_before_a_divergence(bench, last, expected):
    bench.register(seeds=range(5), metric={"name": "loss", "goal": "min"}, predictions=[BETTER])
    assert standing(judge(bench, planted(a=HIGH, b=[*LOW[:4], last]))) == expected


def test_better_must_hold_at_every_value_of_the_other_axes(bench):
    bench.register(axes={"model": ["a", "b"], "lr": [1, 2, 3]}, seeds=range(5), predictions=[BETTER])
    found = judge(
        bench, lambda it: 2 + HIGH[it["seed"]] if it["model"] == "b" else it["lr"] - LOW[it["seed"]] / 9
    )
    assert (standing(found), [it.holds for it in found.parts]) == (AGAINST, [True, True, False])
    assert "lr=3" in found.reason


# Against `a`, `b` and `c` each have a one-sided p of 0.037, and `d` one far smaller.
CLOSE = planted(a=[0, 1, 0], b=[1, 3, 3], c=[1, 3, 3], d=[90, 92, 93])


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        (["b"], [SUPPORTED]),
        ([["b", "c"]], [SUPPORTED]),
        (["b", "c"], [THIN, THIN]),
        (["b", "d"], [SUPPORTED, SUPPORTED]),
        (["b", "c", "d"], [THIN, THIN, SUPPORTED]),
    ],
)
def test_holms_correction_covers_the_predictions_of_a_plan(bench, claims, expected):
    predictions = [BETTER | {"better": {"model": it}} for it in claims]
    bench.register(axes={"model": list("abcd")}, seeds=range(3), predictions=predictions)
    found = verdicts(bench.fill(CLOSE))
    assert list(map(standing, found)) == expected
    assert [it.p < 0.05 for it in found] == [it == SUPPORTED for it in expected]


def test_a_prediction_whose_stage_has_not_run_is_corrected_for(bench):
    stages = [{"name": "s", "seeds": [0, 1, 2]}, {"name": "later", "seeds": [3]}]
    bench.register(stages=stages, predictions=[BETTER, BETTER | {"stage": "later"}])
    found = verdicts(bench.fill(lambda it: CLOSE(it) if it["stage"] == "s" else None))
    assert list(map(standing, found)) == [THIN, INCOMPLETE]


def test_a_selecting_stage_supports_nothing_and_only_a_stored_plan_may_predict_it(bench):
    plan = {"stages": [{"name": "s", "seeds": list(range(5)), "selects": True}], "grid": {"lr": [1, 2]}}
    with pytest.raises(Refused, match="Add a later stage"):
        bench.register(**plan, predictions=[BETTER])
    (stored := Bench(rules=2)).register(**plan, predictions=[BETTER])
    assert judge(stored, lambda it: None).verdict == "incomplete"
    stored.say(Charter(rules=3))
    stored.register(**plan, predictions=[BETTER], limits=["Small."], reason="A limit.")
    found = judge(stored, planted(a=LOW, b=HIGH))
    assert (found.verdict, "flatters" in found.reason) == ("not supported", True)


@pytest.mark.parametrize("form", [BETTER, {"stage": "s", "frontier": {"model": "b"}}])
@pytest.mark.parametrize(
    ("model", "ending", "expected"),
    [
        ("a", FAILED, THIN),
        ("a", {"status": "timeout"}, THIN),
        ("a", DIVERGED, SUPPORTED),
        ("b", FAILED, SUPPORTED),
    ],
)
def test_a_rivals_failed_grid_point_supports_nothing(bench, form, model, ending, expected):
    stages = [{"name": "pick", "seeds": [0], "selects": True}, {"name": "s", "seeds": list(range(5))}]
    bench.register(grid={"lr": [1, 2]}, stages=stages, metric=ACCURACY, predictions=[form])

    def outcome(it):
        if (it["stage"], it["model"], it["lr"]) == ("pick", model, 1):
            return ending
        return {"metrics": {"accuracy": planted(a=LOW, b=HIGH)(it)}, "costs": {"wall_seconds": 1}}

    assert standing(judge(bench, outcome)) == expected


def test_a_rivals_voided_run_supports_nothing(bench):
    stages = [{"name": "s", "seeds": list(range(5)), "test": True}]
    bench.register(stages=stages, metric=ACCURACY, predictions=[BETTER])
    first = bench.fill(planted(a=LOW, b=HIGH)).rows[0].receipt
    finding = bench.say(Finding(about=[first.id], severity="major", title="Wrong"), "bo")
    bench.say(Ruling(finding=finding.id, decision="upheld", reason="It is."), "bo")
    (found,) = verdicts(bench.results())
    assert found.verdict == "incomplete"
    assert "voided" in found.reason


def runs(scores, seconds, jitter=0.0, **more):
    return [
        {
            "metrics": {"accuracy": score},
            "costs": {"wall_seconds": seconds + jitter * shift},
            "device": "cpu-a",
        }
        | more
        for score, shift in zip(scores, (1, -1, 2, 0, -2), strict=False)
    ]


@pytest.mark.parametrize(
    ("b", "c", "margin", "expected", "words"),
    [
        (runs(HIGH, 2), runs(LOW, 1), 0, SUPPORTED, "leads"),
        (runs(LOW, 2), runs(HIGH, 3), 0, SUPPORTED, "costs more"),
        (runs(LOW, 2, 0.1), runs(HIGH, 3, -0.1), 0, SUPPORTED, "costs more"),
        (runs(LOW, 2, 0.1), runs(HIGH, 2.05, -0.1), 0, THIN, "trails"),
        (runs(LOW, 2), runs(HIGH, 2 + 1e-9), 0, AGAINST, "trails"),
        (runs(LOW, 2), runs(HIGH, 1.5), 0, AGAINST, "trails"),
        (runs(LOW, 2, 0.1), runs(HIGH, 1, -0.1), 0, AGAINST, "trails"),
        (runs(LOW, 2), runs(HIGH, 1.5), 0.2, SUPPORTED, "trails"),
        (runs(LOW, 2), runs(LOW[::-1], 2), 0, THIN, "a tie is not enough"),
        (runs(LOW, 2), runs(LOW[::-1], 2), 0.05, SUPPORTED, "b ties with c"),
        (runs([0.9], 1), runs([0.5], 3), 0, THIN, "one seed"),
        (runs([0.9] * 5, 1), runs([0.5] * 5, 3), 0, THIN, "no spread"),
        (runs(HIGH, 2), [FAILED] * 5, 0, THIN, "a rival's failure"),
        (runs(HIGH, 2), [*runs(LOW, 1)[:4], DIVERGED], 0, SUPPORTED, "diverged"),
        (runs(HIGH, 2), [DIVERGED] * 5, 0, SUPPORTED, "diverged"),
        (runs(HIGH, 0.01, status="nonfinite"), runs(LOW, 3), 0, AGAINST, "diverged or failed"),
        (runs(HIGH, 2), runs(LOW, 3, status="timeout"), 0, SUPPORTED, "costs more"),
        (runs(HIGH, 2), runs(LOW, 2, status="timeout"), 0, THIN, "might have won"),
        (runs([it - 0.4 for it in LOW], 1.98), runs(HIGH, 2), 0, THIN, "where chance is 0.1000"),
        (runs(HIGH, 2), [None] * 5, 0, INCOMPLETE, "no result"),
        (runs(HIGH, 2), LOW, 0, INCOMPLETE, "reports no wall_seconds"),
        (runs(HIGH, 2), runs(LOW, 1, device="cpu-b"), 0, INCOMPLETE, "no one device model"),
    ],
)
def test_frontier(bench, b, c, margin, expected, words):
    # `a` dominates all, and is not among the rivals.
    prediction = {"stage": "s", "frontier": {"model": "b"}, "among": {"model": ["b", "c"]}, "margin": margin}
    bench.register(
        axes={"model": list("abc")}, seeds=range(len(b)), metric=ACCURACY, predictions=[prediction]
    )
    found = judge(bench, planted(a=runs([0.99] * 5, 0.001), b=b, c=c))
    assert standing(found) == expected
    assert words in found.reason


FAMILIES = {
    "axes": {"model": ["a", "b"], "size": [1, 2, 3, 4, 5]},
    "families": {"f": [1, 2], "g": [3, 4, 5]},
    "seeds": range(5),
}


def test_the_frontier_must_be_reached_in_each_family(bench):
    bench.register(**FAMILIES, predictions=[{"stage": "s", "frontier": {"model": "b"}}])

    def outcome(it):
        scores = LOW if it["model"] == "a" else HIGH if it["size"] == 2 else [it - 0.3 for it in HIGH]
        return runs(scores, 1)[it["seed"]]

    found = judge(bench, outcome)
    assert (standing(found), [it.holds for it in found.parts]) == (AGAINST, [True, False])


def shifted(scores, by):
    return [it + by for it in scores]


@pytest.mark.parametrize(
    ("sizes", "expected", "words"),
    [
        ({5: HIGH}, SUPPORTED, "2 of 2 parts hold"),
        ({5: shifted(HIGH, -0.11)}, SUPPORTED, "2 of 2 parts hold"),
        ({5: shifted(HIGH, -0.149)}, THIN, "trails"),
        ({5: shifted(HIGH, -0.2)}, AGAINST, "trails"),
        ({5: runs(HIGH, 1, status="timeout")}, AGAINST, "timed out"),
        ({4: [*LOW[:4], DIVERGED]}, AGAINST, "size=4 diverged"),
        ({3: [*LOW[:4], FAILED]}, AGAINST, "size=3 failed"),
        ({4: [None] * 5}, INCOMPLETE, "no result"),
        ({4: shifted(LOW, -0.4)}, AGAINST, "size=4 trails size=3"),
        ({4: shifted(HIGH, -0.45)}, AGAINST, "size=4 trails size=3"),
        (dict.fromkeys((3, 4, 5), shifted(LOW, -0.4)), THIN, "where chance is"),
        ({4: [1.0] * 5}, SUPPORTED, "2 of 2 parts hold"),
        (dict.fromkeys((3, 4, 5), [0.8] * 5), THIN, "no spread"),
    ],
)
def test_scales(bench, sizes, expected, words):
    prediction = {"stage": "s", "scales": {"model": "b"}, "margin": 0.05}
    bench.register(**FAMILIES, metric=ACCURACY, predictions=[prediction])
    found = judge(bench, lambda it: sizes.get(it["size"], LOW)[it["seed"]] if it["model"] == "b" else FAILED)
    assert standing(found) == expected
    assert words in found.reason


def test_scales_says_when_it_cannot_check_chance(bench):
    bench.register(**FAMILIES, predictions=[{"stage": "s", "scales": {"model": "b"}, "margin": 0.05}])
    assert "no `chance`" in judge(bench, lambda it: LOW[it["seed"]]).scope


def with_extras(it):
    """`b` is the less accurate and the slower, and has the lower loss and fewer tokens."""
    accuracy, less = planted(a=HIGH, b=LOW)(it), planted(a=HIGH, b=LOW)(it) * 100
    costs = {"wall_seconds": 100 - less, "bytes": less}
    return {"metrics": {"accuracy": accuracy, "val_loss": less, "tokens": less}, "costs": costs}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (BETTER, AGAINST),
        (BETTER | {"metric": "accuracy"}, AGAINST),
        (BETTER | {"metric": "val_loss"}, SUPPORTED),
        (BETTER | {"metric": "bytes"}, SUPPORTED),
        (BETTER | {"metric": "wall_seconds"}, AGAINST),
        (BETTER | {"metric": {"name": "tokens", "goal": "min"}}, SUPPORTED),
        (BETTER | {"metric": {"name": "tokens", "goal": "max"}}, AGAINST),
        (BETTER | {"metric": {"name": "token", "goal": "min"}}, INCOMPLETE),
        ({"frontier": {"model": "b"}}, AGAINST),
        ({"frontier": {"model": "b"}, "cost": "tokens"}, SUPPORTED),
        ({"frontier": {"model": "b"}, "metric": "val_loss"}, SUPPORTED),
    ],
)
def test_a_prediction_names_its_own_metric_or_cost(bench, fields, expected):
    bench.register(seeds=range(5), predictions=[{"stage": "s"} | fields])
    found = judge(bench, with_extras)
    assert standing(found) == expected
    assert ("did you mean 'tokens'?" in found.reason) == (expected == INCOMPLETE)


@pytest.mark.parametrize("name", ["tokens", "neg_loss"])
def test_a_bare_metric_of_unknown_goal_is_refused_with_the_fix(bench, name):
    with pytest.raises(Refused, match=rf'predictions\[0\].metric: .* name = "{name}", goal = '):
        bench.register(predictions=[BETTER | {"metric": name}])
