"""Operations that run cells, and that name the data which those need."""

import os
import shlex
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import replace

from ...charter.audit.problem import count
from ...charter.entries.values import describe, plain
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from .caller import Caller
from .common import (
    DetachOption,
    DeviceOption,
    ExecutorChoice,
    OnlyOption,
    PlanArgument,
    ReasonOption,
    StageOption,
    recorded,
    signed,
    signed_each,
    table,
    tally,
)
from .definition import Answer, OperationGroup, Param, operation
from .pages import Paged

if TYPE_CHECKING:
    from ..home.datasets import Datasets
    from ..running.forecast import Forecast

# A forecast lists at most this many runs, or values of one axis.
_LISTED = 20

ClaimArgument = Annotated[str | None, Param("'#index', or the start of the claim's id.")]


def _datasets(caller: Caller) -> "Datasets":
    from ..home.paths import Home
    from ..study.data import datasets_here

    return datasets_here(Home(caller.home), caller.study)


@operation("data add cifar10 cifar-10-python.tar.gz", "data add corpus notes.txt")
def data_add(
    caller: Caller,
    name: str,
    path: Annotated[str, Param(is_path=True)],
    *,
    raw: Annotated[bool, Param("Do not decode it for the engine; it is for command plans only.")] = False,
    outer_classes: Annotated[bool, Param("Each outer folder is one class, whatever it holds.")] = False,
) -> Answer:
    """Name a file or folder as a data set.

    The engine reads CIFAR-10 in its official editions, IDX files, class folders of images (also in an
    archive) and UTF-8 text. A command plan can pin anything. The answer names the classes, the splits and
    whatever was skipped.
    """
    added = _datasets(caller).add(name, path, raw=raw, outer_classes=outer_classes)
    return Answer(added, [f"{added.name}: {added.summary}", *(f"  {line}" for line in added.found.lines())])


@operation("data fetch cifar10")
def data_fetch(caller: Caller, name: str) -> Answer:
    """Get cifar10, tinyshakespeare, digits or pydoc."""
    with caller.progress() as listener:
        listener.started(0, name)
        added = _datasets(caller).fetch(name, lambda done, total: listener.advanced(0, done, total))
    return Answer(added, [f"{added.name}: {added.summary}"])


@operation("data list", effect="reads")
def data_list(caller: Caller) -> Answer:
    """List the data sets known here."""
    known = _datasets(caller).all()
    rows = ((dataset.name, dataset.digest[:12], dataset.summary, dataset.path) for dataset in known)
    return Answer(known, table(("name", "digest", "holds", "from"), rows))


data = OperationGroup("Say where data sets are on this machine.", [data_add, data_fetch, data_list])


@operation(
    "run crossover",
    "run crossover --stage x1 --only rule=bp --max-cells 1",
    "run width --dry-run",
    "run width --executor slurm --jobs 8 --sbatch '--partition=gpu --gpus=1 --time=4:00:00'",
    for_agents="Cancelling it stops the cells, at no cost in attempts. If it may take over a minute, use "
    '`detach`, and then `wait` with the plan. `sbatch` is like "--partition=gpu --gpus=1 --time=4:00:00".',
)
def run(
    caller: Caller,
    plan: PlanArgument,
    *,
    stage: StageOption = None,
    only: OnlyOption = None,
    device: DeviceOption = None,
    jobs: Annotated[
        int | None,
        Param("Cells at once, by default one a device. Under Slurm, workers.", "N", least=1, most=4096),
    ] = None,
    max_cells: Annotated[int | None, Param("Stop after this many results.", "N", least=1)] = None,
    executor: Annotated[ExecutorChoice, Param("Where cells run.")] = "local",
    sbatch: Annotated[
        str | None, Param("For each Slurm worker, such as its partition, GPUs and time.", "OPTIONS")
    ] = None,
    smoke: Annotated[bool, Param("Start every cell briefly; fill none.")] = False,
    dry_run: Annotated[
        bool, Param("Show what is left, and how long it should take.", as_tool="dry_run")
    ] = False,
    detach: DetachOption = False,
    allow: Annotated[
        list[str] | None,
        Param(
            "Give a search's candidates the network, a VARIABLE or a path, or no-sandbox; may repeat.",
            "WHAT",
            only_in="command",
        ),
    ] = None,
) -> Answer:
    """Claim, run and sign whatever is left of a plan.

    It picks up where it stopped, and any number of seats may run it at once. It exits 1 if a run is
    blocked: out of attempts, and waiting for `seat retry` or `seat fail`.
    """
    if allow:
        caller.seat.allow(*allow)
    how: dict[str, Any] = {
        "only": only,
        "jobs": jobs,
        "device": device,
        "executor": executor,
        "sbatch": sbatch,
    }
    if dry_run:
        return _forecast(caller.seat.forecast(plan, stage=stage, only=only))
    if detach:
        if smoke:
            raise InputError("give --smoke or --detach, not both")
        runner, name = caller.seat.detach(plan, stage=stage, max_cells=max_cells, **how), shlex.quote(plan)
        lines = [
            f"runner {runner.pid} is running {plan}; its log is {runner.log}",
            f"next: seat wait --plan {name}, seat tail {name} --follow, or seat stop {name} --runners",
        ]
        return Answer(runner, lines)
    if smoke:
        with caller.progress():
            check = caller.seat.smoke(plan, **how)
        untried = f"; not tried: {', '.join(check.untried)}" if check.untried else ""
        verdict = f"smoke {'passed' if check.passed else 'failed'}: {count(check.checked, 'cell')}{untried}"
        return Answer(check, [*check.failures, verdict], int(not check.passed))
    with caller.progress():
        ran = caller.seat.run(plan, stage=stage, max_cells=max_cells, **how)
    done = tally(ran.receipts) or "nothing run"
    spared = f"{ran.spared:,} spared by stopping early; " * bool(ran.spared)
    left = (
        f"{ran.remaining} left ({ran.left_because})" if ran.remaining else ran.left_because or "nothing left"
    )
    return Answer(ran, [f"{plan}: {done}; {spared}{left}"], int(ran.blocked > 0))


@operation("run width --dry-run", effect="reads", paged=True)
def dry_run(
    caller: Caller, plan: PlanArgument, *, stage: StageOption = None, only: OnlyOption = None
) -> Answer:
    """Show what is left of a plan, and how long it should take."""
    return _forecast(caller.seat.forecast(plan, stage=stage, only=only))


def _forecast(ahead: "Forecast") -> Answer:
    def brief() -> Paged:
        fields = plain(ahead)
        return Paged(
            "runs", [label for stage in fields["stages"] for label in stage.pop("runs")], fields, _LISTED
        )

    return Answer(ahead, _forecast_lines(ahead), brief=brief)


def _forecast_lines(ahead: "Forecast") -> Iterator[str]:
    def duration(seconds: float | None) -> str:
        return "unknown" if seconds is None else str(timedelta(seconds=round(min(seconds, 1e13))))

    if ahead.left <= _LISTED:
        yield from [label for stage in ahead.stages for label in stage.runs][:_LISTED]
    stages = ((stage.name, stage.total, stage.left, duration(stage.seconds)) for stage in ahead.stages)
    yield from table(("stage", "runs", "left", "time"), stages)
    for axis, shares in ahead.by.items():
        if shares[1:] and ahead.seconds:
            rows = (
                (
                    share.name,
                    share.left,
                    f"{share.seconds / 3600:,.2f}",
                    f"{share.seconds / ahead.seconds:.0%}",
                )
                for share in shares[:_LISTED]
                if share.seconds is not None
            )
            yield from ("", *table((axis, "left", "hours", "share"), rows))
    yield f"{ahead.left} runs left; time: {duration(ahead.seconds)} ({ahead.basis})"
    if ahead.device_seconds and ahead.device_seconds != ahead.seconds:
        yield f"that is {ahead.device_seconds / 3600:,.2f} GPU hours, since some runs take several"


@operation(
    "retry width --reason 'the disk was full'",
    "retry width --fresh --reason 'half a checkpoint'",
    for_agents="Mend the cause first.",
)
def retry(
    caller: Caller,
    plan: PlanArgument,
    *,
    stage: StageOption = None,
    only: OnlyOption = None,
    reason: ReasonOption,
    fresh: Annotated[bool, Param("Start them from nothing, and set their earlier files aside.")] = False,
) -> Answer:
    """Grant new attempts to blocked runs.

    Without --fresh, they go on from their checkpoints. It qualifies the verdict.
    """
    entries = caller.seat.retry(plan, reason, stage=stage, only=only, fresh=fresh)
    return signed_each(
        entries, [f"{count(len(entries), 'run')} may be tried again; next: seat run {shlex.quote(plan)}"]
    )


@operation("fail width --only model=huge --reason 'it does not fit on our GPUs'")
def fail(
    caller: Caller,
    plan: PlanArgument,
    *,
    stage: StageOption = None,
    only: OnlyOption = None,
    reason: ReasonOption,
) -> Answer:
    """Sign the failure of blocked runs.

    A failed run is a result, and is never run again. It qualifies the verdict.
    """
    entries = caller.seat.fail(plan, reason, stage=stage, only=only)
    return signed_each(entries, [f"signed {count(len(entries), 'run')} as failed"])


@operation("claim width --json", for_agents="It gives null if no run is free.")
def claim(
    caller: Caller,
    plan: PlanArgument,
    *,
    stage: StageOption = None,
    only: OnlyOption = None,
    device: DeviceOption = None,
) -> Answer:
    """Take the next free run, to do it yourself.

    Keep it with `seat renew`, and end it with `seat submit receipt` or `seat release`. The result is
    labelled unattested.
    """
    if (claimed := caller.seat.claim(plan, stage=stage, only=only, device=device)) is None:
        return Answer(None, [f"no run of {plan} is free"])
    lines = [
        f"claim #{claimed.index}: {claimed.plan} {claimed.stage} {describe(claimed.cell)} "
        f"seed={claimed.seed}, for {claimed.lease_minutes:g} minutes",
        *([shlex.join(claimed.command)] if claimed.command else []),
    ]
    return Answer(claimed, lines)


@operation("renew", "renew '#12'")
def renew(caller: Caller, claim: ClaimArgument = None) -> Answer:
    """Extend the lease of one claim, or of all yours."""
    return _for_each_claim(caller.seat.renew(claim))


@operation("release '#12' --reason 'the node is going down'")
def release(
    caller: Caller, claim: ClaimArgument = None, *, reason: Annotated[str, Param("Why.")] = "released by hand"
) -> Answer:
    """Give up one claim, or all yours.

    It spends an attempt, and a run with none left is blocked.
    """
    return _for_each_claim(caller.seat.release(claim, reason))


def _for_each_claim(entries: list[Entry]) -> Answer:
    return signed_each(entries, list(map(recorded, entries)) or ["you hold no claim"])


@operation("select sweep")
def select(caller: Caller, plan: PlanArgument) -> Answer:
    """Sign what a plan's selection rule picks.

    `seat run` does this by itself.
    """
    entry = caller.seat.select(plan)
    return replace(signed(entry), brief=entry.as_dict)


@operation("x0", paged=True)
def x0(caller: Caller) -> Answer:
    """Check the learning rules against their equations.

    In a study, a researcher's outcome is recorded.
    """
    from ..running.checks import run_x0

    try:
        seat = caller.seat
    except InputError:
        if caller.study or os.environ.get("SEAT_STUDY"):
            raise
        seat = None
    outcome = seat.x0() if seat else run_x0([])[0]
    checks = outcome.checks
    rows = (
        (
            check.family,
            check.rule,
            check.name,
            f"{check.error:.2g}",
            f"{check.tolerance:g}",
            "pass" if check.passed else "FAIL",
        )
        for check in checks
    )
    entries = ", ".join(f"#{index}" for index in outcome.recorded)
    lines = [
        *table(("family", "rule", "check", "error", "tolerance", ""), rows),
        f"X0 {'passed' if outcome.passed else 'FAILED'}: {sum(check.passed for check in checks)} of "
        f"{len(checks)} checks{entries and f'; recorded as {entries}'}",
    ]
    failed_first = sorted(checks, key=lambda check: check.passed)
    return Answer(
        outcome, lines, int(not outcome.passed), lambda: Paged("checks", failed_first, plain(outcome))
    )
