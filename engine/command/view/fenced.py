"""Under a sandbox that cannot mount, a command starts in the copy, and the working trees cannot be opened."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ...files import beside
from ...host.environment import Software
from ..code import history
from .confined import private_folders
from .linked import LinkedView
from .stand_ins import StandIn

# These end a path within an argument, as in --config=/a/b or in a line for a shell.
_ENDS = r"""\s=,:;'"<>|&()\[\]"""
# From a build's archive, this is where it ran.
_BUILT = f"work/{beside.COPY}"


class FencedView(LinkedView):
    """The `Access` has the copy cover each working tree, so `outside` says where a path there should lead."""

    def _places_of_copy(self, working_trees: list[Path]) -> list[Path]:
        return [self.copy, *working_trees]

    def outside(self, path: Path) -> Path | None:
        return super().outside(Path(self._repointed_path(str(path))))

    def _outside(self, path: Path) -> Path | None:
        is_inside = any(map(path.is_relative_to, self._places))
        return self._access.outside(path if is_inside else Path(os.path.realpath(path.parent), path.name))

    def repointed(self, text: str) -> str:
        # A working tree's own path may hold any character.
        starts = [*(re.escape(str(root)) for root in self.working_trees), "/", r"\.\.(?=/)"]
        paths = rf"(?<![^{_ENDS}])(?:{'|'.join(starts)})[^{_ENDS}]*"
        return re.sub(paths, lambda found: self._repointed_path(found[0]), text)

    def _repointed_path(self, text: str) -> str:
        """A path into a working tree is turned to the copy, and one that climbs out is made absolute."""
        path, ending = Path(os.path.normpath(self.cwd / text)), "/" * text.endswith("/")
        if path.is_relative_to(self.copy) or not self.working_trees:
            return text
        if not text.startswith("/"):
            path = Path(os.path.normpath(self.working_trees[0] / self._source.folder / text))
            text = f"{path}{ending}"
        is_inside = any(map(path.is_relative_to, self.working_trees))
        found = self._access.outside(path if is_inside else Path(os.path.realpath(path)))
        return f"{found}{ending}" if found and found.is_relative_to(self.copy) else text

    def adapt(self, variables: Mapping[str, str]) -> dict[str, str]:
        # Otherwise `uv run` would install the copy in the user's environment, in place of the working tree.
        return ({"UV_NO_SYNC": "1"} if self.environments else {}) | super().adapt(variables)

    def _import_folders(self, software: Software) -> Iterator[str]:
        yield from super()._import_folders(software)
        # A shell script may start any of the environments, and a .pth file there may name the working tree.
        for environment in self.environments if software.program else ():
            for file in sorted(environment.glob("lib/*/site-packages/*.pth")):
                with suppress(OSError):
                    lines = os.fsdecode(file.read_bytes()).splitlines()
                    yield from (line for line in lines if line.startswith("/"))

    def _protect(self) -> None:
        super()._protect()
        # A program may look for its libraries where it was built.
        if self._job.built and (built := Path(self._job.built.archive).resolve().parent / _BUILT).is_dir():
            self._access.show(built, built)

    def _lend(self, source: Path, inner: str) -> None:
        super()._lend(source, inner)
        self._access.show(source, source.resolve())

    def _lend_environments(self) -> Iterator[Path]:
        linked = set(super()._lend_environments())
        others = {root / inner for root in self.working_trees[1:] for inner in self._environments_in(root)}
        for environment in sorted(linked | others):
            self._access.show(environment, environment.resolve(), writable=not self._job.contained)
            yield environment

    def _lend_history(self) -> None:
        super()._lend_history()
        if (alternates := self.copy / history.ALTERNATES).exists():
            objects = Path(os.fsdecode(alternates.read_bytes().splitlines()[0])).resolve()
            self._access.show(objects, objects)

    def _lend_data(self, given: Path) -> Path:
        """Data that lies in the repository is also found by its path from there."""
        lent = super()._lend_data(given)
        for root in (root for root in self.working_trees[:1] if root in given.resolve().parents):
            if not os.path.lexists(self.copy / (inner := given.resolve().relative_to(root).as_posix())):
                LinkedView._lend(self, lent, inner)
        return lent

    def _fill(self, stand_in: StandIn) -> None:
        super()._fill(stand_in)
        # The data's own links may lead to a place that is hidden.
        for real in (real for real in stand_in.files.values() if not real.startswith(f"{stand_in.data}/")):
            if self._access.outside(Path(real)) != Path(real) or self._is_out_of_sight(Path(real)):
                self._access.show(Path(real), Path(real))

    def _is_out_of_sight(self, path: Path) -> bool:
        """Say whether a path will be hidden by the time that the view is finished."""
        return any(
            map(path.is_relative_to, [*self.working_trees, *(private_folders() if self._job.grants else ())])
        )

    def _seal(self) -> None:
        super()._seal()
        # A stand-in leaves sealed files out, but does not cover the folder that holds them.
        for path in self._unseen.places:
            self._access.hide(path.resolve())
