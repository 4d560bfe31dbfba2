"""What `seat status` prints."""

from collections.abc import Iterator

from ...charter.entries.rules import HOW_TO_UPGRADE, VERSIONS
from ...charter.entries.values import describe
from ..views.status import PlanStatus, StageStatus, Status
from ..views.text import progress_in_words
from .common import table


def status_lines(now: Status) -> Iterator[str]:
    yield f"study {now.study[:12]} in {now.path}{' (closed)' if now.charter.closed else ''}"
    yield f"{now.size:,} entries, {now.witnessed:,} witnessed by a second seat"
    if not VERSIONS[now.charter.rules].stops_are_free:
        yield f"it follows rules {now.charter.rules}; {HOW_TO_UPGRADE}"
    yield f"last round: {now.last_round or 'none'}"
    yield "seats: " + ", ".join(
        f"{it.name} ({'revoked' if it.revoked else ', '.join(it.roles)})" for it in now.seats
    )
    if now.open_findings:
        yield f"open findings: {', '.join(f'#{index}' for index in now.open_findings[:50])}"
    if now.open_requests:
        yield f"open requests: {', '.join(f'#{index}' for index in now.open_requests[:50])}"
    if capped := [it for it in now.seats if it.hours_left is not None and "researcher" in it.roles]:
        yield "device hours left: " + ", ".join(f"{it.name} {it.hours_left:.3g}" for it in capped)
    for runner in now.runners:
        doing = f"{runner.command} {runner.plan}".strip()
        yield f"runner {runner.pid}: {doing} as {runner.seat}, since {runner.since}; log {runner.log}"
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
                    it.name,
                    f"{it.done:,}/{it.total:,}",
                    it.running or "",
                    _stage_note(plan, it),
                )
                for plan in now.plans
                for it in plan.stages
            ),
        )
    for plan in (plan for plan in now.plans if any(it.family for it in plan.legs)):
        yield from ("", f"{plan.name}, family by family:", *_execution_lines(plan))
    for it in (it for plan in now.plans for it in plan.predictions):
        yield from (
            "",
            f"prediction {it.verdict}{it.scope and ' '}{it.scope}: {it.claim}",
            f"    {it.reason}",
        )
    if advice := [line for plan in now.plans for line in plan.advice]:
        yield from ("", *advice)
    if now.claims:
        yield ""
        yield from table(
            ("claim", "seat", "run", "device", "since", ""),
            (
                (
                    f"#{it.index}",
                    it.seat,
                    it.run,
                    it.device.uuid or it.device.host,
                    it.since,
                    "lapsed" if it.lapsed else progress_in_words(it.metric, it.progress),
                )
                for it in now.claims
            ),
        )


def _execution_lines(plan: PlanStatus) -> list[str]:
    return table(
        ("family", "stage", "frozen", "done", ""),
        (
            (
                it.family + " (ladder)" * it.is_ladder,
                it.stage,
                f"{it.frozen[:19]}Z #{it.frozen_in}{', after results' * it.after_results}",
                f"{it.done:,}/{it.total:,}",
                ": ".join(filter(None, (it.standing, it.detail))),
            )
            for it in plan.legs
        ),
    )


def _stage_note(plan: PlanStatus, stage: StageStatus) -> str:
    if plan.withdrawn is not None:
        return "withdrawn"
    return f"{stage.blocked:,} blocked" if stage.blocked else stage.waiting and "waits"


def run_lines(plan: PlanStatus) -> Iterator[str]:
    if not plan.runs:
        yield f"`seat export {plan.name}` lists its {sum(it.total for it in plan.stages):,} runs"
        return
    yield from table(
        ("stage", "cell", "seed", "status", "score", "receipt"),
        (
            (
                it.stage,
                describe(it.cell),
                it.seed,
                it.status,
                None if it.score is None else f"{'test ' * it.test}{it.metric} {it.score:.4g}",
                it.receipt and f"#{it.receipt}",
            )
            for it in plan.runs
        ),
    )
