"""The earlier runs that a transfer is built on."""

from collections.abc import Iterator

from ...charter.entries.values import describe
from ...charter.plans.plan import Origin
from ...charter.results import Results
from ..model import Block, Code, Column, Line, Paragraph, Section, Span
from . import links
from .phrases import listed, table


def lineage_section(results: Results) -> Iterator[Section]:
    if not (transfer := results.matrix.plan.transfer):
        return

    def line(origin: Origin) -> Line:
        chain: list[Span] = []
        for ancestor in results.lineages[origin.receipt]:
            link = links.receipt(ancestor.receipt.payload.run.plan, ancestor.receipt.id, ancestor.label)
            chain += [", built on " * bool(chain), link, " (voided)" * ancestor.is_voided]
        return Line(
            [
                describe(origin.when) or "All",
                [span for span in chain if span] or "No receipt of this study",
                Code(origin.weights[: links.ID_DIGITS]),
            ]
        )

    said: list[Span] = [
        "Runs are given the weights of stage ",
        transfer.stage,
        " of ",
        links.plan(transfer.plan),
    ]
    said.append(". All seeds of a cell get the same weights, so no interval covers that earlier training.")
    columns = list(map(Column, ("Cells", "Origin", "Weights")))
    blocks: list[Block] = [Paragraph(said)]
    blocks += table("Starting weights.", columns, results.matrix.pins.origins, line)
    yield Section("Lineage", blocks, links.section(results.record.key, "", "lineage").anchor)


def lineage_in_methods(results: Results) -> Iterator[str]:
    if transfer := results.matrix.plan.transfer:
        chains = list(filter(None, results.lineages.values()))
        seeds = sorted({str(chain[0].receipt.payload.run.seed) for chain in chains})
        earlier = sorted({f"“{each.receipt.payload.run.plan}”" for chain in chains for each in chain[1:]})
        yield (
            f"Its runs were given the weights from stage {transfer.stage} of the plan “{transfer.plan}”"
            f"{f' at seed {listed(seeds)}' if seeds else ''}"
            f"{f', which in turn were built on {listed(earlier)}' if earlier else ''}."
        )
