"""A candidate's code: how its files differ from the registered ones.

Each change holds the file as it was too, so that any two candidates can be compared with no repository.
"""

import difflib
import hashlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal

import msgspec

from .. import InputError
from ..plans.plan import Plan, Source

MOST_FILES, MOST_BYTES = 200, 8 << 20
# difflib can take time that grows with the square of a file's length.
_MOST_COMPARED_LINES = 5000


class File(msgspec.Struct, frozen=True):
    kind: Literal["file", "executable"]
    content: bytes

    @property
    def mark(self) -> str:
        return f"{self.kind} {hashlib.sha256(self.content).hexdigest()}"


class FileChange(msgspec.Struct, frozen=True):
    # None for a file that is new, or one that is removed.
    was: File | None
    now: File | None


Changes = dict[str, FileChange]


def listing(changes: Changes) -> dict[str, str]:
    """What a candidate signs of its code."""
    return {path: change.now.mark if change.now else "" for path, change in sorted(changes.items())}


def pack(changes: Changes) -> bytes:
    return msgspec.json.encode(changes, order="sorted")


def unpack(data: bytes, signed: dict[str, str]) -> Changes:
    """Refuses any code but that which was signed."""
    try:
        changes = msgspec.json.decode(data, type=Changes) if signed else {}
    except msgspec.DecodeError:
        raise InputError("the candidate's code cannot be read") from None
    if listing(changes) != signed:
        raise InputError("the candidate's code is not what it signed")
    return changes


def is_editable(plan: Plan, source: Source, path: str) -> bool:
    """`path` starts at the repository's root, and a pattern where commands start. A folder is all in it."""
    assert plan.search
    parts, start = path.split("/"), source.folder.split("/") if source.folder else []
    if "\0" in path or not {"", ".", "..", ".git"}.isdisjoint(part.casefold() for part in parts):
        return False
    for pattern in plan.search.editable:
        steps, depth = [part for part in pattern.split("/") if part not in ("", ".")], len(start)
        while steps[:1] == [".."] and depth:
            steps, depth = steps[1:], depth - 1
        if parts[:depth] == start[:depth] and _matches(steps, parts[depth:]):
            return True
    return False


def _matches(steps: list[str], parts: list[str]) -> bool:
    reached = {0}
    for step in steps:
        if step == "**":
            reached = set(range(min(reached), len(parts) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], step)}):
            return False
    return True


def between(old: Changes, new: Changes) -> Changes:
    """What turns one candidate's files into another's."""
    found = {}
    for path in sorted(old.keys() | new.keys()):
        was = old[path].now if path in old else new[path].was
        now = new[path].now if path in new else old[path].was
        if was != now:
            found[path] = FileChange(was, now)
    return found


def diff(changes: Changes) -> str:
    return "".join(line for path, change in changes.items() for line in _diff(path, change))


def _diff(path: str, change: FileChange) -> Iterator[str]:
    names = f"a/{path}" if change.was else "/dev/null", f"b/{path}" if change.now else "/dev/null"
    was, now = _lines(change.was), _lines(change.now)
    if max(len(was), len(now)) > _MOST_COMPARED_LINES or any(b"\0" in line for line in was + now):
        yield f"Files {names[0]} and {names[1]} differ\n"
    elif was == now:
        yield "{}: {} becomes {}\n".format(
            path, *(each.kind if each else "nothing" for each in (change.was, change.now))
        )
    else:
        texts = ([line.decode(errors="replace") for line in side] for side in (was, now))
        for line in difflib.unified_diff(next(texts), next(texts), *names):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _lines(file: File | None) -> list[bytes]:
    return file.content.splitlines(keepends=True) if file else []
