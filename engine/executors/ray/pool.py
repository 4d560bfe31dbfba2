"""Keeps one Ray actor for each run that the nodes can hold, as they come and go.

An actor has as many GPUs as the largest run takes, since Ray grants one actor's all at once or not at all.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from msgspec.structs import replace
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ....charter import SeatError, Unavailable
from ....charter.entries.payloads import Device
from ...builtin.source import install_digest
from ...host.devices import alike
from ..choice import DeviceRequest, HostDevices
from ..local.messages import Timeouts
from .worker import Worker, survey_node

_SURVEY_SECONDS = 120.0
_REFRESH_SECONDS = 10.0
_PARKING_SECONDS = 60.0


class ActorProxy:
    """A `Worker` on another node. Its methods block, as those of a local one do."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: object) -> Any:
        return ray.get(getattr(self.actor, name).remote(*arguments))


@dataclass
class Node:
    id: str
    devices: list[Device]
    cores: int
    # How many runs share those cores, and how many of them may be ours.
    shares: int
    slots: int
    # Actors that sit on a GPU which the run may not use, so that Ray hands out another.
    parked: list[Any] = field(default_factory=list)
    parked_at: float = 0.0


@dataclass(eq=False)
class WorkerHandle:
    """What the seat knows of one actor."""

    node: Node
    proxy: ActorProxy
    # Resolves once Ray has placed the actor. The fields below are known from then on.
    placed: Any
    device: Device | None = None
    cache: str = ""
    folder: str = ""
    # Digests of the inputs that are known to be whole on its node.
    inputs: set[str] = field(default_factory=set)


def _on(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)


def _last_line(error: RayError) -> str:
    return str(error).strip().rpartition("\n")[2]


class WorkerPool:
    def __init__(self, request: DeviceRequest, trainer: str, timeouts: Timeouts) -> None:
        self._request = request
        self._trainer = trainer
        self._timeouts = timeouts
        self._installed = install_digest()
        self._seen: set[str] = set()
        self._nodes: list[Node] = []
        self._refreshed = time.monotonic()
        self.workers: list[WorkerHandle] = []
        # The latest reason why a node or a worker could not be used.
        self.trouble = ""

        offers = self._survey()
        if not offers:
            raise Unavailable(f"no node of the Ray cluster can run cells: {self.trouble or 'none has a CPU'}")
        chosen = request.choose(list(offers.values()))
        self._on_gpu = any(device.kind != "cpu" for devices in chosen for device in devices)
        self._cpu_shares = math.ceil((request.jobs or 1) / sum(map(bool, chosen)))
        self._admit(offers)
        if not self._nodes:
            raise Unavailable(f"no node of the Ray cluster can run cells: {self.trouble}")
        self.update()

    @property
    def capacity(self) -> int:
        return min(sum(node.slots for node in self._nodes), self._request.jobs or 2**31)

    @property
    def placing(self) -> list[WorkerHandle]:
        return [worker for worker in self.workers if worker.device is None]

    def _survey(self) -> dict[str, HostDevices]:
        """Forget the nodes that have died, and look at those that are new."""
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        alive = {node["NodeID"]: node for node in nodes if node["Alive"] and node["Resources"].get("CPU")}
        self._nodes = [node for node in self._nodes if node.id in alive]
        self.workers = [worker for worker in self.workers if worker.node.id in alive]
        # Some versions of Ray hide all GPUs from a task that asks for none, unless told not to.
        unhidden = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
        task = ray.remote(num_cpus=0, max_retries=0, runtime_env=unhidden)(survey_node)
        asked = {
            name: task.options(scheduling_strategy=_on(name)).remote(
                self._request.with_gpus, bool(self._trainer)
            )
            for name in alive
            if name not in self._seen
        }
        self._seen.update(asked)
        offers = {}
        for name, answer in asked.items():
            host, resources = alive[name]["NodeManagerHostname"], alive[name]["Resources"]
            try:
                offer, code = ray.get(answer, timeout=_SURVEY_SECONDS)
            except RayError as error:
                self.trouble = f"{host}: {_last_line(error)}"
                continue
            if code != self._installed:
                self.trouble = f"{host} has another version of seatledger than this machine"
                continue
            # Ray schedules the first so many of the GPUs that the node can see.
            gpus = offer.gpus[: int(resources.get("GPU", 0))]
            offers[name] = replace(offer, cores=max(1, int(resources["CPU"])), gpus=gpus)
        return offers

    def _admit(self, offers: dict[str, HostDevices]) -> None:
        for name, offer in offers.items():
            with suppress(SeatError):
                [devices] = self._request.choose([offer])
                if (devices[0].kind != "cpu") != self._on_gpu:
                    continue
                if not self._on_gpu:
                    self._nodes.append(Node(name, devices, offer.cores, self._cpu_shares, self._cpu_shares))
                elif (gpus := self._request.gpus) == 1 or alike(devices, gpus) == [offer.gpus]:
                    shares, slots = len(offer.gpus) // gpus, len(devices) // gpus
                    self._nodes.append(Node(name, devices, offer.cores, shares, slots))
                else:
                    self.trouble = f"Ray could give a run unlike or unauthorized GPUs of {devices[0].host}"

    def update(self, timeout: float = 0.0) -> None:
        """Take in the actors that have started, waiting that long for one, and ask for those that lack."""
        if time.monotonic() > self._refreshed + _REFRESH_SECONDS:
            self._refreshed = time.monotonic()
            for node in self._nodes:
                # So that a long wait for our GPU does not keep other users from the rest.
                if self._refreshed > node.parked_at + _PARKING_SECONDS:
                    self._unpark(node)
            self._admit(self._survey())
        if pending := self.placing:
            ray.wait([worker.placed for worker in pending], timeout=timeout)
        for worker in pending:
            if ray.wait([worker.placed], timeout=0)[0]:
                self._receive(worker)
        self._start_missing()

    def _receive(self, worker: WorkerHandle) -> None:
        try:
            devices, worker.cache, worker.folder = ray.get(worker.placed)
        except RayError as error:
            self.trouble = _last_line(error)
            self.drop(worker)
            return
        if all(device in worker.node.devices for device in devices):
            worker.device = devices[0]
        else:
            self.workers.remove(worker)
            worker.node.parked.append(worker.proxy.actor)
            worker.node.parked_at = time.monotonic()

    def _start_missing(self) -> None:
        def workers_on(node: Node) -> list[WorkerHandle]:
            return [worker for worker in self.workers if worker.node is node]

        while len(self.workers) < self.capacity:
            node = min(
                (n for n in self._nodes if len(workers_on(n)) < n.slots),
                key=lambda n: len(workers_on(n)),
            )
            # Ray takes a whole number of CPUs, or a part of one.
            cpus = node.cores // node.shares or math.floor(node.cores / node.shares * 1000) / 1000
            gpus = self._request.gpus if self._on_gpu else 0
            options = {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": _on(node.id)}
            actor_class: Any = ray.remote(Worker)
            actor = actor_class.options(max_restarts=0, max_task_retries=0, **options).remote(
                gpus, self._trainer, self._timeouts
            )
            self.workers.append(WorkerHandle(node, ActorProxy(actor), actor.describe.remote()))
        for node in self._nodes:
            if all(worker.device for worker in workers_on(node)):
                self._unpark(node)

    def _unpark(self, node: Node) -> None:
        _close_actors(node.parked)
        node.parked.clear()

    def drop(self, worker: WorkerHandle) -> None:
        """Give up on an actor. Another is asked for if its node lives."""
        if worker in self.workers:
            self.workers.remove(worker)
            ray.kill(worker.proxy.actor)
            self._refreshed = -math.inf

    def close(self) -> None:
        _close_actors([worker.proxy.actor for worker in self.workers if worker.device])
        for worker in list(self.workers):
            self.drop(worker)
        for node in self._nodes:
            self._unpark(node)


def _close_actors(actors: list[Any]) -> None:
    if actors:
        ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=10)
    for actor in actors:
        ray.kill(actor)
