"""A phase's rows, where the plan's `items` says that they are."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ...charter import InputError
from ...charter.plan import Items
from ..errors import OutputError
from ..reading.formats import Row
from ..reading.items import Answered, RowsError, answered, item_rows


class UnusableRows(OutputError):
    """No `read` can mend this, so the advice for it differs."""


class _Stale(NamedTuple):
    changed_at: int
    size: int
    digest: bytes
    rows: int


class ItemReader:
    """`files` gives those that `items.from` names just now. For a test step, make it before the step runs."""

    def __init__(self, plan: Items, files: Callable[[], list[Path]], *, is_test: bool) -> None:
        self._plan, self._files = plan, files
        # Rows that training wrote are still there at the test step, and must not pass for the test's.
        self._stale: dict[Path, _Stale] = {}
        for file in files() if is_test else ():
            status, rows = file.stat(), 0
            with suppress(InputError):
                rows = sum(1 for _ in item_rows(file, plan, cut_off=True))
            self._stale[file] = _Stale(
                status.st_mtime_ns, status.st_size, _digest(file, status.st_size), rows
            )

    def read(self, wanted: Sequence[str], *, cut_off: bool, is_due: bool) -> Answered | None:
        try:
            found = answered(self.rows(cut_off=cut_off), self._plan, wanted)
        except InputError as error:
            if cut_off:
                return None
            problem, hint = (error.problem, error.hint) if isinstance(error, RowsError) else (str(error), "")
            raise UnusableRows(f"the rows at `items.from` cannot be used: {problem}", hint) from None
        if found is None and is_due and not cut_off:
            raise UnusableRows("the command wrote no rows at `items.from`", self._plan.source)
        return found

    def rows(self, *, cut_off: bool) -> Iterator[Row]:
        return (row for file in self._files() for row in self._fresh(file, cut_off))

    def _fresh(self, file: Path, cut_off: bool) -> Iterator[Row]:
        rows, status = item_rows(file, self._plan, cut_off=cut_off), file.stat()
        if (before := self._stale.get(file)) is None:
            return rows
        if status.st_mtime_ns == before.changed_at and status.st_size == before.size:
            return iter(())
        is_appended = status.st_size > before.size and _digest(file, before.size) == before.digest
        return islice(rows, before.rows if is_appended else 0, None)


def _digest(file: Path, size: int) -> bytes:
    with file.open("rb") as start:
        return hashlib.sha256(start.read(size)).digest()
