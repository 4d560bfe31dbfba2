"""A file as rows: JSON, JSON Lines, CSV, TensorBoard events, or text under a pattern.

An error holds no path and nothing of the file's content, so it can be a public cause.
"""

import csv
import json
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...charter import InputError

Row = dict[str, Any]
# Told of a record that cannot be read. Unless it raises, the record is passed over.
Damaged = Callable[[str], None]

# The first of these that a row has says where in the run it stands.
STEPS = ("step", "global_step", "_step", "iteration", "iter", "epoch")
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NOT_FINITE = re.compile(r"-?\b(?:nan|inf|infinity)\b", re.IGNORECASE)
_STAND_IN = "0.918273645546372819"
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_NOT_AN_OBJECT = 'it must hold a JSON object, such as {"accuracy": 0.9}, or one on each line'


def refuse(problem: str) -> None:
    raise InputError(problem)


def rows(file: Path, damaged: Damaged = refuse) -> Iterator[Row]:
    """By the file's name if that tells; any other is taken for JSON or JSON Lines."""
    if "tfevents" in file.name:
        yield from _events(file, damaged)
    elif file.suffix.lower() in (".jsonl", ".ndjson", *_DELIMITERS):
        yield from table_rows(file, damaged)
    else:
        try:
            whole = _parse(_text(file))
        except json.JSONDecodeError as error:
            # Unless its first line is whole, it is one value that is broken, and not a value on each line.
            if error.msg != "Extra data":
                raise InputError(f"it is not JSON or JSON Lines (see line {error.lineno})") from None
            yield from table_rows(file, damaged)
        else:
            yield from json_rows(whole)


def table_rows(file: Path, damaged: Damaged = refuse) -> Iterator[Row]:
    """A row for each line of a CSV, TSV or JSON Lines file. CSV fields stay text; empty ones are left out."""
    delimiter = _DELIMITERS.get(file.suffix.lower())
    try:
        with file.open(encoding="utf-8-sig", newline="") as lines:
            yield from csv_rows(lines, delimiter, damaged) if delimiter else _json_lines(lines, damaged)
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None


def csv_rows(lines: Iterator[str], delimiter: str, damaged: Damaged) -> Iterator[Row]:
    # A field may hold a model's whole answer.
    csv.field_size_limit(1 << 30)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        names = [name.strip() for name in next(reader, [])]
        for fields in (it for it in reader if len(it) > 1 or "".join(it).strip()):
            if len(fields) != len(names):
                damaged(f"line {reader.line_num} has {len(fields)} fields, and the header {len(names)}")
            # A script that is started again may write its header again.
            elif [it.strip() for it in fields] != names:
                yield {name: it for name, it in zip(names, fields, strict=True) if it.strip()}
    except csv.Error:
        raise InputError(f"line {reader.line_num} is not CSV") from None


def _json_lines(lines: Iterator[str], damaged: Damaged) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = _parse(line)
            except json.JSONDecodeError:
                row = None
            if isinstance(row, dict):
                yield flat(row)
            else:
                damaged(f"line {number} is not a JSON object")


def json_rows(whole: object) -> Iterator[Row]:
    """A list of objects is a series. So is one within an object, if its items give their step.

    The keys of a lone series, such as Trainer's `log_history`, stand by themselves. Those of several are
    told apart, as in `train.loss` and `val.loss`.
    """
    if isinstance(whole, list) and all(isinstance(it, dict) for it in whole):
        yield from map(flat, whole)
        return
    if not isinstance(whole, dict):
        raise InputError(_NOT_AN_OBJECT)
    top = flat(whole)
    series = {name: items for name, items in top.items() if _is_series(items)}
    for name, items in series.items():
        prefix = f"{name}." if len(series) > 1 else ""
        for item in items:
            yield {key if key in STEPS else prefix + key: it for key, it in flat(item).items()}
    yield {name: it for name, it in top.items() if name not in series}


def _is_series(items: object) -> bool:
    return (
        isinstance(items, list)
        and bool(items)
        and all(isinstance(it, dict) and not it.keys().isdisjoint(STEPS) for it in items)
    )


def flat(table: dict[str, Any]) -> Row:
    """Nested keys joined with dots. Where a key is also given with its dots, that one stands."""
    found: Row = {}
    level = [("", table)]
    while level:
        below = []
        for prefix, inner in level:
            for key, value in inner.items():
                if isinstance(value, dict):
                    below.append((f"{prefix}{key}.", value))
                else:
                    found.setdefault(f"{prefix}{key}", value)
        level = below
    return found


def printed_lines(file: Path) -> Iterator[str]:
    """Without colours. Each redrawing of a progress bar is a line of its own."""
    with file.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            yield _COLOURS.sub("", line.rstrip("\n"))


def printed_objects(file: Path, damaged: Damaged) -> Iterator[Row]:
    """The lines that are JSON objects, among whatever else was printed."""
    return _json_lines((it if it.lstrip().startswith('{"') else "" for it in printed_lines(file)), damaged)


def matches(file: Path, pattern: str) -> Iterator[Row]:
    """A row of named groups for each match within a line."""
    expression = re.compile(pattern)
    for line in printed_lines(file):
        found = [it.groupdict() for it in expression.finditer(line)]
        # A pattern of digits would pass over a run's divergence, and leave an earlier number as its last.
        if not found and _NOT_FINITE.search(line):
            found = [it.groupdict() for it in expression.finditer(_NOT_FINITE.sub(_STAND_IN, line))]
        for groups in found:
            yield {name: "nan" if _STAND_IN in it else it for name, it in groups.items() if it is not None}


def _events(file: Path, damaged: Damaged) -> Iterator[Row]:
    """TensorBoard's own loader ends in silence at a broken record, so an early value would seem last."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.util.tensor_util import make_ndarray

    size = file.stat().st_size
    with file.open("rb") as records:
        # A TFRecord is a length of 8 bytes, a checksum of 4, the content, and another checksum.
        while header := records.read(12):
            (length,) = struct.unpack("<Q", header[:8].ljust(8, b"\0"))
            if records.tell() + length + 4 > size:
                damaged("its last event is cut short")
                return
            try:
                event = Event.FromString(records.read(length + 4)[:-4])
            except DecodeError:
                damaged("an event is damaged")
                continue
            row: Row = {}
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    row[value.tag] = _shortest(value.simple_value)
                # TensorFlow 2, and torch with `new_style`, write a scalar as a tensor of no dimensions.
                elif value.HasField("tensor") and not value.tensor.tensor_shape.dim:
                    number = make_ndarray(value.tensor)
                    row |= {value.tag: float(str(number[()]))} if number.dtype.kind in "fiu" else {}
            if row:
                yield row | {"step": event.step}


def _shortest(single: float) -> float:
    """So that a float32 0.1 is 0.1, and not 0.10000000149."""
    import numpy

    return float(str(numpy.float32(single)))


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None


def _parse(text: str) -> object:
    # Python's own reader, since it takes the NaN and Infinity that Python's own writer gives.
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        raise InputError("it is nested too deeply, or holds a number that is too long") from None
