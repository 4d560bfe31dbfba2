"""Whether a script's test scores are what they seem: of the trained weights, on data that was held out."""

import hashlib
import tarfile
from collections.abc import Iterator

from ..entries.payloads import Receipt, Signed
from ..plans.plan import NO_COMMAND
from ..results import Results, Row
from ..state.selection import finite
from ..state.state import State
from .problem import AuditCheck, Problem, count

# Weights are an archive of all that training wrote, and an archive of nothing is one record of zeros.
NO_WEIGHTS_DIGEST = hashlib.sha256(bytes(tarfile.RECORDSIZE)).hexdigest()


NO_SEALED_DATA = AuditCheck(
    "no-sealed-data",
    "noted",
    "Nothing but the script itself kept the test data from training and tuning",
    is_in_methods=True,
)


def unsealed_data(state: State, results: Results) -> Iterator[Problem]:
    if not results.matrix.plan.sealed and any(_tested(results)):
        yield NO_SEALED_DATA.problem("the plan seals no data")


NO_WEIGHTS = AuditCheck(
    "no-weights",
    "noted",
    "The test step had no trained weights to load, so it may have trained again",
    is_in_methods=True,
)


def without_weights(state: State, results: Results) -> Iterator[Problem]:
    empty = [
        receipt.index
        for _, receipt in _tested(results)
        if (weights := receipt.payload.artifacts.get("weights")) and weights.digest == NO_WEIGHTS_DIGEST
    ]
    # A scorer that calls the candidate has no training before it.
    if empty and results.matrix.plan.command != NO_COMMAND:
        yield NO_WEIGHTS.problem(f"training saved no file in {count(len(empty), 'run')}", empty)


ORIGIN_SAW_TEST = AuditCheck(
    "origin-saw-test", "qualified", "The starting weights may have been trained on the test data"
)


def origin_saw_test(state: State, results: Results) -> Iterator[Problem]:
    pins = results.matrix.pins.data
    sealed = {pins[name].digest: name for name in results.matrix.plan.sealed}
    seen = {
        (sealed[pin.digest], ancestor.matrix.plan.name)
        for chain in results.lineages.values()
        for ancestor in chain
        for name, pin in ancestor.matrix.pins.data.items()
        if pin.digest in sealed and name not in ancestor.matrix.plan.sealed
    }
    for name, plan in sorted(seen):
        yield ORIGIN_SAW_TEST.problem(f"the sealed data {name} was open to the training of plan {plan}")


TEST_REPEATS_VALIDATION = AuditCheck(
    "test-repeats-validation", "qualified", "The test scores may be validation scores"
)


def validation_as_test(state: State, results: Results) -> Iterator[Problem]:
    """A `read` with no `phase` may take the validation score from the test step too.

    One value throughout, or only scores that are perfect or nil, may well be the same on both.
    """
    pairs = {
        receipt.index: (finite(receipt.payload.metrics.get(name)), finite(receipt.payload.test.get(name)))
        for row, receipt in _tested(results)
        if receipt.payload.status == "completed" and (name := row.cell.metric.name)
    }
    is_telling = len(set(pairs.values())) > 1 and any(ours not in (0, 1, 100) for ours, _ in pairs.values())
    if is_telling and all(ours == tested for ours, tested in pairs.values()):
        message = (
            f"all {count(len(pairs), 'run')} scored exactly the same in the test step as in training; "
            "check what the test command evaluates, and give each read a phase"
        )
        yield TEST_REPEATS_VALIDATION.problem(message, list(pairs))


def _tested(results: Results) -> Iterator[tuple[Row, Signed[Receipt]]]:
    """Yields the commands' runs that had a test step. Receipts of rules 1 do not say how they were run."""
    for row in results.rows:
        if (receipt := row.receipt) and receipt.payload.test and receipt.payload.evidence.isolation:
            yield row, receipt
