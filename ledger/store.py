"""The ledger's files: `ledger/000000.jsonl` and on, appended to durably under one lock."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import msgspec

from . import disk
from .entry import MAX_BYTES
from .errors import IntegrityError, Unavailable
from .merkle import Tree

SEGMENT_BYTES = 1 << 20
# No writer makes a larger file, so one is refused before it is read.
MAX_SEGMENT_BYTES = 8 * SEGMENT_BYTES + MAX_BYTES
SEGMENT_NAME = re.compile(r"[0-9]{6}\.jsonl")


class Tip(msgspec.Struct, array_like=True):
    """The end of what has been verified: the tree so far, and the file, byte and line that come next."""

    tree: Tree = msgspec.field(default_factory=Tree)
    segment: int = 0
    offset: int = 0
    line: int = 1

    def copy(self) -> "Tip":
        return Tip(Tree(self.tree.size, list(self.tree.peaks)), self.segment, self.offset, self.line)

    def turn_to(self, segment: int) -> None:
        if segment != self.segment:
            self.segment, self.offset, self.line = segment, 0, 1

    def advance(self, line: bytes, leaf: bytes) -> None:
        self.tree.append(leaf)
        self.offset += len(line) + 1
        self.line += 1


class Chunk(msgspec.Struct):
    """Whole lines to put at one place."""

    segment: int
    offset: int
    data: bytearray


def lay(chunks: list[Chunk], tip: Tip, line: bytes) -> None:
    """Add a line where a writer puts it. `tip` is left standing at that line."""
    if tip.offset >= SEGMENT_BYTES:
        tip.turn_to(tip.segment + 1)
    if not chunks or chunks[-1].segment != tip.segment:
        chunks.append(Chunk(tip.segment, tip.offset, bytearray()))
    chunks[-1].data += line + b"\n"


def segment_name(segment: int) -> str:
    return f"ledger/{segment:06}.jsonl"


def mark(status: os.stat_result) -> str:
    """Returns a text that changes whenever the file does."""
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"


class Store:
    def __init__(self, study: Path) -> None:
        self.study = study
        self.folder = study / "ledger"
        self.path: Callable[[int], Path] = lru_cache(8)(lambda segment: study / segment_name(segment))
        # Whoever holds this sees only whole appends, or what a dead writer left.
        self.lock = disk.Lock.at(study / ".lock")

    def marks(self) -> dict[int, str]:
        """Every file of the ledger, in order."""
        with suppress(FileNotFoundError), os.scandir(self.folder) as files:
            found = {
                int(file.name[:6]): mark(file.stat()) for file in files if SEGMENT_NAME.fullmatch(file.name)
            }
            return dict(sorted(found.items()))
        return {}

    def marks_from(self, segment: int) -> dict[int, str]:
        """Marks this file and those after it. Opening a file, unlike `stat`, makes NFS ask the server."""
        found: dict[int, str] = {}
        while True:
            try:
                descriptor = os.open(self.path(segment), os.O_RDONLY)
            except FileNotFoundError:
                return found
            try:
                found[segment] = mark(os.fstat(descriptor))
            finally:
                os.close(descriptor)
            segment += 1

    def read(self, segment: int) -> bytes:
        with self.path(segment).open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_SEGMENT_BYTES:
                raise IntegrityError(f"{segment_name(segment)} is larger than any ledger file can be")
            return file.read()

    def read_lines(self, places: Sequence[tuple[int, int, int]]) -> Iterator[bytes]:
        """The bytes at each segment, offset and length."""
        start = 0
        while start < len(places):
            segment = places[start][0]
            with disk.opened(self.path(segment), os.O_RDONLY) as descriptor:
                while start < len(places) and places[start][0] == segment:
                    _, offset, length = places[start]
                    yield os.pread(descriptor, length, offset)
                    start += 1

    def settle(self, segment: int) -> None:
        """A writer may have died between its write and its fsync. Nothing is remembered until it is safe."""
        disk.sync(self.path(segment))
        disk.sync(self.folder)

    def append(self, chunks: Sequence[Chunk]) -> dict[int, str]:
        """Write all of it durably, or none of it. The caller holds the lock. Returns the new marks."""
        marks: dict[int, str] = {}
        begun: list[Chunk] = []
        try:
            for chunk in chunks:
                path = self.path(chunk.segment)
                if chunk.offset == 0 and chunk.segment > 0 and not begun:
                    self._drop_torn_end(chunk.segment - 1)
                if chunk.offset == 0 and not path.exists():
                    disk.replace(path, b"")
                with disk.opened(path, os.O_RDWR | os.O_NOFOLLOW) as descriptor:
                    if os.fstat(descriptor).st_size != chunk.offset:
                        self._drop_torn_end(chunk.segment)
                        if os.fstat(descriptor).st_size != chunk.offset:
                            raise Unavailable(f"{path} changed while it was locked; nothing was written")
                    begun.append(chunk)
                    disk.write_all(descriptor, bytes(chunk.data), chunk.offset)
                    disk.flush(descriptor)
                    marks[chunk.segment] = mark(os.fstat(descriptor))
        except BaseException:
            # After a failed fsync the kernel may show pages that it never stored: take them back.
            with suppress(OSError):
                for chunk in reversed(begun):
                    if chunk.offset == 0 and chunk.segment > 0:
                        self.path(chunk.segment).unlink()
                    else:
                        os.truncate(self.path(chunk.segment), chunk.offset)
            raise
        return marks

    def _drop_torn_end(self, segment: int) -> None:
        whole, newline, torn = self.read(segment).rpartition(b"\n")
        if torn:
            self.quarantine(f"torn-{segment:06}", torn)
            os.truncate(self.path(segment), len(whole + newline))
            disk.sync(self.path(segment))

    def quarantine(self, label: str, data: bytes) -> Path:
        """Keep bytes that leave the ledger. The same bytes get the same name, so a retry adds nothing."""
        path = self.study / "quarantine" / f"{label}-{sha256(data).hexdigest()[:12]}.txt"
        disk.replace(path, data)
        return path
