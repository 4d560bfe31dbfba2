"""Which of a command's variables its pinned code names."""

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
    word = os.fsencode(name)
    # A pattern that begins with the word itself is found much faster than one that begins with a boundary.
    return bool(re.search(rb"%s\b(?<!\w%s)" % (re.escape(word), re.escape(word)), content))


def _code(job: CommandJob, view: CommandView) -> Iterator[bytes]:
    inputs = (os.path.join(job.inputs_root, path) for paths in job.inputs.values() for path in paths)  # noqa: PTH118
    for file in (*(view.copy / path for path in view.files), *map(view.copy.joinpath, inputs)):
        with suppress(OSError):
            if file.suffix not in _PROSE and file.is_file() and file.stat().st_size <= _LARGEST_CODE:
                yield file.read_bytes()
