"""Holds the numbers that were read from a job's output against those that its library's API gave."""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

Fields = dict[str, Any]

# Where a number's name is not the library's label for it: an expression for "FROM PATTERN -> NAME", and the
# label. Any other name means the label that has the same words.
_MEANINGS = {
    r"results\.scores\.match\.metrics\.(\w+)\.value$": r"\1",
    r"-> results\.sums\.(.*)": r"\1",
    r"(strict-match|flexible-extract).* -> exact_match$": r"exact_match,\1",
    r"-> benchmarks\.(\w+)\.stats\.(\w+)$": r"\1/\2",
    r"Accuracy_(train|val)/.* -> Accuracy$": r"Accuracy/\1",
    r"runs/\*/events.* -> train/(.*)": r"\1",
    r"-> (ep_\w+_mean)$": r"rollout/\1",
    r"\^wandb.* -> train_loss$": "train/loss",
}
_INSPECT = {"id": "id", "combine": "mean", "values": {"C": 1, "I": 0}}
# Plans for what no suggestion gives as it stands. Each follows the hint of a refusal, or the manual.
SETTLED: dict[str, list[tuple[str, Fields]]] = {
    "torchrun_ranks": [
        ("loss", {"read": [{"from": "{output}/metrics_rank*.jsonl", "combine": "mean"}]}),
        ("loss", {"read": [{"from": "stdout", "pattern": r"loss (?P<loss>[\d.]+)", "combine": "mean"}]}),
    ],
    "inspect_eval": [("scores.match.value", {"items": {"from": "{output}/*.eval", **_INSPECT}})],
    "inspect_json": [("scores.match.value", {"items": {"from": "{output}/*.json", **_INSPECT}})],
    "lm_eval_task": [
        (
            "exact_match",
            {"items": {"from": "{output}/*/samples_*", "id": "doc_id", "where": {"filter": "strict-match"}}},
        )
    ],
}


class Suggestion(NamedTuple):
    # The number that it lists first, under the name that the plan would know it by.
    metric: str
    read: Fields


class Reading(NamedTuple):
    name: str
    label: str
    read: float
    true: float
    # How far the script's own rounding may have moved it, if its digits do not show that.
    rounding: float = 0.0

    @property
    def is_right(self) -> bool:
        """To the digits that were read, or to those of a 32-bit float."""
        last_digit = 10.0 ** int(Decimal(repr(self.read)).normalize().as_tuple().exponent)
        rounding = self.rounding or min(last_digit / 2, 0.005 * abs(self.true))
        return math.isclose(self.read, self.true, rel_tol=1e-6, abs_tol=rounding * 1.0001)


def settled(metric: str, fields: Fields, value: float, truth: Fields) -> Reading:
    """The score under one of the `SETTLED` plans. The ranks print four decimals, whose mean has five."""
    is_printed = any(read["from"] == "stdout" for read in fields.get("read", []))
    return Reading(metric, truth["score"], value, truth["values"][truth["score"]][-1], 5e-5 * is_printed)


def suggestions(advice: str, score: str) -> Iterator[Suggestion]:
    for block in re.findall(r"^\[\[read\]\].*?(?=\n\n|\Z)", advice, re.DOTALL | re.MULTILINE):
        (read,) = tomllib.loads(block)["read"]
        names = block.partition("\n")[0].removeprefix("[[read]]  # ")
        first = score if names == "what it logs there" else names.split(", ")[0]
        yield Suggestion(read.get("rename", {}).get(first, first), read)


def readings(read: Fields, metrics: Mapping[str, float], truth: Fields) -> Iterator[Reading]:
    """One for each number that the library's API gave too. Counters of steps are left out."""
    labels = {_words(label): label for label in truth["values"] if label not in ("epoch", "step")}
    for name, value in metrics.items():
        context = f"{read['from']} {read.get('pattern', '')} -> {name}"
        meant = (match.expand(label) for it, label in _MEANINGS.items() if (match := re.search(it, context)))
        if label := labels.get(_words(next(meant, name))):
            logged = truth["values"][label]
            # A checkpoint is written before the last evaluation, whose timings then differ.
            is_earlier = "checkpoint-" in context or "trainer_state" in context or "eval_loss\\x27" in context
            if not (is_earlier and re.search("runtime|per_second", label)):
                yield Reading(name, label, value, logged[-1])


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip().lower()
