"""Runs jobs on this host."""

from contextlib import ExitStack

from ...events import Event
from ...host.devices import Busy
from ...host.turns import Turns
from ...job import Job
from ..base import Executor, Slot
from ..choice import DeviceRequest, survey
from .launcher import Launcher
from .messages import Timeouts


class LocalExecutor(Executor):
    is_local = True

    def __init__(self, request: DeviceRequest, trainer: str, timeouts: Timeouts) -> None:
        host = survey(with_gpus=request.with_gpus, engine=bool(trainer))
        [devices] = request.choose([host])
        if not (on_gpu := devices[0].kind != "cpu"):
            devices *= request.jobs or 1
        self._capacity = min(len(devices), request.jobs or len(devices))
        # A run has a process for each of its GPUs, and every process takes this many threads.
        processes = self._capacity * request.gpus
        self._threads = max(1, host.cores // (min(processes, len(devices)) if on_gpu else processes))
        self._devices, self._on_gpu, self._turns = devices, on_gpu, Turns()
        # By number, which is the place of its first device.
        self._held: dict[int, tuple[Slot, ExitStack]] = {}
        self._launcher = Launcher(trainer, devices[0], timeouts)

    @property
    def capacity(self) -> int:
        return self._capacity

    def acquire(self, gpus: int = 1) -> Slot | None:
        self._obstacles = []
        if len(self._held) >= self._capacity:
            return None
        if self._on_gpu:
            own = [device for slot, _ in self._held.values() for device in slot.devices]
            try:
                devices, locks = self._turns.take(self._devices, gpus, own)
            except Busy as busy:
                self._obstacles = [str(busy)]
                return None
            number = self._devices.index(devices[0])
        else:
            devices, locks = (self._devices[0],), ExitStack()
            number = min(set(range(self._capacity)) - self._held.keys())
        self._held[number] = (slot := Slot(number, devices, self._threads)), locks
        return slot

    def stop_waiting(self) -> None:
        self._turns.leave()

    def release(self, slot: Slot) -> None:
        self.stop(slot)
        if held := self._held.pop(slot.number, None):
            held[1].close()

    def start(self, slot: Slot, job: Job) -> None:
        self._launcher.start(slot.number, slot.assign(job))

    def poll(self, timeout: float) -> list[tuple[Slot, Event]]:
        return [(self._held[number][0], event) for number, event in self._launcher.poll(timeout)]

    def stop(self, slot: Slot) -> None:
        self._launcher.stop([slot.number])

    def close(self) -> None:
        try:
            self._launcher.close()
        finally:
            self.stop_waiting()
            for slot, _ in list(self._held.values()):
                self.release(slot)
