"""`better` and `equivalent` in a sequential stage: a part for each comparison, at the look that ended it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ....charter.audit.problem import count
from ....charter.entries.payloads import Receipt
from ....charter.plans.matrix import Cell, Matrix
from ....charter.plans.plan import Boundaries, Prediction
from ....charter.sequential.comparisons import comparisons_of
from ....charter.sequential.stopping import Standing, standing
from ..cells import Summary
from ..effects import EffectSize, names
from .parts import NO_SPREAD, ClaimPart, Stop, cannot_judge, cut_short, handicap, mishaps, untestable


def stopped(matrix: Matrix, prediction: Prediction, cells: list[Summary]) -> Iterator[ClaimPart]:
    placed = {summary.cell.position: summary for summary in cells}

    def receipts(cell: Cell, seeds: Sequence[int]) -> list[Receipt | None] | None:
        rows = placed[cell.position].rows[: len(seeds)]
        if len(rows) < len(seeds) or not all(row.receipt or row.record.spent for row in rows):
            return None
        return [row.receipt.payload if row.receipt else None for row in rows]

    boundaries = cells[0].boundaries
    assert boundaries
    for comparison in comparisons_of(matrix, prediction):
        found = standing(matrix, comparison, boundaries, receipts)
        own, rival = (
            [placed[cell.position].first(found.look.seeds) for cell in side]
            for side in (comparison.own, comparison.rival)
        )
        if waiting := cannot_judge(own + rival):
            due = f", before its look at {count(found.look.seeds, 'seed')}" * (found.ending is None)
            yield replace(waiting, reason=waiting.reason + due)
        elif found.ending is None:
            yield ClaimPart(None, "its runs stopped by the metric of a later revision, before this one could")
        else:
            yield _part(prediction, boundaries, found, own, rival)


def _part(
    prediction: Prediction, boundaries: Boundaries, found: Standing, own: list[Summary], rival: list[Summary]
) -> ClaimPart:
    from ....charter.sequential.boundaries import allowance, p_value

    assert found.ending
    cells, look, most = own + rival, found.look, boundaries.looks[-1].seeds
    unfair = next(filter(None, map(handicap, cells if prediction.equivalent else rival)), "")
    stop = Stop("spoiled" if unfair else found.ending, look.seeds, most, boundaries.level)
    if unfair or found.gain is None:
        broken = next(filter(None, map(mishaps, cells)), "")
        thin = next((untestable(cell.estimate) for cell in cells if cell.estimate), "")
        why = (
            unfair or (broken and f"{broken}, so no test can be made") or thin or "nothing is left to compare"
        )
        return ClaimPart(False, f"{why}; {stop.words}", cells, stop=stop)
    gain = replace(found.gain, allowance=allowance(boundaries, look.seeds))
    margin, other = prediction.margin_of(own[0].task.metric), rival[0] if rival else None
    called = names(own[0], other or prediction.level or 0.0, prediction.across)
    effect = EffectSize(own[0], other, gain, -margin if prediction.equivalent else margin, called)
    said = [effect.sentence, *(f"{mishaps(cell)}, left out" for cell in rival if cell.diverged.count)]
    if found.ending == "no spread":
        said.append(NO_SPREAD)
    if found.ending == "spoiled" and rival and not prediction.within_timeout:
        said.append(next(filter(None, map(cut_short, own + rival, rival + own)), ""))
    p = p_against = None
    if found.ending == "passed":
        p = p_value(boundaries, look, found.t)
    elif found.ending == "refuted":
        p, p_against = 1.0, p_value(boundaries, look, found.t_opposite)
    elif found.ending == "out of seeds":
        p = max(boundaries.level, p_value(boundaries, look, found.t))
    elif found.ending == "hopeless":
        # Nothing says how it would have ended, so it ranks below every result that went on.
        p = 1.0
    return ClaimPart(False, "; ".join(filter(None, [*said, stop.words])), cells, p, p_against, effect, stop)
