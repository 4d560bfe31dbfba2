"""What one command cell leaves for the next, so that a cell's cost does not grow with its code and data.

A job's `spares` is a folder that commands cannot see, and that lasts as long as one `seat run`. It holds
copies of the pinned tree that no cell is using, and the digests of data. Neither is believed unless each
file still has the mark that it had when it was read. A mark includes the time of the last change, which no
program can set.
"""

import hashlib
import marshal
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from . import tree
from .atomic import replacing

# A file's mode, size, inode, and times of last write and last change.
Mark = tuple[int, int, int, int, int]
# The names of some files, each with its status, and the folder that those names start from.
Listing = tuple[str, list[tuple[str, os.stat_result]]]
Files = Callable[[], Iterable[Listing]]
# A second change within one tick of the file system's clock would not show. No clock is coarser than this.
_TICK_NS = 2 * 10**9
_ABANDONED_SECONDS = 24 * 3600


class Copy(NamedTuple):
    """What a copy held when it was made."""

    files: tree.Manifest
    marks: dict[str, Mark]
    # The mode of each folder.
    folders: dict[str, int]
    # The Git LFS files among them: the SHA-256 and size of each.
    pointers: dict[str, tuple[str, int]]


def _mark(it: os.stat_result) -> Mark:
    return it.st_mode, it.st_size, it.st_ino, it.st_mtime_ns, it.st_ctime_ns


def note_copy(spares: str, root: Path, digest: str, copy: Copy, paths: Iterable[str]) -> None:
    """Mark the files at these paths, which are known to be as pinned, and keep all the marks."""
    # Dated back, so that any write shows.
    then = time.time_ns() - _TICK_NS // 2
    folders = {""}
    for path in paths:
        os.utime(file := f"{root}/{path}", ns=(then, then), follow_symlinks=False)
        copy.marks[path] = _mark(os.lstat(file))
        while (path := path.rpartition("/")[0]) not in folders:
            folders.add(path)
    copy.folders.update({it: (root / it).stat().st_mode for it in folders - copy.folders.keys()})
    _save(Path(spares, f"{root.stat().st_ino}.note"), (digest, tuple(copy)))


def put_copy(spares: str, root: Path) -> None:
    """Move a copy that nothing uses any more to the spares. It stays if they are on another file system."""
    with suppress(OSError):
        if Path(spares, f"{(inode := root.lstat().st_ino)}.note").exists():
            root.rename(Path(spares, f"{inode}.copy"))


def take_copy(spares: str, root: Path, digest: str) -> Copy | None:
    """Move a spare to `root`, and clear it of all but the files that are as they were: those in `marks`."""
    for spare in Path(spares).glob("*.copy"):
        held, fields = _load(spare.with_suffix(".note")) or ("", ())
        if held != digest:
            continue
        try:
            # Of several cells, only one succeeds in this.
            spare.rename(root)
        except OSError:
            continue
        try:
            copy = Copy(*fields)
            return copy._replace(marks=_sweep(root, copy))
        except OSError:
            remove(root)
    return None


def _sweep(root: Path, copy: Copy) -> dict[str, Mark]:
    intact, marks, waiting = {}, copy.marks, [""]
    while waiting:
        folder = waiting.pop()
        _reset_folder(f"{root}/{folder}", copy.folders[folder])
        inside = folder and f"{folder}/"
        for name, status in tree.statuses(f"{root}/{folder}"):
            if (mark := _mark(status)) == marks.get(path := inside + name):
                intact[path] = mark
            elif not stat.S_ISDIR(status.st_mode):
                (root / path).unlink()
            elif path in copy.folders:
                waiting.append(path)
            else:
                shutil.rmtree(root / path)
    return intact


def _reset_folder(folder: str, mode: int) -> None:
    """Its own mark is of no use, since it changes with whatever is written inside."""
    if os.stat(folder).st_mode != mode:  # noqa: PTH116
        Path(folder).chmod(stat.S_IMODE(mode))
    # A run could leave things for the next in these. Some file systems have none.
    if sys.platform == "linux":
        with suppress(OSError):
            for name in (it for it in os.listxattr(folder) if it.startswith("user.")):
                os.removexattr(folder, name)


def remembered(spares: str, name: str, files: Files, digest: Callable[[], str]) -> str:
    """The `digest` of some files, which are read only if they or their marks are other than last time."""
    if not spares:
        return digest()
    memo = Path(spares, f"{hashlib.sha256(os.fsencode(name)).hexdigest()}.digest")
    began, (stamp, changed) = time.time_ns(), _stamp(files)
    known: tuple[bytes, str] | None = _load(memo)
    if known and known[0] == stamp:
        return known[1]
    found = digest()
    if stamp and changed < began - _TICK_NS and _stamp(files)[0] == stamp:
        _save(memo, (stamp, found))
    return found


def _stamp(files: Files) -> tuple[bytes, int]:
    """A digest of their marks, which is empty if one cannot be had, and the time of their last change."""
    hasher, changed = hashlib.sha256(), 0
    try:
        for folder, files_there in files():
            marks = [(name, _mark(status)) for name, status in files_there]
            # Version 2 writes equal values alike, wherever they are in memory.
            hasher.update(marshal.dumps((folder, marks), 2))
            changed = max(changed, *[mark[-1] for _, mark in marks], 0)
    except OSError:
        return b"", 0
    return hasher.digest(), changed


def named_files(root: str, paths: Iterable[str]) -> Iterator[Listing]:
    """Links are followed."""
    yield _current(root, [(it, os.stat(f"{root}/{it}")) for it in paths])  # noqa: PTH116


def files_under(path: Path) -> Iterator[Listing]:
    """A file, or every file in a folder. Links are followed, until the system objects."""
    waiting = [str(path)] if path.is_dir() else []
    if not waiting:
        yield from named_files(str(path.parent), [path.name])
    while waiting:
        held = tree.statuses(folder := waiting.pop(), follow=True)
        files = [it for it in held if not stat.S_ISDIR(it[1].st_mode)]
        if len(files) < len(held):
            waiting += [f"{folder}/{name}" for name, status in held if stat.S_ISDIR(status.st_mode)]
        yield _current(folder, files)


def _current(folder: str, files: list[tuple[str, os.stat_result]]) -> Listing:
    """A network file system may answer `stat` from memory, but not `open`."""
    # Linux gives the major number 0 to each file system that is not a plain disk's.
    if all(map(os.major, {status.st_dev for _, status in files})):
        return folder, files
    return folder, [(name, _ask_server(f"{folder}/{name}", status)) for name, status in files]


def _ask_server(path: str, status: os.stat_result) -> os.stat_result:
    if not stat.S_ISREG(status.st_mode):
        return status
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    """The spares of runs that were killed. A live run that loses its own only makes them again."""
    for folder in parent.glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                remove(folder)


def _load(file: Path) -> Any:
    with suppress(OSError, EOFError, ValueError):
        return marshal.loads(file.read_bytes())
    return None


def _save(file: Path, value: Any) -> None:
    """With marshal, since a file's name need not be valid text. A failure only costs time."""
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file, shared=True) as draft:
            draft.write(marshal.dumps(value))
