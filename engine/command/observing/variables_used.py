"""Which of a command's variables its pinned code names, and whether it could hide what Python imports."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ....charter.entries.values import digest
from ...files import spares
from ...host.variables import must_be_current
from ...job import CommandJob
from ..view import CommandView

_PROSE = (".md", ".rst")
# A larger file is data.
_LARGEST_CODE = 4 << 20
# Each of these starts a Python that does not have our PYTHONPATH.
_NEW_PYTHON_PATH = re.compile(
    rb"""PYTHONPATH|\benv +-i\b|(?:python[\d.]*|executable)["', ]+-[A-Za-z]*[IES]\b"""
)


def may_hide_imports(job: CommandJob, view: CommandView) -> bool:
    """Say whether the command, or a script in its tree, may start a Python whose imports are not noted."""
    if _NEW_PYTHON_PATH.search(os.fsencode(" ".join(job.command))):
        return True

    def search() -> str:
        return "yes" * any(map(_NEW_PYTHON_PATH.search, _code(job, view)))

    searched = digest([view.source, view.changes, sorted(view.withheld)])
    return bool(spares.remembered(job.spares, f"python path {searched}", lambda: iter(()), search))


def variables_used(job: CommandJob, view: CommandView, variables: Mapping[str, str]) -> list[str]:
    """A name counts wherever it stands as a word, in the commands, the pinned tree or `inputs`."""
    names = sorted(
        name for name, value in variables.items() if name not in job.env and not must_be_current(name, value)
    )
    told = os.fsencode(json.dumps([job.command, job.build, job.env, job.values]))

    def search() -> str:
        left = set(names)
        for content in _code(job, view):
            left -= {name for name in left if _stands_in(name, content)}
        return json.dumps(sorted(set(names) - left))

    searched = digest([view.source, view.changes, sorted(view.withheld), json.dumps(names)])
    in_code = json.loads(spares.remembered(job.spares, f"variables {searched}", lambda: iter(()), search))
    return [name for name in names if name in in_code or _stands_in(name, told)]


def _stands_in(name: str, content: bytes) -> bool:
    """Code may also gather all the variables that begin with a prefix, which it then has in quotes."""
    word = os.fsencode(name)
    prefixes = (word[: mark.end()] for mark in re.finditer(b"_", word) if mark.start())
    if any(quote + prefix + quote in content for prefix in prefixes for quote in (b'"', b"'")):
        return True
    # A pattern that begins with the word itself is found much faster than one that begins with a boundary.
    return bool(re.search(rb"%s\b(?<!\w%s)" % (re.escape(word), re.escape(word)), content))


def _code(job: CommandJob, view: CommandView) -> Iterator[bytes]:
    inputs = (os.path.join(job.inputs_root, path) for paths in job.inputs.values() for path in paths)  # noqa: PTH118
    for file in (*(view.copy / path for path in view.files), *map(view.copy.joinpath, inputs)):
        with suppress(OSError):
            if file.suffix not in _PROSE and file.is_file() and file.stat().st_size <= _LARGEST_CODE:
                yield file.read_bytes()
