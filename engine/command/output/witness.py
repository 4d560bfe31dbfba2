"""Tells a file that a command added to from one that it wrote again with the same beginning.

Their content cannot: 100 rows that begin with training's 20 may be 100 new rows, or 80. So each file is
mapped privately, and a byte of that copy is changed. Linux discards the copy when the file is truncated. The
file's time of access says whether the command read it, and inotify whether that was before it wrote to it.
"""

import mmap
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from .origins import Use, WrittenPart

# Each takes two file descriptors.
MOST_WATCHED = 64


class _Watched:
    def __init__(self, file: Path) -> None:
        self._content = file.open("rb")
        self._copy = mmap.mmap(self._content.fileno(), 1, access=mmap.ACCESS_COPY)
        self._copy[0] = self._mark = self._copy[0] ^ 0xFF
        # With `relatime`, a read is recorded only if the last one is older than the file.
        os.utime(file, ns=(0, file.stat().st_mtime_ns))

    def ended(self, file: Path) -> tuple[bool, bool]:
        """Whether it was read, and whether the file at this path is another or was truncated."""
        with self._content, self._copy:
            status = os.fstat(self._content.fileno())
            # To touch a page beyond the end of its file would kill this process.
            is_same = status.st_size > 0 and file.is_file() and os.path.samestat(status, file.stat())
            return status.st_atime_ns != 0, not (is_same and self._copy[0] == self._mark)


class _FirstUses:
    """Notes whether the first thing done to each file was to read it or to write it."""

    def __init__(self, files: Iterable[tuple[str, Path]]) -> None:
        self._paths: dict[int, str] = {}
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            self._written = flags.MODIFY
            # A user may have only so many of these at a time.
            with suppress(OSError):
                self._events = INotify()
                first = flags.ACCESS | flags.CLOSE_NOWRITE | flags.MODIFY | flags.ONESHOT
                for path, file in files:
                    self._paths[self._events.add_watch(file, first)] = path

    def were_writes(self) -> dict[str, bool]:
        if not self._paths:
            return {}
        with self._events:
            events = self._events.read(timeout=0)[::-1]
        return {
            self._paths[event.wd]: bool(event.mask & self._written)
            for event in events
            if event.wd in self._paths
        }


class Witness:
    """Make one just before the command starts, of files by their paths in the run's folder."""

    def __init__(self, folder: Path, files: Mapping[str, tuple[Path, WrittenPart]]) -> None:
        self._folder, self._watched = folder, dict[str, tuple[_Watched, WrittenPart]]()
        for path, (file, part) in files.items():
            with suppress(OSError, ValueError):
                self._watched[path] = _Watched(file), part
        self._unwatched = files.keys() - self._watched.keys()
        self._first_uses = (
            _FirstUses((path, files[path][0]) for path in self._watched) if self._watched else None
        )

    def rewritten(self) -> dict[str, Use]:
        uses = dict.fromkeys(self._unwatched, Use(None))
        were_writes = self._first_uses.were_writes() if self._first_uses else {}
        sees_reads, sees_truncation = self._abilities() if self._watched else (False, False)
        for path, (watched, part) in self._watched.items():
            file = self._folder / path
            was_read, was_replaced = watched.ended(file)
            was_read_first = sees_reads and was_read and not were_writes.get(path)
            if not was_replaced and part.begins(file):
                uses[path] = Use(False if sees_truncation else None, was_read_first)
            else:
                uses[path] = Use(True if sees_reads and not was_read else None, was_read_first)
        self._watched, self._first_uses = {}, None
        return uses

    def _abilities(self) -> tuple[bool, bool]:
        """Whether this system and this file system show a read, and a truncation."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            (file := Path(scratch, "probe")).write_bytes(b"same")
            watched = _Watched(file)
            file.write_bytes(file.read_bytes())
            return watched.ended(file)
