"""Commands that write one entry, or read the ledger."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ...charter.admission import gates
from ...charter.entries.payloads import Prereg
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..inputs.parse import kind_named
from ..seat import Seat
from ..views.text import folded, one_line
from .common import (
    answer,
    command,
    emit,
    given,
    open_seat,
    plan_names,
    receipt_of,
    recorded,
    say,
    table,
    write,
)

if TYPE_CHECKING:
    from ..views.advice import CheckedPlan


@command("new sweep > plan.toml")
@click.argument("plan", metavar="NAME")
def new(plan: str) -> None:
    """Print a shipped plan to edit.

    NAME is script, sweep, search, demo, crossover, crossover-short, crossover-decoders, signal-ablation,
    transfer, native-pepita, native-lenet, native-lenet-rates, native-ff, native-resnet or native-dualprop.
    """
    from ..inputs.prereg import shipped_plan

    text = shipped_plan(plan).read_bytes()
    emit({"name": plan, "text": text.decode()}) if given("json") else write(text)


@command(
    "submit prereg plan.toml",
    "submit prereg plan.toml --dry-run",
    "submit receipt receipt.json",
    "submit note --text 'starting the wide cells'",
    "submit request --to researcher --title 'Register a sweep of widths'",
    "submit response --request '#5' --text 'It is plan width'",
    "submit finding --about '#7' --severity major --title 'Loss is too low'",
    "submit response --finding '#9' --text 'It is in nats'",
    "submit ruling --finding '#9' --decision dismissed --reason 'Units'",
)
@click.argument("kind")
@click.argument("file", required=False, type=click.Path(allow_dash=True))
@click.option("--text", help="Of a note or a response.")
@click.option(
    "--to", metavar="NAME", help="The seat that a note is for, or the seat or role that a request is for."
)
@click.option("--about", multiple=True, metavar="ID", help="What a finding or request is about; may repeat.")
@click.option("--severity", help="minor, major or blocking.")
@click.option("--title", help="Of a finding or a request.")
@click.option("--detail", help="Of a finding or a request.")
@click.option("--check", help="The audit check that a finding answers.")
@click.option("--finding", metavar="ID", help="The finding that is answered or ruled on.")
@click.option("--request", metavar="ID", help="The request that is answered.")
@click.option("--decision", help="upheld, accepted or dismissed.")
@click.option("--reason", help="For a ruling or a recover.")
@click.option("--dry-run", is_flag=True, help="Of a prereg: check the plan, and sign nothing.")
def submit(kind: str, file: str | None, dry_run: bool, **flags: Any) -> None:
    """Sign an entry, from a file or from flags.

    FILE is TOML or JSON, or - for standard input. Sending the same prereg, receipt or finding again
    gives the first entry back.
    """
    fields = {
        name: list(it) if isinstance(it, tuple) else it for name, it in flags.items() if it not in (None, ())
    }
    if bool(fields) == bool(file):
        raise InputError("give either a FILE or flags such as --text; see `seat submit --help`")
    if not dry_run:
        seat = open_seat()
        entry = seat.submit(kind, file or fields)
        answer(receipt_of(entry), recorded(entry), *_holds(seat, entry))
    elif kind_named(kind) == "prereg":
        _show_checked(open_seat().check_plan(file or fields))
    else:
        raise InputError("--dry-run checks a plan; use it with `seat submit prereg`")


def _holds(seat: Seat, entry: Entry) -> list[str]:
    """After a prereg, why its plan cannot start yet."""
    if entry.body.kind != "prereg":
        return []
    index = entry.body.index
    refusal = seat.ask(
        lambda state: gates.held(state, state.plan(state.signed(index, Prereg).payload.plan.name))
    )
    return [refusal.reason] if refusal else []


def _show_checked(it: "CheckedPlan") -> None:
    answer(
        it,
        f"plan {it.plan} is sound as revision {it.revision}; nothing was signed",
        *table(
            ("stage", "runs", "with a result"),
            ((name, runs, it.kept[name]) for name, runs in it.total.items()),
        ),
        *(["Results could have been seen before it, which the audit discloses."] if it.after_results else []),
        *it.advice,
        *([f"It would run commit {it.commit[:12]}."] if it.commit else []),
        *(["It could start once another seat has signed `seat approve`."] if it.needs_approval else []),
    )


@command(
    "revise width --reason 'a typo in evaluate.py' --keep", "revise width plan.toml --reason 'a wider grid'"
)
@click.argument("plan", shell_complete=plan_names)
@click.argument("file", required=False, type=click.Path(allow_dash=True))
@click.option("--reason", required=True, help="Why. The report shows it.")
@click.option("--keep", is_flag=True, help="Keep every finished run.")
def revise(plan: str, file: str | None, reason: str, keep: bool) -> None:
    """Pin the code as it is now.

    Without --keep, the stages that changed start again. Give FILE if the plan itself has changed. Until the
    plan's first claim, candidate or result, anything may change. After that, the audit discloses a revision.
    """
    seat = open_seat()
    entry = seat.revise(plan, reason, keep=keep, document=file)
    new, now = seat.ask(lambda state: (state.matrix(state.plan(plan)), state.plan(plan)))
    changed, restarts = new.pins.changed, new.plan.restarts
    done, total = sum(now.settled.values()), sum(now.total.values())
    answer(
        receipt_of(entry)
        | {"revision": new.revision, "changed": changed, "restarts": restarts, "kept": done},
        f"revision {new.revision} of plan {plan}: {recorded(entry)}",
        *([f"changed: {', '.join(changed)}"] if changed else []),
        *([f"starts again: {', '.join(restarts)}"] if restarts else []),
        *(
            ["it only corrects how numbers are read, in time to qualify nothing"]
            if now.revisions[-1].corrects
            else []
        ),
        f"{done:,} of {total:,} runs have a result",
        *_holds(seat, entry),
    )


@command("withdraw width --reason 'the data was mislabelled'")
@click.argument("plan", shell_complete=plan_names)
@click.option("--reason", required=True, help="Why. The report shows it.")
def withdraw(plan: str, reason: str) -> None:
    """End a plan for good.

    It stays in the report with its results, and no longer leaves the study incomplete.
    """
    entry = open_seat().withdraw(plan, reason)
    answer(receipt_of(entry), f"withdrew {plan}: {recorded(entry)}")


@command("status", "status sweep")
@click.argument("plan", required=False, shell_complete=plan_names)
def status(plan: str | None) -> None:
    """Show where the study, or one plan, stands."""
    from .status_lines import run_lines, status_lines

    now = open_seat().status(plan)
    if plan and (search := now.plans[0].search):
        from .search import search_lines

        answer(search, *search_lines(search))
        return
    answer(
        now,
        *([] if given("json") else [*status_lines(now), *(["", *run_lines(now.plans[0])] if plan else [])]),
    )


@command("log --last 20", "log --kind finding --json", "log --kind candidate warm up")
@click.argument("words", nargs=-1)
@click.option("--kind", help="Only this kind of entry.")
@click.option("--seat", "by", metavar="NAME", help="Only this seat's entries.")
@click.option(
    "--since", type=click.IntRange(0, 2**53), default=0, metavar="INDEX", help="From this index on."
)
@click.option("--last", type=click.IntRange(0, 2**53), metavar="N", help="Only the last N.")
def log(words: tuple[str, ...], kind: str | None, by: str | None, since: int, last: int | None) -> None:
    """List entries, oldest first.

    With WORDS, only those that hold them all.
    """
    seat = open_seat()
    entries, opening = seat.log(kind=kind, seat=by, since=since, last=last, words=" ".join(words)), b"["
    while batch := list(islice(entries, 1000)):
        if given("json"):
            write(opening + b",\n".join(msgspec.json.encode(entry.as_dict()) for entry in batch))
            opening = b",\n"
        else:
            say("\n".join(_log_lines(seat, batch)))
    if given("json"):
        write(b"[]\n" if opening == b"[" else b"]\n")


def _log_lines(seat: Seat, entries: list[Entry]) -> list[str]:
    from ..views.log import summary

    about = seat.ask(lambda state: [summary(state, entry) for entry in entries])
    return [
        one_line(
            f"#{it.body.index:<4} {it.id[:8]} {it.body.time[:19]}Z {it.body.seat:<10} {it.body.kind:<9} "
            f"{said[:200]}"
        )
        for it, said in zip(entries, about, strict=True)
    ]


@command("show '#3'", "show 9f2c41")
@click.argument("reference", metavar="ID")
def show(reference: str) -> None:
    """Print one entry.

    ID is '#index', or any unique prefix of an id. Of a search's candidate, it prints the runs and the diff.
    Long lists of a run's dependencies and sums of items are only counted, and --json gives them whole.
    """
    shown = open_seat().show(reference)
    if "candidate" in shown and not given("json"):
        from ..views.search import CandidateView
        from .search import candidate_lines

        answer(
            shown,
            *candidate_lines(msgspec.convert(shown["candidate"], CandidateView, strict=False), shown["diff"]),
        )
        return
    answer(shown, *msgspec.json.format(msgspec.json.encode(folded(shown))).decode().split("\n"))


@command("get '#12'", "get 9f2c41 best-run")
@click.argument("reference", metavar="ID")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path())
def get(reference: str, folder: str | None) -> None:
    """Unpack a receipt's files, or a candidate's tree.

    Each is checked against its digest. DIR must be new or empty, and is receipt-N or candidate-N by default.
    """
    it = open_seat().get(reference, folder)
    absent = [f"not on this machine: {', '.join(it.absent)}"] if it.absent else []
    tops = dict.fromkeys(path.partition("/")[0] + path.partition("/")[1] for path in it.files)
    answer(it, f"{len(it.files):,} files of #{it.receipt} are in {it.folder}: {', '.join(tops)}", *absent)
