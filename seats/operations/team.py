"""Operations by which seats work together: asking, approving, waiting, and watching or stopping a cell."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from ...charter.entries.values import plain
from ...ledger.errors import InputError
from ..views.text import progress_in_words
from .caller import Caller
from .common import AnyPlanArgument, EntryArgument, OnlyOption, PlanArgument, signed
from .definition import Answer, Param, operation
from .pages import PAGE_BYTES, Paged

if TYPE_CHECKING:
    from ..home.runners import Runner
    from ..views.inbox import Inbox
    from ..views.live import Tail
    from ..views.waiting import Waited

# The `timeout` command exits with the same code.
_TIMED_OUT = 124
# An agent gets about this many points of a curve, and this many characters for each line of output.
_CURVE_POINTS, _LINE_LENGTH = 40, 200


@operation(
    "inbox --as bob",
    effect="reads",
    paged=True,
    for_agents="Start here. It also gives the latest notes to this seat. Each task gives the `tool` to call "
    "and its `arguments`; fill in the words in capitals.",
)
def inbox(caller: Caller) -> Answer:
    """Say what this seat should do next."""
    box = caller.seat.inbox()
    return _tasks(box, "" if box.tasks else f"nothing to do for {box.seat}")


@operation(
    "wait",
    "wait --plan width --timeout 3600",
    effect="reads",
    paged=True,
    for_agents="The `outcome` is tasks, closed, done, stuck or timeout. After a timeout, call it again.",
)
def wait(
    caller: Caller,
    *,
    plan: Annotated[str | None, Param("Wait only for this plan to be done or stuck.", is_plan=True)] = None,
    timeout: Annotated[
        float | None, Param("Give up after so many seconds.", "S", least=0, tool_default=50)
    ] = None,
) -> Answer:
    """Block until this seat has something to do, and say what.

    It also returns when the study is closed. It exits 1 if the plan is stuck, and 124 after the timeout.
    """
    waited = caller.seat.wait(plan, timeout=timeout)
    return _tasks(waited, waited.why, {"stuck": 1, "timeout": _TIMED_OUT}.get(waited.outcome, 0))


def _tasks(box: "Inbox | Waited", heading: str, exit_code: int = 0) -> Answer:
    lines = [heading] if heading else []
    for task in box.tasks:
        lines += [f"{task.action}: {task.what}", f"    {task.command}"]
    for note in box.notes:
        index = f"#{note.index}"
        what = f"note {index}" if note.request is None else f"response {index} to request #{note.request}"
        lines.append(f"{what} from {note.seat}{' (new)' if note.new else ''}: {note.text}")
    return Answer(box, lines, exit_code, lambda: Paged("tasks", box.tasks, plain(box)))


@operation("take '#12'")
def take(caller: Caller, request: EntryArgument) -> Answer:
    """Take a request to one of your roles.

    No other seat can then take or answer it until the lease runs out. Taking it again renews the lease.
    """
    seat = caller.seat
    entry = seat.take(request)
    index = seat.show(request)["index"]
    return signed(
        entry,
        f"request #{index} is yours for {seat.charter().lease_minutes:g} minutes",
        "if it takes longer, take it again to keep it",
        f"when it is done: seat submit response --request '#{index}' --text TEXT",
    )


@operation("approve width", for_agents="Read the plan first.")
def approve(
    caller: Caller, plan: PlanArgument, *, text: Annotated[str, Param("A remark for the record.")] = ""
) -> Answer:
    """Approve another seat's plan as it now stands.

    With `review = true` in the charter, a plan or a revision starts only after this.
    """
    return signed(caller.seat.approve(plan, text), f"approved {plan}")


@operation(
    "tail width --follow",
    "tail '#12' --json",
    effect="reads",
    for_agents="The tool gives 20 lines by default.",
)
def tail(
    caller: Caller,
    target: Annotated[str, Param(metavar="PLAN|ID", is_plan=True)],
    *,
    follow: Annotated[
        bool,
        Param(
            "Go on until it ends. With --json, a line for each change.",
            flags=("--follow", "-f"),
            only_in="command",
        ),
    ] = False,
    lines: Annotated[
        int,
        Param(
            "The last so many; 0 for all. By default 40.", flags=("--lines", "-n"), least=0, tool_default=20
        ),
    ] = 40,
) -> Answer | Iterator[Answer]:
    """Show an attempt's output, as it runs or afterwards.

    It takes a plan's latest attempt, or that of a claim, a receipt or a search's candidate. --json adds the
    latest numbers and the curve. Nothing of the test step shows before the receipt.
    """
    last = None

    def text(found: "Tail") -> Iterator[str]:
        nonlocal last
        # With no output to show, its progress stands in.
        shown = (found.claim, found.standing, None if found.output else found.progress)
        if last is None or shown[:2] != last[:2] or (not found.offset and shown != last):
            how = progress_in_words(found.metric, found.progress) if found.standing == "running" else ""
            attempt = f"#{found.claim} {found.run}, attempt {found.attempt} by {found.seat}"
            caller.listener.notice(f"{attempt}: {how or found.standing}")
        if found.withheld and last is None:
            caller.listener.notice(found.withheld)
        if found.output is None and not follow:
            caller.listener.notice("its output is not on this machine")
        last = shown
        yield found.output or ""

    def answer(found: "Tail") -> Answer:
        return Answer(found, text=text(found), brief=lambda: _shortened(found, lines))

    if follow:
        return map(answer, caller.seat.follow(target, lines=lines))
    return answer(caller.seat.tail(target, lines=lines))


def _shortened(found: "Tail", lines: int) -> "Tail":
    curve = found.curve[: -1 : len(found.curve) // _CURVE_POINTS + 1] + found.curve[-1:]
    length = _LINE_LENGTH * lines or PAGE_BYTES
    return replace(found, curve=curve, output=found.output and found.output[-length:])


@operation(
    "stop width --only model=wide --reason 'its loss is flat'",
    "stop '#41' --reason 'wrong data'",
    "stop --runners",
    "stop --agents",
    for_agents="It needs both `plan` and `reason`.",
)
def stop(
    caller: Caller,
    plan: Annotated[str | None, Param(metavar="PLAN|ID", is_plan=True)] = None,
    *,
    reason: Annotated[str | None, Param("Why. The report shows it, with the last score seen.")] = None,
    only: OnlyOption = None,
    runners: Annotated[
        bool, Param("Only end detached runners. Their runs resume with `seat run`.", as_tool="stop_runners")
    ] = False,
    agents: Annotated[
        bool, Param("Only end agents and their launcher. `seat agents` goes on.", as_tool="stop_agents")
    ] = False,
) -> Answer:
    """End a plan's running cells, or that of one claim.

    Cells on this machine end within seconds, and others at their next renewal. Their runs are then blocked,
    until `seat retry` or `seat fail`. Stopping a whole plan also ends its detached runners here.
    """
    if agents and not (runners or only or reason):
        return _launchers_ended(caller.seat.stop_agents(plan))
    if agents:
        raise InputError("--agents takes only a PLAN; it blocks no run, and so needs no reason")
    if runners and not only:
        return _runners_ended(caller.seat.stop_runners(plan))
    if runners or not (plan and reason):
        raise InputError("give a PLAN and --reason to stop cells, or --runners to end detached runners alone")
    stopped = caller.seat.stop(plan, reason, only=only)
    lines = [*(f"stopped {run}" for run in stopped.runs), *_ended(stopped.runners)]
    return Answer(stopped, lines or [f"no such cell of {plan} is running"])


@operation("stop --runners")
def stop_runners(caller: Caller, plan: AnyPlanArgument = None) -> Answer:
    """End detached runners on this machine. Their runs are only interrupted, and `run` resumes them."""
    return _runners_ended(caller.seat.stop_runners(plan))


@operation("stop --agents")
def stop_agents(caller: Caller, plan: AnyPlanArgument = None) -> Answer:
    """End the agents on this machine, and their launchers. It blocks no run, and concludes nothing."""
    return _launchers_ended(caller.seat.stop_agents(plan))


def _launchers_ended(launchers: "list[Runner]") -> Answer:
    lines = [f"ended launcher {launcher.pid}; the same `seat agents` goes on" for launcher in launchers]
    return Answer(launchers, lines or ["no agent is going here"])


def _runners_ended(runners: "list[Runner]") -> Answer:
    return Answer(runners, _ended(runners) or ["no runner is going here"])


def _ended(runners: "Iterable[Runner]") -> list[str]:
    return [f"ended runner {runner.pid}" for runner in runners]
