"""Inside a sandbox: `seat try`, which runs an idea in the agent's clone, on data that is not sealed."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ...charter.entries.values import Scalar, Values
from ...ledger.errors import InputError
from ..operations import Answer, Caller, Param, operation
from ..operations.common import PlanArgument
from ..operations.search import SettingsOption
from .client import ask

_OUTPUT_CHARACTERS = 4000


class Step(msgspec.Struct):
    field: str
    command: list[str]
    # Where each data set is that the command may name.
    data: dict[str, str]


class Trial(msgspec.Struct):
    """What the launcher says that a try should run."""

    folder: str
    steps: list[Step]
    values: Values
    env: dict[str, Scalar]
    remarks: list[str]


def _try(
    caller: Caller,
    plan: PlanArgument,
    *,
    settings: SettingsOption = None,
    seed: Annotated[int, Param("By default, 0.", least=0)] = 0,
) -> Answer:
    """Run the files in your working tree, to see whether they work.

    It has the champion's settings, but for those of --set. It signs nothing and spends none of the budget.
    The scorer gets other data in place of any that is sealed, so its numbers are not those of the race.
    """
    reply = ask(caller.listener, "try", {"plan": plan, "settings": settings, "seed": seed})
    trial = msgspec.convert(reply.value, Trial, strict=False)
    lines, code = [], 0
    with tempfile.TemporaryDirectory(prefix="try-") as scratch:
        output, metrics = Path(scratch, "output"), Path(scratch, "metrics.jsonl")
        output.mkdir()
        for step in trial.steps:
            arguments, variables = _invocation(trial, step, output, metrics)
            before = os.times()
            code, printed = _run(arguments, variables, trial.folder)
            _, _, user, system, wall = (now - then for now, then in zip(os.times(), before, strict=True))
            lines += [f"$ {shlex.join(arguments)}", *printed[-_OUTPUT_CHARACTERS:].splitlines()]
            lines.append(f"it took {wall:.1f} s, and {user + system:.1f} s of processor time")
            with suppress(FileNotFoundError):
                lines += metrics.read_text(errors="replace").splitlines()[-1:]
                metrics.unlink()
            if code:
                lines.append(f"`{step.field}` failed, with exit status {code}")
                break
    lines += trial.remarks
    return Answer({"ok": not code, "output": lines}, lines, int(bool(code)))


def _invocation(trial: Trial, step: Step, output: Path, metrics: Path) -> tuple[list[str], dict[str, str]]:
    from ...engine.command.arguments import data_variable, fill, fill_variables, places
    from ...engine.command.calling import seat_calls

    values = places(str(output), str(metrics), step.data) | trial.values
    variables = {data_variable(name): path for name, path in step.data.items()}
    # Here a scorer's candidate needs no sandbox of its own.
    variables |= {"SEAT_OUTPUT": str(output), "SEAT_METRICS": str(metrics), "SEAT_CANDIDATE": "env"}
    variables |= {"PYTHONUNBUFFERED": "1"}
    if "seat_calls" in step.command:
        if not (package := output.with_name("seat_calls")).exists():
            package.symlink_to(Path(seat_calls.__file__).parent)
        variables["PYTHONPATH"] = os.pathsep.join(
            filter(None, [os.environ.get("PYTHONPATH"), str(output.parent)])
        )
    return fill(step.command, values), variables | fill_variables(trial.env, values)


def _run(arguments: list[str], variables: dict[str, str], folder: str) -> tuple[int, str]:
    how: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    try:
        done = subprocess.run(arguments, cwd=folder, env=os.environ | variables, **how)
    except OSError as error:
        raise InputError(f"cannot start {arguments[0]}: {error.strerror}") from None
    return done.returncode, done.stdout.decode(sys.getfilesystemencoding(), "replace")


# No function can be defined under this name.
_try.__name__ = "try"
try_here = operation("try faster", "try faster --set lr=0.005", effect="reads")(_try)
