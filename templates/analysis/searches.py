"""What a search's confirmation shows, and the course of its race."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ...charter.results import Results
from ...charter.results.overview import TestSet
from ...charter.search.confirmation import NO_SEED, confirmation, withholds_seed
from ...charter.search.matrix import CONFIRM, RACE, candidate_of
from ...charter.search.records import START, CandidateRecord
from ...charter.search.standings import Standings, fresh_score, trial_score
from ...charter.statistics.seeds import Estimate
from .cells import Summary, cost_of, grouped, summaries
from .contrasts import contrast
from .items import sums_of
from .predictions import Judgement, PredictionVerdict, verdicts

_ON_VALIDATION = "With no `test_command`, this is on new seeds but on the data that picked the champion"
_PICKED_ON = "on the items that picked the champion"
_FLATTERED = "a lead on those supports nothing, and only a `test_command` on other items could confirm it"


class Confirmed(msgspec.Struct, frozen=True):
    verdict: PredictionVerdict
    reason: str
    # None while there is nothing to confirm.
    judgement: Judgement | None = None
    # The champion's, and then the start's.
    cells: list[Summary] = []
    # Paired by seed, and signed so that more is better. None until every run has a score.
    gain: Estimate | None = None


def confirmed(results: Results, test_sets: Sequence[TestSet] | None = None, tries: int = 0) -> Confirmed:
    assert results.search
    if (plan := confirmation(results)) is None:
        if results.search.race.ended is None:
            return Confirmed("incomplete", "the race is still on")
        return Confirmed("not supported", "no candidate was promoted, so there is no gain to confirm")
    (judged,), cells = verdicts(plan, test_sets, tries), summaries(plan, CONFIRM)
    if judged.verdict != "incomplete" and _is_on_picked_items(results, cells):
        judged = _flattered(judged)
    elif not plan.matrix.stage(CONFIRM).test:
        judged = replace(
            judged, caveats=[*judged.caveats, _ON_VALIDATION], reason=f"{judged.reason}. {_ON_VALIDATION}"
        )
    is_about_seeds = judged.verdict == "supported" and not all(cell.needs_no_seeds for cell in cells)
    if is_about_seeds and withholds_seed(results.matrix.plan):
        judged = replace(judged, scope=", ".join(filter(None, [judged.scope, f"though {NO_SEED}"])))
    gain = contrast(*cells).gain if all(summary.settled for summary in cells) else None
    return Confirmed(judged.verdict, judged.reason.replace("candidate=", "the "), judged, cells, gain)


def _is_on_picked_items(results: Results, cells: list[Summary]) -> bool:
    """Whether the confirmation asked the race's own questions.

    The same ids do not show that, since two sets may each be numbered from 0. The same results do.
    """
    plan, name = results.matrix.plan, results.matrix.plan.metric.name
    if plan.items is None or plan.test_command in ([], plan.score_command):
        return plan.items is not None
    raced = [sums for row in results.rows if row.run.stage == RACE and (sums := sums_of(row))]
    receipts = [row.receipt.payload for cell in cells for row in cell.scored if row.receipt]
    digests = {sums.digest for sums in raced}
    if not receipts or not all(
        receipt.items
        and receipt.items.digest in digests
        and receipt.test.get(name) == receipt.metrics.get(name)
        for receipt in receipts
    ):
        return False
    # Two means can agree by chance, but not on seed after seed, nor item by item.
    is_sampled = any(len(set(cell.reached)) > 1 for cell in cells)
    return is_sampled or any(receipt.items in raced for receipt in receipts)


def _flattered(judged: Judgement) -> Judgement:
    """The champion was picked for its luck on these items too, and no pairing takes that out."""
    if judged.verdict != "supported":
        return replace(judged, about=_PICKED_ON, scope=_PICKED_ON)
    parts = [replace(part, holds=False, p=None, reason=_FLATTERED) for part in judged.parts]
    return replace(
        judged,
        verdict="not supported",
        evidence="too thin",
        reason=". ".join([_FLATTERED, *judged.caveats]),
        parts=parts,
        deciding=parts[0],
        p=None,
        about=_PICKED_ON,
        scope=_PICKED_ON,
    )


class RaceCourse(msgspec.Struct, frozen=True):
    """Every candidate in order. The start is at 0, and the first candidate at 1."""

    candidates: list[CandidateRecord]
    # What each was judged by; None if it has no score.
    scores: list[float | None]
    # The corners of the champion's line: each one's mean since its promotion, from its place on.
    line: list[tuple[float, float]]
    # What is worth drawing: the line, the noise, and the scores that would not flatten those.
    low: float
    high: float


def course(found: Standings) -> RaceCourse:
    matrix, candidates = found.matrix, list(found.records.values())
    places = {index: place for place, index in enumerate(found.records)}
    line: list[tuple[float, float]] = []
    place = 0
    for index in found.race.champions:
        # One that was proposed earlier may have been promoted later.
        place = max(place, places[index])
        if (score := fresh_score(matrix, found.records[index])) is not None:
            line += [*((place, level) for _, level in line[-1:]), (place, score)]
    line += [(len(candidates) - 1, level) for _, level in line[-1:]]
    scores = [
        (fresh_score if candidate.index == START else trial_score)(matrix, candidate)
        for candidate in candidates
    ]
    known, noise = [score for score in scores if score is not None], found.race.noise or 0.0
    span = [level + side * 3 * noise for _, level in line for side in (-1, 1)] or known or [0.0]
    reach = (max(span) - min(span)) / 2 or math.inf
    span += [score for score in known if min(span) - reach <= score <= max(span) + reach]
    return RaceCourse(candidates, scores, line, min(span), max(span))


class Spending(msgspec.Struct, frozen=True):
    """What one seat's candidates spent and gained."""

    seat: str
    candidates: int
    promoted: int
    runs: int
    seconds: float
    # Of its steps in the champion's lineage, by the runs after each promotion. More is better.
    gain: float
    # Runs that the seat itself ran, of anyone's candidates.
    ran: int


def spending(results: Results) -> list[Spending]:
    found = results.search
    assert found
    proposed = grouped((found.records[index] for index in found.entries), lambda candidate: candidate.seat)
    ran, seconds, gains = Counter[str](), defaultdict[int, float](float), defaultdict[str, float](float)
    for row in results.rows:
        if row.receipt:
            ran[row.receipt.seat] += 1
            seconds[candidate_of(row.run)] += (cost_of(row, "wall_seconds") or 0.0) * (
                row.run.stage != CONFIRM
            )
    for candidate in found.lineage():
        own, before = (
            fresh_score(found.matrix, found.records[index]) for index in (candidate.index, candidate.parent)
        )
        gains[candidate.seat] += (
            (candidate.lead or 0.0) if own is None or before is None else found.matrix.sign * (own - before)
        )
    only_ran: dict[str, list[CandidateRecord]] = {seat: [] for seat in ran}
    return [
        Spending(
            seat,
            len(own),
            sum(candidate.outcome == "promoted" for candidate in own),
            sum(candidate.runs for candidate in own),
            sum(seconds[candidate.index] for candidate in own),
            gains[seat],
            ran[seat],
        )
        for seat, own in (only_ran | proposed).items()
    ]
