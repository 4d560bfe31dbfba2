"""How far each of our scores lies from the published figure that it aims at."""

from collections.abc import Sequence

from ..analysis.cells import grouped
from ..analysis.targets import Reproduction
from ..model import Figure
from .canvas import Canvas, house_style, label
from .effects import FAILS, HOLDS, MAX_ROWS
from .marks import BAND, GREY, PLAIN, Key, Look
from .scale import fit

_MAX_LABEL = 24
_LOOKS: dict[str, Look] = {"met": HOLDS, "missed": FAILS}


def targets_figure(found: Sequence[Reproduction]) -> Figure | None:
    """Draws the gaps to the targets, with a panel for each metric. If rows are cut, the misses are kept."""
    judged = [
        reproduction
        for reproduction in found
        if reproduction.gap is not None and reproduction.verdict != "open"
    ]
    kept = sorted(judged, key=lambda reproduction: reproduction.verdict == "met")[:MAX_ROWS]
    kept = [reproduction for reproduction in judged if any(reproduction is each for each in kept)]
    if not kept:
        return None
    by_metric = grouped(kept, lambda reproduction: reproduction.metric)
    with house_style():
        verdicts: set[str] = {reproduction.verdict for reproduction in kept}
        legend: list[Key] = [
            (look.line(linestyle="none"), word) for word, look in _LOOKS.items() if word in verdicts
        ]
        legend.append((PLAIN.line(marker="", color=BAND, linewidth=6), "tolerance"))
        heights = [0.2 + 0.22 * len(own) for own in by_metric.values()]
        left = 0.25 + 0.062 * max(len(label(reproduction.label, _MAX_LABEL)) for reproduction in kept)
        canvas = Canvas(len(heights), legend, across=1, height=heights, left=left, is_narrow=True)
        for metric, own in by_metric.items():
            axes = canvas.panel("", f"our {metric}, less the published one", "")
            tolerances = (side * reproduction.target.tolerance for reproduction in own for side in (-1, 1))
            scale = fit([0, *tolerances, *(reproduction.gap for reproduction in own)])
            scale.apply(axes.xaxis)
            axes.set_yticks(range(len(own)), [label(reproduction.label, _MAX_LABEL) for reproduction in own])
            axes.set_ylim(len(own) - 0.4, -0.6)
            axes.axvline(0, color=GREY, linewidth=0.7)
            for at, reproduction in enumerate(own):
                ends = [scale.place(side * reproduction.target.tolerance) for side in (-1, 1)]
                band = {"marker": "", "color": BAND, "linewidth": 7, "solid_capstyle": "butt", "zorder": 1}
                axes.add_line(PLAIN.line(ends, [at, at], **band))
                axes.add_line(_LOOKS[reproduction.verdict].line([scale.place(reproduction.gap)], [at]))
        caption = "Each of our mean scores, less the published figure. A target is met only within the band."
        if len(kept) < len(judged):
            caption += f" {len(kept)} of {len(judged):,} are drawn; the tables list the rest."
        return canvas.figure("targets", "our scores against the published figures", caption)
