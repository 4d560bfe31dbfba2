"""Averages, equivalence, levels and exact scores, against SciPy; and what a verdict says it is about."""

import re

import numpy as np
import pytest
from memory_study import Bench, item_sums
from scipy import stats

from seatledger.charter import Refused
from seatledger.charter.entries.values import digest
from seatledger.templates.analysis import detectable, verdicts

BETTER = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}}
ALIKE = {"stage": "s", "equivalent": {"model": "b"}, "to": {"model": "a"}, "margin": 0.05}
ACROSS = BETTER | {"across": ["task"]}
TASKS = {"axes": {"model": ["a", "b"], "task": [0, 1, 2, 3]}}
EXACT = {"name": "accuracy", "goal": "max", "exact": True}
# By model, task and seed.
SCORES = np.random.default_rng(0).normal(0.5, 0.01, (2, 4, 5)) + np.array([0, 0.01])[:, None, None]
A, B = SCORES[:, 0]


def scored(it):
    return float(SCORES["ab".index(it["model"]), it.get("task", 0), it["seed"]])


def judge(prediction, outcome=scored, seeds=5, bench=None, **plan):
    bench = bench or Bench()
    bench.register(seeds=range(seeds), predictions=[prediction], **plan)
    (found,) = verdicts(bench.fill(outcome))
    return found


def p_above(values, bound=0.0):
    return pytest.approx(stats.ttest_1samp(values, bound, alternative="greater").pvalue)


def test_across_tests_the_mean_within_each_seed():
    found = judge(ACROSS, **TASKS)
    assert (found.verdict, found.p) == ("supported", p_above((SCORES[1] - SCORES[0]).mean(0)))
    assert found.about == "on this test set (validation data), on average over these 4 values of task"
    assert judge(BETTER, **TASKS).verdict == "not supported"


def test_tasks_that_are_a_sample_add_their_own_spread():
    def one_task_gains(it):
        return scored(it) + 0.4 * ((it["model"], it["task"]) == ("b", 0))

    assert judge(ACROSS, one_task_gains, **TASKS).verdict == "supported"
    found = judge(ACROSS | {"generalise": True}, one_task_gains, **TASKS)
    assert (found.verdict, found.about) == ("not supported", "on average over values of task like these 4")
    exact = judge(ACROSS | {"generalise": True}, seeds=1, metric=EXACT, **TASKS)
    assert exact.p == p_above((SCORES[1] - SCORES[0])[:, 0])


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_mean_over_tasks_allows_for_their_items(is_shared):
    sums = np.random.default_rng(1).uniform(5, 15, (2, 4, 30))

    def outcome(it):
        own = sums["ab".index(it["model"]), it["task"]].tolist()
        return item_sums([20] * 30, "all" if is_shared else str(it["task"]), accuracy=own)

    gain = judge(ACROSS, outcome, 1, items={"id": "q", "fixed": True}, **TASKS).deciding.effect.gain
    leads = (sums[1] - sums[0]) / 20
    error = stats.sem(leads.mean(0)) if is_shared else np.linalg.norm(stats.sem(leads, axis=1)) / 4
    assert (gain.mean, gain.error) == pytest.approx((leads.mean(), error))


@pytest.mark.parametrize(
    ("model", "ending", "words"),
    [
        ("b", {"status": "nonfinite"}, "counts against"),
        ("a", {"status": "failed"}, "rival's failure"),
        ("a", None, "no result"),
    ],
)
def test_no_task_is_left_out_of_a_mean(model, ending, words):
    found = judge(
        ACROSS,
        lambda it: ending if (it["model"], it["task"], it["seed"]) == (model, 2, 1) else scored(it),
        **TASKS,
    )
    assert (found.verdict != "supported", words in found.reason) == (True, True)


def test_no_worse_equivalent_and_above_a_number():
    no_worse = judge(BETTER | {"margin": -0.02})
    assert (no_worse.claim, no_worse.p) == (
        "model=b is no worse than model=a by more than 0.02",
        p_above(B - A, -0.02),
    )
    alike = judge(ALIKE)
    assert (alike.verdict, alike.claim, alike.p) == (
        "supported",
        "model=b is within 0.05 of model=a",
        p_above(A - B, -0.05),
    )
    assert judge(ALIKE, lambda it: scored(it) + 0.2 * (it["model"] == "b")).evidence == "against"
    assert judge(BETTER | {"than": 0.49}).p == p_above(B, 0.49)
    assert judge(BETTER | {"than": 0}).claim == "model=b beats 0"
    lower = {"name": "accuracy", "goal": "min"}
    assert judge(BETTER | {"than": 0.53}, metric=lower).p == p_above(-B, -0.53)


@pytest.mark.parametrize(
    ("b", "verdict", "evidence"),
    [
        ([1001], "supported", None),
        ([1000, 1000], "not supported", "against"),
        ([1001, 1002], "incomplete", None),
    ],
)
def test_an_exact_lead_is_a_fact(b, verdict, evidence):
    found = judge(BETTER, lambda it: b[it["seed"]] if it["model"] == "b" else 1000, len(b), metric=EXACT)
    assert (found.verdict, found.evidence) == (verdict, evidence)
    assert found.scope == ("as a fact about this input" if verdict != "incomplete" else "")
    assert "interval" not in found.reason and " p " not in found.reason


def test_exactness_is_never_inferred_and_leaves_the_error_across_items():
    assert judge(BETTER, lambda it: 1000 + (it["model"] == "b")).verdict == "not supported"
    rows = {"a": [1, 0] * 10, "b": [0, 1] * 9 + [1, 1]}
    found = judge(
        BETTER, lambda it: item_sums([1] * 20, accuracy=rows[it["model"]]), 1, metric=EXACT, items={"id": "q"}
    )
    assert (found.evidence, "interval" in found.reason) == ("too thin", True)


def test_an_exact_baseline_costs_a_noisy_method_no_power():
    overrides = [{"when": {"model": "a"}, "metric": EXACT}]
    assert judge(
        BETTER, lambda it: scored(it) if it["model"] == "b" else 0.49, overrides=overrides
    ).p == p_above(B, 0.49)


def test_a_rival_that_alone_runs_out_of_time_loses_only_a_claim_about_the_limit():
    def outcome(late):
        return lambda it: {
            "metrics": {"accuracy": scored(it) + 0.1 * (it["model"] == "b")},
            "status": "timeout" if it["model"] in late else "completed",
        }

    assert "might have won" in judge(BETTER, outcome("a"), timeout=9).reason
    for prediction, late in ((BETTER | {"within_timeout": True}, "a"), (BETTER, "ab")):
        found = judge(prediction, outcome(late), timeout=9)
        assert (found.verdict, "within the time limit" in found.about) == ("supported", True)


def test_a_floor_takes_the_place_of_chance():
    claim = {"stage": "s", "scales": {"model": "b"}, "margin": 0.05}
    plan = TASKS | {
        "families": {"f": [0, 1, 2, 3]},
        "metric": {"name": "accuracy", "goal": "max", "chance": 0.1},
    }
    assert judge(claim, **plan).verdict == "supported"
    found = judge(claim | {"floor": {"accuracy": 0.6}}, **plan)
    assert "the floor is 0.6" in found.reason and "is better than 0.6 in accuracy" in found.claim
    frontier = judge({"stage": "s", "frontier": {"model": "b"}}, **plan)
    assert frontier.claim.startswith(
        "in each family, some cell with model=b is better than chance and has no"
    )


def test_an_exact_difference_has_no_p_value_on_any_page(bench):
    judge(BETTER, lambda it: 1000 + (it["model"] == "b"), 1, bench, metric=EXACT, baseline="a")
    page = bench.documents()["plans/p/README.md"]
    assert "no test is made" in page and "0.0001" not in page and "can support no" not in page


def test_what_items_can_detect_goes_by_the_pairs_that_are_predicted(bench):
    sums = np.random.default_rng(2).uniform(5, 15, (2, 30))

    def outcome(it):
        return item_sums(
            [20] * 30, accuracy=(sums["ab".index(it["model"])] * (1 + it["task"] / 1000)).tolist()
        )

    found = judge(BETTER, outcome, 1, bench, items={"id": "q", "fixed": True}, **TASKS)
    (power,) = detectable(bench.results())
    assert power.leads[0].size == pytest.approx(3 * found.deciding.effect.gain.error, rel=0.05)


@pytest.mark.parametrize(
    ("prediction", "plan", "message"),
    [
        (ALIKE | {"margin": 0}, {}, "above 0"),
        (ALIKE | {"to": {}}, {}, "exactly one"),
        ({"stage": "s", "frontier": {"model": "b"}, "margin": -1}, {}, "only `better`"),
        (BETTER | {"across": ["tasks"]}, TASKS, "did you mean 'task'"),
        (BETTER | {"across": ["model"]}, TASKS, "compared or averaged"),
        (BETTER | {"generalise": True}, {}, "needs `across`"),
        (
            BETTER | {"across": ["task", "size"], "generalise": True},
            {"axes": TASKS["axes"] | {"size": [1, 2]}},
            "no independent",
        ),
        (ACROSS, TASKS | {"exclude": [{"model": "a", "task": 2}]}, "needs the cell model=a task=2"),
        (
            ACROSS,
            TASKS | {"overrides": [{"when": {"task": 2}, "metric": {"name": "f1", "goal": "max"}}]},
            "no mean",
        ),
        (BETTER | {"within_timeout": True}, {}, "no `timeout`"),
        (BETTER, {"metric": EXACT | {"name": "latency_ms"}}, "is a time"),
        (BETTER, {"items": {"id": ["question", "sample"]}}, 'cluster = "question"'),
    ],
)
def test_what_cannot_be_tested_is_refused(prediction, plan, message):
    with pytest.raises(Refused, match=re.escape(message)):
        judge(prediction, **plan)


@pytest.mark.parametrize("prediction", [ALIKE, ACROSS, BETTER | {"than": 0.5}, BETTER | {"margin": -0.1}])
def test_the_new_forms_ask_for_rules_3(prediction):
    with pytest.raises(Refused, match="seat upgrade"):
        judge(prediction, bench=Bench(rules=2), **TASKS)


def test_a_stored_plan_with_several_id_columns_says_what_it_assumed():
    def outcome(it):
        return item_sums([1] * 40, accuracy=[1] * 30 + [0] * 10 if it["model"] == "b" else [0] * 40)

    items = {"id": ["question", "sample"], "fixed": True}
    assert (
        "share their question to be independent"
        in judge(BETTER, outcome, 1, Bench(rules=2), items=items).scope
    )
    assert (
        judge(BETTER, outcome, 1, items=items | {"cluster": False}).scope == "for these models on such items"
    )


def test_every_page_words_a_verdict_alike_and_counts_the_other_tries(bench):
    for name, data in (("p", "one"), ("q", "one"), ("r", "one"), ("t", "two")):
        pins = {"data": {"set": {"digest": digest(data), "test": digest([data])}}}
        bench.register(name=name, seeds=range(3), predictions=[BETTER], baseline="a", data=["set"], pins=pins)
    (found,) = verdicts(bench.fill(lambda it: scored(it) + 0.03 * (it["model"] == "b")))
    assert found.scope.endswith("for typical runs (3 seeds leave open that up to 71% of runs end far worse)")
    files = bench.documents()
    answer, _, methods = files["plans/p/README.md"].replace("**", "").partition("## Methods")
    for text in (
        answer,
        methods,
        files["README.md"].replace("**", ""),
        files["plans/p/details.md"].replace("**", ""),
    ):
        assert f"is supported {found.scope}" in text and "2 other plans with the same code or data" in text
    assert "too few seeds" not in answer and "see prediction 1" in answer
    assert "other plan with" not in files["plans/t/README.md"]


def test_a_lead_that_a_rivals_collapses_may_make_is_not_called_typical():
    def outcome(it):
        return (
            0.1
            if it["model"] == "a" and it["seed"] < 4
            else float(SCORES[0, it["seed"] // 5, it["seed"] % 5])
        )

    found = judge(BETTER, outcome, 10)
    assert (found.verdict, "typical" in found.scope, "some of model=a" in found.scope) == (
        "supported",
        False,
        True,
    )
