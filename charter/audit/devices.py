"""What the devices may have done to a plan's results: wrong arithmetic, or time lost to other work."""

from collections.abc import Iterator

from ..admission.gates import device_checks
from ..results import Results
from ..results.contention import is_contended
from ..state.records import DeviceChecks
from ..state.state import State
from .problem import AuditCheck, Problem, count

UNCHECKED_DEVICE = AuditCheck(
    "unchecked-device", "qualified", "Nothing shows that the device computes what the CPU does"
)


def unchecked_devices(state: State, results: Results) -> Iterator[Problem]:
    """`seat run` checks an accelerator before it claims a cell there, so an unchecked run went round it."""
    unchecked = []
    for row in results.rows if results.matrix.plan.needs_checks else ():
        if row.receipt and (receipt := row.receipt.payload).attested and receipt.status != "failed":
            used = row.record.attempts[receipt.attempt - 1]
            if used.device.kind == "cpu" or not state.rules_at(used.claim).accelerators_are_checked:
                continue
            made = device_checks(state, results.record.key, used.seat, used.device, used.revision)
            if not any(check.passed and check.index < used.claim for check in made):
                unchecked.append(row.receipt.index)
    if unchecked:
        message = (
            f"{count(len(unchecked), 'run')} on an accelerator that had not been checked against the CPU"
        )
        yield UNCHECKED_DEVICE.problem(message, unchecked)


DEVICE_DIFFERED = AuditCheck(
    "device-differed", "qualified", "A device gave other numbers than the CPU", milder="noted"
)


def failed_device_checks(state: State, results: Results) -> Iterator[Problem]:
    """A check can be repeated until it passes, so a failure stays in view."""
    for record in state.view.scan(DeviceChecks, f"{results.record.key}/"):
        if failed := [check.index for check in record.checks if not check.passed]:
            device = record.device
            runs = sum(
                any(attempt.device == device for attempt in row.record.attempts) for row in results.rows
            )
            message = (
                f"{device.uuid or device.model} on {device.host} differed from the CPU in "
                f"{count(len(failed), 'check')}, and {count(runs, 'run')} of the plan used it"
            )
            yield DEVICE_DIFFERED.problem(message, failed, is_mild=not runs)


CPU_FOR_GPUS = AuditCheck(
    "cpu-for-gpus", "noted", "Runs that the plan gives several GPUs had none", is_in_methods=True
)


def cpu_for_gpus(state: State, results: Results) -> Iterator[Problem]:
    receipts = (row.receipt for row in results.rows if row.receipt and row.cell.gpus > 1)
    if on_cpu := [
        receipt.index
        for receipt in receipts
        if (device := receipt.payload.evidence.device) and device.kind == "cpu"
    ]:
        yield CPU_FOR_GPUS.problem(f"{count(len(on_cpu), 'run')} used the CPU", on_cpu)


CONTENDED_TIME = AuditCheck(
    "contended-time", "noted", "The machine was busy, so wall times do not compare the methods"
)
CONTENDED_TIMEOUT = AuditCheck(
    "contended-timeout", "qualified", "A busy machine may be why some runs timed out"
)


def contended_times(state: State, results: Results) -> Iterator[Problem]:
    """Predictions allow for time spent waiting. They cannot for a timeout: the run might have finished."""
    signed = [row.receipt for row in results.rows if row.receipt]
    if contended := [receipt for receipt in signed if is_contended(receipt.payload)]:
        message = (
            f"{len(contended):,} of {count(len(signed), 'run')} waited for a core, "
            "so their wall times overstate their cost"
        )
        yield CONTENDED_TIME.problem(message, [receipt.index for receipt in contended])
    if cut_short := [receipt.index for receipt in contended if receipt.payload.status == "timeout"]:
        message = f"{count(len(cut_short), 'run')} timed out after waiting for a core"
        yield CONTENDED_TIMEOUT.problem(message, cut_short)
