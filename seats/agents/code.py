"""The code that agents work on: a pinned tree, less its sealed files, and what lies around it."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from git import Git, GitCommandError

from ...charter.admission.searches import not_editable
from ...charter.entries.values import digest
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Source
from ...charter.search.changes import MOST_BYTES, MOST_FILES, Changes, File, FileChange, is_editable
from ...charter.search.matrix import SearchMatrix
from ...engine.command.code import lfs, other_trees, working_tree
from ...engine.command.code.candidate import ADDRESS, git_errors
from ...engine.command.code.sealed import find_copies
from ...engine.command.code.source import check_out, exported, pin_source, tree_contents
from ...ledger import disk
from ...ledger.errors import InputError
from ..store.fetching import Fetcher
from ..study.data import datasets_of
from ..study.sources import find_source, matching_inputs, working_trees
from ..study.study import Study

# Each input that is linked takes a mount, so only the largest are, and the others are copied.
_MOST_LINKED = 64
# The clone's files are committed as they were pinned, with no conversion.
_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding\n"
_PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Code:
    """That of one plan; or with no plan, that at HEAD in the working folder, if that is in a repository."""

    def __init__(self, study: Study, matrix: Matrix | None) -> None:
        self.matrix = matrix
        self.source: Source | None = None
        self._repository, self._inputs, trees = Path(), dict[str, Path](), list[Path]()
        # Where the plan's data is on this machine.
        self.data: dict[str, Path] = {}
        if matrix:
            fetcher, self.source = Fetcher(study), matrix.pins.source
            self._repository = Path(find_source(study, matrix, fetcher.data)).resolve()
            for name, pin in matrix.pins.data.items():
                self.data[name] = fetcher.data(matrix.plan, name, pin.digest).resolve()
            root, inputs = matching_inputs(study, matrix, str(self._repository))
            self._inputs = {path: (root / path).resolve() for paths in inputs.values() for path in paths}
            trees = working_trees(study, matrix, str(self._repository))
        else:
            with suppress(InputError):
                self.source, self._repository = pin_source(Path.cwd(), [study.folder], "HEAD")
                trees = [self._repository]
        self.trees = sorted({tree for root in trees for tree in (root.resolve(), *other_trees.listed(root))})
        self.repository = self._repository if self._repository.is_dir() and self.source else None
        self._seal(study)
        self.environments = [tree / inner for tree in self.trees for inner in working_tree.environments(tree)]
        largest = sorted(self._inputs, key=lambda path: -self._inputs[path].stat().st_size)
        self._linked = {path: self._inputs[path] for path in largest[:_MOST_LINKED]}
        # A clone serves for as long as this stays the same.
        self.tag = digest([self.source.digest if self.source else "", sorted(self._withheld)])[:8]

    def _seal(self, study: Study) -> None:
        """Data that any plan of the study seals is kept from agents, with its copies."""
        sealed, known = dict[str, Path](), datasets_of(study)
        for other in study.read(lambda state: [state.matrix(plan) for plan in state.plans()]):
            for name in other.plan.sealed:
                # What is not on this machine needs no hiding.
                with suppress(InputError):
                    pinned = other.pins.data[name].digest
                    sealed[f"sealed {pinned}"] = known.pinned(other.plan, name, pinned).resolve()
        own = self.matrix.plan.sealed if self.matrix else []
        sealed |= {f"sealed {name}": self.data[name] for name in own}
        self.open_data = {name: path for name, path in self.data.items() if path not in sealed.values()}
        files = tree_contents(self._repository, self.source) if self.source else {}
        contents = {path: file.digest for path, file in files.items()}
        found = find_copies(self.open_data | sealed, list(sealed), contents, self._inputs).values()
        self.sealed = {*sealed.values()} | {
            self.open_data[name] / inner
            for copies in found
            for name, inners in copies.in_data.items()
            for inner in inners
        }
        # These paths in the repository hold sealed data, or once did.
        self._withheld = {path for copies in found for path in copies.paths} | {
            path
            for path in (*files, *self._inputs)
            if any(tree.joinpath(path).is_relative_to(place) for tree in self.trees for place in self.sealed)
        }
        self._inputs = {path: file for path, file in self._inputs.items() if path not in self._withheld}
        if self.matrix and self.matrix.plan.search and self.source:
            plan, source = self.matrix.plan, self.source
            if clash := sorted(path for path in self._withheld if is_editable(plan, source, path)):
                raise InputError(
                    f"{clash[0]} is sealed data, and search {plan.name} lets candidates change it, so a diff "
                    "could show it; leave it out of `search.editable`"
                )

    @property
    def lent(self) -> list[Path]:
        """What an agent may read of the plan's data, and of what git ignores in the user's repository."""
        return [*self.open_data.values(), *self._linked.values(), *self.environments]

    @property
    def copies(self) -> list[Path]:
        """The places of sealed files in the user's working trees."""
        return [tree / path for tree in self.trees for path in sorted(self._withheld)]

    def histories(self) -> list[Path]:
        """Git's folders, and any repository on this machine that they fetch from or borrow from."""
        found = [self._repository] if self.source else []
        for root in self.trees:
            found.append(store := working_tree.git_folder(root))
            with suppress(GitCommandError):
                urls = Git(root).config("-z", "--get-regexp", r"^remote\..*\.url$").split("\0")
                found += [root / url.partition("\n")[2].removeprefix("file://") for url in filter(None, urls)]
            with suppress(OSError):
                lines = (store / "objects/info/alternates").read_text().splitlines()
                found += [store / "objects" / line for line in lines]
        return [path.resolve() for path in found if os.path.exists(path)]  # noqa: PTH110

    def clone_into(self, root: Path, first: Path, seat: str) -> None:
        """Make a repository with one commit, whose id goes into the file `first`.

        It has none of the user's history, any commit of which may hold sealed data. It is made aside and then
        moved, so git never runs here in a folder that an agent has had.
        """
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            draft = Path(scratch, "clone")
            if self.source:
                check_out(self._repository, self.source, draft)
            (draft / (self.source.folder if self.source else "")).mkdir(parents=True, exist_ok=True)
            for path in self._withheld:
                (draft / path).unlink(missing_ok=True)
            disk.replace(first, _commit(draft, seat).encode())
            self._add_ignored(draft)
            draft.rename(root)

    def _add_ignored(self, clone: Path) -> None:
        own = (place for place in self.environments if place.is_relative_to(self._repository))
        links = self._linked | {place.relative_to(self._repository).as_posix(): place for place in own}
        for path, file in (self._inputs | links).items():
            if not os.path.lexists(clone / path):
                (clone / path).parent.mkdir(parents=True, exist_ok=True)
                (os.symlink if path in links else shutil.copy)(file, clone / path)
        excluded = ["__pycache__/", *(f"/{_literal(path)}" for path in self._inputs | links)]
        (clone / ".git/info/exclude").write_bytes(os.fsencode("\n".join([*excluded, ""])))

    def changes(self, matrix: SearchMatrix, files: Mapping[str, File | None]) -> Changes:
        """Pair an agent's files with the registered ones, which it could otherwise misstate."""
        assert self.source
        if frozen := [path for path in files if not is_editable(matrix.plan, self.source, path)]:
            raise not_editable(matrix, frozen)
        if len(files) > MOST_FILES or not all(path.isprintable() for path in files):
            raise InputError(f"a candidate may change {MOST_FILES} files, each with a printable name")
        was: dict[str, File] = {}
        for entry in exported(self._repository, self.source) if files else ():
            if entry.path in files:
                content = entry.content.read(MOST_BYTES + 1)
                if entry.kind == "link" or (len(content) < lfs.POINTER_BYTES and lfs.pointer(content)):
                    raise InputError(f"{entry.path} is a link or is in Git LFS, so it cannot change")
                was[entry.path] = File(entry.kind, content)
        if sum(len(file.content) for file in (*was.values(), *files.values()) if file) > MOST_BYTES:
            raise InputError(f"its changed files, old and new, pass the limit of {MOST_BYTES >> 20} MiB")
        return {path: FileChange(was.get(path), now) for path, now in files.items() if was.get(path) != now}


@git_errors()
def _commit(folder: Path, seat: str) -> str:
    git = Git(folder)
    with git.custom_environment(**_PLAIN_GIT):
        git.init("--quiet", "--template=")
        (folder / ".git/info").mkdir()
        (folder / ".git/info/attributes").write_text(_AS_THEY_ARE)
        git.config("user.name", seat)
        git.config("user.email", ADDRESS)
        git.add("--all", "--force")
        git.commit("--quiet", "--allow-empty", "--message", "The registered code")
        return str(git.rev_parse("HEAD"))


def _literal(path: str) -> str:
    """Spell a path so that git takes none of it for a pattern."""
    return "".join(f"\\{letter}" if letter in "\\*?[ " else letter for letter in path)
