"""The answer of `seat compare`: a plan's verdicts and audit, as the report has them."""

import statistics
from typing import Literal

import msgspec

from ...charter.entries.payloads import Verdict
from ...charter.plans.plan import COMMIT_AXIS
from ...charter.results import Results, results
from ...charter.results.tries import footings, other_tries, plans_on_same_trees
from ...charter.state.state import State
from ...templates.analysis import Judgement, Summary, summaries, verdicts
from ...templates.analysis.effects import cell_in_words
from ...templates.analysis.predictions import PredictionVerdict
from ...templates.analysis.steps import commit_steps
from ...templates.sections import links
from ..study.study import Study
from .audit import audit_study


class ComparedCell(msgspec.Struct):
    name: str
    # The commit that it ran, if the plan compares commits.
    commit: str
    runs: int
    # Of the runs that have a score: their mean, and their standard deviation.
    mean: float | None
    deviation: float | None


class ComparedPair(msgspec.Struct):
    claim: str
    verdict: PredictionVerdict
    # What follows the verdict in its sentence, and then what was found.
    ending: str
    reason: str
    # The lead that `reason` quotes. Above 0 is better, whatever the metric's goal.
    effect: float | None
    interval: tuple[float, float] | None
    seeds: int
    # Of a step in a range: its commit, and what that turned out to be.
    commit: str = ""
    step: Literal["", "gain", "loss", "undecided", "incomplete"] = ""


class Compared(msgspec.Struct):
    plan: str
    metric: str
    # It is `supported` only if every claim is. A range's steps do not count.
    verdict: PredictionVerdict
    audit: Verdict
    # What keeps the audit from being clean.
    problems: list[str]
    runs: int
    most_runs: int
    cells: list[ComparedCell]
    claims: list[ComparedPair]
    steps: list[ComparedPair]
    caveats: list[str]
    # The other plans that have compared these very trees.
    same_trees: list[str]
    study: str
    report: str

    @property
    def passes(self) -> bool:
        return self.verdict == "supported" and self.audit in ("clean", "qualified")


def compared(study: Study, plan: str) -> Compared:
    def read(state: State) -> tuple[Results, int, list[str]]:
        return results(state, plan), other_tries(footings(state), plan), plans_on_same_trees(state, plan)

    found, tries, same_trees = study.read(read)
    matrix, audit, judged = found.matrix, audit_study(study, plan), verdicts(found, tries=tries)
    steps = commit_steps(matrix.plan, judged)
    claims = [judgement for judgement in judged if not any(step.judgement is judgement for step in steps)]
    said = {judgement.verdict for judgement in claims}
    cells = [_cell(found, summary) for summary in summaries(found, matrix.plan.stages[-1].name)]
    return Compared(
        plan,
        matrix.plan.metric.name,
        "incomplete" if "incomplete" in said else "supported" if said == {"supported"} else "not supported",
        audit.plans[plan],
        [problem.message for problem in audit.of(plan) if problem.level != "noted"],
        sum(row.receipt is not None for row in found.rows),
        sum(map(matrix.total, matrix.plan.stages)),
        cells,
        list(map(_pair, claims)),
        [
            msgspec.structs.replace(_pair(step.judgement), commit=step.commit, step=step.outcome)
            for step in steps
        ],
        list(
            dict.fromkeys(
                [*(caveat for claim in claims for caveat in claim.caveats), *matrix.plan.deviations]
            )
        ),
        same_trees,
        str(study.folder),
        f"{(study.folder / 'documents' / links.PAGE).as_uri()}#{links.plan(plan).anchor}",
    )


def _cell(found: Results, summary: Summary) -> ComparedCell:
    scores, pins = [score for score in summary.reached if score is not None], found.matrix.pins
    source = pins.commits.get(str(summary.cell.axes.get(COMMIT_AXIS)))
    return ComparedCell(
        cell_in_words(summary),
        source.commit if source else "",
        sum(row.receipt is not None for row in summary.rows),
        statistics.mean(scores) if scores else None,
        statistics.stdev(scores) if scores[1:] else None,
    )


def _pair(judgement: Judgement) -> ComparedPair:
    effect = judgement.deciding.effect if judgement.deciding else None
    gain, reason = effect and effect.gain, judgement.reason
    for caveat in judgement.caveats:
        reason = reason.replace(f". {caveat}", "")
    return ComparedPair(
        judgement.prediction.says or judgement.claim,
        judgement.verdict,
        judgement.ending,
        reason.removeprefix("the evidence is against it: ").removeprefix("the evidence is too thin: "),
        gain.mean if gain else None,
        (gain.mean - half, gain.mean + half) if gain and (half := gain.half_width) else None,
        gain.seeds if gain else 0,
    )
