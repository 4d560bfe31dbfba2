"""Reads an evaluation's rows again from the files that a receipt names.

The ledger holds only sums over groups of items. Rows are given out only if they add up to those sums.
"""

import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.payloads import Receipt
from ...charter.plans.goals import wanted_numbers
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Items
from ...engine.command.output.kept import extract, unpacked
from ...engine.command.output.metrics import filled
from ...engine.command.output.origins import Origins
from ...engine.command.output.written import RunFiles, TrainedFiles, Written, filled_pattern
from ...engine.files import beside, tree
from ...engine.job import ORIGINS, OUTPUT, Phase
from ...engine.reading.blocks import Row
from ...engine.reading.item_rows import item_blocks
from ...engine.reading.items import answered, counted_rows
from ...engine.reading.sources import NOT_OURS, ReadSource
from ...ledger.errors import InputError
from ...templates.export import NoRows
from ..study.artifacts import Artifacts, file_digest

_BY_HAND = "reported-items"


def rows_of(artifacts: Artifacts, matrix: Matrix, receipt: Receipt) -> Iterator[Row]:
    """One for each item, or for each of its samples. Raises `NoRows` before the first, if there are none."""
    if (plan := matrix.plan.items) is None:
        raise NoRows("its plan has no `items`")
    plan = replace(plan, where=filled(plan.where, matrix.placeholders(receipt.run)))
    files = _files(artifacts, matrix, receipt)
    wanted = [matrix.cell(receipt.run.cell).metric.name, *wanted_numbers(matrix.plan)]
    why = "its rows do not give the sums in its receipt"
    with tempfile.TemporaryDirectory(prefix="seat-items-") as scratch:
        for sources in _readings(matrix, plan, receipt, files, Path(scratch).resolve()):
            blocks = partial(item_blocks, sources, plan, wanted[0], cut_off=receipt.status == "timeout")
            try:
                found = answered(blocks(), plan, wanted)
            except InputError as error:
                why = f"its rows cannot be read: {error}"
                continue
            if found and found.numbers.items == receipt.items:
                yield from counted_rows(blocks(), plan, found)
                return
    raise NoRows(why)


def _last_phase(roles: Container[str]) -> Phase:
    """The rows are those of the last phase that ran."""
    return "test" if "test-step" in roles else "score" if "score-step" in roles else "train"


def _files(artifacts: Artifacts, matrix: Matrix, receipt: Receipt) -> dict[str, Path]:
    step = f"{_last_phase(receipt.artifacts)}-step"
    files = {}
    for role in ["weights", step] if matrix.plan.command else [_BY_HAND]:
        signed = receipt.artifacts.get(role)
        file = artifacts.find(signed.digest) if signed else None
        # Training's own notes matter only if it had several attempts, and may have stayed where it ran.
        if role == "train-step" and not file:
            continue
        if signed is None:
            raise NoRows("its receipt names no file of rows")
        if file is None:
            raise NoRows("its files are not on this machine")
        if file_digest(file) != signed.digest:
            raise NoRows("its files have been altered")
        files[role] = file
    return files


def _plain(entries: Iterable[tree.Entry], name: str = "*") -> Iterable[tree.Entry]:
    """No link, which could lead to any file of whoever exports."""
    wanted = (
        it for it in entries if fnmatchcase(it.path.rpartition("/")[2], name) or it.path in ORIGINS.values()
    )
    return (entry for entry in wanted if entry.kind != "link")


def _readings(
    matrix: Matrix, plan: Items, receipt: Receipt, files: Mapping[str, Path], scratch: Path
) -> Iterator[list[ReadSource]]:
    """The run's files as they are read now; and then as releases read them that noted no origins."""
    try:
        if _BY_HAND in files:
            paths = tree.write_folder(_plain(tree.read_archive(files[_BY_HAND])), scratch)
            sources = [ReadSource(scratch / path, path) for path in paths]
        else:
            sources = _written(matrix, plan, receipt, files, scratch)
    except InputError as error:
        raise NoRows(f"its rows cannot be read: {error}") from None
    yield sources
    if any(source.before for source in sources):
        with suppress(InputError):
            yield [
                it._replace(before=None, parts=[(NOT_OURS, it.before().stat().st_size)]) if it.before else it
                for it in sources
            ]
        yield [source._replace(before=None) for source in sources]


def _written(
    matrix: Matrix, plan: Items, receipt: Receipt, files: Mapping[str, Path], scratch: Path
) -> list[ReadSource]:
    """Lays the run's folder out again, with only the files that may hold rows."""
    folder, source, values = scratch / "run", matrix.pins.source, matrix.placeholders(receipt.run)
    written = Written(
        folder / OUTPUT, folder / beside.BESIDE / (source.folder if source else ""), folder, folder
    )
    pattern = filled_pattern(plan.source, {"output": str(written.output), **values}, written.beside)
    plain = partial(_plain, name=Path(pattern).name)
    trained = set(tree.write_folder(plain(map(unpacked, tree.read_archive(files["weights"]))), folder))
    phase, changed = _last_phase(files), set[str]()
    for entry in plain(tree.read_archive(files[f"{phase}-step"])) if f"{phase}-step" in files else ():
        tree.inside(folder, entry.path).unlink(missing_ok=True)
        changed.update(tree.write_folder([entry], folder))
    training = TrainedFiles(
        trained.__contains__, (trained - changed).__contains__, partial(extract, files["weights"])
    )
    run_files = RunFiles(
        written,
        values,
        Origins.load(folder / ORIGINS[phase]),
        scratch,
        None if phase == "train" else training,
    )
    return run_files.matching(plan.source) if Path(pattern).is_relative_to(folder) else []
