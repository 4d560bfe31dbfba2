"""The noise near a search's champion, from the spreads of the latest candidates that were repeated.

Every seat must reach the same decisions, so this uses only arithmetic that IEEE 754 defines exactly.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .records import Answers, CandidateRecord, Spread

# Noise is taken to be in proportion to the score unless its variance would exceed this share of the score's
# square, or a constant noise has a deviance that is lower by this much.
_LARGEST_SHARE, _BETTER_FIT = 0.25, 2.0


def mean(values: Collection[float]) -> float:
    # Dividing first keeps the sum finite, and equal values must give that very value.
    return min(values) if len(set(values)) == 1 else math.fsum(value / len(values) for value in values)


def spread_of(candidate: CandidateRecord) -> Spread:
    if not (merits := candidate.merits):
        return Spread(candidate.index, 0.0, 0.0, 0)
    level = mean(merits)
    squares = math.fsum((merit - level) * (merit - level) for merit in merits)
    return Spread(candidate.index, level, squares, len(merits) - 1)


def variance_at(level: float, spreads: Sequence[Spread]) -> float:
    """Pools the spreads in proportion to their scores, or as they are if that fits them better.

    One of nil is left out, since an exact score says nothing of the noise in the others.
    """
    if not (varied := [spread for spread in spreads if spread.squares]):
        return 0.0
    freedom = sum(spread.freedom for spread in varied)
    constant = math.fsum(spread.squares for spread in varied) / freedom
    if not all(spread.level * level > 0 < spread.level * spread.level for spread in varied):
        return constant
    shares = (min(spread.squares / (spread.level * spread.level), 1e100) for spread in varied)
    if (share := math.fsum(shares) / freedom) > _LARGEST_SHARE:
        return constant
    # For normal noise, a fit's deviance is the sum of the logarithms of the variances that it gives.
    deviance = math.fsum(spread.freedom * _log(share * spread.level * spread.level) for spread in varied)
    return share * level * level if deviance < freedom * _log(constant) + _BETTER_FIT else constant


def quietness(own: Spread, variance: float) -> float:
    """The deviance by which runs are too alike to have this variance. It is 0 if they vary more."""
    if not 0 < own.squares < own.freedom * variance:
        return 0.0
    ratio = own.squares / (own.freedom * variance)
    return own.freedom * (ratio - 1 - _log(ratio))


def _log(value: float) -> float:
    """To five digits. The last bit of `math.log` depends on the machine's C library."""
    fraction, exponent = math.frexp(max(value, 5e-324))
    z = (fraction - 1) / (fraction + 1)
    square = z * z
    return exponent * 0.6931471805599453 + 2 * z * (1 + square * (1 / 3 + square * (1 / 5 + square / 7)))


class ItemLead(NamedTuple):
    lead: float
    # The standard error across items: the jackknife's, leaving out one group at a time.
    error: float


def item_lead(ours: Sequence[Answers], theirs: Sequence[Answers]) -> ItemLead | None:
    """Pairs the mean runs of two candidates by item. Returns None unless all answered the same items."""
    if not (ours and theirs) or len({(run.digest, *run.sizes) for run in (*ours, *theirs)}) > 1:
        return None
    sizes, items = ours[0].sizes, sum(ours[0].sizes)
    own, other = (map(mean, zip(*(run.sums for run in side), strict=True)) for side in (ours, theirs))
    gains = [first - second for first, second in zip(own, other, strict=True)]
    lead = math.fsum(gains) / items
    if len(sizes) == 1:
        return ItemLead(lead, 0.0)
    moves = [(gain - size * lead) / (items - size) for size, gain in zip(sizes, gains, strict=True)]
    return ItemLead(lead, math.sqrt(math.fsum(move * move for move in moves) * (1 - 1 / len(sizes))))
