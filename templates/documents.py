"""The documents of a study, as bytes by path under `documents/`. The same ledger gives the same bytes."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from markupsafe import Markup
from msgspec.structs import replace

from ..charter.results.overview import Overview, PlanReport, Setting
from ..charter.state.records import RoundRecord
from . import export
from .latex import latex_table
from .model import Figure, Link, Table
from .rendering import Renderer
from .sections import links
from .sections.answer import Brief
from .sections.audit import audit_document
from .sections.context import study_context
from .sections.index import index_document
from .sections.plan import plan_pages
from .sections.rounds import RoundsPage, rounds_document

# The page is committed at every round, and git hosts refuse huge files. Past this, older plans are links.
PAGE_CHARACTERS = 8_000_000


class Rendered(msgspec.Struct, frozen=True):
    files: dict[str, bytes]
    # This plan's section of `report.html`.
    html: str
    # What the study's front page says of it.
    brief: Brief


def render_plan(report: PlanReport, read: Callable[[str], bytes | None], overrides: Path) -> Rendered:
    """`read` gives a mirrored artifact by digest, or None. `overrides` need not exist."""
    folder = links.plan_folder(report.results.record.key)
    pages, renderer = plan_pages(report, read), Renderer(overrides, folder)
    files = {
        "README.md": renderer.render("plan.md.j2", document=pages.report, report=report).encode(),
        links.DETAILS: renderer.render("details.md.j2", document=pages.details, report=report).encode(),
        links.RECEIPTS: renderer.render("receipts.md.j2", document=pages.receipts, report=report).encode(),
        "runs.csv": export.to_csv(export.rows(report.results)).encode(),
    }
    for block in pages.whole.walk():
        if isinstance(block, Figure):
            files[f"{block.name}.svg"] = block.svg
        elif isinstance(block, Table) and block.name:
            files[f"{block.name}.tex"] = latex_table(renderer, block)
    html = renderer.render("plan.html.j2", document=pages.whole, report=report)
    brief = replace(pages.brief, figure=pages.brief.figure and replace(pages.brief.figure, pdf=None))
    return Rendered({f"{folder}/{name}": content for name, content in files.items()}, html, brief)


def render_context(setting: Setting, plan: str, renderer: Renderer, *, html: bool) -> str:
    """What a plan's `README.md` or `html` says of the rest of the study, under our own templates.

    Nothing else in them may depend on the `setting`, but for the plan's findings and the confirmations on
    its test sets. So after a new plan or seat, only this text is rendered again.
    """
    document = study_context(setting, plan)
    if html:
        return renderer.render("plan.html.j2", document=document).partition("</h1>")[2]
    return renderer.render("plan.md.j2", document=document)


def render_study(
    overview: Overview, section: Callable[[str], str], brief: Callable[[str], Brief], overrides: Path
) -> dict[str, bytes]:
    """`section` and `brief` give the `html` and `brief` of `render_plan`, for the plans that are shown."""
    renderer = Renderer(overrides)
    index, audit = index_document(overview, brief), audit_document(overview)
    plans: list[tuple[Link, Markup | None]] = []
    room = PAGE_CHARACTERS
    for plan in reversed(overview.plans):
        html = Markup(section(plan.key)) if room > 0 else None
        plans.insert(0, (links.plan(plan.key), html))
        room -= len(html or "")
    pages = {
        links.INDEX: renderer.render("index.md.j2", document=index, overview=overview),
        links.AUDIT: renderer.render("audit.md.j2", document=audit, overview=overview),
        links.PAGE: renderer.render(
            "report.html.j2", index=index, audit=audit, plans=plans, overview=overview
        ),
    }
    return {path: text.encode() for path, text in pages.items()}


def render_rounds(
    setting: Setting, page: RoundsPage, rounds: Sequence[RoundRecord], overrides: Path
) -> dict[str, bytes]:
    """`rounds` are the records under the page's keys."""
    document = rounds_document(setting, page, rounds)
    text = Renderer(overrides, links.ROUNDS).render("rounds.md.j2", document=document, rounds=rounds)
    return {page.path: text.encode()}
