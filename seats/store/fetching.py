"""Brings files and data from the store. Nothing is used, or kept, until it matches its digest."""

import shutil
from collections.abc import Callable
from pathlib import Path

from ...charter.plans.plan import Plan
from ...charter.state.records import Stored
from ...charter.state.state import State
from ...engine.files import tree
from ...ledger import disk
from ...ledger.errors import InputError
from ..study.artifacts import Artifacts
from ..study.study import Study
from . import contents
from .backends import NotStored
from .contents import Altered
from .sending import Moved, moving, required_store, store_of

_HOW_TO_SEND = "a seat that has it sends it with `seat store send`"


class Fetcher:
    def __init__(self, study: Study, notice: Callable[[str], None] = lambda _: None) -> None:
        self._study, self._notice = study, notice
        self._artifacts = Artifacts(study.folder)
        self.store = store_of(study)

    def file(self, digest: str, what: str, size: int | None = None, into: Path | None = None) -> Path | None:
        """This machine's copy, or else the store's, which is put `into` a folder or among the artifacts.

        None if the study has no store. Raises `NotStored` if the store lacks it.
        """
        if (found := self._artifacts.find(digest)) or not self.store:
            return found
        target = into / digest if into else self._artifacts.path(digest, mirrored=False)
        with moving(self._study, digest, wait=True):
            if not target.exists():
                self._announce(digest, what)
                content = contents.checked(self.store.read(digest), digest, size, "in the store")
                try:
                    with disk.replacing(target) as draft, draft.open("wb") as file:
                        file.writelines(content)
                except Altered as error:
                    raise Altered(
                        f"{what}: {error}; `seat clean`, where it was made, sends it again"
                    ) from None
        return target

    def data(self, plan: Plan, name: str, digest: str) -> Path:
        """Where a pinned data set is on this machine, once it has been fetched if need be."""
        from ..study.data import datasets_of

        datasets, stored = datasets_of(self._study), contents.data_name(digest)
        try:
            return datasets.pinned(plan, name, digest)
        except InputError as error:
            if not self.store:
                raise
            with moving(self._study, stored, wait=True):
                # Another worker may have fetched it meanwhile.
                if found := datasets.fetched(plan, digest):
                    return found
                try:
                    self._announce(stored, f"data {name!r}")
                except NotStored:
                    raise InputError(f"{error}. It is not in the store either; {_HOW_TO_SEND}") from None
                # Always the same folder, so that what a killed fetch left is removed by the next.
                scratch = self._study.own_folder / "moving" / f"{stored}.partial"
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir()
                try:
                    return datasets.adopt(plan, name, digest, self._unpack(plan, digest, scratch))
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)

    def _announce(self, name: str, what: str) -> None:
        assert self.store
        if (size := self.store.size(name)) is None:
            raise NotStored(f"{what}: not on this machine, and not in the store; {_HOW_TO_SEND}")
        self._notice(f"fetching {what} from the store ({size / 1e6:,.1f} MB)")

    def _unpack(self, plan: Plan, digest: str, scratch: Path) -> Path:
        """Gives a folder that holds the data set and nothing else."""
        from ...engine.data import pinned_files
        from ..home.datasets import is_whole

        assert self.store
        name, folder = contents.data_name(digest), scratch / "data"
        with (scratch / name).open("wb") as file:
            file.writelines(self.store.read(name))
        try:
            paths = tree.write_folder(
                (it for it in tree.read_archive(scratch / name) if it.kind != "link"), folder
            )
            tops = list(folder.iterdir())
            # A pin leaves out such things as `.git` and `__pycache__`, so none of them may come with it.
            if (
                len(tops) == 1
                and set(paths) == set(pinned_files(tops[0]))
                and is_whole(plan, tops[0], digest)
            ):
                return folder
        except InputError:
            pass
        raise Altered(
            f"{name} in the store is not the data that plan {plan.name} pinned; "
            f"delete it there, and {_HOW_TO_SEND}"
        )


def fetch(study: Study, plan: str | None, notice: Callable[[str], None]) -> Moved:
    """All the stored files that the receipts of one plan, or of every plan, name."""
    required_store(study)
    fetcher, artifacts, moved = Fetcher(study, notice), Artifacts(study.folder), Moved()

    def absent(state: State) -> dict[str, Stored]:
        key = plan and state.plan(plan).key
        named = (it for it in state.view.scan(Stored) if key in (None, it.plan))
        lacking = (it for it in named if not artifacts.find(it.artifact.digest))
        return {it.artifact.digest: it for it in lacking if contents.belongs(state, [it])}

    for digest, it in study.read(absent).items():
        try:
            fetcher.file(digest, f"a file of receipt #{it.receipt}", it.artifact.size)
            moved.files += 1
            moved.bytes += it.artifact.size
        except (NotStored, Altered) as error:
            moved.problems.append(str(error))
    return moved
