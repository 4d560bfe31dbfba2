"""The chance that a t statistic, looked at again and again, passes a boundary when there is no effect.

The usual recursion takes the variance as known, and with few seeds its boundaries are passed too often. This
one is exact for Student's statistic, up to numerical integration. With no effect the statistics of successive
looks are a Markov chain, so it is enough to carry one function from look to look:

    unstopped(t) = P(no earlier look passed its boundary | the statistic is now t)

Given the statistic of n seeds, their residuals are uniform on a sphere. Scale them to length 1, and let
(r cos θ, r sin θ) be the contrast of the first k seeds with the rest, and the length of those k seeds' own
residuals. Then r² is Beta(k/2, (n - k - 1)/2), θ has a density proportional to sin(θ)^(k - 2), and

    t_k = (t_n √(k / (n (n - 1))) + r cos θ √(1 - k/n)) √(k - 1) / (r sin θ)
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, betaln, ndtr, ndtri, stdtr, stdtrit

Vector = NDArray[np.float64]

# Statistics are placed by their normal scores, so that one grid suits any number of seeds.
_SCORES = np.linspace(-3.0, 7.5, 211)
_TAILS = ndtr(-_SCORES)
_RADII, _ANGLES = np.polynomial.hermite_e.hermegauss(8), np.polynomial.legendre.leggauss(20)
# The density of θ is negligible beyond this many of its standard deviations.
_REACH = 5.0


def normal_score(seeds: int, t: float) -> float:
    """The normal deviate that is as rare as this statistic."""
    return math.copysign(float(ndtri(stdtr(seeds - 1, -abs(t)))), t)


def statistic(seeds: int, score: float) -> float:
    """The inverse of `normal_score`."""
    return math.copysign(float(stdtrit(seeds - 1, ndtr(-abs(score)))), score)


class Passage:
    """One look, after the earlier ones with their boundaries."""

    def __init__(self, seeds: int, before: "tuple[Passage, float] | None" = None) -> None:
        self.seeds = seeds
        self._grid: Vector = -stdtrit(seeds - 1, _TAILS)
        # The chance that an earlier look has passed.
        self.spent = before[0].chance(before[1]) if before else 0.0
        self._unstopped = before[0]._carried(before[1], self) if before else np.ones_like(_SCORES)
        # For each point of the grid, the chance of first getting here and being above it, as a logarithm.
        means = (self._unstopped[1:] + self._unstopped[:-1]) / 2
        masses = np.append(means * -np.diff(_TAILS), self._unstopped[-1] * _TAILS[-1])
        self._above = np.log(np.maximum(np.cumsum(masses[::-1])[::-1], 1e-300))

    def chance(self, t: float) -> float:
        """The chance that an earlier look passes its boundary, or that this one passes `t`."""
        if not self.spent:
            return float(stdtr(self.seeds - 1, -t))
        return min(1.0, self.spent + math.exp(np.interp(normal_score(self.seeds, t), _SCORES, self._above)))

    def boundary(self, chance: float) -> float:
        """The inverse of `chance`."""
        if not self.spent:
            return -float(stdtrit(self.seeds - 1, chance))
        return statistic(self.seeds, float(np.interp(-math.log(chance - self.spent), -self._above, _SCORES)))

    def _carried(self, boundary: float, following: "Passage") -> Vector:
        k, n = self.seeds, following.seeds
        radii, shares = np.ones(1), np.ones(1)
        if n > k + 1:
            radii = np.sqrt(betaincinv(k / 2, (n - k - 1) / 2, ndtr(_RADII[0])))
            shares = _RADII[1] / _RADII[1].sum()
        # Axes: the later statistic, r, and then θ.
        centre = following._grid[:, None] * math.sqrt(k / (n * (n - 1))) / radii
        tilt, slope = math.sqrt(1 - k / n), boundary / math.sqrt(k - 1)
        # This look stayed under its boundary where slope · sin θ - tilt · cos θ > centre, an interval of θ.
        phase, gap = math.atan2(tilt, slope), np.arcsin(np.clip(centre / math.hypot(tilt, slope), -1, 1))
        edge = max(0.0, math.pi / 2 - _REACH / math.sqrt(k))
        low, high = (np.clip(phase + end, edge, math.pi - edge) for end in (gap, math.pi - gap))
        half = (high - low) / 2
        angles = (low + half)[..., None] + half[..., None] * _ANGLES[0]
        sines = np.maximum(np.sin(angles), 1e-12)
        earlier = (centre[..., None] + tilt * np.cos(angles)) * math.sqrt(k - 1) / sines
        density = np.exp((k - 2) * np.log(sines) - betaln((k - 1) / 2, 0.5))
        inner = (np.interp(earlier, self._grid, self._unstopped) * density * _ANGLES[1]).sum(-1) * half
        carried: Vector = (inner * shares).sum(-1)
        return carried


def passages(seeds: Sequence[int], boundaries: Sequence[float]) -> list[Passage]:
    found = [Passage(seeds[0])]
    for number, boundary in zip(seeds[1:], boundaries, strict=False):
        found.append(Passage(number, (found[-1], boundary)))
    return found
