"""Many runs' curves in one picture, for the browser. It is a PNG, since there may be a million points."""

import io
from collections.abc import Sequence

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import LogFormatter

from ..analysis.bands import Band
from .canvas import house_style, label

# They show on white and on black.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#8c6bd0", "#888888")
# The axes lie between these shares of the picture's width, which the page's script needs for zooming.
LEFT, RIGHT = 0.13, 0.97
_DARK = {
    **dict.fromkeys(("figure.facecolor", "axes.facecolor", "savefig.facecolor"), "#14181d"),
    **dict.fromkeys(("axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), "#a0aab5"),
    "grid.color": "#2a323b",
}


def curves_png(
    bands: Sequence[Band], metric: str, span: tuple[float, float], *, log: bool, dark: bool, narrow: bool
) -> bytes:
    """The vertical axis fits whatever lies within the `span` of steps."""
    colours = [COLOURS[at % len(COLOURS)] for at in range(len(bands))]
    is_crowded = len(bands) > 40
    with house_style(), matplotlib.style.context(_DARK if dark else {}):
        figure = matplotlib.figure.Figure((3.9, 2.9) if narrow else (8.6, 3.3), dpi=210 if narrow else 160)
        axes = figure.add_axes((LEFT, 0.14, RIGHT - LEFT, 0.8), xlabel="step", ylabel=label(metric, 40))
        if log:
            axes.set_yscale("log")
            # The usual labels are mathematical text, which the house style does not set.
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter())
        outlines = [
            np.column_stack([np.append(each.steps, each.steps[::-1]), np.append(each.low, each.high[::-1])])
            for each in bands
        ]
        if any((each.low != each.high).any() for each in bands):
            axes.add_collection(PolyCollection(outlines, facecolors=colours, alpha=0.18), autolim=False)
        lines = [np.column_stack([each.steps, each.mean]) for each in bands]
        width = 0.5 if is_crowded else 1.2
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=width), autolim=False)
        if not is_crowded:
            # A curve of one point has no line.
            ends = np.array([line[-1] for line in lines])
            axes.scatter(ends[:, 0], ends[:, 1], s=9, c=colours, zorder=3)
        axes.set_xlim(*span)
        seen = np.concatenate([_within(each, span) for each in bands])
        if len(seen := seen[seen > 0] if log else seen):
            axes.ignore_existing_data_limits = True
            axes.update_datalim([(span[0], seen.min()), (span[1], seen.max())])
            axes.autoscale(axis="y")
        figure.savefig(saved := io.BytesIO(), format="png", pil_kwargs={"compress_level": 1})
    return saved.getvalue()


def _within(band: Band, span: tuple[float, float]) -> np.ndarray:
    shown = (band.steps >= span[0]) & (band.steps <= span[1])
    edges = np.interp(span, band.steps, band.mean, left=np.nan, right=np.nan)
    return np.concatenate([band.low[shown], band.high[shown], edges[np.isfinite(edges)]])
