"""The execution ledger of a plan whose families run apart."""

from collections.abc import Iterator

from ...charter.results import Results
from ...charter.state.execution import LegStatus
from ..model import Column, Line, Section
from .phrases import marked, moment, table


def execution_section(results: Results) -> Iterator[Section]:
    if not results.matrix.plan.apart:
        return

    def line(it: LegStatus) -> Line:
        revision = f", revision {it.revision}" * (it.revision > 1)
        late = ", after results could have been seen" * it.after_results
        return Line(
            [
                it.family + " (ladder)" * it.is_ladder,
                it.stage,
                f"{moment(it.frozen)} in #{it.frozen_in}{revision}{late}",
                f"{it.done:,} of {it.total:,}",
                marked(it.standing) if it.standing == "withdrawn" else it.standing,
                it.detail,
            ]
        )

    cells = sum(not it.ladder for it in results.matrix.cells())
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
