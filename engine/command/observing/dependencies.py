"""Observes what a command's result may depend on beyond its pins: programs, files, packages and variables.

The names are public. A file is named only as the plan or the pinned tree names it.
"""

import csv
import hashlib
import hmac
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ....charter.entries.values import digest
from ....charter.results.dependencies import (
    ALLOWED,
    BESIDE_SCRIPT,
    LANDLOCK,
    LIBRARY_THREADS,
    STALE,
    Dependencies,
    keyed,
)
from ....charter.results.uses import LISTS_USES, USED
from ...host.environment import Software, find_program
from ...host.variables import is_by_nature
from ...job import CommandJob
from ..code.working_tree import is_environment
from ..view import CommandView
from .folder_digest import MOST_IN_FOLDER
from .named import Named
from .variables_used import variables_used

# A file this small may be a secret that can be guessed from its plain digest.
GUESSABLE_BYTES = 1024
_CODE = (".py", ".so")


def observe(
    job: CommandJob, variables: Mapping[str, str], view: CommandView, software: Software
) -> Dependencies:
    found = {
        f"variable {name}": keyed_digest(job, os.fsencode(f"{name}={value}"))
        for name, value in variables.items()
        if name not in job.env and not is_by_nature(name)
    }
    found |= {USED.format(f"variable {name}"): "yes" for name in variables_used(job, view, variables)}
    found[LISTS_USES] = "yes"
    found |= {LIBRARY_THREADS.format(*pair): "yes" for pair in job.library_threads.items()}
    found |= {ALLOWED.format(what): "yes" for what in (job.grants.beyond_plan if job.grants else ())}
    if abi := view.isolation.landlock_abi:
        found[LANDLOCK.format(abi)] = "yes"
    found |= _packages(view, software)
    for name, path in _paths(view.named, variables, view):
        with suppress(OSError):
            if mark := _mark(job, view, path):
                found[name] = mark
    scripts = (exposed for exposed in view.exposed if exposed.script)
    found |= {BESIDE_SCRIPT.format(exposed.script[:160]): _code_digest(exposed.tree) for exposed in scripts}
    # A name need not be valid text.
    return {os.fsencode(name).decode(errors="replace")[:200]: mark for name, mark in sorted(found.items())}


def _packages(view: CommandView, software: Software) -> Dependencies:
    found = {}
    if python := software.python:
        found["python"] = python.name
        found |= {f"package {name}": version for name, version in python.packages.items()}
        # The version of an editable install says nothing of its code, nor does PYTHONPATH.
        for name, folder in python.unversioned.items():
            if (real := view.outside(Path(folder))) and not _is_source(view, real):
                mark = _code_digest(real)
                found[name] = f"{found[name]} {mark}" if name in found else mark
        for name, (origin, metadata) in python.copies.items():
            code = _installed_code(view.outside(Path(metadata)))
            found[f"package {name}"] += f" {digest(code)[:16]}"
            if any(Path(origin).resolve().is_relative_to(it) for it in view.working_trees) and _is_stale(
                view, code
            ):
                found[f"{STALE}{name}"] = "yes"
    # A shell script may start any of these.
    for environment in view.environments if software.program else ():
        for entry in environment.glob("lib/*/site-packages/*.dist-info"):
            name, _, version = entry.stem.partition("-")
            found[f"package {name.lower()} in {environment.name}"] = version or "unknown"
    return found


def _installed_code(metadata: Path | None) -> dict[str, str]:
    """The SHA-256 of each of a package's Python files, as they now are."""
    found = {}
    with suppress(OSError, csv.Error):
        lines = (metadata / "RECORD").read_text(errors="replace").splitlines() if metadata else []
        for path, *_ in filter(None, csv.reader(lines)):
            if metadata and path.endswith(".py") and not path.startswith(".."):
                found[path] = hashlib.sha256((metadata.parent / path).read_bytes()).hexdigest()
    return found


def _is_stale(view: CommandView, code: Mapping[str, str]) -> bool:
    """Whether a file differs from every pinned one that it could be a copy of. Generated files have none."""
    pinned: dict[str, set[str]] = defaultdict(set)
    for path, (_, content) in view.files.items():
        parts = path.split("/")
        for start in range(len(parts)) if path.endswith(".py") else ():
            pinned["/".join(parts[start:])].add(content)
    return any(path in pinned and content not in pinned[path] for path, content in code.items())


def _paths(
    named: Named, variables: Mapping[str, str], view: CommandView
) -> Iterator[tuple[str, Path | None]]:
    """What the command names, and what the pinned tree links to; each with its place outside the sandbox."""
    if named.program:
        yield f"program {named.program}", find_program(named.program, view.cwd, variables, view.outside)
    for text in dict.fromkeys(word.text for word in named.words):
        yield f"file {text.rstrip('/')}", view.outside(Path(text))
    yield from ((f"file {path}", target) for path, target in links(view))


def links(view: CommandView) -> Iterator[tuple[str, Path | None]]:
    """Each link of the pinned tree, and the place outside the sandbox that it leads to."""
    for path in (path for path, (kind, _) in view.files.items() if kind == "link"):
        with suppress(OSError):
            yield path, view.outside((view.root / path).parent / (view.copy / path).readlink())


def _mark(job: CommandJob, view: CommandView, path: Path | None) -> str:
    if path is None or path.parts[1:2] in (("dev",), ("proc",), ("sys",)) or is_pinned(job, view, path):
        return ""
    # An interpreter or an environment's own script differs with where it is, and shows in the packages.
    is_installed = is_environment(path.parent.parent) or re.fullmatch(r"(python|pypy)[\d.]*t?", path.name)
    if is_installed or not path.is_file():
        return ""
    if path.stat().st_size < GUESSABLE_BYTES:
        return keyed_digest(job, path.read_bytes())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def is_pinned(job: CommandJob, view: CommandView, path: Path) -> bool:
    """Whether a place outside the sandbox is part of the plan's source, data or inputs."""
    real, inputs = path.resolve(), (inner for paths in job.inputs.values() for inner in paths)
    return (
        _is_source(view, path)
        or any(real.is_relative_to(Path(data).resolve()) for data in job.data.values())
        or (real.is_relative_to(job.inputs_root) and real.relative_to(job.inputs_root).as_posix() in inputs)
    )


def _is_source(view: CommandView, path: Path) -> bool:
    return path.is_relative_to(view.copy) and path.resolve().is_relative_to(view.copy)


def _code_digest(root: Path) -> str:
    hasher = hashlib.sha256()
    for file in islice(_walk(root), MOST_IN_FOLDER):
        with suppress(OSError):
            if file.suffix in _CODE and file.is_file():
                hasher.update(b"%s\0%s" % (bytes(file.relative_to(root)), file.read_bytes()))
    return hasher.hexdigest()[:16]


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        wanted = (it for it in folders if not it.startswith(".") and it != "__pycache__")
        folders[:] = sorted(it for it in wanted if not is_environment(Path(folder, it)))
        yield from (Path(folder, name) for name in sorted(names))


def keyed_digest(job: CommandJob, content: bytes) -> str:
    name = hashlib.sha256(job.secret).hexdigest()[:6]
    return keyed(name, hmac.new(job.secret, content, "sha256").hexdigest()[:12])
