"""Writes down a job's true numbers, so that what is read from its logs can be checked against them."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import SupportsFloat


def record(
    score: str,
    values: Mapping[str, Iterable[SupportsFloat]],
    items: Mapping[str, float] | None = None,
) -> None:
    """Write the numbers as JSON to the file that the variable TRUTH names, if it is set.

    `values` holds every value of each metric in order, under the library's own label. `score` is the
    label that a user would judge the run by. `items` holds the score of each sample of an evaluation.
    """
    if score not in values:
        raise KeyError(f"the score {score!r} is not among the labels {sorted(values)}")
    series = {label: [float(value) for value in logged] for label, logged in values.items()}
    document: dict[str, object] = {"score": score, "values": series}
    if items is not None:
        document["items"] = dict(items)
    if path := os.environ.get("TRUTH"):
        Path(path).write_text(json.dumps(document, indent=1) + "\n")
