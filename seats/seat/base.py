"""Opening a study as a seat: who is asking, and how the ledger is brought up to date and read."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from ...charter.entries.payloads import Charter, Role
from ...charter.state.state import State
from ...ledger.disk import disk_errors, is_writable
from ...ledger.errors import InputError, SeatError, Unavailable
from ..home.keyring import Keyring, check_name
from ..home.paths import Home
from ..inputs.parse import PathLike
from ..running.listener import Listener
from ..study.snapshot import Snapshot
from ..study.study import FOLLOWS, Study
from ..writing.stamps import missed_stamp
from ..writing.writer import Writer

T = TypeVar("T")


class SeatBase:
    def __init__(
        self,
        study: PathLike | None = None,
        name: str | None = None,
        *,
        home: PathLike | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.home = Home(home)
        self.listener = listener or Listener()
        self._keyring = Keyring(self.home)
        self._has_told_of_stamps = False
        self._asked = name or os.environ.get("SEAT_NAME")
        with disk_errors():
            self.study = Study(self.home.find_study(study), self.home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The entries are safe already; a checkpoint may lag.
        with suppress(SeatError):
            if "writer" in vars(self) and self.writer.is_past_checkpoint:
                self.writer.checkpoint()
        self.study.close()

    def use(self, *, default: bool = True) -> None:
        """Accept the study that is now in this folder, and remember it and this seat as the default."""
        study_id = self.study.peek(lambda state: state.founding.id)
        name = self._asked and check_name(self._asked)
        with disk_errors():
            place = self.home.place(self.study.folder)
            name = name or (place.name if place and place.study == study_id else "")
            self.home.set_place(self.study.folder, study_id, name)
            if default:
                self.home.set_default(self.study.folder, name)

    @property
    def folder(self) -> Path:
        return self.study.folder

    @cached_property
    def writer(self) -> Writer:
        if self._asked:
            return Writer(self.study, self._keyring, check_name(self._asked))
        with disk_errors():
            held, place = self._held(), self.home.place(self.study.folder)
            chosen = [last.name for last in (place, self.home.default()) if last and last.name in held]
        return Writer(self.study, self._keyring, chosen[0] if chosen else held[0] if len(held) == 1 else "")

    def _held(self) -> list[str]:
        members = self.study.peek(State.members)
        return [
            member.name for member in members if member.revoked is None and self._keyring.holds(member.name)
        ]

    @property
    def name(self) -> str:
        return self._signing().name

    def _signing(self) -> Writer:
        if not self.writer.name:
            if held := self._held():
                raise InputError(f"say which seat you are with --as: you hold keys for {', '.join(held)}")
            raise InputError(
                "you hold no key of a seat of this study; run `seat keygen NAME` and send the key to a "
                "steward. If you have been admitted, ask the steward to run `seat mirror`"
            )
        return self.writer

    def may_write(self, role: Role | None = None) -> bool:
        writer = self.writer
        return self.study.peek(lambda state: writer.may_write(state, role))

    @disk_errors()
    def pull(self) -> None:
        """Bring a clone up to its remote, and send what waits in the outbox. Other studies need no pull."""
        study = self.study
        if study.marker.is_here and study.last_seen()[0] == "local":
            return
        is_clone, ordered = study.peek(
            lambda state: (study.marker.is_clone(state), state.charter.order == "remote")
        )
        follows = (study.folder / FOLLOWS).exists() or (ordered and self.may_write())
        if is_clone and follows and is_writable(study.folder):
            from ..writing.remote_order import sync

            study.guarded(lambda: sync(study))
            if self.may_write():
                self.writer.flush()

    def _current(self) -> Study:
        try:
            self.pull()
        except Unavailable as error:
            self.listener.notice(f"using what was last fetched: {error}")
        if not self._has_told_of_stamps and (missed := missed_stamp(self.study)):
            self._has_told_of_stamps = True
            self.listener.notice(missed)
        return self.study

    def ask(self, query: Callable[[Snapshot], T]) -> T:
        """Put any question to the verified ledger as it stands here, in one consistent view."""
        return self.study.read(query)

    def charter(self) -> Charter:
        return self._current().read(lambda state: state.charter)
