"""The page of a search: where it stands, who is at work, and the tree of its candidates."""

from collections.abc import Iterator

from ...charter.results import Results
from ...charter.search.records import START, CandidateRecord
from ...charter.search.standings import Standings, fresh_score, trial_score
from ...templates.analysis.cells import grouped
from ...templates.model import Block, Bullets, Code, Column, Inline, Line, Link, Mark, Paragraph, Section
from ...templates.numbers import number
from ...templates.sections.agents import agents_section
from ...templates.sections.phrases import marked, table
from ...templates.sections.search import search_figure
from ..home.launches import Launch
from ..views.search import SearchStatus
from .runs import entry_link

_MOST_CANDIDATES, _DEEPEST = 2000, 6


def search_blocks(results: Results, status: SearchStatus, launches: list[Launch]) -> Iterator[Block]:
    assert results.search
    yield Paragraph(results.matrix.plan.hypothesis)
    if gain := status.confirmed:
        claim = f"That the champion has a {status.better} {status.metric} than the start is "
        yield Paragraph([claim, marked(gain.verdict), gain.in_words().removeprefix(gain.verdict), "."])
    else:
        yield Paragraph(
            "No gain is confirmed yet. The scores below were selected on, and so flatter the best."
        )
    champion = entry_link(status.champion.index) if status.champion.index else "the start"
    yield Paragraph(
        [
            "The champion, which is the best so far, is ",
            champion,
            ". The race has ended. "
            if gain
            else f". {status.runs_left:,} of {status.runs:,} runs are left. ",
            " ".join(filter(None, [status.held, status.advice])),
        ]
    )
    yield from filter(None, [search_figure(results.search)])
    yield from agents_blocks(launches)
    yield Section("Candidates", [*_tree(results.search)] or [Paragraph("None has been proposed.")])
    yield from agents_section(results)
    if status.lessons:
        items: list[Inline] = [
            [entry_link(lesson.about), f" {lesson.seat}: {lesson.text}"] for lesson in status.lessons
        ]
        yield Section("The latest lessons", [Bullets(items)])


def agents_blocks(launches: list[Launch]) -> Iterator[Section]:
    if agents := [agent for launch in launches for agent in launch.agents]:
        yield Section("At work now", [Bullets([f"{agent.seat}: {agent.in_words()}" for agent in agents])])


def _tree(found: Standings) -> list[Block]:
    lineage = {candidate.index for candidate in found.lineage()}
    children = grouped((found.records[index] for index in found.entries), lambda candidate: candidate.parent)
    ordered, waiting = [], [(found.records[START], 0)]
    while waiting:
        ordered.append(last := waiting.pop())
        # The champion's ancestors stay at the margin, and come after their side branches.
        own = sorted(children.get(last[0].index, []), key=lambda child: child.index in lineage)
        waiting += [(child, 0 if child.index in lineage else last[1] + 1) for child in reversed(own)]

    def line(placed: tuple[CandidateRecord, int]) -> Line:
        candidate, depth = placed
        if candidate.index == START:
            return Line([[Code("● "), "start"], "", number(fresh_score(found.matrix, candidate)), "", ""])
        branch = Code("│" + "\N{NO-BREAK SPACE}" * (2 * min(depth, _DEEPEST) - 1) + "└ " if depth else "● ")
        return Line(
            [
                [branch, entry_link(candidate.index)],
                Link(found.entries[candidate.index].payload.idea[:300], path=f"entry-{candidate.index}"),
                number(trial_score(found.matrix, candidate)),
                Mark("promoted", "better") if candidate.outcome == "promoted" else candidate.outcome,
                candidate.seat,
            ]
        )

    columns = [
        Column("Descent"),
        Column("Idea", prose=True),
        Column(found.matrix.plan.metric.name, numeric=True),
        *map(Column, ("Outcome", "By")),
    ]
    caption = (
        "Each stands under the one that it was built on. ● marks the line from the start to the champion."
    )
    return [*table(caption, columns, ordered, line, limit=_MOST_CANDIDATES)] if found.entries else []
