"""A seat's turn in a search: take the champion's code, and propose a change to it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import msgspec

from ...charter.entries.payloads import Candidate
from ...charter.entries.values import Values
from ...charter.search.changes import is_editable
from ...charter.search.records import START, candidate_name
from ..inputs.candidate import draft, parent_of, read_code, working_tree
from ..inputs.prereg import check_engine_settings
from ..study.candidate_code import changes_of
from ..study.snapshot import Reference, Snapshot
from ..study.study import Study
from ..views.live import find_attempt, tail
from ..views.search import CandidateView, candidate_view
from ..writing.candidates import sign_candidate
from ..writing.writer import Writer

_OUTPUT_LINES = 20


class Proposed(CandidateView):
    # False if the same code and settings had been proposed before: this is then that candidate.
    is_new: bool = True
    # Of one that crashed, the end of its output, if that is on this machine.
    output: str = ""


class CheckedOut(msgspec.Struct):
    # 0 for the start.
    candidate: int
    # None if HEAD had its code already.
    commit: str | None
    # Those that differ from the registered ones. A proposal that is built on it has them too.
    settings: Values


def propose(
    writer: Writer, plan: str, idea: str, folder: Path, revision: str | None, settings: Mapping[str, object]
) -> tuple[int, bool]:
    """Gives the candidate's entry, and whether it is new."""
    study = writer.study
    matrix = study.read(lambda state: state.search(plan))
    changes, commit = read_code(matrix, folder, revision)
    said = study.read(
        lambda state: draft(state, plan, idea, parent_of(study, state, plan, changes), changes, settings)
    )
    if matrix.plan.engine:
        check_engine_settings(study, matrix.prereg.plan, matrix.pins, said.settings)
    entry, is_new = sign_candidate(writer, msgspec.structs.replace(said, commit=commit), changes)
    return entry.body.index, is_new


def proposed(study: Study, state: Snapshot, index: int, is_new: bool) -> Proposed:
    view = candidate_view(state, index)
    last = view.runs[-1].receipt if view.outcome == "crashed" and view.runs else None
    output = last and tail(study, state, find_attempt(state, last), lines=_OUTPUT_LINES).output
    return Proposed(**msgspec.structs.asdict(view), is_new=is_new, output=output or "")


def check_out(study: Study, plan: str, candidate: Reference | None, folder: Path, author: str) -> CheckedOut:
    from ...engine.command.code.candidate import commit_changes, require_committed

    def find(state: Snapshot) -> tuple[int, Candidate | None]:
        index = (
            state.race(plan).champion
            if candidate is None
            else START
            if candidate == "start"
            else state.find(candidate)
        )
        state.candidate(plan, index)
        return index, state.signed(index, Candidate).payload if index != START else None

    matrix = study.read(lambda state: state.search(plan))
    root, source = working_tree(matrix, folder)
    index, said = study.read(find)
    editable = partial(is_editable, matrix.plan, source)
    require_committed(root, editable, "commit or stash them first")
    changes = study.read(lambda state: changes_of(study, state, index))
    message = f"Take {candidate_name(index)} of search {plan}" + (f"\n\n{said.idea}" if said else "")
    commit = commit_changes(root, source, changes, editable, message.replace("\0", ""), author or "seat")
    return CheckedOut(index, commit, said.settings if said else {})
