"""The cells that may share a table or a figure: one stage, one metric, one data set."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from ..charter.audit.problem import count
from ..charter.entries.payloads import Receipt
from ..charter.plans.matrix import Matrix, Position
from ..charter.plans.plan import Stage
from ..charter.statistics.seeds import ALPHA
from .analysis.cells import Summary, Task
from .analysis.contended import contended_runs
from .analysis.effects import in_words
from .numbers import confidence


@dataclass(frozen=True)
class Sheet:
    matrix: Matrix
    stage: Stage
    task: Task
    cells: list[Summary]
    # The stem of its files' names.
    name: str

    @cached_property
    def families(self) -> list[str]:
        present = {summary.cell.family for summary in self.cells}
        return [family for family in self.matrix.plan.families if family in present]

    @property
    def score(self) -> str:
        return f"{'test' if self.stage.test else 'validation'} {self.task.metric.name}"

    @property
    def confidence(self) -> str:
        """That of its intervals, such as "95%"."""
        boundaries = self.matrix.pins.boundaries.get(self.stage.name)
        return confidence(boundaries.confidence if boundaries else 1 - ALPHA)

    @cached_property
    def seeds(self) -> str:
        """How many its cells have, such as "5 seeds", or "4 to 12 seeds" where some stopped early."""
        least, *_, most = sorted([len(summary.rows) for summary in self.cells] * 2)
        return f"{least:,} to " * (least < most) + count(most, "seed")

    @cached_property
    def subject(self) -> str:
        """How captions begin, so that a table or figure lifted into a paper still says what it is."""
        data = f", {', '.join(self.task.data)}" if self.task.data else ""
        attested = {receipt.attested for receipt in self._receipts}
        trust = "" if all(attested) else " (partly unattested)" if any(attested) else " (unattested)"
        ladder = self.cells[0].cell.ladder
        return f"Stage {self.stage.name}{ladder and f' of ladder {ladder}'}{data}{trust}"

    @cached_property
    def _receipts(self) -> list[Receipt]:
        return [row.receipt.payload for summary in self.cells for row in summary.rows if row.receipt]

    @property
    def about(self) -> str:
        """What a reader must know of the data."""
        pins = self.matrix.pins.data
        return " ".join(
            f"Data {name}: {pins[name].about}" for name in self.task.data if name in pins and pins[name].about
        )

    @cached_property
    def contention(self) -> str:
        """What a reader must know of the wall times."""
        if not (runs := contended_runs(self.cells)):
            return ""
        return (
            f"{runs:,} of {count(len(self._receipts), 'run')} waited for a core, so their wall times are "
            "contended and do not compare the methods."
        )

    def names(self, read: Callable[[Receipt], Iterable[str]]) -> list[str]:
        """Returns the names that `read` finds in any receipt, in order of first appearance."""
        return list({name: None for receipt in self._receipts for name in read(receipt)})

    def beside(self, summary: Summary) -> Position:
        """A cell's place on every axis but the method's. Cells with the same place are matched."""
        method = self.matrix.method_axis
        return tuple(
            at for axis, at in zip(summary.cell.axes, summary.cell.position, strict=True) if axis != method
        )

    def title(self, summary: Summary) -> str:
        """Spells out the position that `beside` gives."""
        return in_words(
            {axis: value for axis, value in summary.cell.axes.items() if axis != self.matrix.method_axis}
        )
