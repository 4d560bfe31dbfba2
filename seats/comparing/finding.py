"""Finds where the smoke's runs left the metric. No score of theirs is shown."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple, get_args

from msgspec.structs import replace

from ...charter.plans.goals import goal_of
from ...charter.plans.plan import CANDIDATE_SECONDS, Metric, Read
from ...engine.command.output.advice import Place, places_seen, plain_name
from ...engine.command.output.kept import Kept
from ...engine.command.output.metrics import METRICS, read_numbers
from ...engine.errors import OutputError
from ...engine.job import CommandJob
from ...engine.reading.formats import STDOUT
from ...ledger.errors import InputError
from .question import Goal

# Two runs of a coarse score may agree by chance, so this many must.
AGREEING_RUNS = 3
_MOST_CHOICES = 12
# This is given a question and its choices, and gives the place of the one that the user picks.
Choose = Callable[[str, list[str]], int]


class Smoked(NamedTuple):
    """A run of the smoke that went to its end, and whose folder is still there."""

    label: str
    job: CommandJob

    def places(self, metric: str) -> list[Place]:
        job = replace(self.job, metric=Metric(name=metric, goal="max"))
        with Kept(job).run_files() as files:
            return places_seen(job, files)

    def score(self, metric: str, reads: Sequence[Read]) -> float | OutputError:
        job = replace(self.job, metric=Metric(name=metric, goal="max"), read=list(reads), owes="metric")
        with Kept(job).run_files() as files:
            try:
                return read_numbers(job, files, cut_off=False).values[metric]
            except OutputError as error:
                return error

    def required_score(self, metric: str, reads: Sequence[Read]) -> float:
        if isinstance(score := self.score(metric, reads), OutputError):
            raise InputError(
                f"{self.label}: {score}\nFor more than flags can say, edit the plan that --dry-run prints"
            )
        return score


def find_goal(metric: str, choose: Choose) -> Goal:
    goals: tuple[Goal, ...] = get_args(Goal)
    choices = ["--goal max   # more is better", "--goal min   # less is better"]
    # Bits for each byte or character are a loss. Released rules do not know the words, so `goal_of` cannot.
    known = "min" if metric == CANDIDATE_SECONDS else goal_of(re.sub("bp[bc]$", "loss", metric))
    return known or goals[choose(f"Is more or less {metric} better?", choices)]


def find_metric(
    runs: list[Smoked], metric: str, given: Read | None, choose: Choose
) -> tuple[str, list[Read]]:
    """Give the metric's name, which the user may have corrected, and the reads that find it in every run."""
    if given is None and (reads := _beyond_doubt(runs, metric)) is not None:
        return metric, reads
    if given is None:
        metric, given = _chosen(runs, metric, choose)
    if given is None:
        return find_metric(runs, metric, None, choose)
    for run in runs:
        run.required_score(metric, [given])
    return metric, [given]


def _beyond_doubt(runs: list[Smoked], metric: str) -> list[Read] | None:
    """Each run must give one score, wherever it leaves the name. Runs may differ in where that is."""
    if not any(isinstance(run.score(metric, []), OutputError) for run in runs):
        return []
    every, finest, scores = list[Read](), list[Read](), []
    for run in runs:
        reads = [read for place in run.places(metric) for read in _reads_of(place, metric)]
        found = [score for read in reads if not isinstance(score := run.score(metric, [read]), OutputError)]
        if not reads or len(found) < len(reads):
            return None
        best = max(found, key=_decimals)
        if not all(_rounds_to(best, score) for score in found):
            return None
        scores.append(best)
        every += [read for read in reads if read not in every]
        finest += [read for read in [reads[found.index(best)]] if read not in finest]
    # If all places are read, a later run in which they part is refused, and is not settled by a guess.
    for reads in (every, finest):
        if all(_is_same(run.score(metric, reads), score) for run, score in zip(runs, scores, strict=True)):
            return reads
    return None


def _reads_of(place: Place, metric: str) -> list[Read]:
    if metric in place.names:
        return [place.read]
    return [
        replace(place.read, rename={name: metric})
        for name in place.names
        if plain_name(name) == plain_name(metric)
    ]


def _decimals(score: float) -> int:
    return -int(Decimal(repr(score)).as_tuple().exponent) if math.isfinite(score) else 0


def _rounds_to(exact: float, printed: float) -> bool:
    return _is_same(exact, printed) or abs(exact - printed) <= 0.501 * 10 ** -_decimals(printed)


def _is_same(score: float | OutputError, other: float) -> bool:
    return repr(score) == repr(other)


def _chosen(runs: list[Smoked], metric: str, choose: Choose) -> tuple[str, Read | None]:
    """Ask. Where the name alone tells the choice from the others, no read is given."""
    seen = [(run, run.places(metric)) for run in runs]
    having = [run for run, places in seen if any(_reads_of(place, metric) for place in places)]
    if having and (lacking := next((run for run in runs if run not in having), None)):
        raise InputError(
            f"{having[0].label} gives {metric}, but {lacking.label} does not, so they cannot be compared"
        )
    # The run in which the name stands in most places shows the doubt best.
    run, places = max(seen, key=lambda pair: sum(bool(_reads_of(place, metric)) for place in pair[1]))
    if having:
        choices = [
            (place, next(iter(read.rename), metric)) for place in places for read in _reads_of(place, metric)
        ]
        if not choices[1:]:
            return choices[0][1], choices[0][0].read
        question = f"{run.label} gives {metric} in several places, which differ. Which is the score?"
    else:
        ranked = sorted((rank, at) for at, place in enumerate(places) for rank in range(len(place.names)))
        choices = [(places[at], places[at].names[rank]) for rank, at in ranked]
        if not choices:
            raise InputError(
                f"{run.label} gave no number, in what it printed or in a JSON, CSV or TensorBoard file. "
                f'Have it print a line such as "{metric} 0.41", or leave out --metric to time it'
            )
        # A name that stands in several places is offered once.
        choices = list({name: (place, name) for place, name in reversed(choices)}.values())
        choices.sort(key=lambda choice: (choice[0].names.index(choice[1]), places.index(choice[0])))
        question = f"{run.label} gives no number named {metric}. Which is the score?"
    choices = choices[:_MOST_CHOICES]
    place, name = choices[
        choose(question, [_as_flags(*choice, is_placed=bool(having)) for choice in choices])
    ]
    return name, place.read if having else None


def _as_flags(place: Place, name: str, *, is_placed: bool) -> str:
    read, flags = place.read, ["--metric", name]
    if is_placed:
        flags += ["--pattern", read.pattern] if read.pattern else ["--from", read.source]
    where = {METRICS: "$SEAT_METRICS", STDOUT: "printed JSON"}.get(read.source, read.source)
    return f"{shlex.join(flags)}   # in {place.line or where}"
