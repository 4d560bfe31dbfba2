"""`README.md`: the answers of the study's newest plans, and then what there is to check them by."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ...charter.results.overview import Overview
from ...charter.state.records import PlanRecord
from ..model import Block, Bullets, Code, Column, Line, Link, Paragraph, Section, Span, spans
from . import links
from .answer import Brief, answer_section
from .context import study_context
from .methods import citation
from .phrases import marked, moment, table
from .review import verdict_line

_MAX_BRIEFS = 5


def index_document(overview: Overview, brief: Callable[[str], Brief]) -> Section:
    setting, plans = overview.setting, overview.plans
    verdict = Paragraph([*verdict_line(overview.audit.verdict), " See ", links.audit("the audit"), "."])
    blocks: list[Block] = [*_answers(overview, brief)]
    if not plans:
        blocks = [Paragraph("No plan has been registered."), verdict]
    elif len(plans) > 1:
        # One plan's answer must not pass for the whole study's.
        listed = Link(f"{len(plans):,} plans", "plans")
        blocks.insert(
            0, Paragraph(["This study has ", listed, ", shown from the newest. ", *spans(verdict.text)])
        )
        blocks.append(Section("Every plan", _plans(overview), listed.anchor))
    blocks += [study_context(setting), _ledger(overview)]
    title = setting.charter.title.strip() or f"Study {setting.study[: links.ID_DIGITS]}"
    return Section(title, blocks, "study")


def _answers(overview: Overview, brief: Callable[[str], Brief]) -> Iterator[Section]:
    """Withdrawn plans come last. Only the first plan with a figure shows it."""
    newest = sorted(overview.plans, key=lambda plan: (plan.withdrawn is not None, -plan.revisions[0].index))
    is_drawn = False
    for plan in newest[:_MAX_BRIEFS]:
        said, figure = brief(plan.key), None
        if said.figure and not is_drawn:
            figure = replace(said.figure, name=f"{links.plan_folder(plan.key)}/{said.figure.name}")
            is_drawn = True
        more: list[Span] = [
            "The tables and figures are in ",
            replace(links.plan(plan.key), text="its report"),
            ".",
        ]
        section = answer_section(replace(said, figure=figure), f"Plan {plan.key}")
        yield replace(section, blocks=[*section.blocks, Paragraph([f"Runs done: {_done(plan)}. ", *more])])


def _done(plan: PlanRecord) -> str:
    done = f"{sum(plan.settled.values()):,} of {sum(plan.total.values()):,}"
    return done if plan.withdrawn is None else f"{done}, withdrawn"


def _plans(overview: Overview) -> list[Block]:
    def line(plan: PlanRecord) -> Line:
        verdict = overview.audit.plans.get(plan.key)
        return Line(
            [
                links.plan(plan.key),
                marked(verdict) if verdict else "",
                _done(plan),
                overview.setting.plans[plan.key],
            ]
        )

    columns = [
        Column("Plan"),
        Column("Audit"),
        Column("Runs done", numeric=True),
        Column("Hypothesis", prose=True),
    ]
    return [*table("In order of registration.", columns, overview.plans, line, limit=None)]


def _ledger(overview: Overview) -> Section:
    setting = overview.setting
    trust = Paragraph(
        [
            "These documents are derived from the ledger. ",
            Code("seat verify"),
            " checks the ledger, and ",
            Code("seat report --check"),
            " that the documents match it. A signature shows who said what and in what order, "
            "not that a number is true or that nobody experimented off the record.",
        ]
    )
    state = "now closed" if setting.charter.closed else "still open"
    facts = Bullets(
        [
            f"Founded {moment(setting.founded)}, and {state}.",
            f"The last of its {overview.size:,} entries was signed {moment(overview.time)}.",
            f"The first {overview.witnessed:,} cannot be rewritten by one seat alone, since another has "
            "signed after them. That does not mean that it checked them."
            if overview.witnessed
            else "One seat has signed them all.",
        ]
    )
    cited = Paragraph(citation(setting.study, overview.size, overview.root))
    checkpoint = Section("The checkpoint to cite", [cited], links.head("").anchor, is_folded=True)
    return Section("Ledger", [trust, facts, checkpoint])
