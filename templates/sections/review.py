"""Verdicts, problems, findings and seats, as the audit, the rounds and each plan's report show them."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from ...charter.audit import Problem
from ...charter.audit.problem import count
from ...charter.entries.payloads import Verdict
from ...charter.results.overview import CaseFile, Setting
from ...charter.state.records import Member
from ..model import Block, Bullets, Code, Column, Inline, Line, Paragraph, Span, Table, joined
from . import links
from .context import admission
from .phrases import marked, table, tally

_MEANING: dict[Verdict, str] = {
    "rejected": "These results should not be relied on until the problems are answered.",
    "incomplete": "Some registered runs have no result, or replays that the charter asks for are missing.",
    "qualified": "Nothing rejects the results, but read the disclosures.",
    "clean": "The audit found nothing that rejects or qualifies the results.",
}
_MAX_ENTRIES = 8


def verdict_line(verdict: Verdict) -> list[Span]:
    return ["Audit verdict: ", marked(verdict), f". {_MEANING[verdict]}"]


def entry(index: int) -> Span:
    return f"#{index}"


def entries(indices: Sequence[int], cite: Callable[[int], Span] = entry) -> list[Span]:
    more = len(indices) - _MAX_ENTRIES
    return joined([cite(index) for index in indices[:_MAX_ENTRIES]]) + (
        [f" and {more:,} more"] if more > 0 else []
    )


def problems_table(
    setting: Setting,
    problems: Sequence[Problem],
    limit: int,
    cite: Callable[[int], Span] = entry,
    own: str | None = None,
) -> list[Table]:
    """Problems come worst first. The caption counts every check, so a flood from one cannot hide another."""
    findings = {file.case.index for file in setting.cases}

    def line(problem: Problem) -> Line:
        named = entries(
            problem.entries, lambda index: links.finding(index) if index in findings else cite(index)
        )
        scope = "" if problem.plan == own else links.plan(problem.plan) if problem.plan else "whole study"
        return Line([marked(problem.level), problem.message, Code(problem.check), scope, named])

    columns = [
        Column("Level"),
        Column("What", prose=True),
        *map(Column, ("Check", "Concerns")),
        Column("Entries", prose=True),
    ]
    counts = f": {tally(problem.check for problem in problems)}" if len(problems) > limit else ""
    return table(f"Problems and disclosures{counts}.", columns, problems, line, limit=limit)


def standing(file: CaseFile) -> Inline:
    return marked(file.case.decision or "open")


def findings_table(
    caption: str, files: Sequence[CaseFile], state: Callable[[CaseFile], Inline]
) -> list[Table]:
    def line(file: CaseFile) -> Line:
        return Line(
            [
                links.finding(file.case.index),
                marked(file.case.severity),
                file.case.title,
                file.case.seat,
                state(file),
            ]
        )

    columns = [
        Column("Finding"),
        Column("Severity"),
        Column("Title", prose=True),
        Column("By"),
        Column("State"),
    ]
    return table(caption, columns, files, line)


def owed(open_cases: Iterable[tuple[int, list[str]]]) -> Block:
    debts: dict[str, list[int]] = {}
    for index, seats in open_cases:
        for seat in seats:
            debts.setdefault(seat, []).append(index)
    if not debts:
        return Paragraph("Nobody owes an answer.")
    return Bullets(
        [
            [f"{seat} owes {count(len(indices), 'answer')}: ", *entries(indices, links.finding), "."]
            for seat, indices in debts.items()
        ]
    )


def seats_table(
    members: Sequence[Member], kinds: Mapping[str, Mapping[str, int]], *, admissions: bool = False
) -> list[Table]:
    """A past round leaves out `admissions`, which a later revocation would rewrite."""

    def line(member: Member) -> Line:
        signed = tally(dict(sorted(kinds.get(member.name, {}).items())))
        return Line(
            [member.name, ", ".join(member.roles), admission(member) if admissions else "", signed or "none"]
        )

    columns = [
        Column("Seat"),
        *(Column(title, prose=True) for title in ("Roles", "Admission", "Entries signed")),
    ]
    return table("Each seat's record.", columns, members, line, limit=None)
