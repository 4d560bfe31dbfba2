"""Runs jobs on a Ray cluster. Nodes get jobs and files, and never a key or the study."""

import errno
import itertools
import queue
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import cast

from msgspec.structs import replace
from ray.exceptions import RayError, RayTaskError

from ....charter.entries.values import digest
from ...command import export_source
from ...errors import SetupError, needing, reason
from ...events import Advanced, Ended, Event, Finished, Interrupted
from ...files import beside, tree
from ...files.inputs import SOURCE_IS_GONE, check_inputs
from ...job import CommandJob, EngineJob, Job
from ..base import Executor, Slot
from ..choice import DeviceRequest
from ..local.messages import Timeouts
from .cluster import connected
from .copying import CopyEnd, LocalEndpoint, copy
from .pool import WorkerHandle, WorkerPool

# How soon a worker hears that it is to stop.
_POLL_SECONDS = 0.25
# How long `acquire` waits for Ray to start an actor, when no job needs attention meanwhile.
_PLACING_SECONDS = 10.0
# How long a stopped job's checkpoint may take to come back.
_RETURN_SECONDS = 60.0
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EPERM)


class _Inputs:
    """Sends the driver's data, weights and sources. Each is listed once, however many workers need it."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._lock = threading.Lock()
        self._manifests: dict[tuple[Path, tuple[str, ...]], tree.Manifest] = {}

    def export(self, job: CommandJob) -> str:
        if (source := job.pins.source) is None:
            raise SetupError("the plan pins no source for its command")
        file = self._scratch / f"{source.digest}.tar"
        with self._lock:
            if not file.exists():
                with needing(SOURCE_IS_GONE):
                    export_source(job.repository, source, file)
        return str(file)

    def send(self, name: str, endpoint: LocalEndpoint, worker: WorkerHandle, only: tuple[str, ...]) -> str:
        """Send a file or folder (or `only` these files of it), and give its path on the worker's node."""
        path = Path(name).absolute()
        with self._lock:
            if (path, only) not in self._manifests:
                if not path.exists():
                    raise SetupError("an input is missing on the seat's machine", str(path))
                inner = [f"{path.name}/{each}" for each in only or tree.list_folder(path, follow=True)]
                files = tree.read_files(path.parent, [path.name, *inner], follow=True)
                self._manifests[path, only] = tree.manifest(files)
        manifest = self._manifests[path, only]
        content = tree.digest(manifest)
        root = f"{worker.cache}/{content}"
        if content not in worker.inputs:
            copy(endpoint, str(path.parent), cast(CopyEnd, worker.proxy), root, manifest, follow=True)
            worker.inputs.add(content)
        return f"{root}/{path.name}"


class _JobThread(threading.Thread):
    """Takes one job to its worker and brings back what it leaves, while the seat goes on renewing claims."""

    def __init__(
        self, slot: Slot, worker: WorkerHandle, job: Job, inputs: _Inputs, events: "_Events"
    ) -> None:
        super().__init__(daemon=True)
        self.slot = slot
        self.stopping = threading.Event()
        # The worker is dead, or in a state that is not known.
        self.broken = False
        self._worker = worker
        self._job = job
        self._inputs = inputs
        self._events = events

    def run(self) -> None:
        ended: Ended | None
        try:
            with tempfile.TemporaryDirectory(prefix="seat-copy-") as scratch:
                ended = self._run_job(LocalEndpoint(Path(scratch)))
        except Exception as error:
            self.broken = True
            ended = self._accident(error.cause if isinstance(error, RayTaskError) else error)
        if ended:
            self._events.put((self, ended))

    def _accident(self, error: BaseException) -> Interrupted:
        if isinstance(error, RayError):
            return Interrupted("the Ray worker or its node was lost", traceback.format_exc())
        try:
            check_inputs(self._job)
        except SetupError as found:
            return found.event()
        if isinstance(error, SetupError):
            return error.event()
        is_lasting = isinstance(error, OSError) and error.errno in _UNWRITABLE
        return Interrupted(f"files could not be moved ({reason(error)})", traceback.format_exc(), is_lasting)

    def _send_inputs(self, endpoint: LocalEndpoint) -> Job:
        """Send all that the job reads to the worker's node, and give the job with its paths there."""
        job, worker = self._job, self._worker

        def send(name: str, only: tuple[str, ...] = ()) -> str:
            return name and self._inputs.send(name, endpoint, worker, only)

        job = replace(job, folder=worker.folder, data={name: send(path) for name, path in job.data.items()})
        job = replace(job, origin_file=send(job.origin_file))
        if isinstance(job, EngineJob):
            return job
        inputs = tuple(sorted({path for paths in job.inputs.values() for path in paths}))
        return replace(
            job,
            spares="",
            origins=f"{worker.cache}/origins",
            builds=f"{worker.cache}/builds-{digest(job.builds)[:24]}",
            folder_notes=job.folder_notes and f"{worker.cache}/folders-{digest(job.folder_notes)[:24]}",
            repository=send(self._inputs.export(job)),
            inputs_root=send(job.inputs_root, inputs) if inputs else "",
            # The cache holds other runs' folders, and sealed data.
            hidden=[*job.hidden, worker.cache],
        )

    def _run_job(self, endpoint: LocalEndpoint) -> Ended | None:
        worker, moved = self._worker, self._send_inputs(endpoint)
        proxy, here = worker.proxy, str(Path(self._job.folder).absolute())
        # A copy of the code that a killed attempt left is known by its files' times, which do not travel.
        beside.move_out(Path(here))
        copy(endpoint, here, cast(CopyEnd, proxy), worker.folder, endpoint.survey(here))
        if self.stopping.is_set():
            return None
        proxy.start(moved)
        ended = None
        while ended is None and not self.stopping.is_set():
            for report in proxy.poll(_POLL_SECONDS):
                if isinstance(report, Advanced):
                    self._events.put((self, report))
                else:
                    ended = report
        if ended is None:
            proxy.stop()
        # After a crash or a stop too, so that the next attempt can resume on any node.
        copy(cast(CopyEnd, proxy), worker.folder, endpoint, here, proxy.survey(worker.folder))
        if isinstance(ended, Finished):
            files = ended.result.files
            home = {role: str(here / Path(path).relative_to(worker.folder)) for role, path in files.items()}
            return Finished(replace(ended.result, files=home))
        return cast(Ended | None, ended)


_Events = queue.SimpleQueue[tuple[_JobThread, Event]]


class RayExecutor(Executor):
    def __init__(self, request: DeviceRequest, trainer: str, timeouts: Timeouts) -> None:
        with ExitStack() as resources:
            resources.enter_context(connected())
            self._inputs = _Inputs(Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="seat-"))))
            self._pool = WorkerPool(request, trainer, timeouts)
            resources.callback(self._pool.close)
            self._resources = resources.pop_all()
        self._timeouts, self._most_gpus = timeouts, request.gpus
        self._numbers = itertools.count()
        self._held: dict[Slot, WorkerHandle] = {}
        self._threads: dict[Slot, _JobThread] = {}
        self._events: _Events = queue.SimpleQueue()

    @property
    def capacity(self) -> int:
        return self._pool.capacity

    def acquire(self, gpus: int = 1) -> Slot | None:
        deadline = time.monotonic() + (0 if self._held else _PLACING_SECONDS)
        self._pool.update()
        while (slot := self._take(gpus)) is None and self._pool.placing and time.monotonic() < deadline:
            self._pool.update(_POLL_SECONDS)
        return slot

    def stop_waiting(self) -> None:
        for worker in self._pool.workers if self._most_gpus > 1 else ():
            worker.proxy.actor.stop_waiting.remote()

    def _take(self, gpus: int) -> Slot | None:
        reasons = []
        for worker in list(self._pool.workers):
            if worker.device is None or worker in self._held.values():
                continue
            try:
                held = worker.proxy.hold(gpus)
            except RayError:
                self._pool.drop(worker)
                held = f"a worker on {worker.device.host} was lost"
            if not isinstance(held, str):
                threads = max(1, worker.node.cores // (worker.node.shares * self._most_gpus))
                slot = Slot(next(self._numbers), held, threads)
                self._held[slot] = worker
                self.stop_waiting()
                return slot
            reasons.append(held)
        if self._pool.placing:
            reasons.append("Ray has yet to start a worker; other jobs may hold its devices")
        if not self._pool.capacity:
            reasons.append("no node with a usable device is alive")
        if reasons and self._pool.trouble:
            reasons.append(self._pool.trouble)
        self._obstacles = reasons
        return None

    def release(self, slot: Slot) -> None:
        self.stop(slot)
        if worker := self._held.pop(slot, None):
            # An actor takes calls in order, so this comes before any later `hold`.
            worker.proxy.actor.free.remote()

    def start(self, slot: Slot, job: Job) -> None:
        if slot in self._threads:
            raise ValueError(f"slot {slot.number} is already running a job")
        self._threads[slot] = _JobThread(slot, self._held[slot], slot.assign(job), self._inputs, self._events)
        self._threads[slot].start()

    def poll(self, timeout: float) -> list[tuple[Slot, Event]]:
        deadline = time.monotonic() + timeout
        # Here too, since a seat that is at capacity does not ask for slots, and nodes may have joined.
        self._pool.update()
        events: list[tuple[Slot, Event]] = []
        with suppress(queue.Empty):
            while True:
                thread, report = self._events.get(
                    timeout=0 if events else max(0.0, deadline - time.monotonic())
                )
                if self._threads.get(thread.slot) is thread:
                    events.append((thread.slot, report))
                    if not isinstance(report, Advanced):
                        self.stop(thread.slot)
        return events

    def stop(self, slot: Slot) -> None:
        if thread := self._threads.pop(slot, None):
            thread.stopping.set()
            thread.join(self._timeouts.grace + _RETURN_SECONDS)
            if thread.broken or thread.is_alive():
                self._pool.drop(self._held[slot])

    def close(self) -> None:
        with self._resources:
            for thread in self._threads.values():
                thread.stopping.set()
            for slot in list(self._held):
                self.release(slot)
