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
    """With a panel for each metric. A cut keeps the misses."""
    judged = [it for it in found if it.gap is not None and it.verdict != "open"]
    kept = sorted(judged, key=lambda it: it.verdict == "met")[:MAX_ROWS]
    kept = [it for it in judged if any(it is each for each in kept)]
    if not kept:
        return None
    by_metric = grouped(kept, lambda it: it.metric)
    with house_style():
        verdicts: set[str] = {it.verdict for it in kept}
        legend: list[Key] = [
            (look.line(linestyle="none"), word) for word, look in _LOOKS.items() if word in verdicts
        ]
        legend.append((PLAIN.line(marker="", color=BAND, linewidth=6), "tolerance"))
        heights = [0.2 + 0.22 * len(own) for own in by_metric.values()]
        left = 0.25 + 0.062 * max(len(label(it.label, _MAX_LABEL)) for it in kept)
        canvas = Canvas(len(heights), legend, across=1, height=heights, left=left, is_narrow=True)
        for metric, own in by_metric.items():
            axes = canvas.panel("", f"our {metric}, less the published one", "")
            tolerances = (side * it.target.tolerance for it in own for side in (-1, 1))
            scale = fit([0, *tolerances, *(it.gap for it in own)])
            scale.apply(axes.xaxis)
            axes.set_yticks(range(len(own)), [label(it.label, _MAX_LABEL) for it in own])
            axes.set_ylim(len(own) - 0.4, -0.6)
            axes.axvline(0, color=GREY, linewidth=0.7)
            for at, it in enumerate(own):
                ends = [scale.place(side * it.target.tolerance) for side in (-1, 1)]
                band = {"marker": "", "color": BAND, "linewidth": 7, "solid_capstyle": "butt", "zorder": 1}
                axes.add_line(PLAIN.line(ends, [at, at], **band))
                axes.add_line(_LOOKS[it.verdict].line([scale.place(it.gap)], [at]))
        caption = "Each of our mean scores, less the published figure. A target is met only within the band."
        if len(kept) < len(judged):
            caption += f" {len(kept)} of {len(judged):,} are drawn; the tables list the rest."
        return canvas.figure("targets", "our scores against the published figures", caption)
