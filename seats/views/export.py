"""A study's runs, curves or items as rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import get_args

from ...charter.audit.problem import count
from ...charter.entries.payloads import Receipt
from ...charter.entries.values import nearest
from ...charter.results import results
from ...ledger.errors import InputError
from ...templates.export import ExportedValue, ItemRows, NoRows, What, exported
from ..study.artifacts import Artifacts
from ..study.snapshot import Snapshot
from ..study.study import Study

_ELSEWHERE = (
    "Rows stay on the machine that ran them, and `seat get RECEIPT` fetches those that a store has. "
    "An export of `groups` needs only the ledger."
)


def export(
    study: Study, plan: str | None, what: What, notice: Callable[[str], None]
) -> Iterator[dict[str, ExportedValue]]:
    """The rows wait on disk, so that millions of them take little memory."""
    if what not in get_args(What):
        raise InputError(f"there is no export of {what!r}; {nearest(what, get_args(What))}")
    artifacts = Artifacts(study.folder)

    def rows(state: Snapshot) -> Iterator[dict[str, ExportedValue]]:
        names = [it.key for it in state.plans()] if plan is None else [plan]
        chosen = (state.matrix(state.plan(name)).plan for name in names)
        if what in ("items", "groups") and not any(
            each.items or (each.engine and what == "groups") for each in chosen
        ):
            which = "no plan has" if plan is None else f"plan {plan} has no"
            raise InputError(f"{which} `items`, so there are no {what} to export")
        # Of each run that was read, why it has no rows, or "".
        problems = Counter[str]()

        def items(receipt: Receipt) -> ItemRows:
            from .items import rows_of

            if (matrix := state.matrix_for(receipt.run)).plan.engine:
                return  # The engine keeps its sums, and no rows.
            try:
                if state.matrix(state.plan(receipt.run.plan)).plan.withholds_output:
                    raise NoRows("its scorer sees sealed data, and `search.show_output` is not set")
                yield from rows_of(artifacts, matrix, receipt)
            except NoRows as why:
                problems[str(why)] += 1
                raise
            problems[""] += 1

        plans = (results(state, name) for name in names)
        found = exported(plans, what, artifacts.read, items, is_named=plan is None)
        first = list(islice(found, 1))
        if what == "curves" and not first:
            notice("no run has a curve yet: that takes several values of one number, such as one an epoch")
        if why := next(filter(None, problems), ""):
            lacking = f"{problems.total() - problems['']:,} of {count(problems.total(), 'run')}"
            said = f"the items of {lacking} are left out; of the first, {why}. {_ELSEWHERE}"
            if not problems[""]:
                raise InputError(said)
            notice(said)
        return chain(first, found)

    with artifacts.in_use():
        return study.read(rows)
