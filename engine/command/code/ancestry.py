"""What git remembers of the candidates that a commit was built on."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from git import Git, GitCommandError

from ....charter.plans.plan import Source
from .candidate import ADDRESS, TRAILER, git_errors

_MOST_MOVES = 500
_FORMAT = "--format=%H%n%ae%n%gs%n%B"
_IN_ADDRESS = re.compile(re.escape(ADDRESS).replace("@", r"\+([0-9a-f]{16})@"))
_IN_MESSAGE = re.compile(rf"^{TRAILER}([0-9a-f]{{64}})$", re.MULTILINE)


class Ancestor(NamedTuple):
    commit: str
    # The start of the id of the candidate that this commit checked out, or "".
    entry: str
    # In the reflog, how HEAD came to it.
    move: str


def _log(root: Path, *arguments: str) -> Iterator[Ancestor]:
    said = Git(root).log("-z", "--no-show-signature", _FORMAT, *arguments, "--", stdout_as_string=False)
    for record in filter(None, said.decode(errors="replace").split("\0")):
        commit, address, move, message = f"{record}\n\n\n".split("\n", 3)
        # An idea may quote such a line, and a squash may hold several. The last is the latest.
        entries = [*_IN_ADDRESS.findall(address), *_IN_MESSAGE.findall(message)]
        yield Ancestor(commit, entries[-1] if entries else "", move)


def head_moves(root: Path) -> list[Ancestor]:
    """Where this working tree's HEAD has been, the latest first."""
    with suppress(GitCommandError):
        return list(_log(root, "--walk-reflogs", f"--max-count={_MOST_MOVES}", "HEAD"))
    return []


@git_errors()
def ancestors(root: Path, source: Source, commit: str, moves: list[Ancestor]) -> list[Ancestor]:
    """From a commit back to the start, which is the last. Each is followed by those that it amended."""
    amended = {now.commit: was for now, was in pairwise(moves) if now.move.startswith("commit (amend)")}
    found = []
    for ancestor in _log(root, "--first-parent", commit, f"^{source.commit}"):
        found.append(ancestor)
        while earlier := amended.pop(found[-1].commit, None):
            found.append(earlier)
    return [*found, Ancestor(source.commit, "", "")]
