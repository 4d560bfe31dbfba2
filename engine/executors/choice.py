"""Which of the devices on offer an executor uses. The rule is the same for one host and for a cluster."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from ...charter import InputError, Unavailable
from ...charter.entries.payloads import Device
from ..host.devices import alike, cpu, label, usable_by_torch, usable_cores, visible_gpus

Policy = Literal["any", "cpu", "gpu"]


class HostDevices(msgspec.Struct, frozen=True):
    """What one host has."""

    cpu: Device
    cores: int
    # In CUDA's order.
    gpus: list[Device]
    # Those that the cells could compute on.
    usable: list[Device]


def survey(*, with_gpus: bool, engine: bool) -> HostDevices:
    gpus = visible_gpus() if with_gpus else []
    return HostDevices(cpu(), usable_cores(), gpus, usable_by_torch(gpus) if engine else gpus)


class DeviceRequest(msgspec.Struct, frozen=True, kw_only=True):
    """What the charter allows, the plan requires and the user asks for."""

    allowed: Callable[[Device], bool]
    policy: Policy
    device: str | None
    jobs: int | None
    # The most GPUs that one of the runs takes.
    gpus: int = 1

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}")
        if self.device is None:
            return
        if not re.fullmatch(r"cpu|mps|cuda(:\d+)?|(gpu|mig)-\S+", self._asked):
            raise InputError(f"--device {self.device!r} is none of cpu, cuda, cuda:N, mps or a GPU's UUID")
        if self.policy == ("gpu" if self._asked == "cpu" else "cpu"):
            raise InputError(f'--device {self.device} goes against the plan\'s device = "{self.policy}"')

    @property
    def _asked(self) -> str:
        return (self.device or "").lower()

    @property
    def with_gpus(self) -> bool:
        return self.policy != "cpu" and self._asked != "cpu"

    def choose(self, hosts: Sequence[HostDevices]) -> list[list[Device]]:
        """For each host its GPUs, or else for each host its CPU. A run never mixes the two."""
        reasons = []
        if self.with_gpus:
            asked = [[gpu for gpu in host.gpus if self._asks_for(gpu, host)] for host in hosts]
            if self._asked.startswith(("gpu-", "mig-")) and sum(map(len, asked)) > 1:
                raise InputError(f"--device {self.device} begins the UUID of several GPUs; give more of it")
            gpus = [
                [gpu for gpu in some if gpu in host.usable and self.allowed(gpu)]
                for some, host in zip(asked, hosts, strict=True)
            ]
            if any(enough := [some if alike(some, self.gpus) else [] for some in gpus]):
                return enough
            if any(gpus):
                most = max(gpus, key=len)
                raise Unavailable(
                    f"a run takes {self.gpus} whole GPUs of one model on one host, and can use only "
                    f"{', '.join(map(label, most))}. If other cells take fewer, --only picks those"
                )
            for gpu in (gpu for some in asked for gpu in some):
                why = "cannot be used by the installed torch" if self.allowed(gpu) else "is not authorized"
                reasons.append(f"{label(gpu)} {why}")
            if not reasons:
                seen = ", ".join(label(gpu) for host in hosts for gpu in host.gpus)
                reasons.append(f"{self.device} is not among {seen}" if seen else "no GPU is visible")
        if self.policy != "gpu" and self._asked in ("", "cpu"):
            cpus = [[host.cpu] if self.allowed(host.cpu) else [] for host in hosts]
            if any(cpus):
                return cpus
            reasons += [f"{label(host.cpu)} is not authorized" for host in hosts]
        raise Unavailable(f"no device can run this plan: {'; '.join(reasons)}")

    def _asks_for(self, gpu: Device, host: HostDevices) -> bool:
        kind, _, index = self._asked.partition(":")
        if index:
            return gpu.kind == kind and host.gpus.index(gpu) == int(index)
        return gpu.kind == kind or gpu.uuid.lower().startswith(kind)
