"""A seat's turn in a search: it proposes a change, and learns what became of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ...charter.entries.values import Number
from ...charter.search.changes import Changes
from ...charter.search.matrix import RACE
from ...charter.search.noise import mean
from ...charter.search.records import START
from ...charter.state.selection import finite
from ..inputs.candidate import draft, read_code, working_tree
from ..inputs.prereg import check_engine_settings
from ..study.snapshot import Reference, Snapshot
from ..study.study import Study
from ..views.live import find_attempt, tail
from ..views.race_advice import race_advice
from ..views.search import CandidateView, candidate_view
from ..writing.candidates import sign_candidate
from ..writing.writer import Writer

if TYPE_CHECKING:
    from ..inputs.parent import Trail

# The output goes into an agent's context with every idea.
_OUTPUT_LINES, _OUTPUT_CHARACTERS = 20, 2000


class Proposed(CandidateView):
    # False if the same code and settings had been proposed before: this is then that candidate.
    is_new: bool = True
    # The end of its last run's output, if that is on this machine. The scorer prints last.
    output: str = ""
    # Why `output` holds only what training printed, or "".
    withheld: str = ""
    # Each number that its runs in the race gave, as their mean.
    numbers: dict[str, Number] = {}
    # What would keep a gain from being confirmed.
    advice: str = ""


def candidate_named(state: Snapshot, plan: str, reference: Reference) -> int:
    return state.candidate(plan, START if reference == "start" else state.find(reference)).index


def propose(
    writer: Writer,
    plan: str,
    idea: str,
    folder: Path,
    revision: str | None,
    settings: Mapping[str, object],
    parent: Reference | None,
) -> tuple[int, bool]:
    """Gives the candidate's entry, and whether it is new."""
    matrix = writer.study.read(lambda state: state.search(plan))
    changes, commit = read_code(matrix, folder, revision)
    trail = None
    if commit and parent is None:
        from ..inputs.parent import trail_at

        trail = trail_at(matrix, working_tree(matrix, folder)[0], commit)
    is_head = revision in (None, "HEAD")
    return sign_proposal(writer, plan, idea, changes, commit, trail, settings, parent, is_head=is_head)


def sign_proposal(
    writer: Writer,
    plan: str,
    idea: str,
    changes: Changes,
    commit: str,
    trail: "Trail | None",
    settings: Mapping[str, object],
    parent: Reference | None,
    *,
    is_head: bool = True,
) -> tuple[int, bool]:
    """This is the half of `propose` that opens no repository."""
    study = writer.study
    matrix = study.read(lambda state: state.search(plan))

    def built_on(state: Snapshot) -> int:
        if parent is not None:
            return candidate_named(state, plan, parent)
        if trail is None:
            return state.race(plan).champion
        from ..inputs.parent import History

        history = History(state, plan, trail)
        found = history.parent(writer.name)
        if is_head:
            history.require_certain(found)
        return found

    said = study.read(lambda state: draft(state, plan, idea, built_on(state), changes, settings))
    if matrix.plan.engine:
        check_engine_settings(study, matrix.prereg.plan, matrix.pins, said.settings)
    entry, is_new = sign_candidate(writer, msgspec.structs.replace(said, commit=commit), changes)
    return entry.body.index, is_new


def proposed(study: Study, state: Snapshot, index: int, is_new: bool) -> Proposed:
    view = candidate_view(study, state, index)
    found = Proposed(**msgspec.structs.asdict(view), is_new=is_new, advice=race_advice(state, view.plan))
    ended = [run for run in view.runs if run.receipt and run.stage == RACE]
    for name in dict.fromkeys(name for run in ended for name in run.metrics):
        values = [run.metrics[name] for run in ended if name in run.metrics]
        found.numbers[name] = values[-1] if None in map(finite, values) else mean(values)
    if ended and (receipt := ended[-1].receipt):
        last = tail(study, state, find_attempt(state, receipt), lines=_OUTPUT_LINES)
        found.output, found.withheld = (last.output or "")[-_OUTPUT_CHARACTERS:], last.withheld
    return found
