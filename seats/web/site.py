"""What each page of `seat serve` holds. All are made from the study's views, and the report's own blocks."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from ...charter.entries.payloads import Prereg
from ...charter.entries.values import digest
from ...charter.results import Results, results
from ...charter.state.records import PlanRecord
from ...ledger.errors import InputError, IntegrityError
from ...templates.analysis.bands import BAND_NOTE
from ...templates.model import Block, Column, Inline, Line, Link, Paragraph, Section, ServedLink, joined
from ...templates.rendering import Renderer
from ...templates.sections import links
from ...templates.sections.phrases import table
from ..home.launches import Launch, Launches
from ..home.live import live_file
from ..home.workspace import Workspace
from ..seat import Seat
from ..study.snapshot import Snapshot
from ..views.curves import CurveReader
from ..views.report import report_page
from ..views.search import search_status
from .entry import entry_section
from .runs import BY_RUN, Runs, View
from .search import agents_blocks, search_blocks


class Page(NamedTuple):
    title: str
    document: Section | None = None
    # The page of a plan's runs has these, and the address of its picture.
    runs: Runs | None = None
    picture: str = ""
    report: Markup | None = None


class Site:
    def __init__(self, seat: Seat) -> None:
        self._study, self._reader = seat.study, CurveReader(seat.study)
        # A study's own templates are for its documents.
        self._renderer = Renderer(Path(os.devnull))
        self._latest: tuple[str, Results] | None = None

    def stamp(self, *, is_live: bool) -> str:
        """It changes with the ledger and, if `is_live`, with any run's numbers or log, or any agent."""

        def marks(state: Snapshot) -> Iterator[object]:
            yield state.head.root
            for lease in state.leases() if is_live else ():
                record = state.run(state.plan(lease.run.plan), lease.run)
                workspace = Workspace(self._study.own_folder, lease.attempt.seat, record)
                for file in (live_file(workspace), workspace.log):
                    with suppress(OSError):
                        yield str(file.stat().st_mtime_ns)
            yield from (
                agent.in_words() for launch in self._launches(state) * is_live for agent in launch.agents
            )

        return digest([self._damage(), self._study.peek(lambda state: [*marks(state)])])[:16]

    def _damage(self) -> str:
        try:
            return self._study.read(lambda _: "")
        except IntegrityError as error:
            return str(error)

    def _launches(self, state: Snapshot, plan: str | None = None) -> list[Launch]:
        return Launches(self._study.home, state.founding.id).running(plan)

    def rendered(self, page: Page, stamp: str) -> str:
        from ...templates.figures.runs import COLOURS, LEFT, RIGHT

        known = {"colours": COLOURS, "edges": (LEFT, RIGHT), "by_run": BY_RUN, "band_note": BAND_NOTE}
        return self._renderer.render("served.html.j2", page=page, stamp=stamp, damage=self._damage(), **known)

    def path_of(self, plan: str) -> str:
        return self._study.peek(lambda state: _links(state, state.plan(plan))[0].path)

    def front(self) -> Page:
        def look(state: Snapshot) -> Section:
            def line(plan: PlanRecord) -> Line:
                done, running = sum(plan.settled.values()), len(state.leases(plan.key))
                hypothesis = state.matrix(plan).plan.hypothesis[:300]
                cells: list[Inline] = [
                    joined(_links(state, plan), " · "),
                    hypothesis,
                    f"{done:,}",
                    f"{running:,}",
                ]
                return Line([*cells, "withdrawn" * (plan.withdrawn is not None)])

            columns = [Column("Plan"), Column("Hypothesis", prose=True)]
            columns += [Column("Runs done", numeric=True), Column("Running", numeric=True), Column("")]
            plans = sorted(state.plans(), key=lambda plan: -plan.revisions[0].index)
            blocks: list[Block] = [*table("The latest first.", columns, plans, line, limit=None)]
            empty = Paragraph("This study has no plan yet. One will show here as soon as it is registered.")
            title = state.charter.title or self._study.folder.name
            return Section(title, [*(blocks or [empty]), *agents_blocks(self._launches(state))])

        return Page("Plans", self._study.peek(look))

    def report(self) -> Page:
        body = report_page(self._study).partition("<body>")[2].rpartition("</body>")[0]
        return Page("Report", report=Markup(body))

    def entry(self, index: int) -> Page:
        section = entry_section(self._study, index)
        return Page(section.title, section)

    def search(self, index: int) -> Page:
        def look(state: Snapshot) -> Page:
            found = self._results(state, index)
            name = state.search(found.record.key).plan.name
            blocks = search_blocks(found, search_status(state, name), self._launches(state, name))
            return Page(name, Section(name, [_elsewhere(state, found.record), *blocks]))

        return self._study.peek(look)

    def runs(self, index: int, view: View) -> Page:
        found, elsewhere = self._study.peek(
            lambda state: (own := self._results(state, index), _elsewhere(state, own.record))
        )
        plan = found.matrix.plan
        runs = Runs(self._reader.runs(found), plan.metric.name, view)
        scored = f"A run's score is its {plan.metric.name}, where {plan.metric.better} is better."
        scored += " In a test stage it is on the test data." * any(stage.test for stage in plan.stages)
        heading = Section(plan.name, [elsewhere, Paragraph(f"{plan.hypothesis[:600]} {scored}")])
        return Page(plan.name, heading, runs, f"curves-{index}")

    def curves(self, index: int, view: View, *, dark: bool, narrow: bool) -> bytes:
        from ...templates.figures.runs import curves_png

        runs = self.runs(index, view).runs
        if not (runs and runs.legend):
            raise InputError("none of these runs has that curve")
        return curves_png(runs.bands(), runs.metric, runs.span, log=view.log, dark=dark, narrow=narrow)

    def _results(self, state: Snapshot, index: int) -> Results:
        """A plan's address is the entry that registered it, since a name may hold anything."""
        if not isinstance(said := state.admitted(state.find(index)), Prereg):
            raise InputError(f"entry #{index} registers no plan")
        latest, stamp = self._latest, f"{index} {state.head.root}"
        if not (latest and latest[0] == stamp):
            latest = self._latest = stamp, results(state, said.plan.name)
        return latest[1]


def _links(state: Snapshot, plan: PlanRecord) -> list[Link]:
    index = plan.revisions[0].index
    if state.matrix(plan).plan.search:
        return [Link(plan.key, path=f"search-{index}"), Link("runs", path=f"runs-{index}")]
    return [Link(plan.key, path=f"runs-{index}")]


def _elsewhere(state: Snapshot, plan: PlanRecord) -> Paragraph:
    *search, runs = (link.path for link in _links(state, plan))
    pages = [*(Link("The search", path=path) for path in search), Link("Runs and curves", path=runs)]
    verdict = ServedLink("The verdict, in the report", links.plan(plan.key).anchor, "report")
    return Paragraph(joined([*pages * bool(search), verdict], " · "))
