"""The arguments and the variables with which a command is started."""

import os
import socket

from ..errors import SetupError
from ..files.beside import BESIDE
from ..job import OUTPUT, CommandJob
from .arguments import data_variable, fill, fill_variables, names_in, places, with_origin
from .output.metrics import tracker_variables
from .output.written import Written
from .view import CommandView, foreign
from .view.confined import passed_variables


def invocation(job: CommandJob, view: CommandView, written: Written) -> tuple[list[str], dict[str, str]]:
    data = {name: str(path) for name, path in view.data.items()}
    values = places(str(written.output), str(written.metrics), data)
    values["gpus"] = job.gpus
    if "port" in names_in([*job.command, *map(str, job.env.values())]):
        values["port"] = _free_port()
    values |= job.values | {"seed": job.seed, "stage": job.stage}
    if view.origin:
        values = with_origin(values, str(view.origin / OUTPUT), str(view.origin / BESIDE))
    if not (arguments := fill(job.command, values)):
        raise SetupError("the command is empty, once its lists have been spread")
    own = {name: value for name, value in ({**os.environb, **job.variables}).items() if value is not None}
    variables = {os.fsdecode(name): os.fsdecode(own[name]) for name in own if not name.startswith(b"SEAT_")}
    variables = passed_variables(variables, job.grants) if job.grants else variables
    variables = foreign.own_variables(job) if job.foreign else variables
    for name, value in tracker_variables(job, view.cwd).items():
        variables.pop(name, None)
        variables |= {name: value} if value else {}
    variables |= {data_variable(name): path for name, path in data.items()}
    variables |= {"SEAT_METRICS": str(written.metrics), "SEAT_OUTPUT": str(written.output)}
    variables |= {"SEAT_ORIGIN": str(view.origin / OUTPUT)} if view.origin else {}
    # Output is unbuffered, so that a script which is killed has still said what it printed.
    variables |= {"PWD": str(view.cwd), "PYTHONUNBUFFERED": "1"}
    variables |= fill_variables(job.env, values)
    if job.foreign:
        arguments, variables = foreign.relocated(job.foreign, view.root, arguments, variables)
    return list(map(view.repointed, arguments)), variables


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])
