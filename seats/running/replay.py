"""Runs a receipt's cell again, and says whether it agrees."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...charter.entries.payloads import Charter, Receipt, Replay, Signed
from ...charter.plans.goals import is_timed
from ...charter.plans.matrix import Matrix
from ...charter.results import results
from ...charter.results.replays import ReplayedNumber, Replays
from ...engine.command.arguments import shown
from ...engine.job import COMMAND_FIELDS, Job, Result
from ...ledger.errors import InputError, Refused, SeatError
from ..study.artifacts import file_digest
from ..study.snapshot import Snapshot
from ..study.study import Study
from ..writing.writer import Writer
from .guest import Guest
from .jobs import Jobs, run_to_end, wait_for_slot
from .listener import Listener
from .phases import Phases, Step, phase_order

# Shown the commands of another seat's plan, and says whether to run them.
Confirm = Callable[[str], bool]


class Declined(InputError):
    """The user did not agree to run another seat's code."""


class Replayed(msgspec.Struct):
    receipt: int
    run: str
    agrees: bool
    # Whether exact agreement was asked, and not only the plan's tolerance.
    exact: bool
    # Whether it ran on other code than the receipt did.
    other_code: bool
    disagreements: list[str]
    replay: Replay
    # Whether exact agreement was waived, because the receipt's run had gone on from a checkpoint.
    resumed: bool = False
    # The entry that records it.
    recorded: int | None = None
    # These were compared.
    numbers: list[ReplayedNumber] = []
    # Its metric is the time that the command took, which is not compared.
    timed: bool = False


def require_auditor(writer: Writer) -> None:
    try:
        writer.study.read(lambda state: writer.require(state, "auditor"))
    except Refused as refusal:
        raise Refused(refusal.rule, f"{refusal.reason}. To replay without signing, add --no-record") from None


def prepare(
    study: Study,
    reference: str | int,
    confirm: Confirm,
    listener: Listener | None = None,
    guest: Guest | None = None,
) -> tuple[Signed[Receipt], Matrix, Jobs]:
    """Refuses all that can be known before the cell starts."""
    signed, matrix = study.read(lambda state: _find(state, reference))
    receipt = signed.payload
    if receipt.status not in matrix.plan.replayable_statuses:
        raise InputError(f"receipt #{signed.index} says {receipt.status}, which running it again cannot test")
    jobs = Jobs(study, matrix, any_engine=True, listener=listener, guest=guest)
    if matrix.plan.command and not confirm("\n".join(commands_of(matrix, receipt))):
        raise Declined("not replayed: it would run the plan's code; read the command, then pass --yes")
    return signed, matrix, jobs


def replay(
    study: Study,
    reference: str | int,
    device: str | None,
    confirm: Confirm,
    listener: Listener,
    guest: Guest | None = None,
) -> Replayed:
    signed, matrix, jobs = prepare(study, reference, confirm, listener, guest)
    receipt, label = signed.payload, matrix.label(signed.payload.run)
    first, cell = receipt.evidence, matrix.cell(receipt.run.cell)
    # The same kind of device, where any machine has one, so that agreement can be exact.
    device = device or ("cpu" if first.device and first.device.kind == "cpu" else None)
    # The charter's list of devices binds results, not the checking of them.
    with (
        jobs.executor("local", Charter(), device, 1, cell.match) as executor,
        jobs.scratch() as folder,
    ):
        slot = wait_for_slot(executor, listener, cell.gpus)
        job = replace(
            jobs.job(receipt.run, slot, Path(folder), None),
            threads=min(first.threads or slot.threads, 256),
            library_threads=jobs.library_threads_of(signed),
        )
        if guest:
            job = replace(job, origin=guest.origin, origin_file=guest.origin_file)
        if receipt.status == "timeout":
            job = replace(job, stop_after=first.steps)
        listener.started(slot.number, label)
        phases = Phases(matrix, receipt.run, job)
        step: Step = job
        while isinstance(step, Job):
            step = phases.after(run_to_end(executor, slot, step, listener))
        if not isinstance(step, Result):
            why = f"{step.cause}\n{step.local_detail}".strip()
            raise SeatError(f"the replay did not finish, so it shows nothing either way: {why}")
        environment = file_digest(Path(step.files["environment"]))
        if guest and guest.weights_to and "weights" in step.files:
            shutil.move(step.files["weights"], guest.weights_to)
        listener.ended(slot.number, label, step.status, settled=True)
    again = Replay(
        receipt=signed.id,
        status=step.status,
        metrics=step.metrics,
        test=phases.test_metrics,
        items=step.items,
        evidence=jobs.shortened(step.evidence),
        environment=environment,
        agrees=False,
    )
    cell, replays = (
        matrix.cell(receipt.run.cell),
        Replays(study.read(lambda state: results(state, receipt.run.plan))),
    )
    found = replays.compare(receipt, again, other_origin=job.origin != matrix.origin(cell))
    agrees = not found.faults
    return Replayed(
        signed.index,
        label,
        agrees,
        found.exact,
        found.other_code,
        found.faults,
        replace(again, agrees=agrees),
        found.resumed,
        numbers=found.numbers,
        timed=is_timed(matrix.plan, cell.metric.name),
    )


def _find(state: Snapshot, reference: str | int) -> tuple[Signed[Receipt], Matrix]:
    index = state.find(reference)
    if not isinstance(receipt := state.admitted(index), Receipt):
        raise InputError(f"entry #{index} is not an admitted receipt")
    return state.signed(index, Receipt), state.matrix_for(receipt.run)


def commands_of(matrix: Matrix, receipt: Receipt) -> list[str]:
    """The first line names the commit."""
    run, plan = receipt.run, matrix.plan
    values = matrix.placeholders(run)
    commands = (
        getattr(plan, COMMAND_FIELDS[phase])
        for phase in phase_order(plan, tests=matrix.stage(run.stage).test)
    )
    source = matrix.pins.source_of(matrix.cell(run.cell).axes)
    commit = source.commit if source else ""
    if matrix.files(run):
        commit += f", with the changes that `seat show '#{run.cell[0]}'` prints"
    lines = filter(None, [plan.build, *(shown(plan, command, values) for command in commands)])
    return [f"at commit {commit}:", *map(shlex.join, lines)]
