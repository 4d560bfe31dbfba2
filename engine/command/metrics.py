"""A phase's numbers: those that the plan's `read` finds, and then those at SEAT_METRICS.

A public cause holds nothing of what was read.
"""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ...charter import InputError
from ...charter.plan import Plan, Read
from ...charter.values import Values, encode, nearest, spell
from ..errors import OutputError
from ..job import Job
from ..reading.formats import Row
from ..reading.numbers import STDOUT, Numbers, files_matching
from .arguments import fill_text, flatten
from .items import ItemReader

_ELSEWHERE = ("/", "~", "$", "{data.")
_OWN = Read(source="{metrics}")
_COMMANDS = {"train": "command", "score": "scorer", "test": "test command"}


class Written(NamedTuple):
    """Where a phase's writing is."""

    output: Path
    # What a relative path starts from. Under it are only files that the run wrote, never pinned ones.
    beside: Path
    metrics: Path
    printed: Path


class Reader:
    """Reads one phase. For one that follows training, make it before it runs."""

    def __init__(self, job: Job, written: Written) -> None:
        self._job, self._written = job, written
        self._reads = {
            f"read[{number}]": read for number, read in enumerate(job.read) if read.phase in (None, job.phase)
        }
        if all(read.source != _OWN.source for read in self._reads.values()):
            self._reads["SEAT_METRICS"] = _OWN
        self._items = None
        if job.items:
            files = partial(files_at, job, written, job.items.source)
            self._items = ItemReader(job.items, files, is_test=job.phase == "test")
        # What training wrote is still there at the test step, and must not pass for the test's numbers.
        self._stale: dict[tuple[str, Path], tuple[int, list[bytes]]] = {}
        for label, read, file in self._sources() if job.phase != "train" else ():
            rows = []
            with suppress(InputError):
                rows = [_mark(row) for row in Numbers().rows_of(file, read, label, cut_off=True)]
            self._stale[label, file] = file.stat().st_mtime_ns, rows

    def read(self, *, cut_off: bool, earlier: Written | None = None) -> Numbers:
        """Unless it was `cut_off`, the phase must give the metric. `earlier` attempts add to the curve."""
        numbers, name = Numbers(), self._job.metric.name
        for label, read in self._reads.items() if earlier else ():
            if earlier and (file := _stream(read, earlier)) and file.is_file():
                with suppress(InputError):
                    numbers.add(Numbers().rows_of(file, read, label, cut_off=True), curve_only=True)
        sources = list(self._sources())
        for label, read, file in sources:
            try:
                numbers.add(self._fresh(label, file, numbers.rows_of(file, read, label, cut_off=cut_off)))
            except InputError as error:
                if not cut_off:
                    raise OutputError(f"{label} cannot be read: {error}", file.name) from None
        owes = "rows" if self._job.phase != "train" else self._job.owes
        if self._items and (
            found := self._items.read([name, *self._job.wanted], cut_off=cut_off, is_due=owes == "rows")
        ):
            found.add_to(numbers)
        if name in numbers.last or cut_off or owes == "nothing":
            return numbers
        if name in numbers.others:
            raise OutputError(f"the last value of the metric {name!r} is not a number")
        which = _COMMANDS[self._job.phase]
        if not self._job.read and not sources:
            raise OutputError(f"the {which} wrote no metrics at SEAT_METRICS, and the plan has no `read`")
        raise OutputError(f"the {which} gave no metric {name!r}", nearest(name, numbers.last))

    def _sources(self) -> Iterator[tuple[str, Read, Path]]:
        for label, read in self._reads.items():
            stream = _stream(read, self._written)
            for file in [stream] if stream else files_at(self._job, self._written, read.source):
                if file.is_file():
                    yield label, read, file

    def _fresh(self, label: str, file: Path, rows: Iterator[Row]) -> Iterable[Row]:
        if (label, file) not in self._stale:
            return rows
        changed_at, before = self._stale[label, file]
        if changed_at == file.stat().st_mtime_ns:
            return []
        now = list(rows)
        # A lone row that is written anew may well be the same. In a longer file, what was there is skipped.
        same = takewhile(lambda pair: _mark(pair[0]) == pair[1], zip(now, before, strict=False))
        return now[len(list(same)) :] if len(now) > 1 else now


def files_at(job: Job, written: Written, source: str) -> list[Path]:
    """The run's files that a path or glob of the plan names."""
    values = {"output": str(written.output), **job.values, "seed": job.seed, "stage": job.stage}
    return files_matching(filled_pattern(source, values, written.beside))


def filled_pattern(source: str, values: Values, start: Path) -> str:
    """The plan's path or glob, as a glob from the root with these values in it."""
    path = fill_text(source, {name: glob.escape(spell(value)) for name, value in flatten(values).items()})
    return os.path.normpath(Path(glob.escape(str(start)), path))


def check_reads(plan: Plan) -> None:
    """Refuse at registration what could never find a number."""
    source = plan.items.source if plan.items and plan.command else ""
    if source.startswith(_ELSEWHERE) or source == STDOUT or "{metrics}" in source:
        raise InputError(
            "items.from: give a path under {output}, or one relative to where the command starts"
        )
    for number, read in enumerate(plan.read):
        field = f"read[{number}]"
        try:
            groups = re.compile(read.pattern).groupindex
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"{field}.pattern: it is no regular expression: {error}") from None
        if read.pattern and not groups:
            raise InputError(
                f"{field}.pattern: name each number with a group, as in 'val loss (?P<val_loss>\\S+)'"
            )
        is_stream = read.source == _OWN.source
        if read.source.startswith(_ELSEWHERE) or ("{metrics}" in read.source and not is_stream):
            raise InputError(
                f'{field}.from: give "stdout", a path under {{output}}, or one relative to where the command '
                "starts; other runs could write anywhere else"
            )


def _stream(read: Read, written: Written) -> Path | None:
    return {STDOUT: written.printed, _OWN.source: written.metrics}.get(read.source)


def _mark(row: Row) -> bytes:
    return encode(sorted((ascii(name), it) for name, it in row.items() if type(it) in (int, float)))
