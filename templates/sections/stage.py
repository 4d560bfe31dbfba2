"""One stage of a report. Stages never share a table, and nor do metrics or data sets within a stage."""

from collections.abc import Callable, Iterator, Sequence

from ...charter.audit.problem import count
from ...charter.plans.plan import Stage
from ...charter.results import Results
from ...charter.results.items import same_items
from ..analysis.cells import Summary, cost_of, grouped, summaries
from ..analysis.contrasts import Comparison, against_baseline
from ..analysis.edges import grid_edges
from ..analysis.items import items_in_words, sums_of
from ..analysis.pareto import Panel, panels
from ..analysis.predictions import Judgement
from ..model import Block, Bullets, Figure, Paragraph, Section, Table
from ..sheet import Sheet
from .phrases import listed, tally
from .receipts import Citations
from .scoring import scoring
from .tables import Tables, predicted_pairs

_MAX_TASKS = 24
_MAX_EDGES = 20
_MAX_DRAWN_TASKS = 4
# A longer table is left to the details. The second limit is for a stage's only table of scores.
_MAX_SHOWN_LINES, _MAX_ONLY_LINES = 12, 40
_LADDER = Paragraph(
    "These sizes are added to the primary cells, and replace none. They share no table, frontier or "
    "correction with them, and enter only a prediction that names them."
)


class Stages:
    """A plan's stages, in two parts: what its report shows, and what is left to its details.

    The report shows the stages that predictions are judged in, and the last one that has a result.
    """

    def __init__(
        self,
        results: Results,
        judged: Sequence[Judgement],
        citations: Citations,
        read: Callable[[str], bytes | None],
    ) -> None:
        plan = results.matrix.plan
        self.shown: list[Section] = []
        self.rest: list[Section] = []
        for ladder in ("", *plan.ladders):
            begun = {row.stage.name for row in results.rows if row.receipt and row.cell.ladder == ladder}
            latest = [stage.name for stage in plan.stages if stage.name in begun] or [plan.stages[-1].name]
            main = {latest[-1], *(prediction.stage for prediction in plan.predictions)}
            # Results come before the selection that led to them.
            parts = [
                _stage(results, stage, citations, read, ladder, judged, is_shown=stage.name in main)
                for stage in sorted(plan.stages, key=lambda stage: stage.selects)
            ]
            for sections, own in zip((self.shown, self.rest), zip(*parts, strict=True), strict=True):
                filled = [section for section in own if section.blocks]
                sections += [Section(f"Ladder {ladder}", [_LADDER, *filled])] if ladder and filled else filled


def _stage(
    results: Results,
    stage: Stage,
    citations: Citations,
    read: Callable[[str], bytes | None],
    ladder: str,
    judged: Sequence[Judgement],
    *,
    is_shown: bool,
) -> tuple[Section, Section]:
    """Returns what the report shows of a stage, and the rest, for the primary cells or for one ladder's."""
    matrix = results.matrix
    cells = [summary for summary in summaries(results, stage.name) if summary.cell.ladder == ladder]
    families = [leg.family for leg in matrix.legs(stage) if matrix.ladder(leg.family) == ladder]
    shown: list[Block] = []
    rest: list[Block] = []
    (shown if is_shown else rest).append(Paragraph(" ".join(_preamble(results, stage, cells, families))))
    if stage.selects and (
        warnings := [edge.sentence for own in families for edge in grid_edges(results, own)]
    ):
        more = [f"{len(warnings) - _MAX_EDGES:,} more lie at an edge."] if warnings[_MAX_EDGES:] else []
        rest.append(Bullets([*warnings[:_MAX_EDGES], *more]))
    # A grid search that later stages build on is shown as a selection, not as a result.
    searching = stage.selects and stage is not matrix.plan.stages[-1]
    comparisons = [] if searching or stage.sequential else against_baseline(matrix, cells)
    tasks = list(grouped(cells, lambda summary: summary.task).items())
    for at, (task, own) in enumerate(tasks[:_MAX_TASKS], 1):
        # Numbered, because stage names may differ only in case and file names may not.
        name = f"{matrix.plan.stages.index(stage) + 1}-{stage.name}" + (f"-{at}" if len(tasks) > 1 else "")
        name += f"-ladder{matrix.plan.ladders.index(ladder) + 1}" if ladder else ""
        sheet = Sheet(matrix, stage, task, own, name)
        tables = Tables(sheet, citations, predicted_pairs(judged))
        if searching:
            content: list[tuple[Block, bool]] = [
                (block, False) for block in (*tables.selection(), *tables.cells())
            ]
        else:
            mine = [comparison for comparison in comparisons if comparison.contrast.subject.task == task]
            content = list(
                _analysis(tables, judged, mine, len(comparisons), read if at <= _MAX_DRAWN_TASKS else None)
            )
        for blocks, wanted in ((shown, True), (rest, False)):
            if taken := [block for block, is_main in content if (is_main and is_shown) == wanted]:
                blocks += [Section(f"{stage.name}: {task.label}", taken)] if len(tasks) > 1 else taken
    if len(tasks) > _MAX_DRAWN_TASKS:
        cut = f"the first {_MAX_DRAWN_TASKS} are drawn and the first {min(len(tasks), _MAX_TASKS)} tabulated"
        (shown or rest).append(Paragraph(f"Of {len(tasks):,} pairs of metric and data, {cut}."))
    title = f"Stage {stage.name}{ladder and f' of ladder {ladder}'}"
    return Section(title, shown), Section(title, rest)


def _preamble(results: Results, stage: Stage, cells: list[Summary], families: list[str]) -> Iterator[str]:
    endings = [how for summary in cells for how in summary.endings]
    seeds = max(len(summary.rows) for summary in cells) if stage.sequential else len(stage.seeds)
    yield f"{count(len(endings), 'run')} on {count(seeds, 'seed')}: {tally(endings)}."
    yield from _of_looks(results, stage)
    yield f"Scores are on {'the test split' if stage.test else 'validation data'}."
    yield from scoring(results.matrix.plan, stage)
    yield from _of_items(cells)
    if stage.selects:
        where = " on the smallest size of each family, for all its sizes" if stage.smallest_only else ""
        yield f"The grid point with the best mean is selected{where}; one that diverged or failed comes last."
        for family in families:
            chosen, of = results.selections.get(family), family and f" of {family}"
            yield (
                f"{chosen.seat} signed the selection{of} in #{chosen.index}."
                if chosen
                else f"No selection{of} stands yet."
            )
    if {"timeout", "nonfinite", "failed"}.intersection(endings):
        yield (
            "A run that did not complete stands at the value that it reported"
            f"{' (on validation data, if it was never tested)' if stage.test else ''}, or else at chance "
            "if the plan gives one. A cell has no mean unless every seed has a value."
        )
    if any(summary.needs_no_seeds for summary in cells) or (
        results.matrix.plan.items and not any(summary.scored for summary in cells)
    ):
        return
    if len(stage.seeds) == 1:
        yield "One seed is too few to tell a difference from seed variation."
    elif any((found := summary.estimate) and found.error for summary in cells):
        yield (
            "Tests and intervals take scores to be roughly symmetric across seeds. With strong skew, or "
            f"a rare bad run that {seeds} seeds have missed, they claim too much."
        )


def _of_looks(results: Results, stage: Stage) -> Iterator[str]:
    if (boundaries := results.matrix.pins.boundaries.get(stage.name)) is None:
        return
    points = listed([f"{look.seeds:,}" for look in boundaries.looks])
    yield f"The stage is sequential: a comparison is looked at after {points} seeds, until a look ends it."
    spared = [row for row in results.rows if row.is_spared and row.stage.name == stage.name]
    made = sum(row.receipt is not None for row in spared)
    if len(spared) > made:
        yield f"That spared {count(len(spared) - made, 'run')}."
    if made:
        yield f"The receipts also list {count(made, 'run')} that no look needed, and that no estimate uses."


def _of_items(cells: list[Summary]) -> Iterator[str]:
    held = [sums for summary in cells if summary.items for row in summary.scored if (sums := sums_of(row))]
    sets = [own[0] for own in grouped(held, same_items).values()]
    if len(sets) == 1:
        yield f"Each is a mean over the same {items_in_words(sum(sets[0].sizes), sets[0].clusters)}."
    elif sets:
        sizes = sorted(sum(item_set.sizes) for item_set in sets)
        span = f"{sizes[0]:,} to {sizes[-1]:,}" if sizes[0] < sizes[-1] else f"{sizes[0]:,}"
        yield (
            f"The runs answered {len(sets):,} different sets of items, of {span} each. "
            "Only runs with the same set are tested against each other."
        )
    if sets:
        apart = "clusters" if any(item_set.clusters < sum(item_set.sizes) for item_set in sets) else "items"
        yield f"Tests and intervals take the {apart} to be independent draws from many of their kind."


def _analysis(
    tables: Tables,
    judged: Sequence[Judgement],
    comparisons: list[Comparison],
    family: int,
    read: Callable[[str], bytes | None] | None,
) -> Iterator[tuple[Block, bool]]:
    """Yields each table and figure, and whether it is a main one. With no `read`, nothing is drawn."""
    sheet = tables.sheet
    fronts = list(_panels(sheet))
    drawn: dict[str, Figure | None] = {}
    if read and any(summary.settled for summary in sheet.cells):
        from ..figures import draw

        drawn = draw(sheet, fronts, read)

    def short(found: list[Table], limit: int = _MAX_SHOWN_LINES) -> Iterator[tuple[Block, bool]]:
        return ((table, len(table.lines) <= limit) for table in found)

    def figures(*kinds: str) -> Iterator[tuple[Block, bool]]:
        return (
            (figure, kind not in ("alignment", "inference")) for kind in kinds if (figure := drawn.get(kind))
        )

    matrix = tables.matrix()
    yield from short(tables.selection())
    yield from ((table, True) for table in tables.stops(judged))
    yield from ((table, True) for table in matrix)
    yield from figures("scores", "scaling")
    yield from short(tables.cells(), _MAX_SHOWN_LINES if matrix else _MAX_ONLY_LINES)
    yield from short(tables.baseline(comparisons, family))
    yield from figures("pareto", "curves")
    yield from ((table, False) for table in (*tables.frontier(fronts), *tables.scaling(), *tables.costs()))
    yield from figures("inference")
    yield from ((table, False) for table in tables.inference())
    yield from figures("alignment")


def _panels(sheet: Sheet) -> Iterator[Panel]:
    """Time, work, inference and any cost that a prediction names: over all families, then within each."""
    reported = sheet.names(lambda receipt: receipt.costs)
    work = "macs" if "macs" in reported else "forward_equivalents"
    predicted = [
        prediction.cost
        for prediction in sheet.matrix.plan.predictions
        if prediction.frontier and prediction.stage == sheet.stage.name
    ]
    rows = [row for summary in sheet.cells for row in summary.rows]
    # Where wall times are contended, processor time is the nearest thing to them.
    usual = ("wall_seconds", "cpu_seconds" if sheet.contention else "", work)
    named = dict.fromkeys([*(cost for cost in usual if cost in reported), *predicted, "inference_macs"])
    costs = [
        cost for cost in named if cost in reported or any(cost_of(row, cost) is not None for row in rows)
    ]
    costs = costs or reported[:2]
    found = [panel for cost in costs for panel in panels(sheet.cells, cost)]
    if len(sheet.families) > 1:
        within = [panel for cost in costs for panel in panels(sheet.cells, cost, by_family=True)]
        found += sorted(within, key=lambda panel: sheet.families.index(panel.family))
    yield from found
