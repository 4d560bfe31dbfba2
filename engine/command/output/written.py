"""Finds the files of a run that a plan's `from` names, each with what is known of who wrote it."""

import glob
import hashlib
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ....charter.entries.values import Values, spell
from ...files.beside import BESIDE
from ...job import OUTPUT
from ...reading.sources import NOT_OURS, ReadSource, files_matching
from ..arguments import fill_text, flatten
from .origins import Origins


class Written(NamedTuple):
    """Where a phase's writing is."""

    output: Path
    # What a relative path starts from. Under it are only files that the run wrote, never pinned ones.
    beside: Path
    metrics: Path
    printed: Path


class TrainedFiles(NamedTuple):
    """What a later step finds of training's files. Each is asked of by its path in the run's folder."""

    has: Callable[[str], bool]
    is_unchanged: Callable[[str], bool]
    # Writes it, as training left it, to that file.
    extract: Callable[[str, Path], None]


def filled_pattern(source: str, values: Values, start: Path) -> str:
    """The plan's path or glob, as a glob from the root with these values in it."""
    path = fill_text(source, {name: glob.escape(spell(value)) for name, value in flatten(values).items()})
    return os.path.normpath(Path(glob.escape(str(start)), path))


class RunFiles:
    def __init__(
        self,
        written: Written,
        values: Values,
        origins: Origins,
        scratch: Path,
        training: TrainedFiles | None = None,
    ) -> None:
        """`values` fill in a path. `scratch` is a folder that lasts as long as the sources are read."""
        self.written, self._origins, self._scratch, self._training = written, origins, scratch, training
        self.values: Values = {"output": str(written.output), **values}
        self._folder = written.output.parent
        # Output that an earlier release kept has earlier attempts only in its streams.
        self.attempt = len(origins.began) or 2

    def matching(self, source: str) -> list[ReadSource]:
        return list(
            map(self.source, files_matching(filled_pattern(source, self.values, self.written.beside)))
        )

    def source(self, file: Path, shown: str = "") -> ReadSource:
        path = os.path.relpath(file, self._folder)
        began = self._origins.began or (None if self._training else ())
        source = ReadSource(file, shown or self.shown(file), self.attempt, began=began)
        if self._training and self._training.is_unchanged(path):
            return source._replace(parts=[(NOT_OURS, file.stat().st_size)])
        if (parts := self._origins.parts.get(os.fsencode(path))) == [] and self._training:
            return self._less_copy(source)
        if parts is not None:
            is_overwritten = not parts and self.attempt > 1
            writers = [(part.attempt, part.size) for part in parts]
            return source._replace(parts=writers, is_overwritten=is_overwritten)
        if self._training and self._training.has(path):
            was_read = os.fsencode(path) in self._origins.taken
            return source._replace(before=partial(self._as_trained, path), was_read=was_read)
        if self._training and (own := self._less_copy(source)).parts:
            return own
        pinned = self._origins.pinned.get(ascii(path.removeprefix(f"{BESIDE}/")))
        if pinned and path.startswith(f"{BESIDE}/") and (size := _size_of_beginning(file, pinned)):
            return source._replace(before=partial(self._beginning, file, size))
        return source

    def _less_copy(self, source: ReadSource) -> ReadSource:
        """A later step's file may begin as a copy of another that training wrote."""
        sizes = [part.size for part in self._origins.taken.values() if part.size and part.begins(source.file)]
        return source._replace(parts=[(NOT_OURS, max(sizes))]) if sizes else source

    def shown(self, file: Path) -> str:
        """As a plan would name it."""
        if file.is_relative_to(self.written.output):
            return f"{{{OUTPUT}}}/{file.relative_to(self.written.output).as_posix()}"
        return os.path.relpath(file, self.written.beside)

    def _as_trained(self, path: str) -> Path:
        assert self._training
        self._training.extract(path, copy := self._scratch / Path(path).name)
        return copy

    def _beginning(self, file: Path, size: int) -> Path:
        os.truncate(copy := shutil.copyfile(file, self._scratch / file.name), size)
        return copy


def _size_of_beginning(file: Path, digest: str) -> int:
    """How many bytes of whole lines at its start have that SHA-256, if more follow them. Otherwise 0."""
    hasher, size = hashlib.sha256(), 0
    with file.open("rb") as lines:
        for line in lines:
            if size and hasher.hexdigest() == digest:
                return size
            hasher.update(line)
            size += len(line)
    return 0
