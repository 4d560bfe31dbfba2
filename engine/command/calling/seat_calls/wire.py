"""Plain data as bytes. Reading makes only the types that are listed here, and runs nothing that was sent.

A message is two lengths, a JSON document, and then the raw bytes of its arrays, in the order of mention.
A JSON scalar stands for itself, and any other value is a list that starts with a tag. Both sides number the
containers that can change as they meet them, so a second mention, in a request or its reply, is a number.
"""

from __future__ import annotations

import collections
import json
import marshal
import math
import socket
import struct
import sys
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

MOST_BYTES = 1 << 30
_LENGTHS = struct.Struct("<QQ")
_BUFFER_BYTES, _SAMPLED_BYTES = 1 << 22, 256
_SCALARS = {type(None), bool, float, str}
_TABLES: dict[str, Any] = {
    "dict": dict,
    "Counter": collections.Counter,
    "OrderedDict": collections.OrderedDict,
}
_TAGS: dict[type, str] = {list: "list", set: "set", bytearray: "bytearray", collections.defaultdict: "dict"}
_TAGS.update((kind, tag) for tag, kind in _TABLES.items())
_PACKED = {float: "d", int: "q"}
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class TooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(f"at most {MOST_BYTES >> 30} GiB can pass between the scorer and the candidate")


class Channel:
    """A socket that carries one request, and then its reply, at a time."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self.end, self.incoming = end, end.makefile("rb")

    def close(self) -> None:
        self.incoming.close()
        self.end.close()


def raw(numbers: Any) -> memoryview:
    """The bytes of a NumPy array, row by row. They are its own if they already lie in that order."""
    if not numbers.nbytes:
        return memoryview(bytearray())
    return memoryview(numbers.ravel().view("u1"))


class Writer:
    """Builds one message. `other` gives the node for what is not plain data, or raises."""

    def __init__(self, other: Callable[[Any], Any], known: Iterable[Any] = ()) -> None:
        self._other, self.containers = other, list(known)
        self._numbers = {id(container): number for number, container in enumerate(self.containers)}
        self._blocks: list[Any] = []

    def message(self, document: Any) -> list[Any]:
        text, size = _encode(document).encode(), sum(map(len, self._blocks))
        if len(text) + size > MOST_BYTES:
            raise TooLarge
        parts = [_LENGTHS.pack(len(text), size) + text, *self._blocks]
        # Each write costs a system call, and joining costs a copy.
        return [b"".join(parts)] if size < 4096 * len(parts) else parts

    def fingerprint(self, nodes: Any) -> int:
        """Equal values give equal numbers. It looks at only a sample of each array, to cost little time."""
        samples = (bytes(block[:: len(block) // _SAMPLED_BYTES | 1]) for block in self._blocks)
        return hash((marshal.dumps(nodes, 2), *samples))

    def node(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is int:
            return value if value.bit_length() < 64 else ["int", hex(value)]
        if kind is tuple or kind is frozenset:
            return [kind.__name__, self.items(value)]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        if kind in _TAGS:
            self._number(value)
            return [_TAGS[kind], self.contents(value)]
        return self._rarer(value, kind)

    def _rarer(self, value: Any, kind: type) -> Any:
        numpy = sys.modules.get("numpy")
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, bytes):
            return ["bytes", self._block(value)]
        if numpy and kind in (numpy.ndarray, numpy.memmap):
            self._number(value)
            return ["array", self.contents(value)]
        if numpy and isinstance(value, numpy.generic):
            return ["scalar", self.contents(numpy.array(value))]
        if isinstance(value, int):
            return self.node(int(value))
        if isinstance(value, float):
            return float(value)
        if kind is complex:
            return ["complex", value.real, value.imag]
        if kind is range:
            return ["range", self.items((value.start, value.stop, value.step))]
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return ["named", list(value._fields), self.items(value)]  # type: ignore[attr-defined]
        if (kind.__module__, kind.__name__) == ("fractions", "Fraction"):
            return ["fraction", self.items((value.numerator, value.denominator))]
        if (kind.__module__, kind.__name__) == ("decimal", "Decimal"):
            return ["decimal", str(value)]
        return self._other(value)

    def contents(self, container: Any) -> Any:
        if isinstance(container, dict):
            return [self.items(container.keys()), self.items(container.values())]
        if isinstance(container, (list, set)):
            return self.items(container)
        if isinstance(container, bytearray):
            return self._block(container)
        # The order in memory changes how fast code runs, so Fortran's is kept.
        flags, kind = container.flags, container.dtype
        is_turned = flags.f_contiguous and not flags.c_contiguous
        rows = container.T if is_turned else container
        described = self.node(kind.descr if kind.names else kind.str)
        values = self.items(rows.ravel().tolist()) if kind.hasobject else self._block(raw(rows))
        return [described, rows.shape, is_turned, flags.writeable, values]

    def items(self, values: Any) -> Any:
        kinds = set(map(type, values))
        if len(kinds) == 1 and len(values) > 4 and (code := _PACKED.get(next(iter(kinds)))):
            try:
                return [code, self._block(memoryview(array(code, values)).cast("B"))]
            except OverflowError:
                pass
        return ["as is", list(values)] if kinds <= _SCALARS else ["each", [*map(self.node, values)]]

    def _number(self, container: Any) -> None:
        self._numbers[id(container)] = len(self.containers)
        self.containers.append(container)

    def _block(self, block: Any) -> int:
        self._blocks.append(block)
        return len(block)


class Reader:
    """Reads one message. Take the nodes of its `document` in the order in which they were written."""

    def __init__(self, channel: Channel, other: Callable[..., Any], known: Iterable[Any] = ()) -> None:
        self._incoming, self._other, self.containers = channel.incoming, other, list(known)
        self._left = _LENGTHS.size
        length, size = _LENGTHS.unpack(self._take(_LENGTHS.size))
        if length + size > MOST_BYTES:
            raise TooLarge
        self._left = length + size
        self.document = json.loads(self._take(length).decode())

    def finish(self) -> None:
        if self._left:
            raise ValueError("the message holds more than it describes")

    def value(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        tag, body = node[0], node[1]
        if tag == "tuple":
            return tuple(self.items(body))
        if tag == "again":
            return self.containers[body]
        if tag in _TABLES or tag in ("list", "set", "bytearray"):
            container = (_TABLES.get(tag) or {"list": list, "set": set, "bytearray": bytearray}[tag])()
            self.containers.append(container)
            self.refill(container, body)
            return container
        if tag == "array":
            number = len(self.containers)
            self.containers.append(None)
            self.containers[number] = self._array(*body)
            return self.containers[number]
        return self._rarer(tag, body, node)

    def _rarer(self, tag: str, body: Any, node: Any) -> Any:
        if tag == "scalar":
            return self._array(*body)[()]
        if tag == "int":
            return int(body, 16)
        if tag == "bytes":
            return self._take(body)
        if tag == "frozenset":
            return frozenset(self.items(body))
        if tag == "complex":
            return complex(body, node[2])
        if tag == "range":
            return range(*self.items(body))
        if tag == "named":
            return _named_tuple(tuple(body))(*self.items(node[2]))
        if tag == "fraction":
            return __import__("fractions").Fraction(*self.items(body))
        if tag == "decimal":
            return __import__("decimal").Decimal(body)
        return self._other(*node)

    def refill(self, container: Any, contents: Any) -> None:
        if isinstance(container, list):
            container[:] = self.items(contents)
        elif isinstance(container, dict):
            pairs = dict(zip(self.items(contents[0]), self.items(contents[1])))
            container.clear()
            container.update(pairs)
        elif isinstance(container, set):
            members = self.items(contents)
            container.clear()
            container.update(members)
        elif isinstance(container, bytearray):
            container[:] = self._take(contents)
        else:
            container[...] = self._array(*contents).reshape(container.shape)

    def items(self, node: Any) -> list[Any]:
        how, body = node
        if how in ("d", "q"):
            return array(how, self._take(body)).tolist()
        return list(body) if how == "as is" else [*map(self.value, body)]

    def _array(
        self, described: Any, shape: list[int], is_turned: bool, is_writable: bool, values: Any
    ) -> Any:
        import numpy

        kind = numpy.lib.format.descr_to_dtype(self.value(described))
        if kind.hasobject:
            items = self.items(values)
            rows = numpy.empty(len(items), kind)
            for place, item in enumerate(items):
                rows[place] = item
            rows = rows.reshape(shape)
        else:
            self._spend(math.prod(shape) * kind.itemsize)
            rows = numpy.empty(shape, kind)
            if rows.nbytes != values:
                raise ValueError("an array is not of the size that it says")
            if self._incoming.readinto(raw(rows)) != values:
                raise EOFError
        rows.flags.writeable = bool(is_writable)
        return rows.T if is_turned else rows

    def _take(self, size: int) -> bytes:
        self._spend(size)
        if len(block := self._incoming.read(size)) != size:
            raise EOFError
        return block

    def _spend(self, size: int) -> None:
        if not 0 <= size <= self._left:
            raise ValueError("the message holds less than it describes")
        self._left -= size


_NAMED_TUPLES: dict[tuple[str, ...], Any] = {}


def _named_tuple(fields: tuple[str, ...]) -> Any:
    """`namedtuple` accepts only identifiers as fields."""
    if fields not in _NAMED_TUPLES:
        _NAMED_TUPLES[fields] = collections.namedtuple("Fields", fields, rename=True)
    return _NAMED_TUPLES[fields]
