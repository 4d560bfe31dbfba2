"""A phase's numbers: those that the plan's `read` and `items` find, and those at SEAT_METRICS.

A public cause holds nothing of what was read.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from ....charter import InputError
from ....charter.entries.values import Values, nearest
from ....charter.plans.plan import Items, Plan, Read, Where
from ...errors import OutputError
from ...job import CommandJob
from ...reading.errors import Conflict, Unreadable
from ...reading.formats import STDOUT, Format, format_of
from ...reading.formats.trackers import TRACKERS
from ...reading.gathering import Gathering, ReadingRule
from ...reading.numbers import Numbers
from ...reading.series import NoNumber
from ...reading.sources import ReadSource
from ...reading.spool import Spool
from ..arguments import fill_text
from .written import RunFiles, Written

METRICS = "{metrics}"
_ELSEWHERE = ("/", "~", "$", "{data.")
_COMMANDS = {"train": "command", "score": "scorer", "test": "test command"}


class UnusableRows(OutputError):
    """No `read` can mend this, so the advice for it differs."""


class Unsettled(OutputError):
    """The number is there, and the message says what would settle it, so no other advice is needed."""


def _reads_of(job: CommandJob) -> dict[str, Read]:
    """Give the reads of the job's phase, by what messages call them."""
    reads = {f"read[{at}]": read for at, read in enumerate(job.read) if read.phase in (None, job.phase)}
    if all(read.source != METRICS for read in reads.values()):
        reads["SEAT_METRICS"] = Read(source=METRICS)
    return reads


def read_numbers(
    job: CommandJob, files: RunFiles, *, cut_off: bool, earlier: Written | None = None
) -> Numbers:
    """Unless it was `cut_off`, the phase must give the metric. `earlier` has earlier attempts' streams."""
    name, owes = job.metric.name, job.owed
    means = _item_means(job, job.items, files, cut_off=cut_off, is_due=owes == "rows") if job.items else None
    # A number that is a mean of the rows, or that this phase does not owe, is no reason to refuse it.
    wanted = (
        [] if owes == "nothing" else [it for it in (name, *job.wanted) if not means or it not in means.values]
    )
    rule = ReadingRule(job.metric, wanted, job.phase == "test", cut_off, job.refuses_conflicts)
    reads = {
        label: replace(read, where=filled(read.where, files.values)) for label, read in _reads_of(job).items()
    }
    try:
        with Spool() as spool:
            gathering = Gathering(rule, spool)
            for label, read in reads.items():
                gathering.add(label, read, sources_of(read, files, earlier))
            streams = [label for label, read in reads.items() if read.source in (STDOUT, METRICS)]
            numbers = gathering.settle(attempt=files.attempt, streams=streams)
    except Unreadable as error:
        kind = Unsettled if isinstance(error, Conflict | NoNumber) else OutputError
        raise kind(error.problem, error.explanation(hides_values=job.smoke)) from None
    if means:
        numbers.take_means(means)
    if name in numbers.values or cut_off or owes == "nothing":
        return numbers
    which = _COMMANDS[job.phase]
    if not (job.read or files.written.metrics.is_file()):
        raise OutputError(f"the {which} wrote no metrics at SEAT_METRICS, and the plan has no `read`")
    raise OutputError(
        f"the {which} gave no metric {name!r}", "; ".join([*numbers.hints, nearest(name, numbers.values)])
    )


def sources_of(
    read: Read, files: RunFiles, earlier: Written | None = None
) -> list[tuple[ReadSource, Format]]:
    written = files.written
    if (tracker := TRACKERS.get(read.source)) and not read.pattern:
        found = sorted(
            (it for root in (written.output, written.beside) for it in tracker.files(root)), key=str
        )
        return [(files.source(file), form) for file, form in found]
    if read.source in (STDOUT, METRICS):
        shown = "stdout" if read.source == STDOUT else "SEAT_METRICS"
        sources = []
        if earlier and (file := _stream(read, earlier)).is_file():
            source = files.source(file, f"an earlier attempt's {shown}")
            sources.append(source._replace(parts=source.parts or [(1, file.stat().st_size)]))
        if (file := _stream(read, written)).is_file():
            sources.append(ReadSource(file, shown, files.attempt))
    else:
        sources = files.matching(read.source)
    return [(source, format_of(source.file, read)) for source in sources]


def _stream(read: Read, written: Written) -> Path:
    return written.printed if read.source == STDOUT else written.metrics


def filled(where: Where, values: Values) -> Where:
    return {name: fill_text(it, values) if isinstance(it, str) else it for name, it in where.items()}


def _item_means(
    job: CommandJob, plan: Items, files: RunFiles, *, cut_off: bool, is_due: bool
) -> Numbers | None:
    from ...reading.item_rows import item_blocks
    from ...reading.items import answered

    plan = replace(plan, where=filled(plan.where, files.values))
    try:
        blocks = item_blocks(files.matching(plan.source), plan, job.metric.name, cut_off=cut_off)
        found = answered(blocks, plan, [job.metric.name, *job.wanted])
    except Unreadable as error:
        if cut_off and not job.smoke:
            return None
        raise UnusableRows(f"the rows at `items.from` cannot be used: {error.problem}", error.hint) from None
    if found is None and is_due and not cut_off:
        raise UnusableRows("the command wrote no rows at `items.from`", plan.source)
    return found and found.numbers


def tracker_variables(job: CommandJob, start: Path) -> Mapping[str, str | None]:
    """What keeps the trackers that the plan reads local, in every phase. None removes a variable."""
    trackers = (TRACKERS[read.source] for read in job.read if read.source in TRACKERS and not read.pattern)
    return {
        name: value and value.replace("{start}", str(start))
        for tracker in trackers
        for name, value in tracker.variables.items()
    }


def check_reads(plan: Plan) -> None:
    """Refuse at registration what could never find a number."""
    source = plan.items.source if plan.items and plan.command else ""
    if source.startswith(_ELSEWHERE) or source in (STDOUT, *TRACKERS) or METRICS in source:
        raise InputError(
            "items.from: give a path under {output}, or one relative to where the command starts"
        )
    for number, read in enumerate(plan.read):
        field = f"read[{number}]"
        try:
            groups = re.compile(read.pattern).groupindex
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"{field}.pattern: it is no regular expression: {error}") from None
        if read.pattern and not groups:
            raise InputError(
                f"{field}.pattern: name each number with a group, as in 'val loss (?P<val_loss>\\S+)'"
            )
        if read.pattern and (unknown := [name for name in read.where if name not in groups]):
            raise InputError(
                f"{field}.where: the pattern has no group {unknown[0]!r}; {nearest(unknown[0], groups)}"
            )
        if read.source.startswith(_ELSEWHERE) or (METRICS in read.source and read.source != METRICS):
            raise InputError(
                f'{field}.from: give "stdout", a tracker, a path under {{output}}, or one relative to '
                "where the command starts; other runs could write anywhere else"
            )
