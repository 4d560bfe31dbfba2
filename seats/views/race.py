"""A search's whole race, as the screen draws it."""

import msgspec

from ...charter.entries.values import describe
from ...charter.results import results
from ...charter.search.matrix import RACE, candidate_of
from ...charter.search.records import CandidateOutcome
from ...templates.analysis.cells import grouped
from ...templates.analysis.searches import Spending, course, spending
from ..study.snapshot import Snapshot
from ..study.study import Study
from .search import SearchStatus, diff_of, search_status


class CandidateRow(msgspec.Struct, frozen=True, gc=False):
    index: int
    seat: str
    idea: str
    settings: str
    parent: int
    outcome: CandidateOutcome
    why: str
    score: float | None
    # In the plot. A score that would flatten the rest stands at its edge.
    place: int
    height: float | None
    in_lineage: bool
    receipts: tuple[int, ...]


class RaceView(msgspec.Struct, frozen=True):
    status: SearchStatus
    rows: list[CandidateRow]
    # The corners of the champion's line.
    line: list[tuple[float, float]]
    seats: list[Spending]


def race_view(study: Study, plan: str) -> RaceView:
    def look(state: Snapshot) -> RaceView:
        found = results(state, plan)
        assert found.search
        drawn, lineage = course(found.search), {it.index for it in found.search.lineage()}
        raced = grouped((it for it in found.rows if it.run.stage == RACE), lambda it: candidate_of(it.run))
        rows = []
        for place, (it, score) in enumerate(zip(drawn.candidates, drawn.scores, strict=True)):
            if entry := found.search.entries.get(it.index):
                said = entry.payload
                height = None if score is None else min(max(score, drawn.low), drawn.high)
                receipts = tuple(row.receipt.index for row in raced.get(it.index, []) if row.receipt)
                about = it.index, it.seat, said.idea[:300], describe(said.settings), it.parent
                rows.append(
                    CandidateRow(
                        *about, it.outcome, it.why, score, place, height, it.index in lineage, receipts
                    )
                )
        return RaceView(search_status(state, plan), rows, drawn.line, spending(found))

    return study.peek(look)


def candidate_diff(study: Study, index: int) -> str:
    return study.peek(lambda state: diff_of(study, state, index))
