"""Checks of each counted receipt against the plan. Each yields what is wrong; any of it rejects."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from ..entries.payloads import Device, Receipt
from ..entries.values import digest
from ..plans.limits import time_limit
from ..plans.plan import network_key
from ..results import Results, Row
from ..state.records import Attempt
from ..state.selection import finite
from ..state.state import State
from .items import item_means
from .problem import NOT_AS_REGISTERED, AuditCheck, count

ReceiptCheck = Callable[[State, Results, Row, Receipt], Iterator[str]]


def _drift(what: str, pinned: str, seen: str, receipt: Receipt) -> Iterator[str]:
    """A run that ended badly, or was reported by hand, need not have observed anything."""
    required = receipt.attested and receipt.status != "failed"
    if seen != pinned and (seen or required):
        yield f"{what} is {seen[:12] or 'not given'} in the receipt and {pinned[:12]} in the plan"


def dirty_source(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    if dirty := receipt.evidence.dirty:
        yield f"it ran on dirty or untracked source: {', '.join(dirty[:10])}"


def source_drift(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    """Where a revision keeps runs, one may have been trained under an earlier claim's revision."""
    revisions = [
        receipt.run.revision,
        *(attempt.revision for attempt in row.record.attempts[: receipt.attempt]),
    ]
    sources = (results.revisions[number - 1].payload.pins.source_of(row.cell.axes) for number in revisions)
    if (pinned := [source.digest for source in sources if source]) and receipt.evidence.source not in pinned:
        yield from _drift("the source", pinned[0], receipt.evidence.source, receipt)


def network_drift(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    if results.matrix.plan.engine:
        pin = results.matrix.pins.networks.get(network_key(row.cell.values(row.run.point)))
        yield from _drift("the network", pin.digest if pin else "unpinned", receipt.evidence.network, receipt)
        if pin and (said := receipt.costs.get("parameters", pin.parameters)) != pin.parameters:
            yield f"the network has {said} parameters in the receipt and {pin.parameters} in the plan"


def data_drift(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    plan, pins = results.matrix.plan, results.matrix.pins.data
    if not state.rules_at(results.revisions[-1].index).added_data_binds_earlier_runs:
        plan = results.revisions[receipt.run.revision - 1].payload.plan
    for name in [str(row.cell.values(row.run.point).get("data"))] if plan.engine else plan.data:
        pinned = pins[name].digest if name in pins else "unpinned"
        yield from _drift(f"data {name}", pinned, receipt.evidence.data.get(name, ""), receipt)
    if inputs := results.revisions[receipt.run.revision - 1].payload.pins.inputs:
        # Where a revision keeps runs, one may have been trained under an earlier claim's revision.
        earlier = (
            results.revisions[attempt.revision - 1].payload.pins.inputs for attempt in row.record.attempts
        )
        if receipt.evidence.inputs not in [digest(pin) if pin else "" for pin in earlier]:
            yield from _drift("the digest of inputs", digest(inputs), receipt.evidence.inputs, receipt)


def settings_drift(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    if receipt.evidence.settings or results.matrix.plan.engine:
        pinned = digest(row.cell.values(row.run.point))
        yield from _drift("the digest of settings", pinned, receipt.evidence.settings or "missing", receipt)


def origin_drift(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    if origin := results.matrix.origin(row.cell):
        yield from _drift("the source of its weights", origin.receipt, receipt.evidence.origin, receipt)
        chain = results.lineages[origin.receipt]
        if not chain or chain[0].is_voided or chain[0].origin.weights != origin.weights:
            yield f"its starting weights are not those of a standing receipt ({origin.receipt[:12]})"
        elif voided := next((ancestor for ancestor in chain if ancestor.is_voided), None):
            yield f"its starting weights were built on the voided receipt #{voided.receipt.index}"


def _attempts(results: Results, row: Row, receipt: Receipt) -> list[Attempt]:
    """Returns the run's attempts or, if its output was read again, its attempts under an earlier revision."""
    if not (claim := receipt.evidence.output_of):
        return row.record.attempts
    same = (record for record in results.runs if replace(record.run, revision=row.run.revision) == row.run)
    return next(
        (record.attempts for record in same if any(each.claim == claim for each in record.attempts)), []
    )


def device(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    evidence, index = receipt.evidence, row.record.outcomes[-1].receipt
    used = (evidence.device, *evidence.further_devices) if evidence.device else ()
    if receipt.attempt:
        attempt = row.record.attempts[receipt.attempt - 1]
        # A result may have been trained in an earlier attempt, and only reported by this one.
        if used and all(used != tried.devices for tried in _attempts(results, row, receipt)):
            yield f"it ran on {_named(used)} but claimed {_named(attempt.devices)}"
        used, index = attempt.devices, attempt.claim
    for each in (each for each in used if not state.charter_at(index).authorizes(each)):
        yield f"the charter did not authorize {_named([each])} on {each.host}"
    if used and results.matrix.plan.device == ("gpu" if used[0].kind == "cpu" else "cpu"):
        yield f"the plan asks for a {results.matrix.plan.device} and it ran on {used[0].model}"
    if used and used[0].kind != "cpu" and len(set(used)) != row.cell.gpus:
        yield f"the plan gives it {count(row.cell.gpus, 'GPU')} and it took {len(set(used))}"


def _named(devices: Iterable[Device]) -> str:
    return ", ".join(device.uuid or device.model for device in devices)


def shared_gpu(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    if receipt.evidence.shared:
        yield "another process computed on its GPU"


def missing_metric(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    name = row.cell.metric.name
    if receipt.status == "completed" and name not in receipt.scores(row.stage):
        yield f"it completed but gives no {'test ' if row.stage.test else ''}{name}"
    elif receipt.status == "completed" and finite(receipt.scores(row.stage)[name]) is None:
        assert row.receipt
        if state.rules_at(row.receipt.index).completed_is_finite:
            yield f"it says that it completed, but its {name} is not finite"


def sealed_test(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    weights = receipt.artifacts.get("weights")
    if not receipt.test:
        return
    if not row.stage.test:
        yield f"it reports test results in stage {row.stage.name}, which may not read the test split"
    elif receipt.attested and not row.record.unseals:
        yield "it reports test results with no unseal"
    elif receipt.attested and (weights is None or weights.digest != row.record.weights):
        yield f"its weights are not those that entry #{row.record.unseals[0]} unsealed"


def time_budget(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    """A run may not be called a timeout before its time is up, nor finish long after its limit."""
    if not receipt.attested or receipt.status not in ("timeout", "completed"):
        return
    attempt = row.record.attempts[receipt.attempt - 1]
    used = (receipt.evidence.output_of and receipt.evidence.device) or attempt.device
    due = time_limit(state, results.record, row.run, used.model, before=attempt.claim)
    wall = finite(receipt.costs.get("wall_seconds")) or 0.0
    if receipt.status == "timeout" and (due is None or wall < 0.95 * due):
        yield f"it timed out after {wall:.1f} s, and the plan allows {f'{due:.1f} s' if due else 'any time'}"
    elif due is not None and wall > 1.5 * due + 60:
        yield f"it trained for {wall:.1f} s, and the plan allows {due:.1f} s"


RECEIPT_CHECKS: dict[AuditCheck, ReceiptCheck] = {
    AuditCheck("dirty-source", "rejected", NOT_AS_REGISTERED): dirty_source,
    AuditCheck("source-drift", "rejected", NOT_AS_REGISTERED): source_drift,
    AuditCheck("network-drift", "rejected", NOT_AS_REGISTERED): network_drift,
    AuditCheck("data-drift", "rejected", NOT_AS_REGISTERED): data_drift,
    AuditCheck("settings-drift", "rejected", NOT_AS_REGISTERED): settings_drift,
    AuditCheck("origin-drift", "rejected", NOT_AS_REGISTERED): origin_drift,
    AuditCheck(
        "unauthorized-device", "rejected", "A run used a device that the study does not allow"
    ): device,
    AuditCheck("shared-gpu", "rejected", "Another program used the GPU during a run"): shared_gpu,
    AuditCheck(
        "missing-metric", "rejected", "A run did not report the number that it is judged by"
    ): missing_metric,
    AuditCheck("item-means", "rejected", "A score does not agree with the answers behind it"): item_means,
    AuditCheck("sealed-test", "rejected", "The test data was not used as the plan allows"): sealed_test,
    AuditCheck("time-budget", "rejected", "A run did not keep to the plan's time limit"): time_budget,
}
