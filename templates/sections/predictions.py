"""The verdict on each prediction, with the parts that decide it."""

from collections.abc import Iterator, Sequence

from ...charter.audit.problem import count
from ...charter.results import Results
from ...charter.statistics.seeds import ALPHA
from ..analysis import Judgement, detectable
from ..analysis.forms.parts import ClaimPart
from ..model import Block, Column, Line, Paragraph, Section
from . import links
from .answer import verdict_words
from .phrases import RECEIPTS, table
from .receipts import Citations

_MAX_PARTS = 40
_PARTS = {None: "open", False: "fails", True: "holds"}


def predictions_section(plan: str, judged: Sequence[Judgement], citations: Citations) -> Iterator[Section]:
    each = [
        (judgement.late, _judgement(plan, number, judgement, citations))
        for number, judgement in enumerate(judged, 1)
    ]
    blocks: list[Block] = [own for is_late, own in each if not is_late]
    if late := [own for is_late, own in each if is_late]:
        warning = (
            "Whoever made these could have seen the results, so they are leads to test, not confirmations."
        )
        blocks.append(Section("Made after the results", [Paragraph(warning), *late]))
    if blocks:
        yield Section("Predictions", blocks, links.details(plan, "", "predictions").anchor)


def limits_of_tests(results: Results, judged: Sequence[Judgement]) -> Iterator[Paragraph]:
    if said := [*_limits(judged), *(power.sentence for power in detectable(results))]:
        yield Paragraph(" ".join(said))


def _judgement(plan: str, number: int, judgement: Judgement, citations: Citations) -> Section:
    def line(part: ClaimPart) -> Line:
        return Line([_PARTS[part.holds], part.reason, citations.of(*part.cells)])

    says = f"“{judgement.prediction.says}”" if judgement.prediction.says else "This prediction"
    when = ", made after the results," if judgement.late else ""
    # What decides the verdict comes first, so that the cut cannot hide it.
    parts = sorted(judgement.parts, key=lambda part: list(_PARTS).index(part.holds))
    most = "at most " * any(part.stop for part in parts)
    said = [
        f"Checked in stage {judgement.prediction.stage} on {most}{count(len(judgement.seeds), 'seed')}: "
        f"{judgement.claim}"
    ]
    if any(part.p is not None for part in parts):
        said.append(f"A part holds if its p is under {judgement.level:.3g}")
        said += ["Each row names the rival that is hardest to rule out"] * bool(judgement.prediction.frontier)
    columns = [Column("Part"), Column("Why", prose=True), RECEIPTS]
    blocks: list[Block] = [
        Paragraph([f"{says}{when} is ", *verdict_words(judgement)]),
        *table(f"{'. '.join([*said, *judgement.caveats])}.", columns, parts, line, limit=_MAX_PARTS),
    ]
    return Section(f"Prediction {number}", blocks, links.details(plan, "", f"prediction-{number}").anchor)


def _limits(judged: Sequence[Judgement]) -> Iterator[str]:
    if tested := [
        cell for judgement in judged for part in judgement.parts if part.p is not None for cell in part.cells
    ]:
        by = "item and seed" if any(cell.column for cell in tested) else "seed"
        yield f"Tests are one-sided and paired by {by}, at {ALPHA:.0%} for the plan's predictions together."
    if any(part.stop for judgement in judged for part in judgement.parts):
        yield "In a sequential stage each has an equal share, and p-values and intervals allow for stopping."
    supported = (judgement for judgement in judged if judgement.verdict == "supported")
    if any(
        not cell.needs_no_seeds for judgement in supported for part in judgement.parts for cell in part.cells
    ):
        yield "Skewed scores make false support likelier than that, above all where the spreads differ."
