"""A search's promotions as a git branch."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from git import Git, GitCommandError

from ....charter import InputError
from ....charter.plans.plan import Source
from ....charter.search.changes import Changes
from .candidate import ADDRESS, CommitNote, commit_named, commit_on, git_errors


@git_errors()
def write_branch(
    root: Path,
    source: Source,
    name: str,
    steps: Iterable[tuple[Changes, CommitNote]],
    is_editable: Callable[[str], bool],
) -> str:
    """Give a branch one commit for each step from the pinned commit, and touch no file. Gives its tip."""
    git, reference, tip, old = Git(root), f"refs/heads/{name}", source.commit, ""
    try:
        git.check_ref_format(reference)
        if name.startswith("-") or name in ("HEAD", "@"):
            raise ValueError(name)
    except (GitCommandError, ValueError):
        raise InputError(f"--branch: git allows no branch named {name!r}") from None
    for changes, note in steps:
        tip, _ = commit_on(root, source, tip, changes, is_editable, note)
    with suppress(InputError):
        old = commit_named(root, reference)
    if old == tip:
        return tip
    # A commit that anyone has added, amended or rebased has another committer.
    if old not in ("", source.commit) and {
        *git.log("--format=%ce", old, f"^{source.commit}").split("\n")
    } != {ADDRESS}:
        raise InputError(f"the branch {name} holds other work; give --branch a new name")
    if f"branch {reference}" in git.worktree("list", "--porcelain").split("\n"):
        raise InputError(
            f"the branch {name} is checked out, so moving it would change a working tree; switch to "
            "another branch first, or give --branch a new name"
        )
    git.update_ref("--no-deref", "-m", "seat checkout --branch", reference, tip, old)
    return tip
