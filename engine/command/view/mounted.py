"""Under an isolation that can mount, the copy covers each working tree, and all else keeps its usual path."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..code import history
from .base import MOST_MOUNTED, CommandView
from .confined import private_folders
from .stand_ins import StandIn


class MountedView(CommandView):
    def _places_of_copy(self, working_trees: list[Path]) -> list[Path]:
        return working_trees or [self.copy]

    def _outside(self, path: Path) -> Path | None:
        # A link elsewhere may lead to the repository.
        is_inside = any(map(path.is_relative_to, self._places))
        return self._access.outside(path if is_inside else Path(os.path.realpath(path.parent), path.name))

    def _lend(self, source: Path, inner: str) -> None:
        if source.is_symlink():
            super()._lend(source, inner)
            return
        self._lent.add(inner)
        for place in (place for place in self._places if not self._is_exposed(place / inner)):
            self._access.show(source, place / inner)

    def _lend_environments(self) -> Iterator[Path]:
        for root in self.working_trees:
            for inner in self._environments_in(root):
                # It can be written, as one outside the repository can: `uv run` brings its own up to date.
                self._access.show(root / inner, root / inner, writable=not self._job.contained)
                yield root / inner

    def _lend_history(self) -> None:
        """The borrowed objects need another path, since the copy is about to cover their own."""
        super()._lend_history()
        if Path(self._job.repository).is_dir() and (alternates := self.copy / history.ALTERNATES).exists():
            self._lend(Path(alternates.read_text().splitlines()[0]).resolve(), ".git/borrowed")
            alternates.write_text("../borrowed\n")

    def _fill(self, stand_in: StandIn) -> None:
        data, folder, files = stand_in
        self._access.show(folder, data, writable=True)
        if len(files) <= MOST_MOUNTED:
            for inner, real in files.items():
                self._access.show(Path(real), data / inner)
            return
        stand_in.link_files(original := folder.parents[1] / "pinned")
        self._access.show(data, original)
        for sealed in self._unseen.places:
            if sealed.is_relative_to(data) and sealed == sealed.resolve():
                self._access.hide(original / sealed.relative_to(data), like=sealed)

    def _data_path(self, given: Path) -> Path:
        # The data's own name may matter, as `corpus.txt` does where that is a link to a file in a store.
        covered = [
            *self._places,
            *map(Path, self._job.hidden),
            *(private_folders() if self._job.grants else []),
        ]
        return given.resolve() if any(map(given.absolute().is_relative_to, covered)) else given.absolute()
