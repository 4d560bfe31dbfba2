"""The rows of a receipt by hand, read as those of a command are: from files, or given in place."""

import json
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...charter.entries.payloads import Run
from ...charter.entries.values import Number
from ...charter.plans.goals import wanted_numbers
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Items
from ...engine.command.output.metrics import filled
from ...engine.reading.item_rows import item_blocks
from ...engine.reading.items import answered
from ...engine.reading.numbers import Numbers
from ...engine.reading.sources import ReadSource
from ...ledger.errors import InputError
from ..study.artifacts import Artifacts
from .parse import Reported, convert
from .reported import named_files, pack

# A mean that is typed beside its rows may have been rounded by this share of its size.
_TYPED_ROUNDING = 0.01


def with_rows(
    found: Reported, fields: Mapping[str, Any], matrix: Matrix, run: Run, folder: Path, artifacts: Artifacts
) -> Reported:
    """The means join the numbers that the run's stage is judged on. The rows are kept on this machine."""
    if matrix.plan.items is None:
        raise InputError(f"items: plan {matrix.plan.name} has no `items`, so its receipts take no rows")
    wanted = [matrix.cell(run.cell).metric.name, *wanted_numbers(matrix.plan)]
    with tempfile.TemporaryDirectory(prefix="seat-receipt-") as scratch:
        try:
            files = _files(fields["items"], folder, Path(scratch))
            rows = _read(
                files,
                replace(matrix.plan.items, where=filled(matrix.plan.items.where, matrix.placeholders(run))),
                wanted,
            )
        except InputError as error:
            raise InputError(f"items: {error}") from None
        pack(files, kept := Path(scratch, "items.tar"))
        stored = {"reported-items": artifacts.put(kept, mirrored=False)}
    field, numbers = "test" if matrix.stage(run.stage).test else "metrics", Numbers()
    numbers.values = dict(found.fields.get(field, {}))
    _check_typed(field, numbers.values, rows)
    numbers.take_means(rows)
    said: dict[str, object] = {field: numbers.results(wanted), "items": rows.items, "taken": None}
    if numbers.notes:
        earlier = found.fields.get("detail", fields.get("detail", ""))
        said["detail"] = "; ".join(filter(None, [str(earlier), *numbers.notes]))
    return Reported(found.fields | said, found.artifacts | stored)


def _files(given: object, folder: Path, scratch: Path) -> list[Path]:
    if isinstance(given, str | Path):
        return named_files(Path(given), folder)
    file = scratch / "items.jsonl"
    file.write_text("".join(f"{json.dumps(row)}\n" for row in convert(given, list[dict[str, Any]])))
    return [file]


def _read(files: list[Path], plan: Items, wanted: list[str]) -> Numbers:
    blocks = item_blocks([ReadSource(file, file.name) for file in files], plan, wanted[0])
    if (found := answered(blocks, plan, wanted)) is None:
        raise InputError("there is no row")
    return found.numbers


def _check_typed(field: str, typed: Mapping[str, Number], rows: Numbers) -> None:
    for name, mean in rows.values.items():
        if (
            name in typed
            and math.isfinite(mean)
            and not math.isclose(typed[name], mean, rel_tol=_TYPED_ROUNDING)
        ):
            raise InputError(
                f"{field}.{name}: this gives {typed[name]}, and its rows {mean:.6g}; leave it out"
            )
