"""Operations that write one entry, or read the ledger."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ...charter.entries.payloads import Prereg
from ...charter.entries.values import plain
from ...charter.search.withholding import WHY_WITHHELD
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..views.text import folded, one_line
from .caller import Caller
from .common import (
    AnyPlanArgument,
    EntryArgument,
    FileArgument,
    PlanArgument,
    ReasonOption,
    acknowledged,
    recorded,
    signed,
    table,
)
from .definition import Answer, Param, operation
from .pages import Paged

if TYPE_CHECKING:
    from ..seat import Seat
    from ..views.advice import CheckedPlan

_SUMMARY_LENGTH = 200
_FILES_LISTED = 100

DocumentOption = Annotated[
    dict[str, Any] | None, Param("What a file would hold, in place of `file`.", only_in="tool")
]


@operation("new sweep > plan.toml", effect="reads")
def new(caller: Caller, name: Annotated[str, Param(tool_default="sweep")]) -> Answer:
    """Print a shipped plan to edit.

    NAME is script, sweep, search, demo, crossover, crossover-short, crossover-decoders, signal-ablation,
    transfer, native-pepita, native-lenet, native-lenet-rates, native-ff, native-resnet or native-dualprop.
    """
    from ..inputs.prereg import shipped_plan

    text = shipped_plan(name).read_bytes()
    return Answer({"name": name, "text": text.decode()}, text=[text], brief=text.decode)


@operation(
    "submit prereg plan.toml",
    "submit prereg plan.toml --dry-run",
    "submit receipt receipt.json",
    "submit note --text 'starting the wide cells'",
    "submit note --about '#57' --text 'Wider helps only with more steps'",
    "submit request --to researcher --title 'Register a sweep of widths'",
    "submit response --request '#5' --text 'It is plan width'",
    "submit finding --about '#7' --severity major --title 'Loss is too low'",
    "submit response --finding '#9' --text 'It is in nats'",
    "submit ruling --finding '#9' --decision dismissed --reason 'Units'",
    for_agents="An entry stays for good. A `document` has these fields for each `kind`. prereg: a plan. "
    "receipt: plan, stage, seed, status, cell, metrics. note: text, to, about. request: to, title, detail, "
    "about. response: request or finding, text. finding: about, severity, title, detail. ruling: finding, "
    "decision, reason.",
)
def submit(
    caller: Caller,
    kind: str,
    file: FileArgument = None,
    *,
    document: DocumentOption = None,
    text: Annotated[str | None, Param("The text of a note or a response.")] = None,
    to: Annotated[
        str | None, Param("The seat that a note is for, or the seat or role that a request is for.", "NAME")
    ] = None,
    about: Annotated[
        list[str] | None, Param("What a finding, request or note is about; may repeat.", "ID")
    ] = None,
    severity: Annotated[str | None, Param("minor, major or blocking.")] = None,
    title: Annotated[str | None, Param("The title of a finding or a request.")] = None,
    detail: Annotated[str | None, Param("The details of a finding or a request.")] = None,
    check: Annotated[str | None, Param("The audit check that a finding answers.")] = None,
    finding: Annotated[str | None, Param("The finding that is answered or ruled on.", "ID")] = None,
    request: Annotated[str | None, Param("The request that is answered.", "ID")] = None,
    decision: Annotated[str | None, Param("upheld, accepted or dismissed.")] = None,
    reason: Annotated[str | None, Param("The reason for a ruling or a recover.")] = None,
    dry_run: Annotated[bool, Param("Check a prereg's plan, and sign nothing.", as_tool="check_plan")] = False,
) -> Answer:
    """Sign an entry, from a file or from flags.

    FILE is TOML or JSON, or - for standard input. Sending the same prereg, receipt or finding again
    gives the first entry back.
    """
    from ..inputs.parse import kind_named

    flags = {"text": text, "to": to, "about": about, "severity": severity, "title": title, "detail": detail}
    flags |= {"check": check, "finding": finding, "request": request, "decision": decision, "reason": reason}
    fields = {name: value for name, value in flags.items() if value is not None}
    if fields and document is not None:
        raise InputError(f"give {', '.join(fields)} inside `document`, or leave `document` out")
    if document is None and bool(fields) == bool(file):
        raise InputError("give either a FILE or flags such as --text; see `seat submit --help`")
    source = _one_of(fields or document, file)
    if not dry_run:
        entry = caller.seat.submit(kind, source)
        return signed(entry, "", *_holds(caller.seat, entry))
    if kind_named(kind) != "prereg":
        raise InputError("--dry-run checks a plan; use it with `seat submit prereg`")
    return _checked(caller.seat.check_plan(source))


@operation("submit prereg plan.toml --dry-run", effect="reads")
def check_plan(caller: Caller, file: FileArgument = None, *, document: DocumentOption = None) -> Answer:
    """Check a plan as `submit` would, and say how large a difference its seeds can detect."""
    return _checked(caller.seat.check_plan(_one_of(document, file)))


def _one_of(document: dict[str, Any] | None, file: str | None) -> str | dict[str, Any]:
    if (document is None) == (not file):
        raise InputError("give either `document` or `file`")
    return file or document or {}


def _holds(seat: "Seat", entry: Entry) -> list[str]:
    """If the entry is a prereg whose plan cannot start yet, say why. Warn of a search that cannot confirm."""
    from ...charter.admission import gates

    if entry.body.kind != "prereg":
        return []
    index = entry.body.index
    plan = seat.ask(lambda state: state.signed(index, Prereg).payload.plan)
    refusal = seat.ask(lambda state: gates.held(state, state.plan(plan.name)))
    search = seat.status(plan.name).plans[0].search if plan.search else None
    advice = search.advice if search else ""
    return [*([refusal.reason] if refusal else []), *([f"warning: {advice}"] if advice else [])]


def _checked(checked: "CheckedPlan") -> Answer:
    rows = ((name, runs, checked.kept[name]) for name, runs in checked.total.items())
    lines = [
        f"plan {checked.plan} is sound as revision {checked.revision}; nothing was signed",
        *table(("stage", "runs", "with a result"), rows),
        *["Results could have been seen before it, which the audit discloses."] * checked.after_results,
        *checked.advice,
        *([f"It would run commit {checked.commit[:12]}."] if checked.commit else []),
        *["It could start once another seat has signed `seat approve`."] * checked.needs_approval,
    ]
    return Answer(checked, lines)


@operation(
    "revise width --reason 'a typo in evaluate.py' --keep", "revise width plan.toml --reason 'a wider grid'"
)
def revise(
    caller: Caller,
    plan: PlanArgument,
    file: FileArgument = None,
    *,
    reason: ReasonOption,
    keep: Annotated[bool, Param("Keep every finished run.")] = False,
) -> Answer:
    """Pin the code as it is now.

    Without --keep, the stages that changed start again. Give FILE if the plan itself has changed. Until the
    plan's first claim, candidate or result, anything may change. After that, the audit discloses a revision.
    """
    seat = caller.seat
    entry = seat.revise(plan, reason, keep=keep, document=file or None)
    matrix, record = seat.ask(lambda state: (state.matrix(state.plan(plan)), state.plan(plan)))
    changed, restarts = matrix.pins.changed, matrix.plan.restarts
    done, total = sum(record.settled.values()), sum(record.total.values())
    corrects = record.revisions[-1].corrects
    lines = [
        f"revision {matrix.revision} of plan {plan}: {recorded(entry)}",
        *([f"changed: {', '.join(changed)}"] if changed else []),
        *([f"starts again: {', '.join(restarts)}"] if restarts else []),
        *(["it only corrects how numbers are read, in time to qualify nothing"] if corrects else []),
        f"{done:,} of {total:,} runs have a result",
        *_holds(seat, entry),
    ]
    effects = {"revision": matrix.revision, "changed": changed, "restarts": restarts, "kept": done}
    return Answer(acknowledged(entry) | effects, lines)


@operation("withdraw width --reason 'the data was mislabelled'")
def withdraw(caller: Caller, plan: PlanArgument, *, reason: ReasonOption) -> Answer:
    """End a plan for good.

    It stays in the report with its results, and no longer leaves the study incomplete.
    """
    return signed(caller.seat.withdraw(plan, reason), f"withdrew {plan}")


@operation(
    "status",
    "status sweep",
    effect="reads",
    paged=True,
    for_agents="It gives plans with their progress, seats, running cells and runners; with `plan`, also its "
    "runs. A search gives its champion, noise, budget and latest ideas. Read that before you propose.",
)
def status(caller: Caller, plan: AnyPlanArgument = None) -> Answer:
    """Show where the study, or one plan, stands."""
    from .agents import launch_lines
    from .status_lines import status_lines

    now = caller.seat.status(plan)
    if plan and (search := now.plans[0].search):
        from .search import search_lines

        return Answer(search, [*search_lines(search), *launch_lines(now.launches)])

    def brief() -> Paged:
        fields = plain(now)
        for member in fields["seats"]:
            del member["key"], member["entries"]
        if plan:
            return Paged("runs", fields["plans"][0].pop("runs"), fields)
        return Paged("plans", fields["plans"], fields)

    return Answer(now, status_lines(now, with_runs=bool(plan)), brief=brief)


@operation(
    "log --last 20",
    "log --kind finding --json",
    "log --kind candidate warm up",
    effect="reads",
    for_agents="Each is a line, and `show` gives one whole. `kind` candidate lists a search's ideas.",
)
def log(
    caller: Caller,
    words: list[str] | None = None,
    *,
    kind: Annotated[str | None, Param("Only this kind of entry.")] = None,
    by: Annotated[str | None, Param("Only this seat's entries.", "NAME", flags=("--seat",))] = None,
    since: Annotated[int, Param("From this index on.", "INDEX", least=0, most=2**53)] = 0,
    last: Annotated[int | None, Param("Only the last N.", "N", least=0, most=2**53, tool_default=20)] = None,
    full: Annotated[bool, Param("Give whole entries in place of lines.", only_in="tool")] = False,
) -> Answer:
    """List entries, oldest first.

    With WORDS, only those that hold them all.
    """
    from ..views.log import summary

    seat = caller.seat

    def latest(number: int | None) -> Iterator[Entry]:
        return seat.log(kind=kind, seat=by, since=since, last=number, words=" ".join(words or []))

    def batches() -> Iterator[list[Entry]]:
        entries = latest(last)
        while batch := list(islice(entries, 1000)):
            yield batch

    def summarized(batch: list[Entry]) -> list[tuple[Entry, str]]:
        return seat.ask(lambda state: [(entry, summary(state, entry)[:_SUMMARY_LENGTH]) for entry in batch])

    def text() -> Iterator[str]:
        for batch in batches():
            yield "".join(_log_line(entry, said) + "\n" for entry, said in summarized(batch))

    def json() -> Iterator[bytes]:
        opening = b"["
        for batch in batches():
            yield opening + b",\n".join(msgspec.json.encode(entry.as_dict()) for entry in batch)
            opening = b",\n"
        yield b"[]\n" if opening == b"[" else b"]\n"

    def brief() -> dict[str, object]:
        # One more than was asked for shows whether there are earlier ones.
        entries = list(latest(None if last is None else last + 1))
        is_cut = last is not None and len(entries) > last
        shown = [
            entry.as_dict() if full else f"#{entry.body.index} {entry.body.seat} {entry.body.kind}: {said}"
            for entry, said in summarized(entries[is_cut:])
        ]
        more = "there are earlier entries; raise `last`, or narrow by `kind` or `by`"
        return {"entries": shown, "more": more} if is_cut else {"entries": shown}

    return Answer(None, text=text(), json=json(), brief=brief)


def _log_line(entry: Entry, said: str) -> str:
    body = entry.body
    return one_line(
        f"#{body.index:<4} {entry.id[:8]} {body.time[:19]}Z {body.seat:<10} {body.kind:<9} {said}"
    )


@operation("show '#3'", "show 9f2c41", effect="reads")
def show(caller: Caller, entry: EntryArgument) -> Answer:
    """Print one entry.

    ID is '#index', the start of an id, or a plan's name. For a candidate, it prints the runs and the diff.
    Long lists of a run's dependencies and sums of items are only counted, and --json gives them whole.
    """
    shown = caller.seat.show(entry)

    def lines() -> Iterator[str]:
        if "candidate" in shown:
            from ..views.search import CandidateView
            from .search import candidate_lines

            candidate = msgspec.convert(shown["candidate"], CandidateView, strict=False)
            yield from candidate_lines(candidate, shown["diff"])
        else:
            yield from msgspec.json.format(msgspec.json.encode(folded(shown))).decode().split("\n")

    return Answer(shown, lines())


@operation("get '#12'", "get 9f2c41 best-run")
def get(
    caller: Caller,
    receipt: EntryArgument,
    folder: Annotated[str | None, Param(metavar="DIR", is_path=True)] = None,
) -> Answer:
    """Unpack a receipt's files, or a candidate's tree.

    Each is checked against its digest. DIR must be new or empty, and is receipt-N or candidate-N by default.
    """
    unpacked = caller.seat.get(receipt, folder)
    files = unpacked.files
    tops = dict.fromkeys("".join(path.partition("/")[:2]) for path in files)
    lines = [
        f"{len(files):,} files of #{unpacked.receipt} are in {unpacked.folder}: {', '.join(tops)}",
        *([f"not on this machine: {', '.join(unpacked.absent)}"] if unpacked.absent else []),
        *([f"withheld: {', '.join(unpacked.withheld)}. {WHY_WITHHELD}"] if unpacked.withheld else []),
    ]
    return Answer(
        unpacked, lines, brief=lambda: plain(unpacked) | {"files": files[:_FILES_LISTED], "count": len(files)}
    )
