"""Executors run jobs away from the process that holds a seat's key. None of this imports torch."""

from collections.abc import Callable
from importlib.util import find_spec

from ...charter import InputError
from ...charter.entries.payloads import Device
from ...charter.entries.values import nearest
from .base import Executor, Slot
from .choice import DeviceRequest, Policy
from .local.executor import LocalExecutor
from .local.launcher import TRAINER
from .local.messages import Timeouts

__all__ = ["Executor", "Slot", "open_executor"]


def open_executor(
    name: str,
    *,
    allowed: Callable[[Device], bool],
    engine: bool,
    policy: Policy = "any",
    device: str | None = None,
    jobs: int | None = None,
    gpus: int = 1,
) -> Executor:
    """An executor for engine cells or for commands. Raises `Unavailable` if no device could ever serve."""
    request = DeviceRequest(allowed=allowed, policy=policy, device=device, jobs=jobs, gpus=gpus)
    trainer = TRAINER if engine else ""
    if name == "local":
        return LocalExecutor(request, trainer, Timeouts())
    if name != "ray":
        raise InputError(f"there is no executor {name!r}; {nearest(name, ['local', 'ray', 'slurm'])}")
    if find_spec("ray") is None:
        raise InputError("--executor ray needs Ray: pip install 'seatledger[ray]'")
    from .ray.executor import RayExecutor

    return RayExecutor(request, trainer, Timeouts())
