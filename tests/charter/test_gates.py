"""What holds a plan back: a review, a blocking finding, device hours. And the replays that it is owed."""

import pytest

from seatledger.charter.entries.payloads import Replay, Sample
from seatledger.seats import Refused, Seat
from support import Lab, cli, plan, problems, receipt, rule_on, shift_clock


def refused(rule):
    return pytest.raises(Refused, match=f"rule {rule}:")


def actions(seat):
    return [task.action for task in seat.inbox().tasks]


def test_a_new_plan_goes_to_auditors_and_holds_nobody_up(bob, eve):
    lab = Lab(bob)
    assert (actions(eve), actions(bob)) == (["review"], ["run"])
    assert eve.approve("lab") == eve.approve("lab")
    assert actions(eve) == []
    lab.finish()


def test_under_review_each_revision_needs_another_seats_approval(ada, bob, eve, study):
    ada.submit("charter", {"review": True})
    lab = Lab(bob)
    bob.submit("prereg", plan())
    assert actions(bob) == []
    assert "waits for another seat" in cli("status").stdout
    for start in (lambda: lab.claim(lab.runs()[0]), lambda: bob.submit("receipt", receipt())):
        with refused("approved"):
            start()
    with refused("not-own-entry"):
        bob.approve("lab")
    cli("approve", "lab", "--as", "eve")
    lab.play(lab.runs()[0])
    lab.register(reason="Second thoughts.", hypothesis="Something else.")
    with refused("approved"):
        lab.claim(lab.runs()[1])
    ada.approve("lab")
    lab.finish()
    ada.report()
    assert "Approved by eve in" in (study / "documents/plans/lab/details.md").read_text()


def test_with_no_other_auditor_any_seat_is_asked_to_review(ada, bob):
    ada.submit("charter", {"review": True})
    ada.submit("prereg", plan())
    assert actions(bob) == ["review"]


def test_an_open_blocking_finding_stops_new_claims_on_its_plan_alone(bob, eve):
    lab, other = Lab(bob), Lab(bob, name="other")
    first, second, third, _ = lab.runs()
    done = lab.play(first)
    lab.claim(second)
    eve.submit("finding", {"about": done.id, "severity": "major", "title": "Odd"})
    finding = eve.submit("finding", {"about": done.id, "severity": "blocking", "title": "Wrong"})
    with refused("no-blocking-finding"):
        lab.claim(third)
    assert [task.what[:10] for task in bob.inbox().tasks if task.action == "run"] == ["plan other"]
    bob.submit("receipt", lab.receipt(second))
    other.finish()
    assert "blocking finding" in cli("wait", "--plan", "lab", expect=1).stdout
    eve.submit("ruling", {"finding": finding.id, "decision": "dismissed", "reason": "It is right."})
    lab.finish()


@pytest.mark.parametrize("caps", [{"Bob": 1.5, "*": 10}, 1.5])
def test_a_seat_that_has_spent_its_device_hours_claims_no_more(ada, bob, caps):
    ada.submit("charter", {"device_hours": caps})
    lab = Lab(bob)
    for hours, run in enumerate(lab.runs()[:2], 1):
        lab.claim(run)
        shift_clock(bob, hours=hours)
        bob.submit("receipt", lab.receipt(run))
        left = next(it.hours_left for it in ada.status().seats if it.name == "bob")
        assert left == pytest.approx(max(0, 1.5 - hours), abs=0.01)
    with refused("device-hours"):
        lab.claim(lab.runs()[2])
    assert ("bob 0" in cli("status").stdout, "run" in actions(bob)) == (True, False)
    lab.play(lab.runs()[2], ada)


def agree(seat, index):
    again = Replay(receipt=seat.show(index)["id"], status="completed", metrics={"accuracy": 0.5}, agrees=True)
    return seat.submit("replay", again)


def test_the_charter_s_share_is_met_only_by_replays_that_were_drawn(ada, bob, eve, study):
    ada.submit("charter", {"replay_share": 0.5})
    receipts = {entry.body.index for entry in Lab(bob).finish()}
    assert (ada.audit().verdict, eve.inbox().tasks[0].command) == (
        "incomplete",
        "seat replay --sample 2 --plan lab",
    )
    assert ada.wait("lab", timeout=0).outcome == "timeout"
    eve.submit("sample", Sample(count=2))
    drawn = set(ada.results("lab").drawn)
    assert (len(drawn), drawn < receipts) == (2, True)
    for index in receipts - drawn:
        agree(eve, index)
    assert problems(ada) == ["missing-replays", "skipped-replays"]
    for index in drawn:
        agree(eve, index)
    assert (ada.audit().verdict, actions(eve), ada.wait("lab").outcome) == ("clean", [], "done")
    ada.report()
    page = (study / "documents/plans/lab/README.md").read_text()
    assert "4 of 4 results were replayed (run again as a check) by “eve”, with 2 drawn at random." in page
    assert page.count("Every replay agreed.") == 2
    # What a replay says of itself does not count.
    other = Replay(
        receipt=eve.show(min(drawn))["id"], status="completed", metrics={"accuracy": 0.9}, agrees=True
    )
    ada.submit("replay", other)
    ada.report()
    assert "1 of 5 replays disagreed." in (study / "documents/plans/lab/README.md").read_text()


def test_a_draw_favours_no_receipt(ada):
    places = set()
    for number in range(30):
        lab = Lab(ada, name=f"plan{number}", axes={"rule": ["bp", "fa"], "network": ["small"]}, families={})
        first, _ = lab.finish()
        ada.submit("sample", Sample(count=1, plan=lab.name))
        places.add(ada.results(lab.name).drawn == [first.body.index])
    assert places == {True, False}


def test_a_voided_receipt_is_owed_no_replay(bob, eve, study):
    first, *_ = Lab(bob).finish()
    eve.submit("sample", Sample(count=4))
    rule_on(eve, first, "upheld")
    (skipped,) = (it for it in Seat(study).audit().problems if it.check == "skipped-replays")
    assert (len(skipped.entries), first.body.index in skipped.entries) == (3, False)
