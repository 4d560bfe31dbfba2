"""Arithmetic across seeds. It imports SciPy only for an interval or a p-value."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple, Self

import msgspec

ALPHA = 0.05
_DIGITS = 13
# Sums in single precision that are only taken in another order differ by less than this share of their size.
ROUNDING = 1e-5
# A number printed with fewer digits is coarse enough for its last one to be real spread.
_PRINTED_DIGITS = 4


class Allowance(NamedTuple):
    """How an interval is widened, where the results decided how many seeds were run."""

    # The tail that it leaves out on each side, were the number of seeds fixed.
    tail: float
    # The chance that the intervals of all looks hold the truth.
    confidence: float


class Estimate(msgspec.Struct, frozen=True):
    mean: float
    seeds: int
    # The standard error of the mean: None from one seed, and 0 if the seeds differ by no more than rounding.
    error: float | None
    # Of a difference that was the same on every seed, though the scores were not: the size of rounding.
    steady_within: float | None = None
    # Only in a sequential stage. The p-values below do not allow for its stopping.
    allowance: Allowance | None = None

    def __neg__(self) -> Self:
        return msgspec.structs.replace(self, mean=-self.mean)

    @property
    def confidence(self) -> float:
        return self.allowance.confidence if self.allowance else 1 - ALPHA

    @property
    def half_width(self) -> float | None:
        """Half the width of the Student interval at `confidence`. Seeds that do not differ give none."""
        return self.reach(self.allowance.tail if self.allowance else ALPHA / 2) if self.error else None

    def reach(self, tail: float) -> float:
        """How far from the truth the mean lies, on one side, with that chance."""
        return (self.error or 0.0) * _quantile(self.seeds - 1, tail)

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

    def p_against(self, bound: float) -> float | None:
        """The p-value for the claim that the true mean is above `bound` being false."""
        return self.p_below(bound)

    def less(self, level: float) -> Self:
        return msgspec.structs.replace(self, mean=_tidy(self.mean - level, max(abs(self.mean), abs(level))))

    def p_nonzero(self) -> float | None:
        """The two-sided p-value for a true mean other than 0."""
        p = self.p_above(0) if self.mean > 0 else self.p_below(0)
        return None if p is None else min(1.0, 2 * p)


class Exact(Estimate, frozen=True):
    """A number that no seed changes. It is above a bound or it is not, and has no interval."""

    def p_above(self, bound: float) -> float | None:
        # To trail by just the margin is not to trail by more.
        return 0.0 if self.mean > bound or self.mean == bound < 0 else 1.0

    def p_against(self, bound: float) -> float | None:
        return float(not self.p_above(bound))


@cache
def _quantile(freedom: int, tail: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, tail))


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


def over_seeds(sides: Sequence[Sequence[float]], exact: Sequence[bool]) -> Estimate | None:
    """The mean of one side, or the paired difference of two. `exact` says of each if no seed changes it."""
    found = paired(*sides) if len(sides) == 2 else estimate(sides[0])
    if found is None or not any(exact):
        return found
    if all(exact):
        return Exact(found.mean, found.seeds, 0.0)
    return Estimate(found.mean, found.seeds, estimate(sides[exact.index(False)]).error)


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
