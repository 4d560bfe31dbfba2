"""`better` and `equivalent`: a part for each pair of cells, or for each mean over the axes in `across`."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from ....charter.entries.values import identity
from ....charter.plans.claims import rivals_of
from ....charter.plans.matrix import Matrix
from ....charter.plans.plan import Prediction
from ..averages import Sides, averaged
from ..cells import Summary, by_cell, grouped
from ..contrasts import pairs
from ..effects import EffectSize, names
from .parts import ClaimPart, cannot_judge, cut_short, handicap, lead, mishaps, untestable


def compared(matrix: Matrix, prediction: Prediction, cells: list[Summary]) -> Iterator[ClaimPart]:
    found: list[Sequence[Summary]]
    if prediction.level is None:
        found = list(pairs(cells, partial(rivals_of, matrix, prediction)))
    else:
        standing = (cell for own in by_cell(cells).values() for cell in own)
        found = [[cell] for cell in standing if cell.cell.matches(prediction.subject)]
    size = math.prod(len(matrix.plan.axes[name]) for name in prediction.across)
    for group in grouped(found, lambda pair: tuple(_place(cell, prediction) for cell in pair)).values():
        if waiting := next(filter(None, map(cannot_judge, group)), None):
            yield waiting
        elif len(group) != size:
            yield ClaimPart(
                None, f"not every cell that is averaged with {group[0][0].label} has its settings"
            )
        else:
            yield _part(prediction, list(zip(*group, strict=True)))


def _place(cell: Summary, prediction: Prediction) -> object:
    """Cells in one place are averaged. A selected point is its cell's own, and sets it apart from none."""
    axes = {name: value for name, value in cell.cell.axes.items() if name not in prediction.across}
    return identity(axes | (cell.point or {} if cell.has_siblings else {}))


def _part(prediction: Prediction, sides: Sides) -> ClaimPart:
    cells, margin = [cell for side in sides for cell in side], prediction.margin_of(sides[0][0].task.metric)
    rivals = cells if prediction.equivalent else cells[len(sides[0]) :]
    if unfair := next(filter(None, map(handicap, rivals)), ""):
        return ClaimPart(False, unfair, cells)
    if not prediction.equivalent:
        return _lead(prediction, sides, margin)
    if broken := next(filter(None, map(mishaps, cells)), ""):
        return ClaimPart(False, f"{broken}, so the two are not shown to be alike", cells)
    # Each must be shown to trail the other by less than the margin.
    both = [_lead(prediction, own, -margin) for own in (sides, sides[::-1])]
    against = [part.p_against for part in both if part.p_against is not None]
    weaker = max(both, key=lambda part: 2.0 if part.p is None else part.p)
    return replace(weaker, p_against=min(1.0, 2 * min(against)) if against else None)


def _lead(prediction: Prediction, sides: Sides, bound: float) -> ClaimPart:
    own, rival = sides[0][0], sides[1][0] if len(sides) > 1 else None
    if rival and not prediction.across:
        return lead(own, rival, bound, within_timeout=prediction.within_timeout)
    cells = [cell for side in sides for cell in side]
    if broken := next(filter(None, map(mishaps, sides[0])), ""):
        return ClaimPart(False, f"{broken}, which counts against it", cells, p_against=0.0)
    if (found := averaged(sides, as_sample=prediction.generalise)) is None:
        return ClaimPart(False, "nothing is left to compare", cells)
    found = found.less(prediction.level or 0.0)
    gain = -found if own.task.sign < 0 else found
    called = names(own, rival or prediction.level or 0.0, prediction.across)
    effect = EffectSize(own, rival, gain, bound, called)
    said = [effect.sentence, *(f"{mishaps(cell)}, left out" for cell in cells if cell.diverged.count)]
    p = gain.p_above(bound)
    said += [untestable(gain)] * (p is None)
    if rival and not prediction.within_timeout and (late := next(filter(None, map(cut_short, *sides)), "")):
        said, p = [*said, late], None
    return ClaimPart(False, "; ".join(filter(None, said)), cells, p, gain.p_against(bound), effect)
