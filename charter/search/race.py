"""The race: which run a search needs next, and which candidate is its champion.

It keeps the budget and the runs that are drawn. A judge, in `judges.py`, says what their scores show.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ..entries.rules import RaceRules
from .judges import Declared, judge_for, lead_of
from .noise import mean
from .records import (
    START,
    Answers,
    CandidateOutcome,
    CandidateRecord,
    Draw,
    RaceRecord,
    candidate_key,
    candidate_name,
)

COULD_BE_CHANCE, NO_BETTER = "its lead could be chance", "it is no better than the champion"
_LATEST_KEPT = 8
_NOTHING_DECLARED = Declared()


class Race:
    """Tell it what one entry says, and then store `record` and `changed`.

    `load` gives a candidate's record, and `draw` a seed on which that candidate has not run.
    """

    def __init__(
        self,
        rules: RaceRules,
        record: RaceRecord,
        budget: int,
        entry: int,
        load: Callable[[int], CandidateRecord],
        draw: Callable[[int], int],
        declared: Declared = _NOTHING_DECLARED,
    ) -> None:
        self.record, self._budget, self._entry = record, budget, entry
        self._rules, self._load, self._draw = rules, load, draw
        self._judge = judge_for(rules, declared)
        self.changed: dict[int, CandidateRecord] = {}

    def open(self, seat: str) -> None:
        self.changed[START] = CandidateRecord(
            candidate_key(self.record.key, START), START, seat, START, "promoted"
        )
        self.advance()

    def propose(self, seat: str, parent: int) -> None:
        race, index = self.record, self._entry
        self.changed[index] = CandidateRecord(candidate_key(race.key, index), index, seat, parent)
        self._note(
            pending=[*race.pending, index],
            proposed=race.proposed + 1,
            latest=[*race.latest, index][-_LATEST_KEPT:],
            worth_another_try={
                name: candidate for name, candidate in race.worth_another_try.items() if name != seat
            },
        )
        self.advance()

    def begin(self, index: int, seed: int) -> None:
        """A run is charged to the budget at its first claim, whatever becomes of it."""
        draws = [Draw(index, seed, True) if draw == Draw(index, seed) else draw for draw in self.record.draws]
        self._note(draws=draws, spent=self.record.spent + 1)
        self._change(index, runs=self._get(index).runs + 1)
        if self._left <= 0:
            self._cancel(lambda _: True)

    def score(self, index: int, seed: int, merit: float, answers: Answers | None = None) -> None:
        race, candidate = self._without(index, seed), self._get(index)
        if answers and index in (*race.pending, *race.champions):
            self._change(index, answers=candidate.answers | {seed: answers})
        self._set_scores(
            candidate,
            *(
                (candidate.trials | {seed: merit}, {})
                if index in race.pending
                else (candidate.trials, candidate.fresh | {seed: merit})
            ),
        )
        gain = 0.0
        if index == race.champion and candidate.lead is not None and not candidate.fresh:
            former = mean(candidate.merits or [merit]) - candidate.lead
            gain = self._judge.counted_gain(self.record, mean(self._get(index).merits) - former)
        self._note(
            recent_gain=race.recent_gain * self._rules.fading + gain,
            recent_runs=race.recent_runs * self._rules.fading + 1,
        )
        if index == race.champion != START:
            former_champion = self._get(race.champions[-2])
            if self._judge.has_fallen_behind(self.record, self._get(index), former_champion):
                name = candidate_name(former_champion.index)
                self._remove(index, "dropped", f"it was promoted, but its later runs fell behind {name}")
        self.advance()

    def fail(self, index: int, seed: int, outcome: CandidateOutcome, why: str) -> None:
        """A run with no score. A champion that has had one since its promotion has shown that it works."""
        race = self._without(index, seed)
        if index in race.pending or (index == race.champion != START and not self._get(index).fresh):
            self._remove(index, outcome, why)
        self.advance()

    def void(self, index: int, seed: int) -> None:
        """The score counts no longer. Decisions stand, since later candidates were built on them."""
        candidate = self._get(index)
        self._set_scores(
            candidate,
            *(
                {key: value for key, value in own.items() if key != seed}
                for own in (candidate.trials, candidate.fresh)
            ),
        )
        self.advance()

    def disqualify(self, index: int) -> None:
        self._change(index, disqualified=self._entry)
        if self.record.ended is None and index in (*self.record.pending, *self.record.champions):
            self._remove(index, "dropped", f"it was disqualified by ruling #{self._entry}")
        self.advance()

    def conclude(self) -> None:
        self._note(concluded=self._entry)
        self.advance()

    def advance(self) -> None:
        """Decide all that can be decided, and draw the runs that the rest needs."""
        if self.record.ended is not None:
            return
        while self._is_champion_measured() and any(map(self._decide, self._ready())):
            pass
        for index in self._idle(self.record.pending):
            if not self._get(index).trials:
                self._want(index)
        race = self.record
        if self._left <= 0 and not race.draws:
            for index in race.pending:
                self._remove(index, "dropped", "the budget ran out before it was decided")
        if not self.record.pending and (self._left <= 0 or race.concluded is not None):
            self._cancel(lambda _: True)
            self._note(ended=None if self.record.draws else self._entry)

    def _is_champion_measured(self) -> bool:
        race = self.record
        champion = self._get(race.champion)
        due = (self._judge.first_runs(champion) if race.champion == START else 1) - len(champion.fresh)
        for _ in range(due - sum(draw.candidate == race.champion for draw in race.draws)):
            self._want(race.champion)
        return due <= 0

    def _ready(self) -> list[CandidateRecord]:
        """The best comes first, so that no lesser one is promoted only to be replaced."""
        scored = (
            candidate for candidate in map(self._get, self._idle(self.record.pending)) if candidate.trials
        )
        return sorted(scored, key=lambda candidate: -mean(candidate.merits))

    def _decide(self, challenger: CandidateRecord) -> bool:
        """Returns whether it is the new champion."""
        champion = self._get(self.record.champion)
        if self._judge.takes_turns:
            champion = self._in_turns_with(challenger, champion)
            if len(champion.fresh) < len(challenger.trials):
                if self._idle([champion.index]):
                    self._want(champion.index)
                return False
        call = self._judge.call(self.record, challenger, champion, self._left)
        lead = lead_of(challenger, champion)
        if call.action in ("again", "champion") and len(challenger.trials) < self._rules.most_trials:
            if call.action == "again":
                self._want(challenger.index)
            elif self._idle([champion.index]):
                self._want(champion.index)
            return False
        self._change(challenger.index, against=champion.index, lead=lead)
        if call.action == "promote":
            self._promote(challenger, champion)
            return True
        self._drop(challenger, champion, call.why or (COULD_BE_CHANCE if lead > 0 else NO_BETTER))
        return False

    def _in_turns_with(self, challenger: CandidateRecord, champion: CandidateRecord) -> CandidateRecord:
        """Give the champion with only its runs since they met as fresh. The others still show its noise."""
        met = {champion.index: len(champion.fresh)} | challenger.met_after
        self._change(challenger.index, met_after=met)
        runs, since = list(champion.fresh.items()), met[champion.index]
        return replace(champion, trials=champion.trials | dict(runs[:since]), fresh=dict(runs[since:]))

    def _promote(self, challenger: CandidateRecord, former: CandidateRecord) -> None:
        self._settle(challenger.index, "promoted", "")
        self._cancel(lambda draw: draw.candidate == former.index)
        self._note(champions=[*self.record.champions, challenger.index], challengers=0)
        if self._judge.is_noiseless(self.record, challenger):
            # With no noise there was no luck to pick, so the run that checked it serves as the champion's.
            *trials, check = challenger.trials.items()
            self._change(challenger.index, trials=dict(trials), fresh=dict([check]))
        self._measure_noise()
        if challenger.parent != former.index != START:
            self._suggest(former)

    def _drop(self, challenger: CandidateRecord, champion: CandidateRecord, why: str) -> None:
        parent = self._get(challenger.parent)
        if (
            parent.index != champion.index
            and parent.fresh
            and self._judge.call(self.record, challenger, parent, self._left).action != "drop"
        ):
            why = f"it beat its parent, {candidate_name(parent.index)}, but did not clearly beat the champion"
            self._suggest(challenger)
        self._settle(challenger.index, "dropped", why)
        self._note(challengers=self.record.challengers + 1)
        runs, haste = len(champion.fresh), self._judge.haste(self.record)
        is_due = self.record.challengers * (1 - haste) >= self._rules.challengers_a_run * runs
        if (
            is_due
            and not self._judge.takes_turns
            and runs < self._rules.most_fresh
            and self._left > self._rules.too_late
            and self._idle([champion.index])
            and not self._judge.is_noiseless(self.record, champion)
        ):
            self._want(champion.index)

    def _suggest(self, candidate: CandidateRecord) -> None:
        self._note(worth_another_try=self.record.worth_another_try | {candidate.seat: candidate.index})

    def _remove(self, index: int, outcome: CandidateOutcome, why: str) -> None:
        self._settle(index, outcome, why)
        self._cancel(lambda draw: draw.candidate == index)
        self._note(champions=[other for other in self.record.champions if other != index])
        self._measure_noise()

    def _settle(self, index: int, outcome: CandidateOutcome, why: str) -> None:
        answers = self._get(index).answers if outcome == "promoted" else {}
        self._change(index, outcome=outcome, why=why, decided=self._entry, answers=answers)
        self._note(pending=[other for other in self.record.pending if other != index])

    def _set_scores(
        self, candidate: CandidateRecord, trials: dict[int, float], fresh: dict[int, float]
    ) -> None:
        self._change(candidate.index, trials=trials, fresh=fresh)
        self.record = self._judge.with_scores(self.record, candidate, self._get(candidate.index))
        self._measure_noise()

    def _measure_noise(self) -> None:
        self._note(noise=self._judge.noise(self.record, self._get(self.record.champion)))

    @property
    def _left(self) -> int:
        return self._budget - self.record.spent

    def _idle(self, indices: list[int]) -> list[int]:
        """Returns the candidates that wait for no run of their own."""
        busy = {draw.candidate for draw in self.record.draws}
        return [index for index in indices if index not in busy]

    def _want(self, index: int) -> None:
        if self._left > 0:
            self._note(draws=[*self.record.draws, Draw(index, self._draw(index))])

    def _cancel(self, is_needless: Callable[[Draw], bool]) -> None:
        """A run that has begun is seen to its end, so that no score can be hidden."""
        self._note(draws=[draw for draw in self.record.draws if draw.has_begun or not is_needless(draw)])

    def _without(self, index: int, seed: int) -> RaceRecord:
        self._note(draws=[draw for draw in self.record.draws if (draw.candidate, draw.seed) != (index, seed)])
        return self.record

    def _get(self, index: int) -> CandidateRecord:
        return self.changed.get(index) or self._load(index)

    def _change(self, index: int, **fields: Any) -> None:
        self.changed[index] = replace(self._get(index), **fields)

    def _note(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)
