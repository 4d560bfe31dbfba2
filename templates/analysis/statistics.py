"""The arithmetic that only reports need: rates, power, corrections and frontiers."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

import msgspec

from ...charter.statistics.seeds import ALPHA, estimate

RESAMPLES = 1000
# With fewer, a test that finds nothing says little.
ENOUGH_SEEDS = 5


class Rate(msgspec.Struct, frozen=True):
    """How many of some runs ended in one way."""

    count: int
    runs: int

    @property
    def interval(self) -> tuple[float, float]:
        """This is Clopper and Pearson's interval, which covers at least 1 - ALPHA at any true rate."""
        from scipy.special import betaincinv

        others = self.runs - self.count
        low = float(betaincinv(self.count, others + 1, ALPHA / 2)) if self.count else 0.0
        return low, float(betaincinv(self.count + 1, others, 1 - ALPHA / 2)) if others else 1.0

    def p_above_none(self) -> float:
        """Fisher's exact test, one-sided, against as many other runs of which none ended so."""
        return math.comb(self.runs, self.count) / math.comb(2 * self.runs, self.count)


def pooled(groups: Iterable[Sequence[float]]) -> float | None:
    """The standard deviation within groups. None unless some group has two values."""
    found = [estimate(group) for group in groups if len(group) > 1]
    roots = [(own.error or 0.0) * math.sqrt(own.seeds**2 - own.seeds) for own in found]
    return math.hypot(*roots) / math.sqrt(sum(own.seeds - 1 for own in found)) if found else None


def detectable_lead(seeds: int, level: float, power: float) -> float:
    """The lead that a one-sided paired t-test finds with this power, in standard deviations of one run.

    It takes the two sides' runs as independent. What a seed gives them in common makes it smaller.
    """
    from scipy.special import nctdtrinc, stdtrit

    shift = nctdtrinc(seeds - 1, 1 - power, stdtrit(seeds - 1, 1 - level))
    return float(shift) * math.sqrt(2 / seeds)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. A test that cannot be made yet still counts towards the family."""
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, place) in enumerate(sorted((p, at) for at, p in enumerate(p_values) if p is not None)):
        floor = adjusted[place] = max(floor, min(1.0, (len(p_values) - rank) * p))
    return adjusted


def frontier(costs: Sequence[float], merits: Sequence[float]) -> list[bool]:
    """Marks each point for which no other is at least as good and no more costly, and strictly so in one."""
    flags, best = [False] * len(costs), -math.inf
    for _, group in groupby(sorted(range(len(costs)), key=costs.__getitem__), key=costs.__getitem__):
        places = list(group)
        if (top := max(map(merits.__getitem__, places))) > best:
            best = top
            for place in places:
                flags[place] = merits[place] == top
    return flags


def frontier_shares(costs: Sequence[Sequence[float]], merits: Sequence[Sequence[float]]) -> list[float]:
    """How often each point (a row, with a column for each seed) is on the frontier of resampled seeds.

    One draw of seeds serves every point, since runs of one seed are paired.
    """
    import numpy as np

    seeds = len(costs[0])
    cost, merit = np.array(costs) / seeds, np.array(merits) / seeds
    # Python promises the same stream from `random()` in every version, which NumPy does not.
    draw = random.Random(0).random
    draws = Counter(tuple(sorted(int(draw() * seeds) for _ in range(seeds))) for _ in range(RESAMPLES))
    hits = np.zeros(len(costs), dtype=int)
    for columns, times in draws.items():
        hits[frontier(cost[:, columns].sum(1).tolist(), merit[:, columns].sum(1).tolist())] += times
    return [int(count) / RESAMPLES for count in hits]
