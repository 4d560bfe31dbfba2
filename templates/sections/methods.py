"""A paragraph of methods for a paper. It says only what the ledger shows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ...charter.audit import CHECKS
from ...charter.audit.problem import count
from ...charter.entries.values import describe, spell
from ...charter.plans.plan import Stage
from ...charter.results import Results
from ...charter.results.overview import PlanReport
from ...charter.statistics.seeds import ALPHA
from ..analysis.cells import grouped, summaries
from ..analysis.predictions import Judgement
from ..analysis.targets import reproductions
from .answer import shared_caveats
from .lineage import lineage_in_methods
from .phrases import listed, moment, quoted, sentence, tally, when_fixed
from .receipts import replays_outcome
from .scoring import scoring

_MAX_VALUES, _MAX_TUNED, _MAX_FACTS = 12, 6, 200


def methods(report: PlanReport, judged: Sequence[Judgement]) -> str:
    results = report.results
    design = _search(results) if results.search else _stages(results)
    return " ".join(
        [
            *_registration(results),
            *design,
            *lineage_in_methods(results),
            *scoring(results.matrix.plan),
            *_runs(results),
            *_tests(results, judged),
            *_targets(results),
            *_audit(report),
            *_disclosures(report),
        ]
    )


def citation(study: str, size: int, root: str) -> str:
    return f"The record is Seatledger study {study}, at the checkpoint of {size:,} entries with root {root}."


def cited_size(page: str) -> int | None:
    """The number of entries that the last `citation` on a page gives."""
    sizes = re.findall(r"at the checkpoint of (\d[\d,]{0,20}) entries with root", page)
    return int(sizes[-1].replace(",", "")) if sizes else None


def _registration(results: Results) -> Iterator[str]:
    first, revisions = results.revisions[0], results.record.revisions
    yield (
        f"We registered the plan “{results.record.key}” in a signed, append-only ledger on {first.time[:10]} "
        f"(entry {first.index}), before any of its runs was recorded there."
    )
    if not results.is_observed:
        yield "Results that are reported by hand may come from runs that are older than the plan."
    if later := revisions[1:]:
        informed, corrections = (
            sum(revision.informed for revision in later),
            sum(revision.corrects for revision in later),
        )
        said = f"It had {count(len(later), 'revision')}, "
        if corrections:
            said += f"{corrections:,} to correct how numbers are read before a second run had ended, "
            said += "and otherwise "
        # Runs that nobody observed may have been seen before any revision.
        when = "could have been seen" if results.is_observed else "had been recorded"
        yield f"{said}{informed or 'none'} after results {when}."
    if results.stamp and (stamp := results.timestamp()):
        earlier = sum(row.receipt.index < results.stamp.index for row in results.rows if row.receipt)
        yield (
            f"An RFC 3161 timestamp in the name of “{stamp.authority[:200]}” dates the plan, "
            f"as it now stands, no later than {moment(stamp.time.isoformat())}. "
            f"It entered the ledger (entry {results.stamp.index}) "
            f"{f'after {earlier:,}' if earlier else 'before any'} of the results that count."
        )


def _measure(results: Results) -> str:
    plan = results.matrix.plan
    metrics = dict.fromkeys([plan.metric, *filter(None, (override.metric for override in plan.overrides))])
    data = list(results.matrix.pins.data)
    return listed([f"{metric.name} ({metric.better} is better)" for metric in metrics]) + (
        f" on the data {quoted(data)}" if data else ""
    )


def _stages(results: Results) -> Iterator[str]:
    plan = results.matrix.plan
    axes = [
        f"{name} ({', '.join(map(spell, own)) if len(own) <= _MAX_VALUES else count(len(own), 'value')})"
        for name, own in plan.axes.items()
    ]
    baseline = "" if plan.baseline is None else f", with {spell(plan.baseline)} as the baseline,"
    yield f"It varies {listed(axes)}{baseline} and measures {_measure(results)}."
    for stage in plan.stages:
        yield _stage(results, stage)
        if stage.selects:
            yield from _tuning(results, stage)


def _stage(results: Results, stage: Stage) -> str:
    said = f"Stage {stage.name} has {count(len(stage.seeds), 'seed')}"
    if boundaries := results.matrix.pins.boundaries.get(stage.name):
        said += (
            f" at most, with {count(len(boundaries.looks), 'look')} at which a comparison may stop, by "
            f"group-sequential t-tests at a one-sided level of {boundaries.level:.3g} whose boundaries were "
            "registered with the plan,"
        )
    if not stage.selects:
        return f"{said} and is scored on {'the test split' if stage.test else 'validation data'}."
    grid = list({name: None for row in results.rows if row.stage.selects for name in row.cell.grid})
    where = ", at the smallest size of each family" if stage.smallest_only else ""
    return f"{said} and selects {listed(grid or ['the settings'])} by the mean validation score{where}."


def _tuning(results: Results, stage: Stage) -> Iterator[str]:
    """States each cell's grid and what was selected from it, unless that needs a table."""
    chosen = [summary for summary in summaries(results, stage.name) if summary.selected and summary.point]
    if len(chosen) > _MAX_TUNED or any(
        len(own) > _MAX_VALUES for summary in chosen for own in summary.cell.grid.values()
    ):
        return
    for summary in chosen:
        picks = [
            f"{name} = {spell(value)} from {listed(list(map(spell, summary.cell.grid[name])))}"
            for name, value in (summary.point or {}).items()
        ]
        yield f"For {describe(summary.cell.axes)} it selected {'; '.join(picks)}."


def _search(results: Results) -> Iterator[str]:
    assert results.search
    race, search = results.search.race, results.search.matrix.search
    yield (
        f"It is a search to improve {_measure(results)}, in which {count(race.proposed, 'candidate')} "
        f"raced against the best so far, using {race.spent:,} of a budget of {count(search.runs, 'run')}."
    )
    split = "the test split" if results.matrix.plan.test_command else "the same validation data"
    yield (
        f"The plan then compares the winner with the starting point on {search.confirm} seeds that are drawn "
        f"when the race ends, on {split}."
    )


def _runs(results: Results) -> Iterator[str]:
    if ended := Counter(row.status for row in results.rows if row.receipt or not results.search):
        yield f"The ledger lists {count(ended.total(), 'run')}: {tally(ended)}."


def _tests(results: Results, judged: Sequence[Judgement]) -> Iterator[str]:
    plan = results.matrix.plan
    stages = {prediction.stage for prediction in plan.predictions} if plan.engine else set()
    paired = [
        bool(summary.column) for stage in stages for summary in summaries(results, stage) if summary.scored
    ]
    by = "item and seed" if plan.items or (paired and all(paired)) else "seed"
    if fixed := [judgement for judgement in judged if not judgement.late]:
        kinds = {judgement.prediction.stage in results.matrix.pins.boundaries for judgement in fixed}
        named = " or ".join("Bonferroni's" if is_sequential else "Holm's" for is_sequential in sorted(kinds))
        correction = f" with {named} correction" * (len(fixed) > 1)
        yield (
            f"It fixed {count(len(fixed), 'prediction')} {when_fixed(results)}, judged by one-sided tests "
            f"paired by {by} at the {ALPHA:.0%} level{correction}: "
            f"{tally(judgement.verdict for judgement in fixed)}."
        )
        yield from _verdicts(fixed)
        if plan.baseline is not None and not all(stage.sequential for stage in plan.stages):
            yield "Tables against the baseline are apart from that, and their tests are two-sided."
    if late := len(judged) - len(fixed):
        yield f"It also has {count(late, 'prediction')} made after the results."


def _verdicts(judged: Sequence[Judgement]) -> Iterator[str]:
    """Gives each verdict in its own sentence, and each caveat once."""
    shared = shared_caveats(judged)
    for judgement in judged[:_MAX_VALUES]:
        yield f"The prediction that {judgement.claim} is {judgement.verdict}{judgement.ending}."
        yield from (sentence(caveat) for caveat in judgement.caveats if caveat not in shared)
    if rest := judged[_MAX_VALUES:]:
        yield f"The plan's details word the other {count(len(rest), 'verdict')}, and give their caveats."
    yield from map(sentence, shared)


def _targets(results: Results) -> Iterator[str]:
    if found := reproductions(results):
        late = sum(bool(reproduction.late_in) for reproduction in found)
        after = f" ({late:,} set after results could have been seen)" if late else ""
        yield (
            f"It aims at {count(len(found), 'published figure')}{after}, each within a registered tolerance: "
            f"{tally(reproduction.verdict for reproduction in found)}."
        )


def _audit(report: PlanReport) -> Iterator[str]:
    results, verdict = report.results, f"The audit's verdict is “{report.verdict}”"
    if not (replayed := results.replayed()):
        yield f"{verdict}, with no result run again as a check."
        return
    checkers = {replay.seat for receipt in replayed for replay in results.replays[receipt.index]}
    by = " by the plan's author" if checkers <= {revision.seat for revision in results.revisions} else ""
    yield f"{verdict}, with {count(len(replayed), 'result')} run again as a check{by}."
    yield replays_outcome(results)


def _disclosures(report: PlanReport) -> Iterator[str]:
    told = (
        problem
        for problem in report.problems
        if problem.level != "noted" or CHECKS[problem.check].is_in_methods
    )
    by_meaning = grouped(told, lambda problem: CHECKS[problem.check].meaning)
    for meaning, alike in by_meaning.items():
        facts = "; ".join(problem.message for problem in alike)
        yield sentence(f"{meaning}: {facts}" if len(facts) <= _MAX_FACTS else meaning)
