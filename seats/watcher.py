"""The watcher's round: fetch, verify, audit, file what is new, sign, render and push."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from ..charter.admission.review import is_filed
from ..charter.audit import Audit
from ..charter.entries.payloads import Finding, Receipt, Round, Severity, Verdict
from ..charter.plans.limits import time_limit
from ..charter.state.records import Case, Lease
from ..charter.state.selection import finite
from ..charter.state.state import State, seconds_between
from ..engine.host import devices
from ..ledger.disk import disk_errors
from ..ledger.entry import Entry, now
from ..ledger.errors import IntegrityError, SeatError, Unavailable
from .study.snapshot import Snapshot
from .study.study import Study
from .views.audit import audit_study
from .views.status import claim_status
from .writing.writer import Compose, Draft, Writer

# A round that could not finish is tried again this soon, or at the cadence if that is sooner.
_RETRY_SECONDS = 300.0
_HOOK_SECONDS = 60.0
# With no time limit, a run has stalled once it has taken this many times as long as the slowest before it.
_STALL_FACTOR = 10


class Trouble(msgspec.Struct, frozen=True):
    check: str
    severity: Severity
    message: str
    about: list[int]


class RoundReport(msgspec.Struct):
    """What one round found. A round that meets a fault reports it, and does not raise."""

    time: str
    size: int = 0
    verdict: Verdict | None = None
    # The `round` entry; None for a watcher that may not write.
    signed: int | None = None
    filed: list[int] = []
    # Requests that have waited a whole cadence.
    unanswered: list[int] = []
    closed: bool = False
    integrity: str = ""
    # Something else that stopped the round: most often a remote that is down.
    fault: str = ""
    exit_code: int = 0


class Watcher:
    """With no auditor's key, or in a read-only copy, it verifies and audits but writes nothing."""

    def __init__(
        self,
        writer: Writer,
        pull: Callable[[], None],
        mirror: Callable[[], object],
        notice: Callable[[str], None],
        on_finding: list[str] | None = None,
    ) -> None:
        self._writer, self._study, self._hook = writer, writer.study, on_finding
        self._pull, self._mirror, self._notice = pull, mirror, notice
        self._cadence, self._pause = 1800.0, 0.0
        self._wall, self._steady = time.time(), time.monotonic()

    def seconds_to_next(self) -> float:
        """It trusts the clock that has run further, as one stops in a suspend and the other can go back."""
        elapsed = max(time.time() - self._wall, time.monotonic() - self._steady)
        return max(0.0, self._pause - elapsed)

    def rounds(self) -> Iterator[RoundReport]:
        """Make one round now, then one at each cadence, until the study is closed."""
        while True:
            while wait := self.seconds_to_next():
                time.sleep(min(wait, 1.0))
            yield (outcome := self.round())
            if outcome.closed:
                return

    def round(self) -> RoundReport:
        outcome = RoundReport(now())
        self._wall, self._steady = time.time(), time.monotonic()
        try:
            with disk_errors():
                self._look(outcome)
        except IntegrityError as error:
            outcome.integrity, outcome.exit_code = str(error), error.exit_code
        except SeatError as error:
            outcome.fault, outcome.exit_code = str(error), error.exit_code
        self._pause = min(self._cadence, _RETRY_SECONDS) if outcome.fault else self._cadence
        return outcome

    def _look(self, outcome: RoundReport) -> None:
        writer, study, offline = self._writer, self._study, None
        charter = study.peek(lambda state: state.charter)
        self._cadence = charter.cadence_minutes * 60
        try:
            self._pull()
        except Unavailable as error:
            offline = error
        audit = audit_study(study, None)
        charter, outcome.size = study.read(lambda state: (state.charter, state.view.size))
        self._cadence, outcome.closed, outcome.verdict = (
            charter.cadence_minutes * 60,
            charter.closed,
            audit.verdict,
        )
        outcome.unanswered = [
            problem.entries[0] for problem in audit.problems if problem.check == "unanswered-request"
        ]
        outcome.exit_code = int(audit.verdict in ("rejected", "incomplete"))
        if offline:
            raise offline
        if charter.closed or not study.peek(lambda state: writer.may_write(state, "auditor")):
            self._notify()
            return
        troubles = study.read(
            lambda state: [
                trouble
                for trouble in _troubles(study, state, audit)
                if not is_filed(state, trouble.check, trouble.about)
            ]
        )
        writer.flush()
        drafts = [*(Draft(_filing(trouble)) for trouble in troubles), Draft(self._signing(audit.verdict))]
        *filed, signed = (entry.body.index for entry in writer.append(drafts) if entry)
        outcome.filed, outcome.signed, outcome.size = filed, signed, signed + 1
        self._notify()
        self._mirror()

    def _signing(self, verdict: Verdict) -> Compose:
        def compose(state: Snapshot) -> Round:
            head = state.head
            return Round(size=head.size, root=head.root, verdict=verdict)

        return compose

    def _notify(self) -> None:
        """Give the hook each finding that it has not had, whoever filed it. One that fails is given again."""
        if not self._hook:
            return
        import subprocess

        home = self._study.home
        study_id = self._study.read(lambda state: state.founding.id)
        marker = f"studies/{study_id}/notified-{self._writer.name}.json"
        told = home.load(marker, int)

        def fresh(state: State) -> list[Entry]:
            cases = state.view.scan(Case)
            return list(
                state.view.entries(
                    case.index for case in cases if (not case.decision if told is None else case.index > told)
                )
            )

        for entry in self._study.read(fresh):
            try:
                finding = msgspec.json.encode(entry.as_dict())
                # Standard output is kept for the watcher's own report.
                subprocess.run(self._hook, input=finding, stdout=2, timeout=_HOOK_SECONDS, check=True)
            except (OSError, subprocess.SubprocessError) as error:
                self._notice(f"the command for new findings failed, and will be tried again: {error}")
                return
            with suppress(OSError):
                home.save(marker, entry.body.index)


def _filing(trouble: Trouble) -> Compose:
    def compose(state: State) -> Finding | None:
        # Asked again on the head itself, since another watcher may just have filed it.
        if is_filed(state, trouble.check, trouble.about):
            return None
        return Finding(
            about=[entry.id for entry in state.view.entries(trouble.about)],
            severity=trouble.severity,
            title=trouble.message[:200],
            detail=trouble.message[:4000] if len(trouble.message) > 200 else "",
            check=trouble.check,
        )

    return compose


def _troubles(study: Study, state: State, audit: Audit) -> Iterator[Trouble]:
    for problem in audit.problems:
        if problem.check == "inadmissible" or (
            problem.level == "rejected" and not problem.check.endswith("-finding")
        ):
            yield Trouble(problem.check, "major", problem.message, problem.entries)
    leases = state.leases()
    for lease in leases:
        claim = claim_status(study, state, lease)
        if claim.lapsed:
            yield Trouble(
                "expired-claim",
                "minor",
                f"{claim.run}: {claim.seat} last renewed at {claim.renewed}",
                [claim.index],
            )
        elif _has_stalled(state, lease):
            yield Trouble(
                "stalled-cell",
                "minor",
                f"{claim.run}: {claim.seat} has held it since {claim.since}",
                [claim.index],
            )
    for gpu in filter(state.charter.authorizes, devices.visible_gpus()):
        claims = [lease.attempt.claim for lease in leases if gpu in lease.attempt.devices]
        # A stranger on an idle GPU matters only where the charter has set that GPU aside.
        for process in devices.foreign_processes(gpu) if claims or state.charter.devices else []:
            message = f"process {process.pid} computes on {devices.label(gpu)}"
            about = claims[:1] or [state.founding.charters[-1][0]]
            yield Trouble(
                f"foreign-process {gpu.uuid} {process.pid}", "major" if claims else "minor", message, about
            )


def _has_stalled(state: State, lease: Lease) -> bool:
    held, plan = lease.attempt, state.plan(lease.run.plan)
    overdue = seconds_between(held.since, now()) - state.charter.lease_minutes * 60
    if overdue <= 0:
        return False
    if limit := time_limit(state, plan, lease.run, held.device.model, before=held.claim):
        return overdue > 2 * limit
    done = [run.counted.receipt for run in state.stage_runs(plan, lease.run.stage) if run.counted]
    times = (
        finite(receipt.payload.costs.get("wall_seconds")) or 0
        for receipt in state.all_signed(done, Receipt).values()
    )
    return 0 < _STALL_FACTOR * max(times, default=0) < overdue
