"""Decides what a command is given and what is kept from it, and writes that into an `Access`."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from ....charter import InputError
from ....charter.entries.values import digest
from ....charter.plans.plan import Source
from ....charter.search.changes import unpack
from ...errors import SetupError, needing, writing
from ...files import beside, tree
from ...files.inputs import SOURCE_IS_GONE
from ...host.environment import Software
from ...job import OUTPUT, CommandJob, Foreign
from ...sandbox import Isolation
from ..code import history, other_trees, working_tree
from ..code.candidate import lay_over
from ..code.source import check_out
from ..observing.named import named_by
from ..origin import unpack_origin
from . import foreign
from .confined import confine
from .stand_ins import StandIn, make_stand_in
from .unseen import find_unseen

# bubblewrap reads the whole table of mounts again for each one that it adds.
MOST_MOUNTED = 128


class CommandView(ABC):
    """The command runs in a copy of the pinned tree. A subclass says how other things are put into that."""

    def __init__(self, job: CommandJob, source: Source, isolation: Isolation) -> None:
        self._job, self._source = job, source
        self.isolation, self._access = isolation, isolation.access
        self._folder = Path(job.folder).resolve()
        self.copy = self._folder / beside.COPY
        self.named = named_by(job)
        # These paths within the copy hold something other than pinned files.
        self._lent = {".git"}
        self._stand_ins: dict[Path, StandIn] = {}

        held, built = Path(job.built.archive if job.built else job.repository).resolve(), job.built
        with needing("what the build made is missing or has changed" if built else SOURCE_IS_GONE):
            self.files = check_out(
                held, replace(source, digest=built.digest) if built else source, self.copy, job.spares
            )
        # These are the digests of the pinned tree, and of a candidate's changes to it, as they were found.
        self.source, self.changes = source.digest if built else tree.digest(self.files), ""
        if job.files:
            self._become_candidate()
        self._find_working_trees()
        self._unseen = find_unseen(job, self.working_trees, self.files)
        with needing("the command's folder is not inside its source"):
            start = tree.inside(self.copy, source.folder) if source.folder else self.copy
            if not start.resolve().is_relative_to(self.copy):
                raise InputError(f"the folder {source.folder!r} leads out of the source")
        with writing():
            start.mkdir(parents=True, exist_ok=True)
            self._protect()
            given = {name: path for name, path in job.data.items() if name not in self._unseen.names}
            self.data = {name: self._lend_data(Path(path)) for name, path in given.items()}
            self.origin = self._lend_data(unpack_origin(job)) if job.origin else None
            for place in self._places:
                self._access.show(self.copy, place, writable=True)
            self._expose()
            self.environments = list(self._lend_environments())
            if job.foreign:
                self._lend_foreign(job.foreign)
            self._lend_inputs()
            self._lend_history()
            self._seal()

    @abstractmethod
    def _places_of_copy(self, working_trees: list[Path]) -> list[Path]:
        """Give the paths at which the command finds the copy. It starts in the first."""

    @abstractmethod
    def _lend_environments(self) -> Iterator[Path]:
        """Lend the virtual environments that lie in the repository, and give the place of each."""

    @abstractmethod
    def _fill(self, stand_in: StandIn) -> None:
        """Put the data's files into its stand-in."""

    @abstractmethod
    def _data_path(self, given: Path) -> Path:
        """Give the path by which the command is told of data that has been lent."""

    @abstractmethod
    def _outside(self, path: Path) -> Path | None:
        """Answer `outside` for a normal, absolute path."""

    def may_have_run_other_code(self) -> bool:
        """Say whether a working tree was within the command's reach while it was not as pinned."""
        return False

    def repointed(self, text: str) -> str:
        """Give an argument or a variable's value, with each path in it as the command must spell it."""
        return text

    def adapt(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Give the variables with which a program works in this view. Call this after `finish`."""
        repointed = {name: self.repointed(value) for name, value in variables.items()}
        return repointed | self.isolation.adapt(repointed)

    def import_path(self, software: Software, variables: Mapping[str, str]) -> dict[str, str]:
        """Give the variables that make Python import from the copy, and not from a working tree."""
        return {}

    def outside(self, path: Path) -> Path | None:
        """Say where the file really is that the command finds at this path, or None if it is hidden."""
        path = Path(os.path.normpath(self.cwd / path))
        inners = (str(path.relative_to(place)) for place in self._places if path.is_relative_to(place))
        return self._outside(path) if self._unseen.paths.isdisjoint(inners) else None

    @property
    def withheld(self) -> set[str]:
        """These paths in the repository hold sealed data that the command may not see."""
        return self._unseen.paths

    def is_own(self, path: str) -> bool:
        """Say whether a path within the copy is pinned or was written there, and is not lent or git's."""
        return ".git" not in path.casefold().split("/") and self._lent.isdisjoint(
            [path, *map(str, Path(path).parents)]
        )

    def files_beside_data(self) -> int:
        """Count the files that the command has left in the data's folders. They are caches, and not kept."""
        return sum(stand_in.count_added() for stand_in in self._stand_ins.values())

    def finish(self, program: str, variables: Mapping[str, str]) -> None:
        """Complete the view for the program that is about to start with these variables."""
        with writing():
            self._lend_program(program)
        lent = []
        if self._job.foreign:
            # A stranger's plan could otherwise name any of the user's files as its software.
            program, variables = "python3", foreign.own_variables(self._job)
        if self._job.grants and self.isolation.can_hide:
            found = shutil.which(
                self.cwd / program if "/" in program else program, path=variables.get("PATH")
            )
            lent = confine(
                self._access, self._job.grants, Path(found) if found else None, self.environments, variables
            )
        if self._job.contained:
            self._access.discard_writes(program, variables, [*self.environments, *lent])
        for path in self._access.shown:
            self._lent |= {
                path.relative_to(place).as_posix() for place in self._places if place in path.parents
            }
        with writing():
            beside.move_in(self._folder, self.files, self._lent)

    def _become_candidate(self) -> None:
        try:
            with writing():
                self.files = lay_over(self.copy, self.files, unpack(self._job.changes, self._job.files))
        except InputError as error:
            # These errors name only what the candidate has signed.
            raise SetupError(error.cause if isinstance(error, SetupError) else str(error)) from None
        self.changes = digest({path: " ".join(self.files.get(path, ())) for path in self._job.files})

    def _find_working_trees(self) -> None:
        job = self._job
        known = (Path(root).resolve() for root in (job.repository, *job.working_trees))
        self._own_trees = own = [root for root in dict.fromkeys(known) if (root / ".git").exists()]
        self.root = self._places_of_copy(own)[0]
        self.cwd = self.root / self._source.folder
        others = [root for root in map(Path, job.other_trees) if own and (root / ".git").exists()]
        start = own[0] / self._source.folder if own else self.cwd
        self.exposed = other_trees.exposed(self.named, start, others, own, self.files)
        # A working tree that lies within the command's own is covered with that.
        apart = (root for root in others if not any(map(root.is_relative_to, own)))
        self._other_trees = [root for root in apart if not self._is_exposed(root)]
        self.working_trees = [*own, *self._other_trees]
        self._places = self._places_of_copy(self.working_trees)

    def _is_exposed(self, path: Path) -> bool:
        # The command's own tree may lie within an exposed one, and is then still covered.
        return not path.is_relative_to(self.root) and any(
            path.is_relative_to(exposed.place) for exposed in self.exposed
        )

    def _protect(self) -> None:
        for path in (Path(name).resolve() for name in self._job.read_only):
            # A folder inside the repository is covered by the copy.
            is_covered = any(map(path.is_relative_to, self._places)) and not self._is_exposed(path)
            if path.exists() and not is_covered:
                self._access.show(path, path)
        for name in self._job.hidden:
            self._access.hide(Path(name).resolve())
        # If only SEAT_OUTPUT were shown, a script could not remove it and make it again.
        self._access.show(self._folder, self._folder, writable=not self._job.grants)
        for path in self._writable_when_confined() if self._job.grants else ():
            self._access.show(path, path, writable=True)

    def _writable_when_confined(self) -> list[Path]:
        """With all of its folder, it could put a link in the place of a file that the supervisor writes."""
        job, folder = self._job, self._folder
        own = [folder / name for name in (job.phase, beside.STAND_INS, *[foreign.OWN] * bool(job.foreign))]
        for path in own:
            path.mkdir(exist_ok=True)
        # A stranger's output is moved into `OWN`, and a build has none.
        return own if job.foreign or not (folder / OUTPUT).exists() else [*own, folder / OUTPUT]

    def _expose(self) -> None:
        for place, root, _ in self.exposed:
            # What is hidden, sealed or pinned as data stays so.
            now = self._access.outside(place)
            if now and now.is_relative_to(self.copy) and not self._unseen.covers(place):
                is_protected = any(place.is_relative_to(Path(path).resolve()) for path in self._job.read_only)
                self._access.show(place, place, writable=not (self._job.contained or is_protected))
            for inner in (*self._unseen.paths, *([".git"] if self._unseen.places else [])):
                if (root / inner).is_relative_to(place):
                    self._access.hide(root / inner)

    def _lend(self, source: Path, inner: str) -> None:
        """Make a file or a folder appear at a path within the copy."""
        self._lent.add(inner)
        (self.copy / inner).parent.mkdir(parents=True, exist_ok=True)
        (self.copy / inner).symlink_to(source.resolve())

    def _lend_foreign(self, given: Foreign) -> None:
        """Put a stranger's environments and data where they were in the author's repository."""
        for path in chain(*self._job.inputs.values()):
            tree.make_way(self.copy, path)
        data = {inner: self._job.data[name] for name, inner in given.data.items() if name in self.data}
        for inner, source in (data | given.places).items():
            is_lent = working_tree.is_under(inner, self._lent)
            if inner and not is_lent and not os.path.lexists(tree.make_way(self.copy, inner)):
                self._lend(Path(source).resolve(), inner)
        self.environments += map(Path, given.environments)

    def _environments_in(self, root: Path) -> Iterator[str]:
        return (inner for inner in working_tree.environments(root) if not os.path.lexists(self.copy / inner))

    def _lend_program(self, program: str) -> None:
        """A program that git ignores, such as a compiled trainer, is taken from the working tree."""
        path = Path(os.path.normpath(self.cwd / program))
        # That one was compiled from some other commit.
        must_be_own = self._job.built or len(self._job.pins.commits) > 1
        if "/" in program and self.working_trees and path.is_relative_to(self.root) and not must_be_own:
            inner, found = path.relative_to(self.root).as_posix(), self.outside(path)
            if found and not found.exists() and (self.working_trees[0] / inner).is_file():
                self._lend(self.working_trees[0] / inner, inner)

    def _lend_inputs(self) -> None:
        root, lent = Path(self._job.inputs_root), [*self._lent]
        paths = {
            path
            for paths in self._job.inputs.values()
            for path in paths
            if path not in self._unseen.paths
            and not self._unseen.covers(root / path)
            and not working_tree.is_under(path, lent)
        }
        # The largest are lent, and any others are copied.
        for rank, path in enumerate(sorted(paths, key=lambda path: (-(root / path).stat().st_size, path))):
            # Each may take a mount in every working tree.
            if rank < 2 * MOST_MOUNTED // max(2, len(self._places)):
                self._lend((root / path).resolve(), path)
            else:
                self._lent.add(path)
                (self.copy / path).parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.copy(root / path, self.copy / path)).chmod((root / path).stat().st_mode & 0o555)

    def _lend_history(self) -> None:
        """The copy's `.git` borrows the repository's objects, less those of sealed data."""
        if not (repository := Path(self._job.repository).resolve()).is_dir():
            return
        if self._unseen.places:
            kept = Path(self._job.spares or self._folder / beside.STAND_INS)
            history.lend_without(repository, self._source.commit, self.copy, self._unseen.paths, kept)
            # Git's folder lies outside every working tree if the repository is bare, or is a submodule.
            if self._access.outside(store := working_tree.git_folder(repository)) == store:
                self._access.hide(store)
        else:
            history.lend(repository, self._source.commit, self.copy)

    def _lend_data(self, given: Path) -> Path:
        if (path := given.resolve()) not in self._stand_ins:
            self._access.show(path, path)
            folder = self._folder / beside.STAND_INS / str(len(self._stand_ins)) / "stand-in" / path.name
            if path.is_dir() and (stand_in := make_stand_in(path, folder, self._unseen.places)):
                self._stand_ins[path] = stand_in
                self._fill(stand_in)
        return self._data_path(given)

    def _seal(self) -> None:
        for inner in self._unseen.paths & self.files.keys():
            (self.copy / inner).unlink()
        for path in self._unseen.places:
            # A stand-in has simply left the file out.
            if not any(data in path.parents for data in self._stand_ins):
                self._access.hide(path.resolve())
