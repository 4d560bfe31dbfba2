"""Finds what a commit was built on: the candidate that `seat checkout` recorded in its history.

The record is in a commit, so it follows branches, clones and rebases. A champion whose very code has been
committed since then takes its place, as when a seat goes on from its own promotion with no checkout.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ...charter.entries.payloads import Candidate, Signed
from ...charter.entries.values import describe, identity
from ...charter.search.changes import is_editable, listing
from ...charter.search.matrix import SearchMatrix
from ...charter.search.records import START, candidate_name
from ...charter.state.state import State
from ...engine.command.code.ancestry import Ancestor, ancestors, head_moves
from ...engine.command.code.candidate import differences, read_changes
from ...ledger.errors import InputError
from ..study.snapshot import Snapshot
from .candidate import settings_of

# Of the commits since a checkout, so many of the latest are compared with the champions.
MOST_COMPARED = 30


def entry_id(state: State, plan: str, index: int) -> str:
    """What a checkout records. The start has no entry of its own, so the plan's first stands for it."""
    return state.entry(index or state.plan(plan).revisions[0].index).id


def latest_with_start_code(state: State, plan: str) -> int:
    """The parent where nothing was checked out. In a search of settings alone, it is the champion."""
    return next((entry.index for entry in _champions(state, plan) if not entry.payload.files), START)


def _champions(state: State, plan: str) -> Iterator[Signed[Candidate]]:
    return (
        state.signed(index, Candidate) for index in reversed(state.race(plan).champions) if index != START
    )


class Trail(NamedTuple):
    """What git says of a commit's past. An agent's clone gives this without being opened."""

    ancestors: list[Ancestor]
    moves: list[Ancestor]
    # It gives a commit's editable files as a candidate would list them, or None if no candidate could.
    files_at: Callable[[str], dict[str, str] | None]


def trail_at(matrix: SearchMatrix, root: Path, commit: str) -> Trail:
    source, moves = matrix.pins.source, head_moves(root)
    assert source

    def files_at(other: str) -> dict[str, str] | None:
        changed = differences(root, source, other)
        with suppress(InputError):
            return listing(
                read_changes(root, [one for one in changed if is_editable(matrix.plan, source, one.path)])
            )
        return None

    return Trail(ancestors(root, source, commit, moves), moves, files_at)


class History:
    """A commit's history in one working tree, as far as it concerns one search."""

    def __init__(self, state: Snapshot, plan: str, trail: Trail) -> None:
        self._state, self._plan = state, plan
        found, self._moves, self._files_at = trail
        count = len([*takewhile(lambda ancestor: self._recorded(ancestor) is None, found)])
        # The commits from this one back to the checkout, and the candidate that was checked out, if any was.
        self._since = [ancestor.commit for ancestor in found[: count + 1]]
        self.checked_out = self._recorded(found[count]) if count < len(found) else None

    def _recorded(self, ancestor: Ancestor) -> int | None:
        """A record of another search or study is none."""
        if ancestor.entry:
            if entry_id(self._state, self._plan, START).startswith(ancestor.entry):
                return START
            with suppress(InputError):
                return self._state.candidate(self._plan, self._state.find(ancestor.entry)).index
        return None

    def parent(self, seat: str) -> int:
        state, taken = self._state, self.checked_out
        champions = list(_champions(state, self._plan))
        taken_files = state.signed(taken, Candidate).payload.files if taken else {}
        for commit in self._since[:MOST_COMPARED] if champions else []:
            if (files := self._files_at(commit)) == taken_files:
                break
            for champion in champions:
                if champion.payload.files == files:
                    return champion.index
        if taken is None:
            return latest_with_start_code(state, self._plan)
        # This seat may have had new settings promoted on the code that it checked out.
        own = (
            champion.index
            for champion in champions
            if (champion.seat, champion.payload.files) == (seat, taken_files)
            and champion.payload.commit in self._since
        )
        return next(own, taken)

    def require_certain(self, parent: int) -> None:
        """A reset may have undone HEAD's last checkout, or only squashed it. Ask, if the settings differ."""
        for move in self._moves:
            if (latest := self._recorded(move)) is not None:
                ours, theirs = settings_of(self._state, parent), settings_of(self._state, latest)
                if latest not in (self.checked_out, parent) and identity(ours) != identity(theirs):
                    names = [candidate_name(index) for index in (latest, parent)]
                    raise InputError(
                        f"{names[0]} was checked out last ({describe(theirs) or 'the registered settings'}), "
                        f"but HEAD's history now leads to {names[1]} "
                        f"({describe(ours) or 'the registered settings'}); say which this is built on, with "
                        f"--parent '{names[0]}' or --parent '{names[1]}'"
                    )
                return
            if move.move.startswith("checkout: moving"):
                return
