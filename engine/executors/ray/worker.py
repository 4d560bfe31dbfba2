"""What runs on a Ray node: a look at its devices, and one actor for each slot."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import platformdirs

from ....charter import Unavailable
from ....charter.entries.payloads import Device
from ...builtin.source import install_digest
from ...events import Event
from ...files import beside, tree
from ...host.devices import Busy, cpu, visible_gpus
from ...host.turns import Turns
from ...job import Job
from ..choice import HostDevices, survey
from ..local.launcher import Launcher
from ..local.messages import Timeouts
from .copying import LocalEndpoint


def survey_node(with_gpus: bool, engine: bool) -> tuple[HostDevices, str]:
    return survey(with_gpus=with_gpus, engine=engine), install_digest()


class Worker(LocalEndpoint):
    """Holds what Ray gave it, and runs one job at a time as the local executor would."""

    def __init__(self, gpus: int, trainer: str, timeouts: Timeouts) -> None:
        self._cache = Path(
            os.environ.get("SEAT_RAY_CACHE") or platformdirs.user_cache_path("seatledger") / "ray"
        ).resolve()
        self._cache.mkdir(parents=True, exist_ok=True)
        self._scratch = Path(tempfile.mkdtemp(dir=self._cache, prefix="worker-"))
        super().__init__(self._scratch)
        # Ray has narrowed CUDA_VISIBLE_DEVICES to the GPUs that it assigned.
        devices = visible_gpus()[:gpus] if gpus else [cpu()]
        if len(devices) < gpus:
            raise Unavailable("Ray assigned a GPU that the driver does not list")
        self._devices, self._turns = devices, Turns() if gpus else None
        self._locks = ExitStack()
        self._launcher = Launcher(trainer, devices[0], timeouts)
        self._folder = self._scratch / "run"

    def describe(self) -> tuple[list[Device], str, str]:
        """The devices, the node's store of inputs by digest, and the folder for a run."""
        return self._devices, str(self._cache), str(self._folder)

    def hold(self, gpus: int) -> tuple[Device, ...] | str:
        """Take devices for one run, or else say why not."""
        if self._turns is None:
            return tuple(self._devices)
        try:
            devices, self._locks = self._turns.take(self._devices, gpus)
        except (Busy, Unavailable) as reason:
            return str(reason)
        return devices

    def stop_waiting(self) -> None:
        if self._turns:
            self._turns.leave()

    def free(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._locks.close()

    def survey(self, root: str) -> tree.Manifest:
        if Path(root) == self._folder:
            # If the job's supervisor was lost, its copy of the code is still here.
            beside.move_out(self._folder)
        return super().survey(root)

    def start(self, job: Job) -> None:
        self._launcher.start(0, job)

    def poll(self, timeout: float) -> list[Event]:
        return [report for _, report in self._launcher.poll(timeout)]

    def stop(self) -> None:
        self._launcher.stop([0])

    def close(self) -> None:
        self._launcher.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
