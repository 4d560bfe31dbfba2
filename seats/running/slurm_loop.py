"""`seat run --executor slurm`: keeps a worker queued for each run that is free, up to a number.

It runs no cell and holds no claim. It learns what the workers do from the ledger, as any other seat would.
"""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

import msgspec

from ...charter.entries.payloads import Check, Claim, Receipt, Release, Run, Selection
from ...charter.state.records import RunRecord
from ...engine.host.signals import noting_stops
from ...ledger.entry import now
from ...ledger.errors import InputError, Refused, SeatError, Unavailable
from ..store.sending import Sender
from ..study.snapshot import Snapshot
from ..writing.writer import Writer
from .listener import Cancelled, Listener
from .loop import Ran, Signalled
from .receipts import in_words
from .scheduler import NO_DEVICE, Scheduler
from .slurm_workers import Ending, Workers

# Between two questions to Slurm. It grows while nothing changes, since the controller serves everyone.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
# So many workers in a row that get nowhere suggest a fault that more of them will not mend.
_TO_STOP = 3
# The scheduler puts a device into a claim, and none is made here.


class _Demand(NamedTuple):
    # Runs that a worker could claim now, and the claims that this seat holds.
    free: int
    held: int
    # Whether more may become free with no one's help.
    may_grow: bool


class _Pace:
    """Sleeps between looks at Slurm, and notices a signal or a cancellation meanwhile."""

    def __init__(self, signals: list[int], listener: Listener) -> None:
        self._signals, self._listener = signals, listener
        self._pause, self._said = _SHORTEST_PAUSE, ""

    def is_ending(self) -> bool:
        return bool(self._signals) or self._listener.is_cancelled()

    def heed(self) -> None:
        if self._signals:
            raise Signalled(self._signals[0])
        if self._listener.is_cancelled():
            raise Cancelled("cancelled; it cost no attempt, and `seat run` resumes")

    def say(self, standing: str) -> None:
        if standing != self._said:
            self._said, self._pause = standing, _SHORTEST_PAUSE
            self._listener.notice(standing)

    def sleep(self, is_urgent: Callable[[], bool] = lambda: False) -> None:
        """`is_urgent` is asked each second, and cuts the pause short."""
        for tick in range(1, round(self._pause * 5) + 1):
            self.heed()
            time.sleep(0.2)
            if tick % 5 == 0 and is_urgent():
                self._pause = _SHORTEST_PAUSE
                break
        else:
            self._pause = min(1.5 * self._pause, _LONGEST_PAUSE)
        self.heed()

    def look(self, workers: Workers) -> list[Ending]:
        """Workers go on while the controller is away, so it is simply waited for."""
        while True:
            try:
                return workers.look()
            except Unavailable as error:
                self.say(f"waiting for Slurm: {error}")
                self.sleep()


class SlurmLoop:
    def __init__(
        self,
        writer: Writer,
        scheduler: Scheduler,
        workers: Workers,
        listener: Listener,
        pull: Callable[[], object],
        jobs: int | None,
        max_cells: int | None,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {jobs}")
        self._seat, self._study = writer.name, writer.study
        self._scheduler, self._matrix, self._workers = scheduler, scheduler.matrix, workers
        self._listener, self._pull, self._jobs, self._max_cells = listener, pull, jobs or 1, max_cells
        self._first = self._seen = self._study.read(lambda state: state.size)
        self._receipts: Counter[str] = Counter()
        self._crashes = self._submitted = self._time_limits = 0
        # Looks at which a worker had failed or could not be submitted, since the last result.
        self._failures = 0
        # Runs that have been interrupted again and again, with no new checkpoint.
        self._stalled: set[Run] = set()
        # Why no more are submitted. Those that are running are seen to their end.
        self._halt: SeatError | None = None

    def run(self) -> Ran:
        name = self._matrix.plan.name
        left, blocked = self._study.read(self._scheduler.count_left)
        self._listener.planned(min(left - blocked, self._max_cells or left))
        with noting_stops() as signals:
            pace = _Pace(signals, self._listener)
            # A login node may reach the store where the others cannot.
            with (
                Sender(self._study, name, self._listener.notice, pace.is_ending) as sender,
                self._workers.kept(),
            ):
                if self._workers.active:
                    self._listener.notice(
                        f"going on with the workers that were left: {self._workers.in_words()}"
                    )
                while self._step(pace, sender):
                    pace.sleep(self._has_news)
            pace.heed()
        self._study.read(self._show_entries)
        left, blocked = self._study.read(self._scheduler.count_left)
        if self._halt and (left or not self._receipts):
            raise self._halt
        why = "--max-cells was reached" if self._room() <= 0 else self._scheduler.idle.reason
        why = self._study.read(self._scheduler.how_to_unblock) if blocked else why
        why = why if left else self._study.read(self._scheduler.what_next)
        return Ran(
            name,
            dict(self._receipts),
            self._crashes,
            left,
            why,
            blocked,
            self._study.read(self._scheduler.spared),
        )

    def _step(self, pace: _Pace, sender: Sender) -> bool:
        """Returns whether there is more to wait for. Slurm is asked first, so the ledger is the newer."""
        workers, endings = self._workers, pace.look(self._workers)
        with suppress(Unavailable):
            self._pull()
        self._study.read(self._show_entries)
        try:
            demand = self._study.read(self._demand)
        except Refused as refusal:
            demand, self._halt = _Demand(0, 0, False), self._halt or refusal
        if endings:
            self._judge(endings, demand)
            sender.look_again()
        # Those that hold no claim will take free runs before a new one could.
        spare = max(0, len(workers.active) - demand.held)
        for _ in range(min(min(self._jobs, self._room()) - len(workers.active), demand.free - spare)):
            if self._halt or pace.is_ending() or not self._submit():
                break
        # A claim whose worker was killed is free once its lease has run out.
        is_wanted = not self._halt and self._room() > 0 and any(demand)
        if not is_wanted:
            with suppress(Unavailable):
                workers.cancel_waiting()
        if not (is_wanted or workers.running):
            return False
        pace.say(
            f"Slurm: {workers.in_words()}" if workers.active else f"waiting: {self._scheduler.idle.reason}"
        )
        return True

    def _room(self) -> int:
        return self._jobs if self._max_cells is None else self._max_cells - self._receipts.total()

    def _submit(self) -> bool:
        try:
            # A limit on all of them is kept by giving each one cell.
            job = self._workers.submit(*(["--max-cells=1"] if self._max_cells else []))
        except Unavailable as error:
            # A site may limit how many jobs a user has queued.
            if self._workers.active:
                self._listener.waiting(str(error))
            elif self._submitted:
                self._fail(error)
            else:
                self._halt = error
            return False
        if not self._submitted:
            self._listener.notice(f"workers' logs are in {self._workers.log(job).parent}")
        self._submitted += 1
        return True

    def _demand(self, state: Snapshot) -> _Demand:
        free = 0

        def count(_: RunRecord, is_free: bool) -> bool:
            nonlocal free
            free += is_free
            return free >= 2 * self._jobs

        due = self._scheduler.next(state, NO_DEVICE, count)
        if due is not None and not isinstance(due, Claim):
            # A worker signs it. What follows a selection shows then; runs made on demand have no number.
            free = 1 if isinstance(due, Selection) else 2 * self._jobs
        leases = (it for it in state.leases(self._matrix.plan.name) if self._scheduler.covers(it.run))
        held = sum(it.attempt.seat == self._seat and not state.lapsed(it.attempt, now()) for it in leases)
        return _Demand(free, held, self._scheduler.idle.wait)

    def _judge(self, endings: list[Ending], demand: _Demand) -> None:
        failure: SeatError | None = None
        for it in endings:
            if it.state == "CANCELLED":
                if not self._halt and any(demand):
                    self._cancelled(it)
            elif it.state in ("PREEMPTED", "NODE_FAIL"):
                self._listener.notice(f"Slurm job {it.job} ended as {it.state}")
            elif it.was_signalled or (it.state == "TIMEOUT" and not it.answer):
                self._time_limits += 1
                self._listener.notice(f"Slurm job {it.job} was stopped, as at its time limit")
            elif "plan" in it.answer:
                if demand.free and not (it.answer["receipts"] or it.answer["crashes"]):
                    failure = Unavailable(
                        f"Slurm job {it.job} could take none of the free runs; see {it.log}"
                    )
            elif (failure := it.error()).exit_code != Unavailable.exit_code:
                # Crashes in a row, bad input or a refusal: the next worker would meet the same.
                self._halt = self._halt or failure
        if failure:
            self._fail(failure)
        if self._stalled and self._time_limits >= _TO_STOP:
            self._halt = self._halt or Unavailable(
                f"{self._matrix.label(next(iter(self._stalled)))} was stopped {_TO_STOP} times and saved no "
                "new checkpoint; it cost no attempt. Ask for a longer --time, or have the script save in "
                "SEAT_OUTPUT"
            )

    def _cancelled(self, ending: Ending) -> None:
        """Whoever cancelled it wants the node back, or the work stopped."""
        self._jobs -= 1
        self._listener.notice(f"Slurm job {ending.job} was cancelled, and is not replaced")
        if self._jobs <= 0:
            self._halt = Unavailable("every worker was cancelled; it cost no attempt, and `seat run` resumes")

    def _fail(self, error: SeatError) -> None:
        self._failures += 1
        if self._failures >= _TO_STOP:
            self._halt = self._halt or error
        if self._halt is not error:
            self._listener.notice(str(error))

    def _has_news(self) -> bool:
        """Whether a worker may be about to end, by the ledger as it stands here."""
        return self._study.read(self._show_entries) and not self._study.read(
            lambda state: any(it.attempt.seat == self._seat for it in state.leases(self._matrix.plan.name))
        )

    def _show_entries(self, state: Snapshot) -> bool:
        """Pass on what this seat has newly signed of the plan. Returns whether an attempt has ended."""
        found = state.select(kind=None, seat=self._seat, start=self._seen, stop=state.size, last=None)
        self._seen, has_ended = state.size, False
        for said in map(state.admitted, found):
            if not isinstance(said, Claim | Release | Receipt) or not self._is_ours(said.run):
                continue
            label, has_ended = self._matrix.label(said.run), has_ended or not isinstance(said, Claim)
            if isinstance(said, Receipt):
                self._receipts[said.status] += 1
                self._failures = 0
                metric = self._matrix.cell(said.run.cell).metric.name
                self._listener.ended(0, label, in_words(metric, said), settled=True)
            elif isinstance(said, Release):
                self._crashes += said.cause == "crash"
                how = "crashed" if said.cause == "crash" else "interrupted"
                self._listener.ended(0, label, f"{how}: {said.reason}", settled=False)
            is_stalled = self._is_stalled(state.run(state.plan(said.run.plan), said.run))
            (self._stalled.add if is_stalled else self._stalled.discard)(said.run)
        if (left := self._scheduler.newly_left(state)) is not None:
            runs = self._receipts.total() + left
            self._listener.replanned(min(runs, self._max_cells or runs))
        return has_ended

    def _is_ours(self, run: Run) -> bool:
        return (run.plan, run.revision) == (
            self._matrix.plan.name,
            self._matrix.revision,
        ) and self._scheduler.covers(run)

    def _is_stalled(self, record: RunRecord) -> bool:
        stops = takewhile(
            lambda it: it.claim >= self._first and (it.cause == "stop" or not it.end), record.attempts[::-1]
        )
        # The checkpoint that the last one left, and those that each went on from.
        marks = [it.left for it in record.attempts[-1:] if it.end == "release"] + [it.found for it in stops]
        return len(marks) > _TO_STOP and len(set(marks[: _TO_STOP + 1])) == 1


def smoke(workers: Workers, listener: Listener) -> Check:
    """One worker, started with --smoke. It signs the check itself."""
    with noting_stops() as signals, workers.kept():
        pace = _Pace(signals, listener)
        if not workers.active:
            workers.submit()
        while not (endings := pace.look(workers)):
            pace.say(f"Slurm: {workers.in_words()}")
            pace.sleep()
    if "passed" not in endings[0].answer:
        raise endings[0].error()
    return msgspec.convert(endings[0].answer, Check)
