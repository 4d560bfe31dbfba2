"""Whether more or less is better, for a prediction that gives only the name of its metric."""

import re
from typing import Literal

from .plan import CANDIDATE_SECONDS, Metric, Plan, Prediction

# Signed plans rely on these, so a word may be added and never moved or removed.
_WORDS: dict[Literal["max", "min"], str] = {
    "max": "accuracy acc f1 auc auroc precision recall bleu reward",
    "min": "loss nll perplexity ppl error mse rmse mae seconds latency bytes macs flops parameters",
}
# What may stand before the word. Anything else could turn it round, as in `neg_loss` or `per_seconds`.
_QUALIFIERS = r"((train|val|valid|validation|test|eval|best|final|mean|top\d+|wall|cpu|peak|allocated)[_/])*"
_TIME = re.compile(
    r"(?<![a-z])(?:[nuµm]?s|secs?|(?:milli|micro|nano)?seconds?|minutes|hours|(?:run|wall|cpu)?time|latency"
    r"|duration|elapsed|throughput|speed(?:up)?|[fqtr]ps)(?![a-z])"
)
# A name that ends so is a score whatever else it holds, as `ms_ssim` and `time_series_mse` are.
_SCORE = re.compile(r"(?<![a-z])(?:accuracy|acc|f1|auc|auroc|loss|nll|error|r?mse|mae|mape|ssim|psnr|bleu)$")


def is_time(name: str) -> bool:
    """Whether a number is named like a time or a speed, as `wall_seconds` and `tokens/s` are."""
    return bool(_TIME.search(name.lower())) and not _SCORE.search(name.lower())


def is_timed(plan: Plan, metric: str) -> bool:
    """Whether a metric is the time that the command is seen to take, so that it need report nothing."""
    if metric == CANDIDATE_SECONDS and plan.score_command and not plan.items:
        return True
    is_read = plan.read or plan.items or plan.score_command or plan.test_command
    return metric in ("wall_seconds", "cpu_seconds") and bool(plan.command) and not is_read


def is_timed_search(plan: Plan) -> bool:
    """Whether a search's score depends on how busy the machine is."""
    return bool(plan.search and plan.command) and is_time(plan.metric.name)


def metric_of(plan: Plan, prediction: Prediction) -> Metric | None:
    """Returns a prediction's metric, or None if it names none or neither plan nor name gives the goal."""
    name = prediction.metric
    if not isinstance(name, str):
        return name
    given = [
        plan.metric,
        *(override.metric for override in plan.overrides),
        *(prediction.metric for prediction in plan.predictions),
    ]
    if namesakes := [metric for metric in given if isinstance(metric, Metric) and metric.name == name]:
        return namesakes[0] if len({metric.goal for metric in namesakes}) == 1 else None
    return Metric(name=name, goal=goal) if (goal := goal_of(name)) else None


def goal_of(name: str) -> Literal["max", "min"] | None:
    """Says whether more or less is better, if the name leaves no doubt."""
    for goal, words in _WORDS.items():
        if re.fullmatch(f"{_QUALIFIERS}({'|'.join(words.split())})", name.lower()):
            return goal
    return None


def wanted_numbers(plan: Plan) -> list[str]:
    """The names that the plan judges by."""
    metrics = [
        plan.metric,
        *(override.metric for override in plan.overrides),
        *(prediction.metric for prediction in plan.predictions),
    ]
    names = [metric if isinstance(metric, str) else metric.name for metric in metrics if metric]
    limited = [*plan.search.at_most, *plan.search.at_least] if plan.search else []
    return list(dict.fromkeys([*names, *(prediction.cost for prediction in plan.predictions), *limited]))
