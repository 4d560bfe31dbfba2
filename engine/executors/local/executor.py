"""Runs jobs on this host."""

from contextlib import ExitStack

from ...events import Event
from ...host.devices import Busy, lock_gpus
from ...job import Job
from ..base import Executor, Slot
from ..choice import DeviceRequest, survey
from .launcher import Launcher
from .messages import Timeouts


class LocalExecutor(Executor):
    def __init__(self, request: DeviceRequest, trainer: str, timeouts: Timeouts) -> None:
        host = survey(with_gpus=request.with_gpus, engine=bool(trainer))
        [devices] = request.choose([host])
        if devices[0].kind == "cpu":
            devices *= request.jobs or 1
        self._capacity = min(len(devices), request.jobs or len(devices))
        threads = max(1, host.cores // self._capacity)
        self._slots = [Slot(number, (device,), threads) for number, device in enumerate(devices)]
        self._held: dict[Slot, ExitStack] = {}
        self._launcher = Launcher(trainer, devices[0], timeouts)

    @property
    def capacity(self) -> int:
        return self._capacity

    def acquire(self) -> Slot | None:
        reasons = []
        if len(self._held) < self._capacity:
            for slot in (slot for slot in self._slots if slot not in self._held):
                try:
                    self._held[slot] = lock_gpus(slot.devices)
                    return slot
                except Busy as busy:
                    reasons.append(str(busy))
        self._obstacles = reasons
        return None

    def release(self, slot: Slot) -> None:
        self.stop(slot)
        if locks := self._held.pop(slot, None):
            locks.close()

    def start(self, slot: Slot, job: Job) -> None:
        self._launcher.start(slot.number, slot.assign(job))

    def poll(self, timeout: float) -> list[tuple[Slot, Event]]:
        return [(self._slots[number], event) for number, event in self._launcher.poll(timeout)]

    def stop(self, slot: Slot) -> None:
        self._launcher.stop([slot.number])

    def close(self) -> None:
        try:
            self._launcher.close()
        finally:
            for slot in list(self._held):
                self.release(slot)
