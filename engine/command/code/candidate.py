"""A search's candidate as files: read from a commit, laid over the pinned tree, or put in a working tree."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from git import Git, GitCommandError

from ....charter import InputError, Unavailable
from ....charter.plans.plan import Source
from ....charter.search.changes import MOST_BYTES, MOST_FILES, Changes, File, FileChange
from ...files import tree
from . import lfs
from .working_tree import is_under, uncommitted

_MODES = {"file": "100644", "executable": "100755"}
_NONE = "000000"
# These mark the commits that are made here.
ADDRESS, TRAILER = "seat@seatledger.invalid", "Seat-Candidate: "


class PathChange(NamedTuple):
    """A path's git mode and object, before and after."""

    path: str
    was: tuple[str, str]
    now: tuple[str, str]


def _said(error: GitCommandError) -> str:
    said = " ".join(error.stderr.strip().removeprefix("stderr: ").strip("'").split())
    return said or f"exit status {error.status}"


@contextmanager
def git_errors() -> Iterator[None]:
    try:
        yield
    except GitCommandError as error:
        raise Unavailable(f"git failed: {_said(error)}; nothing was lost") from None


def repository_with(folder: Path, source: Source) -> Path | None:
    """The root of the working tree around `folder`, if its repository has the pinned commit."""
    try:
        Git(folder).cat_file("-e", f"{source.commit}^{{commit}}")
        return Path(Git(folder).rev_parse("--show-toplevel")).resolve()
    except GitCommandError:
        return None


def commit_named(root: Path, revision: str) -> str:
    try:
        return str(Git(root).rev_parse("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"))
    except (GitCommandError, ValueError):
        raise InputError(f"{revision!r} names no commit in {root}") from None


@git_errors()
def require_committed(root: Path, is_editable: Callable[[str], bool], otherwise: str) -> None:
    if changed := [path for path in uncommitted(root) if is_editable(path) and "__pycache__/" not in path]:
        more = f" and {len(changed) - 5:,} more" if len(changed) > 5 else ""
        raise InputError(f"changes to {', '.join(changed[:5])}{more} are not committed; {otherwise}")


@git_errors()
def differences(root: Path, source: Source, commit: str) -> list[PathChange]:
    """From the pinned commit to another."""
    said = Git(root).diff_tree(
        "-r", "-z", "--no-renames", "--ignore-submodules=none", source.commit, commit, stdout_as_string=False
    )
    parts = os.fsdecode(said).split("\0")[:-1]
    found = []
    for about, path in zip(parts[::2], parts[1::2], strict=True):
        was_mode, mode, was_object, now_object, _ = about.removeprefix(":").split()
        if not is_under(path, source.aside):
            found.append(PathChange(path, (was_mode, was_object), (mode, now_object)))
    return found


def read_changes(root: Path, found: list[PathChange]) -> Changes:
    if len(found) > MOST_FILES:
        raise InputError(f"it changes {len(found):,} files, and the limit is {MOST_FILES}")
    git, room = Git(root), MOST_BYTES

    def read(path: str, mode: str, name: str) -> File | None:
        nonlocal room
        if mode == _NONE:
            return None
        if mode not in _MODES.values() or not path.isprintable():
            raise InputError(f"{path!r} is a link, a submodule or oddly named; it cannot change")
        if (room := room - git.get_object_header(name)[2]) < 0:
            raise InputError(
                f"with {path}, its changed files, old and new, pass the limit of {MOST_BYTES >> 20} MiB"
            )
        content = git.get_object_data(name)[3]
        if len(content) < lfs.POINTER_BYTES and lfs.pointer(content):
            raise InputError(f"{path} is in Git LFS, and a candidate cannot change such a file")
        return File("executable" if mode == _MODES["executable"] else "file", content)

    try:
        return {it.path: FileChange(read(it.path, *it.was), read(it.path, *it.now)) for it in found}
    finally:
        git.clear_cache()


def lay_over(root: Path, pinned: tree.Manifest, changes: Changes) -> tree.Manifest:
    """Turn a copy of the pinned tree into the candidate's, and give what it then holds."""
    kept = {path: about for path, about in pinned.items() if path not in changes}
    for path, it in changes.items():
        if (it.was.mark if it.was else "") != " ".join(pinned.get(path, ())):
            raise InputError(f"the candidate was not built on the registered {path}")
        # A link among them could lead the write out of the copy.
        if any(above.as_posix() in kept for above in Path(path).parents):
            raise InputError(f"the candidate's {path} lies under a registered file")
        if it.was:
            tree.inside(root, path).unlink()
    for path in (path for path, it in changes.items() if it.now):
        if (root / path).is_dir() and not any(is_under(it, [path]) for it in kept):
            shutil.rmtree(root / path)
    return kept | tree.manifest(tree.read_files(root, tree.write_folder(_entries(changes), root)))


def _entries(changes: Changes) -> Iterator[tree.Entry]:
    for path, it in changes.items():
        if it.now:
            yield tree.Entry(path, it.now.kind, len(it.now.content), BytesIO(it.now.content))


class CommitNote(NamedTuple):
    """What a commit that holds a candidate's code says of it."""

    # The id of the candidate's entry, which a later proposal takes for its parent.
    entry: str
    message: str
    author: str
    # By default it is the present.
    time: str = ""


@git_errors()
def commit_changes(
    root: Path, source: Source, changes: Changes, is_editable: Callable[[str], bool], note: CommitNote
) -> str:
    """Give HEAD the candidate's editable files by one more commit, and leave all others as they are."""
    commit, removed = commit_on(root, source, commit_named(root, "HEAD"), changes, is_editable, note)
    _move_to(root, commit, removed)
    return commit


def commit_on(
    root: Path,
    source: Source,
    below: str,
    changes: Changes,
    is_editable: Callable[[str], bool],
    note: CommitNote,
) -> tuple[str, set[str]]:
    """Make a commit that no branch has yet. Also gives the editable paths that it lacks."""
    git = Git(root)
    rows = {own.path: own.was for own in differences(root, source, below) if is_editable(own.path)}
    with tempfile.TemporaryDirectory() as scratch:
        for path, it in changes.items():
            rows[path] = _NONE, "0" * len(below)
            if it.now:
                Path(scratch, "blob").write_bytes(it.now.content)
                rows[path] = _MODES[it.now.kind], git.hash_object("-w", "--no-filters", Path(scratch, "blob"))
        listed = sorted(rows.items(), key=lambda it: it[1][0] != _NONE)
        Path(scratch, "rows").write_bytes(
            b"".join(os.fsencode(f"{' '.join(it)}\t{path}\0") for path, it in listed)
        )
        message = f"{note.message}\n\n{TRAILER}{note.entry}\n".replace("\0", "")
        Path(scratch, "message").write_bytes(message.encode(errors="replace"))
        identity = {"NAME": note.author, "EMAIL": ADDRESS} | ({"DATE": note.time} if note.time else {})
        variables = {
            f"GIT_{who}_{name}": it for who in ("AUTHOR", "COMMITTER") for name, it in identity.items()
        }
        # The author outlasts an amendment or a squash that replaces the message.
        variables["GIT_AUTHOR_EMAIL"] = ADDRESS.replace("@", f"+{note.entry[:16]}@")
        with (
            git.custom_environment(GIT_INDEX_FILE=f"{scratch}/index", **variables),
            Path(scratch, "rows").open("rb") as feed,
        ):
            git.read_tree(below)
            git.update_index("-z", "--index-info", istream=feed)
            made = git.commit_tree("--no-gpg-sign", "-p", below, "-F", f"{scratch}/message", git.write_tree())
    return str(made), {path for path, (mode, _) in rows.items() if mode == _NONE}


def _move_to(root: Path, commit: str, removed: set[str]) -> None:
    before = uncommitted(root)
    try:
        Git(root).merge(
            "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures", commit
        )
    except GitCommandError as error:
        if uncommitted(root) == before:
            raise InputError(f"no file was changed, since git says: {_said(error)}") from None
        raise Unavailable(
            f"git stopped part of the way: {_said(error)}. Your commits are all there; stash the changes "
            "that it made, which `git status` shows, and try again"
        ) from None
    # Of a file that it cannot delete, git only warns. The next `git add` would put it in the next candidate.
    if left := sorted(removed.intersection(uncommitted(root))):
        raise Unavailable(
            f"git could not delete {', '.join(left)}, which the candidate lacks; delete it by hand"
        )
