"""Several runs' curves as one: their mean, and the band from the least to the greatest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Two rows: the steps, which rise, and the values. All are finite.
Points = NDArray[np.float64]
BAND_NOTE = "A run that ended early counts only as far as it went."


class Band(NamedTuple):
    steps: Points
    mean: Points
    low: Points
    high: Points


def points_of(steps: Sequence[object], values: Sequence[object]) -> Points:
    size = min(len(steps), len(values))
    both = np.array([steps[:size], values[:size]], np.float64)
    # A sum of larger numbers could overflow.
    both = both[:, (abs(both) < 1e300).all(0)]
    return both[:, np.argsort(both[0], kind="stable")]


def band(curves: Sequence[Points], most_points: int) -> Band:
    """Runs may log at different steps, so each is interpolated, and never beyond its own ends."""
    steps = np.unique(np.concatenate([curve[0] for curve in curves]))
    steps = np.append(steps[: -1 : -(-len(steps) // most_points)], steps[-1])
    values = np.array([np.interp(steps, curve[0], curve[1], left=np.nan, right=np.nan) for curve in curves])
    return Band(steps, np.nanmean(values, 0), np.nanmin(values, 0), np.nanmax(values, 0))


def smoothed(curve: Points, weight: float) -> Points:
    """Give an exponential moving average, corrected for having no past at its start."""
    if not weight:
        return curve
    kernel = weight ** np.arange(size := curve.shape[1])
    return np.array([curve[0], np.convolve(curve[1], kernel)[:size] / np.cumsum(kernel)])
