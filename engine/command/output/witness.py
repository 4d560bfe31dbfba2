"""Tells a file that a command added to from one that it wrote again with the same beginning.

Their content cannot: 100 rows that begin with training's 20 may be 100 new rows, or 80. So each file is
mapped privately, and a byte of that copy is changed. Linux discards the copy when the file is truncated. The
file's time of access says whether the command read the old content, and so may have copied it.
"""

import mmap
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .origins import Part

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


class Witness:
    """Make one just before the command starts, of files by their paths in the run's folder."""

    def __init__(self, folder: Path, files: Mapping[str, tuple[Path, Part]]) -> None:
        self._folder, self._watched = folder, dict[str, tuple[_Watched, Part]]()
        for path, (file, part) in files.items():
            with suppress(OSError, ValueError):
                self._watched[path] = _Watched(file), part
        self._unwatched = files.keys() - self._watched.keys()

    def rewritten(self) -> dict[str, bool | None]:
        """For each file: True if all of it is new, False if it was only added to, and None if in doubt."""
        verdicts: dict[str, bool | None] = dict.fromkeys(self._unwatched)
        sees_reads, sees_truncation = self._abilities() if self._watched else (False, False)
        for path, (watched, part) in self._watched.items():
            file = self._folder / path
            was_read, was_replaced = watched.ended(file)
            if not was_replaced and part.begins(file):
                verdicts[path] = False if sees_truncation else None
            else:
                verdicts[path] = True if sees_reads and not was_read else None
        self._watched = {}
        return verdicts

    def _abilities(self) -> tuple[bool, bool]:
        """Whether this system and this file system show a read, and a truncation."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            (file := Path(scratch, "probe")).write_bytes(b"same")
            watched = _Watched(file)
            file.write_bytes(file.read_bytes())
            return watched.ended(file)
