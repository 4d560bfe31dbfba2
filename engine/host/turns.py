"""How runs take turns at a host's GPUs: each gets all that it needs or none, and large ones get their turn.

A run that waits for several GPUs reserves that many, by a second lock on each. No other run starts on a
reserved GPU, so small runs cannot keep taking each one as it comes free. Reserving is all or none too, so two
large runs never hold a half each.
"""

import fcntl
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack

from ...charter.entries.payloads import Device
from .devices import Busy, Foreign, GpuLock, alike, label, open_lock

_RESERVATION = "next"


class Turns:
    """One executor's place in the queue. Its reservations end with `leave`, or with its process."""

    def __init__(self) -> None:
        self._reserved: dict[Device, int] = {}

    def take(
        self, gpus: Sequence[Device], count: int, own: Collection[Device] = ()
    ) -> tuple[tuple[Device, ...], ExitStack]:
        """Lock `count` of these GPUs until the stack is closed, or raise `Busy` with every reason.

        The caller's other runs hold those that are its `own`.
        """
        reasons, reservable = [], []
        for group in alike(gpus, count):
            free, held = [], []
            with ExitStack() as locks:
                for gpu in group:
                    if gpu not in self._reserved and _is_reserved(gpu):
                        reasons.append(f"{label(gpu)} is reserved for a run that needs several")
                    elif gpu in own:
                        held.append(gpu)
                    else:
                        try:
                            locks.callback(GpuLock(gpu).release)
                            free.append(gpu)
                        except Busy as busy:
                            reasons.append(str(busy))
                            # A stranger may stay for ever, and the other GPUs would stand idle meanwhile.
                            held += [] if isinstance(busy, Foreign) else [gpu]
                    if len(free) == count:
                        self.leave()
                        return tuple(free), locks.pop_all()
            if count > 1 and len(free + held) >= count:
                reservable.append((free + held)[:count])
        self._reserve(reservable[0] if reservable else [])
        needs = [f"the next run needs {count} GPUs at once"] if count > 1 else []
        raise Busy("; ".join(needs + reasons))

    def _reserve(self, gpus: list[Device]) -> None:
        for gpu in self._reserved.keys() - gpus:
            os.close(self._reserved.pop(gpu))
        for gpu in (gpu for gpu in gpus if gpu not in self._reserved):
            if (file := _locked(gpu, fcntl.LOCK_EX)) is None:
                self.leave()
                return
            self._reserved[gpu] = file

    def leave(self) -> None:
        while self._reserved:
            os.close(self._reserved.popitem()[1])


def _locked(gpu: Device, how: int) -> int | None:
    file = open_lock(gpu, _RESERVATION)
    try:
        fcntl.flock(file, how | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(file)
        return None
    return file


def _is_reserved(gpu: Device) -> bool:
    if (file := _locked(gpu, fcntl.LOCK_SH)) is not None:
        os.close(file)
    return file is None
