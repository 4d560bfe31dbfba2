"""The methods of `Seat` that hand a study on: its documents, its mirror, timestamps and large files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ...ledger.disk import disk_errors
from ...ledger.entry import Entry
from ..inputs.parse import PathLike
from .base import SeatBase

if TYPE_CHECKING:
    from ..store.cleaning import Cleaned
    from ..store.sending import Moved
    from ..views.report import Report
    from ..writing.mirror import Mirrored


class PublishingMethods(SeatBase):
    def report(self, *, check: bool = False) -> Report:
        """Render `documents/`; or with `check`, only say which of them differ from the ledger."""
        from ..views.report import checked, report

        return (
            checked(self.study, self._current, self.listener.notice) if check else report(self._current())[0]
        )

    def paper(self, folder: PathLike, plan: str | None = None) -> list[str]:
        """Write PDF figures, LaTeX tables and methods under `folder`, of one plan or all. Lists them."""
        from ..views.report import paper

        with disk_errors():
            return paper(self._current(), Path(folder).expanduser(), plan)

    @disk_errors()
    def mirror(self, *, with_source: bool = False) -> Mirrored:
        """Render the documents, sign a checkpoint, commit, and push if there is a remote."""
        from ..store.sending import Sender
        from ..study.sources import export_sources
        from ..views.report import report
        from ..writing.mirror import mirror

        if self.may_write():
            self.writer.flush()
        if with_source:
            for missing in export_sources(self._current()):
                self.listener.notice(missing)
        mirrored = mirror(self.writer, lambda: report(self.study)[1:])
        for path in mirrored.too_large:
            self.listener.notice(f"{path} is over the 100 MB that git hosts take, so it was not mirrored")
        if self.may_write():
            # Leaving the block waits until the files that the store lacks are sent. If the store cannot be
            # reached, the user only gets a notice.
            with Sender(self.study, None, self.listener.notice, self.listener.is_cancelled):
                pass
        return mirrored

    def stamp(self, authority: str | None = None) -> Entry:
        """Record an RFC 3161 timestamp of the head, from this URL or else the charter's `timestamps`."""
        from ..writing.stamps import stamp

        self._current()
        entry = stamp(self._signing(), authority)
        # No later round would publish it.
        if self.charter().closed:
            self.mirror()
        return entry

    @disk_errors()
    def send_files(self, plan: str | None = None) -> Moved:
        """Send the weights and data that this machine has, and that the charter's store lacks."""
        from ..store.sending import required_store, send

        return send(self._current(), required_store(self.study), plan)

    @disk_errors()
    def fetch_files(self, plan: str | None = None) -> Moved:
        """Fetch every stored file that receipts name, so that the audit checks it."""
        from ..store.fetching import fetch

        return fetch(self._current(), plan, self.listener.notice)

    @disk_errors()
    def clean(self, *, dry_run: bool = False) -> Cleaned:
        """Remove the folders of runs that are over, and the files that the store gives back whole."""
        from ..store.cleaning import clean

        return clean(self._current(), self.listener.notice, dry_run=dry_run)
