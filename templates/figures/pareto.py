"""Score against cost, with the frontier of each panel."""

import math
import random
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from ...charter.entries.values import identity
from ..analysis.cells import Summary, grouped
from ..analysis.contended import WALL, contended_runs
from ..analysis.pareto import Panel
from ..model import Figure
from ..sections.phrases import listed
from ..sheet import Sheet
from .canvas import MAX_PANELS, Canvas
from .marks import (
    EDGE_NOTE,
    GREY,
    Key,
    Look,
    Methods,
    Spot,
    mark_cells,
    mark_endings,
    missing_note,
    score_scale,
    shrinkage,
    worst_end,
)
from .scale import fit

_MAX_POINTS = 1500
_COSTS = {
    "wall_seconds": "training time (s)",
    "cpu_seconds": "processor time (s)",
    "macs": "training work (MACs)",
    "inference_macs": "MACs to predict one example",
}
_FILLS = ("full", "none", "left", "bottom", "right", "top")
_NEUTRAL = Look(GREY, "o")
_FRONTIER: dict[str, Any] = {"color": "#d6d6d6", "markersize": 10, "linewidth": 2, "zorder": 1.8}


def pareto(sheet: Sheet, fronts: Sequence[Panel], kind: str = "pareto") -> Figure | None:
    # A lone cell has nothing to be set against.
    if not fronts or len(sheet.cells) < 2:
        return None
    methods = Methods(sheet)
    legend = methods.legend([summary for summary in sheet.cells if summary.settled], linestyle="none")
    legend += [(_NEUTRAL.line(**_FRONTIER), "frontier"), *_family_keys(sheet)]
    # With three costs, each row is then one family.
    across = 3 if len({panel.cost for panel in fronts}) == 3 and len(fronts) % 3 == 0 else 2
    canvas = Canvas(len(fronts), legend, across=across, height=2.0 if len(fronts) > 2 else 2.5)
    notes = dict.fromkeys([methods.note, missing_note(sheet)])
    if len(sheet.stage.seeds) > 1:
        notes["Each point is a mean over seeds."] = None
    if any(len(sheet.matrix.plan.families[family]) > 1 for family in sheet.families):
        notes["Within a family, a larger marker is a larger size."] = None
    devices = {panel.device: None for panel in fronts if panel.device is not None}
    if len(devices) == 1 and all(devices):
        notes[f"Measured on {next(iter(devices))}."] = None
    contended = sheet.contention if any(panel.cost == WALL for panel in fronts) else ""
    notes[contended] = None
    for panel in fronts[:MAX_PANELS]:
        scope = panel.family or ("all families" if len(sheet.families) > 1 else "".join(sheet.families))
        if len(devices) > 1 and panel.device is not None:
            scope = ", ".join(filter(None, (scope, panel.device or "unnamed device")))
        cost = _COSTS.get(panel.cost, panel.cost)
        if panel.cost == WALL and contended_runs(point.summary for point in panel.points):
            cost = "contended time (s)"
        axes = canvas.panel(scope, cost, sheet.score)
        notes |= dict.fromkeys(_draw(axes, sheet, methods, panel))
    costs = listed(list({_COSTS.get(panel.cost, panel.cost): None for panel in fronts}))
    return canvas.finish(sheet, kind, f"{sheet.score} against {costs}", list(notes))


def _family_keys(sheet: Sheet) -> list[Key]:
    if len(sheet.families) < 2:
        return []
    pairs = zip(sheet.families, _FILLS, strict=False)
    return [(_NEUTRAL.line(linestyle="none", fillstyle=fill, markersize=6), family) for family, fill in pairs]


def _shape(sheet: Sheet, summary: Summary) -> tuple[str, float]:
    """The fill says the family, and the area the size within it."""
    if not (axis := sheet.matrix.size_axis):
        return "full", 5.0
    sizes = list(map(identity, sheet.matrix.plan.families[summary.cell.family]))
    growth = sizes.index(identity(summary.cell.axes[axis])) / (len(sizes) - 1) if len(sizes) > 1 else 0.5
    return _FILLS[sheet.families.index(summary.cell.family) % len(_FILLS)], 3.8 + 3 * growth


def _draw(axes: Axes, sheet: Sheet, methods: Methods, panel: Panel) -> list[str]:
    """Returns what the caption must say of it."""
    points, notes = panel.points, []
    x = fit((point.cost for point in points), log_from=5)
    y = score_scale(sheet, [point.summary for point in points])
    x.apply(axes.xaxis)
    y.apply(axes.yaxis)
    if not all(x.holds(point.cost) and y.holds(point.score) for point in points):
        notes.append(EDGE_NOTE)
    front = sorted((x.place(point.cost), y.place(point.score)) for point in points if point.on_frontier)
    if front:
        xs, ys = [corner[0] for corner in front], [corner[1] for corner in front]
        line = _FRONTIER | {"drawstyle": "steps-post", "markevery": slice(len(front))}
        axes.add_line(_NEUTRAL.line([*xs, x.at(1)], [*ys, ys[-1]], **line))
    if len(points) > _MAX_POINTS:
        # At random, since every nth point in registered order could be the same method each time.
        stride, draw = math.ceil(len(points) / _MAX_POINTS), random.Random(0).random
        points = [
            point
            for point in points
            if point.on_frontier or point.summary.status != "completed" or draw() < 1 / stride
        ]
        notes.append(f"Of the completed points behind the frontier, about one in {stride} is drawn.")
    spots = [
        Spot(point.summary, x.place(point.cost), y.place(point.score, worst_end(sheet))) for point in points
    ]
    for (fill, size), own in grouped(spots, lambda spot: _shape(sheet, spot.cell)).items():
        mark_cells(axes, methods, own, fillstyle=fill, markersize=size * shrinkage(spots))
    mark_endings(axes, spots)
    if len({(round(x.share(spot.x), 2), round(y.share(spot.y), 2)) for spot in spots}) < len(spots):
        notes.append("Some points lie on top of others; the tables list each.")
    return notes
