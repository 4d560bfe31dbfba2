"""What one seat should do next. It comes from stored counts, so it is quick at any size."""

import shlex
from collections.abc import Callable, Iterator

import msgspec

from ...charter.admission import gates, requests, samples
from ...charter.admission.ownership import may_steer
from ...charter.admission.review import missed_rounds
from ...charter.admission.searches import why_closed
from ...charter.audit.problem import count
from ...charter.entries.payloads import ROLES, Note, Payload, Release, Response, Retry, Run, Stop
from ...charter.entries.rules import HOW_TO_UPGRADE
from ...charter.entries.versions import fields_of
from ...charter.search.matrix import CONFIRM
from ...charter.search.records import candidate_name
from ...charter.state.records import (
    Blocked,
    Cadence,
    Case,
    Lease,
    Mailbox,
    Member,
    OpenRequest,
    PlanRecord,
    RunRecord,
    SeatActivity,
)
from ...charter.state.state import State
from ...ledger.entry import now
from ..home.outbox import Outbox
from ..home.runners import Runners
from ..home.workspace import Workspace
from ..study.study import Study
from .space import USED_UP, is_used_up
from .status import plan_status, selection_due


class Task(msgspec.Struct, omit_defaults=True):
    action: str
    what: str
    # Words in capitals are for the seat to fill in.
    command: str
    # The same as a call of an MCP tool, where there is one.
    tool: str = ""
    arguments: dict[str, object] = {}


class Message(msgspec.Struct):
    index: int
    seat: str
    to: str | None
    text: str
    # Sent after this seat's last entry.
    new: bool
    # The request that it answers.
    request: int | None = None


class Inbox(msgspec.Struct):
    seat: str
    tasks: list[Task]
    # The latest notes to this seat and to all, and responses to its requests.
    notes: list[Message]


def inbox(study: Study, state: State, name: str, outbox: Outbox) -> Inbox:
    tasks = [task("send", f"a {it.kind} is not yet recorded", "mirror") for it in outbox.waiting()]
    for path, letter in outbox.refused().items():
        what = f"a {letter.kind} from the outbox was {letter.refusal}; delete it once read"
        tasks.append(Task("read", what, f"cat {shlex.quote(str(path))}"))
    member = state.member(name)
    if member is None or member.revoked is not None:
        tasks.append(
            Task("join", f"{name} holds no seat here; send a steward a new key", f"seat keygen {name}")
        )
    else:
        tasks += [*_findings(state, member), *_requests(state, member), *_reviews(state, member)]
        if "researcher" in member.roles and not state.charter.closed:
            tasks += _research(study, state, name)
        if "auditor" in member.roles:
            tasks += _checks(state)
    return Inbox(name, tasks, _messages(state, name))


def task(
    action: str, what: str, tool: str, subject: tuple[str, str] | None = None, **options: object
) -> Task:
    """`subject` is the command's one argument, with the name that its tool gives it."""
    words = ["seat", tool, *(subject[1:] if subject else ())]
    for name, value in options.items():
        words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    if tool == "submit":
        options = {"document": options}
    return Task(action, what, shlex.join(words), tool, dict([subject] if subject else []) | options)


def how_to_unblock(state: State, plan: str, covers: Callable[[Run], bool] = lambda _: True) -> str:
    """What to type for those of a plan's blocked runs that it `covers`."""
    name, registered = shlex.quote(plan), state.plan(plan)
    records = [state.run(registered, blocked.run) for blocked in state.blocked(plan) if covers(blocked.run)]
    advice = (
        f"{'1 run is' if len(records) == 1 else f'{len(records):,} runs are'} blocked: `seat retry {name} "
        f"--reason WHY` grants new attempts, and `seat fail {name} --reason WHY` signs the failure"
    )
    if any(map(_broke_on_resuming, records)):
        advice += (
            f". If a checkpoint is damaged, `seat retry {name} --fresh --reason WHY` starts from nothing"
        )
        advice += "" if "fresh" in fields_of(Retry, state.rules) else f", once {HOW_TO_UPGRADE}"
    return advice


def _broke_on_resuming(record: RunRecord) -> bool:
    last = record.attempts[-1]
    return bool(last.found) and not (last.unread or record.unseals)


def blocked_because(state: State, blocked: Blocked) -> str:
    entry = state.signed(blocked.index, Payload)
    assert isinstance(entry.payload, Release | Stop)
    return f"{f'stopped by {entry.seat}: ' if isinstance(entry.payload, Stop) else ''}{entry.payload.reason}"


def _findings(state: State, member: Member) -> Iterator[Task]:
    for case in (case for case in state.view.scan(Case) if not case.decision):
        what, which = f"{case.severity} finding #{case.index}: {case.title}", f"#{case.index}"
        if member.name in case.owing:
            yield task("answer", what, "submit", ("kind", "response"), finding=which, text="TEXT")
        elif "auditor" in member.roles and member.name not in case.authors:
            what += " (DECISION is upheld, accepted or dismissed)"
            yield task(
                "rule", what, "submit", ("kind", "ruling"), finding=which, decision="DECISION", reason="TEXT"
            )


def _requests(state: State, member: Member) -> Iterator[Task]:
    for asked in state.view.scan(OpenRequest):
        holder, which = requests.holder(state, asked, now()), f"#{asked.index}"
        # A seat that asks its own role wants another to do it.
        is_own = asked.seat == member.name != asked.to
        if is_own or holder not in ("", member.name) or not requests.is_for(asked, member):
            continue
        what = f"request {which} from {asked.seat}: {asked.title} (`seat show '{which}'` has it whole)"
        if asked.to in ROLES and not holder:
            yield task("take", f"to do it, first take {what}", "take", ("request", which))
        else:
            yield task(
                "respond",
                f"do, then answer, {what}",
                "submit",
                ("kind", "response"),
                request=which,
                text="TEXT",
            )


def _reviews(state: State, member: Member) -> Iterator[Task]:
    """A new revision goes to auditors. If it must be approved and no other auditor could, it goes to all."""
    questioned = {index for case in state.view.scan(Case) if not case.decision for index in case.about}
    for plan in state.plans() if state.rules.plans_are_reviewed and not state.charter.closed else []:
        last, is_needed = plan.revisions[-1], state.charter.review
        if last.approvals or plan.withdrawn is not None or last.index in questioned:
            continue
        if not is_needed and (
            plan.settled == plan.total or not state.rules_at(last.index).plans_are_reviewed
        ):
            continue
        author = gates.author_of(state, plan)
        others = [it for it in state.members() if it.revoked is None and it.name != author]
        if member in ([it for it in others if "auditor" in it.roles] or (others if is_needed else [])):
            what = (
                f"{author} registered plan {plan.key}{', which waits for approval' if is_needed else ''}; "
                f"read it with `seat show '#{last.index}'`, then approve it or file a finding"
            )
            yield task("review", what, "approve", ("plan", plan.key))


def _research(study: Study, state: State, name: str) -> Iterator[Task]:
    leases, time = state.leases(), now()
    # Plans that a process of this seat is running: it will do what is left of them.
    busy = {it.plan for it in Runners(study.own_folder).running() if (it.seat, it.command) == (name, "run")}
    abandoned = [it for it in leases if state.lapsed(it.attempt, time)]
    for lease in (it for it in leases if it.attempt.seat == name):
        plan = state.plan(lease.run.plan)
        workspace = Workspace(study.own_folder, name, state.run(plan, lease.run))
        if workspace.is_in_use():
            busy.add(plan.key)
        elif workspace.was_used_for(lease.number):
            abandoned += [lease] if lease not in abandoned and workspace.may_take_back(lease.number) else []
        elif lease not in abandoned:
            what = f"you hold {state.matrix(plan, lease.run.revision).label(lease.run)}; send its receipt, or"
            yield task(
                "finish", f"{what} give it up", "release", ("claim", f"#{lease.attempt.claim}"), reason="TEXT"
            )
    going = [it for it in leases if it not in abandoned]
    for plan in (plan for plan in state.plans() if plan.withdrawn is None):
        if blocked := state.blocked(plan.key):
            yield _unblocking(study, state, blocked, name)
        if state.matrix(plan).plan.search:
            yield from _searching(state, plan, name, is_busy=plan.key in busy, going=going)
            continue
        if plan.key in busy:
            continue
        if selection_due(state, plan):
            yield task("select", f"plan {plan.key} is ready for its selection", "select", ("plan", plan.key))
            continue
        for stage in plan_status(state, plan, going).legs:
            if not stage.waiting and (free := stage.total - stage.done - stage.blocked - stage.running) > 0:
                yield from _work(
                    state,
                    plan,
                    name,
                    f"plan {plan.key}, stage {stage.name}: {free} of {stage.total} runs to do",
                )


def _searching(
    state: State, plan: PlanRecord, name: str, *, is_busy: bool, going: list[Lease]
) -> Iterator[Task]:
    race, search = state.race(plan.key), state.search(plan.key).search
    is_open = not (why_closed(race, search.runs) or gates.held(state, plan) or state.blocked(plan.key))
    if is_open and (index := race.worth_another_try.get(name)):
        what = (
            f"your candidate #{index} beat its parent, but the champion of {plan.key} is now "
            f"{candidate_name(race.champion)}, which lacks it; check that out, and try the idea again on it"
        )
        yield task("again", what, "checkout", ("plan", plan.key))
    drawn = len(race.draws) if race.ended is None else plan.total[CONFIRM] - plan.settled[CONFIRM]
    free = drawn - len(state.blocked(plan.key)) - sum(it.run.plan == plan.key for it in going)
    is_tried = is_open and is_used_up(state, plan.key)
    if is_tried and not (drawn or search.editable) and may_steer(state, plan, name):
        what = f"in search {plan.key}, {USED_UP}; end it, so that its champion can be confirmed"
        yield task("conclude", what, "conclude", ("plan", plan.key))
    if not is_busy and (free > 0 or (is_open and search.space and not is_tried)):
        what = f"{count(free, 'run')} to do" if free > 0 else "settings to try"
        yield from _work(state, plan, name, f"search {plan.key} has {what}")
    if is_open and (search.editable or not search.space):
        left = count(search.runs - race.spent, "run")
        what = f"search {plan.key} has {left} left; read its status, and try an idea"
        yield task("propose", what, "propose", ("plan", plan.key), idea="TEXT", run=True)


def _work(state: State, plan: PlanRecord, name: str, what: str) -> Iterator[Task]:
    if state.matrix(plan).plan.mode == "reported":
        if not gates.unapproved(state, plan):
            yield Task(
                "report", what, "seat submit receipt FILE", "submit", {"kind": "receipt", "file": "FILE"}
            )
    elif not state.rules.stops_are_free:
        yield task("upgrade", f"{what}; first {HOW_TO_UPGRADE}", "upgrade")
    elif not (gates.held(state, plan) or gates.out_of_hours(state, name)):
        yield task("run", what, "run", ("plan", plan.key))


def _unblocking(study: Study, state: State, blocked: list[Blocked], name: str) -> Task:
    last = max(blocked, key=lambda it: it.index)
    plan = state.plan(last.run.plan)
    record = state.run(plan, last.run)
    seat = record.attempts[-1].seat
    log = Workspace(study.own_folder, seat, record).log
    label = state.matrix(plan, last.run.revision).label(last.run)
    what = (
        f"{how_to_unblock(state, plan.key)}. The last was "
        f"{label} ({blocked_because(state, last)}); its log is "
        + (str(log) if seat == name and log.exists() else f"with {seat}")
    )
    return task("unblock", what, "retry", ("plan", plan.key), reason="TEXT")


def _checks(state: State) -> Iterator[Task]:
    for plan in state.plans():
        if owed := max(samples.replays_owed(state, plan), len(samples.awaiting_replay(state, plan))):
            what = f"plan {plan.key} needs {owed} of its receipts replayed"
            yield task("replay", what, "replay", sample=owed, plan=plan.key)
    last = state.view.get(Cadence)
    if last and missed_rounds(state, last.time, now()):
        yield Task("watch", f"the last round was at {last.time}", "seat watch --once", "watch")


def _messages(state: State, name: str) -> list[Message]:
    own, messages = state.view.get(SeatActivity, name), []
    boxes = filter(None, (state.view.get(Mailbox, key) for key in ("", name.lower())))
    for entry in state.all_signed((index for box in boxes for index in box.notes), Payload).values():
        said, is_new = entry.payload, not own or entry.index > own.last
        if entry.seat != name and isinstance(said, Note):
            messages.append(Message(entry.index, entry.seat, said.to, said.text, is_new))
        elif entry.seat != name and isinstance(said, Response):
            request = state.view.locate(said.request or "")
            messages.append(Message(entry.index, entry.seat, name, said.text, is_new, request))
    return messages
