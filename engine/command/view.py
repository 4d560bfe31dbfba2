"""What a command finds on the machine: the pinned tree in the repository's place, its data, and no more.

With no sandbox, the command starts in a private copy of the tree, and what would be mounted is linked.
"""

import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from ...charter import InputError
from ...charter.entries.values import digest
from ...charter.plans.plan import Source
from ...charter.search.changes import unpack
from ..errors import SetupError, needing, writing
from ..files import beside, tree
from ..files.inputs import SOURCE_IS_GONE
from ..job import Job
from .arguments import names_in
from .code import history, other_trees, working_tree
from .code.candidate import lay_over
from .code.source import check_out
from .observing.named import named_by
from .sandbox import PRIVATE_FOLDER, Sandbox, obstacle

# bubblewrap reads the whole table of mounts again for each one that it adds.
_MOST_MOUNTED = 128
# A data folder with more files than this gets no stand-in.
_MOST_LINKED = 20_000


def _few_files(root: Path) -> dict[str, str] | None:
    """Where each file really is, by its path inside. None if there are too many to link."""
    found, count = {}, 0
    for folder, _, names in os.walk(root, followlinks=True):
        if (count := count + len(names)) > _MOST_LINKED:
            return None
        found[Path(folder)] = names
    files = {}
    # As text, since making a `Path` of each would take longer than all else.
    for place, names in found.items():
        inner, real = place.relative_to(root).as_posix(), os.path.realpath(place)
        for name in names:
            if not stat.S_ISLNK(os.lstat(file := f"{real}/{name}").st_mode):
                files[f"{inner}/{name}"] = file
            elif Path(file).exists():
                files[f"{inner}/{name}"] = os.path.realpath(file)
    return files


class View:
    """Making one fills the run's folder; `beside.move_out` clears it again."""

    def __init__(self, job: Job, source: Source) -> None:
        self._job, self._source = job, source
        self._folder = Path(job.folder).resolve()
        self.copy = self._folder / beside.COPY
        self.sandbox = None if obstacle() else Sandbox(read_only=job.contained)
        # The working trees of this repository that are on this machine.
        known = (Path(it).resolve() for it in (job.repository, *job.working_trees))
        own = [it for it in dict.fromkeys(known) if (it / ".git").exists()]
        self.root = own[0] if own and self.sandbox else self.copy
        self.named = named_by(job)
        # Paths within the copy that hold something other than pinned files.
        self._lent = {".git"}
        named = names_in(job.command) if job.phase != "train" else set()
        withheld = [name for name in job.sealed if f"data.{name}" not in named]
        self._stand_ins: dict[Path, tuple[Path, int]] = {}

        with needing(SOURCE_IS_GONE):
            self.files = check_out(Path(job.repository).resolve(), source, self.copy, job.spares)
        # The digests of the pinned tree, and of a candidate's changes to it, as they were found.
        self.source, self.changes = tree.digest(self.files), ""
        if job.files:
            self._become_candidate()
        others = [root for root in map(Path, job.other_trees) if own and (root / ".git").exists()]
        self.exposed = other_trees.exposed(self.named, self.root / source.folder, others, own, self.files)
        # One that lies within the command's own tree is covered with that.
        apart = (root for root in others if not any(map(root.is_relative_to, own)))
        covered = [root for root in apart if not self._is_exposed(root)]
        self.working_trees = [*own, *covered]
        self._places = (self.working_trees if self.sandbox else []) or [self.copy]
        # With no sandbox, these are the ones that the command is taken to reach.
        self._within_reach = own
        if covered and not self.sandbox:
            self._within_reach = [*own, *other_trees.mentioned(own[0], source.commit, covered)]
        self._sealed, self._left_out = self._find_sealed(withheld)
        with needing("the command's folder is not inside its source"):
            start = tree.inside(self.copy, source.folder) if source.folder else self.copy
            if not start.resolve().is_relative_to(self.copy):
                raise InputError(f"the folder {source.folder!r} leads out of the source")
        self.cwd = self.root / source.folder
        with writing():
            start.mkdir(parents=True, exist_ok=True)
            self._protect()
            self.data = {
                name: self._lend_data(Path(it)) for name, it in job.data.items() if name not in withheld
            }
            for place in self._places if self.sandbox else ():
                self._mount(self.copy, place, writable=True)
            self._expose()
            self.environments = self._lend_environments()
            self._lend_inputs()
            self._lend_history()
            self._seal()
        self._times = None if self.sandbox else self._change_times()

    def _find_sealed(self, withheld: list[str]) -> tuple[list[Path], set[str]]:
        """What the command may not see: places on the machine, and paths in the repository."""
        job = self._job
        # A smoke's test command names sealed data, but is given other data under that name.
        unseen = list(job.sealed) if job.smoke else withheld
        # Under Ray, the seat's own copy may be on this machine too.
        given = [*(job.data[name] for name in withheld), *(job.sealed[name] for name in unseen)]
        places = [Path(path).resolve() for path in given]
        tracked = [
            place.relative_to(root).as_posix()
            for place in places
            for root in self.working_trees
            if root in place.parents
        ]
        paths = {path for path in (self.files if tracked else ()) if working_tree.is_under(path, tracked)}
        allowed = {path for name, copies in job.copies.items() if name not in unseen for path in copies.paths}
        for copies in (copies for name, copies in job.copies.items() if name in unseen):
            paths |= set(copies.paths) - allowed
            for name, inners in copies.in_data.items():
                places += [Path(job.data[name]).resolve() / inner for inner in inners]
        return places, paths

    def _become_candidate(self) -> None:
        try:
            with writing():
                self.files = lay_over(self.copy, self.files, unpack(self._job.changes, self._job.files))
        except InputError as error:
            # These name only what the candidate has signed.
            raise SetupError(error.cause if isinstance(error, SetupError) else str(error)) from None
        self.changes = digest({path: " ".join(self.files.get(path, ())) for path in self._job.files})

    def catch_writes(self, program: str, variables: Mapping[str, str]) -> dict[str, str]:
        """Let a contained command write where programs expect to, and discard it. Gives variables to set."""
        if not self.sandbox:
            return {}
        home, temporary = variables.get("HOME", "/"), variables.get("TMPDIR") or "/tmp"
        caches = [it for name, it in variables.items() if name.endswith(("_HOME", "_CACHE", "_CACHE_DIR"))]
        found = shutil.which(program, path=variables.get("PATH")) or "/"
        usual = [
            home,
            f"{home}/.cache",
            "/tmp",
            "/var/tmp",
            temporary,
            *caches,
            str(Path(found).parent.parent),
        ]
        outside = [it.resolve() for it in map(Path, usual) if it.is_absolute()]
        self.sandbox.discard_writes(
            [it for it in outside if self.sandbox.outside(it) == it], self.environments
        )
        return {} if self.sandbox.can_write(Path(temporary).resolve()) else {"TMPDIR": PRIVATE_FOLDER}

    def lend_program(self, program: str) -> None:
        """One that git ignores, such as a compiled trainer, is taken from the working tree."""
        path = Path(os.path.normpath(self.cwd / program))
        if "/" in program and self.working_trees and path.is_relative_to(self.root):
            inner, found = path.relative_to(self.root).as_posix(), self.outside(path)
            if found and not found.exists() and (self.working_trees[0] / inner).is_file():
                self._lend(self.working_trees[0] / inner, inner)

    def finish(self) -> None:
        """The last step before the command starts."""
        for path in self.sandbox.paths() if self.sandbox else ():
            self._lent |= {path.relative_to(it).as_posix() for it in self._places if it in path.parents}
        with writing():
            beside.move_in(self._folder, self.files, self._lent)

    def outside(self, path: Path) -> Path | None:
        """Where the file is that the command finds at this path. None if it is hidden."""
        path = Path(os.path.normpath(self.cwd / path))
        if any(
            path.is_relative_to(place) and str(path.relative_to(place)) in self._left_out
            for place in self._places
        ):
            return None
        if not self.sandbox:
            return path
        # A link elsewhere may lead to the repository.
        is_inside = any(path.is_relative_to(it) for it in self._places)
        return self.sandbox.outside(path if is_inside else Path(os.path.realpath(path.parent), path.name))

    def may_have_run_other_code(self) -> bool:
        """With no sandbox the working tree is within reach, so it matters whether it was as pinned."""
        return not self.sandbox and (self._times is None or self._times != self._change_times())

    def files_beside_data(self) -> int:
        """How many the command has left in the data's folders. They are taken for caches, and not kept."""
        counts = (sum(len(it) for _, _, it in os.walk(top)) - had for top, had in self._stand_ins.values())
        return sum(max(0, it) for it in counts)

    def _change_times(self) -> list[list[int | None]] | None:
        if any(working_tree.differs(it, self._source) for it in self._within_reach):
            return None
        return [working_tree.change_times(it, self.files) for it in self._within_reach]

    def _mount(self, source: Path, at: Path, *, writable: bool = False) -> None:
        assert self.sandbox
        self.sandbox.mount(source.resolve(), at, writable=writable)

    def _protect(self) -> None:
        if not self.sandbox:
            return
        for path in (Path(it).resolve() for it in self._job.read_only):
            # One inside the repository is covered by the copy.
            is_covered = any(map(path.is_relative_to, self._places)) and not self._is_exposed(path)
            if path.exists() and not is_covered:
                self._mount(path, path)
        for name in self._job.hidden:
            self.sandbox.hide(Path(name).resolve())
        # Not SEAT_OUTPUT alone, which could then not be removed and made again.
        self._mount(self._folder, self._folder, writable=True)

    def _is_exposed(self, path: Path) -> bool:
        # The command's own tree may lie within an exposed one, and is then still covered.
        return not path.is_relative_to(self.root) and any(
            path.is_relative_to(exposed.place) for exposed in self.exposed
        )

    def _expose(self) -> None:
        if not self.sandbox:
            return
        for place, root, _ in self.exposed:
            # What is hidden, sealed or pinned as data stays so.
            now = self.sandbox.outside(place)
            if now and now.is_relative_to(self.copy) and not self._is_sealed(place):
                is_protected = any(place.is_relative_to(Path(path).resolve()) for path in self._job.read_only)
                self._mount(place, place, writable=not (self._job.contained or is_protected))
            for inner in (*self._left_out, *([".git"] if self._sealed else [])):
                if (root / inner).is_relative_to(place):
                    self.sandbox.hide(root / inner)

    def _lend(self, source: Path, inner: str, *, writable: bool = False) -> None:
        self._lent.add(inner)
        if self.sandbox and not source.is_symlink():
            for place in (place for place in self._places if not self._is_exposed(place / inner)):
                self._mount(source, place / inner, writable=writable)
        else:
            (self.copy / inner).parent.mkdir(parents=True, exist_ok=True)
            (self.copy / inner).symlink_to(source.resolve())

    def _lend_environments(self) -> list[Path]:
        """They can be written, as one outside the repository can: `uv run` brings its own up to date."""
        found = []
        for root in self.working_trees if self.sandbox else self.working_trees[:1]:
            for inner in working_tree.environments(root):
                if not os.path.lexists(self.copy / inner):
                    found.append(root / inner)
                    if self.sandbox:
                        self._mount(root / inner, root / inner, writable=not self._job.contained)
                    else:
                        self._lend(root / inner, inner)
        return found

    def _lend_inputs(self) -> None:
        root, lent = Path(self._job.inputs_root), [*self._lent]
        paths = {
            path
            for paths in self._job.inputs.values()
            for path in paths
            if path not in self._left_out
            and not self._is_sealed(root / path)
            and not working_tree.is_under(path, lent)
        }
        # The largest are mounted, and any others copied.
        for at, path in enumerate(sorted(paths, key=lambda it: (-(root / it).stat().st_size, it))):
            # Each takes a mount in every working tree.
            if at < 2 * _MOST_MOUNTED // max(2, len(self._places)):
                self._lend((root / path).resolve(), path)
            else:
                self._lent.add(path)
                (self.copy / path).parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.copy(root / path, self.copy / path)).chmod((root / path).stat().st_mode & 0o555)

    def _lend_history(self) -> None:
        """The copy's `.git` borrows the repository's objects, which the copy is about to cover."""
        if not (repository := Path(self._job.repository).resolve()).is_dir():
            return
        if self._sealed:
            kept = Path(self._job.spares or self._folder / beside.STAND_INS)
            history.lend_without(repository, self._source.commit, self.copy, self._left_out, kept)
            # It lies outside every working tree if the repository is bare, or is a submodule.
            store = working_tree.git_folder(repository)
            if self.sandbox and self.sandbox.outside(store) == store:
                self.sandbox.hide(store)
        else:
            history.lend(repository, self._source.commit, self.copy)
        if self.sandbox and (alternates := self.copy / history.ALTERNATES).exists():
            self._lend(Path(alternates.read_text().splitlines()[0]).resolve(), ".git/borrowed")
            alternates.write_text("../borrowed\n")

    def _lend_data(self, given: Path) -> Path:
        """Where the command is told that it is. A folder gets a stand-in, which can take a cache."""
        path = given.resolve()
        if self.sandbox and path not in self._stand_ins:
            self._mount(path, path)
        if path.is_dir() and path not in self._stand_ins and (files := _few_files(path)) is not None:
            sealed = list(map(str, self._sealed))
            # A copy within the data may be a link, and is then known by its own place.
            inside = [
                f"{form}{it.relative_to(path)}"
                for it in self._sealed
                if path in it.parents
                for form in ("", "./")
            ]
            self._stand_in(
                path,
                {
                    inner: real
                    for inner, real in files.items()
                    if not (working_tree.is_under(real, sealed) or working_tree.is_under(inner, inside))
                },
            )
        if path in self._stand_ins and not self.sandbox:
            return self._stand_ins[path][0]
        # Its own name may matter, as `corpus.txt` does where that is a link to a file in a store.
        covered = [*self._places, *map(Path, self._job.hidden)] if self.sandbox else []
        return path if any(given.absolute().is_relative_to(it) for it in covered) else given.absolute()

    def _stand_in(self, path: Path, files: Mapping[str, str]) -> None:
        own = self._folder / beside.STAND_INS / str(len(self._stand_ins))
        top, original = own / "stand-in" / path.name, own / "pinned" if self.sandbox else path
        self._stand_ins[path] = top, len(files)
        top.mkdir(parents=True)
        for folder, _, _ in os.walk(path, followlinks=True):
            (top / Path(folder).relative_to(path)).mkdir(exist_ok=True)
        is_small = self.sandbox and len(files) <= _MOST_MOUNTED
        for inner, real in files.items():
            if is_small:
                self._mount(Path(real), path / inner)
            else:
                target = f"{original}{real.removeprefix(str(path))}" if real.startswith(f"{path}/") else real
                os.symlink(target, f"{top}/{inner}")  # noqa: PTH211
        if self.sandbox:
            self._mount(top, path, writable=True)
            if not is_small:
                self._mount(path, original)
                for sealed in (it for it in self._sealed if it.is_relative_to(path) and it == it.resolve()):
                    self.sandbox.hide(original / sealed.relative_to(path), like=sealed)

    def _is_sealed(self, file: Path) -> bool:
        return any(file.resolve().is_relative_to(it) for it in self._sealed)

    def _seal(self) -> None:
        for inner in self._left_out & self.files.keys():
            (self.copy / inner).unlink()
        for path in self._sealed:
            # A stand-in has simply left it out.
            if self.sandbox and not any(it in path.parents for it in self._stand_ins):
                self.sandbox.hide(path.resolve())
