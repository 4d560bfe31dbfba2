"""What documents and the audit say of how a curve became a score, and of when a prediction was made."""

import pytest
from memory_study import Bench
from older_rules import under_rules_2

from seatledger.charter.entries.payloads import LAST_OF_SEVERAL, Claim, Evidence, Prereg, Receipt, Taken
from seatledger.charter.entries.values import digest
from seatledger.charter.plans.plan import Pins, Plan, Source
from seatledger.seats.inputs.parse import convert
from seatledger.templates.analysis import verdicts
from support import CPU, PINNED, plan

B_WINS = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}}
TEST_STAGE = {"stages": [{"name": "s", "seeds": [1, 2, 3], "test": True}]}


def metric(**fields):
    return {"metric": {"name": "accuracy", "goal": "max"} | fields}


def scripted(**fields):
    bench = Bench()
    fields = {"command": ["train"], "seeds": (1, 2, 3), "predictions": [B_WINS]} | fields
    bench.register(pins={"source": {"digest": PINNED}}, **fields)
    return bench


def observe(say, results, steps, **fields):
    """Sign each run as `seat run` would. `steps` says how many values it reported, given its own values."""
    for row in results.rows:
        values = results.matrix.placeholders(row.run)
        evidence = Evidence(source=PINNED, settings=digest(results.matrix.values(row.run)))
        score = {"accuracy": 0.5 + (values["model"] == "b") * (0.2 + row.run.seed / 100)}
        taken = Taken(values=number, last_step=number) if (number := steps(values)) > 1 else None
        say(Claim(run=row.run, attempt=1, device=CPU))
        say(
            Receipt(
                run=row.run,
                attempt=1,
                status="completed",
                metrics=score,
                evidence=evidence,
                taken=taken,
                **fields,
            )
        )


def found(bench, check):
    return [(problem.level, problem.message) for problem in bench.audit().problems if problem.check == check]


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({}, "A run's score is the last value of accuracy that it reported."),
        (metric(take="mean", last=100), "the mean of the last 100 values of accuracy that it reported."),
        (
            metric(take="best", goal="min"),
            "the lowest of all the values of accuracy that it reported, and its other",
        ),
        (metric(take="best") | TEST_STAGE | {"test_command": ["test"]}, "A test step never takes the best"),
        (
            {"overrides": [{"when": {"model": "b"}} | metric(take="mean")]},
            "Where model is b, a run's score is the mean of all the values",
        ),
        (
            {"read": [{"from": "ranks.csv", "combine": "sum"}]},
            "several values at one step count as their sum.",
        ),
        (
            {"read": [{"from": "all.csv", "where": {"filter": "strict"}}]},
            "only rows in which filter is strict",
        ),
        (
            {"items": {"from": "rows.csv", "id": "question", "combine": "mean", "values": {"C": 1, "I": 0}}},
            "C counts as 1 and I counts as 0. Rows with the same id are samples of one item",
        ),
    ],
)
def test_the_stage_the_registration_and_the_methods_state_the_rule(fields, rule):
    files = scripted(**fields).documents()
    stage, methods = files["plans/p/README.md"].split("## Methods")
    assert [rule in text for text in (stage, methods, files["plans/p/details.md"])] == [True] * 3


def test_a_mean_of_items_is_not_called_the_last_value():
    assert "last value" not in scripted(items={"from": "rows.csv", "id": "question"}).pages()


def test_the_verdict_s_own_sentence_says_that_the_best_was_of_unequal_numbers():
    bench = scripted(**metric(take="best"))
    observe(bench.say, bench.results(), lambda values: 50 if values["model"] == "b" else values["seed"])
    clause = "though the compared runs had unequal numbers of values to take the best of"
    (judged,) = verdicts(bench.results())
    assert judged.scope.endswith(f"{clause} (50 for model=b, 1 to 3 for model=a)")
    files = bench.documents()
    assert all(f"far worse), {clause}" in files[page] for page in ("README.md", "plans/p/details.md"))
    assert clause in files["plans/p/README.md"].partition("## Methods")[2]


@pytest.mark.parametrize(("take", "steps_of_b"), [("best", 10), ("mean", 50)])
def test_it_is_silent_where_no_run_had_more_to_choose_from(take, steps_of_b):
    bench = scripted(**metric(take=take))
    observe(bench.say, bench.results(), lambda values: steps_of_b if values["model"] == "b" else 10)
    assert "unequal" not in bench.pages()


def test_it_is_silent_in_a_test_stage():
    bench = Bench()
    bench.register(predictions=[B_WINS], **metric(take="best"), **TEST_STAGE)

    def outcome(values):
        steps = 50 if values["model"] == "b" else 10
        return {
            "test": {"accuracy": steps / 100 + values["seed"] / steps / 10},
            "taken": Taken(values=steps, last_step=steps),
        }

    (judged,) = verdicts(bench.fill(outcome))
    assert (judged.verdict, "though" in judged.scope) == ("supported", False)


def test_a_metric_that_ends_before_its_fellows_is_noted_by_method():
    bench = scripted(axes={"model": ["a", "b"], "epochs": [10, 40]})
    early = {("a", 40, 1): 25, ("a", 10, 2): 1}
    observe(
        bench.say,
        bench.results(),
        lambda run: early.get((run["model"], run["epochs"], run["seed"]), run["epochs"]),
    )
    ((level, message),) = found(bench, "ended-early")
    assert (level, bench.audit().verdict) == ("noted", "clean")
    assert "2 runs ended early (2 runs of a)" in message and "at step 25, where another reached 40" in message
    assert "ended early (2 runs of a)" in bench.documents()["README.md"]
    assert "25 values up to step 25" in bench.pages()


def test_the_last_of_several_values_qualifies_the_verdict_under_rules_2(study):
    ada = under_rules_2(study)
    fields = plan(axes={"model": ["a", "b"]}, command=["train"])
    ada.submit("prereg", Prereg(plan=convert(fields, Plan), pins=Pins(source=Source(digest=PINNED))))
    observe(
        lambda payload: ada.submit(payload.kind, payload),
        ada.results("tiny"),
        lambda _: 1,
        detail=LAST_OF_SEVERAL,
    )
    (problem,) = ada.audit().problems
    assert (problem.check, problem.level) == ("last-of-several", "qualified")
    assert all(
        words in problem.message for words in ("1 run of a, 1 run of b", "`combine`", "`seat upgrade`")
    )
    ada.upgrade()
    assert "`seat upgrade`" not in ada.audit().problems[0].message


def test_only_observed_runs_are_said_to_follow_predictions_made_in_advance():
    predictions = [B_WINS, B_WINS | {"margin": 0.1}]
    observed, by_hand, claimed = scripted(predictions=predictions), Bench(), scripted(predictions=predictions)
    observe(observed.say, observed.results(), lambda _: 1)
    assert observed.pages().count("in advance") == 2

    by_hand.register(predictions=predictions)
    by_hand.register(predictions=predictions, limits=["It is small."], reason="A limit.")
    by_hand.fill(lambda values: 0.5)
    run = claimed.results().rows[0].run
    claimed.say(Claim(run=run, attempt=1, device=CPU))
    claimed.say(Receipt(run=run, attempt=1, status="completed", metrics={"accuracy": 0.5}))
    for bench in (by_hand, claimed):
        everything = "".join(bench.documents().values())
        assert "in advance" not in everything and "could have been seen" not in everything
        assert "It fixed 2 predictions before the results were recorded" in everything
        assert "older than the plan" in everything
