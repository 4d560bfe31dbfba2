"""What a run in progress has shown so far. It lies beside the run's folder, for other processes to read."""

from contextlib import suppress
from pathlib import Path

import msgspec

from ...charter.entries.payloads import Progress
from ...charter.entries.values import Number
from .workspace import Workspace


class Live(msgspec.Struct, kw_only=True):
    attempt: int = 0
    progress: Progress = Progress()
    # The latest of each number, and each by step. None is from the test split.
    metrics: dict[str, Number] = {}
    curves: dict[str, list[tuple[Number, Number]]] = {}
    # The log's size when training ended. What follows is the test step's, and is not shown before a receipt.
    sealed_from: int | None = None


def read_live(workspace: Workspace) -> Live | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(live_file(workspace).read_bytes(), type=Live)
    return None


def write_live(workspace: Workspace, live: Live) -> None:
    """Not flushed, and an error is let pass: nothing depends on it but the view."""
    with suppress(OSError):
        draft = live_file(workspace).with_suffix(".draft")
        draft.write_bytes(msgspec.msgpack.encode(live))
        draft.replace(live_file(workspace))


def live_file(workspace: Workspace) -> Path:
    return workspace.folder.with_name("live")
