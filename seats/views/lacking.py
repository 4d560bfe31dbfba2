"""Tells an author what a stranger would lack, to run `seat reproduce` on the study as it is published."""

from collections.abc import Iterator

from ...charter.admission.samples import replayable
from ...charter.plans.addresses import addresses_of
from ...charter.plans.matrix import Matrix
from ...charter.results import results
from ...charter.results.dependencies import Dependencies, Recorded
from ...charter.results.setup import packages_from_elsewhere
from ...charter.results.uses import USED
from ...charter.state.state import State
from ...engine.data import FETCHABLE
from ...ledger.mirrored import LARGEST_FILE
from ..study.artifacts import Artifacts
from ..study.study import Study

_MOST_NAMED = 5


def what_strangers_lack(study: Study) -> str:
    """It is "" if they lack nothing. No address is tried."""
    plans: dict[str, list[str]] = {}

    def look(state: State) -> None:
        for plan in (plan for plan in state.plans() if plan.withdrawn is None and replayable(state, plan)):
            for lack in _lacks(study, state, state.matrix(plan)):
                plans.setdefault(lack, []).append(plan.key)

    study.read(look)
    lines = [f"  for {_some(names)}: {lack}" for lack, names in plans.items()]
    return "\n".join(["a stranger who runs `seat reproduce` would lack:", *lines]) if lines else ""


def _lacks(study: Study, state: State, matrix: Matrix) -> Iterator[str]:
    plan, pins = matrix.plan, matrix.pins
    addresses = addresses_of(plan, state.charter)
    archives = (study.folder / "source" / f"{source.digest}.tar" for source in pins.sources)
    is_published = all(file.is_file() and file.stat().st_size <= LARGEST_FILE for file in archives)
    if plan.command and not (is_published or _is_public(addresses.code)):
        yield "the code. Run `seat mirror --with-source`, or give the charter an https `code_url`"
    if plan.search and plan.search.editable and not plan.search.publish:
        mend = (
            ", since the search does not publish it"
            if state.charter.closed
            else ". Revise the search to say `publish = true` before you close the study"
        )
        yield f"the candidates' code{mend}"
    stored = pins.data if _is_public(addresses.store) else [*FETCHABLE] * plan.engine
    names = (name for name in (*pins.data, *pins.inputs) if name not in stored)
    if lacking := [repr(name) for name in names if not _is_public(addresses.data.get(name, ""))]:
        yield f"the data {_some(lacking)}. Give an https address in the charter's `data_urls`"
    if not plan.command:
        return
    found, recorded = results(state, plan.name), Recorded(state)
    if private := packages_from_elsewhere(found, Artifacts(study.folder).read):
        yield f"any of these packages that it needs, which came from no index: {_some(private)}"
    receipts = (row.receipt for row in found.rows if row.receipt)
    if named := sorted({name for receipt in receipts for name in shell_variables(recorded.of(receipt))}):
        yield f"the values of {_some(named)}, which its runs had from your shell. A plan's `env` records them"


def shell_variables(marks: Dependencies) -> list[str]:
    """The variables that a run's code names and its shell gave it, less those that any user's shell gives."""
    from ...engine.command.view.confined import is_harmless

    names = (name.removeprefix("variable ") for name in marks if name.startswith("variable "))
    return [name for name in names if USED.format(f"variable {name}") in marks and not is_harmless(name)]


def _is_public(address: str) -> bool:
    return address.startswith("https://")


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (
        len(names) > _MOST_NAMED
    )
