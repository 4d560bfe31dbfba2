"""What an agent has to do, and what people have said to it. Both come from the ledger alone."""

from ...charter.admission.agents import agent_seats
from ...charter.admission.requests import is_for
from ...charter.entries.payloads import Note, Payload, Request
from ...charter.search.records import START
from ...charter.state.records import OpenRequest, ordinal
from ..home.launches import AgentRole
from ..home.outbox import Outbox
from ..study.snapshot import Snapshot
from ..study.study import Study
from ..views.inbox import Task, inbox, task

# The launcher does the rest itself, or leaves it to a person.
_ACTIONS = {
    "researcher": ("answer", "take", "respond", "again", "propose"),
    "auditor": ("answer", "take", "respond", "review", "replay"),
}
_MOST_MESSAGES, _MESSAGE_CHARACTERS = 5, 1500


def tasks_of(
    study: Study, state: Snapshot, outbox: Outbox, seat: str, role: AgentRole, plan: str | None
) -> list[Task]:
    """A researcher works on `plan` alone. An auditor does too, or with none on every plan."""

    def is_own(found: Task) -> bool:
        named = found.arguments.get("plan")
        return found.action in _ACTIONS[role] and (named in (None, plan) or (role, plan) == ("auditor", None))

    tasks = list(filter(is_own, inbox(study, state, seat, outbox).tasks))
    searches = [record for record in state.plans() if state.matrix(record).plan.search]
    for search in (record.key for record in searches if role == "auditor" and record.withdrawn is None):
        race = state.race(search)
        if search == plan or (plan is None and race.ended is None):
            tasks += (reading_task(search, index) for index in race.champions if index != START)
    return tasks


def reading_task(search: str, index: int) -> Task:
    return task("read", f"#{index} was promoted in {search}; read its diff", "show", ("entry", f"#{index}"))


def messages_for(state: Snapshot, seat: str, since: int) -> list[str]:
    """The latest notes and open requests that seats which are no agents have sent this one, oldest first."""
    agents, member, found = agent_seats(state), state.member(seat), []
    for person in (other.name for other in state.members() if other.name not in agents):
        for kind in ("note", "request"):
            found += state.select(kind=kind, seat=person, start=since, stop=state.size, last=100)
    messages = []
    for index in sorted(found):
        said: Payload | None = state.admitted(index)
        sender = state.entry(index).body.seat
        if isinstance(said, Note) and (said.to or seat).lower() == seat.lower():
            about = "".join(f", about #{state.view.locate(entry)}" for entry in said.about)
            messages.append(f"note #{index} from {sender}{about}: {said.text}")
        asked = state.view.get(OpenRequest, ordinal(index))
        if isinstance(said, Request) and asked and member and is_for(asked, member):
            messages.append(f"request #{index} from {sender}: {said.title}. {said.detail}".strip())
    return [message[:_MESSAGE_CHARACTERS] for message in messages[-_MOST_MESSAGES:]]
