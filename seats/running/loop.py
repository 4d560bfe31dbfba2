"""The run loop: claim, run, renew, unseal and sign, for as many cells at once as the executor has slots."""

import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...charter.audit.problem import count
from ...charter.entries.payloads import (
    LAST_OF_SEVERAL,
    UNREAD,
    Candidate,
    Cause,
    Claim,
    Payload,
    Receipt,
    Release,
    Renew,
    Run,
    Selection,
    Unseal,
)
from ...charter.entries.versions import without_later_fields
from ...charter.plans.limits import time_limit
from ...charter.state.records import Attempt, RunRecord
from ...charter.state.state import State, decode
from ...engine.events import Advanced, Crashed, Ended, Finished, Interrupted
from ...engine.executors import Executor, Slot
from ...engine.host.signals import noting_stops
from ...engine.job import ENDED, Job, Result, log_files
from ...ledger.errors import InputError, Refused, SeatError, Unavailable
from ..home.workspace import Workspace
from ..store.contents import of_receipt
from ..store.sending import Sender
from ..study.snapshot import Snapshot
from ..views.race_advice import race_advice
from ..writing.writer import NotYetRecorded, Writer
from . import receipts
from .checks import DeviceChecker
from .crashes import STARTS_AFRESH, CrashPolicy
from .handover import leave_note
from .jobs import Jobs
from .listener import Cancelled, Listener
from .phases import Phases
from .progress import Durations, Follower
from .scheduler import Scheduler
from .stage_variables import StageVariables

_LOOK_AGAIN_SECONDS = 1.0
_RECENT_RECEIPTS = 200
# A command's first run has this head start over the other slots, unless it gives a result sooner. Runs of
# one length would else all end together, and a slip in `read` is free to correct only while one has ended.
_HEAD_START_SECONDS = 10.0
# If that first output cannot be read, the other runs are stopped, provided that none has run for longer.
_CHEAP_TO_REPEAT_SECONDS = 300.0


class Signalled(SeatError):
    def __init__(self, number: int) -> None:
        super().__init__(
            f"stopped by {signal.Signals(number).name}; it cost no attempt, and `seat run` resumes"
        )
        self.exit_code = 128 + number


class Ran(msgspec.Struct):
    plan: str
    # Receipts signed, by status.
    receipts: dict[str, int] = {}
    crashes: int = 0
    # Runs in scope that still have no result, why they were left, and how many of them are blocked.
    remaining: int = 0
    left_because: str = ""
    blocked: int = 0
    # The runs of its sequential stages that are not needed.
    spared: int = 0


class _Held(msgspec.Struct):
    """An attempt that this process holds."""

    run: Run
    attempt: int
    slot: Slot
    workspace: Workspace
    phases: Phases
    follower: Follower
    renewed: float
    began: float = msgspec.field(default_factory=time.monotonic)
    # It is False if an earlier attempt trained to the end, and this one only reads or tests.
    trains: bool = False


class Loop:
    def __init__(
        self,
        writer: Writer,
        jobs: Jobs,
        scheduler: Scheduler,
        executor: Executor,
        listener: Listener,
        max_cells: int | None,
    ) -> None:
        self._writer, self._study = writer, writer.study
        self._jobs, self._matrix, self._scheduler = jobs, jobs.matrix, scheduler
        self._executor, self._listener, self._max_cells = executor, listener, max_cells
        self._held: dict[int, _Held] = {}
        self._receipts: Counter[str] = Counter()
        self._policy = CrashPolicy(is_untried=self._study.read(self._is_untried))
        self._checker = DeviceChecker(writer, jobs, executor, listener)
        self._variables = StageVariables(
            self._study, self._matrix, listener.notice, is_local=executor.is_local
        )
        self._warned: set[str] = set()
        self._durations = Durations(self._study.read(self._recent_receipts))
        # Why no more is claimed. Cells that are running are seen to their end.
        self._halt: SeatError | None = None
        # They are not, where repeating them costs less than letting them end unread.
        self._is_cut_short = False
        self._began: float | None = None
        self._advice = ""
        # A signal is only noted here, so that it never lands in the middle of a write.
        self._signals: list[int] = []
        self._sender = Sender(self._study, self._matrix.plan.name, listener.notice, self._is_ending)

    def run(self) -> Ran:
        with noting_stops() as self._signals, self._sender:
            try:
                self._work()
            finally:
                self._abandon()
        if self._signals:
            raise Signalled(self._signals[0])
        if self._listener.is_cancelled():
            raise Cancelled("cancelled; it cost no attempt, and `seat run` resumes")
        is_closed = self._study.peek(lambda state: state.charter.closed)
        if is_closed and self._receipts:
            self._listener.notice(
                "the study was closed meanwhile; `seat close` gives a checkpoint with every result"
            )
        if isinstance(self._halt, Unavailable | Refused):
            raise self._halt
        left, blocked = self._study.read(self._scheduler.count_left)
        advice = self._study.read(self._scheduler.how_to_unblock) if blocked else ""
        if self._halt:
            raise SeatError(f"{self._halt}. {advice}") if blocked else self._halt
        why = advice or ("--max-cells was reached" if self._is_full() else self._scheduler.idle.reason)
        why = why if left else self._study.read(self._scheduler.what_next)
        spared = self._study.read(self._scheduler.spared)
        return Ran(
            self._matrix.plan.name, dict(self._receipts), self._policy.crashes, left, why, blocked, spared
        )

    def _work(self) -> None:
        look_at = 0.0
        while not (self._is_ending() or self._is_cut_short):
            if time.monotonic() >= look_at:
                self._drop_ended()
                more = self._fill()
                look_at = time.monotonic() + _LOOK_AGAIN_SECONDS
                if not (more or self._held or self._checker.running):
                    return
            for slot, event in self._executor.poll(0.2):
                if slot.number in self._checker.running:
                    refusal, look_at = self._checker.note(slot, event), 0.0
                    self._halt = self._halt or refusal
                    continue
                held = self._held[slot.number]
                if isinstance(event, Advanced):
                    self._show(held, event)
                    continue
                if isinstance(event, Finished) and held.phases.is_training:
                    held.workspace.keep(event.result)
                self._advance(held, event)
                look_at = 0.0
            self._renew()

    def _is_untried(self, state: State) -> bool:
        left, blocked = self._scheduler.count_left(state)
        plan = self._matrix.plan
        # A search that has begun cannot correct its reading.
        return left - blocked > 1 and not (plan.search or any(state.plan(plan.name).settled.values()))

    def _is_ending(self) -> bool:
        return bool(self._signals) or self._listener.is_cancelled()

    def _recent_receipts(self, state: Snapshot) -> list[Receipt]:
        found = state.select(kind="receipt", seat=None, start=0, stop=state.size, last=_RECENT_RECEIPTS)
        said = (state.admitted(index) for index in found)
        return [it for it in said if isinstance(it, Receipt) and it.run.plan == self._matrix.plan.name]

    def _show(self, held: _Held, event: Advanced) -> None:
        if event.warning:
            if event.warning not in self._warned:
                self._listener.notice(f"{self._matrix.label(held.run)}: {event.warning}")
            self._warned.add(event.warning)
        elif held.phases.is_training:
            held.follower.advance(event)
            self._listener.advanced(held.slot.number, int(event.done), event.total)
            self._listener.progressed(held.slot.number, self._metric(held.run), held.follower.live.progress)

    def _metric(self, run: Run) -> str:
        return self._matrix.cell(run.cell).metric.name

    def _drop_ended(self) -> None:
        """End the cells whose claims another command has stopped or released."""

        def ended(state: State) -> list[tuple[_Held, Attempt]]:
            plan = state.plan(self._matrix.plan.name)
            attempts = ((it, state.run(plan, it.run).attempts[it.attempt - 1]) for it in self._held.values())
            return [(held, attempt) for held, attempt in attempts if attempt.end in ("stop", "release")]

        for held, attempt in self._study.peek(ended) if self._held else []:
            self._let_go(held, f"ended by the {attempt.end} #{attempt.ended}", settled=False)

    def _is_full(self) -> bool:
        return self._max_cells is not None and self._receipts.total() + len(self._held) >= self._max_cells

    def _slots(self) -> int:
        """How many cells may run at once now."""
        is_early = self._began is None or time.monotonic() - self._began < _HEAD_START_SECONDS
        return 1 if is_early and self._may_be_corrected() else self._executor.capacity

    def _may_be_corrected(self) -> bool:
        plan = self._matrix.plan
        return self._policy.is_untried and bool(plan.command) and not plan.search

    def _fill(self) -> bool:
        """Start what can be started. Returns whether more may become possible by waiting."""
        while not (self._halt or self._is_ending() or self._is_full()) and len(self._held) < self._slots():
            if (slot := self._executor.acquire(gpus := self._study.peek(self._gpus_next))) is None:
                if not (self._held or self._checker.running):
                    self._listener.waiting(self._executor.waiting_reason())
                left, blocked = self._study.read(self._scheduler.count_left)
                if left - blocked <= len(self._held):
                    # No run is left for which to reserve GPUs.
                    self._executor.stop_waiting()
                return left > blocked
            if self._checker.start_if_due(slot):
                continue
            try:
                held = self._claim(slot, gpus)
            except (Unavailable, Refused) as error:
                held, self._halt = None, error
            if held is None:
                self._executor.release(slot)
                if self._study.peek(self._gpus_next) != gpus:
                    continue
                if self._scheduler.idle.wait and not self._held:
                    self._listener.waiting(self._scheduler.idle.reason)
                return self._scheduler.idle.wait and not self._halt
            self._held[slot.number] = held
            self._began = self._began or held.began
            self._listener.started(slot.number, label := self._matrix.label(held.run))
            if not held.workspace.log.exists() and (aside := held.workspace.set_aside()):
                self._listener.notice(f"{label} {STARTS_AFRESH.format(where=f'in {aside[-1]}')}")
            if trained := held.workspace.kept():
                self._advance(held, Finished(trained))
            else:
                held.trains = not (held.workspace.folder / ENDED["train"]).exists()
                self._executor.start(slot, held.phases.job)
        self._executor.stop_waiting()
        return False

    def _gpus_next(self, state: State) -> int:
        def could_take(record: RunRecord, free: bool) -> bool:
            workspace = Workspace(self._study.own_folder, self._writer.name, record)
            if free:
                return not workspace.is_in_use()
            is_ours = record.live is not None and record.live.seat == self._writer.name
            return is_ours and workspace.may_take_back(len(record.attempts))

        # `_claim` meets the same refusal, and stops the loop with it.
        with suppress(Refused):
            return self._scheduler.gpus_next(state, could_take)
        return self._scheduler.gpu_counts[0]

    def _claim(self, slot: Slot, gpus: int) -> _Held | None:
        """Claim the next run, provided that it still takes so many GPUs."""
        taken: list[Workspace] = []

        def may_take(record: RunRecord, free: bool) -> bool:
            if self._scheduler.gpu_counts[1:] and self._matrix.cell(record.run.cell).gpus != gpus:
                return False
            # Our own claim need not run out its lease, if the process that made it has died.
            if not free and not (record.live and record.live.seat == self._writer.name):
                return False
            workspace = Workspace(self._study.own_folder, self._writer.name, record)
            attempts = len(record.attempts)
            if workspace.take(attempts + 1, only_after=None if free else attempts):
                taken.append(workspace)
            return bool(taken)

        def compose(state: State) -> Payload | None:
            while taken:
                taken.pop().leave()
            if self._gpus_next(state) != gpus:
                return None
            if not isinstance(due := self._scheduler.next(state, slot.device, may_take), Claim):
                return due
            return replace(due, checkpoint=taken[0].checkpoint(), further_devices=slot.devices[1:])

        try:
            while entry := self._writer.compose(compose):
                if isinstance(claim := decode(entry), Claim):
                    limit = self._limit(claim, entry.body.index)
                    phases = self._jobs.phases(claim.run, slot, taken[0].folder, limit, self._variables)
                    self._jobs.take_up(self._writer.name, claim.run, phases.job)
                    expected = self._durations.expected(claim.run)
                    follower = Follower(taken[0], claim.attempt, self._metric(claim.run), expected)
                    return _Held(
                        claim.run, claim.attempt, slot, taken.pop(), phases, follower, time.monotonic()
                    )
                if isinstance(claim, Selection):
                    self._announce_selection(entry.body.index, claim)
                elif isinstance(claim, Candidate):
                    self._listener.notice(f"proposed #{entry.body.index}: {claim.idea}")
            return None
        finally:
            for workspace in taken:
                workspace.leave()

    def _announce_selection(self, index: int, selection: Selection) -> None:
        from ..views.advice import edge_warnings

        family = selection.family
        warnings = self._study.read(lambda state: edge_warnings(state, selection.plan, family))
        self._listener.selected(index, family, warnings)

    def _limit(self, claim: Claim, index: int) -> float | None:
        return self._study.read(
            lambda state: time_limit(
                state, state.plan(claim.run.plan), claim.run, claim.device.model, before=index
            )
        )

    def _renew(self) -> None:
        lease = self._study.peek(lambda state: state.charter.lease_minutes * 60) if self._held else 0
        for held in self._held.values():
            if time.monotonic() - held.renewed > lease / 4:
                held.renewed = time.monotonic()
                # If the claim has been taken over, the work goes on: a late receipt still counts.
                with suppress(Unavailable, Refused):
                    self._say(Renew(run=held.run, attempt=held.attempt, progress=held.follower.live.progress))

    def _say(self, payload: Payload) -> None:
        self._writer.compose(lambda _: payload)

    def _advance(self, held: _Held, ended: Ended) -> None:
        step = held.phases.after(ended)
        if isinstance(step, Result):
            self._sign(held, step)
        elif self._is_ending():
            # The signal may be what broke the cell. `_abandon` hands the run back.
            return
        elif isinstance(step, Job) and step.phase == "test":
            self._unseal(held, step)
        elif isinstance(step, Job):
            self._executor.start(held.slot, step)
        elif isinstance(step, Crashed) and step.kind in self._matrix.plan.failures:
            self._sign_failure(held, step)
        else:
            self._set_back(held, step)

    def _unseal(self, held: _Held, test: Job) -> None:
        assert held.phases.trained
        held.follower.seal()
        weights = self._jobs.artifacts.put(
            Path(held.phases.trained.files["weights"]), mirrored=False, is_final=True
        )
        plan, artifacts = self._matrix.plan, self._jobs.artifacts
        trained = self._jobs.store and held.workspace.kept()
        left = leave_note(plan, trained, weights, artifacts) if trained else []
        try:
            note = left[-1].digest if left else None
            self._say(Unseal(run=held.run, attempt=held.attempt, weights=weights.digest, trained=note))
            self._sender.add(left)
        except (Refused, Unavailable) as error:
            if isinstance(error, Refused) and error.rule == "one-unseal":
                self._set_back(held, Crashed(error.reason))
            else:
                self._release(held, "the unseal was not recorded", "stop")
                self._halt = self._halt or (error if isinstance(error, Unavailable) else None)
        else:
            self._executor.start(held.slot, test)

    def _sign(self, held: _Held, result: Result) -> None:
        test, artifacts = held.phases.test_metrics, self._jobs.artifacts
        result = replace(result, evidence=self._jobs.shortened(result.evidence))
        if result.advice and (result.status == "failed" or LAST_OF_SEVERAL in result.detail):
            self._listener.notice(result.advice)
        try:
            receipt = receipts.receipt(self._matrix, held.run, held.attempt, result, test, artifacts)
            self._end(held, without_later_fields(receipt, self._study.peek(lambda state: state.rules)))
        except InputError as error:
            self._set_back(held, Crashed("its receipt cannot be recorded", str(error)))

    def _sign_failure(self, held: _Held, crash: Crashed) -> None:
        kind = next(it for it in self._matrix.plan.failures if it == crash.kind)
        files = receipts.stored(self._matrix, log_files(held.workspace.folder), self._jobs.artifacts)
        self._end(
            held, receipts.failure(held.phases.matrix, held.run, held.attempt, crash.cause, kind, files)
        )

    def _set_back(self, held: _Held, event: Crashed | Interrupted) -> None:
        if isinstance(event, Crashed):
            self._scheduler.postpone(held.run)
        # A program that could not be started has an empty log.
        is_unstarted = isinstance(event, Interrupted) and event.needs_repair and not _size(held.workspace.log)
        reason = f"{UNREAD}: {event.cause}" if isinstance(event, Crashed) and event.is_unread else event.cause
        self._release(held, reason, "crash" if isinstance(event, Crashed) else "stop", is_unstarted)
        if event.local_detail:
            self._listener.notice(event.local_detail)
        if self._held and not self._halt and self._may_be_corrected() and self._policy.is_first_unread(event):
            self._keep_correction_free()
        halt = self._policy.note(held.run, event)
        self._halt = self._halt or halt

    def _keep_correction_free(self) -> None:
        """The first output could not be read, and other runs are under way."""
        self._is_cut_short = all(
            held.attempt == 1 and time.monotonic() - held.began < _CHEAP_TO_REPEAT_SECONDS
            for held in self._held.values()
        )
        others = count(len(self._held), "other run")
        self._listener.notice(
            f"stopping {others}, so that correcting how numbers are read qualifies nothing"
            if self._is_cut_short
            else f"waiting for {others}, whose output will be kept too. A correction qualifies nothing if "
            "`seat revise` signs it before another ends. Let this command end before the next `seat run`"
        )

    def _release(self, held: _Held, reason: str, cause: Cause, is_unstarted: bool = False) -> None:
        has_begun = self._jobs.maker.has_begun(held.follower, held.workspace)
        release = Release(
            run=held.run,
            attempt=held.attempt,
            reason=reason[:500],
            cause=cause,
            checkpoint=held.workspace.checkpoint(),
            started=has_begun and not is_unstarted,
        )
        self._end(held, release)

    def _end(self, held: _Held, payload: Receipt | Release) -> None:
        if isinstance(payload, Receipt):
            settled, said = True, receipts.in_words(self._metric(held.run), payload)
        else:
            settled, said = (
                False,
                f"{'crashed' if payload.cause == 'crash' else 'interrupted'}: {payload.reason}",
            )
        try:
            claims_next = not (self._halt or self._is_ending() or self._is_full())
            self._writer.send(payload, keep_turn=claims_next)
        except NotYetRecorded as error:
            self._halt, said = self._halt or error, f"{said} (not yet recorded)"
        except Refused as error:
            settled, said = False, f"{said}; not recorded, {error}"
            if error.rule == "open-study":
                said += ". Its work is kept, and `seat run` signs it if the study is reopened"
        self._let_go(held, said, settled=settled)
        if settled and isinstance(payload, Receipt):
            self._sender.add(of_receipt(self._matrix.plan, payload.artifacts))
            self._receipts[payload.status] += 1
            # A failure may be the very thing that another variable would mend.
            if held.trains and payload.status != "failed":
                self._variables.keep(payload)
            self._policy.note_result()
            self._durations.note(payload)
            if (left := self._study.peek(self._scheduler.newly_left)) is not None:
                runs = self._receipts.total() + left
                self._listener.replanned(min(runs, self._max_cells or runs))
            self._advise()

    def _advise(self) -> None:
        """A search may spend all its budget in one run of this loop. `propose` gives the advice by itself."""
        if self._matrix.plan.search and not self._scheduler.match:
            advice = self._study.read(lambda state: race_advice(state, self._matrix.plan.name))
            if advice and advice != self._advice:
                self._listener.notice(f"warning: {advice}")
            self._advice = advice

    def _let_go(self, held: _Held, said: str, *, settled: bool) -> None:
        del self._held[held.slot.number]
        self._executor.release(held.slot)
        if not settled:
            held.follower.save()
        held.workspace.leave(finished=settled)
        self._listener.ended(held.slot.number, self._matrix.label(held.run), said, settled=settled)

    def _abandon(self) -> None:
        """Stop what is still running, which lets it checkpoint, and hand its claims back."""
        self._executor.close()
        self._checker.close()
        reason = (
            f"stopped by {signal.Signals(self._signals[0]).name}" if self._signals else "the seat stopped"
        )
        for held in list(self._held.values()):
            with suppress(SeatError, OSError):
                self._release(held, reason, "stop")
            held.workspace.leave()


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
