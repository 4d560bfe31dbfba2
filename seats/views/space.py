"""Which settings of a search's `space` have not been tried on the champion's code."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...charter.admission.searches import repeated
from ...charter.entries.payloads import Candidate
from ...charter.entries.values import Value, Values, describe, identity
from ...charter.plans.plan import Range
from ...charter.search.records import START
from ...charter.state.state import State

USED_UP = "every setting in `search.space` has been tried"


def champion_of(state: State, plan: str) -> Candidate:
    index = state.race(plan).champion
    start = Candidate(plan=plan, idea="the start", parent=START)
    return start if index == START else state.signed(index, Candidate).payload


def if_untried(state: State, plan: str, chosen: Values) -> Candidate | None:
    """The champion with these settings, unless that has been proposed."""
    base, registered = champion_of(state, plan), state.search(plan).plan.settings
    own = {
        name: value
        for name, value in (base.settings | chosen).items()
        if identity(value) != identity(registered[name])
    }
    champion = state.race(plan).champion
    said = replace(base, idea=describe(chosen)[:500], parent=champion, settings=own, sampled=True)
    return said if (own or said.files) and repeated(state, said) is None else None


def _size(options: Range | list[Value]) -> float:
    if isinstance(options, list):
        return len(options)
    return options.high - options.low + 1 if options.is_whole else math.inf


def _values(options: Range | list[Value]) -> Sequence[Value]:
    """A range of real numbers is given by its ends."""
    if isinstance(options, list):
        return options
    return range(int(options.low), int(options.high) + 1) if options.is_whole else [options.low, options.high]


def _points(axes: list[tuple[str, Sequence[Value]]]) -> Iterator[Values]:
    # `itertools.product` would first list each range, however long.
    if not axes:
        yield {}
        return
    (name, values), *rest = axes
    yield from ({name: value} | point for value in values for point in _points(rest))


def first_untried(state: State, plan: str) -> Candidate | None:
    axes = [(name, _values(options)) for name, options in state.search(plan).search.space.items()]
    return next(filter(None, (if_untried(state, plan, point) for point in _points(axes))), None)


def is_used_up(state: State, plan: str) -> bool:
    space = state.search(plan).search.space
    # Most spaces are larger than the number of candidates, and need no look at them.
    most = state.race(plan).proposed + 1
    is_small = math.prod(min(_size(options), most + 1) for options in space.values()) <= most
    return bool(space) and is_small and first_untried(state, plan) is None
