"""A digest of a folder's content that is the same on any machine, and costs little after the first time."""

import hashlib
import os
import socket
import stat
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

from ....charter.entries.values import digest
from ...data.files import sha256
from ...files import spares, tree
from ..code.working_tree import is_environment

# The status of each file, by its path within the folder.
Listing = dict[str, os.stat_result]

# Files and folders beyond this many are not looked at. Those nearest to the top come first.
MOST_IN_FOLDER = 20_000
# A larger folder would take minutes to read, so only evenly spaced blocks of each large file are read.
_MOST_READ_WHOLE = 32 << 30
_BLOCKS, _BLOCK_BYTES = 16, 64 << 10
# A file this large has its own note, so that it is not read again when another file changes.
_NOTED_BYTES = 16 << 20


def list_files(root: Path) -> Listing:
    """Links are followed. Hidden files, such as a download's own notes, and environments are left out."""
    files: Listing = {}
    waiting, entered, room = deque([""]), set(), MOST_IN_FOLDER
    while waiting and room > 0:
        folder = waiting.popleft()
        try:
            names = sorted(os.listdir(f"{root}/{folder}"))  # noqa: PTH208
        except OSError:
            continue
        names = [name for name in names if not name.startswith(".") and name != "__pycache__"][:room]
        room -= len(names)
        for name in names:
            with suppress(OSError):
                status = os.stat(f"{root}/{folder}{name}")  # noqa: PTH116
                if stat.S_ISREG(status.st_mode):
                    files[folder + name] = status
                elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in entered:
                    entered.add((status.st_dev, status.st_ino))
                    if not is_environment(root / folder / name):
                        waiting.append(f"{folder}{name}/")
    return files


def content_digest(root: Path, files: Listing, notes: str) -> str:
    """Files that are as they were when a note was left in the folder `notes` are not read again."""
    is_sampled = sum(status.st_size for status in files.values()) > _MOST_READ_WHOLE
    # Another host may have other files at the same path.
    place = f"{socket.gethostname()} {is_sampled} {root}"

    def of_file(path: str) -> str:
        size = files[path].st_size
        read = partial(_sample, root / path, size) if is_sampled else partial(sha256, root / path)
        # One that this user may not read cannot have mattered to the command.
        with suppress(PermissionError):
            if size < _NOTED_BYTES:
                return read()
            return spares.remembered(
                notes, f"{place}/{path}", partial(spares.named_files, str(root), [path]), read
            )
        return ""

    return spares.remembered(
        notes,
        f"{place} {digest([path.encode(*tree.AS_BYTES) for path in files])}",
        partial(spares.named_files, str(root), list(files)),
        lambda: tree.digest({path: ("file", of_file(path)) for path in files}),
    )


def _sample(file: Path, size: int) -> str:
    if size <= _BLOCKS * _BLOCK_BYTES:
        return sha256(file)
    hasher = hashlib.sha256(b"%d\0" % size)
    with file.open("rb") as content:
        for block in range(_BLOCKS):
            hasher.update(
                os.pread(content.fileno(), _BLOCK_BYTES, (size - _BLOCK_BYTES) * block // (_BLOCKS - 1))
            )
    return hasher.hexdigest()
