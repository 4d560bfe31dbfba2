"""Puts a search's code into git: one candidate in the working tree, or every promotion on a branch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from textwrap import fill, shorten

import msgspec

from ...charter.audit.problem import count
from ...charter.entries.payloads import Candidate
from ...charter.entries.values import Values, describe
from ...charter.search.changes import Changes, is_editable, listing
from ...charter.search.records import START, candidate_name
from ...charter.search.standings import trial_score
from ...engine.command.code.branch import write_branch
from ...engine.command.code.candidate import CommitNote, commit_changes, commit_named, require_committed
from ...ledger.errors import InputError
from ..inputs.candidate import settings_of, working_tree
from ..inputs.parent import History, Trail, entry_id, trail_at
from ..study.candidate_code import changes_of
from ..study.snapshot import Reference, Snapshot
from ..study.study import Study
from ..views.search import search_status
from .proposing import candidate_named

_WIDTH = 72


class CheckedOut(msgspec.Struct):
    # 0 for the start.
    candidate: int
    # None if it was checked out already. Of a branch, its last commit.
    commit: str | None
    # Those that differ from the registered ones. A proposal that is built on it has them too.
    settings: Values
    # Of a branch: its name, and the candidates that are its commits.
    branch: str | None = None
    promotions: list[int] = []


def _chosen(state: Snapshot, plan: str, candidate: Reference | None) -> int:
    return state.race(plan).champion if candidate is None else candidate_named(state, plan, candidate)


def check_out(study: Study, plan: str, candidate: Reference | None, folder: Path, seat: str) -> CheckedOut:
    matrix = study.read(lambda state: state.search(plan))
    root, source = working_tree(matrix, folder)
    editable, trail = (
        partial(is_editable, matrix.plan, source),
        trail_at(matrix, root, commit_named(root, "HEAD")),
    )
    require_committed(root, editable, "commit or stash them first")
    placed, changes, note = study.read(lambda state: to_check_out(study, state, plan, candidate, trail, seat))
    placed.commit = commit_changes(root, source, changes, editable, note) if note else None
    return placed


def to_check_out(
    study: Study, state: Snapshot, plan: str, candidate: Reference | None, trail: Trail, seat: str
) -> tuple[CheckedOut, Changes, CommitNote | None]:
    """Give what to commit on the head of `trail`. There is no note if no commit is needed."""
    index, history = _chosen(state, plan, candidate), History(state, plan, trail)
    placed, changes = CheckedOut(index, None, settings_of(state, index)), changes_of(study, state, index)
    # Even where no file changes, a commit is needed to record what the next idea is built on.
    is_recorded = history.checked_out == index == history.parent(seat)
    if is_recorded and trail.files_at(trail.ancestors[0].commit) == listing(changes):
        return placed, changes, None
    idea = f"\n\n{state.signed(index, Candidate).payload.idea}" if index != START else ""
    message = f"Take {candidate_name(index)} of search {plan}{idea}"
    return placed, changes, CommitNote(entry_id(state, plan, index), message, seat or "seat")


def make_branch(study: Study, plan: str, candidate: Reference | None, folder: Path, name: str) -> CheckedOut:
    """It ends at the champion, or at an earlier one. Every seat makes the same commits."""
    matrix = study.read(lambda state: state.search(plan))
    root, source = working_tree(matrix, folder)

    def prepare(state: Snapshot) -> tuple[CheckedOut, list[tuple[Changes, CommitNote]]]:
        index, champions = _chosen(state, plan, candidate), state.race(plan).champions
        if index not in champions:
            raise InputError(f"a branch holds promotions, and #{index} is not among them; leave out --branch")
        promotions, steps = champions[1 : champions.index(index) + 1], []
        for former, promoted in zip(champions, promotions, strict=False):
            entry = state.signed(promoted, Candidate)
            message = "\n\n".join(_paragraphs(state, plan, former, promoted))
            note = CommitNote(entry.id, message, entry.seat, f"{entry.time[:19]}Z")
            steps.append((changes_of(study, state, promoted), note))
        return CheckedOut(index, None, settings_of(state, index), name, promotions), steps

    placed, steps = study.read(prepare)
    placed.commit = write_branch(root, source, name, steps, partial(is_editable, matrix.plan, source))
    return placed


def _paragraphs(state: Snapshot, plan: str, former: int, index: int) -> Iterator[str]:
    """The message of one promotion: its idea, and its effect."""
    matrix, race, record = state.search(plan), state.race(plan), state.candidate(plan, index)
    said, metric = state.signed(index, Candidate).payload, matrix.plan.metric.name
    subject = shorten(said.idea, _WIDTH, placeholder="…")
    yield subject if subject != "…" else said.idea[:_WIDTH]
    if subject != said.idea:
        yield said.idea
    score = trial_score(matrix, record)
    scored = (
        "" if score is None else f" scored {metric} {score:.5g} over {count(len(record.trials), 'run')}, and"
    )
    yield fill(
        f"Candidate #{index} of search {plan}{scored} led {candidate_name(record.against)} by "
        f"{record.lead or 0:.3g}. It was promoted for that lead, so luck may be part of it.",
        _WIDTH,
    )
    if record.parent != former:
        yield fill(
            f"It was built on {candidate_name(record.parent)}, so this commit may also undo "
            f"{candidate_name(former)}.",
            _WIDTH,
        )
    if said.settings:
        yield f"Settings, which are in no file: {describe(said.settings)}"
    if record.disqualified is not None:
        yield f"It was disqualified by ruling #{record.disqualified}, so its scores do not count."
    elif index == race.champion and race.ended is not None and (gain := search_status(state, plan).confirmed):
        yield fill(f"Against the start, on new seeds: {gain.in_words()}.", _WIDTH)
