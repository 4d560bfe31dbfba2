"""What a running job reports. The same events pass from a cell to its executor, and on to the seat."""

from typing import TypeAlias

import msgspec

from ..charter.entries.values import Number
from .job import Result


class Advanced(msgspec.Struct, frozen=True, tag=True):
    done: Number
    # 0 if the cell does not say.
    total: int
    # The latest of each number that it has reported.
    metrics: dict[str, Number] = {}
    # The same by step, from a cell whose numbers are read now and then and not as each comes.
    curves: dict[str, list[tuple[Number, Number]]] = {}
    # This is for the user, from a cell that has yet to start. Such an event says nothing else.
    warning: str = ""


class Finished(msgspec.Struct, frozen=True, tag=True):
    # Every path in `result.files` is readable on the seat's machine.
    result: Result


class Crashed(msgspec.Struct, frozen=True, tag=True):
    """The cell itself broke. It costs the run one of its attempts."""

    # One line for the public ledger. Never a path, a variable's value, output or an exception's text.
    cause: str
    # The end of the traceback or output. It may hold secrets and paths, so it is for the terminal alone.
    local_detail: str = ""
    # The kind of failure, as a plan's `failures` name it: "out-of-memory", or a command's exit status.
    kind: str | int | None = None
    # The command ran to its end, but no score could be read from what it left.
    is_unread: bool = False


class Interrupted(msgspec.Struct, frozen=True, tag=True):
    """The job was ended from outside, or could not be set up. It costs the run no attempt."""

    cause: str
    local_detail: str = ""
    # Nothing else will run either until someone mends the set-up, as when data has been moved.
    needs_repair: bool = False


Ended: TypeAlias = Finished | Crashed | Interrupted
Event: TypeAlias = Advanced | Ended
