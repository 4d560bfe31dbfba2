"""What a finished run reports: its metrics, costs and learning curve."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from ...adapters import Rule
from ...charter.entries.values import Number
from .course import spaced
from .evaluate import Evaluation, chance
from .train import Journal

CURVE_POINTS = 200


def metrics(
    rule: Rule[Any], journal: Journal, losses: Sequence[float], kept: int | None
) -> dict[str, Number]:
    """`kept` is the step whose weights the run ends with, if it went back to its best validation."""
    sound = list(_sound(journal).values())
    if journal.first_nonfinite_step is None:
        final, own = sound[-1], rule.diagnostics()
    else:
        final, own = chance(rule, sound[-1]["nll"] if sound else None), {}
    best = {
        f"best_{name}": (max if name == "accuracy" else min)(each[name] for each in sound or [final])
        for name in final
    }
    if kept is not None:
        own = own | {f"last_{name}": value for name, value in final.items()} | {"endpoint_step": kept}
        final = journal.validations[kept].metrics
    return {**own, **final, **best, **({"train_loss": losses[-1]} if losses else {})}


def costs(rule: Rule[Any], journal: Journal) -> dict[str, Number]:
    validating = evaluation_costs(rule, journal.validations.values())
    return {
        "wall_seconds": journal.wall_seconds,
        "cpu_seconds": journal.cpu_seconds,
        **({} if journal.waited_seconds is None else {"waited_seconds": journal.waited_seconds}),
        "warmup_seconds": journal.warmup_seconds,
        **rule.train_costs.report(rule.network.spec.forward_macs),
        "parameters": sum(parameter.numel() for parameter in rule.network.parameters()),
        "trained_parameters": sum(parameter.numel() for parameter in rule.parameters()),
        "peak_allocated_bytes": journal.peak_allocated_bytes,
        "peak_reserved_bytes": journal.peak_reserved_bytes,
        **{f"eval_{name}": cost for name, cost in validating.items()},
    }


def evaluation_costs(rule: Rule[Any], evaluations: Collection[Evaluation]) -> dict[str, Number]:
    macs = sum(each.macs for each in evaluations)
    return {
        "seconds": sum(each.seconds for each in evaluations),
        "examples": sum(each.examples for each in evaluations),
        "macs": macs,
        "forward_equivalents": macs / rule.network.spec.forward_macs,
    }


def curve(journal: Journal, losses: Sequence[float]) -> dict[str, Sequence[Number | None]]:
    """`train_loss` is the mean since the point before. The curve ends at the last finite step."""
    sound = _sound(journal)
    steps = sorted({*spaced(len(losses), CURVE_POINTS), *sound} - {0})
    spans = zip([0, *steps], steps, strict=False)
    names = dict.fromkeys(name for each in sound.values() for name in each)
    return {
        "step": steps,
        "train_loss": [math.fsum(losses[start:end]) / (end - start) for start, end in spans],
        **{name: [sound[step][name] if step in sound else None for step in steps] for name in names},
    }


def _sound(journal: Journal) -> dict[int, dict[str, float]]:
    found = sorted(journal.validations.items())
    return {step: each.metrics for step, each in found if math.isfinite(each.metrics["nll"])}
