"""Answers the requests of one agent, for one shift. Nothing in a request is trusted."""

import hmac
import os
import secrets as random_secrets
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...charter.admission import gates
from ...charter.entries.values import Values, encode, plain
from ...charter.plans.plan import NO_COMMAND, Plan
from ...charter.search.matrix import RACE, SearchMatrix
from ...ledger.errors import InputError, Refused, SeatError
from ..home.launches import AgentRole
from ..inputs.candidate import settings_of, typed_settings
from ..inputs.parse import convert
from ..operations import Caller, Operation, defined_command
from ..running.checkout import to_check_out
from ..running.listener import Listener
from ..seat import Seat, SeatAddress
from ..views.text import one_line
from .agent_seat import AgentSeat
from .code import Code
from .duties import messages_for
from .folder import AgentFolder
from .in_clone import Placing, Terms
from .offers import offers
from .runs import Runs
from .secrets import Secrets
from .speech import RULE
from .trying import Step, Trial
from .wire import Reply, Request, Work

# So many entries other than candidates may be signed in a shift, and as many again for each candidate.
_MOST_ENTRIES = 30
_MOST_LOGGED = 500


class _Named(msgspec.Struct):
    """The arguments of the operations whose other half is done in the clone."""

    plan: str
    candidate: str | None = None
    settings: dict[str, Any] | None = None
    seed: int = 0


class _Notices(Listener):
    def __init__(self, has_gone: Callable[[], bool]) -> None:
        self.said: list[str] = []
        self._has_gone = has_gone

    def notice(self, text: str) -> None:
        self.said.append(text)

    def is_cancelled(self) -> bool:
        return self._has_gone()


class _AgentCaller(Caller):
    def __init__(self, service: "Service", work: Work, listener: Listener) -> None:
        super().__init__(listener=listener)
        self._service, self._work = service, work

    @cached_property
    def seat(self) -> AgentSeat:
        return self._opened.enter_context(AgentSeat(self._service, self._work, self.listener))


class Service:
    def __init__(
        self, address: SeatAddress, role: AgentRole, runs: Runs, code: Code, folder: AgentFolder, told: int
    ) -> None:
        self.address, self.role, self.runs, self.plan = address, role, runs, runs.plan
        self.code, self._folder = code, folder
        self.token = random_secrets.token_hex(16)
        self.secrets = Secrets([self.token.encode(), *folder.credentials()])
        # It has been given people's messages up to this entry.
        self.told = told
        # When it last asked for anything, and how many answers it is waiting for.
        self.asked_at, self.waiting = time.monotonic(), 0
        self.is_over = False
        self.proposing, self._counting = threading.Lock(), threading.Lock()
        self._entries = 0
        # How many races and replays it is waiting for. That is no loop, however long it takes.
        self.being_served = 0

    def count_entry(self) -> None:
        with self._counting:
            self._entries += 1
            if self._entries > _MOST_ENTRIES:
                raise Refused(RULE, f"you have signed {_MOST_ENTRIES} entries and no new candidate; exit")

    @contextmanager
    def serving(self) -> Iterator[None]:
        with self._counting:
            self.being_served += 1
        try:
            yield
        finally:
            with self._counting:
                self.being_served -= 1

    def require_runnable(self, seat: Seat, plan: str) -> None:
        """A plan is code that runs with the user's rights, so the user must have written it or named it."""
        author = seat.ask(lambda state: gates.author_of(state, state.plan(plan)))
        if plan != self.plan and author != self.runs.seat_name:
            raise Refused(RULE, f"plan {plan} is {author}'s code, so only a person may have it run here")

    def answer(self, request: Request, has_gone: Callable[[], bool]) -> Reply:
        if self.is_over or not hmac.compare_digest(request.token.encode(), self.token.encode()):
            return Reply(exit_code=3, error="this is not this agent's token for this shift", rule=RULE)
        notices = _Notices(lambda: self.is_over or has_gone())
        with self._counting:
            self.waiting += 1
        try:
            with _AgentCaller(self, request.work, notices) as caller:
                reply = self._attempt(caller, request)
                reply.notices = [*notices.said, *self._news(caller.seat)]
            return reply
        except SeatError as error:
            return Reply(exit_code=error.exit_code, error=str(error))
        finally:
            with self._counting:
                self.waiting, self.asked_at = self.waiting - 1, time.monotonic()

    def _attempt(self, caller: _AgentCaller, request: Request) -> Reply:
        try:
            return self._perform(caller, request)
        except Refused as refusal:
            return Reply(exit_code=refusal.exit_code, error=refusal.reason, rule=refusal.rule)
        except SeatError as error:
            return Reply(exit_code=error.exit_code, error=str(error))
        except Exception:
            # Only the user is told why, since the text could hold anything that the launcher has read.
            self.runs.listener.notice(f"a request by {self.address.name} failed:\n{traceback.format_exc()}")
            return Reply(exit_code=1, error="the launcher could not do that")

    def _news(self, seat: Seat) -> list[str]:
        with self._counting:
            since = self.told
            self.told, messages = seat.ask(lambda state: (state.size, messages_for(state, seat.name, since)))
        return messages

    def _perform(self, caller: _AgentCaller, request: Request) -> Reply:
        name, arguments = request.operation, dict(request.arguments)
        if (allowed := (offers(self.role) | {"terms": {"plan"}}).get(name)) is None:
            raise Refused(RULE, f"an agent in this role has no operation {name[:40]!r}")
        if extra := arguments.keys() - allowed:
            raise Refused(RULE, f"an agent cannot give {name} the argument {min(extra)[:40]!r}")
        if name in ("terms", "checkout", "try"):
            return Reply(plain(self._for_clone(caller.seat, name, convert(arguments, _Named))))
        operation = defined_command(name)
        assert isinstance(operation, Operation)
        if operation.effect != "reads":
            self.secrets.refuse(os.fsencode("\n".join(_texts(arguments))), "what you would sign")
        if name == "log" and arguments.get("last", 0) is None:
            arguments["last"] = _MOST_LOGGED
        if request.is_tool:
            reply = Reply(operation.call(caller, arguments))
        else:
            reply = _printed(operation, caller, arguments)
        if name == "propose" and reply.value["is_new"]:
            self._entries = 0
        return reply

    def _for_clone(self, seat: AgentSeat, name: str, given: _Named) -> Terms | Placing | Trial:
        seat.pull()
        matrix, own = seat.ask(lambda state: state.search(given.plan)), self.code.source
        if not matrix.plan.engine and (own is None or matrix.pins.source != own):
            raise InputError(f"your clone does not hold the code of search {given.plan}")
        if name == "checkout":
            chosen, trail = given.candidate, seat.trail
            return Placing(
                *seat.ask(lambda state: to_check_out(seat.study, state, given.plan, chosen, trail, seat.name))
            )
        if name == "try":
            champion = seat.ask(lambda state: settings_of(state, state.race(given.plan).champion))
            return self._trial(matrix, champion | typed_settings(matrix, given.settings or {}), given.seed)
        source = own and replace(own, commit=self._folder.first_commit(self.code))
        prereg = replace(matrix.prereg, pins=replace(matrix.pins, source=source or matrix.pins.source))
        return Terms(prereg, matrix.revision, str(self._folder.clone(self.code)))

    def _trial(self, matrix: SearchMatrix, settings: Values, seed: int) -> Trial:
        plan, code = matrix.plan, self.code
        if plan.engine or not code.source:
            raise InputError(f"search {plan.name} runs in the engine, so there is nothing to try here")
        given = {name: str(path) for name, path in code.open_data.items()}
        steps = [Step("build", plan.build, given)] if plan.build else []
        steps += [Step("command", plan.command, given)] * (plan.command != NO_COMMAND)
        remarks = _add_scorer(plan, code, steps, given) if plan.score_command else []
        if not steps:
            raise InputError(f"nothing can be tried here: {remarks[0]}. Test it with data of your own")
        values: Values = {**plan.settings, **settings, "seed": seed, "stage": RACE}
        return Trial(str(self._folder.clone(code) / code.source.folder), steps, values, plan.env, remarks)


def _add_scorer(plan: Plan, code: Code, steps: list[Step], given: dict[str, str]) -> list[str]:
    """As in a smoke, it gets other data of the same kind in place of what is sealed."""
    data, remarks = dict(given), []
    for name in sorted(plan.sealed_for(plan.score_command)):
        alike = (other for other, path in code.open_data.items() if _kind(path) == _kind(code.data[name]))
        if (other := next(alike, None)) is None:
            return [f"the scorer was not tried, since it needs the sealed data {name!r}"]
        data[name] = data[other]
        remarks.append(f"the scorer had the data {other!r} in place of the sealed {name!r}")
    steps.append(Step("score_command", plan.score_command, data))
    return remarks


def _kind(data: Path) -> object:
    return data.is_dir() or data.suffix.lower()


def _printed(operation: Operation, caller: Caller, arguments: dict[str, Any]) -> Reply:
    """Give an answer in both forms that the command line can print."""
    answer = operation.answer(caller, arguments)
    pieces = answer.text or (one_line(line) + "\n" for line in answer.lines)
    text = "".join(piece if isinstance(piece, str) else piece.decode(errors="replace") for piece in pieces)
    return Reply(msgspec.json.decode(b"".join(answer.json or [encode(answer.value)])), text, answer.exit_code)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)
