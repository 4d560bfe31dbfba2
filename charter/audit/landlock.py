"""What Landlock left open, in runs that had it in place of bubblewrap. That depends on the kernel's ABI."""

import re
from collections.abc import Iterator

from ..entries.payloads import Receipt, Signed
from ..plans.matrix import Matrix
from ..results import Results
from ..results.dependencies import LANDLOCK, LEFT_IN_MEMORY, Recorded
from ..state.state import State
from .commands import counted_receipts
from .problem import AuditCheck, Problem, count
from .searches import UNCONTAINED

_ABI = re.compile(LANDLOCK.format("([0-9]{1,3})"))
# From these on, Landlock can hold signals and abstract sockets within a sandbox, and hide a socket's path.
_SCOPED_ABI, _SOCKETS_ABI = 6, 9

UNDER_LANDLOCK = AuditCheck("landlock", "noted", "The sandbox was Landlock, which keeps less than bubblewrap")


def left_open(matrix: Matrix, abi: int, *, on_gpu: bool = False) -> str:
    """Say what this plan's commands can do under Landlock, and could not under bubblewrap."""
    plan, looking = matrix.plan, "learn the size of a hidden file whose path they guess"
    if not plan.search:
        return f"commands can {looking}, though not read it" if plan.sealed else ""
    open_to = [looking, "change the modes and times of the user's files", "use the user's files in /dev/shm"]
    if abi < _SOCKETS_ABI:
        open_to.append("connect to the user's Unix sockets, and so ask a service to act for them")
    if abi < _SCOPED_ABI:
        open_to.append("signal the user's other processes")
    if matrix.pins.calls_candidate and on_gpu:
        open_to.append("read the scorer's arguments, and its seed if that is one")
    return f"candidates can {'; '.join(open_to[:-1])}; and {open_to[-1]}"


def under_landlock(state: State, results: Results) -> Iterator[Problem]:
    recorded, abis = Recorded(state), set[int]()
    runs: list[Signed[Receipt]] = []
    leaving = []
    for receipt in counted_receipts(results):
        marks = recorded.of(receipt)
        if own := [int(found[1]) for name in marks if (found := _ABI.fullmatch(name))]:
            abis.update(own)
            runs.append(receipt)
        if LEFT_IN_MEMORY in marks:
            leaving.append(receipt.index)
    on_gpu = any((device := run.payload.evidence.device) and device.kind != "cpu" for run in runs)
    if runs and (said := left_open(results.matrix, min(abis), on_gpu=on_gpu)):
        message = f"{count(len(runs), 'run')} had Landlock (ABI {min(abis)}), under which {said}"
        yield UNDER_LANDLOCK.problem(message, [receipt.index for receipt in runs])
    if leaving:
        message = (
            f"files were left in /dev/shm during {count(len(leaving), 'run')}, and Landlock does not keep "
            "later runs from them"
        )
        yield UNCONTAINED.problem(message, leaving)
