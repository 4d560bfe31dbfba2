"""How far one cell is ahead of another, as a number and in a sentence."""

import msgspec

from ...charter.entries.values import Values, describe, identity
from ..numbers import number
from .cells import Summary
from .items import extent
from .statistics import ALPHA, Estimate


class EffectSize(msgspec.Struct, frozen=True):
    own: Summary
    rival: Summary
    # Signed so that more is better for `own`.
    gain: Estimate
    # What the prediction needs the gain to exceed. It is negative where `own` need only keep up.
    bound: float
    # The rival was shown to cost more, so the gain does not decide.
    is_cheaper: bool = False

    @property
    def sentence(self) -> str:
        """It reads "fa trails bp by 0.0500 in accuracy for cnn2 (95% interval 0.0300 to 0.0700, 5 seeds)"."""
        own, rival, where = names(self.own, self.rival)
        size = -self.gain if self.gain.mean < 0 else self.gain
        how = f"ties with {rival}"
        if size.mean:
            how = f"{'trails' if self.gain.mean < 0 else 'leads'} {rival} by {number(size.mean)}"
        basis = ", ".join(filter(None, [interval(size), extent(size)]))
        return f"{own} {how} in {self.own.task.metric.name}{where} ({basis})"


def interval(gain: Estimate) -> str:
    """Returns an estimate's interval in words, or "" if it has none."""
    half = gain.half_width
    return (
        f"{1 - ALPHA:.0%} interval {number(gain.mean - half)} to {number(gain.mean + half)}" if half else ""
    )


def in_words(values: Values) -> str:
    """A name says what it is, and a number needs its axis."""
    return " ".join(
        value if isinstance(value, str) else describe({axis: value}) for axis, value in values.items()
    )


def cell_in_words(summary: Summary) -> str:
    """Names a cell, with its grid point if the stage has others."""
    point = summary.point if summary.has_siblings or summary.selected else None
    return f"{in_words(summary.cell.axes)} {describe(point or {})}".strip()


def names(own: Summary, rival: Summary) -> tuple[str, str, str]:
    """What tells each of two cells from the other, and then what they share, as in " for cnn2"."""
    shared = {
        axis: value
        for axis, value in own.cell.axes.items()
        if identity(value) == identity(rival.cell.axes[axis])
    }

    def name(summary: Summary) -> str:
        axes = in_words({axis: value for axis, value in summary.cell.axes.items() if axis not in shared})
        return (
            f"{axes} {describe(summary.point or {}) if summary.has_siblings else ''}".strip() or summary.label
        )

    return name(own), name(rival), f" for {in_words(shared)}" if shared else ""
