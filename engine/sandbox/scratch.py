"""A folder that is one process's own and ends with it, for an isolation that cannot mount an empty one."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from ..errors import SetupError
from ..files.beside import open_up


def shared_parent() -> Path:
    """All of this user's scratch folders are in one, so that they can be hidden from one another.

    Its path is short, because Python makes Unix sockets in TMPDIR, and a socket's path has 108 bytes.
    """
    parent = Path(tempfile.gettempdir()).resolve() / f"seat-{os.getuid()}"
    parent.mkdir(mode=0o700, exist_ok=True)
    if (status := parent.lstat()).st_uid != os.getuid() or status.st_mode & 0o077:
        raise SetupError("the sandbox cannot be set up", f"{parent} is not private; remove it, or set TMPDIR")
    return parent


class Scratch:
    """Its owner holds a lock on it, so one that has none was left by a process that was killed."""

    def __init__(self) -> None:
        parent = shared_parent()
        turn = _lock(parent, fcntl.LOCK_EX)
        try:
            for other in parent.iterdir():
                with suppress(OSError):
                    _remove(other, _lock(other, fcntl.LOCK_EX | fcntl.LOCK_NB))
            self.folder = Path(tempfile.mkdtemp(prefix="", dir=parent))
            self.remove = weakref.finalize(self, _remove, self.folder, _lock(self.folder, fcntl.LOCK_EX))
        finally:
            os.close(turn)


def _lock(folder: Path, how: int) -> int:
    file = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(file, how)
    except OSError:
        os.close(file)
        raise
    return file


def _remove(folder: Path, lock: int) -> None:
    with suppress(OSError):
        open_up(folder)
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
