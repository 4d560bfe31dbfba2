"""What crashes and interruptions lead to: a seat that stops, and runs that wait for a retry or a failure."""

from collections import Counter

from ...charter.admission.attempts import is_blocked, is_left_unread, ran_out_under_rules_1
from ...charter.entries.payloads import Payload, Retry, Run
from ...charter.state.records import RunRecord
from ...charter.state.state import State
from ...engine.events import Crashed, Interrupted
from ...ledger.errors import InputError, SeatError, Unavailable
from .receipts import failure
from .scheduler import Scheduler

# So many crashes in a row, or interruptions of one run, suggest a fault that more tries will not mend.
_TO_STOP = 3
STARTS_AFRESH = "starts afresh; its earlier files stay {where}, until `seat clean` finds the run over"


class CrashPolicy:
    """Says when a seat should claim no more."""

    def __init__(self, *, is_untried: bool) -> None:
        """A plan `is_untried` if it has several runs to go, and no result to show that its reading works."""
        self.is_untried = is_untried
        self.crashes = self._in_a_row = 0
        self._interruptions: Counter[Run] = Counter()

    def is_first_unread(self, event: Crashed | Interrupted) -> bool:
        """Every other run would most likely be misread too, and a correction is free while one has ended."""
        return self.is_untried and isinstance(event, Crashed) and event.is_unread

    def note_result(self) -> None:
        self._in_a_row, self.is_untried = 0, False

    def note(self, run: Run, event: Crashed | Interrupted) -> SeatError | None:
        if isinstance(event, Crashed):
            self.crashes += 1
            self._in_a_row += 1
            if self.is_first_unread(event):
                return SeatError(
                    f"stopped, since the first output could not be read ({event.cause}). It is kept: correct "
                    "the plan, give it to `seat revise`, and run it again"
                )
            if self._in_a_row >= _TO_STOP:
                return SeatError(
                    f"stopped after {self._in_a_row} crashes in a row ({event.cause}); nothing was signed as "
                    "failed. Mend the cause, and run it again"
                )
            return None
        self._interruptions[run] += 1
        if event.needs_repair or self._interruptions[run] >= _TO_STOP:
            return Unavailable(
                f"stopped, since {event.cause}; it cost no attempt. Mend that, and run it again"
            )
        return None


def retries(state: State, scheduler: Scheduler, reason: str, *, fresh: bool) -> list[Payload]:
    """New attempts for each run in scope that is blocked, or that rules 1 closed for lack of them.

    A run whose output gave no score may start afresh before it is blocked.
    """
    matrix = scheduler.matrix
    found = [
        record
        for record in _tried(state, scheduler)
        if is_blocked(state, matrix, record)
        or ran_out_under_rules_1(state, matrix, record)
        or (fresh and is_left_unread(record) and not record.unseals)
    ]
    # Later stages first: reopening a run of the selecting stage voids the selection that they follow.
    return [
        Retry(run=it.run, attempt=len(it.attempts), reason=reason, fresh=fresh)
        for it in _some(found[::-1], scheduler)
    ]


def failures(state: State, scheduler: Scheduler, reason: str) -> list[Payload]:
    """A failed receipt for each run in scope that is blocked."""
    matrix = scheduler.matrix
    found = [it for it in _tried(state, scheduler) if is_blocked(state, matrix, it)]
    return [
        failure(state.matrix_for(it.run), it.run, len(it.attempts), reason) for it in _some(found, scheduler)
    ]


def _tried(state: State, scheduler: Scheduler) -> list[RunRecord]:
    return [it for stage in scheduler.stages for it in scheduler.records(state, stage) if it.attempts]


def _some(records: list[RunRecord], scheduler: Scheduler) -> list[RunRecord]:
    plan = scheduler.matrix.plan
    if not records:
        raise InputError(
            f"no such run of plan {plan.name} is blocked; that takes {plan.attempts} "
            f"crash{'' if plan.attempts == 1 else 'es'}, and until then `seat run` tries it again"
        )
    return records
