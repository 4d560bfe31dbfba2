"""A run that was trained and unsealed on one machine is tested on another, through the store.

Only the unsealed weights may meet the test split, and training again seldom gives the very same ones. So the
unseal also names a note of all that training found, and whoever claims the run next goes on from that.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...charter.entries.payloads import Artifact, Run
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan
from ...charter.state.records import RunRecord
from ...charter.state.state import State
from ...engine.job import ENVIRONMENT, WEIGHTS, Job, Result
from ...ledger.errors import Unavailable
from ..home.workspace import Workspace
from ..store import contents
from ..store.contents import Trained
from ..store.fetching import Fetcher
from ..study.artifacts import Artifacts, file_digest, link
from ..study.study import Study


def leave_note(plan: Plan, trained: Result, weights: Artifact, artifacts: Artifacts) -> list[Artifact]:
    """What is to go to the store. The note is last, so that whoever finds it finds the rest."""
    files = {
        role: weights if role == "weights" else artifacts.put(Path(path), mirrored=False)
        for role, path in trained.files.items()
        if contents.may_leave(plan, role)
    }
    note = msgspec.msgpack.encode(Trained(replace(trained, files={}, advice=""), files))
    return [*files.values(), artifacts.put_bytes(note, mirrored=False)]


def take_over(
    study: Study, seat: str, matrix: Matrix, run: Run, job: Job, notice: Callable[[str], None]
) -> None:
    """Give a claimed run what it had at its unseal, if that was elsewhere and the store has it."""

    def look(state: State) -> tuple[RunRecord, list[str]]:
        record = state.run(state.plan(run.plan), run)
        return record, contents.notes_of(state, record)

    if not matrix.stage(run.stage).test:
        return
    record, notes = study.read(look)
    workspace, fetcher, label = (
        Workspace(study.own_folder, seat, record),
        Fetcher(study, notice),
        matrix.label(run),
    )
    if not notes or ((own := workspace.kept()) and file_digest(Path(own.files["weights"])) == record.weights):
        return
    for digest in notes:
        try:
            fetcher.file(digest, f"the note of how {label} was trained")
            note = contents.read_note(Artifacts(study.folder), digest)
            if note and (weights := note.files.get("weights")) and weights.digest == record.weights:
                workspace.keep(_unpack(note, matrix.plan, job, fetcher, label))
                return
        except Unavailable as error:
            notice(str(error))
    notice(f"{label} is trained again, and can be tested only if that gives the weights that were unsealed")


def _unpack(note: Trained, plan: Plan, job: Job, fetcher: Fetcher, label: str) -> Result:
    names = {"weights": WEIGHTS, "environment": ENVIRONMENT, "curve": "curve.json"}
    if plan.command:
        from ...engine.command.output.kept import FILES

        names |= FILES
    files = {}
    for role, it in note.files.items():
        if role in names:
            if (source := fetcher.file(it.digest, f"the {role} of {label}", it.size)) is None:
                raise Unavailable(f"the {role} of {label}: not on this machine, and the study has no store")
            (target := Path(job.folder).resolve() / names[role]).unlink(missing_ok=True)
            if not (role == "weights" and link(source, target)):
                shutil.copyfile(source, target)
            files[role] = str(target)
    lacks = "training's output stayed where it ran" if plan.command and "train-step" not in files else ""
    return replace(note.result, files=files, detail="; ".join(filter(None, [note.result.detail, lacks])))
