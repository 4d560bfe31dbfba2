"""lm-evaluation-harness: its command line on a local task with two filters, with --log_samples."""

import argparse
import random
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lm_eval
import truth
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.registry import register_model
from lm_eval.models.dummy import DummyLM
from lm_eval.tasks import TaskManager
from tqdm import tqdm

TASKS = Path(__file__).parent / "tasks"


@register_model("careless")
class CarelessLM(DummyLM):
    """Gets some sums wrong, and words some answers in a way that only the flexible filter accepts."""

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        answers = []
        for request in tqdm(requests, desc="Running generate_until requests", disable=disable_tqdm):
            total = sum(map(int, re.findall(r"\d+", request.args[0]))) + (random.random() > 0.75)
            answers.append(f"The answer is {total}" if random.random() < 0.65 else f"I make it {total}")
        return answers


def main(seed: int, out: Path) -> None:
    sys.argv = ["lm_eval", "--model", "careless", "--tasks", "sums", "--include_path", str(TASKS)]
    sys.argv += ["--seed", str(seed), "--device", "cpu", "--output_path", str(out), "--log_samples"]

    # The command line returns nothing, so the results are kept on their way from the API to it.
    results: dict[str, Any] = {}
    simple_evaluate = lm_eval.simple_evaluate

    def evaluate_and_keep(**options: Any) -> dict[str, Any]:
        results.update(simple_evaluate(**options))
        return dict(results)

    # Indexing the thousands of built-in tasks would take most of the run.
    local_tasks = partial(TaskManager, include_defaults=False)
    with patch("lm_eval.simple_evaluate", evaluate_and_keep), patch("lm_eval.tasks.TaskManager", local_tasks):
        cli_evaluate()

    metrics = results["results"]["sums"]
    values = {label: [value] for label, value in metrics.items() if not isinstance(value, str)}
    items = {
        str(sample["doc_id"]): float(sample["exact_match"])
        for sample in results["samples"]["sums"]
        if sample["filter"] == "strict-match"
    }
    truth.record("exact_match,strict-match", values, items)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
