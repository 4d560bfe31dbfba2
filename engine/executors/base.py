"""What every executor offers the run loop: slots to hold, jobs to start in them, events to read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import msgspec

from ...charter.entries.payloads import Device
from ..events import Event
from ..job import Job


class Slot(msgspec.Struct, frozen=True):
    """A slot is held for one run. It is one or more GPUs of a host, or a share of its CPU."""

    number: int
    devices: tuple[Device, ...]
    threads: int

    @property
    def device(self) -> Device:
        """All of a slot's devices are of this one's model."""
        return self.devices[0]

    def assign(self, job: Job) -> Job:
        """Put the job on these devices. Its thread count stays, since a replay repeats the receipt's."""
        return msgspec.structs.replace(job, devices=self.devices)


class Executor(ABC):
    """Runs jobs in other processes. Use it from one thread; leaving its context stops every job."""

    # If this is set, commands inherit the variables of the process that opened it.
    is_local: ClassVar[bool] = False
    # What kept the last `acquire` from the slots that this run does not already hold.
    _obstacles: Sequence[str] = ()

    @property
    @abstractmethod
    def capacity(self) -> int:
        """At most this many slots can be held at once."""

    @abstractmethod
    def acquire(self, gpus: int = 1) -> Slot | None:
        """Hold a slot for a run that takes so many GPUs until `release`, or give None if there is none now.

        After None, a turn at several GPUs is kept until the next call or `stop_waiting`.
        """

    def stop_waiting(self) -> None:  # noqa: B027
        """Let other runs have the GPUs that `acquire` is waiting for."""

    def waiting_reason(self) -> str:
        """Say why the last `acquire` gave None."""
        return "; ".join(self._obstacles) or "every slot is busy with a cell of this run"

    @abstractmethod
    def release(self, slot: Slot) -> None:
        """Give a slot back, first stopping its job if it has one."""

    @abstractmethod
    def start(self, slot: Slot, job: Job) -> None:
        """Unless it is stopped, the job ends in exactly one `Ended`. The slot stays held."""

    @abstractmethod
    def poll(self, timeout: float) -> list[tuple[Slot, Event]]:
        """Give what has happened, as soon as anything has, or an empty list after `timeout` seconds."""

    @abstractmethod
    def stop(self, slot: Slot) -> None:
        """End the slot's job by SIGTERM and, after a grace period, SIGKILL. It gives no further event."""

    @abstractmethod
    def close(self) -> None:
        """Stop all jobs at once, and release every slot."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
