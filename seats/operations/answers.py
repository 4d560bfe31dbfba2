"""Operations that go from a command line to a verdict, with no plan file."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from ...charter.audit.problem import count
from ...ledger.errors import InputError
from ...templates.numbers import number
from .caller import Caller
from .common import DeviceOption, JobsOption, how_to_browse, table
from .definition import Answer, Param, operation

if TYPE_CHECKING:
    from ..views.comparison import Compared, ComparedPair

CommandArgument = Annotated[
    list[str] | None, Param("The program and its arguments.", "-- COMMAND", after_dashes=True)
]
GoalOption = Annotated[Literal["max", "min"] | None, Param("Needed if the metric's name does not say.")]
InputOption = Annotated[
    list[str] | None, Param("Files that git ignores and it reads; may repeat.", "PATH", flags=("--input",))
]
FromOption = Annotated[str, Param("The file or tracker that has the metric.", "PLACE", flags=("--from",))]
PatternOption = Annotated[str, Param("A regular expression with a group named as the metric.", "REGEX")]
ExactOption = Annotated[bool, Param("Nothing is drawn at random, so one run tells.")]


def _parse_vary(pairs: Sequence[str]) -> dict[str, list[str]]:
    varied: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, values = pair.partition("=")
        if not (equals and name.strip()):
            raise InputError(f"--vary takes NAME=A,B, not {pair!r}")
        varied.setdefault(name.strip(), []).extend(value.strip() for value in values.split(","))
    return varied


@operation(
    "compare main my-branch --metric val_loss -- python train.py --seed {seed}",
    "compare --vary opt=sgd,adam --metric accuracy -- python train.py --opt {opt} --seed {seed}",
    "compare main HEAD --build make -- ./bench",
    "compare start..HEAD --metric val_bpb --goal min -- python train.py --seed {seed}",
    for_agents="It lasts as long as its runs do. If it is cancelled, the same call goes on.",
)
def compare(
    caller: Caller,
    commits: Annotated[
        list[str] | None, Param("Revisions, or one range such as start..HEAD.", "COMMIT")
    ] = None,
    command: CommandArgument = None,
    *,
    vary: Annotated[
        dict[str, list[str]] | None, Param("Values for {NAME} in the command.", "NAME=A,B", parse=_parse_vary)
    ] = None,
    metric: Annotated[
        str, Param("A number that it prints or logs. By default, its time.", "NAME")
    ] = "wall_seconds",
    goal: GoalOption = None,
    no_worse_than: Annotated[
        float | None, Param("Claim only that it loses less than this.", "MARGIN")
    ] = None,
    build: Annotated[str, Param("Run this once in each commit's tree.", "COMMAND")] = "",
    inputs: InputOption = None,
    source: FromOption = "",
    pattern: PatternOption = "",
    seeds: Annotated[int, Param("The most that it may use. By default, 24.", "N", least=2, most=1000)] = 24,
    exact: ExactOption = False,
    again: Annotated[bool, Param("Answer it anew, on new seeds. The verdict counts the tries.")] = False,
    jobs: JobsOption = None,
    device: DeviceOption = None,
    yes: Annotated[bool, Param("Start a range without asking.", flags=("--yes", "-y"))] = False,
    dry_run: Annotated[bool, Param("Print the plan, and register nothing.")] = False,
) -> Iterator[Answer]:
    """Find out whether a change is better.

    It runs the command on each commit, or with each value, until the answer is known. The first is the
    baseline. It exits 0 only if the claim is supported and the audit is clean or qualified. The same command
    again goes on where it stopped, or prints the answer that it has.
    """
    from ...charter.plans.plan import Read
    from ..comparing.comparer import answer, written_plan
    from ..comparing.question import Question

    question = Question(
        command=command or [],
        commits=commits or [],
        vary=vary or {},
        metric=metric,
        goal=goal,
        read=Read(source=source or "stdout", pattern=pattern) if source or pattern else None,
        build=build,
        inputs=inputs or [],
        no_worse_than=no_worse_than,
        exact=exact,
        seeds=seeds,
    )
    with caller.progress(quiet=True):
        if dry_run:
            fields, text = written_plan(caller, question, device)
        else:
            seat, found = answer(caller, question, device, jobs, again=again, agreed=yes)
    if dry_run:
        yield Answer(fields, text=[text])
        return
    yield Answer(found, [*_lines(found), how_to_browse(caller, found.plan)], int(not found.passes))
    # The verdict does not wait for the figures.
    seat.report()


def _lines(found: "Compared") -> Iterator[str]:
    if found.steps:
        rows = (
            (step.commit, step.step, *_effect(step), step.claim.partition(" (")[2].rpartition(") ")[0])
            for step in found.steps
        )
        yield from table(("commit", "step", f"lead in {found.metric}", "interval", "seeds", ""), rows)
    else:
        cells = ((cell.name, number(cell.mean), number(cell.deviation), cell.runs) for cell in found.cells)
        yield from table(("", f"mean {found.metric}", "deviation", "runs"), cells)
    for claim in found.claims:
        yield from ("", f"That {claim.claim} is {claim.verdict}{claim.ending}.", f"  {claim.reason}")
    others = f"{count(len(found.same_trees), 'other plan')} ({', '.join(found.same_trees)})"
    same = f"These very trees were also compared by {others}"
    yield from (f"  {caveat}" for caveat in [*found.caveats, *[same] * bool(found.same_trees)])
    yield from (
        "",
        f"The audit of {found.plan} is {found.audit}, after {found.runs} of at most {found.most_runs} runs.",
    )
    yield from (f"  {problem}" for problem in found.problems)
    yield f"The report is {found.report}"


def _effect(pair: "ComparedPair") -> tuple[str, str, int]:
    return number(pair.effect, signed=True), " to ".join(map(number, pair.interval or ())), pair.seeds
