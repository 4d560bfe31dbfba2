"""A run's own folder, which lasts across attempts and is locked by the process that is using it."""

import os
import shutil
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from ...charter.entries.values import digest
from ...charter.state.records import RunRecord
from ...engine.files import beside, tree
from ...engine.job import ENDED, LOG, Result, checkpoint_files
from ...ledger import disk

# The lock's file holds the number of the last attempt, this wide, and then a tag of its host.
_DIGITS = 12


class Workspace:
    def __init__(self, own_folder: Path, seat: str, record: RunRecord) -> None:
        # A run that a finding has reopened, or that a retry starts afresh, gets a new folder. The ledger
        # names it, so that holds on every machine, and the old one is left as it is.
        *self._former, self._place = (
            own_folder
            / "runs"
            / seat
            / digest([record.key, record.forgiven, *record.fresh_starts[:starts]])[:24]
            for starts in range(len(record.fresh_starts) + 1)
        )
        self._trained = self._place / "trained"
        self.folder = self._place / "work"
        self.log = self.folder / LOG
        self._granted = record.granted
        self._lock = ExitStack()

    def take(self, attempt: int, *, only_after: int | None = None) -> bool:
        """Lock it for an attempt. With `only_after`, only if that attempt's process has died on this host.

        A free lock proves that on this host alone: a file system may keep locks within each node, or drop
        those of a node that it has lost touch with.
        """
        if only_after is not None and not self._place.exists():
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        with suppress(BlockingIOError), ExitStack() as lock:
            descriptor = lock.enter_context(
                disk.locked(self._place / "lock", os.O_RDWR | os.O_CREAT, wait=False)
            )
            if only_after is None or _was_here(os.pread(descriptor, 4096, 0), only_after):
                disk.write_all(descriptor, b"%*d%s" % (_DIGITS, attempt, _this_host()))
                self._lock = lock.pop_all()
                if self._granted and attempt == self._granted + 1:
                    # After `seat retry`, a command that ended with no metric is run again, and not just read.
                    for name in ENDED.values():
                        (self.folder / name).unlink(missing_ok=True)
                return True
        return False

    def is_in_use(self) -> bool:
        return self._last_use() is None

    def was_used_for(self, attempt: int) -> bool:
        """By `seat run`, and not by a seat that claimed the run to do it by hand."""
        return (use := self._last_use()) is None or _attempt(use) >= attempt

    def may_take_back(self, attempt: int) -> bool:
        """Whether `take` would have it before that attempt's lease has run out."""
        return _was_here(self._last_use() or b"", attempt)

    def _last_use(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return disk.read_unless_locked(self._place / "lock")
        return b""

    def leave(self, *, finished: bool = False) -> None:
        if finished:
            shutil.rmtree(self._place, ignore_errors=True)
        self._lock.close()

    def set_aside(self) -> list[Path]:
        """The folders on this machine that hold what the run had before each fresh start."""
        return [folder for place in self._former if (folder := place / self.folder.name).is_dir()]

    def remove(self, *, dry_run: bool) -> int | None:
        """Gives the bytes that it held, with those set aside, or None if it is not there or is in use."""
        sizes = (_remove(place, dry_run=dry_run) for place in (*self._former, self._place))
        removed = [size for size in sizes if size is not None]
        return sum(removed) if removed else None

    def checkpoint(self) -> str:
        """Identifies what a next attempt would go on from, or is "" if that is nothing.

        It goes by names, sizes and times: a stopped job has seconds left, and a checkpoint may be gigabytes.
        """
        files = [self._trained] if self.kept() else checkpoint_files(self.folder)
        marks = [
            (os.fsencode(file.relative_to(self._place)), (it := file.lstat()).st_size, it.st_mtime_ns)
            for file in files
        ]
        return digest(marks)[:16] if marks else ""

    def keep(self, result: Result) -> None:
        """Training is not repeated once it has ended, whatever then happens to the attempt."""
        disk.replace(self._trained, msgspec.msgpack.encode(result))

    def kept(self) -> Result | None:
        with suppress(FileNotFoundError):
            result = msgspec.msgpack.decode(self._trained.read_bytes(), type=Result)
            if all(Path(file).exists() for file in result.files.values()):
                return result
        return None


def _remove(place: Path, *, dry_run: bool) -> int | None:
    lock = disk.locked(place / "lock", os.O_RDWR | os.O_CREAT, wait=False)
    with suppress(FileNotFoundError, BlockingIOError), lock:
        size = sum((place / path).lstat().st_size for path in tree.list_folder(place))
        if not dry_run:
            beside.open_up(place)
            shutil.rmtree(place, ignore_errors=True)
        return size
    return None


def _this_host() -> bytes:
    return digest(socket.gethostname()).encode()


def _attempt(use: bytes) -> int:
    # A machine that lost power may have left the file empty, or full of zeros.
    return int(use[:_DIGITS].strip(b"\0") or 0)


def _was_here(use: bytes, attempt: int) -> bool:
    # Killed between taking the folder and its claim, a process leaves the number of the attempt after.
    return _attempt(use) >= attempt and use[_DIGITS:] == _this_host()
