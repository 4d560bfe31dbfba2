"""Where each installed package came from, and marks of its content that only its holder could produce.

The files are those of the packaging specifications: INSTALLER, RECORD, WHEEL and direct_url.json.
"""

import base64
import csv
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ...charter.entries.values import digest
from ...charter.results.setup import PACKAGE_NAME, VERSION, Package

_METADATA = re.compile(r"([^-]+)(?:-([^-]+))?.*\.(?:dist|egg)-info")
# A smaller file, such as an empty `__init__.py`, could be guessed.
_SMALLEST_SAMPLE = 256
_MARK_DIGITS = 24


class Installed(NamedTuple):
    name: str
    version: str
    # This is its `.dist-info` folder.
    metadata: Path


class _File(NamedTuple):
    path: str
    hash: str
    size: int


def installed_in(folder: Path) -> Iterator[Installed]:
    with suppress(OSError):
        for entry in sorted(folder.iterdir()):
            if found := _METADATA.fullmatch(entry.name):
                name = re.sub("[_.]+", "-", found[1]).lower()
                if re.search(PACKAGE_NAME, name):
                    yield Installed(name, found[2] or "", entry)


def described(package: Installed, in_repository: Callable[[Path], str | None]) -> Package:
    """`in_repository` gives a folder's path within the plan's repository, if it lies there."""
    version = package.version if re.search(VERSION, package.version) else None
    # Conda's packages name the folder in which they were built, and may have been patched there.
    is_condas = _text(package, "INSTALLER").strip() == "conda"
    if (said := _text(package, "direct_url.json")) and not is_condas:
        with suppress(ValueError, KeyError, TypeError):
            url = urlsplit((origin := json.loads(said))["url"])
            if "dir_info" in origin and (inner := in_repository(Path(unquote(url.path)))) is not None:
                return Package(version, "repository", folder=inner)
        return Package(version, "elsewhere")
    if not (version and (files := _recorded_files(package))):
        return Package(version, "unknown")
    tags = _tags(package)
    # A wheel that is tagged for plain Linux was compiled on this machine, and no other build equals it.
    if is_condas or "-linux_" in tags:
        return Package(version, "index", sample=_sample(files))
    return Package(version, "index", _whole(files), _sample(files), tags)


def is_same(package: Installed, recorded: Package) -> bool:
    """Say whether a package has the recorded content. Its files are read, since its RECORD could lie."""
    try:
        files = [_as_found(package, file.path) for file in _recorded_files(package)]
    except OSError:
        return False
    if recorded.whole and recorded.tags == _tags(package):
        return recorded.whole == _whole(files)
    return any(_mark(file) == recorded.sample for file in files)


def _text(package: Installed, name: str) -> str:
    with suppress(OSError):
        return (package.metadata / name).read_text("utf-8", errors="replace")
    return ""


def _tags(package: Installed) -> str:
    return " ".join(sorted(re.findall(r"^Tag: *(\S+)", _text(package, "WHEEL"), re.MULTILINE)))[:400]


def _recorded_files(package: Installed) -> list[_File]:
    """Scripts, bytecode and most of the metadata are left out, since each installer writes its own."""
    own = f"{package.metadata.name}/"
    with suppress(csv.Error, ValueError):
        rows = filter(None, csv.reader(_text(package, "RECORD").splitlines()))
        files = [
            _File(path, hashed, int(size))
            for path, hashed, size in rows
            if hashed.startswith("sha256=") and not (path.startswith("/") or "../" in path or ".pyc" in path)
        ]
        content = [file for file in files if not file.path.startswith(own)]
        is_guessable = all(file.size < _SMALLEST_SAMPLE for file in content)
        return content + [file for file in files if is_guessable and file.path == f"{own}METADATA"]
    return []


def _as_found(package: Installed, path: str) -> _File:
    if not (file := package.metadata.parent / path).is_file():
        raise FileNotFoundError(path)
    with file.open("rb") as content:
        hashed = base64.urlsafe_b64encode(hashlib.file_digest(content, "sha256").digest()).rstrip(b"=")
    return _File(path, f"sha256={hashed.decode()}", file.stat().st_size)


def _whole(files: list[_File]) -> str:
    return digest(sorted([file.path, file.hash] for file in files))[:_MARK_DIGITS]


def _sample(files: list[_File]) -> str:
    """Source is the same in the wheels of every platform, and compiled code is not."""
    source = [file for file in files if file.path.endswith(".py") and file.size >= _SMALLEST_SAMPLE]
    return _mark(max(source or files, key=lambda file: (file.size, file.path)))


def _mark(file: _File) -> str:
    return digest(file.hash)[:_MARK_DIGITS]
