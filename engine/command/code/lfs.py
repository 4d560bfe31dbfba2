"""Git LFS. A commit holds a pointer that gives a file's SHA-256, so pinning the pointer pins the file."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from git import Git, GitCommandError

# From LFS's docs/spec.md. A pointer is shorter than this, and its keys after `version` are in order.
POINTER_BYTES = 1024
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\n"
    rb"(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n"
)
# Where an export holds the content, by its SHA-256. No commit can have this path.
EXPORTED = ".git/lfs/"


def pointer(content: bytes) -> tuple[str, int] | None:
    """The SHA-256 and size that it gives, if this is a pointer."""
    return (found[1].decode(), int(found[2])) if (found := _POINTER.fullmatch(content)) else None


def is_used(attributes: Iterable[bytes]) -> bool:
    """Say whether a tree's `.gitattributes` use LFS. If not, what looks like a pointer is just a file."""
    return any(b"filter=lfs" in it for it in attributes)


def stored(repository: Path, path: str, digest: str, size: int) -> Path | None:
    """A file of this size in the repository's store, or else in its working tree."""
    file = repository / path
    # From the file's own folder, since it may belong to a submodule.
    store = _store(next(it for it in file.parents if it.is_dir()))
    candidates = (store / "objects" / digest[:2] / digest[2:4] / digest, file)
    return next((it for it in candidates if it.is_file() and it.stat().st_size == size), None)


@lru_cache(maxsize=256)
def _store(folder: Path) -> Path:
    git, storage = Git(folder), "lfs"
    with suppress(GitCommandError):
        storage = git.config("--type=path", "lfs.storage")
    return folder / str(git.rev_parse("--git-common-dir")) / storage
