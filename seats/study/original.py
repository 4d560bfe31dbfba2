"""Tells the original of a study from copies of its folder, so that only one of them is written to.

The original holds a marker, which git clones lack, with the path at which it was last written. A copy made
with `cp` holds the marker too, but the path in it leads back to the original. After a move it leads nowhere.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...charter.state.state import State
from ...ledger import disk
from ...ledger.store import segment_name
from ..home.paths import Home
from ..home.seen_heads import SeenHeads

MARKER = ".git/seat-original"


class Marker:
    """What a study's marker, or the lack of one, says about its folder."""

    def __init__(self, folder: Path, home: Home, has_git: bool) -> None:
        self._folder, self._home, self._has_git = folder, home, has_git
        self._is_here = False

    @property
    def is_here(self) -> bool:
        """It is the original, and has not moved since it was last written to."""
        self._is_here = self._is_here or _marked_path(self._folder) == str(self._folder)
        return self._is_here

    def is_clone(self, state: State) -> bool:
        """A clone may lag other copies; the original of a locally ordered study never does."""
        if state.charter.order == "remote":
            return self._has_git
        return not self.is_here and (self._is_missing() or bool(self._copied_from(state)))

    def is_scratch_copy(self) -> bool:
        """The marker leads back to an original, whether or not this user has opened that one."""
        return not self.is_here and bool(_original_among(self._folder, [_marked_path(self._folder) or ""]))

    def why_read_only(self, state: State) -> str:
        """Say why a clone in local order may not write."""
        if not self._is_missing() and (source := self._copied_from(state)):
            return f"This is a copy of {source}. Write there, or delete that one if this is to take its place"
        return (
            "This is a read-only clone. Write in the original, with --study DIR, "
            'or have a steward set order = "remote"'
        )

    def note_move(self) -> None:
        """For a writer, in a study that is no clone."""
        if not self.is_here and self._has_git and not self.is_scratch_copy():
            mark(self._folder)

    def _is_missing(self) -> bool:
        return self._has_git and _marked_path(self._folder) is None

    def _copied_from(self, state: State) -> Path | None:
        """Only a folder that this user has opened counts, so a copy with a home of its own can be written."""
        heads = SeenHeads(self._home.study_folder(state.founding.id), self._folder).all()
        return _original_among(self._folder, (it.where for it in heads))


def mark(folder: Path) -> None:
    disk.replace(folder / MARKER, os.fsencode(folder))


def _marked_path(folder: Path) -> str | None:
    """None if there is no marker. Version 0.1.0 left it empty."""
    try:
        return os.fsdecode((folder / MARKER).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None


def _original_among(folder: Path, places: Iterable[str]) -> Path | None:
    """The one of these other folders that this one is a copy of, if there is one."""
    best, claim = None, _claim(folder)
    for place in (Path(it) for it in places if it):
        with suppress(OSError):
            if (
                (its := _claim(place)) > claim
                and not place.samefile(folder)
                and _founding(place) == _founding(folder)
            ):
                best, claim = place, its
    return best


def _claim(folder: Path) -> tuple[bool, bool, int]:
    """Among equals the oldest wins: copying renews a file's ctime, and moving its folder does not."""
    if (path := _marked_path(folder)) is None:
        return False, False, 0
    return True, path == str(folder), -(folder / MARKER).stat().st_ctime_ns


def _founding(folder: Path) -> bytes:
    with (folder / segment_name(0)).open("rb") as file:
        return file.readline(1 << 17)
