"""What a seat does with a plan's runs: run them, smoke them, claim one by hand, stop them or unblock them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from ...charter.admission import gates
from ...charter.admission.runs import x0_passed
from ...charter.entries.payloads import Charter, Check, Claim, Device, Payload, Retry, Stop
from ...charter.entries.rules import HOW_TO_UPGRADE
from ...charter.entries.values import Values, spell
from ...charter.entries.versions import without_later_fields
from ...charter.state.records import Lease, RunRecord
from ...charter.state.state import State, decode
from ...ledger.entry import Entry
from ...ledger.errors import InputError, Refused, SeatError, Unavailable
from ..home.runners import Runner, Runners
from ..home.workspace import Workspace
from ..store.sending import Sender
from ..views.live import progress_of
from ..views.status import selection_due
from ..writing.team_keys import share_team_keys
from ..writing.writer import Draft, Writer
from .checks import run_x0
from .crashes import STARTS_AFRESH, failures, retries
from .jobs import ExecutorName, Jobs
from .listener import Listener
from .loop import Loop, Ran
from .race import scheduler_for
from .scheduler import Only
from .smoke import smoke

if TYPE_CHECKING:
    from .slurm_workers import Workers


class Claimed(msgspec.Struct):
    """All that a receipt for this run must name, and what to run."""

    id: str
    index: int
    plan: str
    stage: str
    cell: Values
    seed: int
    attempt: int
    settings: Values
    command: list[str]
    device: Device
    lease_minutes: float
    further_devices: tuple[Device, ...] = ()


class Stopped(msgspec.Struct):
    # The runs whose cells were ended, the entries that say so, and the detached runners that were ended.
    runs: list[str]
    entries: list[int]
    runners: list[Runner] = []


class Work:
    def __init__(self, writer: Writer, plan: str, stage: str | None, only: Only) -> None:
        self._writer, self._study, self._stage = writer, writer.study, stage
        self.matrix = self._study.read(lambda state: state.matrix(state.plan(plan)))
        self.scheduler = scheduler_for(self._study, self.matrix, stage, only, writer.name)

    def _begin(self, state: State) -> Charter:
        """Refuse now what the first claim would be refused for, before a server is started or X0 is run."""
        self._writer.require(state, "researcher")
        if state.charter.closed:
            raise Refused("open-study", "the study is closed")
        return state.charter

    def _check_order(self, state: State) -> None:
        plan = self.scheduler.plan(state)
        if not selection_due(state, plan) and (reason := self.scheduler.waits_for(plan)):
            raise Refused("stage-order", reason)
        if plan.settled != plan.total and (
            refusal := gates.held(state, plan) or gates.out_of_hours(state, self._writer.name)
        ):
            raise refusal

    def _require_free_stops(self, state: State, command: str) -> None:
        if not state.rules.stops_are_free:
            raise Refused(
                "rules-version",
                f"`seat {command}` cannot work under rules {state.rules.version}; {HOW_TO_UPGRADE}",
            )

    def _prepare(self) -> Charter:
        """Refuse now whatever would keep `run` from its first claim."""
        charter = self._study.read(self._begin)
        self._study.read(lambda state: self._require_free_stops(state, "run"))
        self._writer.flush()
        self._study.read(self._check_order)
        if self.matrix.plan.search:
            share_team_keys(self._writer)
        return charter

    def _scope(self) -> list[str]:
        """As options of `seat run`."""
        match = self.scheduler.match
        only = (f"--only={axis}={spell(it)}" for axis, values in match.items() for it in values)
        return [*([f"--stage={self._stage}"] if self._stage else []), *only]

    def detach(self, options: dict[str, Any], listener: Listener) -> Runner:
        """Start `seat run` with these options apart from this process, once it is known that it can start."""
        study, name = self._study, self.matrix.plan.name
        if _is_slurm(options.get("executor", "local"), options.get("sbatch")):
            self._workers(options.get("device"), options.get("sbatch"), listener)
        self._prepare()
        Jobs(study, self.matrix)
        arguments = [
            f"--study={study.folder}",
            *(f"--{key.replace('_', '-')}={it}" for key, it in options.items() if it is not None),
            *self._scope(),
        ]
        return Runners(study.own_folder).start(
            self._writer.name, "run", name, [*arguments, "--", name], study.home.folder
        )

    def stop(self, reason: str, claim: int | None) -> Stopped:
        """End the live attempts in scope, or only that of one claim, whoever holds them."""
        study, matrix = self._study, self.matrix

        def draft(lease: Lease) -> Draft:
            def compose(state: State) -> Stop | None:
                # It may have ended by itself meanwhile.
                record = state.run(state.plan(lease.run.plan), lease.run)
                if not record.live or len(record.attempts) != lease.number:
                    return None
                seen = progress_of(study, record, lease.number)
                return Stop(run=lease.run, attempt=lease.number, reason=reason, progress=seen)

            return Draft(compose)

        _check_reason(reason)
        study.read(lambda state: self._require_free_stops(state, "stop"))
        held = study.read(lambda state: state.view.scan(Lease, f"{matrix.plan.name}/"))
        leases = [it for it in held if self.scheduler.covers(it.run) and claim in (None, it.attempt.claim)]
        entries = self._writer.append(list(map(draft, leases)))
        if claim is not None and not any(entries):
            raise Refused("live-claim", f"the attempt of claim #{claim} is not running")
        runs = [matrix.label(it.run) for it, entry in zip(leases, entries, strict=True) if entry]
        return Stopped(runs, [it.body.index for it in entries if it])

    def run(
        self,
        executor: ExecutorName,
        device: str | None,
        jobs: int | None,
        max_cells: int | None,
        sbatch: str | None,
        listener: Listener,
        pull: Callable[[], None],
    ) -> Ran:
        study, is_slurm = self._study, _is_slurm(executor, sbatch)
        charter = self._prepare()
        if is_slurm:
            from .slurm_loop import SlurmLoop

            workers = self._workers(device, sbatch, listener)
            return SlurmLoop(self._writer, self.scheduler, workers, listener, pull, jobs, max_cells).run()
        left, blocked = study.read(self.scheduler.count_left)
        if not left and not study.read(lambda state: selection_due(state, self.scheduler.plan(state))):
            # There may still be files that an earlier command could not send.
            with Sender(study, self.matrix.plan.name, listener.notice, listener.is_cancelled):
                return Ran(self.matrix.plan.name, left_because=study.read(self.scheduler.what_next))
        left -= blocked
        maker = Jobs(study, self.matrix, listener=listener)
        maker.warn(executor)
        with maker.executor(executor, charter, device, jobs, {**self.scheduler.match}) as opened:
            if self.matrix.plan.needs_checks and not study.read(lambda state: x0_passed(state, self.matrix)):
                listener.notice("checking the learning rules (X0), once for this source")
                x0, (payload,) = run_x0([self.matrix.plan])
                self._writer.send(payload)
                if not x0.passed:
                    raise SeatError(f"X0 failed, so nothing was run: {'; '.join(payload.failures)}")
            listener.planned(min(left, max_cells or left))
            return Loop(self._writer, maker, self.scheduler, opened, listener, max_cells).run()

    def _workers(self, device: str | None, sbatch: str | None, listener: Listener, *flags: str) -> "Workers":
        """Under Slurm. Drift is refused, and data is fetched, here and not after a wait in the queue."""
        from ...engine.executors.slurm import parse_options
        from .slurm_workers import Workers

        plan, gpus = self.matrix.plan, self.scheduler.gpu_counts[-1]
        wants_gpus = plan.device == "gpu" or device is not None or (plan.device == "any" and gpus > 1)
        options = parse_options(sbatch or "", gpus=gpus if wants_gpus and device != "cpu" else 0)
        arguments = [*self._scope(), *([f"--device={device}"] if device else []), *flags]
        workers = Workers(self._writer, plan.name, arguments, options)
        Jobs(self._study, self.matrix, listener=listener)
        return workers

    def smoke(
        self,
        executor: ExecutorName,
        device: str | None,
        jobs: int | None,
        sbatch: str | None,
        listener: Listener,
    ) -> Check:
        if _is_slurm(executor, sbatch):
            from . import slurm_loop

            return slurm_loop.smoke(self._workers(device, sbatch, listener, "--smoke"), listener)
        charter, maker = self._study.read(self._begin), Jobs(self._study, self.matrix, listener=listener)
        maker.warn(executor)
        with maker.executor(executor, charter, device, jobs, {**self.scheduler.match}) as opened:
            check = smoke(maker, self.scheduler.one_per_cell(), opened, listener)
        self._writer.send(without_later_fields(check, self._study.read(lambda state: state.rules)))
        return check

    def retry(self, reason: str, fresh: bool, listener: Listener) -> list[Entry]:
        """Grant new attempts to the blocked runs in scope. With `fresh`, say where their files are left."""
        study = self._study
        entries = self._unblock(
            "retry", reason, lambda state: retries(state, self.scheduler, reason, fresh=fresh)
        )

        def records(state: State) -> list[RunRecord]:
            signed = state.all_signed((entry.body.index for entry in entries), Retry).values()
            return [state.run(state.plan(self.matrix.plan.name), retry.payload.run) for retry in signed]

        for record in study.read(records) if fresh else ():
            last = record.attempts[-1]
            folders = Workspace(study.own_folder, last.seat, record).set_aside()
            where = f"in {folders[-1]}" if folders else f"with {last.seat} on {last.device.host}"
            listener.notice(f"{self.matrix.label(record.run)} {STARTS_AFRESH.format(where=where)}")
        return entries

    def fail(self, reason: str) -> list[Entry]:
        """Sign the failure of the blocked runs in scope."""
        return self._unblock("fail", reason, lambda state: failures(state, self.scheduler, reason))

    def _unblock(self, command: str, reason: str, payloads: Callable[[State], list[Payload]]) -> list[Entry]:
        """Sign an entry for every blocked run in scope, or for none."""
        _check_reason(reason)

        def due(state: State) -> list[Payload]:
            self._begin(state)
            self._require_free_stops(state, command)
            return payloads(state)

        self._writer.flush()
        drafts = [Draft.of(payload) for payload in self._study.read(due)]
        return [entry for entry in self._writer.append(drafts) if entry]

    def claim(self, device: str | None) -> Claimed | None:
        """For a seat that runs the cell itself. None if no run is free."""
        from ...engine.command.arguments import shown
        from ...engine.executors import open_executor

        plan, charter = self.matrix.plan, self._study.read(self._begin)
        if plan.mode == "reported":
            raise Refused(
                "plan-mode", f"plan {plan.name} is reported by hand; submit a receipt with no claim"
            )
        if plan.search:
            raise Refused(
                "plan-mode", f"in search {plan.name} only `seat run` runs candidates and scores them"
            )
        self._study.read(self._check_order)
        self.scheduler.shuffles = False

        def gpus_next(state: State) -> int:
            return self.scheduler.gpus_next(state, lambda _, free: free)

        gpus = self._study.read(gpus_next)
        with open_executor(
            "local", allowed=charter.authorizes, engine=False, policy=plan.device, device=device, gpus=gpus
        ) as executor:
            if (slot := executor.acquire(gpus)) is None:
                raise Unavailable(executor.waiting_reason())

        def compose(state: State) -> Payload | None:
            if gpus_next(state) != gpus:
                return None
            due = self.scheduler.next(state, slot.device, lambda _, free: free)
            return replace(due, further_devices=slot.devices[1:]) if isinstance(due, Claim) else due

        while entry := self._writer.compose(compose):
            if isinstance(claim := decode(entry), Claim):
                run, cell = claim.run, self.matrix.cell(claim.run.cell)
                values = self.matrix.values(run)
                return Claimed(
                    entry.id,
                    entry.body.index,
                    run.plan,
                    run.stage,
                    cell.axes | cell.point(run.point),
                    run.seed,
                    claim.attempt,
                    values,
                    shown(plan, plan.command, self.matrix.placeholders(run)),
                    slot.device,
                    charter.lease_minutes,
                    slot.devices[1:],
                )
        return None if self._study.read(gpus_next) == gpus else self.claim(device)


def _is_slurm(executor: str, sbatch: str | None) -> bool:
    if sbatch and executor != "slurm":
        raise InputError("--sbatch is for --executor slurm")
    return executor == "slurm"


def _check_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError("--reason: say why; the report shows it")
