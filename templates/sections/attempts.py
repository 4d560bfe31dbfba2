"""What it took to get a plan's results: stops, crashes and retries, and changes of code along the way."""

from collections import Counter
from collections.abc import Iterator

from ...charter.entries.values import spell
from ...charter.results import Results
from ...charter.results.attempts import Setback, by_method, incidents
from ...charter.results.code_versions import CodeVersion, code_versions
from ..model import Block, Code, Column, Line, Section
from . import links
from .phrases import table, tally

_COLUMNS: dict[Setback, str] = {
    "stop": "Stops",
    "started over": "Started over",
    "crash": "Crashes",
    "given up": "Given up",
    "stopped by hand": "Stopped by hand",
    "retry": "Retries",
    "fresh start": "Fresh starts",
    "failed by hand": "Failed by hand",
}
_CAPTION = (
    "Attempts that gave no result, by method. A stop is an interruption from outside; it is also listed as "
    "started over if the run did not then go on from its checkpoint. An attempt is given up by hand, or "
    "under rules 1 for any cause. A retry grants a run new attempts; it is also listed as a fresh start if "
    "it set the checkpoint aside."
)


def attempts_section(results: Results) -> Iterator[Section]:
    if blocks := [*_setbacks(results), *_code(results)]:
        yield Section("Attempts and changes of code", blocks)


def _setbacks(results: Results) -> list[Block]:
    counts, axis = by_method(list(incidents(results))), results.matrix.method_axis
    # A method with none is listed too, since it is the difference between methods that a reader looks for.
    methods = list(dict.fromkeys([*map(spell, results.matrix.plan.axes[axis]), *counts])) if counts else []

    def line(method: str) -> Line:
        return Line([method, *(f"{counts.get(method, Counter())[kind]:,}" for kind in _COLUMNS)])

    columns = [Column(axis), *(Column(title, numeric=True) for title in _COLUMNS.values())]
    return [*table(_CAPTION, columns, methods, line, name="attempts")]


def _code(results: Results) -> list[Block]:
    def line(version: CodeVersion) -> Line:
        source = Code(version.source[: links.ID_DIGITS])
        return Line(
            [str(version.revision), source, ", ".join(version.changes), tally(version.runs) or "none"]
        )

    columns = [
        *map(Column, ("Revision", "Source")),
        *(Column(title, prose=True) for title in ("What it changed", "Runs of each method")),
    ]
    caption = "Runs were kept across a change of code. One that was begun on earlier code counts under both."
    return [*table(caption, columns, code_versions(results), line)]
