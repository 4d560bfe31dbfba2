"""What a program printed, as the lines that a person would have seen, and the JSON objects among them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..blocks import Block, Damage, OnDamage, Row, flat, in_blocks
from ..cells import flaw
from .documents import parsed_line

_BATCH_BYTES = 1 << 19
_CONTROLS = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)|\x08+")
# A bar of tqdm's, which ends in its times and whatever the script shows beside them.
BAR = re.compile(r"(?:\d+%)?\|[^|]*\| *\S+/\S+ \[[\d:]+<[^\]]*\]|(?<![\w.])\d[\w.]* \[\d\d:[\d:]+, [^\]]*\]")
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_OBJECT = re.compile(r'\{\s*"')
_MOST_TRIES = 8


class Lines(NamedTuple):
    places: Sequence[int]
    texts: list[str]
    # The same texts with 0 for every digit.
    shapes: list[str]
    # Which of them were drawn over or are progress bars, and of each whether it is a bar.
    frames: Mapping[int, bool] = {}


def printed_lines(file: Path) -> Iterator[Lines]:
    """Without colours. Each drawing of a progress bar is a line, and so is any text right after one."""
    first = 1
    for batch in _batches(file):
        if b"\x1b" in batch or b"\x08" in batch:
            batch = _CONTROLS.sub(b"", batch)
        batch = batch.replace(b"\r\n", b"\n")
        texts, shapes = (
            content.decode("utf-8-sig", "replace").split("\n") for content in (batch, batch.translate(_ZEROS))
        )
        lines = Lines(range(first, first + len(texts)), texts, shapes)
        first += len(texts) - 1
        yield _unfolded(lines) if b"\r" in batch else lines


def _batches(file: Path) -> Iterator[bytes]:
    """Each ends before a line break or a carriage return, so no line and no drawing is cut in two."""
    with file.open("rb") as content:
        waiting: list[bytes] = []
        while more := content.read(_BATCH_BYTES):
            if (end := more.rfind(b"\n") + 1 or more.rfind(b"\r")) > 0:
                yield b"".join([*waiting, more[:end]])
                waiting, more = [], more[end:]
            waiting.append(more)
        yield b"".join(waiting)


def _unfolded(lines: Lines) -> Lines:
    places, texts, shapes, frames = list[int](), list[str](), list[str](), dict[int, bool]()
    bar_ends: dict[str, int] = {}
    for place, line, line_shape in zip(lines.places, lines.texts, lines.shapes, strict=True):
        drawings = list(zip(line.split("\r"), line_shape.split("\r"), strict=True))
        for at, (text, shape) in enumerate(drawings, 1):
            if shape not in bar_ends:
                bar_ends[shape] = bar.end() if (bar := BAR.search(shape, 0, 1000)) else 0
            end = bar_ends[shape]
            for part, is_frame in ((slice(end), True), (slice(end, None), at < len(drawings))):
                if text[part].strip():
                    frames |= {len(texts): part.start is None} if is_frame else {}
                    places.append(place)
                    texts.append(text[part])
                    shapes.append(shape[part])
    return Lines(places, texts, shapes, frames)


def printed_objects(file: Path, on_damage: OnDamage) -> Iterator[Block]:
    """The lines that are JSON objects, among whatever else was printed."""
    for lines in printed_lines(file):
        yield from in_blocks(
            (place, row)
            for place, text in zip(lines.places, lines.texts, strict=True)
            if "{" in text
            for row in _objects(place, text.strip(), on_damage)
        )


def _objects(place: int, line: str, on_damage: OnDamage) -> list[Row]:
    if line.startswith('{"') and (row := parsed_line(line)) is not None:
        return [row]
    rows: list[Row] = []
    end = position = 0
    for _ in range(_MOST_TRIES + line.count("}{")):
        if (opening := _OBJECT.search(line, position)) is None:
            break
        is_alone = not line[end : opening.start()].strip()
        try:
            row, position = json.JSONDecoder().raw_decode(line, opening.start())
        except (ValueError, RecursionError):
            if is_alone:
                on_damage(Damage(place, f"line {place} is not a JSON object", line))
                break
            position = opening.end()
            continue
        # Several processes may print onto one line. After other text, an object may be a result or a remark.
        if is_alone:
            rows.append(row)
            end = position
        else:
            doubt = flaw("a JSON object that follows other text on its line; read it with a `pattern`")
            rows.append({name: doubt for name, value in flat(row).items() if type(value) in (int, float)})
    return rows
