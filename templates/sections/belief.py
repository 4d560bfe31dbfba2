"""Whether a plan's results can be believed, with each disclosure in plain words."""

from collections.abc import Iterator, Sequence

from ...charter.audit import CHECKS, Problem
from ...charter.audit.problem import count
from ...charter.results import Results
from ...charter.results.overview import PlanReport
from ..analysis.cells import grouped
from ..analysis.edges import grid_edges
from ..model import Code, Inline, Mark, Span, joined
from . import links
from .phrases import marked, moment, sentence
from .receipts import replays_line
from .review import verdict_line

_MAX_MESSAGES = 2
_MAX_CHARACTERS = 400


def belief(report: PlanReport) -> Inline:
    return [
        Mark("Can it be believed?"),
        " ",
        *verdict_line(report.verdict),
        " See ",
        links.audit("the audit"),
        ".",
    ]


def disclosures(report: PlanReport, caveats: Sequence[str]) -> list[Inline]:
    """The audit's problems, worst first; the predictions' `caveats`; and what has been checked."""
    results = report.results
    plan, by_check = (
        results.matrix.plan,
        grouped(report.problems, lambda problem: (problem.level, problem.check)),
    )
    said: list[Inline] = [*(_problems(plan.name, own) for own in by_check.values()), *map(sentence, caveats)]
    if plan.mode == "reported":
        by_hand = ". Its cells ran elsewhere and were reported by hand, with no claim and no pinned source."
        said.append(["This plan's results are ", marked("unattested"), by_hand])
    return [*said, *_edges(results), *_record(results)]


def _problems(plan: str, alike: list[Problem]) -> Inline:
    first = alike[0]
    messages = [
        problem.message
        if len(problem.message) <= _MAX_CHARACTERS
        else f"{problem.message[:_MAX_CHARACTERS]}…"
        for problem in alike[:_MAX_MESSAGES]
    ]
    if more := len(alike) - len(messages):
        messages.append(f"and {more:,} more")
    meaning = CHECKS[first.check].meaning
    return [
        meaning if first.level == "noted" else Mark(meaning, first.level),
        f": {sentence('; '.join(messages))} (",
        links.details(plan, first.check, "problems"),
        ")",
    ]


def _edges(results: Results) -> Iterator[Inline]:
    if edges := grid_edges(results):
        yield [
            "A better setting may lie outside the grid that was tried: ",
            links.details(results.record.key, count(len(edges), "selected value")),
            f" {'lies' if len(edges) == 1 else 'lie'} at its edge.",
        ]


def _record(results: Results) -> Iterator[Inline]:
    plan, later = results.matrix.plan, len(results.revisions) - 1
    revised = f", and revised {'once' if later == 1 else count(later, 'time')}" if later else ""
    departures = len(plan.deviations) + len(results.matrix.pins.deviations)
    counts = {"limit": len(plan.limits), "deviation": departures}
    stated = [links.section(plan.name, count(n, what), f"{what}s") for what, n in counts.items() if n]
    states: list[Span] = [" It states ", *joined(stated, " and "), "."]
    yield [
        "The plan was ",
        links.details(plan.name, "registered", "registration"),
        f" on {moment(results.revisions[0].time)} by its author's own clock{revised}.",
        *(states if stated else []),
    ]
    if stamp := results.timestamp():
        yield [
            f"As it now stands, it was registered no later than {moment(stamp.time.isoformat())}, says the "
            f"timestamp authority “{stamp.authority[:200]}”. Anyone can take that name, so check it with ",
            Code("seat verify --trust"),
            ". It does not show that nothing was tried off the record before.",
        ]
    if plan.mode != "reported":
        yield replays_line(results)
