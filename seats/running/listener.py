"""How long work tells a front what is going on."""

from ...charter.entries.payloads import Progress
from ...ledger.errors import SeatError


class Cancelled(SeatError):
    """The work ended early because its listener asked it to."""


class Listener:
    """Hears nothing. A front overrides what it wants to show. `lane` numbers the cells running at once."""

    def planned(self, runs: int) -> None:
        """This many runs are to be done."""

    def replanned(self, runs: int) -> None:
        """A sequential stage has stopped some comparison, so this many are now to be done in all."""

    def started(self, lane: int, label: str) -> None: ...

    def advanced(self, lane: int, done: int, total: int) -> None: ...

    def progressed(self, lane: int, metric: str, progress: Progress) -> None:
        """With each `advanced`: the step, the latest value of the plan's metric, and the time left."""

    def ended(self, lane: int, label: str, outcome: str, *, settled: bool) -> None:
        """`settled` is false after an attempt that is to be made again."""

    def selected(self, index: int, family: str, warnings: list[str]) -> None:
        """A selection was signed. There is a warning for each value at the edge of its grid."""
        self.notice("\n".join([f"signed the selection #{index}{family and f' of {family}'}", *warnings]))

    def waiting(self, reason: str) -> None: ...

    def notice(self, text: str) -> None: ...

    def pause(self) -> None:
        """Nothing is to be drawn until the next run starts, since the user is about to be asked something."""

    def is_cancelled(self) -> bool:
        """Asked a few times a second. If true, cells are stopped as by Ctrl-C, and `Cancelled` is raised."""
        return False
