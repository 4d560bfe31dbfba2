"""Operations that check a study, and that put it right."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from ...charter.audit.problem import count
from ...charter.entries.values import plain
from ...ledger.errors import InputError
from .caller import Caller
from .common import AnyPlanArgument, DetachOption, DeviceOption, EntryArgument, signed, table
from .definition import Answer, Param, operation
from .pages import Paged

if TYPE_CHECKING:
    from ..running.replay import Replayed
    from ..study.verify import Timestamps
    from ..watcher import RoundReport

# A problem lists this many of its entries in a line of text, and this many for an agent.
_ENTRIES_IN_LINE, _ENTRIES_IN_BRIEF = 8, 10


@operation("verify", "verify --against checkpoint.txt", effect="reads", paged=True)
def verify(
    caller: Caller,
    *,
    against: Annotated[str | None, Param("A checkpoint kept elsewhere.", "CHECKPOINT", is_path=True)] = None,
    trust: Annotated[
        str | None,
        Param(
            "Check timestamps against these root certificates, in PEM form [SEAT_TRUST].",
            "FILE",
            is_path=True,
        ),
    ] = None,
) -> Answer:
    """Check every signature, root and rule again. Needs no key."""
    verified = caller.seat.verify(against, trust=trust or os.environ.get("SEAT_TRUST") or None)
    fault = "not every timestamp holds" if verified.timestamps.bad else "not all admissible"
    lines = [
        f"{'ok' if verified.ok else f'intact, but {fault}'}: {verified.size:,} entries of study "
        f"{verified.study[:12]}, root {verified.root[:12]}",
        f"the first {verified.witnessed:,} are witnessed by a second seat, and the checkpoint covers "
        f"{verified.checkpoint:,}",
        *(
            f"entry #{bad.index} ({bad.where}) breaks rule {bad.rule} and has no effect: {bad.reason}"
            + (" (an auditor has ruled on it)" if bad.acknowledged else "")
            for bad in verified.inadmissible
        ),
        *_timestamp_lines(verified.timestamps),
        *verified.notes,
    ]
    return Answer(
        verified,
        lines,
        int(not verified.ok),
        lambda: Paged("inadmissible", verified.inadmissible, plain(verified)),
    )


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


@operation("stamp", "stamp https://tsa.example.org")
def stamp(caller: Caller, authority: Annotated[str | None, Param(metavar="URL")] = None) -> Answer:
    """Have a timestamp authority vouch for the ledger so far.

    By default it is the charter's `timestamps`. The authority is sent one hash.
    """
    return signed(caller.seat.stamp(authority), "stamped")


@operation("doctor", effect="reads")
def doctor(caller: Caller) -> Answer:
    """Say what this machine can do, and how to mend what it cannot.

    It signs nothing, and exits 1 if something is broken.
    """
    from ..doctor import examine

    parts = examine(caller.study, caller.name, caller.home)
    lines = [f"{part.health:8}{part.name:9}{part.detail}" for part in parts]
    return Answer({"parts": parts}, lines, int(any(part.health == "broken" for part in parts)))


@operation(
    "audit",
    "audit crossover --json",
    effect="reads",
    paged=True,
    for_agents="It also gives the problems behind the verdict, worst first.",
)
def audit(caller: Caller, plan: AnyPlanArgument = None) -> Answer:
    """Say whether the results can be believed. Needs no key.

    The verdict is rejected, incomplete (both exit 1), qualified or clean.
    """
    found = caller.seat.audit(plan)

    def entries(indices: list[int]) -> str:
        listed = " ".join(f"#{index}" for index in indices[:_ENTRIES_IN_LINE])
        return listed and f" [{listed}{' …' if len(indices) > _ENTRIES_IN_LINE else ''}]"

    def lines() -> Iterator[str]:
        if rows := [
            (problem.level, problem.plan, problem.check, problem.message + entries(problem.entries))
            for problem in found.problems
        ]:
            yield from (*table(("level", "plan", "check", ""), rows), "")
        yield from (f"{name}: {verdict}" for name, verdict in found.plans.items())
        yield f"verdict: {found.verdict}"

    def brief() -> Paged:
        fields = plain(found)
        for problem in fields["problems"]:
            if (more := len(problem["entries"]) - _ENTRIES_IN_BRIEF) > 0:
                problem |= {"entries": problem["entries"][:_ENTRIES_IN_BRIEF], "more_entries": more}
        return Paged("problems", fields["problems"], fields)

    return Answer(found, lines(), int(found.verdict in ("rejected", "incomplete")), brief)


@operation(
    "replay '#17'",
    "replay '#17' --no-record --yes",
    "replay --sample 3 --plan width",
    for_agents="Give either `receipt` or `sample`. A command is another seat's code, and without "
    "`run_their_code` this only shows it.",
)
def replay(
    caller: Caller,
    receipt: Annotated[list[str] | None, Param(metavar="ID")] = None,
    *,
    sample: Annotated[int | None, Param("Draw N receipts at random.", "N", least=1)] = None,
    plan: Annotated[str | None, Param("Draw from this plan alone.", is_plan=True)] = None,
    no_record: Annotated[bool, Param("Only say what came out. Needs no key.")] = False,
    run_their_code: Annotated[
        bool, Param("Run a command plan's code without asking.", flags=("--yes", "-y"))
    ] = False,
    device: DeviceOption = None,
    detach: DetachOption = False,
) -> Answer:
    """Run a receipt's cell again, and record whether it agrees."""
    from ..running.sampling import replay_each

    receipts, confirm = receipt or [], partial(caller.confirm, agreed=run_their_code)
    if bool(receipts) == bool(sample) or (plan and not sample):
        raise InputError("give the ID of a receipt, or --sample N with or without --plan")
    if detach:
        if no_record or receipts[1:]:
            raise InputError("--detach takes one ID or --sample, and records what it finds")
        first = receipts[0] if receipts else None
        runner = caller.seat.detach_replay(first, sample=sample, plan=plan, device=device, confirm=confirm)
        return Answer(runner, [f"runner {runner.pid} is replaying; its log is {runner.log}"])
    how: dict[str, Any] = {"record": not no_record, "device": device, "confirm": confirm}
    with caller.progress():
        if len(receipts) == 1:
            one = caller.seat.replay(receipts[0], **how)
            return Answer(one, _replay_lines(one), int(not one.agrees), lambda: _without_entry(one))
        found = (
            caller.seat.replay_sample(sample, plan, **how)
            if sample
            else replay_each(receipts, partial(caller.seat.replay, **how))
        )
    lines = [line for replayed in found.replays for line in _replay_lines(replayed)]
    for reference, why in found.unfinished.items():
        lines += f"{reference} was not replayed: {why}".split("\n")
    return Answer(
        found,
        lines,
        int(bool(found.unfinished) or not all(replayed.agrees for replayed in found.replays)),
        lambda: {"replays": list(map(_without_entry, found.replays)), "unfinished": found.unfinished},
    )


def _without_entry(replayed: "Replayed") -> dict[str, object]:
    """An agent can get the replay's own entry from `show`."""
    return {name: value for name, value in plain(replayed).items() if name != "replay"}


def _replay_lines(replayed: "Replayed") -> list[str]:
    from ...charter.results.replays import RESUMED

    agreement = "agrees exactly" if replayed.exact else "agrees within the tolerance"
    if replayed.timed:
        agreement = "ended as the run did; its metric is a time, and times are not compared"
    outcome = agreement if replayed.agrees else "DISAGREES"
    outcome += ", on other code than the receipt's" if replayed.other_code else ""
    where = "" if replayed.recorded is None else f"; recorded as #{replayed.recorded}"
    why = [f"exact agreement is not asked: {RESUMED}"] if replayed.resumed else []
    return [*replayed.disagreements, *why, f"the replay of #{replayed.receipt} {outcome}{where}"]


@operation("prove '#17' > entry.tlog-proof", "prove '#17' --since checkpoint.txt --json", effect="reads")
def prove(
    caller: Caller,
    entry: EntryArgument,
    *,
    since: Annotated[
        str | None, Param("With --json, also prove that this was extended.", "CHECKPOINT", is_path=True)
    ] = None,
) -> Answer:
    """Print a proof that an entry is in the ledger.

    It is a C2SP tlog-proof. --json adds the entry, its DSSE envelope and the verifier key.
    """
    proof = caller.seat.prove(entry, since=since)
    return Answer(proof, proof.proof.splitlines())


@operation(
    "watch",
    "watch --once",
    "watch --headless --on-finding ./notify.sh",
    for_agents="The tool makes one round, which files a finding for each new problem.",
)
def watch(
    caller: Caller,
    *,
    once: Annotated[bool, Param("One round, for cron or CI.", only_in="command", tool_default=True)] = False,
    headless: Annotated[
        bool, Param("A round at each cadence, with no screen. With --json, a line each.", only_in="command")
    ] = False,
    on_finding: Annotated[
        str | None,
        Param("Run this for each new finding, given as JSON on its input.", "COMMAND", only_in="command"),
    ] = None,
) -> Answer | Iterator[Answer]:
    """Watch a study: fetch, verify, audit, sign and mirror."""
    if once and headless:
        raise InputError("give --once or --headless, not both")
    try:
        hook = shlex.split(on_finding or "")
    except ValueError as error:
        raise InputError(f"--on-finding: {error}") from None
    seat = caller.seat
    if once:
        outcome = seat.watcher(hook).round()
        return Answer(outcome, [_round_line(outcome)], outcome.exit_code)
    if headless:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        return (Answer(outcome, [_round_line(outcome)]) for outcome in seat.watcher(hook).rounds())
    caller.show_screen(hook)
    return Answer(None)


def _round_line(outcome: "RoundReport") -> str:
    def listed(what: str, indices: list[int]) -> str:
        return f"{what} {', '.join(f'#{index}' for index in indices)}" if indices else ""

    parts = [
        f"{outcome.size:,} entries, {outcome.verdict}" if outcome.verdict else "",
        listed("filed", outcome.filed),
        f"signed round #{outcome.signed}" if outcome.signed else "signed nothing",
        listed("unanswered requests:", outcome.unanswered),
        "the study is closed" if outcome.closed else "",
        outcome.integrity and f"INTEGRITY FAILURE: {outcome.integrity}",
        outcome.fault,
    ]
    return f"{outcome.time[:19]}Z " + "; ".join(filter(None, parts))


@operation("repair")
def repair(caller: Caller) -> Answer:
    """Restore a damaged ledger from the copies at hand.

    It uses git, the remote and this user's copy of unmirrored lines. What cannot be restored is moved to
    quarantine/; nothing is destroyed.
    """
    repaired = caller.seat.repair()
    lines = [
        f"the ledger is whole, with {repaired.size:,} entries; {repaired.restored:,} restored"
        + ("; the remote is mended" if repaired.pushed else ""),
        *(f"set aside: {path}" for path in repaired.quarantined),
        *([f"the remote was not looked at: {repaired.offline}"] if repaired.offline else []),
    ]
    return Answer(repaired, lines)


@operation("recover --reason 'the disk failed before the last mirror'")
def recover(
    caller: Caller,
    *,
    reason: Annotated[str, Param("What happened.")],
    size: Annotated[int | None, Param("The lost head's size, if it is not one that you have seen.")] = None,
    root: Annotated[str | None, Param("The lost head's root, in hex.")] = None,
) -> Answer:
    """Declare a head lost, so that writing can resume.

    For a steward, when `seat repair` finds no copy. Every later audit discloses it.
    """
    return signed(caller.seat.submit("recover", {"reason": reason, "size": size, "root": root}))
