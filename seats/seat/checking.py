"""The methods of `Seat` that check a study: its ledger, its results and its learning rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ledger.disk import disk_errors
from ..inputs.parse import PathLike, checkpoint_in, roots_in
from ..study.snapshot import Reference
from .publishing import PublishingMethods

if TYPE_CHECKING:
    from ...charter.audit import Audit
    from ..home.runners import Runner
    from ..running.checks import X0
    from ..running.replay import Confirm, Replayed
    from ..running.sampling import Sampled
    from ..study.verify import Proof, Verified
    from ..watcher import Watcher


class CheckingMethods(PublishingMethods):
    def verify(self, against: PathLike | None = None, *, trust: PathLike | None = None) -> Verified:
        """Check everything again, trusting no index. Raises IntegrityError, naming the first bad entry.

        Timestamps are checked against the root certificates in the file `trust`.
        """
        from ..study.verify import summarize, verify

        saved, roots = checkpoint_in(against), roots_in(trust)
        verify(self.study)
        return self._current().read(lambda state: summarize(self.study, state, saved, roots))

    def audit(self, plan: str | None = None, *, pull: bool = True) -> Audit:
        """Without `pull`, a clone is audited as it was last fetched."""
        from ..views.audit import audit_study

        return audit_study(self._current() if pull else self.study, plan)

    def prove(self, reference: Reference, *, since: PathLike | None = None) -> Proof:
        """Prove that an entry is in the ledger, and that the ledger extends the checkpoint file `since`."""
        from ..study.verify import prove

        return prove(self._current(), reference, checkpoint_in(since), self.writer.current_signer)

    def watcher(self, on_finding: list[str] | None = None) -> Watcher:
        """`on_finding` is a command that gets each new finding as JSON on its standard input."""
        from ..watcher import Watcher

        return Watcher(self.writer, self.pull, self.mirror, self.listener.notice, on_finding)

    def x0(self) -> X0:
        """Audit the learning rules. A researcher's outcome is recorded, and lets engine plans start."""
        from ..running.checks import run_x0

        plans = self._current().read(lambda state: [state.matrix(plan).plan for plan in state.plans()])
        x0, payloads = run_x0([plan for plan in plans if plan.needs_checks])
        if self.may_write("researcher") and not self.charter().closed:
            x0.recorded = [self.writer.send(payload).body.index for payload in payloads]
        return x0

    @disk_errors()
    def replay(
        self,
        receipt: Reference,
        *,
        record: bool = True,
        device: str | None = None,
        confirm: Confirm = lambda _: False,
    ) -> Replayed:
        """Run a receipt's cell again. A command is another seat's code, and runs only if `confirm` agrees."""
        from ..running.replay import replay, require_auditor

        study = self._current()
        if record:
            require_auditor(self._signing())
        replayed = replay(study, receipt, device, confirm, self.listener)
        if record:
            replayed.recorded = self.writer.send(replayed.replay).body.index
        return replayed

    def replay_sample(
        self,
        count: int,
        plan: str | None = None,
        *,
        record: bool = True,
        device: str | None = None,
        confirm: Confirm = lambda _: False,
    ) -> Sampled:
        """Draw so many receipts at random, and replay each. An unfinished sample is taken up first."""
        from ..running import sampling

        study = self._current()
        drawn = (
            sampling.draw(self._signing(), count, plan)
            if record
            else sampling.draw_unrecorded(study, count, plan)
        )
        return sampling.replay_each(
            drawn, lambda receipt: self.replay(receipt, record=record, device=device, confirm=confirm)
        )

    @disk_errors()
    def detach_replay(
        self,
        receipt: Reference | None = None,
        *,
        sample: int | None = None,
        plan: str | None = None,
        device: str | None = None,
        confirm: Confirm = lambda _: False,
    ) -> Runner:
        """Start `replay` or `replay_sample` in a process that outlives this one. It asks `confirm` now."""
        from ..running.sampling import detach

        self._current()
        return detach(self._signing(), receipt, sample, plan, device, confirm)
