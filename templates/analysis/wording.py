"""The words of a prediction's claim, and those that say what its verdict is about.

Every page, command and screen takes them from here, so that none says more than another.
"""

import math
from collections.abc import Iterator, Sequence

from ...charter.audit.problem import count
from ...charter.entries.values import spell
from ...charter.plans.goals import is_time, metric_of
from ...charter.plans.plan import Match, Plan, Prediction, alternatives
from ...charter.results import Results
from ...charter.results.items import same_items
from .cells import Summary
from .forms.parts import ClaimPart
from .items import sums_of
from .statistics import ENOUGH_SEEDS, Rate

# Runs have collapsed if they lie below their cell's others by this many times the range of those.
_COLLAPSE = 8


def claim(plan: Plan, prediction: Prediction) -> str:
    margins = prediction.margin if isinstance(prediction.margin, dict) else {"": prediction.margin}
    sizes = " or ".join(f"{abs(size):g}{name and f' of {name}'}" for name, size in margins.items() if size)
    margin = sizes and f" by more than {sizes}"
    metric = prediction.metric
    on = f" on {metric if isinstance(metric, str) else metric.name}" if metric else ""
    on += f" on average over {' and '.join(prediction.across)}" * bool(prediction.across)
    own = _words(prediction.subject)
    rival = _words(prediction.rival) if prediction.level is None else f"{prediction.level:g}"
    if prediction.equivalent:
        return f"{own} is within {sizes} of {rival}{on}"
    if prediction.better and min(margins.values()) < 0:
        if max(margins.values()) > 0:
            leads = " or ".join(f"{size:g} of {name}" for name, size in margins.items())
            return f"the lead of {own} over {rival}{on} is more than {leads}"
        return f"{own} is no worse than {rival}{on}{margin}"
    if prediction.better:
        return f"{own} beats {rival}{on}{margin}"
    floors = prediction.floor if isinstance(prediction.floor, dict) else {"": prediction.floor}
    levels = [f"{level:g}{name and f' in {name}'}" for name, level in floors.items() if level is not None]
    levels += ["chance"] * (floors.get("") is None and _has_chance(plan, prediction))
    floor = f"better than {' and '.join(levels)}" * bool(levels)
    if prediction.frontier:
        among = f" among {_words(prediction.among)}" if prediction.among else ""
        rivals = f"no rival{among} that beats it{on}{margin} at no more {prediction.cost}"
        where, learnt = "in each family, " * bool(plan.families), floor and f"is {floor} and "
        return f"{where}some cell with {own} {learnt}has {rivals}"
    completes = f"{own} completes every size{floor and f' and is {floor}'}"
    return f"{completes}, and at no larger one is worse{on} than at the smallest{margin}"


def _has_chance(plan: Plan, prediction: Prediction) -> bool:
    own = metric_of(plan, prediction)
    metrics = [plan.metric, *filter(None, (override.metric for override in plan.overrides))]
    judged = [own, *(metric for metric in metrics if metric.name == own.name)] if own else metrics
    return any(metric.chance is not None for metric in judged)


def _words(match: Match) -> str:
    return " ".join(f"{name}={'/'.join(map(spell, alternatives(wanted)))}" for name, wanted in match.items())


def about(plan: Plan, prediction: Prediction, cells: Sequence[Summary]) -> str:
    """What the evidence covers, such as "on this test set". `cells` are those that the parts quote."""
    said = [] if prediction.generalise else [_data(cells)]
    if prediction.across:
        size = math.prod(len(plan.axes[name]) for name in prediction.across)
        kind = "values" if len(prediction.across) == 1 else "combinations"
        what = f"{kind} of {' and '.join(prediction.across)}"
        which = f"{what} like these {size:,}" if prediction.generalise else f"these {size:,} {what}"
        said.append(f"on average over {which}")
    if any("timeout" in cell.endings for cell in cells) and not prediction.scales:
        said.append("within the time limit")
    return ", ".join(filter(None, said))


def _data(cells: Sequence[Summary]) -> str:
    scored = [cell for cell in cells if cell.scored]
    if not scored:
        return ""
    task = scored[0].task
    if all(cell.column for cell in scored):
        return "for these models on such items" if all(cell.fixed for cell in scored) else "on such items"
    if all(cell.exact for cell in scored):
        return "as a fact about this input"
    if is_time(task.metric.name):
        return "on this machine"
    if task.origin == "costs":
        return ""
    is_sealed = scored[0].rows[0].stage.test and task.origin == "scores"
    return "on this test set" + " (validation data)" * (not is_sealed)


def typical(cells: Sequence[Summary]) -> str:
    """No test sees a rare bad run that its seeds have missed."""
    if not (seeds := min((len(cell.rows) for cell in cells if not cell.needs_no_seeds), default=0)):
        return ""
    # The test is of means, so a collapse that was seen may be the whole lead.
    if collapsed := next(filter(_has_collapsed_run, cells), None):
        return f"for the mean of the runs (some of {collapsed.label} ended far worse than the rest)"
    rate = Rate(0, seeds).interval[1]
    return f"for typical runs ({count(seeds, 'seed')} leave open that up to {rate:.0%} of runs end far worse)"


def _has_collapsed_run(cell: Summary) -> bool:
    merits = sorted(score * cell.task.sign for score in cell.reached if score is not None)
    worse_half = range(1, (len(merits) + 1) // 2) if len(merits) >= ENOUGH_SEEDS else ()
    return any(0 < _COLLAPSE * (merits[-1] - merits[at]) < merits[at] - merits[at - 1] for at in worse_half)


def provisos(results: Results, plan: Plan, prediction: Prediction, parts: Sequence[ClaimPart]) -> str:
    """What else changes the claim's meaning, as a clause. The part that decides the verdict comes first."""
    found = list(_provisos(results, plan, prediction, parts))
    return f"though {', and '.join(found)}" if found else ""


def _provisos(
    results: Results, plan: Plan, prediction: Prediction, parts: Sequence[ClaimPart]
) -> Iterator[str]:
    cells = [cell for part in parts for cell in part.cells if cell.scored]
    if unequal := next(filter(None, map(_unequal_choice, parts)), ""):
        yield unequal
    if plan.items and plan.items.is_unclustered and any(cell.column for cell in cells):
        yield f"it takes rows that share their {plan.items.id[0]} to be independent"
    chosen_on = {
        same_items(sums_of(row)) for row in results.rows if row.stage.selects and row.cell.points > 1
    }
    if cells and (sums := sums_of(cells[0].scored[0])) and same_items(sums) in chosen_on:
        yield "the selection was made on these same items, which flatters the selected points"
    if (prediction.frontier or prediction.scales) and any(
        prediction.floor_of(cell.task.metric) is None for cell in cells
    ):
        yield "the metric has no `chance`, so nothing shows that the method has learnt"


def _unequal_choice(part: ClaimPart) -> str:
    """The best of many noisy values beats the best of a few, even where the methods are alike."""
    counts = {cell.label: found for cell in part.cells if (found := cell.choices)}
    if len({number for found in counts.values() for number in found}) < 2:
        return ""
    spans = (
        f"{min(found):,}{f' to {max(found):,}' if len(set(found)) > 1 else ''} for {label}"
        for label, found in counts.items()
    )
    return f"the compared runs had unequal numbers of values to take the best of ({', '.join(spans)})"
