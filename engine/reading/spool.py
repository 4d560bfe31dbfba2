"""Sets lists aside, so that a long log takes little memory."""

import marshal
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

# Gives the list back.
Spooled = Callable[[], Sequence[Any]]

_IN_MEMORY_BYTES = 16 << 20
_SHORT = 4


class Spool:
    """It takes lists of builtin values, and gives them back until it is closed."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, prefix="seat-")  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, values: Sequence[Any]) -> Spooled:
        if isinstance(values, range) or len(values) <= _SHORT:
            return lambda: values
        start = self._file.seek(0, os.SEEK_END)
        # Version 2 looks for no shared objects, and is the fastest.
        size = self._file.write(marshal.dumps(cast(list[Any], values), 2))
        return lambda: self._get(start, size)

    def _get(self, start: int, size: int) -> Sequence[Any]:
        self._file.seek(start)
        values: Sequence[Any] = marshal.loads(self._file.read(size))
        return values
