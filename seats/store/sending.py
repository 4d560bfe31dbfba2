"""Sends files and data to the store.

No queue is kept on disk. What is to be sent is whatever the ledger names, this machine has and the store
lacks, so an upload that fails or is killed is simply found again.
"""

import itertools
import os
import tarfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from ...charter.entries.payloads import Artifact
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan
from ...charter.state.records import RunRecord, Stored
from ...charter.state.state import State
from ...engine.files import tree
from ...ledger import disk
from ...ledger.errors import InputError, SeatError, Unavailable
from ..study.artifacts import Artifacts
from ..study.study import Study
from . import contents
from .backends import Backend, blocks, open_store
from .contents import Altered

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5.0, 600.0
# For an upload that has been told to stop to take its draft away.
_STOPPING_SECONDS = 2.0
# A wait for uploads is announced after so many fifths of a second.
_QUIET_TICKS = 15


class Parcel(NamedTuple):
    name: str
    # None where it is not known beforehand.
    size: int | None
    content: Callable[[], Iterator[bytes]]


class Moved(msgspec.Struct):
    """What went to the store, or came from it."""

    files: int = 0
    bytes: int = 0
    # Why the others did not.
    problems: list[str] = []


def store_of(study: Study) -> Backend | None:
    return open_store(study.read(lambda state: state.charter.store))


def required_store(study: Study) -> Backend:
    if (store := store_of(study)) is None:
        raise InputError("this study has no store; a steward sets `store` in the charter")
    return store


@contextmanager
def moving(study: Study, name: str, *, wait: bool) -> Iterator[None]:
    """So that this user's workers do not all move the same file. If two still do, it does no harm."""
    (folder := study.own_folder / "moving").mkdir(exist_ok=True)
    with disk.locked(folder / name, os.O_RDWR | os.O_CREAT, wait=wait):
        try:
            yield
        finally:
            (folder / name).unlink(missing_ok=True)


def file_parcel(study: Study, artifact: Artifact) -> Parcel:
    def content() -> Iterator[bytes]:
        try:
            with Artifacts(study.folder).path(artifact.digest, mirrored=False).open("rb") as file:
                yield from contents.checked(blocks(file), artifact.digest, None, "on this machine")
        except OSError as error:
            raise Altered(f"{error.filename} cannot be read: {error.strerror}") from None

    return Parcel(artifact.digest, artifact.size, content)


def unsent(study: Study, store: Backend, plan: str | None) -> list[Parcel]:
    """List what is still to be sent, of one plan or of all."""
    held, artifacts = store.sizes(), Artifacts(study.folder)
    here = {file.name: size for file, size in artifacts.sizes().items()}

    def look(state: State) -> tuple[list[Artifact], list[Matrix]]:
        plans = [state.plan(plan)] if plan else state.plans()
        keys = {it.key for it in plans}
        lacking = (digest for digest, size in here.items() if held.get(digest) != size)
        named = (state.view.scan(Stored, f"{digest}/") for digest in lacking)
        files = [
            it[0].artifact
            for it in named
            if keys & {each.plan for each in it} and contents.belongs(state, it)
        ]
        going = [it for it in plans if it.withdrawn is None]
        for matrix in (state.matrix(it) for it in going if it.settled != it.total):
            for stage in (it.name for it in matrix.plan.stages if it.test):
                for record in state.stage_runs(state.plan(matrix.plan.name), stage):
                    files += untested(state, matrix.plan, record)
        return files, [state.matrix(it) for it in going]

    def untested(state: State, plan: Plan, record: RunRecord) -> Iterator[Artifact]:
        for digest in [] if record.settled else contents.notes_of(state, record):
            if note := contents.read_note(artifacts, digest):
                # The note may be another seat's, and name any file of this machine's artifacts.
                files = (it for role, it in note.files.items() if contents.may_leave(plan, role))
                yield from (it for it in files if not state.view.scan(Stored, f"{it.digest}/"))
                yield Artifact(digest=digest, size=here.get(digest, 0))

    files, matrices = study.read(look)
    due = {it.digest: it for it in files if it.digest in here and held.get(it.digest) != it.size}
    data = {it.name: it for matrix in matrices for it in _data(study, matrix, held)}
    return [*data.values(), *(file_parcel(study, it) for it in due.values())]


def _data(study: Study, matrix: Matrix, held: dict[str, int]) -> Iterator[Parcel]:
    for name, pin in matrix.pins.data.items():
        if matrix.plan.mode != "reported" and contents.data_name(pin.digest) not in held:
            from ..study.data import datasets_of

            try:
                path = datasets_of(study).pinned(matrix.plan, name, pin.digest)
                content = partial(_archive, matrix.plan, path, pin.digest)
            except InputError as error:
                # Data that is not here is another seat's to send. Data that cannot be read is reported.
                if not isinstance(error.__cause__, OSError) or isinstance(error.__cause__, FileNotFoundError):
                    continue
                content = partial(_fail, error)
            yield Parcel(contents.data_name(pin.digest), None, content)


def _fail(error: InputError) -> Iterator[bytes]:
    raise error


def _archive(plan: Plan, path: Path, digest: str) -> Iterator[bytes]:
    """Only the files that the pin covers: a `.git` among them may hold credentials."""
    from ...engine.data import pinned_files
    from ..home.datasets import is_whole

    for inner, file in pinned_files(path).items():
        for entry in tree.read_files(file.parent, [file.name], follow=True):
            yield tree.member(entry._replace(path=inner)).tobuf(tarfile.PAX_FORMAT)
            yield from blocks(entry.content)
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
    if not is_whole(plan, path, digest):
        raise Altered(f"the data in {path} is no longer what plan {plan.name} pinned")
    yield bytes(2 * tarfile.BLOCKSIZE)


def send(study: Study, store: Backend, plan: str | None = None) -> Moved:
    """All that is due, now. Raises `Unavailable` if the store cannot be used."""
    moved = Moved()
    for parcel in unsent(study, store, plan):
        try:
            with moving(study, parcel.name, wait=True):
                if not _is_held(store, parcel):
                    store.write(parcel.name, parcel.content())
                    moved.files += 1
                    moved.bytes += store.size(parcel.name) or 0
        except (Altered, InputError) as error:
            moved.problems.append(str(error))
    return moved


def _is_held(store: Backend, parcel: Parcel) -> bool:
    return (size := store.size(parcel.name)) is not None and parcel.size in (None, size)


class Sender:
    """Sends a plan's files from a thread while cells run, and tries again after a failure.

    Leaving its context waits for one more try at what is left, unless or until `is_ending`.
    """

    def __init__(
        self, study: Study, plan: str | None, notice: Callable[[str], None], is_ending: Callable[[], bool]
    ) -> None:
        self._study, self._plan, self._notice, self._is_ending = study, plan, notice, is_ending
        self._store = store_of(study)
        self._changed = threading.Condition()
        self._queue: list[Parcel] = []
        # Whether the ledger is yet to be searched for what earlier commands left unsent.
        self._must_look = True
        self._is_closing = self._is_stopped = False
        self._problem = ""
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> Self:
        if self._store:
            self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._store:
            return
        try:
            self._tell(is_stopped=False)
            for tick in itertools.count():
                if not self._thread.is_alive() or kind is KeyboardInterrupt or self._is_ending():
                    break
                if tick == _QUIET_TICKS:
                    self._notice(f"sending files to the store {self._store.address}")
                self._thread.join(0.2)
        finally:
            self._tell(is_stopped=True)
            self._thread.join(_STOPPING_SECONDS)
        if self._queue or self._must_look:
            why = f" ({self._problem})" if self._problem else ""
            self._notice(f"some files are not yet in the store{why}; `seat store send` sends them")

    def add(self, files: Iterable[Artifact]) -> None:
        with self._changed:
            self._queue += [file_parcel(self._study, it) for it in files if self._store]
            self._changed.notify()

    def look_again(self) -> None:
        """For files that other processes have left."""
        with self._changed:
            self._must_look = True
            self._changed.notify()

    def _tell(self, *, is_stopped: bool) -> None:
        with self._changed:
            self._is_closing, self._is_stopped = True, is_stopped
            self._changed.notify()

    def _work(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._must_look or self._is_closing)
                is_last = self._is_closing
            if self._is_stopped:
                return
            try:
                self._send_all()
                pause, self._problem = _FIRST_RETRY_SECONDS, ""
            except (SeatError, OSError) as error:
                if not (self._problem or self._is_closing):
                    self._notice(f"{error}; no result is lost, and it is tried again")
                self._problem = "" if self._is_stopped else str(error)
                with self._changed:
                    self._changed.wait_for(lambda: self._is_closing, pause)
                pause = min(2 * pause, _LAST_RETRY_SECONDS)
            if is_last:
                return

    def _send_all(self) -> None:
        assert self._store
        if self._must_look:
            self._must_look = False
            try:
                found = unsent(self._study, self._store, self._plan)
            except BaseException:
                self._must_look = True
                raise
            with self._changed:
                self._queue += found
        while self._queue:
            parcel = self._queue[0]
            try:
                # If it is locked, another worker is sending it.
                with suppress(BlockingIOError), moving(self._study, parcel.name, wait=False):
                    if not _is_held(self._store, parcel):
                        self._store.write(parcel.name, self._until_stopped(parcel.content()))
            except (Altered, InputError) as error:
                self._notice(f"{error}, so it was not sent to the store")
            except Unavailable:
                # To the back, so that one file which the store refuses does not hold up the rest for good.
                with self._changed:
                    self._queue.append(self._queue.pop(0))
                raise
            with self._changed:
                del self._queue[0]

    def _until_stopped(self, content: Iterator[bytes]) -> Iterator[bytes]:
        for block in content:
            if self._is_stopped:
                raise Unavailable("the upload was stopped")
            yield block
