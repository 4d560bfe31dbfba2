"""The methods of `Seat` that run a plan's cells, and that claim, stop and unblock its runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...charter.entries.payloads import Release, Renew
from ...charter.state.records import Lease
from ...ledger.disk import disk_errors
from ...ledger.entry import Entry
from ..study.snapshot import Reference
from .base import SeatBase

if TYPE_CHECKING:
    from ...charter.entries.payloads import Check
    from ..home.datasets import Datasets
    from ..home.runners import Runner
    from ..running.forecast import Forecast
    from ..running.jobs import ExecutorName
    from ..running.loop import Ran
    from ..running.scheduler import Only
    from ..running.work import Claimed, Stopped, Work


class RunningMethods(SeatBase):
    @property
    def data(self) -> Datasets:
        from ..study.data import datasets_of

        return datasets_of(self.study)

    def _work(self, plan: str, stage: str | None, only: Only | None) -> Work:
        from ..running.work import Work

        self._current()
        return Work(self._signing(), plan, stage, only or {})

    @disk_errors()
    def run(
        self,
        plan: str,
        *,
        stage: str | None = None,
        only: Only | None = None,
        jobs: int | None = None,
        max_cells: int | None = None,
        device: str | None = None,
        executor: ExecutorName = "local",
        sbatch: str | None = None,
    ) -> Ran:
        """Claim, run and sign whatever is left of a plan, stage by stage.

        Under Slurm, `jobs` counts workers, and `sbatch` holds options for each, as a shell would split them.
        """
        return self._work(plan, stage, only).run(
            executor, device, jobs, max_cells, sbatch, self.listener, self.pull
        )

    @disk_errors()
    def detach(
        self, plan: str, *, stage: str | None = None, only: Only | None = None, **options: Any
    ) -> Runner:
        """Start `run`, with the same arguments, in a process that outlives this one."""
        return self._work(plan, stage, only).detach(options, self.listener)

    @disk_errors()
    def stop(self, target: Reference, reason: str, *, only: Only | None = None) -> Stopped:
        """End a plan's running cells, or that of one claim, whoever holds them, and block their runs.

        If the whole plan is stopped, its runners here end too.
        """
        from ..views.live import plan_or_attempt

        plan, claim = self.ask(lambda state: plan_or_attempt(state, target))
        stopped = self._work(plan, None, only).stop(reason, claim)
        stopped.runners = [] if only or claim else self.stop_runners(plan)
        return stopped

    @disk_errors()
    def stop_runners(self, plan: str | None = None) -> list[Runner]:
        """End this user's detached runners on this machine. Their runs are only interrupted."""
        from ..home.runners import Runners

        return Runners(self.ask(lambda _: self.study.own_folder)).end(plan)

    @disk_errors()
    def smoke(
        self,
        plan: str,
        *,
        only: Only | None = None,
        jobs: int | None = None,
        device: str | None = None,
        executor: ExecutorName = "local",
        sbatch: str | None = None,
    ) -> Check:
        """Start every cell briefly. It records a `check`, and fills no cell."""
        return self._work(plan, None, only).smoke(executor, device, jobs, sbatch, self.listener)

    def forecast(self, plan: str, *, stage: str | None = None, only: Only | None = None) -> Forecast:
        """Say what `run` would do, and how long it should take."""
        from ..running.forecast import forecast
        from ..running.race import scheduler_for

        data = {dataset.name: dataset.prepared for dataset in self.data.all() if dataset.prepared}
        return self._current().read(
            lambda state: forecast(
                state, scheduler_for(self.study, state.matrix(state.plan(plan)), stage, only or {}), data
            )
        )

    def claim(
        self, plan: str, *, stage: str | None = None, only: Only | None = None, device: str | None = None
    ) -> Claimed | None:
        """Take the next free run, to do it yourself; then `renew`, and `submit` a receipt or `release`."""
        return self._work(plan, stage, only).claim(device)

    def retry(
        self,
        plan: str,
        reason: str,
        *,
        stage: str | None = None,
        only: Only | None = None,
        fresh: bool = False,
    ) -> list[Entry]:
        """Grant new attempts to runs that have none left. The audit discloses it.

        With `fresh` they start from nothing, on any machine, and their earlier files are set aside.
        """
        return self._work(plan, stage, only).retry(reason, fresh, self.listener)

    def fail(
        self, plan: str, reason: str, *, stage: str | None = None, only: Only | None = None
    ) -> list[Entry]:
        """Sign the failure of blocked runs. The audit discloses it."""
        return self._work(plan, stage, only).fail(reason)

    def renew(self, claim: Reference | None = None) -> list[Entry]:
        """Keep one claim alive, or all that this seat holds."""
        return [self.writer.send(Renew(run=lease.run, attempt=lease.number)) for lease in self._leases(claim)]

    def release(self, claim: Reference | None = None, reason: str = "released by hand") -> list[Entry]:
        """Give up one claim, or all that this seat holds. It spends an attempt."""
        leases = self._leases(claim)
        return [
            self.writer.send(Release(run=lease.run, attempt=lease.number, reason=reason)) for lease in leases
        ]

    def _leases(self, claim: Reference | None) -> list[Lease]:
        from ..inputs.resolve import find_leases

        name = self.name
        return self._current().read(lambda state: find_leases(state, name, claim))
