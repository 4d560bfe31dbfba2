"""The execution ledger of a plan whose families run apart."""

from collections.abc import Iterator

from ...charter.results import Results
from ...charter.state.execution import LegStatus
from ..model import Column, Line, Section
from .phrases import marked, moment, table


def execution_section(results: Results) -> Iterator[Section]:
    if not results.matrix.plan.apart:
        return

    def line(status: LegStatus) -> Line:
        revision = f", revision {status.revision}" * (status.revision > 1)
        late = ", after results could have been seen" * status.after_results
        return Line(
            [
                status.family + " (ladder)" * status.is_ladder,
                status.stage,
                f"{moment(status.frozen)} in #{status.frozen_in}{revision}{late}",
                f"{status.done:,} of {status.total:,}",
                marked(status.standing) if status.standing == "withdrawn" else status.standing,
                status.detail,
            ]
        )

    cells = sum(not cell.ladder for cell in results.matrix.cells())
    caption = (
        "Each family is frozen, selected and run by itself. "
        f"A stage is complete only when it is so in every family of the {cells:,} primary cells."
    )
    columns = [
        *map(Column, ("Family", "Stage")),
        Column("Frozen", prose=True),
        Column("Runs done", numeric=True),
        Column("State"),
        Column("Detail", prose=True),
    ]
    yield Section("Execution ledger", table(caption, columns, results.execution, line, name="execution"))
