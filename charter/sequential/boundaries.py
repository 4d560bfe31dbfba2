"""Works out a sequential stage's looks and boundaries, and the error rate that any such boundaries have.

The error rate is spent as Kim and DeMets do it: by the look at k of n seeds, (k/n)^1.5 of it. It takes no
credit for giving up, so it holds whatever ends a comparison, and so do the intervals of every look.

Admission never comes here. It compares statistics with the numbers that were signed.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from scipy.special import ndtri, stdtr

from ..plans.plan import Boundaries, Look
from ..statistics.crossing import Passage, normal_score, passages, statistic
from ..statistics.seeds import Allowance
from .comparisons import FIRST_LOOK

# These were chosen for the table in docs/sequential.md, on other random numbers than it reports.
_SPENDING = 1.5
# A claim is hopeless once it would pass at the last look with less than this chance, going by the seeds so
# far. The opposite of a plan's only prediction is followed only while it is likely, which saves the seeds
# that a pair with no difference would else use.
_HOPE, _HOPE_OF_LONE_OPPOSITE = 0.075, 0.6
# The share of the error rate that is spent. The rest covers the error of integration, and rounding.
_SPENT = 0.995
_DECIMALS = 4


def look_points(seeds: int) -> list[int]:
    """The numbers of seeds at which to look: every second one at first, then a sixth further each time."""
    points = [FIRST_LOOK]
    while points[-1] < seeds:
        points.append(min(seeds, points[-1] + max(2, points[-1] // 6)))
    return points


def work_out(points: Sequence[int], level: float, *, is_lone: bool) -> Boundaries:
    """`is_lone` says that the plan has one prediction. With more, a loss is sought as long as a gain is."""
    before: tuple[Passage, float] | None = None
    decided = []
    for seeds in points:
        passage = Passage(seeds, before)
        boundary = passage.boundary(_SPENT * level * (seeds / points[-1]) ** _SPENDING)
        decided.append(math.ceil(boundary * 10**_DECIMALS) / 10**_DECIMALS)
        before = passage, decided[-1]
    last = normal_score(points[-1], decided[-1])

    def hopeless(seeds: int, hope: float) -> float:
        share = seeds / points[-1]
        score = last * math.sqrt(share) + float(ndtri(hope)) * math.sqrt(1 - share)
        return round(statistic(seeds, score), _DECIMALS)

    opposite = _HOPE_OF_LONE_OPPOSITE if is_lone else _HOPE
    looks = [
        Look(seeds=seeds, decided=t, hopeless=hopeless(seeds, _HOPE), opposite=hopeless(seeds, opposite))
        for seeds, t in zip(points, decided, strict=True)
    ]
    return Boundaries(level=level, looks=looks)


@lru_cache(maxsize=16)
def _passages(looks: tuple[Look, ...]) -> list[Passage]:
    return passages([look.seeds for look in looks], [look.decided for look in looks])


def p_value(boundaries: Boundaries, look: Look, t: float) -> float:
    """The chance, with no effect, of passing at an earlier look or of reaching `t` at this one.

    That is the p-value of the stage-wise ordering, for a comparison that passed here or has no look left.
    """
    return _passages(tuple(boundaries.looks))[boundaries.looks.index(look)].chance(t)


def error_rate(boundaries: Boundaries) -> float:
    return p_value(boundaries, boundaries.looks[-1], boundaries.looks[-1].decided)


def allowance(boundaries: Boundaries, seeds: int) -> Allowance:
    """Makes the repeated confidence interval of the look at so many seeds: all that it could not rule out."""
    look = next(look for look in boundaries.looks if look.seeds >= seeds)
    return Allowance(float(stdtr(look.seeds - 1, -look.decided)), boundaries.confidence)
