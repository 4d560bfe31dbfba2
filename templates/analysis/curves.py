"""Learning curves, read from a receipt's artifact. Another seat wrote it, so nothing in it is trusted."""

import math
from collections.abc import Sequence

import msgspec

from ...charter.state.selection import finite

Columns = dict[str, list[float | None]]
Curve = list[tuple[float, float]]

_MAX_VERTICES = 150
# "NaN" and "Infinity" come as strings, as in the ledger.
_COLUMNS = msgspec.json.Decoder(Columns, strict=False)


def read_columns(content: bytes | None) -> Columns | None:
    try:
        return _COLUMNS.decode(content or b"")
    except ValueError:
        return None


def curve(x: Sequence[float | None], y: Sequence[float | None]) -> Curve:
    """The finite points, thinned for drawing. The last is always kept."""
    pairs = zip(map(finite, x), map(finite, y), strict=False)
    points = [(a, b) for a, b in pairs if a is not None and b is not None]
    return points[: -1 : math.ceil(len(points) / _MAX_VERTICES) or 1] + points[-1:]
