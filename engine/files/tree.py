"""A tree of files as a stream of entries, with one digest and one archive form wherever it came from.

Only paths, contents and the executable bit count. Times, owners and empty folders do not.
"""

import hashlib
import io
import os
import shutil
import stat
import sys
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Literal, NamedTuple

from ...charter import InputError
from .atomic import replacing

Kind = Literal["file", "executable", "link"]
# Each path's kind and SHA-256.
Manifest = dict[str, tuple[Kind, str]]

_BLOCK = 1 << 20
# `path.encode(*AS_BYTES)` is `os.fsencode(path)` at a third of the cost, for loops over every file.
AS_BYTES = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


class Entry(NamedTuple):
    path: str
    kind: Kind
    size: int
    # Of a link, its target. Readable only until the next entry is drawn.
    content: IO[bytes]


def _link(path: str, target: str) -> Entry:
    content = os.fsencode(target)
    return Entry(path, "link", len(content), io.BytesIO(content))


def _kind(mode: int) -> Kind:
    return "executable" if mode & stat.S_IXUSR else "file"


def inside(root: Path, path: str) -> Path:
    """`path` under `root`. It may come from someone else, so it cannot lead anywhere else."""
    if "\0" in path or any(part in ("", ".", "..") for part in path.split("/")):
        raise InputError(f"the path {path!r} does not stay inside its folder")
    return root / path


def make_way(root: Path, path: str) -> Path:
    """Give `path` under `root`, with its folders made. Each takes the place of any link that is there."""
    file = inside(root, path)
    for folder in (root / inner for inner in reversed(Path(path).parents[:-1])):
        if folder.is_symlink():
            folder.unlink()
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def read_files(root: Path, paths: Iterable[str], *, follow: bool = False) -> Iterator[Entry]:
    """Read the paths that are now files or links. With `follow`, a link counts as what it leads to."""
    for path in paths:
        file = root / path
        if file.is_symlink() and not follow:
            yield _link(path, str(file.readlink()))
        elif file.is_file():
            with file.open("rb") as content:
                status = os.fstat(content.fileno())
                yield Entry(path, _kind(status.st_mode), status.st_size, content)


def list_folder(root: Path, *, follow: bool = False) -> list[str]:
    return sorted(
        Path(folder, name).relative_to(root).as_posix()
        for folder, folders, files in os.walk(root, followlinks=follow)
        for name in folders + files
    )


def statuses(folder: str, *, follow: bool = False) -> list[tuple[str, os.stat_result]]:
    """Each name in one folder, with its status. Asking by descriptor spares the system a walk for each."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        names = os.listdir(descriptor)  # noqa: PTH208
        return [(it, os.stat(it, dir_fd=descriptor, follow_symlinks=follow)) for it in names]
    finally:
        os.close(descriptor)


def read_archive(file: Path) -> Iterator[Entry]:
    # Neither compressed nor sparse, so an archive cannot unpack to more than its own size.
    try:
        with tarfile.open(file, "r:") as archive:
            for member in archive:
                if member.issym():
                    yield _link(member.name, member.linkname)
                elif member.isreg() and not member.issparse() and (content := archive.extractfile(member)):
                    if not 0 <= member.size <= file.stat().st_size - member.offset_data:
                        raise tarfile.ReadError("it is cut short")
                    yield Entry(member.name, _kind(member.mode), member.size, content)
                else:
                    raise tarfile.ReadError(f"{member.name!r} is not a plain file or a link")
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError) as error:
        raise InputError(f"{file.name} is not a usable archive: {error}") from None


def member(entry: Entry) -> tarfile.TarInfo:
    """An entry's header in an archive."""
    header = tarfile.TarInfo(entry.path)
    header.mode = 0o644 if entry.kind == "file" else 0o755
    if entry.kind == "link":
        header.type, header.linkname = tarfile.SYMTYPE, os.fsdecode(entry.content.read())
    else:
        header.size = entry.size
    return header


def write_archive(entries: Iterable[Entry], file: Path) -> None:
    """The same entries always give the same bytes. The file appears whole or not at all."""
    with (
        replacing(file) as draft,
        tarfile.open(fileobj=draft, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for entry in entries:
            archive.addfile(member(entry), entry.content)


def write_folder(entries: Iterable[Entry], root: Path) -> list[str]:
    """Write into a folder that holds no link, and give the paths written."""
    paths, links = [], []
    root.mkdir(parents=True, exist_ok=True)
    try:
        for entry in entries:
            file = inside(root, entry.path)
            file.parent.mkdir(parents=True, exist_ok=True)
            paths.append(entry.path)
            if entry.kind == "link":
                links.append((file, os.fsdecode(entry.content.read())))
                continue
            with file.open("xb") as written:
                shutil.copyfileobj(entry.content, written, _BLOCK)
            file.chmod(0o644 if entry.kind == "file" else 0o755)
        # Last, when every folder exists, so that nothing is ever written through a link.
        for file, target in links:
            file.symlink_to(target)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"two entries claim the path {file.relative_to(root).as_posix()!r}") from None
    return paths


def manifest(entries: Iterable[Entry]) -> Manifest:
    found: Manifest = {}
    for entry in entries:
        hasher = hashlib.sha256()
        while block := entry.content.read(_BLOCK):
            hasher.update(block)
        found[entry.path] = entry.kind, hasher.hexdigest()
    return found


def digest(files: Manifest) -> str:
    """SHA-256 over `path NUL kind SP sha256 NUL` for each file, in byte order."""
    lines = sorted([f"{path}\0{kind} {it}\0".encode(*AS_BYTES) for path, (kind, it) in files.items()])
    return hashlib.sha256(b"".join(lines)).hexdigest()
