"""Pieces that several sections use."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from ...charter.entries.values import spell
from ...charter.plans.plan import Match, alternatives
from ...charter.results import Results
from ..model import Column, Line, Mark, Span, Table
from ..numbers import ABSENT

T = TypeVar("T")

MAX_LINES = 500
# A table for a paper leaves it out.
RECEIPTS = Column("Receipts", prose=True)


def table(
    caption: str,
    columns: Sequence[Column],
    items: Sequence[T],
    line: Callable[[T], Line],
    *,
    name: str = "",
    limit: int | None = MAX_LINES,
) -> list[Table]:
    """No items give no table. A long one is cut and says so, and an empty column is left out."""
    lines = [line(item) for item in items[:limit]]
    if len(lines) < len(items):
        caption += f" Only the first {len(lines):,} of {len(items):,} rows are shown."
    kept = [at for at in range(len(columns)) if any(row.cells[at] not in (ABSENT, "", []) for row in lines)]
    lines = [Line([row.cells[at] for at in kept], row.anchor) for row in lines]
    return [Table(caption, [columns[at] for at in kept], lines, name)] if lines else []


def marked(word: str) -> Mark:
    """A verdict, a severity or a status, in its own tone."""
    return Mark(word, word.replace(" ", "-"))


def status(word: str) -> Span:
    return word if word in ("completed", "missing", "spared") else marked(word)


def tally(counts: Mapping[str, int] | Iterable[str]) -> str:
    return ", ".join(f"{number:,} {what}" for what, number in Counter(counts).items())


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def quoted(names: Iterable[str]) -> str:
    return listed([f"“{name}”" for name in names])


def sentence(text: str) -> str:
    """Ends the text with one full stop, whether or not a seat's text ended in one."""
    return text if text.rstrip().endswith((".", "?", "!")) else f"{text}."


def where(match: Match) -> str:
    """The cells that match, as the opening of a sentence."""
    cells = (f"{name} is {' or '.join(map(spell, alternatives(wanted)))}" for name, wanted in match.items())
    return f"Where {' and '.join(cells)}" if match else "In every cell"


def when_fixed(results: Results) -> str:
    """What the ledger shows of when a prediction was made, if it was not made late."""
    return "in advance" if results.is_observed else "before the results were recorded"


def moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"
