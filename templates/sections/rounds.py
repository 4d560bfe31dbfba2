"""`rounds/DATE.md`: the study as each of one day's rounds saw it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...charter.audit.problem import count
from ...charter.results.overview import Setting
from ...charter.state.records import RoundDay, RoundRecord
from ..model import Block, Bullets, Paragraph, Section
from . import links
from .phrases import marked, tally
from .review import findings_table, owed, seats_table

# A day at the default cadence fits. A full page is not rendered again, so a round's cost does not grow.
_PAGE_ROUNDS = 50


class RoundsPage(NamedTuple):
    day: RoundDay
    # Counting from 0, in that day.
    first: int

    @property
    def number(self) -> int:
        return self.first // _PAGE_ROUNDS + 1

    @property
    def size(self) -> int:
        return min(_PAGE_ROUNDS, self.day.rounds - self.first)

    @property
    def keys(self) -> Iterator[str]:
        return map(self.day.round_key, range(self.first, self.first + self.size))

    @property
    def path(self) -> str:
        return f"{links.ROUNDS}/{self.day.key}{f'.page{self.number:02}' if self.first else ''}.md"


def rounds_pages(days: Iterable[RoundDay]) -> list[RoundsPage]:
    return [RoundsPage(day, first) for day in days for first in range(0, day.rounds, _PAGE_ROUNDS)]


def rounds_document(setting: Setting, page: RoundsPage, rounds: Sequence[RoundRecord]) -> Section:
    opening = Paragraph(
        [f"{count(len(rounds), 'round')}, oldest first. ", links.audit("The audit"), " is current."]
    )
    before: list[RoundRecord | None] = [None, *rounds[:-1]]
    sections = [_round(setting, record, last) for record, last in zip(rounds, before, strict=True)]
    title = f"Rounds of {page.day.key}{f', page {page.number}' if page.first else ''}"
    return Section(title, [opening, *sections])


def _round(setting: Setting, record: RoundRecord, last: RoundRecord | None) -> Section:
    missed = f" {count(record.missed, 'round')} missed before it." if record.missed else ""
    news = f"New entries: {tally(record.new)}." if record.new else "Nothing new."
    blocks: list[Block] = [
        Paragraph([f"Round #{record.index} by {record.seat}: ", marked(record.verdict), f". {news}{missed}"])
    ]
    if last and not record.new:
        blocks.append(Paragraph("Open findings and the seats' records are as in the round before."))
    else:
        same = last and record.open and record.open == last.open
        blocks += [Paragraph("Open findings are as in the round before.")] if same else _open(setting, record)
        blocks += seats_table(
            [member for member in setting.members if member.admitted < record.index], record.seats
        )
    if record.unanswered:
        asked = [f"#{one.index}, from {one.seat} to {one.to}: {one.title}" for one in record.unanswered]
        blocks += [Paragraph("Requests that have gone unanswered:"), Bullets(asked)]
    return Section(f"{record.time[11:19]} UTC", blocks)


def _open(setting: Setting, record: RoundRecord) -> list[Block]:
    owing = dict(record.open)
    listed = findings_table(
        "Open findings.",
        [file for file in setting.cases if file.case.index in owing],
        lambda file: "unanswered" if owing[file.case.index] else "awaits a ruling",
    )
    return [*listed, owed(record.open)] if listed else [Paragraph("No finding is open.")]
