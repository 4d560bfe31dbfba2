"""The questions of the lm-evaluation-harness task in sums.yaml."""

from datasets import Dataset


def load(**_: object) -> dict[str, Dataset]:
    return {"test": Dataset.from_list([{"a": 11 + 7 * index, "b": 90 - 3 * index} for index in range(23)])}
