"""Files named by their SHA-256. Those in `artifacts/` are mirrored; those in `artifacts/local/` never are."""

import fcntl
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from ...charter.entries.payloads import Artifact
from ...ledger import disk

_FOLDERS = {True: "artifacts", False: "artifacts/local"}
_NAME = re.compile(r"[0-9a-f]{64}")
# Commands that read the local files share a lock on this one, and `seat clean` needs that lock to itself.
_IN_USE = "artifacts/local/.in-use"
_MAX_READ = 16 << 20


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Artifacts:
    def __init__(self, study: Path) -> None:
        self._study = study

    def put(self, source: Path, *, mirrored: bool, is_final: bool = False) -> Artifact:
        """A file that `is_final` is never written to again, so on the same disk it is linked, not copied."""
        import shutil

        digest = file_digest(source)
        target = self.path(digest, mirrored=mirrored)
        if not target.exists():
            with disk.replacing(target) as draft:
                if not (is_final and link(source, draft)):
                    shutil.copyfile(source, draft)
        return Artifact(digest=digest, size=source.stat().st_size, mirrored=mirrored)

    def path(self, digest: str, *, mirrored: bool) -> Path:
        return self._study / _FOLDERS[mirrored] / digest

    def put_bytes(self, data: bytes, *, mirrored: bool) -> Artifact:
        digest = hashlib.sha256(data).hexdigest()
        disk.replace(self._study / _FOLDERS[mirrored] / digest, data)
        return Artifact(digest=digest, size=len(data), mirrored=mirrored)

    def find(self, digest: str) -> Path | None:
        paths = (self._study / folder / digest for folder in _FOLDERS.values())
        return next((path for path in paths if path.is_file()), None)

    def read(self, digest: str) -> bytes | None:
        """A small mirrored file, if it is here and unaltered."""
        with suppress(OSError), (self._study / _FOLDERS[True] / digest).open("rb") as file:
            if hashlib.sha256(data := file.read(_MAX_READ)).hexdigest() == digest:
                return data
        return None

    def files(self, *, mirrored: bool | None = None) -> list[Path]:
        folders = (folder for kind, folder in _FOLDERS.items() if mirrored in (None, kind))
        found = (path for folder in folders for path in (self._study / folder).glob("*"))
        return [path for path in found if _NAME.fullmatch(path.name) and path.is_file()]

    def sizes(self) -> dict[Path, int]:
        """The bytes in each local file. One that is removed while they are listed is left out."""
        sizes = {}
        for file in self.files(mirrored=False):
            with suppress(FileNotFoundError):
                sizes[file] = file.stat().st_size
        return sizes

    def in_use(self) -> AbstractContextManager[None]:
        """Within this block, no file that is found or fetched is removed by `seat clean`."""
        return self._locked(fcntl.LOCK_SH)

    def remove(self, file: Path) -> bool:
        """False if the file stays, because some command is within `in_use`."""
        with suppress(BlockingIOError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            file.unlink(missing_ok=True)
            return True
        return False

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        """The block runs without the lock in a study that is read-only, or on a disk that has no locks."""
        path = self._study / _IN_USE
        with ExitStack() as stack:
            try:
                disk.make_folder(path.parent)
                # NFS locks a file exclusively only if it is open for writing.
                may_write = os.access(path if path.exists() else path.parent, os.W_OK)
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT if may_write else os.O_RDONLY, 0o666)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, how)
            except BlockingIOError:
                raise
            except OSError:
                pass
            yield

    def drafts(self) -> list[Path]:
        """Files that are being written, or whose writer was killed."""
        return [path for folder in _FOLDERS.values() for path in (self._study / folder).glob(".*.draft")]


def link(source: Path, target: Path) -> bool:
    """Give a file a second, new name. False if the disk does not allow that."""
    try:
        target.hardlink_to(source.resolve())
        # As a new file would be, so that the others who share the study can read it.
        if (folder := target.parent.stat()).st_mode & stat.S_ISGID:
            os.chown(target, -1, folder.st_gid)
    except OSError:
        target.unlink(missing_ok=True)
        return False
    return True
