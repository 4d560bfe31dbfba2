"""How a plan's results stand against the published figures that it set out to reproduce.

A figure that was registered while results could be seen says so, and no later revision can take it away.
"""

from typing import Literal

import msgspec

from ...charter.entries.values import digest
from ...charter.plans.plan import Figure, Target
from ...charter.results import Results
from ...charter.statistics.seeds import ROUNDING
from .cells import Summary, by_cell, summaries
from .effects import cell_in_words
from .history import earlier_starts


class Reproduction(msgspec.Struct, frozen=True):
    # As it was last registered: a revision may put its source or its differences into better words.
    target: Target
    figure: Figure
    # None until a selection has decided its settings, or if a revision has left no one cell that matches.
    cell: Summary | None
    # The revision that set it, if results or the test data could have been seen by then.
    late_in: int | None
    removed: bool
    # How often the stage was begun before, and restarted.
    restarts: int

    @property
    def label(self) -> str:
        """The cell's name. Like `metric`, it is "" until the cell is known."""
        return cell_in_words(self.cell) if self.cell else ""

    @property
    def metric(self) -> str:
        """The metric in words, such as "test accuracy"."""
        if self.cell is None:
            return ""
        return f"{'test' if self.cell.rows[0].stage.test else 'validation'} {self.cell.task.metric.name}"

    @property
    def gap(self) -> float | None:
        """Our mean over seeds, less their figure."""
        return None if self.cell is None or self.cell.mean is None else self.cell.mean - self.figure.value

    @property
    def verdict(self) -> Literal["open", "met", "missed"]:
        """A better number can miss too: it is not what they found."""
        if self.cell is None or not self.cell.settled:
            return "open"
        is_near = self.gap is not None and abs(self.gap) <= self.target.tolerance * (1 + ROUNDING)
        return "met" if is_near and self.cell.status == "completed" else "missed"


def reproductions(results: Results) -> list[Reproduction]:
    """Returns a reproduction for each figure, in the order in which the figures were first registered."""
    listed: dict[str, tuple[Target, Figure, int | None]] = {}
    current: dict[str, tuple[Target, Figure]] = {}
    for number, (entry, revision) in enumerate(
        zip(results.revisions, results.record.revisions, strict=True), 1
    ):
        plan = entry.payload.plan
        current = {
            digest([target.stage, target.tolerance, figure]): (target, figure)
            for target in plan.targets
            for figure in target.figures
        }
        if not revision.informed:
            listed = {}
        for key, (target, figure) in current.items():
            late_in = listed[key][2] if key in listed else number if revision.informed else None
            listed[key] = target, figure, late_in
    # A draft may have aimed at a stage that the plan no longer has.
    stages = {target.stage for target, _, _ in listed.values()} & {
        stage.name for stage in results.matrix.plan.stages
    }
    cells = {stage: list(by_cell(summaries(results, stage)).values()) for stage in stages}
    restarts = {stage: len(list(earlier_starts(results, stage))) for stage in stages}
    return [
        Reproduction(
            target,
            figure,
            _named(figure, cells[target.stage]),
            late_in,
            key not in current,
            restarts[target.stage],
        )
        for key, (target, figure, late_in) in listed.items()
        if target.stage in stages
    ]


def _named(figure: Figure, cells: list[list[Summary]]) -> Summary | None:
    found = [summary for points in cells for summary in points if summary.cell.matches(figure.when)]
    return found[0] if len(found) == 1 else None
