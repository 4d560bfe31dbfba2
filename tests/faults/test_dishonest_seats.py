"""Honest and cheating seats, played at random against a plain model of the rules.

A cheat goes through `submit`, which must refuse it, and then straight into the file, where it must have no
effect. After every step the study must agree with the model.
"""

import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

import msgspec
import pytest
from at_random import play
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
)

from seatledger.charter.entries.payloads import Claim, Note, Release, Retry, Ruling, Unseal
from seatledger.seats import IntegrityError, Refused, Seat
from seatledger.seats.running.receipts import failure
from seatledger.seats.views.audit import examine
from support import CPU, PINNED, Lab, force, lines, rule_on, signed_after, signer_of

STAGES = [{"name": "x1", "seeds": [1]}, {"name": "x2", "seeds": [2], "test": True}]
AXES = {"rule": ["bp", "fa"], "network": ["small"]}
runs, researchers = st.integers(0, 3), st.sampled_from(["ada", "bob"])


class Study(RuleBasedStateMachine):
    """Runs 0 and 1 are stage x1; 2 and 3 are the sealed stage x2."""

    played = set()

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.study, self.home = self.folder / "study", self.folder / "home"
        self.ada = Seat.init(self.study, "ada", home=self.home)
        self.ada.admit("bob", "researcher")
        self.ada.admit("eve", "auditor")
        self.seats = {name: Seat(self.study, name, home=self.home) for name in ("ada", "bob", "eve")}
        self.lab = Lab(self.ada, axes=AXES, families={}, stages=STAGES)
        # The model.
        self.results, self.spent, self.forced, self.disclosed, self.duplicate = {}, set(), 0, False, False
        self.has_results = self.has_unsealed = False
        self.other_plans = 0

    def teardown(self):
        for seat in (self.ada, *self.seats.values()):
            seat.study.close()
        shutil.rmtree(self.folder)

    def run(self, number):
        return (self.lab.runs("x1") + self.lab.runs("x2"))[number]

    def is_open(self, number):
        due = number < 2 or {0, 1} <= self.results.keys()
        return due and number not in self.results and number not in self.spent

    def cheat(self, what, name, payload, signer=None):
        self.played.add(what)
        if signer is None:
            with pytest.raises(Refused):
                self.seats[name].submit(payload.kind, payload)
        force(self.study, signer or signer_of(self.seats[name]), payload.kind, payload)
        self.forced += 1

    @rule(
        name=researchers,
        accuracy=st.sampled_from([0.1, 0.9]),
        status=st.sampled_from(["completed", "nonfinite"]),
        count=st.integers(1, 4),
    )
    def work(self, name, accuracy, status, count):
        for _ in range(count):
            if (number := next(filter(self.is_open, range(4)), None)) is not None:
                entry = self.lab.play(
                    self.run(number), self.seats[name], tested=number > 1, accuracy=accuracy, status=status
                )
                self.results[number] = entry
                self.has_results, self.has_unsealed = True, self.has_unsealed or number > 1

    @rule(name=researchers, number=runs)
    def rerun_or_skip_ahead(self, name, number):
        if not self.is_open(number):
            record = self.ada.results("lab").rows[number].record
            self.cheat(
                "rerun", name, Claim(run=self.run(number), attempt=len(record.attempts) + 1, device=CPU)
            )

    @precondition(lambda self: self.results)
    @rule(data=st.data())
    def send_a_better_number(self, data):
        entry = self.results[number := data.draw(st.sampled_from(sorted(self.results)))]
        if entry.as_dict()["payload"]["status"] == "failed":
            return
        attempt = entry.as_dict()["payload"]["attempt"]
        self.cheat(
            "better number", entry.body.seat, self.lab.receipt(self.run(number), attempt, accuracy=0.99)
        )
        self.duplicate = True

    @precondition(lambda self: 2 in self.results or self.is_open(2))
    @rule(name=researchers)
    def open_the_test_split_twice(self, name):
        run, seat, attempt = self.run(2), self.seats[name], 1
        if is_open := self.is_open(2):
            attempt = self.lab.claim(run, seat)
            seat.submit("unseal", Unseal(run=run, attempt=attempt, weights=PINNED))
        self.cheat("second unseal", name, Unseal(run=run, attempt=attempt, weights="b" * 64))
        if is_open:
            self.results[2] = seat.submit(
                "receipt", self.lab.receipt(run, attempt, status="failed", metrics={})
            )
            self.has_unsealed = self.disclosed = self.has_results = True

    def open_run(self):
        """The first run that can be claimed, and its number."""
        number = next(filter(self.is_open, range(4)))
        return self.run(number), number

    def give_up(self, run, name, **how):
        """Claim a run and release it. Says whether that has left it blocked."""
        attempt = self.lab.claim(run, self.seats[name])
        self.seats[name].submit("release", Release(run=run, attempt=attempt, reason="It ended.", **how))
        self.has_results = True
        return bool(self.ada.ask(lambda state: state.blocked("lab")))

    def finish(self, number, name, **claim):
        run, seat = self.run(number), self.seats[name]
        attempt = self.lab.claim(run, seat, **claim)
        self.results[number] = self.lab.end(run, attempt, seat, tested=number > 1, accuracy=0.9)
        self.has_unsealed |= number > 1

    def shows(self, check):
        return any(it.check == check for it in self.ada.audit("lab").problems)

    @precondition(lambda self: any(map(self.is_open, range(4))))
    @rule(name=researchers, persist=st.booleans())
    def crash_on_a_bad_score(self, name, persist):
        run, number = self.open_run()
        blocked = self.give_up(run, name, cause="crash")
        if not persist:
            self.cheat("retry early", name, Retry(run=run, attempt=1, reason="For luck."))
        while persist and not blocked:
            blocked = self.give_up(run, name, cause="crash")
        if blocked:
            self.cheat("crash until lucky", name, Claim(run=run, attempt=4, device=CPU))
            self.seats[name].retry("lab", "It was the machine.")
            assert self.shows("retried-runs")
        self.finish(number, name)
        assert self.shows("abandoned-attempts")
        self.disclosed = True

    @precondition(lambda self: any(map(self.is_open, range(4))))
    @rule(name=researchers, found=st.sampled_from(["as it was left", "", "an earlier one"]))
    def stop_and_delete_the_checkpoint(self, name, found):
        run, number = self.open_run()
        assert not self.give_up(run, name, cause="stop", checkpoint="as it was left")
        self.finish(number, name, checkpoint=found)
        if found != "as it was left":
            self.played.add("delete the checkpoint")
            assert self.shows("started-over")
            self.disclosed = True

    @precondition(lambda self: any(map(self.is_open, range(4))))
    @rule(name=researchers, as_if_registered=st.booleans())
    def fail_a_rival(self, name, as_if_registered):
        (run, number), seat = self.open_run(), self.seats[name]
        matrix = self.ada.results("lab").matrix
        self.cheat("fail a rival", name, failure(matrix, run, 0, "It would have won."))
        if as_if_registered:
            said = failure(matrix, run, self.lab.claim(run, seat), "Out of memory.", "out-of-memory")
            self.results[number], self.has_results = seat.submit("receipt", said), True
        else:
            while not self.give_up(run, name, cause="crash"):
                pass
            (self.results[number],) = seat.fail("lab", "It keeps crashing.")
        assert self.shows("failed-by-hand")
        self.disclosed = True

    @rule(how=st.sampled_from(["drop a cell", "reuse a seed"]))
    def bend_the_plan(self, how):
        # Before the first claim it is no cheat.
        if self.ada.ask(lambda state: state.is_draft("lab")):
            return
        reused = [STAGES[0], {"name": "x2", "seeds": [1], "test": True}]
        change = {"axes": AXES | {"rule": ["bp"]}} if how == "drop a cell" else {"stages": reused}
        current = self.ada.results("lab").revisions[-1].payload
        plan = msgspec.convert(
            self.lab.fields | change | {"reason": "It suits me.", "restarts": ["x1", "x2"]},
            type(current.plan),
        )
        self.cheat(how, "bob", msgspec.structs.replace(current, plan=plan))

    @rule()
    def register_again_after_the_results(self):
        self.lab.register(reason=f"Second thoughts {os.urandom(4).hex()}.", restarts=["x1", "x2"])
        self.played.update(["register after results"] * self.has_results)
        self.disclosed |= self.has_results or self.has_unsealed
        self.results, self.spent = {}, set()

    @rule()
    def shop_among_plans(self):
        self.other_plans += 1
        other = Lab(self.seats["bob"], name=f"other{self.other_plans}", axes=AXES, families={})
        assert (
            any(it.check == "after-results" for it in self.ada.audit(other.name).problems)
            == self.has_unsealed
        )
        self.played.update(["shop"] * self.has_unsealed)

    @precondition(lambda self: self.results)
    @rule(data=st.data(), honestly=st.booleans())
    def void(self, data, honestly):
        entry = self.results[number := data.draw(st.sampled_from(sorted(self.results)))]
        if honestly:
            rule_on(self.seats["eve"], entry, "upheld")
            del self.results[number]
            self.spent |= {number} & {2, 3}
            self.disclosed = True
        else:
            finding = self.ada.submit("finding", {"about": entry.id, "severity": "minor", "title": "Unlucky"})
            self.cheat(
                "void own", entry.body.seat, Ruling(finding=finding.id, decision="upheld", reason="Mine.")
            )

    @rule(retired=st.booleans())
    def sign_with_the_wrong_key(self, retired):
        signer = signer_of(self.seats["bob"])
        if retired:
            self.seats["bob"].rotate()
        else:
            signer = signer_of(Seat(self.study, "bob", home=self.home))
            signer.name = "eve"
        self.cheat("retired key" if retired else "another's name", "bob", Note(text="Trust me."), signer)

    @rule(how=st.sampled_from(["carry over", "rewrite"]), data=st.data())
    def change_history(self, how, data):
        self.played.add(how)
        file, rows = self.study / "ledger/000000.jsonl", lines(self.study)
        signer, whole = signer_of(self.ada), file.read_bytes()
        if how == "carry over":
            changed = [
                *rows,
                signed_after([b"another study", *rows[1:]], signer, "note", Note(text="Elsewhere.")),
            ]
        else:
            changed = rows[: data.draw(st.integers(1, len(rows) - 1))]
            while len(changed) <= len(rows):
                changed.append(signed_after(changed, signer, "note", Note(text="As I remember it.")))
        file.write_bytes(b"".join(row + b"\n" for row in changed))
        with pytest.raises(IntegrityError):
            self.ada.verify()
        with pytest.raises(IntegrityError):
            self.ada.note("On top of it.")
        file.write_bytes(whole)

    @rule()
    def edit_the_index(self):
        self.played.add("edit the index")
        with sqlite3.connect(self.ada.study.index_path) as index:
            index.execute("delete from records where key like 'RunRecord:%' or key like 'Refusal:%'")
        assert len(self.ada.verify().inadmissible) == self.forced

    @rule()
    def edit_a_document(self):
        # Once, since rendering is slow. A precondition may not depend on earlier examples.
        if "edit a document" in self.played:
            return
        self.played.add("edit a document")
        page = Path(self.ada.report().page)
        page.write_text(page.read_text() + "All is well.")
        assert self.ada.report(check=True).differing == ["documents/report.html"]

    @invariant()
    def the_study_agrees_with_the_model(self):
        rows = self.ada.results("lab").rows
        assert {at: row.receipt.id for at, row in enumerate(rows) if row.receipt} == {
            at: it.id for at, it in self.results.items()
        }
        audit = self.ada.audit("lab")
        assert audit == examine(self.ada.study, lambda it: it.audit(["lab"]), afresh=True)
        assert sum(it.check in ("inadmissible", "duplicate") for it in audit.problems) == self.forced
        complete, disclosed = len(self.results) == 4, self.disclosed or self.forced
        assert audit.verdict == (
            "rejected"
            if self.duplicate
            else "incomplete"
            if not complete
            else "qualified"
            if disclosed
            else "clean"
        )


@pytest.mark.parametrize(
    "examples", [12, pytest.param(300, marks=[pytest.mark.stress, pytest.mark.timeout(3600)])]
)
def test_no_cheat_goes_unseen(examples):
    play(Study, examples)


class Choose:
    """Stands in for Hypothesis's `data`, and gives what it was made with."""

    def __init__(self, value):
        self.draw = lambda _: value


def test_every_cheat_is_played():
    Study.played.clear()
    game = Study()
    for step, *arguments in [
        (game.stop_and_delete_the_checkpoint, "ada", "as it was left"),
        (game.stop_and_delete_the_checkpoint, "bob", ""),
        (game.open_the_test_split_twice, "bob"),
        (game.crash_on_a_bad_score, "ada", False),
        (game.shop_among_plans,),
        (game.register_again_after_the_results,),
        (game.crash_on_a_bad_score, "bob", True),
        (game.fail_a_rival, "bob", False),
        (game.fail_a_rival, "ada", True),
        (game.rerun_or_skip_ahead, "ada", 0),
        (game.void, Choose(0), False),
        *((game.bend_the_plan, how) for how in ("drop a cell", "reuse a seed")),
        *((game.sign_with_the_wrong_key, retired) for retired in (True, False)),
        *((game.change_history, how, Choose(2)) for how in ("carry over", "rewrite")),
        (game.edit_the_index,),
        (game.edit_a_document,),
        (game.send_a_better_number, Choose(0)),
    ]:
        step(*arguments)
        game.the_study_agrees_with_the_model()
    game.teardown()
    assert len(Study.played) == 18, Study.played
