"""The tables of one sheet. Each score is a link to its receipts, and a row with no score ends with them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from ...charter.entries.payloads import Receipt
from ...charter.entries.values import identity, spell
from ...charter.statistics.seeds import ALPHA, Estimate, Exact, mean
from ..analysis.cells import Summary, device_model, grouped
from ..analysis.contended import WALL, contended_runs
from ..analysis.contrasts import Comparison, Contrast, other_items, scaling
from ..analysis.effects import names as names_of
from ..analysis.forms.parts import ClaimPart
from ..analysis.pareto import Panel, Point, stability
from ..analysis.predictions import Judgement
from ..analysis.statistics import ENOUGH_SEEDS, RESAMPLES, Rate
from ..model import Column, Inline, Line, Span, Table
from ..numbers import ABSENT, amount, apart, number, probability
from ..sheet import Sheet
from .phrases import MAX_LINES, RECEIPTS, marked, status, table, tally
from .receipts import Citations

T = TypeVar("T")

# Filled where a difference leaves out seeds on which either side diverged.
_PAIRS = "Seeds with no divergence"
_MAX_COLUMNS = 13
_UNDECIDED = {
    "hopeless": "undecided: hopeless",
    "out of seeds": "undecided: out of seeds",
    "no spread": "undecided: no spread",
    "spoiled": "undecided: no fair test",
}
# In this order, before any other cost.
_COSTS = {
    "wall_seconds": "Wall s",
    "cpu_seconds": "CPU s",
    "waited_seconds": "Waited s",
    "macs": "MACs",
    "forward_equivalents": "Forward equiv.",
    "examples": "Examples",
    "loss_queries": "Loss queries",
    "local_observations": "Local observ.",
    "relaxation_passes": "Relax. passes",
    "parameters": "Parameters",
    "peak_allocated_bytes": "Peak bytes",
    "peak_reserved_bytes": "Reserved bytes",
    "warmup_seconds": "Warm-up s",
    "eval_seconds": "Eval. s",
    "eval_macs": "Eval. MACs",
    "eval_examples": "Eval. examples",
    "test_wall_seconds": "Test wall s",
    "test_cpu_seconds": "Test CPU s",
    "test_waited_seconds": "Test waited s",
    "test_peak_allocated_bytes": "Test peak bytes",
}
# Where receipts tell a rule's parameters from the network's, these have a table of their own.
_INFERENCE = {
    "parameters": "Network's parameters",
    "trained_parameters": "Trained parameters",
    "inference_passes": "Passes to predict",
    "inference_macs": "MACs to predict",
    "eval_seconds": "Eval. s",
    "eval_macs": "Eval. MACs",
}


def _numeric(*titles: str) -> list[Column]:
    return [Column(title, numeric=True) for title in titles]


def _interval(estimate: Estimate | None) -> str:
    if estimate is None or estimate.error is None:
        return ABSENT
    return f"± {number(estimate.half_width)}" if estimate.error else "no spread"


def _rate(rate: Rate) -> str:
    low, high = rate.interval
    return f"{rate.count} of {rate.runs} ({low:.0%} to {high:.0%})"


def _mean(values: list[float] | None) -> float | None:
    return mean(values) if values else None


def _status(summary: Summary) -> Inline:
    return status(summary.status) if len(set(summary.endings)) == 1 else tally(summary.endings)


def _spent(summary: Summary, cost: str, text: str) -> Inline:
    return [text, " ", marked("contended")] if cost == WALL and contended_runs([summary]) else text


# For each pair of cells that a prediction compares by their score, the number of the first that does.
PredictedPairs = dict[frozenset[tuple[str, str]], int]


def predicted_pairs(judged: Sequence[Judgement]) -> PredictedPairs:
    found: PredictedPairs = {}
    for at, judgement in enumerate(judged, 1):
        for part in judgement.parts:
            if (
                part.effect
                and part.effect.rival
                and not (part.effect.is_cheaper or judgement.prediction.across)
            ):
                found.setdefault(_pair(part.effect.own, part.effect.rival), at)
    return found


def _pair(*cells: Summary) -> frozenset[tuple[str, str]]:
    return frozenset((f"{cell.rows[0].stage.name} {cell.task.metric.name}", cell.label) for cell in cells)


class Tables:
    def __init__(self, sheet: Sheet, citations: Citations, predicted: PredictedPairs) -> None:
        self.sheet, self._predicted = sheet, predicted
        self._cite, self._link = citations.of, citations.link
        self._score = apart(summary.mean for summary in sheet.cells)
        self._grid = list({name: None for summary in sheet.cells for name in summary.point or {}})
        self._axes = [*map(Column, (*sheet.matrix.plan.axes, *self._grid))]
        self._averaged = f", mean of {sheet.seeds}" if len(sheet.stage.seeds) > 1 else ""
        self._interval = f"{sheet.confidence} interval"
        by_item = any(summary.column for summary in sheet.cells)
        self._has_tests = bool(self._averaged) or any(summary.needs_no_seeds for summary in sheet.cells)
        self._noise = "seed" if not by_item else "item and seed" if self._averaged else "item"
        self._goal = f"{'higher' if sheet.task.sign > 0 else 'lower'} is better"

    def _table(
        self,
        name: str,
        caption: str,
        columns: Sequence[Column],
        items: Sequence[T],
        line: Callable[[T], Line],
    ) -> list[Table]:
        return table(
            f"{self.sheet.subject}: {caption}", columns, items, line, name=f"{self.sheet.name}-{name}"
        )

    def _point(self, summary: Summary) -> list[Inline]:
        return [
            spell(summary.point[name]) if summary.point and name in summary.point else ""
            for name in self._grid
        ]

    def _place(self, summary: Summary) -> list[Inline]:
        return [*map(spell, summary.cell.axes.values()), *self._point(summary)]

    def _scored(self, summary: Summary) -> list[Span]:
        """A score never appears without the fact that a run behind it ended badly."""
        score = self._link(self._score(summary.mean), summary)
        return [score] if summary.status in ("completed", "missing") else [score, " ", marked(summary.status)]

    def selection(self) -> list[Table]:
        def line(summary: Summary) -> Line:
            return Line([*self._place(summary), self._scored(summary), f"{summary.cell.points:,}"])

        columns = [*self._axes, *_numeric(self.sheet.score, "Points tried")]
        chosen = [summary for summary in self.sheet.cells if summary.selected]
        return self._table("selection", "the selected grid point of each cell.", columns, chosen, line)

    def matrix(self) -> list[Table]:
        """Lays the scores out with methods down and everything else across, if that fits."""
        sheet, method = self.sheet, self.sheet.matrix.method_axis
        cells = [summary for summary in sheet.cells if summary.selected] or sheet.cells
        across = grouped(cells, sheet.beside)
        down = grouped(cells, lambda summary: identity(summary.cell.axes[method]))
        fits = 1 < len(across) <= _MAX_COLUMNS and len(sheet.cells) <= MAX_LINES
        if not fits or len({summary.cell.position for summary in cells}) < len(cells):
            return []

        def score(summary: Summary | None) -> Inline:
            if summary is None or summary.mean is None:
                return status(summary.status) if summary else ABSENT
            return self._scored(summary)

        def line(own: list[Summary]) -> Line:
            placed = {sheet.beside(summary): summary for summary in own}
            return Line([spell(own[0].cell.axes[method]), *(score(placed.get(place)) for place in across)])

        columns = [Column(method), *_numeric(*(sheet.title(own[0]) for own in across.values()))]
        caption = f"{sheet.score}{self._averaged}; {self._goal}."
        return self._table("matrix", caption, columns, list(down.values()), line)

    def cells(self) -> list[Table]:
        sheet, metric = self.sheet, self.sheet.task.metric.name
        tested, seen = sheet.names(lambda receipt: receipt.test), sheet.names(lambda receipt: receipt.metrics)
        reported = [(True, name) for name in tested] + [(False, name) for name in seen]
        others = [key for key in reported if key != (bool(tested), metric)]
        rest = " The receipts hold further metrics." if others[_MAX_COLUMNS:] else ""
        del others[_MAX_COLUMNS:]

        def split(receipt: Receipt, test: bool) -> Mapping[str, float]:
            return receipt.test if test else receipt.metrics

        def other(summary: Summary, test: bool, name: str) -> float | None:
            return _mean(summary.each(lambda receipt: split(receipt, test).get(name)))

        shown = {key: apart(other(summary, *key) for summary in sheet.cells[:MAX_LINES]) for key in others}
        diverged = any(summary.diverged.count for summary in sheet.cells) and bool(self._averaged)

        def line(summary: Summary) -> Line:
            found = summary.estimate
            scores = [
                f"{len(summary.rows):,}" if sheet.stage.sequential else "",
                ABSENT if summary.mean is None else self._link(self._score(summary.mean), summary),
                _rate(summary.diverged) if diverged and summary.settled else "",
                number(found.mean if found and summary.diverged.count else None),
                _interval(found),
                *(shown[key](other(summary, *key)) for key in others),
            ]
            chosen = marked("selected") if summary.selected else ""
            cited = self._cite(summary) if summary.mean is None else []
            return Line([*self._place(summary), chosen, _status(summary), *scores, cited])

        def title(test: bool, name: str) -> str:
            # Of a script's other numbers, nothing says what data they were measured on.
            is_validation = name == metric or (sheet.matrix.plan.engine and name.split("_")[-1] in tested)
            return f"test {name}" if test else f"val. {name}" if tested and is_validation else name

        titles = [title(*key) for key in others]
        if tested and set(titles).intersection(seen):
            rest += " Numbers not marked as test or val. are as training reported them."
        columns = [
            *self._axes,
            Column("Chosen"),
            Column("Status"),
            *_numeric("Seeds", sheet.score, "Diverged", "Mean of the rest", self._interval, *titles),
            RECEIPTS,
        ]
        student = " with Student intervals" if self._has_tests else ""
        student += f" by {self._noise}" if student and self._noise != "seed" else ""
        if sheet.stage.sequential:
            rest += " Intervals allow for the stopping. Means of different seeds are no comparison."
        if diverged:
            rest += " An interval is of the runs that did not diverge. The rate of divergence has its own."
        return self._table(
            "cells", f"every cell{self._averaged}{student}; {self._goal}.{rest}", columns, sheet.cells, line
        )

    def costs(self) -> list[Table]:
        reported = self.sheet.names(lambda receipt: receipt.costs)
        if "trained_parameters" in reported:
            reported = [name for name in reported if name not in _INFERENCE]
        names = [name for name in dict.fromkeys((*_COSTS, *reported)) if name in reported][:_MAX_COLUMNS]
        cells = [summary for summary in self.sheet.cells if summary.settled] if names else []
        models = {device_model(row): None for summary in cells for row in summary.rows}

        def line(summary: Summary) -> Line:
            used = (
                ", ".join({device_model(row) or "unnamed": None for row in summary.rows})
                if len(models) > 1
                else ""
            )
            return Line(
                [
                    *self._place(summary),
                    *(_spent(summary, name, amount(_mean(summary.costs(name)))) for name in names),
                    used,
                    self._cite(summary),
                ]
            )

        where = f" on {next(iter(models))}" if len(models) == 1 and all(models) else ""
        rest = " The receipts hold further costs." if len(names) < len(reported) else ""
        rest += f" {self.sheet.contention}".rstrip()
        columns = [
            *self._axes,
            *_numeric(*(_COSTS.get(name, name) for name in names)),
            Column("Device"),
            RECEIPTS,
        ]
        return self._table("costs", f"costs{where}{self._averaged}.{rest}", columns, cells, line)

    def inference(self) -> list[Table]:
        def line(summary: Summary) -> Line:
            counts = ((name, _mean(summary.costs(name))) for name in _INFERENCE)
            spent = (f"{n:,.0f}" if n and name.endswith("parameters") else amount(n) for name, n in counts)
            return Line([*self._place(summary), *spent, self._cite(summary)])

        is_told = "trained_parameters" in self.sheet.names(lambda receipt: receipt.costs)
        caption = (
            f"parameters and the cost of inference{self._averaged}. Trained parameters are all that the rule "
            "updates, learned feedback included. Passes and MACs are those of predicting one example."
        )
        columns = [*self._axes, *_numeric(*_INFERENCE.values()), RECEIPTS]
        cells = [summary for summary in self.sheet.cells if summary.settled and is_told]
        return self._table("inference", caption, columns, cells, line)

    def frontier(self, fronts: Sequence[Panel]) -> list[Table]:
        listed: list[tuple[Panel, Point, float | None]] = []
        for panel in fronts:
            shares: Sequence[float | None] = stability(panel) or [None] * len(panel.points)
            kept = [
                (point, share)
                for point, share in zip(panel.points, shares, strict=True)
                if point.on_frontier or share
            ]
            listed += [(panel, *pair) for pair in sorted(kept, key=lambda pair: pair[0].cost or 0)]
        spent = apart((point.cost for _, point, _ in listed), amount)
        devices = len({panel.device for panel in fronts if panel.device is not None}) > 1

        def line(item: tuple[Panel, Point, float | None]) -> Line:
            panel, point, share = item
            against = (
                f"{panel.cost} on {panel.device or 'an unnamed device'}"
                if devices and panel.device is not None
                else panel.cost
            )
            among = (panel.family or "all") if len(self.sheet.families) > 1 else ""
            numbers: list[Inline] = [
                self._scored(point.summary),
                _spent(point.summary, panel.cost, spent(point.cost)),
            ]
            resampled = (
                [ABSENT] * 2 if share is None else ["yes" if point.on_frontier else "no", f"{share:.1%}"]
            )
            return Line([against, among, *self._place(point.summary), *numbers, *resampled])

        caption = "the Pareto frontier."
        if any(share is not None for _, _, share in listed):
            caption += f" The share is of {RESAMPLES:,} resamples of the seeds; any point not listed has 0."
            if self._noise != "seed":
                caption += " It does not allow for the choice of items."
            if len(self.sheet.stage.seeds) < ENOUGH_SEEDS:
                caption += " There are too few seeds to tell it more than roughly."
        if other_items(self.sheet.cells):
            caption += " Runs answered different items, so their places on it are no comparison."
        if not all(summary.settled for summary in self.sheet.cells):
            caption += " Runs are missing, so it may yet change."
        columns = [Column("Against"), Column("Among"), *self._axes, *_numeric(self.sheet.score, "Cost")]
        return self._table("frontier", caption, [*columns, Column("On it"), *_numeric("Share")], listed, line)

    def _difference(self, contrast: Contrast) -> list[Inline]:
        ends: list[Inline] = [self._scored(cell) for cell in (contrast.reference, contrast.subject)]
        return [
            *ends,
            number(contrast.difference.mean if contrast.difference else None, signed=True),
            _interval(contrast.difference),
            f"{contrast.difference.seeds}"
            if contrast.difference and contrast.difference.seeds < len(contrast.subject.rows)
            else "",
        ]

    def scaling(self) -> list[Table]:
        sheet, axis = self.sheet, self.sheet.matrix.size_axis

        def line(contrast: Contrast) -> Line:
            small, large = contrast.reference, contrast.subject
            place = [
                f"{spell(small.cell.axes[name])} to {spell(value)}" if name == axis else spell(value)
                for name, value in large.cell.axes.items()
            ]
            return Line([*place, *self._point(large), *self._difference(contrast)])

        found = [
            contrast
            for contrast in scaling(sheet.matrix, sheet.cells)
            if contrast.subject.settled or contrast.reference.settled
        ]
        columns = [*self._axes, *_numeric("Smallest", "Largest", "Change", self._interval, _PAIRS)]
        caption = (
            f"{sheet.score} from the smallest size to the largest, paired by {self._noise}; {self._goal}."
        )
        return self._table("scaling", caption, columns, found, line)

    def stops(self, judged: Sequence[Judgement]) -> list[Table]:
        """In a sequential stage this takes the place of the table against the baseline."""
        own = {summary.cell.position for summary in self.sheet.cells}
        listed = [
            (at, judgement, part)
            for at, judgement in enumerate(judged, 1)
            for part in judgement.parts
            if part.stop and judgement.prediction.stage == self.sheet.stage.name
            if part.cells[0].cell.position in own
        ]

        def line(item: tuple[int, Judgement, ClaimPart]) -> Line:
            at, judgement, part = item
            prediction, gain = judgement.prediction, part.effect.gain if part.effect else None
            assert part.stop and part.outcome
            other = part.cells[len(part.cells) // 2] if prediction.level is None else prediction.level
            first, second, where = names_of(part.cells[0], other, prediction.across)
            ended: Span = _UNDECIDED.get(part.stop.ending, "undecided")
            if part.outcome != "undecided":
                is_plain = prediction.better and not prediction.margin_of(part.cells[0].task.metric)
                ended = marked(part.outcome if is_plain else "holds" if part.holds else "refuted")
            return Line(
                [
                    f"{at}",
                    f"{first} against {second}{where}",
                    part.cells[0].task.metric.name,
                    f"{part.stop.seeds:,}",
                    number(gain.mean if gain else None, signed=True),
                    _interval(gain),
                    ended,
                    self._cite(*part.cells),
                ]
            )

        caption = (
            f"each comparison at the look that ended it, paired by {self._noise}. A lead above 0 favours the "
            "first. Intervals allow for the stopping; a lead that stopped early tends to be overstated."
        )
        columns = [Column("Prediction"), Column("Comparison", prose=True), Column("In")]
        columns += [*_numeric("Seeds", "Lead", self._interval), Column("Outcome"), RECEIPTS]
        return self._table("stops", caption, columns, listed, line)

    def baseline(self, comparisons: Sequence[Comparison], family: int) -> list[Table]:
        """`family` is how many comparisons the whole stage registers."""

        def line(comparison: Comparison) -> Line:
            pair = comparison.contrast
            reading: Span = (
                marked(comparison.reading)
                if comparison.reading in ("better", "worse")
                else comparison.reading
            )
            # A pair that a prediction judges has that verdict, and no other beside it.
            if at := self._predicted.get(_pair(pair.subject, pair.reference)):
                reading = f"see prediction {at}"
            is_exact = isinstance(pair.difference, Exact)
            tests = [
                "" if is_exact else probability(comparison.p),
                probability(comparison.adjusted) if family > 1 and not is_exact else "",
                reading if self._has_tests or comparison.reading == "different items" else "",
            ]
            return Line([*self._place(pair.subject), *self._difference(pair), *tests])

        baseline = self.sheet.matrix.plan.baseline
        name = "" if baseline is None else spell(baseline)
        holm = f", with Holm's correction over the stage's {family:,} comparisons," if family > 1 else ","
        caption = (
            f"{self.sheet.score} against the baseline {name}, paired by {self._noise}; {self._goal}. "
            + (
                "The scores are declared exact, so no test is made."
                if all(summary.exact and not summary.column for summary in self.sheet.cells)
                else f"Two-sided t-tests{holm} read at {ALPHA:g}."
                if self._has_tests
                else "One seed: too few seeds to tell whether a difference is real."
            )
        )
        numbers = _numeric(
            f"Baseline ({name})", self.sheet.score, "Difference", self._interval, _PAIRS, "p", "Holm p"
        )
        found = [comparison for comparison in comparisons if comparison.contrast.subject.settled]
        return self._table("baseline", caption, [*self._axes, *numbers, Column("Reading")], found, line)
