"""The seat through which the launcher acts for an agent. It does less than `Seat`, and takes no path."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...charter.entries.payloads import Candidate, Payload, RunPayload
from ...charter.search.changes import Changes, listing
from ...engine.command.code.ancestry import Ancestor
from ...ledger.entry import Entry
from ...ledger.errors import InputError, Refused, SeatError, Unavailable
from ..inputs.parent import Trail
from ..inputs.parse import Document, kind_named
from ..inputs.resolve import resolver
from ..running.listener import Cancelled, Listener
from ..running.proposing import Proposed, proposed, sign_proposal
from ..running.replay import Replayed
from ..running.sampling import Sampled
from ..seat import Seat
from ..study.snapshot import Reference, Snapshot
from ..views.inbox import Inbox
from ..views.live import Tail
from ..views.status import Status
from .duties import tasks_of
from .offers import KINDS
from .speech import RULE, check_speech
from .wire import Work

if TYPE_CHECKING:
    from .service import Service

_MOST_PENDING, _MOST_SAMPLED = 2, 5
_LONGEST_ENTRY = 20_000
_LOOK_SECONDS = 0.25


class AgentSeat(Seat):
    """It serves one request. Only the methods behind the offered operations are ever reached."""

    def __init__(self, service: "Service", work: Work, listener: Listener) -> None:
        address = service.address
        super().__init__(address.study, address.name, home=address.home, listener=listener)
        self._service, self._sent = service, work

    @property
    def trail(self) -> Trail:
        ancestors, moves = ([*map(Ancestor._make, rows)] for rows in (self._sent.ancestors, self._sent.moves))
        return Trail(ancestors, moves, self._sent.listings.get)

    def status(self, plan: str | None = None) -> Status:
        """Other agents' last words and the user's logs are no business of this one's."""
        found = super().status(plan)
        found.runners, found.launches = [], []
        return found

    def inbox(self) -> Inbox:
        box, service = super().inbox(), self._service
        box.tasks = self.ask(
            lambda state: tasks_of(
                self.study, state, self.writer.outbox, self.name, service.role, service.plan
            )
        )
        return box

    def submit(self, kind: str, document: Document) -> Entry:
        kind, allowed = kind_named(kind), KINDS[self._service.role]
        if kind not in allowed or not isinstance(document, Mapping):
            raise Refused(
                RULE,
                f"an agent in this role signs only these kinds: {', '.join(allowed)}. For anything else, "
                "such as a new plan, ask a person with `seat submit request --to steward --title WHAT`",
            )
        if len(repr(document)) > _LONGEST_ENTRY:
            raise InputError(f"an agent's entry may have {_LONGEST_ENTRY:,} characters; say it in fewer")
        resolve = resolver(self._current(), self.name, kind, document)

        def compose(state: Snapshot) -> Payload:
            check_speech(state, self.name, said := resolve(state))
            return said

        self._service.count_entry()
        entry = self.writer.compose(compose)
        assert entry
        return entry

    def propose(
        self,
        plan: str,
        idea: str,
        *,
        settings: Mapping[str, object] | None = None,
        parent: Reference | None = None,
        **_: Any,
    ) -> Proposed:
        service, work = self._service, self._sent
        matrix = self._current().read(lambda state: state.search(plan))
        if matrix.plan.name != service.plan:
            raise Refused(RULE, f"this agent was not started for search {matrix.plan.name}")
        changes = service.code.changes(matrix, work.files) if work.files else {}
        secrets = service.secrets
        for path, change in changes.items():
            if change.now and not (change.was and secrets.are_in(change.was.content)):
                secrets.refuse(path.encode() + b"\n" + change.now.content, "a changed file")
        secrets.refuse(work.commit.encode(), "the commit's name")
        with service.proposing:
            self.ask(lambda state: self._require_room(state, plan, changes))
            trail = self.trail if work.commit else None
            index, is_new = sign_proposal(
                self._signing(), plan, idea, changes, work.commit, trail, settings or {}, parent
            )
        with service.serving():
            self._wait_for(plan, index)
        return self.ask(lambda state: proposed(self.study, state, index, is_new))

    def _wait_for(self, plan: str, index: int) -> None:
        while self.ask(lambda state: state.candidate(plan, index).outcome) == "pending":
            if self.listener.is_cancelled():
                raise Cancelled(f"candidate #{index} is signed, and still to be raced")
            if why := self._service.runs.trouble:
                raise Unavailable(f"candidate #{index} is signed, but cannot be raced now: {why}. Exit")
            time.sleep(_LOOK_SECONDS)

    def _require_room(self, state: Snapshot, plan: str, changes: Changes) -> None:
        """An agent that never waits for an answer would else take the whole budget."""
        pending = state.all_signed(state.race(plan).pending, Candidate).values()
        own = [entry for entry in pending if entry.seat == self.name]
        alike = any(entry.payload.files == listing(changes) for entry in own)
        if len(own) >= _MOST_PENDING + alike:
            raise Refused(RULE, f"your candidate #{own[0].index} is still to be decided; exit until it is")

    def tail(self, target: Reference, *, lines: int = 40) -> Tail:
        found = super().tail(target, lines=min(lines or 2000, 2000))

        def may_hold_answers(state: Snapshot) -> bool:
            run = state.signed(found.claim, RunPayload).payload.run
            matrix = state.matrix(state.plan(run.plan), run.revision)
            return matrix.stage(run.stage).test or bool(matrix.plan.sealed and not matrix.plan.search)

        if self.ask(may_hold_answers):
            found.output, found.withheld = "", "This run may have seen sealed data, so its output is withheld"
        return found

    def replay(self, receipt: Reference, **_: Any) -> Replayed:
        def plan_of(state: Snapshot) -> str | None:
            said = state.admitted(state.find(receipt))
            return said.run.plan if isinstance(said, RunPayload) else None

        if plan := self._current().read(plan_of):
            self._service.require_runnable(self, plan)
        self._service.count_entry()
        try:
            with self._service.serving():
                return self._service.runs.replay(self.address, receipt)
        except SeatError as error:
            if type(error) is not SeatError:
                raise
            # The later lines are the end of the run's output.
            raise SeatError(str(error).partition("\n")[0]) from None

    def replay_sample(self, count: int, plan: str | None = None, **_: Any) -> Sampled:
        if (plan := plan or self._service.plan) is None or count > _MOST_SAMPLED:
            raise InputError(f"give --plan, and a --sample of at most {_MOST_SAMPLED}")
        self._service.require_runnable(self, plan)
        self._service.count_entry()
        return super().replay_sample(count, plan)
