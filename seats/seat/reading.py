"""The methods of `Seat` that read a study. They sign nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ...ledger.disk import disk_errors
from ...ledger.entry import Entry
from ...ledger.errors import Unavailable
from ..inputs.parse import PathLike, kind_named
from ..study.snapshot import Reference
from .base import SeatBase

if TYPE_CHECKING:
    from ...charter.results import Results
    from ..views.files import Unpacked
    from ..views.inbox import Inbox
    from ..views.live import Tail
    from ..views.overview import StudyOverview
    from ..views.status import Status
    from ..views.waiting import Waited
    from .screen_views import ScreenViews


class ReadingMethods(SeatBase):
    def status(self, plan: str | None = None) -> Status:
        from ..views.status import status

        return self._current().read(lambda state: status(self.study, state, plan))

    def overview(self) -> StudyOverview:
        """Sum the study up as it stands here, without fetching. Damage is reported, and not raised."""
        from ..views.overview import overview

        return overview(self.writer)

    @property
    def views(self) -> ScreenViews:
        from .screen_views import ScreenViews

        return ScreenViews(self.study)

    def inbox(self) -> Inbox:
        from ..views.inbox import inbox

        self._current()
        name, outbox = self.name, self.writer.outbox
        return self.ask(lambda state: inbox(self.study, state, name, outbox))

    def wait(self, plan: str | None = None, *, timeout: float | None = None) -> Waited:
        """Block until this seat has something to do; or with `plan`, until that is done or stuck."""
        from ..views.waiting import Waiting

        def fetch() -> None:
            # A remote that is away is simply waited for.
            with suppress(Unavailable):
                self.pull()

        self._current()
        waiting = Waiting(self.writer if plan else self._signing(), fetch, self.listener.is_cancelled)
        return waiting.for_plan(plan, timeout) if plan else waiting.for_work(timeout)

    def tail(self, target: Reference, *, lines: int = 40) -> Tail:
        """Give the numbers, curve and last `lines` of output of a plan's latest attempt, or an entry's."""
        from ..views.live import find_attempt, tail

        return self._current().read(
            lambda state: tail(self.study, state, find_attempt(state, target), lines=lines)
        )

    def follow(self, target: Reference, *, lines: int = 40) -> Iterator[Tail]:
        """Yield what `tail` gives, and then each change, until the attempt ends."""
        from ..views.live import follow

        return follow(self._current, target, lines)

    def log(
        self,
        *,
        kind: str | None = None,
        seat: str | None = None,
        since: int = 0,
        last: int | None = None,
        words: str = "",
    ) -> Iterator[Entry]:
        """Yield entries from index `since` on, oldest first. With `words`, each must hold them all."""
        from ..views.log import entries

        return entries(self._current(), kind and kind_named(kind), seat, since, last, words)

    def show(self, reference: Reference) -> dict[str, Any]:
        """Give an entry's body with its `id`, and the `run` that it is about or the rule that it `broke`.

        A search's candidate also has its `diff` and, under `candidate`, its outcome and runs.
        """
        from ..views.log import entry_or_plan, shown

        return self._current().read(lambda state: shown(self.study, state, entry_or_plan(state, reference)))

    @disk_errors()
    def get(self, receipt: Reference, folder: PathLike | None = None) -> Unpacked:
        """Unpack a receipt's files and log, or a candidate's tree, into a new folder. Digests are checked."""
        from ..views.files import unpack

        return unpack(
            self._current(), receipt, None if folder is None else Path(folder), self.listener.notice
        )

    def results(self, plan: str) -> Results:
        """List every registered run of a plan, with its receipt."""
        from ...charter.results import results

        return self._current().read(lambda state: results(state, plan))

    def export(
        self, plan: str | None = None, *, what: Literal["runs", "curves", "items", "groups"] = "runs"
    ) -> list[dict[str, Any]]:
        """Give flat rows with the same keys, which `pandas.DataFrame` takes, for one plan or for all."""
        return list(self.export_rows(plan, what=what))

    def export_rows(
        self, plan: str | None = None, *, what: Literal["runs", "curves", "items", "groups"] = "runs"
    ) -> Iterator[dict[str, Any]]:
        """Yield the rows of `export` one by one, for when there are millions."""
        from ..views.export import export

        return export(self._current(), plan, what, self.listener.notice)
