"""What keeps a plan from starting new runs: a check, a review, a blocking finding, or spent device hours."""

from msgspec.structs import replace

from .. import Refused
from ..entries.payloads import Approve, Check, Device, Prereg, Signed
from ..entries.values import digest
from ..state.records import Attempt, DeviceCheck, DeviceChecks, Effect, Gate, Hold, PlanRecord, Touch, Usage
from ..state.state import State, seconds_between
from .plans import check_not_withdrawn


def check(state: State, entry: Signed[Check]) -> list[Effect]:
    said = entry.payload
    if (said.name == "device") != (said.device is not None):
        raise Refused("well-formed", "a check of a device, and no other, names one")
    if said.device is None:
        return [Gate(said.source, entry.index, said.passed)] if said.name == "x0" else []
    plan = state.view.get(PlanRecord, said.plan or "")
    if plan is None or not 1 <= said.revision <= len(plan.revisions):
        raise Refused("registered-run", f"plan {said.plan} has no revision {said.revision} registered")
    if not (source := state.matrix(plan, said.revision).pins.source) or source.digest != said.source:
        raise Refused("pinned", f"revision {said.revision} of plan {plan.key} pins another source")
    record = _checks_of(state, plan.key, said.device)
    made = DeviceCheck(entry.index, entry.seat, said.revision, said.passed)
    return [replace(record, checks=[*record.checks, made]), Touch(plan.key, entry.index)]


def _checks_of(state: State, plan: str, device: Device) -> DeviceChecks:
    key = f"{plan}/{digest(device)}"
    return state.view.get(DeviceChecks, key) or DeviceChecks(key, device)


def device_checks(state: State, plan: str, seat: str, device: Device, revision: int) -> list[DeviceCheck]:
    """A seat's own, oldest first. Another seat may reach the same device through another torch."""
    return [
        made
        for made in _checks_of(state, plan, device).checks
        if (made.seat, made.revision) == (seat, revision)
    ]


def differing(state: State, plan: PlanRecord, seat: str, device: Device) -> Refused | None:
    made = device_checks(state, plan.key, seat, device, len(plan.revisions))
    if not made or made[-1].passed:
        return None
    return Refused(
        "sound-device",
        f"{device.uuid or device.model} differed from the CPU (#{made[-1].index}); `seat run` checks again",
    )


def approve(state: State, entry: Signed[Approve]) -> list[Effect]:
    said = entry.payload
    plan = state.view.get(PlanRecord, said.plan)
    if plan is None or said.revision != len(plan.revisions):
        raise Refused(
            "current-revision", f"revision {said.revision} is not the current one of plan {said.plan}"
        )
    check_not_withdrawn(plan)
    if author_of(state, plan) == entry.seat:
        raise Refused("not-own-entry", f"{entry.seat} registered this revision; another seat must approve it")
    last = plan.revisions[-1]
    approved = replace(last, approvals={entry.seat: entry.index} | last.approvals)
    return [replace(plan, revisions=[*plan.revisions[:-1], approved]), Touch(plan.key, entry.index)]


def author_of(state: State, plan: PlanRecord) -> str:
    return state.signed(plan.revisions[-1].index, Prereg).seat


def unapproved(state: State, plan: PlanRecord) -> Refused | None:
    """Each revision needs its own approval, or a plan could be approved and then replaced."""
    if not state.charter.review or plan.revisions[-1].approvals:
        return None
    return Refused("approved", f"plan {plan.key} waits for another seat to sign `seat approve`")


def held(state: State, plan: PlanRecord) -> Refused | None:
    """Why no seat may claim a run of this plan now."""
    holds = (hold for hold in state.view.scan(Hold) if not hold.plans or plan.key in hold.plans)
    if state.rules.findings_hold_claims and (hold := next(holds, None)):
        return Refused(
            "no-blocking-finding", f"plan {plan.key} waits for a ruling on blocking finding #{hold.index}"
        )
    return unapproved(state, plan)


def hours_used(state: State, seat: str) -> float:
    return usage.seconds / 3600 if (usage := state.view.get(Usage, seat)) else 0.0


def hours_left(state: State, seat: str) -> float | None:
    """Returns the device hours that a seat has left, or None if the charter sets it no cap."""
    cap = state.charter.hours_of(seat)
    return None if cap is None else max(0.0, cap - hours_used(state, seat))


def out_of_hours(state: State, seat: str) -> Refused | None:
    if hours_left(state, seat) != 0:
        return None
    cap = state.charter.hours_of(seat)
    return Refused(
        "device-hours", f"{seat} has spent its {cap:g} device hours; a steward can raise `device_hours`"
    )


def charged(state: State, attempt: Attempt, time: str, seat: str) -> Usage:
    """The holder's usage up to an entry by `seat`. Another's clock cannot charge it more than a lease."""
    seconds = max(0.0, seconds_between(attempt.renewed, time))
    if seat != attempt.seat:
        seconds = min(seconds, state.charter.lease_minutes * 60)
    return Usage(attempt.seat, hours_used(state, attempt.seat) * 3600 + seconds * len(attempt.devices))
