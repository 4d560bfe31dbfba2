"""Writes a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(file: Path, *, durable: bool = False, shared: bool = False) -> Iterator[IO[bytes]]:
    """Give an open draft, which takes the file's place if the block ends without an error.

    A `durable` draft is flushed to the disk first. A `shared` file may be written by several processes at
    once, so each has its own draft. Any other draft has a fixed name, so that kills leave no pile of them.
    """
    path = file.with_name(f".{file.name}{f'.{os.getpid()}' if shared else ''}.partial")
    try:
        with path.open("wb") as draft:
            yield draft
            if durable:
                draft.flush()
                os.fsync(draft.fileno())
        path.replace(file)
    finally:
        path.unlink(missing_ok=True)
