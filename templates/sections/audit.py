"""`audit.md`: whether the study can be believed, and what is still in dispute."""

from ...charter.audit.problem import count
from ...charter.results.overview import CaseFile, Overview
from ..model import Block, Bullets, Inline, Link, Paragraph, Section
from . import links
from .phrases import MAX_LINES, marked, moment
from .review import entries, findings_table, owed, problems_table, seats_table, standing, verdict_line


def audit_document(overview: Overview) -> Section:
    setting, audit = overview.setting, overview.audit
    findings: list[Block] = [
        *findings_table("Every finding.", setting.cases, standing),
        *map(_case, setting.cases),
    ]
    kinds = {activity.key: activity.kinds for activity in overview.activity}
    rounds = sum(counts.get("round", 0) for counts in kinds.values())
    cadence = f"The charter asks for one every {setting.charter.cadence_minutes:g} minutes."
    watched: Inline = f"The watcher has signed no round. {cadence}"
    if rounds:
        folder = Link("the rounds folder", path=links.ROUNDS)
        watched = [
            f"The watcher has signed {count(rounds, 'round')}, listed by day in ",
            folder,
            f". {cadence}",
        ]
    blocks: list[Block] = [
        Paragraph(verdict_line(audit.verdict)),
        *problems_table(setting, audit.problems, MAX_LINES),
        Section("Who owes an answer", [owed((file.case.index, file.case.owing) for file in setting.cases)]),
        Section("Findings", findings or [Paragraph("No finding has been filed.")]),
        Section("Seats", seats_table(setting.members, kinds, admissions=True)),
        Section("Rounds", [Paragraph(watched)]),
    ]
    return Section("Audit", blocks, links.audit("").anchor)


def _case(file: CaseFile) -> Section:
    case, finding = file.case, file.finding
    filed = f", filed by {finding.seat} on {moment(finding.time)} about "
    blocks: list[Block] = [Paragraph([marked(case.severity), filed, *entries(case.about), "."])]
    if finding.payload.detail:
        blocks.append(Paragraph(finding.payload.detail))
    thread: list[Inline] = [
        f"Response #{response.index} by {response.seat}: {response.payload.text}"
        for response in file.responses
    ]
    if ruling := file.ruling:
        decided = f"Ruling #{ruling.index} by {ruling.seat}, "
        thread.append([decided, marked(ruling.payload.decision), f": {ruling.payload.reason}"])
    else:
        waits = f"an answer from {', '.join(case.owing)}" if case.owing else "a ruling"
        thread.append([marked("open"), f", waiting for {waits}."])
    return Section(
        f"#{case.index} {case.title}", [*blocks, Bullets(thread)], links.finding(case.index).anchor
    )
