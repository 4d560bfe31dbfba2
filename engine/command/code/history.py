"""The `.git` of a command's copy of the source, for scripts that ask git which commit they are.

Nothing else depends on it, so a copy goes without one if git fails.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from git import Git, GitCommandError

from ....charter.entries.values import digest

ALTERNATES = ".git/objects/info/alternates"


def lend(repository: Path, commit: str, root: Path) -> None:
    """The copy at `root` borrows all of the repository's objects."""
    with suppress(GitCommandError):
        _clone(repository, commit, root)


def lend_without(repository: Path, commit: str, root: Path, sealed: Collection[str], kept: Path) -> None:
    """The copy gets every commit and tag, but the files of the pinned commit alone, less those at `sealed`.

    Any other commit may hold the sealed data, or an edition that differs from it by a line. What is lent is
    made once, in the folder `kept`.
    """
    made = kept / f"{digest([commit, sorted(map(os.fsencode, sealed))])}.history"
    if not made.exists():
        kept.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept) as scratch:
            try:
                _make(repository, commit, draft := Path(scratch, "draft"), sealed)
            except GitCommandError:
                return
            # Another cell may have been quicker.
            with suppress(OSError):
                (draft / ".git").rename(made)
    shutil.copytree(made, root / ".git", ignore=lambda folder, _: ["objects"] if Path(folder) == made else [])
    (root / ALTERNATES).parent.mkdir(parents=True)
    (root / ALTERNATES).write_bytes(bytes(made.resolve() / "objects") + b"\n")


def _clone(repository: Path, commit: str, root: Path) -> None:
    Git().clone("--shared", "--bare", "--template=", "--", repository, root / ".git")
    Git(root).config("core.bare", "false")
    Git(root).update_ref("--no-deref", "HEAD", commit)
    Git(root).read_tree("HEAD")


def _make(repository: Path, commit: str, root: Path, sealed: Collection[str]) -> None:
    _clone(repository, commit, root)
    git, objects = Git(root), {}
    for line in filter(None, git.ls_tree("-r", "-t", "-z", commit, stdout_as_string=False).split(b"\0")):
        about, _, path = line.partition(b"\t")
        if (fields := about.split())[1] != b"commit":
            objects[path] = fields[2]
    secret = {objects[path] for path in map(os.fsencode, sealed) if path in objects}
    commits = git.rev_list(
        "--all", "--objects", "--no-object-names", "--filter=tree:0", stdout_as_string=False
    )
    top = git.rev_parse(f"{commit}^{{tree}}", stdout_as_string=False)
    (root / "objects/pack").mkdir(parents=True)
    with _feed([*commits.split(), top, *set(objects.values()) - secret], b"\n") as wanted:
        git.pack_objects("--quiet", "--window=0", root / "objects/pack/pack", istream=wanted)
    # Git then takes them for unchanged, and never asks for their content.
    with _feed((path for path, name in objects.items() if name in secret), b"\0") as absent:
        git.update_index("--skip-worktree", "-z", "--stdin", istream=absent)
    shutil.rmtree(root / ".git/objects")
    (root / "objects").rename(root / ".git/objects")


@contextmanager
def _feed(lines: Iterable[bytes], ending: bytes) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        file.writelines(line + ending for line in lines)
        file.seek(0)
        yield file
