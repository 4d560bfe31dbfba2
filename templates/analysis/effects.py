"""How far one cell is ahead of another, as a number and in a sentence."""

from collections.abc import Sequence

import msgspec

from ...charter.entries.values import Values, describe, identity
from ...charter.statistics.seeds import Estimate
from ..numbers import confidence, number
from .cells import Summary
from .items import extent


class EffectSize(msgspec.Struct, frozen=True):
    own: Summary
    # None where `own` is compared with a number.
    rival: Summary | None
    # Signed so that more is better for `own`.
    gain: Estimate
    # What the prediction needs the gain to exceed. It is negative where `own` need only keep up.
    bound: float
    # As `names` gives them.
    called: tuple[str, str, str]
    # The rival was shown to cost more, so the gain does not decide.
    is_cheaper: bool = False

    @property
    def sentence(self) -> str:
        """It reads "fa trails bp by 0.0500 in accuracy for cnn2 (95% interval 0.0300 to 0.0700, 5 seeds)"."""
        own, rival, where = self.called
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
        f"{confidence(gain.confidence)} interval {number(gain.mean - half)} to {number(gain.mean + half)}"
        if half
        else ""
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


def names(own: Summary, rival: Summary | float, across: Sequence[str] = ()) -> tuple[str, str, str]:
    """What tells a cell from another or from a number, and then what they share, as in " for cnn2"."""
    shared = {
        axis: value
        for axis, value in own.cell.axes.items()
        if isinstance(rival, Summary)
        and identity(value) == identity(rival.cell.axes[axis])
        and axis not in across
    }

    def name(summary: Summary) -> str:
        axes = summary.cell.axes.items()
        apart = in_words({axis: value for axis, value in axes if axis not in shared and axis not in across})
        return (
            f"{apart} {describe(summary.point or {}) if summary.has_siblings else ''}".strip()
            or summary.label
        )

    where = f" for {in_words(shared)}" * bool(shared) + f" on average over {' and '.join(across)}" * bool(
        across
    )
    return name(own), name(rival) if isinstance(rival, Summary) else f"{rival:g}", where
