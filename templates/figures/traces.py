"""Lines within a run: learning curves, and alignment by depth. Matched cells share a panel."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from ...charter.state.selection import finite
from ...charter.statistics.seeds import mean
from ..analysis.bands import BAND_NOTE, Points, band, points_of
from ..analysis.cells import Summary, by_cell, grouped
from ..analysis.curves import curve, read_columns
from ..model import Figure
from ..sheet import Sheet
from .canvas import MAX_PANELS, Canvas
from .marks import Methods, Spot, mark_endings
from .scale import fit

_MAX_LINES, _MAX_SEEDS, _MAX_VERTICES = 30, 30, 150
_LOSS = "train_loss"


class _Trace(NamedTuple):
    cell: Summary
    points: list[tuple[float, float]]
    # Where the line is a mean over seeds, this holds the least and the greatest value at each point.
    spans: Sequence[tuple[float, float]] = ()


def _stored(summary: Summary) -> list[str]:
    """A file that is not mirrored is on one machine only, and documents are the same on all."""
    receipts = (row.receipt.payload for row in summary.rows if row.receipt)
    stored = (receipt.artifacts.get("curve") for receipt in receipts)
    return [artifact.digest for artifact in stored if artifact and artifact.mirrored]


def curves(sheet: Sheet, read: Callable[[str], bytes | None]) -> Figure | None:
    """The plan's metric where it was followed during training, and else the training loss."""
    cells = [summary for own in by_cell(sheet.cells).values() for summary in own if _stored(summary)]
    groups = list(grouped(cells, sheet.beside).values())
    wanted = [(cell, _stored(cell)[:_MAX_SEEDS]) for own in groups[:MAX_PANELS] for cell in own[:_MAX_LINES]]
    metric = sheet.task.metric.name
    found = [
        (cell, list(filter(None, (_followed(read(name), metric) for name in own)))) for cell, own in wanted
    ]
    stored, drawn = sum(map(len, map(_stored, cells))), sum(len(own) for _, own in wanted)
    notes = [f"Lines are means over seeds, and bands ranges. {BAND_NOTE}"] * (len(sheet.stage.seeds) > 1)
    if drawn < stored:
        notes.append(f"Only {drawn:,} of {stored:,} curves are drawn.")
    if lacking := drawn - sum(len(runs) for _, runs in found):
        notes.append(f"Curves absent or unreadable: {lacking:,}.")
    for name, title, least in (
        (metric, f"validation {metric}", 3),
        (_LOSS, "training loss", 2),
        (metric, f"validation {metric}", 2),
    ):
        if any(run[name].shape[1] >= least for _, runs in found for run in runs):
            if name != metric:
                notes.append("Each method reports its own loss, so their heights need not be comparable.")
            traces = [
                _mean_curve(cell, [run[name] for run in runs if run[name].size]) for cell, runs in found
            ]
            return _draw(
                sheet, "curves", traces, "step", title, notes, loss=name != metric or sheet.task.sign < 0
            )
    return None


def _followed(content: bytes | None, metric: str) -> dict[str, Points] | None:
    if not (columns := read_columns(content)):
        return None
    return {name: points_of(columns.get("step", []), columns.get(name, [])) for name in (metric, _LOSS)}


def _mean_curve(cell: Summary, runs: list[Points]) -> _Trace:
    if not runs:
        return _Trace(cell, [])
    steps, means, lows, highs = (part.tolist() for part in band(runs, _MAX_VERTICES))
    return _Trace(cell, [*zip(steps, means, strict=True)], [*zip(lows, highs, strict=True)] * bool(runs[1:]))


def alignment(sheet: Sheet) -> Figure | None:
    traces = [_over_seeds(summary) for own in by_cell(sheet.cells).values() for summary in own]
    notes = ["The cosine is between a rule's update and the true gradient; 1 is backpropagation's direction."]
    if (seeds := len(sheet.stage.seeds)) > 1:
        notes.insert(
            0, f"Lines are means, and bands ranges, over those of the {seeds} seeds that have a value."
        )
    return _draw(sheet, "alignment", traces, "synapse, from the input", "alignment", notes, cosine=True)


def _over_seeds(summary: Summary) -> _Trace:
    """Gives each synapse's mean alignment and its range. A run that diverged reports none."""
    runs = (row.receipt.payload.alignment for row in summary.rows if row.receipt)
    cosines = [
        [cosine for cosine in map(finite, synapse) if cosine is not None] for synapse in zip_longest(*runs)
    ]
    points = curve(range(1, len(cosines) + 1), [mean(own) if own else None for own in cosines])
    drawn = (cosines[int(synapse) - 1] for synapse, _ in points)
    return _Trace(summary, points, [(min(own), max(own)) for own in drawn] if len(summary.rows) > 1 else ())


def _draw(
    sheet: Sheet,
    kind: str,
    traces: list[_Trace],
    across: str,
    up: str,
    notes: list[str],
    *,
    loss: bool = False,
    cosine: bool = False,
) -> Figure | None:
    groups = list(
        grouped((trace for trace in traces if trace.points), lambda trace: sheet.beside(trace.cell)).values()
    )
    if not groups:
        return None
    methods = Methods(sheet)
    if any(len(own) > _MAX_LINES for own in groups):
        notes.append(f"Only the first {_MAX_LINES} lines of a panel are drawn.")
    groups = [own[:_MAX_LINES] for own in groups]
    legend = methods.legend([trace.cell for own in groups[:MAX_PANELS] for trace in own])
    canvas = Canvas(len(groups), legend, across=2 if len(groups) in (2, 4) else 3)
    for own in groups[:MAX_PANELS]:
        axes = canvas.panel(sheet.title(own[0].cell), across, up)
        x = fit(point[0] for trace in own for point in trace.points)
        sound, wild = (
            [
                point[1]
                for trace in own
                if bool(trace.cell.diverged.count) == diverged
                for point in trace.points
            ]
            for diverged in (False, True)
        )
        bounds = (bound for trace in own for span in trace.spans for bound in span)
        y = (
            fit([0, 1, *sound, *bounds], wild)
            if cosine
            else fit(sound, [*wild, *bounds], log_from=20 if loss else math.inf)
        )
        x.apply(axes.xaxis)
        y.apply(axes.yaxis)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        ends = []
        for number, trace in enumerate(own):
            xs, ys = [x.place(a) for a, _ in trace.points], [y.place(b) for _, b in trace.points]
            # Staggered, so that lines which coincide still show each one's marker.
            stride = math.ceil(len(xs) / 7)
            line = methods.look(trace.cell).line(
                xs, ys, markersize=3, markevery=(number % stride, stride), linewidth=0.9
            )
            axes.add_line(line)
            if trace.spans:
                lows, highs = ([y.place(bound) for bound in side] for side in zip(*trace.spans, strict=True))
                outline = list(zip(xs + xs[::-1], lows + highs[::-1], strict=True))
                axes.add_artist(Polygon(outline, facecolor=line.get_color(), alpha=0.15, linewidth=0))
            ends.append(Spot(trace.cell, xs[-1], ys[-1]))
        mark_endings(axes, ends)
    return canvas.finish(sheet, kind, f"{up} by {across.split(',')[0]}", [*notes, methods.note])
