"""Frees this machine's disk. A file that a receipt names goes only once the store has given it back."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from ...charter.entries.payloads import Artifact
from ...charter.state.records import RunRecord, Stored
from ...charter.state.state import State
from ...ledger.errors import Unavailable
from ..home.workspace import Workspace
from ..study.artifacts import Artifacts, file_digest
from ..study.study import Study
from . import contents
from .backends import Backend, NotStored
from .contents import Altered
from .sending import file_parcel, moving, store_of

# No write is still filling a draft that has not changed for this long.
_DRAFT_SECONDS = 24 * 3600
_NO_STORE = "the only copy, since the study has no store"
_PRIVATE = "the only copy of output, which its plan does not send to the store"
_UNNAMED = "named by no receipt yet"
_NEEDED = "weights that an unfinished plan starts from"
_ALTERED = "altered on this machine; see `seat audit`"
_IN_USE = "another command is using the study's files; clean again when it has ended"
_UNREACHED = "not known to be in the store"


class Amount(msgspec.Struct):
    count: int = 0
    bytes: int = 0

    def add(self, size: int) -> None:
        self.count += 1
        self.bytes += size


class Cleaned(msgspec.Struct):
    # What was removed; or in a dry run, what would be.
    files: Amount = msgspec.field(default_factory=Amount)
    run_folders: Amount = msgspec.field(default_factory=Amount)
    # The files that stay, by the reason.
    kept: dict[str, Amount] = {}
    # Why the store could not be used, if it could not.
    problem: str = ""


def clean(study: Study, notice: Callable[[str], None], *, dry_run: bool) -> Cleaned:
    cleaned, store, artifacts = Cleaned(), store_of(study), Artifacts(study.folder)
    _run_folders(study, cleaned, dry_run)
    for draft in (*artifacts.drafts(), *(store.folder.glob(".*.draft") if store and store.folder else ())):
        # It may be finished meanwhile, or be another user's.
        with suppress(FileNotFoundError, PermissionError):
            if time.time() - (status := draft.stat()).st_ctime > _DRAFT_SECONDS:
                if not dry_run:
                    draft.unlink()
                cleaned.files.add(status.st_size)
    files = list(sizes := artifacts.sizes())
    for file, found in zip(files, study.read(lambda state: _standing(state, files)), strict=True):
        why = found if isinstance(found, str) else _UNREACHED
        if store and isinstance(found, Artifact) and not cleaned.problem:
            try:
                why = "" if dry_run else _remove_if_stored(study, store, file, found, notice)
            except FileNotFoundError:
                # Another `seat clean` has removed it.
                continue
            except Unavailable as error:
                cleaned.problem = str(error)
        (cleaned.kept.setdefault(why, Amount()) if why else cleaned.files).add(sizes[file])
    return cleaned


def _standing(state: State, files: list[Path]) -> list[Artifact | str]:
    """For each file, why it must stay; or what the store must hold for it to go."""
    unfinished = (it for it in state.plans() if it.withdrawn is None and it.settled != it.total)
    origins = {origin.weights for plan in unfinished for origin in state.matrix(plan).pins.origins}

    def standing(digest: str) -> Artifact | str:
        if not (named := state.view.scan(Stored, f"{digest}/")):
            return _UNNAMED
        if not state.charter.store:
            return _NO_STORE
        if digest in origins:
            return _NEEDED
        return named[0].artifact if contents.belongs(state, named) else _PRIVATE

    return [standing(file.name) for file in files]


def _make_safe(
    study: Study, store: Backend, file: Path, artifact: Artifact, notice: Callable[[str], None]
) -> str:
    """Why a file must stay after all, or "" once the store has given it back whole."""

    def read_back() -> None:
        deque(contents.checked(store.read(file.name), file.name, artifact.size, "in the store"), maxlen=0)

    # Removing it would hide that from the audit.
    if file_digest(file) != file.name:
        return _ALTERED
    if store.folder and (store.folder / file.name).resolve() == file.resolve():
        return "the only copy, since the store's is a link to it"
    try:
        read_back()
    except (NotStored, Altered) as error:
        if isinstance(error, Altered):
            notice(f"{error}; sending it again")
        store.write(file.name, file_parcel(study, artifact).content())
        read_back()
    return ""


def _remove_if_stored(
    study: Study, store: Backend, file: Path, artifact: Artifact, notice: Callable[[str], None]
) -> str:
    """Why a file stays, or "" if it has gone. No upload of it is under way meanwhile."""
    with moving(study, file.name, wait=True):
        if why := _make_safe(study, store, file, artifact, notice):
            return why
        return "" if Artifacts(study.folder).remove(file) else _IN_USE


def _run_folders(study: Study, cleaned: Cleaned, dry_run: bool) -> None:
    def over(state: State) -> list[RunRecord]:
        """Until its plan ends, a superseded run may hold output that a corrected `read` will take up."""
        return [
            record
            for plan in state.plans()
            for record in state.view.scan(RunRecord, f"{plan.key}/")
            if record.settled or plan.withdrawn is not None or plan.settled == plan.total
        ]

    for record in study.read(over):
        for seat in {it.seat for it in record.attempts}:
            if (size := Workspace(study.own_folder, seat, record).remove(dry_run=dry_run)) is not None:
                cleaned.run_folders.add(size)
