"""Families that are frozen, selected and run apart, and ladders that are added to them."""

import random

import pytest
from memory_study import Bench
from msgspec.structs import replace

from seatledger.charter import InputError, Refused
from seatledger.charter.entries.payloads import Finding, Receipt, Ruling, Selection
from seatledger.charter.entries.values import digest
from seatledger.charter.results.overview import setting
from seatledger.templates.analysis import panels, summaries, verdicts
from support import Lab, cli, problems, rule_on

SIZES = {"cnn": ["c1", "c2"], "text": ["t1", "t2"]}
SCALES = {"stage": "x1", "scales": {"rule": "fa"}, "margin": 0.1}
APART = {
    "axes": {"rule": ["bp", "fa"], "network": ["c1", "c2", "t1", "t2"]},
    "families": SIZES,
    "apart": True,
    "baseline": "bp",
    "grid": {"lr": [0.1, 0.2]},
    "stages": [
        {"name": "select", "seeds": [1], "selects": True, "smallest_only": True},
        {"name": "x1", "seeds": [2, 3, 4]},
        {"name": "x2", "seeds": [9], "test": True},
    ],
    "predictions": [SCALES],
}
TEXT_CHANGED = {"overrides": [{"when": {"family": "text"}, "settings": {"steps": 9}}], "reason": "Longer."}
TEXT_LEGS = ["select/text", "x1/text", "x2/text"]
LADDER = {
    "axes": APART["axes"] | {"network": ["c1", "c2", "t1", "t2", "w1", "w2"]},
    "families": SIZES | {"wide": ["w1", "w2"]},
    "ladders": ["wide"],
    "reason": "Widths too.",
}


@pytest.fixture
def bench():
    bench = Bench()
    bench.register(**APART)
    return bench


def score(values):
    return 0.5 + values["lr"] + random.Random(digest(values)).gauss(0, 0.002)


def only(*letters, stages=("select", "x1", "x2"), outcome=score):
    return lambda it: outcome(it) if it["network"][0] in letters and it["stage"] in stages else None


def standing(bench):
    return {it.name: it.standing for it in bench.results().execution}


def done(bench):
    return {leg: runs for leg, runs in bench.results().record.settled.items() if runs}


def messages(bench, check):
    return [it.message for it in bench.audit().problems if it.check == check]


def refusal(action, *arguments, **keywords):
    with pytest.raises(Refused) as caught:
        action(*arguments, **keywords)
    return caught.value


def test_a_family_goes_on_alone_until_the_test_split(bench):
    results = bench.fill(only("c"))
    assert done(bench) == {"select/cnn": 4, "x1/cnn": 12}
    assert (list(results.selections), results.selection) == (["cnn"], None)
    assert {row.point and row.point["lr"] for row in results.rows if row.stage.name == "x1"} == {0.2, None}
    for stage, family, why in (("x1", "text", "select/text comes first"), ("x2", "cnn", "select/text comes")):
        run = next(it.run for it in results.rows if (it.stage.name, it.cell.family) == (stage, family))
        assert why in refusal(bench.say, Receipt(run=run, status="failed")).reason
    assert "stage x1: 12 of 24 runs to go (12 in text)" in messages(bench, "missing-runs")
    assert verdicts(results)[0].verdict == "incomplete"

    page = bench.pages()
    assert "| cnn | x1 | 2026-03-01 00:00:02 UTC in #2 | 12 of 12 | complete |" in page
    assert "| 0 of 12 | waiting | stage select/text comes first, and 4 of its runs have no result |" in page
    assert "ada signed the selection of cnn in #7. No selection of text stands yet." in page

    results = bench.fill(score)
    assert set(standing(bench).values()) == {"complete"}
    assert (verdicts(results)[0].verdict, results.selection.payload.family) == ("supported", "text")
    assert setting(bench.state).test_sets[0].confirmations == {"p": 1}


def test_a_selection_is_of_one_family_and_by_the_rule(bench):
    bench.fill(only("c", stages=["select"]))
    said = Selection(plan="p", revision=1, stage="select", points=[1, 1])
    for family, rule in (("", "selection-rule"), ("cnn", "selection-rule"), ("text", "stage-order")):
        assert refusal(bench.say, replace(said, family=family)).rule == rule


def test_voiding_one_family_s_selection_leaves_the_other_s(bench):
    results = bench.fill(only("c", "t", stages=["select", "x1"]))
    finding = bench.say(Finding(about=[results.rows[0].receipt.id], severity="major", title="Odd"), "bo")
    bench.say(Ruling(finding=finding.id, decision="upheld", reason="So it is."), "bo")
    assert done(bench) == {"select/cnn": 3, "select/text": 4, "x1/text": 12}
    assert list(bench.results().selections) == ["text"]


def test_a_change_to_one_family_restarts_it_alone_and_says_what_had_been_seen(bench):
    bench.fill(only("c"))
    assert "select/text must be listed" in refusal(bench.register, **APART | TEXT_CHANGED).reason
    bench.register(**APART | TEXT_CHANGED, restarts=TEXT_LEGS)
    assert done(bench) == {"select/cnn": 4, "x1/cnn": 12}
    frozen = {it.name: (it.revision, it.after_results) for it in bench.results().execution}
    assert (frozen["x1/cnn"], frozen["x1/text"]) == ((1, False), (2, True))

    results = bench.fill(score)
    assert not results.displaced
    assert messages(bench, "after-results") == [
        "revision 2 was registered after results could have been seen (it freezes select/text, x1/text, "
        "x2/text anew; select/cnn, x1/cnn had results): Longer."
    ]
    (judged,) = verdicts(results)
    assert "Revision 2 froze text anew after this stage had results in cnn" in judged.caveats
    # Nothing was replaced, so there was no second chance, and no second look at the test split.
    assert (judged.level, setting(bench.state).test_sets[0].confirmations) == (0.05, {"p": 1})


def test_one_family_s_results_cannot_fix_another_s_prediction(bench):
    bench.fill(only("c"))
    bench.register(**APART | {"predictions": [SCALES | {"margin": 0.5}], "reason": "Wider."})
    first, late = verdicts(bench.fill(score))
    assert (first.prediction.margin, first.late, late.late) == (0.1, False, True)


def test_running_only_the_failing_family_again_is_another_chance(bench):
    bench.fill(only("t", outcome=lambda it: score(it) - 0.3 * (it["network"] == "t2")))
    bench.register(**APART, reason="Bad luck.", restarts=["x1/text", "x2/text"])
    (judged,) = verdicts(bench.fill(score))
    assert (judged.verdict, judged.level) == ("supported", 0.025)
    assert judged.caveats[0] == (
        "Revision 2 restarted the stage in text after results had been seen; on those it was not supported"
    )
    assert messages(bench, "superseded-receipts") == ["12 receipts superseded"]
    bench.register(**APART, reason="Once more.", restarts=["x2/cnn"])
    bench.fill(score)
    assert setting(bench.state).test_sets[0].confirmations == {"p": 2}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"apart": False}, "cannot change `apart`"),
        ({"families": {"cnn": ["c1"], "text": ["t1", "t2", "c2"]}}, "keeps the family cnn"),
        ({"families": {"conv": ["c1", "c2"], "text": ["t1", "t2"]}}, "keeps the family cnn"),
        ({"ladders": ["text"]}, "cannot join or leave"),
        (LADDER | {"ladders": []}, "primary family wide takes no new size"),
        (
            LADDER | {"families": SIZES | {"cnn": ["c1", "c2", "w1"], "wide": ["w2"]}},
            "primary family cnn takes no new size",
        ),
        (LADDER | {"exclude": [{"rule": "bp", "network": "w2"}]}, "a ladder holds every method"),
        ({"restarts": ["x1/txet"]}, "did you mean 'x1/text'"),
    ],
)
def test_the_primary_cells_stay_as_they_are_once_runs_have_begun(bench, change, why):
    bench.fill(only("c", stages=["select"]))
    revision = APART | {"reason": "It suits me.", "restarts": ["select", "x1", "x2"]} | change
    assert why in refusal(bench.register, **revision).reason


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"families": {}, "stages": APART["stages"][1:], "predictions": []}, "apart: needs a table"),
        ({"apart": False, "ladders": ["text"]}, "needs `apart = true`"),
        ({"ladders": ["txet"]}, "did you mean 'text'"),
        ({"ladders": ["cnn", "text"]}, "lists every family"),
        ({"families": {"a/b": ["c1", "c2"], "text": ["t1", "t2"]}}, "needs a name"),
    ],
)
def test_a_bad_plan_names_the_field(change, why):
    assert why in refusal(Bench().register, **APART | change).reason


def test_a_new_size_never_inherits_the_run_whose_place_it_takes():
    bench, sizes = Bench(), {"wide": ["w1"], **SIZES}
    plan = APART | {"families": sizes, "ladders": ["wide"], "predictions": []}
    bench.register(**plan | {"axes": APART["axes"] | {"network": ["w1", "c1", "c2", "t1", "t2"]}})
    bench.fill(score)
    plan |= {"families": sizes | {"wide": ["w1", "w2"]}, "reason": "One more."}
    plan["axes"] = APART["axes"] | {"network": ["w1", "w2", "c1", "c2", "t1", "t2"]}
    bench.register(**plan, restarts=[*TEXT_LEGS, "select/cnn", "x1/cnn", "x2/cnn"])
    rows = [row for row in bench.results().rows if row.cell.ladder]
    assert {(row.cell.axes["network"], row.status) for row in rows} == {
        ("w1", "completed"),
        ("w2", "missing"),
    }


def test_an_added_ladder_leaves_the_primary_results_as_they_were(bench):
    def outcome(values):
        collapsed = (values["rule"], values["network"]) == ("fa", "w2")
        best = values["network"] == "w1"
        return {
            "metrics": {"accuracy": score(values) - 0.4 * collapsed + 0.2 * best},
            "costs": {"macs": 1 if best else 9},
        }

    def primary():
        results, files = bench.results(), bench.documents()
        pooled = next(it for it in panels(summaries(results, "x1"), "macs") if not it.family)
        front = [it.summary.label for it in pooled.points if it.on_frontier]
        tables = {name: it for name, it in files.items() if "/2-x1" in name and "ladder" not in name}
        return [(it.verdict, it.p, it.level) for it in verdicts(results)], front, tables

    bench.fill(outcome)
    before = primary()
    bench.register(**APART | LADDER)
    assert "stage x1, ladder wide: 12 of 12 runs to go" in messages(bench, "missing-runs")
    bench.fill(outcome)
    bench.register(**APART | LADDER, restarts=["x1/wide", "x2/wide"])
    bench.fill(outcome)
    assert before[2] and primary() == before
    assert setting(bench.state).test_sets[0].confirmations == {"p": 3}
    assert "Stage x1 of ladder wide" in bench.documents()["plans/p/2-x1-ladder1-cells.tex"]

    named = SCALES | {"scales": {"rule": "fa", "family": "wide"}}
    bench.register(**APART | LADDER | {"predictions": [SCALES, named]})
    assert [(it.verdict, it.late) for it in verdicts(bench.results())] == [
        ("supported", False),
        ("not supported", True),
    ]


def test_seats_take_whatever_family_is_free(ada, bob, eve):
    lab = Lab(ada, **APART | {"grid": {"lr": [0.1]}, "predictions": []})
    with pytest.raises(Refused, match="select/cnn comes first"):
        ada.claim("lab", stage="x1")
    held = [bob.claim("lab", device="cpu") for _ in range(3)]
    assert [it.cell["network"] for it in held] == ["c1", "c1", "t1"]
    runs = {tuple(row.cell.axes.values()): row.run for row in ada.results("lab").rows if row.stage.selects}
    first = lab.end(runs["bp", "c1"], 1, bob)
    lab.end(runs["fa", "c1"], 1, bob)
    assert [it.action for it in ada.inbox().tasks if it.action in ("select", "run")] == ["select"]
    assert ada.select("lab").body.index == ada.results("lab").selections["cnn"].index
    with pytest.raises(Refused, match="runs of stage select/text"):
        ada.select("lab")
    assert ada.claim("lab", device="cpu").stage == "x1"

    (status,) = ada.status().plans
    assert [(it.name, it.standing) for it in status.legs] == [
        ("select/cnn", "complete"),
        ("x1/cnn", "active"),
        ("x2/cnn", "waiting"),
        ("select/text", "active"),
        ("x1/text", "waiting"),
        ("x2/text", "waiting"),
    ]
    assert [(it.done, it.total, it.running, bool(it.waiting)) for it in status.stages[:2]] == [
        (2, 4, 1, False),
        (0, 24, 1, False),
    ]
    assert "waiting: stage select/text comes first" in cli("status", "--study", ada.study.folder).stdout
    rule_on(eve, first, "upheld")
    assert "former-selections" in problems(ada)
    with pytest.raises(InputError, match="no value"):
        ada.claim("lab", only={"family": "conv"})
