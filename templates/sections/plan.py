"""A plan's report: the verdict first, then predictions, stages, caveats and receipts."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ...charter.overview import PlanReport
from ...charter.results import Results
from ..analysis import verdicts
from ..analysis.predictions import Part
from ..model import Block, Bullets, Column, Line, Link, Mark, Paragraph, Section, joined
from . import links
from .context import study_context
from .phrases import marked, table
from .receipts import Citations, receipts_section
from .registration import caveats, registration
from .review import findings_table, problems_table, standing, verdict_line
from .stage import stage_section

_MAX_PROBLEMS = 40
_MAX_PARTS = 40
_PARTS = {None: "open", False: "fails", True: "holds"}


def plan_document(report: PlanReport, read: Callable[[str], bytes | None]) -> Section:
    results, setting = report.results, report.setting
    plan, citations = results.matrix.plan, Citations(results)
    blocks: list[Block] = [
        Paragraph([*verdict_line(report.verdict), " See ", links.audit("the study's audit"), "."]),
        *problems_table(setting, report.problems, _MAX_PROBLEMS, citations.entry, plan.name),
        *findings_table("Findings.", setting.cases, standing),
    ]
    if plan.mode == "reported":
        by_hand = ". Its cells ran elsewhere and were reported by hand, with no claim and no pinned source."
        blocks.append(Paragraph(["This plan's results are ", marked("unattested"), by_hand]))
    # Results come before the search that led to them.
    stages = sorted(plan.stages, key=lambda stage: stage.selects)
    sections = [
        # Before any verdict that they qualify.
        *([Section("Limits", [Bullets(plan.limits)])] if plan.limits else []),
        Section("Hypothesis", [Paragraph(plan.hypothesis), *_predictions(results, citations)]),
        study_context(setting, plan.name),
        *(stage_section(results, stage, citations, read) for stage in stages),
        *caveats(results),
        registration(results),
    ]
    sections.append(receipts_section(results, citations))
    anchor = links.plan(plan.name).anchor
    sections = [replace(it, anchor=f"{anchor}-{at}") for at, it in enumerate(sections, 1)]
    contents = Paragraph(joined([Link(it.title, it.anchor) for it in sections], " · "))
    return Section(f"Plan {plan.name}", [*blocks, contents, *sections], anchor)


def _predictions(results: Results, citations: Citations) -> Iterator[Block]:
    def line(part: Part) -> Line:
        return Line([_PARTS[part.holds], part.reason, citations.of(*part.cells)])

    columns = [Column("Part"), Column("Why", prose=True), Column("Receipts", prose=True)]
    for number, it in enumerate(verdicts(results), 1):
        says = f" “{it.prediction.says}”" if it.prediction.says else ""
        yield Paragraph([Mark(f"Prediction {number}"), f"{says} is ", marked(it.verdict), "."])
        # What decides the verdict comes first, so that the cut cannot hide it.
        parts = sorted(it.parts, key=lambda part: list(_PARTS).index(part.holds))
        caption = ". ".join([f"Checked in stage {it.prediction.stage}: {it.claim}", *it.caveats])
        yield from table(f"{caption}.", columns, parts, line, limit=_MAX_PARTS)
