"""Packs files into an archive. Large ones are moved into it, so that the disk never holds them twice.

The archive is first laid out with a hole for each file, and a journal says where the holes are. Each file is
then copied from its end backwards, and cut short once that part is safely in the archive. What is left of a
file is thus always what is left to move, and a move that was killed can be finished.
"""

import os
import stat
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from ...files import tree
from ...files.atomic import replacing

# The most that is on the disk twice. Less than this in all is simply copied.
SPARE_BYTES = 64 << 20
_BLOCK = 1 << 20


class _Hole(msgspec.Struct, array_like=True):
    # Relative to the archive's folder. Bytes, since a file's name need not be valid text.
    path: bytes
    offset: int
    size: int


class Packing:
    """`begin`, and then `finish`. Between the two the files are still whole, and can be read."""

    def __init__(self, archive: Path) -> None:
        self._archive, self._folder = archive, archive.parent
        self._partial, self._journal = archive.with_suffix(".filling"), archive.with_suffix(".moved")

    @property
    def has_taken_files(self) -> bool:
        """Whether the files are, or are about to be, in the archive alone."""
        return self._journal.exists()

    def begin(self, files: Sequence[tuple[str, Path]]) -> None:
        """Each comes with its name in the archive. The bytes will be those of `tree.write_archive`."""
        entries = (
            (entry._replace(path=name), file)
            for name, file in files
            for entry in tree.read_files(file.parent, [file.name])
        )
        # A script may have made its output a link to some folder of the user's, which is not ours to empty.
        is_ours = all(file.is_relative_to(self._folder) for _, file in files)
        if not is_ours or sum(it.lstat().st_size for _, it in files if it.is_file()) < SPARE_BYTES:
            tree.write_archive((entry for entry, _ in entries), self._archive)
            return
        holes = []
        self._archive.unlink(missing_ok=True)
        with self._partial.open("wb") as archive:
            for entry, file in entries:
                member = tree.member(entry)
                archive.write(member.tobuf(tarfile.PAX_FORMAT))
                if member.size:
                    holes.append(_Hole(bytes(file.relative_to(self._folder)), archive.tell(), member.size))
                    archive.seek(_rounded_up(member.size, tarfile.BLOCKSIZE), os.SEEK_CUR)
            archive.truncate(_rounded_up(archive.tell() + 2 * tarfile.BLOCKSIZE, tarfile.RECORDSIZE))
            _flush(archive)
        with replacing(self._journal, durable=True) as journal:
            journal.write(msgspec.msgpack.encode(holes))

    def finish(self) -> None:
        """It does nothing if nothing is left to move."""
        if not (self.has_taken_files and self._partial.exists()):
            return
        self._flush_names()
        # Files whose content is in the archive but may not be on its disk yet, and the size to cut each to.
        cuts: dict[Path, int] = {}
        unflushed = 0
        with self._partial.open("r+b") as archive:
            for hole in msgspec.msgpack.decode(self._journal.read_bytes(), type=list[_Hole]):
                file = self._folder / os.fsdecode(hole.path)
                end = min(hole.size, file.stat().st_size) if file.exists() else 0
                while end:
                    start = max(0, end - (SPARE_BYTES - unflushed))
                    _copy(file, start, end, archive, hole.offset)
                    cuts[file], unflushed, end = start, unflushed + end - start, start
                    if unflushed >= SPARE_BYTES:
                        _cut(cuts, archive)
                        unflushed = 0
            _cut(cuts, archive)
        self._partial.replace(self._archive)
        self._flush_names()

    def note_unpacked(self) -> None:
        """The files have been put back."""
        self._journal.unlink(missing_ok=True)

    def _flush_names(self) -> None:
        descriptor = os.open(self._folder, os.O_RDONLY)
        # Some network file systems cannot flush a folder, and have no need to.
        with suppress(OSError):
            os.fsync(descriptor)
        os.close(descriptor)


def _copy(file: Path, start: int, end: int, archive: IO[bytes], offset: int) -> None:
    with file.open("rb") as source:
        source.seek(start)
        archive.seek(offset + start)
        for at in range(start, end, _BLOCK):
            archive.write(source.read(min(_BLOCK, end - at)))


def _cut(cuts: dict[Path, int], archive: IO[bytes]) -> None:
    _flush(archive)
    for file, size in cuts.items():
        if not size:
            file.unlink()
        # Its other name may be the user's own file, or one that has yet to be moved.
        elif (status := file.stat()).st_nlink == 1:
            file.chmod(status.st_mode | stat.S_IWUSR)
            os.truncate(file, size)
    cuts.clear()


def _flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _rounded_up(size: int, unit: int) -> int:
    return size + -size % unit
