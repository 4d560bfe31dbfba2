"""The verdict on each registered prediction.

A prediction is a conjunction of parts: pairs of cells, or families. It is `incomplete` while any part cannot
be judged. Otherwise its p-value is the largest of its parts', since all must hold (an intersection-union
test), and it is `supported` if that passes Holm's correction over the plan's predictions. One in a
sequential stage keeps the equal share of the error rate that its boundaries were made for.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...charter.admission.plans import test_sets as pinned_tests
from ...charter.audit.problem import count
from ...charter.plans.plan import Prediction
from ...charter.results import Results
from ...charter.results.overview import TestSet
from ...charter.statistics.seeds import ALPHA
from ..numbers import probability
from . import wording
from .contended import contended_runs, parts_of, rests_on_time
from .forms.parts import ClaimPart, cannot_judge_yet
from .history import Registered, earlier_starts, evidence, history, informed_changes, is_open_to, reselected
from .statistics import holm

PredictionVerdict = Literal["supported", "not supported", "incomplete"]
# The families whose results a restart replaced, and the results that it found.
_EarlierStart = tuple[list[str], Results]
_FLATTERED = "these runs made the selection, which flatters them, so they support nothing"
_EVIDENCE = {
    None: "",
    "against": ": the evidence is against it",
    "too thin": ": the evidence is too thin to decide",
}
_RESELECTED = "The selection changed after results of this stage had been seen"


class Judgement(msgspec.Struct, frozen=True):
    prediction: Prediction
    # What was checked, in words.
    claim: str
    verdict: PredictionVerdict
    # One line: the part that decides the verdict, and the caveats.
    reason: str
    parts: list[ClaimPart]
    caveats: list[str]
    # Why it is `not supported`; None with any other verdict.
    evidence: Literal["against", "too thin"] | None = None
    # After the correction. None if some part could not be tested.
    p: float | None = None
    # What each part's own p-value must be under, given the other predictions.
    level: float = ALPHA
    seeds: list[int] = []
    # Made, or given other seeds or cells, after its stage had begun.
    late: bool = False
    # Of a test stage: how many other confirmations have used the same test data. None if it was not asked.
    other_confirmations: int | None = None
    # The part that `reason` quotes, without its p-value.
    deciding: ClaimPart | None = None
    # What the evidence covers, such as "on this test set". It is empty while the verdict is `incomplete`.
    about: str = ""
    # That, and all else that changes the verdict's meaning. It follows the verdict wherever that is shown.
    scope: str = ""

    @property
    def ending(self) -> str:
        """What follows the verdict in its sentence."""
        return f"{self.scope and ' '}{self.scope}{_EVIDENCE[self.evidence]}"


class _Tested(msgspec.Struct, frozen=True):
    registered: Registered
    parts: list[ClaimPart]
    # Of a claim about wall time, the runs of its stage that waited for a core.
    contended: int = 0
    # In a sequential stage, the level that its boundaries were made for.
    share: float | None = None

    @property
    def p(self) -> float | None:
        found = [part.p for part in self.parts if part.p is not None]
        return max(found) if len(found) == len(self.parts) else None


def verdicts(results: Results, test_sets: Sequence[TestSet] | None = None, tries: int = 0) -> list[Judgement]:
    """Judges the predictions, those fixed before the results first.

    `test_sets` are the study `Setting`'s, and `tries` counts its other plans on the same code or data.
    """
    made = history(results)
    tested = [_test(results, registered) for registered in made.predictions]
    # A revision that adds only cells which a prediction does not concern leaves it as it was.
    tested = [
        test for test in tested if (at := test.registered.repeats) is None or _runs(test) != _runs(tested[at])
    ]
    stages = {test.registered.prediction.stage for test in tested}
    starts = {stage: list(earlier_starts(results, stage)) for stage in stages}
    fixed = [test for test in tested if not test.registered.added_in]
    moved = {stage: reselected(results, stage) for stage in stages}
    # Each set of results that was seen and then replaced was another chance to pass.
    spent = made.dropped + sum(
        len(_own_starts(test.registered, starts)) + moved[test.registered.prediction.stage] for test in fixed
    )
    # Late predictions cannot change the verdicts on the others, and are corrected over all.
    corrected = [*_corrected(fixed, spent), *_corrected(tested, spent)[len(fixed) :]]
    judgements = []
    for test, (p, level) in zip(tested, corrected, strict=True):
        stage = test.registered.prediction.stage
        others = None if test_sets is None else _other_confirmations(results, stage, test_sets)
        caveats = [
            *_revised(test.registered, _own_starts(test.registered, starts), ALPHA / max(1, len(fixed))),
            *_informed(results, stage),
            *([_RESELECTED] if moved[stage] else []),
            *_caveats(test),
            *_shared(results, others),
            *_tried(results, 0 if results.matrix.stage(stage).test else tries),
        ]
        judgements.append(replace(_judge(results, test, level, caveats), p=p, other_confirmations=others))
    return judgements


def _test(results: Results, registered: Registered) -> _Tested:
    prediction, cells = registered.prediction, evidence(results, registered)
    if cells is None:
        return _Tested(
            registered, [ClaimPart(None, "a restart has dropped seeds, runs or `items` that it was fixed on")]
        )
    stage = registered.matrix.stage(prediction.stage)
    if stage.selects:
        return _Tested(registered, [cannot_judge_yet(cells) or ClaimPart(False, _FLATTERED)])
    parts = parts_of(registered.matrix, prediction, cells) or [
        ClaimPart(None, "the stage has no cells to compare")
    ]
    boundaries = results.matrix.pins.boundaries.get(stage.name)
    contended = contended_runs(cells) if rests_on_time(prediction, cells) else 0
    return _Tested(registered, parts, contended, boundaries.level if boundaries else None)


def _own_starts(registered: Registered, starts: dict[str, list[_EarlierStart]]) -> list[_EarlierStart]:
    """Returns the earlier starts of a prediction's stage, less those of ladders that it is not about."""
    matrix = registered.matrix
    named = matrix.cells() if matrix.plan.ladders else ()
    about = {cell.ladder for cell in named if is_open_to(matrix, registered.prediction, cell)} | {""}
    return [
        (families, then)
        for families, then in starts[registered.prediction.stage]
        if about.intersection(map(then.matrix.ladder, families))
    ]


def _informed(results: Results, stage: str) -> Iterator[str]:
    for revision, changed, others in informed_changes(results, stage):
        yield (
            f"Revision {revision} froze {', '.join(changed)} anew after this stage had results "
            f"in {', '.join(others)}"
        )


def _runs(test: _Tested) -> list[object]:
    return [(part.reason, part.p, [len(cell.rows) for cell in part.cells]) for part in test.parts]


def _corrected(tested: list[_Tested], spent: int) -> list[tuple[float | None, float]]:
    """Returns each test's adjusted p-value, and the level that Holm's procedure holds its own p-value to."""
    family = [*(test.p for test in tested), *[None] * spent]
    adjusted = holm(family)
    passed = [own or 0.0 for own, p in zip(family, adjusted, strict=True) if p is not None and p < ALPHA]

    def corrected(test: _Tested, p: float | None) -> tuple[float | None, float]:
        if test.share is None:
            return p, ALPHA / (len(family) - sum(test.p is None or other < test.p for other in passed))
        level = min(test.share, ALPHA / len(family))
        return None if test.p is None else min(1.0, test.p * ALPHA / level), level

    return [corrected(test, p) for test, p in zip(tested, adjusted, strict=False)]


def _judge(results: Results, test: _Tested, level: float, caveats: list[str]) -> Judgement:
    registered = test.registered
    parts = [part if part.p is None else replace(part, holds=part.p < level) for part in test.parts]
    parts = [replace(part, stop=part.stop._replace(level=level)) if part.stop else part for part in parts]
    unknown, failing = ([part for part in parts if part.holds is state] for state in (None, False))
    refuted = [part for part in failing if _is_refuted(part, len(parts))]
    verdict: PredictionVerdict = "incomplete" if unknown else "not supported" if failing else "supported"
    deciding = unknown or failing or parts
    # If all hold, the one that does so most narrowly.
    quoted = next(iter(unknown or refuted or failing), None) or max(parts, key=lambda part: part.p or 0.0)
    reason = _weighed(quoted, level, len(parts))
    if len(parts) > 1:
        what = "cannot be judged" if unknown else "fail" if failing else "hold"
        reason = f"{len(deciding):,} of {len(parts):,} parts {what}, such as {reason}"
    why: Literal["against", "too thin"] | None = None
    if verdict == "not supported":
        why = "against" if refuted else "too thin"
        reason = f"the evidence is {'against it' if refuted else why}: {reason}"
    if registered.added_in:
        reason = f"made after the results: {reason}"
    plan, prediction = registered.matrix.plan, registered.prediction
    cells = [cell for part in ([] if unknown else parts) for cell in part.cells]
    about = wording.about(plan, prediction, cells) if cells else ""
    scope = [
        about,
        wording.typical(cells) if verdict == "supported" else "",
        wording.provisos(results, plan, prediction, [quoted, *parts]) if verdict == "supported" else "",
    ]
    return Judgement(
        registered.prediction,
        wording.claim(plan, prediction),
        verdict,
        ". ".join([reason, *caveats]),
        [replace(part, reason=_weighed(part, level, len(parts))) for part in parts],
        caveats,
        why,
        level=level,
        seeds=registered.matrix.stage(registered.prediction.stage).seeds,
        late=bool(registered.added_in),
        deciding=quoted,
        about=about,
        scope=", ".join(filter(None, scope)),
    )


def _is_refuted(part: ClaimPart, among: int) -> bool:
    return part.p_against is not None and part.p_against * among < (part.stop.level if part.stop else ALPHA)


def _weighed(part: ClaimPart, level: float, among: int) -> str:
    """Gives a part's reason with a p-value that says something. One near 1 would read as near certainty."""
    # What is exact needs no test.
    if part.p is None or part.p == 0:
        return part.reason
    if not part.holds and _is_refuted(part, among):
        p = probability(part.p_against, relation=True)
        return part.reason + f"; for the opposite claim, one-sided p {p}" * bool(part.p_against)
    if part.p >= 0.5:
        return f"{part.reason}; the test gives the claim no support"
    needed = "" if part.holds else f", where under {level:.3g} is needed"
    return f"{part.reason}; one-sided p {probability(part.p, relation=True)}{needed}"


def _revised(registered: Registered, starts: list[_EarlierStart], level: float) -> Iterator[str]:
    if registered.added_in:
        what = "made it" if registered.repeats is None else "changed its seeds, cells, metric or `items`"
        yield f"Revision {registered.added_in} {what} after the stage had begun in #{registered.fixed_by}"
    if registered.removed:
        stands = "" if registered.added_in else f", but it was fixed in #{registered.fixed_by}"
        yield f"A later revision altered or removed it{stands}"
    for families, then in starts:
        what = f"the stage in {', '.join(families)}" if any(families) else "the stage"
        restart = f"Revision {then.matrix.revision + 1} restarted {what} after results had been seen"
        if then.matrix.revision < registered.matrix.revision:
            yield restart
        else:
            yield f"{restart}; on those it was {_judge(then, _test(then, registered), level, []).verdict}"


def _caveats(test: _Tested) -> Iterator[str]:
    if test.contended:
        yield (
            f"{count(test.contended, 'run')} waited for a core, "
            "so wall times count with or without the wait, whichever makes the evidence weaker"
        )
    prediction = test.registered.prediction
    stage, quoted = (
        test.registered.matrix.stage(prediction.stage),
        [c for part in test.parts for c in part.cells],
    )
    if not quoted or any(part.holds is None for part in test.parts):
        return
    if stage.test and quoted[0].task.origin == "metrics":
        yield f"No run reports {quoted[0].task.metric.name} on the test split, so this is on validation data"
    if any(cell.items and cell.scored and not cell.column for cell in quoted[:1]):
        yield f"The receipts hold no rows of {quoted[0].task.metric.name}, so it is tested across seeds alone"
    if not prediction.better and not all(prediction.margin_of(cell.task.metric) for cell in quoted):
        yield "With no margin, a tie is not enough"


def _other_confirmations(results: Results, stage: str, test_sets: Sequence[TestSet]) -> int | None:
    if not results.matrix.stage(stage).test:
        return None
    pinned, counts = pinned_tests(results.matrix), dict[str, int]()
    for test in (test_set for test_set in test_sets if test_set.digest in pinned):
        for plan, number in test.confirmations.items():
            counts[plan] = max(number, counts.get(plan, 0))
    records = (row.record for row in results.rows if row.stage.name == stage)
    opened = any(record.unseals or any(outcome.tested for outcome in record.outcomes) for record in records)
    return max(0, sum(counts.values()) - opened)


def _shared(results: Results, others: int | None) -> Iterator[str]:
    is_pinned = bool(results.matrix.pins.data)
    if others:
        used = "used the same test data" if is_pinned else "pinned no data either, and may have used the same"
        yield f"{count(others, 'other confirmation')} in this study {used}, which no p-value allows for"
    elif others == 0 and is_pinned:
        yield "No other confirmation in this study used the same test data"


def _tried(results: Results, tries: int) -> Iterator[str]:
    if tries:
        is_pinned = results.matrix.pins.data or results.matrix.plan.command
        same = "the same code or data" if is_pinned else "the same metric, and no pinned code or data"
        yield f"This study has {count(tries, 'other plan')} with {same}, which no p-value allows for"
