"""A study on disk as this user sees it: verified up to its end, and held against the heads seen before."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from ...ledger.disk import disk_errors
from ...ledger.errors import IntegrityError, Unavailable
from ...ledger.store import Store, segment_name
from ..home.paths import Home
from ..home.seen_heads import Seen, SeenHeads
from ..home.unmirrored import Unmirrored
from . import index_files
from .heads import check_checkpoint, check_seen, last_recover, read_checkpoint
from .index import Index
from .indexer import Indexer
from .original import Marker
from .snapshot import Snapshot
from .transaction import Transaction

T = TypeVar("T")

# `seat clone` leaves this. A plain git clone with no key is never changed by reading it.
FOLLOWS = ".git/seat-follows"
# Between looks at every ledger file, a busy process looks only at the last.
_THOROUGH_SECONDS = 2.0


class Study:
    """Ask it something with `read`, and append to it in a `transaction`.

    Threads take turns through `guarded`. Locks are taken in this order: that turn, git, ledger, index.
    """

    def __init__(self, folder: Path, home: Home, private_index: Path | None = None) -> None:
        self.folder, self.home = folder, home
        self.store = Store(folder)
        self.has_git = (folder / ".git").exists()
        self.marker = Marker(folder, home, self.has_git)
        self.index_path = private_index or index_files.path_for(home, folder)
        self._is_private = private_index is not None
        self._opened: Indexer | None = None
        self._turn = threading.RLock()
        self._looked = -_THOROUGH_SECONDS
        self._last_seen: tuple[Literal["local", "remote"], int] | None = None
        # The last file's mark, when the ledger was last found whole.
        self._end = {0: ""}

    @classmethod
    @contextmanager
    def unindexed(cls, folder: Path, home: Home) -> Iterator["Study"]:
        """The study with an empty index of its own, so that every entry is checked again."""
        study = cls(folder, home, index_files.private_path(home))
        try:
            yield study
        finally:
            study.close()
            Index.delete(study.index_path)

    def close(self) -> None:
        with self._turn:
            if self._opened:
                self._opened.index.close()
            self._opened, self._looked = None, -_THOROUGH_SECONDS

    # Reading.

    def read(self, query: Callable[[Snapshot], T]) -> T:
        """Ask something of the whole verified ledger. Raises IntegrityError if it is not whole."""

        def action() -> T:
            self._refresh()
            with self.snapshot() as state:
                return query(state)

        return self.guarded(action)

    def peek(self, query: Callable[[Snapshot], T]) -> T:
        """Like `read`, but of the entries before any damage. Nothing is written on its word alone."""

        def action() -> T:
            try:
                self._refresh()
            except IntegrityError:
                if not self._indexer.index.size:
                    raise
            with self.snapshot() as state:
                return query(state)

        return self.guarded(action)

    def look_again(self) -> None:
        """Make the next read look at every file, however lately that was done."""
        self._looked = -_THOROUGH_SECONDS

    def last_seen(self) -> tuple[Literal["local", "remote"], int]:
        """The order and the size, without looking again: for choices that are checked under the lock."""
        return self._last_seen or self.peek(lambda state: (state.charter.order, state.size))

    # What this user keeps of it. These need a study whose first entry has been read.

    @cached_property
    def own_folder(self) -> Path:
        with self._turn, self.snapshot() as state:
            return self.home.study_folder(state.founding.id)

    @cached_property
    def seen_heads(self) -> SeenHeads:
        return SeenHeads(self.own_folder, self.folder)

    @cached_property
    def unmirrored(self) -> Unmirrored:
        return Unmirrored(self.own_folder, self.folder)

    # Work of several steps. The methods below `guarded` are for use inside it.

    def guarded(self, action: Callable[[], T]) -> T:
        """Run something that uses the index, and once more on a new index if that one is damaged."""
        try:
            with self._turn, disk_errors():
                try:
                    return action()
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_FULL")):
                        raise
                    self.close()
                    Index.delete(self.index_path)
                    return action()
        except sqlite3.Error as error:
            raise Unavailable(f"the index cannot be used ({error}); nothing was lost") from error

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """The entries that have been verified so far, with no new look at the files."""
        with self._indexer.index.transaction():
            yield self._indexer.state

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Holds other writers off. What it commits is on disk when it ends, all of it or none."""
        index, stored = self._indexer.index, False
        with self.store.lock.hold():
            self._refresh()
            try:
                with index.transaction(writing=True):
                    yield (made := Transaction(index, self._indexer.state))
                    if made.is_committed:
                        marks, stored = self.store.append(made.chunks), True
                        self._note_append(made, marks)
                    else:
                        index.roll_back()
            except (OSError, sqlite3.Error):
                # What the ledger holds is acknowledged; the next command catches up on the rest.
                if not stored:
                    raise
                self.look_again()

    def catch_up(self) -> None:
        """Verify what is new in the files. It may still fall short of a head that was seen."""
        self._indexer.catch_up()
        self.look_again()

    def receive(self, segment: int, data: bytes) -> None:
        """Verify and take the lines that another copy has in this file, beyond the end of our ledger."""
        with self.store.lock.hold():
            self.catch_up()
            self._indexer.receive(segment, data)

    def memorize(self, key: str, stamp: str, value: object) -> None:
        """Keep something that was costly to work out, for `Snapshot.recall`. Not inside a snapshot."""
        self._indexer.index.memorize(key, stamp, value)

    def take_index(self, other: "Study") -> None:
        """Replace this index with that of an `unindexed` study."""
        other._indexer.index.copy_to(self._indexer.index)
        self.look_again()

    @property
    def _indexer(self) -> Indexer:
        if self._opened is None:
            if not self._is_private and not self.index_path.exists():
                index_files.remove_old(self.index_path)
            self._opened = Indexer(self.index_path, self.store, private=self._is_private)
        return self._opened

    def _refresh(self) -> None:
        """Verify what is new, and that the ledger extends the checkpoint and every remembered head."""
        is_recent = time.monotonic() - self._looked < _THOROUGH_SECONDS
        if is_recent and self.store.marks_from(min(self._end)) == self._end:
            return
        self.look_again()
        # Heads are read first: another process may move them on, but only after the ledger.
        checkpoint, place = read_checkpoint(self.folder), self.home.place(self.folder)
        heads = SeenHeads(self.home.study_folder(place.study), self.folder).all() if place else None
        end = self._indexer.catch_up()
        with self.snapshot() as state:
            study_id = state.founding.id
        if place and place.study != study_id:
            raise IntegrityError(
                f"entry #0 ({segment_name(0)}, line 1) founds study {study_id[:12]}, but this folder "
                f"held study {place.study[:12]}; if you meant to replace it, say `seat use {self.folder}`"
            )
        if heads is None:
            heads = self.seen_heads.all()
            end = self._indexer.catch_up()
        with self.snapshot() as state:
            ahead = [seen for seen in heads if seen.size > state.size]
            for seen in heads:
                if not (seen in ahead and seen.where != str(self.folder) and self.marker.is_clone(state)):
                    check_seen(state, seen, self.folder)
            trusted = checkpoint is None or state.recall("checkpoint", checkpoint, str) == study_id
            if checkpoint is not None:
                check_checkpoint(state, checkpoint, "the checkpoint", signature=not trusted)
            self._remember(state, behind=any(seen.recover == last_recover(state) for seen in ahead))
        if checkpoint and not trusted:
            self.memorize("checkpoint", checkpoint, study_id)
        if not place:
            self.home.set_place(self.folder, study_id)
        self._looked, self._end = time.monotonic(), end

    def _note_append(self, made: Transaction, marks: dict[int, str]) -> None:
        for segment, mark in marks.items():
            self._indexer.index.set_mark(segment, mark)
            self._end = {segment: mark}
        if marks:
            self.unmirrored.follow(self.store, made.chunks)
            self._remember(made.state)

    def _remember(self, state: Snapshot, *, behind: bool = False) -> None:
        head = state.head
        self._last_seen = state.charter.order, head.size
        behind = behind or (state.charter.order == "local" and self.marker.is_scratch_copy())
        self.seen_heads.remember(Seen(head.size, head.root, last_recover(state), str(self.folder), behind))
