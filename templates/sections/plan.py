"""A plan's three pages: its report, which gives the answer first; its details; and its receipts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...charter.results import Results
from ...charter.results.overview import PlanReport
from ...charter.results.tries import other_tries
from ...charter.search.confirmation import confirmation
from ..analysis import Judgement, verdicts
from ..analysis.searches import confirmed
from ..analysis.steps import commit_steps
from ..analysis.targets import reproductions
from ..model import Block, Bullets, Figure, Inline, Link, Paragraph, Section, joined
from . import links
from .agents import agents_section
from .answer import Brief, answer_section, answers, shared_caveats, summary
from .attempts import attempts_section
from .belief import belief, disclosures
from .context import study_context
from .execution import execution_section
from .lineage import lineage_section
from .methods import methods
from .predictions import limits_of_tests, predictions_section
from .receipts import Citations, receipts_section
from .registration import caveats, registration
from .reproducing import reproducing_section
from .review import findings_table, problems_table, standing
from .search import ReadArtifact, candidates_section, search_answers, search_figure, search_sections
from .stage import Stages
from .steps import steps_answer, steps_section
from .targets import targets_answer, targets_section

_MAX_PROBLEMS = 40


class PlanPages(NamedTuple):
    brief: Brief
    report: Section
    details: Section
    receipts: Section
    methods: str

    @property
    def whole(self) -> Section:
        """Returns the plan's documents as one page, with all but the report folded away."""
        folded = (replace(section, is_folded=True) for section in (self.details, self.receipts))
        return replace(self.report, blocks=[*self.report.blocks, *folded])


class _Findings(NamedTuple):
    """What differs between a plan with stages and a search."""

    judged: list[Judgement]
    answers: list[Inline]
    figure: Figure | None
    shown: list[Section]
    rest: list[Section]
    limits: list[Block]


def plan_pages(report: PlanReport, read: ReadArtifact) -> PlanPages:
    results = report.results
    plan, citations = results.matrix.plan, Citations(results)
    found = (_search if results.search else _stages)(report, citations, read)
    told = disclosures(report, shared_caveats(found.judged))
    brief = Brief(
        plan.hypothesis,
        summary(results, found.judged, report.verdict),
        found.answers,
        belief(report),
        told,
        found.figure,
    )
    for_paper = methods(report, found.judged)
    shown = [
        *_limits(results, found.limits),
        *found.shown,
        *agents_section(results),
        *lineage_section(results),
        *caveats(results),
        study_context(report.setting, plan.name),
        reproducing_section(report, read),
        Section(
            "Methods",
            [Paragraph(for_paper), Paragraph(["Cite it with ", links.head("the study's checkpoint"), "."])],
        ),
    ]
    rest = [*_problems(report, citations), *found.rest, registration(results)]
    anchor, details = links.plan(plan.name).anchor, links.details(plan.name, "Details")
    shown, rest = _anchored(shown, anchor), _anchored(rest, details.anchor)
    contents = _contents(shown, details, links.receipts(plan.name, "Receipts"))
    back = Paragraph(["Of plan ", links.plan(plan.name), "."])
    receipts = receipts_section(results, citations)
    return PlanPages(
        brief,
        Section(f"Plan {plan.name}", [answer_section(brief, "The answer"), contents, *shown], anchor),
        Section("Details", [back, _contents(rest), *rest], details.anchor),
        replace(receipts, blocks=[back, *receipts.blocks]),
        for_paper,
    )


def _anchored(sections: list[Section], stem: str) -> list[Section]:
    return [
        replace(section, anchor=section.anchor or f"{stem}-{at}") for at, section in enumerate(sections, 1)
    ]


def _contents(sections: list[Section], *pages: Link) -> Paragraph:
    return Paragraph(joined([*(Link(section.title, section.anchor) for section in sections), *pages], " · "))


def _limits(results: Results, of_tests: list[Block]) -> Iterator[Section]:
    plan = results.matrix.plan
    blocks: list[Block] = [*([Bullets(plan.limits)] if plan.limits else []), *of_tests]
    if blocks:
        yield Section("Limits", blocks, links.section(plan.name, "", "limits").anchor)


def _problems(report: PlanReport, citations: Citations) -> Iterator[Section]:
    setting, name = report.setting, report.results.record.key
    if blocks := [
        *problems_table(setting, report.problems, _MAX_PROBLEMS, citations.entry, name),
        *findings_table("Findings.", setting.cases, standing),
    ]:
        yield Section("Problems and findings", blocks, links.details(name, "", "problems").anchor)


def _stages(report: PlanReport, citations: Citations, read: ReadArtifact) -> _Findings:
    results, name = report.results, report.results.record.key
    judged = verdicts(results, report.setting.test_sets, other_tries(report.setting.footings, name))
    stages = Stages(results, judged, citations, read)
    figure, shown = _lead_figure(results, judged, stages.shown)
    steps = commit_steps(results.matrix.plan, judged)
    claims = [judgement for judgement in judged if not any(step.judgement is judgement for step in steps)]
    return _Findings(
        judged,
        [
            *(answers(name, judged, claims) if judged or not results.matrix.plan.targets else []),
            *([steps_answer(name, steps)] if steps else []),
            *targets_answer(results),
        ],
        figure,
        [
            *targets_section(results, citations),
            *steps_section(name, steps),
            *shown,
            *execution_section(results),
            *attempts_section(results),
        ],
        [*predictions_section(name, judged, citations), *stages.rest],
        [*limits_of_tests(results, judged)],
    )


def _lead_figure(
    results: Results, judged: Sequence[Judgement], stages: list[Section]
) -> tuple[Figure | None, list[Section]]:
    """The first that there is: a range's steps, the predictions' effects, the targets, a stage's figure."""
    if steps := commit_steps(results.matrix.plan, judged):
        from ..figures.steps import steps_figure

        return steps_figure(steps), stages
    if any(part.effect for judgement in judged if not judgement.late for part in judgement.parts):
        from ..figures.effects import effects_figure

        return effects_figure(judged), stages
    if aimed := reproductions(results):
        from ..figures.targets import targets_figure

        if figure := targets_figure(aimed):
            return figure, stages
    first = next((block for stage in stages for block in stage.walk() if isinstance(block, Figure)), None)
    return first, [_without(stage, first) for stage in stages]


def _without(section: Section, figure: Figure | None) -> Section:
    kept = (block for block in section.blocks if block is not figure)
    return replace(
        section, blocks=[_without(block, figure) if isinstance(block, Section) else block for block in kept]
    )


def _search(report: PlanReport, citations: Citations, read: ReadArtifact) -> _Findings:
    results = report.results
    assert results.search
    tries = other_tries(report.setting.footings, results.record.key)
    gain, confirming = confirmed(results, report.setting.test_sets, tries), confirmation(results)
    return _Findings(
        [gain.judgement] if gain.judgement else [],
        [*search_answers(results, gain)],
        search_figure(results.search),
        [
            *search_sections(results, gain, citations, read),
            *(attempts_section(confirming) if confirming else ()),
        ],
        [*candidates_section(results, citations)],
        [],
    )
