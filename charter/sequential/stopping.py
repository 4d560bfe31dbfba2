"""Where a comparison stands, from the receipts and the signed boundaries. Admission and reports share this.

A look uses the first k registered seeds, once every run of them has a result. The first look that ends a
comparison is its last, so later receipts change nothing. A plain comparison needs only arithmetic that
every machine rounds alike. Items, seeds that are left out and steady differences need Student's
distribution too, so two machines could differ on a statistic that equals its boundary to ten digits.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..entries.payloads import Receipt
from ..plans.matrix import Cell, Matrix, Position
from ..plans.plan import Boundaries, Look, Stage
from ..results.contention import least_seconds
from ..results.items import mismatch, same_items
from ..state.selection import finite
from ..statistics.items import over_items
from ..statistics.seeds import Estimate, mean, over_seeds
from .comparisons import Comparison

# "passed": the claim did. "refuted": its opposite did. "spoiled": a run or the items rule out any test.
Ending = Literal["passed", "refuted", "hopeless", "out of seeds", "no spread", "spoiled"]
# Gives a cell's counted receipts on some seeds, or None while any is due. A run that met the test split and
# was voided can have no receipt, and stands as None in the list.
Receipts = Callable[[Cell, Sequence[int]], Sequence[Receipt | None] | None]

_WALL = "wall_seconds"
_LEAST_P = 1e-15


class Standing(NamedTuple):
    # The look that ended it, or else the one that it waits for.
    look: Look
    ending: Ending | None = None
    # Signed so that more is better for the prediction's own cells.
    gain: Estimate | None = None
    # The statistics of the claim and of its opposite, as Student's for the look's seeds.
    t: float = -math.inf
    t_opposite: float = -math.inf


class _Run(NamedTuple):
    receipt: Receipt | None
    # None if it diverged or was lost.
    score: float | None
    has_diverged: bool = False

    @property
    def timed_out(self) -> bool:
        return self.receipt is not None and self.receipt.status == "timeout"


# For the own cells and then any rivals: for each cell, a run for each seed.
_Sides = list[list[list[_Run]]]


def standing(
    matrix: Matrix, comparison: Comparison, boundaries: Boundaries, receipts: Receipts, start: int = 0
) -> Standing:
    """`start` skips the looks at fewer seeds, for a caller that knows that they ended nothing."""
    stage = matrix.stage(comparison.prediction.stage)
    for look in (look for look in boundaries.looks if look.seeds >= start):
        given = {}
        for cell in comparison.cells:
            if (own := receipts(cell, stage.seeds[: look.seeds])) is None:
                return Standing(look)
            given[cell.position] = own
        found = _look(matrix, comparison, look, _read(comparison, stage, given))
        if found.ending:
            break
    return found if found.ending else found._replace(ending="out of seeds")


def _read(comparison: Comparison, stage: Stage, given: dict[Position, Sequence[Receipt | None]]) -> _Sides:
    name, held = comparison.metric.name, [receipt for own in given.values() for receipt in own if receipt]
    # Only a prediction's own metric can be anywhere but among the scores.
    is_elsewhere = name != comparison.own[0].metric.name and all(name not in it.scores(stage) for it in held)
    is_cost = is_elsewhere and any(name in receipt.costs for receipt in held)

    def run(cell: Cell, receipt: Receipt | None) -> _Run:
        if receipt is None:
            return _Run(None, None)
        scores = receipt.scores(stage)
        value = (receipt.costs if is_cost else receipt.metrics if is_elsewhere else scores).get(name)
        judged = (number for number in (scores.get(cell.metric.name), value) if number is not None)
        if receipt.status == "nonfinite" or (receipt.status == "completed" and None in map(finite, judged)):
            return _Run(receipt, None, has_diverged=True)
        # A cost that the time limit cut short is not the run's cost.
        is_sound = receipt.status == "completed" or (receipt.status == "timeout" and not is_cost)
        return _Run(receipt, finite(value) if is_sound else None)

    sides = filter(None, (comparison.own, comparison.rival))
    return [[[run(cell, receipt) for receipt in given[cell.position]] for cell in side] for side in sides]


def _look(matrix: Matrix, comparison: Comparison, look: Look, sides: _Sides) -> Standing:
    prediction = comparison.prediction
    own, rival = (
        [run for cell in side for run in cell] for side in (sides[0], sides[1] if sides[1:] else [])
    )
    # Seeds on which only a rival diverged are left out. Any other run with no score is in every look.
    excused = bool(prediction.better)
    if any(run.score is None for run in own) or any(
        run.score is None and not (excused and run.has_diverged) for run in rival
    ):
        return Standing(look, "spoiled")
    kept = [at for at in range(look.seeds) if all(cell[at].score is not None for cell in sides[-1])]
    sound = [[[cell[at] for at in kept] for cell in side] for side in sides]
    gains = [
        gain
        for variant in _with_waits(matrix, comparison, sound)
        if (gain := _gain(matrix, comparison, variant))
    ]
    if len(kept) < 2 or not gains or any(gain.error is None for gain in gains):
        return Standing(look, "spoiled")
    if not all(gain.error for gain in gains):
        return Standing(look, "no spread", gains[0])

    def weakest(sign: int, bound: float) -> float:
        return min(_statistic(gain if sign > 0 else -gain, bound, look) for gain in gains)

    margin = prediction.margin_of(comparison.metric)
    if prediction.equivalent:
        t, against = (
            min(weakest(1, -margin), weakest(-1, -margin)),
            max(weakest(1, margin), weakest(-1, margin)),
        )
    else:
        t, against = weakest(1, margin), weakest(-1, -margin)
    # A side that ran out of time where the other did not might have won, so it is never called the loser.
    pairs = [] if prediction.within_timeout else list(zip(own, rival, strict=False))
    own_is_cut, rival_is_cut = (
        any(pair[at].timed_out and not pair[1 - at].timed_out for pair in pairs) for at in (0, 1)
    )
    is_unfair = bool(prediction.equivalent) and (own_is_cut or rival_is_cut)
    can_pass = not (rival_is_cut or is_unfair)
    can_be_refuted = not (own_is_cut or is_unfair) and len(kept) == look.seeds
    t, t_opposite = t if can_pass else -math.inf, against if can_be_refuted else -math.inf
    ending: Ending | None = None
    if t > look.decided:
        ending = "passed"
    elif t_opposite > look.decided:
        ending = "refuted"
    elif t < look.hopeless and t_opposite < look.opposite:
        is_barred = not can_pass or (not can_be_refuted and against >= look.opposite)
        is_last = look.seeds == len(matrix.stage(prediction.stage).seeds)
        ending = "spoiled" if is_barred else "out of seeds" if is_last else "hopeless"
    return Standing(look, ending, gains[0], t, t_opposite)


def _with_waits(matrix: Matrix, comparison: Comparison, sides: _Sides) -> list[_Sides]:
    """Contended wall times count as they were measured, which comes first, and also without their waits.

    Each seed's runs are shuffled, so other work favours neither side. Where the baseline has to go first
    it may, and there each side is also relieved alone.
    """

    def quiet(run: _Run) -> _Run:
        is_timed = run.receipt and run.score == run.receipt.costs.get(_WALL)
        least = least_seconds(run.receipt) if run.receipt and is_timed else None
        return run if least is None else run._replace(score=least)

    if comparison.metric.name != _WALL:
        return [sides]
    own, *rival = sides
    relieved = [[list(map(quiet, cell)) for cell in side] for side in sides]
    alone = [[own, *relieved[1:]], [relieved[0], *rival]] if matrix.plan.timeout_multiple else []
    return [sides, relieved, *alone]


def _gain(matrix: Matrix, comparison: Comparison, sides: _Sides) -> Estimate | None:
    """Every run has a score. None if they cannot be compared."""
    prediction, name = comparison.prediction, comparison.metric.name
    exact = [all(map(comparison.is_exact, side)) for side in (comparison.own, comparison.rival) if side]
    receipts = [[run.receipt for run in side[0] if run.receipt] for side in sides]
    every = [receipt for side in receipts for receipt in side]
    if not every:
        return None
    stage = matrix.stage(prediction.stage)
    is_paired = len({same_items(receipt.items) for receipt in every}) == 1
    has_rows = any(receipt.items and name in receipt.items.sums for receipt in every)
    scores = [[[run.score or 0.0 for run in seed] for seed in zip(*side, strict=True)] for side in sides]
    found: Estimate | None
    if matrix.plan.items and not is_paired:
        return None
    if is_paired and has_rows and (matrix.plan.items or matrix.plan.engine) and (first := every[0].items):
        if any(not it.items or name not in it.items.sums or mismatch(it, stage, name) for it in every):
            return None
        sums = [[list(map(float, it.items.sums[name])) for it in side if it.items] for side in receipts]
        found = over_items(first.sizes, first.clusters, sums, fixed=False, exact=exact)
    elif prediction.generalise:
        tasks = over_items([1] * len(sides[0]), len(sides[0]), scores, fixed=False, exact=exact)
        found = tasks and replace(tasks, unit="task")
    else:
        found = over_seeds([list(map(mean, side)) for side in scores], exact)
    if found is None:
        return None
    found = found if prediction.level is None else found.less(prediction.level)
    return found if comparison.metric.goal == "max" else -found


def _statistic(gain: Estimate, bound: float, look: Look) -> float:
    """Any other estimate than a plain one is given the t that is as rare as its own statistic.

    The noise of items is the same at every look, so such looks agree more than the boundaries allow for.
    """
    assert gain.error
    if type(gain) is Estimate and gain.seeds == look.seeds and gain.steady_within is None:
        return (gain.mean - bound) / gain.error
    from scipy.special import stdtrit

    p = gain.p_above(bound)
    assert p is not None
    return -float(stdtrit(look.seeds - 1, min(max(p, _LEAST_P), 1 - _LEAST_P)))


def seeds_needed(matrix: Matrix, needs: Iterable[tuple[Comparison, int]]) -> dict[Position, int]:
    """How many seeds each cell runs, given how many each comparison needs.

    A cell that no prediction names runs for as long as any other does. A baseline sets the time limits of the
    cells beside it, and so runs for as long as they do.
    """
    named: dict[Position, int] = {}
    for comparison, seeds in needs:
        for cell in comparison.cells:
            named[cell.position] = max(seeds, named.get(cell.position, 0))
    longest = max(named.values())
    needed = {cell.position: named.get(cell.position, longest) for cell in matrix.cells()}
    for cell in matrix.cells() if matrix.plan.timeout_multiple else ():
        if baseline := matrix.baseline(cell):
            needed[baseline.position] = max(needed[baseline.position], needed[cell.position])
    return needed
