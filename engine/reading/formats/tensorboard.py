"""The scalars of a TensorBoard event file. A row's place is the offset at which its record ends.

TensorBoard's own loader ends in silence at a broken record, so an early value would seem the last.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
from google.protobuf.message import DecodeError

from ....charter.entries.values import Number
from ..blocks import MOST_CELLS, Block, Damage, OnDamage
from .messages import message_type

_EVENT = message_type(
    {
        "Event": {"step": (2, "int64"), "summary": (5, "Summary")},
        "Summary": {"value": (1, "Value[]")},
        "Value": {"tag": (1, "string"), "simple_value": (2, "float"), "tensor": (8, "Tensor")},
        "Tensor": {
            "dtype": (1, "int32"),
            "shape": (2, "Shape"),
            "content": (4, "bytes"),
            "float_val": (5, "float[]"),
            "double_val": (6, "double[]"),
            "int_val": (7, "int32[]"),
            "int64_val": (10, "int64[]"),
        },
        "Shape": {"dim": (2, "bytes[]")},
    }
)
# For each type of tensor that holds a number: the field of its value, and how its raw content is packed.
_SINGLE = 1
_TENSORS = {
    _SINGLE: ("float_val", "<f"),
    2: ("double_val", "<d"),
    3: ("int_val", "<i"),
    9: ("int64_val", "<q"),
}
# A record is a length of 8 bytes, a checksum of 4, the event, and another checksum.
_HEADER, _CHECKSUM = 12, 4

# By tag, and whether the values are of 32 bits: each value's place and step, and the value.
_Scalars = dict[tuple[str, bool], list[tuple[int, int, Number]]]


def events(file: Path, on_damage: OnDamage) -> Iterator[Block]:
    scalars: _Scalars = defaultdict(list)
    for count, (place, event) in enumerate(_events(file, on_damage), 1):
        for value in event.summary.value:
            if value.HasField("simple_value"):
                scalars[value.tag, True].append((place, event.step, value.simple_value))
            # TensorFlow 2, and torch with `new_style`, write a scalar as a tensor of no dimensions.
            elif (number := _scalar(value.tensor)) is not None:
                scalars[value.tag, value.tensor.dtype == _SINGLE].append((place, event.step, number))
        if count % MOST_CELLS == 0:
            yield from _blocks(scalars)
            scalars.clear()
    yield from _blocks(scalars)


def _events(file: Path, on_damage: OnDamage) -> Iterator[tuple[int, Any]]:
    size, end = file.stat().st_size, 0
    with file.open("rb") as records:
        while header := records.read(_HEADER):
            length = int.from_bytes(header[:8], "little")
            if (end := end + _HEADER + length + _CHECKSUM) > size:
                on_damage(Damage(size, "its last event is cut short"))
                return
            try:
                yield end, _EVENT.FromString(records.read(length + _CHECKSUM)[:length])
            except DecodeError:
                on_damage(Damage(end, "an event is damaged"))


def _scalar(tensor: Any) -> Number | None:
    if tensor.dtype not in _TENSORS or tensor.shape.dim:
        return None
    field, packing = _TENSORS[tensor.dtype]
    is_packed = len(tensor.content) == struct.calcsize(packing)
    return next(iter(struct.unpack(packing, tensor.content) if is_packed else getattr(tensor, field)), None)


def _blocks(scalars: _Scalars) -> Iterator[Block]:
    for (tag, is_single), rows in sorted(scalars.items(), key=lambda item: item[1][-1][0]):
        places, steps, values = map(list, zip(*rows, strict=True))
        if is_single:
            # So that a float32 0.1 is 0.1, and not 0.10000000149.
            values = list(map(float, numpy.array(values, numpy.float32).astype(str).tolist()))
        # A script that gives no step has 0 for every value.
        yield Block(places, {tag: values} | ({"step": steps} if any(steps) or len(steps) == 1 else {}))
