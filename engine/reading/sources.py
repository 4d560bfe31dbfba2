"""Which attempt wrote each row of a file. Rows that were there before the phase are left out."""

import glob
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .blocks import Block, Damage
from .carried import carried, without_values
from .errors import Unreadable
from .formats import Format

# Stands for the attempt that wrote what the commit holds, or what training wrote before a later step.
NOT_OURS = 0
_CHUNK_BYTES = 1 << 20


class ReadSource(NamedTuple):
    file: Path
    # What the terminal calls it.
    shown: str
    # The phase's latest attempt, counted from 1. It wrote whatever `parts` do not cover.
    attempt: int = 1
    # Each earlier writer of the file, and the size at which it left it.
    parts: Sequence[tuple[int, int]] = ()
    # When each attempt began, for a format whose rows have times. None if that is not known.
    began: Sequence[int] | None = ()
    # Gives the file as it was before the phase, if that may have been read and written out again.
    before: Callable[[], Path] | None = None
    # The command is known to have read that before it wrote anything.
    was_read: bool = False
    # It held an earlier attempt's rows, and was written anew.
    is_overwritten: bool = False


def files_matching(pattern: str) -> list[Path]:
    """In the order of their names, where checkpoint-90 comes before checkpoint-100."""

    def order(path: str) -> list[str | int]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))]

    found = glob.glob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207
    return [file for file in map(Path, sorted(found, key=order)) if file.is_file()]


class Attempts:
    """Reads a source, and gives each block with the attempt that wrote it."""

    def __init__(self, source: ReadSource, form: Format, *, cut_off: bool) -> None:
        self._source, self._format, self._cut_off = source, form, cut_off
        self._size = source.file.stat().st_size
        # The last place that each earlier writer filled.
        self._writers: list[int] = []
        self._ends: list[float] = []
        if form.unit == "time":
            if source.began is None:
                raise Unreadable("it is not known which of its rows this step wrote")
            self._writers, self._ends = [*range(len(source.began))], [time - 1 for time in source.began]
        else:
            for attempt, size in source.parts:
                self._writers.append(attempt)
                self._ends.append(self._place_at(size))
        self._writers.append(source.attempt)
        # Damaged records, other than where a stop or the time limit broke one off, and the count of all.
        self.damage: list[Damage] = []
        self.damaged = 0
        # What ended the reading of a file that was broken off.
        self.error: Unreadable | None = None

    def blocks(self) -> Iterator[tuple[int, Block]]:
        last_writer = self._writers[bisect_left(self._ends, math.inf)]
        if last_writer == NOT_OURS:
            return
        is_interrupted = self._cut_off or last_writer != self._source.attempt
        blocks = self._format.blocks(self._source.file, self._note)
        if is_interrupted and self._format.can_tear:
            blocks = self._without_torn_row(blocks)
        if self._source.before and self._format.unit != "time":
            own, before = list(blocks), self.blocks_before()
            blocks = iter(without_values(own, carried(own, before, was_read=self._source.was_read)))
        try:
            for block in blocks:
                yield from self._by_attempt(block)
        except Unreadable as error:
            if not is_interrupted:
                raise
            self.damaged, self.error = self.damaged + 1, error

    def blocks_before(self) -> list[Block]:
        assert self._source.before
        try:
            return list(self._format.blocks(self._source.before(), lambda _: None))
        except Unreadable:
            return []

    def _by_attempt(self, block: Block) -> Iterator[tuple[int, Block]]:
        if not block.places:
            return
        if not self._ends or min(block.places) > self._ends[-1]:
            yield self._source.attempt, block
            return
        attempts = list(map(self._writers.__getitem__, map(partial(bisect_left, self._ends), block.places)))
        for attempt in sorted(set(attempts) - {NOT_OURS}):
            yield attempt, block.only(list(map(attempt.__eq__, attempts)))

    def _note(self, damage: Damage) -> None:
        writer = self._writers[bisect_left(self._ends, damage.place)]
        self.damaged += writer != NOT_OURS
        # An attempt goes on from the middle of the line at which the one before it was killed.
        is_seam = self._format.unit == "line" and damage.place - 1 in self._ends and self._is_torn_at_seam()
        if writer == self._source.attempt and not self._cut_off:
            self.damage.append(damage._replace(is_seam=is_seam))

    def _is_torn_at_seam(self) -> bool:
        return self._byte_before(self._source.parts[-1][1]) != b"\n"

    def _place_at(self, size: int) -> float:
        if size >= self._size:
            return math.inf
        # A document that has grown has been written again whole.
        return (
            {"byte": size, "row": 0}[self._format.unit]
            if self._format.unit != "line"
            else self._lines_in(size)
        )

    def _lines_in(self, size: int) -> int:
        with self._source.file.open("rb") as content:
            chunks = (content.read(min(_CHUNK_BYTES, size - at)) for at in range(0, size, _CHUNK_BYTES))
            return sum(chunk.count(b"\n") for chunk in chunks)

    def _byte_before(self, size: int) -> bytes:
        with self._source.file.open("rb") as content:
            content.seek(max(0, size - 1))
            return content.read(1)

    def _without_torn_row(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """A writer that was killed may have left 0.4 of 0.4567."""
        last = next(blocks, None)
        for block in blocks:
            assert last
            yield last
            last = block
        is_open = self._byte_before(self._size) in b"0123456789.eE+-,;"
        if last and is_open and last.places[-1] > self._lines_in(self._size):
            last = last.only([True] * (len(last.places) - 1))
        if last:
            yield last
