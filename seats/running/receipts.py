"""The receipt that ends a run."""

from collections.abc import Mapping
from pathlib import Path

from ...charter.entries.payloads import Artifact, Evidence, Receipt, Run
from ...charter.entries.values import Number, digest
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Failure
from ...engine.job import Result
from ...ledger.mirrored import LARGEST_FILE
from ..study.artifacts import Artifacts

# A later attempt puts another file in the place of one of these, and never writes into it.
_REPLACED_WHOLE = ("weights", "train-step", "score-step", "test-step")


def receipt(
    matrix: Matrix, run: Run, attempt: int, result: Result, test: dict[str, Number], artifacts: Artifacts
) -> Receipt:
    return Receipt(
        run=run,
        attempt=attempt,
        status=result.status,
        metrics=result.metrics,
        test=test,
        items=result.items,
        taken=result.taken,
        costs=result.costs,
        alignment=result.alignment,
        evidence=result.evidence,
        artifacts=stored(matrix, result.files, artifacts),
        detail=result.detail,
    )


def failure(
    matrix: Matrix,
    run: Run,
    attempt: int,
    reason: str,
    kind: Failure | None = None,
    files: Mapping[str, Artifact] = {},
) -> Receipt:
    """With a `kind`, one that the plan registered as a result; without, one that is signed by hand."""
    return Receipt(
        run=run,
        attempt=attempt,
        status="failed",
        evidence=Evidence(settings=digest(matrix.values(run))),
        artifacts=dict(files),
        detail=reason,
        failure=kind,
    )


def stored(matrix: Matrix, files: Mapping[str, str | Path], artifacts: Artifacts) -> dict[str, Artifact]:
    mirrored = {"curve", "environment", "setup", *(["output"] if matrix.plan.mirror_output else [])}
    mirrored = {role for role in mirrored & files.keys() if Path(files[role]).stat().st_size <= LARGEST_FILE}
    return {
        role: artifacts.put(Path(path), mirrored=role in mirrored, is_final=role in _REPLACED_WHOLE)
        for role, path in files.items()
    }


def in_words(metric: str, receipt: Receipt) -> str:
    values = (("", receipt.metrics.get(metric)), ("test ", receipt.test.get(metric)))
    said = [f"{split}{metric} {value:.4g}" for split, value in values if value is not None]
    return ", ".join(filter(None, [receipt.status, *said, receipt.detail]))
