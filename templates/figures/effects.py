"""The differences that decide a plan's predictions, each with its interval and what it had to exceed."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from ..analysis.cells import grouped
from ..analysis.effects import EffectSize
from ..analysis.predictions import Judgement
from ..model import Figure
from ..numbers import confidence
from .canvas import Canvas, house_style, label
from .marks import GREY, Look
from .scale import fit

MAX_ROWS = 9
HOLDS, FAILS = Look("#009e73", "D"), Look("#d55e00", "o")
_LOOKS = {True: (HOLDS, "established"), False: (FAILS, "not established")}
_BOUND = Look("black", "|")


class _EffectRow(NamedTuple):
    prediction: int
    holds: bool
    effect: EffectSize


def effects_figure(judged: Sequence[Judgement]) -> Figure | None:
    """Draws the predictions' effects, with a panel for each metric."""
    rows = [
        _EffectRow(number, bool(part.holds), part.effect)
        for number, judgement in enumerate(judged, 1)
        for part in judgement.parts
        if part.effect and not judgement.late
    ]
    deciding = [judgement.deciding.effect for judgement in judged if judgement.deciding]
    if not rows:
        return None
    # A cut keeps those that the verdicts quote, and then those that fail.
    kept = sorted(rows, key=lambda row: (not any(row.effect is each for each in deciding), row.holds))[
        :MAX_ROWS
    ]
    kept = [row for row in rows if any(row is each for each in kept)]
    by_metric = grouped(kept, lambda row: row.effect.own.task.metric.name)
    with house_style():
        bars = sum(bool(row.effect.gain.half_width) for row in kept)
        legend = [
            (look.line(linestyle="-" if bars else "none"), word)
            for holds, (look, word) in _LOOKS.items()
            if holds in {row.holds for row in kept}
        ]
        legend.append((_BOUND.line(linestyle="none", markersize=8, markeredgewidth=1.4), "lead needed"))
        heights = [0.1 + 0.38 * len(own) for own in by_metric.values()]
        canvas = Canvas(len(heights), legend, across=1, height=heights, left=0.18, is_narrow=True)
        for metric, own in by_metric.items():
            _draw(canvas.panel("", f"lead in {metric}; to the right is better", ""), own, len(judged) > 1)
        caption = "How far the first of each pair is ahead"
        gains = [row.effect.gain for row in kept]
        levels = " or ".join({confidence(gain.confidence): None for gain in gains})
        caption += f", with its {levels} interval." if bars else "."
        if bars and any(gain.allowance for gain in gains):
            caption += " An interval of a sequential stage allows for its stopping."
        if bars < len(kept):
            caption += " A point with no bar has one seed, or seeds that do not differ, and so no interval."
        if len(kept) < len(rows):
            caption += (
                f" {len(kept)} of {len(rows):,} comparisons are drawn; the plan's details list the rest."
            )
        return canvas.figure("effects", "the leads that decide the predictions", caption)


def _draw(axes: Axes, rows: list[_EffectRow], is_numbered: bool) -> None:
    gains = [row.effect.gain for row in rows]
    ends = [gain.mean + side * (gain.half_width or 0) for gain in gains for side in (-1, 1)]
    scale = fit([0, *ends, *(row.effect.bound for row in rows)])
    scale.apply(axes.xaxis)
    axes.set(yticks=[], ylim=(len(rows) - 0.55, -0.75))
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=GREY, linewidth=0.7)
    for at, (number, holds, effect) in enumerate(rows):
        look, gain, half = _LOOKS[holds][0], effect.gain.mean, effect.gain.half_width or 0
        axes.add_line(look.line([scale.place(gain + side * half) for side in (-1, 1)], [at, at], marker=""))
        axes.add_line(look.line([scale.place(gain)], [at]))
        axes.add_line(_BOUND.line([scale.place(effect.bound)], [at], markersize=8, markeredgewidth=1.4))
        own, rival, where = effect.called
        said = (
            f"{number}. " * is_numbered
            + f"{own} against {rival}{where}"
            + ", at less cost" * effect.is_cheaper
        )
        plate = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        # Nearer to its own point than to the one above.
        axes.text(scale.at(0), at - 0.24, label(said, 64), fontsize=7.5, bbox=plate)
