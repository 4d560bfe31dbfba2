"""A sequential stage, from its registration to its report, on ledgers in memory."""

import random

import msgspec
import pytest
from memory_study import Bench, item_sums

from seatledger.charter import InputError, Refused
from seatledger.charter.entries import payloads
from seatledger.charter.entries.values import digest
from seatledger.templates.analysis import against_baseline, summaries, verdicts

BETTER = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}}
STAGE = {"name": "s", "seeds": list(range(24)), "sequential": True}
THREE = {"model": ["a", "b", "c"]}
COMMAND = {"command": ["train"], "pins": {"source": {"digest": digest("code")}}}
CPU = payloads.Device(kind="cpu", model="m", host="h")


def register(bench, *predictions, **plan):
    return bench.register(**{"stages": [STAGE], "predictions": list(predictions or [BETTER])} | plan)


def scores(**leads):
    """Each model's lead over 0.8, with noise of 0.01 that depends only on the run."""
    return lambda it: 0.8 + leads.get(it["model"], 0) + random.Random(str(sorted(it.items()))).gauss(0, 0.01)


def ended(results):
    parts = (part for judgement in verdicts(results) for part in judgement.parts)
    return [part.stop and (part.outcome, part.stop.ending, part.stop.seeds) for part in parts]


def ran(results):
    return [len(summary.rows) for summary in summaries(results, "s")]


def run_of(bench, model, seed):
    return next(
        row.run for row in bench.results().rows if (row.cell.axes["model"], row.run.seed) == (model, seed)
    )


def void(bench, model, seed):
    run = run_of(bench, model, seed)
    receipt = next(row.receipt for row in bench.results().rows if row.run == run)
    finding = bench.say(payloads.Finding(about=[receipt.id], severity="major", title="Wrong."), "bo")
    bench.say(payloads.Ruling(finding=finding.id, decision="upheld", reason="It is."), "bo")


@pytest.mark.parametrize(
    ("lead", "verdict", "evidence", "ending"),
    [
        (0.2, "supported", None, ("better", "passed", 4)),
        (-0.2, "not supported", "against", ("worse", "refuted", 4)),
    ],
)
def test_a_plain_difference_stops_at_the_first_look(bench, lead, verdict, evidence, ending):
    register(bench)
    results = bench.fill(scores(b=lead))
    (found,) = verdicts(results)
    assert (found.verdict, found.evidence, ended(results)) == (verdict, evidence, [ending])
    assert results.record.total == results.record.settled == {"s": 8}
    assert [row.status for row in results.rows] == (["completed"] * 4 + ["spared"] * 20) * 2
    assert [problem.check for problem in bench.audit().problems] == ["unattested"]


def test_verdicts_intervals_and_p_values_agree_with_the_stop():
    seen = set()
    for study in range(60):
        draw, bench = random.Random(study), Bench()
        register(bench)
        lead = (study % 3 - 1) * 0.008
        results = bench.fill(lambda it, draw=draw, lead=lead: draw.gauss(lead * (it["model"] == "b"), 0.01))
        ((part,),) = (judgement.parts for judgement in verdicts(results))
        gain = part.effect.gain
        by_interval = (
            "better" if gain.mean > gain.half_width else "worse" if -gain.mean > gain.half_width else ""
        )
        assert part.outcome == (by_interval or "undecided")
        assert (part.p < 0.05, gain.confidence) == (part.outcome == "better", 0.9)
        assert ran(results) == [gain.seeds] * 2 == [part.stop.seeds] * 2
        assert not part.holds or part.p >= gain.p_above(0) * (1 - 1e-9)
        seen.add(part.stop.ending)
    assert seen == {"passed", "refuted", "hopeless", "out of seeds"}


def test_a_look_waits_for_its_slowest_run_and_later_results_change_nothing(bench):
    register(bench)

    def turning(it):
        return scores(b=0.2 if it["seed"] < 4 else -0.5)(it)

    waiting = bench.fill(
        lambda it: None if it["seed"] > 7 or (it["model"], it["seed"]) == ("a", 1) else turning(it)
    )
    assert (ended(waiting), waiting.record.total) == ([None], {"s": 48})
    assert verdicts(waiting)[0].reason.endswith("before its look at 4 seeds")
    results = bench.fill(turning)
    assert (ended(results), ran(results)) == ([("better", "passed", 4)], [4, 4])
    bench.say(payloads.Receipt(run=run_of(bench, "b", 20), status="failed"))
    results = bench.results()
    assert results.record.total == results.record.settled == {"s": 17}
    assert ended(results) == [("better", "passed", 4)]
    assert "9 runs that no look needed" in bench.pages()


def test_a_cell_runs_while_any_comparison_needs_it(bench):
    axes = {"model": ["a", "b", "c", "d"]}
    register(bench, BETTER, BETTER | {"better": {"model": "c"}}, axes=axes, baseline="a")
    results = bench.fill(scores(b=0.2, c=0.012))
    first, (_, _, seeds) = ended(results)
    assert (first, ran(results)) == (("better", "passed", 4), [seeds, 4, seeds, seeds])
    assert seeds > 4
    assert [judgement.level for judgement in verdicts(results)] == [0.025] * 2
    compared = against_baseline(results.matrix, summaries(results, "s"))
    assert [(it.contrast.difference.seeds, it.p) for it in compared] == [
        (4, None),
        (seeds, None),
        (seeds, None),
    ]
    pages = bench.pages()
    assert "| 1 | b against a | accuracy | 4 |" in pages
    assert "Holm" not in pages


def test_a_baseline_that_sets_time_limits_runs_as_long_as_the_cells_beside_it(bench):
    claims = BETTER, {"stage": "s", "better": {"model": "c"}, "than": 0.8}
    register(bench, *claims, axes=THREE, baseline="a", timeout_multiple=2)
    a, b, c = ran(bench.fill(scores(b=0.2, c=0.008)))
    assert a == c > b == 4


def test_each_pair_of_a_prediction_stops_by_itself_and_all_must_hold(bench):
    register(bench, axes={"model": ["a", "b"], "task": [1, 2]})
    results = bench.fill(lambda it: scores(b=0.2 if it["task"] == 1 else -0.2)(it))
    assert ended(results) == [("better", "passed", 4), ("worse", "refuted", 4)]
    assert verdicts(results)[0].evidence == "against"


@pytest.mark.parametrize(
    ("claim", "lead", "outcome"),
    [
        (BETTER | {"margin": -0.2}, 0, "better"),
        (BETTER | {"margin": 0.4}, 0.2, "worse"),
        (BETTER | {"than": 0.6}, 0, "better"),
        (BETTER | {"metric": {"name": "accuracy", "goal": "min"}}, 0.2, "worse"),
        (BETTER | {"across": ["task"]}, 0.2, "better"),
        (BETTER | {"across": ["task"], "generalise": True}, 0.2, "better"),
        ({"stage": "s", "equivalent": {"model": "b"}, "to": {"model": "a"}, "margin": 0.2}, 0, "better"),
        ({"stage": "s", "equivalent": {"model": "b"}, "to": {"model": "a"}, "margin": 0.01}, 0.2, "worse"),
    ],
)
def test_each_form_stops(bench, claim, lead, outcome):
    register(bench, claim, axes={"model": ["a", "b"], "task": list(range(6 if "across" in claim else 1))})
    ((found, _, seeds),) = ended(bench.fill(scores(b=lead)))
    assert (found, seeds) == (outcome, 4)
    assert "90% interval" in bench.pages()


@pytest.mark.parametrize(
    ("model", "status", "lead", "outcome", "words"),
    [
        ("a", "failed", 0.2, "undecided", "a rival's failure supports nothing"),
        ("b", "failed", 0.2, "undecided", "model=b failed or gave no score"),
        ("b", "nonfinite", -0.2, "undecided", "model=b diverged"),
        ("a", "nonfinite", 0.2, "better", "model=a diverged, left out"),
        ("a", "nonfinite", -0.2, "undecided", "model=a diverged, left out"),
        ("a", "timeout", 0.2, "undecided", "model=a timed out and might have won"),
        ("b", "timeout", -0.2, "undecided", "model=b timed out and might have won"),
        ("b", "timeout", 0.2, "better", "b leads a"),
    ],
)
def test_a_bad_run_never_decides_either_way(bench, model, status, lead, outcome, words):
    def result(it):
        is_bad = (it["model"], it["seed"]) == (model, 1)
        return {"status": status if is_bad else "completed", "metrics": {"accuracy": scores(b=lead)(it)}}

    register(bench, timeout=10)
    results = bench.fill(result)
    (found,) = verdicts(results)
    assert (found.parts[0].outcome, found.evidence) == (outcome, None if outcome == "better" else "too thin")
    assert words in found.reason
    assert max(ran(results)) <= 6
    assert words in bench.pages()


def test_runs_that_agree_stop_at_once_and_a_steady_lead_goes_on_to_pass():
    flat, steady = Bench(), Bench()
    for bench in (flat, steady):
        register(bench)
    assert ended(flat.fill(lambda it: 0.5 + 0.1 * (it["model"] == "b"))) == [("undecided", "no spread", 4)]
    assert "may be ignoring its seed" in verdicts(flat.results())[0].reason
    assert ended(steady.fill(lambda it: 100 * it["seed"] + (it["model"] == "b"))) == [("better", "passed", 8)]


def test_waits_for_a_core_decide_nothing(bench):
    def timed(it):
        wall = scores(a=1)(it)
        waited = 1.2 * (it["model"] == "a")
        evidence = payloads.Evidence(isolation="sandbox")
        costs = {"wall_seconds": wall, "waited_seconds": waited}
        return {"metrics": {"wall_seconds": wall}, "costs": costs, "evidence": evidence}

    metric = {"name": "wall_seconds", "goal": "min"}
    register(bench, metric=metric)
    assert ended(bench.fill(timed)) == [("undecided", "hopeless", 4)]
    bench.register(name="fixed", seeds=range(5), metric=metric, predictions=[BETTER])
    assert verdicts(bench.fill(timed, "fixed"))[0].verdict == "not supported"


def test_more_seeds_do_not_make_up_for_few_items():
    def answers(it):
        # On these very items b leads on every seed. They are too unlike each other to say more.
        sums = [60, 35, 62, 45] if it["model"] == "b" else [50] * 4
        return item_sums([100] * 4, accuracy=[total + random.Random(str(it)).random() / 10 for total in sums])

    with_rows, without = Bench(), Bench()
    register(with_rows, items={"id": "q", "cluster": "topic"})
    register(without)
    assert ended(without.fill(answers))[0][0] == "better"
    assert ended(with_rows.fill(answers))[0][:2] == ("undecided", "hopeless")
    assert "400 items in 4 clusters" in verdicts(with_rows.results())[0].reason


def test_voiding_a_receipt_takes_the_looks_again_and_holds_up_later_stages(bench):
    register(bench, stages=[STAGE, {"name": "later", "seeds": [99]}])
    bench.fill(lambda it: scores(b=0.2)(it) if it["stage"] == "s" else None)
    void(bench, "b", 2)
    reopened = bench.results()
    assert (ended(reopened), reopened.record.total["s"], reopened.record.settled["s"]) == ([None], 48, 7)
    assert [leg.waiting for leg in reopened.execution][1].startswith("stage s comes first")
    results = bench.fill(lambda it: 0.5 if (it["model"], it["seed"]) == ("b", 2) else scores(b=0.2)(it))
    assert ended(results)[0][2] > 4
    assert results.record.total == results.record.settled


def test_a_test_run_that_is_voided_ends_its_comparison_as_incomplete(bench):
    register(bench, stages=[STAGE | {"test": True}])
    assert ended(bench.fill(scores(b=0.2))) == [("better", "passed", 4)]
    void(bench, "a", 0)
    results = bench.results()
    assert (verdicts(results)[0].verdict, bench.audit().verdict) == ("incomplete", "incomplete")
    assert results.record.total == results.record.settled == {"s": 8}


def test_it_follows_a_selection_and_starts_again_with_another(bench):
    def outcome(it):
        return scores(b=0.2)(it) + it["lr"] / 10

    register(bench, stages=[{"name": "pick", "seeds": [99], "selects": True}, STAGE], grid={"lr": [1, 2]})
    assert bench.fill(outcome).record.total == {"pick": 4, "s": 8}
    void(bench, "b", 99)
    record = bench.results().record
    assert (record.total["s"], record.settled["s"]) == (48, 0)
    results = bench.fill(lambda it: 5 if (it["stage"], it["lr"]) == ("pick", 1) else outcome(it))
    assert {row.point["lr"] for row in results.rows if row.stage.sequential and row.run.cell == (1,)} == {1}
    assert results.record.total == results.record.settled


def test_a_spared_run_cannot_be_claimed_or_hold_up_the_audit(bench):
    register(bench, attempts=1, **COMMAND)
    bench.say(payloads.Claim(run=run_of(bench, "a", 4), attempt=1, device=CPU))
    bench.say(payloads.Release(run=run_of(bench, "a", 4), attempt=1, reason="It broke.", cause="crash"))
    assert len(bench.state.blocked()) == 1
    for model, seed in ((model, seed) for model in "ab" for seed in range(4)):
        run, metrics = run_of(bench, model, seed), {"accuracy": scores(b=0.2)({"model": model, "seed": seed})}
        bench.say(payloads.Claim(run=run, attempt=1, device=CPU))
        bench.say(payloads.Receipt(run=run, attempt=1, status="completed", metrics=metrics))
    with pytest.raises(Refused, match="not needed") as refusal:
        bench.say(payloads.Claim(run=run_of(bench, "b", 4), attempt=1, device=CPU))
    assert (refusal.value.rule, bench.state.blocked()) == ("spared-run", [])
    assert not {"missing-runs", "blocked-runs"} & {problem.check for problem in bench.audit().problems}


@pytest.mark.parametrize(
    "change",
    [
        {"stages": [STAGE | {"seeds": list(range(30))}]},
        {"stages": [STAGE | {"seeds": list(range(23, -1, -1))}]},
        {"stages": [STAGE | {"sequential": False}], "restarts": ["s"]},
        {"predictions": [BETTER | {"margin": -0.1}]},
        {"axes": THREE},
    ],
)
def test_once_begun_it_keeps_its_seeds_cells_and_predictions(bench, change):
    register(bench)
    register(bench, reason="Nothing has run.", **change | {"restarts": []})
    register(bench, reason="As it was.")
    bench.fill(lambda it: 0.5 if it["seed"] == 0 else None)
    with pytest.raises(Refused, match="add a later stage with other seeds"):
        register(bench, reason="Having seen a run.", **change)


def test_a_revision_keeps_the_stop_and_a_restart_pays_for_another_chance(bench):
    register(bench)
    first = bench.fill(scores(b=0.2)).matrix.pins.boundaries
    register(bench, BETTER | {"says": "b wins."}, reason="Words.")
    kept = bench.results()
    assert (kept.matrix.pins.boundaries, kept.record.total, kept.record.settled) == (
        first,
        {"s": 8},
        {"s": 8},
    )
    register(bench, reason="Again.", restarts=["s"])
    assert bench.results().record.total == {"s": 48}
    results = bench.fill(scores(b=0.2))
    (found,) = verdicts(results)
    assert (found.verdict, found.level, results.matrix.pins.boundaries["s"].level) == (
        "supported",
        0.025,
        0.025,
    )
    assert "on those it was supported" in found.reason


def test_lax_boundaries_are_refused_or_rejected_and_support_nothing(bench):
    def pins(level=0.05, seeds=(4, 24)):
        looks = [{"seeds": number, "decided": 0.5, "hopeless": -9, "opposite": -9} for number in seeds]
        return {"boundaries": {"s": {"level": level, "looks": looks}}}

    for unsound in (pins(level=0.06), pins(seeds=(2, 24)), pins(seeds=(4, 20)), pins(seeds=(8, 4, 24))):
        with pytest.raises(Refused, match="of stage s"):
            register(bench, pins=unsound)
    register(bench, pins=pins())
    results = bench.fill(lambda it: (0.0, 0.3, -0.1, 0.1)[it["seed"]] * (it["model"] == "b") + it["seed"])
    assert (ended(results), verdicts(results)[0].verdict) == ([("undecided", "passed", 4)], "not supported")
    assert (bench.audit().verdict, bench.audit().problems[0].check) == ("rejected", "boundaries")
    with pytest.raises(Refused, match="keeps its boundaries"):
        register(bench, pins=pins(seeds=(6, 24)), reason="Other looks.")
    with pytest.raises(Refused, match="pins the boundaries"):
        bench.say(payloads.Prereg(plan=msgspec.structs.replace(results.matrix.plan, name="bare")))


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"stages": [STAGE | {"seeds": [1, 2, 3]}]}, "from 4 to 1,000 seeds"),
        ({"stages": [STAGE | {"selects": True}]}, "a selection needs every seed"),
        ({"items": {"id": "q", "fixed": True}}, "a `fixed` evaluation"),
        ({"grid": {"lr": [1, 2]}}, "add an earlier stage"),
        ({"predictions": []}, "it has none"),
        ({"predictions": [{"stage": "s", "frontier": {"model": "b"}}]}, "only `better` and `equivalent`"),
        ({"predictions": [BETTER | {"than": {"model": "b"}}]}, "no two cells"),
        ({"metric": {"name": "size", "goal": "min", "exact": True}}, "one seed decides"),
        (
            {"overrides": [{"when": {"model": "a"}, "metric": {"name": "f1", "goal": "max"}}]},
            "differ in metric",
        ),
        (
            {
                "axes": THREE | {"task": [1, 2]},
                "items": {"id": "q"},
                "predictions": [BETTER | {"across": ["task"]}],
            },
            "a mean over items",
        ),
        ({"axes": THREE | {"size": [1]}, "families": {"f": [1]}, "apart": True}, "share no looks"),
    ],
)
def test_what_cannot_stop_fairly_is_refused(bench, plan, words):
    with pytest.raises((Refused, InputError), match=words):
        register(bench, **plan)


def test_rules_2_have_no_sequential_stage():
    with pytest.raises(Refused, match="seat upgrade"):
        register(Bench(2))
