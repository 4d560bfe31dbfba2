"""Finds the runs of an earlier plan whose weights a transfer's cells start from."""

from ...charter.audit.held_out import NO_WEIGHTS_DIGEST
from ...charter.entries.payloads import Prereg
from ...charter.entries.values import Values, describe
from ...charter.plans.matrix import Cell, Matrix
from ...charter.plans.plan import Origin, Plan, Transfer
from ...charter.plans.validate import check_match
from ...charter.results import Results, Row, results
from ...charter.state.state import State
from ...ledger.errors import InputError


def find_origins(state: State, plan: Plan) -> list[Origin]:
    """For each cell, the receipt of the source plan that has the same values on their common axes."""
    try:
        return _origins(results(state, plan.transfer.plan), plan, plan.transfer) if plan.transfer else []
    except InputError as error:
        raise InputError(f"transfer: {error}") from None


def _origins(source: Results, plan: Plan, transfer: Transfer) -> list[Origin]:
    stage = source.matrix.stage(transfer.stage)
    check_match(source.matrix.plan, "when", transfer.when)
    rows = [row for row in source.rows if row.stage == stage and row.cell.matches(transfer.when)]
    # A search draws its seeds, so its stages list none.
    first = next(iter([*stage.seeds, *(row.run.seed for row in rows)]), 0)
    seed = first if transfer.seed is None else transfer.seed
    common = [name for name in plan.axes if name in source.matrix.plan.axes]
    common = [name for name in common if name != "data" and name not in transfer.when]
    origins: dict[str, Origin] = {}
    for cell in Matrix(Prereg(plan=plan)).cells():
        when = {name: cell.axes[name] for name in common}
        if describe(when) not in origins:
            found = [row for row in rows if row.run.seed == seed and row.cell.matches(when)]
            where = f"stage {stage.name} of plan {transfer.plan}", describe(when | {"seed": seed})
            origins[describe(when)] = _origin(source, _the_run(found, cell, *where), when)
    return list(origins.values())


def _the_run(found: list[Row], cell: Cell, stage: str, wanted: str) -> Row:
    if len(found) > 1 and "network" in cell.values(0):
        found = [row for row in found if row.cell.values(0).get("network") == cell.values(0)["network"]]
    if len(found) == 1:
        return found[0]
    problem = f"{stage} has {len(found)} runs for {wanted}, not one"
    if others := [row.cell for row in found if row.cell.position != found[0].cell.position]:
        axis = next(name for name, value in others[0].axes.items() if value != found[0].cell.axes[name])
        raise InputError(f"{problem}; pick one with `when = {{ {axis} = … }}`, or give this plan that axis")
    raise InputError(f"{problem}; name a stage that follows its selection" if found else problem)


def _origin(source: Results, row: Row, when: Values) -> Origin:
    plan, label = source.matrix.plan, source.matrix.label(row.run)
    weights = row.receipt and row.receipt.payload.artifacts.get("weights")
    if not (row.receipt and weights and (plan.engine or row.status in plan.whole_statuses)):
        raise InputError(f"{label} has no weights to start from; its run is {row.status}")
    if weights.digest == NO_WEIGHTS_DIGEST:
        raise InputError(f"{label} saved no file to start from; have its command write to {{output}}")
    network = str(source.matrix.values(row.run)["network"]) if plan.engine else ""
    return Origin(when=when, receipt=row.receipt.id, weights=weights.digest, network=network)
