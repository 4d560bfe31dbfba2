"""`frontier`: a part for each family.

A matching cell is clear of a rival that is shown to cost more, or shown not to be better by more than the
margin. The part holds if some matching cell is above the floor and clear of every rival.
 Each "or" and "some" is a further chance
to pass by luck, so Bonferroni's correction covers them; "every" needs none.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from msgspec.structs import replace

from ....charter.plans.matrix import Matrix
from ....charter.plans.plan import Prediction
from ....charter.statistics.seeds import ALPHA, Estimate, estimate, mean
from ...numbers import amount, apart
from ..cells import Summary, by_cell, cost_of, grouped, numbers
from ..contrasts import difference, other_items, where_both
from ..effects import interval, names
from ..items import has_column
from ..pareto import portable
from .parts import (
    NO_SPREAD,
    ONE_SEED,
    ClaimPart,
    above_floor,
    cannot_judge,
    handicap,
    lead,
    mishaps,
    on_two_devices,
)

_WITH_EASE = 1e-3


class _Entrant:
    """A cell, with the cost of each run that has a score. A run that breaks at once is not thereby cheap."""

    def __init__(self, cell: Summary, cost: str) -> None:
        self.cell = cell
        runs = zip(cell.rows, cell.reached, strict=True)
        self.costs = [None if score is None else cost_of(row, cost) for row, score in runs]
        is_own = any(cost in numbers(row, "costs") for row in cell.scored)
        self.has_rows = bool(cell.items) and has_column(cell.scored, cost) and not is_own
        known = [cost for cost in self.costs if cost is not None]
        self.cost = mean(known) if known else 0.0
        self.merit = cell.estimate.mean * cell.task.sign if cell.estimate else float("-inf")


def frontier(matrix: Matrix, prediction: Prediction, cells: list[Summary]) -> Iterator[ClaimPart]:
    field = (
        summary
        for own in by_cell(cells).values()
        for summary in own
        if summary.cell.matches(prediction.among) or summary.cell.matches(prediction.frontier)
    )
    for (family, task), members in grouped(
        field, lambda summary: (summary.cell.family, summary.task)
    ).items():
        if any(summary.cell.matches(prediction.frontier) for summary in members):
            part = cannot_judge(members) or _family(prediction, members)
            yield part if part.effect else replace(part, reason=f"for {family or task.label}, {part.reason}")


def _family(prediction: Prediction, members: list[Summary]) -> ClaimPart:
    entrants = [_Entrant(summary, prediction.cost) for summary in members]
    if lacking := next(
        (
            entrant.cell
            for entrant in entrants
            if entrant.costs.count(None) > entrant.cell.reached.count(None)
        ),
        None,
    ):
        return ClaimPart(None, f"{lacking.label} reports no {prediction.cost}", [lacking])
    if mixed := on_two_devices(members, prediction.cost):
        return mixed
    if any(entrant.has_rows for entrant in entrants) and (why := other_items(members, prediction.cost)):
        return ClaimPart(None, why)
    sides = grouped(entrants, lambda entrant: entrant.cell.cell.matches(prediction.frontier))
    matches, rivals = sides[True], sorted(sides.get(False, []), key=lambda rival: rival.cost)
    if not rivals:
        return ClaimPart(None, "every cell matches, so there is no rival to compare with")
    sound = sorted((match for match in matches if not mishaps(match.cell)), key=lambda match: -match.merit)
    if not sound:
        first = matches[0].cell
        return ClaimPart(
            False, f"every matching cell diverged or failed: {mishaps(first)}", [first], p_against=0.0
        )
    if unfair := next((rival.cell for rival in rivals if handicap(rival.cell)), None):
        return ClaimPart(False, handicap(unfair), [unfair])
    fixed = sound[0].cell.needs_no_seeds
    if len(members[0].rows) == 1 and not fixed:
        return ClaimPart(False, ONE_SEED)
    if not fixed and all(
        not member.estimate or member.estimate.error == 0 or member.estimate.seeds == 1 for member in members
    ):
        return ClaimPart(False, NO_SPREAD)

    # Against each match, its likeliest conqueror is tried first, so that in a large plan most need one test.
    costs = [rival.cost for rival in rivals]
    leaders = list(accumulate(rivals, _better))
    best, p_against = None, 0.0
    # To be the cheapest is no merit in a cell that has learnt nothing.
    learnt = {id(part.cells[0]): part for part in above_floor(prediction, members)}
    for own in sound:
        hardest = _clear_of(own, leaders[max(0, bisect_right(costs, own.cost) - 1)], prediction)
        beaten = _or_one(hardest.p_against)
        if above := learnt.get(id(own.cell)):
            if _or_one(above.p) > _or_one(hardest.p):
                # A floor that is cleared with ease says less than the nearest rival does.
                hardest = replace(hardest, p=above.p) if _or_one(above.p) < _WITH_EASE else above
            beaten = min(beaten, _or_one(above.p_against))
        for rival in rivals:
            if best and _or_one(hardest.p) >= min(_or_one(best.p), 1 / len(matches)):
                break
            found = _clear_of(own, rival, prediction)
            hardest = max(hardest, found, key=lambda part: _or_one(part.p))
            beaten = min(beaten, _or_one(found.p_against))
        else:
            best = min(best or hardest, hardest, key=lambda part: _or_one(part.p))
        p_against = max(p_against, min(1.0, beaten * (len(rivals) + bool(above))))
    assert best
    p = None if best.p is None else min(1.0, best.p * len(matches))
    return replace(best, p=p, p_against=p_against)


def _better(first: _Entrant, second: _Entrant) -> _Entrant:
    return second if second.merit > first.merit else first


def _or_one(p: float | None) -> float:
    return 1.0 if p is None else p


def _extra_cost(own: _Entrant, rival: _Entrant, cost: str) -> Estimate | None:
    by_seed = where_both(rival.costs, own.costs)
    if own.has_rows and rival.has_rows:
        found = difference(rival.cell, own.cell, cost)
        # A cost that no seed changes, such as a prompt's tokens, is not exact: the items must still show it.
        is_seedless = found and found.error == 0
        return difference(rival.cell, own.cell, cost, fixed=True) if is_seedless else found
    # A count of fixed models, such as their parameters, needs no second seed to show that it is exact.
    is_exact = by_seed and by_seed.seeds == 1 and own.cell.needs_no_seeds and portable(cost)
    return replace(by_seed, error=0.0) if by_seed and is_exact else by_seed


def _clear_of(own: _Entrant, rival: _Entrant, prediction: Prediction) -> ClaimPart:
    margin = prediction.margin_of(own.cell.task.metric)
    score = lead(own.cell, rival.cell, -margin, within_timeout=prediction.within_timeout)
    if (extra := _extra_cost(own, rival, prediction.cost)) is None:
        return score
    write = apart((rival.cost, own.cost), amount)
    ours, theirs, where = names(own.cell, rival.cell)
    within = interval(extra) and f"; the difference has a {interval(extra)}"
    dearer = replace(
        score,
        reason=f"{theirs} costs more than {ours}{where} "
        f"({prediction.cost} {write(rival.cost)} against {write(own.cost)}{within})",
        effect=score.effect and replace(score.effect, is_cheaper=True),
    )
    spent = f"the same {prediction.cost}"
    if write(own.cost) != write(rival.cost):
        side = "more" if own.cost > rival.cost else "less"
        spent = f"{side} {prediction.cost} ({write(own.cost)} against {write(rival.cost)})"
    undecided = replace(score, reason=f"{score.reason}; {ours} takes {spent}")
    if extra.error == 0 and extra.steady_within is None:
        # A cost that no seed changes, such as a count of operations, needs no test.
        beyond_rounding = extra.mean > 0 and estimate([rival.cost, own.cost]).error
        return replace(dearer, p=0.0, p_against=None) if beyond_rounding else undecided
    if (p_cost := extra.p_above(0)) is None:
        return replace(undecided, p_against=None)
    p_against = max(_or_one(score.p_against), _or_one(extra.p_below(0)))
    p = min(1.0, 2 * min(p_cost, _or_one(score.p)))
    by_cost = p < ALPHA and p_cost < _or_one(score.p)
    return replace(dearer if by_cost else undecided, p=p, p_against=p_against)
