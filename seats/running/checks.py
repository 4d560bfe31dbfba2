"""Checks that come before an engine plan's cells: X0 of the learning rules, and of each accelerator.

They test mechanics, and never fill a cell.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from ...charter.admission.gates import device_checks
from ...charter.entries.payloads import Check
from ...charter.plans.plan import Plan
from ...engine.builtin.extra import require_engine
from ...engine.builtin.measured import Measured
from ...engine.events import Advanced, Event, Finished
from ...engine.executors import Executor, Slot
from ...engine.host.devices import label
from ...ledger.errors import Refused, SeatError, Unavailable
from ..writing.writer import Writer
from .jobs import Jobs
from .listener import Listener

FAILURES_LISTED = 40


class X0(msgspec.Struct):
    passed: bool
    checks: list[Measured]
    # The entries that record it.
    recorded: list[int] = []


def run_x0(plans: list[Plan]) -> tuple[X0, list[Check]]:
    """Checks every built-in rule and those that the plans add. Gives a payload for each distinct source."""
    require_engine("checking the learning rules")
    import torch

    from ...adapters.catalog import RULES
    from ...engine.builtin import pins
    from ...engine.x0 import run_checks

    used = (str(rule) for plan in plans for rule in pins.options(plan, "rule"))
    # Its networks are tiny, and on a busy machine a second thread only waits for the first.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        checks = run_checks(rules=list(dict.fromkeys([*RULES, *used])))
    finally:
        torch.set_num_threads(threads)
    failures = [f"{it.family} {it.rule}: {it.name}" for it in checks if not it.passed]
    sources = dict.fromkeys([pins.source(plan).digest for plan in plans] or [pins.source().digest])
    return X0(not failures, checks), [
        Check(
            name="x0",
            source=source,
            passed=not failures,
            checked=len(checks),
            failures=failures[:FAILURES_LISTED],
        )
        for source in sources
    ]


class DeviceChecker:
    """Compares each accelerator with the CPU before this seat's first cell of a revision there.

    A check is a job in the device's own slot, so it runs where cells will, and holds up no other slot.
    """

    def __init__(self, writer: Writer, jobs: Jobs, executor: Executor, listener: Listener) -> None:
        self._writer, self._jobs, self._executor, self._listener = writer, jobs, executor, listener
        # By the number of the slot.
        self.running: dict[int, TemporaryDirectory[str]] = {}

    def start_if_due(self, slot: Slot) -> bool:
        matrix, seat = self._jobs.matrix, self._writer.name
        if not matrix.plan.needs_checks or slot.device.kind == "cpu":
            return False
        made = self._writer.study.read(
            lambda state: device_checks(state, matrix.plan.name, seat, slot.device, matrix.revision)
        )
        if made and made[-1].passed:
            return False
        self._listener.notice(f"checking {label(slot.device)} against the CPU, once for this plan")
        self.running[slot.number] = scratch = self._jobs.scratch()
        stage, cells = matrix.plan.stages[0], list(matrix.cells())
        job = self._jobs.job(matrix.run(stage, cells[0], 0, 0), slot, Path(scratch.name), None)
        values = [cell.values(point) for cell in cells for point in range(cell.points)]
        self._executor.start(slot, msgspec.structs.replace(job, phase="device", cells=values))
        return True

    def note(self, slot: Slot, event: Event) -> SeatError | None:
        """Records a check that has ended. Returns why the device cannot be used, if it cannot."""
        if isinstance(event, Advanced):
            return None
        self._executor.release(slot)
        self.running.pop(slot.number).cleanup()
        device, matrix = label(slot.device), self._jobs.matrix
        if not isinstance(event, Finished):
            # An accident says nothing of the device's arithmetic, so nothing is recorded.
            if event.local_detail:
                self._listener.notice(event.local_detail)
            return Unavailable(f"{device} could not be checked against the CPU: {event.cause}")
        assert matrix.pins.source
        check = Check(
            name="device",
            source=matrix.pins.source.digest,
            plan=matrix.plan.name,
            revision=matrix.revision,
            device=slot.device,
            passed=event.result.status == "completed",
            checked=int(event.result.metrics["checked"]),
            failures=event.result.detail.splitlines()[:FAILURES_LISTED],
        )
        try:
            self._writer.compose(lambda _: check)
        except (Refused, Unavailable) as error:
            return error
        if check.passed:
            return None
        return Refused(
            "sound-device",
            f"{device} differs from the CPU, so no cell was run there ({'; '.join(check.failures[:3])}); "
            "try another release of torch, or name another device with --device",
        )

    def close(self) -> None:
        """Once the executor has stopped its jobs."""
        while self.running:
            self.running.popitem()[1].cleanup()
