"""Gives a stage's runs the variables that its first result had, whichever shell they are started from."""

import os
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...charter.entries.payloads import Receipt, Run
from ...charter.entries.values import digest
from ...charter.plans.matrix import Matrix
from ...charter.results.dependencies import Dependencies, Recorded
from ...charter.search.matrix import is_raced
from ...charter.state.state import State
from ...engine.host.variables import CHOOSING_SOFTWARE, must_be_current
from ...engine.job import CommandJob, Job
from ...ledger import disk
from ..study.study import Study
from .allowing import grants_of

# This lists the variables, with `*` wildcards, that are to come from this shell after all.
_CURRENT = "SEAT_CURRENT"


class _First(msgspec.Struct):
    run: Run
    # Its attempt's number. Another attempt's result, as after a ruling, had variables of its own.
    attempt: int
    # They need not be valid text.
    variables: dict[bytes, bytes]


class StageVariables:
    """They are kept in SEAT_HOME, which commands cannot see, in a file that only this user can read."""

    def __init__(
        self, study: Study, matrix: Matrix, notice: Callable[[str], None], *, is_local: bool
    ) -> None:
        """Unless `is_local`, commands get another machine's variables, which are left as they are."""
        self._study, self._plan, self._notice, self._is_local = study, matrix.plan, notice, is_local
        self._matrix, grants = matrix, grants_of(matrix.plan)
        self._current = [*os.environ.get(_CURRENT, "").split(","), *(grants.variables if grants else ())]
        # By stage, what the runs get once its first result is known, and what that result depended on.
        self._changes: dict[str, dict[bytes, bytes | None]] = {}
        self._usual: dict[str, Dependencies] = {}

    def given(self, run: Run, job: Job) -> Job:
        if not isinstance(job, CommandJob):
            return job
        if run.stage not in self._changes and (first := self._first(run.stage)):
            self._changes[run.stage] = changes = self._changes_for(first)
            self._tell(run.stage, changes)
        # The audit does not compare the runs of a search's race, which only picks.
        if not (self._usual.setdefault(run.stage, {}) or is_raced(self._matrix, run)):
            self._usual[run.stage] = self._study.read(lambda state: _first_marks(state, run))
        return replace(job, variables=self._changes.get(run.stage, {}), usual=self._usual[run.stage])

    def keep(self, receipt: Receipt) -> None:
        """Call this with each result that was trained with this process's variables."""
        stage = receipt.run.stage
        if self._is_local and self._plan.command and stage not in self._changes and not self._first(stage):
            kept = {os.fsencode(name): os.fsencode(value) for name, value in self._own().items()}
            with suppress(OSError):
                self._file(stage).parent.mkdir(mode=0o700, exist_ok=True)
                with disk.replacing(self._file(stage)) as draft:
                    draft.touch(mode=0o600)
                    draft.write_bytes(msgspec.msgpack.encode(_First(receipt.run, receipt.attempt, kept)))

    def _file(self, stage: str) -> Path:
        return self._study.own_folder / "variables" / digest([self._plan.name, stage])[:24]

    def _first(self, stage: str) -> _First | None:
        """A result that has been voided, or whose stage has started again, binds nothing."""
        try:
            first = msgspec.msgpack.decode(self._file(stage).read_bytes(), type=_First)
        except (OSError, msgspec.DecodeError):
            return None

        def stands(state: State) -> bool:
            plan = state.plan(self._plan.name)
            if first.run.revision > len(plan.revisions) or not state.is_current(plan, first.run):
                return False
            counted = state.run(plan, first.run).counted
            return bool(counted and state.signed(counted.receipt, Receipt).payload.attempt == first.attempt)

        return first if self._is_local and self._study.read(stands) else None

    def _own(self) -> dict[str, str]:
        return {
            name: value
            for name, value in os.environ.items()
            if name in CHOOSING_SOFTWARE or not must_be_current(name, value)
        }

    def _changes_for(self, first: _First) -> dict[bytes, bytes | None]:
        then = {os.fsdecode(name): os.fsdecode(value) for name, value in first.variables.items()}
        now = self._own()
        # A program may have moved since, or lie elsewhere on this machine.
        folders = (folder for side in (then, now) for folder in side.get("PATH", "").split(os.pathsep))
        if then.get("PATH") != now.get("PATH"):
            then["PATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))

        def stays(name: str) -> bool:
            if name in self._plan.env or any(fnmatchcase(name, asked) for asked in self._current):
                return True
            # Its value has become a secret, or led to a place that is gone, such as a job's scratch folder.
            was = then.get(name, "")
            is_gone = was.startswith("/") and os.pathsep not in was and not os.path.lexists(was)
            return name in os.environ and (name not in now or is_gone)

        return {
            os.fsencode(name): os.fsencode(then[name]) if name in then else None
            for name in sorted({*then, *now})
            if then.get(name) != now.get(name) and not stays(name)
        }

    def _tell(self, stage: str, changes: dict[bytes, bytes | None]) -> None:
        names = [os.fsdecode(name) for name in changes]
        kinds = {
            "this shell's {} set aside": [name for name in names if name in os.environ],
            "{} restored": [name for name in names if name not in os.environ],
        }
        if said := [words.format(", ".join(some)) for words, some in kinds.items() if some]:
            self._notice(
                f"stage {stage} runs with the variables of its first result: {'; '.join(said)}. "
                f"{_CURRENT}=NAME,… takes those from this shell instead"
            )


def _first_marks(state: State, run: Run) -> Dependencies:
    plan = state.plan(run.plan)
    if not any(plan.settled.values()):
        return {}
    records = (record for record in state.stage_runs(plan, run.stage) if state.is_current(plan, record.run))
    for index in sorted(record.counted.receipt for record in records if record.counted):
        if marks := Recorded(state).of(state.signed(index, Receipt)):
            return marks
    return {}
