"""Tells an author what a stranger would lack, to run `seat reproduce` on the study as it is published."""

from collections.abc import Iterator

from ...charter.admission.samples import replayable
from ...charter.plans.addresses import addresses_of
from ...charter.plans.matrix import Matrix
from ...charter.results import results
from ...charter.results.setup import packages_from_elsewhere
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
        yield "the candidates' code. Revise the search to say `publish = true`"
    stored = pins.data if _is_public(addresses.store) else [*FETCHABLE] * plan.engine
    names = (name for name in (*pins.data, *pins.inputs) if name not in stored)
    if lacking := [repr(name) for name in names if not _is_public(addresses.data.get(name, ""))]:
        yield f"the data {_some(lacking)}. Give an https address in the charter's `data_urls`"
    if plan.command and (
        private := packages_from_elsewhere(results(state, plan.name), Artifacts(study.folder).read)
    ):
        yield f"any of these packages that it needs, which came from no index: {_some(private)}"


def _is_public(address: str) -> bool:
    return address.startswith("https://")


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (
        len(names) > _MOST_NAMED
    )
