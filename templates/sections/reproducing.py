"""Tells a reader how to check a plan's numbers on their own machine."""

from collections.abc import Callable, Iterator

from ...charter.plans.addresses import addresses_of
from ...charter.plans.goals import is_time
from ...charter.results.overview import PlanReport
from ...charter.results.setup import packages_from_elsewhere
from ..model import Bullets, Code, Inline, Paragraph, Section
from .phrases import quoted

_MOST_NAMED = 8


def reproducing_section(report: PlanReport, read: Callable[[str], bytes | None]) -> Section:
    plan = report.results.matrix.plan
    if plan.mode == "reported":
        return Section(
            "Reproduce this", [Paragraph("Its results were reported by hand, so none can be run again.")]
        )
    # A plan's name holds only letters, digits and `._-`.
    how: Inline = [
        Code(f"seat reproduce URL {plan.name}"),
        " verifies the ledger, and replays results drawn at random on your machine. URL is the address of "
        "the git repository that holds this report. It asks before it fetches or runs anything else.",
    ]
    return Section("Reproduce this", [Paragraph(how), Bullets([*_needs(report, read)])])


def _needs(report: PlanReport, read: Callable[[str], bytes | None]) -> Iterator[Inline]:
    plan, pins = report.results.matrix.plan, report.results.matrix.pins
    addresses = addresses_of(plan, report.setting.charter)
    if plan.engine:
        yield ["It runs in Seatledger's own trainer, which needs the ", Code("engine"), " extra."]
    elif addresses.code:
        yield ["The code is at ", Code(addresses.code), "."]
    else:
        yield [
            "The ledger gives no address for the code. Unless the study holds it in ",
            Code("source/"),
            ", add ",
            Code("--code PATH"),
            ".",
        ]
    if plan.search and plan.search.editable and not plan.search.publish:
        yield "The candidates' code is not published, so only the start can be replayed."
    names = [*pins.data, *pins.inputs]
    for name in (name for name in names if name in addresses.data):
        yield [f"{quoted([name])} is at ", Code(addresses.data[name]), "."]
    is_stored = addresses.store.startswith("https://")
    lacking = [name for name in names if name not in addresses.data and not (is_stored and name in pins.data)]
    if lacking and not plan.engine:
        yield [
            f"The ledger gives no address for {quoted(lacking)}. Name your copy with ",
            Code("--data NAME=PATH"),
            ".",
        ]
    if private := packages_from_elsewhere(report.results, read):
        more = f" and {len(private) - _MOST_NAMED:,} more" * (len(private) > _MOST_NAMED)
        yield f"Packages from no index are left out: {', '.join(private[:_MOST_NAMED])}{more}."
    if is_time(plan.metric.name):
        yield "Its metric is a time, which another machine will not repeat, so that gets no verdict."
