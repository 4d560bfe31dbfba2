"""What a document says, apart from its format. Every string here is plain text, to be escaped on output."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import msgspec


class Link(msgspec.Struct, frozen=True, tag=True):
    text: str
    # An element's id, which is unique in the whole study.
    anchor: str = ""
    # The Markdown file that holds it, relative to `documents/`; "" for the file that holds the link.
    path: str = ""


class ServedLink(Link, frozen=True, tag=True):
    """It leads to an anchor on another page of `seat serve`, and not within the one page of a report."""


class Mark(msgspec.Struct, frozen=True, tag=True):
    """Text that stands out. The tone is a class in the style sheet, such as a verdict."""

    text: str
    tone: str = ""


class Code(msgspec.Struct, frozen=True, tag=True):
    """Our own words or a digest, never a seat's text."""

    text: str


Span = str | Link | Mark | Code
Inline = Span | list[Span]


class Paragraph(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "paragraph"
    text: Inline


class Bullets(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "bullets"
    items: Sequence[Inline]


class Listing(msgspec.Struct, frozen=True):
    """The lines of a diff or a log, with their spaces kept."""

    kind: ClassVar[str] = "listing"
    text: Sequence[str]
    # In HTML, only this shows until it is opened. With none, it is always open.
    summary: str = "The change"
    is_diff: bool = True


class Column(NamedTuple):
    title: str
    numeric: bool = False
    # Sentences, which may wrap.
    prose: bool = False


class Line(msgspec.Struct, frozen=True):
    cells: Sequence[Inline]
    anchor: str = ""


class Table(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "table"
    caption: str
    columns: Sequence[Column]
    lines: Sequence[Line]
    # A table with a name is also written as NAME.tex.
    name: str = ""


class Figure(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "figure"
    # Written as NAME.svg.
    name: str
    title: str
    caption: str
    svg: bytes
    # It fits a phone, and stands beside the text on a wide screen.
    is_narrow: bool = False
    # Draws it again, for a paper. None once it has been stored.
    pdf: Callable[[], bytes] | None = None


class Section(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "section"
    title: str
    blocks: Sequence["Block"]
    anchor: str = ""
    # In HTML, only its title shows until it is opened.
    is_folded: bool = False

    def walk(self) -> Iterator["Block"]:
        for block in self.blocks:
            yield block
            if isinstance(block, Section):
                yield from block.walk()


Block = Paragraph | Bullets | Listing | Table | Figure | Section


def spans(inline: Inline) -> list[Span]:
    return inline if isinstance(inline, list) else [inline]


def joined(items: Sequence[Span], separator: str = ", ") -> list[Span]:
    return [span for item in items for span in (separator, item)][1:]
