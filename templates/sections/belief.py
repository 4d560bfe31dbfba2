"""Whether a plan's results can be believed, with each disclosure in plain words."""

from collections.abc import Iterator, Sequence

from ...charter.audit import Problem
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
_ANOTHER_TRY = "Each further try is another chance of a lucky result"
# What each check of the audit means for a reader. Its own message gives the facts.
MEANINGS = (
    {
        "abandoned-attempts": f"Some work was dropped. {_ANOTHER_TRY}",
        "accepted-deviation": "An auditor found a departure from the plan, and it was let stand",
        "after-results": "Whoever wrote this version of the plan could already have seen results",
        "altered-artifact": "A file that backs a result has been changed since it was signed",
        "blocked-runs": "Some runs kept crashing and have no result",
        "broken-limit": "The champion broke one of the search's limits",
        "changed-code": "The results do not all come from the same code",
        "contended-time": "The machine was busy, so wall times do not compare the methods",
        "contended-timeout": "A busy machine may be why some runs timed out",
        "corrected-read": "How numbers are read was mended before a second run had ended",
        "device-differed": "A device gave other numbers than the CPU",
        "differing-dependencies": "The runs did not all use the same software",
        "disqualified-champion": "The search's winner does not count",
        "duplicate": "Someone tried to record a second result for a run",
        "ended-early": "Some runs stopped reporting the metric earlier than the runs beside them",
        "failed-by-hand": "A person, and not the plan's rules, decided that some runs had failed",
        "former-selections": "Settings were selected more than once",
        "inadmissible": "The ledger holds an entry that its rules refuse",
        "item-means": "A score does not agree with the answers behind it",
        "item-sets": "The runs did not all answer the same questions",
        "last-of-several": "Some scores may not be the number that the plan means",
        "lease": "One seat took a run from another that was still working on it",
        "missing-artifact": "Some files that back the results are not published",
        "missing-metric": "A run did not report the number that it is judged by",
        "missing-replays": "Fewer results have been run again than the study's rules ask",
        "missing-runs": "The plan is not finished",
        "mixed-threads": "The runs did not all have the same number of threads, which changes their speed",
        "no-sandbox": "Nothing stopped the runs from reading other files on their machine",
        "no-sealed-data": "Nothing but the script itself kept the test data from training and tuning",
        "no-weights": "The test step had no trained weights to load, so it may have trained again",
        "open-finding": "An auditor has raised a doubt that nobody has ruled on",
        "race-setbacks": "Some of the search's runs were interrupted, which cannot bias its confirmation",
        "read-again": "How numbers are read was changed after some runs had ended",
        "recover": "Part of the ledger was lost",
        "reopened": "Work went on after the study had been declared over",
        "repeated-idea": "Some ideas were tried twice, which cannot bias the confirmation",
        "replay": "A result came out differently when it was run again",
        "replay-code": "A result was checked with other code than it came from",
        "replay-resumed": "A result that was interrupted could be checked only roughly",
        "retried-runs": f"Some runs were tried again. {_ANOTHER_TRY}",
        "reused-seed": "A seed of the final test had been used while exploring",
        "sealed-test": "The test data was not used as the plan allows",
        "shared-gpu": "Another program used the GPU during a run",
        "skipped-replays": "Some results were picked for a check and never checked",
        "spent-runs": "Some test results were struck out, and cannot be run again",
        "started-afresh": f"Someone chose to train some runs again from the start. {_ANOTHER_TRY}",
        "started-over": f"Some runs began again from the start. {_ANOTHER_TRY}",
        "stopped-by-hand": "Someone who could see a run's progress stopped it",
        "superseded-receipts": "A revision of the plan replaced earlier results",
        "test-repeats-validation": "The test scores may be validation scores",
        "time-budget": "A run did not keep to the plan's time limit",
        "unattested": "Nothing shows that these numbers came from the registered code",
        "unauthorized-device": "A run used a device that the study does not allow",
        "unchecked-device": "Nothing shows that the device computes what the CPU does",
        "uncompared-variables": "Nothing shows that all runs had the same environment variables",
        "uncontained": "One candidate could have tampered with another's runs",
        "unpinned-code": "Code that the plan did not register may have run",
        "unpinned-files": "The runs read files that could have changed unnoticed",
        "upheld-finding": "An auditor found a fault, and a ruling agreed",
        "voided-receipts": "Some results were struck out as faulty",
        "withdrawn": "The plan was given up, and takes no more runs",
    }
    | dict.fromkeys(
        (
            "dirty-source",
            "source-drift",
            "network-drift",
            "data-drift",
            "settings-drift",
            "origin-drift",
            "tree-drift",
            "scorer-drift",
        ),
        "What ran was not what the plan registered",
    )
    | dict.fromkeys(
        ("initial-weights", "budget", "example-count", "batch-order", "augmentation"),
        "Methods that are compared did not get the same start, data or budget",
    )
)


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
    plan, by_check = results.matrix.plan, grouped(report.problems, lambda it: (it.level, it.check))
    said: list[Inline] = [*(_problems(plan.name, own) for own in by_check.values()), *map(sentence, caveats)]
    if plan.mode == "reported":
        by_hand = ". Its cells ran elsewhere and were reported by hand, with no claim and no pinned source."
        said.append(["This plan's results are ", marked("unattested"), by_hand])
    return [*said, *_edges(results), *_record(results)]


def _problems(plan: str, alike: list[Problem]) -> Inline:
    first = alike[0]
    messages = [
        it.message if len(it.message) <= _MAX_CHARACTERS else f"{it.message[:_MAX_CHARACTERS]}…"
        for it in alike[:_MAX_MESSAGES]
    ]
    if more := len(alike) - len(messages):
        messages.append(f"and {more:,} more")
    meaning = MEANINGS.get(
        first.check, "The audit notes this" if first.level == "noted" else "The audit found this"
    )
    return [
        meaning if first.level == "noted" else Mark(meaning, first.level),
        f": {sentence('; '.join(messages))} (",
        links.details(plan, first.check, "problems"),
        ")",
    ]


def _edges(results: Results) -> Iterator[Inline]:
    if not results.search and (edges := grid_edges(results)):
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
