"""The range of an axis. Whatever a receipt holds, every point gets a place inside it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, FixedLocator, FuncFormatter, MaxNLocator, NullLocator

# Matplotlib's arithmetic on limits overflows well before a float does.
_LARGEST = 1e30
_PAD = 0.08
# Made on import, when the user's settings are in force.
_ENGINEERING = EngFormatter(sep="", usetex=False, useMathText=False)


class Scale(NamedTuple):
    # In logarithms, if `log`.
    low: float
    high: float
    log: bool

    def at(self, fraction: float) -> float:
        position = self.low + fraction * (self.high - self.low)
        return 10**position if self.log else position

    def share(self, placed: float) -> float:
        """The inverse of `at`."""
        return ((math.log10(placed) if self.log else placed) - self.low) / (self.high - self.low)

    def holds(self, value: float | None) -> bool:
        return value is not None and self.at(0) <= value <= self.at(1)

    def place(self, value: float | None, absent: float = 0.0) -> float:
        """What is off the scale stands on its edge, and so does what has no value: at the end `absent`."""
        return self.at(absent) if value is None else min(max(value, self.at(0)), self.at(1))

    def apply(self, axis: Axis) -> None:
        if axis is axis.axes.xaxis:
            axis.axes.set(xscale="log" if self.log else "linear", xlim=(self.at(0), self.at(1)))
        else:
            axis.axes.set(yscale="log" if self.log else "linear", ylim=(self.at(0), self.at(1)))
        axis.set_major_locator(
            FixedLocator(self._decades()) if self.log else MaxNLocator(6, steps=[1, 2, 5, 10])
        )
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(tick))

    def _decades(self) -> list[float]:
        span = self.high - self.low
        steps = (1, 2, 5) if span < 2.2 else (1, 3) if span < 3.2 else (1,)
        powers = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil(span / 6))
        return [tick for power in powers for step in steps if self.holds(tick := step * 10.0**power)]


def tick(value: float, position: int | None = None) -> str:
    return _ENGINEERING(value) if abs(value) >= 1e3 else f"{value:g}".replace("-", "−")


def fit(
    sound: Iterable[float | None], wild: Iterable[float | None] = (), *, log_from: float = math.inf
) -> Scale:
    """Spans the `sound` values, and those `wild` ones that would not flatten them.

    It is logarithmic if the largest is more than `log_from` times the smallest.
    """
    values, others = (
        [value for value in given if value is not None and abs(value) < _LARGEST] for given in (sound, wild)
    )
    low, high = min(values or others or [0]), max(values or others or [1])
    reach = max(3 * (high - low), abs(high), abs(low))
    near = [low, high, *(value for value in others if low - reach <= value <= high + reach)]
    low, high = min(near), max(near)
    if log := low > 1 / _LARGEST and high > low * log_from:
        low, high = math.log10(low), math.log10(high)
    pad = max(_PAD * (high - low), 1e-4 * abs(high), 1 / _LARGEST) if high > low else 0.1 * abs(high) or 0.5
    return Scale(low - pad, high + pad, log)
