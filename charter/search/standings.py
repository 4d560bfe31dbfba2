"""Every candidate of a search, with what became of it."""

import math

import msgspec

from ..entries.payloads import Candidate, Signed
from ..state.records import PlanRecord, RunRecord
from ..state.state import State
from .matrix import RACE, SearchMatrix
from .race import mean
from .records import START, CandidateRecord, RaceRecord


class Standings(msgspec.Struct, frozen=True):
    race: RaceRecord
    matrix: SearchMatrix
    # By index, in order. The start has a record and no entry.
    records: dict[int, CandidateRecord]
    entries: dict[int, Signed[Candidate]]

    def lineage(self) -> list[CandidateRecord]:
        """The steps from the start to the champion."""
        steps, index = [], self.race.champion
        while index != START:
            steps.append(self.records[index])
            index = self.records[index].parent
        return steps[::-1]


def standings(state: State, plan: PlanRecord, runs: list[RunRecord]) -> Standings:
    race, matrix = state.race(plan.key), state.search(plan.key)
    records = {it.index: it for it in state.view.scan(CandidateRecord, f"{plan.key}/")}
    entries = state.all_signed(records.keys() - {START}, Candidate)
    places = {seed: at for at, seed in enumerate(race.seeds)}

    def order(it: RunRecord) -> tuple[float, ...]:
        if it.run.stage == RACE:
            return 0, it.attempts[0].claim if it.attempts else math.inf
        return 1, -it.run.cell[0], places[it.run.seed]

    candidates = {index: it.payload for index, it in entries.items()}
    drawn = [it.run for it in sorted(runs, key=order)]
    return Standings(race, SearchMatrix(matrix.prereg, matrix.revision, candidates, drawn), records, entries)


def trial_score(matrix: SearchMatrix, it: CandidateRecord) -> float | None:
    """The mean of the runs that it was judged by as a challenger."""
    return matrix.sign * mean(it.trials.values()) if it.trials else None


def fresh_score(matrix: SearchMatrix, it: CandidateRecord) -> float | None:
    """The mean of its runs as the champion, which did not promote it."""
    return matrix.sign * mean(it.fresh.values()) if it.fresh else None
