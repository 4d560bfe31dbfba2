"""The screen's vocabulary. Every state has a sign and a word, and colour only repeats them.

Seats' text reaches a widget through `text`, `prose` or a `Table`, and is never parsed as markup.
"""

from typing import NamedTuple

from textual.content import Content
from textual.widgets import Static

from ....charter.entries.payloads import Device
from ....charter.state.state import seconds_between
from ....ledger.entry import now
from ...views.text import one_line, printable

GOOD, WARN, BAD = "$text-success", "$text-warning", "bold $text-error"
BUSY, NEW, FAINT, STRONG = "$text-primary", "bold $text-accent", "$foreground 65%", "bold"
# Beyond this, laying text out would hold up the keys.
_LONGEST = 6000


class Mark(NamedTuple):
    text: str
    style: str = ""


Span = str | Mark

SIGNS = {
    "clean": Mark("✓", GOOD),
    "qualified": Mark("≈", WARN),
    "incomplete": Mark("◐", BUSY),
    "rejected": Mark("✗", BAD),
    "noted": Mark("·", FAINT),
    "completed": Mark("✓", GOOD),
    "running": Mark("▸", BUSY),
    "blocked": Mark("■", BAD),
    "partial": Mark("◐", BUSY),
    "missing": Mark("·", FAINT),
    "nonfinite": Mark("∞", WARN),
    "timeout": Mark("◷", WARN),
    "failed": Mark("✗", BAD),
    "voided": Mark("⊘", BAD),
    "blocking": Mark("■", BAD),
    "major": Mark("▲", WARN),
    "minor": Mark("△"),
    "open": Mark("○", STRONG),
    "upheld": Mark("✗", WARN),
    "accepted": Mark("≈", WARN),
    "dismissed": Mark("–", FAINT),
    "promoted": Mark("◆", GOOD),
    "dropped": Mark("○", FAINT),
    "crashed": Mark("✗", BAD),
    "pending": Mark("▸", BUSY),
    "supported": Mark("✓", GOOD),
    "not supported": Mark("✗", WARN),
}
IS_NEW, IS_FLAGGED, IS_SELECTED = Mark("+", NEW), Mark("!", BAD), Mark("★ ", STRONG)


def signed(word: str, shown: str | None = None) -> Mark:
    """A state's sign, before the state itself or some other text."""
    sign = SIGNS[word]
    return Mark(f"{sign.text} {word if shown is None else shown}", sign.style)


def as_mark(span: Span) -> Mark:
    return Mark(span) if isinstance(span, str) else span


def text(*spans: Span) -> Content:
    return Content.assemble(*((one_line(it.text[:_LONGEST]), it.style) for it in map(as_mark, spans)))


def listed(*spans: Span, between: str = " · ") -> Content:
    """The spans that are not empty, with something between them."""
    return text(Mark(between, FAINT)).join(text(it) for it in spans if as_mark(it).text)


def prose(said: str, style: str = "") -> Content:
    """It keeps its lines."""
    shown = Content.styled(printable(said[:_LONGEST]).expandtabs(4), style)
    return shown + text(Mark(" … `seat show` prints the rest", FAINT)) if len(said) > _LONGEST else shown


def stacked(*lines: Content) -> Content:
    return Content("\n").join(lines)


def rewrite(static: Static, content: Content, *, layout: bool = True) -> None:
    """Only if it differs, since an update lays the whole screen out again."""
    if not (isinstance(static.content, Content) and content.is_same(static.content)):
        static.update(content, layout=layout)


def age(time: str) -> str:
    seconds = seconds_between(time, now())
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= (length if unit == "min" else 2 * length):
            return f"{int(abs(seconds) // length)} {unit} {'ago' if seconds > 0 else 'ahead'}"
    return "just now"


def moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]}"


def device_name(device: Device) -> str:
    return f"{device.host} {device.uuid[:12] or device.kind}"


def aim(metric: str, goal: str) -> str:
    return f"{metric} {'↑' if goal == 'max' else '↓'}"
