"""Finds copies of sealed data by their content, so that it does not matter where a seat keeps the data.

A file is a copy if it is part of a copy of the whole data set. It is one too if it equals a sealed file that
is long enough to tell by, and that the plan's unsealed data does not share. An empty file is never a copy.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from ...data.files import pinned_files, reading, sha256
from ...job import Copies

# The SHA-256 of each file, by its path.
Contents = Mapping[str, str]
# A shorter file, such as a label or a version, may equal a sealed one by chance.
_TELLING_BYTES = 16
# Each place that is hidden within other data takes a mount of its own.
_MOST_HIDDEN = 128
# Git takes a file for text if this many bytes at its start hold no NUL.
_SNIFFED_BYTES = 8000


class Original(NamedTuple):
    """The sealed file that a copy equals."""

    # Its path within the data set, which is "" if the data set is one file.
    inner: str
    # Whether the copy is as git may store text, with each CR LF made an LF.
    is_converted: bool


class SealedData:
    """One sealed data set, beside the plan's `unsealed` ones."""

    def __init__(self, path: Path, unsealed: Iterable[Path]) -> None:
        with reading(path):
            files = {inner: file for inner, file in files_of(path).items() if file.stat().st_size}
            self._sizes = {inner: file.stat().st_size for inner, file in files.items()}
            self._plain = {inner: sha256(file) for inner, file in files.items()}
            self._converted = {
                inner: _converted_digest(file) or self._plain[inner] for inner, file in files.items()
            }
        self._shared: set[str] = set()
        # For each unsealed data set, the files and folders within it that are copies of this one.
        self.within: dict[Path, list[str]] = {}
        for other in unsealed:
            self.within[other], shared = self._search(other)
            self._shared |= shared

    def copies_among(self, contents: Contents) -> dict[str, Original]:
        """The copies among a repository's files, by their paths."""
        found: dict[str, Original] = {}
        secret = {inner for inner, content in self._plain.items() if content not in self._shared}
        for is_converted, own in ((True, self._converted), (False, self._plain)) if secret else ():
            telling = {own[inner]: inner for inner in sorted(secret) if self._sizes[inner] >= _TELLING_BYTES}
            inners = {path: telling[content] for path, content in contents.items() if content in telling}
            inners |= {
                path: inner for copy in self._whole_copies(own, contents) for path, inner in copy.items()
            }
            found |= {
                path: Original(inner, is_converted and own[inner] != self._plain[inner])
                for path, inner in inners.items()
            }
        return found

    def read_alike(self, files: Mapping[str, Path]) -> dict[str, str]:
        """The contents of those files that have a sealed file's size. No other is read."""
        sizes = set(self._sizes.values())
        return {path: sha256(file) for path, file in files.items() if file.stat().st_size in sizes}

    def _search(self, other: Path) -> tuple[list[str], set[str]]:
        """The places to hide within an unsealed data set, and the contents that it then still shares."""
        with reading(other):
            files = {inner: file for inner, file in files_of(other).items() if file.stat().st_size}
            contents = self.read_alike(files)
        places, copied = list[str](), set[str]()
        for copy in self._whole_copies(self._plain, contents):
            copied |= copy.keys()
            path, inner = next(iter(copy.items()))
            folder = path.removesuffix(inner) if len(copy) > 1 else ""
            is_alone = folder and sum(name.startswith(folder) for name in files) == len(copy)
            places += [folder.rstrip("/")] if is_alone else copy
        # Data that is nothing but the sealed data was given to training on purpose.
        if len(copied) == len(files) or len(places) > _MOST_HIDDEN:
            return [], set(contents.values())
        return sorted(places), {content for path, content in contents.items() if path not in copied}

    def _whole_copies(self, own: Contents, contents: Contents) -> Iterator[dict[str, str]]:
        """For each copy of the whole data set, the path within the data set of each of its files.

        A single file may have any name. Several must have their own names, within some one folder.
        """
        if not own:
            return
        largest = max(own, key=self._sizes.__getitem__)
        for path in (path for path, content in contents.items() if content == own[largest]):
            if len(own) == 1:
                yield {path: largest}
            elif f"/{path}".endswith(f"/{largest}"):
                folder = path.removesuffix(largest)
                if all(contents.get(folder + inner) == content for inner, content in own.items()):
                    yield {folder + inner: inner for inner in own}


def find_copies(
    data: Mapping[str, Path], sealed: Iterable[str], tree: Contents, inputs: Mapping[str, Path]
) -> dict[str, Copies]:
    """For each of a plan's sealed names, the copies in its tree, its inputs and its other data."""
    unsealed = {name: path for name, path in data.items() if name not in sealed}
    found = {}
    for name in sealed:
        own = SealedData(data[name], unsealed.values())
        found[name] = Copies(
            paths=sorted(own.copies_among({**tree, **own.read_alike(inputs)})),
            in_data={other: own.within[path] for other, path in unsealed.items() if own.within[path]},
        )
    return found


def files_of(path: Path) -> dict[str, Path]:
    """A data set's files, by their paths within it."""
    return {name.partition("/")[2]: file for name, file in pinned_files(path).items()}


def converted(content: IO[bytes]) -> Iterator[bytes]:
    """A text's bytes, with each CR LF made an LF."""
    while block := content.read(1 << 20):
        while block.endswith(b"\r") and (following := content.read(1)):
            block += following
        yield block.replace(b"\r\n", b"\n")


def _converted_digest(file: Path) -> str:
    """It is "" unless the file begins as a text whose lines end in CR LF."""
    with file.open("rb") as content:
        if b"\0" in (start := content.read(_SNIFFED_BYTES)) or b"\r\n" not in start:
            return ""
        content.seek(0)
        hasher = hashlib.sha256()
        for block in converted(content):
            hasher.update(block)
        return hasher.hexdigest()
