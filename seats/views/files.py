"""A receipt's files or a candidate's tree, unpacked for someone to look at."""

import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...charter.entries.payloads import Candidate, Receipt
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan
from ...charter.search.withholding import WHY_WITHHELD, WITHHELD, withheld_files
from ...engine.files import beside, tree
from ...engine.job import ENDED, ENVIRONMENT, LOG, ORIGINS, SETUP, WEIGHTS, WITHHELD_LOG
from ...ledger.disk import is_writable
from ...ledger.errors import InputError, IntegrityError
from ..store import contents
from ..store.backends import NotStored
from ..store.fetching import Fetcher
from ..study.artifacts import Artifacts, file_digest
from ..study.candidate_code import changes_of
from ..study.snapshot import Reference, Snapshot
from ..study.sources import find_source
from ..study.study import Study

_MOST_LISTED = 500
_NAMES = {
    "output": LOG,
    "environment": ENVIRONMENT,
    "setup": SETUP,
    "curve": "curve.json",
    "weights": WEIGHTS,
    WITHHELD: WITHHELD_LOG,
}


class Unpacked(msgspec.Struct):
    # The index of the receipt, or of the candidate.
    receipt: int
    folder: str
    # Within the folder.
    files: list[str]
    # The roles of those that stayed on the machine where it ran, and their digests.
    absent: dict[str, str]
    # The roles of those that could hold answers from a search's sealed data.
    withheld: list[str] = []


def unpack(
    study: Study, reference: Reference, folder: Path | None, notice: Callable[[str], None]
) -> Unpacked:
    """Into a new or empty folder, which is filled only if every file that is found matches its digest."""
    index, said, matrix = study.read(lambda state: _find(state, reference))
    target = (folder or Path(f"{said.kind}-{index}")).expanduser().absolute()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not an empty folder; name a new one")
    if isinstance(said, Receipt):
        withheld = withheld_files(
            study.read(lambda state: state.matrix(state.plan(said.run.plan))).plan, said
        )
        shown = {role: artifact for role, artifact in said.artifacts.items() if role not in withheld}
        if withheld and not shown:
            raise InputError(f"the files of receipt #{index} are withheld. {WHY_WITHHELD}")
        found = _receipt(study, index, replace(said, artifacts=shown), matrix.plan, target, notice)
        return replace(found, withheld=sorted(withheld))
    from ...engine.command.code.candidate import lay_over
    from ...engine.command.code.source import check_out

    if not (matrix.plan.command and matrix.pins.source):
        raise InputError(f"candidate #{index} has only settings, which `seat show '#{index}'` prints")
    repository, changes = (
        Path(find_source(study, matrix)),
        study.read(lambda it: changes_of(study, it, index)),
    )
    with _filling(target) as scratch:
        paths = lay_over(scratch, check_out(repository, matrix.pins.source, scratch), changes)
    return Unpacked(index, str(target), _readable(paths), {})


def files_of(study: Study, receipt: int) -> list[tuple[str, int]]:
    """List the first files of a receipt that are on this machine and are not withheld, with their sizes."""
    return [(_readable([file.path])[0], file.size) for file in islice(_here(study, receipt), _MOST_LISTED)]


def file_of(study: Study, receipt: int, number: int) -> tuple[str, Iterator[bytes]]:
    """Give the name and the bytes of the file at that place in `files_of`."""
    files = _here(study, receipt, is_checked=True)
    if (file := next(islice(files, min(number, _MOST_LISTED), None), None)) is None:
        raise InputError(f"receipt #{receipt} has no such file on this machine")

    def pieces() -> Iterator[bytes]:
        with closing(files):
            yield from iter(lambda: file.content.read(1 << 20), b"")

    return _readable([file.path])[0], pieces()


def _here(study: Study, index: int, *, is_checked: bool = False) -> Generator[tree.Entry, None, None]:
    _, said, matrix = study.peek(lambda state: _find(state, index))
    if not isinstance(said, Receipt):
        return
    withheld = withheld_files(study.peek(lambda state: state.matrix(state.plan(said.run.plan))).plan, said)
    for role, artifact in said.artifacts.items():
        if role not in withheld and (file := Artifacts(study.folder).find(artifact.digest)):
            if is_checked and file_digest(file) != artifact.digest:
                raise IntegrityError(f"the {role} of receipt #{index} has been altered")
            yield from _entries(role, file, bool(matrix.plan.command))


def _receipt(
    study: Study, index: int, receipt: Receipt, plan: Plan, target: Path, notice: Callable[[str], None]
) -> Unpacked:
    with (
        Artifacts(study.folder).in_use(),
        _filling(target) as scratch,
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".fetching-") as apart,
    ):
        # The study may be another user's.
        into = None if is_writable(study.folder) else Path(apart)
        found = _gather(study, index, receipt, plan, notice, into)
        entries = (it for role, file in found.items() for it in _entries(role, file, bool(plan.command)))
        paths = tree.write_folder(entries, scratch)
    absent = {role: it.digest for role, it in receipt.artifacts.items() if role not in found}
    return Unpacked(index, str(target), _readable(paths), absent)


def _gather(
    study: Study, index: int, receipt: Receipt, plan: Plan, notice: Callable[[str], None], into: Path | None
) -> dict[str, Path]:
    """Give a receipt's files that are here or in the store, by role."""
    artifacts, fetcher, found = Artifacts(study.folder), Fetcher(study, notice), {}
    for role, it in receipt.artifacts.items():
        what = f"the {role} of receipt #{index}"
        if file := artifacts.find(it.digest):
            if (now := file_digest(file)) != it.digest:
                raise IntegrityError(f"{what} has been altered: {file} has digest {now[:12]}")
        elif it in contents.of_receipt(plan, receipt.artifacts):
            try:
                file = fetcher.file(it.digest, what, it.size, into)
            except NotStored as error:
                notice(str(error))
        if file:
            found[role] = file
    if not found:
        where = "; they stay in artifacts/local/ where it ran" if receipt.artifacts else ""
        raise InputError(f"receipt #{index} has no files on this machine{where}")
    return found


@contextmanager
def _filling(target: Path) -> Iterator[Path]:
    """What is written in the folder that it gives moves to `target`, if nothing goes wrong."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unpacking-") as scratch:
        yield Path(scratch)
        target.mkdir(exist_ok=True)
        for name in Path(scratch).iterdir():
            shutil.move(name, target)


def _readable(paths: Iterable[str]) -> list[str]:
    return sorted(os.fsencode(it).decode(errors="replace") for it in paths)


def _find(state: Snapshot, reference: Reference) -> tuple[int, Receipt | Candidate, Matrix]:
    index = state.find(reference)
    if isinstance(said := state.admitted(index), Candidate):
        return index, said, state.search(said.plan)
    if not isinstance(said, Receipt):
        raise InputError(f"entry #{index} is not an admitted receipt or candidate; `seat log` lists them")
    return index, said, state.matrix_for(said.run)


def _entries(role: str, file: Path, is_command: bool) -> Iterator[tree.Entry]:
    if role == "weights" and is_command:
        from ...engine.command.output.kept import FOLDERS, unpacked

        yield from (
            it for it in map(unpacked, tree.read_archive(file)) if it.path not in (beside.REPLACED, FOLDERS)
        )
    elif role.endswith("-step"):
        for entry in tree.read_archive(file):
            # What a later step wrote stands apart from what training left.
            step = role.removesuffix("-step")
            is_apart = step != "train" and not entry.path.startswith(f"{step}/")
            if entry.path not in (*ENDED.values(), *ORIGINS.values()):
                yield entry._replace(path=f"{step}/{entry.path}") if is_apart else entry
    elif role.startswith("reported-"):
        yield from (it._replace(path=f"{role}/{it.path}") for it in tree.read_archive(file))
    else:
        files = tree.read_files(file.parent, [file.name], follow=True)
        yield from (it._replace(path=_NAMES.get(role, role)) for it in files)
