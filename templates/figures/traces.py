"""Lines within a run: learning curves, and alignment by depth. Matched cells share a panel."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator
from msgspec.structs import replace

from ...charter.entries.payloads import Receipt
from ...charter.state.selection import finite
from ...charter.statistics.seeds import mean
from ..analysis.cells import Summary, by_cell, grouped
from ..analysis.curves import curve, read_columns
from ..model import Figure
from ..sheet import Sheet
from .canvas import MAX_PANELS, Canvas
from .marks import Methods, Spot, mark_endings
from .scale import fit

_MAX_LINES = 30


class _Trace(NamedTuple):
    # With its first seed alone, if the line is that seed's.
    cell: Summary
    points: list[tuple[float, float]]
    # Where the line is a mean over seeds, this holds the least and the greatest value at each point.
    spans: Sequence[tuple[float, float]] = ()


def _receipts(sheet: Sheet) -> list[tuple[Summary, Receipt]]:
    """The first registered seed of each cell, which nobody chose for its looks."""
    standing = (summary for own in by_cell(sheet.cells).values() for summary in own)
    return [
        (replace(summary, rows=summary.rows[:1]), first.payload)
        for summary in standing
        if (first := summary.rows[0].receipt)
    ]


def curves(sheet: Sheet, read: Callable[[str], bytes | None]) -> Figure | None:
    """The plan's metric where it was followed during training, and else the training loss."""
    named = [
        (summary, receipt.artifacts["curve"])
        for summary, receipt in _receipts(sheet)
        if "curve" in receipt.artifacts
    ]
    # A file that is not mirrored is on one machine only, and documents are the same on all.
    groups = list(
        grouped((pair for pair in named if pair[1].mirrored), lambda pair: sheet.beside(pair[0])).values()
    )
    wanted = [pair for own in groups[:MAX_PANELS] for pair in own[:_MAX_LINES]]
    columns = [
        (summary, found) for summary, artifact in wanted if (found := read_columns(read(artifact.digest)))
    ]
    seeds = sheet.stage.seeds
    notes = [f"Seed {seeds[0]}, the first registered."] if len(seeds) > 1 else []
    if len(wanted) < len(named):
        notes.append(f"Only {len(wanted):,} of {len(named):,} curves are drawn.")
    if len(columns) < len(wanted):
        notes.append(f"Curves absent or unreadable: {len(wanted) - len(columns):,}.")
    metric = sheet.task.metric.name
    for name, title, least in (
        (metric, f"validation {metric}", 3),
        ("train_loss", "training loss", 2),
        (metric, f"validation {metric}", 2),
    ):
        traces = [
            _Trace(summary, curve(found.get("step", []), found.get(name, []))) for summary, found in columns
        ]
        if any(len(trace.points) >= least for trace in traces):
            if name != metric:
                notes.append("Each method reports its own loss, so their heights need not be comparable.")
            return _draw(
                sheet, "curves", traces, "step", title, notes, loss=name != metric or sheet.task.sign < 0
            )
    return None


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
                if (trace.cell.status == "nonfinite") == diverged
                for point in trace.points
            ]
            for diverged in (False, True)
        )
        bounds = (bound for trace in own for span in trace.spans for bound in span)
        y = (
            fit([0, 1, *sound, *bounds], wild)
            if cosine
            else fit(sound, wild, log_from=20 if loss else math.inf)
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
