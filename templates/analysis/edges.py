"""Selected values at the edge of their grid, beyond which a better one may lie."""

from typing import Literal

import msgspec

from ...charter.entries.values import Values, describe
from ...charter.results import Results

_MAX_NAMED = 3


class Edge(msgspec.Struct, frozen=True):
    setting: str
    value: float
    side: Literal["lowest", "highest"]
    # The axes of each cell that selected it.
    cells: list[Values]

    @property
    def sentence(self) -> str:
        named = "; ".join(map(describe, self.cells[:_MAX_NAMED]))
        more = f" and {len(self.cells) - _MAX_NAMED:,} more" if self.cells[_MAX_NAMED:] else ""
        return (
            f"The selected {describe({self.setting: self.value})} is at the edge of its grid "
            f"(the {self.side} value) for {named}{more}, so a better one may lie beyond."
        )


def grid_edges(results: Results, family: str = "") -> list[Edge]:
    """Finds the edges of the selections in force, or of one family's. A setting needs two numbers for one."""
    matrix, found = results.matrix, dict[tuple[str, float, str], Edge]()
    for position, point in sorted(results.picks().items()):
        cell = matrix.cell(position)
        for name, value in cell.point(point).items() if family in ("", cell.family) else ():
            tried = [
                option
                for option in cell.grid[name]
                if isinstance(option, int | float) and not isinstance(option, bool)
            ]
            if isinstance(value, bool) or not isinstance(value, int | float):
                continue
            if len(tried) > 1 and value in (min(tried), max(tried)):
                edge = Edge(name, value, "lowest" if value == min(tried) else "highest", [])
                found.setdefault((name, value, edge.side), edge).cells.append(cell.axes)
    return list(found.values())
