"""The verdict on each registered prediction.

A prediction is a conjunction of parts: pairs of cells, or families. It is `incomplete` while any part cannot
be judged. Otherwise its p-value is the largest of its parts', since all must hold (an intersection-union
test), and it is `supported` if that passes Holm's correction over the plan's predictions.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...charter.admission.plans import test_sets as pinned_tests
from ...charter.audit.problem import count
from ...charter.entries.values import spell
from ...charter.plans.plan import Match, Prediction, alternatives
from ...charter.results import Results
from ...charter.results.items import same_items
from ...charter.results.overview import TestSet
from ..numbers import probability
from .contended import contended_runs, parts_of, rests_on_time
from .forms.parts import ClaimPart
from .history import Registered, earlier_starts, evidence, history, informed_changes, is_open_to, reselected
from .items import sums_of
from .statistics import ALPHA, holm

PredictionVerdict = Literal["supported", "not supported", "incomplete"]
# The families whose results a restart replaced, and the results that it found.
_EarlierStart = tuple[list[str], Results]
_THESE_MODELS = ", for these models on such items"
UNEQUAL_CHOICE = "the compared runs had unequal numbers of values to take the best of"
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
    # A clause that belongs in the verdict's own sentence, beginning with its comma. `reason` has it too.
    proviso: str = ""


class _Tested(msgspec.Struct, frozen=True):
    registered: Registered
    parts: list[ClaimPart]
    # Of a claim about wall time, the runs of its stage that waited for a core.
    contended: int = 0

    @property
    def p(self) -> float | None:
        found = [part.p for part in self.parts if part.p is not None]
        return max(found) if len(found) == len(self.parts) else None


def verdicts(results: Results, test_sets: Sequence[TestSet] | None = None) -> list[Judgement]:
    """Judges the predictions, those fixed before the results first. `test_sets` are the study `Setting`'s."""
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
            *_of_items(results, test),
            *_shared(results, others),
        ]
        judgements.append(replace(_judge(test, level, caveats), p=p, other_confirmations=others))
    return judgements


def _test(results: Results, registered: Registered) -> _Tested:
    prediction, cells = registered.prediction, evidence(results, registered)
    if cells is None:
        return _Tested(
            registered, [ClaimPart(None, "a restart has dropped seeds, runs or `items` that it was fixed on")]
        )
    stage = registered.matrix.stage(prediction.stage)
    if stage.selects and any(
        registered.matrix.leg(stage, own.cell).family not in results.selections for own in cells
    ):
        return _Tested(registered, [ClaimPart(None, "the selection has not been made")])
    parts = parts_of(registered.matrix, prediction, cells) or [
        ClaimPart(None, "the stage has no cells to compare")
    ]
    return _Tested(registered, parts, contended_runs(cells) if rests_on_time(prediction, cells) else 0)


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
    return [
        (p, ALPHA / (len(family) - sum(test.p is None or other < test.p for other in passed)))
        for test, p in zip(tested, adjusted, strict=False)
    ]


def _judge(test: _Tested, level: float, caveats: list[str]) -> Judgement:
    registered = test.registered
    parts = [part if part.p is None else replace(part, holds=part.p < level) for part in test.parts]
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
    proviso = "" if unknown else next(filter(None, map(_unequal_choice, [quoted, *parts])), "")
    return Judgement(
        registered.prediction,
        _claim(registered.prediction) + (_THESE_MODELS if _is_fixed(test) else ""),
        verdict,
        ". ".join([reason + proviso, *caveats]),
        [replace(part, reason=_weighed(part, level, len(parts))) for part in parts],
        caveats,
        why,
        level=level,
        seeds=registered.matrix.stage(registered.prediction.stage).seeds,
        late=bool(registered.added_in),
        deciding=quoted,
        proviso=proviso,
    )


def _unequal_choice(part: ClaimPart) -> str:
    """The best of many noisy values beats the best of a few, even where the methods are alike."""
    counts = {cell.label: found for cell in part.cells if (found := cell.choices)}
    if len({number for found in counts.values() for number in found}) < 2:
        return ""
    spans = (
        f"{min(found):,}{f' to {max(found):,}' if len(set(found)) > 1 else ''} for {label}"
        for label, found in counts.items()
    )
    return f", though {UNEQUAL_CHOICE} ({', '.join(spans)})"


def _is_refuted(part: ClaimPart, among: int) -> bool:
    return part.p_against is not None and part.p_against * among < ALPHA


def _weighed(part: ClaimPart, level: float, among: int) -> str:
    """Gives a part's reason with a p-value that says something. One near 1 would read as near certainty."""
    if part.p is None:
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
            yield f"{restart}; on those it was {_judge(_test(then, registered), level, []).verdict}"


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
    if stage.selects:
        yield "These runs also made the selection, which flatters them"
    if stage.test and quoted[0].task.origin == "metrics":
        yield f"No run reports {quoted[0].task.metric.name} on the test split, so this is on validation data"
    if any("timeout" in cell.endings for cell in quoted) and not prediction.scales:
        yield "Runs that timed out stand at what they had reached, so this holds only within the time limit"
    if prediction.scales and any(cell.task.metric.chance is None for cell in quoted):
        yield "The metric has no `chance`, so nothing shows that any size has learnt"
    if not prediction.better and not all(prediction.margin_of(cell.task.metric) for cell in quoted):
        yield "With no margin, a tie is not enough"


def _is_fixed(test: _Tested) -> bool:
    """Whether items stood in for seeds or, with no part that has runs to show, whether they would."""
    items, quoted = test.registered.matrix.plan.items, [cell for part in test.parts for cell in part.cells]
    return bool(items and items.fixed) and all(cell.fixed or not cell.scored for cell in quoted)


def _of_items(results: Results, test: _Tested) -> Iterator[str]:
    quoted = [cell for part in test.parts for cell in part.cells if cell.items and cell.scored]
    if not quoted or any(part.holds is None for part in test.parts):
        return
    if not quoted[0].column:
        yield f"The receipts hold no rows of {quoted[0].task.metric.name}, so it is tested across seeds alone"
    elif quoted[0].fixed:
        yield "The models are declared fixed, so this is about them on such items, and not about retraining"
    chosen_on = {
        same_items(sums_of(row)) for row in results.rows if row.stage.selects and row.cell.points > 1
    }
    first = quoted[0].scored[0]
    if not first.stage.selects and sums_of(first) and same_items(sums_of(first)) in chosen_on:
        yield "The selection was made on these same items, which flatters the selected points"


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


def _words(match: Match) -> str:
    return " ".join(f"{name}={'/'.join(map(spell, alternatives(wanted)))}" for name, wanted in match.items())


def _claim(prediction: Prediction) -> str:
    margins = (
        prediction.margin
        if isinstance(prediction.margin, dict)
        else {"": prediction.margin}
        if prediction.margin
        else {}
    )
    sizes = " or ".join(f"{size:g}{name and f' of {name}'}" for name, size in margins.items())
    margin = sizes and f" by more than {sizes}"
    on = (
        f" on {prediction.metric if isinstance(prediction.metric, str) else prediction.metric.name}"
        if prediction.metric
        else ""
    )
    if prediction.better:
        return f"{_words(prediction.better)} beats {_words(prediction.than)}{on}{margin}"
    if prediction.frontier:
        among = f" among {_words(prediction.among)}" if prediction.among else ""
        return f"no rival{among} beats {_words(prediction.frontier)}{on}{margin} at no more {prediction.cost}"
    return (
        f"{_words(prediction.scales)} completes every size, "
        f"no worse{on} at the largest than at the smallest{margin}"
    )
