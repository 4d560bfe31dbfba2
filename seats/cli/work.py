"""Commands that run cells, and the data that they need."""

import os
import shlex
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from ...charter.audit.problem import count
from ...charter.entries.values import describe
from ...ledger.errors import InputError
from ..home.paths import Home
from .common import (
    answer,
    command,
    given,
    global_options,
    only_option,
    open_seat,
    plan_names,
    receipt_of,
    recorded,
    table,
    tally,
)

if TYPE_CHECKING:
    from ..home.datasets import Datasets
    from ..running.forecast import Forecast, Share


def _datasets() -> "Datasets":
    from ..study.data import datasets_here

    return datasets_here(Home(), given("study"))


@click.group(epilog="\b\nExample:\n  seat data add cifar10 cifar-10-python.tar.gz")
@global_options
def data() -> None:
    """Say where data sets are on this machine."""


@command("data add cifar10 cifar-10-python.tar.gz", "data add corpus notes.txt", group=data)
@click.argument("data_name", metavar="NAME")
@click.argument("path", type=click.Path())
@click.option("--raw", is_flag=True, help="Do not decode it for the engine; it is for command plans only.")
@click.option("--outer-classes", is_flag=True, help="Each outer folder is one class, whatever it holds.")
def add(data_name: str, path: str, raw: bool, outer_classes: bool) -> None:
    """Name a file or folder as a data set.

    The engine reads CIFAR-10 in its official editions, IDX files, class folders of images (also in an
    archive) and UTF-8 text. A command plan can pin anything. The answer names the classes, the splits and
    whatever was skipped.
    """
    added = _datasets().add(data_name, path, raw=raw, outer_classes=outer_classes)
    answer(added, f"{added.name}: {added.summary}", *(f"  {line}" for line in added.found.lines()))


@command("data fetch cifar10", group=data)
@click.argument("data_name", metavar="NAME")
def fetch(data_name: str) -> None:
    """Get cifar10, tinyshakespeare, digits or pydoc."""
    from .progress import Bars

    with Bars() as bars:
        bars.started(0, data_name)
        added = _datasets().fetch(data_name, lambda done, total: bars.advanced(0, done, total))
    answer(added, f"{added.name}: {added.summary}")


@command("data list", group=data, name="list")
def list_data() -> None:
    """List the data sets known here."""
    known = _datasets().all()
    answer(
        known,
        *table(
            ("name", "digest", "holds", "from"),
            ((it.name, it.digest[:12], it.summary, it.path) for it in known),
        ),
    )


_device = click.option("--device", metavar="D", help="cpu, cuda, cuda:N, mps or a GPU's UUID.")
_reason = click.option("--reason", required=True, help="Why. The report shows it.")


def _scope(function: Callable[..., Any]) -> Callable[..., Any]:
    for decorate in (
        only_option,
        click.option("--stage", metavar="S", help="Only this stage."),
        click.argument("plan", shell_complete=plan_names),
    ):
        function = decorate(function)
    return function


@command(
    "run crossover",
    "run crossover --stage x1 --only rule=bp --max-cells 1",
    "run width --dry-run",
    "run width --executor slurm --jobs 8 --sbatch '--partition=gpu --gpus=1 --time=4:00:00'",
)
@_scope
@_device
@click.option(
    "--jobs",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Cells at once, by default one a device. Under Slurm, workers.",
)
@click.option("--max-cells", type=click.IntRange(1), metavar="N", help="Stop after this many results.")
@click.option(
    "--executor", type=click.Choice(["local", "ray", "slurm"]), default="local", help="Where cells run."
)
@click.option(
    "--sbatch", metavar="OPTIONS", help="For each Slurm worker, such as its partition, GPUs and time."
)
@click.option("--smoke", is_flag=True, help="Start every cell briefly; fill none.")
@click.option("--dry-run", is_flag=True, help="Show what is left, and how long it should take.")
@click.option("--detach", is_flag=True, help="Return at once, and go on after this terminal has closed.")
def run(
    plan: str, stage: str | None, max_cells: int | None, smoke: bool, dry_run: bool, detach: bool, **how: Any
) -> int:
    """Claim, run and sign whatever is left of a plan.

    It picks up where it stopped, and any number of seats may run it at once. It exits 1 if a run is
    blocked: out of attempts, and waiting for `seat retry` or `seat fail`.
    """
    from .progress import Bars

    if dry_run:
        _show_forecast(open_seat().forecast(plan, stage=stage, only=how["only"]))
        return 0
    if detach:
        if smoke:
            raise InputError("give --smoke or --detach, not both")
        runner, name = open_seat().detach(plan, stage=stage, max_cells=max_cells, **how), shlex.quote(plan)
        answer(
            runner,
            f"runner {runner.pid} is running {plan}; its log is {runner.log}",
            f"next: seat wait --plan {name}, seat tail {name} --follow, or seat stop {name} --runners",
        )
        return 0
    if smoke:
        with Bars() as bars:
            check = open_seat(bars).smoke(plan, **how)
        answer(
            check,
            *check.failures,
            f"smoke {'passed' if check.passed else 'failed'}: {count(check.checked, 'cell')}"
            + (f"; not tried: {', '.join(check.untried)}" if check.untried else ""),
        )
        return int(not check.passed)
    with Bars() as bars:
        ran = open_seat(bars).run(plan, stage=stage, max_cells=max_cells, **how)
    done = tally(ran.receipts) or "nothing run"
    left = (
        f"{ran.remaining} left ({ran.left_because})" if ran.remaining else ran.left_because or "nothing left"
    )
    answer(ran, f"{plan}: {done}; {left}")
    return int(ran.blocked > 0)


def _show_forecast(ahead: "Forecast") -> None:
    def duration(seconds: float | None) -> str:
        return "unknown" if seconds is None else str(timedelta(seconds=round(min(seconds, 1e13))))

    def shares(name: str, found: "list[Share]") -> list[str]:
        rows = (
            (it.name, it.left, f"{it.seconds / 3600:,.2f}", f"{it.seconds / ahead.seconds:.0%}")
            for it in found[:20]
            if it.seconds is not None and ahead.seconds
        )
        return ["", *table((name, "left", "hours", "share"), rows)] if found[1:] and ahead.seconds else []

    answer(
        ahead,
        *[label for stage in ahead.stages for label in stage.runs][: 20 if ahead.left <= 20 else 0],
        *table(
            ("stage", "runs", "left", "time"),
            ((it.name, it.total, it.left, duration(it.seconds)) for it in ahead.stages),
        ),
        *(line for name, found in ahead.by.items() for line in shares(name, found)),
        f"{ahead.left} runs left; time: {duration(ahead.seconds)} ({ahead.basis})",
    )


@command("retry width --reason 'the disk was full'", "retry width --fresh --reason 'half a checkpoint'")
@_scope
@_reason
@click.option("--fresh", is_flag=True, help="Start them from nothing, and set their earlier files aside.")
def retry(plan: str, reason: str, **scope: Any) -> None:
    """Grant new attempts to blocked runs.

    Without --fresh, they go on from their checkpoints. It qualifies the verdict.
    """
    entries = open_seat().retry(plan, reason, **scope)
    answer(
        list(map(receipt_of, entries)),
        f"{count(len(entries), 'run')} may be tried again; next: seat run {shlex.quote(plan)}",
    )


@command("fail width --only model=huge --reason 'it does not fit on our GPUs'")
@_scope
@_reason
def fail(plan: str, reason: str, **scope: Any) -> None:
    """Sign the failure of blocked runs.

    A failed run is a result, and is never run again. It qualifies the verdict.
    """
    entries = open_seat().fail(plan, reason, **scope)
    answer(list(map(receipt_of, entries)), f"signed {count(len(entries), 'run')} as failed")


@command("claim width --json")
@_scope
@_device
def claim(plan: str, **scope: Any) -> None:
    """Take the next free run, to do it yourself.

    Keep it with `seat renew`, and end it with `seat submit receipt` or `seat release`. The result is
    labelled unattested.
    """
    if (it := open_seat().claim(plan, **scope)) is None:
        answer(None, f"no run of {plan} is free")
        return
    answer(
        it,
        f"claim #{it.index}: {it.plan} {it.stage} {describe(it.cell)} seed={it.seed}, for "
        f"{it.lease_minutes:g} minutes",
        *([shlex.join(it.command)] if it.command else []),
    )


@command("renew", "renew '#12'")
@click.argument("reference", metavar="[CLAIM]", required=False)
def renew(reference: str | None) -> None:
    """Extend the lease of one claim, or of all yours."""
    entries = open_seat().renew(reference)
    answer(list(map(receipt_of, entries)), *(list(map(recorded, entries)) or ["you hold no claim"]))


@command("release '#12' --reason 'the node is going down'")
@click.argument("reference", metavar="[CLAIM]", required=False)
@click.option("--reason", default="released by hand", help="Why.")
def release(reference: str | None, reason: str) -> None:
    """Give up one claim, or all yours.

    It spends an attempt, and a run with none left is blocked.
    """
    entries = open_seat().release(reference, reason)
    answer(list(map(receipt_of, entries)), *(list(map(recorded, entries)) or ["you hold no claim"]))


@command("select sweep")
@click.argument("plan", shell_complete=plan_names)
def select(plan: str) -> None:
    """Sign what a plan's selection rule picks.

    `seat run` does this by itself.
    """
    entry = open_seat().select(plan)
    answer(receipt_of(entry), recorded(entry))


@command("x0")
def x0() -> int:
    """Check the learning rules against their equations.

    In a study, a researcher's outcome is recorded.
    """
    from ..running.checks import run_x0

    try:
        seat = open_seat()
    except InputError:
        if given("study") or os.environ.get("SEAT_STUDY"):
            raise
        seat = None
    outcome = seat.x0() if seat else run_x0([])[0]
    rows = (
        (it.family, it.rule, it.name, f"{it.error:.2g}", f"{it.tolerance:g}", "pass" if it.passed else "FAIL")
        for it in outcome.checks
    )
    passed, entries = (
        sum(it.passed for it in outcome.checks),
        ", ".join(f"#{index}" for index in outcome.recorded),
    )
    answer(
        outcome,
        *table(("family", "rule", "check", "error", "tolerance", ""), rows),
        f"X0 {'passed' if outcome.passed else 'FAILED'}: {passed} of {len(outcome.checks)} checks"
        + (entries and f"; recorded as {entries}"),
    )
    return int(not outcome.passed)
