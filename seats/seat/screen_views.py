"""The questions that the watcher's screen asks, as `Seat.views` offers them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..views import entry, log, matrix, overview, pareto, race, running

if TYPE_CHECKING:
    from ...charter.entries.values import Number
    from ...charter.results.overview import CaseFile
    from ...charter.state.records import Case
    from ..study.study import Study
    from ..views.entry import EntryView
    from ..views.live import Tail
    from ..views.matrix import MatrixView
    from ..views.pareto import ParetoView
    from ..views.race import RaceView


class ScreenViews:
    """They read the study as it stands here. None of them fetches, and each stops short of any damage."""

    def __init__(self, study: Study) -> None:
        self._study = study

    def last_look(self, seen: overview.StudyOverview) -> overview.LastLook | None:
        return overview.load_last_look(self._study, seen)

    def remember_look(self, seen: overview.StudyOverview, look: overview.LastLook) -> None:
        overview.save_last_look(self._study, seen, look)

    def lines(self, indices: Iterable[int]) -> list[log.Line]:
        return log.lines(self._study, indices)

    def search(self, wanted: log.LogFilter, start: int, stop: int) -> list[int]:
        return log.search(self._study, wanted, start, stop)

    def entry(self, index: int) -> EntryView:
        return entry.entry_view(self._study, index)

    def finding(self, case: Case) -> CaseFile:
        return entry.finding_view(self._study, case)

    def matrix(self, plan: str, stage: str, across: str) -> MatrixView:
        return matrix.matrix_view(self._study, plan, stage, across)

    def pareto(self, plan: str, stage: str, cost: str) -> ParetoView:
        return pareto.pareto_view(self._study, plan, stage, cost)

    def race(self, plan: str) -> RaceView:
        return race.race_view(self._study, plan)

    def candidate_diff(self, index: int) -> str:
        return race.candidate_diff(self._study, index)

    def blocked_runs(self) -> list[running.BlockedRun]:
        return running.blocked_runs(self._study)

    def attempt(self, claim: int, lines: int) -> Tail:
        return running.attempt_view(self._study, claim, lines)

    def finished_curves(self, claim: int) -> list[list[tuple[Number, Number]]]:
        return running.finished_curves(self._study, claim)
