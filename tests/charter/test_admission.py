import math

import pytest
from msgspec.structs import replace

from seatledger.charter.entries.payloads import Check, Note, Release, Renew, Selection, Unseal
from seatledger.seats import InputError, Refused, Seat
from seatledger.seats.running.receipts import failure
from support import PINNED, Lab, cli, fill, force, plan, problems, receipt, rule_on, shift_clock, signer_of

STAGED = {
    "grid": {"lr": [0.1, 0.2, 0.3]},
    "stages": [
        {"name": "select", "seeds": [1], "selects": True, "smallest_only": True},
        {"name": "x1", "seeds": [2]},
        {"name": "x2", "seeds": [3], "test": True},
    ],
}


def refused(rule):
    return pytest.raises(Refused, match=f"rule {rule}:")


def test_roles(ada, bob, eve):
    bob.submit("prereg", plan())
    for seat, kind, fields in [
        (eve, "prereg", plan(name="other")),
        (eve, "receipt", receipt()),
        (bob, "finding", {"about": 1, "severity": "minor", "title": "t"}),
        (bob, "charter", {"lease_minutes": 1}),
        (bob, "seat", {"action": "revoke", "name": "eve"}),
    ]:
        with refused("role"):
            seat.submit(kind, fields)
    assert ada.status().size == 4


def test_names_and_keys_are_never_reused(ada, bob):
    key = signer_of(bob).key
    ada.revoke("bob")
    with refused("unique-name"):
        ada.admit("Bob", "auditor")
    assert not list((ada.home.folder / "keys").glob("Bob*"))
    with refused("unique-key"):
        ada.admit("carol", "auditor", key)
    with refused("current-key"):
        bob.note("still here")
    with refused("last-steward"):
        ada.revoke("ada")
    ada.admit("dan", ["steward"])
    assert ada.revoke("ada").body.index == 4


def test_a_retired_key_has_no_effect_and_old_entries_stand(ada, bob, eve, study):
    old = signer_of(bob)
    bob.note("before")
    bob.rotate("BOB")
    assert bob.note("after").body.key != old.key
    assert ada.verify().ok

    force(study, old, "note", Note(text="with the old key"))
    (bad,) = cli("verify", "--json", expect=1).json["inadmissible"]
    assert (bad["index"], bad["rule"], bad["where"]) == (6, "current-key", "ledger/000000.jsonl, line 7")
    assert bob.note("the study goes on").body.index == 7
    assert ada.audit().verdict == "qualified"
    rule_on(eve, next(ada.log(since=6)), "upheld")
    cli("verify")


@pytest.mark.parametrize(("kind", "payload"), [("wish", {}), ("receipt", {"run": 3}), ("note", [1])])
def test_nonsense_from_a_seat_is_reported_and_the_study_goes_on(ada, study, kind, payload):
    force(study, signer_of(ada), kind, payload)
    assert [it.rule for it in ada.verify().inadmissible] == ["well-formed"]
    assert ada.show(1)["broke"]["rule"] == "well-formed"
    assert "has no effect" in cli("log").stdout


def test_only_registered_runs(ada):
    ada.submit("prereg", plan())
    for wrong in (
        receipt(model="huge"),
        receipt(lr=0.5),
        receipt(seed=2),
        receipt(stage="x"),
        receipt(plan="tin"),
    ):
        with refused("registered-run"):
            ada.submit("receipt", wrong)
    lab = Lab(ada)
    for wrong in ({"cell": (2, 0)}, {"cell": (0,)}, {"point": 1}, {"revision": 2}, {"stage": "x9"}):
        with refused("registered-run"):
            ada.submit("renew", Renew(run=replace(lab.runs()[0], **wrong), attempt=1))


def test_a_retry_gets_the_first_entry_and_another_result_is_refused(ada, bob, eve):
    assert bob.submit("prereg", plan()) == bob.submit("prereg", plan())
    first = bob.submit("receipt", receipt(accuracy=1))
    assert bob.submit("receipt", receipt(accuracy=1.0)) == first
    for seat, accuracy in ((bob, 0.9), (ada, 1)):
        with refused("one-result"):
            seat.submit("receipt", receipt(accuracy=accuracy))
    finding = {"about": first.id, "severity": "major", "title": "Too good"}
    assert eve.submit("finding", finding) == eve.submit("finding", finding)
    assert bob.note("again") != bob.note("again")
    rule_on(eve, first, "upheld")
    assert bob.submit("receipt", receipt(accuracy=1)) != first


def test_each_plan_keeps_its_own_mode(ada):
    lab = Lab(ada)
    with refused("plan-mode"):
        ada.submit("receipt", lab.receipt(lab.runs()[0], attempt=0))
    ada.submit("prereg", plan())
    with refused("plan-mode"):
        lab.claim(ada.results("tiny").rows[0].run)


def test_x0_comes_first_and_on_the_same_source(ada):
    lab = Lab(ada, source="b" * 64)
    with refused("x0-first"):
        lab.claim(lab.runs()[0])
    for passed in (True, False):
        ada.submit("check", Check(name="x0", source="b" * 64, passed=passed))
    ada.submit("check", Check(name="smoke", source="b" * 64, passed=True))
    with refused("x0-first"):
        lab.claim(lab.runs()[0])


def test_claims_and_attempts(ada, bob):
    lab = Lab(ada)
    run = lab.runs()[0]
    lab.claim(run)
    with refused("one-live-claim"):
        lab.claim(run, bob)
    for payload in (Renew(run=run, attempt=1), Release(run=run, attempt=1, reason="r"), lab.receipt(run)):
        with refused("own-claim"):
            bob.submit(payload.kind, payload)
    ada.release()
    # Else a seat could pick the better of two attempts.
    with refused("own-claim"):
        ada.submit("receipt", lab.receipt(run))
    lab.claim(run)
    ada.release()
    lab.claim(run)
    ada.release()
    with refused("attempt-limit"):
        lab.claim(run, bob)
    assert (ada.results("lab").rows[0].status, ada.status().plans[0].stages[0].blocked) == ("missing", 1)
    bob.fail("lab", "It cannot be mended.")
    assert (ada.results("lab").rows[0].status, ada.status().plans[0].stages[0].blocked) == ("failed", 0)
    with refused("one-result"):
        lab.claim(run)


def test_a_late_receipt_is_recorded_and_the_earliest_attempt_counts(ada, bob):
    lab = Lab(ada)
    run = lab.runs()[0]
    lab.claim(run)
    shift_clock(bob, minutes=16)
    lab.claim(run, bob, supersedes=True)
    second = bob.submit("receipt", lab.receipt(run, 2, accuracy=0.9))
    ada.submit("receipt", lab.receipt(run, 1, accuracy=0.3))
    results = ada.results("lab")
    assert (results.rows[0].score, [it.receipt.id for it in results.displaced]) == (0.3, [second.id])
    assert results.record.settled == {"x1": 1}
    assert problems(ada) == ["missing-runs", "superseded-receipts"]


def test_a_silent_seat_spends_no_attempt_and_its_own_result_beats_a_failure_by_hand(ada, bob):
    lab = Lab(ada, attempts=1)
    run = lab.runs()[0]
    lab.claim(run)
    with refused("own-claim"):
        bob.submit("receipt", failure(ada.results("lab").matrix, run, 1, "silent"))
    shift_clock(bob, minutes=16)
    lab.claim(run, bob, supersedes=True)
    bob.release()
    bob.fail("lab", "It is out of attempts.")
    ada.submit("receipt", lab.receipt(run))
    assert ada.results("lab").rows[0].status == "completed"


def test_stages_selection_and_the_seal(ada):
    lab = Lab(ada, **STAGED)
    with refused("stage-order"):
        lab.claim(lab.runs("x1")[0])
    with refused("stage-order"):
        ada.select("lab")
    # bp: a diverged point comes last whatever it reports. fa: a tie goes to registered order.
    outcomes = [
        (0.2, "completed"),
        (0.9, "nonfinite"),
        (0.3, "timeout"),
        (math.nan, "completed"),
        (0.4, "completed"),
        (0.4, "completed"),
    ]
    for run, (accuracy, status) in zip(lab.runs("select"), outcomes, strict=True):
        lab.play(run, accuracy=accuracy, status=status)
    with refused("stage-order"):
        lab.claim(lab.runs("x1")[0])
    with refused("selection-rule"):
        ada.submit("selection", Selection(plan="lab", revision=1, stage="select", points=[1, 1]))
    assert ada.select("lab") == ada.select("lab")
    assert [run.point for run in lab.runs("x1")] == [2, 2, 1, 1]
    with refused("selected-point"):
        lab.claim(replace(lab.runs("x1")[1], point=0))

    run = lab.runs("x1")[0]
    lab.claim(run)
    with refused("one-unseal"):
        ada.submit("unseal", Unseal(run=run, attempt=1, weights=PINNED))
    ada.submit("receipt", lab.receipt(run))
    lab.finish("x1")
    run = lab.runs("x2")[0]
    lab.claim(run)
    for _ in range(2):
        ada.submit("unseal", Unseal(run=run, attempt=1, weights=PINNED))
    ada.release()
    lab.claim(run)
    with refused("one-unseal"):
        ada.submit("unseal", Unseal(run=run, attempt=2, weights="b" * 64))


def test_upholding_voids_the_selection_and_reopens_all_but_unsealed_runs(ada, bob, eve):
    lab = Lab(bob, **STAGED)
    first, *_ = lab.finish("select")
    bob.select("lab")
    lab.finish("x1")
    rule_on(eve, first, "upheld")
    assert [stage.done for stage in ada.status().plans[0].stages] == [5, 0, 0]

    lab.finish("select", accuracy=0.1)
    bob.select("lab")
    # fa's point is as before, so its runs stand; bp's has moved.
    assert [row.status for row in ada.results("lab").rows[6:10]] == [
        "missing",
        "missing",
        "completed",
        "completed",
    ]
    assert [stage.done for stage in ada.status().plans[0].stages] == [6, 2, 0]
    lab.finish("x1")
    tested, *_ = lab.finish("x2", tested=True)
    assert ada.audit().verdict == "qualified"
    rule_on(eve, tested, "upheld")
    with refused("one-result"):
        lab.claim(lab.runs("x2")[0])
    assert ada.results("lab").rows[10].status == "voided"
    assert ada.audit().verdict == "incomplete"


def test_rulings(ada, eve):
    ada.submit("prereg", plan())
    own = ada.submit("receipt", receipt())
    finding = ada.submit(
        "finding", {"about": own.id, "severity": "major", "title": "I would like another go"}
    )
    ruling = {"finding": finding.id, "decision": "upheld", "reason": "r"}
    with refused("not-own-entry"):
        ada.submit("ruling", ruling)
    with refused("known-entry"):
        eve.submit("ruling", ruling | {"finding": own.id})
    eve.submit("ruling", ruling | {"decision": "dismissed"})
    with refused("one-ruling"):
        eve.submit("ruling", ruling)
    assert ada.results("tiny").rows[0].status == "completed"


def test_a_closed_study_takes_findings_but_no_results(ada, eve):
    ada.submit("prereg", plan())
    assert ada.close().splitlines()[1] == "4"
    with refused("open-study"):
        ada.submit("receipt", receipt())
    assert eve.submit("finding", {"about": 2, "severity": "minor", "title": "Late"}).body.index == 4


def test_revisions(ada):
    lab = Lab(ada, **STAGED)
    lab.finish("select")
    ada.select("lab")
    lab.finish("x1")
    why = {"reason": "Because."}
    swapped = [{"name": "x1", "seeds": [9]}, {"name": "x2", "seeds": [2], "test": True}]
    for rule, change in [
        ("revision-reason", {"hypothesis": "Another."}),
        ("keep-cells", why | {"axes": {"rule": ["bp"], "network": ["small", "large"]}}),
        ("keep-cells", why | {"stages": STAGED["stages"][:2]}),
        ("restart-changed", why | {"grid": {"lr": [0.1, 0.2, 0.4]}}),
        ("restart-changed", why | {"source": "b" * 64}),
        ("restart-changed", why | {"tolerance": 1.0}),
        ("restart-changed", why | {"restarts": ["x1"]}),
        ("restart-changed", why | {"axes": {"rule": ["fa", "bp"], "network": ["small", "large"]}}),
        ("fresh-seeds", why | {"restarts": ["x1", "x2"], "stages": [STAGED["stages"][0], *swapped]}),
    ]:
        with refused(rule):
            lab.register(**change)

    # A new size comes with every method, and what was done stands.
    stale = lab.runs("x2")[0]
    sizes = ["small", "large", "huge"]
    lab.register(**why, axes={"rule": ["bp", "fa"], "network": sizes}, families={"all": sizes})
    assert [(stage.done, stage.total) for stage in ada.status().plans[0].stages] == [(6, 6), (4, 6), (0, 6)]
    with refused("current-revision"):
        lab.claim(stale)
    lab.register(restarts=["x1", "x2"])
    results = ada.results("lab")
    assert results.record.settled == {"select": 6, "x1": 0, "x2": 0}
    assert [it.why for it in results.displaced] == ["by revision 3"] * 4
    assert problems(ada, "qualified") == ["after-results", "superseded-receipts"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"hypotesis": "x"}, "hypotesis: no such field; did you mean 'hypothesis'"),
        ({"metric": {"name": "a", "goal": "maximum"}}, "metric.goal: .*did you mean 'max'"),
        ({"stages": [{"name": "a", "seed": 1}]}, r"stages\[0\].seed: .*'seeds'"),
        ({"name": "\U0010ffffhidden"}, "name: expected up to 64 letters"),
        ({"name": "../x"}, "name: expected up to 64 letters"),
        ({"axes": {"model": []}}, "at least one value"),
        ({"axes": {"lr": [1, 1.0]}}, "listed twice"),
        ({"axes": {"seed": [1]}}, "reserved"),
        ({"axes": {"lr": [math.nan]}}, "put it in quotes"),
        ({"axes": {name: list(range(1000)) for name in "abcdef"}}, "limit is 100,000"),
        ({"grid": {name: list(range(1000)) for name in "abcdefgh"}}, "limit is 1,000,000"),
        ({"grid": {"lr": [1]}}, "only one of"),
        ({"command": "python train.py"}, "list of arguments"),
        ({"baseline": "smal"}, "did you mean 'small'"),
        ({"timeout_multiple": 2}, "needs a `baseline`"),
        ({"families": {"a": [0.1]}}, "every value of one axis"),
        (
            {"stages": [{"name": "a", "seeds": [1]}, {"name": "b", "seeds": [1], "test": True}]},
            "needs its own",
        ),
        (
            {"stages": [{"name": "a", "seeds": [1], "test": True, "selects": True}]},
            "selection must end before",
        ),
        ({"predictions": [{"stage": "explore", "better": {"model": "big"}}]}, "`better` with `than`"),
    ],
)
def test_a_bad_plan_names_the_field(ada, change, complaint):
    with pytest.raises(InputError, match=complaint):
        ada.submit("prereg", plan(**change))


def test_a_batch_is_all_or_nothing(ada, study):
    ada.submit("prereg", plan())
    with refused("one-result"):
        ada.submit_many("receipt", [receipt(), receipt(model="big"), receipt(accuracy=0.9)])
    assert Seat(study).status().size == 2
    assert len(fill(ada)) == ada.verify().size - 2 == 4


def test_a_receipt_is_never_moved_to_the_selected_point(ada):
    stages = [{"name": "a", "seeds": [1], "selects": True}, {"name": "b", "seeds": [2]}]
    ada.submit(
        "prereg", plan(axes={"model": ["small"], "only": [1]}, grid={"lr": [0.1, 0.01]}, stages=stages)
    )
    ada.submit_many("receipt", [receipt(lr=lr, stage="a") for lr in (0.1, 0.01)])
    ada.select("tiny")
    with refused("selected-point"):
        ada.submit("receipt", receipt(lr=0.01, stage="b"))


def test_the_longest_names_still_render(ada):
    name = "語" * 64
    ada.submit("prereg", plan(name=name, stages=[{"name": name, "seeds": [1]}]))
    ada.submit("receipt", receipt(plan=name, costs={"wall_seconds": 1}))
    assert ada.mirror().size == 3
