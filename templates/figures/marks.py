"""How methods and endings look. Shape and dash repeat what colour says, for grey print and all eyes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from ...charter.entries.values import identity, spell
from ...charter.statistics.seeds import Estimate
from ..analysis.cells import Summary, grouped
from ..sheet import Sheet
from .scale import Scale, fit

Key = tuple[Line2D, str]
GREY = "#777777"
BAND = "#cfe3f1"
EDGE_NOTE = "A point on the frame has no value on that axis, or one beyond it."


class Look(NamedTuple):
    colour: str
    marker: str
    dashes: tuple[float, ...] = ()

    def line(self, x: Sequence[float] = (), y: Sequence[float] = (), **changes: Any) -> Line2D:
        style: dict[str, Any] = {
            "marker": self.marker,
            "markersize": 4.5,
            "markeredgewidth": 0.8,
            "linewidth": 1.1,
        }
        style |= {
            "color": self.colour,
            "linestyle": (0, self.dashes) if self.dashes else "-",
            "clip_on": False,
        }
        return Line2D(x, y, **style | changes)


# Okabe and Ito's palette without its yellow, which fades on white, and three of Paul Tol's muted colours.
_LOOKS = (
    Look("#222222", "o"),
    Look("#e69f00", "s", (4, 1.5)),
    Look("#56b4e9", "^"),
    Look("#009e73", "v", (1, 1.2)),
    Look("#999933", "<", (5, 1.2, 1, 1.2)),
    Look("#cc79a7", ">"),
    Look("#882255", "p", (2, 2)),
    Look("#0072b2", "P", (4, 1.5)),
    Look("#d55e00", "D"),
    Look("#332288", "h", (1, 1.2)),
)
PLAIN = Look("#0072b2", "o")
# Drawn over a point's own marker.
_ENDINGS = {
    "timeout": (Look("black", "D"), "timed out"),
    "nonfinite": (Look("black", "x"), "diverged"),
    "failed": (Look("black", "s"), "failed"),
}
_ENDING: dict[str, Any] = {"linestyle": "none", "fillstyle": "none", "markersize": 9.5, "zorder": 5}


class Methods:
    """A method looks the same in every figure of a plan."""

    def __init__(self, sheet: Sheet) -> None:
        self._axis = sheet.matrix.method_axis
        self._values = values = sheet.matrix.plan.axes[self._axis]
        self.distinct = len(values) <= len(_LOOKS)
        self._looks = dict(zip(map(identity, values), _LOOKS, strict=False)) if self.distinct else {}
        self.note = (
            "" if self.distinct else f"The {len(values):,} values of {self._axis} are too many to tell apart."
        )

    def look(self, summary: Summary) -> Look:
        return self._looks.get(identity(summary.cell.axes[self._axis]), PLAIN)

    def legend(self, cells: Sequence[Summary], **changes: Any) -> list[Key]:
        """The methods and the endings among these cells."""
        present = {identity(summary.cell.axes[self._axis]) for summary in cells}
        keys = [
            (look.line(**changes), value if isinstance(value, str) else f"{self._axis}={spell(value)}")
            for value, look in zip(self._values, self._looks.values(), strict=False)
            if identity(value) in present
        ]
        return keys + ending_keys(cells)


def ending_keys(cells: Sequence[Summary]) -> list[Key]:
    statuses = {how for summary in cells for how in summary.endings}
    return [(look.line(**_ENDING), word) for status, (look, word) in _ENDINGS.items() if status in statuses]


class Spot(NamedTuple):
    cell: Summary
    x: float
    y: float


def shrinkage(spots: Sequence[Spot]) -> float:
    """Markers are smaller in a crowd."""
    return 0.45 if len(spots) > 300 else 1


def mark_endings(axes: Axes, spots: Sequence[Spot]) -> None:
    """A cell carries the mark of every way in which one of its seeds ended badly."""
    style = _ENDING | {"markersize": _ENDING["markersize"] * shrinkage(spots)}
    for status, (look, _) in _ENDINGS.items():
        if ended := [spot for spot in spots if status in spot.cell.endings]:
            axes.add_line(look.line([spot.x for spot in ended], [spot.y for spot in ended], **style))


def mark_cells(axes: Axes, methods: Methods, spots: Iterable[Spot], **changes: Any) -> None:
    for look, own in grouped(spots, lambda spot: methods.look(spot.cell)).items():
        axes.add_line(
            look.line(
                [spot.x for spot in own], [spot.y for spot in own], linestyle="none", zorder=3, **changes
            )
        )


def drawn_estimate(summary: Summary) -> Estimate | None:
    """Where a run diverged, the interval is not about the mean that is drawn, and only the table gives it."""
    return None if summary.diverged.count else summary.estimate


def whiskers(
    axes: Axes, methods: Methods, spots: Iterable[Spot], scale: Scale, *, across: bool = False
) -> None:
    """Student intervals of the score, which runs up the panel unless `across`."""
    segments, colours = [], []
    for spot in spots:
        if (found := drawn_estimate(spot.cell)) and (half := found.half_width):
            ends = (scale.place(found.mean - half), scale.place(found.mean + half))
            segments.append([(end, spot.y) if across else (spot.x, end) for end in ends])
            colours.append(methods.look(spot.cell).colour)
    axes.add_collection(LineCollection(segments, colors=colours, linewidths=0.7, alpha=0.55), autolim=False)


def score_scale(sheet: Sheet, cells: Sequence[Summary], reach: Iterable[float] = ()) -> Scale:
    """The last finite loss of a diverged run may be any size, and does not get to set the scale."""
    sound = (summary.mean for summary in cells if summary.status != "nonfinite")
    wild = [*(summary.mean for summary in cells if summary.status == "nonfinite"), *reach]
    return fit(sound, wild, log_from=20 if sheet.task.sign < 0 else float("inf"))


def worst_end(sheet: Sheet) -> float:
    return 0.0 if sheet.task.sign > 0 else 1.0


def missing_note(sheet: Sheet) -> str:
    return (
        ""
        if all(summary.settled for summary in sheet.cells)
        else "Cells with runs still missing are not drawn."
    )
