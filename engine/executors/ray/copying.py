"""Makes a folder on one machine equal to a folder on another, moving only files whose digests differ."""

import shutil
import tempfile
from pathlib import Path
from typing import IO, Protocol

from ....charter import Unavailable
from ...files import tree

_BLOCK = 32 << 20


class CopyEnd(Protocol):
    """One side of a copy. Only small values and blocks pass through it, so it can be an actor."""

    def survey(self, root: str) -> tree.Manifest: ...
    def pack(self, root: str, paths: list[str], follow: bool) -> None: ...
    def read(self) -> bytes: ...
    def write(self, block: bytes) -> None: ...
    def unpack(self, root: str, arriving: tree.Manifest, leaving: list[str]) -> None: ...


class LocalEndpoint:
    """This machine's side of one copy at a time."""

    def __init__(self, scratch: Path) -> None:
        self._archive = scratch / "files.tar"
        self._outgoing: IO[bytes]

    def survey(self, root: str) -> tree.Manifest:
        return tree.manifest(tree.read_files(Path(root), tree.list_folder(Path(root))))

    def pack(self, root: str, paths: list[str], follow: bool) -> None:
        tree.write_archive(tree.read_files(Path(root), paths, follow=follow), self._archive)
        self._outgoing = self._archive.open("rb")
        self._archive.unlink()

    def read(self) -> bytes:
        if not (block := self._outgoing.read(_BLOCK)):
            self._outgoing.close()
        return block

    def write(self, block: bytes) -> None:
        with self._archive.open("ab") as incoming:
            incoming.write(block)

    def unpack(self, root: str, arriving: tree.Manifest, leaving: list[str]) -> None:
        """Files are checked and then renamed into place, so two workers may fill one folder at once."""
        target = Path(root)
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".arriving-") as name:
            staged = Path(name)
            try:
                paths = tree.write_folder(tree.read_archive(self._archive), staged)
            finally:
                self._archive.unlink()
            if tree.manifest(tree.read_files(staged, paths)) != arriving:
                raise Unavailable("files changed while they were being sent between machines")
            for path in leaving:
                tree.inside(target, path).unlink(missing_ok=True)
            for path in paths:
                file = target / path
                if file.is_dir() and not file.is_symlink():
                    shutil.rmtree(file)
                file.parent.mkdir(parents=True, exist_ok=True)
                (staged / path).replace(file)


def copy(
    source: CopyEnd, origin: str, target: CopyEnd, root: str, files: tree.Manifest, follow: bool = False
) -> None:
    """Leave `root` holding exactly `files`, which lie under `origin` at the source."""
    present = target.survey(root)
    if present == files:
        return
    arriving = {path: about for path, about in files.items() if present.get(path) != about}
    source.pack(origin, list(arriving), follow)
    while block := source.read():
        target.write(block)
    target.unpack(root, arriving, [path for path in present if path not in files])
