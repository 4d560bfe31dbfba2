"""An export of a pinned tree that leaves its sealed files out, and the whole export made again from the data.

In their place it has a note of which sealed file each one equals. The note holds no file's digest, from which
a short file such as a label could be guessed.
"""

import io
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec

from ....charter import InputError
from ....charter.plans.plan import Source
from ...files import tree
from .sealed import SealedData, converted, files_of
from .source import exported, tree_contents

# No commit can have this path.
_NOTE = ".git/withheld.json"


class Withheld(msgspec.Struct, frozen=True):
    kind: tree.Kind
    # The digest of the data set, and what `sealed.Original` says of the file.
    data: str
    inner: str
    is_converted: bool


def to_withhold(
    repository: Path, source: Source, sealed: list[tuple[str, SealedData]], digests: set[str]
) -> dict[str, Withheld]:
    """The entries of an export that are copies of some data sets, each of which is given with its digest.

    Among the `digests` of data that is not at hand, that of a single file is enough to know it by.
    """
    files = tree_contents(repository, source) if digests else {}
    contents, absent = {path: file.digest for path, file in files.items()}, digests - dict(sealed).keys()
    return {
        file.entry: Withheld(file.kind, file.digest, "", False)
        for file in files.values()
        if file.digest in absent
    } | {
        files[path].entry: Withheld(files[path].kind, digest, *original)
        for digest, data in sealed
        for path, original in data.copies_among(contents).items()
    }


def export_without(repository: Path, source: Source, withheld: Mapping[str, Withheld], file: Path) -> None:
    note = msgspec.json.encode(withheld, order="sorted")
    first = [tree.Entry(_NOTE, "file", len(note), io.BytesIO(note))] if withheld else []
    rest = (entry for entry in exported(repository, source) if entry.path not in withheld)
    tree.write_archive(chain(first, rest), file)


def withheld_from(export: Path) -> dict[str, Withheld]:
    """What an export's note lists. It is empty if the export is whole, or cannot be read."""
    with suppress(OSError, InputError, msgspec.DecodeError):
        for entry in tree.read_archive(export):
            if entry.path == _NOTE:
                return msgspec.json.decode(entry.content.read(), type=dict[str, Withheld])
            break
    return {}


def make_whole(export: Path, locate: Callable[[str], Path], file: Path) -> None:
    """`locate` finds a data set by its digest. The note may be anyone's, so the caller checks the result."""
    withheld = withheld_from(export)
    data = {digest: files_of(locate(digest)) for digest in {entry.data for entry in withheld.values()}}

    def restored() -> Iterator[tree.Entry]:
        for path, entry in withheld.items():
            if (original := data[entry.data].get(entry.inner)) is None:
                raise InputError(f"the sealed data has no file {entry.inner!r}")
            with original.open("rb") as content, tempfile.TemporaryFile(dir=file.parent) as changed:
                if entry.is_converted:
                    changed.writelines(converted(content))
                given = changed if entry.is_converted else content
                size = given.seek(0, io.SEEK_END)
                given.seek(0)
                yield tree.Entry(path, entry.kind, size, given)

    rest = (entry for entry in tree.read_archive(export) if entry.path != _NOTE)
    tree.write_archive(chain(rest, restored()), file)
