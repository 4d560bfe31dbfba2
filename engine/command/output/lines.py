"""Patterns for the lines in which a command printed numbers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...reading.errors import masked
from ...reading.formats.printed import printed_lines

_LONGEST_LINE, _MOST_SHAPES = 1000, 20_000
_TOKEN = re.compile(
    r"""
    # What changes from run to run and measures nothing: a bar with its times, a path, a date, a time, an id.
    (?P<noise>
        (?:\d+%)?\|[^|]*\|\ *\S+/\S+\ \[[\d:]+<[^,\]]*(?:,[^,\]]*)?
        | (?<![\w.])\d[\w.]*\ \[\d\d:[\d:]+,[^,\]]*
        | (?:\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),?\ )?
          \b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\ +\d\d?\b
        | (?<!\S)(?:\.{0,2}|~)/[^\s/]+/\S*
        | (?<![\w.])(?:\d{4}[-/]\d\d[-/]\d\d|\d+:\d\d(?=:|\b(?!\.))|\d+\.\d+\.\d)[\w:.,+-]*(?<=\w)
        | \b(?=[a-f]*\d)(?=\d*[a-f]\w*[a-f])[0-9a-f]{8,}\b
    )
    | (?P<number>
        (?<![\w.@])(?<![A-Za-z]-)[-+]?
        (?:(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d])|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?|\.\d+|(?i:nan|inf)\b)
    )(?P<unit>[A-Za-zµ]{1,3}\b)?(?!\w)
    | (?P<rule>\s*[\u2501\u2578\u257a\u2580-\u259f][\s\u2501\u2578\u257a\u2580-\u259f]*|\[[=>. ]{5,}\])
    | (?P<space>\s+)
    """,
    re.VERBOSE,
)
# Up to four words right before a number. Two spaces, a comma or a dash between spaces end a label.
_LABEL = re.compile(
    r"([^\W\d][\w/'@.-]*(?<![.-])(?: [^\W\d][\w/'@.-]*(?<![.-])){0,3})(?: ?\([^()]*\))?[^\w,;]*$"
)


class Line(NamedTuple):
    pattern: str
    names: list[str]
    # The last line of its kind, with # for every digit and «» around what each group captures.
    shown: str


class _Kind(NamedTuple):
    """Lines that differ only in their numbers."""

    last: str
    lines: int
    has_commas: bool


def printed_kinds(file: Path) -> Iterator[Line]:
    """The commonest come first. A kind is left out if a later one has all its labels in another form."""
    kinds = _kinds(file)
    lines = [(line, kind) for kind in kinds if (line := _line(kind)).names]
    for at, (line, kind) in sorted(enumerate(lines), key=lambda it: -it[1][1].lines):
        later = (kind for other, kind in lines[at + 1 : at + 200] if set(other.names) > set(line.names))
        if re.match(line.pattern, kind.last) and all(re.match(line.pattern, it.last) for it in later):
            yield line


def _kinds(file: Path) -> list[_Kind]:
    """In the order of their last lines."""
    signatures: dict[str, tuple[str, bool]] = {}
    kinds: dict[str, _Kind] = {}
    for lines in printed_lines(file):
        for text, shape in zip(lines.texts, lines.shapes, strict=True):
            if len(text) > _LONGEST_LINE or ("0" not in shape and "n" not in shape.lower()):
                continue
            if shape not in signatures:
                if len(signatures) >= _MOST_SHAPES:
                    signatures.clear()
                has_commas = any("," in (token["number"] or "") for token in _TOKEN.finditer(text))
                signatures[shape] = (
                    _TOKEN.sub(_mark, text.strip()),
                    has_commas,
                )
            signature, has_commas = signatures[shape]
            if (before := kinds.pop(signature, None)) is None and len(kinds) >= _MOST_SHAPES:
                del kinds[next(iter(kinds))]
            kinds[signature] = _Kind(
                text, before.lines + 1 if before else 1, has_commas or bool(before and before.has_commas)
            )
    # A line that repeats itself is two that were printed at once.
    return [kind for signature, kind in kinds.items() if signature not in (signature * 2)[1:-1]]


def _mark(token: re.Match[str]) -> str:
    return " " if token["space"] else "\0" if token["number"] else "\1"


def _line(kind: _Kind) -> Line:
    text = kind.last.strip()
    is_indented = text != kind.last.rstrip() or text[:1].isdigit()
    pattern, shown, names = r"^\s*" if is_indented else "^", "", list[str]()
    # Where the last token ended, and where the next label may begin.
    end = label_start = 0
    # The pattern ends with the last number. What follows may vary, as when a script marks its best epoch.
    needed = ""
    for token in _TOKEN.finditer(text):
        between, end = text[end : token.start()], token.end()
        pattern, shown = pattern + _escaped(between), shown + between
        if token["number"]:
            names.append(_name(text[label_start : token.start()], names, is_series=kind.lines > 2))
            pattern += _group(token, names[-1], kind)
            shown += f"«{token['number']}»{token['unit'] or ''}"
            is_before_mark = text.startswith((".", ",") if kind.has_commas else ".", end)
            needed = pattern + "(?<![.,])" * is_before_mark
        else:
            pattern += _space(token) if token["space"] else r"\W*?" if token["rule"] else ".*?"
            shown += "…" if token["noise"] else " "
        label_start = label_start if token["space"] else end
    # With no word to know its line by, the pattern has to cover all of it.
    if not re.search(r"[^\W\d]", re.sub("«.*?»", "", shown)):
        needed = pattern + _escaped(text[end:]) + r"\s*$"
    return Line(needed, names, masked("".join(it if it.isprintable() else " " for it in shown + text[end:])))


def _group(token: re.Match[str], name: str, kind: _Kind) -> str:
    """It takes letters too, so that whatever stands in the number's place is seen and not passed over."""
    before = token.string[: token.start()]
    # A whole number may be padded to any width, and one that begins its line must not be a word.
    lead = r"\s*" if before.endswith(tuple("[(=:")) and token["number"].isdigit() else ""
    group = rf"{lead}(?P<{name}>[-+.{',' * kind.has_commas}\{'w' if before else 'd'}]+"
    group += "" if before else r"(?:e[-+]?\d+)?"
    # With another unit the group holds no number, and the line is still read.
    return group + (
        rf"?)(?:{token['unit']})?(?![.\w])" if token["unit"] and before else f"){token['unit'] or ''}"
    )


def _space(token: re.Match[str]) -> str:
    """Columns may be padded to any width, or to none beside a mark."""
    before, after = token.string[token.start() - 1], token.string[token.end()]
    if before in "|│:=[(" or after in "|│=":
        return r"\s*"
    return " " if token[0] == " " and not (before.isdigit() or after.isdigit() or after in "-+") else r"\s+"


def _name(before: str, taken: list[str], *, is_series: bool) -> str:
    """A group's name, from the text between the number and the one before it."""
    # The rest of a unit, as in 3ms/step, is no part of the next label. Nor is the value in mode=fast.
    label = _LABEL.search(re.sub(r"^/[^\W\d]+|=\w+(?= )", ",", before)[-200:])
    name = re.sub(r"\W+", "_", label[1], flags=re.ASCII).strip("_") if label else ""
    if before.strip() in ("/", "of") and taken:
        name = f"{taken[-1]}_total"
    elif before == "[" and is_series and not taken:
        name = "step"
    name = name if name.isidentifier() else f"number_{len(taken) + 1}"
    return name if name not in taken else f"{name}_{len(taken) + 1}"


def _escaped(text: str) -> str:
    """For a regular expression within TOML's single quotes."""
    escaped = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text).replace("'", r"\x27")
    return "".join(it if it.isprintable() else "." for it in escaped)
