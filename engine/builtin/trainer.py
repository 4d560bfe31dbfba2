"""What an executor calls to run an engine cell. It checks the job's inputs, and hands it to `training`."""

import functools
import importlib
from pathlib import Path

import torch
from msgspec.structs import replace

from ...adapters.catalog import NETWORKS, RULES
from ...adapters.registry import load
from ...charter.entries.payloads import Status
from ...charter.plans.plan import network_key
from ..errors import writing
from ..files.inputs import check_weights, engine_source
from ..job import EngineJob, OnStep, Result
from ..training import phases
from ..training.hardware import keep_freed_memory
from ..training.settings import parse
from .source import own_code

# Of one batch's forward pass. With less to do, a thread is mostly waited for, and some of oneDNN's kernels
# wait by spinning: on a busy CPU each such wait lasts one of the scheduler's turns.
_MACS_A_THREAD = 50_000_000
# Read once, when the code is loaded: a file edited under a running server is not what its cells run.
_loaded_code = functools.cache(own_code)


def warm_up() -> None:
    """Does what every cell would repeat, in the process they fork from. Starts no thread and no CUDA."""
    keep_freed_memory()
    _loaded_code()
    for rule in RULES.values():
        load(rule.implementation)
    for architecture in NETWORKS.values():
        load(architecture.builder)
    # An optimizer imports torch's compiler on first use. With no gradient, this step runs no kernel.
    torch.optim.SGD([torch.empty(0)]).step()
    for module in ("mmap", "numpy.ctypeslib", "numpy.random"):
        importlib.import_module(module)


def _useful_threads(job: EngineJob) -> int:
    """It follows the network and the batch, never the rule or the load, so that compared runs get as many."""
    if (network := job.pins.networks.get(network_key(job.values))) is None:
        return job.threads
    return max(1, min(job.threads, network.macs * parse(job.values).batch_size // _MACS_A_THREAD))


def run(job: EngineJob, progress: OnStep) -> Result:
    """Runs one phase of an engine cell in this process."""
    with writing():
        Path(job.folder).mkdir(parents=True, exist_ok=True)
    source = engine_source(job, _loaded_code())
    if job.phase == "device":
        return _check_device(job)
    check_weights(job)
    job = replace(job, threads=_useful_threads(job))
    return phases.test(job, source) if job.phase == "test" else phases.train(job, source, progress)


def _check_device(job: EngineJob) -> Result:
    """Its `detail` has a line for each cell that differs."""
    from ..x0.agreement import compare_with_cpu

    found = compare_with_cpu(job.device.kind, job.cells, deterministic=job.deterministic)
    failures = [
        f"{it.family} {it.rule}: {it.name} differs by {it.error:.2g}, over {it.tolerance:g}"
        for it in found
        if not it.passed
    ]
    status: Status = "failed" if failures else "completed"
    return Result(status=status, metrics={"checked": len(found)}, detail="\n".join(failures))
