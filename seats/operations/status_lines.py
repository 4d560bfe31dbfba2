"""What `seat status` prints."""

from collections.abc import Iterator

from ...charter.entries.rules import HOW_TO_UPGRADE, VERSIONS
from ...charter.entries.values import describe
from ..views.status import PlanStatus, StageStatus, Status
from ..views.text import progress_in_words
from .agents import launch_lines
from .common import table


def status_lines(now: Status, *, with_runs: bool) -> Iterator[str]:
    yield f"study {now.study[:12]} in {now.path}{' (closed)' if now.charter.closed else ''}"
    yield f"{now.size:,} entries, {now.witnessed:,} witnessed by a second seat"
    if not VERSIONS[now.charter.rules].stops_are_free:
        yield f"it follows rules {now.charter.rules}; {HOW_TO_UPGRADE}"
    yield f"last round: {now.last_round or 'none'}"
    yield "seats: " + ", ".join(
        f"{seat.name} ({'revoked' if seat.revoked else ', '.join(seat.roles)})" for seat in now.seats
    )
    if now.open_findings:
        yield f"open findings: {', '.join(f'#{index}' for index in now.open_findings[:50])}"
    if now.open_requests:
        yield f"open requests: {', '.join(f'#{index}' for index in now.open_requests[:50])}"
    if capped := [seat for seat in now.seats if seat.hours_left is not None and "researcher" in seat.roles]:
        yield "device hours left: " + ", ".join(f"{seat.name} {seat.hours_left:.3g}" for seat in capped)
    for runner in now.runners:
        doing = f"{runner.command} {runner.plan}".strip()
        yield f"runner {runner.pid}: {doing} as {runner.seat}, since {runner.since}; log {runner.log}"
    yield from launch_lines(now.launches)
    yield from (plan.held for plan in now.plans if plan.held and plan.withdrawn is None)
    if now.plans:
        yield ""
        yield from table(
            ("plan", "revision", "mode", "stage", "done", "running", ""),
            (
                (
                    plan.name,
                    plan.revision,
                    plan.mode,
                    stage.name,
                    f"{stage.done:,}/{stage.total:,}",
                    stage.running or "",
                    _stage_note(plan, stage),
                )
                for plan in now.plans
                for stage in plan.stages
            ),
        )
    for plan in (plan for plan in now.plans if any(leg.family for leg in plan.legs)):
        yield from ("", f"{plan.name}, family by family:", *_execution_lines(plan))
    for prediction in (prediction for plan in now.plans for prediction in plan.predictions):
        verdict = f"{prediction.verdict} {prediction.scope}".strip()
        yield from ("", f"prediction {verdict}: {prediction.claim}", f"    {prediction.reason}")
    if advice := [line for plan in now.plans for line in plan.advice]:
        yield from ("", *advice)
    if now.claims:
        yield ""
        yield from table(
            ("claim", "seat", "run", "device", "since", ""),
            (
                (
                    f"#{claim.index}",
                    claim.seat,
                    claim.run,
                    claim.device.uuid or claim.device.host,
                    claim.since,
                    "lapsed" if claim.lapsed else progress_in_words(claim.metric, claim.progress),
                )
                for claim in now.claims
            ),
        )
    if with_runs:
        yield from ("", *_run_lines(now.plans[0]))


def _execution_lines(plan: PlanStatus) -> list[str]:
    return table(
        ("family", "stage", "frozen", "done", ""),
        (
            (
                leg.family + " (ladder)" * leg.is_ladder,
                leg.stage,
                f"{leg.frozen[:19]}Z #{leg.frozen_in}{', after results' * leg.after_results}",
                f"{leg.done:,}/{leg.total:,}",
                ": ".join(filter(None, (leg.standing, leg.detail))),
            )
            for leg in plan.legs
        ),
    )


def _stage_note(plan: PlanStatus, stage: StageStatus) -> str:
    if plan.withdrawn is not None:
        return "withdrawn"
    if stage.blocked or stage.waiting:
        return f"{stage.blocked:,} blocked" if stage.blocked else "waits"
    may_stop = stage.spared is not None and stage.done < stage.total
    return ", ".join([f"{stage.spared or 0:,} spared"] * bool(stage.spared) + ["may stop early"] * may_stop)


def _run_lines(plan: PlanStatus) -> Iterator[str]:
    if not plan.runs:
        yield f"`seat export {plan.name}` lists its {sum(stage.total for stage in plan.stages):,} runs"
        return
    yield from table(
        ("stage", "cell", "seed", "status", "score", "receipt"),
        (
            (
                run.stage,
                describe(run.cell),
                run.seed,
                run.status,
                None if run.score is None else f"{'test ' * run.test}{run.metric} {run.score:.4g}",
                run.receipt and f"#{run.receipt}",
            )
            for run in plan.runs
        ),
    )
