"""Who wrote each part of a run's files: the commit, training, an earlier attempt, or this one.

Before a command starts, each file's size is noted. What lies beyond that size afterwards is new, unless the
file was written again from its start. The note is kept with the phase's output, so that a corrected `read`
sees the same.
"""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...files.atomic import replacing
from ...reading.sources import NOT_OURS

# A file's beginning is known again by this many bytes at each of its ends.
_END_BYTES = 1 << 16


class WrittenPart(msgspec.Struct, array_like=True):
    """A file as one attempt left it."""

    attempt: int
    size: int
    ends: bytes
    changed_at: int

    @classmethod
    def of(cls, file: Path, attempt: int) -> "WrittenPart":
        status = file.stat()
        return cls(attempt, status.st_size, _ends(file, status.st_size), status.st_mtime_ns)

    def begins(self, file: Path) -> bool:
        return file.stat().st_size >= self.size and _ends(file, self.size) == self.ends


class Use(NamedTuple):
    """What a command was seen to do to a file that was there before it."""

    # True if all of it is new, False if it was only added to, and None if that is in doubt.
    is_new: bool | None
    was_read_first: bool = False


class Origins(msgspec.Struct):
    """Paths start from the run's folder. They are bytes, since a file's name need not be valid text."""

    # When each attempt began, in milliseconds. It is empty for output that an earlier release kept.
    began: list[int] = []
    # A file with no parts is all the latest attempt's. Of one that is not listed, nothing was observed.
    parts: dict[bytes, list[WrittenPart]] = {}
    # As `beside.replaced_files` gave them when the phase ended.
    pinned: dict[str, str] = {}
    # The files, as they were before, that the command read or took away, and so may have copied.
    taken: dict[bytes, WrittenPart] = {}

    @classmethod
    def load(cls, file: Path) -> "Origins":
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.msgpack.decode(file.read_bytes(), type=cls)
        return cls()

    def save(self, file: Path) -> None:
        with replacing(file) as draft:
            draft.write(msgspec.msgpack.encode(self))

    def resumed(self, folder: Path, paths: list[str]) -> "Origins":
        """For the next attempt, to which all that these files hold is an earlier one's."""
        began, parts = self.began or [0], {}
        for path in paths:
            file, key = folder / path, os.fsencode(path)
            if file.is_file():
                own = self.parts.get(key, [])
                own = own if all(part.begins(file) for part in own) else []
                writer = own[-1].attempt if own and own[-1].size == file.stat().st_size else len(began)
                parts[key] = [*(part for part in own if part.attempt != writer), WrittenPart.of(file, writer)]
        return Origins([*began, _now()], parts)

    @classmethod
    def fresh(cls) -> "Origins":
        return cls([_now()])

    def settle(self, folder: Path, rewritten: Mapping[str, Use]) -> None:
        """After the command. `rewritten` is what a `Witness` saw of the files that it watched."""
        seen = {os.fsencode(path): use.is_new for path, use in rewritten.items()}
        for path, use in rewritten.items():
            if (own := self.parts.get(os.fsencode(path))) and (
                use.was_read_first or not (folder / path).exists()
            ):
                self.taken[os.fsencode(path)] = own[0]
        for key, parts in list(self.parts.items()):
            file = folder / os.fsdecode(key)
            if not (parts and file.is_file()):
                continue
            status, last = file.stat(), parts[-1]
            is_written_anew = status.st_size == last.size and status.st_mtime_ns != last.changed_at
            if key in seen and seen[key] is None:
                del self.parts[key]
            elif seen.get(key, is_written_anew or not last.begins(file)):
                self.parts[key] = []

    def note_foreign(self, path: str, file: Path) -> WrittenPart:
        """The file is there before the phase's first attempt."""
        self.parts[os.fsencode(path)] = [part := WrittenPart.of(file, NOT_OURS)]
        return part


def _now() -> int:
    return time.time_ns() // 10**6


def _ends(file: Path, size: int) -> bytes:
    with file.open("rb") as content:
        first = content.read(min(size, _END_BYTES))
        content.seek(max(0, size - _END_BYTES))
        return hashlib.sha256(first + content.read(min(size, _END_BYTES))).digest()[:16]
