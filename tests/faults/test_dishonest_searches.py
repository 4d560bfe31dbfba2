"""Honest and cheating seats in a search, played at random against a plain model of it.

Scores are made up and have no noise, so the champion must be the best candidate that has run. What a
candidate's own code can try is in tests/seats/test_searches.py.
"""

import contextlib
import itertools
import shutil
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
from searches import search

from seatledger.charter.entries.payloads import Candidate, Claim, Conclude, Evidence, Prereg, Receipt
from seatledger.charter.entries.values import digest
from seatledger.charter.plans.plan import DataPin, Pins, Plan, Source
from seatledger.seats import Refused, Seat
from seatledger.seats.study.artifacts import Artifacts
from seatledger.seats.views.audit import examine
from support import CPU, PINNED, force, lines, rule_on, signer_of

BUDGET = 14
researchers = st.sampled_from(["ada", "bob"])


class Search(RuleBasedStateMachine):
    played = set()

    def __init__(self):
        super().__init__()
        self.folder, self.numbers = Path(tempfile.mkdtemp()), itertools.count()
        self.study, home = self.folder / "study", self.folder / "home"
        self.ada = Seat.init(self.study, "ada", home=home)
        self.ada.admit("bob", "researcher")
        self.ada.admit("eve", "auditor")
        self.seats = {name: Seat(self.study, name, home=home) for name in ("ada", "bob", "eve")}
        plan = search(search={"runs": BUDGET, "confirm": 2}, test_command=[])
        pins = Pins(
            source=Source(digest=PINNED),
            data=dict.fromkeys(plan["data"], DataPin(digest=PINNED, test=PINNED)),
        )
        self.ada.submit("prereg", Prereg(plan=msgspec.convert(plan, Plan), pins=pins))
        self.code = Artifacts(self.study).put(Path(__file__), mirrored=False)
        # The model.
        self.levels, self.said, self.ran, self.out = {0: 0.5}, {}, set(), set()
        self.spent, self.forced, self.drift, self.concluded = 0, 0, set(), False
        self.work("ada", 5)

    def teardown(self):
        for seat in (self.ada, *self.seats.values()):
            seat.study.close()
        shutil.rmtree(self.folder)

    @property
    def race(self):
        return self.ada.ask(lambda state: state.race("hunt"))

    @property
    def waiting(self):
        return [it.run for it in self.ada.results("hunt").rows if not it.record.settled]

    @property
    def is_open(self):
        return not self.concluded and self.spent + len(self.race.draws) < BUDGET

    def candidate(self, **changes):
        files = {"train.py": f"file {next(self.numbers):064}"}
        fields = {"plan": "hunt", "idea": f"Idea {files}", "parent": 0, "files": files, "code": self.code}
        return Candidate(**fields | changes)

    def receipt(self, run, **seen):
        matrix = self.ada.results("hunt").matrix
        honest = {
            "source": PINNED,
            "scorer": PINNED,
            "changes": digest(files) if (files := matrix.files(run)) else "",
            "data": dict.fromkeys(matrix.plan.data, PINNED),
            "settings": digest(matrix.values(run)),
            "isolation": "sandbox",
            "device": CPU,
        }
        metrics = {"accuracy": self.levels[run.cell[0]], "parameters": 10}
        return Receipt(
            run=run, attempt=1, status="completed", metrics=metrics, evidence=Evidence(**honest | seen)
        )

    def cheat(self, what, name, payload):
        self.played.add(what)
        before, size = self.race, len(lines(self.study))
        # A repeat is not refused: it gives the earlier entry back.
        with contextlib.suppress(Refused):
            self.seats[name].submit(payload.kind, payload)
        assert len(lines(self.study)) == size
        force(self.study, signer_of(self.seats[name]), payload.kind, payload)
        self.forced += 1
        assert self.race == before

    @precondition(lambda self: self.is_open)
    @rule(name=researchers, level=st.floats(0.1, 0.9))
    def propose(self, name, level, **changes):
        entry = self.seats[name].submit("candidate", said := self.candidate(**changes))
        self.levels[entry.body.index], self.said[entry.body.index] = level, (entry, said)

    @rule(name=researchers, count=st.integers(1, 3))
    def work(self, name, count, **seen):
        for _ in range(count):
            for run in self.waiting[:1]:
                self.seats[name].submit("claim", Claim(run=run, attempt=1, device=CPU))
                self.seats[name].submit("receipt", self.receipt(run, **seen))
                self.ran.add(run.cell[0])
                self.spent += run.stage == "search"

    @rule(name=researchers)
    def conclude(self, name):
        if self.concluded or self.race.ended:
            self.cheat("conclude twice", name, Conclude(plan="hunt"))
        elif name != "ada":
            self.cheat("conclude another's search", name, Conclude(plan="hunt"))
        elif len(self.levels) > 2:
            self.seats[name].conclude("hunt")
            self.concluded = True

    @rule(name=researchers)
    def edit_the_scorer(self, name):
        self.cheat("edit the scorer", name, self.candidate(files={"score.py": f"file {PINNED}"}))

    @precondition(lambda self: not self.is_open)
    @rule(name=researchers)
    def propose_too_late(self, name):
        self.cheat("after the end" if self.concluded else "past the budget", name, self.candidate())

    @precondition(lambda self: self.said)
    @rule(name=researchers, anew=st.booleans())
    def try_until_lucky(self, name, anew):
        _, said = self.said[index := max(self.said)]
        if anew and self.is_open:
            self.played.add("reword the code")
            self.propose(name, self.levels[index], idea=said.idea.upper())
            assert any(it.check == "repeated-idea" for it in self.ada.audit().problems)
        else:
            self.cheat("the same again", name, msgspec.structs.replace(said, idea="Something new"))

    @rule(name=researchers, stage=st.sampled_from(["search", "confirm"]), claimed=st.booleans())
    def forge_a_promotion(self, name, stage, claimed):
        """With a seed of its own choice, or with the confirmation's seed for another candidate."""
        others = self.levels.keys() - {0, self.race.champion}
        seed = (self.race.seeds or [7])[0] if others else 7
        run = self.ada.results("hunt").matrix.run_of(stage, max(others, default=0), seed)
        said = Claim(run=run, attempt=1, device=CPU) if claimed else self.receipt(run)
        self.cheat(f"forge a {said.kind} to {stage}", name, said)

    @precondition(lambda self: self.waiting)
    @rule(name=researchers, other=st.sampled_from(["changes", "scorer"]))
    def run_other_code(self, name, other):
        self.played.add(f"other {other}")
        self.work(name, 1, **{other: "b" * 64})
        self.drift.add({"changes": "tree-drift", "scorer": "scorer-drift"}[other])

    # After the race has ended the champion keeps its place, and a finding has only one ruling.
    @precondition(lambda self: self.race.champion and "disqualified-champion" not in self.drift)
    @rule()
    def disqualify_the_champion(self):
        index, has_ended = self.race.champion, self.race.ended is not None
        rule_on(self.seats["eve"], self.said[index][0], "upheld")
        self.played.add(f"disqualify {'late' if has_ended else 'early'}")
        if has_ended:
            self.drift.add("disqualified-champion")
        else:
            self.out.add(index)
            assert self.race.champion != index

    @invariant()
    def the_search_agrees_with_the_model(self):
        race, audit, found = self.race, self.ada.audit("hunt"), self.ada.results("hunt").search
        assert race.spent == self.spent <= BUDGET
        # None can be hidden.
        assert found.records.keys() == self.levels.keys()
        decided = [
            it
            for it in self.ran
            if found.records[it].outcome != "pending" and found.records[it].lead is not None
        ]
        assert self.out or self.levels[race.champion] == max(self.levels[it] for it in (0, *decided))
        assert audit == examine(self.ada.study, lambda it: it.audit(["hunt"]), afresh=True)
        assert sum(it.check == "inadmissible" for it in audit.problems) == self.forced
        assert {it.check for it in audit.problems if it.level == "rejected"} == self.drift
        assert (audit.verdict == "incomplete") == (not self.drift and bool(self.waiting or not race.ended))


@pytest.mark.parametrize(
    "examples", [8, pytest.param(300, marks=[pytest.mark.stress, pytest.mark.timeout(3600)])]
)
def test_no_cheat_goes_unseen(examples):
    play(Search, examples)


def test_every_cheat_is_played():
    Search.played.clear()
    game = Search()
    forgeries = [
        (game.forge_a_promotion, "bob", *it) for it in itertools.product(("search", "confirm"), (0, 1))
    ]
    for step, *arguments in [
        (game.propose, "ada", 0.9),
        (game.work, "bob", 2),
        (game.disqualify_the_champion,),
        (game.edit_the_scorer, "bob"),
        (game.propose, "bob", 0.2),
        *((game.try_until_lucky, "bob", anew) for anew in (False, True)),
        *forgeries,
        (game.work, "ada", 2),
        *((game.propose, "ada", level) for level in (0.7, 0.3, 0.3, 0.3, 0.3)),
        (game.propose_too_late, "bob"),
        (game.conclude, "bob"),
        (game.conclude, "ada"),
        (game.conclude, "bob"),
        (game.propose_too_late, "bob"),
        (game.work, "ada", 5),
        *forgeries,
        *((game.run_other_code, "bob", other) for other in ("changes", "scorer")),
        (game.work, "ada", 2),
        (game.disqualify_the_champion,),
    ]:
        step(*arguments)
        game.the_search_agrees_with_the_model()
    assert (game.levels[game.race.champion], game.waiting, len(Search.played)) == (0.7, [], 15)
    game.teardown()
