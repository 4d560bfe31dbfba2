"""`python3 -m seat_calls FILE[:FUNCTION] ARGUMENTS…` runs an evaluator that has no main program.

The function, `evaluate` unless another is named, returns a number, a dict of them, or an object whose
`metrics` is such a dict.
"""

from __future__ import annotations

import importlib.util
import json
import numbers
import os
import sys
from contextlib import suppress

from . import link, reading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def main() -> None:
    if not sys.argv[1:]:
        sys.exit("usage: python3 -m seat_calls FILE[:FUNCTION] ARGUMENTS...")
    # Outside a run, as when an agent tries its code, there is no stand-in.
    with suppress(FileNotFoundError):
        reading.watch(link.settings())
    path, _, name = sys.argv[1].partition(":")
    sys.path.insert(0, os.path.dirname(path := os.path.abspath(path)))
    spec = importlib.util.spec_from_file_location(os.path.splitext(os.path.basename(path))[0], path)
    if not (spec and spec.loader and os.path.isfile(path)):
        sys.exit(f"{sys.argv[1]} is no Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not hasattr(module, name := name or "evaluate"):
        sys.exit(f"the evaluator has no function {name}; name one, as in {os.path.basename(path)}:score")
    result = getattr(module, name)(*map(_argument, sys.argv[2:]))
    print(f"{name} returned {result!r}")
    found = getattr(result, "metrics", result)
    found = found if isinstance(found, dict) else {"score": found}
    # This is how evaluators say that the zeros beside it are no score.
    if isinstance(error := found.get("error") or getattr(result, "artifacts", {}).get("error"), str):
        sys.exit(f"the evaluator reports an error: {error}")
    with open(os.environ["SEAT_METRICS"], "w") as file:
        json.dump(dict(_numbers(found, "")), file)


def _argument(word: str) -> Any:
    """A file is given by its whole path, and a number as a number."""
    if os.path.exists(word):
        return os.path.abspath(word)
    try:
        return json.loads(word)
    except ValueError:
        return word


def _numbers(table: dict[Any, Any], start: str) -> Iterator[tuple[str, float]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{start}{name}.")
        elif getattr(value, "shape", None) == () or isinstance(value, numbers.Real):
            yield f"{start}{name}", int(value) if isinstance(value, numbers.Integral) else float(value)


if __name__ == "__main__":
    main()
