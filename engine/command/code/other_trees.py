"""The repository's other working trees, such as `git worktree add` makes, and what a command may see of them.

An editable install or a path in a script may lead to one, so the pinned tree stands in for them all. But a
plan may name something there on purpose, such as a checkpoint or a baseline's script, and then it gets that.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from git import Git, GitCommandError

from ..observing.named import Named
from .working_tree import is_environment


def listed(root: Path) -> list[Path]:
    """All the working trees of the repository, as far as they are still there."""
    with suppress(GitCommandError):
        lines = os.fsdecode(Git(root).worktree("list", "--porcelain", stdout_as_string=False)).split("\n")
        trees = (Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree "))
        return [tree.resolve() for tree in trees if os.path.exists(tree / ".git")]  # noqa: PTH110
    return []


class Exposed(NamedTuple):
    """A place in another working tree that a command sees as it is."""

    place: Path
    tree: Path
    # The plan's word for a tracked file there. That file may import any other, so `place` is the whole tree.
    script: str


def exposed(
    named: Named, start: Path, others: list[Path], own: list[Path], pinned: Collection[str]
) -> list[Exposed]:
    """`start` is the folder that the command starts in, and `own` are the trees that are always covered."""
    found = []
    for text in (named.program, *(word.text for word in named.words)) if others else ():
        path = Path(os.path.normpath(start / text))
        path = Path(os.path.realpath(path.parent), path.name)
        # One working tree may lie within another.
        holders = [tree for tree in (*others, *own) if path.is_relative_to(tree)]
        tree = max(holders, key=lambda holder: len(holder.parts), default=None)
        if tree is None or tree in own or not os.path.exists(path):  # noqa: PTH110
            continue
        # An environment is lent in any case.
        if not any(is_environment(above) for above in (path, *path.parents) if tree in above.parents):
            is_tracked = path.relative_to(tree).as_posix() in pinned
            found.append(Exposed(tree, tree, text) if is_tracked else Exposed(path, tree, ""))
    return found


def mentioned(root: Path, commit: str, others: list[Path]) -> list[Path]:
    """List the trees whose path stands in a file of the commit, by which unsandboxed code can reach them."""
    with suppress(GitCommandError):
        patterns = (part for tree in others for part in ("-e", str(tree)))
        lines = os.fsdecode(Git(root).grep("-I", "-h", "-F", *patterns, commit, stdout_as_string=False))
        return [tree for tree in others if re.search(rf"{re.escape(str(tree))}(?![\w.-])", lines)]
    return []
