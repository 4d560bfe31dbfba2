"""After a revision that corrects only how numbers are read, each run takes up the output that it has.

Such a revision restarts its stages, so the new `read` is applied to every run and not to a choice of them.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.payloads import Receipt, Run
from ...charter.plans.affects import CODE, PINS, READING, SCORING, TRAINING
from ...charter.plans.diff import Diff
from ...charter.plans.matrix import Matrix
from ...charter.state.records import RunRecord
from ...charter.state.state import State
from ...engine.job import CommandJob, Job
from ...ledger.errors import Unavailable
from ..home.workspace import Workspace
from ..store.contents import of_receipt
from ..store.fetching import Fetcher
from ..study.artifacts import Artifacts, file_digest
from ..study.study import Study


def take_up(
    study: Study, seat: str, matrix: Matrix, run: Run, job: Job, notice: Callable[[str], None]
) -> None:
    """Fill a run's empty folder from the latest earlier revision whose output of that run is here."""
    if matrix.revision == 1 or not isinstance(job, CommandJob) or any(Path(job.folder).iterdir()):
        return
    from ...engine.command.output.kept import FILES, Kept, fill_folder

    artifacts = Artifacts(study.folder)
    for record, receipt in study.read(lambda state: list(_earlier(state, matrix, run))):
        workspace, claim = Workspace(study.own_folder, seat, record), record.attempts[-1].claim
        if workspace.is_in_use():
            continue
        if receipt:
            # `seat clean` may have left the weights to the store. They are of use only with the rest.
            stored = of_receipt(matrix.plan, receipt.artifacts)
            if all(kept in stored or artifacts.find(kept.digest) for kept in receipt.artifacts.values()):
                try:
                    for kept in stored:
                        Fetcher(study).file(kept.digest, "its earlier output", kept.size)
                except Unavailable as error:
                    notice(f"{matrix.label(run)} cannot be read again, so it runs again: {error}")
            found = ((role, it.digest, artifacts.find(it.digest)) for role, it in receipt.artifacts.items())
            files = {role: file for role, name, file in found if file and file_digest(file) == name}
            claim = receipt.evidence.output_of or record.attempts[receipt.attempt - 1].claim
        else:
            files = {
                role: file for role, name in FILES.items() if (file := workspace.folder / name).is_file()
            }
            # That folder may itself have been filled from a still earlier one.
            if record.run.revision > 1 and (
                ending := Kept(replace(job, folder=str(workspace.folder))).ending()
            ):
                claim = ending.evidence.output_of or claim
        if fill_folder(job, files, claim):
            workspace.leave(finished=True)
            return


def _earlier(state: State, matrix: Matrix, run: Run) -> Iterator[tuple[RunRecord, Receipt | None]]:
    """The same run, in each span of revisions that a change of reading ended. The latest comes first."""
    plan = state.plan(run.plan)
    if state.run(plan, run).fresh_starts:
        return
    leg = matrix.leg_of(run).name
    since = plan.revisions[matrix.revision - 1].since[leg]
    while since > plan.drafts + 1 and leg in plan.revisions[since - 2].since:
        before, then = state.matrix(plan, since - 1), replace(run, revision=since - 1)
        # A restart that was asked for on other grounds is a restart.
        if not Diff(plan, before, state.matrix(plan, since)).names(READING, SCORING):
            return
        if not before.has_position(run.cell):
            return
        record = state.run(plan, then)
        used = (state.matrix(plan, attempt.revision) for attempt in record.attempts)
        trains_alike = not any(Diff(plan, old, matrix).names(CODE, TRAINING, PINS) for old in used)
        if record.attempts and not record.spent and trains_alike:
            yield record, state.signed(record.counted.receipt, Receipt).payload if record.counted else None
        # What came before a fresh start was set aside for good.
        if record.fresh_starts:
            return
        since = plan.revisions[since - 2].since[leg]
