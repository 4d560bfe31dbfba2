"""A plan's `build`: it runs once in each pinned tree, and runs then get a copy of the tree as it was left."""

import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.values import digest, spell
from ...charter.plans.plan import Source
from ..errors import SetupError, reason, writing
from ..files import beside, tree
from ..files.atomic import replacing
from ..host.environment import find_program
from ..job import BuiltTree, CommandJob
from .arguments import names_in
from .code.source import check_out
from .view import foreign, open_view

# Where compilers and package managers keep what they have fetched, within the home folder.
_CACHES = (".cache", ".cargo", ".ccache", ".gradle", ".m2", ".npm", "go/pkg")
IN_ITS_TREE = (
    "A build may write only in its own tree, or else every commit would run what was built last. "
    'For a Python package, build in place, as with "python setup.py build_ext --inplace".'
)


class Build:
    """Hold a lock on `lock`. Then, if there is no `result`, `start` it, wait for its end, and `keep` it."""

    def __init__(self, job: CommandJob, source: Source) -> None:
        self._source, self._program = source, job.command[0]
        # A variable that is filled in for each run has no value here.
        env = {name: text for name, value in job.env.items() if not names_in([text := spell(value)])}
        self._variables = {name: value for name, value in os.environ.items() if not name.startswith("SEAT_")}
        self._variables = (foreign.own_variables(job) if job.foreign else self._variables) | env
        folder = Path(job.builds).resolve() / digest(
            [source.digest, source.folder, job.build, env, job.pins.inputs]
        )
        self.lock, self.log = folder / "lock", folder / "build.log"
        self._archive, self._note, self._work = folder / "tree.tar", folder / "digest", folder / "work"
        self._job = replace(
            job, phase="train", command=job.build, env={}, folder=str(self._work), spares="", contained=True
        )
        self._job = replace(self._job, origin=None)
        with writing():
            folder.mkdir(parents=True, exist_ok=True)

    def result(self) -> BuiltTree | None:
        if not (self._note.exists() and self._archive.exists()):
            return None
        return BuiltTree(str(self._archive), self._note.read_text())

    def start(self) -> int:
        """Start the build, and give the id of its process, which leads a group of its own."""
        shutil.rmtree(self._work, ignore_errors=True)
        self._view = view = open_view(self._job, self._source)
        variables, access = self._variables | {"PWD": str(view.cwd)}, view.isolation.access
        command, home = self._job.command, Path(variables.get("HOME", "/"))
        if self._job.foreign:
            command, variables = foreign.relocated(self._job.foreign, view.root, command, variables)
        for cache in ((home / name).resolve() for name in _CACHES if not self._job.foreign):
            if cache.is_dir() and access.outside(cache) == cache:
                access.show(cache, cache, writable=True)
        view.finish(command[0], variables)
        # A write that seemed to succeed, and was then discarded, would leave an older program in its place.
        access.discarded, access.discarded_shown = [], []
        self._before = self._program_elsewhere()
        with writing(), self.log.open("wb") as log:
            try:
                command = list(map(view.repointed, command))
                return view.isolation.start(command, view.cwd, view.adapt(variables), log)
            except OSError as error:
                raise SetupError(f"the build cannot be started ({reason(error)})", str(error)) from None

    def _program_elsewhere(self) -> tuple[Path, int] | None:
        """Identify the runs' program, if that lies outside the tree."""
        found = find_program(self._program, self._view.cwd, self._variables, self._view.outside)
        if found is None or found.resolve().is_relative_to(self._view.copy):
            return None
        return None if found.is_relative_to(self._view.copy) else (found, found.stat().st_ctime_ns)

    def keep(self) -> BuiltTree:
        if self._program_elsewhere() != self._before:
            raise SetupError("the build wrote the command's program outside its tree", IN_ITS_TREE)
        view = self._view
        with writing():
            if sealed := [path for path in view.withheld if path in view.files]:
                check_out(Path(self._job.repository).resolve(), self._source, whole := self._work / "whole")
                for path in sealed:
                    (whole / path).replace(tree.make_way(view.copy, path))
            beside.open_up(view.copy)
            paths = [path for path in tree.list_folder(view.copy) if view.is_own(path)]
            tree.write_archive(tree.read_files(view.copy, paths), self._archive)
            built = BuiltTree(
                str(self._archive), tree.digest(tree.manifest(tree.read_archive(self._archive)))
            )
            with replacing(self._note, durable=True) as draft:
                draft.write(built.digest.encode())
            for path in sealed:
                (view.copy / path).unlink()
        view.isolation.close()
        # Where nothing is mounted the tree was built at this path, which its programs may still look in.
        if view.isolation.can_mount:
            shutil.rmtree(self._work, ignore_errors=True)
        return built
