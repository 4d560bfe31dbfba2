"""Whether a search, or a candidate's settings, make sense. Each message names the field and the fix."""

import math

from .. import InputError
from ..entries.rules import HOW_TO_UPGRADE, RaceRules
from ..entries.values import Number, Value, Values, identity, nearest, spell
from ..plans.plan import CANDIDATE_SECONDS, NO_COMMAND, Plan, Range, Search
from ..state.selection import finite

_NOT_IN_A_SEARCH = (
    "axes",
    "stages",
    "grid",
    "overrides",
    "exclude",
    "families",
    "method",
    "baseline",
    "predictions",
    "targets",
    "apart",
    "ladders",
    "restarts",
    "timeout_multiple",
)
# In an engine plan: what is pinned, and what decides how a run is scored.
_PINNED = ("data", "network", "rule", "holdout", "split_seed", "validation_size")
_COSTS_OF_COMMAND = ("wall_seconds", "cpu_seconds", "peak_allocated_bytes")


def check_search(plan: Plan, search: Search, race: RaceRules) -> None:
    if given := [name for name in _NOT_IN_A_SEARCH if getattr(plan, name) not in (None, False, [], {})]:
        raise InputError(f"{given[0]}: a search has none, since its race decides what runs; remove it")
    if plan.items and not race.nearby:
        raise InputError(f"items: a search can have them once {HOW_TO_UPGRADE}")
    if plan.mode == "reported":
        raise InputError("command: a search runs its own candidates, so it needs this or `engine = true`")
    if search.editable and plan.engine:
        raise InputError("search.editable: needs a `command`, since the engine runs only its own code")
    if plan.is_self_scored and not race.nearby:
        raise InputError(f"score_command: candidates can score themselves once {HOW_TO_UPGRADE}")
    if search.calls and not (search.editable and plan.score_command):
        raise InputError("search.calls: needs `search.editable`, and the `score_command` that imports them")
    limited = [name for name in (*search.at_most, *search.at_least) if name in _COSTS_OF_COMMAND]
    if limited and plan.command == NO_COMMAND and race.nearby:
        raise InputError(
            f"search: {limited[0]} is a cost of `command`, and there is none; limit {CANDIDATE_SECONDS}, or "
            "a number that the scorer gives"
        )
    if not (search.editable or plan.settings):
        raise InputError("search: nothing could change; list files in `editable`, or give [settings]")
    for pattern in search.editable:
        if pattern.startswith(("/", "~")) or "\\" in pattern:
            raise InputError(f"search.editable: write {pattern!r} with / and from where commands start")
    if search.runs <= race.first_runs:
        raise InputError(f"search.runs: the start takes the first {race.first_runs}, so give more than that")
    for name, limit in (*search.at_most.items(), *search.at_least.items()):
        if finite(limit) is None:
            raise InputError(f"search: the limit on {name} is not a finite number")
    for name, options in search.space.items():
        if name not in plan.settings:
            raise InputError(f"search.space.{name}: give its starting value in [settings]")
        if isinstance(options, Range):
            _check_range(name, options)
        elif len(set(map(identity, options))) < len(options):
            raise InputError(f"search.space.{name}: a value is listed twice; list it once")
        _check_free(plan, name)


def _check_range(name: str, bounds: Range) -> None:
    low, high = finite(bounds.low), finite(bounds.high)
    if low is None or high is None or not (low < high and math.isfinite(high - low)):
        raise InputError(f"search.space.{name}: `low` and `high` are finite numbers, with `low` the smaller")
    if bounds.log and low <= 0:
        raise InputError(f"search.space.{name}: with `log = true`, `low` must be above 0")


def _check_free(plan: Plan, name: str) -> None:
    if plan.engine and name in _PINNED:
        raise InputError(f"{name} is fixed for the whole search, so no candidate can change it")


def check_settings(plan: Plan, search: Search, settings: Values) -> None:
    """Checks the settings that a candidate gives in place of the registered ones."""
    for name, value in settings.items():
        if name not in plan.settings:
            raise InputError(f"plan {plan.name} has no setting {name!r}; {nearest(name, plan.settings)}")
        _check_free(plan, name)
        if name in search.space:
            if not is_within(search.space[name], value):
                raise InputError(
                    f"{name} = {spell(value)} is outside `search.space`: {in_words(search.space[name])}"
                )
        elif any(f"{{{name}{end}" in word for word in plan.score_command + plan.test_command for end in "}."):
            raise InputError(f"the scorer or the test is told {name}, so it stays as it was registered")
        elif _kind(value) != _kind(plan.settings[name]):
            raise InputError(f"{name} is {_kind(plan.settings[name])}, and {spell(value)} is not")


def is_within(options: Range | list[Value], value: Value) -> bool:
    if isinstance(options, list):
        return identity(value) in map(identity, options)
    if isinstance(value, bool) or not isinstance(value, Number) or not options.low <= value <= options.high:
        return False
    return isinstance(value, int) or not options.is_whole


def in_words(options: Range | list[Value]) -> str:
    if isinstance(options, list):
        return f"one of {', '.join(map(spell, options))}"
    return f"{'a whole number ' * options.is_whole}from {options.low} to {options.high}"


def _kind(value: Value) -> str:
    if isinstance(value, Number) and not isinstance(value, bool):
        return "a number" if finite(value) is not None else "no finite number"
    return {bool: "true or false", str: "text", list: "a list", dict: "a table"}[type(value)]


def broken_limit(search: Search, numbers: dict[str, Number]) -> str:
    """The first constraint that a run's numbers do not meet, in words; "" if they meet all."""
    for limits, sign, side in ((search.at_most, 1, "most"), (search.at_least, -1, "least")):
        for name, limit in limits.items():
            if (value := finite(numbers.get(name))) is None:
                return f"it gave no finite {name}"
            if sign * value > sign * limit:
                return f"{name} is {numbers[name]:,}, and must be at {side} {limit:,}"
    return ""
