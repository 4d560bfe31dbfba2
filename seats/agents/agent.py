"""One agent through the night: when a shift starts, when it is cut short, and what follows from it."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...charter.entries.payloads import Agent as AgentEntry
from ...charter.entries.payloads import Shift
from ...charter.results.agents import N
from ...charter.state.records import SeatActivity
from ...engine.sandbox import Isolation
from ...ledger.errors import SeatError
from ..home.launches import AgentState, BegunShift, Launch
from ..home.outbox import Outbox
from ..seat import Seat
from ..study.snapshot import Snapshot
from ..views.inbox import Task
from ..views.text import one_line
from .code import Code
from .duties import messages_for, tasks_of
from .folder import AgentFolder
from .keeper import Order
from .presets import Program, Usage
from .process import MOST_PRINTED, ShiftProcess
from .prompt import prompt_for
from .runs import Runs
from .sandbox import sandbox_for
from .secrets import Secrets
from .server import AgentSocket
from .service import Service
from .speech import RULE
from .team import Team
from .wire import Pass, Reply, Request

# An agent is stopped after so many shifts in a row that achieve nothing, or so many candidates that crash.
_MOST_FRUITLESS, _MOST_CRASHED = 5, 10
# A shift that is busy, and achieves nothing for this many times the patience, is in a loop.
_LOOPING = 4
_ACHIEVEMENTS = ("candidate", "response", "approve", "finding", "ruling")
_LAST_WORDS, _END_BYTES = 400, 4000
# A long transcript is read for its cost less often, for at most this share of the time.
_PRICING_SHARE = 0.05
EXITED, DISMISSED = "exited", "was dismissed"


class Agent:
    def __init__(
        self,
        seat: Seat,
        launch: Launch,
        state: AgentState,
        program: Program,
        root: Path,
        team: Team,
        runs: Runs,
        cores: list[int],
    ) -> None:
        """`seat` is the launcher's own, and `root` is the agent's folder."""
        self._seat, self.state, self._team, self._runs, self._cores = seat, state, team, runs, cores
        self._launch, self._since = launch, seat.ask(lambda ledger: ledger.size)
        self.name, self.role = state.seat, state.role
        self.address = seat.address._replace(name=self.name)
        self._program, self._folder = program, AgentFolder(root, program, team)
        # That of the shift under way, and where the last one's is kept.
        self._transcript = self._kept = root / "transcript"
        self._patience = team.patience * 60
        self._process: ShiftProcess | None = None
        self._service: Service | None = None
        self._isolation: Isolation
        tag = hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
        self._socket = AgentSocket(seat.home.cache() / f"{tag}.sock", self._answer)
        self._outbox: Outbox = seat.writer.outbox
        self._not_before = self._achieved_at = self._next_pricing = 0.0
        self._achieved = self._fruitless = self._limited = 0
        self._ending = ""
        self._tasks: list[Task] = []
        self._recorded: AgentEntry | None = None

    def close(self) -> None:
        self._socket.close()

    def _answer(self, request: Request, has_gone: Callable[[], bool]) -> Reply:
        if service := self._service:
            return service.answer(request, has_gone)
        return Reply(exit_code=3, error="this agent has no shift", rule=RULE)

    @property
    def is_working(self) -> bool:
        return self._process is not None

    def due(self, state: Snapshot) -> list[Task] | None:
        """Give the tasks for a new shift, or None if there is no cause to start one.

        A task that a whole shift has left alone starts no other, but a search always wants another idea.
        """
        member, plan = state.member(self.name), self._runs.plan
        if member is None or member.revoked is not None:
            self.stop("its seat was revoked")
        if self.state.stopped:
            return None
        tasks = tasks_of(self._seat.study, state, self._outbox, self.name, self.role, plan)
        if plan and self.role == "researcher":
            is_waiting = any(
                state.candidate(plan, index).seat == self.name for index in state.race(plan).pending
            )
            if is_waiting or self._runs.trouble:
                return None
        tasks = [task for task in tasks if task.action == "propose" or task.command not in self.state.offered]
        is_addressed = self.state.shifts and messages_for(state, self.name, self.state.told)
        return tasks if tasks or is_addressed else None

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._not_before

    def start(
        self, code: Callable[[], Code], tasks: list[Task], plans: list[str], dollars: float | None
    ) -> None:
        try:
            self._start(code(), tasks, plans, dollars)
        except (SeatError, OSError) as error:
            self._rest("could not be started", str(error), is_fruitless=True)

    def _start(self, code: Code, tasks: list[Task], plans: list[str], dollars: float | None) -> None:
        seat, folder, team = self._seat, self._folder, self._team
        prompt, size = seat.ask(
            lambda state: (prompt_for(state, self.name, self.role, self._runs.plan, tasks), state.size)
        )
        service = Service(self.address, self.role, self._runs, code, folder, size)
        folder.prepare(code, Pass(str(self._socket.path), service.token, self.role))
        isolation, program = sandbox_for(seat.study, code, team, self._program)
        for path in (folder.clone(code), folder.home):
            isolation.access.show(path, path, writable=True)
        for path in (folder.bin, self._socket.path):
            isolation.access.show(path, path)
        said = AgentEntry(
            seat=self.name,
            program=program.name[:100],
            plans=plans,
            is_confined=isolation.can_hide,
            landlock=isolation.landlock_abi,
            given=team.given,
        )
        # How it is confined is on record before it can do anything.
        if said != self._recorded:
            seat.writer.send(said)
            self._recorded = said
        start = folder.clone(code) / (code.source.folder if code.source else "")
        command = program.command(prompt, str(folder.seat_command), team.model, dollars)
        variables = folder.variables() | {"PWD": str(start)}
        variables |= isolation.adapt(variables)
        text = "" if program.takes_prompt else prompt
        order = Order([*isolation.prefix(start), *command], str(start), variables, text, self._cores)
        self._service, self._tasks, self._ending = service, tasks, ""
        self._achieved, self._achieved_at = seat.ask(self._achievements), time.monotonic()
        self._process, self._isolation = ShiftProcess(order, self._transcript), isolation
        self.state.shift, self.state.doing = BegunShift(said, size, dollars), "working"

    def dismiss(self, ending: str = DISMISSED) -> None:
        if self._process and self._service and not self._ending:
            self._ending, self._service.is_over = ending, True
            self._process.ask_to_end()

    def stop(self, why: str) -> None:
        if not self.state.stopped:
            self.dismiss()
            self.state.stopped, self.state.doing = why, "stopped"
            self._seat.listener.notice(f"{self.name} is stopped: {why}")

    def tend(self) -> bool:
        """Look at the shift that is under way, and say whether it has just ended."""
        process, service, begun = self._process, self._service, self.state.shift
        if not (process and service and begun):
            return False
        begun.seconds = round((time_now := time.monotonic()) - process.began)
        if (code := process.exit_code()) is not None:
            service.is_over = True
            self._end(service, self._ending or (f"failed with exit status {code}" if code else EXITED))
            return True
        achieved = self._seat.ask(self._achievements)
        if achieved != self._achieved or service.being_served:
            self._achieved, self._achieved_at = achieved, time_now
            self._stop_if_it_only_crashes()
        if not service.waiting and time_now - max(process.printed_at, service.asked_at) > self._patience:
            self.dismiss("hung")
        elif time_now - self._achieved_at > _LOOPING * self._patience or process.printed > MOST_PRINTED:
            self.dismiss("got nowhere")
        elif begun.dollars is not None and time_now > self._next_pricing:
            if (self._usage().dollars or 0) >= begun.dollars:
                self.dismiss("spent its share of the money")
            self._next_pricing = time_now + (time.monotonic() - time_now) / _PRICING_SHARE
        return False

    def _achievements(self, state: Snapshot) -> int:
        activity = state.view.get(SeatActivity, self.name)
        return sum(activity.kinds.get(kind, 0) for kind in _ACHIEVEMENTS) if activity else 0

    def _stop_if_it_only_crashes(self) -> None:
        if self._seat.ask(self._only_crashes):
            self.stop(f"its last {_MOST_CRASHED} candidates all crashed")

    def _only_crashes(self, state: Snapshot) -> bool:
        plan, since = self._runs.plan, self._since
        latest = state.select(
            kind="candidate", seat=self.name, start=since, stop=state.size, last=_MOST_CRASHED + 2
        )
        outcomes = [state.candidate(plan, index).outcome for index in sorted(latest) if plan]
        decided = [outcome for outcome in outcomes if outcome != "pending"][-_MOST_CRASHED:]
        return decided == ["crashed"] * _MOST_CRASHED

    def _usage(self) -> Usage:
        with self._transcript.open(errors="replace") as lines:
            return self._program.read_usage(lines)

    def _end(self, service: Service, ending: str) -> None:
        assert self.state.shift
        since, secrets = self.state.shift.since, service.secrets
        with self._transcript.open("rb") as file:
            file.seek(max(0, self._transcript.stat().st_size - _END_BYTES))
            words = secrets.cover(file.read().decode(errors="replace")).strip()
        signed = self._seat.ask(
            lambda state: any(
                state.select(kind=kind, seat=self.name, start=since, stop=state.size, last=1)
                for kind in _ACHIEVEMENTS
            )
        )
        is_limited = not signed and ending != DISMISSED and re.search(self._program.rate_limit, words[-1000:])
        ending = "met a rate limit" if is_limited else ending
        self._isolation.close()
        self._process = self._service = None
        self.record(ending, secrets, was_served=bool(signed or self._ending))
        self.state.told = service.told
        if ending == EXITED:
            self.state.offered = sorted({*self.state.offered, *(task.command for task in self._tasks)})
        wanted_idea = any(task.action == "propose" for task in self._tasks) and not self._runs.trouble
        is_fruitless = not signed and ending != DISMISSED and (ending != EXITED or wanted_idea)
        self._limited = self._limited + 1 if is_limited else 0
        self._rest(ending, words, is_fruitless=is_fruitless and not is_limited)

    def _rest(self, ending: str, words: str, *, is_fruitless: bool) -> None:
        """With the usual patience the waits double from 10 s, or from a minute after a rate limit."""
        self._fruitless = self._fruitless + 1 if is_fruitless else self._fruitless * bool(self._limited)
        steps = 6 * 2 ** min(self._limited - 1, 4) if self._limited else 2**self._fruitless // 2
        self._not_before = time.monotonic() + (pause := steps * self._patience / 90)
        if self.state.stopped:
            return
        self.state.doing = f"{ending}; it rests for {pause:.0f} s" if steps else "waiting for work"
        if self._fruitless >= _MOST_FRUITLESS:
            self.state.has_no_ideas = ending == EXITED
            last = one_line(words[-_LAST_WORDS:]) or "(none)"
            self.stop(
                f"{_MOST_FRUITLESS} shifts in a row achieved nothing. The last {ending}, "
                f"with the words: {last}"
                + f" (all that it printed is in {self._kept})"
                * (not self.state.has_no_ideas)
            )
        elif ending not in (EXITED, DISMISSED):
            self._seat.listener.notice(f"{self.name} {ending}")

    def record(self, ending: str, secrets: Secrets | None = None, *, was_served: bool = True) -> None:
        """Sign what the shift used, and keep its transcript. It may be one that a killed launcher left."""
        if (begun := self.state.shift) is None:
            return
        self._transcript.touch()
        usage, secrets = self._usage(), secrets or Secrets(self._folder.credentials())
        with self._transcript.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._kept = self._folder.root.parent / "transcripts" / digest
        self._kept.parent.mkdir(exist_ok=True)
        shutil.copyfile(self._transcript, self._kept)

        def compose(state: Snapshot) -> AgentEntry | None:
            since: dict[str, Any] = {"start": begun.since, "stop": state.size, "last": None}
            earlier = state.all_signed(state.select(kind="agent", seat=None, **since), AgentEntry).values()
            if any(entry.payload.seat == self.name and entry.payload.shift for entry in earlier):
                return None
            shift = Shift(
                seconds=begun.seconds,
                ending=ending,
                model=one_line(secrets.cover(usage.model or self._team.model))[:100],
                input_tokens=_bounded(usage.input_tokens),
                output_tokens=_bounded(usage.output_tokens),
                dollars=_bounded(usage.dollars),
                transcript=digest,
                candidates=sorted(state.select(kind="candidate", seat=self.name, **since))[:1000],
            )
            return replace(begun.entry, shift=shift)

        try:
            self._seat.writer.compose(compose)
        except SeatError as error:
            self._seat.listener.notice(f"a shift of {self.name} is not recorded: {error}")
        # A shift that was cut off before it gave its cost may have spent all that it was allowed.
        is_unpriced = usage.dollars is None and (was_served or usage.input_tokens or usage.output_tokens)
        charged = (begun.dollars or 0) if is_unpriced else _bounded(usage.dollars) or 0
        self.state.dollars += charged
        self._launch.dollars += charged
        self.state.shifts, self.state.shift = self.state.shifts + 1, None
        self._transcript.unlink()


def _bounded(number: N | None) -> N | None:
    """The agent's shell could have printed any number."""
    return None if number is None else type(number)(max(0, min(number, 10**12)))
