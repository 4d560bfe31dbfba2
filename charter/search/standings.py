"""Every candidate of a search, with what became of it."""

import math

import msgspec

from ..entries.payloads import Candidate, Signed
from ..state.records import PlanRecord, RunRecord
from ..state.state import State
from .matrix import RACE, SearchMatrix, candidate_of
from .noise import mean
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
    records = {record.index: record for record in state.view.scan(CandidateRecord, f"{plan.key}/")}
    entries = state.all_signed(records.keys() - {START}, Candidate)
    places = {seed: at for at, seed in enumerate(race.seeds)}

    def order(record: RunRecord) -> tuple[float, ...]:
        if record.run.stage == RACE:
            return 0, record.attempts[0].claim if record.attempts else math.inf
        return 1, -candidate_of(record.run), places[record.run.seed]

    candidates = {index: entry.payload for index, entry in entries.items()}
    drawn = [record.run for record in sorted(runs, key=order)]
    return Standings(race, SearchMatrix(matrix.prereg, matrix.revision, candidates, drawn), records, entries)


def trial_score(matrix: SearchMatrix, candidate: CandidateRecord) -> float | None:
    """The mean of the runs that it was judged by as a challenger."""
    return matrix.sign * mean(candidate.trials.values()) if candidate.trials else None


def fresh_score(matrix: SearchMatrix, candidate: CandidateRecord) -> float | None:
    """The mean of its runs as the champion, which did not promote it."""
    return matrix.sign * mean(candidate.fresh.values()) if candidate.fresh else None
