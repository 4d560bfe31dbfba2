"""Arithmetic across seeds. It knows nothing of plans, and imports SciPy only for two seeds or more."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache
from itertools import groupby
from typing import Self

import msgspec

ALPHA = 0.05
RESAMPLES = 1000
# With fewer, a test that finds nothing says little.
ENOUGH_SEEDS = 5
_DIGITS = 13
# Sums in single precision that are only taken in another order differ by less than this share of their size.
ROUNDING = 1e-5
# A number printed with fewer digits is coarse enough for its last one to be real spread.
_PRINTED_DIGITS = 4


class Estimate(msgspec.Struct, frozen=True):
    mean: float
    seeds: int
    # The standard error of the mean: None from one seed, and 0 if the seeds differ by no more than rounding.
    error: float | None
    # Of a difference that was the same on every seed, though the scores were not: the size of rounding.
    steady_within: float | None = None

    def __neg__(self) -> Self:
        return msgspec.structs.replace(self, mean=-self.mean)

    @property
    def half_width(self) -> float | None:
        """Half the width of the Student interval at 1 - ALPHA. Seeds that do not differ give no interval."""
        return self.error * _quantile(self.seeds - 1) if self.error else None

    def p_above(self, bound: float) -> float | None:
        """The one-sided p-value for a true mean above `bound`. None from one seed, or with no spread."""
        if not self.error:
            return None
        from scipy.special import stdtr

        p = float(stdtr(self.seeds - 1, (bound - self.mean) / self.error))
        if self.steady_within is not None and self.mean - bound > self.steady_within:
            # The exact sign test, with every seed on one side.
            return min(p, 0.5**self.seeds)
        return p

    def p_below(self, bound: float) -> float | None:
        return (-self).p_above(-bound)

    def p_nonzero(self) -> float | None:
        """The two-sided p-value for a true mean other than 0."""
        p = self.p_above(0) if self.mean > 0 else self.p_below(0)
        return None if p is None else min(1.0, 2 * p)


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


@cache
def _quantile(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - ALPHA / 2))


def _tidy(value: float, scale: float) -> float:
    """Drops binary rounding error, so that 0.9 - 0.8 equals 0.8 - 0.7 and a tie stays a tie."""
    return round(value, _DIGITS - math.ceil(math.log10(scale))) if 0 < scale < 1e300 else value


def mean(values: Sequence[float]) -> float:
    low, high = min(values), max(values)
    # Dividing first keeps the sum of very large losses finite.
    return low if low == high else _tidy(math.fsum(value / len(values) for value in values), max(-low, high))


def _flat(values: Sequence[float]) -> bool:
    """Whether they differ by no more than rounding: in arithmetic, or by one in the last printed digit."""
    low, high = min(values), max(values)
    size = max(-low, high)
    if high - low <= ROUNDING * size:
        return True
    if high - low > 2 * size * 10 ** (1 - _PRINTED_DIGITS):
        return False
    unit = 10.0 ** min(int(Decimal(repr(value)).normalize().as_tuple().exponent) for value in values)
    return high - low < 1.5 * unit and size >= unit * 10 ** (_PRINTED_DIGITS - 1)


def standard_error(values: Sequence[float]) -> float:
    centre, seeds = mean(values), len(values)
    return math.hypot(*(value - centre for value in values)) / math.sqrt(seeds**2 - seeds)


def estimate(values: Sequence[float]) -> Estimate:
    error = None if len(values) == 1 else 0.0 if _flat(values) else standard_error(values)
    return Estimate(mean(values), len(values), error)


def paired(first: Sequence[float], second: Sequence[float]) -> Estimate | None:
    """The mean of `first - second`, seed by seed. None if a difference is too large for a float."""
    differences = [a - b for a, b in zip(first, second, strict=True)]
    if not all(map(math.isfinite, differences)):
        return None
    # Rounding error is relative to the scores, however small their difference.
    seeds, scale = len(differences), max(map(abs, (*first, *second)))
    centre = _tidy(mean(differences), scale)
    if seeds == 1:
        return Estimate(centre, 1, None)
    errors = [standard_error(side) for side in (first, second) if not _flat(side)]
    if not errors:
        return Estimate(centre, seeds, 0.0)
    if len(errors) == 1:
        # The side with no spread may have ignored its seed, so it counts as one run with the other's spread.
        return Estimate(centre, seeds, errors[0] * math.sqrt(1 + seeds))
    if max(differences) - min(differences) <= ROUNDING * scale:
        # Coarse scores do this by chance, and the paired error would vanish. The unpaired one stands in.
        return Estimate(centre, seeds, math.hypot(*errors), ROUNDING * scale)
    return Estimate(centre, seeds, standard_error(differences))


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
