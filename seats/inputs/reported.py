"""The numbers of a receipt by hand, read as those of a command are: nested, as a series, or from a file."""

import glob
import json
import tempfile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...charter.entries.payloads import Run
from ...charter.entries.rules import Rules
from ...charter.entries.values import encode
from ...charter.plans.goals import wanted_numbers
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Read
from ...engine.reading.cells import number
from ...engine.reading.formats import format_of, needs_no_pattern
from ...engine.reading.formats.documents import document_blocks
from ...engine.reading.gathering import Gathering, ReadingRule
from ...engine.reading.pieces import RowOrigin
from ...engine.reading.sources import ReadSource, files_matching
from ...engine.reading.spool import Spool
from ...ledger.errors import InputError
from ..study.artifacts import Artifacts
from .parse import PHASES, Reported, convert


def reported(
    fields: Any, matrix: Matrix, run: Run, rules: Rules, folder: Path, artifacts: Artifacts
) -> Reported:
    """A file's path starts from `folder`. All that was given is kept on this machine, numbers or not."""
    found, wanted, notes = Reported(), wanted_numbers(matrix.plan), [fields.get("detail", "")]
    # In a test stage with no table called `test`, the metrics are the test's.
    is_tested = matrix.stage(run.stage).test
    judged = "test" if is_tested and "test" in fields else "metrics"
    with tempfile.TemporaryDirectory(prefix="seat-receipt-") as scratch, Spool() as spool:
        for field in (name for name in PHASES if name in fields):
            given, kept = fields[field], Path(scratch, field)
            is_test = field == "test" or (is_tested and field == judged)
            rule = ReadingRule(
                matrix.cell(run.cell).metric, wanted, is_test, refuses_conflicts=rules.conflicts_are_refused
            )
            gathering = Gathering(rule, spool)
            try:
                if isinstance(given, str | Path):
                    reads = [read for read in _reads(matrix, run) if read.phase in (None, PHASES[field])]
                    _read_files(gathering, named_files(Path(given), folder), reads, kept)
                else:
                    _read_inline(gathering, convert(given, Any), kept)
                numbers = gathering.settle()
            except InputError as error:
                raise InputError(f"{field}: {error}") from None
            found.fields[field], curve = numbers.results(wanted), numbers.curve()
            if field == judged and numbers.taken and rules.conflicts_are_refused:
                found.fields["taken"] = numbers.taken
            if isinstance(given, str | Path) or numbers.others or numbers.notes or curve:
                found.artifacts[f"reported-{field}"] = artifacts.put(kept, mirrored=False)
            if curve and field == "metrics":
                kept.write_bytes(encode(curve))
                found.artifacts["curve"] = artifacts.put(kept, mirrored=True)
            notes += numbers.notes
    if len(notes) > 1:
        found.fields["detail"] = "; ".join(filter(None, map(str, notes)))
    return found


def _reads(matrix: Matrix, run: Run) -> list[Read]:
    if not any(read.where for read in matrix.plan.read):
        return matrix.plan.read
    from ...engine.command.output.metrics import filled

    return [replace(read, where=filled(read.where, matrix.placeholders(run))) for read in matrix.plan.read]


def named_files(path: Path, folder: Path) -> list[Path]:
    whole = folder / path.expanduser()
    pattern = str(Path(glob.escape(str(folder)), path.expanduser()))
    if not (files := [whole] if whole.is_file() else files_matching(pattern)):
        raise InputError(f"no file is at {whole}; give a table of numbers, or a file that holds them")
    return files


def _read_files(gathering: Gathering, files: list[Path], reads: list[Read], kept: Path) -> None:
    """Text is read with each of the plan's patterns, and any other file with what its other reads say."""
    patterns = [read for read in reads if read.pattern]
    texts = [file for file in files if patterns and not needs_no_pattern(file.name)]
    plain = [read for read in reads if not read.pattern]
    as_table = Read(
        source="",
        rename={old: new for read in reads for old, new in read.rename.items()},
        combine=next((read.combine for read in plain if read.combine), None),
        where={name: value for read in plain for name, value in read.where.items()},
        values={word: value for read in plain for word, value in read.values.items()},
    )
    tables = [file for file in files if file not in texts]
    for label, read, own in [
        ("the plan's `read`", as_table, tables),
        *((f"read[{reads.index(it)}]", it, texts) for it in patterns),
    ]:
        gathering.add(label, read, [(ReadSource(file, str(file)), format_of(file, read)) for file in own])
    pack(files, kept)


def pack(files: list[Path], kept: Path) -> None:
    from ...engine.files import tree

    entries = (
        entry._replace(path=f"{at}/{entry.path}" if len(files) > 1 else entry.path)
        for at, file in enumerate(files, 1)
        for entry in tree.read_files(file.parent, [file.name], follow=True)
    )
    tree.write_archive(entries, kept)


def _read_inline(gathering: Gathering, given: object, kept: Path) -> None:
    from ...engine.files import tree

    for block in document_blocks(given):
        # Typed by hand, "0.9" in quotes is meant as a number.
        for name, cells in block.columns.items():
            block.columns[name] = [cell if number(cell) is None else number(cell) for cell in cells]
        gathering.add_block(
            "the plan's `read`", Read(source=""), block, RowOrigin(1, "the receipt", "", has_lines=False)
        )
    file = kept.with_suffix(".json")
    file.write_text(json.dumps(given))
    tree.write_archive(tree.read_files(file.parent, [file.name]), kept)
