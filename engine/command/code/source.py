"""A command plan's source: one commit's tree, read from a repository, a git bundle or an export.

Files are taken as git stores them, with no filter or line-ending rule, so every machine gets the same bytes.
The digest covers a Git LFS file's pointer, and a command gets the content that the pointer names.
"""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple, cast

from git import Git, GitCommandError

from ....charter import InputError, Unavailable
from ....charter.plans.plan import Source
from ...files import beside, tree
from ...files.spares import Copy, note_copy, take_copy
from . import lfs
from .candidate import commit_named
from .working_tree import could_run, is_under

_KINDS: dict[str, tree.Kind] = {"100755": "executable", "120000": "link"}
_BUNDLE_HEADERS = (b"# v2 git bundle\n", b"# v3 git bundle\n")
_MOST_NAMED = 20
# By path, the SHA-256 and size of a Git LFS file.
_Pointers = Mapping[str, tuple[str, int]]
# The paths that are wanted, or None for all.
_Only = Container[str] | None


def repository_around(cwd: Path) -> Path:
    try:
        return Path(Git(cwd).rev_parse("--show-toplevel")).resolve()
    except GitCommandError as error:
        raise InputError(
            f"a command plan is registered from the git repository that holds its code, "
            f"but in {cwd} git says: {_said(error)}"
        ) from None


def pin_source(cwd: Path, aside: Sequence[Path], revision: str = "") -> tuple[Source, Path]:
    """The source at a revision of the repository around `cwd`, and that repository's root.

    With no revision it is HEAD, and the working tree must hold nothing else.
    """
    root = repository_around(cwd)
    # A plan file may be a link: the link and its target are both set aside.
    places = {form for path in aside for form in (_unfollowed(cwd / path), (cwd / path).resolve())}
    if root in places:
        raise InputError(f"{root} is the study; register from the repository that holds the code")
    left_out = sorted(path.relative_to(root).as_posix() for path in places if path.is_relative_to(root))
    commit = commit_named(root, revision) if revision else _committed_head(root, left_out)
    seen = _Seen()
    digest = tree.digest(tree.manifest(seen.noting(_read_commit(root, commit, left_out))))
    _large_files(root, seen.pointers)
    folder = Git(cwd).rev_parse("--show-prefix").rstrip("/")
    return Source(digest=digest, commit=commit, folder=folder, aside=left_out), root


def _committed_head(root: Path, left_out: list[str]) -> str:
    try:
        status = Git(root)(no_optional_locks=True).status(
            "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"
        )
    except GitCommandError as error:
        raise InputError(f"in {root} git says: {_said(error)}") from None
    states = {it[3:]: "untracked" if it.startswith("??") else "changed" for it in status.split("\0") if it}
    unpinned = [f"{path} ({states[path]})" for path in could_run(root, states, left_out)]
    if unpinned:
        more = f" and {len(unpinned) - _MOST_NAMED} more" if len(unpinned) > _MOST_NAMED else ""
        raise InputError(
            f"the source in {root} is not all committed: {', '.join(unpinned[:_MOST_NAMED])}{more}; "
            "commit these files, or list them in .gitignore"
        )
    try:
        return str(Git(root).rev_parse("--verify", "HEAD^{commit}"))
    except GitCommandError:
        raise InputError(f"{root} has no commit yet; commit the code first") from None


def check_source(repository: Path | str, source: Source) -> tree.Manifest:
    """Refuse a repository, bundle or export that does not hold the pinned source."""
    return _manifest(repository, source)


def export_source(repository: Path | str, source: Source, file: Path) -> None:
    """Write the pinned tree alone as a tar archive, which can stand in for the repository."""
    try:
        tree.write_archive(exported(Path(repository), source), file)
    except OSError as error:
        raise Unavailable(f"cannot write {file}: {error.strerror}") from None


def exported(repository: Path, source: Source) -> Iterator[tree.Entry]:
    """The entries of an export: the pinned tree, and then the content of its Git LFS files."""
    seen = _Seen()
    _require(tree.manifest(seen.noting(_read(repository, source))), source)
    return chain(_read(repository, source), _large_entries(repository, seen.pointers))


class Content(NamedTuple):
    """A pinned file's content as a command finds it, and the entry of an export that holds that content."""

    digest: str
    entry: str
    kind: tree.Kind


def tree_contents(repository: Path, source: Source) -> dict[str, Content]:
    """Links are left out."""
    seen = _Seen()
    _require(files := tree.manifest(seen.noting(_read(repository, source))), source)
    plain = {path: Content(digest, path, kind) for path, (kind, digest) in files.items() if kind != "link"}
    return plain | {
        path: Content(digest, lfs.EXPORTED + digest, "file") for path, (digest, _) in seen.pointers.items()
    }


def changed_files(repository: Path | str, old: Source, new_repository: Path | str, new: Source) -> list[str]:
    """The paths that were added, removed or altered between two pinned trees."""
    before, after = _manifest(repository, old), _manifest(new_repository, new)
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def check_out(repository: Path, source: Source, root: Path, spares: str = "") -> tree.Manifest:
    """Write the pinned tree to a new folder, and give what is then found there.

    If a copy is among the `spares`, that is moved there, and only what it has lost is written.
    """
    if spares and (copy := take_copy(spares, root, source.digest)):
        if written := copy.files.keys() - copy.marks.keys():
            found = _write(_read(repository, source, written), root)
            _require({path: it for path, it in copy.files.items() if path not in written} | found, source)
    else:
        seen = _Seen()
        copy = Copy(_write(seen.noting(_read(repository, source)), root), {}, {}, seen.pointers)
        _require(copy.files, source)
        written = set(copy.files)
    _fill_pointers(repository, {path: it for path, it in copy.pointers.items() if path in written}, root)
    # What an earlier phase built may be of other code, so `make` must find the source newer.
    marked = copy.files.keys() if root.with_name(beside.BESIDE).exists() else written
    if spares and marked:
        note_copy(spares, root, source.digest, copy, marked)
    return copy.files


def _write(entries: Iterable[tree.Entry], root: Path) -> tree.Manifest:
    return tree.manifest(tree.read_files(root, tree.write_folder(entries, root)))


class _Seen:
    """The Git LFS pointers among the entries that have passed."""

    def __init__(self) -> None:
        self._pointers: dict[str, tuple[str, int]] = {}
        self._attributes: list[bytes] = []

    def noting(self, entries: Iterable[tree.Entry]) -> Iterator[tree.Entry]:
        for entry in entries:
            is_attributes = entry.path.rpartition("/")[2] == ".gitattributes"
            if entry.kind != "link" and (is_attributes or entry.size < lfs.POINTER_BYTES):
                content = entry.content.read()
                entry = entry._replace(content=io.BytesIO(content))
                if is_attributes:
                    self._attributes.append(content)
                elif pointer := lfs.pointer(content):
                    self._pointers[entry.path] = pointer
            yield entry

    @property
    def pointers(self) -> dict[str, tuple[str, int]]:
        return self._pointers if lfs.is_used(self._attributes) else {}


def _large_files(repository: Path, pointers: _Pointers) -> dict[str, Path]:
    """Where a repository has the content of each pointer, by its SHA-256."""
    found = {}
    for path, (digest, size) in pointers.items():
        if (file := lfs.stored(repository, path, digest, size)) is None:
            raise _lacks(path)
        found[digest] = file
    return found


def _large_entries(repository: Path, pointers: _Pointers) -> Iterator[tree.Entry]:
    """The content of each pointer, as an export holds it."""
    if repository.is_dir():
        for digest, file in _large_files(repository, pointers).items():
            with file.open("rb") as content:
                yield tree.Entry(lfs.EXPORTED + digest, "file", file.stat().st_size, content)
    elif pointers and not _is_bundle(repository):
        yield from (it for it in tree.read_archive(repository) if it.path.startswith(lfs.EXPORTED))


def _fill_pointers(repository: Path, pointers: _Pointers, root: Path) -> None:
    left: dict[str, list[str]] = {}
    for path, (digest, _) in pointers.items():
        left.setdefault(digest, []).append(path)
    for entry in _large_entries(repository, pointers):
        if paths := left.pop(digest := entry.path.removeprefix(lfs.EXPORTED), []):
            with (root / paths[0]).open("w+b") as file:
                shutil.copyfileobj(entry.content, file)
                file.seek(0)
                if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                    raise InputError(
                        f"the Git LFS file {paths[0]} is not what its pointer says; run git lfs fsck"
                    )
            for path in paths[1:]:
                shutil.copyfile(root / paths[0], root / path)
    for paths in left.values():
        raise _lacks(paths[0])


def _lacks(path: str) -> InputError:
    return InputError(f"the content of the Git LFS file {path} is not here; run git lfs pull")


def _manifest(repository: Path | str, source: Source) -> tree.Manifest:
    files = tree.manifest(_read(Path(repository), source))
    _require(files, source)
    return files


def _require(files: tree.Manifest, source: Source) -> None:
    if (found := tree.digest(files)) != source.digest:
        raise InputError(f"the source here has digest {found}, but the plan pinned {source.digest}")


def _unfollowed(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _said(error: GitCommandError) -> str:
    return error.stderr.strip().removeprefix("stderr: ").strip("'").partition("\n")[0]


def _read(repository: Path, source: Source, only: _Only = None) -> Iterator[tree.Entry]:
    for entry in _open(repository, source, only):
        if entry.path.startswith(lfs.EXPORTED) or (only is not None and entry.path not in only):
            continue
        # Git would obey the configuration and hooks in a folder of this name.
        if ".git" in entry.path.casefold().split("/"):
            raise InputError(f"the source holds {entry.path!r}, which no commit can")
        yield entry


def _is_bundle(repository: Path) -> bool:
    try:
        with repository.open("rb") as file:
            return file.readline(64) in _BUNDLE_HEADERS
    except OSError as error:
        raise InputError(f"cannot read the source {repository.name!r}: {error.strerror}") from None


def _open(repository: Path, source: Source, only: _Only) -> Iterator[tree.Entry]:
    if repository.is_dir():
        yield from _read_commit(repository, source.commit, source.aside, only)
        return
    if not _is_bundle(repository):
        yield from tree.read_archive(repository)
        return
    with tempfile.TemporaryDirectory(prefix="seat-bundle-") as clone:
        try:
            Git().clone("--mirror", "--template=", "--", repository.absolute(), clone)
        except GitCommandError:
            raise InputError(f"the git bundle {repository.name} is damaged or incomplete") from None
        yield from _read_commit(Path(clone), source.commit, source.aside, only)


def _read_commit(
    repository: Path, commit: str, aside: Sequence[str], only: _Only = None, prefix: str = ""
) -> Iterator[tree.Entry]:
    git = Git(repository)
    try:
        listing = git.ls_tree("-r", "-z", "--full-tree", commit, stdout_as_string=False)
    except GitCommandError:
        where = f"the submodule {prefix[:-1]}" if prefix else "the repository"
        raise InputError(f"{where} does not hold the pinned commit {commit}; fetch it") from None
    try:
        for line in filter(None, os.fsdecode(listing).split("\0")):
            about, _, name = line.partition("\t")
            mode, kind, object_id = about.split()
            path = prefix + name
            if (only is not None and path not in only and kind != "commit") or is_under(path, aside):
                continue
            if kind == "commit":
                submodule = tree.inside(repository, name)
                if not (submodule / ".git").exists():
                    raise InputError(f"the submodule {path} is missing; run git submodule update --init")
                yield from _read_commit(submodule, object_id, aside, only, f"{path}/")
            else:
                _, _, size, content = git.stream_object_data(object_id)
                yield tree.Entry(path, _KINDS.get(mode, "file"), size, cast(IO[bytes], content))
                # All objects come down one pipe, which must be at the end of this one.
                content.read()
    except ValueError:  # how GitPython reports an object that is missing
        raise InputError(f"the repository lacks a file of the commit {commit}; run git fsck") from None
    finally:
        git.clear_cache()
