"""One stage of a plan as a table of cells."""

from typing import Literal

import msgspec

from ...charter.entries.values import describe, spell
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Metric
from ...charter.results import Row, RowStatus, results
from ...templates.analysis.cells import Summary, grouped, summaries
from ..study.study import Study

RunState = RowStatus | Literal["running", "partial"]


class RunView(msgspec.Struct, frozen=True, array_like=True):
    point: str
    selected: bool
    seed: int
    state: RunState
    score: float | None
    attempts: int
    seat: str
    # Its receipt, or else its last claim.
    entry: int | None


class CellView(msgspec.Struct, frozen=True, gc=False):
    """A cell. Where it has several grid points, the one selected gives its state and score."""

    state: RunState
    score: float | None
    done: int
    total: int
    metric: Metric
    # The `entry` of each run that has one: receipts before claims, and the selected point's first.
    entries: tuple[int, ...]
    # Unpacked on demand: a plan may have 100,000 runs, and one cell's are shown at a time.
    packed: bytes

    @property
    def runs(self) -> list[RunView]:
        return msgspec.msgpack.decode(self.packed, type=list[RunView])


class MatrixView(msgspec.Struct, frozen=True):
    # The axis whose values are the columns ("" in a plan with one axis), and those that make up the rows.
    across: str
    down: list[str]
    columns: list[str]
    # Each row's values on the `down` axes, and its cells.
    rows: list[tuple[tuple[str, ...], list[CellView]]]


def matrix_view(study: Study, plan: str, stage: str, across: str) -> MatrixView:
    """Methods go down and networks across, unless `across` names another axis."""
    found = study.peek(lambda state: results(state, plan))
    matrix = found.matrix
    across = _across(matrix, across)
    down = [name for name in matrix.plan.axes if name != across]
    places = [at for at, name in enumerate(matrix.plan.axes) if name != across]
    cells = grouped(summaries(found, stage), lambda it: it.cell.position).values()
    rows = list(grouped(cells, lambda own: tuple(own[0].cell.position[at] for at in places)).values())
    at = list(matrix.plan.axes).index(across) if across else None
    placed = [{0 if at is None else own[0].cell.position[at]: own for own in row} for row in rows]
    columns = sorted({place for row in placed for place in row})
    # Where the plan excludes a cell.
    gap = CellView("missing", None, 0, 0, matrix.plan.metric, (), msgspec.msgpack.encode([]))
    return MatrixView(
        across,
        down,
        [spell(matrix.plan.axes[across][place]) if across else "" for place in columns],
        [
            (
                tuple(spell(row[0][0].cell.axes[name]) for name in down),
                [_cell(own[place]) if place in own else gap for place in columns],
            )
            for row, own in zip(rows, placed, strict=True)
        ],
    )


def _across(matrix: Matrix, wanted: str) -> str:
    others = [name for name in matrix.plan.axes if name != matrix.method_axis]
    if others and wanted in matrix.plan.axes:
        return wanted
    return matrix.size_axis or ("network" if "network" in others else next(iter(others), ""))


def _cell(points: list[Summary]) -> CellView:
    points = sorted(points, key=lambda it: not it.selected)
    runs = [_run(it, row) for it in points for row in it.rows]
    deciding = [it for it in points if it.selected] or points
    left = [it.state for it in runs if it.state in ("missing", "running")]
    overall: RunState
    if left:
        overall = "running" if "running" in left else "partial" if len(left) < len(runs) else "missing"
    else:
        overall = next((it.status for it in deciding if it.status != "completed"), "completed")
    return CellView(
        overall,
        deciding[0].mean if len(deciding) == 1 else None,
        len(runs) - len(left),
        len(runs),
        points[0].cell.metric,
        tuple(it.entry for it in sorted(runs, key=lambda it: it.state in left) if it.entry is not None),
        msgspec.msgpack.encode(runs),
    )


def _run(point: Summary, row: Row) -> RunView:
    record = row.record
    entry: int | None
    if row.receipt:
        seat, entry = row.receipt.seat, row.receipt.index
    elif record.spent:
        seat, entry = record.outcomes[-1].seat, record.outcomes[-1].receipt
    else:
        seat, entry = (record.attempts[-1].seat, record.attempts[-1].claim) if record.attempts else ("", None)
    return RunView(
        describe(point.point or {}),
        point.selected,
        row.run.seed,
        "running" if row.status == "missing" and record.live else row.status,
        row.score,
        len(record.attempts),
        seat,
        entry,
    )
