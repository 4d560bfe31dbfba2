"""Reads an evaluation's rows again from the files that a receipt names.

The ledger holds only sums over groups of items. Rows are given out only if they add up to those sums.
"""

import os
import tempfile
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from ...charter.goals import wanted_numbers
from ...charter.matrix import Matrix
from ...charter.payloads import Receipt
from ...charter.plan import Items
from ...charter.search.matrix import SearchMatrix
from ...engine import beside, tree
from ...engine.command.items import ItemReader
from ...engine.command.kept import unpacked
from ...engine.command.metrics import filled_pattern
from ...engine.job import OUTPUT
from ...engine.reading.formats import Row
from ...engine.reading.items import answered, distinct, item_rows
from ...engine.reading.numbers import files_matching
from ...ledger.errors import InputError
from ..study.artifacts import Artifacts, file_digest

_BY_HAND = "reported-items"
# The last of these that a run had is the one whose rows count.
_LATER_STEPS = ("score-step", "test-step")


def rows_of(artifacts: Artifacts, matrix: Matrix, receipt: Receipt) -> list[Row] | str:
    """One for each item, or the reason why there are none."""
    if (plan := matrix.plan.items) is None:
        return "its plan has no `items`"
    later = [it for it in _LATER_STEPS if it in receipt.artifacts][-1:]
    files: dict[str, Path] = {}
    for role in ["weights", *later] if matrix.plan.command else [_BY_HAND]:
        if (signed := receipt.artifacts.get(role)) is None:
            return "its receipt names no file of rows"
        if (file := artifacts.find(signed.digest)) is None:
            return "its files are not on this machine"
        if file_digest(file) != signed.digest:
            return "its files have been altered"
        files[role] = file
    with tempfile.TemporaryDirectory(prefix="seat-items-") as scratch:
        folder, wanted = Path(scratch).resolve(), [matrix.cell(receipt.run.cell).metric.name]
        try:
            if _BY_HAND in files:
                paths = tree.write_folder(_plain(tree.read_archive(files[_BY_HAND])), folder)
                rows = [row for path in paths for row in item_rows(folder / path, plan)]
            else:
                rows = _written(matrix, plan, receipt, files, folder)
            found = answered(rows, plan, [*wanted, *wanted_numbers(matrix.plan)])
        except InputError as error:
            return f"its rows cannot be read: {error}"
    if found is None or found.sums != receipt.items:
        return "its rows do not give the sums in its receipt"
    return distinct(rows, plan)


def _plain(entries: Iterable[tree.Entry], name: str = "*") -> Iterable[tree.Entry]:
    """No link, which could lead to any file of whoever exports."""
    return (it for it in entries if it.kind != "link" and fnmatchcase(it.path.rpartition("/")[2], name))


def _written(
    matrix: Matrix, plan: Items, receipt: Receipt, files: Mapping[str, Path], folder: Path
) -> list[Row]:
    """Lays the run's folder out again, with only the files that may hold rows."""
    run, source = receipt.run, matrix.pins.source
    step = next((it for it in _LATER_STEPS if it in files), None)
    values = matrix.values(run)
    if step and isinstance(matrix, SearchMatrix) and matrix.plan.score_command:
        values = matrix.scoring_values(run)
    pattern = filled_pattern(
        plan.source,
        {"output": str(folder / OUTPUT), **values, "seed": run.seed, "stage": run.stage},
        folder / beside.BESIDE / (source.folder if source else ""),
    )
    plain = partial(_plain, name=Path(pattern).name)
    for path in tree.write_folder(plain(map(unpacked, tree.read_archive(files["weights"]))), folder):
        # So that what the step writes is newer.
        os.utime(folder / path, (0, 0))

    def matching() -> list[Path]:
        return files_matching(pattern) if Path(pattern).is_relative_to(folder) else []

    reader = ItemReader(plan, matching, is_test=step == "test-step")
    for entry in plain(tree.read_archive(files[step])) if step else ():
        tree.inside(folder, entry.path).unlink(missing_ok=True)
        tree.write_folder([entry], folder)
    return list(reader.rows(cut_off=receipt.status == "timeout"))
