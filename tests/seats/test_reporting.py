"""A report renders only what an entry has changed, and is then what a rendering from nothing gives."""

import pytest

from seatledger.charter.entries.payloads import Artifact, Round
from seatledger.charter.plans.plan import Origin
from seatledger.ledger import transport
from seatledger.ledger.entry import now
from seatledger.seats.views import audit as auditing
from seatledger.seats.views import report as reporting
from support import PINNED, Lab, force, git, plan, problems, receipt, rule_on, signer_of

ONE_CELL = {"axes": {"rule": ["bp"], "network": ["small"]}, "families": {}}
TESTED = [{"name": "x1", "seeds": [2], "test": True}]


@pytest.fixture
def redone(ada, monkeypatch):
    """Reports, and says what it had to work out for that."""
    done = []

    def spy(module, name, label):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: done.append(label(*given)) or real(*given))

    spy(auditing, "check_plan", lambda _, results: f"audit {results.record.key}")
    spy(reporting, "render_plan", lambda report, *_: f"render {report.results.record.key}")
    spy(reporting, "render_rounds", lambda _, page, *__: f"rounds {page.number}")

    def report():
        done.clear()
        ada.report()
        needed = sorted(done)
        assert ada.report(check=True).differing == []
        return needed

    return report


def test_an_entry_redoes_the_plans_that_it_concerns(ada, bob, eve, redone):
    one = Lab(bob, name="one", stages=[{"name": "x1", "seeds": [1], "test": True}])
    Lab(bob, name="two")
    assert redone() == ["audit one", "audit two", "render one", "render two"]
    note = bob.note("Starting.")
    assert redone() == []
    # Neither plan pins another test set, so this counts against both.
    signed = one.play(one.runs("x1")[0], tested=True)
    assert redone() == ["audit one", "render one", "render two"]
    finding = eve.submit("finding", {"about": signed.id, "severity": "blocking", "title": "Too good"})
    assert redone() == ["render one"]
    assert ada.audit().plans == {"one": "rejected", "two": "incomplete"}
    bob.submit("response", {"finding": finding.id, "text": "It is that good."})
    assert redone() == ["render one"]
    eve.submit("finding", {"about": note.id, "severity": "minor", "title": "Terse"})
    assert redone() == ["render one", "render two"]
    eve.submit("ruling", {"finding": finding.id, "decision": "upheld", "reason": "It is not."})
    assert redone() == ["audit one", "render one"]


def test_a_warm_answer_is_a_cold_one_after_each_kind_of_entry(ada, bob, eve, study, redone):
    def only(*plans):
        assert redone() == [f"{what} {it}" for what in ("audit", "render") for it in plans]
        warm = ada.audit()
        assert warm == auditing.examine(ada.study, lambda it: it.audit(warm.plans), afresh=True)

    first = Lab(bob, name="first", **ONE_CELL)
    trained = first.play(first.runs()[0], artifacts={"weights": Artifact(digest=PINNED, size=1)})
    origin = Origin(when={}, receipt=trained.id, weights=PINNED, network="small")
    later = Lab(bob, name="later", stages=TESTED, origins=[origin], **ONE_CELL)
    later.play(later.runs()[0], tested=True, evidence={"origin": trained.id})
    only("first", "later")

    bob.submit("prereg", plan())
    only("tiny")
    ada.admit("fay", "auditor")
    ada.rotate("fay")
    ada.revoke("fay")
    ada.note("Concerns no plan.")
    only()
    rule_on(eve, bob.submit("receipt", receipt()), "upheld")
    only("tiny")

    first.register(stages=[{"name": "x1", "seeds": [1, 2]}], reason="One more seed.")
    only("first", "later")
    assert "reused-seed" in problems(ada)
    rule_on(eve, trained, "upheld")
    only("first", "later")
    assert "origin-drift" in problems(ada)

    ada.submit("charter", {"replay_share": 1})
    only("first", "later", "tiny")
    force(study, signer_of(bob), "ruling", {})
    only("first", "later", "tiny")


def test_a_studys_own_template_may_show_any_of_the_setting(ada, study):
    (study / "templates").mkdir()
    (study / "templates/plan.md.j2").write_text("{{ report.setting.members|length }} seats")
    ada.submit("prereg", plan())
    ada.report()
    ada.admit("bob", "researcher")
    ada.report()
    assert (study / "documents/plans/tiny/README.md").read_text() == "2 seats"


def test_a_full_page_of_rounds_is_left_alone(ada, bob, eve, study, redone):
    def sign(rounds):
        for _ in range(rounds):
            status = eve.status()
            eve.submit("round", Round(size=status.size, root=status.root, verdict="clean"))

    today = now()
    eve.writer.clock = lambda: today
    sign(51)
    assert redone() == ["rounds 1", "rounds 2"]
    eve.submit("finding", {"about": 0, "severity": "minor", "title": "Too many rounds"})
    ada.revoke("bob")
    sign(1)
    assert redone() == ["rounds 2"]
    first, second = (it.read_text() for it in sorted((study / "documents/rounds").iterdir()))
    assert (first.count("\n## "), second.count("\n## ")) == (50, 2)
    assert "page 2" in second and "Too many rounds" in second
    eve.note("Still open.")
    sign(1)
    redone()
    (_, second) = (it.read_text() for it in sorted((study / "documents/rounds").iterdir()))
    assert second.count("Too many rounds") == second.count("Open findings are as in the round before") == 1


def test_versions_of_large_documents_are_packed(ada, study, monkeypatch):
    def loose():
        ada.note("More.")
        ada.mirror()
        return int(git(study, "count-objects").split()[0])

    assert loose() > 0
    monkeypatch.setattr(transport, "_MOST_LOOSE_KIB", 1)
    assert loose() == 0
    git(study, "fsck", "--strict")
