"""What a command writes beside its code.

It runs in a copy of the pinned tree, within the run's folder. Whatever is new there, or has been written to,
is moved out when the phase ends, and into the next phase's copy. If everything is killed at once the copy
stays as it was, and its listing still tells those files from the pinned ones.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import msgspec

from . import tree
from .atomic import replacing
from .spares import put_copy

# In a run's folder: the copy, the files taken out of it, and the pinned files that some of those replace.
COPY, BESIDE, REPLACED = "code", "beside", "replaced.json"
# What stands in for each data folder while a phase runs.
STAND_INS = "data"
# While a scorer runs: both sides of its calls to the candidate.
CALLED = "called"
_LISTING = "code.list"


class _Listing(msgspec.Struct):
    """Paths are bytes, since a file's name need not be valid text."""

    # Each pinned file's size, time and SHA-256.
    pinned: dict[bytes, tuple[int, int, str]]
    # Lent to the copy, and no part of what the run wrote.
    lent: set[bytes]


def move_in(folder: Path, pinned: tree.Manifest, lent: set[str]) -> None:
    """List a fresh copy, and give it what the run has written so far."""
    copy, listing = folder / COPY, _Listing({}, set(map(os.fsencode, lent)))
    root = bytes(copy) + b"/"
    for path, (_, digest) in pinned.items():
        try:
            status = os.lstat(root + (name := path.encode(*tree.AS_BYTES)))
        except FileNotFoundError:
            continue
        listing.pinned[name] = status.st_size, status.st_mtime_ns, digest
    with replacing(folder / _LISTING, durable=True) as draft:
        draft.write(msgspec.msgpack.encode(listing))
    replaced = replaced_files(folder)
    for path in empty_folders(folder / BESIDE):
        with suppress(FileExistsError, NotADirectoryError):
            tree.make_way(copy, path).mkdir()
    for path in _files(folder / BESIDE):
        # A revision may have pinned another file there since, and then that one is what runs.
        is_current = path not in pinned or replaced.get(ascii(path)) == pinned[path][1]
        if is_current and path not in lent:
            with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                (folder / BESIDE / path).replace(tree.make_way(copy, path))


def move_out(folder: Path, spares: str = "") -> None:
    """Keep what was written in the copy, if there is one. The rest goes to the `spares`, or is removed."""
    if listing := _listing(folder):
        empty: list[str] = []
        paths, replaced = _written(folder, listing, empty, opening=True), replaced_files(folder)
        if over := {ascii(it): was[2] for it in paths if (was := listing.pinned.get(os.fsencode(it)))}:
            with replacing(folder / REPLACED, durable=True) as draft:
                draft.write(msgspec.json.encode(replaced | over, order="sorted"))
        for path in paths:
            kept = tree.make_way(folder / BESIDE, path)
            # An earlier attempt may have left an empty folder of this name.
            if kept.is_dir() and not kept.is_symlink():
                shutil.rmtree(kept)
            (folder / COPY / path).replace(kept)
        for path in empty:
            with suppress(FileExistsError, NotADirectoryError):
                tree.make_way(folder / BESIDE, path.rstrip("/")).mkdir()
        (folder / _LISTING).unlink()
        if spares:
            put_copy(spares, folder / COPY)
    for name in (COPY, STAND_INS):
        shutil.rmtree(folder / name, ignore_errors=True)
        # The next phase would write through a link that was left in a folder with no permissions.
        with suppress(OSError):
            (folder / name).chmod(0o700)
            open_up(folder / name)
            shutil.rmtree(folder / name)


def written_files(folder: Path) -> list[Path]:
    """List the files that have been moved out, and any that are still in a copy."""
    left = _written(folder, listing, []) if (listing := _listing(folder)) else []
    return [*(folder / BESIDE / it for it in _files(folder / BESIDE)), *(folder / COPY / it for it in left)]


def empty_folders(root: Path) -> list[str]:
    inner = (Path(folder) for folder, folders, files in os.walk(root) if not (folders or files))
    return sorted(folder.relative_to(root).as_posix() for folder in inner if folder != root)


def open_up(root: Path) -> None:
    """Give back any permission that a script took from its own files, so that they can be kept."""
    for folder, folders, files in os.walk(root):
        for path in (f"{folder}/{name}" for name in (*folders, *files)):
            _open(path, os.lstat(path).st_mode)


def _open(path: str, mode: int) -> None:
    needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
    if mode & needed != needed:
        Path(path).chmod(mode | needed)


def _written(folder: Path, listing: _Listing, empty: list[str], *, opening: bool = False) -> list[str]:
    """It adds the empty folders to `empty`. With `opening`, it does what `open_up` does on its way."""
    root, found, waiting = folder / COPY, [], [""]
    while waiting:
        inner = waiting.pop()
        try:
            held = tree.statuses(f"{root}/{inner}")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        # Python's cache, and any that marks itself as one: https://bford.info/cachedir/
        is_cache = f"/{inner}".endswith("/__pycache__/") or any(it == "CACHEDIR.TAG" for it, _ in held)
        if inner and (is_cache or os.fsencode(inner[:-1]) in listing.lent):
            if opening:
                open_up(root / inner)
            continue
        if inner and not held:
            empty.append(inner)
        for name, status in held:
            path, mode = inner + name, status.st_mode
            was = listing.pinned.get(key := path.encode(*tree.AS_BYTES))
            if was and was[0] == status.st_size and was[1] == status.st_mtime_ns and not stat.S_ISDIR(mode):
                continue
            if opening:
                _open(f"{root}/{path}", mode)
            if stat.S_ISDIR(mode):
                waiting.append(f"{path}/")
            elif (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and key not in listing.lent:
                found.append(path)
    return sorted(found)


def _files(root: Path) -> list[str]:
    return [it for it in tree.list_folder(root) if (root / it).is_symlink() or (root / it).is_file()]


def _listing(folder: Path) -> _Listing | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return msgspec.msgpack.decode((folder / _LISTING).read_bytes(), type=_Listing)
    return None


def replaced_files(folder: Path) -> dict[str, str]:
    """The SHA-256 of each pinned file that the run has written to, by `ascii` of its path."""
    with suppress(FileNotFoundError):
        return msgspec.json.decode((folder / REPLACED).read_bytes(), type=dict[str, str])
    return {}
