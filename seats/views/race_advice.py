"""What would keep a search's gain from being confirmed, said while there is still time to mend it."""

from ...charter.entries.rules import HOW_TO_UPGRADE, LATEST
from ...charter.plans.plan import Plan
from ...charter.search.records import START
from ...charter.state.state import State
from ...charter.statistics.seeds import estimate

# Two runs of a score that moves in steps often agree by chance.
_TELLING_RUNS = 3
_NO_TEST = (
    "a gain on the items that pick the champion cannot be confirmed: "
    "that needs a `test_command` on other items, from before the first run"
)


def plan_advice(plan: Plan) -> str:
    return _NO_TEST * bool(plan.search and plan.items and plan.test_command in ([], plan.score_command))


def race_advice(state: State, name: str) -> str:
    """One sentence, or "" if nothing is amiss or the race has ended."""
    plan, race = state.search(name).plan, state.race(name)
    if race.ended is not None:
        return ""
    start, champion = (state.candidate(name, index) for index in (START, race.champion))
    if len({run.digest for run in start.answers.values()}) > 1:
        return (
            "the start's runs answered different items, so no candidate can be paired with it: "
            "register a search whose items do not depend on the seed, or that has no [items]"
        )
    is_flat = not any(len(own.merits) > 1 and estimate(own.merits).error for own in (start, champion))
    is_telling = len(start.merits) >= _TELLING_RUNS
    if is_flat and is_telling and not (plan.items and plan.items.fixed):
        if start.varies:
            return (
                "repeats differ only by rounding, so no gain could be confirmed: "
                "register a search whose scorer rounds the score, with `exact = true` under [metric]"
            )
        if not plan.metric.exact:
            first = f"{HOW_TO_UPGRADE}; then " * (state.rules.version < LATEST.version)
            return (
                f"all repeats agree, so no gain could be confirmed. If the seed plays no part, {first}add "
                f"`exact = true` under [metric] and run `seat revise {name} FILE --reason WHY`. "
                "Otherwise the script is ignoring {seed}"
            )
    if plan.metric.exact and start.varies:
        return "the score is declared exact, but the start's runs differ, so it is judged across seeds"
    return plan_advice(plan)
