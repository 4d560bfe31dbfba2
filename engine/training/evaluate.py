"""A rule's predictions on held-out batches, as metrics."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import torch

from ...adapters import Rule
from .feeds import Batch
from .groups import Groups, summed
from .hardware import autocast

_LARGEST_EXPONENT = 709.0  # exp overflows a float64 just above this


class Evaluation(msgspec.Struct, frozen=True):
    metrics: dict[str, float]
    examples: int
    macs: int
    seconds: float
    groups: Groups


def evaluate(
    rule: Rule[Any], batches: Iterable[Batch], precision: str, now: Callable[[], float]
) -> Evaluation:
    began, before = now(), rule.eval_costs.copy()
    right, of_targets = [], []
    for inputs, targets in batches:
        with autocast(inputs.device, precision):
            log_p = rule.predict(inputs)
        right.append((log_p.argmax(-1) == targets).flatten())
        of_targets.append(log_p.gather(-1, targets.unsqueeze(-1)).flatten())
    # This is the only wait for the device. The host adds in float64, so that means and sums agree.
    each = torch.stack((torch.cat(right), -torch.cat(of_targets))).cpu().double()  # (2, predictions)
    accuracy, nll = each.mean(1).tolist()
    groups = summed(*each.numpy(), is_text=rule.network.reads_text)
    spent = rule.eval_costs - before
    return Evaluation(_named(rule, accuracy, nll), spent.examples, spent.macs, now() - began, groups)


def chance(rule: Rule[Any], nll: float | None) -> dict[str, float]:
    """Where a run that diverged stands: a guess's accuracy, and this loss or else that of a uniform guess."""
    classes = rule.network.spec.task.classes
    return _named(rule, 1 / classes, math.log(classes) if nll is None else nll)


def _named(rule: Rule[Any], accuracy: float, nll: float) -> dict[str, float]:
    metrics = {"accuracy": accuracy, "nll": nll}
    if rule.network.reads_text:
        metrics["perplexity"] = math.inf if nll > _LARGEST_EXPONENT else math.exp(nll)
    return metrics
