"""The process that stands between an executor and one cell, and decides how the job ended.

It outlives a seat that is killed, sees its channel close, and kills the cell. It also keeps the time limit
and samples the GPU, so neither depends on how often the seat polls.
"""

import os
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from msgspec.structs import replace

from ...errors import SetupError, reason, writing
from ...events import Crashed, Ended, Finished, Interrupted
from ...files.inputs import check_inputs
from ...host.environment import Software
from ...host.threads import as_variables
from ...job import ENVIRONMENT, CommandJob, Job, Result
from .engine_cell import run_engine
from .messages import Spawned, Start
from .watch import Stopped, Watch


def supervise(channel: Connection, start: Start, trainer: str, software: Software | None) -> None:
    """`trainer` and `software` are the module that runs engine cells, and what it runs on."""
    job, watch = start.job, Watch(channel, start)
    watch.tell(Spawned(os.getpid()))
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(device.uuid for device in job.devices)
    os.environ.update(as_variables(job.threads, job.library_threads))
    try:
        ended = _run(job, watch, trainer, software)
        if not isinstance(ended, Finished):
            watch.heed()
    except Stopped as stop:
        ended = Interrupted(str(stop))
    watch.tell(ended)


def _run(job: Job, watch: Watch, trainer: str, software: Software | None) -> Ended:
    try:
        with writing():
            Path(job.folder).mkdir(parents=True, exist_ok=True)
        if isinstance(job, CommandJob):
            # GitPython needs git, which an engine plan does not.
            from .command_cell import run_command

            ended = run_command(job, watch)
        elif software:
            ended = run_engine(job, watch, trainer)
            ended = _finish(job, watch, ended.result, software) if isinstance(ended, Finished) else ended
        else:
            raise SetupError("this executor was opened for commands, and the job has none")
        if isinstance(ended, Crashed):
            check_inputs(job)
        return ended
    except Stopped:
        raise
    except Exception as error:
        if watch.processes.leader:
            watch.processes.end(watch.timeouts.grace)
        if isinstance(error, SetupError):
            return error.event()
        cause = f"the cell could not be set up or collected ({reason(error)})"
        return Interrupted(cause, traceback.format_exc(), needs_repair=True)


def _finish(job: Job, watch: Watch, result: Result, software: Software) -> Finished:
    listing = Path(job.folder).absolute() / ENVIRONMENT
    with writing():
        listing.write_bytes(software.listing(job.device))
    evidence = replace(result.evidence, device=job.device, shared=watch.shared)
    return Finished(replace(result, evidence=evidence, files=result.files | {"environment": str(listing)}))
