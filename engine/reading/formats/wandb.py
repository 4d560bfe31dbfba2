"""The log that Weights & Biases keeps of a run, online or offline. A row's place is where its record ends.

The file is LevelDB's log with a header. Blocks of 32 KiB hold chunks, and a record is one or more chunks.
"""

import struct
import zlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from ..blocks import Block, Damage, OnDamage, Row, flat, in_blocks
from ..errors import Unreadable
from .documents import parsed
from .messages import message_type

_RECORD = message_type(
    {
        "Record": {"history": (2, "History"), "summary": (3, "Summary")},
        "History": {"item": (1, "Item[]"), "step": (2, "Step")},
        "Step": {"num": (1, "int64")},
        "Summary": {"update": (1, "Item[]"), "remove": (2, "Item[]")},
        "Item": {"key": (1, "string"), "nested_key": (2, "string[]"), "value_json": (16, "string")},
    }
)
_MAGIC, _BLOCK = b":W&B\xe1\xbe\x00", 1 << 15
# A chunk begins with a checksum, its length and its type.
_CHUNK = struct.Struct("<IHB")
_WHOLE, _FIRST, _LAST = 1, 2, 4


def run_log(file: Path, on_damage: OnDamage) -> Iterator[Block]:
    """The history, and then what the script itself put in the summary."""
    summary: Row = {}
    # The summary mirrors the history, and may be a row behind it in the log of a run that was killed.
    latest: dict[str, deque[str]] = defaultdict(partial(deque, maxlen=2))

    def history() -> Iterator[tuple[int, Row]]:
        for place, record in _records(file, on_damage):
            if row := _row(record.history.item):
                for name, value in row.items():
                    latest[name].append(repr(value))
                yield (
                    place,
                    row | ({"_step": record.history.step.num} if record.history.HasField("step") else {}),
                )
            summary.update(_row(record.summary.update))
            for item in record.summary.remove:
                summary.pop(_name(item), None)

    yield from in_blocks(history())
    own = {name: value for name, value in summary.items() if repr(value) not in latest[name]}
    yield from in_blocks([(file.stat().st_size, own)], run="its summary")


def _name(item: Any) -> str:
    return item.key or ".".join(item.nested_key)


def _row(items: Iterable[Any]) -> Row:
    """Names that begin with _ are the tracker's own."""
    row = {}
    for item in items:
        with suppress(JSONDecodeError):
            if not (name := _name(item)).startswith("_"):
                row[name] = parsed(item.value_json)
    return flat(row) if dict in map(type, row.values()) else row


def _records(file: Path, on_damage: OnDamage) -> Iterator[tuple[int, Any]]:
    chunks: list[bytes] = []
    with file.open("rb") as log:
        if not _MAGIC.startswith(log.read(len(_MAGIC))):
            raise Unreadable("it is not a log of W&B in the version that is known here")
        while block := log.read(_BLOCK - log.tell() % _BLOCK):
            start, end = log.tell() - len(block), 0
            while end + _CHUNK.size <= len(block):
                checksum, length, kind = _CHUNK.unpack_from(block, end)
                content = block[end + _CHUNK.size : (end := end + _CHUNK.size + length)]
                if checksum == length == kind == 0:
                    break
                if zlib.crc32(bytes([kind]) + content) != checksum:
                    on_damage(Damage(start + end, "a record is damaged or cut short"))
                    chunks = []
                    break
                chunks = [content] if kind in (_WHOLE, _FIRST) else chunks and [*chunks, content]
                if chunks and kind in (_WHOLE, _LAST):
                    try:
                        yield start + end, _RECORD.FromString(b"".join(chunks))
                    except DecodeError:
                        on_damage(Damage(start + end, "a record is damaged"))
                    chunks = []
        if chunks:
            on_damage(Damage(log.tell(), "its last record is cut short"))
