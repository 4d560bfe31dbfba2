"""The two phases of a run, training and the test, and what each observed."""

import itertools
import math

import msgspec

from ..errors import writing
from ..host.clock import own_clock
from ..job import CHECKPOINT, WEIGHTS, EngineJob, OnStep, Result
from . import summary, tensors, weights
from .evaluate import chance, evaluate
from .setup import Setup
from .train import Training

CURVE = "curve.json"


def train(job: EngineJob, source: str, progress: OnStep) -> Result:
    with own_clock(job.threads) as now:
        setup = Setup(job, "train", source)
        stepper, journal = setup.start()
        journal.warmup_seconds += now()
        status = Training(job, stepper, setup.endpoint, journal, setup.folder / CHECKPOINT, now).run(progress)

    rule, folder = setup.rule, setup.folder
    losses = list(itertools.takewhile(math.isfinite, stepper.losses[: rule.steps].tolist()))
    del stepper  # its moments and its graph, before alignment copies the rule
    # A run that diverged stands at chance, whatever it had reached.
    kept = None if status == "nonfinite" else setup.endpoint.step(journal.validations)
    if kept is not None:
        setup.endpoint.restore()
    scored_at = rule.steps if kept is None else kept
    tensors.write(folder / WEIGHTS, weights.learned(rule), setup.about)
    with writing():
        (folder / CURVE).write_bytes(msgspec.json.encode(summary.curve(journal, losses)))
    return Result(
        status=status,
        metrics=summary.metrics(rule, journal, losses, kept),
        costs=summary.costs(rule, journal) | {"inference_passes": setup.inference_passes()},
        items=None if status == "nonfinite" else setup.items(journal.validations[scored_at]),
        alignment=[] if status == "nonfinite" else setup.alignment(),
        evidence=msgspec.structs.replace(
            setup.evidence,
            initial_weights=journal.initial_weights,
            batch_order=setup.feed.order_hash.hexdigest(),
            augmentation=setup.feed.moves_hash.hexdigest(),
            steps=rule.steps,
            first_nonfinite_step=journal.first_nonfinite_step,
            threads=journal.threads,
        ),
        files={"weights": str(folder / WEIGHTS), "curve": str(folder / CURVE)},
        detail={
            "nonfinite": f"nonfinite at step {journal.first_nonfinite_step} of {setup.feed.course.steps}",
            "timeout": f"out of time after step {rule.steps} of {setup.feed.course.steps}",
        }.get(status, ""),
    )


def test(job: EngineJob, source: str) -> Result:
    # A smoke run has unsealed nothing, so it rehearses on validation data.
    setup = Setup(job, "train" if job.smoke else "test", source)
    weights.restore(setup.rule, setup.folder / WEIGHTS, setup.about)
    batches = setup.feed.validation() if job.smoke else setup.feed.everything()
    with own_clock(job.threads) as now:
        found = evaluate(setup.rule, batches, setup.settings.precision, now)
    is_finite = all(map(math.isfinite, found.metrics.values()))
    return Result(
        status="completed" if is_finite else "nonfinite",
        metrics={**(found.metrics if is_finite else chance(setup.rule, None))},
        costs=summary.evaluation_costs(setup.rule, [found]),
        items=setup.items(found) if is_finite else None,
        evidence=setup.evidence,
    )
