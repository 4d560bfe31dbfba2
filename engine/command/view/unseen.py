"""Finds the sealed data that one phase of a command may not see, and every copy of it."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ...job import CommandJob
from ..arguments import names_in
from ..code.working_tree import is_under


class Unseen(NamedTuple):
    # These are the names of data sets, places on the machine, and paths in the repository.
    names: list[str]
    places: list[Path]
    paths: set[str]

    def covers(self, file: Path) -> bool:
        return any(map(file.resolve().is_relative_to, self.places))


def find_unseen(job: CommandJob, working_trees: list[Path], pinned: Collection[str]) -> Unseen:
    named = names_in(job.command) if job.phase != "train" else set()
    withheld = [name for name in job.sealed if f"data.{name}" not in named]
    # A smoke's test command names sealed data, but is given other data under that name.
    unseen = list(job.sealed) if job.smoke else withheld
    # Under Ray, the seat's own copy may be on this machine too.
    given = [*(job.data[name] for name in withheld), *(job.sealed[name] for name in unseen)]
    places = [Path(path).resolve() for path in given]
    tracked = [
        place.relative_to(root).as_posix()
        for place in places
        for root in working_trees
        if root in place.parents
    ]
    paths = {path for path in (pinned if tracked else ()) if is_under(path, tracked)}
    allowed = {path for name, copies in job.copies.items() if name not in unseen for path in copies.paths}
    for copies in (copies for name, copies in job.copies.items() if name in unseen):
        paths |= set(copies.paths) - allowed
        for name, inners in copies.in_data.items():
            places += [Path(job.data[name]).resolve() / inner for inner in inners]
    return Unseen(withheld, places, paths)
