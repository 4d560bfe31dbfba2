"""The table of a range of commits."""

from collections.abc import Iterator, Sequence

from ..analysis.effects import interval
from ..analysis.steps import CommitStep
from ..model import Column, Inline, Line, Link, Section
from ..numbers import ABSENT, number
from . import links
from .phrases import table, tally

_COLUMNS = [
    Column("Commit"),
    Column("Step"),
    Column("Lead", numeric=True),
    Column("Interval", prose=True),
    Column("Seeds", numeric=True),
    Column("Prediction", prose=True),
]


def _link(plan: str, text: str) -> Link:
    return links.section(plan, text, "steps")


def steps_answer(plan: str, steps: Sequence[CommitStep]) -> Inline:
    counted = tally(step.outcome for step in steps)
    return ["Of ", _link(plan, f"the {len(steps):,} steps"), f" from each commit to the next: {counted}."]


def steps_section(plan: str, steps: Sequence[CommitStep]) -> Iterator[Section]:
    def line(step: CommitStep) -> Line:
        gain = step.effect and step.effect.gain
        found = [number(gain.mean, signed=True), interval(gain), f"{gain.seeds:,}"] if gain else [ABSENT] * 3
        return Line(
            [step.commit, step.outcome, *found, step.judgement.prediction.says or step.judgement.claim]
        )

    caption = (
        "Each commit against the one before it. A lead above 0 is an improvement. An undecided step may "
        "still be a small gain or a small loss."
    )
    if steps:
        yield Section("Steps", table(caption, _COLUMNS, steps, line, name="steps"), _link(plan, "").anchor)
