"""The tools that sign nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...charter.entries.values import Value, plain
from ...ledger.errors import InputError
from ...templates.export import What
from ..inputs.prereg import shipped_plan
from ..seat import Seat
from ..views.log import summary
from .long_calls import Call, long_call
from .pages import page

Only = dict[str, Value | list[Value]]

_SUMMARY_LENGTH = 200
_CURVE_POINTS = 40


def one_of(document: dict[str, Any] | None, file: str | None) -> Path | dict[str, Any]:
    if (document is None) == (file is None):
        raise InputError("give either `document` or `file`")
    # Made absolute so that "-" is never standard input, which carries the protocol.
    return Path(file).absolute() if file else document or {}


def reading_tools(seat: Seat) -> list[Callable[..., Any]]:
    def inbox(start: int = 0) -> object:
        """What this seat should do next, and the latest notes to it. Start here.

        Each task gives the `tool` to call and its `arguments`; fill in the words in capitals.
        """
        box = seat.inbox()
        return plain(box) | page("tasks", box.tasks, start)

    async def wait(call: Call, plan: str | None = None, timeout: float = 50) -> object:
        """Block until this seat has something to do; or with `plan`, until that is done or stuck.

        The `outcome` is tasks, closed, done, stuck or timeout. After a timeout, call it again.
        """
        waited = await long_call(seat, call, lambda own: own.wait(plan, timeout=timeout))
        return plain(waited) | page("tasks", waited.tasks, 0)

    def status(plan: str | None = None, start: int = 0) -> object:
        """Plans with their progress, seats, running cells and runners. With `plan`, also its runs.

        Of a search: its champion, noise, budget and latest ideas. Read that before you propose.
        """
        now = plain(seat.status(plan))
        if plan and (search := now["plans"][0]["search"]):
            return search
        for each in now["seats"]:
            del each["key"], each["entries"]
        if plan:
            return now | page("runs", now["plans"][0].pop("runs"), start)
        return now | page("plans", now["plans"], start)

    def tail(target: str, lines: int = 20) -> object:
        """Numbers, curve and output of an attempt: a plan's latest, or that of a claim or receipt."""
        found = seat.tail(target, lines=max(lines, 1))
        found.curve = found.curve[: -1 : len(found.curve) // _CURVE_POINTS + 1] + found.curve[-1:]
        found.output = found.output and found.output[-200 * max(lines, 1) :]
        return found

    def log(
        kind: str | None = None,
        by: str | None = None,
        since: int = 0,
        last: int = 20,
        full: bool = False,
        words: str = "",
    ) -> object:
        """A line for each of the last entries from index `since` on, of one kind or by one seat if given.

        With `words`, only those that hold them all: `kind` candidate searches a search's ideas.
        `show` gives one entry whole, and `full` all of these.
        """
        entries = list(seat.log(kind=kind, seat=by, since=since, last=max(last, 0) + 1, words=words))
        entries, is_cut = entries[max(0, len(entries) - last) :], len(entries) > last
        lines = seat.ask(
            lambda state: [
                f"#{it.body.index} {it.body.seat} {it.body.kind}: {summary(state, it)[:_SUMMARY_LENGTH]}"
                for it in entries
            ]
        )
        more = (
            {"more": "there are earlier entries; raise `last`, or narrow by `kind` or `by`"} if is_cut else {}
        )
        return {"entries": [it.as_dict() for it in entries] if full else lines} | more

    def show(entry: str) -> object:
        """One entry, by "#index" or by a prefix of its id. Of a candidate, also its runs and diff."""
        return seat.show(entry)

    def new(name: str = "sweep") -> object:
        """A shipped plan as TOML, to start from, such as sweep, search, demo, crossover or transfer."""
        return shipped_plan(name).read_text("utf-8")

    def dry_run(plan: str, stage: str | None = None, only: Only | None = None, start: int = 0) -> object:
        """What is left of a plan, and how long it should take."""
        ahead = plain(seat.forecast(plan, stage=stage, only=only))
        runs = [run for each in ahead["stages"] for run in each.pop("runs")]
        return ahead | page("runs", runs, start, 20)

    def check_plan(document: dict[str, Any] | None = None, file: str | None = None) -> object:
        """Check a plan as `submit` would, and say how large a difference its seeds can detect."""
        return seat.check_plan(one_of(document, file))

    def export(
        plan: str | None = None, what: What = "runs", start: int = 0, limit: int | None = None
    ) -> object:
        """Rows of one plan or all: for each run, step of its curve, item, or group of items."""
        return page("rows", seat.export(plan, what=what), start, limit)

    async def verify(call: Call, start: int = 0) -> object:
        """Check every signature, Merkle root and rule again."""
        verified = await long_call(seat, call, Seat.verify)
        return plain(verified) | page("inadmissible", verified.inadmissible, start)

    async def audit(call: Call, plan: str | None = None, start: int = 0) -> object:
        """The verdict (rejected, incomplete, qualified or clean) and the problems behind it, worst first."""
        found = plain(await long_call(seat, call, lambda own: own.audit(plan)))
        for problem in (it for it in found["problems"] if len(it["entries"]) > 10):
            problem["entries"], problem["more_entries"] = (
                problem["entries"][:10],
                len(problem["entries"]) - 10,
            )
        return found | page("problems", found["problems"], start)

    def prove(entry: str) -> object:
        """A proof that one entry is in the ledger."""
        return seat.prove(entry)

    return [inbox, wait, status, tail, log, show, new, dry_run, check_plan, export, verify, audit, prove]
