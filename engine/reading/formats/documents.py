"""JSON and JSON Lines, and the logs of Inspect, which are JSON in a zip file."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ..blocks import MOST_ROWS, Block, Damage, OnDamage, Row, blocks_of, flat, in_blocks
from ..errors import Unreadable
from ..steps import counter_of

_NOT_AN_OBJECT = 'it must hold a JSON object, such as {"accuracy": 0.9}, or one on each line'
# The keys that name an object in a list.
_NAMES = ("name", "command")
_BATCH_CHARACTERS = 1 << 19
_decode = msgspec.json.Decoder().decode


def has_lines(file: Path) -> bool:
    """Whether it holds a value on each line. Some programs give such a file the ending .json."""
    if file.suffix.lower() in (".jsonl", ".ndjson", ".eval"):
        return file.suffix.lower() != ".eval"
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        filled = (line for line in text if line.strip())
        first, second = next(filled, ""), next(filled, "")
    return bool(second) and first.lstrip().startswith("{") and parsed_line(first) is not None


def parsed(text: str | bytes) -> Any:
    """Raises `json.JSONDecodeError`."""
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError, ValueError):
        pass
    # Python's own reader is slower, but it takes the NaN and Infinity that Python's own writer gives.
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        raise Unreadable("it is nested too deeply, or holds a number that is too long") from None


def parsed_line(line: str) -> Row | None:
    try:
        row = parsed(line)
    except json.JSONDecodeError:
        return None
    return row if isinstance(row, dict) else None


def json_lines(file: Path, on_damage: OnDamage) -> Iterator[Block]:
    first = 1
    try:
        with file.open(encoding="utf-8-sig", newline="\n") as text:
            while lines := text.readlines(_BATCH_CHARACTERS):
                yield from _line_blocks(range(first, first := first + len(lines)), lines, on_damage)
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 text") from None


def _line_blocks(places: range, lines: list[str], on_damage: OnDamage) -> Iterator[Block]:
    try:
        rows = list(map(_decode, lines))
    except (msgspec.DecodeError, RecursionError, ValueError):
        rows = []
    if set(map(type, rows)) == {dict}:
        return blocks_of(places, rows)
    sound = []
    for place, line in zip(places, lines, strict=True):
        if (row := parsed_line(line)) is not None:
            sound.append((place, row))
        elif line.strip():
            on_damage(Damage(place, f"line {place} is not a JSON object", line))
    return in_blocks(sound)


def document(file: Path) -> Any:
    if file.suffix.lower() == ".eval":
        return _inspect_log(file)
    try:
        return parsed(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise Unreadable(f"it is not JSON or JSON Lines (see line {error.lineno})") from None


def _inspect_log(file: Path) -> Any:
    """The same object that Inspect writes as JSON, with only a summary of each sample."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(file) as log:
            return {**parsed(log.read("header.json")), "samples": parsed(log.read("summaries.json"))}
    except (zipfile.BadZipFile, ZstdError, KeyError, TypeError, json.JSONDecodeError):
        raise Unreadable("it is not the log of an evaluation that Inspect has finished") from None


def document_blocks(whole: object) -> Iterator[Block]:
    """A list of objects is a series. So is one within an object, if its items give their step.

    The keys of a lone series, such as Trainer's `log_history`, stand by themselves. Those of several are
    told apart, as in `train.loss` and `val.loss`. A row's place is its number.
    """
    if isinstance(whole, list) and all(isinstance(item, dict) for item in whole):
        yield from list_blocks(whole)
        whole = {} if _is_series(whole) else _by_name(whole) or {}
    if not isinstance(whole, dict):
        raise Unreadable(_NOT_AN_OBJECT)
    top = _with_named_objects(whole)
    series = {name: top.pop(name) for name in list(top) if _is_series(top[name])}
    for name, items in series.items():
        rivals = set()
        for block in list_blocks(items):
            own = {key: cells for key, cells in block.columns.items() if not counter_of(key)}
            rivals |= own.keys() & top.keys()
            if len(series) > 1:
                block = block._replace(
                    columns={key: it for key, it in block.columns.items() if key not in own}
                )
            prefixed = {f"{name}.{key}": cells for key, cells in own.items() if len(series) > 1 or key in top}
            yield block._replace(columns=block.columns | prefixed)
        # A name that the object has too could mean either, so both stand at the last step.
        if rivals and len(series) == 1:
            last = {key: count for key, count in items[-1].items() if counter_of(key)}
            yield from in_blocks([(len(items) + 1, last | {key: top.pop(key) for key in rivals})])
    if top:
        yield from in_blocks([(sum(map(len, series.values())) + 1, top)])


def list_blocks(rows: Sequence[Row]) -> Iterator[Block]:
    for start in range(0, len(rows), MOST_ROWS):
        batch = rows[start : start + MOST_ROWS]
        yield from blocks_of(range(start + 1, start + 1 + len(batch)), batch)


def _with_named_objects(whole: Row) -> Row:
    """The keys joined with dots. A list of named objects is read as if it were keyed by their names."""
    top = flat(whole)
    waiting = list(top)
    for key in waiting:
        if not _is_series(top[key]) and (named := _by_name(top[key])):
            inner = {name: value for name, value in flat({key: named}).items() if name not in top}
            del top[key]
            top |= inner
            waiting += inner
    return top


def _by_name(items: object) -> Row | None:
    if isinstance(items, list) and all(isinstance(item, dict) for item in items):
        for key in _NAMES:
            named = {item[key]: item for item in items if isinstance(item.get(key), str)}
            if len(named) == len(items):
                return named
    return None


def _is_series(items: object) -> bool:
    if not (isinstance(items, list) and items and all(isinstance(item, dict) for item in items)):
        return False
    counters = {key for key in set().union(*items) if counter_of(key)}
    return not any(map(counters.isdisjoint, items))
