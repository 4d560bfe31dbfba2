"""Patterns for the lines in which a command printed numbers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...reading.errors import masked
from ...reading.formats.printed import printed_lines
from ...reading.labels import SPACED_UNIT, name_before, words_in

_LONGEST_LINE, _MOST_SHAPES = 1000, 20_000
# Each kind of line is held against this many before and after it.
_NEAR = 200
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
_NAMES_LISTED = re.compile(r"[^\W\d]\w*\s*[,;&|]\s*[^\W\d][^,;]*$")
_NUMBER_FOLLOWS = re.compile(r"%?(?:\s*[,;|]\s*|\s+)[-+]?\.?\d")


class PrintedLine(NamedTuple):
    pattern: str
    names: list[str]
    # The last line of its kind, with # for every digit and «» around what each group captures.
    shown: str
    # A pattern that knows each number by its name alone.
    loose: str


class _Kind(NamedTuple):
    """Lines that differ only in their numbers."""

    last: str
    lines: int
    has_commas: bool


def printed_kinds(file: Path) -> Iterator[PrintedLine]:
    """The commonest come first. A kind is left out if a later one has all its labels in another form."""
    kinds = _kinds(file)
    lines = [(line, kind) for kind in kinds if (line := _line(kind)).names]
    offered = set()
    for at, (line, kind) in sorted(enumerate(lines), key=lambda pair: -pair[1][1].lines):
        if not (match := re.match(line.pattern, kind.last)):
            continue
        others = [other for other in lines[max(0, at - _NEAR) : at + _NEAR] if other[1] is not kind]
        pattern = line.loose if _is_enough(line, match, others) else line.pattern
        later = (own for other, own in lines[at + 1 : at + _NEAR] if set(other.names) > set(line.names))
        if pattern not in offered and all(re.match(pattern, own.last) for own in later):
            offered.add(pattern)
            yield line._replace(pattern=pattern)


def _is_enough(line: PrintedLine, strict: re.Match[str], others: list[tuple[PrintedLine, _Kind]]) -> bool:
    """Whether the loose pattern captures the same, and matches no line that could be another series."""
    loose = re.match(line.loose, strict.string)
    if not loose or loose.groupdict() != strict.groupdict() or re.match(line.loose, ""):
        return False
    return all(
        _words(strict.string[: loose.end()]) == _words(match.string[: match.end()])
        for _, kind in others
        if (match := re.match(line.loose, kind.last))
    )


def _words(text: str) -> list[str]:
    return [text[word] for word in words_in(text, 0, len(text))]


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


def _line(kind: _Kind) -> PrintedLine:
    """Each number is found by its name, since whatever stands between them may change as a run goes on."""
    text = kind.last.strip()
    is_indented = text != kind.last.rstrip() or text[:1].isdigit()
    start, shown, names = r"^\s*" if is_indented else "^", "", list[str]()
    # A number's part begins after the number before it. The strict form spells all of that out.
    strict, loose, part = start, "", ""
    # Where the last token ended, and where the next name may begin.
    end = label_start = 0
    for token in _TOKEN.finditer(text):
        between, end = text[end : token.start()], token.end()
        part, shown = part + _escaped(between), shown + between
        if not token["number"]:
            part += _space(token) if token["space"] else r"\W*?" if token["rule"] else ".*?"
            shown += "…" if token["noise"] else " "
            label_start = label_start if token["space"] else end
            continue
        label = name_before(text, token.start(), label_start)
        before = text[label_start : token.start()]
        # In "loss, accuracy: 0.2 0.9" the last name is not the first number's.
        is_listed = _NAMES_LISTED.search(before[-200:]) and _NUMBER_FOLLOWS.match(text, end)
        names.append(_name("" if is_listed else text[label], before, names, is_series=kind.lines > 2))
        is_before_mark = text.startswith((".", ",") if kind.has_commas else ".", end)
        group = _group(token, names[-1], kind) + "(?<![.,])" * is_before_mark
        if text[label]:
            lead = r".*?(?<![\w/.@-])" if loose or re.search(r"\w", text[: label.start]) else r"^\W*"
            loose += lead + _spelt_out(text, label.start, token.start()) + group
        else:
            loose += f"(?:{'' if loose else start}{part}{group})?"
        strict, part, label_start = strict + part + group, "", end
        shown += f"«{token['number']}»{token['unit'] or ''}"
    # With no word to know its line by, the pattern has to cover all of it.
    if not re.search(r"[^\W\d]", re.sub("«.*?»", "", shown)):
        strict += part + _escaped(text[end:]) + r"\s*$"
    shown = "".join(letter if letter.isprintable() else " " for letter in shown + text[end:])
    return PrintedLine(strict, names, masked(shown), loose if loose.startswith("^") else f"^{loose}")


def _spelt_out(text: str, start: int, end: int) -> str:
    """A pattern for a number's name, and for what parts the two."""
    pattern, done = "", start
    for space in re.compile(r"\s+").finditer(text, start, end):
        pattern, done = pattern + _escaped(text[done : space.start()]) + _space(space), space.end()
    return pattern + _escaped(text[done:end])


def _group(token: re.Match[str], name: str, kind: _Kind) -> str:
    """It takes letters too, so that whatever stands in the number's place is seen and not passed over."""
    before = token.string[: token.start()]
    # A whole number may be padded to any width, and one that begins its line must not be a word.
    lead = r"\s*" if before.endswith(tuple("[(=:")) and token["number"].isdigit() else ""
    group = rf"{lead}(?P<{name}>[-+.{',' * kind.has_commas}\{'w' if before else 'd'}]+"
    group += "" if before else r"(?:e[-+]?\d+)?"
    # With another unit the group holds no number, and the line is still read.
    if not token["unit"] and (spaced := SPACED_UNIT.match(token.string, token.end())):
        unit = re.sub(r"(?<=\w{3})s$", "s?", spaced[1])
        return rf"{group}(?:\s+(?!{unit}(?![\w/]))\S+)?)"
    return group + (
        rf"?)(?:{token['unit']})?(?![.\w])" if token["unit"] and before else f"){token['unit'] or ''}"
    )


def _space(token: re.Match[str]) -> str:
    """Columns may be padded to any width, or to none beside a mark."""
    before, after = token.string[token.start() - 1], token.string[token.end()]
    if before in "|│:=[(" or after in "|│=":
        return r"\s*"
    return " " if token[0] == " " and not (before.isdigit() or after.isdigit() or after in "-+") else r"\s+"


def _name(label: str, before: str, taken: list[str], *, is_series: bool) -> str:
    """A group's name, from its number's label, or from the text `before` it since the last number."""
    name = re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_")
    if before.strip() in ("/", "of") and taken:
        name = f"{taken[-1]}_total"
    elif before == "[" and is_series and not taken:
        name = "step"
    name = name if name.isidentifier() else f"number_{len(taken) + 1}"
    return name if name not in taken else f"{name}_{len(taken) + 1}"


def _escaped(text: str) -> str:
    """For a regular expression within TOML's single quotes."""
    escaped = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text).replace("'", r"\x27")
    return "".join(letter if letter.isprintable() else "." for letter in escaped)
