"""Commands that check a study, and put it right."""

import shlex
import signal
import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ...charter.audit.problem import count
from ...ledger.errors import InputError
from .common import answer, command, given, open_seat, plan_names, receipt_of, recorded, table, warn

if TYPE_CHECKING:
    from ..running.replay import Replayed
    from ..study.verify import Timestamps
    from ..watcher import RoundReport

_ENTRIES_LISTED = 8


@command("verify", "verify --against checkpoint.txt")
@click.option(
    "--against", metavar="CHECKPOINT", type=click.Path(allow_dash=True), help="A checkpoint kept elsewhere."
)
@click.option(
    "--trust",
    metavar="FILE",
    envvar="SEAT_TRUST",
    help="Check timestamps against these root certificates, in PEM form [SEAT_TRUST].",
)
def verify(against: str | None, trust: str | None) -> int:
    """Check every signature, root and rule again. Needs no key."""
    it = open_seat().verify(against, trust=trust)
    fault = "not every timestamp holds" if it.timestamps.bad else "not all admissible"
    answer(
        it,
        f"{'ok' if it.ok else f'intact, but {fault}'}: {it.size:,} entries of study "
        f"{it.study[:12]}, root {it.root[:12]}",
        f"the first {it.witnessed:,} are witnessed by a second seat, and the checkpoint covers "
        f"{it.checkpoint:,}",
        *(
            f"entry #{bad.index} ({bad.where}) breaks rule {bad.rule} and has no effect: {bad.reason}"
            + (" (an auditor has ruled on it)" if bad.acknowledged else "")
            for bad in it.inadmissible
        ),
        *_timestamp_lines(it.timestamps),
        *it.notes,
    )
    return int(not it.ok)


def _timestamp_lines(stamps: "Timestamps") -> Iterator[str]:
    if not stamps.checked:
        if stamps.count:
            yield f"{count(stamps.count, 'timestamp')}, not checked; give --trust with roots that you trust"
        return
    if stamps.covered is None:
        yield "no timestamp that you trust covers any entry"
    else:
        who = " or ".join(stamps.authorities)
        yield f"entries up to #{stamps.covered} existed by {stamps.time}, says {who}"
    yield from (
        f"plan {plan}, as it now stands, was registered by {time}" for plan, time in stamps.plans.items()
    )
    yield from (f"stamp #{index} does not hold: {why}" for index, why in stamps.bad.items())


@command("stamp", "stamp https://tsa.example.org")
@click.argument("authority", metavar="[URL]", required=False)
def stamp(authority: str | None) -> None:
    """Have a timestamp authority vouch for the ledger so far.

    By default it is the charter's `timestamps`. The authority is sent one hash.
    """
    entry = open_seat().stamp(authority)
    answer(receipt_of(entry), f"stamped: {recorded(entry)}")


@command("doctor")
def doctor() -> int:
    """Say what this machine can do, and how to mend what it cannot.

    It signs nothing, and exits 1 if something is broken.
    """
    from ..doctor import examine

    parts = examine(given("study"), given("name"))
    answer({"parts": parts}, *(f"{it.health:8}{it.name:9}{it.detail}" for it in parts))
    return int(any(it.health == "broken" for it in parts))


@command("audit", "audit crossover --json")
@click.argument("plan", required=False, shell_complete=plan_names)
def audit(plan: str | None) -> int:
    """Say whether the results can be believed. Needs no key.

    The verdict is rejected, incomplete (both exit 1), qualified or clean.
    """
    it = open_seat().audit(plan)

    def entries(indices: list[int]) -> str:
        listed = " ".join(f"#{index}" for index in indices[:_ENTRIES_LISTED])
        return listed and f" [{listed}{' …' if len(indices) > _ENTRIES_LISTED else ''}]"

    rows = [(p.level, p.plan, p.check, p.message + entries(p.entries)) for p in it.problems]
    answer(
        it,
        *([*table(("level", "plan", "check", ""), rows), ""] if rows and not given("json") else []),
        *(f"{name}: {verdict}" for name, verdict in it.plans.items()),
        f"verdict: {it.verdict}",
    )
    return int(it.verdict in ("rejected", "incomplete"))


@command("replay '#17'", "replay '#17' --no-record --yes", "replay --sample 3 --plan width")
@click.argument("references", metavar="[ID]...", nargs=-1)
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Draw N receipts at random.")
@click.option("--plan", shell_complete=plan_names, help="Draw from this plan alone.")
@click.option("--no-record", is_flag=True, help="Only say what came out. Needs no key.")
@click.option("--yes", "-y", is_flag=True, help="Run a command plan's code without asking.")
@click.option("--device", metavar="D", help="cpu, cuda, cuda:N, mps or a GPU's UUID.")
@click.option("--detach", is_flag=True, help="Return at once, and go on after this terminal has closed.")
def replay(
    references: tuple[str, ...],
    sample: int | None,
    plan: str | None,
    no_record: bool,
    yes: bool,
    device: str | None,
    detach: bool,
) -> int:
    """Run a receipt's cell again, and record whether it agrees."""
    from ..running.sampling import replay_each
    from .progress import Bars

    def confirm(commands: str) -> bool:
        warn(f"This runs the plan's code with your permissions, whoever wrote it, {commands}")
        if yes:
            return True
        print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    if bool(references) == bool(sample) or (plan and not sample):
        raise InputError("give the ID of a receipt, or --sample N with or without --plan")
    if detach:
        if no_record or references[1:]:
            raise InputError("--detach takes one ID or --sample, and records what it finds")
        first = references[0] if references else None
        runner = open_seat().detach_replay(first, sample=sample, plan=plan, device=device, confirm=confirm)
        answer(runner, f"runner {runner.pid} is replaying; its log is {runner.log}")
        return 0
    how: dict[str, Any] = {"record": not no_record, "device": device, "confirm": confirm}
    with Bars() as bars:
        seat = open_seat(bars)
        if len(references) == 1:
            one = seat.replay(references[0], **how)
            bars.stop()
            answer(one, *_replay_lines(one))
            return int(not one.agrees)
        found = (
            seat.replay_sample(sample, plan, **how)
            if sample
            else replay_each(references, partial(seat.replay, **how))
        )
    answer(
        found,
        *(line for it in found.replays for line in _replay_lines(it)),
        *(
            line
            for receipt, why in found.unfinished.items()
            for line in f"{receipt} was not replayed: {why}".split("\n")
        ),
    )
    return int(bool(found.unfinished) or not all(it.agrees for it in found.replays))


def _replay_lines(it: "Replayed") -> list[str]:
    from ...charter.results.replays import RESUMED

    outcome = ("agrees exactly" if it.exact else "agrees within the tolerance") if it.agrees else "DISAGREES"
    outcome += ", on other code than the receipt's" if it.other_code else ""
    where = "" if it.recorded is None else f"; recorded as #{it.recorded}"
    why = [f"exact agreement is not asked: {RESUMED}"] if it.resumed else []
    return [*it.disagreements, *why, f"the replay of #{it.receipt} {outcome}{where}"]


@command("prove '#17' > entry.tlog-proof", "prove '#17' --since checkpoint.txt --json")
@click.argument("reference", metavar="ID")
@click.option(
    "--since", metavar="CHECKPOINT", type=click.Path(), help="With --json, also prove that this was extended."
)
def prove(reference: str, since: str | None) -> None:
    """Print a proof that an entry is in the ledger.

    It is a C2SP tlog-proof. --json adds the entry, its DSSE envelope and the verifier key.
    """
    proof = open_seat().prove(reference, since=since)
    answer(proof, *proof.proof.splitlines())


@command("watch", "watch --once", "watch --headless --on-finding ./notify.sh")
@click.option("--once", is_flag=True, help="One round, for cron or CI.")
@click.option(
    "--headless", is_flag=True, help="A round at each cadence, with no screen. With --json, a line each."
)
@click.option(
    "--on-finding", metavar="COMMAND", help="Run this for each new finding, given as JSON on its input."
)
def watch(once: bool, headless: bool, on_finding: str | None) -> int:
    """Watch a study: fetch, verify, audit, sign and mirror."""
    if once and headless:
        raise InputError("give --once or --headless, not both")
    try:
        hook = shlex.split(on_finding or "")
    except ValueError as error:
        raise InputError(f"--on-finding: {error}") from None
    seat = open_seat()
    if once:
        _show_round(outcome := seat.watcher(hook).round())
        return outcome.exit_code
    if headless:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        for outcome in seat.watcher(hook).rounds():
            _show_round(outcome)
        return 0
    if given("json") or not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise InputError("the screen needs a terminal; use --once or --headless")
    from ..tui import watch as on_screen

    on_screen(seat, hook)
    return 0


def _show_round(it: "RoundReport") -> None:
    parts = [
        f"{it.size:,} entries, {it.verdict}" if it.verdict else "",
        f"filed {', '.join(f'#{index}' for index in it.filed)}" if it.filed else "",
        f"signed round #{it.signed}" if it.signed else "signed nothing",
        f"unanswered requests: {', '.join(f'#{index}' for index in it.unanswered)}" if it.unanswered else "",
        "the study is closed" if it.closed else "",
        it.integrity and f"INTEGRITY FAILURE: {it.integrity}",
        it.fault,
    ]
    answer(it, f"{it.time[:19]}Z " + "; ".join(filter(None, parts)))


@command("repair")
def repair() -> None:
    """Restore a damaged ledger from the copies at hand.

    It uses git, the remote and this user's copy of unmirrored lines. What cannot be restored is moved to
    quarantine/; nothing is destroyed.
    """
    it = open_seat().repair()
    answer(
        it,
        f"the ledger is whole, with {it.size:,} entries; {it.restored:,} restored"
        + ("; the remote is mended" if it.pushed else ""),
        *(f"set aside: {path}" for path in it.quarantined),
        *([f"the remote was not looked at: {it.offline}"] if it.offline else []),
    )


@command("recover --reason 'the disk failed before the last mirror'")
@click.option("--reason", required=True, help="What happened.")
@click.option("--size", type=int, help="The lost head's size, if it is not one that you have seen.")
@click.option("--root", help="The lost head's root, in hex.")
def recover(**fields: object) -> None:
    """Declare a head lost, so that writing can resume.

    For a steward, when `seat repair` finds no copy. Every later audit discloses it.
    """
    entry = open_seat().submit("recover", fields)
    answer(receipt_of(entry), recorded(entry))
