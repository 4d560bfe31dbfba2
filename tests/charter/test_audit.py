"""Each fault is planted in an otherwise clean study, and the right check must catch it."""

import math

import pytest

from seatledger.charter.entries.payloads import Artifact, Check, Device, Evidence, Replay, Unseal
from seatledger.charter.plans.plan import Origin
from seatledger.seats import Refused
from seatledger.seats.study.artifacts import Artifacts
from support import (
    CPU,
    PINNED,
    Lab,
    cli,
    fill,
    force,
    plan,
    problems,
    rule_on,
    shift_clock,
    signer_of,
)

OTHER = "b" * 64
GPU = Device(kind="cuda", model="NVIDIA H100", host="node1", uuid="GPU-1")
SEALED = {"stages": [{"name": "x1", "seeds": [1], "test": True}]}


def with_fault(seat, plan_changes=(), **fault):
    """A finished plan whose last run has the fault."""
    lab = Lab(seat, **dict(plan_changes))
    seat.submit("check", Check(name="device", source=PINNED, passed=True, plan="lab", device=GPU, revision=1))
    *sound, last = lab.runs()
    for run in sound:
        lab.play(run, tested=plan_changes == SEALED)
    return lab.play(last, **fault)


def test_the_four_verdicts(bob, eve):
    assert cli("audit", "--json").json["verdict"] == "clean"
    lab = Lab(bob)
    assert cli("audit", "--json", expect=1).json["verdict"] == "incomplete"
    first, *_ = lab.finish()
    assert cli("audit", "--json").json == {"verdict": "clean", "plans": {"lab": "clean"}, "problems": []}
    bob.submit("prereg", plan())
    fill(bob)
    assert cli("audit", "--json").json["plans"] == {"lab": "clean", "tiny": "qualified"}
    eve.submit("finding", {"about": first.id, "severity": "blocking", "title": "Stop"})
    assert cli("audit", "--json", expect=1).json["plans"] == {"lab": "rejected", "tiny": "qualified"}
    cli("audit", "tiny")


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("dirty-source", {"evidence": {"dirty": ["train.py"]}}),
        ("source-drift", {"evidence": {"source": OTHER}}),
        ("source-drift", {"evidence": {"source": ""}}),
        ("network-drift", {"evidence": {"network": OTHER}}),
        ("network-drift", {"costs": {"examples": 100, "parameters": 11}}),
        ("data-drift", {"evidence": {"data": {"set": OTHER}}}),
        ("settings-drift", {"evidence": {"settings": OTHER}}),
        ("initial-weights", {"evidence": {"initial_weights": OTHER}}),
        ("initial-weights", {"evidence": {"initial_weights": ""}}),
        ("budget", {"evidence": {"budget": 200}, "status": "nonfinite"}),
        ("example-count", {"costs": {"examples": 101}}),
        ("batch-order", {"evidence": {"batch_order": OTHER}}),
        ("augmentation", {"evidence": {"augmentation": OTHER}}),
        ("shared-gpu", {"evidence": {"shared": True}}),
        ("missing-metric", {"metrics": {}}),
        ("sealed-test", {"test": {"accuracy": 0.9}}),
        ("time-budget", {"status": "timeout"}),
    ],
)
def test_a_planted_fault_is_recorded_and_rejected(ada, check, fault):
    entry = with_fault(ada, **fault)
    assert {(it.check, it.level, *it.entries) for it in ada.audit().problems} == {
        (check, "rejected", entry.body.index)
    }


def test_an_engine_receipt_cannot_escape_by_giving_no_evidence(ada):
    with_fault(ada, evidence={"settings": ""})
    assert problems(ada, "rejected") == ["settings-drift"]


def test_a_run_that_stopped_early_may_have_seen_fewer_examples(ada):
    early = {"costs": {"examples": 7, "wall_seconds": 151}, "evidence": {"batch_order": OTHER}}
    with_fault(ada, {"timeout_multiple": 15, "timeout": 1000}, status="timeout", **early)
    assert ada.audit().verdict == "clean"


@pytest.mark.parametrize(
    ("status", "seconds", "device", "verdict"),
    [
        ("timeout", 100, CPU, "rejected"),
        ("completed", 900, CPU, "rejected"),
        ("timeout", 151, GPU, "rejected"),
        ("timeout", 1000, GPU, "clean"),
    ],
)
def test_the_timeout_is_a_multiple_of_the_baseline_on_that_device(ada, status, seconds, device, verdict):
    fault = {
        "status": status,
        "costs": {"examples": 100, "wall_seconds": seconds},
        "evidence": {"device": device},
    }
    with_fault(ada, {"timeout_multiple": 15, "timeout": 1000}, **fault)
    assert ada.audit().verdict == verdict


@pytest.mark.parametrize(
    ("devices", "found"),
    [
        (["cpu", "GPU-2"], ["unauthorized-device"]),
        (["cpu", "gpu-1"], []),
        (["cpu", "*H100*"], []),
        (["cpu", "node1"], []),
    ],
)
def test_devices_are_judged_by_the_charter_at_the_claim(ada, devices, found):
    ada.submit("charter", {"devices": devices})
    with_fault(ada, evidence={"device": GPU})
    ada.submit("charter", {"devices": []})
    assert problems(ada) == found


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("sealed-test", {"test": {"accuracy": 0.9}}),
        ("sealed-test", {"tested": True, "artifacts": {"weights": Artifact(digest=OTHER, size=1)}}),
        ("missing-metric", {"tested": True, "test": {}}),
    ],
)
def test_the_sealed_test(ada, check, fault):
    with_fault(ada, SEALED, **fault)
    assert problems(ada, "rejected") == [check]


def test_a_duplicate_forced_past_admission(ada, study):
    lab = Lab(ada)
    lab.finish()
    force(study, signer_of(ada), "receipt", lab.receipt(lab.runs()[0], accuracy=0.99))
    assert problems(ada, "rejected") == ["duplicate"]
    assert ada.results("lab").rows[0].score == 0.5


@pytest.mark.parametrize(("seconds", "found"), [(90, ["lease"]), (901, [])])
def test_a_takeover_is_checked_against_signed_times(ada, bob, seconds, found):
    lab = Lab(ada)
    lab.claim(lab.runs()[0])
    shift_clock(bob, seconds=seconds)
    lab.claim(lab.runs()[0], bob, supersedes=True)
    assert problems(ada, "rejected") == found
    assert problems(ada, "qualified") == ["started-over"]


def test_artifacts(ada, study, tmp_path):
    (tmp_path / "curve").write_text("{}")
    (tmp_path / "weights").write_text("w")
    store = Artifacts(study)
    kept = {
        "curve": store.put(tmp_path / "curve", mirrored=True),
        "weights": store.put(tmp_path / "weights", mirrored=False),
    }
    with_fault(ada, artifacts=kept)
    assert problems(ada) == []
    for artifact in kept.values():
        path = store.find(artifact.digest)
        path.write_text("x" * artifact.size)
        assert problems(ada, "rejected") == ["altered-artifact"]
        path.unlink()
    assert (problems(ada, "qualified"), problems(ada, "noted")) == (["missing-artifact"], ["absent-weights"])


@pytest.mark.parametrize(
    ("accuracy", "device", "found"),
    [(0.5, CPU, []), (0.5000001, CPU, ["replay"]), (0.509, GPU, []), (0.53, GPU, ["replay"])],
)
def test_a_replay_is_judged_by_its_numbers_not_its_word(bob, eve, accuracy, device, found):
    entry = with_fault(bob)
    seen = Evidence(device=device, threads=1)
    eve.submit(
        "replay",
        Replay(
            receipt=entry.id, status="completed", metrics={"accuracy": accuracy}, evidence=seen, agrees=True
        ),
    )
    assert problems(eve) == found


@pytest.mark.parametrize(
    ("decision", "check", "verdict"),
    [
        ("accepted", "", "qualified"),
        ("accepted", "dirty-source", "qualified"),
        ("accepted", "budget", "rejected"),
        ("dismissed", "dirty-source", "rejected"),
        ("upheld", "", "incomplete"),
    ],
)
def test_what_a_ruling_does_to_a_rejection(bob, eve, decision, check, verdict):
    rule_on(eve, with_fault(bob, evidence={"dirty": ["README.md"]}), decision, check=check)
    audit = eve.audit()
    assert audit.verdict == verdict
    assert any("README.md" in it.message for it in audit.problems) == (decision != "upheld")


def test_an_upheld_blocking_finding_on_a_plan_holds_until_it_is_revised(bob, eve):
    lab = Lab(bob)
    rule_on(eve, next(bob.log(kind="prereg")), "upheld", "blocking")
    assert eve.audit().verdict == "rejected"
    lab.register(reason="Mended.", hypothesis="A better one.")
    assert eve.audit().verdict == "incomplete"


def test_shopping_among_plans_is_disclosed(ada):
    early, opened = Lab(ada, name="early"), Lab(ada, **SEALED)
    opened.claim(opened.runs()[0])
    ada.submit("unseal", Unseal(run=opened.runs()[0], attempt=1, weights=PINNED))
    late = Lab(ada, name="late")
    early.finish()
    late.finish()
    assert ada.audit().plans == {"early": "clean", "lab": "incomplete", "late": "qualified"}


def test_a_transfer_falls_with_its_source(bob, eve):
    source = with_fault(bob, artifacts={"weights": Artifact(digest=OTHER, size=1)})
    origin = Origin(when={}, receipt=source.id, weights=OTHER, network="large")
    Lab(bob, name="onward", origins=[origin]).finish(evidence={"origin": source.id})
    assert eve.audit("onward").verdict == "clean"
    rule_on(eve, source, "upheld")
    assert {it.check for it in eve.audit("onward").problems} == {"origin-drift"}


@pytest.mark.parametrize(
    ("status", "goal", "score"),
    [
        ("failed", "max", 0.1),
        ("failed", "min", 0.1),
        ("nonfinite", "max", 0.1),
        ("nonfinite", "min", 0.99),
        ("timeout", "max", 0.1),
    ],
)
def test_a_bad_ending_cannot_carry_a_test_score(ada, status, goal, score):
    lab = Lab(ada, **SEALED, metric={"name": "accuracy", "goal": goal, "chance": 0.1})
    lab.play(lab.runs()[0], status=status, accuracy=0.99)
    assert ada.results("lab").rows[0].score == score


def test_looking_and_then_revising_is_disclosed_with_no_receipt_at_all(ada):
    lab = Lab(ada)
    lab.claim(lab.runs()[0])
    lab.register(reason="I had a look.", restarts=["x1"])
    assert ada.status().claims == []
    lab.finish()
    assert problems(ada) == ["abandoned-attempts", "after-results"]


def test_a_failed_replay_is_not_cleared_by_its_author_or_an_earlier_ruling(ada, eve):
    entry = with_fault(ada)
    rule_on(eve, entry, "accepted", "minor")
    replay = eve.submit(
        "replay", Replay(receipt=entry.id, status="completed", metrics={"accuracy": 0.1}, agrees=False)
    )
    with pytest.raises(Refused, match="not-own-entry"):
        rule_on(ada, replay, "upheld")
    assert problems(ada, "rejected") == ["replay"]
    rule_on(eve, entry, "dismissed", check="replay")
    assert (problems(ada, "rejected"), "replay" in problems(ada, "qualified")) == ([], True)


def test_a_count_that_is_not_a_number(ada):
    lab = Lab(ada)
    lab.finish(costs={"examples": math.nan})
    assert ada.audit().verdict == "clean"


@pytest.mark.parametrize("how", ["dated ahead", "revoked"])
def test_no_claim_lasts_for_ever(ada, bob, how):
    lab = Lab(ada)
    shift_clock(bob, days=3650 * (how == "dated ahead"))
    lab.claim(lab.runs()[0], bob)
    if how == "revoked":
        ada.revoke("bob")
    assert ada.status().claims[0].lapsed
    lab.claim(lab.runs()[0], supersedes=True)
    assert problems(ada, "rejected") == []


def test_reopening_and_borrowing_a_seed_are_disclosed(ada):
    Lab(ada, name="first").finish()
    ada.submit("charter", {"closed": True})
    ada.submit("charter", {"closed": False})
    Lab(ada, **SEALED).finish(tested=True)
    assert problems(ada, "qualified") == ["reopened", "reused-seed"]
