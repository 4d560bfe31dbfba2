"""Operations on searches."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from ...charter.audit.problem import count
from ...charter.entries.values import describe
from ...charter.search.records import candidate_name
from ...ledger.errors import InputError
from .caller import Caller
from .common import ExecutorChoice, PlanArgument, signed, table
from .definition import Answer, Param, operation

if TYPE_CHECKING:
    from ..running.proposing import Proposed
    from ..views.search import CandidateView, Idea, SearchStatus

RepositoryOption = Annotated[
    str, Param("A folder of the code's repository. By default, the working folder.", "DIR", is_path=True)
]


def _parse_settings(pairs: Sequence[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or name in settings:
            raise InputError(f"--set takes NAME=VALUE, once for each name, and not {pair!r}")
        settings[name] = value
    return settings


SettingsOption = Annotated[
    dict[str, Any] | None,
    Param("A setting to change; may repeat.", "NAME=V", flags=("--set",), parse=_parse_settings),
]


@operation(
    "propose faster --idea 'Warm the rate up for 50 steps' --run",
    "propose faster --idea 'Halve it' --set lr=0.005",
    for_agents="With `run`, the `outcome` is promoted, dropped or crashed. Without it, that is pending.",
)
def propose(
    caller: Caller,
    plan: PlanArgument,
    *,
    idea: Annotated[str, Param("What it changes, and why that should help.")],
    commit: Annotated[str | None, Param("The commit that has its code. By default, HEAD.", "REV")] = None,
    settings: SettingsOption = None,
    parent: Annotated[
        str | None, Param("The candidate that it is built on. By default, what was checked out.", "ID")
    ] = None,
    run: Annotated[bool, Param("Run it until it is decided.")] = False,
    device: Annotated[str | None, Param("With --run: cpu, cuda, cuda:N, mps or a GPU's UUID.", "D")] = None,
    executor: Annotated[ExecutorChoice, Param("With --run.")] = "local",
    sbatch: Annotated[str | None, Param("With --run, for the Slurm worker.", "OPTIONS")] = None,
    folder: RepositoryOption = ".",
) -> Answer:
    """Sign a candidate for a search, before it runs.

    It has the settings of the candidate that it is built on, but for those of --set. The same code and
    settings again give the earlier candidate back. With --run, it gives the scorer's numbers and the end of
    the output. It then exits 1 if the candidate is left undecided, and 4 if the champion crashes too.
    """
    how: dict[str, Any] = {"run": run, "device": device, "executor": executor, "sbatch": sbatch}
    with caller.progress():
        proposed = caller.seat.propose(
            plan, idea, commit=commit, settings=settings, parent=parent, folder=folder, **how
        )
    is_pending = proposed.outcome == "pending"
    again = f"this is {proposed.seat}'s earlier candidate, with the same code and settings: {proposed.idea}"
    lines = [
        *([] if proposed.is_new else [again]),
        *_feedback(proposed),
        *_item_lines(proposed),
        *([f"warning: {proposed.advice}"] if proposed.advice else []),
        outcome_line(proposed),
        *([f"next: seat run {shlex.quote(plan)}"] if is_pending else []),
    ]
    return Answer(proposed, lines, int(run and is_pending))


def _feedback(proposed: "Proposed") -> Iterator[str]:
    """What helps with the next idea."""
    if output := proposed.output.rstrip():
        yield f"the end of {'what training printed' if proposed.withheld else 'its output'}:"
        yield from (f"  {line}" for line in output.split("\n"))
    if proposed.numbers:
        rounded = (
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in proposed.numbers.items()
        )
        yield f"numbers: {' '.join(rounded)}"
    settings = f", with {describe(proposed.settings)}" if proposed.settings else ""
    yield f"built on {candidate_name(proposed.parent)}{settings}"


def _item_lines(candidate: "CandidateView") -> Iterator[str]:
    if found := candidate.items:
        yield (
            f"of {count(found.items, 'item')}, it mended {found.mended:,} and broke {found.broken:,} "
            f"against {candidate_name(found.against)}"
        )
        for what, ids, total in (
            ("mended", found.mended_ids, found.mended),
            ("broken", found.broken_ids, found.broken),
        ):
            more = f" and {total - len(ids):,} more" * (total > len(ids))
            yield from [f"  {what}: {', '.join(ids)}{more}"] * bool(ids)


@operation("checkout faster", "checkout faster '#57'", "checkout faster --branch faster")
def checkout(
    caller: Caller,
    plan: PlanArgument,
    candidate: Annotated[str | None, Param(metavar="ID")] = None,
    *,
    branch: Annotated[
        str | None, Param("Change no file, and give this branch one commit for each promotion.", "NAME")
    ] = None,
    folder: RepositoryOption = ".",
) -> Answer:
    """Put a search's champion in the working tree.

    Or another candidate, or `start`. It adds one commit on top of HEAD, so your own commits stay, and it
    refuses to touch uncommitted work. That commit records what your next proposal is built on.
    """
    placed = caller.seat.checkout(plan, candidate, folder=folder, branch=branch)
    how = (
        f"is now in the working tree, as commit {placed.commit[:12]}"
        if placed.commit
        else "is in the working tree already"
    )
    if branch is not None:
        how = f"ends the branch {branch}, which has {count(len(placed.promotions), 'promotion')}"
    settings = [f"its settings: {describe(placed.settings)}"] if placed.settings else []
    return Answer(placed, [f"{candidate_name(placed.candidate)} {how}", *settings])


@operation("conclude faster")
def conclude(caller: Caller, plan: PlanArgument) -> Answer:
    """Close a search to proposals, for good.

    Only its author or a steward may. `seat run` then decides the candidates that are waiting, and confirms
    the champion against the start.
    """
    return signed(caller.seat.conclude(plan), "", f"next: seat run {shlex.quote(plan)}")


def outcome_line(candidate: "CandidateView") -> str:
    outcome = "is pending" if candidate.outcome == "pending" else candidate.outcome
    said = f"candidate #{candidate.index} {outcome}{candidate.why and f': {candidate.why}'}"
    if candidate.score is None or candidate.lead is None:
        return said
    side = "better" if candidate.lead > 0 else "worse"
    rival = (
        f"{abs(candidate.lead):.3g} {side} than {candidate_name(candidate.against)}"
        if candidate.lead
        else f"level with {candidate_name(candidate.against)}"
    )
    return f"{said} ({candidate.metric} {candidate.score:.5g}, {rival}; noise {candidate.noise or 0:.2g})"


def candidate_lines(candidate: "CandidateView", diff: str) -> Iterator[str]:
    yield outcome_line(candidate)
    reigns = "; it is the champion" * candidate.is_champion
    yield f"in {candidate.plan}, by {candidate.seat}, built on {candidate_name(candidate.parent)}{reigns}"
    yield from (
        f"idea: {candidate.idea}",
        *([f"settings: {describe(candidate.settings)}"] * bool(candidate.settings)),
        *_item_lines(candidate),
        *(f"lesson #{lesson.index} from {lesson.seat}: {lesson.text}" for lesson in candidate.lessons),
        "",
    )
    rows = [
        (run.stage, run.seed, run.status, run.receipt and f"#{run.receipt}", describe(run.metrics))
        for run in candidate.runs
    ]
    yield from table(("stage", "seed", "status", "receipt", "numbers"), rows)
    yield from ["", *diff.split("\n")[:-1]] * bool(diff)


def search_lines(search: "SearchStatus") -> Iterator[str]:
    def score(value: float | None, digits: int = 5) -> str:
        return "not measured yet" if value is None else f"{value:.{digits}g}"

    def idea_line(idea: "Idea") -> str:
        shown = "" if idea.score is None else f" {idea.score:.5g}"
        return (
            f"  #{idea.index} {idea.seat} {idea.outcome}{shown}: {idea.idea}{idea.why and f' ({idea.why})'}"
        )

    yield f"search {search.plan}: {search.metric}, {search.better} is better"
    if gain := search.confirmed:
        yield f"confirmation {gain.in_words()}"
    champion = search.champion
    fresh = score(champion.score)
    if champion.index:
        fresh = "no run since its promotion" if champion.score is None else f"{fresh} since its promotion"
    yield f"champion: {candidate_name(champion.index)}, {fresh}: {champion.idea}"
    yield from [f"  with {describe(search.settings)}"] * bool(search.settings)
    yield f"start: {score(search.start)}; noise of one run: {score(search.noise, 2)}"
    budget = (
        "the race has ended" if search.confirmed else f"{search.runs_left:,} of {search.runs:,} runs left"
    )
    yield f"{budget}; {search.candidates:,} candidates, {search.pending} pending"
    yield from filter(None, [search.closed and f"no more proposals: {search.closed}", search.held])
    yield from [f"warning: {search.advice}"] * bool(search.advice)
    if again := ", ".join(map(candidate_name, search.worth_another_try)):
        yield f"worth another try on the champion, which lacks them: {again}"
    for title, ideas in (
        ("being tried", search.trying),
        ("latest (`seat log --kind candidate WORDS` searches all)", search.latest),
    ):
        yield from [f"{title}:", *map(idea_line, ideas)] * bool(ideas)
    if search.lessons:
        yield "lessons (`seat log --kind note WORDS` searches all):"
        for lesson in search.lessons:
            yield f"  #{lesson.index} {lesson.seat}, about #{lesson.about}: {lesson.text}"
