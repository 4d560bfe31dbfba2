"""How a command was set up on its author's machine: what a stranger needs to build the same.

A receipt names this as its file "setup". It is public, so its only paths are those within the repository.
A reader takes it from a stranger, so every field that reaches a command line or a path has a pattern.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ..entries.payloads import Receipt
from . import Results

ROLE = "setup"
PACKAGE_NAME = r"\A[a-z0-9](?:[a-z0-9-]{0,99}[a-z0-9])?\Z"
VERSION = r"\A[0-9][0-9A-Za-z.!+]{0,63}\Z"
PYTHON = r"\A(?:cpython|pypy) [0-9]\.[0-9]{1,2}(?:\.[0-9]{1,3}(?:(?:a|b|rc)[0-9]{1,2})?\+?)?\Z"
# It cannot lead out of the repository or into git's folder. The repository itself is "".
_INNER = r"(?i)\A(?:(?!(?:\.\.?|\.git)(?:/|\Z))[^/\0:]{1,255}(?:/(?!\Z)|\Z)){0,32}\Z"
InnerPath = Annotated[str, Meta(pattern=_INNER)]


def is_inner(path: str) -> bool:
    return bool(re.search(_INNER, path))


class Package(msgspec.Struct, frozen=True, omit_defaults=True):
    # It is None if it is not one that an index could have.
    version: Annotated[str, Meta(pattern=VERSION)] | None
    # "elsewhere" is a URL, another repository or a folder. With "unknown", its installer left no record.
    origin: Literal["index", "repository", "elsewhere", "unknown"]
    # No installer notes which index it used, so these tell a package from another of the same name.
    # The first covers all files of the wheel with these tags, and the second only its largest source file.
    whole: str = ""
    sample: str = ""
    tags: str = ""
    # This is the folder in the repository that it was installed from.
    folder: InnerPath = ""


class Environment(msgspec.Struct, frozen=True, omit_defaults=True):
    python: Annotated[str, Meta(pattern=PYTHON)]
    packages: dict[Annotated[str, Meta(pattern=PACKAGE_NAME)], Package] = {}
    # It is "" for one that lay outside the repository.
    place: InnerPath = ""


class Setup(msgspec.Struct, frozen=True, omit_defaults=True):
    # The first is the one that the command's `python` belongs to.
    environments: Annotated[list[Environment], Meta(max_length=8)] = []
    # Python imported from these folders of the repository, by an editable install or by PYTHONPATH.
    import_folders: list[InnerPath] = []
    # By its name, each data set that lay in the repository.
    data: dict[str, InnerPath] = {}
    # The repository's own path is here only if the plan spells it out.
    root: str = ""


def setup_of(receipt: Receipt, read: Callable[[str], bytes | None]) -> Setup | None:
    """A receipt of an earlier release has only a list of versions, which says nothing of their origin."""
    recorded, listed = (
        read(artifact.digest) if (artifact := receipt.artifacts.get(role)) else None
        for role in (ROLE, "environment")
    )
    with suppress(msgspec.DecodeError, RecursionError):
        if recorded:
            return msgspec.json.decode(recorded, type=Setup)
        if listed:
            return msgspec.convert(_from_listing(listed.decode(errors="replace")), Setup)
    return None


def _from_listing(listing: str) -> dict[str, object]:
    if not (python := re.search(r"^python(?:3 on PATH)?: (.*)", listing, re.MULTILINE)):
        return {}
    packages = {
        name: {
            "version": version if re.search(VERSION, version) else None,
            "origin": "elsewhere" if remark else "unknown",
        }
        for name, version, remark in re.findall(r"^(\S+?)==(\S+)(.*)", listing, re.MULTILINE)
        if re.search(PACKAGE_NAME, name)
    }
    return {"environments": [{"python": python[1], "packages": packages}]}


def packages_from_elsewhere(results: Results, read: Callable[[str], bytes | None]) -> list[str]:
    """Name those that a stranger would not get, going by the plan's latest result."""
    receipts = (row.receipt for row in results.rows if row.receipt and row.receipt.payload.artifacts)
    latest = max(receipts, key=lambda receipt: receipt.index, default=None)
    setup = setup_of(latest.payload, read) if latest and results.matrix.plan.command else None
    packages = (
        pair for environment in (setup.environments if setup else ()) for pair in environment.packages.items()
    )
    return sorted({name for name, package in packages if package.origin in ("elsewhere", "unknown")})
