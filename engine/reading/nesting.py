"""Finds which counter is the outer loop. Names do not say, since an iteration may hold many episodes."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from .pieces import Piece, Steps
from .spool import Spool
from .steps import ORDINAL, TRACKERS_OWN


def nested(attempts: list[list[Piece]], spool: Spool) -> list[list[Piece]]:
    """The same pieces, with the counter that goes back least often first. All must have the same counters."""
    counters = attempts[0][0].steps.counters
    if len(counters) < 2:
        return attempts
    falls = {name: sum(_falls(own, at) for own in attempts) for at, name in enumerate(counters)}
    # After a stop, one counter may go on while another begins again.
    order = sorted(
        (name for name in counters if name not in (TRACKERS_OWN, ORDINAL)),
        key=lambda name: (falls[name], bool(falls[name]) or not _goes_on(attempts, counters.index(name))),
    )
    # A tracker numbers its rows whatever they hold, and would hide that the script has begun another fold.
    order += [TRACKERS_OWN] * (TRACKERS_OWN in counters and not (order and falls[order[0]]))
    order += [ORDINAL] * (ORDINAL in counters)
    if tuple(order) == counters:
        return attempts
    return [[_reordered(piece, order, spool) for piece in own] for own in attempts]


def _reordered(piece: Piece, order: Sequence[str], spool: Spool) -> Piece:
    counts = piece.steps.by_counter()
    return piece._replace(steps=Steps.of({name: counts[name] for name in order}, spool))


def _falls(pieces: list[Piece], column: int) -> int:
    """How often a counter goes back within a file."""
    total = sum(piece.steps.falls[column] for piece in pieces if piece.steps.falls)
    for _, own in groupby(pieces, lambda piece: piece.origin.writer):
        total += sum(before.steps.last[column] > after.steps.first[column] for before, after in pairwise(own))
    return total


def _goes_on(attempts: list[list[Piece]], column: int) -> bool:
    """Whether each attempt begins a counter beyond the middle of the one before it."""
    return all(
        2 * later[0].steps.first[column] > earlier[0].steps.first[column] + earlier[-1].steps.last[column]
        for earlier, later in pairwise(attempts)
    )
