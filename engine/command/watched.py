"""Chooses the files that a witness watches while a command runs, to learn who wrote each part of them."""

import os
from pathlib import Path

from ..files import beside
from ..job import OUTPUT, CommandJob
from ..reading.formats import needs_no_pattern
from .output.kept import Kept
from .output.metrics import METRICS
from .output.origins import Origins, WrittenPart
from .output.witness import MOST_WATCHED, Witness
from .output.written import Written


def watch_files(job: CommandJob, kept: Kept, origins: Origins, copy: Path, live: Written) -> Witness:
    """Watch the files that hold something already: training's, and pinned ones that the plan reads."""
    patterns = [read.source for read in job.read if read.source != METRICS]
    patterns += [job.items.source] if job.items else []
    with kept.run_files(live) as run_files:
        named = [source.file for pattern in patterns for source in run_files.matching(pattern)]
    # The copy holds, while the command runs, what is kept as written beside the code.
    places = {beside.BESIDE: copy, OUTPUT: kept.written.output}
    paths = [
        f"{name}/{file.relative_to(root)}"
        for file in named
        for name, root in places.items()
        if file.is_relative_to(root)
    ]
    # A corrected `read` may name any of these.
    paths += (
        path for path in kept.trained_files if needs_no_pattern(path) or path.endswith((".log", ".txt"))
    )
    watched: dict[str, tuple[Path, WrittenPart]] = {}
    for path in dict.fromkeys(paths):
        name, _, inner = path.partition("/")
        file = places[name] / inner
        is_new = os.fsencode(path) not in origins.parts
        if is_new and len(watched) < MOST_WATCHED and file.is_file() and not file.is_symlink():
            watched[path] = file, origins.note_foreign(path, file)
    kept.keep_origins(origins)
    return Witness(Path(job.folder).resolve(), watched)
