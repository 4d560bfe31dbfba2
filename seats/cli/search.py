"""Commands for searches."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from ...charter.entries.values import describe
from ...charter.search.records import candidate_name
from ...ledger.errors import InputError
from .common import answer, command, open_seat, plan_names, receipt_of, recorded, table

if TYPE_CHECKING:
    from ..views.search import CandidateView, Idea, SearchStatus


def _parse_settings(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = (it.strip() for it in pair.partition("="))
        if not equals or name in settings:
            raise InputError(f"--set takes NAME=VALUE, once for each name, and not {pair!r}")
        settings[name] = value
    return settings


@command(
    "propose faster --idea 'Warm the rate up for 50 steps' --run",
    "propose faster --idea 'Halve it' --set lr=0.005",
)
@click.argument("plan", shell_complete=plan_names)
@click.option("--idea", required=True, help="What it changes, and why that should help.")
@click.option("--commit", metavar="REV", help="The commit that has its code. By default, HEAD.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=V", callback=_parse_settings, help="May repeat."
)
@click.option("--run", is_flag=True, help="Run it until it is decided.")
@click.option("--device", metavar="D", help="With --run: cpu, cuda, cuda:N, mps or a GPU's UUID.")
@click.option("--executor", type=click.Choice(["local", "ray", "slurm"]), default="local", help="With --run.")
@click.option("--sbatch", metavar="OPTIONS", help="With --run, for the Slurm worker.")
def propose(plan: str, idea: str, **how: Any) -> int:
    """Sign a candidate for a search, before it runs.

    It has the settings of the champion that it is built on, but for those of --set. The same code and
    settings again give the earlier candidate back. With --run, it exits 1 if the candidate is left undecided,
    and 4 if the champion crashes too.
    """
    from .progress import Bars

    with Bars() as bars:
        it = open_seat(bars).propose(plan, idea, **how)
    again = (
        []
        if it.is_new
        else [f"this is {it.seat}'s earlier candidate, with the same code and settings: {it.idea}"]
    )
    waits = [f"next: seat run {shlex.quote(plan)}"] if it.outcome == "pending" else []
    answer(it, *again, outcome_line(it), *waits)
    return int(how["run"] and it.outcome == "pending")


@command("checkout faster", "checkout faster '#57'")
@click.argument("plan", shell_complete=plan_names)
@click.argument("candidate", metavar="[ID]", required=False)
def checkout(plan: str, candidate: str | None) -> None:
    """Put a search's champion in the working tree.

    Or another candidate, or `start`. It adds one commit on top of HEAD, so your own commits stay, and it
    refuses to touch uncommitted work.
    """
    it = open_seat().checkout(plan, candidate)
    how = (
        f"is now in the working tree, as commit {it.commit[:12]}"
        if it.commit
        else "is in the working tree already"
    )
    answer(
        it,
        f"{candidate_name(it.candidate)} {how}",
        *([f"its settings: {describe(it.settings)}"] * bool(it.settings)),
    )


@command("conclude faster")
@click.argument("plan", shell_complete=plan_names)
def conclude(plan: str) -> None:
    """Close a search to proposals, for good.

    `seat run` then decides the candidates that are waiting, and confirms the champion against the start.
    """
    entry = open_seat().conclude(plan)
    answer(receipt_of(entry), recorded(entry), f"next: seat run {shlex.quote(plan)}")


def outcome_line(it: "CandidateView") -> str:
    said = f"candidate #{it.index} {'is ' * (it.outcome == 'pending')}{it.outcome}{it.why and f': {it.why}'}"
    if it.score is None or it.lead is None:
        return said
    side = "better" if it.lead > 0 else "worse"
    rival = (
        f"{abs(it.lead):.3g} {side} than {candidate_name(it.against)}"
        if it.lead
        else f"level with {candidate_name(it.against)}"
    )
    return f"{said} ({it.metric} {it.score:.5g}, {rival}; noise {it.noise or 0:.2g})"


def candidate_lines(it: "CandidateView", diff: str) -> Iterator[str]:
    yield outcome_line(it)
    reigns = "; it is the champion" * it.is_champion
    yield f"in {it.plan}, by {it.seat}, built on {candidate_name(it.parent)}{reigns}"
    yield from (f"idea: {it.idea}", *([f"settings: {describe(it.settings)}"] * bool(it.settings)), "")
    rows = [
        (run.stage, run.seed, run.status, run.receipt and f"#{run.receipt}", describe(run.metrics))
        for run in it.runs
    ]
    yield from table(("stage", "seed", "status", "receipt", "numbers"), rows)
    yield from ["", *diff.split("\n")[:-1]] * bool(diff)


def search_lines(it: "SearchStatus") -> Iterator[str]:
    def score(value: float | None, digits: int = 5) -> str:
        return "not measured yet" if value is None else f"{value:.{digits}g}"

    def idea(each: "Idea") -> str:
        shown = "" if each.score is None else f" {each.score:.5g}"
        return (
            f"  #{each.index} {each.seat} {each.outcome}{shown}: {each.idea}{each.why and f' ({each.why})'}"
        )

    yield f"search {it.plan}: {it.metric}, {it.better} is better"
    if gain := it.confirmed:
        interval = " (95% interval {:.3g} to {:.3g})".format(*gain.interval) if gain.interval else ""
        found = gain.reason if gain.gain is None else f"gain {gain.gain:.4g}{interval}"
        yield f"confirmation {gain.verdict}{gain.scope and ' '}{gain.scope}: {found}"
    champion = it.champion
    fresh = (
        "no run since its promotion" if champion.index and champion.score is None else score(champion.score)
    )
    yield f"champion: {candidate_name(champion.index)}, {fresh}: {champion.idea}"
    yield from [f"  with {describe(it.settings)}"] * bool(it.settings)
    yield f"start: {score(it.start)}; noise of one run: {score(it.noise, 2)}"
    yield f"{it.runs_left:,} of {it.runs:,} runs left; {it.candidates:,} candidates, {it.pending} pending"
    yield from filter(None, [it.closed and f"no more proposals: {it.closed}", it.held])
    if again := ", ".join(map(candidate_name, it.worth_another_try)):
        yield f"worth another try on the champion, which lacks them: {again}"
    for title, ideas in (
        ("being tried", it.trying),
        ("latest (`seat log --kind candidate WORDS` searches all)", it.latest),
    ):
        yield from [f"{title}:", *map(idea, ideas)] * bool(ideas)
