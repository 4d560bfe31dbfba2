"""The launcher: it holds the keys, keeps agents at work, makes their runs, and ends the night.

Its state is the ledger, the clones and one small file, so it can be killed at any moment.
"""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from ...charter.admission.ownership import is_steward
from ...charter.admission.searches import why_closed
from ...charter.entries.rules import HOW_TO_UPGRADE
from ...charter.plans.matrix import Matrix
from ...charter.search.matrix import CONFIRM
from ...charter.search.records import START
from ...engine.host.signals import noting_stops
from ...engine.sandbox import obstacle
from ...ledger import disk
from ...ledger.errors import InputError, Refused, SeatError, Unavailable
from ..home.launches import AgentState, Launch, Launches
from ..home.runners import Runner, Runners, this_process
from ..running.allowing import NO_SANDBOX, allowed
from ..running.listener import Cancelled
from ..seat import Seat
from ..study.snapshot import Snapshot
from .agent import Agent
from .code import Code
from .logins import login_notice
from .morning import OUT_OF_IDEAS, OUT_OF_MONEY, OUT_OF_TIME, Morning, morning
from .runs import Runs, split_cores
from .sandbox import check_sandbox
from .seating import take_seat
from .team import Team

_LOOK_SECONDS, _ASK_AGAIN_SECONDS, _SAVE_SECONDS, _FETCH_SECONDS = 0.25, 2.0, 5.0, 10.0
# This much is left at the deadline, for the shifts to end and for the report.
_MORNING_SECONDS = 15.0
# No shift starts with less than this share of `--dollars`.
_SMALLEST_SHARE = 0.02


class Launcher:
    """Making one refuses all that can be known before an agent starts."""

    def __init__(self, seat: Seat, plan: str | None, team: Team) -> None:
        self._seat, self._team, self._members = seat, team, team.members()
        seat.pull()
        self._plan = plan
        self._does_research = team.role == "researcher" and plan is not None
        seat.ask(self._check_study)
        if (why := obstacle()) and NO_SANDBOX not in allowed():
            raise InputError(
                f"{why}, so agents could read your keys and the sealed data. To start them all the same, add "
                f"--allow {NO_SANDBOX}; the verdict then says so"
            )
        self._launches = Launches(seat.home, seat.ask(lambda state: state.founding.id))
        self._file = self._launches.file(team.role, plan)
        seat.home.private_folder(*self._launches.folder.relative_to(seat.home.folder).parts)
        self._code: tuple[object, Code] | None = None
        self._agents: list[Agent] = []
        # Why the researchers were let go, and when that happened.
        self._why, self._closed_at, self._waiting_since = "", 0.0, 0.0
        if running := [each for each in self._launches.running() if self._launches.load(self._file) == each]:
            raise self._is_running(running[0])
        if not seat.ask(self._is_finished):
            for program in {program.arguments: program for program, _ in self._members}.values():
                check_sandbox(seat.study, self._current_code(), team, program)

    def _is_running(self, launch: Launch | None) -> Unavailable:
        which = f" (process {launch.process.pid})" if launch else ""
        return Unavailable(f"these agents have a launcher already{which}; `seat stop --agents` ends it")

    def _check_study(self, state: Snapshot) -> None:
        seat = self._seat
        if state.rules.version < 3:
            raise Refused("rules-version", f"agents need rules 3; {HOW_TO_UPGRADE}")
        if state.charter.closed:
            raise Refused("open-study", "the study is closed")
        if not is_steward(state, seat.name):
            raise Refused(
                "role", f"agents are given seats, which needs the steward role, and {seat.name} lacks it"
            )
        if self._plan is not None:
            state.plan(self._plan)
        if self._does_research:
            seat.writer.require(state, "researcher")
            if not state.matrix(state.plan(self._plan or "")).plan.search:
                raise InputError(f"{self._plan} is no search; with no PLAN, researchers take requests")

    def detach(self) -> Runner:
        """Start the same in a process that outlives this one, and return once that holds the launch."""
        seat, plan = self._seat, self._plan
        arguments = [f"--study={seat.folder}", *self._team.options(), *(["--", plan] if plan else [])]
        runners = Runners(self._launches.folder)
        runner = runners.start(seat.name, "agents", plan or "", arguments, seat.home.folder)
        while runner in runners.running() and not self._is_held_by(runner):
            time.sleep(_LOOK_SECONDS)
        if not self._is_held_by(runner):
            raise SeatError(f"the launcher has ended already: {Path(runner.log).read_text(errors='replace')}")
        return runner

    def _is_held_by(self, runner: Runner) -> bool:
        return bool((launch := self._launches.load(self._file)) and launch.process.pid == runner.pid)

    def run(self) -> Morning:
        seat = self._seat
        with ExitStack() as held:
            try:
                held.enter_context(
                    disk.locked(self._file.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, wait=False)
                )
            except BlockingIOError:
                raise self._is_running(None) from None
            signals = held.enter_context(noting_stops())
            self._take_over(held)
            try:
                self._work(signals)
            finally:
                self._wind_down()
        if signals or seat.listener.is_cancelled():
            error = Cancelled("the agents are stopped; nothing was lost, and the same command goes on")
            error.exit_code = 128 + signals[0] if signals else 1
            raise error
        repository = self._current_code().repository if self._does_research else None
        return morning(seat, self._plan, self._launch, self._why, repository)

    def _take_over(self, held: ExitStack) -> None:
        seat, team, launches = self._seat, self._team, self._launches
        earlier = launches.load(self._file)
        logs = [runner.log for runner in Runners(launches.folder).running() if runner.pid == os.getpid()]
        process = this_process(seat.name, "agents", self._plan or "", "".join(logs))
        self._launch = launch = Launch(process, hours=team.hours)
        is_finished = seat.ask(self._is_finished)
        if earlier and (is_finished or not earlier.is_spent):
            launch.seconds, launch.dollars = earlier.seconds, earlier.dollars
        self._began = time.monotonic() - launch.seconds
        registered = seat.ask(lambda state: state.matrix(state.plan(self._plan)).plan if self._plan else None)
        for_runs, for_agents = split_cores(registered)
        self._runs = Runs(seat, self._plan, team, for_runs)
        held.callback(self._runs.close)
        known = {state.seat: state for state in earlier.agents} if earlier else {}
        # An auditor may still be wanted for a search that is over.
        for program, role in self._members if not (is_finished and self._does_research) else []:
            name = take_seat(seat, launches.folder, program, role, held)
            state = known.pop(name, None) or AgentState(name, role, program.name)
            state.stopped, state.has_no_ideas, state.doing = "", False, "waiting for work"
            agent = Agent(seat, launch, state, program, launches.folder / name, team, self._runs, for_agents)
            held.callback(agent.close)
            launch.agents.append(state)
            self._agents.append(agent)
            agent.record("was cut off with its launcher")
        # A shift of an agent that is no longer asked for may have spent its whole share.
        launch.dollars += sum(state.shift.dollars or 0 for state in known.values() if state.shift)
        for text in dict.fromkeys(filter(None, (login_notice(program) for program, _ in self._members))):
            seat.listener.notice(text)
        self._save()
        if self._agents:
            seat.listener.notice(
                f"starting {', '.join(agent.name for agent in self._agents)} in {launches.folder}"
            )

    def _save(self) -> None:
        self._launch.seconds, self._saved_at = time.monotonic() - self._began, time.monotonic()
        self._launches.save(self._file, self._launch)

    def _work(self, signals: list[int]) -> None:
        seat, size, asked_at, fetched_at = self._seat, 0, 0.0, time.monotonic()
        self._announced = seat.ask(self._champions)
        while not (signals or seat.listener.is_cancelled()):
            if time.monotonic() - fetched_at > _FETCH_SECONDS:
                fetched_at = time.monotonic()
                with suppress(Unavailable):
                    seat.pull()
            # A lock or a remote that is away is simply waited for.
            with suppress(Unavailable):
                if any([agent.tend() for agent in self._agents]):  # noqa: C419
                    self._save()
                    asked_at = 0.0
                if self._does_research:
                    self._runs.race()
                before, size = size, seat.ask(lambda state: state.size)
                if size != before or time.monotonic() - asked_at > _ASK_AGAIN_SECONDS:
                    asked_at = time.monotonic()
                    self._announce()
                    if self._is_over():
                        return
            if time.monotonic() - self._saved_at > _SAVE_SECONDS:
                self._save()
            time.sleep(_LOOK_SECONDS)

    def _champions(self, state: Snapshot) -> list[int]:
        return state.race(self._plan).champions if self._plan and self._does_research else []

    def _announce(self) -> None:
        for index in self._seat.ask(self._champions):
            if index not in self._announced:
                self._announced = [*self._announced, index]
                found = self._seat.show(index)["candidate"]
                self._seat.listener.notice(f"#{index} by {found['seat']} is promoted: {found['idea'][:200]}")

    def _seconds_left(self) -> float:
        hours = self._team.hours or float("inf")
        return hours * 3600 - (time.monotonic() - self._began) - min(_MORNING_SECONDS, hours * 360)

    def _is_finished(self, state: Snapshot) -> bool:
        if self._plan is None:
            return False
        plan = state.plan(self._plan)
        if state.matrix(plan).plan.search and plan.withdrawn is None:
            return state.race(plan.key).ended is not None and plan.settled[CONFIRM] == plan.total[CONFIRM]
        return plan.withdrawn is not None or plan.settled == plan.total

    def _is_over(self) -> bool:
        """Start the shifts that are due, and say whether the night has ended."""
        seat, runs = self._seat, self._runs
        if self._seconds_left() <= 0:
            self._why, self._launch.is_spent = OUT_OF_TIME, True
            return True
        if why := runs.stuck or "the study was closed" * seat.ask(lambda state: state.charter.closed):
            self._why = why
            return True
        is_finished = seat.ask(self._is_finished)
        if is_finished and not self._does_research:
            self._close("the plan is done")
        if self._does_research and not self._why and not self._end_research():
            return True
        is_idle = self._start_shifts()
        auditors = [agent for agent in self._agents if agent.role == "auditor"]
        if auditors:
            runs.watch(auditors[0].address)
        if not self._does_research and not self._why and (why := self._why_nobody_can_work()):
            self._why = why
            return True
        # Nothing that an agent does can keep the morning waiting for long.
        is_late = time.monotonic() - self._closed_at > self._team.patience * 60
        if not is_finished or runs.is_busy or not (is_idle or is_late):
            return False
        return not (auditors and runs.finish_replays(auditors[0].address))

    def _close(self, why: str) -> None:
        self._why, self._closed_at = self._why or why, self._closed_at or time.monotonic()

    def _why_nobody_can_work(self) -> str:
        team = [agent for agent in self._agents if agent.role == self._team.role]
        if any(agent.is_working for agent in self._agents if agent in team):
            return ""
        if self._team.dollars and self._team.dollars - self._launch.dollars < self._least_dollars():
            self._launch.is_spent = True
            return OUT_OF_MONEY
        if not all(agent.state.stopped for agent in team):
            return ""
        return OUT_OF_IDEAS if all(agent.state.has_no_ideas for agent in team) else "every agent was stopped"

    def _end_research(self) -> bool:
        """Conclude the search if it is time to. Give False if the night must end with the search open."""
        seat, plan = self._seat, self._plan or ""
        race, budget, needed = seat.ask(
            lambda state: (
                state.race(plan),
                state.search(plan).search.runs,
                self._runs.seconds_to_finish(state),
            )
        )
        if race.ended is not None or race.concluded is not None or seat.ask(self._is_finished):
            self._close(why_closed(race, budget) or "it was withdrawn")
            return True
        if not (why := OUT_OF_TIME if self._seconds_left() < needed else self._why_nobody_can_work()):
            return True
        self._launch.is_spent |= why == OUT_OF_TIME
        # Concluding is for good. So agents that merely broke, or that never began, leave the search open.
        is_broken = not self._launch.is_spent and not any(agent.state.has_no_ideas for agent in self._agents)
        if not self._launch.is_spent and (race.pending or race.draws):
            return True
        if is_broken or not race.proposed or (race.champion == START and not self._launch.is_spent):
            self._why = why
            return False
        if why != OUT_OF_TIME and self._waits_for_auditor():
            return True
        seat.listener.notice(
            f"{why}{', but for the confirmation' * (why == OUT_OF_TIME)}, so the search is concluded"
        )
        # Another seat may have been quicker, or the budget may just have ended it.
        with suppress(Refused):
            seat.conclude(plan)
        self._close(why)
        return True

    def _waits_for_auditor(self) -> bool:
        """Only while the race is on can it take a candidate out. It cannot hold the night up for long."""
        self._waiting_since = self._waiting_since or time.monotonic()
        if time.monotonic() - self._waiting_since > self._team.patience * 60:
            return False
        auditors = (agent for agent in self._agents if agent.role == "auditor")
        can_start = not self._launch.is_spent
        return any(agent.is_working or (can_start and self._seat.ask(agent.due)) for agent in auditors)

    def _start_shifts(self) -> bool:
        """Say whether no agent is working, or has anything to do."""
        is_idle = True
        # An auditor comes first, in case the money is short.
        for agent in sorted(self._agents, key=lambda agent: agent.role):
            if self._why and agent.role == "researcher":
                # It has a moment to leave its last lesson.
                if time.monotonic() - self._closed_at > self._team.patience * 4:
                    agent.dismiss()
            elif not agent.is_working and (tasks := self._seat.ask(agent.due)) is not None:
                share = self._share()
                if share is None or share >= self._least_dollars():
                    is_idle = False
                    if not agent.is_resting:
                        agent.start(self._current_code, tasks, self._seat.ask(self._served), share)
                        self._save()
            is_idle &= not agent.is_working
        return is_idle

    def _least_dollars(self) -> float:
        return (self._team.dollars or 0) * _SMALLEST_SHARE / len(self._members)

    def _share(self) -> float | None:
        """What the next shift may spend. It is only a part, since one that is cut off is charged it all."""
        if (cap := self._team.dollars) is None:
            return None
        promised = sum(state.shift.dollars or 0 for state in self._launch.agents if state.shift)
        each = cap / len(self._members)
        return min(cap - self._launch.dollars - promised, max(each / 4, min(each, 2.0)))

    def _served(self, state: Snapshot) -> list[str]:
        """The plans whose results an agent that starts now could affect."""
        unfinished = (
            plan.key for plan in state.plans() if plan.withdrawn is None and plan.settled != plan.total
        )
        return [self._plan] if self._plan else list(unfinished)

    def _current_code(self) -> Code:
        """With no PLAN, agents get the code of the latest plan that is unfinished, or else that at HEAD."""

        def look(state: Snapshot) -> tuple[object, list[Matrix]]:
            plans = sorted(map(state.plan, self._served(state)), key=lambda plan: -plan.revisions[-1].index)
            stamp = [plan.revisions[-1].index for plan in (*plans, *state.plans())]
            return stamp, [matrix for matrix in map(state.matrix, plans) if matrix.plan.command]

        stamp, matrices = self._seat.ask(look)
        if self._code is None or self._code[0] != stamp:
            self._code = stamp, self._code_of(matrices)
        return self._code[1]

    def _code_of(self, matrices: list[Matrix]) -> Code:
        for matrix in matrices:
            # Another seat's code or data need not be on this machine.
            with suppress(*[] if self._plan else [SeatError]):
                return Code(self._seat.study, matrix)
        return Code(self._seat.study, None)

    def _wind_down(self) -> None:
        for agent in self._agents:
            agent.dismiss()
        self._runs.close()
        while any(agent.is_working for agent in self._agents):
            time.sleep(_LOOK_SECONDS / 5)
            for agent in self._agents:
                agent.tend()
        self._save()
