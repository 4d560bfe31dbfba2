"""Score against cost, in panels of points that may be compared."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from ...charter.statistics.seeds import mean
from .cells import Summary, Task, device_model, grouped
from .statistics import frontier, frontier_shares

# Counts that are the same on any hardware. Every other cost is compared within one device model.
_PORTABLE = frozenset(
    (
        "examples",
        "flops",
        "forward_equivalents",
        "inference_macs",
        "inference_passes",
        "local_observations",
        "loss_queries",
        "macs",
        "parameters",
        "relaxation_passes",
        "trained_parameters",
    )
)


class Point(msgspec.Struct, frozen=True):
    summary: Summary
    # The cost of each seed that ran on the panel's device model; empty if any seed reports none.
    costs: list[float]
    on_frontier: bool = False

    @property
    def cost(self) -> float | None:
        """A point with no cost or no score stays listed, and takes no part in the frontier."""
        return mean(self.costs) if self.costs else None

    @property
    def score(self) -> float | None:
        """The mean of all the cell's seeds, wherever they ran."""
        return self.summary.mean


class Panel(msgspec.Struct, frozen=True):
    task: Task
    cost: str
    # None for a cost that does not depend on the hardware; "" if the receipts name no device.
    device: str | None
    # "" where the panel pools all primary families.
    family: str
    points: list[Point]

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.task.label, self.family, self.device)))


def portable(cost: str) -> bool:
    return cost.removeprefix("eval_") in _PORTABLE


def panels(cells: Iterable[Summary], cost: str = "wall_seconds", *, by_family: bool = False) -> list[Panel]:
    """The settled cells of one stage. Metrics, data sets, device models and ladders never share a panel."""
    groups = grouped(
        (summary for summary in cells if summary.settled),
        lambda summary: (summary.task, summary.cell.family if by_family else summary.cell.ladder),
    )
    return [
        Panel(task, cost, device, family, _flagged(points, task.sign))
        for (task, family), members in groups.items()
        for device, points in _by_device(members, cost).items()
    ]


def _by_device(cells: list[Summary], cost: str) -> dict[str | None, list[Point]]:
    points = [Point(summary, summary.costs(cost) or []) for summary in cells]
    if portable(cost):
        return {None: points}
    found: dict[str | None, list[Point]] = {}
    for point in (point for point in points if point.costs):
        runs = zip(point.summary.rows, point.costs, strict=True)
        for model, own in grouped(runs, lambda run: device_model(run[0])).items():
            found.setdefault(model, []).append(Point(point.summary, [spent for _, spent in own]))
    # With no cost there is nothing to keep apart, and a panel of its own would show nothing.
    for point in (point for point in points if not point.costs):
        model = device_model(point.summary.rows[0])
        found.setdefault(model if model in found else next(iter(found), model), []).append(point)
    return found


def _flagged(points: list[Point], sign: int) -> list[Point]:
    known = [
        (at, cost, score * sign)
        for at, point in enumerate(points)
        if (cost := point.cost) is not None and (score := point.score) is not None
    ]
    flags = frontier([entry[1] for entry in known], [entry[2] for entry in known])
    winners = {at for (at, _, _), flag in zip(known, flags, strict=True) if flag}
    return [replace(point, on_frontier=True) if at in winners else point for at, point in enumerate(points)]


def stability(panel: Panel) -> list[float] | None:
    """Returns, for each point, the share of seed resamples that put it on the frontier.

    None with one seed, if cells stopped at different looks, or if a cell ran on several device models.
    """
    known = {
        at: (point.costs, [score * panel.task.sign for score in scores])
        for at, point in enumerate(panel.points)
        if len(point.summary.rows) > 1 and point.costs and (scores := point.summary.scores)
    }
    if len({len(values) for entry in known.values() for values in entry}) != 1:
        return None
    shares = frontier_shares([entry[0] for entry in known.values()], [entry[1] for entry in known.values()])
    found = dict(zip(known, shares, strict=True))
    return [found.get(at, 0.0) for at in range(len(panel.points))]
