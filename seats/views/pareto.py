"""One stage's scores against a cost, and how the stage's predictions stand."""

import msgspec

from ...charter.entries.values import spell
from ...charter.results import RowStatus, results
from ...templates.analysis import Panel, panels, summaries
from ..study.study import Study
from .predictions import PredictionView, predictions_view


class PointView(msgspec.Struct, frozen=True, gc=False):
    label: str
    status: RowStatus
    cost: float | None
    score: float | None
    on_frontier: bool
    receipts: tuple[int, ...]


class PanelView(msgspec.Struct, frozen=True):
    """Points that may be compared: the frontier first, and each group from the cheapest up."""

    label: str
    goal: str
    points: list[PointView]


class ParetoView(msgspec.Struct, frozen=True):
    # The cost that was used, among those that the stage's receipts report.
    cost: str
    costs: list[str]
    panels: list[PanelView]
    predictions: list[PredictionView]


def pareto_view(study: Study, plan: str, stage: str, cost: str) -> ParetoView:
    found = study.peek(lambda state: results(state, plan))
    cells = summaries(found, stage)
    costs = sorted(
        {name for it in cells for row in it.rows if row.receipt for name in row.receipt.payload.costs}
    )
    cost = next((name for name in (cost, "wall_seconds", *costs) if name in costs), "")
    return ParetoView(
        cost,
        costs,
        [_panel_view(panel) for panel in panels(cells, cost)],
        [it for it in predictions_view(found) if it.stage == stage],
    )


def _panel_view(panel: Panel) -> PanelView:
    points = [
        PointView(
            " ".join(map(spell, (it.summary.cell.axes | (it.summary.point or {})).values())),
            it.summary.status,
            it.cost,
            it.score,
            it.on_frontier,
            tuple(row.receipt.index for row in it.summary.rows if row.receipt),
        )
        for it in panel.points
    ]
    points.sort(key=lambda it: (not it.on_frontier, it.cost is None, it.cost or 0))
    return PanelView(panel.label, panel.task.metric.goal, points)
