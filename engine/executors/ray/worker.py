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
from ...host.devices import Busy, cpu, lock_gpus, visible_gpus
from ...job import Job
from ..choice import HostDevices, survey
from ..local.launcher import Launcher
from ..local.messages import Timeouts
from .copying import LocalEndpoint


def survey_node(with_gpus: bool, engine: bool) -> tuple[HostDevices, str]:
    return survey(with_gpus=with_gpus, engine=engine), install_digest()


class Worker(LocalEndpoint):
    """Holds what Ray gave it, and runs one job at a time as the local executor would."""

    def __init__(self, on_gpu: bool, trainer: str, timeouts: Timeouts) -> None:
        self._cache = Path(
            os.environ.get("SEAT_RAY_CACHE") or platformdirs.user_cache_path("seatledger") / "ray"
        ).resolve()
        self._cache.mkdir(parents=True, exist_ok=True)
        self._scratch = Path(tempfile.mkdtemp(dir=self._cache, prefix="worker-"))
        super().__init__(self._scratch)
        # Ray has narrowed CUDA_VISIBLE_DEVICES to the GPU that it assigned.
        devices = visible_gpus() if on_gpu else [cpu()]
        if not devices:
            raise Unavailable("Ray assigned a GPU that the driver does not list")
        self._device = devices[0]
        self._locks = ExitStack()
        self._launcher = Launcher(trainer, self._device, timeouts)
        self._folder = self._scratch / "run"

    def describe(self) -> tuple[Device, str, str]:
        """The device, the node's store of inputs by digest, and the folder for a run."""
        return self._device, str(self._cache), str(self._folder)

    def hold(self) -> str:
        """Take the device for one run, or else say why not."""
        try:
            self._locks = lock_gpus([self._device])
        except (Busy, Unavailable) as reason:
            return str(reason)
        return ""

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
