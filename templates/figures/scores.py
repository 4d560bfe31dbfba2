"""Raw endpoints: by size where a plan has families, and else cell by cell."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from ...charter.entries.values import describe, identity, spell
from ...charter.plans.plan import network_key
from ..analysis.cells import Summary, by_cell, grouped
from ..analysis.effects import cell_in_words
from ..analysis.items import extent
from ..model import Figure
from ..sheet import Sheet
from .canvas import MAX_PANELS, Canvas, label
from .marks import (
    EDGE_NOTE,
    PLAIN,
    Methods,
    Spot,
    drawn_estimate,
    ending_keys,
    mark_cells,
    mark_endings,
    missing_note,
    score_scale,
    whiskers,
    worst_end,
)
from .scale import Scale, fit, tick

_MAX_ROWS = 40
_MAX_SCALING = 600
# In inches. Names that take less leave room for the scores in a narrow figure.
_NARROW_LEFT = 1.6


def _standing(sheet: Sheet) -> list[Summary]:
    return [summary for own in by_cell(sheet.cells).values() for summary in own if summary.settled]


def _notes(sheet: Sheet, cells: Sequence[Summary], off_scale: bool) -> list[str]:
    bars = any((found := drawn_estimate(summary)) and found.error for summary in cells)
    extents = {extent(summary.estimate) for summary in cells if summary.column and summary.estimate}
    over = "each cell's own items" if len(extents) > 1 else min(extents, default=sheet.seeds)
    return [
        f"Means of {over}; bars are {sheet.confidence} Student intervals, cut at the frame." if bars else "",
        "A cell with a run that diverged or failed has no bar."
        if bars and any(summary.diverged.count or summary.lost for summary in cells)
        else "",
        EDGE_NOTE if off_scale else "",
        missing_note(sheet),
    ]


def scores(sheet: Sheet) -> Figure | None:
    cells = _standing(sheet)
    if not cells:
        return None
    if len(cells) > _MAX_ROWS:
        return _ranked(sheet, cells)
    methods = Methods(sheet)
    names = [label(cell_in_words(summary), 48) for summary in cells]
    left = 0.25 + 0.062 * max(map(len, names))
    legend, height = methods.legend(cells, linestyle="none"), 0.3 + 0.19 * len(cells)
    canvas = Canvas(1, legend, height=height, left=left, is_narrow=left < _NARROW_LEFT)
    axes = canvas.panel("", sheet.score, "")
    found = [drawn for cell in cells if (drawn := drawn_estimate(cell))]
    scale = score_scale(
        sheet,
        cells,
        (estimate.mean + side * (estimate.half_width or 0) for estimate in found for side in (-1, 1)),
    )
    scale.apply(axes.xaxis)
    axes.set_yticks(range(len(cells)), names)
    axes.set_ylim(len(cells) - 0.4, -0.6)
    spots = [
        Spot(summary, scale.place(summary.mean, worst_end(sheet)), row) for row, summary in enumerate(cells)
    ]
    whiskers(axes, methods, spots, scale, across=True)
    mark_cells(axes, methods, spots, markersize=5.5)
    mark_endings(axes, spots)
    notes = _notes(sheet, cells, not all(scale.holds(summary.mean) for summary in cells))
    return canvas.finish(sheet, "scores", f"{sheet.score} of each cell", notes)


def _ranked(sheet: Sheet, cells: list[Summary]) -> Figure:
    """With too many cells to name, the figure shows how their scores are spread."""
    scale = score_scale(sheet, cells)
    placed = sorted(
        ((scale.place(summary.mean, worst_end(sheet)), summary) for summary in cells),
        key=lambda pair: -pair[0] * sheet.task.sign,
    )
    spots = [Spot(summary, rank, score) for rank, (score, summary) in enumerate(placed, 1)]
    canvas = Canvas(1, ending_keys(cells), height=2.2)
    axes = canvas.panel("", "cells, from the best to the worst", sheet.score)
    fit([1, len(cells)]).apply(axes.xaxis)
    scale.apply(axes.yaxis)
    axes.add_line(PLAIN.line([spot.x for spot in spots], [spot.y for spot in spots], marker=""))
    mark_endings(axes, spots)
    notes = _notes(sheet, [], not all(scale.holds(summary.mean) for summary in cells))
    return canvas.finish(sheet, "scores", f"{sheet.score} of {len(cells):,} cells, ranked", notes)


def scaling(sheet: Sheet) -> Figure | None:
    axis, method, cells = sheet.matrix.size_axis, sheet.matrix.method_axis, _standing(sheet)
    if not axis or not 0 < len(cells) <= _MAX_SCALING:
        return None
    if len({identity(summary.cell.axes[axis]) for summary in sheet.cells}) == len(sheet.families):
        return None

    def title(summary: Summary) -> str:
        rest = describe(
            {name: value for name, value in summary.cell.axes.items() if name not in (axis, method)}
        )
        return f"{summary.cell.family} {rest}".strip()

    methods, groups = Methods(sheet), grouped(cells, title)
    canvas = Canvas(len(groups), methods.legend(cells), across=2 if len(groups) in (2, 4) else 3, height=2.1)
    off_scale = False
    for name, own in list(groups.items())[:MAX_PANELS]:
        scale = score_scale(sheet, own)
        off_scale |= not all(scale.holds(summary.mean) for summary in own)
        _draw_sizes(canvas.panel(name, "", sheet.score), sheet, methods, own, axis, scale)
    counted = (
        "Parameter counts stand under the sizes."
        if any(_parameters(sheet, summary) for summary in cells)
        else ""
    )
    notes = [counted, *_notes(sheet, cells, off_scale), methods.note]
    return canvas.finish(sheet, "scaling", f"{sheet.score} by size within each family", notes)


def _draw_sizes(
    axes: Axes, sheet: Sheet, methods: Methods, cells: list[Summary], axis: str, scale: Scale
) -> None:
    sizes = sheet.matrix.plan.families[cells[0].cell.family]
    places = {identity(size): place for place, size in enumerate(sizes)}
    counts = {
        places[identity(summary.cell.axes[axis])]: found
        for summary in cells
        if (found := _parameters(sheet, summary))
    }
    names = [label(spell(size), max(4, 42 // len(sizes))) for size in sizes]
    axes.set_xticks(range(len(sizes)), [f"{name}\n{counts.get(at, '')}" for at, name in enumerate(names)])
    axes.set_xlim(-0.35, len(sizes) - 0.65)
    scale.apply(axes.yaxis)
    # Where a whole grid is run, each of its points has a line. A selected point may differ between sizes.
    gridded = len({summary.cell.position for summary in cells}) < len(cells)
    method = sheet.matrix.method_axis
    series = grouped(
        cells,
        lambda summary: (
            identity(summary.cell.axes[method]),
            describe(summary.point or {}) if gridded else "",
        ),
    )
    spots = []
    for number, own in enumerate(series.values()):
        # Side by side, so that equal scores and their bars do not hide each other.
        shift = (number - (len(series) - 1) / 2) * min(0.04, 0.4 / len(series))
        line = [
            Spot(
                summary,
                places[identity(summary.cell.axes[axis])] + shift,
                scale.place(summary.mean, worst_end(sheet)),
            )
            for summary in own
        ]
        line.sort(key=lambda spot: spot.x)
        axes.add_line(methods.look(own[0]).line([spot.x for spot in line], [spot.y for spot in line]))
        spots += line
    whiskers(axes, methods, spots, scale)
    mark_endings(axes, spots)


def _parameters(sheet: Sheet, summary: Summary) -> str:
    pin = sheet.matrix.pins.networks.get(network_key(summary.cell.values(summary.rows[0].run.point)))
    counts = [pin.parameters] if pin else summary.costs("parameters")
    return tick(float(f"{counts[0]:.3g}")) if counts else ""
