"""The files of a folder or an archive, read within stated limits. Nothing is ever unpacked to disk."""

import gzip
import hashlib
import lzma
import os
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from ...charter import InputError
from ...charter.entries.values import digest
from ...charter.plans.plan import DataPin

MAX_BYTES = 2**31
MAX_FILES = 1_000_000
MAX_PATH = 1024

TAR = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__"}

Files = dict[PurePosixPath, bytes]


@contextmanager
def reading(source: Path) -> Iterator[None]:
    """Whatever goes wrong with the user's files is bad input."""
    try:
        if source.exists() and not (source.is_file() or source.is_dir()):
            raise InputError(f"{source} is a pipe or a device; save its content in a file")
        yield
    except OSError as error:
        if error.filename and (link := Path(error.filename)).is_symlink() and not link.exists():
            raise InputError(f"{link} is a link that leads to no file; repair or remove it") from error
        raise InputError(f"cannot read {error.filename or source}: {error.strerror or error}") from error
    except (EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{source} is damaged or cut short; get it again") from error


def is_collection(source: Path) -> bool:
    return source.is_dir() or source.name.lower().endswith((*TAR, ".zip"))


def read_files(source: Path) -> tuple[Files, list[PurePosixPath]]:
    """Every visible file of a folder or an archive, by its path inside, and the paths of the hidden ones."""
    read = _read_folder if source.is_dir() else _read_zip if source.suffix.lower() == ".zip" else _read_tar
    hidden: list[PurePosixPath] = []
    files = read(source, Limits(source), hidden)
    return files, [name for name in hidden if not any(map(_is_clutter, name.parts))]


class Limits:
    """Counts what a source says that it holds, before any of it is read."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self.files = self.bytes = 0

    def admit(self, name: str, size: int) -> PurePosixPath:
        self.files += 1
        self.bytes += size
        path = _inner(name)
        if len(name) > MAX_PATH:
            raise InputError(f"{self.source} has a path of over {MAX_PATH:,} characters: {name[:60]}…")
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{self.source} has a path that leads outside it: {name}")
        if self.files > MAX_FILES:
            raise InputError(f"{self.source} holds more than the limit of {MAX_FILES:,} files")
        if self.bytes > MAX_BYTES:
            raise InputError(f"{self.source} holds more than the limit of {MAX_BYTES:,} bytes, unpacked")
        return path


def _read_folder(source: Path, limits: Limits, hidden: list[PurePosixPath]) -> Files:
    paths: dict[PurePosixPath, Path] = {}
    for name, path in _walk(source):
        if _is_hidden(name):
            hidden.append(name)
        elif paths.setdefault(name, path) is not path:
            raise InputError(f"{source} has two files named {name}, with accents spelt two ways; rename one")
        else:
            limits.admit(str(name), path.stat().st_size)
    return {name: path.read_bytes() for name, path in paths.items()}


def _read_zip(source: Path, limits: Limits, hidden: list[PurePosixPath]) -> Files:
    try:
        with zipfile.ZipFile(source) as archive:
            members = {}
            for member in archive.infolist():
                spelt = member.filename.replace("\\", "/")  # as Windows PowerShell writes paths
                name = limits.admit(spelt, member.file_size)
                if not spelt.endswith("/"):
                    members[name] = member
            hidden += filter(_is_hidden, members)
            return {name: archive.read(member) for name, member in members.items() if not _is_hidden(name)}
    # How zipfile reports a password, an unknown version or compression, and a name that will not decode.
    except (RuntimeError, ValueError, IndexError) as error:
        raise InputError(f"cannot read {source}: {error}; unpack it and add the folder") from error


def _read_tar(source: Path, limits: Limits, hidden: list[PurePosixPath]) -> Files:
    files: Files = {}
    with tarfile.open(source) as archive:
        for member in archive:
            name = limits.admit(member.name, member.size)
            if member.isdir():
                continue
            if _is_hidden(name):
                hidden.append(name)
            elif member.islnk() and _inner(member.linkname) in files:
                files[name] = files[_inner(member.linkname)]
            elif member.isfile() and (stream := archive.extractfile(member)):
                files[name] = stream.read()
            else:
                raise InputError(
                    f"{source}: {member.name} is a link or a device; pack the files themselves, as "
                    "`tar --dereference` does, or add the archive with --raw for command plans"
                )
    return files


def gunzip(name: PurePosixPath, packed: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=31)
    content = inflater.decompress(packed, MAX_BYTES)
    if inflater.unconsumed_tail:
        raise InputError(f"{name} holds more than the limit of {MAX_BYTES:,} bytes, unpacked")
    if not inflater.eof:
        raise gzip.BadGzipFile(f"{name} is cut short")
    return content


def fingerprint(path: Path) -> DataPin:
    """Pins any file or folder by its raw bytes and inner paths, for a command that reads it as it is.

    Nothing is known of its splits, so all of it counts as the test set.
    """
    with reading(path):
        if not path.is_dir():
            whole = sha256(path)
        elif files := {str(name): sha256(file) for name, file in _walk(path)}:
            whole = digest(files)
        else:
            raise InputError(f"{path} holds no files")
    return DataPin(digest=whole, test=whole)


def pinned_files(path: Path) -> dict[str, Path]:
    """List the files that `fingerprint` covers, by names that begin with the file's or the folder's own."""
    top = _inner(path.name) if path.name not in ("", "..") else PurePosixPath("data")
    with reading(path):
        return {str(top / name): file for name, file in _walk(path)} if path.is_dir() else {str(top): path}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _walk(root: Path) -> Iterator[tuple[PurePosixPath, Path]]:
    """Regular files, without what version control and file browsers leave. Links are followed."""

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        here = Path(folder)
        folders[:] = [name for name in folders if not _is_clutter(name)]
        for name in folders:
            if (here / name).is_symlink() and here.resolve().is_relative_to((here / name).resolve()):
                raise InputError(f"{here / name} is a link to a folder that holds it")
        inside = _inner(here.relative_to(root).as_posix())
        for name in names:
            path = here / name
            if not _is_clutter(name) and (path.is_file() or not path.exists()):  # a dead link fails when read
                yield inside / _inner(name), path


def _inner(name: str) -> PurePosixPath:
    # macOS spells accents in file names decomposed. Bytes that are not UTF-8 are kept as escapes.
    return PurePosixPath(unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode())


def _is_clutter(name: str) -> bool:
    return name in (".git", ".DS_Store") or name.startswith("._") or name.lower() in _CLUTTER


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part.startswith(".") or _is_clutter(part) for part in path.parts)
