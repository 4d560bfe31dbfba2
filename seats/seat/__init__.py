"""`Seat` is everything that a seat can do in a study. Each module here holds its methods for one job.

A method imports what it alone needs, so that a quick command stays quick.
"""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple, Self

from ...charter.entries.payloads import Charter
from ...charter.entries.rules import LATEST
from ...ledger.disk import disk_errors
from ..home.paths import Home
from ..inputs.parse import PathLike, convert
from ..running.listener import Listener
from .checking import CheckingMethods
from .launching import LaunchingMethods
from .reading import ReadingMethods
from .searching import SearchingMethods
from .stewarding import StewardingMethods


class Seat(ReadingMethods, SearchingMethods, CheckingMethods, StewardingMethods, LaunchingMethods):
    """One seat acts in one study through this. Reading needs no key. Threads may share it.

    With no arguments, the study and the name are found as the command line finds them. Every method raises
    a `SeatError` on failure. As a context manager, it signs a checkpoint on leaving if it has written.
    """

    @classmethod
    def init(
        cls,
        folder: PathLike,
        name: str,
        *,
        remote: str | None = None,
        order: Literal["local", "remote"] | None = None,
        title: str = "",
        home: PathLike | None = None,
    ) -> Self:
        """Found a study in which `name` holds every role. With a remote, that remote orders its entries."""
        from ..study.create import found
        from ..writing.mirror import mirror

        path, own = Path(folder).expanduser().resolve(), Home(home)
        charter = convert(
            {"rules": LATEST.version, "order": order or ("remote" if remote else "local"), "title": title},
            Charter,
        )
        with disk_errors():
            found(own, path, name, charter, remote)
            if not Path(own.default().study or path / "nothing").exists():
                own.set_default(path, name)
        seat = cls(path, name, home=home)
        mirror(seat.writer, lambda: seat.ask(lambda state: (state.head, state.tip)))
        return seat

    @classmethod
    def clone(
        cls, url: str, folder: PathLike, name: str | None = None, *, home: PathLike | None = None
    ) -> Self:
        """Clone a study and verify it. The clone then follows its remote."""
        from ..study.create import clone

        path = Path(folder).expanduser().resolve()
        with disk_errors():
            clone(url, path)
        seat = cls(path, name, home=home)
        seat.use(default=not seat.home.default().study)
        seat.pull()
        return seat

    @property
    def address(self) -> SeatAddress:
        return SeatAddress(str(self.folder), self.writer.name, self.home.folder)


class SeatAddress(NamedTuple):
    """What it takes to open the same seat again, in another thread or process."""

    study: str
    name: str
    home: Path

    def open(self, listener: Listener) -> Seat:
        return Seat(self.study, self.name, home=self.home, listener=listener)
