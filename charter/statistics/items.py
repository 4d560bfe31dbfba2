"""Arithmetic across items, from the sums of their clusters.

The error across items is the jackknife's, leaving out one cluster at a time. Unlike the usual sandwich it
does not shrink when a few large clusters pull the mean towards themselves. With clusters of one size it is
that of a t-test on their means.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from .seeds import ROUNDING, Estimate, mean, over_seeds, standard_error

_LEAST_P = 1e-12

# For each seed, a sum for each group of items.
Sums = Sequence[Sequence[float]]


class NoiseSource(NamedTuple):
    """One source of noise: seeds, or items."""

    error: float
    freedom: float


class ItemEstimate(Estimate, frozen=True):
    """Each source of noise is widened by its own Student quantile, and then they add as errors do.

    Pooling their degrees of freedom instead would trust two seeds that happen to agree.
    """

    items: int = 0
    # As the plan counts them, and as the receipts hold them.
    clusters: int = 0
    groups: int = 0
    sources: tuple[NoiseSource, ...] = ()
    of_items: NoiseSource | None = None
    # Where tasks are a sample, they stand in for items.
    unit: str = "item"

    def p_above(self, bound: float) -> float | None:
        if self.error is None or (self.error == 0 and self.steady_within is None):
            return None
        lead = self.mean - bound
        p = self._tail(abs(lead)) if self.error else 1.0
        if self.steady_within is not None and lead > self.steady_within:
            # The exact sign test, with every group on one side.
            return min(p, 0.5**self.groups)
        return p if lead > 0 or not self.error else 1 - p

    def detectable(self, level: float, power: float) -> float:
        """The lead that a one-sided test finds with this power, if the errors are as they were seen."""
        from scipy.special import nctdtrinc, stdtrit

        shifts = (
            nctdtrinc(source.freedom, 1 - power, stdtrit(source.freedom, 1 - level))
            for source in self.sources
        )
        return math.hypot(
            *(source.error * float(shift) for source, shift in zip(self.sources, shifts, strict=True))
        )

    def reach(self, tail: float) -> float:
        from scipy.special import stdtrit

        return math.hypot(*(source.error * float(stdtrit(source.freedom, tail)) for source in self.sources))

    def _tail(self, distance: float) -> float:
        """The inverse of `reach`."""
        from scipy.special import stdtr

        if len(self.sources) == 1:
            return float(stdtr(self.sources[0].freedom, -distance / self.sources[0].error))
        if distance >= self.reach(_LEAST_P):
            return _LEAST_P
        if distance <= self.reach(0.5):
            return 0.5
        from scipy.optimize import brentq

        # In halvings, so that a small p is found to as many digits as a large one.
        return float(0.5 ** brentq(lambda bits: self.reach(0.5**bits) - distance, 1, 1 - math.log2(_LEAST_P)))


def over_items(
    sizes: Sequence[int], clusters: int, sides: Sequence[Sums], *, fixed: bool, exact: Sequence[bool] = ()
) -> ItemEstimate | None:
    """The mean of the first side, less that of the second on the same items and seeds if there is one."""
    items, first, second = sum(sizes), sides[0], sides[1] if len(sides) > 1 else None
    means = [[math.fsum(seed) / items for seed in side] for side in sides]
    if (by_seed := over_seeds(means, exact)) is None:
        return None
    found = ItemEstimate(by_seed.mean, by_seed.seeds, None, items=items, clusters=clusters, groups=len(sizes))
    if len(sizes) == 1:
        return found
    if not (fixed or by_seed.error):
        return replace(found, error=by_seed.error)
    each = [_minus(*pair) for pair in zip(first, second, strict=True)] if second else first
    sums, seeds = _mean_sums(each), len(each)
    of_items, coarse = _jackknife(sizes, sums), _coarseness(sizes, sums, sides)
    of_seeds = by_seed.error or 0.0
    if fixed and seeds > 1:
        # A fixed model may well ignore its seed, so a side with no spread is not suspect.
        of_seeds = standard_error([math.fsum(seed_sums) / items for seed_sums in each])
    # What changes with both seed and item is in both errors, and counts once. It is taken out of the items'
    # error: out of that of two or three seeds, it would let a false lead pass up to 8% of the time.
    both = math.hypot(*(_jackknife(sizes, _minus(seed_sums, sums)) for seed_sums in each))
    both = min(of_seeds, both / math.sqrt(seeds**2 - seeds or 1))
    rounding = ROUNDING * max(abs(mean) for side in means for mean in side)
    per_item = [total / size for seed in each for size, total in zip(sizes, seed, strict=True)]
    is_tie, varies = abs(found.mean) <= rounding, max(per_item) - min(per_item) > rounding
    if not fixed or varies or (coarse and (is_tie or not second)):
        return _with(found, of_seeds, math.hypot(_beyond(of_items, both), coarse), sizes)
    # Every group gave the same, as when one prompt is five tokens shorter. The unpaired error stands in.
    unpaired = math.hypot(*(_jackknife(sizes, _mean_sums(side)) for side in sides))
    found = _with(found, 0.0, unpaired if unpaired > rounding else 0.0, sizes)
    return found if is_tie and found.error else replace(found, steady_within=rounding)


def _with(found: ItemEstimate, of_seeds: float, of_items: float, sizes: Sequence[int]) -> ItemEstimate:
    sources = (NoiseSource(of_seeds, found.seeds - 1), NoiseSource(of_items, _freedom(tuple(sizes))))
    return replace(
        found,
        error=math.hypot(of_seeds, of_items),
        sources=tuple(source for source in sources if source.error),
        of_items=sources[1],
    )


def _minus(first: Sequence[float], second: Sequence[float]) -> list[float]:
    return [a - b for a, b in zip(first, second, strict=True)]


def _mean_sums(sums: Sums) -> Sequence[float]:
    return sums[0] if len(sums) == 1 else [mean(group) for group in zip(*sums, strict=True)]


def _beyond(error: float, part: float) -> float:
    return math.sqrt(error - part) * math.sqrt(error + part) if error > part else 0.0


def _jackknife(sizes: Sequence[int], sums: Sequence[float]) -> float:
    """Leaving out a group of n items with the sum s moves the mean m of N items by (s - n m) / (N - n)."""
    items = sum(sizes)
    centre = math.fsum(sums) / items
    moves = ((total - size * centre) / (items - size) for size, total in zip(sizes, sums, strict=True))
    return math.hypot(*moves) * math.sqrt(1 - 1 / len(sizes))


def _coarseness(sizes: Sequence[int], sums: Sequence[float], sides: Sequence[Sums]) -> float:
    """The error that one more item won and one more lost would add, where scores move in steps.

    Without it, three wins and 197 ties would pass for a lead, and 200 ties for a proof of equality.
    """
    scores = (pair for side in sides for seed in side for pair in zip(sizes, seed, strict=True))
    if all(0 <= total <= size and total == int(total) for size, total in scores):
        step = 1.0
    else:
        step = min((abs(total) for total in sums if total), default=0.0) if 0 in sums else 0.0
    return step * math.sqrt(2) / sum(sizes)


@lru_cache(maxsize=64)
def _freedom(sizes: tuple[int, ...]) -> float:
    """Returns Satterthwaite's degrees of freedom, taking items as independent, as Bell and McCaffrey do.

    It is one less than the number of clusters if they are of one size, and falls as a few come to dominate.
    """
    items = sum(sizes)
    # The residual sums of groups of n and m items have the covariance -n m / N, and n more if they are one.
    terms = [(size / (items - size) ** 2, size / items) for size in sizes]
    trace = math.fsum(weight * (1 - share) for weight, share in terms)
    squares = math.fsum(weight**2 * (1 - 2 * share) for weight, share in terms)
    squares += math.fsum(weight * share for weight, share in terms) ** 2
    return max(1.0, trace**2 / squares) if squares > 0 else 1.0
