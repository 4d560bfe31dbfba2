"""What a repository holds beyond its commit: environments, a plan's `inputs`, and changes."""

import glob
import json
import os
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from git import Git, GitCommandError

from ....charter import InputError
from ....charter.plans.plan import Source
from ...files import tree

# As deep as .pixi/envs/default. A folder of data may be huge, so only its first entries are looked at.
_DEEPEST, _MOST_LOOKED_AT = 2, 64
_LARGEST_PLAN = 1 << 20


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def environments(root: Path) -> list[str]:
    """The Python environments that git does not track, known by their content and not by their names."""

    def within(folder: Path, depth: int) -> Iterator[Path]:
        if is_environment(folder):
            yield folder
        elif depth < _DEEPEST and not folder.is_symlink():
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in filter(os.DirEntry.is_dir, list(islice(entries, _MOST_LOOKED_AT))):
                    yield from within(Path(entry.path), depth + 1)

    with suppress(GitCommandError):
        folders = (root / it for it in listed(root, "ls-files", "--others", "--directory"))
        return [
            it.relative_to(root).as_posix() for each in folders if each.is_dir() for it in within(each, 0)
        ]
    return []


def git_folder(root: Path) -> Path:
    """The folder that holds the objects of a working tree's repository."""
    return (root / str(Git(root).rev_parse("--git-common-dir"))).resolve()


def is_under(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{each}/") for each in folders)


def could_run(root: Path, paths: Iterable[str], aside: Sequence[str]) -> list[str]:
    """Keep the uncommitted paths that are no environment, no plan file, and not set aside."""
    left = [it for it in paths if not is_under(it, aside)]
    found = environments(root) if left else []
    return [it for it in left if not is_under(it, found) and not _is_plan(root / it)]


def differs(root: Path, source: Source) -> bool:
    """Whether the working tree is now other than the pinned source, leaving out what git ignores."""
    try:
        changed = listed(root, "diff", "--name-only", "--no-renames", source.commit, "--")
        untracked = listed(root, "ls-files", "--others", "--exclude-standard")
    except GitCommandError:
        return True
    return bool(could_run(root, changed + untracked, source.aside))


def uncommitted(root: Path) -> list[str]:
    """Paths that have changed since HEAD, staged or not, and those that git neither tracks nor ignores."""
    return [it[3:] for it in listed(root, "status", "--porcelain", "--no-renames", "--untracked-files=all")]


def change_times(root: Path, paths: Iterable[str]) -> list[int | None]:
    """These move when a file is edited, even if the edit is then undone."""
    times: list[int | None] = []
    for path in paths:
        try:
            times.append(os.lstat(f"{root}/{path}").st_ctime_ns)
        except OSError:
            times.append(None)
    return times


def input_files(root: Path, start: str, pattern: str, pinned: Collection[str]) -> list[str]:
    """The files that one of a plan's `inputs` names, less pinned ones. A folder is all that it holds."""
    inner = os.path.normpath(Path(glob.escape(start), pattern))
    if inner.startswith(("/", "~")) or inner.split("/")[0] in ("..", "."):
        raise InputError(
            f"inputs: {pattern!r} is not a path within the repository, from where commands start; "
            "pin files elsewhere with `seat data add` and `data`"
        )
    found = set()
    for path in glob.glob(inner, root_dir=root, recursive=True, include_hidden=True):  # noqa: PTH207
        found |= {path, *(f"{path.rstrip('/')}/{it}" for it in tree.list_folder(root / path, follow=True))}
    return sorted(
        path
        for path in found
        if path not in pinned
        and {".git", "__pycache__"}.isdisjoint(path.split("/"))
        and (root / path).is_file()
    )


def input_digest(root: Path, paths: list[str]) -> str:
    return tree.digest(tree.manifest(tree.read_files(root, paths, follow=True)))


def listed(root: Path, command: str, *arguments: str) -> list[str]:
    said = getattr(Git(root)(no_optional_locks=True), command)("-z", *arguments, stdout_as_string=False)
    return [path for path in os.fsdecode(said).split("\0") if path]


def _is_plan(file: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError):
        if file.suffix in (".toml", ".json") and file.stat().st_size <= _LARGEST_PLAN:
            text = file.read_text(encoding="utf-8-sig")
            fields = tomllib.loads(text) if file.suffix == ".toml" else json.loads(text)
            return isinstance(fields, dict) and fields.keys() >= {"name", "hypothesis", "metric"}
    return False
