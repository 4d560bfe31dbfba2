"""Turns what a command has left into a result with its numbers, or into advice on why it has none."""

import math
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.values import encode
from ..errors import OutputError, writing
from ..job import LOG, REPORTABLE_COSTS, CommandJob, Result
from ..reading.numbers import Numbers
from .output.advice import numbers_seen, rows_seen
from .output.kept import Kept
from .output.metrics import Unsettled, UnusableRows, read_numbers
from .output.written import RunFiles, Written

_FOLLOWED_BYTES = 1 << 20
_IS_KEPT = (
    "The run's output is kept. Give the corrected plan to `seat revise`, without --keep: `seat run` then "
    "reads every run's output again, and trains none of them twice."
)
_NEEDS_UPGRADE = (
    "This plan follows rules 2, which have no `combine` or `where`, so the last value is taken and the audit "
    "says so. After `seat upgrade`, a revision can settle it with no new training."
)


def read_so_far(job: CommandJob, kept: Kept, live: Written, offset: int) -> Numbers:
    """Read the latest numbers of a running command, whose part of the log starts at `offset`."""
    folder = Path(job.folder).resolve()
    printed = folder / "printed.so-far"
    with (folder / LOG).open("rb") as log:
        log.seek(max(offset, (folder / LOG).stat().st_size - _FOLLOWED_BYTES))
        printed.write_bytes(log.read(_FOLLOWED_BYTES).rpartition(b"\n")[0])
    job = replace(
        job, items=None, metric=replace(job.metric, take="last", last=None), refuses_conflicts=False
    )
    with kept.run_files(live._replace(printed=printed)) as run_files:
        return read_numbers(job, run_files, cut_off=True)


def read_again(job: CommandJob) -> Result | None:
    """Give the result of a command that has already run to its end, as the job's `read` now finds it."""
    kept = Kept(job)
    if (ending := kept.ending()) is None:
        return None
    with writing():
        kept.restore_weights()
        kept.restore_step()
    return with_numbers(job, kept, ending)


def with_numbers(job: CommandJob, kept: Kept, ending: Result) -> Result:
    """Add the numbers to how a phase ended. This raises `OutputError` if the metric is not found."""
    earlier = kept.earlier if job.phase == "train" else None
    with kept.run_files() as run_files:
        try:
            numbers = read_numbers(job, run_files, cut_off=ending.status == "timeout", earlier=earlier)
        except OutputError as error:
            advise = rows_seen if isinstance(error, UnusableRows) else numbers_seen
            seen = "" if isinstance(error, Unsettled) else advise(job, run_files)
            said = [str(error), seen, "" if job.smoke or job.in_search else _IS_KEPT]
            raise OutputError(error.cause, "\n\n".join(filter(None, said))) from None
        advice = _advice(job, numbers, run_files)
    files = kept.files()
    metrics, status = numbers.results([job.metric.name, *job.wanted]), ending.status
    # What was measured from outside comes before what a search's command says.
    if job.is_timed and (job.contained or job.metric.name not in metrics) and job.metric.name in ending.costs:
        metrics[job.metric.name] = ending.costs[job.metric.name]
    metrics |= ending.metrics
    if job.phase == "train" and (curve := numbers.curve()):
        files["curve"] = str(Path(job.folder).resolve() / "curve.json")
        with writing():
            Path(files["curve"]).write_bytes(encode(curve))
    if status == "completed" and not abs(metrics.get(job.metric.name, 0)) < math.inf:
        status = "nonfinite"
    # A search's candidate does not get to say what it cost.
    reported = {name: metrics[name] for name in REPORTABLE_COSTS if name in metrics and not job.contained}
    return replace(
        ending,
        costs=ending.costs | reported,
        status=status,
        metrics=metrics,
        items=numbers.items,
        taken=numbers.taken,
        files=files,
        detail="; ".join(filter(None, [ending.detail, *numbers.notes])),
        advice=advice,
    )


def _advice(job: CommandJob, numbers: Numbers, files: RunFiles) -> str:
    """Advise on a phase that has a result, if its reading is in doubt or gave no score."""
    if conflict := numbers.conflict:
        return f"{conflict.problem}:{conflict.explanation(hides_values=job.smoke)}\n{_NEEDS_UPGRADE}"
    if job.metric.name in numbers.values or job.owed == "nothing":
        return ""
    if error := numbers.unsettled.get(job.metric.name):
        return f"{error.problem}: {error.explanation(hides_values=job.smoke)}"
    return "\n\n".join([*numbers.hints, numbers_seen(job, files)])
