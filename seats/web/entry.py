"""The page of one entry. A run's has its log and its files, and a candidate's its diff and its lessons."""

from collections.abc import Iterator
from contextlib import suppress

from ...charter.entries.payloads import Candidate
from ...charter.entries.values import describe, spell
from ...charter.state.selection import finite
from ...ledger.errors import InputError
from ...templates.model import Block, Bullets, Column, Inline, Line, Link, Listing, Paragraph, Section
from ...templates.numbers import number
from ...templates.sections.phrases import marked, status, table
from ..study.study import Study
from ..views.entry import EntryView, entry_view
from ..views.files import files_of
from ..views.live import Tail, find_attempt, tail
from ..views.search import CandidateRun, candidate_view, diff_of
from ..views.text import progress_in_words
from .runs import entry_link

_LOG_LINES, _MOST_DIFF_LINES = 400, 5000


def entry_section(study: Study, index: int) -> Section:
    found = entry_view(study, index)
    is_candidate = study.peek(lambda state: isinstance(state.admitted(index), Candidate))
    blocks: list[Block] = [Paragraph(f"{found.line.summary} ({found.line.kind} by {found.line.seat})")]
    if found.refusal:
        blocks.append(Paragraph(f"It has no effect: {found.refusal.reason}"))
    blocks += _candidate(study, index) if is_candidate else _run(study, found) if found.run else ()
    findings: list[Inline] = [
        [
            entry_link(case.index),
            " ",
            marked(case.severity),
            f" by {case.seat}: {case.title} ",
            marked(case.decision or "open"),
        ]
        for case in found.cases
    ]
    blocks.append(
        Section("Findings", [Bullets(findings) if findings else Paragraph("There is none about it.")])
    )
    blocks.append(Section("As it was signed", [Listing(found.payload.splitlines(), "")], is_folded=True))
    return Section(f"{'Candidate' if is_candidate else 'Run' if found.run else 'Entry'} #{index}", blocks)


def _candidate(study: Study, index: int) -> Iterator[Block]:
    view, diff = study.peek(lambda state: (candidate_view(study, state, index), diff_of(study, state, index)))
    parent = entry_link(view.parent) if view.parent else "the start"
    settings = f" Its settings are {describe(view.settings)}." * bool(view.settings)
    yield Paragraph(
        ["It was built on ", parent, f", and is {view.outcome}{view.why and ': '}{view.why}.{settings}"]
    )
    if lines := diff.splitlines():
        more = [f"… `seat show '#{index}'` prints the rest"] * (len(lines) > _MOST_DIFF_LINES)
        yield Section("The change", [Listing(lines[:_MOST_DIFF_LINES] + more, "")])

    def line(run: CandidateRun) -> Line:
        score = number(finite(run.metrics.get(view.metric)))
        return Line(
            [
                entry_link(run.receipt) if run.receipt else "",
                run.stage,
                str(run.seed),
                status(run.status),
                score,
            ]
        )

    columns = [*map(Column, ("Receipt", "Stage", "Seed", "Status")), Column(view.metric, numeric=True)]
    yield from table("Its runs, on validation data.", columns, view.runs, line)
    if view.lessons:
        yield Section("Lessons", [Bullets([f"{lesson.seat}: {lesson.text}" for lesson in view.lessons])])
    yield from _output(_attempt(study, index))


def _run(study: Study, found: EntryView) -> Iterator[Block]:
    assert found.run
    index, attempt = found.line.index, _attempt(study, found.line.index)
    if (counted := found.run.counted) and counted.receipt != index:
        yield Paragraph(["The run's result is ", entry_link(counted.receipt), "."])
    if attempt and attempt.standing == "running":
        yield Paragraph(f"It is running. {progress_in_words(attempt.metric, attempt.progress)}")
    said = found.receipt
    kinds = (
        {"test": said.test, "": said.metrics, "cost": said.costs}
        if said
        else {"": attempt.metrics if attempt else {}}
    )
    numbers = [
        (f"{kind} {name}".strip(), value) for kind, own in kinds.items() for name, value in own.items()
    ]
    columns = [Column("Number"), Column("Value", numeric=True)]
    yield from table("", columns, numbers, lambda pair: Line([pair[0], spell(pair[1])]))
    yield from _output(attempt)
    if said:
        files: list[Inline] = [
            [Link(name, path=f"file-{index}-{at}"), f" ({size:,} bytes)"]
            for at, (name, size) in enumerate(files_of(study, index))
        ]
        rest = Paragraph(f"`seat get '#{index}'` unpacks all that it may show, from the store if need be.")
        yield Section("Files", [*[Bullets(files)] * bool(files), rest])


def _attempt(study: Study, index: int) -> Tail | None:
    """A result that was typed in has no attempt, and a candidate may not have run yet."""
    with suppress(InputError):
        return study.peek(lambda state: tail(study, state, find_attempt(state, index), lines=_LOG_LINES))
    return None


def _output(attempt: Tail | None) -> Iterator[Section]:
    if attempt:
        absent = "It is not on this machine." if attempt.output is None else "Nothing was printed."
        shown = (
            Listing(attempt.output.splitlines(), "", is_diff=False) if attempt.output else Paragraph(absent)
        )
        yield Section(
            "The end of its log", [shown, *[Paragraph(f"{attempt.withheld}.")] * bool(attempt.withheld)]
        )
