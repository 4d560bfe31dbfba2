"""What `seat compare` is asked, and the plan that asks it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal

import msgspec

from ...charter.entries.values import Value, spell
from ...charter.plans.goals import is_time
from ...charter.plans.plan import COMMIT_AXIS, MOST_COMMITS, Match, Metric, Plan, Prediction, Read, Stage
from ...engine.command.arguments import names_in
from ...engine.command.code.commits import described, first_parents
from ...ledger.errors import InputError
from .words import command_and_variables, words_of

Goal = Literal["max", "min"]
WALL, STAGE = "wall_seconds", "compare"
# A sequential stage first looks at its results after this many seeds.
FIRST_LOOK = 4
# An exact score is measured once, and checked once.
_EXACT_SEEDS = 2


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """Two questions that are equal, about the same trees, have one answer."""

    command: list[str]
    # Revisions, or one range such as "start..HEAD".
    commits: list[str] = []
    vary: dict[str, list[str]] = {}
    metric: str = WALL
    goal: Goal | None = None
    read: Read | None = None
    build: str = ""
    inputs: list[str] = []
    no_worse_than: float | None = None
    exact: bool = False
    seeds: int = 24

    @property
    def is_range(self) -> bool:
        return any(".." in revision for revision in self.commits)


class Subjects(msgspec.Struct, frozen=True):
    """The commits of a plan, and in a range the first line of each one's message."""

    commits: list[str]
    titles: dict[str, str] = {}
    # These are left out of a range, with the reason for each.
    broken: dict[str, str] = {}


def check(question: Question) -> None:
    if not question.command:
        raise InputError("give the command after --, as in: seat compare main HEAD -- python train.py")
    if question.is_range and (question.commits[1:] or "..." in question.commits[0] or question.vary):
        raise InputError("a range has two dots, as in start..HEAD, and takes no other commit and no --vary")
    if not (question.is_range or question.commits[1:] or question.vary):
        raise InputError("give two commits, a range such as start..HEAD, or --vary NAME=A,B")
    for name in question.vary.keys() - names_in(question.command):
        raise InputError(f"--vary {name}: the command has no {{{name}}}, so every value would run the same")
    if not question.commits[1:] and question.vary and len(next(iter(question.vary.values()))) < 2:
        raise InputError("--vary needs at least two values, as in --vary optimizer=sgd,adam")
    if question.no_worse_than is not None and not 0 < question.no_worse_than < float("inf"):
        raise InputError("--no-worse-than takes the largest loss that you accept, as a number above 0")


def subjects_of(question: Question, root: Path) -> Subjects:
    if not question.is_range:
        return Subjects(question.commits)
    start, end = (revision or "HEAD" for revision in question.commits[0].split("..", 1))
    if len(commits := first_parents(root, start, end)) > MOST_COMMITS:
        raise InputError(
            f"this range has {len(commits):,} commits, and the limit is {MOST_COMMITS}; split it"
        )
    titles = dict(described(root, commits))
    return Subjects(list(titles), titles)


def plan_for(
    question: Question, subjects: Subjects, metric: Metric, reads: list[Read], name: str, again: int = 0
) -> Plan:
    """`again` counts the earlier times that this question was answered, each on seeds of its own."""
    commits = [commit for commit in subjects.commits if commit not in subjects.broken]
    varied = {axis: list(map(_value, values)) for axis, values in question.vary.items()}
    axis, values = (COMMIT_AXIS, list[Value](commits)) if commits[1:] else next(iter(varied.items()))
    command, variables = command_and_variables(question.command)
    seeds = _EXACT_SEEDS if question.exact else question.seeds
    predictions = list(_predictions(question, axis, values, subjects.titles))
    relation = "better than" if question.no_worse_than is None else "no worse than"
    others = values[-1:] if question.is_range else values[1:]
    each = " Each step on the way is a gain." * (question.is_range and len(values) > 2)
    return Plan(
        name=name,
        hypothesis=f"In {metric.name}, {axis} {' and '.join(map(spell, others))} "
        f"{'are' if others[1:] else 'is'} {relation} {spell(values[0])}.{each}",
        commits=commits,
        axes=varied,
        method=axis,
        baseline=values[0],
        metric=msgspec.structs.replace(metric, exact=question.exact),
        build=words_of(question.build),
        command=command,
        env=variables,
        read=reads,
        inputs=question.inputs,
        # A replay cannot be held to the very same time, nor to a number that no seed fixes.
        deterministic=question.exact or (has_seed(question) and not is_time(metric.name)),
        stages=[
            Stage(
                name=STAGE,
                seeds=list(range(again * seeds + 1, (again + 1) * seeds + 1)),
                sequential=seeds >= FIRST_LOOK,
            )
        ],
        predictions=predictions,
        deviations=[f"Commit {commit} is left out: {why}." for commit, why in subjects.broken.items()],
    )


def has_seed(question: Question) -> bool:
    return "seed" in names_in(question.command)


def _predictions(
    question: Question, axis: str, values: Sequence[Value], titles: dict[str, str]
) -> Iterator[Prediction]:
    """In a range, the first sets the last commit against the first, and the others are the steps."""
    for value in values[-1:] if question.is_range else values[1:]:
        margin = -question.no_worse_than if question.no_worse_than else 0.0
        yield Prediction(stage=STAGE, better=_match(axis, value), than=_match(axis, values[0]), margin=margin)
    for before, after in pairwise(values) if question.is_range and values[2:] else ():
        says = f"{after} ({titles[str(after)][:80]}) beats {before}"
        yield Prediction(stage=STAGE, says=says, better=_match(axis, after), than=_match(axis, before))


def _match(axis: str, value: Value) -> Match:
    assert isinstance(value, str | int | float)
    return {axis: value}


def _value(text: str) -> Value:
    """It is a number only if the command would then get the same text, as it would not for 007 or 1e3."""
    for kind in (int, float):
        with suppress(ValueError):
            if spell(number := kind(text)) == text and abs(number) < 1e15:
                return number
    return text
