"""Our number beside a published one, with each difference in set-up."""

from collections.abc import Iterator

from ...charter.audit.problem import count
from ...charter.entries.values import digest, spell
from ...charter.results import Results
from ..analysis.cells import grouped
from ..analysis.targets import Reproduction, reproductions
from ..model import Block, Column, Inline, Line, Mark, Paragraph, Section
from ..numbers import ABSENT, number
from . import links
from .phrases import RECEIPTS, table, tally
from .receipts import Citations

_MAX_ANSWERS = 6
_TONES = {"open": "", "met": "supported", "missed": "not-supported"}
_FIGURES = [
    *(Column(title, numeric=True) for title in ("Ours", "Range of seeds", "Theirs", "Ours − theirs")),
    Column("Target"),
    Column("Note", prose=True),
    RECEIPTS,
]
_DIFFERENCES = [Column("What", prose=True), Column("Theirs", prose=True), Column("Ours", prose=True)]


def targets_section(results: Results, citations: Citations) -> Iterator[Section]:
    by_target = grouped(reproductions(results), lambda reproduction: digest(reproduction.target))
    if by_target:
        caution = (
            "These compare with other people's figures, which the ledger has not checked. They are not "
            "matched cells. A target is met if the mean over seeds is within its tolerance, on either side."
        )
        blocks = [
            block
            for at, found in enumerate(by_target.values(), 1)
            for block in _target(results, at, found, citations)
        ]
        anchor = links.section(results.record.key, "", "targets").anchor
        yield Section("Against published figures", [Paragraph(caution), *blocks], anchor)


def targets_answer(results: Results) -> Iterator[Inline]:
    """A count, and then the figures one by one. A cut keeps the misses."""
    if found := reproductions(results):
        figures = links.section(results.record.key, count(len(found), "published figure"), "targets")
        late = sum(bool(reproduction.late_in) for reproduction in found)
        after = f" Of those, {late:,} came after results could have been seen." if late else ""
        yield ["It aims at ", figures, f": {tally(reproduction.verdict for reproduction in found)}.{after}"]
        judged = sorted(
            (reproduction for reproduction in found if reproduction.verdict != "open"),
            key=lambda reproduction: reproduction.verdict == "met",
        )
        yield from map(_answer, judged[:_MAX_ANSWERS])


def _answer(reproduction: Reproduction) -> Inline:
    assert reproduction.cell
    notes = "".join(f"; {note}" for note in _notes(reproduction))
    return [
        f"The target for {reproduction.label} is ",
        Mark(reproduction.verdict, _TONES[reproduction.verdict]),
        f": {reproduction.metric} {number(reproduction.cell.mean)} "
        f"on {count(len(reproduction.cell.rows), 'seed')} against their "
        f"{number(reproduction.figure.value)}, with a tolerance of {reproduction.target.tolerance:g}{notes}.",
    ]


def _target(results: Results, at: int, found: list[Reproduction], citations: Citations) -> Iterator[Block]:
    target = found[0].target
    stage, cells = (
        results.matrix.stage(target.stage),
        [reproduction.cell for reproduction in found if reproduction.cell],
    )
    yield Paragraph([Mark(f"Target {at}"), f": {target.source}"])
    tasks = "; ".join(dict.fromkeys(cell.task.label for cell in cells)) or "score"
    said = [
        f"{'Test' if stage.test else 'Validation'} {tasks}, in stage {stage.name} on "
        f"{count(len(stage.seeds), 'seed')}. The tolerance is {target.tolerance:g}."
    ]
    if found[0].restarts:
        said.append(f"The stage was restarted {count(found[0].restarts, 'time')} after it had begun.")
    pinned = results.matrix.pins.data
    names = dict.fromkeys(name for cell in cells for name in cell.task.data if name in pinned)
    said += [f"Data {name}: {pinned[name].about}" for name in names if pinned[name].about]
    axes = list(results.matrix.plan.axes)
    columns = [*map(Column, axes), *_FIGURES]
    yield from table(
        " ".join(said),
        columns,
        found,
        lambda reproduction: _line(reproduction, axes, citations),
        name=f"target-{at}",
    )
    if not target.differences:
        yield Paragraph("The plan names no difference in set-up.")
    yield from table(
        "Differences in set-up.",
        _DIFFERENCES,
        target.differences,
        lambda difference: Line([difference.what, difference.theirs, difference.ours]),
        name=f"target-{at}-differences",
    )


def _line(reproduction: Reproduction, axes: list[str], citations: Citations) -> Line:
    cell = reproduction.cell
    place = cell.cell.axes if cell else reproduction.figure.when
    scores = (cell.scores if cell else None) or []
    return Line(
        [
            *(spell(place[name]) if name in place else "" for name in axes),
            number(cell.mean if cell else None),
            f"{number(min(scores))} to {number(max(scores))}" if len(scores) > 1 else ABSENT,
            number(reproduction.figure.value),
            number(reproduction.gap, signed=True),
            Mark(reproduction.verdict, _TONES[reproduction.verdict]),
            "; ".join(_notes(reproduction)),
            citations.of(cell) if cell else "",
        ]
    )


def _notes(reproduction: Reproduction) -> Iterator[str]:
    if reproduction.cell and reproduction.verdict == "missed":
        if reproduction.cell.status != "completed":
            yield f"a run ended as {reproduction.cell.status}"
        elif reproduction.gap is not None:
            yield (
                "better than theirs"
                if reproduction.gap * reproduction.cell.task.sign > 0
                else "worse than theirs"
            )
    if reproduction.late_in:
        yield f"set in revision {reproduction.late_in}, when results on this data could have been seen"
    if reproduction.removed:
        yield "a later revision altered or removed it"
