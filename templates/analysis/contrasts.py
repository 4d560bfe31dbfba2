"""Differences paired by seed and by item: against the baseline, and from the smallest size to the largest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from ...charter.entries.values import identity
from ...charter.plans.matrix import Cell, Matrix
from ...charter.statistics.items import ItemEstimate
from ...charter.statistics.seeds import ALPHA, Estimate, over_seeds
from .cells import Summary, by_cell, grouped
from .items import by_item, unpaired
from .statistics import ENOUGH_SEEDS, holm

Reading = Literal[
    "better",
    "worse",
    "better unless it diverges",
    "worse unless the baseline diverges",
    "no difference shown",
    "too few seeds to tell",
    "no spread",
    "a run failed in selection",
    "different items",
    "too few clusters to tell",
    "not measured",
    "not tested",
]


class Contrast(msgspec.Struct, frozen=True):
    subject: Summary
    reference: Summary
    # Subject minus reference, in the metric's units, over the seeds on which neither diverged. None if a run
    # is missing or failed, or the tasks or the items differ.
    difference: Estimate | None

    @property
    def gain(self) -> Estimate | None:
        """The difference, signed so that more is better for the subject."""
        difference = self.difference
        return -difference if difference and self.subject.task.sign < 0 else difference


class Comparison(msgspec.Struct, frozen=True):
    contrast: Contrast
    # Two-sided, before and after Holm's correction over every comparison that the stage registers.
    p: float | None
    adjusted: float | None

    @property
    def reading(self) -> Reading:
        subject, reference = self.contrast.subject, self.contrast.reference
        if (gain := self.contrast.gain) is None:
            return "different items" if other_items([subject, reference]) else "not measured"
        if gain.allowance:
            return "not tested"
        if self.adjusted is not None and self.adjusted < ALPHA:
            if (reference if gain.mean > 0 else subject).lost_in_selection:
                return "a run failed in selection"
            if gain.mean > 0:
                return "better unless it diverges" if subject.diverged.count else "better"
            return "worse unless the baseline diverges" if reference.diverged.count else "worse"
        if gain.error == 0:
            return "no spread"
        if gain.seeds < ENOUGH_SEEDS and not subject.fixed:
            return "too few seeds to tell"
        is_thin = isinstance(gain, ItemEstimate) and gain.groups < ENOUGH_SEEDS
        return "too few clusters to tell" if is_thin else "no difference shown"


def pairs(
    cells: Sequence[Summary], references: Callable[[Cell], Iterable[Cell]]
) -> Iterator[tuple[Summary, Summary]]:
    """Pairs each cell with its references. Where both try a grid, equal points meet; failing that, all do."""
    standing = by_cell(cells)
    for own in standing.values():
        for reference in references(own[0].cell):
            if reference.position == own[0].cell.position:
                continue
            others = standing.get(reference.position, [])
            twins = grouped(others, _point)
            for subject in own:
                for other in twins.get(_point(subject), others):
                    yield subject, other


def contrast(subject: Summary, reference: Summary) -> Contrast:
    """Cells of a sequential stage are compared on the seeds that both have run."""
    subject, reference = subject.first(len(reference.rows)), reference.first(len(subject.rows))
    if subject.task != reference.task or subject.lost or reference.lost or other_items([subject, reference]):
        return Contrast(subject, reference, None)
    return Contrast(subject, reference, subject.allowing_for_stops(difference(subject, reference)))


def other_items(cells: Sequence[Summary], column: str = "") -> str:
    """Why the cells' rows cannot be paired, on their score or on this column; "" if nothing prevents it."""
    if cells[0].items is None:
        return ""
    column = column or next((summary.column for summary in cells if summary.column), "")
    return unpaired([row for summary in cells for row in summary.scored], column)


def difference(
    subject: Summary, reference: Summary, column: str = "", *, fixed: bool = False
) -> Estimate | None:
    """Estimates two cells' difference in score, or in `column`, over the seeds on which both have a score.

    `other_items` must have found nothing.
    """
    exact = [side.exact and not side.is_inexact and not column for side in (subject, reference)]
    if not (subject.items and (column := column or subject.column)):
        return where_both(subject.reached, reference.reached, exact)
    seeds = [
        at
        for at, scores in enumerate(zip(subject.reached, reference.reached, strict=True))
        if None not in scores
    ]
    ours, theirs = ([side.rows[at] for at in seeds] for side in (subject, reference))
    fixed = fixed or subject.items.fixed or all(exact)
    return by_item(ours, theirs, column, fixed=fixed, exact=exact) if seeds else None


def where_both(
    first: Sequence[float | None], second: Sequence[float | None], exact: Sequence[bool] = ()
) -> Estimate | None:
    """The paired difference over the seeds on which both sides have a value."""
    both = [(a, b) for a, b in zip(first, second, strict=True) if a is not None and b is not None]
    return over_seeds(list(zip(*both, strict=True)), exact) if both else None


def _point(summary: Summary) -> frozenset[object]:
    return frozenset((name, identity(value)) for name, value in (summary.point or {}).items())


def against_baseline(matrix: Matrix, cells: Sequence[Summary]) -> list[Comparison]:
    """`cells` is one whole stage, since that is the family that Holm's correction covers.

    A sequential stage has spent its error rate on its predictions, so no other test is made of it.
    """
    found = [contrast(*pair) for pair in pairs(cells, lambda cell: filter(None, [matrix.baseline(cell)]))]
    differences = (compared.difference for compared in found)
    p_values = [own.p_nonzero() if own and not own.allowance else None for own in differences]
    return [Comparison(*parts) for parts in zip(found, p_values, holm(p_values), strict=True)]


def scaling(matrix: Matrix, cells: Sequence[Summary]) -> list[Contrast]:
    """The largest size of each family against the smallest, with every other axis the same."""

    def smallest(cell: Cell) -> Iterator[Cell]:
        if axis := matrix.size_axis:
            sizes = matrix.plan.families[cell.family]
            if identity(cell.axes[axis]) == identity(sizes[-1]):
                yield matrix.moved(cell, axis, sizes[0])

    return [contrast(*pair) for pair in pairs(cells, smallest)]
